//! Activations, gated ones, and softmax.

use opscope_ir::{Attribute, DType, element_count};
use opscope_runtime::{Builder, Reducer, Result, Unary, ValueId};

use super::Node;
use super::node::{plus, unknown};
use crate::algebra::formula;
use crate::nn::activation::{
    Activation, SELU_SCALE, SELU_SCALED_ALPHA, log_softmax, prelu, softmax,
};
use crate::nn::arrange::one_hot;
use crate::nn::reduce::first_extreme;
use crate::source::{Source, axis_of};
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    ("Celu", One(celu)),
    ("Clip", One(clip)),
    ("Elu", One(plain)),
    ("GeGLU", One(|b, op| gated(b, op, gelu(op)?))),
    ("Gelu", One(|b, op| gelu(op)?.lower(b, op.input(0)?))),
    ("HardSigmoid", One(plain)),
    ("HardSwish", One(plain)),
    ("Hardmax", One(|b, op| over_rows(b, op.input(0)?, op.int_or("axis", 1), hardmax))),
    ("Hardmax-13", One(|b, op| along_axis(b, op, hardmax))),
    ("LeakyRelu", One(plain)),
    ("LogSoftmax", One(|b, op| over_rows(b, op.input(0)?, op.int_or("axis", 1), log_softmax))),
    ("LogSoftmax-13", One(|b, op| along_axis(b, op, log_softmax))),
    ("Mish", One(mish)),
    ("PRelu-7", One(|b, op| prelu(b, op.operands()?))),
    ("Relu", One(plain)),
    ("Selu", One(plain)),
    ("Shrink", One(shrink)),
    ("Sigmoid", One(plain)),
    ("Softmax", One(|b, op| over_rows(b, op.input(0)?, op.int_or("axis", 1), plain_softmax))),
    ("Softmax-13", One(|b, op| along_axis(b, op, plain_softmax))),
    ("Softplus", One(plain)),
    ("Softsign", One(plain)),
    ("SwiGLU", One(|b, op| gated(b, op, swish(op.float_or("alpha", 1.0))))),
    ("Swish", One(|b, op| swish(op.float_or("alpha", 1.0)).lower(b, op.input(0)?))),
    ("Tanh", One(plain)),
    ("ThresholdedRelu", One(plain)),
    ("com.microsoft.BiasGelu", One(|b, op| after_bias(b, op, Activation::Gelu))),
    ("com.microsoft.FastGelu", One(|b, op| after_bias(b, op, Activation::GeluTanh))),
    ("com.microsoft.Gelu", One(|b, op| after_bias(b, op, Activation::Gelu))),
    ("com.microsoft.QuickGelu", One(|b, op| after_bias(b, op, swish(op.float_or("alpha", 1.702))))),
];

/// An activation as fused and recurrent ops name it. `given` gives its first or second parameter.
pub(super) fn named(name: &str, mut given: impl FnMut(usize) -> Option<f64>) -> Result<Activation> {
    let mut or = |place, default| given(place).unwrap_or(default);
    Ok(match &*name.to_ascii_lowercase() {
        "" => Activation::NONE,
        "affine" => Activation::Affine { slope: or(0, 1.0), offset: or(1, 0.0) },
        "clip" => Activation::Clamp(or(0, f64::NEG_INFINITY), or(1, f64::INFINITY)),
        "elu" => Activation::Elu { alpha: or(0, 1.0), scale: 1.0 },
        "hardsigmoid" => Activation::HardSigmoid { slope: or(0, 0.2), offset: or(1, 0.5) },
        "hardswish" => Activation::HardSwish,
        "leakyrelu" => Activation::LeakyRelu { slope: or(0, 0.01) },
        "relu" => Activation::RELU,
        "scaledtanh" => Activation::ScaledTanh { scale: or(0, 1.0), slope: or(1, 1.0) },
        "selu" => {
            let (alpha, scale) = (or(0, SELU_SCALED_ALPHA / SELU_SCALE), or(1, SELU_SCALE));
            Activation::Elu { alpha: alpha * scale, scale }
        }
        "sigmoid" => Activation::Sigmoid,
        "softplus" => Activation::Softplus,
        "softsign" => Activation::Softsign,
        "tanh" => Activation::Tanh,
        "thresholdedrelu" => Activation::ThresholdedRelu { threshold: or(0, 1.0) },
        _ => return Err(unknown("the activation", name)),
    })
}

