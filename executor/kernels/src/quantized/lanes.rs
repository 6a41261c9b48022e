//! What the integer kernels need of an instruction set.

use bytemuck::Pod;

use super::Convolution;
#[cfg(target_arch = "aarch64")]
use super::neon::Neon;
use super::portable::Portable;
use super::store::Limits;
#[cfg(target_arch = "x86_64")]
use super::{avx2, avx2::Avx2, spill, vnni::Vnni};
use crate::Isa;
use crate::isa::Token;

/// The most vectors of features that are computed together.
pub(super) const WIDEST: usize = 4;

/// Proof of an instruction set. Each 32-bit lane of an operand holds a word of [`Lanes::GROUP`]
/// elements. As in [`crate::simd`], everything inside `vectorize` must be `#[inline(always)]`.
pub(super) trait Lanes: Copy + Sync {
    /// A staged input: `u8` or `i16`.
    type Element: Pod + From<u8>;
    type Vector: Copy;

    const LANES: usize;
    /// The vectors of features in a panel, at most [`WIDEST`].
    const WIDTH: usize;
    /// The pixels whose sums are in registers together: 4 or 6.
    const ROWS: usize = 6;
    const GROUP: usize = 4 / size_of::<Self::Element>();
    /// The words of each operand that one [`Lanes::dot`] takes: 1 or 2.
    const WORDS: usize = 1;
    /// Whether `dot` reads staged bytes as `i8`.
    const IS_SIGNED: bool = false;
    /// Whether `dot` is exact only for the weights that [`super::spill`] leaves.
    const SATURATES: bool = false;
    /// Whether `write` is as fast with a length that is not a constant.
    const HAS_MASKS: bool = false;

    fn vectorize<R>(self, body: impl FnOnce() -> R) -> R;

    fn splat(self, word: i32) -> Self::Vector;

    /// # Safety
    /// `LANES` words must be readable at `from`.
    unsafe fn read(self, from: *const i32) -> Self::Vector;

    /// Adds the dot product of the first [`Lanes::WORDS`] pairs of words in each lane.
    fn dot(
        self,
        sums: Self::Vector,
        inputs: [Self::Vector; 2],
        weights: [Self::Vector; 2],
    ) -> Self::Vector;

    /// `sums * scales + offsets`. All but the sums are the bits of floats.
    fn scale(self, sums: Self::Vector, scales: Self::Vector, offsets: Self::Vector)
    -> Self::Vector;

    /// Rounds and clamps floats to `i8`, and gives all their bytes in order, flipped.
    fn narrow(self, floats: [Self::Vector; WIDEST], limits: Limits) -> Self::Vector;

