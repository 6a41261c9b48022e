//! Images sampled at positions that depend on data.

use opscope_ir::DType;
use opscope_runtime::{Builder, Error, Result, ValueId, ensure};

use crate::algebra::{Algebra, Term, formula};
use crate::common::operands::shape_operand;
use crate::nn::canvas::Canvas;
use crate::nn::{dimensions, mark_slow, positions};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    ("CropAndResize", One(crop_and_resize)),
    ("ImageProjectiveTransformV2", One(projective_transform)),
    ("ImageProjectiveTransformV3", One(projective_transform)),
];

fn sample<'a>(
    canvas: &Canvas<'a>,
    method: &str,
    image: Term<'a>,
    at: [Term<'a>; 2],
) -> Result<Term<'a>> {
    match method {
        "nearest" | "NEAREST" => Ok(canvas.nearest(image, at)),
        "bilinear" | "BILINEAR" => Ok(canvas.linear(image, at)),
        other => Err(Error::invalid(format!("{other:?} is not a way to interpolate"))),
    }
}

/// The columns of a matrix with a row for each image, shaped to broadcast against the images.
fn columns<const N: usize>(b: &mut Builder, matrix: ValueId) -> Result<[ValueId; N]> {
    let ([rows, width], mut columns) = (dimensions(b, matrix)?, [matrix; N]);
    ensure!(width == N, "{} does not have {N} columns", b.ty(matrix));
    for (index, column) in columns.iter_mut().enumerate() {
        *column = b.pick(matrix, 1, index)?;
        *column = b.reshape(*column, &[rows, 1, 1, 1])?;
    }
    Ok(columns)
}

/// The size of the result, and the row and the column of each of its pixels.
fn grid(b: &mut Builder, op: &Source, operand: usize) -> Result<([usize; 2], [ValueId; 2])> {
    let [height, width] = shape_operand(b, op, operand)?[..] else {
        return Err(Error::invalid("a size is a height and a width"));
    };
    let shape = [1, height, width, 1];
    Ok((
        [height, width],
        [positions(b, DType::F32, &shape, 1)?, positions(b, DType::F32, &shape, 2)?],
    ))
}

fn crop_and_resize(b: &mut Builder, op: &Source) -> Result<ValueId> {
    mark_slow(b);
    let [images, boxes, owners, _] = op.operands()?;
    let (shape, images) = (dimensions::<4>(b, images)?, b.convert(images, DType::F32)?);
    let ((size, grid), corners) = (grid(b, op, 3)?, columns::<4>(b, boxes)?);
    let owners = b.reshape(owners, &b.shape(corners[0]))?;
    let algebra = Algebra::new(b);
    let (grid, corners) = (algebra.terms(grid), algebra.terms(corners));
    let [(y, has_y), (x, has_x)] = [0, 1].map(|axis| {
        let (start, end, last) = (corners[axis], corners[axis + 2], shape[axis + 1] as f64 - 1.0);
        let at = match size[axis] {
            1 => (start + end) * 0.5 * last,
            count => start * last + grid[axis] * ((end - start) * last / (count as f64 - 1.0)),
        };
        (at, at.at_least(0.0) & at.at_most(last))
    });
    let canvas = Canvas { images, fill: y.number(0.0) };
    let pixels = sample(
        &canvas,
        op.attributes.str("method").unwrap_or("bilinear"),
        algebra.term(owners),
        [y, x],
    )?;
    (has_y & has_x)
        .select(pixels, op.attributes.float("extrapolation_value").unwrap_or(0.0))
        .value()
}

/// Brings a coordinate that lies outside `length` pixels back in.
fn folded<'a>(at: Term<'a>, length: f64, mode: &str) -> Result<Term<'a>> {
    let last = length - 1.0;
    let moved = match mode {
        "CONSTANT" => return Ok(at),
        "NEAREST" => at,
        "REFLECT" => {
            let phase = at - (at / (2.0 * length)).floor() * (2.0 * length);
            phase.at_least(length).select(2.0 * length - phase - 1.0, phase)
        }
        "WRAP" => {
            let turns = (at.abs() / last.max(1.0)).floor();
            at.below(0.0)
                .select(at + (turns + 1.0) * length, at.above(last).select(at - turns * length, at))
        }
        other => return Err(Error::invalid(format!("{other:?} is not a way to fill"))),
    };
    Ok(moved.clamp(0.0, last))
}

fn projective_transform(b: &mut Builder, op: &Source) -> Result<ValueId> {
    mark_slow(b);
    let (given, mode) = (op.input(0)?, op.attributes.str("fill_mode").unwrap_or("CONSTANT"));
    let (shape, images) = (dimensions::<4>(b, given)?, b.convert(given, DType::F32)?);
    let ((_, [y, x]), matrix) = (grid(b, op, 2)?, columns::<8>(b, op.input(1)?)?);
    let fill = if op.inputs.len() > 3 { op.input(3)? } else { b.like(images, 0) };
    let image = positions(b, DType::I32, &shape, 0)?;
    let mut row = |[p, q, r]: [usize; 3]| {
        formula(
            b,
            [x, y, matrix[p], matrix[q], matrix[r], matrix[6], matrix[7]],
            |[x, y, p, q, r, u, v]| (p * x + q * y + r) / (u * x + v * y + 1.0),
        )
    };
    let source = [row([3, 4, 5])?, row([0, 1, 2])?];
    let algebra = Algebra::new(b);
    let [y, x] = algebra.terms(source);
    let at = [folded(y, shape[1] as f64, mode)?, folded(x, shape[2] as f64, mode)?];
    let canvas = Canvas { images, fill: algebra.term(fill) };
    let pixels = sample(&canvas, op.str("interpolation")?, algebra.term(image), at)?.value()?;
    b.convert(pixels, b.dtype(given))
}
