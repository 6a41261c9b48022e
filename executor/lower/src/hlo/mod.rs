//! StableHLO, with MHLO, CHLO and XLA's HLO, whose reader gives ops the attributes of their twins.
//!
//! The target of a `custom_call` has a row of its own, as `@target`.

mod bits;
mod body;
mod check;
mod contraction;
mod control;
mod convolution;
mod custom_call;
mod devices;
mod elementwise;
mod entry;
mod fft;
mod fusion;
mod geometry;
mod indexing;
mod lapack;
mod layout;
mod linear_algebra;
mod movement;
mod normalization;
mod quantized;
mod random;
mod reduction;
mod sort;
mod special;
mod terms;
mod window;

use std::borrow::Cow;
use std::sync::Arc;

use opscope_ir::{Attributes, Block, Module, Op, OpId};
use opscope_runtime::{Builder, Error, Result, ValueId, ensure};

use crate::arguments::Argument;
use crate::dialect::FrontEnd;
use crate::lowerer::Lowerer;
use crate::source::{Source, size_of, sizes_of};
use crate::table::{Dialect, Family, Rule};
use crate::value::Value;

const FAMILIES: &[Family] = &[
    bits::OPS,
    check::OPS,
    contraction::OPS,
    control::OPS,
    convolution::OPS,
    custom_call::OPS,
    devices::collective::EXCHANGES,
    devices::collective::NUMBERS,
    devices::manual::OPS,
    elementwise::OPS,
    fft::OPS,
    fusion::OPS,
    indexing::OPS,
    lapack::OPS,
    layout::OPS,
    linear_algebra::OPS,
    movement::OPS,
    normalization::OPS,
    quantized::OPS,
    random::OPS,
    reduction::OPS,
    sort::OPS,
    special::OPS,
    window::OPS,
];

pub(crate) struct StableHlo;

impl FrontEnd for StableHlo {
    fn title(&self) -> &'static str {
        "StableHLO, MHLO, CHLO and HLO"
    }

    fn names(&self) -> &'static [&'static str] {
        &["stablehlo", "mhlo", "hlo", "chlo", "check", "sdy"]
    }

    fn families(&self) -> Vec<Family> {
        FAMILIES.to_vec()
    }

    fn rule(&self, op: &Op) -> Option<Rule> {
        Dialect::StableHlo.rule(&row_name(op))
    }

    fn describe_arguments(&self, module: &Module, function: OpId, arguments: &mut [Argument]) {
        entry::find_donations(module, function, arguments);
        entry::name_dimensions(module, function, arguments);
    }

    fn result_name<'m>(&self, function: &'m Op, index: usize) -> Option<&'m str> {
        function.result_attributes(index)?.str("jax.result_info")
    }

    fn prepare(&self, module: &Arc<Module>) -> Option<Arc<Module>> {
        devices::whole::for_all_devices(module).map(Arc::new)
    }

    fn walk<'m>(&self, lowerer: &mut Lowerer<'m>, block: &'m Block) -> Option<Result<Vec<Value>>> {
        devices::walk(lowerer, block)
    }
}

/// The tables have StableHLO's and MHLO's names without the prefix, and the others whole. An HLO
/// op has the row of its twin, if it has one.
fn row_name(op: &Op) -> Cow<'_, str> {
    match (op.dialect(), op.short_name()) {
        ("stablehlo" | "mhlo", name) => name.into(),
        ("hlo", "broadcast") => "broadcast_in_dim".into(),
        ("hlo", "constant") if op.attributes.get("value").is_none() => "tuple".into(),
        ("hlo", "dot") => "dot_general".into(),
        ("hlo", "opt-barrier") => "optimization_barrier".into(),
        ("hlo", name) if Dialect::StableHlo.rule(&op.name).is_none() => {
            name.replace('-', "_").into()
        }
        _ => (*op.name).into(),
    }
}

/// An attribute that says which axes play which part, such as `#stablehlo.dot<..>`.
#[derive(Clone, Copy)]
struct DimensionNumbers<'m>(&'m Attributes);

impl<'m> DimensionNumbers<'m> {
    fn of(op: &Source<'m>, name: &str) -> Result<DimensionNumbers<'m>> {
        let unreadable = || Error::invalid(format!("{name} does not hold dimension numbers"));
        op.attribute(name)?.as_fields().map(DimensionNumbers).ok_or_else(unreadable)
    }

    /// Empty lists are left out of the text.
    fn axes(self, name: &str) -> Result<Vec<usize>> {
        sizes_of(&self.0.ints(name).unwrap_or_default())
    }

    /// So is an axis 0.
    fn axis(self, name: &str) -> Result<usize> {
        size_of(self.0.int(name).unwrap_or(0))
    }
}

/// The axes below `rank` that are not among `taken`, which must be distinct axes.
fn other_axes(rank: usize, taken: &[usize]) -> Result<Vec<usize>> {
    let others: Vec<_> = (0..rank).filter(|axis| !taken.contains(axis)).collect();
    ensure!(others.len() + taken.len() == rank, "{taken:?} are not distinct axes of rank {rank}");
    Ok(others)
}

/// The length of an axis that the model names.
fn length(b: &Builder, value: ValueId, axis: usize) -> Result<usize> {
    let ty = b.graph().ty(value);
    ty.shape.get(axis).copied().ok_or_else(|| Error::invalid(format!("{ty} has no axis {axis}")))
}

/// The shape of one or more tensors that must all have the same.
fn common_shape(b: &Builder, values: &[ValueId]) -> Result<Vec<usize>> {
    let first = b.ty(*values.first().ok_or_else(|| Error::invalid("needs an operand"))?);
    for other in b.graph().types(values) {
        ensure!(other.shape == first.shape, "the shapes of {first} and {other} differ");
    }
    Ok(first.shape)
}

/// The sizes that a constant operand holds.
fn constant_sizes(b: &mut Builder, op: &Source, index: usize) -> Result<Vec<usize>> {
    sizes_of(&op.constant_ints(b, index)?)
}

fn each(values: &[ValueId], lower: impl FnMut(ValueId) -> Result<ValueId>) -> Result<Vec<ValueId>> {
    values.iter().copied().map(lower).collect()
}

fn as_values(tensors: Vec<ValueId>) -> Vec<Value> {
    tensors.into_iter().map(Value::Tensor).collect()
}

fn as_tensors(values: &[Value]) -> Result<Vec<ValueId>> {
    values.iter().map(Value::tensor).collect()
}
