//! Ops that need the elements under each position of a window written out.

use opscope_ir::{DType, element_count};
use opscope_runtime::{Builder, Reducer, Result, ValueId};

use super::arguments::index_dtype;
use super::pool::pool_window;
use super::window::{sliding_of, spatial_attribute};
use crate::nn::gather::Update;
use crate::nn::patches::{flat_indices, lowest, max_pool_with_indices, patches, unpool_at_indices};
use crate::nn::window::Layout;
use crate::nn::{dimensions, mark_slow};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::{Many, One};

pub(super) const OPS: Family = &[
    ("Dilation2D", One(dilation)),
    ("ExtractImagePatches", One(extract_patches)),
    ("ExtractVolumePatches", One(extract_patches)),
    ("MaxPoolGradWithArgmax", One(max_pool_grad_with_argmax)),
    ("MaxPoolWithArgmax", Many(max_pool_with_argmax)),
];

fn extract_patches(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (x, sizes) = (op.input(0)?, spatial_attribute(op, "ksizes", Layout::ChannelsLast)?);
    let window = sliding_of(op, Layout::ChannelsLast, "rates")?.window(&b.shape(x), &sizes)?;
    let zero = b.like(x, 0);
    let all = patches(b, x, &window, zero)?;
    let shape = b.shape(all);
    let (places, patch) = shape.split_at(window.len() + 1);
    b.reshape(all, &[places, &[element_count(patch)]].concat())
}

fn dilation(b: &mut Builder, op: &Source) -> Result<ValueId> {
    mark_slow(b);
    let [x, filter] = op.operands()?;
    let [height, width, depth] = dimensions(b, filter)?;
    let window =
        sliding_of(op, Layout::ChannelsLast, "rates")?.window(&b.shape(x), &[height, width])?;
    let (fill, filter) = (lowest(b, x), b.reshape(filter, &[height.saturating_mul(width), depth])?);
    let all = patches(b, x, &window, fill)?;
    let sums = b.add(all, filter)?;
    b.reduce(Reducer::Maximum, sums, &[3])
}

fn max_pool_with_argmax(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let (x, pool) = (op.input(0)?, pool_window(b, op)?);
    let shape = dimensions::<4>(b, x)?;
    let indices = flat_indices(b, &shape, op.flag("include_batch_in_index"))?;
    let [maxima, places] =
        max_pool_with_indices(b, [x, indices], &pool.sliding.window(&shape, &pool.sizes)?)?;
    Ok(vec![maxima, b.convert(places, index_dtype(op, 1, "Targmax", DType::I64)?)?])
}

fn max_pool_grad_with_argmax(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [x, gradient, places] = op.operands()?;
    let (shape, sum) = (dimensions(b, x)?, Update::Combine(Reducer::Sum));
    unpool_at_indices(b, [gradient, places], &shape, op.flag("include_batch_in_index"), sum)
}
