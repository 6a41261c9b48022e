//! Depthwise 3x3 convolutions, swept down a narrow strip of the image, with 32 vector registers.
//!
//! The sums of the output lines that an input line reaches stay in registers, as do all nine weights,
//! so each input is loaded once, and the first-level cache does not have to hold whole lines.
#![allow(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]

use std::ops::Range;

use super::depthwise::Images;
use super::{Direction, Geometry};
use crate::finish::Target;
use crate::simd::{Floats, MAX_LANES, Simd, prefetch_to_write, with_token};
use crate::{Axis, Isa};

/// The pixels of a strip.
const WIDE: usize = 7;

/// A longer sweep would touch more pages than the processor keeps translated.
const MOST_LINES: usize = 16;

static ZEROS: [f32; MAX_LANES] = [0.0; MAX_LANES];

pub(super) struct Sweep {
    isa: Isa,
    channels: usize,
    down: Axis,
    across: Axis,
}

/// Some lines and channels of one image's output.
struct Part<'a> {
    images: Images,
    filter: &'a [f32],
    lines: Range<usize>,
    channels: Range<usize>,
}

/// Tests sweep on the portable set as well, so that every machine runs this code.
const fn is_used<S: Simd>() -> bool {
    S::REGISTERS > 16 || (cfg!(test) && S::LANES == 4)
}

fn is_used_by<S: Simd>(_: S) -> bool {
    is_used::<S>()
}

impl Sweep {
    pub fn new(isa: Isa, geometry: &Geometry) -> Option<Sweep> {
        let &[down, across] = &geometry.window.axes[..] else { return None };
        let is_common = |axis: Axis| (axis.size, axis.dilation, axis.stride) == (3, 1, down.stride);
        let reached = (across.output - 1) * across.stride + 3;
        let fits = geometry.direction == Direction::Forward
            && with_token!(isa, simd => is_used_by(simd))
            && (is_common(down) && is_common(across) && down.stride <= 2)
            && (across.before <= 1 && reached <= across.before + across.input + 1)
            && (across.output >= WIDE && geometry.channels >= isa.lanes());
        fits.then_some(Sweep { isa, channels: geometry.channels, down, across })
    }

    /// Strips and vectors overlap at the ends, so an element may be stored twice.
    pub fn can_finish(target: &Target) -> bool {
        target.addend.is_null() && target.scale.is_null()
    }

    /// Computes at least a vector of `channels`, of lines that count through the whole batch.
    ///
    /// # Safety
    /// The filter must be whole, and the source and the target hold what these lines read and write.
    /// Nothing else may use that part of the target.
    pub unsafe fn run(
        &self,
        [mut lines, channels]: [Range<usize>; 2],
        images: &Images,
        filter: &[f32],
    ) {
        let Sweep { down, across, .. } = self;
        while !lines.is_empty() {
            let (image, first) = (lines.start / down.output, lines.start % down.output);
            let left = lines.len().min(down.output - first);
            let count = left.div_ceil(left.div_ceil(MOST_LINES));
            let source = image * down.input * across.input * images.source_stride;
            let target = image * down.output * across.output * images.target_stride;
            let part = &Part {
                images: Images {
                    source: images.source.wrapping_add(source),
                    target: images.target.at(target as isize, 0),
                    ..*images
                },
                filter,
                lines: first..first + count,
                channels: channels.clone(),
            };
            // SAFETY: a part of what the caller vouches for.
            with_token!(self.isa, simd => unsafe { self.choose(simd, part) });
            lines.start += count;
        }
    }

    unsafe fn choose<S: Simd>(&self, simd: S, part: &Part) {
        // SAFETY: the caller vouches for the part.
        unsafe {
            match self.down.stride {
                _ if const { !is_used::<S>() } => {
                    unreachable!("the sums would not fit the registers")
                }
                1 => self.strips::<S, WIDE, 1>(simd, part),
                _ => self.strips::<S, WIDE, 2>(simd, part),
            }
        }
    }

    #[inline(never)]
    unsafe fn strips<S: Simd, const P: usize, const STRIDE: usize>(&self, simd: S, part: &Part) {
        simd.vectorize(
            #[inline(always)]
            || {
                for pixel in (0..self.across.output).step_by(P) {
                    for channel in part.channels.clone().step_by(S::LANES) {
                        let pixel = pixel.min(self.across.output - P);
                        let channel = channel.min(part.channels.end - S::LANES);
                        // SAFETY: a whole strip and vector of the part.
                        unsafe { self.strip::<S, P, STRIDE>(simd, part, pixel, channel) }
                    }
                }
            },
        );
    }

