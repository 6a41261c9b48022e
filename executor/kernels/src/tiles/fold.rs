//! Reductions along the rows and the columns of a tile.

use std::slice;
use std::sync::Arc;

use super::Function;
use super::function::each_element;
use super::step::{Action, Call};
use crate::simd::{Floats, MAX_LANES, Mask, Simd, dispatch};

/// Combines the values into the totals: one by one if they are as many, or else all into the only one.
pub type Combine = Arc<dyn Fn(&mut [u8], &[u8]) + Send + Sync>;

/// A way to combine elements. The first three are on `f32`, and propagate NaN.
#[derive(Clone)]
pub enum Fold {
    /// Adds the sums of whole tiles in `f64`, so that the error does not grow with their number.
    Sum,
    Maximum,
    Minimum,
    Plain {
        identity: u128,
        combine: Combine,
    },
}

/// The actions that a fold is made of.
pub(super) struct Folding {
    /// From each row to one element.
    pub rows: Action,
    pub identity: u128,
    pub total_size: usize,
    /// Combines each row of its first operand into the totals, which are its second and its result.
    pub accumulate: Action,
    /// The same for another thread's totals.
    pub merge: Action,
    /// From the totals to elements, if they differ.
    pub finish: Option<Action>,
}

macro_rules! dense {
    ($simd:ident, $call:ident => $body:expr) => {
        // SAFETY: the promise of `Native`.
        Action::Dense(|isa, $call| dispatch!(isa, $simd => unsafe { $body }))
    };
}

