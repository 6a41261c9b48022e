//! Quantized types. As the specification has it, an op on them dequantizes its operands, computes
//! in the expressed type, and quantizes its result.

use opscope_ir::DType;
use opscope_runtime::{Builder, Result, Unary, ValueId};

use crate::nn::quantization::{dequantize, stored_as};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    ("convert", One(convert)),
    ("uniform_dequantize", One(convert)),
    ("uniform_quantize", One(convert)),
];

fn convert(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [mut operand] = real_operands(b, op)?;
    if b.dtype(operand).is_complex() && !real_result_dtype(op)?.is_complex() {
        operand = b.unary(Unary::Real, operand)?;
    }
    stored_result(b, op, operand)
}

/// An operand as the numbers that it stands for.
pub(super) fn real_input(b: &mut Builder, op: &Source, index: usize) -> Result<ValueId> {
    let stored = op.input(index)?;
    let quantization = op.input_types.get(index).and_then(|ty| ty.quantization());
    quantization.map_or(Ok(stored), |quantization| dequantize(b, stored, quantization))
}

/// The operands of an op that takes exactly `N`, as the numbers that they stand for.
pub(super) fn real_operands<const N: usize>(b: &mut Builder, op: &Source) -> Result<[ValueId; N]> {
    let mut operands = op.operands()?;
    for (index, operand) in operands.iter_mut().enumerate() {
        *operand = real_input(b, op, index)?;
    }
    Ok(operands)
}

pub(super) fn real_result_dtype(op: &Source) -> Result<DType> {
    op.result_type(0).quantization().map_or_else(|| op.result_dtype(0), |to| Ok(to.expressed))
}

/// Converts or quantizes numbers to the op's result type.
pub(super) fn stored_result(b: &mut Builder, op: &Source, real: ValueId) -> Result<ValueId> {
    let Some(quantization) = op.result_type(0).quantization() else {
        return op.result_type(0).dtype().map_or(Ok(real), |dtype| b.convert(real, dtype));
    };
    stored_as(b, real, Some(quantization))
}
