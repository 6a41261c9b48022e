//! TFRT: TensorFlow ops wrapped for its serving runtime.
//!
//! Ops run in the order of the text, which every chain agrees with, so a chain is only a token.

mod arguments;
pub(crate) mod batch;
mod execute;
mod flow;
mod print;
mod resources;
mod scalars;
mod tensors;
mod unwrap;

use std::sync::Arc;

use opscope_ir::{Block, Module, Op, OpId};
use opscope_runtime::{OriginId, Result, ValueId};
use rustc_hash::{FxHashMap, FxHashSet};

use self::execute::wrapped_rule;
use self::unwrap::{unwrapped, wrapped_name};
use crate::dialect::FrontEnd;
use crate::entry::Target;
use crate::lowerer::Lowerer;
use crate::source::Source;
use crate::table::{Dialect, Family, Rule};
use crate::value::Value;

const FAMILIES: &[Family] =
    &[execute::OPS, flow::OPS, print::OPS, resources::OPS, scalars::OPS, tensors::OPS, batch::OPS];

/// Creates the kernels, before anything else runs.
pub const KERNEL_INITIALIZER: &str = "_tfrt_fallback_init";

/// Computes what is the same in every step, after the model's own initializers.
pub const RESOURCE_INITIALIZER: &str = "_tfrt_resource_init";

const SESSION_INITIALIZER_PREFIX: &str = "__tf_saved_model_session_initializer";

#[derive(Default)]
struct State {
    resources: FxHashMap<i64, resources::Slot>,
    /// The latest instance of each constant and each conversion of handles.
    origins: FxHashMap<OpId, OriginId>,
    /// The tensors that TensorFlow has as `qint8` and its kin, which only a print shows.
    quantized: FxHashSet<ValueId>,
}

pub(crate) struct Tfrt;

impl FrontEnd for Tfrt {
    fn title(&self) -> &'static str {
        "TFRT"
    }

    fn names(&self) -> &'static [&'static str] {
        &["tfrt", "tfrt_fallback_async", "tfrt_fallback_sync", "tfrt_test", "corert"]
    }

    fn families(&self) -> Vec<Family> {
        FAMILIES.to_vec()
    }

    fn rule(&self, op: &Op) -> Option<Rule> {
        Dialect::Tfrt.rule(&op.name)
    }

    fn supports(&self, op: &Op) -> bool {
        wrapped_name(op).map_or_else(|| self.rule(op), wrapped_rule).is_some()
    }

    fn prepare(&self, module: &Arc<Module>) -> Option<Arc<Module>> {
        unwrapped(module)
    }

    fn initializers(&self, module: &Module) -> Vec<OpId> {
        initializers(module)
    }

    fn describe_entry<'m>(&self, _: &'m Op, target: &mut Target<'m>) {
        target.is_public &= target.names.iter().all(|name| initializer_rank(name).is_none());
    }

    fn walk<'m>(&self, lowerer: &mut Lowerer<'m>, block: &'m Block) -> Option<Result<Vec<Value>>> {
        batch::walk(lowerer, block)
    }
}

/// When a function runs during the set-up; `None` if it is not one of TFRT's initializers.
fn initializer_rank(name: &str) -> Option<u8> {
    match name {
        KERNEL_INITIALIZER => Some(0),
        RESOURCE_INITIALIZER => Some(2),
        _ => name.starts_with(SESSION_INITIALIZER_PREFIX).then_some(1),
    }
}

/// The functions that TFRT runs when it loads a program, in order.
fn initializers(module: &Module) -> Vec<OpId> {
    let is_tfrt = |&id: &OpId| module[id].children().any(|op| &*module[op].name == "tfrt.return");
    let ranked = |id: OpId| Some((initializer_rank(module[id].symbol_name()?)?, id));
    let mut found: Vec<_> =
        module.definitions().into_iter().filter(is_tfrt).filter_map(ranked).collect();
    found.sort_by_key(|&(rank, _)| rank);
    found.into_iter().map(|(_, id)| id).collect()
}

/// For an op that gives only chains, devices, allocators or op handlers.
fn tokens(_: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    Ok(vec![Value::Token; op.result_types.len()])
}
