//! Linear classifiers and regressors.

use opscope_ir::DType;
use opscope_runtime::{Builder, ContractionAxes, Result, ValueId, ensure};

use super::{
    both_classes, class_labels, constant_or_zero, float_rows, required, transform_name,
    transformed, winners,
};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::{Many, One};

pub(in crate::onnx) const OPS: Family = &[
    ("ai.onnx.ml.LinearClassifier", Many(classifier)),
    (
        "ai.onnx.ml.LinearRegressor",
        One(|b, op| scores(b, op, "intercepts").and_then(|scores| transformed(b, op, scores))),
    ),
];

/// An attribute as rows of this width.
pub(super) fn matrix(b: &mut Builder, op: &Source, name: &str, width: usize) -> Result<ValueId> {
    let all = required(op, &[name])?;
    ensure!(width > 0 && all.count() % width == 0, "{name} does not have rows of {width}");
    let rows = b.constant(all.reshaped([all.count() / width, width])?);
    b.convert(rows, DType::F32)
}

/// The product of each row of one matrix with each of another.
pub(super) fn row_products(b: &mut Builder, left: ValueId, right: ValueId) -> Result<ValueId> {
    let [left, right] =
        [left, right].map(|operand| ContractionAxes { operand, batch: &[], depth: &[1] });
    b.contract(left, right)
}

/// `bias` names the attribute that is added.
pub(super) fn scores(b: &mut Builder, op: &Source, bias: &str) -> Result<ValueId> {
    let x = float_rows(b, op.input(0)?)?;
    let weights = matrix(b, op, "coefficients", b.shape(x)[1])?;
    let (products, bias) =
        (row_products(b, x, weights)?, constant_or_zero(b, op, bias, DType::F32)?);
    b.add(products, bias)
}

fn classifier(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let scores = scores(b, op, "intercepts")?;
    let [margins, shown] = match b.shape(scores)[1] == 1 && class_labels(op)?.count() == 2 {
        true => {
            let total = f64::from(transform_name(op) == "NONE");
            [both_classes(b, scores, 0.0)?, both_classes(b, scores, total)?]
        }
        false => [scores; 2],
    };
    Ok(vec![winners(b, op, margins)?, transformed(b, op, shown)?])
}
