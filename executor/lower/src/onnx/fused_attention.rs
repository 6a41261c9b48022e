//! The attention ops that ONNX Runtime's optimizers and model builders write.

use opscope_ir::{DType, TensorType};
use opscope_runtime::ops::Padding;
use opscope_runtime::{Builder, Error, OpKind, Result, Unary, ValueId, ensure};

use super::Node;
use super::attention::{after_past, rotate_at, used_angles, with_heads};
use super::indexing::written_at;
use super::node::plus;
use super::qlinear::{offset, rescaled};
use crate::algebra::formula;
use crate::common::operands::size_operand;
use crate::nn::arrange::split_into;
use crate::nn::attention::{Attention, join_heads, length_mask, split_heads, window_masks};
use crate::nn::integer::integer_matmul;
use crate::nn::normalization::LayerNorm;
use crate::nn::{dimensions, positions};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::{Many, One};

pub(super) const OPS: Family = &[
    ("com.microsoft.Attention", Many(with_projection)),
    ("com.microsoft.GroupQueryAttention", Many(grouped)),
    ("com.microsoft.MultiHeadAttention", Many(multi_head)),
    ("com.microsoft.QAttention", Many(with_quantized_projection)),
    ("com.microsoft.RotaryEmbedding", One(rotary)),
];

/// A scale of 0 is the default.
fn scale(op: &Source) -> Option<f64> {
    op.attributes.float("scale").filter(|&scale| scale != 0.0)
}

/// Which keys are not padding, from a mask of ones, the lengths, or the ends and then the starts.
fn unpadded(b: &mut Builder, mask: ValueId, batch: usize, keys: usize) -> Result<ValueId> {
    let spread = match b.shape(mask)[..] {
        [count] if count == batch => return length_mask(b, keys, mask),
        [count] if count == 2 * batch => {
            let [ends, starts] = [0, batch].map(|first| {
                b.narrow(mask, 0, first, batch).and_then(|places| length_mask(b, keys, places))
            });
            return formula(b, [ends?, starts?], |[early, too_early]| {
                early & too_early.unary(Unary::Not)
            });
        }
        [examples, keys] => b.reshape(mask, &[examples, 1, 1, keys])?,
        [_, _, _] => b.expand(mask, 1)?,
        _ => return Err(Error::unsupported(format!("a mask of {}", b.ty(mask)))),
    };
    formula(b, [spread], |[flag]| flag.above(0.0))
}

/// Gives the result, and the masked scores. `past` is the number of keys before the first query's.
fn attend(
    b: &mut Builder,
    op: &Source,
    heads: [ValueId; 3],
    past: usize,
    [padding, bias]: [Option<ValueId>; 2],
) -> Result<[ValueId; 2]> {
    let ([batch, _, steps, _], [_, _, total, _]) =
        (dimensions(b, heads[0])?, dimensions(b, heads[1])?);
    let mut masks = Vec::from_iter(bias);
    if let Some(padding) = padding {
        let counts = unpadded(b, padding, batch, total)?;
        let penalty = b.scalar(DType::F32, op.float_or("mask_filter_value", -10000.0));
        masks.push(formula(b, [penalty, counts], |[penalty, counts]| counts.select(0.0, penalty))?);
    }
    let first = b.scalar(DType::I64, past as u64);
    let is_causal = op.flag("unidirectional") && steps > 1;
    masks.extend(window_masks(b, [steps, total], first, [None, is_causal.then_some(0)])?);
    let attended =
        Attention { scale: scale(op), masks, ..Attention::default() }.attend(b, heads)?;
    Ok([join_heads(b, attended.result)?, b.convert(attended.masked, b.dtype(heads[0]))?])
}

