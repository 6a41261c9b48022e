//! Scaled dot-product attention, and rotary position embeddings. Heads are laid out as
//! `[batch, heads, steps, depth]`.

use opscope_ir::{DType, TensorType};
use opscope_runtime::{Builder, ContractionAxes, OpKind, Reducer, Result, Unary, ValueId, ensure};

use super::{dimensions, last_axis, positions};
use crate::algebra::{formula, widened};

/// Takes `[batch, steps, heads * depth]` apart.
pub(crate) fn split_heads(b: &mut Builder, x: ValueId, heads: usize) -> Result<ValueId> {
    let [batch, steps, width] = dimensions(b, x)?;
    ensure!(heads > 0 && width.is_multiple_of(heads), "{} has no {heads} equal heads", b.ty(x));
    let x = b.reshape(x, &[batch, steps, heads, width / heads])?;
    b.permute(x, &[0, 2, 1, 3])
}

/// Undoes [`split_heads`].
pub(crate) fn join_heads(b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let [batch, heads, steps, depth] = dimensions(b, x)?;
    let x = b.permute(x, &[0, 2, 1, 3])?;
    b.reshape(x, &[batch, steps, heads * depth])
}

/// Multiplies each head's rows by the matrix that its group shares, without repeating that. `depth`
/// is the matrix's axis that is summed over. Gives at least `f32`.
fn grouped_product(b: &mut Builder, [rows, shared]: [ValueId; 2], depth: usize) -> Result<ValueId> {
    let ([batch, heads, steps, width], other) = (dimensions(b, rows)?, dimensions::<4>(b, shared)?);
    let (groups, dtype) = (other[1], widened(b.dtype(rows)));
    ensure!(groups > 0 && heads.is_multiple_of(groups), "{heads} heads cannot share {groups}");
    let (rows, shared) = (b.convert(rows, dtype)?, b.convert(shared, dtype)?);
    let rows = b.reshape(rows, &[batch, groups, heads / groups, steps, width])?;
    let product = b.contract(
        ContractionAxes { operand: rows, batch: &[0, 1], depth: &[4] },
        ContractionAxes { operand: shared, batch: &[0, 1], depth: &[depth] },
    )?;
    b.reshape(product, &[batch, heads, steps, other[5 - depth]])
}

/// `[batch, heads, queries, keys]`. The scale is the inverse root of the depth unless it is given.
pub(crate) fn scores(
    b: &mut Builder,
    [queries, keys]: [ValueId; 2],
    scale: Option<f64>,
) -> Result<ValueId> {
    b.describe(OpKind::Attention);
    let [.., depth] = dimensions::<4>(b, queries)?;
    let products = grouped_product(b, [queries, keys], 3)?;
    formula(b, [products], |[product]| product * scale.unwrap_or((depth as f64).sqrt().recip()))
}

/// The weighted sums of the values, in their type.
pub(crate) fn weighted_values(b: &mut Builder, [weights, values]: [ValueId; 2]) -> Result<ValueId> {
    let sums = grouped_product(b, [weights, values], 2)?;
    b.convert(sums, b.dtype(values))
}

/// Tensors here broadcast against the scores.
#[derive(Clone, Default)]
pub(crate) struct Attention {
    pub scale: Option<f64>,
    /// If positive, scores are squeezed into this magnitude by a `tanh`.
    pub softcap: f64,
    /// A boolean one hides the keys where it is false, and any other is added.
    pub masks: Vec<ValueId>,
    /// The score of one more key, which has no value.
    pub sink: Option<ValueId>,
}

/// An attention's result, and the steps towards it. What is not used is not stored.
pub(crate) struct Attended {
    pub scores: ValueId,
    pub capped: ValueId,
    pub masked: ValueId,
    pub weights: ValueId,
    pub result: ValueId,
}

