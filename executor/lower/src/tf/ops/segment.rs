//! Reductions over the rows that share a segment number.

use opscope_ir::{DType, TensorType};
use opscope_runtime::Reducer::{Maximum, Minimum, Product, Sum};
use opscope_runtime::{Builder, Reducer, Result, ValueId};

use crate::algebra::{formula, widened};
use crate::common::reductions::{counted, segments};
use crate::nn::segment::reduce_segments;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::{General, One};

pub(super) const OPS: Family = &[
    ("SegmentMax", General(|l, op| counted(l, op, One(|b, op| extreme_or_zero(b, op, Maximum))))),
    ("SegmentMaxV2", One(|b, op| segments(b, op, Maximum))),
    ("SegmentMean", General(|l, op| counted(l, op, One(mean)))),
    ("SegmentMin", General(|l, op| counted(l, op, One(|b, op| extreme_or_zero(b, op, Minimum))))),
    ("SegmentMinV2", One(|b, op| segments(b, op, Minimum))),
    ("SegmentProd", General(|l, op| counted(l, op, One(|b, op| segments(b, op, Product))))),
    ("SegmentProdV2", One(|b, op| segments(b, op, Product))),
    ("SegmentSum", General(|l, op| counted(l, op, One(|b, op| segments(b, op, Sum))))),
    ("SegmentSumV2", One(|b, op| segments(b, op, Sum))),
    ("UnsortedSegmentMax", One(|b, op| segments(b, op, Maximum))),
    ("UnsortedSegmentMin", One(|b, op| segments(b, op, Minimum))),
    ("UnsortedSegmentProd", One(|b, op| segments(b, op, Product))),
    ("UnsortedSegmentSum", One(|b, op| segments(b, op, Sum))),
];

/// The number of rows in each segment, in a shape that broadcasts against `result`.
fn sizes(b: &mut Builder, op: &Source, result: ValueId) -> Result<ValueId> {
    let (ids, mut shape) = (op.input(1)?, b.shape(result));
    let ones = b.splat(TensorType::new(DType::I32, b.shape(ids)), 1);
    let sizes = reduce_segments(b, [ones, ids], shape[0], Sum)?;
    shape[1..].fill(1);
    b.reshape(sizes, &shape)
}

fn extreme_or_zero(b: &mut Builder, op: &Source, reducer: Reducer) -> Result<ValueId> {
    let extremes = segments(b, op, reducer)?;
    let sizes = sizes(b, op, extremes)?;
    formula(b, [extremes, sizes], |[extremes, sizes]| sizes.equals(0.0).select(0.0, extremes))
}

fn mean(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let sums = segments(b, op, Sum)?;
    let (sizes, dtype) = (sizes(b, op, sums)?, widened(b.dtype(sums)));
    formula(b, [sums, sizes], |[sums, sizes]| sums / sizes.max(1.0).convert(dtype))
}
