//! Normalization by batch, by example and by nearby channels, and the fused ops that end in one.

use opscope_ir::{DType, TensorType};
use opscope_runtime::{Builder, OpKind, Reducer, Result, ValueId, ensure};

use super::Node;
use super::node::{plus, unknown};
use crate::algebra::{Algebra, formula, widened};
use crate::nn::gather::gather;
use crate::nn::normalization::{BatchNorm, LayerNorm, LocalResponse};
use crate::nn::reduce::{mean, reduced_count};
use crate::nn::window::Layout::ChannelsFirst;
use crate::nn::{axes_of, dimensions, last_axis};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::{Many, One};

pub(super) const OPS: Family = &[
    ("BatchNormalization", Many(by_batch)),
    ("GroupNormalization", One(|b, op| by_group(b, op, op.size("num_groups")?))),
    ("InstanceNormalization", One(by_instance)),
    ("LRN", One(local_response)),
    ("LayerNormalization", Many(|b, op| by_layer(b, op, true))),
    ("LpNormalization", One(to_unit_length)),
    ("MeanVarianceNormalization", One(standardise)),
    ("RMSNormalization", Many(|b, op| by_layer(b, op, false))),
    ("SimplifiedLayerNormalization", Many(|b, op| by_layer(b, op, false))),
    ("com.microsoft.EmbedLayerNormalization", Many(embed)),
    ("com.microsoft.SkipLayerNormalization", Many(|b, op| after_skip(b, op, true))),
    ("com.microsoft.SkipSimplifiedLayerNormalization", Many(|b, op| after_skip(b, op, false))),
];

fn epsilon(op: &Source) -> f64 {
    op.float_or("epsilon", 1e-5)
}

/// ONNX Runtime's own ops have another default.
fn fused_epsilon(op: &Source) -> f64 {
    op.float_or("epsilon", 1e-12)
}

/// Computes in at least `f32`, whatever the types of the gain and the offset.
fn normalize(
    b: &mut Builder,
    norm: LayerNorm,
    [x, gain]: [ValueId; 2],
    offset: Option<ValueId>,
) -> Result<ValueId> {
    b.widened(&[x], |b, wide| {
        let gain = b.convert(gain, b.dtype(wide[0]))?;
        let normalized = norm.normalize(b, [wide[0], gain])?;
        plus(b, normalized, offset)
    })
}

/// The mean and the inverse of the standard deviation, which training keeps.
fn statistics(b: &mut Builder, norm: LayerNorm, x: ValueId) -> Result<[ValueId; 2]> {
    let (count, algebra) = (reduced_count(b, x, norm.axes) as f64, Algebra::new(b));
    let x = algebra.term(x);
    let mean = x.sum(norm.axes) / count;
    let centred = if norm.subtracts_mean { x - mean } else { x };
    let precision = (centred.square().sum(norm.axes) / count + norm.epsilon).rsqrt();
    Ok([mean.convert(DType::F32).value()?, precision.convert(DType::F32).value()?])
}

fn by_layer(b: &mut Builder, op: &Source, subtracts_mean: bool) -> Result<Vec<ValueId>> {
    let [x, gain] = op.leading()?;
    let axes = Vec::from_iter(op.axis(-1, b.rank(x))?..b.rank(x));
    let norm = LayerNorm { axes: &axes, epsilon: epsilon(op), subtracts_mean };
    let mut results = vec![normalize(b, norm, [x, gain], op.optional(2)?)?];
    if op.wants(1) {
        results.extend(&statistics(b, norm, x)?[usize::from(!subtracts_mean)..]);
    }
    Ok(results)
}

fn after_skip(b: &mut Builder, op: &Source, subtracts_mean: bool) -> Result<Vec<ValueId>> {
    let [x, skip, gain] = op.leading()?;
    let offset = op.optional(3)?.filter(|_| subtracts_mean);
    let (dtype, axes) = (b.dtype(x), [last_axis(b, x)?]);
    let x = b.convert(x, widened(dtype))?;
    let sum = plus(b, x, Some(skip))?;
    let sum = plus(b, sum, op.optional(if subtracts_mean { 4 } else { 3 })?)?;
    let norm = LayerNorm { axes: &axes, epsilon: fused_epsilon(op), subtracts_mean };
    let normalized = normalize(b, norm, [sum, gain], offset)?;
    let mut results = vec![b.convert(normalized, dtype)?];
    if op.wants(1) {
        results.extend(statistics(b, norm, sum)?);
        results.push(b.convert(sum, dtype)?);
    }
    Ok(results)
}

/// BERT's embedding of words, positions and segments. Also counts the ones of each mask.
fn embed(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let (words, gain) = (op.input(0)?, op.input(5)?);
    let [batch, length] = dimensions(b, words)?;
    let by_word = gather(b, [op.input(2)?, words], 0, 0)?;
    let by_position = match op.optional(8)? {
        Some(positions) => gather(b, [op.input(3)?, positions], 0, 0)?,
        None => b.narrow(op.input(3)?, 0, 0, length)?,
    };
    let mut sum = b.add(by_word, by_position)?;
    if let (Some(segments), Some(table)) = (op.optional(1)?, op.optional(4)?) {
        let by_segment = gather(b, [table, segments], 0, 0)?;
        sum = b.add(sum, by_segment)?;
    }
    let norm = LayerNorm { axes: &[2], epsilon: fused_epsilon(op), subtracts_mean: true };
    let normalized = normalize(b, norm, [sum, gain], op.optional(6)?)?;
    let lengths = match op.optional(7)? {
        Some(mask) => formula(b, [mask], |[mask]| {
            mask.equals(1.0).convert(DType::I32).sum(&[1]).reshape(&[batch])
        })?,
        None => b.splat(TensorType::new(DType::I32, [batch]), 0),
    };
    Ok([normalized, lengths, sum][..op.result_types.len().min(3)].to_vec())
}

