//! Resizing images, and the Fourier transform.

use opscope_runtime::{Builder, Interpolation, Result, Unary, ValueId};

use super::quantized::on_reals;
use crate::common::arrays::fourier_of_lengths;
use crate::common::operands::image_size_operand;
use crate::nn::fourier::Transform;
use crate::nn::resize::{Alignment, resize};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    (
        "resize_bilinear",
        One(|b, op| on_reals(b, op, |b, op| resized(b, op, Interpolation::Linear))),
    ),
    ("resize_nearest_neighbor", One(|b, op| resized(b, op, Interpolation::Nearest))),
    ("rfft2d", One(|b, op| fourier_of_lengths(b, op, Transform::Real))),
];

/// The result has the type of the images.
fn resized(b: &mut Builder, op: &Source, method: Interpolation) -> Result<ValueId> {
    let alignment = Alignment {
        aligns_corners: op.flag("align_corners"),
        has_half_pixel_centres: op.flag("half_pixel_centers"),
    };
    let (images, to) = (op.input(0)?, image_size_operand(b, op, 1)?);
    let mut result = resize(b, images, to, (method, alignment), |_, _, grid| {
        Ok(if method == Interpolation::Linear { grid.linear() } else { alignment.nearest(grid) })
    })?;
    if b.dtype(images).is_integer() && b.dtype(result).is_float() {
        result = b.unary(Unary::RoundAwayFromZero, result)?;
    }
    b.convert(result, b.dtype(images))
}
