//! Reductions over the rows that share a segment number.

use opscope_ir::{Tensor, TensorType};
use opscope_runtime::ops::{Indexing, OutOfRange};
use opscope_runtime::{Builder, Reducer, Result, ValueId, ensure};

use super::gather::{Update, scatter};
use super::reduce::finite_identity;

pub(crate) fn segment_count(sorted_ids: &Tensor) -> i64 {
    let last = sorted_ids.get(sorted_ids.count().saturating_sub(1));
    last.map_or(0, |id| id.to_i64().saturating_add(1))
}

/// Rows with a negative id are dropped. An empty maximum is the lowest finite number.
pub(crate) fn reduce_segments(
    b: &mut Builder,
    [data, ids]: [ValueId; 2],
    count: usize,
    reducer: Reducer,
) -> Result<ValueId> {
    let ty = b.ty(data);
    ensure!(ty.shape.starts_with(&b.shape(ids)), "{} are not the segments of {ty}", b.ty(ids));
    let shape = [&[count], &ty.shape[b.rank(ids)..]].concat();
    let empty = finite_identity(reducer, ty.dtype);
    let indexing = Indexing::elements(&shape, vec![0], OutOfRange::Skip);
    b.widened(&[data], |b, wide| {
        let start = b.splat(TensorType::new(b.dtype(wide[0]), shape), empty);
        scatter(b, [start, wide[0]], &[ids], indexing, Update::Combine(reducer))
    })
}
