//! Vectors of 32-bit lanes, the same on every instruction set.
//!
//! A [`Simd`] token proves that the processor has its instructions, and vectors are made only from a
//! token, so arithmetic on them is safe. A kernel is written once, generic over the token, and
//! entered through `dispatch!`.
//!
//! **Everything between [`Simd::vectorize`] and the vector operations must be `#[inline(always)]`**,
//! closures included. Otherwise it is compiled without the instruction set: still right, but each
//! operation becomes a call.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Sub};

/// Implements a binary operator for a vector newtype with one intrinsic.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! operators {
    ($vector:ident: $($operator:ident $method:ident $intrinsic:ident),* $(,)?) => {$(
        impl std::ops::$operator for $vector {
            type Output = Self;
            intrinsics! { fn $method(self, other: Self) -> Self { Self($intrinsic(self.0, other.0)) } }
        }
    )*};
}

/// Defines inlined methods of a token or a vector, whose bodies are intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsics {
    ($(fn $name:ident $arguments:tt $(-> $result:ty)? $body:block)*) => {$(
        #[inline(always)]
        fn $name $arguments $(-> $result)? {
            // SAFETY: `self` exists only on a processor that has the instruction set.
            unsafe { $body }
        }
    )*};
    ($(unsafe fn $name:ident $arguments:tt $(-> $result:ty)? $body:block)*) => {$(
        #[inline(always)]
        unsafe fn $name $arguments $(-> $result)? {
            // SAFETY: `self` proves the instruction set, and the caller vouches for the pointer.
            unsafe { $body }
        }
    )*};
}

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
mod nibbles;
mod portable;
#[cfg(test)]
mod tests;

#[cfg(target_arch = "aarch64")]
pub(crate) use neon::Neon;
#[cfg(target_arch = "aarch64")]
pub(crate) use nibbles::sdot;
pub(crate) use nibbles::{DotUnit, NibbleDots, with_dots};
pub(crate) use portable::Portable;
#[cfg(target_arch = "x86_64")]
pub(crate) use {avx2::Avx2, avx512::Avx512};

/// The most lanes of any instruction set, for arrays on the stack.
pub const MAX_LANES: usize = 16;

/// `with_token!(isa, simd => code)` evaluates the code with the token of `isa`, outside
/// [`Simd::vectorize`]: for code that enters the instruction set further in.
macro_rules! with_token {
    ($isa:expr, $simd:ident => $body:expr) => {
        match $isa.0 {
            $crate::isa::Token::Portable($simd) => $body,
            #[cfg(target_arch = "aarch64")]
            $crate::isa::Token::Neon($simd) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Token::Avx2($simd) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Token::Avx512($simd) => $body,
        }
    };
}
pub(crate) use with_token;

