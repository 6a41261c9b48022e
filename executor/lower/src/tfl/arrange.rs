//! Operators that move elements, and differ from TensorFlow's.

use opscope_ir::{Attribute, Type};
use opscope_runtime::ops::{OutOfRange, Padding};
use opscope_runtime::{Builder, Result, ValueId, ensure};

use super::activation::fused_activation;
use super::borrowed::tensorflow;
use super::quantized::{finish, like_result, stored_operand};
use crate::nn;
use crate::nn::activation::Activation;
use crate::nn::arrange::reshape_inferring;
use crate::nn::gather::batch_axes;
use crate::nn::quantization::{Affine, Stored, centred};
use crate::source::{Source, axis_of, sizes_of};
use crate::table::Family;
use crate::table::Rule::{Many, One};
use crate::tf::ops::slice;
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("concatenation", One(concatenation)),
    ("dilate", One(dilate)),
    ("embedding_lookup", One(embedding_lookup)),
    ("gather", One(gather)),
    ("non_max_suppression_v4", Many(|b, op| padded_suppression(b, op, "NonMaxSuppressionV4"))),
    ("non_max_suppression_v5", Many(|b, op| padded_suppression(b, op, "NonMaxSuppressionV5"))),
    ("pad", One(pad)),
    ("reshape", One(reshape)),
    ("strided_slice", One(strided_slice)),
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

/// Only the rows that are looked up are dequantized, each by its own scale if it has one.
fn embedding_lookup(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (ids, table) = (op.input(0)?, stored_operand(op, 1)?);
    let rows = b.take(table.value, ids, 0, OutOfRange::Fail)?;
    let Some(scheme) = table.scheme.filter(|_| op.result_type(0).quantization().is_none()) else {
        return Ok(rows);
    };
    if scheme.axis != Some(0) {
        return table.with(rows).real(b);
    }
    let mut column = vec![1; b.rank(table.value)];
    column[0] = b.shape(table.value)[0];
    let all = Affine::of(b, scheme, &column)?;
    let [scales, zeros] = [all.scales, all.zeros].map(|all| b.take(all, ids, 0, OutOfRange::Fail));
    let steps = centred(b, [rows, zeros?], scheme.expressed)?;
    b.multiply(steps, scales?)
}

fn gather(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [params, indices] = op.operands()?;
    let batch_axes = batch_axes(b, indices, op.attributes.int("batch_dims").unwrap_or(0))?;
    nn::gather::gather(b, [params, indices], axis_of(op.int("axis")?, b.rank(params))?, batch_axes)
}

fn padded_suppression(b: &mut Builder, op: &Source, name: &str) -> Result<Vec<ValueId>> {
    let attributes = [("pad_to_max_output_size", Attribute::Bool(true))].into_iter().collect();
    tensorflow(name)?.on_tensors(b, &Source { attributes: &attributes, ..op.clone() })
}

/// Pads with what stands for zero.
fn pad(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (x, mut filled) = (stored_operand(op, 0)?, op.clone());
    let zero = b.like(x.value, x.zero());
    filled.inputs.push(Value::Tensor(zero));
    filled.input_types.push(Type::Unknown);
    Ok(tensorflow("PadV2")?.on_tensors(b, &filled)?[0])
}

/// Old files have the shape as an attribute, where `[0]` is that of a scalar.
fn reshape(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = op.input(0)?;
    if matches!(op.inputs.get(1), Some(Value::Tensor(sizes)) if b.rank(*sizes) == 1) {
        return Ok(tensorflow("Reshape")?.on_tensors(b, op)?[0]);
    }
    match op.attributes.ints("new_shape").unwrap_or_default()[..] {
        [0] if b.ty(x).count() == 1 => b.reshape(x, &[]),
        ref sizes => reshape_inferring(b, x, sizes),
    }
}

/// With `offset`, the ends count from the beginnings.
fn strided_slice(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let mut op = op.clone();
    if op.flag("offset") {
        op.inputs[2] = Value::Tensor(b.add(op.input(1)?, op.input(2)?)?);
    }
    slice::strided_slice(b, &op)
}
