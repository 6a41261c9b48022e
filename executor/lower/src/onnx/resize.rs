//! Resizing along any axes.

use opscope_ir::{DType, Tensor, TensorType};
use opscope_runtime::ops::Taps;
use opscope_runtime::{Builder, Interpolation, OpKind, Result, Unary, ValueId, ensure};

use super::Node;
use super::node::unknown;
use crate::nn::resize::{Alignment, Grid, cubic, resize_axis};
use crate::nn::window::Layout;
use crate::source::{Source, axis_of, sizes_of};
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family =
    &[("Resize", One(by_scales)), ("Resize-11", One(resize)), ("Upsample-7", One(by_scales))];

/// What becomes of one axis.
#[derive(Clone, Copy)]
struct Axis {
    index: usize,
    from: usize,
    to: usize,
    scale: f32,
    /// The part of the input that `tf_crop_and_resize` takes, as fractions.
    region: [f32; 2],
}

impl Axis {
    fn scaled(shape: &[usize], index: usize, scale: f64) -> Axis {
        let (from, scale) = (shape[index], scale as f32);
        Axis { index, from, to: (from as f32 * scale) as usize, scale, region: [0.0, 1.0] }
    }

    /// Where an output lies among the inputs. In `f32`, since ties decide the nearest neighbour.
    fn position(self, mode: &str) -> Result<impl Fn(f32) -> f32> {
        let (last, scale, [start, end]) = (self.from as f32 - 1.0, self.scale, self.region);
        let gaps = self.to as f32 - 1.0;
        let (before, factor, divisor, after) = match mode {
            "align_corners" | "pytorch_half_pixel" if self.to == 1 => (0.0, 0.0, 1.0, 0.0),
            "align_corners" => (0.0, last, gaps, 0.0),
            "asymmetric" => (0.0, 1.0, scale, 0.0),
            "half_pixel" | "pytorch_half_pixel" => (0.5, 1.0, scale, -0.5),
            "half_pixel_symmetric" => {
                (0.5, 1.0, scale, (self.from as f32 - self.to as f32 / scale) / 2.0 - 0.5)
            }
            "tf_crop_and_resize" if self.to == 1 => (0.0, 0.0, 1.0, (start + end) / 2.0 * last),
            "tf_crop_and_resize" => (0.0, (end - start) * last, gaps, start * last),
            "tf_half_pixel_for_nn" => (0.5, 1.0, scale, 0.0),
            other => return Err(unknown("coordinate_transformation_mode", other)),
        };
        Ok(move |output: f32| (output + before) * factor / divisor + after)
    }
}

/// Before version 11, pixels have their values at their corners.
fn by_scales(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let shape = b.shape(op.input(0)?);
    let scales = if op.has(1) { op.constant(b, 1)? } else { op.tensor("scales")?.clone() };
    ensure!(scales.shape() == [shape.len()], "{} cannot scale the shape {shape:?}", scales.ty());
    let axes = scales
        .to_f64s()
        .into_iter()
        .enumerate()
        .map(|(axis, scale)| Axis::scaled(&shape, axis, scale));
    resize_axes(b, op, axes.collect(), "asymmetric", "floor_if_growing")
}

fn resize(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let shape = b.shape(op.input(0)?);
    let listed = op.attributes.ints("axes").unwrap_or_else(|| (0..shape.len() as i64).collect());
    let listed =
        listed.iter().map(|&axis| axis_of(axis, shape.len())).collect::<Result<Vec<_>>>()?;
    let mode = op.str_or("coordinate_transformation_mode", "half_pixel");
    let is_given = |operand| op.optional(operand).map(|x| x.is_some_and(|x| b.ty(x).count() > 0));
    let (has_region, has_sizes) = (is_given(1)? && mode == "tf_crop_and_resize", is_given(3)?);
    let count = b.ty(op.input(if has_sizes { 3 } else { 2 })?).count();
    ensure!(count == listed.len(), "there are {count} sizes or scales for {} axes", listed.len());

    let mut axes: Vec<_> = if has_sizes {
        let sizes = sizes_of(&op.constant_ints(b, 3)?)?;
        let ratios =
            || listed.iter().zip(&sizes).map(|(&axis, &to)| to as f64 / shape[axis] as f64);
        let common = match op.str_or("keep_aspect_ratio_policy", "stretch") {
            "stretch" => None,
            "not_larger" => ratios().reduce(f64::min),
            "not_smaller" => ratios().reduce(f64::max),
            other => return Err(unknown("keep_aspect_ratio_policy", other)),
        };
        let sized = |(&axis, ratio): (&usize, f64)| {
            let scale = common.unwrap_or(ratio);
            let to = (shape[axis] as f64 * scale).round() as usize;
            Axis { to, ..Axis::scaled(&shape, axis, scale) }
        };
        listed.iter().zip(ratios()).map(sized).collect()
    } else {
        let scales = op.constant(b, 2)?.to_f64s();
        listed.iter().zip(scales).map(|(&axis, scale)| Axis::scaled(&shape, axis, scale)).collect()
    };
    if has_region {
        ensure!(b.ty(op.input(1)?).count() == 2 * count, "roi needs two ends for each axis");
        let ends = op.constant(b, 1)?.to_f64s();
        for (entry, axis) in axes.iter_mut().enumerate() {
            axis.region = [ends[entry] as f32, ends[count + entry] as f32];
        }
    }
    resize_axes(b, op, axes, mode, op.str_or("nearest_mode", "round_prefer_floor"))
}

