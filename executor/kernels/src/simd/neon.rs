//! Four lanes: NEON, which every aarch64 processor has.

use std::arch::aarch64::*;

use super::{Floats, Ints, Mask, Simd};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Neon;

#[derive(Clone, Copy)]
pub struct F32x4(float32x4_t);

#[derive(Clone, Copy)]
pub struct I32x4(pub(super) int32x4_t);

#[derive(Clone, Copy)]
pub struct Mask4(uint32x4_t);

impl Simd for Neon {
    const LANES: usize = 4;
    const REGISTERS: usize = 32;

    type F32 = F32x4;
    type I32 = I32x4;
    type Mask = Mask4;

    #[inline(always)]
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }

    intrinsics! {
        fn splat(self, value: f32) -> F32x4 { F32x4(vdupq_n_f32(value)) }
        fn splat_i32(self, value: i32) -> I32x4 { I32x4(vdupq_n_s32(value)) }
    }

    intrinsics! {
        unsafe fn read(self, from: *const f32) -> F32x4 { F32x4(vld1q_f32(from)) }
        unsafe fn read_first(self, from: *const f32, count: usize) -> F32x4 {
            if count == 4 {
                return self.read(from);
            }
            let lanes: [f32; 4] = std::array::from_fn(|lane| if lane < count { from.add(lane).read_unaligned() } else { 0.0 });
            self.read(lanes.as_ptr())
        }
        unsafe fn write(self, to: *mut f32, values: F32x4) { vst1q_f32(to, values.0) }
        unsafe fn write_first(self, to: *mut f32, count: usize, values: F32x4) {
            if count == 4 {
                return self.write(to, values);
            }
            if count > 0 { vst1q_lane_f32::<0>(to, values.0) }
            if count > 1 { vst1q_lane_f32::<1>(to.add(1), values.0) }
            if count > 2 { vst1q_lane_f32::<2>(to.add(2), values.0) }
        }
    }
}

operators!(F32x4: Add add vaddq_f32, Sub sub vsubq_f32, Mul mul vmulq_f32, Div div vdivq_f32);
operators!(I32x4: Add add vaddq_s32, Sub sub vsubq_s32, Mul mul vmulq_s32);
operators!(I32x4: BitAnd bitand vandq_s32, BitOr bitor vorrq_s32, BitXor bitxor veorq_s32);
operators!(Mask4: BitAnd bitand vandq_u32, BitOr bitor vorrq_u32);

impl std::ops::Neg for F32x4 {
    type Output = Self;
    intrinsics! { fn neg(self) -> Self { Self(vnegq_f32(self.0)) } }
}

impl std::ops::Not for Mask4 {
    type Output = Self;
    intrinsics! { fn not(self) -> Self { Self(vmvnq_u32(self.0)) } }
}

impl Floats for F32x4 {
    type Ints = I32x4;
    type Mask = Mask4;

    intrinsics! {
        fn mul_add(self, factor: Self, addend: Self) -> Self { Self(vfmaq_f32(addend.0, self.0, factor.0)) }
        fn min(self, other: Self) -> Self { Self(vbslq_f32(vcltq_f32(self.0, other.0), self.0, other.0)) }
        fn max(self, other: Self) -> Self { Self(vbslq_f32(vcgtq_f32(self.0, other.0), self.0, other.0)) }
        fn abs(self) -> Self { Self(vabsq_f32(self.0)) }
        fn sqrt(self) -> Self { Self(vsqrtq_f32(self.0)) }
        fn floor(self) -> Self { Self(vrndmq_f32(self.0)) }
        fn ceil(self) -> Self { Self(vrndpq_f32(self.0)) }
        fn trunc(self) -> Self { Self(vrndq_f32(self.0)) }
        fn round_ties_even(self) -> Self { Self(vrndnq_f32(self.0)) }
        fn equal(self, other: Self) -> Mask4 { Mask4(vceqq_f32(self.0, other.0)) }
        fn less(self, other: Self) -> Mask4 { Mask4(vcltq_f32(self.0, other.0)) }
        fn less_equal(self, other: Self) -> Mask4 { Mask4(vcleq_f32(self.0, other.0)) }
        fn select(self, mask: Mask4, otherwise: Self) -> Self { Self(vbslq_f32(mask.0, self.0, otherwise.0)) }
        fn interleave(self, other: Self) -> (Self, Self) {
            (Self(vzip1q_f32(self.0, other.0)), Self(vzip2q_f32(self.0, other.0)))
        }
        fn to_bits(self) -> I32x4 { I32x4(vreinterpretq_s32_f32(self.0)) }
        fn round_to_ints(self) -> I32x4 { I32x4(vcvtnq_s32_f32(self.0)) }
        fn reduce_sum(self) -> f32 { vaddvq_f32(self.0) }
        fn reduce_max(self) -> f32 { vmaxvq_f32(self.0) }
    }
}

impl Ints for I32x4 {
    type Floats = F32x4;
    type Mask = Mask4;

    intrinsics! {
        fn shift_left(self, bits: u32) -> Self { Self(vshlq_s32(self.0, vdupq_n_s32(bits as i32))) }
        fn shift_right_arithmetic(self, bits: u32) -> Self { Self(vshlq_s32(self.0, vdupq_n_s32(-(bits as i32)))) }
        fn shift_right_logical(self, bits: u32) -> Self {
            Self(vreinterpretq_s32_u32(vshlq_u32(vreinterpretq_u32_s32(self.0), vdupq_n_s32(-(bits as i32)))))
        }
        fn min(self, other: Self) -> Self { Self(vminq_s32(self.0, other.0)) }
        fn max(self, other: Self) -> Self { Self(vmaxq_s32(self.0, other.0)) }
        fn equal(self, other: Self) -> Mask4 { Mask4(vceqq_s32(self.0, other.0)) }
        fn less(self, other: Self) -> Mask4 { Mask4(vcltq_s32(self.0, other.0)) }
        fn select(self, mask: Mask4, otherwise: Self) -> Self { Self(vbslq_s32(mask.0, self.0, otherwise.0)) }
        fn as_float_bits(self) -> F32x4 { F32x4(vreinterpretq_f32_s32(self.0)) }
        fn to_floats(self) -> F32x4 { F32x4(vcvtq_f32_s32(self.0)) }
    }
}

impl Mask for Mask4 {
    intrinsics! { fn any(self) -> bool { vmaxvq_u32(self.0) != 0 } }
}
