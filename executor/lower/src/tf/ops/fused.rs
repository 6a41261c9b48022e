//! The ops that TensorFlow's own optimisers make of a contraction and what follows it.

use opscope_runtime::{Builder, Error, Result, ValueId, ensure};

use super::convolution::{Filter, forward};
use super::normalization::{epsilon, fused_batch_norm};
use super::product::mat_mul;
use super::window::layout_of;
use crate::nn::activation::Activation;
use crate::nn::normalization::{BatchNorm, bias_add};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::{Many, One};

pub(super) const OPS: Family = &[
    ("_FusedBatchNormEx", Many(fused_batch_norm_ex)),
    ("_FusedConv2D", One(|b, op| fused_convolution(b, op, Filter::Grouped))),
    ("_FusedConv3D", One(|b, op| fused_convolution(b, op, Filter::Grouped))),
    ("_FusedDepthwiseConv2dNative", One(|b, op| fused_convolution(b, op, Filter::Depthwise))),
    ("_FusedMatMul", One(fused_mat_mul)),
];

fn fused_convolution(b: &mut Builder, op: &Source, kind: Filter) -> Result<ValueId> {
    let output = forward(b, op, kind)?;
    followed_by_fused_ops(b, op, output)
}

fn fused_mat_mul(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let product = mat_mul(b, op)?;
    followed_by_fused_ops(b, op, product)
}

/// Applies `fused_ops` in order; they take the operands after the first two.
fn followed_by_fused_ops(b: &mut Builder, op: &Source, mut x: ValueId) -> Result<ValueId> {
    let (layout, mut used) = (layout_of(op)?, 1);
    let mut next = || {
        used += 1;
        op.input(used)
    };
    for name in op.attributes.get("fused_ops").and_then(|list| list.as_list()).unwrap_or_default() {
        x = match name.as_str().unwrap_or_default() {
            "BiasAdd" => bias_add(b, [x, next()?], layout)?,
            "Add" | "AddV2" => b.add(x, next()?)?,
            "Mul" => b.multiply(x, next()?)?,
            "FusedBatchNorm" => {
                let norm = BatchNorm { axis: layout.channel_axis(b, x)?, epsilon: epsilon(op) };
                norm.infer(b, [x, next()?, next()?, next()?, next()?])?
            }
            activation => activate(b, op, activation, x)?,
        };
    }
    ensure!(used + 1 == op.inputs.len(), "has operands that none of its fused ops takes");
    Ok(x)
}

fn activate(b: &mut Builder, op: &Source, name: &str, x: ValueId) -> Result<ValueId> {
    let activation = match name {
        "Identity" => Activation::NONE,
        "LeakyRelu" => {
            Activation::LeakyRelu { slope: op.attributes.float("leakyrelu_alpha").unwrap_or(0.2) }
        }
        "Relu" => Activation::RELU,
        "Relu6" => Activation::RELU6,
        "Elu" => Activation::ELU,
        "Tanh" => Activation::Tanh,
        "Sigmoid" => Activation::Sigmoid,
        "GeluExact" => Activation::Gelu,
        "GeluApproximate" => Activation::GeluTanh,
        "_MklSwish" => Activation::Swish,
        "_FusedHardSwish" => Activation::HardSwish,
        other => return Err(Error::unsupported(format!("the fused op {other:?}"))),
    };
    activation.apply(b, x)
}

/// Batch normalization, plus any side input, and an activation.
fn fused_batch_norm_ex(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let mut results = fused_batch_norm(b, op)?;
    let sum = op.tensors()?[5..].iter().try_fold(results[0], |sum, &side| b.add(sum, side))?;
    results[0] = activate(b, op, op.attributes.str("activation_mode").unwrap_or("Identity"), sum)?;
    Ok(results)
}
