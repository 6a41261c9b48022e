//! Activations, on their own and fused to other ops, and normalizations.

use opscope_runtime::{Builder, Error, Result, ValueId};

use super::quantized::real_ops;
use crate::algebra::formula;
use crate::nn::activation::{Activation, log_softmax, prelu, softmax};
use crate::nn::last_axis;
use crate::nn::normalization::LocalResponse;
use crate::source::Source;
use crate::table::Family;

pub(super) const ON_REALS: Family = real_ops! {
    "elu" => |b, op| Activation::ELU.lower(b, op.input(0)?),
    "gelu" => gelu,
    "hard_swish" => |b, op| Activation::HardSwish.lower(b, op.input(0)?),
    "l2_normalization" => l2_normalization,
    "leaky_relu" => leaky_relu,
    "local_response_normalization" => local_response_normalization,
    "log_softmax" => |b, op| log_softmax(b, op.input(0)?, last_axis(b, op.input(0)?)?),
    "logistic" => |b, op| Activation::Sigmoid.lower(b, op.input(0)?),
    "prelu" => |b, op| prelu(b, op.operands()?),
    "relu" => |b, op| Activation::RELU.lower(b, op.input(0)?),
    "relu6" => |b, op| Activation::RELU6.lower(b, op.input(0)?),
    "relu_0_to_1" => |b, op| Activation::Clamp(0.0, 1.0).lower(b, op.input(0)?),
    "relu_n1_to_1" => |b, op| Activation::Clamp(-1.0, 1.0).lower(b, op.input(0)?),
    "softmax" => |b, op| softmax(b, op.input(0)?, last_axis(b, op.input(0)?)?, op.float("beta")?),
    "tanh" => |b, op| Activation::Tanh.lower(b, op.input(0)?),
};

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

fn gelu(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let form = if op.flag("approximate") { Activation::GeluTanh } else { Activation::Gelu };
    form.lower(b, op.input(0)?)
}

fn leaky_relu(b: &mut Builder, op: &Source) -> Result<ValueId> {
    Activation::LeakyRelu { slope: op.float("alpha")? }.lower(b, op.input(0)?)
}

fn l2_normalization(b: &mut Builder, op: &Source) -> Result<ValueId> {
    const LEAST_NORM: f64 = 1e-6;
    let axis = last_axis(b, op.input(0)?)?;
    formula(b, op.operands()?, |[x]| x / x.square().sum(&[axis]).sqrt().max(LEAST_NORM))
}

fn local_response_normalization(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (bias, alpha, beta) = (op.float("bias")?, op.float("alpha")?, op.float("beta")?);
    LocalResponse { radius: op.size("radius")?, bias, alpha, beta }.normalize(b, op.input(0)?)
}
