//! AVX-512 VNNI: four products of bytes in each of sixteen lanes.

use std::arch::x86_64::*;

use super::lanes::{Lanes, WIDEST};
use super::store::Limits;

#[derive(Clone, Copy, Debug)]
pub(super) struct Vnni(());

impl Vnni {
    pub fn detect() -> Option<Vnni> {
        let present =
            crate::simd::Avx512::detect().is_some() && is_x86_feature_detected!("avx512vnni");
        present.then_some(Vnni(()))
    }
}

impl Lanes for Vnni {
    type Element = u8;
    type Vector = __m512i;

    const LANES: usize = 16;
    const WIDTH: usize = 4;
    const HAS_MASKS: bool = true;

    #[inline(always)]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,bmi2")]
        fn with_vnni<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `detect` found these features.
        unsafe { with_vnni(body) }
    }

    #[inline(always)]
    fn splat(self, word: i32) -> __m512i {
        // SAFETY: `self` proves the instruction set.
        unsafe { _mm512_set1_epi32(word) }
    }

    #[inline(always)]
    unsafe fn read(self, from: *const i32) -> __m512i {
        // SAFETY: `self` proves the instruction set, and the caller vouches for the pointer.
        unsafe { _mm512_loadu_epi32(from) }
    }

    #[inline(always)]
    fn dot(self, sums: __m512i, inputs: [__m512i; 2], weights: [__m512i; 2]) -> __m512i {
        // SAFETY: `self` proves the instruction set.
        unsafe { _mm512_dpbusd_epi32(sums, inputs[0], weights[0]) }
    }

    #[inline(always)]
    fn scale(self, sums: __m512i, scales: __m512i, offsets: __m512i) -> __m512i {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let (sums, scales) = (_mm512_cvtepi32_ps(sums), _mm512_castsi512_ps(scales));
            _mm512_castps_si512(_mm512_fmadd_ps(sums, scales, _mm512_castsi512_ps(offsets)))
        }
    }

    #[inline(always)]
    fn narrow(self, mut vectors: [__m512i; WIDEST], limits: Limits) -> __m512i {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            // Clamped before the conversion, which turns an overflow into the least integer.
            let greatest = _mm512_set1_ps(limits.greatest.into());
            for vector in &mut vectors {
                *vector = _mm512_cvtps_epi32(_mm512_min_ps(_mm512_castsi512_ps(*vector), greatest));
            }
            let [a, b, c, d] = vectors;
            let bytes = _mm512_packs_epi16(_mm512_packs_epi32(a, b), _mm512_packs_epi32(c, d));
            let bytes = _mm512_max_epi8(bytes, _mm512_set1_epi8(limits.least));
            let order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
            _mm512_xor_si512(
                _mm512_permutexvar_epi32(order, bytes),
                _mm512_set1_epi8(limits.flip as i8),
            )
        }
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut u8, vector: __m512i, first: usize, count: usize) {
        // SAFETY: `self` proves the instruction set, and the caller vouches for the unmasked bytes.
        unsafe {
            let mask = _bzhi_u64(u64::MAX, count as u32) << first;
            _mm512_mask_storeu_epi8(to.wrapping_sub(first).cast(), mask, vector)
        }
    }
}
