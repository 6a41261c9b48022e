//! Classification losses, on scores of shape `[batch, classes, ..]`.

use opscope_ir::DType;
use opscope_runtime::{Builder, Result, ValueId, ensure};

use super::Node;
use super::node::unknown;
use crate::algebra::formula;
use crate::nn::activation::log_softmax;
use crate::nn::gather::gather;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::{Many, One};

pub(super) const OPS: Family = &[
    ("NegativeLogLikelihoodLoss", One(|b, op| likelihood_loss(b, op, op.input(0)?))),
    ("SoftmaxCrossEntropyLoss", Many(cross_entropy)),
];

fn cross_entropy(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let logarithms = log_softmax(b, op.input(0)?, 1)?;
    let loss = likelihood_loss(b, op, logarithms)?;
    Ok(if op.wants(1) { vec![loss, logarithms] } else { vec![loss] })
}

fn likelihood_loss(b: &mut Builder, op: &Source, logarithms: ValueId) -> Result<ValueId> {
    let labels = b.convert(op.input(1)?, DType::I64)?;
    let (places, mut shape) = (b.shape(labels), b.shape(logarithms));
    ensure!(shape.len() > 1, "{} has no classes", b.ty(logarithms));
    let classes = shape.remove(1);
    ensure!(shape == places, "{} are no labels for {}", b.ty(labels), b.ty(logarithms));

    let ignored = b.scalar(DType::I64, op.int_or("ignore_index", i64::MIN));
    let counts = formula(b, [labels, ignored], |[label, ignored]| label.differs(ignored))?;
    let labels = formula(b, [labels, counts], |[label, counts]| counts.select(label, 0.0))?;
    let rows = b.move_axis(logarithms, 1, places.len())?;
    let picked = gather(b, [rows, labels], places.len(), places.len())?;
    let weights = match op.optional(2)? {
        Some(weights) => {
            b.reshape(weights, &[classes]).and_then(|w| gather(b, [w, labels], 0, 0))?
        }
        None => b.splat(b.ty(picked), 1),
    };
    let (reduction, all) = (op.str_or("reduction", "mean"), Vec::from_iter(0..places.len()));
    if !["none", "sum", "mean"].contains(&reduction) {
        return Err(unknown("reduction", reduction));
    }
    formula(b, [picked, weights, counts], |[picked, weight, counts]| {
        let losses = counts.select(-picked * weight, 0.0);
        match reduction {
            "none" => losses,
            "sum" => losses.sum(&all).reshape(&[]),
            _ => (losses.sum(&all) / counts.select(weight, 0.0).sum(&all)).reshape(&[]),
        }
    })
}
