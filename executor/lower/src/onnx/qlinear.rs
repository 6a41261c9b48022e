//! Ops on quantized tensors, whose scales and zero points are further operands.

use opscope_ir::{DType, Quantization};
use opscope_runtime::ops::WindowAxis;
use opscope_runtime::{Binary, Builder, Result, ValueId, ensure};

use super::Node;
use super::activation::{over_rows, plain_softmax};
use super::convolution::{groups, window};
use super::node::plus;
use super::pool::{average, global_average, layout};
use super::product::factor;
use super::quantize::storage;
use crate::algebra::formula;
use crate::nn::activation::Activation;
use crate::nn::integer::{Offset, integer_convolution, integer_matmul, planar};
use crate::nn::known_if_short;
use crate::nn::product::numpy_matmul;
use crate::nn::quantization::{Affine, Granularity, Stored, centred, quantize_by_range};
use crate::nn::weighted::Weighted;
use crate::nn::window::spatial;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    ("ConvInteger", One(convolve_integers)),
    ("MatMulInteger", One(multiply_integers)),
    ("QLinearConv", One(convolve)),
    ("QLinearMatMul", One(|b, op| multiply(b, op, None, Some(6)))),
    ("com.microsoft.DynamicQuantizeMatMul", One(quantize_and_multiply)),
    ("com.microsoft.MatMulIntegerToFloat", One(multiply_to_floats)),
    ("com.microsoft.QGemm", One(|b, op| multiply(b, op, op.optional(6)?, op.has(7).then_some(7)))),
    ("com.microsoft.QLinearAdd", One(|b, op| binary(b, op, Binary::Add))),
    ("com.microsoft.QLinearAveragePool", One(|b, op| unary(b, op, average))),
    ("com.microsoft.QLinearConcat", One(concatenate)),
    ("com.microsoft.QLinearConv", One(convolve)),
    ("com.microsoft.QLinearGlobalAveragePool", One(|b, op| unary(b, op, global_average))),
    ("com.microsoft.QLinearLeakyRelu", One(|b, op| unary(b, op, leaky_relu))),
    ("com.microsoft.QLinearMul", One(|b, op| binary(b, op, Binary::Multiply))),
    (
        "com.microsoft.QLinearSigmoid",
        One(|b, op| unary(b, op, |b, _, x| Activation::Sigmoid.lower(b, x))),
    ),
    ("com.microsoft.QLinearSoftmax", One(|b, op| unary(b, op, softmax))),
    ("com.microsoft.QLinearWhere", One(select)),
];

/// A stored operand and its zero point, which is 0 if it is omitted.
pub(super) fn offset(b: &mut Builder, op: &Source, [stored, zero]: [usize; 2]) -> Result<Offset> {
    let stored = op.input(stored)?;
    Ok([stored, op.optional(zero)?.unwrap_or_else(|| b.like(stored, 0))])
}

/// The real numbers of the operand at `first`, which its one scale and zero point follow.
fn real(b: &mut Builder, op: &Source, first: usize) -> Result<ValueId> {
    let [stored, zero] = offset(b, op, [first, first + 2])?;
    let parameters = [op.input(first + 1)?, zero];
    Affine::new(b, parameters, &b.shape(stored), Granularity::Tensor)?.dequantize(b, stored)
}

/// Quantizes by the operand `scale` and the zero point after it, or else to the type of `like`.
fn stored(
    b: &mut Builder,
    op: &Source,
    real: ValueId,
    scale: usize,
    like: usize,
) -> Result<ValueId> {
    let zero = op.optional(scale + 1)?.unwrap_or(b.like(op.input(like)?, 0));
    let affine = Affine::new(b, [op.input(scale)?, zero], &b.shape(real), Granularity::Tensor)?;
    affine.quantize(b, real, storage(b.dtype(zero)))
}

fn unary(
    b: &mut Builder,
    op: &Source,
    function: fn(&mut Builder, &Source, ValueId) -> Result<ValueId>,
) -> Result<ValueId> {
    let x = real(b, op, 0)?;
    let y = function(b, op, x)?;
    stored(b, op, y, 3, 0)
}

fn leaky_relu(b: &mut Builder, op: &Source, x: ValueId) -> Result<ValueId> {
    Activation::LeakyRelu { slope: op.float_or("alpha", 0.01) }.lower(b, x)
}