fn taps(
    op: &Source,
    method: Interpolation,
    axis: Axis,
    mode: &str,
    rounding: &str,
) -> Result<Vec<Taps>> {
    let plain = Alignment { aligns_corners: false, has_half_pixel_centres: false };
    let (grid, position) = (Grid::new(axis.from, axis.to, plain)?, axis.position(mode)?);
    let width = if op.flag("antialias") { (1.0 / axis.scale).max(1.0) } else { 1.0 };
    let (sharpness, excludes) =
        (op.float_or("cubic_coeff_a", -0.75) as f32, op.flag("exclude_outside"));
    let round: fn(f32) -> f32 = match (method, rounding) {
        (Interpolation::Linear, _) => {
            return grid.around(position, [1.0, width], excludes, |x| 1.0 - x);
        }
        (Interpolation::Cubic, _) => {
            return grid.around(position, [2.0, width], excludes, |x| cubic(x, sharpness));
        }
        (_, "floor_if_growing") if axis.scale < 1.0 => f32::ceil,
        (_, "floor" | "floor_if_growing") => f32::floor,
        (_, "ceil") => f32::ceil,
        (_, "round_prefer_ceil") => |x| (x + 0.5).floor(),
        (_, "round_prefer_floor") => |x| (x - 0.5).ceil(),
        (_, other) => return Err(unknown("nearest_mode", other)),
    };
    Ok(grid.nearest(|output| round(position(output))))
}

fn resize_axes(
    b: &mut Builder,
    op: &Source,
    mut axes: Vec<Axis>,
    mode: &str,
    rounding: &str,
) -> Result<ValueId> {
    let method = match op.str_or("mode", "nearest") {
        "nearest" => Interpolation::Nearest,
        "linear" | "bilinear" => Interpolation::Linear,
        "cubic" => Interpolation::Cubic,
        other => return Err(unknown("mode", other)),
    };
    b.describe(OpKind::Resize(method));
    let TensorType { dtype, mut shape } = b.ty(op.input(0)?);
    axes.iter().for_each(|axis| shape[axis.index] = axis.to);
    if shape.contains(&0) {
        return Ok(b.splat(TensorType { dtype, shape }, 0));
    }
    axes.retain(|axis| (axis.to, axis.scale, axis.region) != (axis.from, 1.0, [0.0, 1.0]));
    // Outer axes are long runs, so they shrink first and grow last.
    axes.sort_by_key(|axis| if axis.to < axis.from { axis.index } else { usize::MAX - axis.index });

    // An image that comes from a convolution has its channels last in memory.
    let is_image = shape.len() > 2 && axes.iter().all(|axis| axis.index > 1);
    let layout = if is_image { Layout::ChannelsFirst } else { Layout::ChannelsLast };
    let mut x = layout.enter(b, op.input(0)?)?;
    if method != Interpolation::Nearest {
        x = b.convert(x, DType::F32)?;
    }
    let place = |axis: &Axis| axis.index - usize::from(is_image);
    for axis in &axes {
        x = resize_axis(b, x, place(axis), taps(op, method, *axis, mode, rounding)?)?;
    }
    for axis in axes.iter().filter(|_| mode == "tf_crop_and_resize") {
        let (position, inputs) = (axis.position(mode)?, 0.0..=axis.from as f32 - 1.0);
        let inside = (0..axis.to).map(|output| inputs.contains(&position(output as f32)));
        let inside =
            b.constant(Tensor::from_scalars(TensorType::new(DType::Bool, [axis.to]), inside));
        let inside = b.broadcast_axes(inside, &b.shape(x), &[place(axis)])?;
        let elsewhere = b.like(x, op.float_or("extrapolation_value", 0.0));
        x = b.select(inside, x, elsewhere)?;
    }
    if dtype.is_integer() && b.dtype(x) != dtype {
        x = b.unary(Unary::RoundNearestEven, x)?;
    }
    let x = b.convert(x, dtype)?;
    layout.leave(b, x)
}
