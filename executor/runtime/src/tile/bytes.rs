//! Quantized arithmetic in few steps: whole conversions, and tables. Both change no result.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use opscope_ir::DType;
use opscope_kernels::quantized::{Dequantize, Quantize, Steps, Table};
use opscope_kernels::tiles::{Function, Memory, Operation, Output, Plain, Tiled, Traversal, Value};
use opscope_kernels::{Buffer, Isa, Pool};

use super::translate::{Carried, Source, Translator};
use crate::{Error, Instruction, Program, Result, strides};

/// A program of fewer registers is computed as fast as it is looked up.
const SHORTEST_TABLE: usize = 6;

/// A number that a step needs.
#[derive(Clone, Copy)]
enum Parameter {
    Known(f32),
    /// Every element of this operand.
    Operand(usize),
}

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

    /// Whether a value is the same at every index.
    fn is_uniform(&self, value: usize) -> bool {
        let mut found = Vec::new();
        for Value { operation, operands, .. } in &self.recipe.values[..=value] {
            found.push(match operation {
                Operation::Load(_, strides) => strides::extent(&self.recipe.shape, strides) == 1,
                Operation::FoldRows(_) | Operation::Accumulate(_) => false,
                _ => operands.iter().all(|&operand| found[operand]),
            });
        }
        found[value]
    }

    /// A value as `function(rest, parameter)` with a uniform parameter, or else as it is.
    fn split(&self, value: usize, function: Function) -> (usize, Option<usize>) {
        match self.operands_of(value, function) {
            Some(&[rest, parameter]) if self.is_uniform(parameter) => (rest, Some(parameter)),
            _ => (value, None),
        }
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
            (self.number(scale.value)?, self.split(steps.value, Function::Subtract));
        let zero = zero.map_or(Some(0.0), |zero| self.number(zero))?;
        let (stored, is_signed) =
            self.stored_bytes(self.operands_of(float, Function::FromI32)?[0])?;
        let dequantize = Dequantize { is_signed, zero, scale };
        let step: Plain = Arc::new(move |operands, result| {
            dequantize.run(Isa::best(), operands[0], cast_slice_mut(result))
        });
        let value = self.push_sized(Operation::Plain(step), vec![stored], size_of::<f32>());
        Some(Carried { value, dtype: DType::F32 })
    }

    /// A value as `round(float / scale + before) + after`, with those of the three that it has.
    fn rounding(&self, value: usize) -> Option<(usize, [Option<usize>; 3])> {
        let (rounded, after) = self.split(value, Function::Add);
        let unrounded = self.operands_of(rounded, Function::RoundNearestEven)?[0];
        let (quotient, before) = self.split(unrounded, Function::Add);
        let (float, scale) = self.split(quotient, Function::Divide);
        // A step has room for two operands besides the float.
        Some((float, [scale, before, after])).filter(|_| before.and(after).is_none())
    }

    /// Converts what `f32` carries to a byte, in one step with the rounding that leads to it.
    pub(super) fn quantized(&mut self, operand: Carried, dtype: DType) -> Carried {
        let (float, parameters) = match self.rounding(operand.value) {
            Some((float, parameters)) => (float, Some(parameters)),
            None => (operand.value, None),
        };
        let mut operands = vec![float];
        let mut parameter = |(value, identity): (Option<usize>, f32)| {
            let known = value.map_or(Some(identity), |value| self.number(value));
            operands.extend(value.filter(|_| known.is_none()));
            known.map_or(Parameter::Operand(operands.len() - 1), Parameter::Known)
        };
        let parameters = parameters.map(|[scale, before, after]| {
            [(scale, 1.0), (before, 0.0), (after, 0.0)].map(&mut parameter)
        });
        let step: Plain = Arc::new(move |operands, result| {
            let number = |parameter| match parameter {
                Parameter::Known(number) => number,
                Parameter::Operand(at) => cast_slice(operands[at])[0],
            };
            let steps = parameters.map(|parameters| parameters.map(number));
            let steps = steps.map(|[scale, before, after]| Steps { scale, before, after });
            let quantize = Quantize { steps, is_signed: dtype == DType::I8 };
            quantize.run(Isa::best(), cast_slice(operands[0]), result)
        });
        let stored = self.push_sized(Operation::Plain(step), operands, 1);
        self.widen(stored, dtype)
    }
}
