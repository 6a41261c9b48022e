//! Turns a program's instructions into the values of a recipe.

use num_complex::Complex64;
use opscope_ir::{DType, Scalar};
use opscope_kernels::tiles::{
    Fold, Function, Memory, Operation, Output, Plain, Recipe, Traversal, Value,
};

use super::carrier::{Carrier, with_integer, with_real};
use super::{combiner, complex, curve, integer, plain, real};
use crate::{Binary, Comparison, Error, Instruction, Program, Reducer, Register, Result, Unary};

/// Where an input of a program is.
pub(crate) enum Source {
    /// With its strides.
    Memory(Memory, Vec<usize>),
    Number(Scalar),
}

/// A value of the recipe that holds elements of `dtype` in their [`Carrier`].
#[derive(Clone, Copy)]
pub(crate) struct Carried {
    pub(super) value: usize,
    pub(super) dtype: DType,
}

pub(crate) struct Translator {
    pub recipe: Recipe,
}

impl Translator {
    pub fn new(shape: &[usize], traversal: Traversal) -> Translator {
        let (values, outputs) = (Vec::new(), Vec::new());
        Translator { recipe: Recipe { shape: shape.to_vec(), traversal, values, outputs } }
    }

    /// Adds the instructions, and gives the program's outputs.
    pub fn program(&mut self, program: &Program, sources: &[Source]) -> Result<Vec<Carried>> {
        let count = program.instructions.len();
        let (mut is_needed, mut gated) = (vec![false; count], vec![None; count]);
        program.outputs.iter().for_each(|&output| is_needed[output] = true);
        for register in (0..count).rev() {
            gated[register] = curve::as_gated(program, register).filter(|_| is_needed[register]);
            match gated[register] {
                Some((_, argument)) => is_needed[argument] = true,
                None if is_needed[register] => {
                    program.instructions[register].0.operands().for_each(|at| is_needed[at] = true)
                }
                None => {}
            }
        }
        let mut registers: Vec<Carried> = Vec::new();
        for (register, &(instruction, dtype)) in program.instructions.iter().enumerate() {
            let at = |register: Register| registers[register];
            let carried = match (instruction, gated[register]) {
                _ if !is_needed[register] => Carried { value: usize::MAX, dtype },
                (_, Some((function, argument))) => self.apply(function, &[at(argument)], dtype),
                (Instruction::Binary(Binary::Divide, a, b), _)
                    if dtype == DType::F32 && is_softmax_total(program, b) =>
                {
                    let one = self.constant(1, dtype);
                    let reciprocal = self.apply(Function::Divide, &[one, at(b)], dtype);
                    self.apply(Function::Multiply, &[at(a), reciprocal], dtype)
                }
                (Instruction::Input(input), _) => self.load(&sources[input], dtype),
                (Instruction::Constant(number), _) => self.constant(number, dtype),
                (Instruction::Unary(function, a), _) => self.unary(function, at(a), dtype)?,
                (Instruction::Binary(function, a, b), _) => {
                    self.binary(function, [a, b].map(at), dtype)?
                }
                (Instruction::Compare(how, a, b), _) => self.compare(how, at(a), at(b))?,
                (Instruction::Select(test, yes, no), _) => self.select([test, yes, no].map(at)),
                (Instruction::Convert(a), _) => self.convert(at(a), dtype)?,
                (Instruction::Reduce(reducer, a), _) => {
                    self.reduce(reducer, at(a), Operation::FoldRows)?
                }
            };
            registers.push(carried);
        }
        Ok(program.outputs.iter().map(|&register| registers[register]).collect())
    }

    /// Makes a value the recipe's next output.
    pub fn store(&mut self, carried: Carried, strides: Vec<usize>) {
        let value = self.narrow(carried);
        self.recipe.outputs.push(Output { value, strides });
    }

