//! Sums of an input times weights, each stored as floats or as integers.

use opscope_ir::{DType, Quantization, Tensor, TensorType};
use opscope_runtime::ops::{
    Convolution, Direction, Op, Padding, QuantizedConvolution, QuantizedResult, Requantization,
    WindowAxis,
};
use opscope_runtime::{Builder, Error, OpKind, Reducer, Result, Unary, ValueId, ensure};

use super::activation::Activation;
use super::quantization::{Stored, byte_parameters, stored_as};
use super::{dimensions, mark_slow};
use crate::algebra::{Algebra, formula};

/// `activation(input * filter + bias)`, stored as `result` says.
#[derive(Clone, Copy)]
pub(crate) struct Weighted<'a> {
    pub input: Stored<'a>,
    /// With the features first. If it has several scales, they are those of the features.
    pub filter: Stored<'a>,
    pub bias: Option<Stored<'a>>,
    pub activation: Activation,
    pub result: Option<&'a Quantization>,
    /// Whether a float input that meets quantized weights is given a zero point.
    pub is_asymmetric: bool,
}

/// Which inputs meet which weights.
#[derive(Clone, Copy)]
enum Reach {
    /// `[rows, depth]` and `[features, depth]`.
    Rows,
    /// `[batch, height, width, channels]` and `[features, height, width, channels / groups]`.
    Window([WindowAxis; 2], usize),
}

