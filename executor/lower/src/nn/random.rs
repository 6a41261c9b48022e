//! Random numbers from a Philox key, or a key and a counter, as TensorFlow draws them.

use std::f64::consts::TAU;

use opscope_ir::{DType, TensorType};
use opscope_runtime::ops::{Distribution, Scan};
use opscope_runtime::{Binary, Builder, Reducer, Result, Unary, ValueId, ensure};

use super::dimensions;
use super::reduce::first_extreme;
use crate::algebra::formula;

/// Unsigned integers of 32 bits, or of 64 if `dtype` has as many.
pub(crate) fn random_bits(
    b: &mut Builder,
    dtype: DType,
    shape: &[usize],
    state: ValueId,
) -> Result<ValueId> {
    match dtype.bits() {
        64 => b.random(Distribution::Bits, TensorType::new(DType::U64, shape), state),
        _ => b.random(Distribution::Words, TensorType::new(DType::U32, shape), state),
    }
}

/// Random bits fill the fraction, so that no number rounds up to 1.
pub(crate) fn unit_interval(b: &mut Builder, ty: TensorType, state: ValueId) -> Result<ValueId> {
    let fraction_bits = match ty.dtype {
        DType::BF16 => 7,
        DType::F16 => 10,
        DType::F64 => 52,
        _ => return b.random(Distribution::Uniform, ty, state),
    };
    let (mut bits, steps) =
        (random_bits(b, ty.dtype, &ty.shape, state)?, (1u64 << fraction_bits) as f64);
    if ty.dtype == DType::F64 {
        // The first word is the upper half.
        bits = formula(b, [bits], |[x]| {
            x.binary(Binary::ShiftLeft, 32.0.into())
                | x.binary(Binary::ShiftRightLogical, 32.0.into())
        })?;
    }
    let fraction = formula(b, [bits], |[bits]| (bits & (steps - 1.0)).convert(DType::F64) / steps)?;
    b.convert(fraction, ty.dtype)
}

pub(crate) fn standard_normal(b: &mut Builder, ty: TensorType, state: ValueId) -> Result<ValueId> {
    if ty.dtype != DType::F64 {
        return b.random(Distribution::Normal, ty, state);
    }
    let pairs = ty.count().div_ceil(2);
    let both = unit_interval(b, TensorType::new(DType::F64, [pairs, 2]), state)?;
    let operands = [b.pick(both, 1, 0)?, b.pick(both, 1, 1)?];
    let [sine, cosine] = [Unary::Sin, Unary::Cos].map(|wave| {
        formula(b, operands, |[u, v]| (u.max(1e-7).log() * -2.0).sqrt() * (v * TAU).unary(wave))
    });
    let numbers = b.stack(&[sine?, cosine?], 1)?;
    let numbers = b.reshape(numbers, &[pairs.saturating_mul(2)])?;
    let numbers = b.narrow(numbers, 0, 0, ty.count())?;
    b.reshape(numbers, &ty.shape)
}

/// The first class at which the running sum of the probabilities passes a uniform number.
pub(crate) fn draw_classes(
    b: &mut Builder,
    logits: ValueId,
    samples: usize,
    state: ValueId,
) -> Result<ValueId> {
    let logits = b.convert(logits, DType::F64)?;
    let [rows, classes] = dimensions(b, logits)?;
    ensure!(classes > 0, "cannot draw from {}", b.ty(logits));
    let weights = formula(b, [logits], |[x]| (x - x.reduce(Reducer::Maximum, &[1])).exp())?;
    let running = Scan { reducer: Reducer::Sum, axis: 1, reverse: false, exclusive: false };
    let sums = b.scan(running, weights)?;
    let sums = b.expand(sums, 1)?;
    let total = b.narrow(sums, 2, classes - 1, 1)?;
    let drawn = unit_interval(b, TensorType::new(DType::F64, [rows, samples, 1]), state)?;
    let passed = formula(b, [sums, total, drawn], |[sums, total, u]| {
        sums.above(u * total).convert(DType::I32)
    })?;
    first_extreme(b, Reducer::Maximum, passed, 2)
}