impl Fold {
    pub(super) fn folding(&self, size: usize) -> Folding {
        assert!(size == 4 || matches!(self, Fold::Plain { .. }), "this fold is on f32");
        let simple = |rows, identity, accumulate: Action| Folding {
            rows,
            identity,
            total_size: size,
            merge: accumulate.clone(),
            accumulate,
            finish: None,
        };
        match self {
            Fold::Sum => Folding {
                rows: dense!(simd, call => each_row(call, #[inline(always)] |row| sum(simd, row))),
                identity: 0,
                total_size: 8,
                accumulate: dense!(simd, call => add_columns(simd, call)),
                merge: Action::Combine { combine: Arc::new(add_totals), whole_rows: false },
                finish: Some(dense!(_simd, call => each_element(call, |total: f64| total as f32))),
            },
            Fold::Maximum => simple(
                dense!(simd, call => each_row(call, #[inline(always)] |row| extreme::<_, true>(simd, row))),
                f32::NEG_INFINITY.to_bits().into(),
                Function::Maximum.implementation().0,
            ),
            Fold::Minimum => simple(
                dense!(simd, call => each_row(call, #[inline(always)] |row| extreme::<_, false>(simd, row))),
                f32::INFINITY.to_bits().into(),
                Function::Minimum.implementation().0,
            ),
            Fold::Plain { identity, combine } => {
                let action = |whole_rows| Action::Combine { combine: combine.clone(), whole_rows };
                simple(action(true), *identity, action(false))
            }
        }
    }
}

fn add_totals(totals: &mut [u8], others: &[u8]) {
    let others: &[f64] = bytemuck::cast_slice(others);
    let totals: &mut [f64] = bytemuck::cast_slice_mut(totals);
    totals.iter_mut().zip(others).for_each(|(total, other)| *total += other);
}

/// # Safety
/// The call's first operand must hold dense `f32`, and its result one for each row.
#[inline(always)]
unsafe fn each_row(call: &Call, fold: impl Fn(&[f32]) -> f32) {
    for row in 0..call.rows {
        // SAFETY: one row, and its place in the result.
        unsafe {
            let values = slice::from_raw_parts(call.operands[0].at(row, 0), call.columns);
            call.result.at::<f32>(row, 0).write(fold(values));
        }
    }
}

/// Independent chains, to hide the latency of each operation.
const CHAINS: usize = 4;

#[inline(always)]
fn sum<S: Simd>(simd: S, row: &[f32]) -> f32 {
    let mut sums = [simd.splat(0.0); CHAINS];
    let chunks = row.chunks_exact(CHAINS * S::LANES);
    for rest in chunks.remainder().chunks(S::LANES) {
        sums[0] = sums[0] + simd.load_partial(rest);
    }
    for chunk in chunks {
        for (chain, sum) in sums.iter_mut().enumerate() {
            *sum = *sum + simd.load(&chunk[chain * S::LANES..]);
        }
    }
    ((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum()
}

#[inline(always)]
fn further<V: Floats, const MAXIMUM: bool>(a: V, b: V) -> V {
    if MAXIMUM { a.max(b) } else { a.min(b) }
}

#[inline(always)]
fn extreme<S: Simd, const MAXIMUM: bool>(simd: S, row: &[f32]) -> f32 {
    let Some(last) = row.len().checked_sub(S::LANES) else {
        let is_further = |x: f32, best: f32| if MAXIMUM { x > best } else { x < best };
        let keep = |best: f32, &x: &f32| if is_further(x, best) || x.is_nan() { x } else { best };
        return row.iter().fold(row[0], keep);
    };
    // The last vector may overlap the others, which does an extreme no harm.
    let mut best = [simd.load(&row[last..]); CHAINS];
    let mut ordered = best[0].equal(best[0]);
    let chunks = row.chunks_exact(CHAINS * S::LANES);
    for rest in chunks.remainder().chunks_exact(S::LANES) {
        let values = simd.load(rest);
        (best[0], ordered) =
            (further::<_, MAXIMUM>(values, best[0]), ordered & values.equal(values));
    }
    for chunk in chunks {
        for (chain, best) in best.iter_mut().enumerate() {
            let values = simd.load(&chunk[chain * S::LANES..]);
            (*best, ordered) =
                (further::<_, MAXIMUM>(values, *best), ordered & values.equal(values));
        }
    }
    let best = further::<_, MAXIMUM>(
        further::<_, MAXIMUM>(best[0], best[1]),
        further::<_, MAXIMUM>(best[2], best[3]),
    );
    let best = if MAXIMUM { best.reduce_max() } else { -(-best).reduce_max() };
    if (!ordered).any() { f32::NAN } else { best }
}

/// # Safety
/// The call's first operand must hold dense `f32`, and its result one row of `f64`.
#[inline(always)]
pub(super) unsafe fn add_columns<S: Simd>(simd: S, call: &Call) {
    let values = call.operands[0];
    // SAFETY: the caller's promise.
    let totals = unsafe { slice::from_raw_parts_mut(call.result.at::<f64>(0, 0), call.columns) };
    let mut partial = [0.0; CHAINS * MAX_LANES];
    let mut chunks = totals.chunks_exact_mut(CHAINS * S::LANES);
    let mut first = 0;
    for totals in &mut chunks {
        let mut sums = [simd.splat(0.0); CHAINS];
        for row in 0..call.rows {
            for (chain, sum) in sums.iter_mut().enumerate() {
                // SAFETY: a whole vector of these columns.
                *sum =
                    *sum + unsafe { simd.read(values.at::<f32>(row, first).add(chain * S::LANES)) };
            }
        }
        for (chain, sum) in sums.into_iter().enumerate() {
            simd.store(&mut partial[chain * S::LANES..], sum);
        }
        totals.iter_mut().zip(&partial).for_each(|(total, &sum)| *total += f64::from(sum));
        first += totals.len();
    }
    for totals in chunks.into_remainder().chunks_mut(S::LANES) {
        let mut sum = simd.splat(0.0);
        for row in 0..call.rows {
            // SAFETY: just these columns.
            sum = sum + unsafe { simd.read_first(values.at(row, first), totals.len()) };
        }
        simd.store(&mut partial, sum);
        totals.iter_mut().zip(&partial).for_each(|(total, &sum)| *total += f64::from(sum));
        first += totals.len();
    }
}
