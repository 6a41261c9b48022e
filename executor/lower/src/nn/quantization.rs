//! Affine quantization: `real = scale * (stored - zero)`.

use opscope_ir::{Blocks, DType, Quantization, Scalar, Tensor, TensorType, element_count};
use opscope_runtime::ops::{Padding, SliceAxis};
use opscope_runtime::{Binary, Builder, Reducer, Result, Unary, ValueId, ensure};

use crate::algebra::{Algebra, formula, widened};

/// Which elements share a scale and a zero point.
#[derive(Clone, Copy)]
pub(crate) enum Granularity<'a> {
    Tensor,
    /// Those at one index of this axis.
    Axis(usize),
    /// Those of one block, which has this size along each axis. The last blocks may be short. The
    /// parameters are in the row-major order of the blocks.
    Blocks(&'a [usize]),
}

/// Scales and zero points, laid over a tensor.
pub(crate) struct Affine {
    pub scales: ValueId,
    /// In the type of the scales.
    pub zeros: ValueId,
    /// The tensor's shape, filled up to whole blocks.
    whole: Vec<usize>,
    /// The same, with each axis of blocks split in two so that the parameters are views.
    tiled: Vec<usize>,
}

impl Affine {
    /// For a tensor of `shape`. The scales are floats, and the zero points have any type.
    pub fn new(
        b: &mut Builder,
        [scales, zeros]: [ValueId; 2],
        shape: &[usize],
        granularity: Granularity,
    ) -> Result<Affine> {
        let dtype = widened(b.dtype(scales));
        let whole = match granularity {
            Granularity::Blocks(block) => in_whole_blocks(shape, block)?,
            _ => shape.to_vec(),
        };
        let (shape, mut tiled) = (&whole[..], whole.clone());
        let [scales, zeros] = [scales, zeros].map(|given| {
            let (parameter, count) = (b.convert(given, dtype)?, b.ty(given).count());
            let (axes, sizes) = match granularity {
                Granularity::Axis(axis) if count != 1 => (vec![axis], vec![count]),
                Granularity::Blocks(block) if count != 1 => {
                    return over_blocks(b, parameter, shape, block);
                }
                _ => (Vec::new(), Vec::new()),
            };
            let parameter = b.reshape(parameter, &sizes)?;
            b.broadcast_axes(parameter, shape, &axes)
        });
        let [scales, zeros] = [scales?, zeros?];
        if let Some(split) = [scales, zeros].into_iter().find(|&given| b.shape(given) != shape) {
            tiled = b.shape(split);
        }
        let (scales, zeros) = (b.reshape(scales, &tiled)?, b.reshape(zeros, &tiled)?);
        Ok(Affine { scales, zeros, whole, tiled })
    }

    /// The parameters of a quantized type, in a float type that holds them.
    pub fn of(b: &mut Builder, scheme: &Quantization, shape: &[usize]) -> Result<Affine> {
        if let Some(blocks) = &scheme.blocks {
            let (block, parameters) = block_parameters(b, blocks, shape);
            return Affine::new(b, parameters, shape, Granularity::Blocks(&block));
        }
        let dtype = if scheme.expressed == DType::F64 { DType::F64 } else { DType::F32 };
        let granularity = scheme.axis.map_or(Granularity::Tensor, Granularity::Axis);
        let ty = |count| TensorType::new(dtype, if count == 1 { vec![] } else { vec![count] });
        let scales = Tensor::from_scalars(ty(scheme.scales.len()), scheme.scales.iter().copied());
        let zeros =
            Tensor::from_scalars(ty(scheme.zero_points.len()), scheme.zero_points.iter().copied());
        let parameters = [scales, zeros].map(|parameter| b.constant(parameter));
        Affine::new(b, parameters, shape, granularity)
    }

    /// The real numbers, in the type of the scales or `f32` if that is narrower.
    pub fn dequantize(&self, b: &mut Builder, stored: ValueId) -> Result<ValueId> {
        let steps = self.tile(b, stored)?;
        let steps = centred(b, [steps, self.zeros], b.dtype(self.scales))?;
        let real = b.multiply(steps, self.scales)?;
        self.untile(b, real, &b.shape(stored))
    }

    pub fn quantize(&self, b: &mut Builder, real: ValueId, storage: Storage) -> Result<ValueId> {
        let tiled = self.tile(b, real)?;
        let tiled = b.convert(tiled, b.dtype(self.scales))?;
        let steps = b.divide(tiled, self.scales)?;
        let stored = storage.store(b, [steps, self.zeros])?;
        self.untile(b, stored, &b.shape(real))
    }

