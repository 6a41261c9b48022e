//! The seven products of prepared rows with two panels, and their sums.
#![allow(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]

use std::ops::Range;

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

/// One of the products.
struct Strip {
    left: *const f32,
    depth: usize,
    /// The right factor is `first`, or its sum with `second`, which is then also written to `summed`.
    first: *const f32,
    second: *const f32,
    summed: *mut f32,
    result: *mut f32,
    /// How far the fetching of the next pair has got, and the bytes to go on for each vector of steps.
    ahead: *const u8,
    pace: usize,
    apart: usize,
}

impl Pair<'_> {
    pub fn scratch_len(rows: usize, depth: usize) -> usize {
        let rows = Rows::new(std::ptr::null_mut(), rows, depth);
        (rows.depth + PRODUCTS * rows.height) * WIDTH
    }

    /// # Safety
    /// Everything that the pair names must be valid, and its target rows used by nothing else meanwhile.
    #[inline(always)]
    pub unsafe fn multiply<S: Simd>(&self, simd: S) {
        let Pair { rows, panel, apart, .. } = *self;
        let (quarter, tall) = (rows.depth * WIDTH, rows.in_tall_tiles());
        let [b11, b21, b12, b22] =
            [0, quarter, apart, apart + quarter].map(|offset| panel.wrapping_add(offset));
        let factors = [
            (b11, 1, b22),
            (b11, 0, b11),
            (b12, -1, b22),
            (b21, -1, b11),
            (b22, 0, b22),
            (b11, 1, b12),
            (b21, 1, b22),
        ];
        let rounds = PRODUCTS * rows.height.div_ceil(HEIGHT) * (rows.depth / LANES);
        let pace = (2 * quarter * size_of::<f32>()).div_ceil(rounds).min(64);
        let (mut ahead, results) = (self.following.cast(), self.scratch.wrapping_add(quarter));
        let mut waiting = self.target_rows.chunks(self.target_rows.len().div_ceil(PRODUCTS));
        for (product, (first, sign, second)) in factors.into_iter().enumerate() {
            for &row in waiting.next().unwrap_or_default() {
                prefetch_target::<S, 1, 4>(&self.target, &[row]);
            }
            let strip = &mut Strip {
                left: rows.sum(product),
                depth: rows.depth,
                first,
                second,
                summed: self.scratch,
                result: results.wrapping_add(product * rows.height * WIDTH),
                ahead,
                pace,
                apart,
            };
            // SAFETY: the caller vouches for the pair, and each range is a whole number of tiles.
            unsafe {
                let mut done = 0;
                if sign != 0 {
                    done = if tall > 0 { HEIGHT } else { HEIGHT - 1 };
                    match (done, sign) {
                        (HEIGHT, 1) => tiles::<S, HEIGHT, 1>(simd, strip, 0..done),
                        (HEIGHT, _) => tiles::<S, HEIGHT, -1>(simd, strip, 0..done),
                        (_, 1) => tiles::<S, { HEIGHT - 1 }, 1>(simd, strip, 0..done),
                        _ => tiles::<S, { HEIGHT - 1 }, -1>(simd, strip, 0..done),
                    }
                    strip.first = strip.summed;
                }
                tiles::<S, HEIGHT, 0>(simd, strip, done..tall);
                tiles::<S, { HEIGHT - 1 }, 0>(simd, strip, done.max(tall)..rows.height);
            }
            ahead = strip.ahead;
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
                        (top[vector], top[2 + vector]) = (m[0] + m[3] - m[4] + m[6], m[2] + m[4]);
                        bottom[vector] = m[1] + m[3];
                        bottom[2 + vector] = m[0] - m[1] + m[2] + m[5];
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

/// With a `SIGN`, the tiles add or subtract the second weights.
#[inline(never)]
unsafe fn tiles<S: Simd, const R: usize, const SIGN: i8>(
    simd: S,
    strip: &mut Strip,
    rows: Range<usize>,
) {
    simd.vectorize(
        #[inline(always)]
        // SAFETY: the caller vouches for the strip.
        move || unsafe {
            let Strip { depth, mut ahead, pace, apart, .. } = *strip;
            for top in rows.step_by(R) {
                let (mut left, mut sums) = (strip.left.add(top * depth), [[simd.splat(0.0); 2]; R]);
                let Strip { mut first, mut second, mut summed, .. } = *strip;
                for _ in 0..depth / LANES {
                    prefetch_far(ahead);
                    prefetch_far(ahead.cast::<f32>().wrapping_add(apart));
                    ahead = ahead.wrapping_add(pace);
                    // A macro, since the compiler does not unroll a loop this long by itself.
                    macro_rules! each_step {
                        ($($step:literal)*) => {$(
                            let mut right = [simd.splat(0.0); 2];
                            for vector in 0..2 {
                                let at = $step * WIDTH + vector * LANES;
                                right[vector] = simd.read(first.add(at));
                                if SIGN != 0 {
                                    let other = simd.read(second.add(at));
                                    right[vector] = if SIGN > 0 { right[vector] + other } else { right[vector] - other };
                                    simd.write(summed.add(at), right[vector]);
                                }
                            }
                            for row in 0..R {
                                let factor = simd.splat(*left.add(row * LANES + $step));
                                for vector in 0..2 {
                                    let sum = factor.mul_add(right[vector], sums[row][vector]);
                                    // Around stores the compiler would load all factors first, and spill.
                                    sums[row][vector] = if SIGN == 0 { sum } else { sum.settled() };
                                }
                            }
                            keep_order();
                        )*};
                    }
                    each_step!(0 1 2 3 4 5 6 7);
                    (left, first) = (left.add(R * LANES), first.add(LANES * WIDTH));
                    (second, summed) = (second.add(LANES * WIDTH), summed.add(LANES * WIDTH));
                }
                for row in 0..R {
                    for vector in 0..2 {
                        let at = (top + row) * WIDTH + vector * LANES;
                        simd.write(strip.result.add(at), sums[row][vector]);
                    }
                }
            }
            strip.ahead = ahead;
        },
    );
}
