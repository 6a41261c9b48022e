//! Tensors made from a few numbers.

use opscope_ir::TensorType;
use opscope_runtime::{Builder, Result, ValueId, ensure};

use super::arguments::required_dtype;
use crate::algebra::{formula, widened};
use crate::common::arrays::{count_up, encode_classes, fill};
use crate::common::operands::{shape_operand, size_operand};
use crate::nn::positions;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    ("Empty", One(empty)),
    ("Fill", One(fill)),
    ("LinSpace", One(lin_space)),
    ("OneHot", One(|b, op| encode_classes(b, op, op.attributes.int("axis").unwrap_or(-1)))),
    ("OnesLike", One(|b, op| Ok(b.splat(b.ty(op.input(0)?), 1)))),
    ("Range", One(count_up)),
    ("ZerosLike", One(|b, op| Ok(b.splat(b.ty(op.input(0)?), 0)))),
];

fn empty(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ty = TensorType::new(required_dtype(op, "dtype")?, shape_operand(b, op, 0)?);
    Ok(b.splat(ty, 0))
}

fn lin_space(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ([start, stop, _], count) = (op.operands()?, size_operand(b, op, 2)?);
    ensure!(count > 0, "needs at least one point");
    let (index, steps) =
        (positions(b, widened(b.dtype(start)), &[count], 0)?, (count - 1).max(1) as f64);
    formula(b, [start, stop, index], |[start, stop, index]| {
        index.equals(steps).select(stop, start + (stop - start) / steps * index)
    })
}
