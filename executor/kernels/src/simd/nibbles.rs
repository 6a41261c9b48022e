//! Exact dot products of 4-bit weights with 8-bit activations, four to a lane.

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::*;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;

#[cfg(target_arch = "x86_64")]
use super::{Avx2, Avx512, avx2::I32x8, avx512::I32x16};
use super::{Ints, Portable, Simd};
#[cfg(target_arch = "aarch64")]
use super::{Neon, neon::I32x4};
use crate::Isa;
use crate::isa::Token;

type Words<D> = <<D as NibbleDots>::Simd as Simd>::I32;

/// Proof of the instructions for such products. As with [`Simd`], everything inside `enter` must be
/// `#[inline(always)]`.
pub(crate) trait NibbleDots: Copy {
    type Simd: Simd;

    fn simd(self) -> Self::Simd;

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        self.simd().vectorize(body)
    }

    /// Adds the products of each lane's four bytes, from 0 to 15, with its four signed ones. Sums start
    /// at zero, and take at most eight calls: some instruction sets keep them in 16 bits.
    fn add(self, sums: Words<Self>, nibbles: Words<Self>, bytes: Words<Self>) -> Words<Self>;

    /// The sums, as one integer in each lane.
    #[inline(always)]
    fn total(self, sums: Words<Self>) -> Words<Self> {
        sums
    }
}

/// An instruction set, on a processor that also has its instruction for dot products of bytes.
#[derive(Clone, Copy, Debug)]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(crate) struct WithDot<S>(S);

impl NibbleDots for Portable {
    type Simd = Portable;

    #[inline(always)]
    fn simd(self) -> Portable {
        self
    }

    #[inline(always)]
    fn add(self, sums: Words<Self>, nibbles: Words<Self>, bytes: Words<Self>) -> Words<Self> {
        let byte = |words: Words<Self>, shift| words.shift_left(shift).shift_right_arithmetic(24);
        let product = |shift| byte(nibbles, shift) * byte(bytes, shift);
        sums + product(0) + product(8) + product(16) + product(24)
    }
}

#[cfg(target_arch = "x86_64")]
impl NibbleDots for Avx2 {
    type Simd = Avx2;

    #[inline(always)]
    fn simd(self) -> Avx2 {
        self
    }

    intrinsics! {
        fn add(self, sums: I32x8, nibbles: I32x8, bytes: I32x8) -> I32x8 {
            I32x8(_mm256_add_epi16(sums.0, _mm256_maddubs_epi16(nibbles.0, bytes.0)))
        }
        fn total(self, sums: I32x8) -> I32x8 { I32x8(_mm256_madd_epi16(sums.0, _mm256_set1_epi16(1))) }
    }
}

#[cfg(target_arch = "x86_64")]
impl NibbleDots for WithDot<Avx2> {
    type Simd = Avx2;

    #[inline(always)]
    fn simd(self) -> Avx2 {
        self.0
    }

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma,f16c,avxvnni")]
        fn with_vnni<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `DotUnit::available` found these features.
        unsafe { with_vnni(body) }
    }

    intrinsics! {
        fn add(self, sums: I32x8, nibbles: I32x8, bytes: I32x8) -> I32x8 {
            I32x8(_mm256_dpbusd_avx_epi32(sums.0, nibbles.0, bytes.0))
        }
    }
}

#[cfg(target_arch = "x86_64")]
impl NibbleDots for Avx512 {
    type Simd = Avx512;

    #[inline(always)]
    fn simd(self) -> Avx512 {
        self
    }

    intrinsics! {
        fn add(self, sums: I32x16, nibbles: I32x16, bytes: I32x16) -> I32x16 {
            I32x16(_mm512_add_epi16(sums.0, _mm512_maddubs_epi16(nibbles.0, bytes.0)))
        }
        fn total(self, sums: I32x16) -> I32x16 { I32x16(_mm512_madd_epi16(sums.0, _mm512_set1_epi16(1))) }
    }
}

#[cfg(target_arch = "x86_64")]
impl NibbleDots for WithDot<Avx512> {
    type Simd = Avx512;