/// From queries, keys and values side by side. The past and the present hold keys, and then values.
fn from_projected(
    b: &mut Builder,
    op: &Source,
    all: ValueId,
    past: Option<ValueId>,
    masks: [Option<ValueId>; 2],
) -> Result<Vec<ValueId>> {
    op.refuse(&[], &["do_rotary", "past_present_share_buffer"])?;
    let [_, _, width] = dimensions(b, all)?;
    let sizes = op.attributes.ints("qkv_hidden_sizes").filter(|sizes| sizes.len() == 3);
    let parts = split_into(b, all, 2, &sizes.unwrap_or(vec![width as i64 / 3; 3]))?;
    let mut heads = [parts[0], parts[1], parts[2]];
    for (index, part) in heads.iter_mut().enumerate() {
        let earlier =
            past.filter(|_| index > 0).map(|past| b.pick(past, 0, index - 1)).transpose()?;
        *part =
            with_heads(b, op, *part, "num_heads").and_then(|new| after_past(b, new, earlier))?;
    }
    let past = b.shape(heads[1])[2] - b.shape(heads[0])[2];
    let mut results = vec![attend(b, op, heads, past, masks)?[0]];
    if op.wants(1) {
        results.push(b.stack(&heads[1..], 0)?);
    }
    Ok(results)
}

fn with_projection(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    b.describe(OpKind::Attention);
    let product = b.matmul(op.input(0)?, op.input(1)?)?;
    let all = plus(b, product, op.optional(2)?)?;
    from_projected(b, op, all, op.optional(4)?, [op.optional(3)?, op.optional(5)?])
}

fn with_quantized_projection(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    b.describe(OpKind::Attention);
    let (x, weights) = (offset(b, op, [0, 6])?, offset(b, op, [1, 7])?);
    let sums = integer_matmul(b, x, weights)?;
    let product = rescaled(b, sums, [op.input(3)?, op.input(4)?])?;
    let all = plus(b, product, op.optional(2)?)?;
    from_projected(b, op, all, op.optional(8)?, [op.optional(5)?, None])
}

fn multi_head(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    op.refuse(&[(8, "past_sequence_length"), (9, "cache_indirection")], &[])?;
    let (mut heads, mut start) = (Vec::new(), 0);
    for operand in 0..3 {
        // Rank 5 holds this operand and the later ones, as `[batch, steps, heads, operand, depth]`.
        let holder = (0..=operand).rfind(|&holder| op.has(holder)).unwrap_or(0);
        let mut x = op.input(holder)?;
        if let [batch, steps, count, _, depth] = b.shape(x)[..] {
            x = b.pick(x, 3, operand - holder)?;
            x = b.reshape(x, &[batch, steps, count * depth])?;
        }
        // Keys and values that have their heads apart come from a cache, with their bias in them.
        if let ([_, _, width], Some(biases)) = (&b.shape(x)[..], op.optional(3)?) {
            let bias = b.narrow(biases, 0, start, *width)?;
            (x, start) = (b.add(x, bias)?, start + width);
        }
        heads.push(with_heads(b, op, x, "num_heads")?);
    }
    let (keys, values) =
        (after_past(b, heads[1], op.optional(6)?)?, after_past(b, heads[2], op.optional(7)?)?);
    let past = b.shape(keys)[2] - b.shape(heads[1])[2];
    let [result, scores] =
        attend(b, op, [heads[0], keys, values], past, [op.optional(4)?, op.optional(5)?])?;
    Ok([result, keys, values, scores][..op.result_types.len().min(4)].to_vec())
}

/// The queries, keys and values of a grouped attention, which may be side by side in one operand.
fn grouped_heads(b: &mut Builder, op: &Source) -> Result<[ValueId; 3]> {
    let (heads, shared) = (op.size("num_heads")?, op.size("kv_num_heads")?);
    let counts = [heads, shared, shared];
    let mut parts = if op.has(1) {
        (0..3).map(|at| split_heads(b, op.input(at)?, counts[at])).collect::<Result<Vec<_>>>()?
    } else {
        let all = split_heads(b, op.input(0)?, heads.saturating_add(shared.saturating_mul(2)))?;
        split_into(b, all, 1, &counts.map(|count| count as i64))?
    };
    for (part, (gain, name)) in
        parts.iter_mut().zip([(14, "q_norm_epsilon"), (15, "k_norm_epsilon")])
    {
        if let Some(gain) = op.optional(gain)? {
            let epsilon = op.float_or(name, op.float_or("qk_norm_epsilon", 1e-6));
            *part = LayerNorm { axes: &[3], epsilon, subtracts_mean: false }
                .normalize(b, [*part, gain])?;
        }
    }
    Ok([parts[0], parts[1], parts[2]])
}