    pub fn reduce(
        &mut self,
        reducer: Reducer,
        operand: Carried,
        how: fn(Fold) -> Operation,
    ) -> Result<Carried> {
        let (dtype, carrier) = (operand.dtype, Carrier::of(operand.dtype));
        let fold = match (reducer.on(dtype), carrier) {
            (Reducer::Sum, Carrier::F32) => Fold::Sum,
            (Reducer::Maximum, Carrier::F32) => Fold::Maximum,
            (Reducer::Minimum, Carrier::F32) => Fold::Minimum,
            (reducer, _) => Fold::Plain {
                identity: Carrier::bits(reducer.identity(dtype), dtype),
                combine: combiner(reducer, carrier.dtype())?,
            },
        };
        let total = self.push(how(fold), &[operand], dtype);
        Ok(self.fit(total))
    }

    pub fn constant(&mut self, number: impl Into<Scalar>, dtype: DType) -> Carried {
        self.push(Operation::Constant(Carrier::bits(number.into(), dtype)), &[], dtype)
    }

    pub(super) fn push_sized(
        &mut self,
        operation: Operation,
        operands: Vec<usize>,
        size: usize,
    ) -> usize {
        self.recipe.values.push(Value { operation, operands, size });
        self.recipe.values.len() - 1
    }

    pub(super) fn push(
        &mut self,
        operation: Operation,
        operands: &[Carried],
        dtype: DType,
    ) -> Carried {
        let operands = operands.iter().map(|operand| operand.value).collect();
        Carried { value: self.push_sized(operation, operands, Carrier::of(dtype).size()), dtype }
    }

    pub(super) fn apply(
        &mut self,
        function: Function,
        operands: &[Carried],
        dtype: DType,
    ) -> Carried {
        self.push(Operation::Apply(function), operands, dtype)
    }

    pub(super) fn load(&mut self, source: &Source, dtype: DType) -> Carried {
        match source {
            Source::Number(number) => self.constant(*number, dtype),
            Source::Memory(memory, strides) => {
                let load = Operation::Load(*memory, strides.clone());
                let stored = self.push_sized(load, Vec::new(), dtype.size());
                self.widen(stored, dtype)
            }
        }
    }

    fn unary(&mut self, function: Unary, a: Carried, dtype: DType) -> Result<Carried> {
        let carrier = Carrier::of(a.dtype);
        let plain = match (function, carrier) {
            (Unary::Real, Carrier::F32 | Carrier::F64) => return Ok(a),
            (Unary::Imag, Carrier::F32 | Carrier::F64) => return Ok(self.constant(0, dtype)),
            (Unary::IsFinite, _) => {
                let size = self.unary(
                    Unary::Abs,
                    Carried { dtype: carrier.dtype(), ..a },
                    carrier.dtype(),
                )?;
                let infinity = self.constant(f64::INFINITY, carrier.dtype());
                return self.compare(Comparison::Less, size, infinity);
            }
            (Unary::Abs | Unary::Real | Unary::Imag, Carrier::C128) => {
                let part = plain::unary(move |z: Complex64| match function {
                    Unary::Real => z.re,
                    Unary::Imag => z.im,
                    _ => z.norm(),
                });
                let part = self.push(Operation::Plain(part), &[a], DType::F64);
                return self.convert(part, dtype);
            }
            (_, Carrier::F32) => {
                real::unary(function).map(|f| plain::unary(move |x: f32| f(x.into()) as f32))
            }
            (_, Carrier::F64) => real::unary(function).map(plain::unary),
            (_, Carrier::C128) => complex::unary(function).map(plain::unary),
            _ => with_integer!(carrier, T => integer::unary::<T>(function, dtype.bits())),
        };
        let operation = choose(vectorised_unary(function, carrier), plain, &function, a.dtype)?;
        let loose = self.push(operation, &[a], dtype);
        Ok(self.fit(loose))
    }

