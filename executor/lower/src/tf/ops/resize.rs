//! Resizing images, and its gradients.

use opscope_ir::DType;
use opscope_runtime::Interpolation::{Area, Cubic, Filtered, Linear, Nearest};
use opscope_runtime::ops::Taps;
use opscope_runtime::{Builder, Error, Interpolation, Result, ValueId, ensure};

use crate::common::operands::image_size_operand;
use crate::nn::dimensions;
use crate::nn::resize::{Alignment, Grid, cubic, lanczos, mitchell, resize, transposed_taps};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    ("ResizeArea", One(|b, op| forward(b, op, Area))),
    ("ResizeBicubic", One(|b, op| forward(b, op, Cubic))),
    ("ResizeBicubicGrad", One(|b, op| gradient(b, op, Cubic))),
    ("ResizeBilinear", One(|b, op| forward(b, op, Linear))),
    ("ResizeBilinearGrad", One(|b, op| gradient(b, op, Linear))),
    ("ResizeNearestNeighbor", One(|b, op| forward(b, op, Nearest))),
    ("ResizeNearestNeighborGrad", One(|b, op| gradient(b, op, Nearest))),
    ("ScaleAndTranslate", One(|b, op| forward(b, op, Filtered))),
    ("ScaleAndTranslateGrad", One(|b, op| gradient(b, op, Filtered))),
];

fn alignment(op: &Source) -> Alignment {
    Alignment {
        aligns_corners: op.flag("align_corners"),
        has_half_pixel_centres: op.flag("half_pixel_centers"),
    }
}

fn forward(b: &mut Builder, op: &Source, method: Interpolation) -> Result<ValueId> {
    let to = image_size_operand(b, op, 1)?;
    resize(b, op.input(0)?, to, (method, alignment(op)), |b, axis, grid| {
        taps(b, op, method, axis, grid)
    })
}

fn gradient(b: &mut Builder, op: &Source, method: Interpolation) -> Result<ValueId> {
    let (given, original) = (op.input(0)?, op.input(1)?);
    let (from, dtype) = match method {
        Nearest => (image_size_operand(b, op, 1)?, b.dtype(given)),
        _ => dimensions(b, original)
            .map(|[_, height, width, _]| ([height, width], b.dtype(original)))?,
    };
    let ([_, height, width, _], mut x) = (dimensions(b, given)?, b.convert(given, DType::F32)?);
    for (axis, to) in [height, width].into_iter().enumerate() {
        let taps = taps(b, op, method, axis, Grid::new(from[axis], to, alignment(op))?)?;
        x = b.resample(x, axis + 1, transposed_taps(taps, from[axis]))?;
    }
    b.convert(x, dtype)
}

/// Along the height (0) or the width (1).
fn taps(
    b: &mut Builder,
    op: &Source,
    method: Interpolation,
    axis: usize,
    grid: Grid,
) -> Result<Vec<Taps>> {
    Ok(match method {
        Nearest => alignment(op).nearest(grid),
        Linear => grid.linear(),
        Cubic => {
            // TensorFlow looks its weights up in a table of this many steps.
            const STEPS: f32 = 1024.0;
            let centres = alignment(op).has_half_pixel_centres;
            grid.cubic(if centres { -0.5 } else { -0.75 }, centres, |x| {
                (x * STEPS).round_ties_even() / STEPS
            })
        }
        Area => grid.area(),
        Filtered => {
            let mut along = |operand| {
                let number =
                    op.constant(b, operand)?.get(axis).map(|number| number.to_f64() as f32);
                number.ok_or_else(|| Error::invalid("a scale or translation has two numbers"))
            };
            filtered(op, along(2)?, along(3)?, grid)?
        }
    })
}

fn filtered(op: &Source, scale: f32, translation: f32, grid: Grid) -> Result<Vec<Taps>> {
    ensure!(scale > 0.0, "a scale must be positive");
    let (radius, kernel): (f32, fn(f32) -> f32) =
        match op.attributes.str("kernel_type").unwrap_or("lanczos3") {
            "lanczos1" => (1.0, |x| lanczos(x, 1.0)),
            "lanczos3" => (3.0, |x| lanczos(x, 3.0)),
            "lanczos5" => (5.0, |x| lanczos(x, 5.0)),
            "gaussian" => (1.5, |x| if x < 1.5 { (-2.0 * x * x).exp() } else { 0.0 }),
            "box" => (1.0, |x| (f32::from(x < 0.5) + f32::from(x <= 0.5)) / 2.0),
            "triangle" => (1.0, |x| (1.0 - x).max(0.0)),
            "keyscubic" => (2.0, |x| cubic(x, -0.5)),
            "mitchellcubic" => (2.0, mitchell),
            other => return Err(Error::invalid(format!("{other:?} is not a kind of kernel"))),
        };
    let step = 1.0 / scale;
    let grid = Grid { step, half: 0.5, start: -step * translation, ..grid };
    grid.filtered(radius, kernel, op.attributes.bool("antialias") != Some(false))
}