    fn tile(&self, b: &mut Builder, mut tensor: ValueId) -> Result<ValueId> {
        if b.ty(tensor).count() < element_count(&self.whole) {
            let rest = |(own, whole): (usize, &usize)| Padding::edges(0, (whole - own) as i64);
            let rests: Vec<_> = b.shape(tensor).into_iter().zip(&self.whole).map(rest).collect();
            let fill = b.like(tensor, 0);
            tensor = b.pad(tensor, fill, &rests)?;
        }
        b.reshape(tensor, &self.tiled)
    }

    fn untile(&self, b: &mut Builder, tiled: ValueId, shape: &[usize]) -> Result<ValueId> {
        let whole = b.reshape(tiled, &self.whole)?;
        b.slice(whole, &shape.iter().map(|&length| SliceAxis::new(0, length)).collect::<Vec<_>>())
    }
}

/// A block's size along each axis of `shape`, and the scales and zero points.
pub(crate) fn block_parameters(
    b: &mut Builder,
    blocks: &Blocks,
    shape: &[usize],
) -> (Vec<usize>, [ValueId; 2]) {
    let size = |(axis, &length): (usize, &usize)| {
        blocks
            .sizes
            .iter()
            .find(|&&(along, _)| along == axis)
            .map_or(length.max(1), |&(_, size)| size)
    };
    let zeros = blocks.zero_points.clone().unwrap_or_else(|| Tensor::scalar(DType::F32, 0));
    (
        shape.iter().enumerate().map(size).collect(),
        [blocks.scales.clone(), zeros].map(|parameter| b.constant(parameter)),
    )
}

/// The shape with each short block filled up, unless it is the only one of its axis.
fn in_whole_blocks(shape: &[usize], block: &[usize]) -> Result<Vec<usize>> {
    ensure!(
        block.len() == shape.len() && !block.contains(&0),
        "the shape {shape:?} has no blocks of {block:?}"
    );
    let whole =
        |(&length, &size): (&usize, &usize)| length.div_ceil(size).saturating_mul(size.min(length));
    Ok(shape.iter().zip(block).map(whole).collect())
}

/// Repeats each parameter over its block. The result has two axes for each of `shape`.
fn over_blocks(
    b: &mut Builder,
    parameter: ValueId,
    shape: &[usize],
    block: &[usize],
) -> Result<ValueId> {
    let axes = || {
        shape.iter().zip(block).map(|(&length, &size)| [length.div_ceil(size), size.min(length)])
    };
    let parameter =
        b.reshape(parameter, &axes().flat_map(|[count, _]| [count, 1]).collect::<Vec<_>>())?;
    b.broadcast(parameter, &axes().flatten().collect::<Vec<_>>())
}

/// The steps from the zero point to each stored value, in `dtype`.
pub(crate) fn centred(
    b: &mut Builder,
    [stored, zero]: [ValueId; 2],
    dtype: DType,
) -> Result<ValueId> {
    let (stored, zero) = (b.convert(stored, dtype)?, b.convert(zero, dtype)?);
    b.subtract(stored, zero)
}

/// Where a number goes that lies half way between two steps.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Halves {
    /// To the even stored value.
    ToEvenStored,
    /// To the even number of steps, before the zero point is added.
    ToEvenSteps,
    /// Nowhere: a float type stores the number.
    Kept,
    Up,
}

/// How numbers of steps become stored values.
#[derive(Clone, Copy)]
pub(crate) struct Storage {
    pub dtype: DType,
    /// The least and the greatest, where narrower than the type allows.
    pub range: Option<(i64, i64)>,
    pub halves: Halves,
}

impl Storage {
    pub fn store(self, b: &mut Builder, [steps, zero]: [ValueId; 2]) -> Result<ValueId> {
        let zero = b.convert(zero, b.dtype(steps))?;
        formula(b, [steps, zero], |[steps, zero]| {
            let whole = match self.halves {
                Halves::ToEvenStored => (steps + zero).unary(Unary::RoundNearestEven),
                Halves::ToEvenSteps => steps.unary(Unary::RoundNearestEven) + zero,
                Halves::Kept => steps + zero,
                Halves::Up => (steps + 0.5).floor() + zero,
            };
            // The conversion itself saturates at the ends of the type.
            let within = |(least, greatest)| whole.clamp(least as f64, greatest as f64);
            self.range.map_or(whole, within).convert(self.dtype)
        })
    }
}

