//! Elementwise arithmetic that is composed of the core's.

use opscope_runtime::{Binary, Builder, Error, Result, Unary, ValueId, ensure};

use super::require_same_shape;
use crate::algebra::{Term, formula};

/// A real number is its own conjugate.
pub(crate) fn conjugate(b: &mut Builder, z: ValueId) -> Result<ValueId> {
    if !b.dtype(z).is_complex() {
        return Ok(z);
    }
    formula(b, [z], |[z]| {
        z.unary(Unary::Real).binary(Binary::Complex, (-z.unary(Unary::Imag)).into())
    })
}

pub(crate) fn sum_of(b: &mut Builder, terms: &[ValueId]) -> Result<ValueId> {
    let (&first, rest) = terms.split_first().ok_or_else(|| Error::invalid("has nothing to add"))?;
    rest.iter().try_fold(first, |sum, &term| b.add(sum, term))
}

/// Small constant exponents, as in GELU's cube, are products.
pub(crate) fn power(b: &mut Builder, [x, y]: [ValueId; 2]) -> Result<ValueId> {
    let is_number = b.rank(y) == 0 && b.dtype(y) == b.dtype(x) && b.dtype(y).is_float();
    let exponent = if is_number { b.known(y)?.and_then(|y| y.get(0)) } else { None };
    match exponent.map(|exponent| exponent.to_f64()) {
        Some(2.0) => formula(b, [x], |[x]| x.square()),
        Some(3.0) => formula(b, [x], |[x]| x.square() * x),
        _ => b.binary(Binary::Power, x, y),
    }
}

pub(crate) fn squared_difference(b: &mut Builder, operands: [ValueId; 2]) -> Result<ValueId> {
    formula(b, operands, |[x, y]| {
        let difference = x - y;
        difference.then(&conjugate) * difference
    })
}

/// Whether a truncating division rounded up, and its remainder.
fn rounded_up<'a>(x: Term<'a>, y: Term<'a>) -> (Term<'a>, Term<'a>) {
    let remainder = x.remainder(y);
    (remainder.differs(0.0) & (remainder.below(0.0) ^ y.below(0.0)), remainder)
}

pub(crate) fn floor_div(b: &mut Builder, [x, y]: [ValueId; 2]) -> Result<ValueId> {
    match b.dtype(x) {
        dtype if dtype.is_float() => formula(b, [x, y], |[x, y]| (x / y).floor()),
        dtype => formula(b, [x, y], |[x, y]| x / y - rounded_up(x, y).0.convert(dtype)),
    }
}

pub(crate) fn floor_mod(b: &mut Builder, operands: [ValueId; 2]) -> Result<ValueId> {
    formula(b, operands, |[x, y]| {
        let (rounded_up, remainder) = rounded_up(x, y);
        rounded_up.select(remainder + y, remainder)
    })
}

/// The condition has the shape of the choices, or is a scalar, or picks whole rows.
pub(crate) fn select_rows(b: &mut Builder, [condition, yes, no]: [ValueId; 3]) -> Result<ValueId> {
    require_same_shape(b, yes, no)?;
    let (given, shape) = (b.shape(condition), b.shape(yes));
    ensure!(
        shape.starts_with(&given) && (given.len() <= 1 || given == shape),
        "a condition of shape {given:?} cannot pick from {}",
        b.ty(yes)
    );
    let condition = b.broadcast_axes(condition, &shape, &(0..given.len()).collect::<Vec<_>>())?;
    b.select(condition, yes, no)
}
