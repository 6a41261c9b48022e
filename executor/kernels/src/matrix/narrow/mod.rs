//! Packed panels that keep their weights' own width: how they are laid out, written and widened.
//!
//! A panel is made of lines, each with one 32-bit word for each column. Floats of 16 bits take half a
//! line for each step of the depth. A block of integers has a line of scales, perhaps one of zero
//! points, and then its values, moved to start at 0. Byte `i` of a word is step `i`; with 4 bits, its
//! upper half is step `4 + i`.

mod integers;
mod pack;
mod rounded;
mod stream;
#[cfg(test)]
mod tests;
mod widen;

pub use pack::BlockParameters;
pub(super) use stream::TILE_ROWS;

use super::Precision;
use super::blocking::Sizes;

/// How a matrix of integers, a byte each, stands for `scale * (value - zero)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Blocks {
    /// Whether the values fit 4 bits.
    pub is_nibbles: bool,
    pub is_signed: bool,
    /// The steps of the depth that share a scale and a zero point. See [`Blocks::fits`].
    pub size: usize,
    /// Without them, every zero point is [`Blocks::middle`].
    pub has_zeros: bool,
    /// Whether to round each block of a left row to 8 bits, and multiply integers.
    pub quantizes_left: bool,
}

impl Blocks {
    /// Whether blocks of `size` can be packed: no word may lie in two.
    pub fn fits(size: usize, depth: usize) -> bool {
        size > 0 && depth > 0 && (size >= depth || size.is_multiple_of(8))
    }

    /// The middle of the values' range.
    pub fn middle(self) -> f32 {
        if self.is_signed { 0.0 } else { self.half_range().into() }
    }

    fn half_range(self) -> u8 {
        if self.is_nibbles { 8 } else { 128 }
    }

    fn word_steps(self) -> usize {
        if self.is_nibbles { 8 } else { 4 }
    }

    fn header_lines(self) -> usize {
        1 + usize::from(self.has_zeros)
    }

    /// The lines that hold the first `steps` of the depth.
    fn lines(self, steps: usize) -> usize {
        let headers = steps.div_ceil(self.size).saturating_mul(self.header_lines());
        headers.saturating_add(steps.div_ceil(self.word_steps()))
    }
}

/// What a packed panel holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Floats(Precision),
    Integers(Blocks),
}

impl Format {
    pub const F32: Format = Format::Floats(Precision::F32);

    /// The lines that hold the first `steps` of the depth.
    #[inline]
    pub fn lines(self, steps: usize) -> usize {
        match self {
            Format::F32 => steps,
            Format::Floats(_) => steps.div_ceil(2),
            Format::Integers(blocks) => blocks.lines(steps),
        }
    }

    /// Whether a product of these sizes is fastest if it reads the weights where they lie.
    pub fn is_streamed(self, sizes: Sizes) -> bool {
        let Sizes { rows, depth, .. } = sizes;
        match self {
            Format::F32 => rows <= TILE_ROWS && !sizes.is_resident(),
            Format::Floats(_) => rows <= 2 * TILE_ROWS && depth > 0,
            Format::Integers(blocks) => {
                blocks.quantizes_left
                    || (rows <= 2 * TILE_ROWS && depth.is_multiple_of(blocks.word_steps()))
            }
        }
    }
}

/// Some steps of the depth, all in one block.
#[derive(Clone, Copy, Default)]
struct Stretch {
    /// Counts the stretches.
    index: usize,
    first: usize,
    len: usize,
    /// For integers, the lines of the block's scales and of the stretch's first word.
    header: usize,
    words: usize,
}

impl Format {
    /// Cuts the depth into stretches of at most `most` steps, which is a whole number of words.
    #[inline(always)]
    fn for_each_stretch(self, depth: usize, most: usize, mut visit: impl FnMut(Stretch)) {
        let (size, header_lines, word_bits) = match self {
            Format::Floats(_) => (depth, 0, 0),
            Format::Integers(blocks) => {
                (blocks.size, blocks.header_lines(), blocks.word_steps().ilog2())
            }
        };
        let mut at = Stretch::default();
        while at.first < depth {
            let end = depth.min(at.first.saturating_add(size));
            (at.header, at.words) = (at.words, at.words + header_lines);
            while at.first < end {
                at.len = most.min(end - at.first);
                visit(at);
                (at.index, at.first) = (at.index + 1, at.first + at.len);
                at.words += at.len >> word_bits;
            }
        }
    }
}
