//! Convolutions and pools of 8-bit integers.

use bytemuck::{cast_slice, cast_slice_mut};
use opscope_ir::{DType, TensorType};
use opscope_kernels::quantized::{self, Encoding, Output, Packed};
use opscope_kernels::{Axis, Isa};

use super::rule::leading;
use super::window::{self, framed};
use super::{Prepared, Rule, Site, WindowAxis, Work};
use crate::{Error, Result, ensure};

/// `(sum((input - input_zero) * (filter - filter_zero)) + bias) * scale`, with sums in `i32`.
///
/// Takes an input `[batch, height, width, channels]` and a filter
/// `[features, height, width, channels / groups]` of `i8` or `ui8`, and an `i32` bias and an `f32`
/// scale for each feature.
#[derive(Clone, Debug, PartialEq)]
pub struct QuantizedConvolution {
    pub window: [WindowAxis; 2],
    pub groups: usize,
    pub input_zero: i64,
    pub filter_zero: i64,
    /// Without it, the result is of `f32`.
    pub requantization: Option<Requantization>,
}

/// Adds a zero point, rounds to the nearest and clamps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Requantization {
    pub dtype: DType,
    pub zero: i64,
    pub range: [i64; 2],
}

/// The maximum, or the average with halves rounded away from zero, of the stored values of
/// `[batch, height, width, channels]`. Padding takes no part.
#[derive(Clone, Debug, PartialEq)]
pub struct QuantizedPool {
    pub window: [WindowAxis; 2],
    pub is_average: bool,
}

/// The greatest window whose sum of bytes fits an `i32`.
const MOST_TAPS: usize = 1 << 23;

fn encoding(dtype: DType, zero: i64) -> Result<Encoding> {
    let fits = match dtype {
        DType::I8 => i8::try_from(zero).is_ok(),
        DType::U8 => u8::try_from(zero).is_ok(),
        _ => return Err(Error::invalid(format!("expected 8-bit integers, found {dtype}"))),
    };
    ensure!(fits, "{zero} is outside the range of {dtype}");
    Ok(Encoding { is_signed: dtype == DType::I8, zero: zero as i32 })
}

/// The batch size and the channels of an input that fits the window.
fn frame(input: &TensorType, window: &[WindowAxis; 2]) -> Result<[usize; 2]> {
    window::check(window)?;
    match input.shape[..] {
        [batch, height, width, channels] if [height, width] == window.map(|axis| axis.input) => {
            Ok([batch, channels])
        }
        _ => Err(Error::invalid(format!("{input} does not fit the window"))),
    }
}

fn axes(window: &[WindowAxis; 2]) -> [Axis; 2] {
    let axes = window::over(1, window).axes;
    [axes[0], axes[1]]
}

impl QuantizedConvolution {
    fn for_kernel(
        &self,
        input: &TensorType,
        filter: &TensorType,
    ) -> Result<quantized::Convolution> {
        let ([batch, channels], groups) = (frame(input, &self.window)?, self.groups);
        let features = filter.shape.first().copied().unwrap_or(0);
        ensure!(
            groups > 0
                && channels.is_multiple_of(groups)
                && features.is_multiple_of(groups)
                && filter.shape
                    == framed(features, &self.window, |axis| axis.size, channels / groups),
            "cannot convolve {input} with {filter} in {groups} group(s)"
        );
        let output = match self.requantization {
            None => Output::Floats,
            Some(Requantization { dtype, zero, range: [least, greatest] }) => Output::Bytes {
                encoding: encoding(dtype, zero)?,
                least: encoding(dtype, least)?.zero,
                greatest: encoding(dtype, greatest)?.zero,
            },
        };
        let (input, filter) =
            (encoding(input.dtype, self.input_zero)?, encoding(filter.dtype, self.filter_zero)?);
        let (window, sizes) = (window::over(batch, &self.window), [channels, features, groups]);
        Ok(quantized::Convolution::new(&window, sizes, [input, filter], output)?)
    }
}

