//! Activations, softmax and the losses built on it, with their gradients.

use opscope_ir::DType;
use opscope_runtime::ops::{Indexing, OutOfRange};
use opscope_runtime::{Builder, Comparison, Reducer, Result, Unary, ValueId, ensure};

use crate::algebra::{Algebra, Term, formula};
use crate::nn::activation::{
    Activation, SELU_SCALE, SELU_SCALED_ALPHA, log_softmax, shifted, softmax,
};
use crate::nn::{dimensions, last_axis, positions};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::{Many, One};

pub(super) const OPS: Family = &[
    ("Elu", One(|b, op| Activation::ELU.lower(b, op.input(0)?))),
    ("EluGrad", One(|b, op| gradient(b, op, |dy, y| y.below(0.0).select(dy * (y + 1.0), dy)))),
    ("L2Loss", One(l2_loss)),
    ("LeakyRelu", One(|b, op| Activation::LeakyRelu { slope: slope(op) }.lower(b, op.input(0)?))),
    ("LeakyReluGrad", One(leaky_relu_grad)),
    ("LogSoftmax", One(|b, op| log_softmax(b, op.input(0)?, last_axis(b, op.input(0)?)?))),
    ("Relu", One(|b, op| Activation::RELU.lower(b, op.input(0)?))),
    ("Relu6", One(|b, op| Activation::RELU6.lower(b, op.input(0)?))),
    (
        "Relu6Grad",
        One(|b, op| gradient(b, op, |dy, x| (x.above(0.0) & x.below(6.0)).select(dy, 0.0))),
    ),
    ("ReluGrad", One(|b, op| gradient(b, op, |dy, x| x.above(0.0).select(dy, 0.0)))),
    ("Selu", One(|b, op| Activation::SELU.lower(b, op.input(0)?))),
    ("SeluGrad", One(selu_grad)),
    ("Softmax", One(|b, op| softmax(b, op.input(0)?, last_axis(b, op.input(0)?)?, 1.0))),
    ("SoftmaxCrossEntropyWithLogits", Many(softmax_cross_entropy)),
    ("Softplus", One(|b, op| Activation::Softplus.lower(b, op.input(0)?))),
    ("SoftplusGrad", One(|b, op| gradient(b, op, |dy, x| dy * x.unary(Unary::Logistic)))),
    ("Softsign", One(|b, op| Activation::Softsign.lower(b, op.input(0)?))),
    ("SoftsignGrad", One(|b, op| gradient(b, op, |dy, x| dy / (x.abs() + 1.0).square()))),
    ("SparseSoftmaxCrossEntropyWithLogits", Many(sparse_softmax_cross_entropy)),
];

/// A gradient from that of the output, and from the activation's input or output.
fn gradient(
    b: &mut Builder,
    op: &Source,
    rule: for<'a> fn(Term<'a>, Term<'a>) -> Term<'a>,
) -> Result<ValueId> {
    formula(b, op.operands()?, |[dy, x]| rule(dy, x))
}

fn slope(op: &Source) -> f64 {
    op.attributes.float("alpha").unwrap_or(0.2)
}

fn leaky_relu_grad(b: &mut Builder, op: &Source) -> Result<ValueId> {
    formula(b, op.operands()?, |[dy, x]| x.above(0.0).select(dy, dy * slope(op)))
}

fn selu_grad(b: &mut Builder, op: &Source) -> Result<ValueId> {
    gradient(b, op, |dy, y| dy * y.below(0.0).select(y + SELU_SCALED_ALPHA, SELU_SCALE))
}

fn l2_loss(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let all: Vec<_> = (0..b.rank(op.input(0)?)).collect();
    formula(b, op.operands()?, |[x]| x.square().sum(&all).reshape(&[]) * 0.5)
}

/// Gives the loss of each row, and its gradient.
fn softmax_cross_entropy(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let both = b.broadcast_together(&op.operands::<2>()?)?;
    let [rows, _] = dimensions(b, both[0])?;
    let algebra = Algebra::new(b);
    let (logits, labels) = (shifted(algebra.term(both[0]), 1), algebra.term(both[1]));
    let weights = logits.exp();
    let total = weights.sum(&[1]);
    let loss = (labels * (total.log() - logits)).sum(&[1]).reshape(&[rows]);
    Ok(vec![loss.like(both[0])?, (weights / total - labels).like(both[0])?])
}

fn sparse_softmax_cross_entropy(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let [features, labels] = op.operands()?;
    let shape @ [rows, _] = dimensions(b, features)?;
    ensure!(b.shape(labels) == [rows], "{} are not the labels of {}", b.ty(labels), b.ty(features));
    let labels = b.reshape(labels, &[rows, 1])?;
    let row = positions(b, DType::I32, &shape, 0)?;
    let indexing = Indexing::elements(&shape, vec![0, 1], OutOfRange::Fail);
    let picked = b.gather(features, &[row, labels], indexing)?;
    let class = positions(b, b.dtype(labels), &shape, 1)?;
    let is_label = b.compare(Comparison::Equal, class, labels)?;

    let algebra = Algebra::new(b);
    let [logits, picked, is_label] = algebra.terms([features, picked, is_label]);
    let greatest = logits.reduce(Reducer::Maximum, &[1]);
    let weights = (logits - greatest).exp();
    let total = weights.sum(&[1]);
    let loss = total.log() - (picked.reshape(&[rows, 1]) - greatest);
    let probability = weights / total;
    let gradient = is_label.select(probability - 1.0, probability);
    Ok(vec![loss.reshape(&[rows]).like(features)?, gradient.like(features)?])
}
