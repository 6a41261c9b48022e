//! Exact `i32` sums of products of 8-bit integers, whose zero points may be computed as the model runs.

use opscope_ir::{DType, TensorType, element_count};
use opscope_runtime::ops::{
    Convolution, Direction, Op, QuantizedConvolution, QuantizedResult, WindowAxis,
};
use opscope_runtime::{Builder, OpKind, Result, ValueId, ensure};

use super::product::numpy_matmul;
use super::quantization::centred;
use super::{dimensions, known_if_short, last_axis, mark_slow};
use crate::algebra::formula;

/// Stored values, and their zero points.
pub(crate) type Offset = [ValueId; 2];

/// The number that all zero points are, if the file says so.
fn common_zero(b: &mut Builder, zeros: ValueId) -> Result<Option<i64>> {
    let all = known_if_short(b, zeros)?.map(|zeros| zeros.to_i64s()).unwrap_or_default();
    Ok(all.first().copied().filter(|first| all.iter().all(|zero| zero == first)))
}

/// The zero point that keeps the differences from it smallest.
fn middle(dtype: DType) -> i64 {
    if dtype == DType::U8 { 128 } else { 0 }
}

fn are_bytes(b: &Builder, values: [ValueId; 2]) -> bool {
    values.iter().all(|&value| [DType::I8, DType::U8].contains(&b.dtype(value)))
}

/// NumPy's product. The left's zero points are for its rows, and the right's for its columns.
pub(crate) fn integer_matmul(
    b: &mut Builder,
    [x, mut x_zero]: Offset,
    [w, w_zero]: Offset,
) -> Result<ValueId> {
    b.describe(OpKind::MatMul { is_batched: b.rank(w) > 2 });
    if b.rank(w) != 2 || b.ty(x_zero).count() != 1 || !are_bytes(b, [x, w]) {
        mark_slow(b);
        if b.rank(x_zero) == 1 && b.rank(x) > 1 {
            x_zero = b.expand(x_zero, 1)?;
        }
        let factors = [centred(b, [x, x_zero], DType::I32)?, centred(b, [w, w_zero], DType::I32)?];
        return numpy_matmul(b, factors);
    }
    let ([depth, columns], last, mut shape) = (dimensions(b, w)?, last_axis(b, x)?, b.shape(x));
    let rows = element_count(&shape[..last]);
    ensure!(shape[last] == depth, "cannot multiply {} by {}", b.ty(x), b.ty(w));
    let (x, w) = (b.reshape(x, &[1, 1, rows, depth])?, b.permute(w, &[1, 0])?);
    let filter = b.reshape(w, &[columns, 1, 1, depth])?;
    let common = common_zero(b, w_zero)?;
    let taken = b.scalar(DType::I32, common.unwrap_or(middle(b.dtype(w))));
    let window = [1, rows].map(|length| WindowAxis::valid(length, 1, 1, 1));
    let mut sums = integer_convolution(b, [x, x_zero], [filter, taken], &window, 1)?;
    if common.is_none() {
        let w_zero = b.reshape(w_zero, &[b.ty(w_zero).count()])?;
        let (x, rest) =
            (centred(b, [x, x_zero], DType::I32)?, centred(b, [w_zero, taken], DType::I32)?);
        sums = formula(b, [sums, x, rest], |[sums, x, rest]| sums - x.sum(&[3]) * rest)?;
    }
    shape[last] = columns;
    b.reshape(sums, &shape)
}

/// Gives a convolution over one axis a height of 1, as the integer kernels need. `None` for three.
pub(crate) fn planar(
    b: &mut Builder,
    operands: [ValueId; 2],
    window: &[WindowAxis],
    convolve: impl FnOnce(&mut Builder, [ValueId; 2], [WindowAxis; 2]) -> Result<ValueId>,
) -> Result<Option<ValueId>> {
    match *window {
        [rows, columns] => convolve(b, operands, [rows, columns]).map(Some),
        [columns] => {
            let lifted = [b.expand(operands[0], 1)?, b.expand(operands[1], 1)?];
            let result = convolve(b, lifted, [WindowAxis::valid(1, 1, 1, 1), columns])?;
            b.squeeze(result, &[1]).map(Some)
        }
        _ => Ok(None),
    }
}

/// Of `[batch, spatial.., channels]` with one zero point, and `[features, spatial.., channels]` with
/// one, or one for each feature.
pub(crate) fn integer_convolution(
    b: &mut Builder,
    [x, x_zero]: Offset,
    [filter, filter_zeros]: Offset,
    window: &[WindowAxis],
    groups: usize,
) -> Result<ValueId> {
    b.describe(OpKind::Convolution {
        direction: Direction::Forward,
        window: window.to_vec(),
        groups,
    });
    let x_zero = b.reshape(x_zero, &[])?;
    if let Some(filter_zero) = common_zero(b, filter_zeros)?.filter(|_| are_bytes(b, [x, filter])) {
        let in_kernel = |b: &mut Builder, [x, filter]: [ValueId; 2], window| {
            let [features, _, _, _] = dimensions(b, filter)?;
            let [bias, scales] = [(DType::I32, 0), (DType::F32, 1)]
                .map(|(dtype, value)| b.splat(TensorType::new(dtype, [features]), value));
            let op = QuantizedConvolution::new(window, groups, filter_zero, QuantizedResult::Sums);
            b.compute(Op::QuantizedConvolution(op), &[x, filter, x_zero, bias, scales])
        };
        if let Some(sums) = planar(b, [x, filter], window, in_kernel)? {
            return Ok(sums);
        }
    }
    mark_slow(b);
    let filter = b.move_axis(filter, 0, b.rank(filter) - 1)?;
    let operands =
        [centred(b, [x, x_zero], DType::I32)?, centred(b, [filter, filter_zeros], DType::I32)?];
    b.convolve(Convolution::new(window.to_vec(), groups), operands)
}
