//! Sixteen lanes: AVX-512 F, BW, DQ and VL.

use std::arch::x86_64::*;

use super::{Floats, Ints, Mask, Simd};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Avx512(());

#[derive(Clone, Copy)]
pub struct F32x16(__m512);

#[derive(Clone, Copy)]
pub struct I32x16(pub(super) __m512i);

#[derive(Clone, Copy)]
pub struct Mask16(__mmask16);

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("bmi2");
        present.then_some(Avx512(()))
    }
}

#[inline(always)]
fn first_lanes(count: usize) -> __mmask16 {
    ((1u32 << count) - 1) as __mmask16
}

#[inline]
#[target_feature(enable = "avx512f")]
fn settle(mut vector: __m512) -> __m512 {
    // SAFETY: no instruction at all.
    unsafe {
        std::arch::asm!("/* {} */", inout(zmm_reg) vector, options(nostack, preserves_flags))
    };
    vector
}

impl Simd for Avx512 {
    const LANES: usize = 16;
    const REGISTERS: usize = 32;

    type F32 = F32x16;
    type I32 = I32x16;
    type Mask = Mask16;

    #[inline(always)]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,bmi2")]
        fn with_avx512<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `detect` found these features.
        unsafe { with_avx512(body) }
    }

    intrinsics! {
        fn splat(self, value: f32) -> F32x16 { F32x16(_mm512_set1_ps(value)) }
        fn splat_i32(self, value: i32) -> I32x16 { I32x16(_mm512_set1_epi32(value)) }
    }

    intrinsics! {
        unsafe fn read(self, from: *const f32) -> F32x16 { F32x16(_mm512_loadu_ps(from)) }
        unsafe fn read_bf16(self, from: *const u16) -> F32x16 {
            F32x16(_mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(_mm256_loadu_si256(from.cast())))))
        }
        unsafe fn read_f16(self, from: *const u16) -> F32x16 { F32x16(_mm512_cvtph_ps(_mm256_loadu_si256(from.cast()))) }
        unsafe fn read_first(self, from: *const f32, count: usize) -> F32x16 {
            F32x16(_mm512_maskz_loadu_ps(first_lanes(count), from))
        }
        unsafe fn write(self, to: *mut f32, values: F32x16) { _mm512_storeu_ps(to, values.0) }
        unsafe fn write_first(self, to: *mut f32, count: usize, values: F32x16) {
            _mm512_mask_storeu_ps(to, first_lanes(count), values.0)
        }
    }
}

operators!(F32x16: Add add _mm512_add_ps, Sub sub _mm512_sub_ps, Mul mul _mm512_mul_ps, Div div _mm512_div_ps);
operators!(I32x16: Add add _mm512_add_epi32, Sub sub _mm512_sub_epi32, Mul mul _mm512_mullo_epi32);
operators!(I32x16: BitAnd bitand _mm512_and_si512, BitOr bitor _mm512_or_si512, BitXor bitxor _mm512_xor_si512);
operators!(Mask16: BitAnd bitand _kand_mask16, BitOr bitor _kor_mask16);

impl std::ops::Neg for F32x16 {
    type Output = Self;
    intrinsics! { fn neg(self) -> Self { Self(_mm512_xor_ps(self.0, _mm512_set1_ps(-0.0))) } }
}

impl std::ops::Not for Mask16 {
    type Output = Self;
    intrinsics! { fn not(self) -> Self { Self(_knot_mask16(self.0)) } }
}

impl Floats for F32x16 {
    type Ints = I32x16;
    type Mask = Mask16;

