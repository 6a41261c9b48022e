//! The seven products of prepared rows with two panels, and their sums.
#![allow(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]

use super::rows::{HEIGHT, Rows};
use super::{LANES, PRODUCTS, WIDTH};
use crate::finish::Target;
use crate::matrix::tile::{finish, prefetch_target};
use crate::simd::{Floats, Simd, keep_order, prefetch_far};

/// Prepared rows, times the same block of the depth of two whole panels.
pub(super) struct Pair<'a> {
    pub rows: Rows,
    /// The first panel of this pair and of the next. The second panels lie `apart` further on.
    pub panel: *const f32,
    pub following: *const f32,
    pub apart: usize,
    pub target: Target,
    pub target_rows: &'a [isize],
    pub scratch: *mut f32,
}

/// The tiles of a product that share the summing of the next product's weights. In one tile alone
/// that would take more than the second-level cache can give.
pub(super) const SUMMING_TILES: usize = 4;

/// Where the next tile finds its operands, and what it does on the side.
struct Cursor {
    left: *const f32,
    right: *const f32,
    depth: usize,
    result: *mut f32,
    /// The next product's weights that are still to be summed, and where to.
    terms: [*const f32; 2],
    summed: *mut f32,
    /// How far the fetching of the next pair has got, and the bytes to go on for each vector of steps.
    ahead: *const u8,
    pace: usize,
    apart: usize,
}

impl Pair<'_> {
    pub fn scratch_len(rows: usize, depth: usize) -> usize {
        let rows = Rows::new(std::ptr::null_mut(), rows, depth);
        (2 * rows.depth + PRODUCTS * rows.height) * WIDTH
    }

    /// # Safety
    /// Everything that the pair names must be valid, and its target rows used by nothing else meanwhile.
    #[inline(always)]
    pub unsafe fn multiply<S: Simd>(&self, simd: S) {
        let Pair { rows, panel, apart, .. } = *self;
        let (quarter, tiles) = (rows.depth * WIDTH, rows.height.div_ceil(HEIGHT));
        let [b11, b21, b12, b22] =
            [0, quarter, apart, apart + quarter].map(|offset| panel.wrapping_add(offset));
        // The first needs no sum, since no product comes before it.
        let factors = [
            (b11, 0, b11),
            (b11, 1, b22),
            (b12, -1, b22),
            (b21, -1, b11),
            (b22, 0, b22),
            (b11, 1, b12),
            (b21, 1, b22),
        ];
        let sums = |product: usize| self.scratch.wrapping_add(product % 2 * quarter);
        let results = self.scratch.wrapping_add(2 * quarter);
        let rounds = PRODUCTS * tiles * (rows.depth / LANES);
        let cursor = &mut Cursor {
            left: rows.sums(),
            right: panel,
            depth: rows.depth,
            result: results,
            terms: [panel; 2],
            summed: self.scratch,
            ahead: self.following.cast(),
            pace: (2 * quarter * size_of::<f32>()).div_ceil(rounds),
            apart,
        };
        let (mut waiting, tall) = (self.target_rows.iter(), rows.in_tall_tiles() / HEIGHT);
        for (product, &(weights, sign, _)) in factors.iter().enumerate() {
            cursor.right = if sign == 0 { weights } else { sums(product) };
            let (first, sign, second) = factors[(product + 1) % PRODUCTS];
            (cursor.terms, cursor.summed) = ([first, second], sums(product + 1));
            for index in 0..tiles {
                for &row in waiting.by_ref().take(2) {
                    prefetch_target::<S, 1, 4>(&self.target, &[row]);
                }
                // SAFETY: the caller vouches for the pair, whose tiles follow each other in memory.
                unsafe {
                    match (index < tall, if index + SUMMING_TILES < tiles { 0 } else { sign }) {
                        (true, 0) => tile::<S, HEIGHT, 0>(simd, cursor),
                        (true, 1) => tile::<S, HEIGHT, 1>(simd, cursor),
                        (true, _) => tile::<S, HEIGHT, -1>(simd, cursor),
                        (false, 0) => tile::<S, { HEIGHT - 1 }, 0>(simd, cursor),
                        (false, 1) => tile::<S, { HEIGHT - 1 }, 1>(simd, cursor),
                        (false, _) => tile::<S, { HEIGHT - 1 }, -1>(simd, cursor),
                    }
                }
            }
        }
        // SAFETY: the caller vouches for the target, and the products have just been written.
        unsafe { self.combine(simd, results) }
    }

    #[inline(never)]
    unsafe fn combine<S: Simd>(&self, simd: S, results: *const f32) {
        let Pair { rows, ref target, target_rows, .. } = *self;
        simd.vectorize(
            #[inline(always)]
            // SAFETY: the caller vouches for the products and the target.
            || unsafe {
                let mut bias = [simd.splat(0.0); 4];
                if target.scale.is_null() && !target.bias.is_null() {
                    for vector in 0..4 {
                        bias[vector] = simd.read(target.bias.add(vector * LANES));
                    }
                }
                for row in 0..rows.upper() {
                    let (mut top, mut bottom) = (bias, bias);
                    for vector in 0..2 {
                        let mut m = [simd.splat(0.0); PRODUCTS];
                        for product in 0..PRODUCTS {
                            let at = (product * rows.height + row) * WIDTH + vector * LANES;
                            m[product] = simd.read(results.add(at));
                        }
                        (top[vector], top[2 + vector]) = (m[1] + m[3] - m[4] + m[6], m[2] + m[4]);
                        bottom[vector] = m[0] + m[3];
                        bottom[2 + vector] = m[1] - m[0] + m[2] + m[5];
                    }
                    for (mut sums, row) in [(top, row), (bottom, rows.upper() + row)] {
                        let Some(&offset) = target_rows.get(row) else { break };
                        let power = simd.splat(*rows.powers().add(row));
                        for vector in 0..4 {
                            sums[vector] = sums[vector].mul_add(power, bias[vector]);
                        }
                        finish(simd, [sums], target, &[offset], LANES);
                    }
                }
            },
        );
    }
}

