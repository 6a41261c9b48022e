//! Between stored integers and the real numbers that they stand for.

use opscope_ir::{DType, Quantization, Type};
use opscope_runtime::{Builder, Error, Result, ValueId, ensure};

use super::activation::fused_activation;
use crate::nn::mark_slow;
use crate::nn::quantization::{Stored, dequantize, stored_as};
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
    // The range that calibration found, in the converter's text.
    ("quantfork.stats", One(|_, op| op.input(0))),
];

pub(super) fn stored_operand<'a>(op: &'a Source, index: usize) -> Result<Stored<'a>> {
    let scheme = op.input_types.get(index).and_then(Type::quantization);
    if let Some(Quantization { scales, zero_points, blocks: None, .. }) = scheme {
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

/// Lowers an op by a rule for real numbers, and applies its fused activation.
pub(super) fn on_reals(
    b: &mut Builder,
    op: &Source,
    rule: impl FnOnce(&mut Builder, &Source) -> Result<ValueId>,
) -> Result<ValueId> {
    let inputs = (0..op.inputs.len()).map(|index| real_operand(b, op, index).map(Value::Tensor));
    let real = Source { inputs: inputs.collect::<Result<_>>()?, ..op.clone() };
    let result = rule(b, &real)?;
    finish(b, op, result)
}

/// Rows for rules that go through [`on_reals`].
macro_rules! real_ops {
    ($($name:literal => $rule:expr,)*) => {
        &[$(($name, crate::table::Rule::One(|b, op| super::quantized::on_reals(b, op, $rule)))),*]
    };
}
pub(super) use real_ops;

/// An op that computes on floats is hybrid. It reads weights of unsigned bytes as symmetric signed
/// ones, which is what the first converters wrote under that type.
pub(super) fn with_signed_weights<'m>(b: &mut Builder, op: &Source<'m>) -> Result<Source<'m>> {
    let mut op = op.clone();
    let is_hybrid =
        op.result_type(0).dtype() == Some(DType::F32) && stored_operand(&op, 0)?.scheme.is_none();
    for (input, ty) in op.inputs.iter_mut().zip(&mut op.input_types).filter(|_| is_hybrid) {
        if let Some(scheme) = ty
            .quantization()
            .filter(|scheme| scheme.storage == DType::U8 && scheme.blocks.is_none())
        {
            let zero_points = vec![0; scheme.scales.len()];
            let signed =
                Quantization { storage: DType::I8, range: None, zero_points, ..scheme.clone() };
            *input = Value::Tensor(b.bitcast(input.tensor()?, DType::I8)?);
            *ty = Type::tensor(None, Type::Quantized(signed.into()));
        }
    }
    Ok(op)
}

/// The op with its weights as the rules take them. Blocks are dequantized, and a plan packs those of
/// a product as they were.
pub(super) fn with_weights<'m>(b: &mut Builder, op: &Source<'m>) -> Result<Source<'m>> {
    let mut op = with_signed_weights(b, op)?;
    for (input, ty) in op.inputs.iter_mut().zip(&mut op.input_types) {
        if let Some(scheme) = ty.quantization().filter(|scheme| scheme.blocks.is_some()) {
            mark_slow(b);
            b.origin_mut(b.origin()).unpacks_weights = true;
            *input = Value::Tensor(dequantize(b, input.tensor()?, scheme)?);
            *ty = Type::Unknown;
        }
    }
    Ok(op)
}
