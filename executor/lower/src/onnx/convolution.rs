//! Convolutions, and the windows that pools share with them. The channels come first.

use opscope_ir::{DType, TensorType, element_count};
use opscope_runtime::ops::{Convolution, Direction, Indexing, OutOfRange, Padding, WindowAxis};
use opscope_runtime::{Builder, Reducer, Result, ValueId, ensure};

use super::Node;
use super::activation::fused;
use super::node::{plus, unknown};
use crate::common::operands::shape_operand;
use crate::nn::activation::Activation;
use crate::nn::gather::{Update, scatter};
use crate::nn::patches::{flat_indices, patches};
use crate::nn::window::Layout::ChannelsFirst;
use crate::nn::window::{Edges, Sliding, spatial};
use crate::nn::{dimensions, mark_slow};
use crate::source::{Source, size_of};
use crate::table::Family;
use crate::table::Rule::{Many, One};

pub(super) const OPS: Family = &[
    ("CausalConvWithState", Many(causal)),
    ("Col2Im", One(fold_columns)),
    ("Conv", One(convolve)),
    ("ConvTranspose", One(transposed)),
    ("com.microsoft.FusedConv", One(convolve)),
];

/// A window of `sizes` over a tensor of `shape`, which has the channels last.
pub(super) fn window(op: &Source, shape: &[usize], sizes: &[usize]) -> Result<Vec<WindowAxis>> {
    let (rank, padding) = (sizes.len(), op.str_or("auto_pad", "NOTSET"));
    let pads = op.sizes_or("pads", 0, 2 * rank)?;
    let edges = match padding {
        "NOTSET" => {
            Edges::Explicit((0..rank).map(|axis| [pads[axis], pads[rank + axis]]).collect())
        }
        "SAME_UPPER" | "SAME_LOWER" => Edges::Same,
        "VALID" => Edges::Valid,
        other => return Err(unknown("auto_pad", other)),
    };
    let (strides, dilations) =
        (op.sizes_or("strides", 1, rank)?, op.sizes_or("dilations", 1, rank)?);
    let mut window = Sliding { strides, dilations, edges }.window(shape, sizes)?;
    if padding == "SAME_LOWER" {
        window.iter_mut().for_each(|axis| std::mem::swap(&mut axis.before, &mut axis.after));
    }
    Ok(window)
}

pub(super) fn groups(op: &Source) -> Result<usize> {
    size_of(op.int_or("group", 1))
}

/// Takes `[features, channels, spatial..]` to the core's `[spatial.., channels, features]`.
fn core_filter(b: &mut Builder, filter: ValueId) -> Result<ValueId> {
    b.permute(filter, &(2..b.rank(filter)).chain([1, 0]).collect::<Vec<_>>())
}

fn convolve(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (bias, residual, activation) = (op.optional(2)?, op.optional(3)?, fused(op)?);
    let [x, filter] = op.leading()?;
    let operands = [ChannelsFirst.enter(b, x)?, core_filter(b, filter)?];
    let window = window(op, &b.shape(operands[0]), &b.shape(filter)[2..])?;
    let convolution = Convolution::new(window, groups(op)?);
    let residual = residual.map(|residual| ChannelsFirst.enter(b, residual)).transpose()?;
    let result = b.widened(&operands, |b, wide| {
        let sums = b.convolve(convolution, [wide[0], wide[1]])?;
        let sums = plus(b, sums, bias)?;
        let sums = plus(b, sums, residual)?;
        activation.apply(b, sums)
    })?;
    ChannelsFirst.leave(b, result)
}