    /// Writes `count` bytes of a vector, from its byte `first` on.
    ///
    /// # Safety
    /// The vector must have them, and they must be writable at `to`.
    #[inline(always)]
    unsafe fn write(self, to: *mut u8, vector: Self::Vector, first: usize, count: usize) {
        // SAFETY: the caller vouches for both extents.
        unsafe { to.copy_from_nonoverlapping((&raw const vector).cast::<u8>().add(first), count) }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Unit {
    Portable(Portable),
    #[cfg(target_arch = "aarch64")]
    Neon(Neon),
    #[cfg(target_arch = "x86_64")]
    Halfwords(Avx2<avx2::Halfwords>),
    #[cfg(target_arch = "x86_64")]
    Pairs(Avx2<avx2::Bytes<1>>),
    #[cfg(target_arch = "x86_64")]
    Fours(Avx2<avx2::Bytes<2>>),
    #[cfg(target_arch = "x86_64")]
    NarrowVnni(Avx2<avx2::Vnni>),
    #[cfg(target_arch = "x86_64")]
    Vnni(Vnni),
}

impl Unit {
    /// The units within `isa` that can hold the weights. Where none saturates, the best is last.
    pub fn available(isa: Isa, shape: &Convolution) -> Vec<Unit> {
        // Less any other zero point, a weight takes nine bits.
        let fits_a_byte = shape.filter.unsigned_zero() == 128;
        let mut units = vec![Unit::Portable(Portable)];
        match isa.0 {
            Token::Portable(_) => {}
            #[cfg(target_arch = "aarch64")]
            Token::Neon(_) => units.extend(Neon::detect().filter(|_| fits_a_byte).map(Unit::Neon)),
            #[cfg(target_arch = "x86_64")]
            Token::Avx2(_) | Token::Avx512(_) => {
                units.extend(Avx2::detect().map(Unit::Halfwords));
                if fits_a_byte && !shape.is_depthwise() {
                    units.extend(Avx2::detect().map(Unit::Pairs));
                    units.extend(Avx2::detect().map(Unit::Fours));
                }
                if fits_a_byte {
                    let is_wide = matches!(isa.0, Token::Avx512(_));
                    units.extend(Avx2::detect().map(Unit::NarrowVnni));
                    units.extend(Vnni::detect().filter(|_| is_wide).map(Unit::Vnni));
                }
            }
        }
        units
    }

    /// The unit that should be fastest with these weights.
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    pub fn choose(isa: Isa, shape: &Convolution, filter: &[u8]) -> Unit {
        let units = Unit::available(isa, shape);
        #[cfg(target_arch = "x86_64")]
        if let [_, halfwords, pairs, fours @ Unit::Fours(_)] = units[..] {
            // The measured times of a step, which takes 2, 4 or 8 inputs.
            let times = [
                (halfwords, 8 * shape.depth().div_ceil(2)),
                (pairs, 13 * spill::likely_steps(shape, filter, 1)),
                (fours, 22 * spill::likely_steps(shape, filter, 2)),
            ];
            return times
                .into_iter()
                .min_by_key(|&(_, time)| time)
                .map_or(halfwords, |best| best.0);
        }
        units[units.len() - 1]
    }
}

/// Evaluates the expression with the token that a [`Unit`] holds.
macro_rules! with_lanes {
    ($unit:expr, $lanes:ident => $body:expr) => {
        match $unit {
            Unit::Portable($lanes) => $body,
            #[cfg(target_arch = "aarch64")]
            Unit::Neon($lanes) => $body,
            #[cfg(target_arch = "x86_64")]
            Unit::Halfwords($lanes) => $body,
            #[cfg(target_arch = "x86_64")]
            Unit::Pairs($lanes) => $body,
            #[cfg(target_arch = "x86_64")]
            Unit::Fours($lanes) => $body,
            #[cfg(target_arch = "x86_64")]
            Unit::NarrowVnni($lanes) => $body,
            #[cfg(target_arch = "x86_64")]
            Unit::Vnni($lanes) => $body,
        }
    };
}

/// Evaluates the expression, in a function of its own, with the vectors of a panel as a constant.
macro_rules! with_width {
    ($lanes:expr, $L:ty, $vectors:expr, $N:ident => $body:expr) => {
        match $vectors {
            3.. if const { <$L>::WIDTH < 3 } => unreachable!("a panel is too wide"),
            4 => if const { <$L>::WIDTH >= 4 } { with_width!(@ $lanes, 4, $N => $body) },
            3 => if const { <$L>::WIDTH >= 3 } { with_width!(@ $lanes, 3, $N => $body) },
            2 => with_width!(@ $lanes, 2, $N => $body),
            _ => with_width!(@ $lanes, 1, $N => $body),
        }
    };
    (@ $lanes:expr, $count:literal, $N:ident => $body:expr) => {{
        const $N: usize = $count;
        $lanes.vectorize(#[inline(always)] || $body)
    }};
}

pub(super) use {with_lanes, with_width};

/// # Safety
/// `N` vectors must be readable at `from`.
#[inline(always)]
pub(super) unsafe fn read_all<L: Lanes, const N: usize>(
    lanes: L,
    from: *const i32,
) -> [L::Vector; N] {
    let mut vectors = [lanes.splat(0); N];
    for (at, vector) in vectors.iter_mut().enumerate() {
        // SAFETY: the caller vouches for the vectors.
        *vector = unsafe { lanes.read(from.add(at * L::LANES)) };
    }
    vectors
}