impl<'a> Weighted<'a> {
    /// Refuses weights whose scales vary along any axis but that of the features.
    pub fn require_scales_along(self, axis: usize) -> Result<Weighted<'a>> {
        match self.filter.scheme.and_then(|scheme| scheme.axis) {
            Some(other) if other != axis => Err(Error::unsupported(format!(
                "weights with a scale for each index of axis {other}"
            ))),
            _ => Ok(self),
        }
    }

    /// `[rows, depth]` times `[features, depth]`.
    pub fn multiply(self, b: &mut Builder) -> Result<ValueId> {
        let ([rows, _], [features, _]) =
            (dimensions(b, self.input.value)?, dimensions(b, self.filter.value)?);
        b.describe(OpKind::MatMul { is_batched: false });
        let result = self.lower(b, Reach::Rows)?;
        b.reshape(result, &[rows, features])
    }

    pub fn convolve(
        self,
        b: &mut Builder,
        window: [WindowAxis; 2],
        groups: usize,
    ) -> Result<ValueId> {
        b.describe(OpKind::Convolution {
            direction: Direction::Forward,
            window: window.to_vec(),
            groups,
        });
        self.lower(b, Reach::Window(window, groups))
    }

    fn lower(self, b: &mut Builder, reach: Reach) -> Result<ValueId> {
        let is_narrow = |scheme: &&Quantization| {
            scheme.storage.bits() <= 8
                && scheme.zero_points.iter().all(|&zero| zero == scheme.zero_points[0])
        };
        match (
            self.filter.scheme.filter(is_narrow),
            self.input.as_bytes(),
            b.dtype(self.input.value),
        ) {
            (Some(weights), Some(input), _) => self.on_bytes(b, reach, weights, input),
            (Some(weights), _, DType::F32) => self.on_dynamic_range(b, reach, weights),
            _ => self.on_floats(b, |b, [input, filter]| match reach {
                Reach::Rows => {
                    let columns = b.permute(filter, &[1, 0])?;
                    b.matmul(input, columns)
                }
                Reach::Window(window, groups) => {
                    let filter = b.permute(filter, &[1, 2, 3, 0])?;
                    b.convolve(Convolution::new(window.to_vec(), groups), [input, filter])
                }
            }),
        }
    }

    /// Computes the sums by `product`, which gives the features last. For quantized weights, this is
    /// the general path.
    pub fn on_floats(
        self,
        b: &mut Builder,
        product: impl FnOnce(&mut Builder, [ValueId; 2]) -> Result<ValueId>,
    ) -> Result<ValueId> {
        let mut input = self.input.real(b)?;
        let mut filter = b.convert(self.filter.value, b.dtype(input))?;
        let Some(weights) = self.filter.scheme else {
            let sums = product(b, [input, filter])?;
            return self.finish(b, sums);
        };
        mark_slow(b);
        if self.input.scheme.is_none() {
            let [steps, zero, scale] = quantize_each(b, input, self.is_asymmetric)?;
            input =
                formula(b, [steps, zero, scale], |[steps, zero, scale]| (steps - zero) * scale)?;
        }
        // The scales come last, so that the weights need only be converted, which is set-up.
        if weights.zero_points.iter().any(|&zero| zero != 0) {
            let zeros = weights.zero_points.iter().map(|&zero| zero as f64);
            let zeros = self.each_feature(b, zeros)?;
            let zeros = b.broadcast_axes(zeros, &b.shape(filter), &[0])?;
            filter = b.subtract(filter, zeros)?;
        }
        let (sums, scales) =
            (product(b, [input, filter])?, self.each_feature(b, weights.scales.iter().copied())?);
        let sums = b.multiply(sums, scales)?;
        self.finish(b, sums)
    }

    fn finish(self, b: &mut Builder, mut sums: ValueId) -> Result<ValueId> {
        if let Some(bias) = self.bias {
            let bias = match (self.input.scheme, self.filter.scheme) {
                // As in the integer kernel, it has the scale of the sums, whatever its type says.
                (Some(input), Some(weights)) if b.dtype(bias.value).is_integer() => {
                    let scales = weights.scales.iter().map(|scale| scale * input.scales[0]);
                    let (scales, steps) =
                        (self.each_feature(b, scales)?, b.convert(bias.value, DType::F32)?);
                    b.multiply(steps, scales)?
                }
                _ => bias.real(b)?,
            };
            let bias = b.convert(bias, b.dtype(sums))?;
            sums = b.add(sums, bias)?;
        }
        let activated = self.activation.apply(b, sums)?;
        stored_as(b, activated, self.result)
    }

    fn features(self, b: &Builder) -> usize {
        b.shape(self.filter.value).first().copied().unwrap_or(0)
    }

    /// A constant with a number for each feature, from as many or from one.
    fn each_feature(self, b: &mut Builder, numbers: impl Iterator<Item = f64>) -> Result<ValueId> {
        let numbers: Vec<_> = numbers.map(|number| number as f32).collect();
        let numbers = b.constant(Tensor::from_vec([numbers.len()], numbers));
        b.broadcast(numbers, &[self.features(b)])
    }

    fn on_bytes(
        self,
        b: &mut Builder,
        reach: Reach,
        weights: &Quantization,
        (scale, input_zero): (f64, i64),
    ) -> Result<ValueId> {
        let bias = self.bias.map(|bias| bias.value).filter(|&bias| b.dtype(bias) == DType::I32);
        let to = self.result.and_then(|scheme| in_bytes(self.activation, scheme));
        let to = to.filter(|_| self.bias.is_none() || bias.is_some());
        let factor = scale / to.map_or(1.0, |(scale, _)| scale);
        let requantization = to.map(|(_, requantization)| requantization);
        let kernel = Kernel { reach, input_zero, factor, bias, requantization };
        let sums = self.in_kernel(b, self.input.value, weights, kernel)?;
        match to {
            Some(_) => Ok(sums),
            None => Weighted { bias: self.bias.filter(|_| bias.is_none()), ..self }.finish(b, sums),
        }
    }

    /// Quantizes each example or row of a float input by its own range, as the model runs.
    fn on_dynamic_range(
        self,
        b: &mut Builder,
        mut reach: Reach,
        weights: &Quantization,
    ) -> Result<ValueId> {
        let mut input = self.input.value;
        // The zero point is not known before the run, so the kernel cannot pad with it.
        if let (Reach::Window(window, _), true) = (&mut reach, self.is_asymmetric) {
            let edges = |axis: WindowAxis| Padding::edges(axis.before as i64, axis.after as i64);
            let zero = b.like(input, 0);
            input = b.pad(
                input,
                zero,
                &[Default::default(), edges(window[0]), edges(window[1]), Default::default()],
            )?;
            *window = window.map(|axis| WindowAxis {
                input: axis.input + axis.before + axis.after,
                before: 0,
                after: 0,
                ..axis
            });
        }
        let [steps, mut zero, mut scale] = quantize_each(b, input, self.is_asymmetric)?;
        let (steps, kernel) = (
            b.convert(steps, DType::I8)?,
            Kernel { reach, input_zero: 0, factor: 1.0, bias: None, requantization: None },
        );
        let mut sums = self.in_kernel(b, steps, weights, kernel)?;
        if let Reach::Rows = reach {
            let [rows, _] = dimensions(b, input)?;
            sums = b.reshape(sums, &[rows, self.features(b)])?;
            (zero, scale) = (b.broadcast(zero, &[rows, 1])?, b.broadcast(scale, &[rows, 1])?);
        }
        if self.is_asymmetric {
            let totals = self.totals(b, weights)?;
            sums = formula(b, [sums, zero, totals], |[sums, zero, totals]| sums - zero * totals)?;
        }
        let sums = b.multiply(sums, scale)?;
        self.finish(b, sums)
    }

    /// The sum of each feature's real weights.
    fn totals(self, b: &mut Builder, weights: &Quantization) -> Result<ValueId> {
        let (features, count) = (self.features(b), b.ty(self.filter.value).count());
        let rows = b.reshape(self.filter.value, &[features, count / features.max(1)])?;
        let scales = self.each_feature(b, weights.scales.iter().copied())?;
        let totals = formula(b, [scales, rows], |[scales, rows]| {
            let steps = rows.convert(DType::F32) - weights.zero_points[0] as f64;
            steps.sum(&[1]).reshape(&[features]) * scales
        })?;
        Ok(b.known(totals)?.map_or(totals, |known| b.constant(known)))
    }

    fn in_kernel(
        self,
        b: &mut Builder,
        mut input: ValueId,
        weights: &Quantization,
        kernel: Kernel,
    ) -> Result<ValueId> {
        let mut filter = self.filter.value;
        if weights.storage != DType::U8 {
            filter = b.convert(filter, DType::I8)?;
        }
        let features = self.features(b);
        let (window, mut groups) = match kernel.reach {
            Reach::Window(window, groups) => (window, groups),
            Reach::Rows => {
                let ([rows, depth], [_, taken]) = (dimensions(b, input)?, dimensions(b, filter)?);
                ensure!(
                    depth == taken,
                    "cannot multiply {} by the transpose of {}",
                    b.ty(input),
                    b.ty(filter)
                );
                (input, filter) = (
                    b.reshape(input, &[1, 1, rows, depth])?,
                    b.reshape(filter, &[features, 1, 1, depth])?,
                );
                ([1, rows].map(|length| WindowAxis::valid(length, 1, 1, 1)), 1)
            }
        };
        // With each channel repeated for its features, the depthwise kernel serves any multiplier.
        let [batch, height, width, channels] = dimensions(b, input)?;
        if groups > 1 && groups == channels && features > groups {
            let repeated = b.broadcast_axes(
                input,
                &[batch, height, width, groups, features / groups],
                &[0, 1, 2, 3],
            )?;
            (input, groups) = (b.reshape(repeated, &[batch, height, width, features])?, features);
        }
        let bias =
            kernel.bias.unwrap_or_else(|| b.splat(TensorType::new(DType::I32, [features]), 0));
        let bias = b.reshape(bias, &[features])?;
        let scales =
            self.each_feature(b, weights.scales.iter().map(|scale| scale * kernel.factor))?;
        let Kernel { input_zero, requantization, .. } = kernel;
        let (dtype, zero) = (b.dtype(input), i128::from(input_zero));
        let fits =
            dtype.integer_range().is_some_and(|(least, most)| (least..=most).contains(&zero));
        ensure!(fits, "{zero} is outside the range of {dtype}");
        let (zero, result) = (
            b.scalar(dtype, input_zero),
            requantization.map_or(QuantizedResult::Floats, QuantizedResult::Bytes),
        );
        let op = QuantizedConvolution::new(window, groups, weights.zero_points[0], result);
        b.compute(Op::QuantizedConvolution(op), &[input, filter, zero, bias, scales])
    }
}