    fn binary(
        &mut self,
        function: Binary,
        operands: [Carried; 2],
        dtype: DType,
    ) -> Result<Carried> {
        let (from, carrier) = (operands[0].dtype, Carrier::of(operands[0].dtype));
        let function =
            if (function, from) == (Binary::Add, DType::Bool) { Binary::Or } else { function };
        if (function, carrier) == (Binary::Power, Carrier::F32)
            && let Some(power) = self.small_power(operands)
        {
            return Ok(self.fit(power));
        }
        if (function, dtype) == (Binary::Multiply, DType::F32)
            && let Some(real) = self.dequantized(operands)
        {
            return Ok(real);
        }
        if let Some(bounded) = self.bounded(function, operands) {
            return Ok(bounded);
        }
        let plain = match (function, carrier) {
            (Binary::Complex, Carrier::F32) => {
                Some(plain::binary(|a: f32, b| Complex64::new(a.into(), b.into())))
            }
            (Binary::Complex, _) => Some(plain::binary(Complex64::new)),
            (Binary::NextAfter, Carrier::F32) => Some(plain::binary(move |a: f32, b| {
                real::next_after(from, a.into(), b.into()) as f32
            })),
            (Binary::NextAfter, _) => Some(plain::binary(move |a, b| real::next_after(from, a, b))),
            (_, Carrier::F32) => real::binary(function)
                .map(|f| plain::binary(move |a: f32, b| f(a.into(), b.into()) as f32)),
            (Binary::Add, Carrier::F64) => Some(plain::binary(|a: f64, b| a + b)),
            (Binary::Multiply, Carrier::F64) => Some(plain::binary(|a: f64, b| a * b)),
            (_, Carrier::F64) => real::binary(function).map(plain::binary),
            (_, Carrier::C128) => complex::binary(function).map(plain::binary),
            _ => with_integer!(carrier, T => integer::binary::<T>(function, dtype.bits())),
        };
        let operation = choose(vectorised_binary(function, carrier), plain, &function, from)?;
        let loose = self.push(operation, &operands, dtype);
        let is_exact = matches!(
            function,
            Binary::Maximum | Binary::Minimum | Binary::And | Binary::Or | Binary::Xor
        );
        Ok(if is_exact { loose } else { self.fit(loose) })
    }

    /// A maximum or minimum with an ordinary constant, which needs no care for its special values.
    fn bounded(&mut self, function: Binary, [a, b]: [Carried; 2]) -> Option<Carried> {
        let function = match (function, Carrier::of(a.dtype)) {
            (Binary::Maximum, Carrier::F32) => Function::AtLeast,
            (Binary::Minimum, Carrier::F32) => Function::AtMost,
            _ => return None,
        };
        let is_bound = |[_, bound]: &[Carried; 2]| {
            matches!(self.recipe.values[bound.value].operation, Operation::Constant(bits)
                if !f32::from_bits(bits as u32).is_nan() && bits as u32 != (-0f32).to_bits())
        };
        let operands = [[a, b], [b, a]].into_iter().find(is_bound)?;
        Some(self.apply(function, &operands, a.dtype))
    }

    /// A constant power that a few multiplications give within 3 ULP.
    fn small_power(&mut self, [base, exponent]: [Carried; 2]) -> Option<Carried> {
        let Operation::Constant(bits) = self.recipe.values[exponent.value].operation else {
            return None;
        };
        let mut times = |a, b| self.apply(Function::Multiply, &[a, b], base.dtype);
        Some(match f32::from_bits(bits as u32) {
            1.0 => base,
            2.0 => times(base, base),
            3.0 => {
                let square = times(base, base);
                times(square, base)
            }
            -1.0 => {
                let one = self.constant(1, base.dtype);
                self.apply(Function::Divide, &[one, base], base.dtype)
            }
            _ => return None,
        })
    }

