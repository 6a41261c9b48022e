//! Passes over source ops: placement on a target, compile clusters, TFRT lowering and fused ops.
//!
//! For all but placement, a TensorFlow model of any form is first read into one `Program`: functions that are lists of
//! ops, with calls inlined, regions outlined and types stated in attributes.

mod clusters;
mod fuse;
mod measured;
mod order;
mod partition;
mod placement;
mod program;
mod read;
mod targets;
mod tf;
mod tfrt;
mod tidy;

use std::sync::Arc;

use indexmap::IndexSet;
use opscope_ir::{Attribute, Module};
use opscope_lower::Options;
use opscope_runtime::Result;

pub use self::clusters::{Clusters, Separator, clusters};
pub use self::measured::{Timing, with_measured_costs};
pub use self::placement::{
    Crossing, Gain, Part, Placed, PlacedOp, Refused, place, place_as_stated,
};
use self::program::{Node, Program};
pub use self::targets::{Speed, Target};

/// MLIR text, and what the user should know about it.
#[derive(Debug)]
pub struct Written {
    pub text: String,
    pub notices: Vec<String>,
    /// The constants and variables that it has no values for, since the model's files have none.
    pub missing_weights: Vec<String>,
}

/// Writes a TensorFlow model in the `tf` dialect.
pub fn to_tf(module: &Arc<Module>, options: &Options, fuse: bool) -> Result<Written> {
    let mut program = read::read(module, options)?;
    let notices = prepare(&mut program, fuse)?;
    tf::require_types(&program)?;
    let text = opscope_import::mlir::print(&tf::module(&program));
    Ok(Written { text, notices, missing_weights: missing_weights(&program) })
}

/// Writes a TensorFlow model in the `tfrt_fallback_async` dialect. `timings` are of a run of the
/// model, or of what this writes of it, and take the place of the static costs.
pub fn to_tfrt(
    module: &Arc<Module>,
    options: &Options,
    fuse: bool,
    timings: &[Timing],
) -> Result<Written> {
    let mut program = read::read(module, options)?;
    measured::attach(&mut program, timings);
    let mut notices = prepare(&mut program, fuse)?;
    let missing_weights = missing_weights(&program);
    let module = tfrt::module(program, options, timings, &mut notices)?;
    Ok(Written { text: opscope_import::mlir::print(&module), notices, missing_weights })
}

fn prepare(program: &mut Program, fuse: bool) -> Result<Vec<String>> {
    tidy::tidy(program)?;
    let is_in_vain = fuse && fuse::fuse(program) == 0;
    let notice = "Nothing is fused: no f32 MatMul or NHWC Conv2D feeds a BiasAdd alone.";
    Ok(is_in_vain.then(|| notice.to_owned()).into_iter().collect())
}

fn missing_weights(program: &Program) -> Vec<String> {
    fn variable(node: &Node) -> Option<&str> {
        let is_variable = matches!(&*node.op, "VarHandleOp" | "Variable" | "VariableV2");
        node.attributes.str("shared_name").filter(|_| is_variable)
    }
    let assigned: IndexSet<_> = program.initializer.nodes.iter().filter_map(variable).collect();
    let missing = |node: &Node| match node.attributes.get("value").and_then(Attribute::as_tensor) {
        Some(tensor) if tensor.is_elided() => Some(program.describe(node).to_string()),
        _ => variable(node).filter(|name| !assigned.contains(name)).map(|name| format!("{name:?}")),
    };
    let functions = program.functions.values().chain([&program.initializer]);
    let names = functions.flat_map(|function| &function.nodes).filter_map(missing);
    Vec::from_iter(IndexSet::<_>::from_iter(names))
}
