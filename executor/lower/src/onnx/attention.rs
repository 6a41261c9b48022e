//! The standard ops for attention and rotary embeddings.

use opscope_ir::DType;
use opscope_runtime::ops::Padding;
use opscope_runtime::{Binary, Builder, Result, ValueId};

use super::Node;
use super::node::unknown;
use crate::lowerer::Lowerer;
use crate::nn::activation::softmax;
use crate::nn::attention::{
    Attention, join_heads, length_mask, rotate, scores, split_heads, weighted_values, window_masks,
};
use crate::nn::gather::gather;
use crate::nn::{dimensions, last_axis};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::{General, Many, One};
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("Attention", Many(attention)),
    ("RotaryEmbedding", One(rotary)),
    ("ai.onnx.preview.FlexAttention", General(flexible)),
];

/// An operand that has its heads apart already, or as many as an attribute says.
pub(super) fn with_heads(b: &mut Builder, op: &Source, x: ValueId, count: &str) -> Result<ValueId> {
    if b.rank(x) == 4 { Ok(x) } else { split_heads(b, x, op.size(count)?) }
}

/// Keys or values, after those of earlier calls.
pub(super) fn after_past(b: &mut Builder, new: ValueId, past: Option<ValueId>) -> Result<ValueId> {
    past.map_or(Ok(new), |past| b.concatenate(&[past, new], 2))
}

fn attention(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let [given, keys, values] = op.leading()?;
    let queries = with_heads(b, op, given, "q_num_heads")?;
    let (new, values) =
        (with_heads(b, op, keys, "kv_num_heads")?, with_heads(b, op, values, "kv_num_heads")?);
    let (keys, values) =
        (after_past(b, new, op.optional(4)?)?, after_past(b, values, op.optional(5)?)?);
    let ([_, _, steps, _], [_, _, total, _]) = (dimensions(b, queries)?, dimensions(b, keys)?);

    let mut masks = Vec::new();
    if let Some(mask) = op.optional(3)? {
        let (last, mut edges) = (last_axis(b, mask)?, vec![Padding::default(); b.rank(mask)]);
        edges[last].after = total.saturating_sub(b.shape(mask)[last]) as i64;
        let hidden = b.like(mask, if b.dtype(mask).is_float() { f64::NEG_INFINITY } else { 0.0 });
        masks.push(b.pad(mask, hidden, &edges)?);
    }
    let mut first = b.scalar(DType::I64, (total - b.shape(new)[2]) as u64);
    if let Some(lengths) = op.optional(6)? {
        masks.push(length_mask(b, total, lengths)?);
        first = b.with_number(Binary::Subtract, lengths, steps as u64)?;
    }
    let [before, after] = ["left_window_size", "right_window_size"].map(|name| op.size(name).ok());
    masks.extend(window_masks(
        b,
        [steps, total],
        first,
        [before, if op.flag("is_causal") { Some(0) } else { after }],
    )?);

    let (scale, softcap) = (op.attributes.float("scale"), op.float_or("softcap", 0.0));
    let attended =
        Attention { scale, softcap, masks, sink: None }.attend(b, [queries, keys, values])?;
    let result = if b.rank(given) == 3 { join_heads(b, attended.result)? } else { attended.result };
    let shown = match op.int_or("qk_matmul_output_mode", 0) {
        0 => attended.scores,
        1 => attended.capped,
        2 => attended.masked,
        3 => attended.weights,
        other => return Err(unknown("qk_matmul_output_mode", other)),
    };
    let all = [result, keys, values, b.convert(shown, b.dtype(given))?];
    Ok(all[..op.result_types.len().min(4)].to_vec())
}

/// Subgraphs may change the scores, and the weights.
fn flexible<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let [queries, keys, values] = op.operands()?;
    let precision = op.dtype("softmax_precision")?;
    let changed = |lowerer: &mut Lowerer<'m>, x: ValueId, by: &str| {
        let Ok(region) = op.size(by) else { return Ok(x) };
        let dtype = lowerer.b.dtype(x);
        let x = lowerer.b.convert(x, precision.unwrap_or(dtype))?;
        let results = lowerer.region(op, region, vec![Value::Tensor(x)])?;
        lowerer.b.convert(results.first().unwrap_or(&Value::Token).tensor()?, dtype)
    };
    let scores = scores(&mut lowerer.b, [queries, keys], op.attributes.float("scale"))?;
    let scores = changed(lowerer, scores, "score_mod")?;
    let weights = softmax(&mut lowerer.b, scores, 3, 1.0)?;
    let weights = changed(lowerer, weights, "prob_mod")?;
    Ok(vec![Value::Tensor(weighted_values(&mut lowerer.b, [weights, values])?)])
}

/// Turns heads by the rows of two tables at each step's position.
pub(super) fn rotate_at(
    b: &mut Builder,
    [x, cosines, sines, places]: [ValueId; 4],
    is_interleaved: bool,
) -> Result<ValueId> {
    let (cosines, sines) = (gather(b, [cosines, places], 0, 0)?, gather(b, [sines, places], 0, 0)?);
    rotate(b, [x, cosines, sines], is_interleaved)
}

/// The part of a table that `rotary_embedding_dim` leaves.
pub(super) fn used_angles(b: &mut Builder, op: &Source, table: ValueId) -> Result<ValueId> {
    match op.size("rotary_embedding_dim") {
        Ok(size @ 1..) => b.narrow(table, last_axis(b, table)?, 0, size / 2),
        _ => Ok(table),
    }
}

fn rotary(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [given, cosines, sines] = op.leading()?;
    let (cosines, sines) = (used_angles(b, op, cosines)?, used_angles(b, op, sines)?);
    let x = with_heads(b, op, given, "num_heads")?;
    let turned = match op.optional(3)? {
        Some(places) => rotate_at(b, [x, cosines, sines, places], op.flag("interleaved"))?,
        None => rotate(b, [x, cosines, sines], op.flag("interleaved"))?,
    };
    if b.rank(given) == 3 { join_heads(b, turned) } else { Ok(turned) }
}
