//! Pooling in two and three dimensions, and its gradients.

use opscope_ir::TensorType;
use opscope_runtime::ops::Pooling;
use opscope_runtime::{Builder, Result, ValueId};

use super::window::{edges_of, layout_of};
use crate::common::operands::shape_operand;
use crate::nn::pool::{MAXIMUM, PoolWindow};
use crate::nn::window::{Sliding, spatial};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    ("AvgPool", One(|b, op| pool(b, op, Pooling::Average))),
    ("AvgPool3D", One(|b, op| pool(b, op, Pooling::Average))),
    ("AvgPool3DGrad", One(avg_pool_grad)),
    ("AvgPoolGrad", One(avg_pool_grad)),
    ("MaxPool", One(|b, op| pool(b, op, MAXIMUM))),
    ("MaxPool3D", One(|b, op| pool(b, op, MAXIMUM))),
    ("MaxPool3DGrad", One(max_pool_grad)),
    ("MaxPoolGrad", One(max_pool_grad)),
    ("MaxPoolGradV2", One(max_pool_grad)),
    ("MaxPoolV2", One(|b, op| pool(b, op, MAXIMUM))),
];

/// The V2 ops have `ksize` and `strides` as their last two operands.
pub(super) fn pool_window(b: &mut Builder, op: &Source) -> Result<PoolWindow> {
    let (layout, count) = (layout_of(op)?, op.inputs.len());
    let lists = match op.attributes.get("ksize") {
        None if count > 2 => [shape_operand(b, op, count - 2)?, shape_operand(b, op, count - 1)?],
        _ => [op.sizes("ksize")?, op.sizes("strides")?],
    };
    let mut lists = lists.map(|list| layout.entered(list));
    let spans_all_axes = lists.iter().any(|list| [list.first(), list.last()] != [Some(&1); 2]);
    if !spans_all_axes {
        lists = lists.map(|list| spatial(&list).to_vec());
    }
    let [sizes, strides] = lists;
    let sliding = Sliding { strides, dilations: Vec::new(), edges: edges_of(op, layout)? };
    Ok(PoolWindow { layout, sizes, sliding, spans_all_axes })
}

fn pool(b: &mut Builder, op: &Source, pooling: Pooling) -> Result<ValueId> {
    pool_window(b, op)?.pool(b, op.input(0)?, pooling)
}

fn max_pool_grad(b: &mut Builder, op: &Source) -> Result<ValueId> {
    pool_window(b, op)?.gradient(b, [op.input(0)?, op.input(2)?], MAXIMUM)
}

/// The gradient of an average does not depend on the input.
fn avg_pool_grad(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ty = TensorType::new(b.dtype(op.input(1)?), shape_operand(b, op, 0)?);
    let input = b.splat(ty, 0);
    pool_window(b, op)?.gradient(b, [input, op.input(1)?], Pooling::Average)
}
