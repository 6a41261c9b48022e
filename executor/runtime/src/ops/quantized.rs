//! Convolutions and pools of 8-bit integers.

use bytemuck::{cast_slice, cast_slice_mut};
use opscope_ir::{DType, TensorType};
use opscope_kernels::quantized::{self, Encoding, Operands, Output, Packed};
use opscope_kernels::{Axis, Isa};

use super::epilogue::Finisher;
use super::rule::leading;
use super::window::{self, framed};
use super::{Epilogue, Operand, Prepared, Rule, Site, WindowAxis, Work};
use crate::{Error, Program, Result, ensure, tile};

/// `sum((input - zero) * (filter - filter_zero)) + bias`, in `i32`: every dialect's product of bytes.
///
/// Takes an input `[batch, height, width, channels]` and a filter
/// `[features, height, width, channels / groups]` of `i8` or `ui8`, the input's zero point as a scalar
/// of its type, an `i32` bias and an `f32` scale for each feature, and then the epilogue's inputs.
#[derive(Clone, Debug, PartialEq)]
pub struct QuantizedConvolution {
    pub window: [WindowAxis; 2],
    pub groups: usize,
    pub filter_zero: i64,
    pub result: QuantizedResult,
    /// Follows the scales. Before bytes it has at most a bias.
    pub epilogue: Epilogue,
    /// What each byte of the result finally becomes. Only rewrites add one.
    pub table: Option<Program>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum QuantizedResult {
    /// The sums, without their scales.
    Sums,
    /// The scaled sums, as `f32`.
    Floats,
    Bytes(Requantization),
}

/// An epilogue counts its inputs from two factors, and this op has so many more before them.
const FURTHER_INPUTS: usize = 3;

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
    /// The positions of two of the inputs.
    pub(crate) const ZERO: usize = 2;
    pub(crate) const SCALES: usize = 4;

    /// With nothing fused to it.
    pub fn new(
        window: [WindowAxis; 2],
        groups: usize,
        filter_zero: i64,
        result: QuantizedResult,
    ) -> QuantizedConvolution {
        let (epilogue, table) = Default::default();
        QuantizedConvolution { window, groups, filter_zero, result, epilogue, table }
    }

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
        let output = match self.result {
            QuantizedResult::Sums => Output::Sums,
            QuantizedResult::Floats => Output::Floats,
            QuantizedResult::Bytes(Requantization { dtype, zero, range: [least, greatest] }) => {
                Output::Bytes {
                    encoding: encoding(dtype, zero)?,
                    least: encoding(dtype, least)?.zero,
                    greatest: encoding(dtype, greatest)?.zero,
                }
            }
        };
        let (input, filter) =
            (encoding(input.dtype, 0)?, encoding(filter.dtype, self.filter_zero)?);
        let (window, sizes) = (window::over(batch, &self.window), [channels, features, groups]);
        Ok(quantized::Convolution::new(&window, sizes, input.is_signed, filter, output)?)
    }
}

fn pack(convolution: quantized::Convolution, filter: &[u8]) -> Result<Packed> {
    convolution.pack(Isa::best(), filter).map_err(|error| Error::invalid(error.to_string()))
}

impl Rule for QuantizedConvolution {
    fn infer(&self, inputs: &[&TensorType]) -> Result<Vec<TensorType>> {
        let [input, filter, zero, bias, scales] = leading(inputs)?;
        self.for_kernel(input, filter)?;
        let (batch, features) = (input.shape[0], filter.shape[0]);
        ensure!(
            zero.dtype == input.dtype && zero.rank() == 0,
            "{zero} is no zero point for {input}"
        );
        for (given, dtype) in [(bias, DType::I32), (scales, DType::F32)] {
            let wanted = TensorType::new(dtype, [features]);
            ensure!(
                *given == wanted,
                "expected {wanted}, with a value for each feature, found {given}"
            );
        }
        let dtype = match self.result {
            QuantizedResult::Sums => DType::I32,
            QuantizedResult::Floats => DType::F32,
            QuantizedResult::Bytes(to) => to.dtype,
        };
        let dtype = self.table.iter().flat_map(Program::output_types).next().unwrap_or(dtype);
        Ok(vec![TensorType::new(dtype, framed(batch, &self.window, WindowAxis::output, features))])
    }

    fn verify(&self, inputs: &[&TensorType], outputs: &[TensorType]) -> Result<()> {
        let like_result = |dtype| TensorType::new(dtype, outputs[0].shape.clone());
        let bias_alone = Epilogue { bias: self.epilogue.bias, ..Epilogue::default() };
        let fits = match (self.result, &self.table) {
            (QuantizedResult::Sums, None) => self.epilogue == Epilogue::default(),
            (QuantizedResult::Floats, None) => true,
            (QuantizedResult::Bytes(to), table) => {
                table.iter().try_for_each(|table| table.verify(&[&like_result(to.dtype)]))?;
                self.epilogue == bias_alone && table.iter().all(tile::is_table)
            }
            _ => false,
        };
        ensure!(fits, "what follows the sums does not fit their type");
        self.epilogue.verify(
            &inputs[FURTHER_INPUTS..],
            &like_result(DType::F32),
            inputs[1].shape[0],
        )
    }

    fn work(&self, inputs: &[&TensorType], outputs: &[&TensorType]) -> Work {
        let depth = opscope_ir::element_count(&inputs[1].shape[1..]);
        let table = self.table.as_ref().map_or(Work::NONE, |table| table.work(&outputs[0].shape));
        self.epilogue.added_to(Work::macs(outputs[0].count(), depth), outputs[0]) + table
    }

    fn prepare(&self, site: &Site) -> Result<Prepared> {
        let convolution = self.for_kernel(&site.inputs[0].ty, &site.inputs[1].ty)?;
        let scratch_bytes = convolution.scratch_bytes(site.pool.threads());
        let finisher = Finisher::new(&self.epilogue, site, 1)?;
        let table = self.table.as_ref().map(|table| tile::table(table, site.pool)).transpose()?;
        let packed =
            site.constants[1].as_ref().map(|filter| pack(convolution, filter)).transpose()?;
        site.packed.count(packed.as_ref().map_or(0, Packed::bytes))?;
        let (slow, absorbed) = (packed.is_none(), Vec::from_iter(packed.is_some().then_some(1)));
        let prepared = Prepared::new(move |io| {
            let tail = finisher.tail(io.inputs);
            let operands = Operands {
                input: io.inputs[0],
                zero: io.inputs[Self::ZERO][0],
                bias: cast_slice(io.inputs[3]),
                scales: cast_slice(io.inputs[Self::SCALES]),
                finish: finisher.finish(&io.inputs[FURTHER_INPUTS..], &tail),
                table: table.as_ref(),
            };
            let packed = match &packed {
                Some(packed) => packed,
                None => &pack(convolution, io.inputs[1])?,
            };
            packed.run(io.pool, &operands, io.outputs[0], io.scratch);
            Ok(())
        });
        Ok(Prepared { scratch_bytes, absorbed, slow, ..prepared })
    }

    fn accepts(&self, index: usize, inputs: &[Operand]) -> bool {
        let accepts = |index| self.epilogue.accepts(index, &inputs[FURTHER_INPUTS..], 1);
        index.checked_sub(FURTHER_INPUTS).is_some_and(accepts)
    }

    fn packs(&self, index: usize, _: &[Operand]) -> bool {
        index == 1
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
