//! Runs several cheap functions in one loop, on a few vectors that stay in the processor's registers.
//!
//! A chain is a program for a machine with one accumulator. All its streams are read side by side, and
//! a value that only the next function needs is never stored.

use smallvec::SmallVec;

use super::Function;
use super::step::{Extent, Place, Slot};
use crate::copy::Lines;
use crate::simd::{Floats, Ints, Simd, prefetch};

/// The most places that a chain reads and writes.
const MOST_SLOTS: usize = 24;

/// How many elements ahead a long stream is asked for.
const AHEAD: usize = 512;
const CACHE_LINE: usize = 16;

pub(super) type Places = SmallVec<[Lines; MOST_SLOTS]>;

/// One instruction. Its numbers are positions in [`Chain::slots`].
#[derive(Clone, Copy, PartialEq)]
enum Link {
    Prefetch(u8),
    Load(u8),
    Store(u8),
    Square,
    Unary(Function),
    /// The accumulator is the first operand.
    Binary(Function, u8),
    SubtractFrom(u8),
    DivideInto(u8),
    /// The accumulator is the test.
    Select(u8, u8),
}

/// A value of the recipe, and where it is kept.
#[derive(Clone, Copy)]
pub(super) struct Kept {
    pub value: usize,
    pub slot: Slot,
    /// How often steps read it; `None` if it must be stored whoever does.
    pub readers: Option<usize>,
}

pub(super) struct Chain {
    /// The part of the tile that the chain visits.
    pub span: Extent,
    /// Whether the rows may be taken as one where their memory allows it.
    pub joins_rows: bool,
    pub slots: Vec<Slot>,
    links: Vec<Link>,
    accumulator: Option<Kept>,
}

impl Chain {
    pub fn new(span: Extent, joins_rows: bool) -> Chain {
        Chain { span, joins_rows, slots: Vec::new(), links: Vec::new(), accumulator: None }
    }

    pub fn has_room(&self) -> bool {
        self.slots.len() + 4 <= MOST_SLOTS
    }

    fn position(&mut self, slot: Slot) -> u8 {
        let known = self.slots.iter().position(|&known| known == slot);
        known.unwrap_or_else(|| {
            self.slots.push(slot);
            self.slots.len() - 1
        }) as u8
    }

    pub fn push(&mut self, function: Function, operands: &[Kept], result: Kept) {
        use Function::*;
        let held = self.accumulator.replace(result);
        let is_held = |operand: &Kept| held.is_some_and(|held| held.value == operand.value);
        let may_swap = matches!(
            function,
            Add | Subtract | Multiply | Divide | Maximum | Minimum | AddI32 | AndI32 | OrI32
        );
        let is_swapped = may_swap && !is_held(&operands[0]) && is_held(&operands[1]);
        let first = operands[usize::from(is_swapped)];
        let is_square = function == Multiply && operands[0].value == operands[1].value;
        if !is_held(&first) {
            let slot = self.position(first.slot);
            self.links.push(Link::Load(slot));
        } else if first.readers == Some(1 + usize::from(is_square)) {
            self.links.pop();
            // A place that no link uses would still be worked out for each tile.
            let last = self.slots.len() - 1;
            if !self.links.iter().any(|link| link.uses(last as u8)) {
                self.slots.pop();
            }
        }
        let link = match *operands {
            _ if is_square => Link::Square,
            [_, yes, no] => Link::Select(self.position(yes.slot), self.position(no.slot)),
            [other, _] if is_swapped => match (function, self.position(other.slot)) {
                (Subtract, other) => Link::SubtractFrom(other),
                (Divide, other) => Link::DivideInto(other),
                (_, other) => Link::Binary(function, other),
            },
            [_, other] => Link::Binary(function, self.position(other.slot)),
            _ => Link::Unary(function),
        };
        let stored = self.position(result.slot);
        self.links.extend([link, Link::Store(stored)]);
    }

    /// Asks ahead for these streams, so that memory is kept busy while other steps compute.
    pub fn prefetch(&mut self, is_long: impl Fn(usize) -> bool) {
        let streams = self.slots.iter().zip(0..).filter_map(|(slot, at)| match slot.place {
            Place::Stream(stream) if is_long(stream) => Some(Link::Prefetch(at)),
            _ => None,
        });
        self.links.splice(0..0, streams);
    }