/// The gradient of a convolution whose input has the size of the result.
fn transposed(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ([x, filter], bias) = (op.leading()?, op.optional(2)?);
    let operands = [ChannelsFirst.enter(b, x)?, core_filter(b, filter)?];
    let mut window = window(op, &b.shape(operands[0]), &b.shape(filter)[2..])?;
    let (rank, padding) = (window.len(), op.str_or("auto_pad", "NOTSET"));
    let extras = op.sizes_or("output_padding", 0, rank)?;
    let stated = op.attributes.ints("output_shape").unwrap_or_default();
    let stated = stated.len().checked_sub(rank).map(|first| &stated[first..]);

    // What lies past the last window is added afterwards, as zeros.
    let mut beyond = vec![Padding::default(); rank + 2];
    for (index, axis) in window.iter_mut().enumerate() {
        let reach =
            (axis.input.saturating_sub(1).saturating_mul(axis.stride)).saturating_add(axis.span());
        let full = reach.saturating_add(extras[index]);
        let same = padding.starts_with("SAME").then(|| axis.input.saturating_mul(axis.stride));
        let length =
            stated.map(|sizes| size_of(sizes[index])).transpose()?.or(same.map(|n| n.min(full)));
        if let Some(length) = length {
            let total = full.saturating_sub(length);
            axis.before = if padding == "SAME_UPPER" { total / 2 } else { total - total / 2 };
        }
        let length = length.unwrap_or(full.saturating_sub(axis.before).saturating_sub(axis.after));
        ensure!(axis.before < reach && length > 0, "the padding leaves nothing of the result");
        axis.input = length.min(reach - axis.before + axis.stride - 1);
        axis.after = (reach - axis.before).saturating_sub(axis.input);
        beyond[index + 1].after = i64::try_from(length - axis.input).unwrap_or(i64::MAX);
    }
    let forward = Convolution::new(window, groups(op)?);
    let result = b.widened(&operands, |b, wide| {
        let gradient = Convolution { direction: Direction::InputGradient, ..forward };
        let sums = b.convolve(gradient, [wide[0], wide[1]])?;
        let zero = b.like(sums, 0);
        let sums = b.pad(sums, zero, &beyond)?;
        plus(b, sums, bias)
    })?;
    ChannelsFirst.leave(b, result)
}

/// A depthwise convolution over time that continues from the inputs of the last call.
fn causal(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let ([x, filter], bias) = (op.leading()?, op.optional(2)?);
    let ([batch, channels, steps], [_, _, size]) = (dimensions(b, x)?, dimensions(b, filter)?);
    let activation = match op.str_or("activation", "none") {
        "none" => Activation::NONE,
        "silu" | "swish" => Activation::Swish,
        other => return Err(unknown("activation", other)),
    };
    let axis = WindowAxis::valid(0, size, 1, size_of(op.int_or("dilation", 1))?);
    let history = TensorType::new(b.dtype(x), [batch, channels, axis.span() - 1]);
    let past = op.optional(3)?.unwrap_or_else(|| b.splat(history.clone(), 0));
    ensure!(b.ty(past) == history, "the past is {}, not {history}", b.ty(past));
    let all = b.concatenate(&[past, x], 2)?;
    let convolution =
        Convolution::new(vec![WindowAxis { input: b.shape(all)[2], ..axis }], channels);
    let operands = [ChannelsFirst.enter(b, all)?, core_filter(b, filter)?];
    let result = b.widened(&operands, |b, wide| {
        let sums = b.convolve(convolution, [wide[0], wide[1]])?;
        let sums = plus(b, sums, bias)?;
        activation.apply(b, sums)
    })?;
    Ok(vec![ChannelsFirst.leave(b, result)?, b.narrow(all, 2, steps, history.shape[2])?])
}

/// Adds each element of each block to the place in the image that it would be taken from.
fn fold_columns(b: &mut Builder, op: &Source) -> Result<ValueId> {
    mark_slow(b);
    let (x, image, block) = (op.input(0)?, shape_operand(b, op, 1)?, shape_operand(b, op, 2)?);
    let (shape, [batch, depth, blocks]) = ([&[1], &image[..], &[1]].concat(), dimensions(b, x)?);
    let (pixels, taps) = (element_count(spatial(&shape)), element_count(&block).max(1));
    let (places, outside) = (flat_indices(b, &shape, false)?, b.scalar(DType::I64, -1));
    let places = patches(b, places, &window(op, &shape, &block)?, outside)?;
    let places = b.reshape(places, &[blocks, taps])?;

    let planes = batch.saturating_mul(depth / taps);
    let updates = b.reshape(x, &[planes, taps, blocks])?;
    let updates = b.permute(updates, &[2, 1, 0])?;
    let zeros = b.splat(TensorType::new(b.dtype(x), [pixels, planes]), 0);
    let rows = Indexing::elements(&[pixels, planes], vec![0], OutOfRange::Skip);
    let sums = scatter(b, [zeros, updates], &[places], rows, Update::Combine(Reducer::Sum))?;
    let sums = b.permute(sums, &[1, 0])?;
    b.reshape(sums, &[&[batch, depth / taps], &image[..]].concat())
}