/// Quantizes a tensor to `ui8` by its own range. Gives the values, the scale and the zero point.
pub(crate) fn quantize_by_range(b: &mut Builder, x: ValueId) -> Result<[ValueId; 3]> {
    let axes = Vec::from_iter(0..b.rank(x));
    let algebra = Algebra::new(b);
    let x = algebra.term(x);
    let least = x.reduce(Reducer::Minimum, &axes).reshape(&[]).min(0.0);
    let range = x.reduce(Reducer::Maximum, &axes).reshape(&[]).max(0.0) - least;
    let scale = range.above(0.0).select(range / 255.0, 1.0);
    let zero = (-least / scale).clamp(0.0, 255.0).unary(Unary::RoundNearestEven);
    let stored = ((x / scale).unary(Unary::RoundNearestEven) + zero).convert(DType::U8);
    Ok([stored.value()?, scale.value()?, zero.convert(DType::U8).value()?])
}

/// The real numbers that a tensor of a quantized type stands for.
pub(crate) fn dequantize(
    b: &mut Builder,
    stored: ValueId,
    scheme: &Quantization,
) -> Result<ValueId> {
    let real = Affine::of(b, scheme, &b.shape(stored))?.dequantize(b, stored)?;
    b.convert(real, scheme.expressed)
}

/// Real numbers as a quantized type stores them. Without one, they stay as they are.
pub(crate) fn stored_as(
    b: &mut Builder,
    real: ValueId,
    scheme: Option<&Quantization>,
) -> Result<ValueId> {
    let Some(scheme) = scheme else { return Ok(real) };
    let storage =
        Storage { dtype: scheme.storage, range: scheme.range, halves: Halves::ToEvenStored };
    Affine::of(b, scheme, &b.shape(real))?.quantize(b, real, storage)
}

/// A tensor as it is stored.
#[derive(Clone, Copy)]
pub(crate) struct Stored<'a> {
    pub value: ValueId,
    pub scheme: Option<&'a Quantization>,
}

impl<'a> Stored<'a> {
    pub fn plain(value: ValueId) -> Stored<'a> {
        Stored { value, scheme: None }
    }

    /// The same elements, rearranged.
    pub fn with(self, value: ValueId) -> Stored<'a> {
        Stored { value, ..self }
    }

    /// What stands for zero.
    pub fn zero(self) -> i64 {
        self.scheme.and_then(|scheme| scheme.zero_points.first().copied()).unwrap_or(0)
    }

    pub fn real(self, b: &mut Builder) -> Result<ValueId> {
        self.scheme.map_or(Ok(self.value), |scheme| dequantize(b, self.value, scheme))
    }

    /// The scale and the zero point, if all elements share them and take a byte each.
    pub fn as_bytes(self) -> Option<(f64, i64)> {
        byte_parameters(self.scheme?)
    }
}

pub(crate) fn byte_parameters(scheme: &Quantization) -> Option<(f64, i64)> {
    match (scheme.storage, &scheme.scales[..], &scheme.zero_points[..]) {
        (DType::I8 | DType::U8, &[scale], &[zero]) => Some((scale, zero)),
        _ => None,
    }
}

/// Converts to a float type of at most 8 bits, whose ends stand for all that lies beyond them.
pub(crate) fn saturated(b: &mut Builder, x: ValueId, dtype: DType) -> Result<ValueId> {
    let numbers = (0..1 << dtype.bits()).map(|bits| Scalar::from_bits(dtype, bits).to_f64());
    let finite = numbers.filter(|number| number.is_finite());
    let (least, greatest) = (finite.clone().fold(f64::MAX, f64::min), finite.fold(0.0, f64::max));
    let x = if b.dtype(x) == DType::F64 { x } else { b.convert(x, DType::F32)? };
    formula(b, [x], |[x]| x.clamp(least, greatest).convert(dtype))
}

/// Spreads each byte along the last axis over fields of `bits` bits, the lowest first.
pub(crate) fn unpacked(b: &mut Builder, bytes: ValueId, bits: usize) -> Result<ValueId> {
    ensure!([1, 2, 4, 8].contains(&bits), "a byte has no fields of {bits} bits");
    let (last, mut shape) = (super::last_axis(b, bytes)?, b.shape(bytes));
    shape[last] = shape[last].saturating_mul(8 / bits);
    let shifts = b.vector(b.dtype(bytes), &Vec::from_iter((0..8).step_by(bits)));
    let bytes = b.expand(bytes, last + 1)?;
    let shifted = b.binary(Binary::ShiftRightLogical, bytes, shifts)?;
    let fields = b.with_number(Binary::And, shifted, (1 << bits) - 1)?;
    b.reshape(fields, &shape)
}
