//! The custom ops of LiteRT's language models. Their tensors are `[batch, steps, heads, depth]`.

use opscope_ir::{DType, Tensor, TensorType};
use opscope_runtime::ops::{Indexing, OutOfRange};
use opscope_runtime::{Builder, Reducer, Result, ValueId, ensure};

use super::quantized::optional_operand;
use crate::algebra::formula;
use crate::lowerer::Lowerer;
use crate::nn::attention::Attention;
use crate::nn::gather::{Update, scatter};
use crate::nn::{dimensions, positions};
use crate::resource::Resource;
use crate::source::{Source, size_of};
use crate::table::Family;
use crate::table::Rule::{General, Many, One};
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("@odml.scaled_dot_product_attention", One(attention)),
    ("@odml.update_external_kv_cache", Many(update_external_cache)),
    ("@odml.update_kv_cache", General(update_cache)),
];

/// Of queries, keys, values, and a mask that is added to the scores.
fn attention(b: &mut Builder, op: &Source) -> Result<ValueId> {
    const HEADS_FIRST: [usize; 4] = [0, 2, 1, 3];
    let [queries, keys, values] = [0, 1, 2].map(|index| b.permute(op.input(index)?, &HEADS_FIRST));
    let attention = Attention {
        scale: op.attributes.float("scale").filter(|&scale| scale > 0.0),
        softcap: op.attributes.float("logit_cap").unwrap_or(0.0),
        masks: optional_operand(b, op, 3)?.into_iter().map(|mask| mask.value).collect(),
        ..Attention::default()
    };
    let attended = attention.attend(b, [queries?, keys?, values?])?;
    b.permute(attended.result, &HEADS_FIRST)
}

/// Of the two caches, positions, and the keys and values for them. A position that goes back ends
/// the update, since what follows is padding.
fn update_external_cache(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let [key_cache, value_cache, places, keys, values] = op.operands()?;
    let [count] = dimensions(b, places)?;
    let later = count.saturating_sub(1);
    let pairs = [b.narrow(places, 0, count - later, later)?, b.narrow(places, 0, 0, later)?];
    let step = positions(b, DType::I32, &[count], 0)?;
    // Each step of the padding writes the last real one again.
    let sources = formula(b, [pairs[0], pairs[1], step], |[next, place, step]| {
        let before = step.then(&|b, step| b.narrow(step, 0, 0, later));
        step.min(next.below(place).select(before, later as f64).reduce(Reducer::Minimum, &[0]))
    })?;
    let places = b.take(places, sources, 0, OutOfRange::Clamp)?;
    let update = |(cache, steps)| {
        let steps = b.move_axis(steps, 1, 0)?;
        let steps = b.take(steps, sources, 0, OutOfRange::Clamp)?;
        let indexing = Indexing::elements(&b.shape(cache), vec![1], OutOfRange::Fail);
        scatter(b, [cache, steps], &[places], indexing, Update::Replace)
    };
    [(key_cache, keys), (value_cache, values)].into_iter().map(update).collect()
}

/// Of consecutive positions, and the keys and values for them. Gives a layer's two caches, which
/// drop their oldest entries to make room.
fn update_cache(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    const DEFAULT_ENTRIES: i64 = 2048;
    let [places, keys, values] = op.operands()?;
    let stated = op.attributes.int("kv_cache_max").filter(|&entries| entries > 0);
    let entries = size_of(stated.unwrap_or(DEFAULT_ENTRIES))?;
    let layer = op.attributes.int("layer_index").unwrap_or(0);
    let [batch, steps, heads, depth] = dimensions(&lowerer.b, keys)?;
    ensure!(steps <= entries, "{steps} steps do not fit a cache of {entries}");
    let ty = TensorType::new(lowerer.b.dtype(keys), [batch, entries, heads, depth]);
    let mut state = |name: &str, ty: &TensorType| {
        let names = vec![format!("{name} of layer {layer}").into()];
        let stored = Some(Tensor::splat(ty.clone(), 0));
        lowerer.resource(Resource { names, stored, ..Resource::default() })
    };
    let caches = [state("key cache", &ty), state("value cache", &ty)];
    let dropped = state("dropped entries", &TensorType::new(DType::I64, []));

    let (before, b) = (lowerer.read_variable(&dropped)?, &mut lowerer.b);
    let first = b.pick(places, 0, 0)?;
    let first = b.convert(first, DType::I64)?;
    let shift = formula(b, [first, before], |[first, before]| {
        (first - before - (entries - steps) as f64).max(0.0)
    })?;
    let (after, is_full) =
        (b.add(before, shift)?, formula(b, [shift], |[shift]| shift.above(0.0))?);
    let start = b.subtract(first, after)?;
    lowerer.write_variable(&dropped, after)?;
    lowerer.choose(&Value::Tensor(is_full), 2, &mut |lowerer, is_full| {
        for cache in caches.iter().filter(|_| is_full == 1) {
            let (old, b) = (lowerer.read_variable(cache)?, &mut lowerer.b);
            let entry = positions(b, DType::I64, &[entries], 0)?;
            let sources = formula(b, [entry, shift], |[entry, shift]| {
                (entry + shift).below(entries as f64).select(entry + shift, entry)
            })?;
            let moved = b.take(old, sources, 1, OutOfRange::Clamp)?;
            lowerer.write_variable(cache, moved)?;
        }
        Ok(Vec::new())
    })?;
    let update = |(cache, new): (&Value, ValueId)| {
        let (old, b) = (lowerer.read_variable(cache)?, &mut lowerer.b);
        let indexing =
            Indexing { axes: vec![1], sizes: b.shape(new), out_of_range: OutOfRange::Fail };
        let updated = b.scatter([old, new], &[start], indexing, None)?;
        lowerer.write_variable(cache, updated)?;
        Ok(Value::Tensor(updated))
    };
    caches.iter().zip([keys, values]).map(update).collect()
}
