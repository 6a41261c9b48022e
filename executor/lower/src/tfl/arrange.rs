//! Operators that make, measure and rearrange tensors. They move what is stored.

use opscope_runtime::ops::Padding;
use opscope_runtime::{Builder, Error, Result, ValueId, ensure};

use super::activation::fused_activation;
use super::quantized::{finish, like_result, on_reals, stored_operand};
use crate::common;
use crate::common::arrays::{
    broadcast_args, broadcast_to, count_up, encode_classes, expand_dims, fill, in_blocks,
    mirror_pad, pack, pad, rank_of, repeat, reverse_axes, split, split_by_sizes, transpose,
};
use crate::common::slices::{dynamic_update_slice, slice, subscript};
use crate::nn::activation::Activation;
use crate::nn::arrange::{reshape_inferring, reverse_sequence, squeeze, unpack};
use crate::nn::blocks::{batch_to_space, depth_to_space, space_to_batch, space_to_depth};
use crate::nn::diagonal::Band;
use crate::nn::quantization::Stored;
use crate::nn::sizes_constant;
use crate::nn::slice::{Masks, Selection};
use crate::nn::window::Layout;
use crate::source::{Source, axis_of, sizes_of};
use crate::table::Family;
use crate::table::Rule::{Many, One};
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("batch_to_space_nd", One(|b, op| on_reals(b, op, |b, op| in_blocks(b, op, batch_to_space)))),
    ("broadcast_args", One(broadcast_args)),
    ("broadcast_to", One(broadcast_to)),
    ("concatenation", One(concatenation)),
    (
        "depth_to_space",
        One(|b, op| depth_to_space(b, op.input(0)?, op.size("block_size")?, Layout::ChannelsLast)),
    ),
    ("dilate", One(dilate)),
    ("dynamic_update_slice", One(dynamic_update_slice)),
    ("expand_dims", One(expand_dims)),
    ("fill", One(fill)),
    ("matrix_diag", One(matrix_diag)),
    ("matrix_set_diag", One(|b, op| Band::MAIN.write(b, op.input(0)?, op.input(1)?))),
    ("mirror_pad", One(|b, op| mirror_pad(b, op, op.str("mode")?))),
    ("one_hot", One(|b, op| encode_classes(b, op, op.int("axis")?))),
    ("pack", One(|b, op| pack(b, op, op.int("axis")?))),
    ("pad", One(|b, op| pad(b, op, stored_operand(op, 0)?.zero()))),
    ("padv2", One(|b, op| pad(b, op, stored_operand(op, 0)?.zero()))),
    ("range", One(count_up)),
    ("rank", One(rank_of)),
    ("reshape", One(reshape)),
    (
        "reverse_sequence",
        One(|b, op| {
            reverse_sequence(b, op.operands()?, [op.int("batch_dim")?, op.int("seq_dim")?])
        }),
    ),
    ("reverse_v2", One(reverse_axes)),
    ("shape", One(|b, op| Ok(sizes_constant(b, op.result_dtype(0)?, &b.shape(op.input(0)?))))),
    ("slice", One(slice)),
    ("space_to_batch_nd", One(|b, op| on_reals(b, op, |b, op| in_blocks(b, op, space_to_batch)))),
    (
        "space_to_depth",
        One(|b, op| space_to_depth(b, op.input(0)?, op.size("block_size")?, Layout::ChannelsLast)),
    ),
    ("split", Many(|b, op| split(b, op, op.result_types.len()))),
    ("split_v", Many(split_by_sizes)),
    (
        "squeeze",
        One(|b, op| {
            squeeze(b, op.input(0)?, &op.attributes.ints("squeeze_dims").unwrap_or_default())
        }),
    ),
    ("strided_slice", One(strided_slice)),
    ("tile", One(repeat)),
    ("transpose", One(transpose)),
    ("unpack", Many(|b, op| unpack(b, op.input(0)?, op.int("axis")?, op.result_types.len()))),
    ("zeros_like", One(|b, op| on_reals(b, op, |b, op| Ok(b.splat(b.ty(op.input(0)?), 0))))),
];

fn concatenation(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let axis = axis_of(op.int("axis")?, b.rank(op.input(0)?))?;
    let parts = (0..op.inputs.len()).map(|index| like_result(b, op, stored_operand(op, index)?));
    let parts = parts.collect::<Result<Vec<_>>>()?;
    let joined = b.concatenate(&parts, axis)?;
    if fused_activation(op)? == Activation::NONE {
        return Ok(joined);
    }
    let real = Stored { value: joined, scheme: op.result_type(0).quantization() }.real(b)?;
    finish(b, op, real)
}

fn dilate(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ([x, _, fill], dilations) = (op.operands()?, sizes_of(&op.constant_ints(b, 1)?)?);
    ensure!(!dilations.contains(&0), "a dilation must be positive");
    let gaps: Vec<_> =
        dilations.iter().map(|step| Padding { interior: step - 1, ..Padding::default() }).collect();
    let fill = b.reshape(fill, &[])?;
    b.pad(x, fill, &gaps)
}

fn matrix_diag(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let zero = b.like(op.input(0)?, 0);
    Band::MAIN.matrices_of(b, [op.input(0)?, zero], [-1; 2])
}

/// Old files have the shape as an attribute, where `[0]` is that of a scalar.
fn reshape(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = op.input(0)?;
    let reshaped =
        match (op.inputs.get(1), &op.attributes.ints("new_shape").unwrap_or_default()[..]) {
            (Some(Value::Tensor(sizes)), _) if b.rank(*sizes) == 1 => {
                common::arrays::reshape(b, op)
            }
            (_, [0]) if b.ty(x).count() == 1 => b.reshape(x, &[]),
            (_, sizes) => reshape_inferring(b, x, sizes),
        };
    reshaped.map_err(|error| match (error, op.input_types[0].static_type()) {
        (Error::Invalid(cause), Some(stored)) if stored != b.ty(x) => Error::invalid(format!(
            "{cause}: this op's new shape is a constant, made for {stored}. Convert the model again at the size that you want"
        )),
        (error, _) => error,
    })
}

fn strided_slice(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let mask = |name| op.attributes.int(&format!("{name}_mask")).unwrap_or(0);
    let masks = Masks {
        begin: mask("begin"),
        end: mask("end"),
        ellipsis: mask("ellipsis"),
        new_axis: mask("new_axis"),
        shrink: mask("shrink_axis"),
        offset: -i64::from(op.flag("offset")),
    };
    let (x, subscript) = (op.input(0)?, subscript(b, op, masks)?);
    Selection::of(b, &subscript, &b.shape(x))?.read(b, x)
}
