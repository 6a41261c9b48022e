//! Functions of one `f32`, without branches so that loops over them vectorise.
//!
//! Each is within 3 ULP, subnormal results included. The instruction set only decides how
//! to multiply and add. The polynomials are weighted minimax fits, highest power first.

use std::any::TypeId;
use std::f32::consts::{LN_2, LOG2_E};

use crate::simd::{Portable, Simd};

/// Adding this leaves the nearest integer in the low bits.
pub(super) const ROUNDER: f32 = 12_582_912.0;
/// What `LN_2` lacks.
const LN_2_REST: f32 = -1.904_654_2e-9;

#[inline(always)]
fn fma<S: Simd>(a: f32, b: f32, c: f32) -> f32 {
    if TypeId::of::<S>() == TypeId::of::<Portable>() {
        // The product is exact in `f64`, which the range reductions rely on.
        return (f64::from(a) * f64::from(b) + f64::from(c)) as f32;
    }
    a.mul_add(b, c)
}

#[inline(always)]
fn polynomial<S: Simd, const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let mut sum = coefficients[0];
    for &coefficient in &coefficients[1..] {
        sum = fma::<S>(sum, x, coefficient);
    }
    sum
}

#[inline(always)]
fn choose(condition: bool, yes: f32, no: f32) -> f32 {
    std::hint::select_unpredictable(condition, yes, no)
}

/// Keeps a NaN.
#[inline(always)]
fn at_most(x: f32, limit: f32) -> f32 {
    choose(x > limit, limit, x)
}

#[inline(always)]
fn at_least(x: f32, limit: f32) -> f32 {
    choose(x < limit, limit, x)
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits((exponent.wrapping_add(127) as u32) << 23)
}

/// `x * 2^exponent`, in two steps so that the result may be subnormal or infinite.
#[inline(always)]
fn scaled(x: f32, exponent: i32) -> f32 {
    // A product that underflows is slow on many processors, and a masked softmax is full of them.
    let rest = choose(exponent < -150, 0.0, power_of_two(exponent.wrapping_sub(exponent >> 1)));
    x * power_of_two(exponent >> 1) * rest
}

/// `n` and a small `r` with `x = n ln 2 + r`.
#[inline(always)]
fn split_exponent<S: Simd>(x: f32) -> (i32, f32) {
    let shifted = fma::<S>(x, LOG2_E, ROUNDER);
    let whole = shifted - ROUNDER;
    let rest = fma::<S>(whole, -LN_2_REST, fma::<S>(whole, -LN_2, x));
    (shifted.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32, rest)
}

/// `exp(r) - 1` for a remainder of [`split_exponent`], accurate relative to `exp(r)`.
#[inline(always)]
fn exp_excess<S: Simd>(r: f32) -> f32 {
    let series = [0.001382174, 0.008368852, 0.04166826, 0.1666652, 0.49999994];
    fma::<S>(polynomial::<S, _>(r, series), r * r, r)
}

#[inline(always)]
pub(super) fn exp<S: Simd>(x: f32) -> f32 {
    let (exponent, r) = split_exponent::<S>(at_most(at_least(x, -105.0), 89.0));
    scaled(1.0 + exp_excess::<S>(r), exponent)
}

#[inline(always)]
pub(super) fn expm1<S: Simd>(x: f32) -> f32 {
    let (exponent, r) = split_exponent::<S>(at_most(at_least(x, -20.0), 89.0));
    let series = [0.00019764413, 0.0013932381, 0.008333543, 0.041666493, 0.16666666, 0.5];
    let excess = fma::<S>(polynomial::<S, _>(r, series), r * r, r);
    let half = power_of_two(exponent.wrapping_sub(1));
    choose(exponent == 0, excess, 2.0 * fma::<S>(half, excess, half - 0.5)).copysign(x)
}

#[inline(always)]
pub(super) fn log<S: Simd>(x: f32) -> f32 {
    let is_subnormal = x < f32::MIN_POSITIVE;
    let bits = choose(is_subnormal, x * 8_388_608.0, x).to_bits() as i32;
    // The mantissa is taken between 2/3 and 4/3.
    let exponent = bits.wrapping_sub((2.0f32 / 3.0).to_bits() as i32) >> 23;
    let f = f32::from_bits(bits.wrapping_sub(exponent << 23) as u32) - 1.0;
    let exponent = exponent as f32 - choose(is_subnormal, 23.0, 0.0);
    let series = [
        -0.1288907,
        0.13986897,
        -0.12184893,
        0.14005306,
        -0.16680439,
        0.20010446,
        -0.24999799,
        0.33333215,
        -0.5,
    ];
    let result = fma::<S>(exponent, LN_2, fma::<S>(polynomial::<S, _>(f, series), f * f, f));
    let special = choose(x == 0.0, f32::NEG_INFINITY, choose(x < 0.0, f32::NAN, x));
    choose((x > 0.0) & (x < f32::INFINITY), result, special)
}

