//! One step on one tile.

use std::slice;

use super::chain::{Chain, Places};
use super::{Combine, Function, Plain};
use crate::Isa;
use crate::copy::{Lines, copy_lines};
use crate::simd::dispatch;

pub(super) const MAX_OPERANDS: usize = 3;

/// The directions in which a value changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Extent {
    pub rows: bool,
    pub columns: bool,
}

impl Extent {
    pub fn or(self, other: Extent) -> Extent {
        Extent { rows: self.rows || other.rows, columns: self.columns || other.columns }
    }

    /// One number for each row, which is computed as a single line.
    pub fn is_per_row(self) -> bool {
        self.rows && !self.columns
    }
}

/// The memory of one call.
pub(super) struct Call {
    pub rows: usize,
    pub columns: usize,
    pub result: Lines,
    pub operands: [Lines; MAX_OPERANDS],
}

/// # Safety
/// The call's lines must be aligned, valid for the function's types, and overlap only as it allows.
pub(super) type Native = unsafe fn(Isa, &Call);

#[derive(Clone)]
pub(super) enum Action {
    /// Part of a [`Chain`]. Takes repeated operands, and may overwrite one of the same extent.
    Lanewise(Function),
    /// Takes dense operands, apart from the result.
    Dense(Native),
    /// The same, but the result may be where the operand is.
    InPlace(Native),
    Plain(Plain),
    /// Each row of the operand into the result: its one element, or its row.
    Combine {
        combine: Combine,
        whole_rows: bool,
    },
    /// With any strides.
    Copy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Place {
    /// A load or an output.
    Stream(usize),
    Constant(usize),
    /// An offset into the thread's registers, where the rows of a tile follow each other closely.
    Register(usize, Extent),
    /// The same in the registers of the thread whose sums are being merged.
    Merged(usize, Extent),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Slot {
    pub place: Place,
    pub size: usize,
}

pub(super) enum Step {
    Chain(Chain),
    Single(Single),
}

pub(super) struct Single {
    pub action: Action,
    /// The part of the tile that the step visits.
    pub span: Extent,
    /// Whether the rows may be taken as one where their memory allows it.
    pub joins_rows: bool,
    pub result: Slot,
    pub operands: Vec<Slot>,
}

/// Where everything lies for the present tile.
pub(super) struct Frame<'a> {
    pub isa: Isa,
    pub rows: usize,
    pub columns: usize,
    pub streams: &'a mut [Lines],
    pub constants: &'a [u128],
    pub registers: *mut u8,
    pub merged: *mut u8,
}

impl Frame<'_> {
    #[inline(always)]
    fn lines(&self, Slot { place, size }: Slot) -> Lines {
        let (start, extent) = match place {
            Place::Stream(stream) => return self.streams[stream],
            Place::Constant(index) => {
                return Lines::new((&raw const self.constants[index]).cast_mut().cast(), 0, 0);
            }
            Place::Register(offset, extent) => (self.registers.wrapping_add(offset), extent),
            Place::Merged(offset, extent) => (self.merged.wrapping_add(offset), extent),
        };
        let row = if extent.columns { self.columns * size } else { size };
        Lines::new(start, row * usize::from(extent.rows), size * usize::from(extent.columns))
    }

    /// # Safety
    /// The frame must describe valid memory for the grid and the registers of these steps, and no
    /// other thread may use what they write.
    #[inline(always)]
    pub unsafe fn perform(&self, steps: &[Step]) {
        if !steps.is_empty() {
            // SAFETY: the caller's promise.
            unsafe { self.perform_all(steps) }
        }
    }

    /// # Safety
    /// As for [`Frame::perform`].
    unsafe fn perform_all(&self, steps: &[Step]) {
        for step in steps {
            // SAFETY: compiling placed each operand as its action needs; the rest is the caller's promise.
            unsafe {
                match step {
                    Step::Chain(chain) => self.follow(chain),
                    Step::Single(step) => step.perform(self.isa, &self.call(step)),
                }
            }
        }
    }

    /// The rows and columns of a step, after it has told `place` where each of its slots lies.
    #[inline(always)]
    fn lay_out(
        &self,
        span: Extent,
        mut joins_rows: bool,
        slots: impl Iterator<Item = Slot>,
        mut place: impl FnMut(usize, Lines),
    ) -> (usize, usize) {
        let (rows, columns) = match span {
            Extent { rows: true, columns: true } => (self.rows, self.columns),
            Extent { rows: true, .. } => (1, self.rows),
            Extent { columns: true, .. } => (1, self.columns),
            _ => (1, 1),
        };
        for (index, slot) in slots.enumerate() {
            let lines = self.lines(slot);
            joins_rows &= lines.row_stride == columns * lines.column_stride;
            place(index, if span.is_per_row() { lines.transposed() } else { lines });
        }
        if joins_rows { (1, rows * columns) } else { (rows, columns) }
    }

    /// # Safety
    /// As for [`Frame::perform`].
    #[inline(always)]
    unsafe fn follow(&self, chain: &Chain) {
        let (mut places, slots) = (Places::new(), chain.slots.iter().copied());
        let (rows, columns) =
            self.lay_out(chain.span, chain.joins_rows, slots, |_, lines| places.push(lines));
        let places = &places[..];
        // SAFETY: these are the chain's places, and compiling made those that it writes dense and apart.
        dispatch!(self.isa, simd => unsafe { chain.run(simd, places, rows, columns) })
    }

    #[inline(always)]
    fn call(&self, step: &Single) -> Call {
        let mut all = [Lines::new(std::ptr::null_mut(), 0, 0); 1 + MAX_OPERANDS];
        let slots = [step.result].into_iter().chain(step.operands.iter().copied());
        let (rows, columns) =
            self.lay_out(step.span, step.joins_rows, slots, |index, lines| all[index] = lines);
        let [result, operands @ ..] = all;
        Call { rows, columns, result, operands }
    }
}

impl Single {
    /// # Safety
    /// `call` must be this step's, on valid memory.
    #[inline(always)]
    unsafe fn perform(&self, isa: Isa, call: &Call) {
        let &Call { rows, columns, result, operands } = call;
        // SAFETY: each slice is one row of an operand or of the result, which lie apart for these actions.
        unsafe {
            let operand = |index: usize, row| {
                slice::from_raw_parts(
                    operands[index].at(row, 0),
                    columns * self.operands[index].size,
                )
            };
            let result_row =
                |row, count| slice::from_raw_parts_mut(result.at(row, 0), count * self.result.size);
            match &self.action {
                Action::Lanewise(_) => unreachable!("such a function is part of a chain"),
                Action::Dense(function) | Action::InPlace(function) => function(isa, call),
                Action::Copy => copy_lines(self.result.size, [rows, columns], operands[0], result),
                Action::Plain(function) => {
                    for row in 0..rows {
                        let mut given: [&[u8]; MAX_OPERANDS] = Default::default();
                        let given = &mut given[..self.operands.len()];
                        given
                            .iter_mut()
                            .enumerate()
                            .for_each(|(at, slot)| *slot = operand(at, row));
                        function(given, result_row(row, columns));
                    }
                }
                Action::Combine { combine, whole_rows: false } => {
                    (0..rows).for_each(|row| combine(result_row(row, columns), operand(0, row)));
                }
                Action::Combine { combine, whole_rows: true } => {
                    for row in 0..rows {
                        let (first, rest) = operand(0, row).split_at(self.result.size);
                        let total = result_row(row, 1);
                        total.copy_from_slice(first);
                        combine(total, rest);
                    }
                }
            }
        }
    }
}