    pub(super) fn compare(&mut self, how: Comparison, a: Carried, b: Carried) -> Result<Carried> {
        let (function, operands) = match how {
            Comparison::Equal => (Function::Equal, [a, b]),
            Comparison::NotEqual => (Function::NotEqual, [a, b]),
            Comparison::Less => (Function::Less, [a, b]),
            Comparison::LessOrEqual => (Function::LessOrEqual, [a, b]),
            Comparison::Greater => (Function::Less, [b, a]),
            Comparison::GreaterOrEqual => (Function::LessOrEqual, [b, a]),
        };
        let carrier = Carrier::of(a.dtype);
        let plain = match carrier {
            Carrier::C128 => Some(plain::compare(how, complex::order)),
            _ => with_real!(carrier, T => Some(plain::compare(how, std::convert::identity::<T>))),
        };
        let operation =
            choose((carrier == Carrier::F32).then_some(function), plain, &how, a.dtype)?;
        Ok(self.push(operation, &operands, DType::Bool))
    }

    fn select(&mut self, operands: [Carried; 3]) -> Carried {
        let dtype = operands[1].dtype;
        let operation = match Carrier::of(dtype).size() {
            4 => Operation::Apply(Function::Select),
            8 => Operation::Plain(plain::select::<u64>()),
            _ => Operation::Plain(plain::select::<[u64; 2]>()),
        };
        self.push(operation, &operands, dtype)
    }
}

/// Whether a register is `sum(exp(x - max(x)))`, whose reciprocal cannot overflow.
fn is_softmax_total(program: &Program, register: Register) -> bool {
    let at = |register: Register| program.instructions[register].0;
    matches!(at(register), Instruction::Reduce(Reducer::Sum, terms)
        if matches!(at(terms), Instruction::Unary(Unary::Exp, shifted)
            if matches!(at(shifted), Instruction::Binary(Binary::Subtract, x, greatest)
                if at(greatest) == Instruction::Reduce(Reducer::Maximum, x))))
}

fn choose(
    vectorised: Option<Function>,
    plain: Option<Plain>,
    name: &dyn std::fmt::Debug,
    dtype: DType,
) -> Result<Operation> {
    let operation = vectorised.map(Operation::Apply).or(plain.map(Operation::Plain));
    operation.ok_or_else(|| Error::invalid(format!("{name:?} is not defined on {dtype}")))
}

fn vectorised_unary(function: Unary, carrier: Carrier) -> Option<Function> {
    macro_rules! same_names {
        ($($name:ident)*) => {
            match (function, carrier) {
                $((Unary::$name, Carrier::F32) => Some(Function::$name),)*
                _ => None,
            }
        };
    }
    same_names!(Abs Negate Sign Floor Ceil RoundNearestEven RoundAwayFromZero Sqrt Rsqrt Exp Expm1 Log
        Log1p Logistic Tanh Erf Erfc)
}

fn vectorised_binary(function: Binary, carrier: Carrier) -> Option<Function> {
    use Carrier::{F32, I32, U32};
    Some(match (function, carrier) {
        (Binary::Add, F32) => Function::Add,
        (Binary::Subtract, F32) => Function::Subtract,
        (Binary::Multiply, F32) => Function::Multiply,
        (Binary::Divide, F32) => Function::Divide,
        (Binary::Maximum, F32) => Function::Maximum,
        (Binary::Minimum, F32) => Function::Minimum,
        (Binary::Add, I32 | U32) => Function::AddI32,
        (Binary::Subtract, I32 | U32) => Function::SubtractI32,
        (Binary::Multiply, I32 | U32) => Function::MultiplyI32,
        (Binary::Maximum, I32) => Function::MaximumI32,
        (Binary::Minimum, I32) => Function::MinimumI32,
        (Binary::And, I32 | U32) => Function::AndI32,
        (Binary::Or, I32 | U32) => Function::OrI32,
        (Binary::Xor, I32 | U32) => Function::XorI32,
        _ => return None,
    })
}
