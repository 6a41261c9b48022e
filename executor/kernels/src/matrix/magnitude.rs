//! The sizes of numbers, for products that bring their operands to one size.

use crate::simd::{Floats, Ints, Simd};

/// The largest power of two that is no more than each magnitude, and its inverse.
/// Below the normal numbers the power is zero.
#[inline(always)]
pub(super) fn power_of_two<S: Simd>(simd: S, magnitudes: S::F32) -> (S::F32, S::F32) {
    let power =
        (magnitudes.to_bits() & simd.splat_i32(f32::INFINITY.to_bits() as i32)).as_float_bits();
    (power, simd.splat(1.0) / simd.splat(f32::MIN_POSITIVE).max(power))
}

/// The magnitudes of `values` or those so far, whichever are larger. Compared by bits, they keep a NaN.
#[inline(always)]
pub(super) fn larger<S: Simd>(so_far: S::F32, values: S::F32) -> S::F32 {
    so_far.to_bits().max(values.abs().to_bits()).as_float_bits()
}