/// With a `SIGN`, the tile also adds or subtracts its share of the terms.
#[inline(never)]
unsafe fn tile<S: Simd, const R: usize, const SIGN: i8>(simd: S, cursor: &mut Cursor) {
    simd.vectorize(
        #[inline(always)]
        // SAFETY: the caller vouches for the cursor.
        move || unsafe {
            let Cursor { mut left, mut right, mut terms, mut summed, mut ahead, .. } = *cursor;
            let Cursor { depth, result, pace, apart, .. } = *cursor;
            let mut sums = [[simd.splat(0.0); 2]; R];
            for _ in 0..depth / LANES {
                prefetch_far(ahead);
                prefetch_far(ahead.cast::<f32>().wrapping_add(apart));
                ahead = ahead.wrapping_add(pace);
                // A macro, since the compiler does not unroll a loop this long by itself.
                macro_rules! each_step {
                    ($($step:literal)*) => {$(
                        let weights = [simd.read(right), simd.read(right.add(LANES))];
                        right = right.add(WIDTH);
                        for row in 0..R {
                            let factor = simd.splat(*left.add(row * LANES + $step));
                            for vector in 0..2 {
                                // Unsettled, the compiler would load all factors first, and spill.
                                let sum = factor.mul_add(weights[vector], sums[row][vector]);
                                sums[row][vector] = sum.settled();
                            }
                        }
                        keep_order();
                        if SIGN != 0 && $step % (SUMMING_TILES * LANES / WIDTH) == 1 {
                            let (first, second) = (simd.read(terms[0]), simd.read(terms[1]));
                            simd.write(summed, if SIGN > 0 { first + second } else { first - second });
                            terms = [terms[0].add(LANES), terms[1].add(LANES)];
                            summed = summed.add(LANES);
                        }
                    )*};
                }
                each_step!(0 1 2 3 4 5 6 7);
                left = left.add(R * LANES);
            }
            for row in 0..R {
                for vector in 0..2 {
                    simd.write(result.add(row * WIDTH + vector * LANES), sums[row][vector]);
                }
            }
            (cursor.left, cursor.result, cursor.ahead) = (left, result.add(R * WIDTH), ahead);
            (cursor.terms, cursor.summed) = (terms, summed);
        },
    );
}
