//! Decides which packed weights may be summed with each other.

use super::{LANES, WIDTH};
use crate::Pool;
use crate::matrix::Product;
use crate::simd::{Floats, Mask, Simd, dispatch};

/// How many times larger a column or a step may be than the one that it is summed with.
const MOST_RATIO: f32 = 16.0;

/// No sum of products of smaller weights overflows.
const LARGEST: f32 = 1e30;

impl Product {
    /// Adds the verdicts to packed panels.
    pub(in crate::matrix) fn judge(&self, pool: &Pool, packed: &mut [f32]) {
        let (panels, verdicts) = packed.split_at_mut(self.panels_len());
        let (blocks, pairs) = (self.blocking.depth_blocks, self.pairs());
        let verdicts = &mut verdicts[..self.blocking.sizes.batch * blocks * pairs];
        pool.for_each_chunk(verdicts, 1, |index, verdict| {
            let (item, block, pair) =
                (index / pairs / blocks, index / pairs % blocks, index % pairs);
            let len = self.blocking.depth_block(block).len() * WIDTH;
            let piece = |panel| &panels[self.piece_start(item, block, panel)..][..len];
            let pieces = [piece(2 * pair), piece(2 * pair + 1)];
            verdict[0] =
                f32::from(dispatch!(self.setting.isa, simd => may_be_summed(simd, pieces)));
        });
    }
}

#[inline(always)]
fn may_be_summed<S: Simd>(simd: S, pieces: [&[f32]; 2]) -> bool {
    if const { S::LANES != LANES } {
        return false;
    }
    let (zero, one, quarter) = (simd.splat(0.0), simd.splat(1.0), pieces[0].len() / 2);
    let (mut columns, mut fractions, mut is_even) = ([[zero; 2]; 2], zero, true);
    for step in (0..quarter).step_by(WIDTH) {
        let mut steps = [zero; 2];
        for (half, size) in steps.iter_mut().enumerate() {
            for (piece, columns) in pieces.iter().zip(&mut columns) {
                for (vector, column) in columns.iter_mut().enumerate() {
                    let weights = simd.load(&piece[half * quarter + step + vector * LANES..]);
                    (*column, *size) = (*column + weights.abs(), *size + weights.abs());
                    fractions = fractions + zero.select(weights.equal(weights.trunc()), one);
                }
            }
        }
        let (first, second) = (steps[0].reduce_sum(), steps[1].reduce_sum());
        is_even &= first.max(second) <= MOST_RATIO * first.min(second);
    }
    for (&first, &second) in columns[0].iter().zip(&columns[1]) {
        let is_alike = first.max(second).less_equal(simd.splat(MOST_RATIO) * first.min(second));
        is_even &= !(!(is_alike & (first + second).less(simd.splat(LARGEST)))).any();
    }
    // Zeros and whole numbers are what selects, permutes, counts or adds up, and must stay exact.
    is_even && fractions.reduce_sum() > pieces[0].len() as f32
}
