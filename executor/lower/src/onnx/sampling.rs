//! Ops that read images at positions that depend on data.

use opscope_ir::DType;
use opscope_runtime::{Builder, ContractionAxes, Result, Unary, ValueId, ensure};

use super::Node;
use super::node::{plus, unknown};
use crate::algebra::{Algebra, Term, formula, widened};
use crate::nn::canvas::Canvas;
use crate::nn::roi::{Alignment, aligned_regions, pooled_regions};
use crate::nn::{dimensions, mark_slow, positions};
use crate::source::{Source, size_of, sizes_of};
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    ("AffineGrid", One(affine_grid)),
    ("DeformConv", One(deformable_convolution)),
    ("GridSample", One(grid_sample)),
    ("MaxRoiPool", One(max_roi_pool)),
    ("RoiAlign", One(|b, op| roi_align(b, op, "output_half_pixel"))),
    ("RoiAlign-16", One(|b, op| roi_align(b, op, "half_pixel"))),
    ("com.microsoft.GridSample", One(grid_sample)),
];

/// The coordinates of a grid go from -1 to 1, and come in the reverse order of the axes.
fn affine_grid(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (theta, size) = (op.input(0)?, sizes_of(&op.constant_ints(b, 1)?)?);
    let (sides, dtype) = (size.get(2..).unwrap_or_default(), widened(b.dtype(theta)));
    let mut columns = Vec::new();
    for (axis, &side) in sides.iter().enumerate().rev() {
        let span = (side as f64 - f64::from(op.flag("align_corners"))).max(1.0);
        let first = if op.flag("align_corners") { -1.0 } else { 1.0 / span - 1.0 };
        let index = positions(b, dtype, sides, axis)?;
        columns.push(formula(b, [index], |[index]| index * (2.0 / span) + first)?);
    }
    columns.push(b.scalar(dtype, 1));
    let columns = b.broadcast_together(&columns)?;
    let (points, matrices) = (b.stack(&columns, sides.len())?, b.convert(theta, dtype)?);
    let grid = b.contract(
        ContractionAxes { operand: matrices, batch: &[], depth: &[2] },
        ContractionAxes { operand: points, batch: &[], depth: &[sides.len()] },
    )?;
    let grid = b.move_axis(grid, 1, sides.len() + 1)?;
    b.convert(grid, b.dtype(theta))
}

/// One axis of the image that a grid samples.
#[derive(Clone, Copy)]
struct Side<'a> {
    length: f64,
    aligns_corners: bool,
    padding: &'a str,
}

impl Side<'_> {
    /// Brings a coordinate back into the image, unless zeros lie outside it.
    fn padded<'t>(self, at: Term<'t>) -> Term<'t> {
        let first = if self.aligns_corners { 0.0 } else { -0.5 };
        let span = self.length - 1.0 - 2.0 * first;
        let reflected = match self.padding {
            "zeros" => return at,
            "reflection" if span > 0.0 => {
                first + span - ((at - first).abs().remainder(2.0 * span) - span).abs()
            }
            _ => at,
        };
        reflected.clamp(0.0, self.length - 1.0)
    }

    /// The pixels that a coordinate of the grid draws on, with their weights.
    fn taps<'t>(self, mode: &str, coordinate: Term<'t>) -> Result<Vec<(Term<'t>, Term<'t>)>> {
        let at = match self.aligns_corners {
            true => (coordinate + 1.0) * 0.5 * (self.length - 1.0),
            false => ((coordinate + 1.0) * self.length - 1.0) * 0.5,
        };
        let (inside, below) = (self.padded(at), self.padded(at).floor());
        Ok(match mode {
            "nearest" => vec![(inside.unary(Unary::RoundNearestEven), at.number(1.0))],
            "linear" | "bilinear" => {
                vec![(below, below + 1.0 - inside), (below + 1.0, inside - below)]
            }
            "cubic" | "bicubic" => {
                const A: f64 = -0.75;
                let tap = |offset: f64| {
                    let pixel = at.floor() + offset;
                    let d = (at - pixel).abs();
                    let weight = match offset {
                        0.0 | 1.0 => (d * (A + 2.0) - (A + 3.0)) * d * d + 1.0,
                        _ => (((d - 5.0) * d + 8.0) * d - 4.0) * A,
                    };
                    (self.padded(pixel), weight)
                };
                [-1.0, 0.0, 1.0, 2.0].map(tap).to_vec()
            }
            other => return Err(unknown("mode", other)),
        })
    }
}

/// The weighted sum over the taps of the axes that come after those of `at`.
fn blend<'t>(
    canvas: &Canvas<'t>,
    image: Term<'t>,
    at: &[Term<'t>],
    taps: &[Vec<(Term<'t>, Term<'t>)>],
) -> Term<'t> {
    let Some(own) = taps.get(at.len()) else { return canvas.pixel(image, at) };
    let term =
        |&(pixel, weight): &(_, _)| blend(canvas, image, &[at, &[pixel]].concat(), taps) * weight;
    own[1..].iter().map(term).fold(term(&own[0]), |sum, term| sum + term)
}