fn softmax(b: &mut Builder, op: &Source, x: ValueId) -> Result<ValueId> {
    match op.int("opset")? {
        ..13 => over_rows(b, x, op.int_or("axis", -1), plain_softmax),
        _ => plain_softmax(b, x, op.axis(-1, b.rank(x))?),
    }
}

fn binary(b: &mut Builder, op: &Source, function: Binary) -> Result<ValueId> {
    let (x, y) = (real(b, op, 0)?, real(b, op, 3)?);
    let result = b.binary(function, x, y)?;
    stored(b, op, result, 6, 0)
}

fn select(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (yes, no) = (real(b, op, 1)?, real(b, op, 4)?);
    let result = b.select(op.input(0)?, yes, no)?;
    stored(b, op, result, 7, 1)
}

fn concatenate(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let requantized = |first| real(b, op, first).and_then(|part| stored(b, op, part, 0, first));
    let parts = (2..op.inputs.len()).step_by(3).map(requantized).collect::<Result<Vec<_>>>()?;
    b.concatenate(&parts, op.axis(0, b.rank(op.input(2)?))?)
}

/// The scale at an operand and the zero point after it, for the integer kernel: if the file holds
/// both, for bytes. Several scales are those of the features.
fn scheme(b: &mut Builder, op: &Source, scale: usize) -> Result<Option<Quantization>> {
    let Some(zeros) = op.optional(scale + 1)? else { return Ok(None) };
    let (Some(scales), Some(zeros)) =
        (known_if_short(b, op.input(scale)?)?, known_if_short(b, zeros)?)
    else {
        return Ok(None);
    };
    let (count, storage) = (scales.count(), zeros.dtype());
    let fits = [DType::I8, DType::U8].contains(&storage)
        && count > 0
        && [1, count].contains(&zeros.count());
    Ok(fits.then(|| Quantization {
        storage,
        expressed: DType::F32,
        range: None,
        axis: (count > 1).then_some(0),
        blocks: None,
        scales: scales.to_f64s(),
        zero_points: zeros.to_i64s().into_iter().cycle().take(count).collect(),
    }))
}

/// The schemes of the input, the weights and the result, if the kernel can requantize by them.
fn schemes(
    b: &mut Builder,
    op: &Source,
    result: Option<usize>,
) -> Result<Option<[Quantization; 3]>> {
    let result = result.map(|scale| scheme(b, op, scale)).transpose()?.flatten();
    let (Some(input), Some(weights), Some(result)) = (scheme(b, op, 1)?, scheme(b, op, 4)?, result)
    else {
        return Ok(None);
    };
    let is_uniform = weights.zero_points.iter().all(|&zero| zero == weights.zero_points[0]);
    Ok((is_uniform && input.axis.or(result.axis).is_none()).then_some([input, weights, result]))
}

fn weighted(
    schemes: &[Quantization; 3],
    [input, filter]: [ValueId; 2],
    bias: Option<ValueId>,
) -> Weighted<'_> {
    Weighted {
        input: Stored { value: input, scheme: Some(&schemes[0]) },
        filter: Stored { value: filter, scheme: Some(&schemes[1]) },
        bias: bias.map(Stored::plain),
        activation: Activation::NONE,
        result: Some(&schemes[2]),
        is_asymmetric: false,
    }
}

/// The real numbers that integer sums stand for.
pub(super) fn rescaled(b: &mut Builder, sums: ValueId, scales: [ValueId; 2]) -> Result<ValueId> {
    let sums = b.convert(sums, DType::F32)?;
    formula(b, [sums, scales[0], scales[1]], |[sum, first, second]| sum * (first * second))
}

/// The input with the channels last, the filter with the features first and them last, and the window.
fn arranged(
    b: &mut Builder,
    op: &Source,
    filter: usize,
) -> Result<([ValueId; 2], Vec<WindowAxis>)> {
    let (x, filter) = (layout(op).enter(b, op.input(0)?)?, op.input(filter)?);
    ensure!(b.rank(filter) > 2, "{} is not a filter", b.ty(filter));
    let filter = b.move_axis(filter, 1, b.rank(filter) - 1)?;
    Ok(([x, filter], window(op, &b.shape(x), spatial(&b.shape(filter)))?))
}

