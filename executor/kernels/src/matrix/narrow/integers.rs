//! Floats times blocks of integers, which are converted in registers.
#![allow(clippy::needless_range_loop, reason = "constant indices keep the sums in registers")]

use super::Stretch;
use super::stream::{Pair, Reader, Sums};
use crate::simd::{Floats, Ints, Simd};

/// A vector of words of `STEPS` values each, in two's complement about the middle of their range.
///
/// # Safety
/// It must be readable.
#[inline(always)]
pub(super) unsafe fn signed_words<S: Simd, const STEPS: usize>(simd: S, at: *const f32) -> S::I32 {
    let signs: u32 = if STEPS == 8 { 0x8888_8888 } else { 0x8080_8080 };
    // SAFETY: the caller vouches for the vector.
    unsafe { simd.read(at) }.to_bits() ^ simd.splat_i32(signs as i32)
}

/// One step of [`signed_words`].
#[inline(always)]
pub(super) fn centred<S: Simd, const STEPS: usize>(words: S::I32, step: usize) -> S::F32 {
    let (bits, lowest) = (32 / STEPS as u32, (step % 4 * 8 + step / 4 * 4) as u32);
    words.shift_left(32 - bits - lowest).shift_right_arithmetic(32 - bits).to_floats()
}

/// The depth is a whole number of words.
#[derive(Clone, Copy)]
pub(super) struct Converted<S, const STEPS: usize, const HAS_ZEROS: bool>(pub S);

impl<S: Simd, const STEPS: usize, const HAS_ZEROS: bool> Reader for Converted<S, STEPS, HAS_ZEROS> {
    type Simd = S;

    const STRETCH: usize = 32;

    #[inline(always)]
    fn simd(self) -> S {
        self.0
    }

    #[inline(always)]
    unsafe fn add<const R: usize>(
        self,
        sums: &mut Sums<S, R>,
        left: &[*const f32; R],
        pair: &Pair,
        stretch: Stretch,
    ) {
        let (simd, zero) = (self.0, self.0.splat(0.0));
        // With few rows, odd and even steps are summed apart, so that neither waits for the other.
        let chains = if R <= 2 { 2 } else { 1 };
        let mut parts = [[[zero; 2]; R]; 2];
        // SAFETY: the caller vouches for the stretch.
        unsafe {
            let zeros = if HAS_ZEROS { pair.read(simd, stretch.header + 1) } else { [zero; 2] };
            for word in 0..stretch.len / STEPS {
                let [first, second] = pair.line(stretch.words + word);
                let words =
                    [signed_words::<S, STEPS>(simd, first), signed_words::<S, STEPS>(simd, second)];
                for step in 0..STEPS {
                    for vector in 0..2 {
                        let mut weights = centred::<S, STEPS>(words[vector], step);
                        if HAS_ZEROS {
                            weights = weights - zeros[vector];
                        }
                        for row in 0..R {
                            let factor = *left[row].add(stretch.first + word * STEPS + step);
                            let part = &mut parts[step % chains][row][vector];
                            *part = simd.splat(factor).mul_add(weights, *part);
                        }
                    }
                }
            }
            let scales = pair.read(simd, stretch.header);
            for row in 0..R {
                for vector in 0..2 {
                    let [even, odd] = [parts[0][row][vector], parts[1][row][vector]];
                    let part = if chains == 2 { even + odd } else { even };
                    sums[row][vector] = part.mul_add(scales[vector], sums[row][vector]);
                }
            }
        }
    }
}