    #[inline(always)]
    fn simd(self) -> Avx512 {
        self.0
    }

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,bmi2")]
        fn with_vnni<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `DotUnit::available` found these features.
        unsafe { with_vnni(body) }
    }

    intrinsics! {
        fn add(self, sums: I32x16, nibbles: I32x16, bytes: I32x16) -> I32x16 {
            I32x16(_mm512_dpbusd_epi32(sums.0, nibbles.0, bytes.0))
        }
    }
}

#[cfg(target_arch = "aarch64")]
impl NibbleDots for Neon {
    type Simd = Neon;

    #[inline(always)]
    fn simd(self) -> Neon {
        self
    }

    intrinsics! {
        fn add(self, sums: I32x4, nibbles: I32x4, bytes: I32x4) -> I32x4 {
            let (nibbles, bytes) = (vreinterpretq_s8_s32(nibbles.0), vreinterpretq_s8_s32(bytes.0));
            let low = vmull_s8(vget_low_s8(nibbles), vget_low_s8(bytes));
            I32x4(vpadalq_s16(sums.0, vpaddq_s16(low, vmull_high_s8(nibbles, bytes))))
        }
    }
}

#[cfg(target_arch = "aarch64")]
impl NibbleDots for WithDot<Neon> {
    type Simd = Neon;

    #[inline(always)]
    fn simd(self) -> Neon {
        self.0
    }

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "dotprod")]
        fn with_dot<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `DotUnit::available` found this feature.
        unsafe { with_dot(body) }
    }

    intrinsics! {
        fn add(self, sums: I32x4, nibbles: I32x4, bytes: I32x4) -> I32x4 { I32x4(sdot(sums.0, nibbles.0, bytes.0)) }
    }
}

/// Its intrinsic is not stable.
#[cfg(target_arch = "aarch64")]
#[inline]
#[target_feature(enable = "dotprod")]
pub(crate) fn sdot(mut sums: int32x4_t, first: int32x4_t, second: int32x4_t) -> int32x4_t {
    // SAFETY: the instruction touches only its registers.
    unsafe {
        std::arch::asm!(
            "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
            inout(vreg) sums, in(vreg) first, in(vreg) second,
            options(pure, nomem, nostack, preserves_flags),
        )
    };
    sums
}

/// One of the tokens above.
#[derive(Clone, Copy, Debug)]
pub(crate) enum DotUnit {
    Plain(Isa),
    #[cfg(target_arch = "x86_64")]
    AvxVnni(WithDot<Avx2>),
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni(WithDot<Avx512>),
    #[cfg(target_arch = "aarch64")]
    NeonDot(WithDot<Neon>),
}

impl DotUnit {
    /// The fastest one with the vectors of `isa`.
    pub fn available(isa: Isa) -> DotUnit {
        match isa.0 {
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(simd) if is_x86_feature_detected!("avxvnni") => {
                DotUnit::AvxVnni(WithDot(simd))
            }
            #[cfg(target_arch = "x86_64")]
            Token::Avx512(simd) if is_x86_feature_detected!("avx512vnni") => {
                DotUnit::Avx512Vnni(WithDot(simd))
            }
            #[cfg(target_arch = "aarch64")]
            Token::Neon(simd) if std::arch::is_aarch64_feature_detected!("dotprod") => {
                DotUnit::NeonDot(WithDot(simd))
            }
            _ => DotUnit::Plain(isa),
        }
    }
}

/// `with_dots!(unit, dots => code)` evaluates the code with the token that a [`DotUnit`] holds.
macro_rules! with_dots {
    ($unit:expr, $dots:ident => $body:expr) => {
        match $unit {
            $crate::simd::DotUnit::Plain(isa) => $crate::simd::with_token!(isa, $dots => $body),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::DotUnit::AvxVnni($dots) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::simd::DotUnit::Avx512Vnni($dots) => $body,
            #[cfg(target_arch = "aarch64")]
            $crate::simd::DotUnit::NeonDot($dots) => $body,
        }
    };
}
pub(crate) use with_dots;
