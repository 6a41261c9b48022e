//! Attention whose memory is one matrix for each head, updated a step at a time.

use opscope_ir::{DType, TensorType};
use opscope_runtime::ops::OutOfRange;
use opscope_runtime::{Builder, OpKind, Result, ValueId, ensure};

use super::Node;
use crate::algebra::formula;
use crate::nn::attention::{join_heads, split_heads};
use crate::nn::time::Time;
use crate::nn::{dimensions, mark_slow};
use crate::source::{Source, size_of};
use crate::table::Family;
use crate::table::Rule::Many;

pub(super) const OPS: Family = &[("LinearAttention", Many(linear))];

/// An operand in `f32` with `heads` heads, each of which is then repeated to make `all`.
fn heads_of(b: &mut Builder, x: ValueId, heads: usize, all: usize) -> Result<ValueId> {
    let x = b.convert(x, DType::F32)?;
    let x = split_heads(b, x, heads)?;
    let [batch, _, steps, depth] = dimensions(b, x)?;
    let repeated =
        b.broadcast_axes(x, &[batch, heads, all / heads, steps, depth], &[0, 1, 3, 4])?;
    b.reshape(repeated, &[batch, all, steps, depth])
}

/// The update rule follows from which of the decay and the rate are given.
fn linear(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    b.describe(OpKind::Recurrent);
    mark_slow(b);
    let ([queries, keys, values], dtype) = (op.leading()?, b.dtype(op.input(0)?));
    let (of_queries, of_keys) = (op.size("q_num_heads")?, op.size("kv_num_heads")?);
    let heads = size_of(op.int_or("v_num_heads", 0))?.max(of_keys);
    let queries = heads_of(b, queries, of_queries, of_queries.max(heads))?;
    let (keys, values) = (heads_of(b, keys, of_keys, heads)?, heads_of(b, values, heads, heads)?);
    let ([batch, readers, steps, depth], [.., width]) =
        (dimensions(b, queries)?, dimensions::<4>(b, values)?);
    ensure!(readers.is_multiple_of(heads), "{readers} heads cannot share {heads}");
    let decay = op.optional(4)?.map(|decay| heads_of(b, decay, heads, heads)).transpose()?;
    let rate = op
        .optional(5)?
        .map(|rate| heads_of(b, rate, dimensions::<3>(b, rate)?[2], heads))
        .transpose()?;
    let past = op.optional(3)?;
    let past =
        past.unwrap_or_else(|| b.splat(TensorType::new(dtype, [batch, heads, depth, width]), 0));
    let scale = op.attributes.float("scale").filter(|&scale| scale != 0.0);

    let initial = [b.convert(past, DType::F32)?];
    let (last, outputs) =
        Time { steps, is_backward: false, axis: 1 }.run(b, &initial, |b, time, state| {
            let now = |b: &mut Builder, all, axis| {
                b.take(all, time, 2, OutOfRange::Skip).and_then(|x| b.expand(x, axis))
            };
            let (mut state, mut value) = (state[0], now(b, values, 2)?);
            if let Some(decay) = decay {
                let decay = now(b, decay, 3)?;
                state = formula(b, [state, decay], |[state, decay]| state * decay.exp())?;
            }
            if let Some(rate) = rate {
                let (key, rate) = (now(b, keys, 2)?, now(b, rate, 3)?);
                let operands = [value, b.matmul(key, state)?, rate];
                value = formula(b, operands, |[value, recalled, rate]| (value - recalled) * rate)?;
            }
            let operands = [state, now(b, keys, 3)?, value];
            let state = formula(b, operands, |[state, key, value]| state + key * value)?;
            let query = now(b, queries, 2)
                .and_then(|x| b.reshape(x, &[batch, heads, readers / heads, depth]))?;
            let read = b.matmul(query, state)?;
            let read = b.reshape(read, &[batch, readers, width])?;
            let read =
                formula(b, [read], |[read]| read * scale.unwrap_or((depth as f64).sqrt().recip()))?;
            Ok((vec![state], if op.wants(2) { vec![read, state] } else { vec![read] }))
        })?;
    let result = b.move_axis(outputs[0], 1, 2).and_then(|result| join_heads(b, result))?;
    let mut results = vec![b.convert(result, dtype)?];
    for &state in last.iter().chain(&outputs[1..]) {
        results.push(b.convert(state, b.dtype(past))?);
    }
    Ok(results)
}
