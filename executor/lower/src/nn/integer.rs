//! Exact `i32` sums of products of 8-bit integers, whose zero points may be computed as the model runs.

use opscope_ir::{DType, TensorType, element_count};
use opscope_runtime::ops::{Convolution, Direction, Op, Padding, QuantizedConvolution, WindowAxis};
use opscope_runtime::{Builder, OpKind, Result, ValueId, ensure};

use super::arithmetic::sum_of;
use super::arrange::padding;
use super::product::numpy_matmul;
use super::quantization::centred;
use super::{dimensions, known_if_short, last_axis, mark_slow};
use crate::algebra::formula;

/// Stored values, and their zero points.
pub(crate) type Offset = [ValueId; 2];

/// The kernel gives its sums as `f32`, in which whole numbers are exact up to this.
const EXACT: usize = 1 << 24;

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
    let (x_zero, depth) = (b.reshape(x_zero, &[])?, b.shape(filter)[last_axis(b, filter)?]);
    if let Some(filter_zero) = common_zero(b, filter_zeros)?.filter(|_| are_bytes(b, [x, filter])) {
        let known = common_zero(b, x_zero)?;
        let input_zero = known.unwrap_or(middle(b.dtype(x)));
        let farthest = |value, zero: i64| 128 + zero.abs_diff(middle(b.dtype(value))) as usize;
        let taps = element_count(&window.iter().map(|axis| axis.size).collect::<Vec<_>>());
        let most = EXACT / farthest(x, input_zero) / farthest(filter, filter_zero) / taps.max(1);
        let in_kernel = |b: &mut Builder, operands, window| {
            let kernel = QuantizedConvolution {
                window,
                groups,
                input_zero,
                filter_zero,
                requantization: None,
            };
            match known {
                Some(_) => in_parts(b, kernel, operands, most),
                None => around_computed_zero(b, kernel, operands, x_zero, most),
            }
        };
        if most.min(depth) > 0
            && (depth <= most || groups == 1)
            && let Some(sums) = planar(b, [x, filter], window, in_kernel)?
        {
            return Ok(sums);
        }
    }
    mark_slow(b);
    let filter = b.move_axis(filter, 0, b.rank(filter) - 1)?;
    let operands =
        [centred(b, [x, x_zero], DType::I32)?, centred(b, [filter, filter_zeros], DType::I32)?];
    b.convolve(Convolution::new(window.to_vec(), groups), operands)
}

/// Takes at most `most` channels at a time, so that every sum is exact.
fn in_parts(
    b: &mut Builder,
    kernel: QuantizedConvolution,
    [x, filter]: [ValueId; 2],
    most: usize,
) -> Result<ValueId> {
    let [features, _, _, depth] = dimensions(b, filter)?;
    let [bias, scales] = [(DType::I32, 0), (DType::F32, 1)]
        .map(|(dtype, value)| b.splat(TensorType::new(dtype, [features]), value));
    let size = depth.div_ceil(depth.div_ceil(most));
    let mut parts = Vec::new();
    for start in (0..depth).step_by(size) {
        let size = size.min(depth - start);
        let x = if size == depth { x } else { b.narrow(x, 3, start, size)? };
        let operands = [x, b.narrow(filter, 3, start, size)?, bias, scales];
        let sums = b.compute(Op::QuantizedConvolution(kernel.clone()), &operands)?;
        parts.push(b.convert(sums, DType::I32)?);
    }
    sum_of(b, &parts)
}

/// The kernel works around a zero point of its own, and the totals of the weights make up the rest.
fn around_computed_zero(
    b: &mut Builder,
    mut kernel: QuantizedConvolution,
    [x, filter]: [ValueId; 2],
    zero: ValueId,
    most: usize,
) -> Result<ValueId> {
    b.origin_mut(b.origin()).unpacks_weights = true;
    let [rows, columns] = kernel.window.map(|axis| padding([axis.before, axis.after]));
    let fill = b.convert(zero, b.dtype(x))?;
    let x = b.pad(x, fill, &[Padding::default(), rows, columns, Padding::default()])?;
    for (axis, &input) in kernel.window.iter_mut().zip(&b.shape(x)[1..]) {
        *axis = WindowAxis { input, before: 0, after: 0, ..*axis };
    }
    let (taken, filter_zero) = (kernel.input_zero as f64, kernel.filter_zero as f64);
    let (sums, features) = (in_parts(b, kernel, [x, filter], most)?, b.shape(filter)[0]);
    let weights = (b.ty(filter).count() / features.max(1)) as f64;
    formula(b, [sums, filter, zero], |[sums, filter, zero]| {
        let totals =
            filter.convert(DType::I32).sum(&[1, 2, 3]).reshape(&[features]) - filter_zero * weights;
        sums - (zero.convert(DType::I32) - taken) * totals
    })
}
