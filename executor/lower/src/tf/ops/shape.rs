//! Ops that tell a shape, compute with shapes, or change one and leave the elements alone.

use opscope_ir::{Attribute, DType};
use opscope_runtime::ops::{Indexing, OutOfRange};
use opscope_runtime::{Builder, Error, Result, ValueId, broadcast_shape, ensure};

use super::arguments::index_dtype;
use crate::common::arrays::{
    broadcast_args, broadcast_to, expand_dims, rank_of, reshape, transpose,
};
use crate::common::operands::{int_operand, shape_operand};
use crate::nn::arithmetic::{conjugate, floor_mod};
use crate::nn::arrange::squeeze;
use crate::nn::{dimensions, positions, sizes_constant};
use crate::source::{Source, axis_of};
use crate::table::Family;
use crate::table::Rule::{Many, One};

pub(super) const OPS: Family = &[
    ("BroadcastArgs", One(broadcast_args)),
    ("BroadcastGradientArgs", Many(broadcast_gradient_args)),
    ("BroadcastTo", One(broadcast_to)),
    ("ConcatOffset", Many(concat_offset)),
    ("ConjugateTranspose", One(conjugate_transpose)),
    ("DataFormatDimMap", One(data_format_dim_map)),
    ("DataFormatVecPermute", One(data_format_vec_permute)),
    ("ExpandDims", One(expand_dims)),
    ("InvertPermutation", One(invert_permutation)),
    ("Rank", One(rank_of)),
    ("Reshape", One(reshape)),
    ("Shape", One(|b, op| shape_of(b, op, 0))),
    ("ShapeN", Many(|b, op| (0..op.inputs.len()).map(|index| shape_of(b, op, index)).collect())),
    ("Size", One(size)),
    (
        "Squeeze",
        One(|b, op| {
            squeeze(b, op.input(0)?, &op.attributes.ints("squeeze_dims").unwrap_or_default())
        }),
    ),
    ("Transpose", One(transpose)),
];

fn shape_of(b: &mut Builder, op: &Source, index: usize) -> Result<ValueId> {
    let shape = b.shape(op.input(index)?);
    Ok(sizes_constant(b, index_dtype(op, index, "out_type", DType::I32)?, &shape))
}

fn size(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let count = b.ty(op.input(0)?).count();
    Ok(b.scalar(index_dtype(op, 0, "out_type", DType::I32)?, count as u64))
}

pub(crate) fn ensure_shape(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = op.input(0)?;
    if let Attribute::Shape(Some(wanted)) = op.attribute("shape")? {
        let shape = b.shape(x);
        let fits =
            wanted.iter().zip(&shape).all(|(wanted, size)| wanted.is_none_or(|n| n == *size));
        let shown: Vec<_> = wanted.iter().map(|size| size.map_or(-1, |size| size as i64)).collect();
        ensure!(
            fits && wanted.len() == shape.len(),
            "{} does not have the shape {shown:?}",
            b.ty(x)
        );
    }
    Ok(x)
}

fn conjugate_transpose(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let transposed = transpose(b, op)?;
    conjugate(b, transposed)
}

/// For each of two shapes, the axes to sum in order to undo its broadcast against the other.
fn broadcast_gradient_args(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let shapes = [shape_operand(b, op, 0)?, shape_operand(b, op, 1)?];
    let (rank, dtype) = (broadcast_shape(&shapes[0], &shapes[1])?.len(), b.dtype(op.input(0)?));
    let summed = |shape: &Vec<usize>| {
        let added = rank - shape.len();
        let is_summed =
            |&axis: &usize| shapes[0] != shapes[1] && (axis < added || shape[axis - added] == 1);
        sizes_constant(b, dtype, &(0..rank).filter(is_summed).collect::<Vec<_>>())
    };
    Ok(shapes.iter().map(summed).collect())
}

/// Where each operand of a concatenation starts in the result.
fn concat_offset(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let (axis, mut start, mut offsets) = (int_operand(b, op, 0)?, 0usize, Vec::new());
    for index in 1..op.inputs.len() {
        let shape = shape_operand(b, op, index)?;
        let (axis, mut offset) = (axis_of(axis, shape.len())?, vec![0; shape.len()]);
        offset[axis] = start;
        start = start.saturating_add(shape[axis]);
        offsets.push(sizes_constant(b, b.dtype(op.input(index)?), &offset));
    }
    Ok(offsets)
}

fn invert_permutation(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let permutation = op.input(0)?;
    let [length] = dimensions(b, permutation)?;
    let places = positions(b, b.dtype(permutation), &[length, 1], 0)?;
    let indexing = Indexing::elements(&[length], vec![0], OutOfRange::Fail);
    let zeros = b.splat(b.ty(permutation), 0);
    b.scatter([zeros, places], &[permutation], indexing, None)
}

fn formats<'m>(op: &Source<'m>) -> [&'m str; 2] {
    [
        op.attributes.str("src_format").unwrap_or("NHWC"),
        op.attributes.str("dst_format").unwrap_or("NCHW"),
    ]
}

/// For each letter of `wanted`, its place in `among`.
fn places(b: &mut Builder, dtype: DType, wanted: &str, among: &str) -> Result<ValueId> {
    let places: Option<Vec<_>> = wanted.chars().map(|letter| among.find(letter)).collect();
    let unrelated = || Error::invalid(format!("{wanted:?} is not a permutation of {among:?}"));
    Ok(sizes_constant(b, dtype, &places.ok_or_else(unrelated)?))
}

fn data_format_dim_map(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (axes, [from, to]) = (op.input(0)?, formats(op));
    let (table, rank) = (places(b, b.dtype(axes), from, to)?, b.like(axes, from.len() as u64));
    let axes = floor_mod(b, [axes, rank])?;
    b.take(table, axes, 0, OutOfRange::Fail)
}

fn data_format_vec_permute(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = op.input(0)?;
    let [from, to] = formats(op).map(|format| match b.shape(x).first() {
        Some(&length) if length < format.len() => format.replace(['N', 'C'], ""),
        _ => format.into(),
    });
    let order = places(b, DType::I32, &to, &from)?;
    b.take(x, order, 0, OutOfRange::Fail)
}
