//! Reshaping, joining, splitting and repeating.

use opscope_ir::{DType, element_count};
use opscope_runtime::{Builder, Result, ValueId, broadcast_shape, ensure};

use super::Node;
use super::node::unknown;
use crate::builtin::pass_on;
use crate::common::operands::shape_operand;
use crate::nn::arrange::{reshape_inferring, reverse_sequence, split_into, squeeze, tile};
use crate::nn::blocks::{depth_to_space, space_to_depth};
use crate::nn::diagonal::triangle;
use crate::nn::window::Layout;
use crate::nn::{axes_of, dimensions};
use crate::source::{Source, axis_of};
use crate::table::Family;
use crate::table::Rule::{General, Many, One};

pub(super) const OPS: Family = &[
    ("Concat", One(concatenate)),
    ("DepthToSpace", One(to_space)),
    ("Expand", One(expand)),
    ("Flatten", One(flatten)),
    ("Identity", General(pass_on)),
    ("Reshape", One(reshape)),
    ("ReverseSequence", One(reverse)),
    ("SpaceToDepth", One(to_depth)),
    ("Split", Many(split)),
    ("Squeeze", One(remove_axes)),
    ("Tile-6", One(repeat)),
    ("Transpose", One(transpose)),
    ("Trilu", One(keep_triangle)),
    ("Unsqueeze", One(insert_axes)),
];

/// A size of 0 is that of the operand's axis, unless it is allowed.
fn reshape(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (x, mut sizes) = (op.input(0)?, op.required_list(b, "shape", 1)?);
    for (size, old) in sizes.iter_mut().zip(b.shape(x)) {
        if *size == 0 && !op.flag("allowzero") {
            *size = old as i64;
        }
    }
    reshape_inferring(b, x, &sizes)
}

fn flatten(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = op.input(0)?;
    let (shape, axis) = (b.shape(x), op.int_or("axis", 1));
    let axis = if axis == shape.len() as i64 { shape.len() } else { axis_of(axis, shape.len())? };
    b.reshape(x, &[element_count(&shape[..axis]), element_count(&shape[axis..])])
}

fn remove_axes(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let axes = op.list(b, "axes", 1)?.unwrap_or_default();
    squeeze(b, op.input(0)?, &axes)
}

fn insert_axes(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (x, given) = (op.input(0)?, op.required_list(b, "axes", 1)?);
    let mut shape = b.shape(x);
    let axes = axes_of(&given, shape.len() + given.len())?;
    ensure!(axes.len() == given.len(), "the axes {given:?} are not distinct");
    axes.into_iter().for_each(|axis| shape.insert(axis, 1));
    b.reshape(x, &shape)
}

fn transpose(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = op.input(0)?;
    let order = match op.attributes.ints("perm") {
        Some(order) => order.iter().map(|&axis| axis_of(axis, b.rank(x))).collect::<Result<_>>()?,
        None => Vec::from_iter((0..b.rank(x)).rev()),
    };
    b.permute(x, &order)
}

/// Exporters start from an empty tensor of any shape, and append to it.
fn concatenate(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (first, all) = (op.input(0)?, op.tensors()?);
    let full: Vec<_> = all.iter().copied().filter(|&part| b.ty(part).count() > 0).collect();
    let axis = axis_of(op.int("axis")?, b.rank(*full.first().unwrap_or(&first)))?;
    match full[..] {
        [] => b.concatenate(&all, axis),
        [only] => Ok(only),
        _ => b.concatenate(&full, axis),
    }
}

/// Without sizes the parts are equal, but for a shorter last one.
fn split(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let x = op.input(0)?;
    let axis = op.axis(0, b.rank(x))?;
    let sizes = op.list(b, "split", 1)?.filter(|sizes| !sizes.is_empty());
    let sizes = sizes.unwrap_or_else(|| {
        let (length, count) = (b.shape(x)[axis], op.result_types.len().max(1));
        let size = length.div_ceil(count);
        (0..count).map(|part| length.saturating_sub(part * size).min(size) as i64).collect()
    });
    split_into(b, x, axis, &sizes)
}

fn expand(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (x, shape) = (op.input(0)?, shape_operand(b, op, 1)?);
    b.broadcast(x, &broadcast_shape(&b.shape(x), &shape)?)
}

fn repeat(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let multiples = shape_operand(b, op, 1)?;
    tile(b, op.input(0)?, &multiples)
}

fn reverse(b: &mut Builder, op: &Source) -> Result<ValueId> {
    reverse_sequence(b, op.operands()?, [op.int_or("batch_axis", 1), op.int_or("time_axis", 0)])
}

fn keep_triangle(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let diagonal = op.optional(1)?.unwrap_or_else(|| b.scalar(DType::I64, 0));
    triangle(b, [op.input(0)?, diagonal], op.int_or("upper", 1) != 0)
}

/// Whether the channels of one pixel's block lie apart, each with its own block, as in PyTorch.
fn has_channels_outermost(op: &Source) -> Result<bool> {
    match op.str_or("mode", "DCR") {
        "DCR" => Ok(false),
        "CRD" => Ok(true),
        other => Err(unknown("mode", other)),
    }
}

/// Takes the channels as a matrix of `rows`, and transposes that.
fn shuffled(b: &mut Builder, x: ValueId, rows: usize) -> Result<ValueId> {
    let x = Layout::ChannelsFirst.enter(b, x)?;
    let shape @ [batch, height, width, channels] = dimensions(b, x)?;
    let x = b.reshape(x, &[batch, height, width, rows, channels / rows.max(1)])?;
    let x = b.move_axis(x, 3, 4)?;
    let x = b.reshape(x, &shape)?;
    Layout::ChannelsFirst.leave(b, x)
}

fn to_space(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (mut x, size) = (op.input(0)?, op.size("blocksize")?);
    if has_channels_outermost(op)? {
        let [_, channels, _, _] = dimensions(b, x)?;
        x = shuffled(b, x, channels / size.saturating_mul(size).max(1))?;
    }
    depth_to_space(b, x, size, Layout::ChannelsFirst)
}

fn to_depth(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let size = op.size("blocksize")?;
    let x = space_to_depth(b, op.input(0)?, size, Layout::ChannelsFirst)?;
    if has_channels_outermost(op)? { shuffled(b, x, size.saturating_mul(size)) } else { Ok(x) }
}