    /// # Safety
    /// `places` must be those of the slots, each with aligned words for all rows and columns, dense or
    /// repeated along a row. One that is written must be dense, and not overlap another in part.
    #[inline(always)]
    pub unsafe fn run<S: Simd>(&self, simd: S, places: &[Lines], rows: usize, columns: usize) {
        for row in 0..rows {
            let mut at = Cursor { simd, places, row, column: 0, count: S::LANES };
            // SAFETY: each call stays within the row.
            unsafe {
                while at.column + 8 * S::LANES <= columns {
                    at.follow::<8>(&self.links);
                }
                if at.column + 4 * S::LANES <= columns {
                    at.follow::<4>(&self.links);
                }
                if at.column + 2 * S::LANES <= columns {
                    at.follow::<2>(&self.links);
                }
                while at.column < columns {
                    at.count = S::LANES.min(columns - at.column);
                    at.follow::<1>(&self.links);
                }
            }
        }
    }
}

impl Link {
    fn uses(self, slot: u8) -> bool {
        match self {
            Link::Square | Link::Unary(_) => false,
            Link::Prefetch(a) | Link::Load(a) | Link::Store(a) | Link::Binary(_, a) => a == slot,
            Link::SubtractFrom(a) | Link::DivideInto(a) => a == slot,
            Link::Select(a, b) => a == slot || b == slot,
        }
    }
}

/// The next vectors of a row.
struct Cursor<'a, S> {
    simd: S,
    places: &'a [Lines],
    row: usize,
    column: usize,
    /// The lanes of a single vector. Several are always whole.
    count: usize,
}

impl<S: Simd> Cursor<'_, S> {
    /// # Safety
    /// As for [`Chain::run`], and the row must have `N` more vectors.
    #[inline(always)]
    unsafe fn fetch<const N: usize>(&self, slot: u8) -> [S::F32; N] {
        let (simd, lines) = (self.simd, self.places[usize::from(slot)]);
        let (from, mut vectors) = (lines.at::<f32>(self.row, self.column), [simd.splat(0.0); N]);
        // SAFETY: the caller's promise.
        unsafe {
            if lines.column_stride == 0 {
                vectors = [simd.splat(*from); N];
            } else if N == 1 {
                vectors[0] = simd.read_first(from, self.count);
            } else {
                for (index, vector) in vectors.iter_mut().enumerate() {
                    *vector = simd.read(from.add(index * S::LANES));
                }
            }
        }
        vectors
    }

    /// # Safety
    /// As for [`Cursor::fetch`].
    #[inline(always)]
    unsafe fn store<const N: usize>(&self, slot: u8, vectors: [S::F32; N]) {
        let to = self.places[usize::from(slot)].at::<f32>(self.row, self.column);
        for (index, vector) in vectors.into_iter().enumerate() {
            // SAFETY: the caller's promise.
            unsafe {
                match N {
                    1 => self.simd.write_first(to, self.count, vector),
                    _ => self.simd.write(to.add(index * S::LANES), vector),
                }
            }
        }
    }

    /// Runs the links on `N` vectors, and moves past them.
    ///
    /// # Safety
    /// As for [`Cursor::fetch`].
    #[inline(always)]
    unsafe fn follow<const N: usize>(&mut self, links: &[Link]) {
        use Function::*;
        let simd = self.simd;
        let mut held = [simd.splat(0.0); N];
        macro_rules! each {
            // An operand that is read as it is used needs no registers of its own.
            (|$a:ident, $other:ident = $slot:ident| $body:expr) => {{
                let lines = self.places[usize::from($slot)];
                let from = lines.at::<f32>(self.row, self.column);
                if N == 1 || lines.column_stride == 0 {
                    // SAFETY: the caller's promise.
                    let [$other] = unsafe { self.fetch::<1>($slot) };
                    for index in 0..N {
                        let $a = held[index];
                        held[index] = $body;
                    }
                } else {
                    for index in 0..N {
                        // SAFETY: the caller's promise.
                        let ($a, $other) = (held[index], unsafe { simd.read(from.add(index * S::LANES)) });
                        held[index] = $body;
                    }
                }
            }};
            (|$a:ident $(, $other:ident = $slot:ident)*| $body:expr) => {{
                // SAFETY: the caller's promise.
                $(let $other = unsafe { self.fetch::<N>($slot) };)*
                for index in 0..N {
                    let ($a, $($other),*) = (held[index], $($other[index]),*);
                    held[index] = $body;
                }
            }};
        }
        macro_rules! on_integers {
            ($slot:ident, $function:expr) => {
                each!(|a, b = $slot| $function(a.to_bits(), b.to_bits()).as_float_bits())
            };
        }
        for &link in links {
            match link {
                Link::Prefetch(slot) => {
                    let next = self.places[usize::from(slot)].at::<f32>(self.row, self.column);
                    for line in 0..(N * S::LANES).div_ceil(CACHE_LINE) {
                        prefetch(next.wrapping_add(AHEAD + line * CACHE_LINE));
                    }
                }
                // SAFETY: the caller's promise.
                Link::Load(slot) => held = unsafe { self.fetch(slot) },
                // SAFETY: the same.
                Link::Store(slot) => unsafe { self.store(slot, held) },
                Link::Square => each!(|a| a * a),
                Link::SubtractFrom(slot) => each!(|a, b = slot| b - a),
                Link::DivideInto(slot) => each!(|a, b = slot| b / a),
                Link::Select(first, second) => each!(|test, yes = first, no = second| no
                    .select(test.to_bits().equal(simd.splat_i32(0)), yes)),
                Link::Unary(function) => match function {
                    Abs => each!(|a| a.abs()),
                    Negate => each!(|a| -a),
                    Floor => each!(|a| a.floor()),
                    Ceil => each!(|a| a.ceil()),
                    RoundNearestEven => each!(|a| a.round_ties_even()),
                    Sqrt => each!(|a| a.sqrt()),
                    Rsqrt => each!(|a| simd.splat(1.0) / a.sqrt()),
                    FromI32 => each!(|a| a.to_bits().to_floats()),
                    RoundToF16 => each!(|a| round_to_f16(simd, a)),
                    RoundToBf16 => each!(|a| round_to_bf16(simd, a)),
                    _ => unreachable!("not a function of one vector"),
                },
                Link::Binary(function, slot) => match function {
                    Add => each!(|a, b = slot| a + b),
                    Subtract => each!(|a, b = slot| a - b),
                    Multiply => each!(|a, b = slot| a * b),
                    Divide => each!(|a, b = slot| a / b),
                    Maximum => each!(|a, b = slot| (a.max(b).to_bits() & b.max(a).to_bits())
                        .as_float_bits()
                        .select(a.equal(a) & b.equal(b), simd.splat(f32::NAN))),
                    // If either is NaN, so is the union of their bits.
                    Minimum => each!(|a, b = slot| (a.min(b).to_bits() | b.min(a).to_bits())
                        .as_float_bits()),
                    AtLeast => each!(|a, b = slot| b.select(a.less_equal(b), a)),
                    AtMost => each!(|a, b = slot| b.min(a)),
                    Equal => each!(|a, b = slot| truth(simd, a.equal(b))),
                    NotEqual => each!(|a, b = slot| truth(simd, !a.equal(b))),
                    Less => each!(|a, b = slot| truth(simd, a.less(b))),
                    LessOrEqual => each!(|a, b = slot| truth(simd, a.less_equal(b))),
                    AddI32 => on_integers!(slot, std::ops::Add::add),
                    SubtractI32 => on_integers!(slot, std::ops::Sub::sub),
                    MultiplyI32 => on_integers!(slot, std::ops::Mul::mul),
                    MaximumI32 => on_integers!(slot, Ints::max),
                    MinimumI32 => on_integers!(slot, Ints::min),
                    AndI32 => on_integers!(slot, std::ops::BitAnd::bitand),
                    OrI32 => on_integers!(slot, std::ops::BitOr::bitor),
                    XorI32 => on_integers!(slot, std::ops::BitXor::bitxor),
                    _ => unreachable!("not a function of two vectors"),
                },
            }
        }
        self.column += N * S::LANES;
    }
}