/// The activation that ONNX Runtime has fused to a convolution or a product.
pub(super) fn fused(op: &Source) -> Result<Activation> {
    let listed = op.attributes.get("activation_params").and_then(Attribute::as_floats);
    named(op.str_or("activation", ""), |place| match &listed {
        Some(listed) => listed.get(place).copied(),
        None => parameter(op, "activation_", place),
    })
}

fn parameter(op: &Source, prefix: &str, place: usize) -> Option<f64> {
    let names: &[_] = if place == 0 { &["alpha"] } else { &["beta", "gamma"] };
    names.iter().find_map(|name| op.attributes.float(&format!("{prefix}{name}")))
}

fn plain(b: &mut Builder, op: &Source) -> Result<ValueId> {
    named(op.op().short_name(), |place| parameter(op, "", place))?.lower(b, op.input(0)?)
}

fn gelu(op: &Source) -> Result<Activation> {
    match op.str_or("approximate", "none") {
        "none" => Ok(Activation::Gelu),
        "tanh" => Ok(Activation::GeluTanh),
        other => Err(unknown("approximate", other)),
    }
}

fn swish(slope: f64) -> Activation {
    if slope == 1.0 { Activation::Swish } else { Activation::ScaledSwish { slope } }
}

fn after_bias(b: &mut Builder, op: &Source, activation: Activation) -> Result<ValueId> {
    let bias = op.optional(1)?;
    b.widened(&[op.input(0)?], |b, x| {
        let x = plus(b, x[0], bias)?;
        activation.lower(b, x)
    })
}

fn gated(b: &mut Builder, op: &Source, activation: Activation) -> Result<ValueId> {
    formula(b, op.operands()?, |[gate, x]| activation.on(gate) * x)
}

fn celu(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let alpha = op.float_or("alpha", 1.0);
    formula(b, op.operands()?, |[x]| {
        x.max(0.0) + ((x / alpha).unary(Unary::Expm1) * alpha).min(0.0)
    })
}

fn mish(b: &mut Builder, op: &Source) -> Result<ValueId> {
    formula(b, op.operands()?, |[x]| x * Activation::Softplus.on(x).unary(Unary::Tanh))
}

fn shrink(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (bias, limit, x) = (op.float_or("bias", 0.0), op.float_or("lambd", 0.5), op.input(0)?);
    let real = if b.dtype(x).is_float() { x } else { b.convert(x, DType::F64)? };
    let shrunk = formula(b, [real], |[x]| {
        x.below(-limit).select(x + bias, x.above(limit).select(x - bias, 0.0))
    })?;
    b.convert(shrunk, b.dtype(x))
}

fn clip(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let mut x = op.input(0)?;
    let mut known = |operand, name, default| -> Result<Option<f64>> {
        let Some(bound) = op.optional(operand)? else {
            return Ok(Some(op.float_or(name, default)));
        };
        Ok(b.known(bound)?.and_then(|bound| bound.splat_value()).map(|bound| bound.to_f64()))
    };
    if let (Some(least), Some(greatest)) =
        (known(1, "min", f64::NEG_INFINITY)?, known(2, "max", f64::INFINITY)?)
        && b.dtype(x).is_float()
    {
        return Activation::Clamp(least, greatest).lower(b, x);
    }
    if let Some(least) = op.optional(1)? {
        x = b.maximum(x, least)?;
    }
    op.optional(2)?.map_or(Ok(x), |greatest| b.minimum(x, greatest))
}

type AlongAxis = fn(&mut Builder, ValueId, usize) -> Result<ValueId>;

pub(super) fn plain_softmax(b: &mut Builder, x: ValueId, axis: usize) -> Result<ValueId> {
    softmax(b, x, axis, 1.0)
}

fn hardmax(b: &mut Builder, x: ValueId, axis: usize) -> Result<ValueId> {
    let operands = [first_extreme(b, Reducer::Maximum, x, axis)?, b.like(x, 1), b.like(x, 0)];
    one_hot(b, operands, b.shape(x)[axis], axis as i64)
}

fn along_axis(b: &mut Builder, op: &Source, function: AlongAxis) -> Result<ValueId> {
    let x = op.input(0)?;
    function(b, x, op.axis(-1, b.rank(x))?)
}

/// Before version 13, a row is everything from the axis on.
pub(super) fn over_rows(
    b: &mut Builder,
    x: ValueId,
    axis: i64,
    function: AlongAxis,
) -> Result<ValueId> {
    let shape = b.shape(x);
    let axis = axis_of(axis, shape.len())?;
    let rows = b.reshape(x, &[&shape[..axis], &[element_count(&shape[axis..])]].concat())?;
    let result = function(b, rows, axis)?;
    b.reshape(result, &shape)
}
