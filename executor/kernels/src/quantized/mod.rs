//! Convolutions and pools of 8-bit integers, with the channels last.
//!
//! Inputs are staged as unsigned numbers, so that their zero point folds into the bias and padding is
//! one more value of the input. Sums are exact in `i32` on every instruction set.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod dense;
mod depthwise;
mod lanes;
mod panels;
mod pool;
mod portable;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod vnni;

pub use pool::{Pooling, pool};

use self::lanes::{Lanes, Unit, with_lanes};
use self::panels::Panels;
use crate::{Axis, InvalidShape, Isa, OutOfMemory, Pool, Window};

/// How bytes stand for numbers: as `i8` or as `u8`, less a zero point in the range of that type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding {
    pub is_signed: bool,
    pub zero: i32,
}

impl Encoding {
    /// The mask whose exclusive or turns a byte into a `u8` of the same order.
    fn flip(self) -> u8 {
        if self.is_signed { 0x80 } else { 0 }
    }

    /// The zero point of the flipped bytes.
    fn unsigned_zero(self) -> u8 {
        self.zero as u8 ^ self.flip()
    }

    #[inline(always)]
    fn decode(self, byte: u8) -> i32 {
        i32::from(byte ^ self.flip()) - i32::from(self.unsigned_zero())
    }
}

/// What becomes of `(sum + bias) * scale`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    /// It is stored as an `f32`.
    Floats,
    /// It is encoded, rounded to the nearest and clamped to stored values within the type's range.
    Bytes { encoding: Encoding, least: i32, greatest: i32 },
}

impl Output {
    fn element_bytes(self) -> usize {
        if self == Output::Floats { 4 } else { 1 }
    }
}

/// Relates an input `[batch, height, width, channels]`, a filter
/// `[features, height, width, channels / groups]` and an output `[batch, height, width, features]`.
#[derive(Clone, Copy, Debug)]
pub struct Convolution {
    batch: usize,
    axes: [Axis; 2],
    channels: usize,
    features: usize,
    groups: usize,
    input: Encoding,
    filter: Encoding,
    output: Output,
}

impl Convolution {
    /// The window has two axes.
    pub fn new(
        window: &Window,
        [channels, features, groups]: [usize; 3],
        [input, filter]: [Encoding; 2],
        output: Output,
    ) -> Result<Convolution, InvalidShape> {
        window.check_convolution([channels, features, groups])?;
        let axes = window.axes[..].try_into().map_err(|_| InvalidShape::Inconsistent)?;
        let batch = window.batch;
        Ok(Convolution { batch, axes, channels, features, groups, input, filter, output })
    }

    fn is_depthwise(&self) -> bool {
        self.groups > 1 && [self.channels, self.features] == [self.groups; 2]
    }

    /// The products in one sum.
    fn depth(&self) -> usize {
        self.axes[0].size * self.axes[1].size * (self.channels / self.groups)
    }

    fn pixels(&self) -> usize {
        self.batch * self.axes[0].output * self.axes[1].output
    }

    /// The scratch memory that a run on `threads` threads needs, on any instruction set.
    pub fn scratch_bytes(&self, threads: usize) -> usize {
        let each = match self.is_depthwise() {
            true => depthwise::scratch_bytes(self),
            false => dense::scratch_bytes(self),
        };
        each.checked_next_multiple_of(128).unwrap_or(usize::MAX).saturating_mul(threads)
    }

    /// Lays out the weights for `isa`. `bias` and `scales` have one element for each feature.
    pub fn pack(
        self,
        isa: Isa,
        filter: &[u8],
        bias: &[i32],
        scales: &[f32],
    ) -> Result<Packed, OutOfMemory> {
        assert_eq!(filter.len(), self.features * self.depth());
        assert_eq!([bias.len(), scales.len()], [self.features; 2]);
        let unit = Unit::choose(isa, self.filter);
        let panels = with_lanes!(unit, lanes => match self.is_depthwise() {
            true => depthwise::pack(lanes, &self, filter, bias, scales),
            false => Panels::new(lanes, &self, self.groups, filter, bias, scales),
        })?;
        Ok(Packed { convolution: self, unit, panels })
    }
}

/// A convolution with its weights.
pub struct Packed {
    convolution: Convolution,
    unit: Unit,
    panels: Panels,
}

impl Packed {
    /// The memory that the weights take.
    pub fn bytes(&self) -> usize {
        self.panels.bytes()
    }

    /// `scratch` is aligned to a cache line, and has [`Convolution::scratch_bytes`].
    pub fn run(&self, pool: &Pool, input: &[u8], output: &mut [u8], scratch: &mut [u8]) {
        let Packed { convolution: shape, panels, .. } = self;
        let [height, width] = shape.axes.map(|axis| axis.input);
        assert_eq!(input.len(), shape.batch * height * width * shape.channels);
        assert_eq!(output.len(), shape.pixels() * shape.features * shape.output.element_bytes());
        let scratch = bytemuck::cast_slice_mut(&mut scratch[..shape.scratch_bytes(pool.threads())]);
        if !output.is_empty() {
            with_lanes!(self.unit, lanes => Job { lanes, shape, panels, input }.run(pool, output, scratch));
        }
    }
}

/// What all tasks of one run read. The panels were packed for `lanes` and `shape`, and `input` has
/// the size that `shape` says.
#[derive(Clone, Copy)]
struct Job<'a, L> {
    lanes: L,
    shape: &'a Convolution,
    panels: &'a Panels,
    input: &'a [u8],
}

impl<L: Lanes> Job<'_, L> {
    fn run(self, pool: &Pool, output: &mut [u8], scratch: &mut [i32]) {
        match self.shape.is_depthwise() {
            true => depthwise::run(self, pool, output, scratch),
            false => dense::run(self, pool, output, scratch),
        }
    }
}
