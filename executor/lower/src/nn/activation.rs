//! Activations and softmax.

use opscope_runtime::{Builder, OpKind, Reducer, Result, Unary, ValueId};

use crate::algebra::{Term, formula};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Activation {
    /// Either end may be infinite.
    Clamp(f64, f64),
    LeakyRelu {
        slope: f64,
    },
    /// `scale * x` above zero, and `alpha * (exp(x) - 1)` below.
    Elu {
        alpha: f64,
        scale: f64,
    },
    Gelu,
    GeluTanh,
    Swish,
    /// `x * sigmoid(slope * x)`.
    ScaledSwish {
        slope: f64,
    },
    HardSwish,
    /// `slope * x + offset`.
    Affine {
        slope: f64,
        offset: f64,
    },
    /// The same, clamped to 0 and 1.
    HardSigmoid {
        slope: f64,
        offset: f64,
    },
    /// `scale * tanh(slope * x)`.
    ScaledTanh {
        scale: f64,
        slope: f64,
    },
    /// `x` above the threshold, and otherwise 0.
    ThresholdedRelu {
        threshold: f64,
    },
    Sigmoid,
    Tanh,
    Softplus,
    Softsign,
    /// 1 below zero, and otherwise 0.
    SignBit,
}

pub(crate) const SELU_SCALE: f64 = 1.050_700_987_355_480_5;
pub(crate) const SELU_SCALED_ALPHA: f64 = 1.758_099_340_847_376_8;

impl Activation {
    pub const NONE: Activation = Activation::Clamp(f64::NEG_INFINITY, f64::INFINITY);
    pub const RELU: Activation = Activation::Clamp(0.0, f64::INFINITY);
    pub const RELU6: Activation = Activation::Clamp(0.0, 6.0);
    pub const ELU: Activation = Activation::Elu { alpha: 1.0, scale: 1.0 };
    pub const SELU: Activation = Activation::Elu { alpha: SELU_SCALED_ALPHA, scale: SELU_SCALE };

    /// As an op of its own.
    pub fn lower(self, b: &mut Builder, x: ValueId) -> Result<ValueId> {
        if let Some(named) = self.named() {
            b.describe(OpKind::Activation(named));
        }
        self.apply(b, x)
    }

    /// As the last part of another op.
    pub fn apply(self, b: &mut Builder, x: ValueId) -> Result<ValueId> {
        match self {
            Activation::NONE => Ok(x),
            Activation::Sigmoid => b.unary(Unary::Logistic, x),
            Activation::Tanh => b.unary(Unary::Tanh, x),
            _ => formula(b, [x], |[x]| self.on(x)),
        }
    }

    pub fn on(self, x: Term) -> Term {
        match self {
            Activation::NONE => x,
            Activation::Clamp(least, f64::INFINITY) => x.max(least),
            Activation::Clamp(least, greatest) => x.clamp(least, greatest),
            Activation::LeakyRelu { slope } => x.above(0.0).select(x, x * slope),
            Activation::Elu { alpha, scale } => {
                x.below(0.0).select(times(x.unary(Unary::Expm1), alpha), times(x, scale))
            }
            Activation::Gelu => {
                x * 0.5 * ((x * std::f64::consts::FRAC_1_SQRT_2).unary(Unary::Erf) + 1.0)
            }
            Activation::GeluTanh => {
                let inner = (x + x.square() * x * 0.044715) * std::f64::consts::FRAC_2_PI.sqrt();
                x * 0.5 * (inner.unary(Unary::Tanh) + 1.0)
            }
            Activation::Swish => x * x.unary(Unary::Logistic),
            Activation::ScaledSwish { slope } => x * (x * slope).unary(Unary::Logistic),
            Activation::Affine { slope, offset } => x * slope + offset,
            Activation::HardSigmoid { slope, offset } => (x * slope + offset).clamp(0.0, 1.0),
            Activation::ScaledTanh { scale, slope } => (x * slope).unary(Unary::Tanh) * scale,
            Activation::ThresholdedRelu { threshold } => x.above(threshold).select(x, 0.0),
            Activation::HardSwish => x * (x + 3.0).clamp(0.0, 6.0) * (1.0 / 6.0),
            Activation::Sigmoid => x.unary(Unary::Logistic),
            Activation::Tanh => x.unary(Unary::Tanh),
            Activation::Softplus => x.max(0.0) + (-x.abs()).exp().unary(Unary::Log1p),
            Activation::Softsign => x / (x.abs() + 1.0),
            Activation::SignBit => x.below(0.0).select(x.number(1.0), 0.0),
        }
    }

    /// The activation as reports know it, if they do.
    fn named(self) -> Option<opscope_runtime::Activation> {
        use opscope_runtime::Activation as Named;
        Some(match self {
            Activation::RELU => Named::Relu,
            Activation::RELU6 => Named::Relu6,
            Activation::ELU => Named::Elu,
            Activation::LeakyRelu { .. } => Named::LeakyRelu,
            Activation::Gelu => Named::Gelu,
            Activation::GeluTanh => Named::GeluTanh,
            Activation::Swish => Named::Swish,
            Activation::HardSwish => Named::HardSwish,
            Activation::Sigmoid => Named::Sigmoid,
            Activation::Tanh => Named::Tanh,
            _ => return None,
        })
    }
}

fn times(x: Term, factor: f64) -> Term {
    if factor == 1.0 { x } else { x * factor }
}

/// A leaky ReLU whose slopes are a tensor.
pub(crate) fn prelu(b: &mut Builder, [x, slopes]: [ValueId; 2]) -> Result<ValueId> {
    formula(b, [x, slopes], |[x, slope]| x.below(0.0).select(x * slope, x))
}

/// Logits less their greatest, so that no exponential overflows.
pub(crate) fn shifted(logits: Term, axis: usize) -> Term {
    logits - logits.reduce(Reducer::Maximum, &[axis])
}

/// The softmax of `logits * beta`.
pub(crate) fn softmax(b: &mut Builder, logits: ValueId, axis: usize, beta: f64) -> Result<ValueId> {
    b.describe(OpKind::Softmax);
    formula(b, [logits], |[x]| {
        let weights = shifted(times(x, beta), axis).exp();
        weights / weights.sum(&[axis])
    })
}

pub(crate) fn log_softmax(b: &mut Builder, logits: ValueId, axis: usize) -> Result<ValueId> {
    b.describe(OpKind::Softmax);
    formula(b, [logits], |[x]| {
        let x = shifted(x, axis);
        x - x.exp().sum(&[axis]).log()
    })
}
