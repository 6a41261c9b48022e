//! Matrix products of floats.

use opscope_ir::DType;
use opscope_runtime::ops::OutOfRange;
use opscope_runtime::{Binary, Builder, OpKind, Result, ValueId, ensure};

use super::Node;
use super::activation::fused;
use super::node::plus;
use crate::einsum::einsum;
use crate::nn::linear_algebra::determinant;
use crate::nn::product::{numpy_matmul, transposed_if};
use crate::nn::{dimensions, mark_slow};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    ("Det", One(|b, op| determinant(b, op.input(0)?))),
    ("Einsum", One(|b, op| einsum(b, op.str("equation")?, &op.tensors()?))),
    ("Gemm", One(gemm)),
    ("GroupedMatMul", One(grouped)),
    ("MatMul", One(|b, op| numpy_matmul(b, op.operands()?))),
    ("com.microsoft.FusedGemm", One(gemm)),
    ("com.microsoft.FusedMatMul", One(gemm)),
    ("com.microsoft.TransposeMatMul", One(gemm)),
];

fn scaled(b: &mut Builder, x: ValueId, factor: f64) -> Result<ValueId> {
    if factor == 1.0 {
        return Ok(x);
    }
    let x =
        if factor.fract() == 0.0 || b.dtype(x).is_float() { x } else { b.convert(x, DType::F64)? };
    b.with_number(Binary::Multiply, x, factor)
}

/// The first or the second factor, `A` or `B`, as its attributes arrange it.
pub(super) fn factor(b: &mut Builder, op: &Source, mut x: ValueId, name: char) -> Result<ValueId> {
    let rank = b.rank(x);
    if rank < 2 {
        return Ok(x);
    }
    if op.flag(&format!("transBatch{name}")) {
        x = b.move_axis(x, 0, rank - 2)?;
    }
    transposed_if(b, x, op.flag(&format!("trans{name}")))
}

fn gemm(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (beta, activation) = (op.float_or("beta", 1.0), fused(op)?);
    let addend = op.optional(2)?.filter(|_| beta != 0.0);
    b.widened(&op.leading::<2>()?, |b, wide| {
        let factors = [factor(b, op, wide[0], 'A')?, factor(b, op, wide[1], 'B')?];
        let (product, dtype) = (numpy_matmul(b, factors)?, b.dtype(wide[0]));
        let mut sum = scaled(b, product, op.float_or("alpha", 1.0))?;
        if let Some(addend) = addend {
            let addend = b.convert(addend, dtype).and_then(|addend| scaled(b, addend, beta))?;
            if b.dtype(addend) != dtype {
                sum = b.convert(sum, b.dtype(addend))?;
            }
            let addend = b.broadcast(addend, &b.shape(sum))?;
            sum = plus(b, sum, Some(addend))?;
        }
        let sum = b.convert(sum, dtype)?;
        activation.apply(b, sum)
    })
}

/// Each row meets copies of the matrices that it selects, where a runtime would sort the rows.
fn grouped(b: &mut Builder, op: &Source) -> Result<ValueId> {
    mark_slow(b);
    b.describe(OpKind::MatMul { is_batched: true });
    let ([x, weights, groups], bias) = (op.leading()?, op.optional(3)?);
    let ([rows, depth], [selecting, _]) = (dimensions(b, x)?, dimensions(b, groups)?);
    ensure!(rows == selecting, "{} does not select for {}", b.ty(groups), b.ty(x));
    let selected = b.take(weights, groups, 0, OutOfRange::Fail)?;
    let bias = bias.map(|bias| b.take(bias, groups, 0, OutOfRange::Fail)).transpose()?;
    b.widened(&[x, selected], |b, wide| {
        let (x, selected) =
            (b.reshape(wide[0], &[rows, 1, 1, depth])?, factor(b, op, wide[1], 'B')?);
        let product = b.matmul(x, selected)?;
        let product = b.squeeze(product, &[2])?;
        plus(b, product, bias)
    })
}
