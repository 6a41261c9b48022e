//! Support vector machines, as LIBSVM has them.

use opscope_ir::{DType, Tensor, TensorType};
use opscope_runtime::ops::OutOfRange;
use opscope_runtime::{Builder, Result, Unary, ValueId, ensure};

use super::linear::{self, matrix, row_products};
use super::{both_classes, constant_or_zero, float_rows, floats, integers, transformed, winners};
use crate::algebra::formula;
use crate::nn::arrange::split_into;
use crate::objects::call::{Effort, emit};
use crate::onnx::Node;
use crate::onnx::node::unknown;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::{Many, One};

pub(in crate::onnx) const OPS: Family =
    &[("ai.onnx.ml.SVMClassifier", Many(classifier)), ("ai.onnx.ml.SVMRegressor", One(regressor))];

/// The kernel of each row with each support vector.
fn kernels(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = float_rows(b, op.input(0)?)?;
    let vectors = matrix(b, op, "support_vectors", b.shape(x)[1])?;
    let parameters = floats(op, "kernel_params");
    let [gamma, offset, degree] = [0, 1, 2].map(|at| parameters.get(at).copied().unwrap_or(0.0));
    let kind = op.str_or("kernel_type", "LINEAR");
    if kind == "RBF" {
        // As a product, the distance between neighbours would be lost in rounding.
        let (x, shape) = (b.expand(x, 1)?, [b.shape(x)[0], b.shape(vectors)[0]]);
        return formula(b, [x, vectors], |[x, v]| {
            ((x - v).square().sum(&[2]) * -gamma).exp().reshape(&shape)
        });
    }
    let products = row_products(b, x, vectors)?;
    match kind {
        "LINEAR" => Ok(products),
        "POLY" => formula(b, [products], |[dot]| (dot * gamma + offset).pow(degree)),
        "SIGMOID" => formula(b, [products], |[dot]| (dot * gamma + offset).unary(Unary::Tanh)),
        other => Err(unknown("kernel_type", other)),
    }
}

fn with_rho(b: &mut Builder, op: &Source, sums: ValueId) -> Result<ValueId> {
    let rho = constant_or_zero(b, op, "rho", DType::F32)?;
    b.add(sums, rho)
}

fn regressor(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let mut scores = if op.int_or("n_supports", 0) > 0 {
        let kernels = kernels(b, op)?;
        let weights = matrix(b, op, "coefficients", b.shape(kernels)[1])?;
        let sums = row_products(b, kernels, weights)?;
        with_rho(b, op, sums)?
    } else {
        linear::scores(b, op, "rho")?
    };
    if op.flag("one_class") {
        scores = formula(b, [scores], |[score]| score.above(0.0).select(score.number(1.0), -1.0))?;
    }
    transformed(b, op, scores)
}

fn pairs(classes: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    (0..classes).flat_map(move |first| (first + 1..classes).map(move |second| (first, second)))
}

/// The score of each pair of classes. A class's vectors have a weight against each other class.
fn duels(b: &mut Builder, op: &Source, counts: &[i64]) -> Result<ValueId> {
    let (kernels, others) = (kernels(b, op)?, counts.len() - 1);
    let weights = matrix(b, op, "coefficients", b.shape(kernels)[1])?;
    ensure!(
        b.shape(weights)[0] == others && floats(op, "rho").len() == counts.len() * others / 2,
        "coefficients and rho are not those of {} classes",
        counts.len()
    );
    let parts =
        split_into(b, kernels, 1, counts)?.into_iter().zip(split_into(b, weights, 1, counts)?);
    let sums = parts.map(|(kernels, weights)| row_products(b, kernels, weights));
    let sums = sums.collect::<Result<Vec<_>>>()?;
    let sums = b.concatenate(&sums, 1)?;
    let mut side = |column: &dyn Fn((usize, usize)) -> usize| {
        let columns = Vec::from_iter(pairs(counts.len()).map(|pair| column(pair) as i64));
        let columns = b.vector(DType::I32, &columns);
        b.take(sums, columns, 1, OutOfRange::Clamp)
    };
    let [first, second] = [side(&|(i, j)| i * others + j - 1)?, side(&|(i, j)| j * others + i)?];
    let both = b.add(first, second)?;
    with_rho(b, op, both)
}

