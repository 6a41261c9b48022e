//! The micro-kernel for whole, packed panels, on processors with few registers.
//!
//! Their tiles are so small that asking each time about strides, edges and the next panel takes a
//! tenth of a shallow product's time. Here that is settled once for the strip.
#![allow(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]

use std::ops::Range;

use super::tile::{Strip, UNROLL, accumulate, finish, prefetch_target};
use crate::simd::{Simd, keep_order, prefetch_far};

const VECTORS: usize = 2;
const HEIGHT: usize = 6;

/// Whether [`multiply`] takes this strip.
#[inline(always)]
pub(super) fn suits<S: Simd>(strip: &Strip) -> bool {
    let (width, rows) = (VECTORS * S::LANES, strip.left_rows.len());
    (strip.columns, strip.panel_stride, strip.step) == (width, width as isize, 1)
        && rows >= (HEIGHT - 1) * rows.div_ceil(HEIGHT)
        && strip.ahead.is_packed(width)
}

/// # Safety
/// As for [`super::tile::multiply`], and the strip must suit.
#[inline(always)]
pub(super) unsafe fn multiply<S: Simd>(simd: S, strip: &Strip) {
    let rows = strip.left_rows.len();
    let count = rows.div_ceil(HEIGHT);
    let rounds = count * strip.runs.iter().map(|run| run.len / UNROLL).sum::<usize>();
    let (ahead, pace) = strip.ahead.paced(strip.panel, rounds);
    let split = HEIGHT * (rows - (HEIGHT - 1) * count);
    // SAFETY: the caller vouches for the strip, and each range is a whole number of tiles.
    unsafe {
        if matches!(strip.runs, [run] if run.len >= UNROLL && run.len.is_multiple_of(UNROLL)) {
            let ahead = tiles::<S, HEIGHT, true>(simd, strip, 0..split, ahead, pace);
            tiles::<S, { HEIGHT - 1 }, true>(simd, strip, split..rows, ahead, pace);
        } else {
            let ahead = tiles::<S, HEIGHT, false>(simd, strip, 0..split, ahead, pace);
            tiles::<S, { HEIGHT - 1 }, false>(simd, strip, split..rows, ahead, pace);
        }
    }
}

/// Gives how far the fetching of the next panel got. An `EVEN` depth is one run of whole rounds.
#[inline(never)]
unsafe fn tiles<S: Simd, const R: usize, const EVEN: bool>(
    simd: S,
    strip: &Strip,
    rows: Range<usize>,
    ahead: *const u8,
    pace: usize,
) -> *const u8 {
    static ZEROS: [f32; VECTORS * crate::simd::MAX_LANES] = [0.0; _];
    simd.vectorize(
        #[inline(always)]
        move || {
            let (left_rows, _) = strip.left_rows[rows.clone()].as_chunks::<R>();
            let (target_rows, _) = strip.target_rows[rows].as_chunks::<R>();
            // A captured pointer would be stored in every round.
            let (target, mut ahead) = (&strip.target, ahead);
            let (start, runs) = (strip.left, if EVEN { &strip.runs[..1] } else { strip.runs });
            let starts_with_bias = target.scale.is_null() && !target.bias.is_null();
            let bias = if starts_with_bias { target.bias } else { ZEROS.as_ptr() };
            for (left_rows, target_rows) in left_rows.iter().zip(target_rows) {
                prefetch_target::<S, R, VECTORS>(target, target_rows);
                let (mut left, mut panel) = ([start; R], strip.panel);
                for row in 0..R {
                    left[row] = start.wrapping_offset(left_rows[row]);
                }
                // SAFETY: the caller vouches for the strip, whose rows are whole vectors.
                unsafe {
                    let mut sums = [[simd.read(bias), simd.read(bias.add(S::LANES))]; R];
                    for run in runs {
                        let mut at = run.offset;
                        for _ in 0..run.len / UNROLL {
                            prefetch_far(ahead);
                            ahead = ahead.wrapping_add(pace);
                            for _ in 0..UNROLL {
                                accumulate(simd, &mut sums, &left, at, panel);
                                (at, panel) = (at + 1, panel.add(VECTORS * S::LANES));
                                keep_order();
                            }
                        }
                        for _ in 0..if EVEN { 0 } else { run.len % UNROLL } {
                            accumulate(simd, &mut sums, &left, at, panel);
                            (at, panel) = (at + 1, panel.add(VECTORS * S::LANES));
                        }
                    }
                    finish(simd, sums, target, target_rows, S::LANES);
                }
            }
            ahead
        },
    )
}
