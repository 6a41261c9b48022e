//! Functions too rare for a kernel, computed element by element in the widest type.

use std::f64::consts::{SQRT_2, TAU};

use opscope_ir::{DType, Scalar, Tensor};
use opscope_runtime::ops::routine;
use opscope_runtime::{Builder, Comparison, Result, Unary, ValueId, ensure};

use crate::algebra::formula;

/// The operands have one type, which is also the result's.
pub(crate) fn of_elements(
    b: &mut Builder,
    operands: &[ValueId],
    function: impl Fn(&[Scalar]) -> Scalar + Send + Sync + 'static,
) -> Result<ValueId> {
    let ty = b.ty(operands[0]);
    ensure!(operands.iter().all(|&other| b.ty(other) == ty), "the operands' types differ");
    let apply = routine(move |inputs| {
        let at = |index| {
            function(&inputs.iter().filter_map(|input| input.get(index)).collect::<Vec<_>>())
        };
        Ok(vec![Tensor::from_scalars(inputs[0].ty().clone(), (0..inputs[0].count()).map(at))])
    });
    Ok(b.routine(apply, operands, vec![ty.into()])[0])
}

pub(crate) fn of_floats(
    b: &mut Builder,
    operands: &[ValueId],
    function: fn(&[f64]) -> f64,
) -> Result<ValueId> {
    ensure!(b.dtype(operands[0]).is_float(), "takes floats, not {}", b.dtype(operands[0]));
    of_elements(b, operands, move |all| {
        function(&all.iter().map(|x| x.to_f64()).collect::<Vec<_>>()).into()
    })
}

/// `exp(-|x|) I1(x)`, by the power series, or for large `x` by Hankel's asymptotic one.
pub(crate) fn bessel_i1e(x: f64) -> f64 {
    let size = x.abs();
    let series = |count: u32, ratio: &dyn Fn(f64) -> f64| {
        (1..count).rev().fold(1.0, |sum, k| 1.0 + sum * ratio(k.into()))
    };
    let magnitude = if size < 25.0 {
        series(60, &|k| size * size / (4.0 * k * (k + 1.0))) * size / 2.0 * (-size).exp()
    } else {
        series(25, &|k| ((2.0 * k - 1.0).powi(2) - 4.0) / (8.0 * k * size)) / (TAU * size).sqrt()
    };
    magnitude.copysign(x)
}

pub(crate) fn zeta(b: &mut Builder, operands: [ValueId; 2]) -> Result<ValueId> {
    of_floats(b, &operands, |pair| hurwitz_zeta(pair[0], pair[1]))
}

/// The sum of `(q + k)^-s` over all `k >= 0`, by the Euler-Maclaurin formula.
fn hurwitz_zeta(s: f64, q: f64) -> f64 {
    /// The Bernoulli numbers B2, B4, ...
    const BERNOULLI: [f64; 7] =
        [1. / 6., -1. / 30., 1. / 42., -1. / 30., 5. / 66., -691. / 2730., 7. / 6.];
    const SUMMED: u32 = 16;
    if s == 1.0 {
        return f64::INFINITY;
    }
    if s.is_nan() || s < 1.0 || (q <= 0.0 && s.fract() != 0.0) {
        return f64::NAN;
    }
    if q <= 0.0 && q.fract() == 0.0 {
        return if s % 2.0 == 0.0 { f64::INFINITY } else { f64::NAN };
    }
    if q < 0.0 {
        // The terms below zero mirror a stretch of another such sum.
        let (sign, first_positive) = (if s % 2.0 == 0.0 { 1.0 } else { -1.0 }, q - q.floor());
        let below = hurwitz_zeta(s, 1.0 - first_positive) - hurwitz_zeta(s, 1.0 - q);
        return sign * below + hurwitz_zeta(s, first_positive);
    }
    let rest = q + f64::from(SUMMED);
    let (mut tail, mut factor) = (rest / (s - 1.0) + 0.5, s / (2.0 * rest));
    for (bernoulli, order) in BERNOULLI.into_iter().zip((2..).step_by(2).map(f64::from)) {
        tail += bernoulli * factor;
        factor *= (s + order - 1.0) * (s + order) / ((order + 1.0) * (order + 2.0) * rest * rest);
    }
    let scale = rest.powf(-s);
    let tail = if scale == 0.0 { 0.0 } else { tail * scale };
    (0..SUMMED).rev().fold(tail, |sum, k| sum + (q + f64::from(k)).powf(-s))
}

/// The `n`th derivative of the digamma function, which is `(-1)^(n + 1) n! zeta(n + 1, x)`.
pub(crate) fn polygamma(b: &mut Builder, [n, x]: [ValueId; 2]) -> Result<ValueId> {
    let derivative = of_floats(b, &[n, x], |pair| {
        /// Every later factorial is infinite too.
        const LAST: f64 = 171.0;
        let (n, x) = (pair[0], pair[1]);
        let factor = (1..=n.min(LAST) as u32).fold(-1.0, |product, k| -product * f64::from(k));
        if n < 0.0 || n.fract() != 0.0 { f64::NAN } else { factor * hurwitz_zeta(n + 1.0, x) }
    })?;
    let (digamma, zero) = (b.unary(Unary::Digamma, x)?, b.like(n, 0));
    let is_digamma = b.compare(Comparison::Equal, n, zero)?;
    b.select(is_digamma, digamma, derivative)
}

/// The inverse of the standard normal distribution function.
///
/// In the tails `2p - 1` has lost the digits of `p`, so there Newton's method solves for its logarithm.
pub(crate) fn normal_quantile(b: &mut Builder, p: ValueId) -> Result<ValueId> {
    const TAIL: f64 = 1e-4;
    const STEPS: usize = 3;
    let dtype = b.dtype(p);
    ensure!(dtype.is_float(), "takes floats, not {dtype}");
    formula(b, [p], |[p]| {
        let p = p.convert(DType::F64);
        let share = p.min(1.0 - p);
        let wanted = share.log();
        let mut depth = (wanted * -2.0 - (wanted * (-2.0 * TAU)).log()).sqrt();
        for _ in 0..STEPS {
            let found = ((depth / SQRT_2).unary(Unary::Erfc) * 0.5).max(5e-324).log();
            depth = depth + (found - wanted) * (found + depth.square() * 0.5).exp() * TAU.sqrt();
        }
        let central = (p * 2.0 - 1.0).unary(Unary::ErfInv) * SQRT_2;
        (share.above(0.0) & share.below(TAIL))
            .select(depth * (p - 0.5).sign(), central)
            .convert(dtype)
    })
}
