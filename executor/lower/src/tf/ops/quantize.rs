//! Quantization by a range of real numbers: into integers, out of them, and there and back.

use opscope_ir::DType;
use opscope_runtime::{Builder, Error, Reducer, Result, Unary, ValueId};

use super::arguments::{declared_dtype, required_dtype};
use crate::algebra::{Algebra, Term, formula};
use crate::common::operands::int_operand;
use crate::nn::fake_quantization::{FakeQuantization, steps_of};
use crate::nn::last_axis;
use crate::source::{Source, axis_of};
use crate::table::Family;
use crate::table::Rule::{Many, One};

pub(super) const OPS: Family = &[
    ("Dequantize", One(dequantize)),
    ("FakeQuantWithMinMaxArgs", One(fake_quant)),
    ("FakeQuantWithMinMaxArgsGradient", Many(fake_quant_gradient)),
    ("FakeQuantWithMinMaxVars", One(fake_quant)),
    ("FakeQuantWithMinMaxVarsGradient", Many(fake_quant_gradient)),
    ("FakeQuantWithMinMaxVarsPerChannel", One(fake_quant)),
    ("FakeQuantWithMinMaxVarsPerChannelGradient", Many(fake_quant_gradient)),
    ("QuantizeAndDequantize", One(there_and_back)),
    ("QuantizeAndDequantizeV2", One(there_and_back)),
    ("QuantizeAndDequantizeV3", One(there_and_back)),
    ("QuantizeAndDequantizeV4", One(there_and_back)),
    ("QuantizeAndDequantizeV4Grad", Many(there_and_back_gradient)),
    ("QuantizeV2", Many(quantize)),
];

/// Shapes a scalar, or a vector along `axis` of `x` unless that is -1, to broadcast against `x`.
pub(super) fn along(
    b: &mut Builder,
    parameter: ValueId,
    x: ValueId,
    axis: Option<i64>,
) -> Result<ValueId> {
    let mut shape = vec![1; b.rank(x)];
    if let Some(axis) = axis.filter(|&axis| axis != -1) {
        shape[axis_of(axis, b.rank(x))?] = b.ty(parameter).count();
    }
    b.reshape(parameter, &shape)
}

/// Operand `first`, and the range in the two after it.
fn with_range(b: &mut Builder, op: &Source, first: usize) -> Result<[ValueId; 3]> {
    let (x, axis) = (op.input(first)?, op.attributes.int("axis"));
    Ok([x, along(b, op.input(first + 1)?, x, axis)?, along(b, op.input(first + 2)?, x, axis)?])
}

fn integer_range(dtype: DType) -> Result<[f64; 2]> {
    let range = dtype.integer_range().map(|(least, greatest)| [least as f64, greatest as f64]);
    range.ok_or_else(|| Error::invalid(format!("{dtype} is not a quantized type")))
}

fn narrowing(op: &Source) -> f64 {
    op.flag("narrow_range").into()
}

fn unknown_mode(mode: &str) -> Error {
    Error::invalid(format!("{mode:?} is not a mode of quantization"))
}

fn rounded(x: Term) -> Term {
    x.unary(Unary::RoundAwayFromZero)
}

/// The greatest scale at which both ends of a range fit into the integers from `least` to `greatest`.
fn symmetric_scale<'a>([min, max]: [Term<'a>; 2], [least, greatest]: [f64; 2]) -> Term<'a> {
    let side = |end: Term<'a>, limit: f64| {
        (end * limit).above(0.0).select(limit / end, f64::from(f32::MAX))
    };
    side(min, least).min(side(max, greatest))
}

/// Also gives the range that it used.
fn quantize(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let (dtype, operands, ends) =
        (required_dtype(op, "T")?, with_range(b, op, 0)?, b.shape(op.input(1)?));
    let [least, greatest] = integer_range(dtype)?;
    let algebra = Algebra::new(b);
    let [x, given_min, given_max] = algebra.terms(operands);
    let margin = given_min.abs().max(given_max.abs()).max(1.0)
        * op.attributes.float("ensure_minimum_range").unwrap_or(0.01);
    let mut min = given_min.min(0.0);
    let mut max = given_max.max(min + margin).max(0.0);
    let scale = (greatest - least) / (max - min);
    let steps = match op.attributes.str("mode").unwrap_or("MIN_COMBINED") {
        "MIN_COMBINED" => rounded((x.clamp(min, max) - min) * scale + least),
        "MIN_FIRST" => rounded(x * scale) - (rounded(min * scale) - least),
        "SCALED" => {
            let least = least + narrowing(op);
            let scale = symmetric_scale([min, max], [least, greatest]);
            (min, max) = (least / scale, greatest / scale);
            match op.attributes.str("round_mode") {
                Some("HALF_TO_EVEN") => (x.clamp(min, max) * scale).unary(Unary::RoundNearestEven),
                _ => rounded(x.clamp(min, max) * scale),
            }
        }
        other => return Err(unknown_mode(other)),
    };
    [steps.convert(dtype), min.reshape(&ends), max.reshape(&ends)]
        .map(Term::value)
        .into_iter()
        .collect()
}

