//! Matrix products.

use opscope_runtime::{Builder, Result, ValueId, ensure};

use super::arguments::declared_dtype;
use crate::algebra::formula;
use crate::einsum::einsum;
use crate::nn::product::{batch_matmul, transposed_if};
use crate::nn::{dimensions, last_axis, require_same_shape};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    ("BatchMatMul", One(batch_mat_mul)),
    ("BatchMatMulV2", One(batch_mat_mul)),
    ("BatchMatMulV3", One(batch_mat_mul)),
    ("Cross", One(cross)),
    ("Einsum", One(|b, op| einsum(b, op.str("equation")?, &op.tensors()?))),
    ("MatMul", One(mat_mul)),
    ("SparseMatMul", One(sparse_mat_mul)),
    ("XlaEinsum", One(|b, op| einsum(b, op.str("equation")?, &op.tensors()?))),
];

fn product(b: &mut Builder, op: &Source, [left, right]: [ValueId; 2]) -> Result<ValueId> {
    dimensions::<2>(b, left).and(dimensions::<2>(b, right))?;
    let left = transposed_if(b, left, op.flag("transpose_a"))?;
    let right = transposed_if(b, right, op.flag("transpose_b"))?;
    b.matmul(left, right)
}

pub(super) fn mat_mul(b: &mut Builder, op: &Source) -> Result<ValueId> {
    product(b, op, [op.input(0)?, op.input(1)?])
}

/// Its operands are dense, and may be `bf16`.
fn sparse_mat_mul(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [left, right] = op.operands()?.map(|operand| b.convert(operand, opscope_ir::DType::F32));
    product(b, op, [left?, right?])
}

fn batch_mat_mul(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let dtype = declared_dtype(op, 0, "Tout").unwrap_or(b.dtype(op.input(0)?));
    batch_matmul(b, op.operands()?, [op.flag("adj_x"), op.flag("adj_y")], dtype)
}

fn cross(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [x, y] = op.operands()?;
    let last = last_axis(b, x)?;
    require_same_shape(b, x, y)?;
    ensure!(b.shape(x)[last] == 3, "{} does not hold vectors of three elements", b.ty(x));
    let component = |[next, after]: [usize; 2]| {
        let parts = [
            b.pick(x, last, next)?,
            b.pick(y, last, after)?,
            b.pick(x, last, after)?,
            b.pick(y, last, next)?,
        ];
        formula(b, parts, |[p, q, r, s]| p * q - r * s)
    };
    let components =
        [[1, 2], [2, 0], [0, 1]].into_iter().map(component).collect::<Result<Vec<_>>>()?;
    b.stack(&components, last)
}
