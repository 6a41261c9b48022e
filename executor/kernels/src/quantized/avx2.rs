//! AVX2: eight lanes, and several ways to multiply in them.

use std::arch::x86_64::*;
use std::marker::PhantomData;

use bytemuck::Pod;

use super::lanes::{Lanes, WIDEST};
use super::store::Limits;
use crate::simd::{self, Simd};

/// The parts of [`Lanes`] that depend on the instructions that multiply.
pub(super) trait Product: Copy + Sync {
    type Element: Pod + From<u8>;

    const ROWS: usize = 6;
    const WORDS: usize = 1;
    const SATURATES: bool = false;
    const NEEDS_VNNI: bool = false;

    /// # Safety
    /// The processor must have AVX2, and AVX-VNNI if that is needed.
    unsafe fn dot(sums: __m256i, inputs: [__m256i; 2], weights: [__m256i; 2]) -> __m256i;
}

/// Two products of 16-bit integers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Halfwords;

impl Product for Halfwords {
    type Element = i16;

    #[inline(always)]
    unsafe fn dot(sums: __m256i, inputs: [__m256i; 2], weights: [__m256i; 2]) -> __m256i {
        // SAFETY: the caller vouches for the instruction set.
        unsafe { _mm256_add_epi32(sums, _mm256_madd_epi16(inputs[0], weights[0])) }
    }
}

/// Products of bytes, of which `2 * WORDS` are first added in 16 bits.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bytes<const WORDS: usize>;

impl<const WORDS: usize> Product for Bytes<WORDS> {
    type Element = u8;

    const ROWS: usize = 4;
    const WORDS: usize = WORDS;
    const SATURATES: bool = true;

    #[inline(always)]
    unsafe fn dot(sums: __m256i, inputs: [__m256i; 2], weights: [__m256i; 2]) -> __m256i {
        // SAFETY: the caller vouches for the instruction set.
        unsafe {
            if WORDS == 2 {
                return dot_of_fours(sums, inputs, weights);
            }
            let pairs = _mm256_maddubs_epi16(inputs[0], weights[0]);
            _mm256_add_epi32(sums, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)))
        }
    }
}

/// A tile needs all 16 registers with the instructions in this order. In its own, the compiler spills.
#[target_feature(enable = "avx2")]
#[inline]
fn dot_of_fours(mut sums: __m256i, inputs: [__m256i; 2], weights: [__m256i; 2]) -> __m256i {
    #[repr(align(32))]
    struct Ones([i16; 16]);
    static ONES: Ones = Ones([1; 16]);
    // SAFETY: it reads the ones, and changes only the registers that it declares.
    unsafe {
        std::arch::asm!(
            "vpmaddubsw {a}, {x0}, {w0}",
            "vpmaddubsw {b}, {x1}, {w1}",
            "vpaddw {a}, {a}, {b}",
            "vpmaddwd {a}, {a}, [{ones}]",
            "vpaddd {sums}, {sums}, {a}",
            sums = inout(ymm_reg) sums,
            x0 = in(ymm_reg) inputs[0],
            x1 = in(ymm_reg) inputs[1],
            w0 = in(ymm_reg) weights[0],
            w1 = in(ymm_reg) weights[1],
            ones = in(reg) ONES.0.as_ptr(),
            a = out(ymm_reg) _,
            b = out(ymm_reg) _,
            options(nostack, preserves_flags)
        )
    };
    sums
}

/// Four products of bytes, by AVX-VNNI.
#[derive(Clone, Copy, Debug)]
pub(super) struct Vnni;

impl Product for Vnni {
    type Element = u8;

    const NEEDS_VNNI: bool = true;

    #[inline(always)]
    unsafe fn dot(sums: __m256i, inputs: [__m256i; 2], weights: [__m256i; 2]) -> __m256i {
        // SAFETY: the caller vouches for the instruction set.
        unsafe { _mm256_dpbusd_avx_epi32(sums, inputs[0], weights[0]) }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Avx2<P>(simd::Avx2, PhantomData<P>);

impl<P: Product> Avx2<P> {
    pub fn detect() -> Option<Avx2<P>> {
        let has_product = !P::NEEDS_VNNI || is_x86_feature_detected!("avxvnni");
        simd::Avx2::detect().filter(|_| has_product).map(|avx2| Avx2(avx2, PhantomData))
    }
}

impl<P: Product> Lanes for Avx2<P> {
    type Element = P::Element;
    type Vector = __m256i;

    const LANES: usize = 8;
    const WIDTH: usize = 2;
    const ROWS: usize = P::ROWS;
    const WORDS: usize = P::WORDS;
    const SATURATES: bool = P::SATURATES;

    #[inline(always)]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma,avxvnni")]
        fn with_vnni<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        if const { P::NEEDS_VNNI } {
            // SAFETY: `detect` found these features.
            unsafe { with_vnni(body) }
        } else {
            self.0.vectorize(body)
        }
    }

    #[inline(always)]
    fn splat(self, word: i32) -> __m256i {
        // SAFETY: `self` proves the instruction set.
        unsafe { _mm256_set1_epi32(word) }
    }

    #[inline(always)]
    unsafe fn read(self, from: *const i32) -> __m256i {
        // SAFETY: `self` proves the instruction set, and the caller vouches for the pointer.
        unsafe { _mm256_loadu_si256(from.cast()) }
    }

    #[inline(always)]
    fn dot(self, sums: __m256i, inputs: [__m256i; 2], weights: [__m256i; 2]) -> __m256i {
        // SAFETY: `self` proves the instruction set.
        unsafe { P::dot(sums, inputs, weights) }
    }

    #[inline(always)]
    fn scale(self, sums: __m256i, scales: __m256i, offsets: __m256i) -> __m256i {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let (sums, scales) = (_mm256_cvtepi32_ps(sums), _mm256_castsi256_ps(scales));
            _mm256_castps_si256(_mm256_fmadd_ps(sums, scales, _mm256_castsi256_ps(offsets)))
        }
    }

    #[inline(always)]
    fn narrow(self, mut vectors: [__m256i; WIDEST], limits: Limits) -> __m256i {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            // Clamped before the conversion, which turns an overflow into the least integer.
            let greatest = _mm256_set1_ps(limits.greatest.into());
            for vector in &mut vectors {
                *vector = _mm256_cvtps_epi32(_mm256_min_ps(_mm256_castsi256_ps(*vector), greatest));
            }
            let [a, b, c, d] = vectors;
            let bytes = _mm256_packs_epi16(_mm256_packs_epi32(a, b), _mm256_packs_epi32(c, d));
            let bytes = _mm256_max_epi8(bytes, _mm256_set1_epi8(limits.least));
            let bytes =
                _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
            _mm256_xor_si256(bytes, _mm256_set1_epi8(limits.flip as i8))
        }
    }
}