impl Attention {
    /// There may be fewer heads of keys and values than of queries. A query that sees no key gives 0.
    pub fn attend(
        &self,
        b: &mut Builder,
        [queries, keys, values]: [ValueId; 3],
    ) -> Result<Attended> {
        let (scores, cap) = (scores(b, [queries, keys], self.scale)?, self.softcap);
        let capped = match cap > 0.0 {
            true => formula(b, [scores], |[score]| (score / cap).unary(Unary::Tanh) * cap)?,
            false => scores,
        };
        let (TensorType { dtype, shape }, mut masked) = (b.ty(scores), capped);
        for &mask in &self.masks {
            let mask = if b.dtype(mask) == DType::Bool { mask } else { b.convert(mask, dtype)? };
            masked = match b.broadcast(mask, &shape)? {
                mask if b.dtype(mask) == dtype => b.add(masked, mask)?,
                mask => formula(b, [masked, mask], |[x, sees]| sees.select(x, f64::NEG_INFINITY))?,
            };
        }
        let lowest = if dtype == DType::F64 { f64::MIN } else { f32::MIN.into() };
        let floor = self.sink.map_or(Ok(b.scalar(dtype, lowest)), |sink| b.convert(sink, dtype))?;
        let weights = formula(b, [masked, floor], |[x, floor]| {
            let greatest = x.reduce(Reducer::Maximum, &[3]).max(floor);
            let terms = (x - greatest).exp();
            // The greatest term is 1, unless all are 0.
            terms
                / match self.sink {
                    Some(_) => terms.sum(&[3]) + (floor - greatest).exp(),
                    None => terms.sum(&[3]).max(f64::from(f32::MIN_POSITIVE)),
                }
        })?;
        let result = weighted_values(b, [weights, values])?;
        Ok(Attended { scores, capped, masked, weights, result })
    }
}

/// One number, or one for each example, as `i32` and so that it broadcasts against scores.
pub(crate) fn for_each_example(b: &mut Builder, numbers: ValueId) -> Result<ValueId> {
    let numbers = b.convert(numbers, DType::I32)?;
    b.reshape(numbers, &[b.ty(numbers).count(), 1, 1, 1])
}

/// The masks that let each query see keys at most so far before and after its own position. `first`
/// is the position of the first query, for each example.
pub(crate) fn window_masks(
    b: &mut Builder,
    [queries, keys]: [usize; 2],
    first: ValueId,
    [before, after]: [Option<usize>; 2],
) -> Result<Vec<ValueId>> {
    let [query, key] = [0, 1].map(|axis| positions(b, DType::I32, &[queries, keys], axis));
    let operands = [query?, key?, for_each_example(b, first)?];
    let reach = |steps: usize| steps.min(i32::MAX as usize / 2) as f64;
    let earliest = before.map(|steps| {
        formula(b, operands, |[query, key, first]| key.at_least(query + first - reach(steps)))
    });
    let latest = after.map(|steps| {
        formula(b, operands, |[query, key, first]| key.at_most(query + first + reach(steps)))
    });
    earliest.into_iter().chain(latest).collect()
}

/// The mask of the first `lengths` keys of each example.
pub(crate) fn length_mask(b: &mut Builder, keys: usize, lengths: ValueId) -> Result<ValueId> {
    let operands = [positions(b, DType::I32, &[keys], 0)?, for_each_example(b, lengths)?];
    formula(b, operands, |[key, length]| key.below(length))
}

/// Turns pairs of the first elements of each head, by angles of shape `[batch, steps, pairs]`. The
/// two of a pair are neighbours if interleaved, and otherwise in the two halves.
pub(crate) fn rotate(
    b: &mut Builder,
    [x, cosines, sines]: [ValueId; 3],
    is_interleaved: bool,
) -> Result<ValueId> {
    let ([batch, heads, steps, depth], last) = (dimensions(b, x)?, last_axis(b, cosines)?);
    let pairs = b.shape(cosines)[last];
    ensure!(last == 2 && 2 * pairs <= depth, "{} cannot turn {}", b.ty(cosines), b.ty(x));
    let (split, axis) = if is_interleaved { ([pairs, 2], 4) } else { ([2, pairs], 3) };
    let turned = b.narrow(x, 3, 0, 2 * pairs)?;
    let turned = b.reshape(turned, &[batch, heads, steps, split[0], split[1]])?;
    let (cosines, sines) = (b.expand(cosines, 1)?, b.expand(sines, 1)?);
    let operands = [b.pick(turned, axis, 0)?, b.pick(turned, axis, 1)?, cosines, sines];
    let parts = [
        formula(b, operands, |[x, y, cos, sin]| x * cos - y * sin)?,
        formula(b, operands, |[x, y, cos, sin]| y * cos + x * sin)?,
    ];
    let turned = b.stack(&parts, axis)?;
    let turned = b.reshape(turned, &[batch, heads, steps, 2 * pairs])?;
    if 2 * pairs == depth {
        return Ok(turned);
    }
    let rest = b.narrow(x, 3, 2 * pairs, depth - 2 * pairs)?;
    b.concatenate(&[turned, rest], 3)
}