/// `dispatch!(isa, simd => kernel(simd, ...))` compiles the expression once for each instruction set,
/// and evaluates the one for `isa`.
macro_rules! dispatch {
    ($isa:expr, $simd:ident => $body:expr) => {
        $crate::simd::with_token!($isa, $simd => {
            $crate::simd::Simd::vectorize($simd, #[inline(always)] || $body)
        })
    };
}
pub(crate) use dispatch;

#[inline(always)]
unsafe fn read_each<S: Simd>(simd: S, from: *const u16, widen: impl Fn(u16) -> f32) -> S::F32 {
    let mut lanes = [0.0; MAX_LANES];
    for (at, lane) in lanes[..S::LANES].iter_mut().enumerate() {
        // SAFETY: the caller vouches for `LANES` values.
        *lane = widen(unsafe { from.add(at).read_unaligned() });
    }
    simd.load(&lanes)
}

/// Proof that the processor has an instruction set, and the way to make its vectors.
pub trait Simd: Copy + Send + Sync + 'static {
    /// Lanes in a vector.
    const LANES: usize;
    /// Vector registers, which bound the size of a register tile.
    const REGISTERS: usize;

    type F32: Floats<Ints = Self::I32, Mask = Self::Mask>;
    type I32: Ints<Floats = Self::F32, Mask = Self::Mask>;
    type Mask: Mask;

    /// Calls `body`, which must be `#[inline(always)]`, in a function that is compiled for this set.
    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R;

    fn splat(self, value: f32) -> Self::F32;
    fn splat_i32(self, value: i32) -> Self::I32;

    /// # Safety
    /// `LANES` values must be readable at `from`, which need not be aligned.
    unsafe fn read(self, from: *const f32) -> Self::F32;

    /// # Safety
    /// `LANES` values of type `bf16` must be readable at `from`, which need not be aligned.
    #[inline(always)]
    unsafe fn read_bf16(self, from: *const u16) -> Self::F32 {
        // SAFETY: the caller vouches for the values.
        unsafe { read_each(self, from, |bits| f32::from_bits(u32::from(bits) << 16)) }
    }

    /// # Safety
    /// As for [`Simd::read_bf16`], with values of type `f16`.
    #[inline(always)]
    unsafe fn read_f16(self, from: *const u16) -> Self::F32 {
        // SAFETY: the caller vouches for the values.
        unsafe { read_each(self, from, crate::tiles::from_f16) }
    }

    /// Reads `count <= LANES` values; the other lanes are zero.
    ///
    /// # Safety
    /// `count` values must be readable at `from`.
    unsafe fn read_first(self, from: *const f32, count: usize) -> Self::F32;

    /// # Safety
    /// `LANES` values must be writable at `to`.
    unsafe fn write(self, to: *mut f32, values: Self::F32);

    /// Writes the first `count <= LANES` lanes.
    ///
    /// # Safety
    /// `count` values must be writable at `to`.
    unsafe fn write_first(self, to: *mut f32, count: usize, values: Self::F32);

    /// Transposes the square held in the first `LANES` vectors of `rows`.
    #[inline(always)]
    fn transpose(self, rows: &mut [Self::F32]) {
        let half = Self::LANES / 2;
        // Interleaving the two halves rotates the bits of a (row, lane) index by one place.
        for _ in 0..Self::LANES.ilog2() {
            let mut next = [self.splat(0.0); MAX_LANES];
            for row in 0..half {
                (next[2 * row], next[2 * row + 1]) = rows[row].interleave(rows[row + half]);
            }
            rows[..Self::LANES].copy_from_slice(&next[..Self::LANES]);
        }
    }

    #[inline(always)]
    fn lanes(self) -> usize {
        Self::LANES
    }

    /// The first `LANES` values. Panics if there are fewer.
    #[inline(always)]
    fn load(self, from: &[f32]) -> Self::F32 {
        // SAFETY: the slice has just been checked to hold a whole vector.
        unsafe { self.read(from[..Self::LANES].as_ptr()) }
    }

    /// Up to `LANES` values; missing lanes are zero.
    #[inline(always)]
    fn load_partial(self, from: &[f32]) -> Self::F32 {
        // SAFETY: no more is read than the slice holds.
        unsafe { self.read_first(from.as_ptr(), from.len().min(Self::LANES)) }
    }

    /// Overwrites the first `LANES` values. Panics if there are fewer.
    #[inline(always)]
    fn store(self, to: &mut [f32], values: Self::F32) {
        // SAFETY: the slice has just been checked to hold a whole vector.
        unsafe { self.write(to[..Self::LANES].as_mut_ptr(), values) }
    }

    /// Stores as many lanes as fit.
    #[inline(always)]
    fn store_partial(self, to: &mut [f32], values: Self::F32) {
        // SAFETY: no more is written than the slice holds.
        unsafe { self.write_first(to.as_mut_ptr(), to.len().min(Self::LANES), values) }
    }

    #[inline(always)]
    fn load_i32(self, from: &[i32]) -> Self::I32 {
        self.load(bytemuck::cast_slice(from)).to_bits()
    }

    #[inline(always)]
    fn store_i32(self, to: &mut [i32], values: Self::I32) {
        self.store(bytemuck::cast_slice_mut(to), values.as_float_bits());
    }
}