/// What the integer kernel is asked to do, besides the weights.
#[derive(Clone, Copy)]
struct Kernel {
    reach: Reach,
    input_zero: i64,
    /// Multiplies the scales of the weights.
    factor: f64,
    bias: Option<ValueId>,
    requantization: Option<Requantization>,
}

/// Quantizes each index of the first axis to the range of `i8`. Gives the stored values, the zero
/// points and the scales, all as floats.
fn quantize_each(b: &mut Builder, input: ValueId, is_asymmetric: bool) -> Result<[ValueId; 3]> {
    let axes: Vec<_> = (1..b.rank(input)).collect();
    let algebra = Algebra::new(b);
    let x = algebra.term(input);
    let (range, least) = match is_asymmetric {
        true => {
            let least = x.reduce(Reducer::Minimum, &axes).min(0.0);
            ((x.reduce(Reducer::Maximum, &axes).max(0.0) - least) / 255.0, Some(least))
        }
        false => (x.abs().reduce(Reducer::Maximum, &axes) / 127.0, None),
    };
    let scale = range.above(0.0).select(range, 1.0);
    let zero = least
        .map_or(x.number(0.0), |least| (-128.0 - least / scale).unary(Unary::RoundNearestEven));
    let steps = (x * (1.0 / scale) + zero).unary(Unary::RoundNearestEven).clamp(-128.0, 127.0);
    Ok([steps.value()?, zero.value()?, scale.value()?])
}

/// The scale of a result in bytes, and the activation as a range of them.
fn in_bytes(activation: Activation, scheme: &Quantization) -> Option<(f64, Requantization)> {
    let (Activation::Clamp(least, greatest), (scale, zero)) =
        (activation, byte_parameters(scheme)?)
    else {
        return None;
    };
    let (lowest, highest) = scheme.storage.integer_range()?;
    let stored = |real: f64| (real as f32 / scale as f32).round() as f64 + zero as f64;
    let range =
        [least, greatest].map(|end| stored(end).clamp(lowest as f64, highest as f64) as i64);
    Some((scale, Requantization { dtype: scheme.storage, zero, range }))
}