fn classifier(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let counts = integers(op, "vectors_per_class");
    if counts.iter().all(|&count| count == 0) {
        let scores = linear::scores(b, op, "rho")?;
        return Ok(vec![winners(b, op, scores)?, transformed(b, op, scores)?]);
    }
    let (duels, classes) = (duels(b, op, &counts)?, counts.len());
    let votes = by_class(b, duels, classes, Effort::Direct, move |duels| {
        let mut votes = vec![0.0; classes];
        pairs(classes)
            .zip(duels)
            .for_each(|((i, j), &score)| votes[if score > 0.0 { i } else { j }] += 1.0);
        votes
    });
    let scores = if !floats(op, "prob_a").is_empty() {
        let slopes = constant_or_zero(b, op, "prob_a", DType::F32)?;
        let offsets = constant_or_zero(b, op, "prob_b", DType::F32)?;
        let chances = formula(b, [duels, slopes, offsets], |[score, slope, offset]| {
            (-(score * slope + offset)).unary(Unary::Logistic).clamp(1e-7, 1.0 - 1e-7)
        })?;
        by_class(b, chances, classes, Effort::General, move |chances| coupled(chances, classes))
    } else if classes == 2 {
        both_classes(b, duels, 0.0)?
    } else {
        duels
    };
    Ok(vec![winners(b, op, votes)?, transformed(b, op, scores)?])
}

/// For each row, from a number for each pair, one for each class.
fn by_class(
    b: &mut Builder,
    duels: ValueId,
    classes: usize,
    effort: Effort,
    convert: impl Fn(&[f32]) -> Vec<f32> + Send + Sync + 'static,
) -> ValueId {
    let (ty, width) =
        (TensorType::new(DType::F32, [b.shape(duels)[0], classes]), b.shape(duels)[1]);
    emit(b, effort, &[duels], &[Some(ty.clone())], move |call| {
        let duels = call.tensor(0)?.values::<f32>().unwrap_or_default();
        Ok(vec![Tensor::from_scalars(ty.clone(), duels.chunks(width).flat_map(&convert)).into()])
    })[0]
}

/// The probabilities of classes from those of their duels, by the second method of Wu, Lin and Weng.
/// LIBSVM stops early, and its results are those of that step.
fn coupled(chances: &[f32], classes: usize) -> Vec<f32> {
    let mut q = vec![vec![0.0; classes]; classes];
    for ((i, j), &wins) in pairs(classes).zip(chances) {
        let loses = 1.0 - wins;
        (q[i][j], q[j][i]) = (-wins * loses, -wins * loses);
        q[i][i] += loses * loses;
        q[j][j] += wins * wins;
    }
    let dot = |x: &[f32], y: &[f32]| x.iter().zip(y).map(|(x, y)| x * y).sum::<f32>();
    let mut p = vec![1.0 / classes as f32; classes];
    for _ in 0..100 {
        let mut qp: Vec<_> = q.iter().map(|row| dot(row, &p)).collect();
        if qp.iter().all(|entry| (entry - dot(&p, &qp)).abs() < 0.005 / classes as f32) {
            break;
        }
        for (class, row) in q.iter().enumerate() {
            let step = (dot(&p, &qp) - qp[class]) / row[class];
            p[class] += step;
            p.iter_mut().for_each(|share| *share /= 1.0 + step);
            qp.iter_mut()
                .zip(row)
                .for_each(|(entry, q)| *entry = (*entry + step * q) / (1.0 + step));
        }
    }
    p
}