/// A vector of `f32`. Comparisons are false for NaN.
pub trait Floats:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    type Ints;
    type Mask;

    /// `self * factor + addend`, rounded once except on the portable set.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// `if self < other { self } else { other }`: a NaN on either side gives `other`.
    fn min(self, other: Self) -> Self;
    /// `if self > other { self } else { other }`: a NaN on either side gives `other`.
    fn max(self, other: Self) -> Self;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    fn ceil(self) -> Self;
    fn trunc(self) -> Self;
    fn round_ties_even(self) -> Self;
    fn equal(self, other: Self) -> Self::Mask;
    fn less(self, other: Self) -> Self::Mask;
    fn less_equal(self, other: Self) -> Self::Mask;
    /// `self` where `mask` is set, `otherwise` elsewhere.
    fn select(self, mask: Self::Mask, otherwise: Self) -> Self;
    /// Alternating lanes of `self` and `other`: from their lower halves, and from their upper halves.
    fn interleave(self, other: Self) -> (Self, Self);
    fn to_bits(self) -> Self::Ints;
    /// Rounds to the nearest integer, ties to even. Unspecified for NaN and out of range.
    fn round_to_ints(self) -> Self::Ints;
    fn reduce_sum(self) -> f32;
    /// Unspecified if a lane is NaN.
    fn reduce_max(self) -> f32;

    /// The same value, which the compiler must compute before any load that follows. [`keep_order`]
    /// holds only the loads in place.
    #[inline(always)]
    fn settled(self) -> Self {
        self
    }
}

/// A vector of `i32`. Arithmetic wraps.
pub trait Ints:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
{
    type Floats;
    type Mask;

    /// `bits` is below 32, in all three shifts.
    fn shift_left(self, bits: u32) -> Self;
    fn shift_right_arithmetic(self, bits: u32) -> Self;
    fn shift_right_logical(self, bits: u32) -> Self;
    fn min(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;
    fn equal(self, other: Self) -> Self::Mask;
    fn less(self, other: Self) -> Self::Mask;
    /// `self` where `mask` is set, `otherwise` elsewhere.
    fn select(self, mask: Self::Mask, otherwise: Self) -> Self;
    /// The floats that have these bits.
    fn as_float_bits(self) -> Self::Floats;
    /// The floats nearest to these integers.
    fn to_floats(self) -> Self::Floats;
}

/// One truth value a lane.
pub trait Mask: Copy + BitAnd<Output = Self> + BitOr<Output = Self> + Not<Output = Self> {
    fn any(self) -> bool;
}

/// Stops the compiler from moving loads across this point. In an unrolled loop it would load the
/// operands of several steps at once, and spill the sums to make room.
#[inline(always)]
pub(crate) fn keep_order() {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: no instruction at all.
    unsafe {
        std::arch::asm!("", options(nostack, preserves_flags))
    };
}

/// Asks for the cache line at `address` in the first-level cache. Any address will do.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    prefetch_into::<true>(address.cast());
}

/// Asks for the cache line at `address` in the second-level cache. Any address will do.
#[inline(always)]
pub fn prefetch_far<T>(address: *const T) {
    prefetch_into::<false>(address.cast());
}

/// Asks for the cache line at `address` to write it, so that another core gives up its copy early.
#[inline(always)]
pub fn prefetch_to_write<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and x86-64 processors without this one skip it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, preserves_flags, readonly))
    };
    #[cfg(not(target_arch = "x86_64"))]
    prefetch(address);
}

#[inline(always)]
fn prefetch_into<const NEAR: bool>(address: *const i8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and SSE is part of x86-64.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        if NEAR {
            _mm_prefetch::<_MM_HINT_T0>(address)
        } else {
            _mm_prefetch::<_MM_HINT_T1>(address)
        }
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a prefetch never faults, and changes no register.
    unsafe {
        if NEAR {
            std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        } else {
            std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
        }
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}
