//! Eight lanes: AVX2 with FMA.

use std::arch::x86_64::*;

use super::{Floats, Ints, Mask, Simd};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Avx2(());

#[derive(Clone, Copy)]
pub struct F32x8(__m256);

#[derive(Clone, Copy)]
pub struct I32x8(pub(super) __m256i);

#[derive(Clone, Copy)]
pub struct Mask8(__m256);

impl Avx2 {
    pub fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c");
        present.then_some(Avx2(()))
    }

    intrinsics! {
        fn first_lanes(self, count: usize) -> __m256i {
            _mm256_cmpgt_epi32(_mm256_set1_epi32(count as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
        }
    }
}

impl Simd for Avx2 {
    const LANES: usize = 8;
    const REGISTERS: usize = 16;

    type F32 = F32x8;
    type I32 = I32x8;
    type Mask = Mask8;

    #[inline(always)]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma,f16c")]
        fn with_avx2<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `detect` found these features.
        unsafe { with_avx2(body) }
    }

    intrinsics! {
        fn splat(self, value: f32) -> F32x8 { F32x8(_mm256_set1_ps(value)) }
        fn splat_i32(self, value: i32) -> I32x8 { I32x8(_mm256_set1_epi32(value)) }
    }

    intrinsics! {
        unsafe fn read(self, from: *const f32) -> F32x8 { F32x8(_mm256_loadu_ps(from)) }
        unsafe fn read_bf16(self, from: *const u16) -> F32x8 {
            F32x8(_mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast())))))
        }
        unsafe fn read_f16(self, from: *const u16) -> F32x8 { F32x8(_mm256_cvtph_ps(_mm_loadu_si128(from.cast()))) }
        unsafe fn read_first(self, from: *const f32, count: usize) -> F32x8 {
            F32x8(_mm256_maskload_ps(from, self.first_lanes(count)))
        }
        unsafe fn write(self, to: *mut f32, values: F32x8) { _mm256_storeu_ps(to, values.0) }
        unsafe fn write_first(self, to: *mut f32, count: usize, values: F32x8) {
            // A masked store takes dozens of cycles on AMD processors.
            if count == 8 { self.write(to, values) } else { _mm256_maskstore_ps(to, self.first_lanes(count), values.0) }
        }
    }
}

operators!(F32x8: Add add _mm256_add_ps, Sub sub _mm256_sub_ps, Mul mul _mm256_mul_ps, Div div _mm256_div_ps);
operators!(I32x8: Add add _mm256_add_epi32, Sub sub _mm256_sub_epi32, Mul mul _mm256_mullo_epi32);
operators!(I32x8: BitAnd bitand _mm256_and_si256, BitOr bitor _mm256_or_si256, BitXor bitxor _mm256_xor_si256);
operators!(Mask8: BitAnd bitand _mm256_and_ps, BitOr bitor _mm256_or_ps);

impl std::ops::Neg for F32x8 {
    type Output = Self;
    intrinsics! { fn neg(self) -> Self { Self(_mm256_xor_ps(self.0, _mm256_set1_ps(-0.0))) } }
}

impl std::ops::Not for Mask8 {
    type Output = Self;
    intrinsics! { fn not(self) -> Self { Self(_mm256_xor_ps(self.0, _mm256_castsi256_ps(_mm256_set1_epi32(-1)))) } }
}

impl Floats for F32x8 {
    type Ints = I32x8;
    type Mask = Mask8;