fn convolve_integers(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ([x, filter], window) = arranged(b, op, 1)?;
    let ([_, x_zero], [_, filter_zero]) = (offset(b, op, [0, 2])?, offset(b, op, [1, 3])?);
    let sums = integer_convolution(b, [x, x_zero], [filter, filter_zero], &window, groups(op)?)?;
    layout(op).leave(b, sums)
}

fn convolve(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (([x, filter], window), bias, groups) = (arranged(b, op, 3)?, op.optional(8)?, groups(op)?);
    if let Some(schemes) = schemes(b, op, Some(6))?
        && let Some(result) = planar(b, [x, filter], &window, |b, operands, window| {
            weighted(&schemes, operands, bias).convolve(b, window, groups)
        })?
    {
        return layout(op).leave(b, result);
    }
    let sums = integer_convolution(b, [x, op.input(2)?], [filter, op.input(5)?], &window, groups)?;
    let sums = plus(b, sums, bias)?;
    let real = rescaled(b, sums, [op.input(1)?, op.input(4)?])?;
    let result = stored(b, op, real, 6, 0)?;
    layout(op).leave(b, result)
}

/// Without the operand of the result's scale, gives floats.
fn multiply(
    b: &mut Builder,
    op: &Source,
    bias: Option<ValueId>,
    result: Option<usize>,
) -> Result<ValueId> {
    let (x, w) = (factor(b, op, op.input(0)?, 'A')?, factor(b, op, op.input(3)?, 'B')?);
    let (alpha, mut shape) = (op.float_or("alpha", 1.0), b.shape(x));
    if let (&[depth, features], Some(last)) = (&b.shape(w)[..], shape.last_mut())
        && alpha == 1.0
        && bias.is_none_or(|bias| b.shape(bias) == [features])
        && let Some(schemes) = schemes(b, op, result)?
    {
        ensure!(*last == depth, "cannot multiply {} by {}", b.ty(x), b.ty(w));
        *last = features;
        let operands =
            [b.reshape(x, &[b.ty(x).count() / depth.max(1), depth])?, b.permute(w, &[1, 0])?];
        let product = weighted(&schemes, operands, bias).multiply(b)?;
        return b.reshape(product, &shape);
    }
    let ([_, x_zero], [_, w_zero]) = (offset(b, op, [0, 2])?, offset(b, op, [3, 5])?);
    let mut x_scale = op.input(1)?;
    if b.rank(x_scale) == 1 && b.rank(x) > 1 {
        x_scale = b.expand(x_scale, 1)?;
    }
    let sums = if b.rank(w) == 2 && b.dtype(x).is_integer() && b.dtype(w).is_integer() {
        integer_matmul(b, [x, x_zero], [w, w_zero])?
    } else {
        // Two activations, or floats of 8 bits: their sums in `f32` are finer than the result's steps.
        let x_zero = b.reshape(x_zero, &b.shape(x_scale))?;
        let factors = [centred(b, [x, x_zero], DType::F32)?, centred(b, [w, w_zero], DType::F32)?];
        numpy_matmul(b, factors)?
    };
    let sums = plus(b, sums, bias)?;
    let x_scale = formula(b, [x_scale], |[scale]| scale * alpha)?;
    let real = rescaled(b, sums, [x_scale, op.input(4)?])?;
    result.map_or(Ok(real), |scale| stored(b, op, real, scale, 0))
}

fn multiply_integers(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (x, w) = (offset(b, op, [0, 2])?, offset(b, op, [1, 3])?);
    integer_matmul(b, x, w)
}

fn multiply_to_floats(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (x, w) = (offset(b, op, [0, 4])?, offset(b, op, [1, 5])?);
    let sums = integer_matmul(b, x, w)?;
    let real = rescaled(b, sums, [op.input(2)?, op.input(3)?])?;
    let real = plus(b, real, op.optional(6)?)?;
    b.convert(real, b.dtype(op.input(2)?))
}

/// Floats, quantized by their own range, times stored weights.
pub(super) fn dynamic_product(
    b: &mut Builder,
    x: ValueId,
    weights: Offset,
    scales: ValueId,
) -> Result<ValueId> {
    let [x, scale, zero] = quantize_by_range(b, x)?;
    let sums = integer_matmul(b, [x, zero], weights)?;
    rescaled(b, sums, [scale, scales])
}

fn quantize_and_multiply(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let weights = offset(b, op, [1, 3])?;
    let product = dynamic_product(b, op.input(0)?, weights, op.input(2)?)?;
    plus(b, product, op.optional(4)?)
}
