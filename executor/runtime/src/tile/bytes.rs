//! Quantized arithmetic in few steps: whole conversions, and tables. Both change no result.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use opscope_ir::DType;
use opscope_kernels::quantized::{Dequantize, Quantize, Steps, Table};
use opscope_kernels::tiles::{Function, Memory, Operation, Output, Plain, Tiled, Traversal};
use opscope_kernels::{Buffer, Isa, Pool};

use super::translate::{Carried, Source, Translator};
use crate::{Error, Instruction, Program, Result};

/// A program of fewer registers is computed as fast as it is looked up.
const SHORTEST_TABLE: usize = 6;

pub(crate) fn is_byte(dtype: DType) -> bool {
    matches!(dtype, DType::I8 | DType::U8)
}

/// Whether a program makes one byte of another, and is worth a table.
pub(crate) fn is_table(program: &Program) -> bool {
    let is_fit = |&(instruction, dtype): &(Instruction, DType)| {
        !matches!(instruction, Instruction::Input(_)) || is_byte(dtype)
    };
    program.instructions.len() >= SHORTEST_TABLE
        && (program.outputs.len(), program.row_axes, program.input_count()) == (1, 0, 1)
        && program.output_types().all(is_byte)
        && program.instructions.iter().all(is_fit)
}

/// Runs such a program on every byte.
pub(crate) fn table(program: &Program, pool: &Pool) -> Result<Table> {
    let mut translator = Translator::new(&[256], Traversal::Free);
    let result = translator.program(program, &[Source::Memory(Memory::Input(0), vec![1])])?[0];
    translator.store(result, vec![1]);
    let tiled = Tiled::new(Isa::best(), &super::pruned(&translator.recipe));
    let scratch = Buffer::zeroed(tiled.scratch_bytes() * pool.threads());
    let mut scratch = scratch.map_err(|error| Error::invalid(error.to_string()))?;
    let (bytes, mut entries) = (Vec::from_iter(0..=u8::MAX), [0; 256]);
    tiled.run(pool, &[&bytes], &mut [&mut entries], &mut scratch);
    Ok(Table::new(Isa::best(), entries))
}

impl Translator {
    /// Makes the entries of some bytes the recipe's next output.
    pub fn store_entries(&mut self, table: Table, bytes: &Source, strides: Vec<usize>) {
        let bytes = self.load(bytes, DType::U8);
        let bytes = self.narrow(bytes);
        let look_up: Plain = Arc::new(move |operands, result| {
            result.copy_from_slice(operands[0]);
            table.apply(result);
        });
        let value = self.push_sized(Operation::Plain(look_up), vec![bytes], 1);
        self.recipe.outputs.push(Output { value, strides });
    }

    /// The operands of a value that is this function's.
    fn operands_of(&self, value: usize, function: Function) -> Option<&[usize]> {
        let value = &self.recipe.values[value];
        matches!(value.operation, Operation::Apply(applied) if applied == function)
            .then_some(&value.operands)
    }

    fn number(&self, value: usize) -> Option<f32> {
        match self.recipe.values[value].operation {
            Operation::Constant(bits) => Some(f32::from_bits(bits as u32)),
            _ => None,
        }
    }

    /// A value as `function(rest, number)`, in which the number may be the function's `identity`.
    fn split(&self, value: usize, function: Function, identity: f32) -> (usize, f32) {
        let operands = self.operands_of(value, function);
        let found = operands.and_then(|operands| Some((operands[0], self.number(operands[1])?)));
        found.unwrap_or((value, identity))
    }

    /// The stored bytes that a value carries, and whether they are signed.
    pub(super) fn stored_bytes(&self, value: usize) -> Option<(usize, bool)> {
        let widened = |function| self.operands_of(value, function).map(|operands| operands[0]);
        let signed = widened(Function::I32FromI8).map(|stored| (stored, true));
        signed.or_else(|| Some((widened(Function::I32FromU8)?, false)))
    }

    /// A product of `f32` in one step, if it is `(byte - zero) * scale`.
    pub(super) fn dequantized(&mut self, [steps, scale]: [Carried; 2]) -> Option<Carried> {
        let (scale, (float, zero)) =
            (self.number(scale.value)?, self.split(steps.value, Function::Subtract, 0.0));
        let (stored, is_signed) =
            self.stored_bytes(self.operands_of(float, Function::FromI32)?[0])?;
        let dequantize = Dequantize { is_signed, zero, scale };
        let step: Plain = Arc::new(move |operands, result| {
            dequantize.run(Isa::best(), operands[0], cast_slice_mut(result))
        });
        let value = self.push_sized(Operation::Plain(step), vec![stored], size_of::<f32>());
        Some(Carried { value, dtype: DType::F32 })
    }

    /// Converts what `f32` carries to a byte, in one step with the rounding that leads to it.
    pub(super) fn quantized(&mut self, operand: Carried, dtype: DType) -> Carried {
        let (rounded, after) = self.split(operand.value, Function::Add, 0.0);
        let (float, steps) = match self.operands_of(rounded, Function::RoundNearestEven) {
            Some(unrounded) => {
                let (quotient, before) = self.split(unrounded[0], Function::Add, 0.0);
                let (float, scale) = self.split(quotient, Function::Divide, 1.0);
                (float, Some(Steps { scale, before, after }))
            }
            None => (operand.value, None),
        };
        let quantize = Quantize { steps, is_signed: dtype == DType::I8 };
        let step: Plain = Arc::new(move |operands, result| {
            quantize.run(Isa::best(), cast_slice(operands[0]), result)
        });
        let stored = self.push_sized(Operation::Plain(step), vec![float], 1);
        self.widen(stored, dtype)
    }
}
