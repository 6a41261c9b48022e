//! One line of a depthwise convolution.
//!
//! A few neighbouring pixels are summed in registers, a vector of channels at a time. With the common
//! window widths, each input is loaded once for all the windows that cover it.
#![allow(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]

use std::ops::Range;
use std::ptr::null;

use crate::finish::Target;
use crate::simd::{Floats, Simd, prefetch_to_write};

const PIXELS: usize = 7;

/// The channels by which the target is asked for ahead of its use: two cache lines.
const AHEAD: usize = 32;

/// What a line of the source adds to a line of the result, through a few consecutive taps.
#[derive(Clone, Copy)]
pub(super) struct Contribution {
    pub line: *const f32,
    pub weights: *const f32,
    /// The source pixel that the first of the taps meets at the first result pixel.
    pub first: isize,
}

/// Evenly spaced pixels of one line of the result.
pub(super) struct Line<'a> {
    pub contributions: &'a [Contribution],
    pub source_width: usize,
    /// The source pixels between those of two results.
    pub source_step: usize,
    /// The elements between the source's pixels, and between the filter's taps.
    pub source_stride: usize,
    pub filter_stride: usize,
    pub channels: Range<usize>,
    pub pixels: usize,
    pub target: Target,
    pub target_stride: usize,
}

/// Each contribution has `TAPS` taps. If that is more than one, `STRIDE` is the source's step.
///
/// # Safety
/// Everything that the line names must be valid, and its target used by nothing else meanwhile.
pub(super) unsafe fn sum_line<S: Simd, const TAPS: usize, const STRIDE: usize>(
    simd: S,
    line: &Line,
) {
    simd.vectorize(
        #[inline(always)]
        || {
            let Range { start, end } = line.channels;
            // The pixels that a window may reach past either end are checked one by one.
            let (edge, step) = (TAPS / 2, line.source_step / STRIDE);
            let last_unchecked = ((PIXELS - 1) * STRIDE + TAPS - 1 - edge) * step;
            for pixel in (0..line.pixels).step_by(PIXELS) {
                let is_inside = |contribution: &Contribution| {
                    let first = contribution.first + (pixel * line.source_step) as isize;
                    first >= -(edge as isize)
                        && first + (last_unchecked as isize) < line.source_width as isize
                };
                let is_regular =
                    pixel + PIXELS <= line.pixels && line.contributions.iter().all(is_inside);
                let whole = if is_regular { end - (end - start) % S::LANES } else { start };
                // SAFETY: the caller vouches for the line, and what is outside it is not read.
                unsafe {
                    tiles::<S, TAPS, STRIDE, true>(simd, line, pixel, start..whole);
                    tiles::<S, TAPS, STRIDE, false>(simd, line, pixel, whole..end);
                }
            }
        },
    );
}

/// A `REGULAR` tile has all its pixels and whole vectors, and lies inside but for its window's ends.
#[inline(always)]
unsafe fn tiles<S: Simd, const TAPS: usize, const STRIDE: usize, const REGULAR: bool>(
    simd: S,
    line: &Line,
    pixel: usize,
    channels: Range<usize>,
) {
    let Line { source_width, source_stride, filter_stride, target_stride, .. } = *line;
    let (span, step) = ((PIXELS - 1) * STRIDE + TAPS, line.source_step / STRIDE);
    let step = if TAPS > 1 { 1 } else { step };
    let rows = if REGULAR { PIXELS } else { line.pixels - pixel };
    let mut target = line.target.at((pixel * target_stride) as isize, 0);
    let bias =
        if target.scale.is_null() { std::mem::replace(&mut target.bias, null()) } else { null() };
    let (mut at, offset) = (channels.start, (pixel * line.source_step) as isize);
    while at < channels.end {
        let count = if REGULAR { S::LANES } else { S::LANES.min(channels.end - at) };
        // SAFETY: `count` channels of the filter, of pixels inside the source, and of the target's.
        unsafe {
            let zero = simd.splat(0.0);
            let mut sums =
                [if bias.is_null() { zero } else { read::<S, REGULAR>(simd, bias.add(at), count) };
                    PIXELS];
            for contribution in line.contributions {
                let mut weights = [zero; TAPS];
                for tap in 0..TAPS {
                    let from = contribution.weights.add(tap * filter_stride + at);
                    weights[tap] = read::<S, REGULAR>(simd, from, count);
                }
                let first = contribution.first + offset;
                let mut from = contribution
                    .line
                    .wrapping_offset(first * source_stride as isize)
                    .wrapping_add(at);
                // A macro, since the compiler does not unroll a loop this long by itself.
                macro_rules! each_source {
                    ($($index:literal)*) => {$(
                        if $index < span {
                            let is_sure = REGULAR && (TAPS / 2..span - TAPS / 2).contains(&$index);
                            if is_sure || (first as usize).wrapping_add($index * step) < source_width {
                                let value = read::<S, REGULAR>(simd, from, count);
                                add_source::<S, TAPS, STRIDE>(&mut sums, &weights, $index, value);
                            }
                            from = from.wrapping_add(step * source_stride);
                        }
                    )*};
                }
                each_source!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
                let _ = from;
            }
            let target = target.at(at as isize, at);
            for row in 0..if REGULAR { PIXELS } else { 0 } {
                prefetch_to_write(target.output.wrapping_add(row * target_stride + AHEAD));
            }
            target.store(simd, sums, rows, target_stride, count);
        }
        at += S::LANES;
    }
}

#[inline(always)]
unsafe fn read<S: Simd, const WHOLE: bool>(simd: S, from: *const f32, count: usize) -> S::F32 {
    // SAFETY: the caller vouches for `count` lanes.
    unsafe { if WHOLE { simd.read(from) } else { simd.read_first(from, count) } }
}

/// Adds the source pixel `index` to the sums of the windows that cover it.
#[inline(always)]
fn add_source<S: Simd, const TAPS: usize, const STRIDE: usize>(
    sums: &mut [S::F32; PIXELS],
    weights: &[S::F32; TAPS],
    index: usize,
    value: S::F32,
) {
    for pixel in 0..PIXELS {
        if let Some(weight) = weights.get(index.wrapping_sub(pixel * STRIDE)) {
            sums[pixel] = value.mul_add(*weight, sums[pixel]);
        }
    }
}
