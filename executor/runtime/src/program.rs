//! An elementwise computation, as a list of instructions that each define one register.

use opscope_ir::{DType, Scalar, TensorType, element_count};

use crate::ops::Work;
use crate::{Binary, Comparison, Reducer, Result, Unary, ensure};

/// The index of the instruction that defines it.
pub type Register = usize;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Instruction {
    Input(usize),
    Constant(Scalar),
    Unary(Unary, Register),
    Binary(Binary, Register, Register),
    /// Strings compare equal or unequal by their handles.
    Compare(Comparison, Register, Register),
    /// Predicate, value if true, value if false.
    Select(Register, Register, Register),
    /// To the register's own type, as [`Scalar::to_bits`] does.
    Convert(Register),
    /// Gives each element the reduction of its whole row; see [`Program::row_axes`].
    Reduce(Reducer, Register),
}

impl Instruction {
    /// The same instruction on other registers.
    pub(crate) fn renamed(self, mut rename: impl FnMut(Register) -> Register) -> Instruction {
        use Instruction::*;
        match self {
            Input(_) | Constant(_) => self,
            Unary(function, a) => Unary(function, rename(a)),
            Binary(function, a, b) => Binary(function, rename(a), rename(b)),
            Compare(how, a, b) => Compare(how, rename(a), rename(b)),
            Select(test, yes, no) => Select(rename(test), rename(yes), rename(no)),
            Convert(a) => Convert(rename(a)),
            Reduce(reducer, a) => Reduce(reducer, rename(a)),
        }
    }

    /// The functions that XLA's `HloCostAnalysis` counts apart, and those that XLA makes from them.
    fn is_transcendental(self) -> bool {
        use Unary::*;
        match self {
            Instruction::Unary(function, _) => match function {
                Sqrt | Rsqrt | Cbrt | Exp | Expm1 | Log | Log1p | Logistic | Tanh | Sin | Cos
                | Tan | Asin | Acos | Atan | Sinh | Cosh | Asinh | Acosh | Atanh | Erf | Erfc
                | ErfInv | Lgamma | Digamma => true,
                Abs | Negate | Sign | Not | PopulationCount | CountLeadingZeros | Floor | Ceil
                | RoundNearestEven | RoundAwayFromZero | IsFinite | Real | Imag => false,
            },
            Instruction::Binary(function, ..) => matches!(function, Binary::Power | Binary::Atan2),
            _ => false,
        }
    }

    pub(crate) fn operands(self) -> impl Iterator<Item = Register> {
        let mut operands = smallvec::SmallVec::<[Register; 3]>::new();
        self.renamed(|register| {
            operands.push(register);
            register
        });
        operands.into_iter()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Program {
    /// Each with the type of its result.
    pub instructions: Vec<(Instruction, DType)>,
    pub outputs: Vec<Register>,
    /// The last axes, which make a row. Zero unless an instruction reduces.
    pub row_axes: usize,
}

impl Program {
    /// One instruction on inputs of the given types, which are registers 0, 1, ...
    pub(crate) fn single(inputs: &[DType], instruction: Instruction, result: DType) -> Program {
        let loads = inputs.iter().enumerate().map(|(i, &dtype)| (Instruction::Input(i), dtype));
        let instructions = loads.chain([(instruction, result)]).collect();
        Program { instructions, outputs: vec![inputs.len()], row_axes: 0 }
    }

    /// Gives its one input unchanged.
    pub(crate) fn identity(dtype: DType) -> Program {
        Program {
            instructions: vec![(Instruction::Input(0), dtype)],
            outputs: vec![0],
            row_axes: 0,
        }
    }

    /// The instruction that gives the first output.
    pub fn root(&self) -> Instruction {
        self.instructions[self.outputs[0]].0
    }

    pub(crate) fn output_types(&self) -> impl Iterator<Item = DType> + '_ {
        self.outputs.iter().map(|&register| self.instructions[register].1)
    }

    pub(crate) fn push(&mut self, instruction: Instruction, dtype: DType) -> Register {
        self.instructions.push((instruction, dtype));
        self.instructions.len() - 1
    }

    pub(crate) fn input_count(&self) -> usize {
        let input = |(instruction, _): &(Instruction, DType)| match instruction {
            Instruction::Input(input) => input + 1,
            _ => 0,
        };
        self.instructions.iter().map(input).max().unwrap_or(0)
    }

    /// Checks that the inputs have one shape, and each instruction earlier operands of the right types.
    pub(crate) fn verify(&self, inputs: &[&TensorType]) -> Result<()> {
        use Instruction::*;
        let fits = |ty: &&TensorType| ty.shape == inputs[0].shape && self.row_axes <= ty.rank();
        ensure!(inputs.iter().all(fits), "the shapes of the inputs do not fit the program");
        let ty = |register: Register| self.instructions[register].1;
        for (register, &(instruction, dtype)) in self.instructions.iter().enumerate() {
            ensure!(instruction.operands().all(|at| at < register), "r{register} uses a later one");
            let wanted = match instruction {
                Input(input) => inputs.get(input).map(|input| input.dtype),
                Constant(_) | Convert(_) => Some(dtype),
                Unary(function, a) => function.result_type(ty(a)),
                Binary(function, a, b) => function.result_type(ty(a)).filter(|_| ty(a) == ty(b)),
                Compare(_, a, b) => (ty(a) == ty(b)).then_some(DType::Bool),
                Select(test, a, b) => (ty(test) == DType::Bool && ty(a) == ty(b)).then(|| ty(a)),
                Reduce(reducer, a) => {
                    reducer.binary().result_type(ty(a)).filter(|_| self.row_axes > 0)
                }
            };
            ensure!(wanted == Some(dtype), "r{register} is ill typed");
        }
        Ok(())
    }

    /// The same, for a program that changes its input 0 where it lies.
    pub(crate) fn verify_as_tail(
        &self,
        changed: &TensorType,
        others: &[&TensorType],
    ) -> Result<()> {
        self.verify(&[&[changed], others].concat())?;
        ensure!(self.output_types().eq([changed.dtype]), "a tail gives one {}", changed.dtype);
        Ok(())
    }

    /// The arithmetic on inputs of `shape`. Every function is one FLOP for each element, however hard
    /// it is, and what is computed once for a whole row is none.
    pub(crate) fn work(&self, shape: &[usize]) -> Work {
        let rows = &shape[..shape.len().saturating_sub(self.row_axes)];
        let [elements, rows] = [shape, rows].map(|shape| element_count(shape) as u64);
        // For each register: whether it varies along a row, and how many values it takes.
        let (mut registers, mut total) = (Vec::<(bool, u64)>::new(), Work::NONE);
        for &(instruction, _) in &self.instructions {
            let operands = instruction.operands().map(|register| registers[register]);
            let (varies, count) = operands.max().unwrap_or_default();
            let flops = if varies { elements } else { 0 };
            let transcendentals = if instruction.is_transcendental() { count } else { 0 };
            total = total + Work { macs: 0, flops, transcendentals };
            registers.push(match instruction {
                Instruction::Input(_) => (true, elements),
                Instruction::Reduce(..) => (false, rows),
                _ => (varies, count),
            });
        }
        total
    }
}
