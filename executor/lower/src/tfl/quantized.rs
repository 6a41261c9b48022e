//! Between stored integers and the real numbers that they stand for.

use opscope_ir::{Quantization, Type};
use opscope_runtime::{Builder, Error, Result, ValueId, ensure};

use super::activation::fused_activation;
use crate::nn::quantization::{Stored, stored_as};
use crate::nn::weighted::Weighted;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::One;
use crate::value::Value;

pub(super) const OPS: Family = &[
    // The readers make sparse constants dense.
    ("densify", One(|_, op| op.input(0))),
    ("dequantize", One(convert)),
    ("quantize", One(convert)),
];

pub(super) fn stored_operand<'a>(op: &'a Source, index: usize) -> Result<Stored<'a>> {
    let scheme = op.input_types.get(index).and_then(Type::quantization);
    if let Some(Quantization { scales, zero_points, .. }) = scheme {
        ensure!(
            !scales.is_empty() && scales.len() == zero_points.len(),
            "operand {index} has no scale"
        );
    }
    Ok(Stored { value: op.input(index)?, scheme })
}

/// An operand that may be left out, or be empty.
pub(super) fn optional_operand<'a>(
    b: &Builder,
    op: &'a Source,
    index: usize,
) -> Result<Option<Stored<'a>>> {
    match op.inputs.get(index) {
        None | Some(Value::Token) => Ok(None),
        Some(_) => {
            Ok(Some(stored_operand(op, index)?).filter(|operand| b.ty(operand.value).count() > 0))
        }
    }
}

pub(super) fn real_operand(b: &mut Builder, op: &Source, index: usize) -> Result<ValueId> {
    stored_operand(op, index)?.real(b)
}

/// Applies the op's fused activation, and stores its result.
pub(super) fn finish(b: &mut Builder, op: &Source, real: ValueId) -> Result<ValueId> {
    let activated = fused_activation(op)?.apply(b, real)?;
    stored_as(b, activated, op.result_type(0).quantization())
}

/// An operand as the op's result stores its elements.
pub(super) fn like_result(b: &mut Builder, op: &Source, operand: Stored) -> Result<ValueId> {
    if operand.scheme == op.result_type(0).quantization() {
        return Ok(operand.value);
    }
    let real = operand.real(b)?;
    let stored = stored_as(b, real, op.result_type(0).quantization())?;
    op.result_type(0).dtype().map_or(Ok(stored), |dtype| b.convert(stored, dtype))
}

fn convert(b: &mut Builder, op: &Source) -> Result<ValueId> {
    b.origin_mut(b.origin()).unpacks_weights = true;
    let operand = stored_operand(op, 0)?;
    if operand.scheme.is_none() && b.dtype(operand.value).is_integer() {
        return Err(Error::invalid("its operand is of integers without a scale"));
    }
    match (operand.scheme, op.result_type(0).quantization()) {
        (None, None) => b.convert(operand.value, op.result_dtype(0)?),
        _ => like_result(b, op, operand),
    }
}

/// From the op's operands with these indices.
pub(super) fn weighted_operands<'a>(
    b: &Builder,
    op: &'a Source,
    [input, filter, bias]: [usize; 3],
) -> Result<Weighted<'a>> {
    Ok(Weighted {
        input: stored_operand(op, input)?,
        filter: stored_operand(op, filter)?,
        bias: optional_operand(b, op, bias)?,
        activation: fused_activation(op)?,
        result: op.result_type(0).quantization(),
        is_asymmetric: op.flag("asymmetric_quantize_inputs"),
    })
}
