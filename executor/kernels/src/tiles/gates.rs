//! Activations that multiply a number by a gate between zero and one: swish, and both forms of GELU.
//!
//! They follow most products of their networks. Each is one long chain of dependent instructions, so
//! several vectors take every step together. The polynomials are minimax fits, highest power first.
#![allow(clippy::needless_range_loop, reason = "constant indices keep the vectors in registers")]

use std::f32::consts::{LN_2, LOG2_E};

use super::math::ROUNDER;
use super::step::Call;
use crate::simd::{Floats, Ints, Simd};

const TOGETHER: usize = 4;

/// Evaluates an expression of an index for each of `N` vectors.
macro_rules! each {
    ($simd:ident, $at:ident => $value:expr) => {{
        let mut values = [$simd.splat(0.0); N];
        for $at in 0..N {
            values[$at] = $value;
        }
        values
    }};
}

#[derive(Clone, Copy)]
pub(super) enum Gate {
    Logistic,
    /// The distribution function whose tail has this binary logarithm.
    Symmetric(&'static [f32; 9]),
}

pub(super) const NORMAL: Gate = Gate::Symmetric(&[
    -2.2048607e-06,
    3.2180396e-05,
    -0.00015383423,
    -0.0002100706,
    0.007151719,
    -0.052551918,
    -0.45919147,
    -1.1511071,
    -0.99999994,
]);

pub(super) const NORMAL_BY_TANH: Gate = Gate::Symmetric(&[
    -2.4759685e-05,
    0.0004132867,
    -0.002276399,
    0.003297901,
    0.0045156344,
    -0.049902413,
    -0.4595971,
    -1.1510715,
    -1.0000005,
]);

/// `2^x`, for `x` within a half of zero.
const POWER_OF_TWO: [f32; 6] =
    [0.0013276488, 0.009675547, 0.05550713, 0.2402212, 0.69314694, 1.0000001];

impl Gate {
    /// # Safety
    /// The call's first operand and its result must hold dense `f32`, apart or in the same places.
    #[inline(always)]
    pub unsafe fn run<S: Simd>(self, simd: S, call: &Call) {
        const N: usize = TOGETHER;
        for row in 0..call.rows {
            let (from, to) = (call.operands[0].at::<f32>(row, 0), call.result.at::<f32>(row, 0));
            let whole = call.columns - call.columns % (N * S::LANES);
            // SAFETY: parts of one row of each.
            unsafe {
                for first in (0..whole).step_by(N * S::LANES) {
                    let x = each!(simd, at => simd.read(from.add(first + at * S::LANES)));
                    let y = self.of(simd, x);
                    for at in 0..N {
                        simd.write(to.add(first + at * S::LANES), y[at]);
                    }
                }
                for first in (whole..call.columns).step_by(S::LANES) {
                    let count = S::LANES.min(call.columns - first);
                    let [y] = self.of(simd, [simd.read_first(from.add(first), count)]);
                    simd.write_first(to.add(first), count, y);
                }
            }
        }
    }

    #[inline(always)]
    fn of<S: Simd, const N: usize>(self, simd: S, x: [S::F32; N]) -> [S::F32; N] {
        match self {
            Gate::Logistic => swish(simd, x),
            Gate::Symmetric(log_of_tail) => gelu(simd, x, log_of_tail),
        }
    }
}

#[inline(always)]
fn polynomial<S: Simd, const N: usize>(simd: S, x: [S::F32; N], terms: &[f32]) -> [S::F32; N] {
    let mut sum = [simd.splat(terms[0]); N];
    for &term in &terms[1..] {
        // Left to itself, the compiler finishes one vector before it starts the next.
        sum = each!(simd, at => sum[at].mul_add(x[at], simd.splat(term)).settled());
    }
    sum
}

/// `x / (1 + exp(-x))`.
#[inline(always)]
fn swish<S: Simd, const N: usize>(simd: S, x: [S::F32; N]) -> [S::F32; N] {
    // At these bounds the biased exponent is that of infinity, and that of zero.
    let [low, high, rounder] = [-128.0 * LN_2, 127.0 * LN_2, ROUNDER + 127.0];
    let (factor, rounder) = (simd.splat(-LOG2_E), simd.splat(rounder));
    let bounded = each!(simd, at => x[at].max(simd.splat(low)).min(simd.splat(high)));
    let shifted = each!(simd, at => bounded[at].mul_add(factor, rounder));
    let fraction = each!(simd, at => bounded[at].mul_add(factor, rounder - shifted[at]));
    let mantissa = polynomial(simd, fraction, &POWER_OF_TWO);
    let power = each!(simd, at => shifted[at].to_bits().shift_left(23).as_float_bits());
    each!(simd, at => x[at] / mantissa[at].mul_add(power[at], simd.splat(1.0)))
}

/// `max(x, 0) - |x| tail(|x|)`.
#[inline(always)]
fn gelu<S: Simd, const N: usize>(simd: S, x: [S::F32; N], log_of_tail: &[f32; 9]) -> [S::F32; N] {
    let (zero, rounder) = (simd.splat(0.0), simd.splat(ROUNDER));
    let size = each!(simd, at => x[at].abs().select(x[at].abs().less(simd.splat(6.0)), zero));
    let exponent = polynomial(simd, size, log_of_tail);
    let shifted = each!(simd, at => exponent[at] + rounder);
    let fraction = each!(simd, at => exponent[at] - (shifted[at] - rounder));
    let mantissa = polynomial(simd, fraction, &POWER_OF_TWO);
    let tail = each!(simd, at => {
        (mantissa[at].to_bits() + shifted[at].to_bits().shift_left(23)).as_float_bits()
    });
    each!(simd, at => (-size[at]).mul_add(tail[at], zero.max(x[at])))
}
