//! NEON's dot product: four products of signed bytes in each of four lanes.

use std::arch::aarch64::*;
use std::arch::is_aarch64_feature_detected;

use super::lanes::{Lanes, WIDEST};
use super::store::Limits;
use crate::simd::sdot;

#[derive(Clone, Copy, Debug)]
pub(super) struct Neon(());

impl Neon {
    pub fn detect() -> Option<Neon> {
        is_aarch64_feature_detected!("dotprod").then_some(Neon(()))
    }
}

impl Lanes for Neon {
    type Element = u8;
    type Vector = int32x4_t;

    const LANES: usize = 4;
    const WIDTH: usize = 4;
    const IS_SIGNED: bool = true;

    #[inline(always)]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "neon,dotprod")]
        fn with_dot_product<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `detect` found these features.
        unsafe { with_dot_product(body) }
    }

    #[inline(always)]
    fn splat(self, word: i32) -> int32x4_t {
        // SAFETY: `self` proves the instruction set.
        unsafe { vdupq_n_s32(word) }
    }

    #[inline(always)]
    unsafe fn read(self, from: *const i32) -> int32x4_t {
        // SAFETY: `self` proves the instruction set, and the caller vouches for the pointer.
        unsafe { vld1q_s32(from) }
    }

    #[inline(always)]
    fn dot(self, sums: int32x4_t, inputs: [int32x4_t; 2], weights: [int32x4_t; 2]) -> int32x4_t {
        // SAFETY: `self` proves the instruction set.
        unsafe { sdot(sums, inputs[0], weights[0]) }
    }

    #[inline(always)]
    fn scale(self, sums: int32x4_t, scales: int32x4_t, offsets: int32x4_t) -> int32x4_t {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let (scales, offsets) = (vreinterpretq_f32_s32(scales), vreinterpretq_f32_s32(offsets));
            vreinterpretq_s32_f32(vfmaq_f32(offsets, vcvtq_f32_s32(sums), scales))
        }
    }

    #[inline(always)]
    fn narrow(self, mut vectors: [int32x4_t; WIDEST], limits: Limits) -> int32x4_t {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            for vector in &mut vectors {
                *vector = vcvtnq_s32_f32(vreinterpretq_f32_s32(*vector));
            }
            let [a, b, c, d] = vectors;
            let (low, high) =
                (vqmovn_high_s32(vqmovn_s32(a), b), vqmovn_high_s32(vqmovn_s32(c), d));
            let bytes = vqmovn_high_s16(vqmovn_s16(low), high);
            let bytes =
                vmaxq_s8(vminq_s8(bytes, vdupq_n_s8(limits.greatest)), vdupq_n_s8(limits.least));
            vreinterpretq_s32_s8(veorq_s8(bytes, vdupq_n_s8(limits.flip as i8)))
        }
    }
}
