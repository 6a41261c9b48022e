//! Network maths, written once for every dialect: functions of a builder, values and typed
//! parameters. Nothing here knows a source op or an attribute.
//!
//! Images have the channels last, unless a function takes a [`window::Layout`].

pub(crate) mod activation;
pub(crate) mod arithmetic;
pub(crate) mod arrange;
pub(crate) mod attention;
pub(crate) mod audio;
pub(crate) mod block_weights;
pub(crate) mod blocks;
pub(crate) mod boxes;
pub(crate) mod canvas;
pub(crate) mod convolution;
pub(crate) mod detection;
pub(crate) mod diagonal;
pub(crate) mod fake_quantization;
pub(crate) mod farmhash;
pub(crate) mod forest;
pub(crate) mod fourier;
pub(crate) mod gather;
pub(crate) mod ggml;
pub(crate) mod image_file;
pub(crate) mod integer;
pub(crate) mod linear_algebra;
pub(crate) mod normalization;
pub(crate) mod order;
pub(crate) mod patches;
pub(crate) mod pool;
pub(crate) mod product;
pub(crate) mod quantization;
pub(crate) mod random;
pub(crate) mod recurrent;
pub(crate) mod reduce;
pub(crate) mod region;
pub(crate) mod resize;
pub(crate) mod roi;
pub(crate) mod search;
pub(crate) mod segment;
pub(crate) mod slice;
pub(crate) mod special;
pub(crate) mod time;
pub(crate) mod wav_file;
pub(crate) mod weighted;
pub(crate) mod window;

use opscope_ir::{DType, Tensor, TensorType};
use opscope_runtime::{Builder, Error, Result, ValueId, ensure};

use crate::source::axis_of;

/// Distinct axes in ascending order.
pub(crate) fn axes_of(axes: &[i64], rank: usize) -> Result<Vec<usize>> {
    let mut axes = axes.iter().map(|&axis| axis_of(axis, rank)).collect::<Result<Vec<_>>>()?;
    axes.sort_unstable();
    axes.dedup();
    Ok(axes)
}

/// The shape of a tensor that must have rank `N`.
pub(crate) fn dimensions<const N: usize>(b: &Builder, value: ValueId) -> Result<[usize; N]> {
    let wrong = |_| Error::invalid(format!("expected a tensor of rank {N}, found {}", b.ty(value)));
    b.shape(value).try_into().map_err(wrong)
}

pub(crate) fn last_axis(b: &Builder, value: ValueId) -> Result<usize> {
    b.rank(value).checked_sub(1).ok_or_else(|| Error::invalid("expected a tensor, found a scalar"))
}

pub(crate) fn require_same_shape(b: &Builder, first: ValueId, second: ValueId) -> Result<()> {
    ensure!(
        b.shape(first) == b.shape(second),
        "the shapes of {} and {} differ",
        b.ty(first),
        b.ty(second)
    );
    Ok(())
}

/// A constant that lists sizes.
pub(crate) fn sizes_constant(b: &mut Builder, dtype: DType, sizes: &[usize]) -> ValueId {
    let ty = TensorType::new(dtype, [sizes.len()]);
    b.constant(Tensor::from_scalars(ty, sizes.iter().map(|&size| size as u64)))
}

/// 0, 1, 2, ... along one axis of a tensor that broadcasts against `shape`.
pub(crate) fn positions(
    b: &mut Builder,
    dtype: DType,
    shape: &[usize],
    axis: usize,
) -> Result<ValueId> {
    let thin = shape.iter().enumerate().map(|(other, &size)| if other == axis { size } else { 1 });
    b.iota(TensorType::new(dtype, thin.collect::<Vec<_>>()), axis)
}

/// Says in the profile that a framework has a better kernel for the op than this general lowering.
pub(crate) fn mark_slow(b: &mut Builder) {
    b.origin_mut(b.origin()).is_slow = true;
}

/// A value that the file decides, unless it is too long to be looked through while lowering.
pub(crate) fn known_if_short(b: &mut Builder, value: ValueId) -> Result<Option<Tensor>> {
    const LONGEST: usize = 1 << 20;
    let is_short = !b.graph().is_object(value) && b.ty(value).count() <= LONGEST;
    if is_short { b.known(value) } else { Ok(None) }
}