fn pack(convolution: quantized::Convolution, [filter, bias, scales]: [&[u8]; 3]) -> Result<Packed> {
    let packed = convolution.pack(Isa::best(), filter, cast_slice(bias), cast_slice(scales));
    packed.map_err(|error| Error::invalid(error.to_string()))
}

impl Rule for QuantizedConvolution {
    fn infer(&self, inputs: &[&TensorType]) -> Result<Vec<TensorType>> {
        let [input, filter, bias, scales] = leading(inputs)?;
        self.for_kernel(input, filter)?;
        let (batch, features) = (input.shape[0], filter.shape[0]);
        for (given, dtype) in [(bias, DType::I32), (scales, DType::F32)] {
            let wanted = TensorType::new(dtype, [features]);
            ensure!(
                *given == wanted,
                "expected {wanted}, with a value for each feature, found {given}"
            );
        }
        let dtype = self.requantization.map_or(DType::F32, |to| to.dtype);
        Ok(vec![TensorType::new(dtype, framed(batch, &self.window, WindowAxis::output, features))])
    }

    fn work(&self, inputs: &[&TensorType], outputs: &[&TensorType]) -> Work {
        Work::macs(outputs[0].count(), opscope_ir::element_count(&inputs[1].shape[1..]))
    }

    fn prepare(&self, site: &Site) -> Result<Prepared> {
        let convolution = self.for_kernel(&site.inputs[0].ty, &site.inputs[1].ty)?;
        let scratch_bytes = convolution.scratch_bytes(site.pool.threads());
        let [_, Some(filter), Some(bias), Some(scales)] = site.constants else {
            let prepared = Prepared::new(move |io| {
                let packed = pack(convolution, [io.inputs[1], io.inputs[2], io.inputs[3]])?;
                packed.run(io.pool, io.inputs[0], io.outputs[0], io.scratch);
                Ok(())
            });
            return Ok(Prepared { scratch_bytes, ..prepared.slow_if(true) });
        };
        let packed = pack(convolution, [filter, bias, scales])?;
        site.packed.count(packed.bytes())?;
        let prepared = Prepared::new(move |io| {
            packed.run(io.pool, io.inputs[0], io.outputs[0], io.scratch);
            Ok(())
        });
        Ok(Prepared { scratch_bytes, absorbed: vec![1, 2, 3], ..prepared })
    }
}

impl Rule for QuantizedPool {
    fn infer(&self, inputs: &[&TensorType]) -> Result<Vec<TensorType>> {
        let [input] = leading(inputs)?;
        let [batch, channels] = encoding(input.dtype, 0).and(frame(input, &self.window))?;
        ensure!(
            window::area(&self.window) < MOST_TAPS,
            "a window must have fewer than {MOST_TAPS} elements"
        );
        Ok(vec![TensorType::new(
            input.dtype,
            framed(batch, &self.window, WindowAxis::output, channels),
        )])
    }

    fn work(&self, _: &[&TensorType], outputs: &[&TensorType]) -> Work {
        Work::flops(outputs[0].count(), window::area(&self.window) as u64)
    }

    fn prepare(&self, site: &Site) -> Result<Prepared> {
        let input = &site.inputs[0].ty;
        let (shape, is_signed) = ((axes(&self.window), input.shape[3]), input.dtype == DType::I8);
        let pooling =
            if self.is_average { quantized::Pooling::Average } else { quantized::Pooling::Maximum };
        Ok(Prepared::new(move |io| {
            let (on, input, output) = ((Isa::best(), io.pool), io.inputs[0], &mut *io.outputs[0]);
            match is_signed {
                true => quantized::pool::<i8>(
                    on,
                    pooling,
                    shape,
                    cast_slice(input),
                    cast_slice_mut(output),
                ),
                false => quantized::pool::<u8>(on, pooling, shape, input, output),
            }
            Ok(())
        }))
    }
}
