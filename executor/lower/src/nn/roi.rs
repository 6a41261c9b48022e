//! Regions of interest: each box of `[images, channels, height, width]`, pooled to one size.
//!
//! A box is `(left, top, right, bottom)`.

use opscope_ir::{DType, Tensor, TensorType};
use opscope_runtime::{Builder, Environment, Result, ValueId, ensure};

use super::dimensions;
use crate::objects::call::{Effort, emit};
use crate::objects::elements::position;

/// For each bin along one axis, the points that it draws on.
type Bins<T> = Vec<Vec<T>>;

/// Calls `pool` with an image's plane and its width, for each bin of each box. `bins` takes the
/// two ends of a box along an axis, the axis and its length.
fn each_bin<T: 'static>(
    b: &mut Builder,
    [images, boxes, owners]: [ValueId; 3],
    size: [usize; 2],
    bins: impl Fn([f32; 2], usize, usize, &Environment) -> Result<Bins<T>> + Send + Sync + 'static,
    pool: impl Fn(&[f32], usize, &[T], &[T]) -> f32 + Send + Sync + 'static,
) -> Result<ValueId> {
    let ([batch, channels, height, width], [count, corners]) =
        (dimensions(b, images)?, dimensions(b, boxes)?);
    ensure!(
        corners == 4 && b.shape(owners) == [count] && height.min(width) > 0,
        "{} and {} are not boxes in {}",
        b.ty(boxes),
        b.ty(owners),
        b.ty(images)
    );
    let ty = TensorType::new(DType::F32, [count, channels, size[0], size[1]]);
    let inputs = [(images, DType::F32), (boxes, DType::F32), (owners, DType::I64)];
    let inputs = inputs.into_iter().map(|(x, to)| b.convert(x, to)).collect::<Result<Vec<_>>>()?;
    let pooled = emit(b, Effort::General, &inputs, &[Some(ty.clone())], move |call| {
        let floats = |index| call.tensor(index).map(|all| all.values::<f32>().unwrap_or_default());
        let (pixels, boxes, mut output) = (floats(0)?, floats(1)?, Vec::with_capacity(ty.count()));
        for (corners, owner) in boxes.chunks(4).zip(call.ints(2)?) {
            let rows = bins([corners[1], corners[3]], 0, height, call.environment)?;
            let columns = bins([corners[0], corners[2]], 1, width, call.environment)?;
            let planes = pixels.chunks(height * width).skip(position(owner, batch)? * channels);
            for plane in planes.take(channels) {
                call.environment.check_stop()?;
                for row in &rows {
                    output.extend(columns.iter().map(|column| pool(plane, width, row, column)));
                }
            }
        }
        Ok(vec![Tensor::from_vec(ty.shape.clone(), output).into()])
    });
    b.convert(pooled[0], b.dtype(images))
}

#[derive(Clone, Copy)]
pub(crate) struct Alignment {
    pub size: [usize; 2],
    /// From the boxes' units to pixels.
    pub scale: f32,
    /// Along each side of a bin; 0 for one a pixel.
    pub samples: usize,
    /// Pixels have their centres at halves. Otherwise a box is at least one pixel long.
    pub has_half_pixels: bool,
    /// The greatest of the samples' weighted pixels, and not the samples' mean.
    pub takes_greatest: bool,
}

/// Bilinear samples, as in Mask R-CNN.
pub(crate) fn aligned_regions(
    b: &mut Builder,
    operands: [ValueId; 3],
    how: Alignment,
) -> Result<ValueId> {
    let bins = move |ends: [f32; 2], axis: usize, length: usize, environment: &Environment| {
        let [start, end] =
            ends.map(|at| at * how.scale - if how.has_half_pixels { 0.5 } else { 0.0 });
        let extent = if how.has_half_pixels { end - start } else { (end - start).max(1.0) };
        let step = extent / how.size[axis] as f32;
        let samples = if how.samples > 0 { how.samples } else { step.ceil() as usize };
        environment.check_memory(samples.saturating_mul(how.size[axis]).saturating_mul(32))?;
        let taps = |bin: usize, sample: usize| {
            let at = start + bin as f32 * step + (sample as f32 + 0.5) * step / samples as f32;
            let share = f32::from((-1.0..=length as f32).contains(&at));
            let at = at.clamp(0.0, (length - 1) as f32);
            let next = (at as usize + 1).min(length - 1);
            [(at as usize, (1.0 - at.fract()) * share), (next, at.fract() * share)]
        };
        Ok((0..how.size[axis])
            .map(|bin| (0..samples).flat_map(|at| taps(bin, at)).collect())
            .collect())
    };
    each_bin(b, operands, how.size, bins, move |plane, width, rows: &[(usize, f32)], columns| {
        let terms = rows.iter().flat_map(|&(y, down)| {
            columns.iter().map(move |&(x, across)| plane[y * width + x] * down * across)
        });
        match how.takes_greatest {
            true => terms.reduce(f32::max).unwrap_or(0.0),
            false => terms.sum::<f32>() / (rows.len() * columns.len() / 4).max(1) as f32,
        }
    })
}

/// The greatest pixel of each bin, as in Fast R-CNN. A region is its image's number and a box.
pub(crate) fn pooled_regions(
    b: &mut Builder,
    [images, regions]: [ValueId; 2],
    size: [usize; 2],
    scale: f32,
) -> Result<ValueId> {
    let operands = [images, b.narrow(regions, 1, 1, 4)?, b.pick(regions, 1, 0)?];
    let bins = move |ends: [f32; 2], axis: usize, length: usize, _: &Environment| {
        let [start, end] = ends.map(|at| (at * scale).round());
        let step = (end - start + 1.0).max(1.0) / size[axis] as f32;
        let edge = |at: f32| ((start + at) as usize).min(length);
        let bin = |bin| {
            (edge((bin as f32 * step).floor())..edge(((bin + 1) as f32 * step).ceil())).collect()
        };
        Ok((0..size[axis]).map(bin).collect())
    };
    each_bin(b, operands, size, bins, |plane, width, rows: &[usize], columns| {
        let pixels = rows.iter().flat_map(|y| columns.iter().map(move |x| plane[y * width + x]));
        pixels.reduce(f32::max).unwrap_or(0.0)
    })
}
