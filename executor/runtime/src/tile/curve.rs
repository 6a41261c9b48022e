//! Tells what function of one number a part of a program is by its values, so that every spelling counts.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use opscope_ir::DType;
use opscope_kernels::tiles::Function;

use super::real;
use crate::{Binary, Comparison, Instruction, Program, Register, Unary};

/// The most instructions that are followed for one value, which bounds the work for a program.
const MOST_VISITS: usize = 64;

/// The value of `result` where `argument` is `x`, if constants do the rest. Nothing is rounded.
pub(crate) fn sample(
    program: &Program,
    argument: Register,
    result: Register,
    x: f64,
) -> Option<f64> {
    Sampler { program, argument, x, visits: 0, is_smooth: true }.value(result)
}

struct Sampler<'a> {
    program: &'a Program,
    argument: Register,
    x: f64,
    visits: usize,
    /// Whether every instruction so far was analytic, and on `f32`.
    is_smooth: bool,
}

impl Sampler<'_> {
    fn value(&mut self, register: Register) -> Option<f64> {
        use {Binary::*, Unary::*};
        let (instruction, dtype) = self.program.instructions[register];
        self.visits += 1;
        if self.visits > MOST_VISITS || !(dtype.is_float() || dtype == DType::Bool) {
            return None;
        }
        self.is_smooth &= dtype == DType::F32;
        if register == self.argument {
            return Some(self.x);
        }
        self.is_smooth &= matches!(
            instruction,
            Instruction::Constant(_)
                | Instruction::Unary(Negate | Exp | Erf | Erfc | Tanh | Logistic, _)
                | Instruction::Binary(Add | Subtract | Multiply | Divide | Power, ..)
        );
        Some(match instruction {
            Instruction::Input(_) | Instruction::Reduce(..) => return None,
            Instruction::Constant(number) => number.to_f64(),
            Instruction::Convert(a) => self.value(a)?,
            Instruction::Unary(function, a) => real::unary(function)?(self.value(a)?),
            Instruction::Binary(function, a, b) => {
                real::binary(function)?(self.value(a)?, self.value(b)?)
            }
            Instruction::Select(test, yes, no) => {
                let chosen = if self.value(test)? == 0.0 { no } else { yes };
                self.value(chosen)?
            }
            Instruction::Compare(how, a, b) => {
                let (a, b) = (self.value(a)?, self.value(b)?);
                f64::from(match how {
                    Comparison::Equal => a == b,
                    Comparison::NotEqual => a != b,
                    Comparison::Less => a < b,
                    Comparison::LessOrEqual => a <= b,
                    Comparison::Greater => a > b,
                    Comparison::GreaterOrEqual => a >= b,
                })
            }
        })
    }
}

pub(crate) fn swish(x: f64) -> f64 {
    x / (1.0 + (-x).exp())
}

pub(crate) fn gelu(x: f64) -> f64 {
    x / 2.0 * libm::erfc(-x * FRAC_1_SQRT_2)
}

pub(crate) fn gelu_tanh(x: f64) -> f64 {
    x / 2.0 * (1.0 + (FRAC_2_PI.sqrt() * (x + 0.044715 * x.powi(3))).tanh())
}

/// Whether a register is swish or a form of GELU, and of which other register.
///
/// A short analytic formula that agrees with one of them across its range is that function.
pub(super) fn as_gated(program: &Program, result: Register) -> Option<(Function, Register)> {
    const SAMPLES: [f64; 12] =
        [-2.7, -1e6, -40.0, -5.0, -1.3, -0.2, 0.01, 0.7, 1.9, 3.8, 40.0, 1e6];
    const MOST_FACTORS: usize = 7;
    let forms = [
        (Function::Swish, swish as fn(f64) -> f64),
        (Function::Gelu, gelu),
        (Function::GeluTanh, gelu_tanh),
    ];
    // The argument is one of the factors of the result.
    let mut factors = smallvec::SmallVec::<[Register; MOST_FACTORS + 2]>::from_slice(&[result]);
    for index in 0..MOST_FACTORS {
        let &argument = factors.get(index)?;
        let fits = |form: fn(f64) -> f64| {
            SAMPLES.iter().all(|&x| {
                let mut sampler = Sampler { program, argument, x, visits: 0, is_smooth: true };
                let is_close = |y: f64| (y - form(x)).abs() <= 2e-7 * x.clamp(1.0, f64::MAX);
                sampler.value(result).is_some_and(is_close) && sampler.is_smooth
            })
        };
        if let Some(&(function, _)) = forms.iter().find(|(_, form)| index > 0 && fits(*form)) {
            return Some((function, argument));
        }
        if let Instruction::Binary(Binary::Multiply | Binary::Divide, a, b) =
            program.instructions[argument].0
        {
            factors.extend([a, b]);
        }
    }
    None
}
