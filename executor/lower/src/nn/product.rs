//! Matrix products.

use opscope_ir::DType;
use opscope_runtime::{Builder, OpKind, Result, ValueId, ensure};

use super::arithmetic::conjugate;

/// Swaps the last two axes if `swap` says so.
pub(crate) fn transposed_if(b: &mut Builder, matrices: ValueId, swap: bool) -> Result<ValueId> {
    let rank = b.rank(matrices);
    ensure!(rank >= 2, "{} is not a matrix", b.ty(matrices));
    if swap { b.move_axis(matrices, rank - 1, rank - 2) } else { Ok(matrices) }
}

/// The products of two stacks of matrices in `dtype`, each taken as it is or as its adjoint.
pub(crate) fn batch_matmul(
    b: &mut Builder,
    [left, right]: [ValueId; 2],
    adjoints: [bool; 2],
    dtype: DType,
) -> Result<ValueId> {
    b.describe(OpKind::MatMul { is_batched: true });
    let [left, right] = [(left, adjoints[0]), (right, adjoints[1])].map(|(operand, is_adjoint)| {
        let operand = b.convert(operand, dtype)?;
        let operand = if is_adjoint { conjugate(b, operand)? } else { operand };
        transposed_if(b, operand, is_adjoint)
    });
    b.matmul(left?, right?)
}

/// NumPy's product, in which a vector is a row on the left and a column on the right.
pub(crate) fn numpy_matmul(b: &mut Builder, [left, right]: [ValueId; 2]) -> Result<ValueId> {
    b.describe(OpKind::MatMul { is_batched: b.rank(right) > 2 });
    let (is_row, is_column) = (b.rank(left) == 1, b.rank(right) == 1);
    let left = if is_row { b.expand(left, 0)? } else { left };
    let right = if is_column { b.expand(right, 1)? } else { right };
    let product = b.matmul(left, right)?;
    let last = b.rank(product) - 1;
    let added = [is_row.then_some(last - 1), is_column.then_some(last)];
    b.squeeze(product, &added.into_iter().flatten().collect::<Vec<_>>())
}
