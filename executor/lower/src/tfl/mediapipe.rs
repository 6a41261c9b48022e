//! MediaPipe's custom ops. The older ones store a C struct of 32-bit fields as their options.

use opscope_ir::{Attribute, DType};
use opscope_runtime::{Builder, Error, Result, ValueId, ensure};

use super::quantized::real_operand;
use crate::nn::activation::Activation;
use crate::nn::convolution::convolve_transposed;
use crate::nn::dimensions;
use crate::nn::gather::Update;
use crate::nn::patches::{max_pool_with_taps, unpool_at_indices, unpool_at_taps};
use crate::nn::region::{Region, affine_crop, affine_points};
use crate::nn::window::{Edges, Sliding};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::{Many, One};

pub(super) const OPS: Family = &[
    ("@Convolution2DTransposeBias", One(transposed_convolution)),
    ("@Landmarks2TransformMatrix", One(region_matrix)),
    ("@MaxPoolingWithArgmax2D", Many(max_pool)),
    ("@MaxUnpooling2D", One(unpool)),
    ("@TransformLandmarks", One(transform_landmarks)),
    ("@TransformTensorBilinear", One(transform_image)),
];

/// `TfLitePadding`.
const SAME: usize = 1;

/// The struct's first fields. Each has the padding, then the stride's width and height.
fn fields<const N: usize>(op: &Source) -> Result<[usize; N]> {
    let options = op.attribute("custom_option")?;
    let options = options.as_fields().and_then(|text| text.get("value")).unwrap_or(options);
    let words =
        Attribute::as_bytes(options).and_then(|bytes| bytes.as_chunks().0.first_chunk::<N>());
    let words = words.ok_or_else(|| Error::invalid("its options are cut short"))?;
    let fields = words.map(|word| u32::from_le_bytes(word) as usize);
    ensure!(!fields[1..].iter().take(4).any(|&size| size == 0), "a stride or a window is empty");
    Ok(fields)
}

/// The result's size follows from the input's, by a padding rule of MediaPipe's own.
fn transposed_convolution(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [padding, across, down] = fields(op)?;
    let (x, filter, bias) = (op.input(0)?, real_operand(b, op, 1)?, real_operand(b, op, 2)?);
    let (input, taps) = (dimensions::<4>(b, x)?, dimensions::<4>(b, filter)?);
    let (mut shape, mut edges) = ([input[0], 0, 0, taps[0]], Vec::new());
    for (axis, stride) in [(1, down), (2, across)] {
        let steps = input[axis].saturating_sub(1);
        let cut = if padding == SAME { taps[axis].saturating_sub(steps % stride + 1) } else { 0 };
        shape[axis] = steps.saturating_mul(stride).saturating_add(taps[axis] - cut);
        edges.push([cut / 2, cut - cut / 2]);
    }
    let sliding =
        Sliding { strides: vec![down, across], dilations: vec![], edges: Edges::Explicit(edges) };
    let filter = b.permute(filter, &[1, 2, 0, 3])?;
    let sums = convolve_transposed(b, [x, filter], &shape, &sliding)?;
    b.add(sums, bias)
}

/// The second result is each maximum's place in its window, as a float a tenth above it.
fn max_pool(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let ([padding, across, down, width, height, activation], x) = (fields(op)?, op.input(0)?);
    let edges = if padding == SAME { Edges::Same } else { Edges::Valid };
    let sliding = Sliding { strides: vec![down, across], dilations: vec![], edges };
    let [maxima, taps] = max_pool_with_taps(b, x, &sliding.window(&b.shape(x), &[height, width])?)?;
    let clamps =
        [Activation::NONE, Activation::RELU, Activation::Clamp(-1.0, 1.0), Activation::RELU6];
    let maxima = clamps.get(activation).unwrap_or(&Activation::NONE).apply(b, maxima)?;
    let taps = b.convert(taps, DType::F32)?;
    let tenth = b.like(taps, 0.1);
    Ok(vec![maxima, b.add(taps, tenth)?])
}

/// LiteRT has an op of this name too, which takes the integers of its `MaxPoolWithArgmax`.
fn unpool(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ([padding, across, down, width, height], [x, places]) = (fields(op)?, op.operands()?);
    if b.dtype(places).is_integer() {
        let [batch, rows, columns, channels] = dimensions(b, x)?;
        let length = |count: usize, stride: usize, size| {
            let last = if padding == SAME { stride } else { size };
            count.saturating_sub(1).saturating_mul(stride).saturating_add(last)
        };
        let shape = [batch, length(rows, down, height), length(columns, across, width), channels];
        return unpool_at_indices(b, [x, places], &shape, false, Update::Replace);
    }
    if (down, across) != (height, width) {
        return Err(Error::unsupported("unpooling by a stride that differs from the window"));
    }
    unpool_at_taps(b, [x, places], [height, width])
}

fn first_version() -> Error {
    Error::unsupported("the first version of this op")
}

fn region_matrix(b: &mut Builder, op: &Source) -> Result<ValueId> {
    op.attributes.get("subset_idxs").ok_or_else(first_version)?;
    let region = Region {
        members: op.sizes("subset_idxs")?,
        axis: [op.size("left_rotation_idx")?, op.size("right_rotation_idx")?],
        angle: op.attributes.float("target_rotation_radians").unwrap_or(0.0),
        margins: [op.float("scale_x")?, op.float("scale_y")?],
        size: [op.size("output_width")?, op.size("output_height")?],
    };
    region.matrix(b, op.input(0)?)
}

fn transform_landmarks(b: &mut Builder, op: &Source) -> Result<ValueId> {
    match b.rank(op.input(0)?) {
        4 => Err(first_version()),
        _ => affine_points(b, op.operands()?),
    }
}

fn transform_image(b: &mut Builder, op: &Source) -> Result<ValueId> {
    op.attributes.get("output_height").ok_or_else(first_version)?;
    affine_crop(b, op.operands()?, [op.size("output_height")?, op.size("output_width")?])
}