    #[inline(always)]
    unsafe fn strip<S: Simd, const P: usize, const STRIDE: usize>(
        &self,
        simd: S,
        part: &Part,
        pixel: usize,
        channel: usize,
    ) {
        let Sweep { channels, down, across, .. } = *self;
        let Images { source, source_stride, target, target_stride } = part.images;
        let first = (pixel * STRIDE).wrapping_sub(across.before);
        let reader = Reader {
            start: source.wrapping_add(first.wrapping_mul(source_stride)).wrapping_add(channel),
            stride: source_stride,
            line_len: across.input * source_stride,
            lines: down.input,
            has_ends: [first, first.wrapping_add((P - 1) * STRIDE + 2)].map(|at| at < across.input),
        };
        let (target, zero) = (target.at(channel as isize, channel), simd.splat(0.0));
        let (low, high) = target.clamp.unwrap_or((f32::NEG_INFINITY, f32::INFINITY));
        let mut line = (part.lines.start * STRIDE).wrapping_sub(down.before);
        // SAFETY: the caller vouches for the strip, and the reader keeps inside the image.
        unsafe {
            let bias =
                [simd.read(if target.bias.is_null() { ZEROS.as_ptr() } else { target.bias }); P];
            let mut weights = [[zero; 3]; 3];
            for tap in 0..9 {
                weights[tap / 3][tap % 3] =
                    simd.read(part.filter.as_ptr().add(tap * channels + channel));
            }
            // The sums that lack one line of the window, and at a stride of one those that lack two.
            let [top, middle, bottom] = weights;
            let [mut far] = reader.add::<S, P, STRIDE, 1>(simd, line, [(top, bias)]);
            let mut near = far;
            if STRIDE == 1 {
                line = line.wrapping_add(1);
                [near, far] = reader.add::<S, P, 1, 2>(simd, line, [(middle, far), (top, bias)]);
            }
            for output_line in part.lines.clone() {
                let whole;
                line = line.wrapping_add(STRIDE);
                if STRIDE == 1 {
                    let terms = [(bottom, near), (middle, far), (top, bias)];
                    [whole, near, far] = reader.add::<S, P, 1, 3>(simd, line, terms);
                } else {
                    [near] = reader.add::<S, P, 2, 1>(simd, line.wrapping_sub(1), [(middle, far)]);
                    [whole, far] =
                        reader.add::<S, P, 2, 2>(simd, line, [(bottom, near), (top, bias)]);
                }
                let to = target
                    .output
                    .wrapping_add((output_line * across.output + pixel) * target_stride);
                for at in 0..P {
                    let clamped = simd.splat(high).min(simd.splat(low).max(whole[at]));
                    prefetch_to_write(to.wrapping_add((at + P) * target_stride));
                    simd.write(to.wrapping_add(at * target_stride), clamped);
                }
            }
        }
    }
}

/// One vector of channels of the pixels under a strip, in any line.
struct Reader {
    start: *const f32,
    stride: usize,
    line_len: usize,
    lines: usize,
    /// Whether the first and the last pixel are inside the image, as all the others are.
    has_ends: [bool; 2],
}

type Term<S, const P: usize> = ([<S as Simd>::F32; 3], [<S as Simd>::F32; P]);

impl Reader {
    /// Adds a line, under each row of weights, to the sums beside that row.
    #[inline(always)]
    unsafe fn add<S: Simd, const P: usize, const STRIDE: usize, const N: usize>(
        &self,
        simd: S,
        line: usize,
        terms: [Term<S, P>; N],
    ) -> [[S::F32; P]; N] {
        let mut sums = [terms[0].1; N];
        for term in 1..N {
            sums[term] = terms[term].1;
        }
        if line >= self.lines {
            return sums;
        }
        let start = self.start.wrapping_add(line * self.line_len);
        let mut window = [simd.splat(0.0); 3];
        for pixel in 0..P {
            for tap in 0..3 {
                let at = pixel * STRIDE + tap;
                let is_outside = (at == 0 && !self.has_ends[0])
                    || (at == (P - 1) * STRIDE + 2 && !self.has_ends[1]);
                let from =
                    if is_outside { ZEROS.as_ptr() } else { start.wrapping_add(at * self.stride) };
                window[tap] = match window.get(tap + STRIDE) {
                    Some(&known) if pixel > 0 => known,
                    // SAFETY: a vector of a pixel inside the image, or of zeros.
                    _ => unsafe { simd.read(from) },
                };
                for term in 0..N {
                    sums[term][pixel] = window[tap].mul_add(terms[term].0[tap], sums[term][pixel]);
                }
            }
        }
        sums
    }
}