/// Each example has a length of its own, and its new keys follow its last ones in the cache.
fn grouped(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    b.describe(OpKind::Attention);
    op.refuse(
        &[(12, "k_scale"), (13, "v_scale"), (16, "query_seqlens")],
        &["sliding_window_cache"],
    )?;
    let [mut queries, mut keys, values] = grouped_heads(b, op)?;
    let ([batch, heads, steps, _], total) = (dimensions(b, queries)?, size_operand(b, op, 6)?);
    let last = b.reshape(op.input(5)?, &[batch, 1])?;
    let lengths = formula(b, [last], |[last]| last + 1.0)?;
    let firsts = match total == steps {
        true => b.splat(b.ty(lengths), 0),
        false => formula(b, [lengths], |[length]| (length - steps as f64).max(0.0))?,
    };
    if op.flag("do_rotary") {
        let counted = positions(b, b.dtype(firsts), &[1, steps], 1)?;
        let places = op.optional(9)?.map_or_else(|| b.add(firsts, counted), Ok)?;
        for x in [&mut queries, &mut keys] {
            *x = rotate_at(
                b,
                [*x, op.input(7)?, op.input(8)?, places],
                op.flag("rotary_interleaved"),
            )?;
        }
    }
    let mut present = |new: ValueId, past: usize| {
        let Some(past) = op.optional(past)? else { return Ok(new) };
        let ([_, _, held, _], mut edges) = (dimensions(b, past)?, [Padding::default(); 4]);
        edges[2].after = total.saturating_sub(held) as i64;
        let zero = b.like(past, 0);
        let cache = b.pad(past, zero, &edges)?;
        written_at(b, [cache, new, firsts], 2, false)
    };
    let (keys, values) = (present(keys, 3)?, present(values, 4)?);
    // A cache that is allocated for the longest text is read only as far as it is filled.
    let operands = [queries, b.narrow(keys, 2, 0, total)?, b.narrow(values, 2, 0, total)?];

    let before = op.size("local_window_size").ok().map(|size| size.saturating_sub(1));
    let after = (op.int_or("causal", 1) != 0).then_some(0);
    let mut masks = window_masks(b, [steps, total], firsts, [before, after])?;
    masks.push(length_mask(b, total, lengths)?);
    masks.extend(op.optional(10)?.map(|bias| b.narrow(bias, 3, 0, total)).transpose()?);
    let sink = match op.optional(11)? {
        Some(sinks) => Some(b.reshape(sinks, &[heads, 1, 1])?),
        None => (op.int_or("smooth_softmax", 0) == 1).then(|| b.like(queries, 0)),
    };
    let attention =
        Attention { scale: scale(op), softcap: op.float_or("softcap", 0.0), masks, sink };
    let attended = attention.attend(b, operands)?;
    let shown = if op.int_or("qk_output", 0) == 2 { attended.weights } else { attended.capped };
    let all = [join_heads(b, attended.result)?, keys, values, b.convert(shown, b.dtype(queries))?];
    Ok(all[..op.result_types.len().min(4)].to_vec())
}

/// One position is that of the first step.
fn rotary(b: &mut Builder, op: &Source) -> Result<ValueId> {
    op.refuse(&[], &["is_packed_batching"])?;
    let [given, mut places, cosines, sines] = op.operands()?;
    let (cosines, sines) = (used_angles(b, op, cosines)?, used_angles(b, op, sines)?);
    let x = match (&b.shape(given)[..], op.size("num_heads")) {
        ([_, _, _], Ok(heads @ 1..)) => split_heads(b, given, heads)?,
        ([_, _, width], _) => {
            split_heads(b, given, width / (2 * dimensions::<2>(b, cosines)?[1]).max(1))?
        }
        _ => given,
    };
    let [_, _, steps, _] = dimensions(b, x)?;
    if b.rank(places) < 2 {
        ensure!(b.ty(places).count() == 1, "the positions are {}", b.ty(places));
        let counted = b.iota(TensorType::new(b.dtype(places), [1, steps]), 1)?;
        places = b.add(counted, places)?;
    }
    let turned = rotate_at(b, [x, cosines, sines, places], op.flag("interleaved"))?;
    if b.rank(given) == 3 { join_heads(b, turned) } else { Ok(turned) }
}
