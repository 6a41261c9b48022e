//! Turns a piece of a narrow panel into floats, for the micro-kernel to use on many rows.

use std::ops::Range;

use super::integers::{centred, signed_words};
use super::{Blocks, Format};
use crate::matrix::Precision;
use crate::simd::Simd;

impl Format {
    /// The steps beside those that were asked for that [`Format::widen`] may write.
    pub const SPARE_STEPS: usize = 16;

    /// Writes some `steps` of a panel whose lines have `stride` words. Gives where the first one is.
    ///
    /// # Safety
    /// The panel must hold the steps, and `to` have room for them and the spare ones.
    #[inline(never)]
    pub unsafe fn widen<S: Simd>(
        self,
        simd: S,
        (panel, stride): (*const f32, usize),
        steps: Range<usize>,
        to: *mut f32,
    ) -> *const f32 {
        let elements = steps.start * stride..steps.end * stride;
        simd.vectorize(
            #[inline(always)]
            // SAFETY: the caller vouches for both.
            || unsafe {
                match self {
                    Format::Floats(Precision::Bf16) => {
                        floats(simd, Precision::Bf16, panel, elements, to)
                    }
                    Format::Floats(precision) => floats(simd, precision, panel, elements, to),
                    Format::Integers(blocks) if blocks.is_nibbles => {
                        integers::<S, 8>(simd, blocks, (panel, stride), steps, to)
                    }
                    Format::Integers(blocks) => {
                        integers::<S, 4>(simd, blocks, (panel, stride), steps, to)
                    }
                }
            },
        )
    }
}

#[inline(always)]
unsafe fn floats<S: Simd>(
    simd: S,
    precision: Precision,
    panel: *const f32,
    elements: Range<usize>,
    to: *mut f32,
) -> *const f32 {
    for at in (0..elements.len() / S::LANES).map(|vector| vector * S::LANES) {
        // SAFETY: a vector of the panel, and one of the piece.
        unsafe { simd.write(to.add(at), precision.read(simd, panel.cast(), elements.start + at)) };
    }
    to
}

/// Widens whole words, of `STEPS` steps each.
#[inline(always)]
unsafe fn integers<S: Simd, const STEPS: usize>(
    simd: S,
    blocks: Blocks,
    (panel, stride): (*const f32, usize),
    steps: Range<usize>,
    to: *mut f32,
) -> *const f32 {
    let first = steps.start - steps.start % STEPS;
    let (mut step, mut block) = (first, first / blocks.size);
    while step < steps.end {
        let end = steps.end.min((block + 1).saturating_mul(blocks.size));
        let headers = block * blocks.header_lines();
        for column in (0..stride / S::LANES).map(|vector| vector * S::LANES) {
            let line = |line: usize| panel.wrapping_add(line * stride + column);
            let header = headers + block * blocks.size / STEPS;
            // SAFETY: vectors of the block's lines, and of the piece.
            unsafe {
                let scales = simd.read(line(header));
                let zeros =
                    if blocks.has_zeros { simd.read(line(header + 1)) } else { simd.splat(0.0) };
                let mut to = to.add((step - first) * stride + column);
                for word in step / STEPS..end.div_ceil(STEPS) {
                    let words = line(headers + blocks.header_lines() + word);
                    let words = signed_words::<S, STEPS>(simd, words);
                    for step in 0..STEPS {
                        simd.write(to, (centred::<S, STEPS>(words, step) - zeros) * scales);
                        to = to.wrapping_add(stride);
                    }
                }
            }
        }
        (step, block) = (end, block + 1);
    }
    to.wrapping_add((steps.start - first) * stride)
}