fn dequantize(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let operands = with_range(b, op, 0)?;
    let [least, greatest] = integer_range(b.dtype(operands[0]))?;
    let algebra = Algebra::new(b);
    let [x, min, max] = algebra.terms(operands);
    let (x, step) = (x.convert(DType::F32), (max - min) / (greatest - least));
    let real = match op.attributes.str("mode").unwrap_or("MIN_COMBINED") {
        "MIN_COMBINED" => (x - least) * step + min,
        "MIN_FIRST" => {
            (x - least) * step + step.equals(0.0).select(min, rounded(min / step) * step)
        }
        "SCALED" if least == 0.0 => x * (max / greatest),
        "SCALED" => x * (min / (least + narrowing(op))).max(max / greatest),
        other => return Err(unknown_mode(other)),
    };
    real.convert(declared_dtype(op, 0, "dtype").unwrap_or(DType::F32)).value()
}

/// Operand `first` and its range, which is in the operands after it or else in two attributes.
fn with_any_range(
    b: &mut Builder,
    op: &Source,
    first: usize,
    defaults: [(&str, f64); 2],
) -> Result<[ValueId; 3]> {
    let x = op.input(first)?;
    if op.inputs.len() > first + 2 {
        return Ok([x, op.input(first + 1)?, op.input(first + 2)?]);
    }
    let [min, max] =
        defaults.map(|(name, default)| b.like(x, op.attributes.float(name).unwrap_or(default)));
    Ok([x, min, max])
}

const FAKE_RANGE: [(&str, f64); 2] = [("min", -6.0), ("max", 6.0)];

fn fake_quantization(op: &Source) -> FakeQuantization {
    FakeQuantization {
        bits: op.attributes.int("num_bits").unwrap_or(8),
        is_narrow: op.flag("narrow_range"),
    }
}

fn fake_quant(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let operands = with_any_range(b, op, 0, FAKE_RANGE)?;
    fake_quantization(op).apply(b, operands)
}

/// What is clipped adds to the gradient of the end that clipped it.
fn fake_quant_gradient(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let (gradient, operands) = (op.input(0)?, with_any_range(b, op, 1, FAKE_RANGE)?);
    let ends = b.shape(operands[1]);
    let summed: Vec<_> =
        (0..if ends.is_empty() { b.rank(gradient) } else { last_axis(b, gradient)? }).collect();
    let algebra = Algebra::new(b);
    let (dy, [x, min, max]) = (algebra.term(gradient), algebra.terms(operands));
    let range = fake_quantization(op).nudged([min, max])?;
    let (is_low, is_high) = (x.below(range.min), x.above(range.max));
    let passes = range.is_unset | (is_low | is_high).unary(Unary::Not);
    let of_end = |is_clipped: Term| {
        passes.select(0.0, is_clipped.select(dy, 0.0)).sum(&summed).reshape(&ends).like(gradient)
    };
    Ok(vec![passes.select(dy, 0.0).like(gradient)?, of_end(is_low)?, of_end(is_high)?])
}

fn there_and_back(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let has_bits_operand = op.inputs.len() > 3;
    let steps = steps_of(if has_bits_operand {
        int_operand(b, op, 3)?
    } else {
        op.attributes.int("num_bits").unwrap_or(8)
    })?;
    let limits = match op.attributes.bool("signed_input") {
        Some(false) => [0.0, steps - 1.0],
        _ => [narrowing(op) - steps / 2.0, steps / 2.0 - 1.0],
    };
    let (x, axis) = (op.input(0)?, op.attributes.int("axis"));
    let [min, max] = if op.attributes.bool("range_given").unwrap_or(has_bits_operand) {
        let [_, min, max] = with_any_range(b, op, 0, [("input_min", 0.0), ("input_max", 0.0)])?;
        [along(b, min, x, axis), along(b, max, x, axis)]
    } else {
        let others: Vec<_> = (0..b.rank(x)).filter(|&other| axis != Some(other as i64)).collect();
        [Reducer::Minimum, Reducer::Maximum].map(|extreme| b.reduce_keeping(extreme, x, &others))
    };
    formula(b, [x, min?, max?], |[x, min, max]| {
        let scale = symmetric_scale([min, max], limits);
        let steps = (x * scale).clamp(limits[0], limits[1]);
        match op.attributes.str("round_mode") {
            Some("HALF_UP") => (steps + 0.5).floor() / scale,
            _ => steps.unary(Unary::RoundNearestEven) / scale,
        }
    })
}

/// The range gets no gradient.
fn there_and_back_gradient(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let [x, min, max] = with_range(b, op, 1)?;
    let passed = formula(b, [op.input(0)?, x, min, max], |[dy, x, min, max]| {
        (x.at_least(min) & x.at_most(max)).select(dy, 0.0)
    })?;
    let zeros = b.splat(b.ty(op.input(2)?), 0);
    Ok(vec![passed, zeros, zeros])
}