#[inline(always)]
fn truth<S: Simd>(simd: S, mask: S::Mask) -> S::F32 {
    simd.splat_i32(1).select(mask, simd.splat_i32(0)).as_float_bits()
}

#[inline(always)]
fn round_to_bf16<S: Simd>(simd: S, x: S::F32) -> S::F32 {
    let odd = x.to_bits().shift_right_logical(16) & simd.splat_i32(1);
    let rounded = (x.to_bits() + simd.splat_i32(0x7fff) + odd) & simd.splat_i32(!0xffff);
    rounded.as_float_bits().select(x.equal(x), simd.splat(f32::NAN))
}

#[inline(always)]
fn round_to_f16<S: Simd>(simd: S, x: S::F32) -> S::F32 {
    // A sum with this number has just the precision that `x` has as an `f16`.
    let binade = (x.to_bits() & simd.splat_i32(0x7f80_0000)).as_float_bits();
    let rounder =
        binade.max(simd.splat(1.0 / 16384.0)).min(simd.splat(32768.0)) * simd.splat(8192.0);
    let size = (x.abs() + rounder) - rounder;
    let size = simd.splat(f32::INFINITY).select(simd.splat(65504.0).less(size), size);
    (size.to_bits() | (x.to_bits() & simd.splat_i32(i32::MIN))).as_float_bits()
}
