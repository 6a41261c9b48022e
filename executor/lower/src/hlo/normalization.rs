//! Batch normalization.

use opscope_runtime::{Builder, Result, ValueId};

use super::quantized::{real_operands, stored_result};
use crate::nn::normalization::BatchNorm;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::{Many, One};

pub(super) const OPS: Family = &[
    ("batch_norm_grad", Many(batch_norm_grad)),
    ("batch_norm_inference", One(batch_norm_inference)),
    ("batch_norm_training", Many(batch_norm_training)),
];

fn batch_norm(op: &Source) -> Result<BatchNorm> {
    Ok(BatchNorm { axis: op.size("feature_index")?, epsilon: op.float("epsilon")? })
}

fn batch_norm_inference(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let operands = real_operands(b, op)?;
    let result = batch_norm(op)?.infer(b, operands)?;
    stored_result(b, op, result)
}

fn batch_norm_training(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let [y, mean, variance] = batch_norm(op)?.train(b, op.operands()?)?;
    Ok(vec![y, b.convert(mean, b.dtype(y))?, b.convert(variance, b.dtype(y))?])
}

fn batch_norm_grad(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let [x, scale, mean, variance, dy] = op.operands()?;
    Ok(batch_norm(op)?.gradients(b, [dy, x, scale, mean, variance], true)?.to_vec())
}
