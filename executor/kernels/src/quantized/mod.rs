//! Convolutions and pools of 8-bit integers, with the channels last.
//!
//! Inputs are staged with their zero point still in them: it folds into the bias, and padding is one
//! more value of the input. Sums are exact in `i32` on every instruction set.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod convert;
mod dense;
mod depthwise;
mod lanes;
#[cfg(target_arch = "aarch64")]
mod neon;
mod panels;
mod pool;
mod portable;
mod spill;
mod store;
mod table;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod vnni;

pub use convert::{Dequantize, Quantize, Steps};
pub use pool::{Pooling, pool};
pub use table::Table;

use self::lanes::{Lanes, Unit, with_lanes};
use self::panels::Panels;
use self::store::Store;
use crate::{Axis, Finish, InvalidShape, Isa, OutOfMemory, Pool, Residual, Window};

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

/// What becomes of `sum + bias`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    /// It is stored as an `i32`.
    Sums,
    /// It is scaled, and finished as an `f32`.
    Floats,
    /// It is scaled, given the scale and the bias of the finish, encoded, rounded to the nearest, and
    /// clamped to stored values within the type's range.
    Bytes { encoding: Encoding, least: i32, greatest: i32 },
}

impl Output {
    fn element_bytes(self) -> usize {
        if matches!(self, Output::Bytes { .. }) { 1 } else { 4 }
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
    is_signed: bool,
    filter: Encoding,
    output: Output,
}

impl Convolution {
    /// The window has two axes. `is_signed` says whether the input is of `i8`.
    pub fn new(
        window: &Window,
        [channels, features, groups]: [usize; 3],
        is_signed: bool,
        filter: Encoding,
        output: Output,
    ) -> Result<Convolution, InvalidShape> {
        window.check_convolution([channels, features, groups])?;
        let axes = window.axes[..].try_into().map_err(|_| InvalidShape::Inconsistent)?;
        let batch = window.batch;
        Ok(Convolution { batch, axes, channels, features, groups, is_signed, filter, output })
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
        let each = each.checked_next_multiple_of(128).unwrap_or(usize::MAX);
        each.saturating_mul(threads).saturating_add(Store::scratch_bytes(self))
    }

    /// Lays out the weights for `isa`.
    pub fn pack(self, isa: Isa, filter: &[u8]) -> Result<Packed, OutOfMemory> {
        assert_eq!(filter.len(), self.features * self.depth());
        self.pack_for(Unit::choose(isa, &self, filter), filter)
    }

    fn pack_for(self, unit: Unit, filter: &[u8]) -> Result<Packed, OutOfMemory> {
        let panels = with_lanes!(unit, lanes => match self.is_depthwise() {
            true => depthwise::pack(lanes, &self, filter),
            false => dense::pack(lanes, &self, filter),
        })?;
        Ok(Packed { convolution: self, unit, panels })
    }
}

/// What may change from one run to the next.
#[derive(Clone, Copy)]
pub struct Operands<'a> {
    pub input: &'a [u8],
    /// The byte that stands for zero in the input.
    pub zero: u8,
    /// One for each feature, as are the scales.
    pub bias: &'a [i32],
    pub scales: &'a [f32],
    /// Its residual is never in place.
    pub finish: Finish<'a>,
    /// For an output of bytes: what each finally becomes.
    pub table: Option<&'a Table>,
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
    pub fn run(&self, pool: &Pool, operands: &Operands, output: &mut [u8], scratch: &mut [u8]) {
        let shape = &self.convolution;
        let ([height, width], element_bytes) =
            (shape.axes.map(|axis| axis.input), shape.output.element_bytes());
        assert_eq!(operands.input.len(), shape.batch * height * width * shape.channels);
        assert_eq!([operands.bias.len(), operands.scales.len()], [shape.features; 2]);
        assert_eq!(output.len(), shape.pixels() * shape.features * element_bytes);
        assert!(!matches!(operands.finish.residual, Residual::InPlace));
        let scratch = bytemuck::cast_slice_mut(&mut scratch[..shape.scratch_bytes(pool.threads())]);
        if !output.is_empty() {
            assert!(output.as_ptr().addr().is_multiple_of(element_bytes));
            with_lanes!(self.unit, lanes => self.run_on(lanes, pool, operands, output, scratch));
        }
    }

    fn run_on<L: Lanes>(
        &self,
        lanes: L,
        pool: &Pool,
        operands: &Operands,
        output: &mut [u8],
        scratch: &mut [i32],
    ) {
        let Packed { convolution: shape, panels, .. } = self;
        let flip = if shape.is_signed == L::IS_SIGNED { 0 } else { 0x80 };
        let zero = operands.zero ^ flip;
        let value = if L::IS_SIGNED { i32::from(zero as i8) } else { i32::from(zero) };
        let (columns, scratch) = scratch.split_at_mut(Store::scratch_bytes(shape) / 4);
        let store = lanes.vectorize(
            #[inline(always)]
            || Store::new(shape, operands, (value, &panels.totals), columns),
        );
        let job = &Job { lanes, shape, panels, operands, store, flip, zero };
        if !shape.is_depthwise() {
            dense::run(job, pool, output, scratch)
        } else if const { !L::SATURATES } {
            depthwise::run(job, pool, output, scratch)
        } else {
            unreachable!("no such unit is offered a depthwise convolution")
        }
    }
}

/// What all tasks of one run read. The panels were packed for `lanes` and `shape`, and the operands
/// have the sizes that `shape` says.
struct Job<'a, L> {
    lanes: L,
    shape: &'a Convolution,
    panels: &'a Panels,
    operands: &'a Operands<'a>,
    store: Store<'a>,
    /// The mask whose exclusive or stages a byte of the input, and the staged zero point.
    flip: u8,
    zero: u8,
}
