//! Rounding floats to the steps of a range, as quantization-aware training does.

use opscope_runtime::{Builder, Result, Unary, ValueId, ensure};

use crate::algebra::{Algebra, Term};

pub(crate) fn steps_of(bits: i64) -> Result<f64> {
    ensure!((1..63).contains(&bits), "cannot quantize to {bits} bits");
    Ok((1u64 << bits) as f64)
}

/// A range moved so that zero is one of its steps.
pub(crate) struct Nudged<'a> {
    pub min: Term<'a>,
    pub max: Term<'a>,
    pub step: Term<'a>,
    pub steps_per_unit: Term<'a>,
    /// The range is from zero to zero, as before any training.
    pub is_unset: Term<'a>,
}

#[derive(Clone, Copy)]
pub(crate) struct FakeQuantization {
    pub bits: i64,
    /// Leaves out the lowest step.
    pub is_narrow: bool,
}

impl FakeQuantization {
    pub fn nudged<'a>(self, [min, max]: [Term<'a>; 2]) -> Result<Nudged<'a>> {
        let (least, greatest) = (f64::from(self.is_narrow), steps_of(self.bits)? - 1.0);
        let step = (max - min) / (greatest - least);
        let zero = (least - min / step).clamp(least, greatest).unary(Unary::RoundAwayFromZero);
        Ok(Nudged {
            min: (least - zero) * step,
            max: (greatest - zero) * step,
            step,
            steps_per_unit: (greatest - least) / (max - min),
            is_unset: min.equals(0.0) & max.equals(0.0),
        })
    }

    /// Of a tensor and the two ends of its range.
    pub fn apply(self, b: &mut Builder, operands: [ValueId; 3]) -> Result<ValueId> {
        let algebra = Algebra::new(b);
        let [x, min, max] = algebra.terms(operands);
        let Nudged { min, max, step, steps_per_unit, is_unset } = self.nudged([min, max])?;
        let steps = ((x.clamp(min, max) - min) * steps_per_unit + 0.5).floor();
        is_unset.select(0.0, steps * step + min).like(operands[0])
    }
}
