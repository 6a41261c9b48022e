//! Reading and writing at the indices that a tensor holds.

use opscope_ir::TensorType;
use opscope_runtime::ops::OutOfRange;
use opscope_runtime::{Builder, Reducer, Result, ValueId, ensure};

use crate::common::arrays::scatter_into_zeros;
use crate::common::operands::axis_operand;
use crate::nn::gather::{Update, batch_axes, gather, gather_nd, update_at, update_rows};
use crate::source::{Source, size_of};
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    ("DynamicStitch", One(dynamic_stitch)),
    ("Gather", One(|b, op| gather(b, op.operands()?, 0, 0))),
    ("GatherNd", One(|b, op| gather_nd(b, op.operands()?, bad_indices(op)))),
    ("GatherV2", One(gather_v2)),
    ("InplaceAdd", One(|b, op| update_rows(b, op.operands()?, Update::Combine(Reducer::Sum)))),
    ("InplaceSub", One(|b, op| update_rows(b, op.operands()?, Update::Subtract))),
    ("InplaceUpdate", One(|b, op| update_rows(b, op.operands()?, Update::Replace))),
    ("ParallelDynamicStitch", One(dynamic_stitch)),
    ("ScatterNd", One(|b, op| scatter_into_zeros(b, op, bad_indices(op)))),
    ("ScatterNdNonAliasingAdd", One(|b, op| update_nd(b, op, Update::Combine(Reducer::Sum)))),
    ("TensorScatterAdd", One(|b, op| update_nd(b, op, Update::Combine(Reducer::Sum)))),
    ("TensorScatterMax", One(|b, op| update_nd(b, op, Update::Combine(Reducer::Maximum)))),
    ("TensorScatterMin", One(|b, op| update_nd(b, op, Update::Combine(Reducer::Minimum)))),
    ("TensorScatterSub", One(|b, op| update_nd(b, op, Update::Subtract))),
    ("TensorScatterUpdate", One(|b, op| update_nd(b, op, Update::Replace))),
];

fn gather_v2(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [params, indices, _] = op.operands()?;
    let axis = axis_operand(b, op, 2, params)?;
    gather(
        b,
        [params, indices],
        axis,
        batch_axes(b, indices, op.attributes.int("batch_dims").unwrap_or(0))?,
    )
}

fn bad_indices(op: &Source) -> OutOfRange {
    match op.attributes.str("bad_indices_policy") {
        Some("IGNORE") => OutOfRange::Skip,
        _ => OutOfRange::Fail,
    }
}

pub(crate) fn update_nd(b: &mut Builder, op: &Source, update: Update) -> Result<ValueId> {
    update_at(b, op.operands()?, update, bad_indices(op))
}

/// The greatest index decides the number of rows.
fn dynamic_stitch(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let operands = op.tensors()?;
    let (indices, data) = operands.split_at(operands.len() / 2);
    ensure!(
        !indices.is_empty() && indices.len() == data.len(),
        "needs as many index tensors as data tensors"
    );
    let mut rows = 0;
    for operand in 0..indices.len() {
        let greatest = op.constant(b, operand)?.scalars().map(|index| index.to_i64()).max();
        rows = greatest.map_or(Ok(0), |greatest| size_of(greatest.saturating_add(1)))?.max(rows);
    }
    let row: Vec<_> = b.shape(data[0]).into_iter().skip(b.rank(indices[0])).collect();
    let zeros = b.splat(TensorType::new(b.dtype(data[0]), [&[rows], &row[..]].concat()), 0);
    let mut parts = indices.iter().zip(data);
    parts.try_fold(zeros, |merged, (&indices, &data)| {
        update_rows(b, [merged, indices, data], Update::Replace)
    })
}
