//! Non-maximum suppression.

use opscope_ir::{DType, Tensor, TensorType};
use opscope_runtime::{OpKind, Result, ensure};

use crate::common::open_ended::{declared_types, open_ended};
use crate::lowerer::Lowerer;
use crate::nn::boxes::Suppression;
use crate::nn::search::index_vector;
use crate::source::{Source, size_of};
use crate::table::Family;
use crate::table::Rule::General;
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("NonMaxSuppression", General(suppress)),
    ("NonMaxSuppressionV2", General(suppress)),
    ("NonMaxSuppressionV3", General(suppress)),
    ("NonMaxSuppressionV4", General(suppress)),
    ("NonMaxSuppressionV5", General(suppress)),
];

/// Each version adds an operand: the overlap allowed, the least score, and the soft form's sigma.
/// Gives the indices, the soft form's scores, and the number of boxes kept.
fn suppress(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    ensure!(op.inputs.len() >= 3, "needs boxes, scores and a count");
    lowerer.b.describe(OpKind::NonMaxSuppression);
    let (pads, has_scores) = (op.flag("pad_to_max_output_size"), op.inputs.len() > 5);
    let overlap = op.attributes.float("iou_threshold").unwrap_or(0.5);
    let mut types = declared_types(op, 1 + usize::from(has_scores));
    types.push(Some(TensorType::new(DType::I32, [])));
    open_ended(lowerer, &op.inputs, types, move |inputs| {
        let number = |at: usize, default| {
            inputs.get(at).and_then(|x| x.get(0)).map_or(default, |x| x.to_f64())
        };
        let (boxes, scores, most) =
            (&inputs[0], &inputs[1], size_of(number(2, 0.0) as i32 as i64)?);
        ensure!(
            boxes.shape() == [scores.count(), 4],
            "{} are not the boxes of {}",
            boxes.ty(),
            scores.ty()
        );
        let rule = Suppression {
            most,
            overlap: number(3, overlap),
            least: number(4, f64::MIN),
            sigma: number(5, 0.0),
        };
        let (mut indices, mut kept_scores): (Vec<_>, Vec<_>) =
            rule.keep(boxes.to_f64s().as_chunks().0, scores.to_f64s()).into_iter().unzip();
        let count = Tensor::scalar(DType::I32, indices.len() as u64);
        indices.resize(if pads { most } else { indices.len() }, 0);
        kept_scores.resize(indices.len(), 0.0);
        let kept_scores =
            Tensor::from_scalars(TensorType::new(scores.dtype(), [indices.len()]), kept_scores);
        Ok([
            Some(index_vector(DType::I32, &indices)),
            has_scores.then_some(kept_scores),
            Some(count),
        ]
        .into_iter()
        .flatten()
        .collect())
    })
}