    intrinsics! {
        fn mul_add(self, factor: Self, addend: Self) -> Self { Self(_mm256_fmadd_ps(self.0, factor.0, addend.0)) }
        fn min(self, other: Self) -> Self { Self(_mm256_min_ps(self.0, other.0)) }
        fn max(self, other: Self) -> Self { Self(_mm256_max_ps(self.0, other.0)) }
        fn abs(self) -> Self { Self(_mm256_andnot_ps(_mm256_set1_ps(-0.0), self.0)) }
        fn sqrt(self) -> Self { Self(_mm256_sqrt_ps(self.0)) }
        fn floor(self) -> Self { Self(_mm256_floor_ps(self.0)) }
        fn ceil(self) -> Self { Self(_mm256_ceil_ps(self.0)) }
        fn trunc(self) -> Self { Self(_mm256_round_ps::<_MM_FROUND_TO_ZERO>(self.0)) }
        fn round_ties_even(self) -> Self { Self(_mm256_round_ps::<_MM_FROUND_TO_NEAREST_INT>(self.0)) }
        fn equal(self, other: Self) -> Mask8 { Mask8(_mm256_cmp_ps::<_CMP_EQ_OQ>(self.0, other.0)) }
        fn less(self, other: Self) -> Mask8 { Mask8(_mm256_cmp_ps::<_CMP_LT_OQ>(self.0, other.0)) }
        fn less_equal(self, other: Self) -> Mask8 { Mask8(_mm256_cmp_ps::<_CMP_LE_OQ>(self.0, other.0)) }
        fn select(self, mask: Mask8, otherwise: Self) -> Self { Self(_mm256_blendv_ps(otherwise.0, self.0, mask.0)) }
        fn interleave(self, other: Self) -> (Self, Self) {
            let (low, high) = (_mm256_unpacklo_ps(self.0, other.0), _mm256_unpackhi_ps(self.0, other.0));
            (Self(_mm256_permute2f128_ps::<0x20>(low, high)), Self(_mm256_permute2f128_ps::<0x31>(low, high)))
        }
        fn to_bits(self) -> I32x8 { I32x8(_mm256_castps_si256(self.0)) }
        fn round_to_ints(self) -> I32x8 { I32x8(_mm256_cvtps_epi32(self.0)) }
        fn reduce_sum(self) -> f32 {
            let four = _mm_add_ps(_mm256_castps256_ps128(self.0), _mm256_extractf128_ps::<1>(self.0));
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
        }
        fn reduce_max(self) -> f32 {
            let four = _mm_max_ps(_mm256_castps256_ps128(self.0), _mm256_extractf128_ps::<1>(self.0));
            let two = _mm_max_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_max_ss(two, _mm_movehdup_ps(two)))
        }
        fn settled(self) -> Self { Self(settle(self.0)) }
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn settle(mut vector: __m256) -> __m256 {
    // SAFETY: no instruction at all.
    unsafe {
        std::arch::asm!("/* {} */", inout(ymm_reg) vector, options(nostack, preserves_flags))
    };
    vector
}

impl Ints for I32x8 {
    type Floats = F32x8;
    type Mask = Mask8;

    intrinsics! {
        fn shift_left(self, bits: u32) -> Self { Self(_mm256_sllv_epi32(self.0, _mm256_set1_epi32(bits as i32))) }
        fn shift_right_arithmetic(self, bits: u32) -> Self { Self(_mm256_srav_epi32(self.0, _mm256_set1_epi32(bits as i32))) }
        fn shift_right_logical(self, bits: u32) -> Self { Self(_mm256_srlv_epi32(self.0, _mm256_set1_epi32(bits as i32))) }
        fn min(self, other: Self) -> Self { Self(_mm256_min_epi32(self.0, other.0)) }
        fn max(self, other: Self) -> Self { Self(_mm256_max_epi32(self.0, other.0)) }
        fn equal(self, other: Self) -> Mask8 { Mask8(_mm256_castsi256_ps(_mm256_cmpeq_epi32(self.0, other.0))) }
        fn less(self, other: Self) -> Mask8 { Mask8(_mm256_castsi256_ps(_mm256_cmpgt_epi32(other.0, self.0))) }
        fn select(self, mask: Mask8, otherwise: Self) -> Self {
            Self(_mm256_blendv_epi8(otherwise.0, self.0, _mm256_castps_si256(mask.0)))
        }
        fn as_float_bits(self) -> F32x8 { F32x8(_mm256_castsi256_ps(self.0)) }
        fn to_floats(self) -> F32x8 { F32x8(_mm256_cvtepi32_ps(self.0)) }
    }
}

impl Mask for Mask8 {
    intrinsics! { fn any(self) -> bool { _mm256_movemask_ps(self.0) != 0 } }
}