    intrinsics! {
        fn mul_add(self, factor: Self, addend: Self) -> Self { Self(_mm512_fmadd_ps(self.0, factor.0, addend.0)) }
        fn min(self, other: Self) -> Self { Self(_mm512_min_ps(self.0, other.0)) }
        fn max(self, other: Self) -> Self { Self(_mm512_max_ps(self.0, other.0)) }
        fn abs(self) -> Self { Self(_mm512_abs_ps(self.0)) }
        fn sqrt(self) -> Self { Self(_mm512_sqrt_ps(self.0)) }
        fn floor(self) -> Self { Self(_mm512_roundscale_ps::<_MM_FROUND_TO_NEG_INF>(self.0)) }
        fn ceil(self) -> Self { Self(_mm512_roundscale_ps::<_MM_FROUND_TO_POS_INF>(self.0)) }
        fn trunc(self) -> Self { Self(_mm512_roundscale_ps::<_MM_FROUND_TO_ZERO>(self.0)) }
        fn round_ties_even(self) -> Self { Self(_mm512_roundscale_ps::<_MM_FROUND_TO_NEAREST_INT>(self.0)) }
        fn equal(self, other: Self) -> Mask16 { Mask16(_mm512_cmp_ps_mask::<_CMP_EQ_OQ>(self.0, other.0)) }
        fn less(self, other: Self) -> Mask16 { Mask16(_mm512_cmp_ps_mask::<_CMP_LT_OQ>(self.0, other.0)) }
        fn less_equal(self, other: Self) -> Mask16 { Mask16(_mm512_cmp_ps_mask::<_CMP_LE_OQ>(self.0, other.0)) }
        fn select(self, mask: Mask16, otherwise: Self) -> Self { Self(_mm512_mask_blend_ps(mask.0, otherwise.0, self.0)) }
        fn interleave(self, other: Self) -> (Self, Self) {
            let lower = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let upper = _mm512_add_epi32(lower, _mm512_set1_epi32(8));
            (Self(_mm512_permutex2var_ps(self.0, lower, other.0)), Self(_mm512_permutex2var_ps(self.0, upper, other.0)))
        }
        fn to_bits(self) -> I32x16 { I32x16(_mm512_castps_si512(self.0)) }
        fn round_to_ints(self) -> I32x16 { I32x16(_mm512_cvtps_epi32(self.0)) }
        fn reduce_sum(self) -> f32 { _mm512_reduce_add_ps(self.0) }
        fn reduce_max(self) -> f32 { _mm512_reduce_max_ps(self.0) }
        fn settled(self) -> Self { Self(settle(self.0)) }
    }
}

impl Ints for I32x16 {
    type Floats = F32x16;
    type Mask = Mask16;

    intrinsics! {
        fn shift_left(self, bits: u32) -> Self { Self(_mm512_sllv_epi32(self.0, _mm512_set1_epi32(bits as i32))) }
        fn shift_right_arithmetic(self, bits: u32) -> Self { Self(_mm512_srav_epi32(self.0, _mm512_set1_epi32(bits as i32))) }
        fn shift_right_logical(self, bits: u32) -> Self { Self(_mm512_srlv_epi32(self.0, _mm512_set1_epi32(bits as i32))) }
        fn min(self, other: Self) -> Self { Self(_mm512_min_epi32(self.0, other.0)) }
        fn max(self, other: Self) -> Self { Self(_mm512_max_epi32(self.0, other.0)) }
        fn equal(self, other: Self) -> Mask16 { Mask16(_mm512_cmpeq_epi32_mask(self.0, other.0)) }
        fn less(self, other: Self) -> Mask16 { Mask16(_mm512_cmplt_epi32_mask(self.0, other.0)) }
        fn select(self, mask: Mask16, otherwise: Self) -> Self { Self(_mm512_mask_blend_epi32(mask.0, otherwise.0, self.0)) }
        fn as_float_bits(self) -> F32x16 { F32x16(_mm512_castsi512_ps(self.0)) }
        fn to_floats(self) -> F32x16 { F32x16(_mm512_cvtepi32_ps(self.0)) }
    }
}

impl Mask for Mask16 {
    #[inline(always)]
    fn any(self) -> bool {
        self.0 != 0
    }
}
