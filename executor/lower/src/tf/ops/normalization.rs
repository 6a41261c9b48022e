//! Ops with a parameter for each channel: bias, batch normalization and local response
//! normalization, with their gradients.

use opscope_runtime::{Builder, Reducer, Result, ValueId};

use super::arguments::unused_result;
use super::window::layout_of;
use crate::algebra::{Algebra, Term};
use crate::nn::last_axis;
use crate::nn::normalization::{BatchNorm, LocalResponse, bias_add};
use crate::nn::window::Layout;
use crate::source::{Source, size_of};
use crate::table::Family;
use crate::table::Rule::{Many, One};

pub(super) const OPS: Family = &[
    ("BatchNormWithGlobalNormalization", One(global_normalization)),
    ("BiasAdd", One(|b, op| bias_add(b, op.operands()?, layout_of(op)?))),
    ("BiasAddGrad", One(bias_add_grad)),
    ("BiasAddV1", One(|b, op| bias_add(b, op.operands()?, Layout::ChannelsLast))),
    ("FusedBatchNorm", Many(fused_batch_norm)),
    ("FusedBatchNormGrad", Many(fused_batch_norm_grad)),
    ("FusedBatchNormGradV2", Many(fused_batch_norm_grad)),
    ("FusedBatchNormGradV3", Many(fused_batch_norm_grad)),
    ("FusedBatchNormV2", Many(fused_batch_norm)),
    ("FusedBatchNormV3", Many(fused_batch_norm)),
    ("LRN", One(|b, op| local_response(op)?.normalize(b, op.input(0)?))),
    ("LRNGrad", One(|b, op| local_response(op)?.gradient(b, op.operands()?))),
];

fn bias_add_grad(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let gradient = op.input(0)?;
    let channels = layout_of(op)?.channel_axis(b, gradient)?;
    let others: Vec<_> = (0..b.rank(gradient)).filter(|&axis| axis != channels).collect();
    b.reduce(Reducer::Sum, gradient, &others)
}

pub(super) fn epsilon(op: &Source) -> f64 {
    op.attributes.float("epsilon").unwrap_or(1e-4)
}

fn is_training(op: &Source) -> bool {
    op.attributes.bool("is_training").unwrap_or(true)
}

fn batch_norm(b: &Builder, op: &Source) -> Result<BatchNorm> {
    Ok(BatchNorm { axis: layout_of(op)?.channel_axis(b, op.input(0)?)?, epsilon: epsilon(op) })
}

/// Gives the output, the running mean and variance, and the mean and variance that it used.
pub(super) fn fused_batch_norm(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let operands @ [x, scale, offset, old_mean, old_variance] =
        [op.input(0)?, op.input(1)?, op.input(2)?, op.input(3)?, op.input(4)?];
    let (norm, scratch) = (batch_norm(b, op)?, unused_result(b, op, 5));
    if !is_training(op) {
        return Ok(vec![
            norm.infer(b, operands)?,
            old_mean,
            old_variance,
            old_mean,
            old_variance,
            scratch,
        ]);
    }
    let [y, mean, variance] = norm.train(b, [x, scale, offset])?;
    let count = (b.ty(x).count() / b.shape(x)[norm.axis].max(1)) as f64;
    let algebra = Algebra::new(b);
    let [old_mean, old_variance, mean, variance] =
        algebra.terms([old_mean, old_variance, mean, variance]);
    let unbiased = variance * (count / (count - 1.0).max(1.0));
    // With a weight of 1 the old statistics may be empty.
    let running = |old, new| match op.attributes.float("exponential_avg_factor") {
        None | Some(1.0) => new,
        Some(weight) => Term::lerp(old, new, weight),
    };
    let statistics = [running(old_mean, mean), running(old_variance, unbiased), mean, variance];
    [Ok(y)]
        .into_iter()
        .chain(statistics.map(|term| term.like(scale)))
        .chain([Ok(scratch)])
        .collect()
}

/// Gives the gradients of the input, the scale and the offset.
fn fused_batch_norm_grad(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let operands = [op.input(0)?, op.input(1)?, op.input(2)?, op.input(3)?, op.input(4)?];
    let gradients = batch_norm(b, op)?.gradients(b, operands, is_training(op))?;
    Ok([&gradients[..], &[unused_result(b, op, 3), unused_result(b, op, 4)]].concat())
}

fn global_normalization(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [x, mean, variance, beta, gamma] = op.operands()?;
    let scale = if op.flag("scale_after_normalization") { gamma } else { b.like(gamma, 1) };
    BatchNorm { axis: last_axis(b, x)?, epsilon: op.float("variance_epsilon")? }
        .infer(b, [x, scale, beta, mean, variance])
}

fn local_response(op: &Source) -> Result<LocalResponse> {
    let number = |name, default| op.attributes.float(name).unwrap_or(default);
    let radius = size_of(op.attributes.int("depth_radius").unwrap_or(5))?;
    Ok(LocalResponse {
        radius,
        bias: number("bias", 1.0),
        alpha: number("alpha", 1.0),
        beta: number("beta", 0.5),
    })
}
