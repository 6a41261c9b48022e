//! Activations, on their own and fused to other ops, and normalizations.

use opscope_runtime::{Builder, Error, Result, ValueId};

use super::quantized::{finish, real_operand};
use crate::algebra::formula;
use crate::nn;
use crate::nn::activation::{Activation, softmax};
use crate::nn::last_axis;
use crate::nn::normalization::LocalResponse;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    (
        "gelu",
        One(|b, op| {
            map(b, op, if op.flag("approximate") { Activation::GeluTanh } else { Activation::Gelu })
        }),
    ),
    ("hard_swish", One(|b, op| map(b, op, Activation::HardSwish))),
    ("l2_normalization", One(l2_normalization)),
    ("local_response_normalization", One(local_response_normalization)),
    ("prelu", One(prelu)),
    ("relu_0_to_1", One(|b, op| map(b, op, Activation::Clamp(0.0, 1.0)))),
    ("relu_n1_to_1", One(|b, op| map(b, op, Activation::Clamp(-1.0, 1.0)))),
    ("softmax", One(scaled_softmax)),
];

/// The attribute `fused_activation_function`.
pub(super) fn fused_activation(op: &Source) -> Result<Activation> {
    Ok(match op.attributes.str("fused_activation_function").unwrap_or("NONE") {
        "NONE" => Activation::NONE,
        "RELU" => Activation::RELU,
        "RELU6" => Activation::RELU6,
        "RELU_N1_TO_1" => Activation::Clamp(-1.0, 1.0),
        "TANH" => Activation::Tanh,
        "SIGN_BIT" => Activation::SignBit,
        other => return Err(Error::invalid(format!("{other:?} is not an activation"))),
    })
}

fn map(b: &mut Builder, op: &Source, activation: Activation) -> Result<ValueId> {
    let x = real_operand(b, op, 0)?;
    let y = activation.lower(b, x)?;
    finish(b, op, y)
}

fn prelu(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let operands = [real_operand(b, op, 0)?, real_operand(b, op, 1)?];
    let y = nn::activation::prelu(b, operands)?;
    finish(b, op, y)
}

fn scaled_softmax(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let logits = real_operand(b, op, 0)?;
    let y = softmax(b, logits, last_axis(b, logits)?, op.float("beta")?)?;
    finish(b, op, y)
}

fn l2_normalization(b: &mut Builder, op: &Source) -> Result<ValueId> {
    const LEAST_NORM: f64 = 1e-6;
    let x = real_operand(b, op, 0)?;
    let axis = last_axis(b, x)?;
    let y = formula(b, [x], |[x]| x / x.square().sum(&[axis]).sqrt().max(LEAST_NORM))?;
    finish(b, op, y)
}

fn local_response_normalization(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (bias, alpha, beta) = (op.float("bias")?, op.float("alpha")?, op.float("beta")?);
    let x = real_operand(b, op, 0)?;
    let y = LocalResponse { radius: op.size("radius")?, bias, alpha, beta }.normalize(b, x)?;
    finish(b, op, y)
}
