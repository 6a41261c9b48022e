//! `ai.onnx.ml`, which scikit-learn, XGBoost and LightGBM are exported to.
//!
//! Where the specification is silent, as it is on models of two classes, results are ONNX Runtime's.

pub(super) mod features;
pub(super) mod linear;
pub(super) mod svm;
pub(super) mod trees;

use opscope_ir::{Attribute, DType, Tensor};
use opscope_runtime::ops::OutOfRange;
use opscope_runtime::{Builder, Error, Reducer, Result, Unary, ValueId};

use super::Node;
use super::node::unknown;
use crate::algebra::formula;
use crate::nn::activation::{shifted, softmax};
use crate::nn::positions;
use crate::source::Source;

/// The first of these attributes that the op has, as a vector. It may be of any length.
fn listed(op: &Source, names: &[&str]) -> Option<Tensor> {
    let vector = |attribute: &Attribute| match attribute {
        Attribute::List(items) => {
            let strings = items.iter().map(|item| item.as_bytes().cloned().unwrap_or_default());
            Tensor::from_strings([items.len()], strings).ok()
        }
        Attribute::String(one) => Tensor::from_strings([1], [one.clone()]).ok(),
        Attribute::Int(one, _) => Some(Tensor::from_vec([1], vec![*one])),
        Attribute::Float(one, _) => Some(Tensor::from_vec([1], vec![*one as f32])),
        other => other.as_tensor().and_then(|tensor| tensor.reshaped([tensor.count()]).ok()),
    };
    let mut found = names.iter().filter_map(|name| vector(op.attributes.get(name)?));
    found.find(|tensor| tensor.count() > 0)
}

fn required(op: &Source, names: &[&str]) -> Result<Tensor> {
    listed(op, names)
        .ok_or_else(|| Error::invalid(format!("the attribute {} is missing", names[0])))
}

/// Numbers that may also be given in `f64`, as the attribute `NAME_as_tensor`. Empty if absent.
fn floats(op: &Source, name: &str) -> Vec<f64> {
    listed(op, &[name, &format!("{name}_as_tensor")]).map(|all| all.to_f64s()).unwrap_or_default()
}

fn integers(op: &Source, name: &str) -> Vec<i64> {
    listed(op, &[name]).map(|all| all.to_i64s()).unwrap_or_default()
}

/// An attribute as a constant of this type, or zero if it is absent.
fn constant_or_zero(b: &mut Builder, op: &Source, name: &str, dtype: DType) -> Result<ValueId> {
    let tensor = listed(op, &[name, &format!("{name}_as_tensor")]);
    let constant = b.constant(tensor.unwrap_or(Tensor::scalar(dtype, 0)));
    b.convert(constant, dtype)
}

/// An operand as `[rows, features]`. A vector is one row.
fn as_rows(b: &mut Builder, x: ValueId) -> Result<ValueId> {
    match b.shape(x)[..] {
        [] | [_] => b.reshape(x, &[1, b.ty(x).count()]),
        [rows, ref rest @ ..] => b.reshape(x, &[rows, opscope_ir::element_count(rest)]),
    }
}

fn float_rows(b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let rows = as_rows(b, x)?;
    b.convert(rows, DType::F32)
}

/// The name of the op's `post_transform`, which newer ops have as a number.
fn transform_name<'m>(op: &Source<'m>) -> &'m str {
    const NUMBERED: [&str; 5] = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"];
    let numbered = |number| NUMBERED.get(number as usize).copied().unwrap_or("?");
    op.attributes
        .int("post_transform")
        .map_or_else(|| op.str_or("post_transform", "NONE"), numbered)
}

fn transformed(b: &mut Builder, op: &Source, scores: ValueId) -> Result<ValueId> {
    match transform_name(op) {
        "NONE" => Ok(scores),
        "LOGISTIC" => b.unary(Unary::Logistic, scores),
        "SOFTMAX" => softmax(b, scores, 1, 1.0),
        "SOFTMAX_ZERO" => formula(b, [scores], |[score]| {
            let share = score.abs().above(1e-7).select(shifted(score, 1).exp(), 0.0);
            share / share.sum(&[1])
        }),
        "PROBIT" => formula(b, [scores], |[p]| (p * 2.0 - 1.0).unary(Unary::ErfInv) * 2f64.sqrt()),
        other => Err(unknown("post_transform", other)),
    }
}

fn class_labels(op: &Source) -> Result<Tensor> {
    required(op, &["classlabels_strings", "classlabels_int64s", "classlabels_ints"])
}

/// The label of each row's first greatest score.
fn winners(b: &mut Builder, op: &Source, scores: ValueId) -> Result<ValueId> {
    let (labels, shape) = (b.constant(class_labels(op)?), b.shape(scores));
    let classes = positions(b, DType::I32, &shape, 1)?;
    let best = formula(b, [classes, scores], |[class, score]| {
        let is_best = score.equals(score.reduce(Reducer::Maximum, &[1]));
        is_best.select(class, shape[1] as f64).reduce(Reducer::Minimum, &[1]).reshape(&shape[..1])
    })?;
    b.take(labels, best, 0, OutOfRange::Clamp)
}

/// The scores of two classes, from that of the second and their `total`.
fn both_classes(b: &mut Builder, second: ValueId, total: f64) -> Result<ValueId> {
    let first = formula(b, [second], |[second]| total - second)?;
    b.concatenate(&[first, second], 1)
}
