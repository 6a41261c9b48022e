//! Joining, splitting, repeating, padding and reversing.

use opscope_ir::DType;
use opscope_runtime::ops::{OutOfRange, Padding};
use opscope_runtime::{Builder, Result, ValueId, ensure};

use crate::common::arrays::{
    mirror_offset, mirror_pad, pack, pad, repeat, reverse_axes, split, split_by_sizes,
};
use crate::common::operands::{axis_operand, pairs_operand, short_list};
use crate::limits::MOST_RESULTS;
use crate::nn::arithmetic::floor_mod;
use crate::nn::arrange::{padding, reverse_sequence, unpack};
use crate::nn::{positions, sizes_constant};
use crate::source::{Source, axis_of, size_of};
use crate::table::Family;
use crate::table::Rule::{Many, One};

pub(super) const OPS: Family = &[
    ("Concat", One(|b, op| concat(b, op, 0))),
    ("ConcatV2", One(|b, op| concat(b, op, op.inputs.len().saturating_sub(1)))),
    ("MirrorPad", One(|b, op| mirror_pad(b, op, op.str("mode")?))),
    ("MirrorPadGrad", One(mirror_pad_grad)),
    ("Pack", One(|b, op| pack(b, op, op.attributes.int("axis").unwrap_or(0)))),
    ("Pad", One(|b, op| pad(b, op, 0))),
    ("PadV2", One(|b, op| pad(b, op, 0))),
    ("ParallelConcat", One(|b, op| b.concatenate(&op.tensors()?, 0))),
    ("Reverse", One(reverse)),
    (
        "ReverseSequence",
        One(|b, op| {
            reverse_sequence(
                b,
                op.operands()?,
                [op.attributes.int("batch_dim").unwrap_or(0), op.int("seq_dim")?],
            )
        }),
    ),
    ("ReverseV2", One(reverse_axes)),
    ("Roll", One(roll)),
    ("Split", Many(|b, op| split(b, op, part_count(op, "num_split")?))),
    ("SplitV", Many(split_by_sizes)),
    ("Tile", One(repeat)),
    (
        "Unpack",
        Many(|b, op| {
            unpack(b, op.input(0)?, op.attributes.int("axis").unwrap_or(0), part_count(op, "num")?)
        }),
    ),
];

fn concat(b: &mut Builder, op: &Source, axis_index: usize) -> Result<ValueId> {
    let mut parts = op.tensors()?;
    ensure!(parts.len() > 1, "needs an axis and a tensor");
    parts.remove(axis_index);
    let axis = axis_operand(b, op, axis_index, parts[0])?;
    b.concatenate(&parts, axis)
}

/// MLIR leaves out an attribute that only counts the results.
pub(super) fn part_count(op: &Source, name: &str) -> Result<usize> {
    let count = op.attributes.int(name).map_or(Ok(op.result_types.len()), size_of)?;
    ensure!(count <= MOST_RESULTS, "the limit of {MOST_RESULTS} results is passed");
    Ok(count)
}

/// Folds each edge back onto the elements that it mirrored.
fn mirror_pad_grad(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (mut x, offset) = (op.input(0)?, mirror_offset(op.str("mode")?)?);
    let (shape, zero) = (b.shape(x), b.like(x, 0));
    for (axis, [before, after]) in pairs_operand(b, op, 1, shape.len())?.into_iter().enumerate() {
        let length = shape[axis].saturating_sub(before).saturating_sub(after);
        let mut sum = b.narrow(x, axis, before, length)?;
        for (start, size, is_head) in [(0, before, true), (before + length, after, false)] {
            if size > 0 {
                ensure!(size + offset <= length, "cannot fold {size} element(s) onto {length}");
                let (edge, rest) = (b.narrow(x, axis, start, size)?, length - size - offset);
                let mut place = vec![Padding::default(); shape.len()];
                place[axis] = padding(if is_head { [offset, rest] } else { [rest, offset] });
                let edge = b.reverse(edge, &[axis])?;
                let edge = b.pad(edge, zero, &place)?;
                sum = b.add(sum, edge)?;
            }
        }
        x = sum;
    }
    Ok(x)
}

fn reverse(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let flags = short_list(b, op, 1)?;
    let axes: Vec<_> = (0..flags.len()).filter(|&axis| flags[axis] != 0).collect();
    b.reverse(op.input(0)?, &axes)
}

fn roll(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ([mut x, shifts, _], axes) = (op.operands()?, short_list(b, op, 2)?);
    let shifts = b.reshape(shifts, &[axes.len()])?;
    for (index, &axis) in axes.iter().enumerate() {
        let (axis, shift) = (axis_of(axis, b.rank(x))?, b.pick(shifts, 0, index)?);
        let length = b.shape(x)[axis];
        x = match b.known(shift)?.and_then(|shift| shift.get(0)) {
            Some(shift) => {
                let moved = shift.to_i128().rem_euclid(length.max(1) as i128) as usize;
                let parts = [
                    b.narrow(x, axis, length - moved, moved)?,
                    b.narrow(x, axis, 0, length - moved)?,
                ];
                b.concatenate(&parts, axis)?
            }
            None => {
                let (place, shift) =
                    (positions(b, DType::I64, &[length], 0)?, b.convert(shift, DType::I64)?);
                let operands =
                    [b.subtract(place, shift)?, sizes_constant(b, DType::I64, &[length])];
                let source = floor_mod(b, operands)?;
                b.take(x, source, axis, OutOfRange::Clamp)?
            }
        };
    }
    Ok(x)
}