#[inline(always)]
pub(super) fn log1p<S: Simd>(x: f32) -> f32 {
    let sum = 1.0 + x;
    let lost = choose((sum > 0.0) & (sum < 1e30), (x - (sum - 1.0)) / sum, 0.0);
    choose(sum == 1.0, x, log::<S>(sum) + lost)
}

#[inline(always)]
pub(super) fn logistic<S: Simd>(x: f32) -> f32 {
    let small = exp::<S>(-x.abs());
    choose(x < 0.0, small, 1.0) / (1.0 + small)
}

#[inline(always)]
pub(super) fn tanh<S: Simd>(x: f32) -> f32 {
    let (size, square) = (x.abs(), x * x);
    let series = [-0.005697483, 0.020631978, -0.053737383, 0.13331412, -0.3333328];
    let near = fma::<S>(polynomial::<S, _>(square, series) * square, size, size);
    let (exponent, r) = split_exponent::<S>(2.0 * at_most(size, 10.0));
    let scale = power_of_two(exponent);
    let far = 1.0 - 2.0 / fma::<S>(scale, exp_excess::<S>(r), scale + 1.0);
    choose(size < 0.625, near, far).copysign(x)
}

#[inline(always)]
pub(super) fn erf<S: Simd>(x: f32) -> f32 {
    let size = at_most(x.abs(), 4.0);
    let series = [
        7.806903e-05,
        -0.0007997853,
        0.005187162,
        -0.026853347,
        0.11283579,
        -0.37612626,
        0.12837917,
    ];
    let near = fma::<S>(polynomial::<S, _>(size * size, series), size, size);
    let log_of_erfc = [
        8.263524e-05,
        -0.0014574437,
        0.009427999,
        -0.041252404,
        -0.84317356,
        -2.6389627,
        -1.8496056,
    ];
    let (exponent, r) = split_exponent::<S>(polynomial::<S, _>(size - 1.0, log_of_erfc));
    let scale = power_of_two(exponent);
    choose(size < 1.0, near, 1.0 - fma::<S>(scale, exp_excess::<S>(r), scale)).copysign(x)
}

/// From `erfc(t) exp(t^2) (1 + 2t)`, which stays near one and is smooth in `(t - 2) / (t + 2)`.
#[inline(always)]
pub(super) fn erfc<S: Simd>(x: f32) -> f32 {
    let t = at_most(x.abs(), 10.3);
    let series = [
        -0.00040198496,
        -0.001235872,
        0.0013090462,
        0.008636287,
        -0.008054834,
        -0.05420521,
        0.16405381,
        -0.16603144,
        -0.09276385,
        0.2769784,
    ];
    let smooth = polynomial::<S, _>(fma::<S>(t / (t + 2.0), 2.0, -1.0), series);
    let square = t * t;
    let (exponent, r) = split_exponent::<S>(-square);
    let gaussian = exp_excess::<S>(r - fma::<S>(t, t, -square));
    let excess = fma::<S>(smooth, gaussian, gaussian) + smooth;
    // `(1 + excess) / (1 + 2t)`, with the remainder divided once more.
    let reciprocal = 1.0 / fma::<S>(t, 2.0, 1.0);
    let quotient = fma::<S>(excess, reciprocal, reciprocal);
    let remainder = fma::<S>(quotient, -2.0 * t, 1.0) - quotient + excess;
    let result = scaled(fma::<S>(remainder, reciprocal, quotient), exponent);
    choose(x < 0.0, 2.0 - result, result)
}

#[inline(always)]
pub(super) fn sign(x: f32) -> f32 {
    choose(x.abs() > 0.0, 1.0f32.copysign(x), x)
}

/// Truncates and saturates; NaN gives zero.
#[inline(always)]
pub(super) fn to_i32(x: f32) -> i32 {
    let inside = choose(x.abs() < 2_147_483_648.0, x, 0.0);
    // SAFETY: `inside` is finite and within range. The saturating cast does not vectorise.
    let value = unsafe { inside.to_int_unchecked::<i32>() };
    let value = std::hint::select_unpredictable(x >= 2_147_483_648.0, i32::MAX, value);
    std::hint::select_unpredictable(x <= -2_147_483_648.0, i32::MIN, value)
}

/// The pattern of a number that an `f16` holds exactly.
#[inline(always)]
pub(super) fn to_f16(x: f32) -> u16 {
    let size = (x.abs() * power_of_two(-112)).to_bits() >> 13 & 0x7fff;
    (size | x.to_bits() >> 16 & 0x8000) as u16
}

#[inline(always)]
pub(crate) fn from_f16(bits: u16) -> f32 {
    let (size, sign) = (u32::from(bits & 0x7fff) << 13, u32::from(bits & 0x8000) << 16);
    let finite = f32::from_bits(size) * power_of_two(112);
    let value = choose(size >= 0x7c00 << 13, f32::from_bits(size | 0x7f80_0000), finite);
    f32::from_bits(value.to_bits() | sign)
}