fn by_batch(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let [x, parameters @ ..] = op.leading::<5>()?;
    // Before version 9, every element of an example could have statistics of its own.
    let (shape, dtype) = (b.shape(x), widened(b.dtype(x)));
    let flat = match (op.int_or("spatial", 1), &shape[..]) {
        (0, [batch, ..]) => b.reshape(x, &[*batch, b.ty(parameters[0]).count()])?,
        (_, [batch]) => b.reshape(x, &[*batch, 1])?,
        _ => x,
    };
    let vectors = parameters.map(|given| {
        b.convert(given, dtype).and_then(|given| b.reshape(given, &[b.ty(given).count()]))
    });
    let [scale, offset, mean, variance] = vectors;
    let [scale, offset, mean, variance] = [scale?, offset?, mean?, variance?];
    let norm = BatchNorm { axis: 1, epsilon: epsilon(op) };
    if !op.flag("training_mode") && !op.wants(1) {
        let y = norm.infer(b, [flat, scale, offset, mean, variance])?;
        return Ok(vec![b.reshape(y, &shape)?]);
    }
    let [y, new_mean, new_variance] = norm.train(b, [flat, scale, offset])?;
    let weight = 1.0 - op.float_or("momentum", 0.9);
    let mut moved = |old, new| formula(b, [old, new], |[old, new]| old.lerp(new, weight));
    let running = [moved(parameters[2], new_mean)?, moved(parameters[3], new_variance)?];
    let all = [b.reshape(y, &shape)?, running[0], running[1], new_mean, new_variance];
    Ok(all[..op.result_types.len().min(5)].to_vec())
}

fn by_instance(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [x, gain, offset] = op.operands()?;
    let axes = Vec::from_iter(2..b.rank(x));
    let (gain, offset) = (along_channels(b, gain, &axes)?, along_channels(b, offset, &axes)?);
    let norm = LayerNorm { axes: &axes, epsilon: epsilon(op), subtracts_mean: true };
    normalize(b, norm, [x, gain], Some(offset))
}

/// A vector that broadcasts along the `later` axes.
fn along_channels(b: &mut Builder, vector: ValueId, later: &[usize]) -> Result<ValueId> {
    b.reshape(vector, &[vec![b.ty(vector).count()], vec![1; later.len()]].concat())
}

/// The gain and the offset are for each group before version 21, and for each channel since.
fn by_group(b: &mut Builder, op: &Source, groups: usize) -> Result<ValueId> {
    let [x, gain, offset] = op.operands()?;
    let shape = b.shape(x);
    ensure!(shape.len() > 1 && groups > 0, "{} has no {groups} groups of channels", b.ty(x));
    let grouped = [&[shape[0], groups, shape[1] / groups], &shape[2..]].concat();
    let (x, axes) = (b.reshape(x, &grouped)?, Vec::from_iter(2..grouped.len()));
    let each = [vec![groups, b.ty(gain).count() / groups], vec![1; shape.len() - 2]].concat();
    let (gain, offset) = (b.reshape(gain, &each)?, b.reshape(offset, &each)?);
    let norm = LayerNorm { axes: &axes, epsilon: epsilon(op), subtracts_mean: true };
    let normalized = normalize(b, norm, [x, gain], Some(offset))?;
    b.reshape(normalized, &shape)
}

fn standardise(b: &mut Builder, op: &Source) -> Result<ValueId> {
    b.describe(OpKind::LayerNorm);
    let x = op.input(0)?;
    let mut axes = axes_of(&op.attributes.ints("axes").unwrap_or(vec![0, 2, 3]), b.rank(x))?;
    if axes.is_empty() {
        axes.extend(0..b.rank(x));
    }
    let (epsilon, average) = (op.float_or("epsilon", 1e-9), |b: &mut Builder, x| mean(b, x, &axes));
    formula(b, [x], |[x]| {
        let centred = x - x.then(&average);
        centred / (centred.square().then(&average).sqrt() + epsilon)
    })
}

/// Dividing by the greatest magnitude first keeps the squares in range.
fn to_unit_length(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = op.input(0)?;
    let (axes, p) = ([op.axis(-1, b.rank(x))?], op.int_or("p", 2));
    if !(1..=2).contains(&p) {
        return Err(unknown("p", p));
    }
    formula(b, [x], |[x]| {
        let greatest = x.abs().reduce(Reducer::Maximum, &axes);
        let x = x / (greatest.above(0.0) & greatest.below(f64::INFINITY)).select(greatest, 1.0);
        let length = if p == 1 { x.abs().sum(&axes) } else { x.square().sum(&axes).sqrt() };
        x / length.equals(0.0).select(1.0, length)
    })
}

fn local_response(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let size = op.size("size")?;
    if size.is_multiple_of(2) {
        return Err(unknown("the even size", size));
    }
    let response = LocalResponse {
        radius: size / 2,
        bias: op.float_or("bias", 1.0),
        alpha: op.float_or("alpha", 1e-4) / size as f64,
        beta: op.float_or("beta", 0.75),
    };
    let x = ChannelsFirst.enter(b, op.input(0)?)?;
    let normalized = response.normalize(b, x)?;
    ChannelsFirst.leave(b, normalized)
}