fn grid_sample(b: &mut Builder, op: &Source) -> Result<ValueId> {
    mark_slow(b);
    let ([x, grid], padding) = (op.leading()?, op.str_or("padding_mode", "zeros"));
    let (rank, dtype) = (b.rank(x), widened(b.dtype(grid)));
    ensure!(
        (3..=5).contains(&rank) && b.rank(grid) == rank && b.shape(grid)[rank - 1] == rank - 2,
        "{} is not a grid on {}",
        b.ty(grid),
        b.ty(x)
    );
    if !["zeros", "border", "reflection"].contains(&padding) {
        return Err(unknown("padding_mode", padding));
    }
    let images = b.move_axis(x, 1, rank - 1)?;
    let (images, grid) = (b.convert(images, dtype)?, b.convert(grid, dtype)?);
    let (shape, image) = (b.shape(images), positions(b, DType::I32, &b.shape(grid), 0)?);
    let algebra = Algebra::new(b);
    let taps = (1..rank - 1).map(|axis| {
        let side =
            Side { length: shape[axis] as f64, aligns_corners: op.flag("align_corners"), padding };
        let coordinate =
            algebra.term(grid).then(&|b, grid| b.narrow(grid, rank - 1, rank - 2 - axis, 1));
        side.taps(op.str_or("mode", "linear"), coordinate)
    });
    let taps = taps.collect::<Result<Vec<_>>>()?;
    let canvas = Canvas { images, fill: algebra.term(images).number(0.0) };
    let y = blend(&canvas, algebra.term(image), &[], &taps).value()?;
    let y = b.move_axis(y, rank - 1, 1)?;
    b.convert(y, b.dtype(x))
}

/// Samples each tap at its offset, and multiplies the samples by the weights.
fn deformable_convolution(b: &mut Builder, op: &Source) -> Result<ValueId> {
    mark_slow(b);
    let [x, weights, offsets] = op.leading()?;
    let ([batch, channels, ..], [filters, depth, rows, columns]) =
        (dimensions::<4>(b, x)?, dimensions(b, weights)?);
    let ([.., height, width], dtype) = (dimensions::<4>(b, offsets)?, widened(b.dtype(x)));
    let (groups, sets) = (size_of(op.int_or("group", 1))?, size_of(op.int_or("offset_group", 1))?);
    ensure!(
        groups > 0 && sets > 0 && channels.is_multiple_of(sets),
        "{channels} channels cannot have these groups"
    );
    let (strides, dilations) = (op.sizes_or("strides", 1, 2)?, op.sizes_or("dilations", 1, 2)?);
    let pads = op.sizes_or("pads", 0, 4)?;
    // Each becomes `[sets, numbers, batch, height, width, rows, columns, 1]`.
    let mut by_set = |tensor, numbers| {
        let split = b.reshape(tensor, &[batch, sets, rows, columns, numbers, height, width, 1])?;
        let ordered = b.permute(split, &[1, 4, 0, 5, 6, 2, 3, 7])?;
        b.convert(ordered, dtype)
    };
    let offsets = by_set(offsets, 2)?;
    let masks = op.optional(4)?.map(|mask| by_set(mask, 1)).transpose()?;
    let (grid, images) = ([batch, height, width, rows, columns, 1], b.move_axis(x, 1, 3)?);
    let images = b.convert(images, dtype)?;

    let mut samples = Vec::new();
    for set in 0..sets {
        let mut number = |all, index| b.pick(all, 0, set).and_then(|own| b.pick(own, 0, index));
        let moves = [number(offsets, 0)?, number(offsets, 1)?];
        let mask = masks.map(|masks| number(masks, 0)).transpose()?;
        let mut place = |axis: usize| {
            let whole =
                [positions(b, dtype, &grid, 1 + axis)?, positions(b, dtype, &grid, 3 + axis)?];
            formula(b, [moves[axis], whole[0], whole[1]], |[moved, output, tap]| {
                output * strides[axis] as f64 + tap * dilations[axis] as f64 - pads[axis] as f64
                    + moved
            })
        };
        let at = [place(0)?, place(1)?];
        let images = b.narrow(images, 3, set * (channels / sets), channels / sets)?;
        let (image, algebra) = (positions(b, DType::I32, &grid, 0)?, Algebra::new(b));
        let canvas = Canvas { images, fill: algebra.term(images).number(0.0) };
        let sampled = canvas.linear(algebra.term(image), algebra.terms(at));
        samples.push(mask.map_or(sampled, |mask| sampled * algebra.term(mask)).value()?);
    }
    let samples = b.concatenate(&samples, 5)?;
    let samples = b.reshape(samples, &[batch, height, width, rows, columns, groups, depth])?;
    let weights = b.reshape(weights, &[groups, filters / groups, depth, rows, columns])?;
    let weights = b.convert(weights, dtype)?;
    let y = b.contract(
        ContractionAxes { operand: samples, batch: &[5], depth: &[3, 4, 6] },
        ContractionAxes { operand: weights, batch: &[0], depth: &[3, 4, 2] },
    )?;
    let y = b.move_axis(y, 0, 3)?;
    let y = b.reshape(y, &[batch, height, width, filters])?;
    let y = plus(b, y, op.optional(3)?)?;
    let y = b.move_axis(y, 3, 1)?;
    b.convert(y, b.dtype(x))
}

fn roi_align(b: &mut Builder, op: &Source, usual: &'static str) -> Result<ValueId> {
    let side = |name| size_of(op.int_or(name, 1));
    let alignment = Alignment {
        size: [side("output_height")?, side("output_width")?],
        scale: op.float_or("spatial_scale", 1.0) as f32,
        samples: size_of(op.int_or("sampling_ratio", 0).max(0))?,
        has_half_pixels: op.str_or("coordinate_transformation_mode", usual) == "half_pixel",
        takes_greatest: op.str_or("mode", "avg") == "max",
    };
    aligned_regions(b, op.leading()?, alignment)
}

fn max_roi_pool(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let size = op.sizes_or("pooled_shape", 1, 2)?;
    pooled_regions(b, op.leading()?, [size[0], size[1]], op.float_or("spatial_scale", 1.0) as f32)
}
