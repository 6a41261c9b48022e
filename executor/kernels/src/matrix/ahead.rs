//! Hides the wait for the next panel, and its packing, behind the arithmetic on the present one.

use super::Precision;
use crate::simd::{Simd, keep_order, prefetch_far};

/// The next panel, which is brought into cache row by row while the strip is computed.
#[derive(Clone, Copy)]
pub(super) struct Ahead {
    start: *const u8,
    /// In bytes.
    stride: isize,
    precision: Precision,
    pub rows: usize,
    /// Where to pack the next row that has arrived, and the requests until one has.
    packed: *mut f32,
    wait: usize,
}

/// The rows that are on their way from memory while an earlier one is packed.
const IN_FLIGHT: usize = 8;

impl Ahead {
    pub const NOTHING: Ahead = Ahead::fetching(std::ptr::null(), 0, Precision::F32, 0);

    pub const fn fetching(
        start: *const u8,
        stride: isize,
        precision: Precision,
        rows: usize,
    ) -> Ahead {
        Ahead { start, stride, precision, rows, packed: std::ptr::null_mut(), wait: usize::MAX }
    }

    /// So many adjacent rows of `width` numbers.
    pub const fn packed(start: *const u8, width: usize, rows: usize) -> Ahead {
        Ahead::fetching(start, (width * size_of::<f32>()) as isize, Precision::F32, rows)
    }

    /// Also packs the rows, which must be as wide as the strip's panel, at `packed`.
    pub fn packing(self, packed: *mut f32) -> Ahead {
        Ahead { packed, wait: IN_FLIGHT, ..self }
    }

    /// Whether nothing is to be done but to fetch adjacent rows, of at most `width` elements.
    pub fn is_packed(&self, width: usize) -> bool {
        self.packed.is_null() && (0..=(width * size_of::<f32>()) as isize).contains(&self.stride)
    }

    /// Where to start fetching a panel that is packed already, and the bytes to go on in each of so
    /// many `rounds`. Without a next panel that is the `present` one: no page lies at null.
    pub fn paced(&self, present: *const f32, rounds: usize) -> (*const u8, usize) {
        match self.rows * self.stride as usize {
            0 => (present.cast(), 0),
            len => (self.start, len.div_ceil(rounds.max(1)).min(64)),
        }
    }

    /// How many elements have been packed, if that began at `packed`.
    pub fn packed_len(&self, packed: *mut f32) -> usize {
        self.packed.addr().saturating_sub(packed.addr()) / size_of::<f32>()
    }

    /// # Safety
    /// A row must be left, and if they are being packed, all must be valid and `V` vectors wide.
    #[inline(always)]
    pub unsafe fn take_row<S: Simd, const V: usize>(&mut self, simd: S) {
        // A row that is not aligned shares its first line with the panel before, and needs its last.
        let step = 16 * self.precision.size();
        for part in 1..=const { (V * S::LANES).div_ceil(16) } {
            prefetch_far(self.start.wrapping_add(part * step - 1));
        }
        if self.wait > 0 {
            self.wait -= 1;
        } else {
            // SAFETY: the caller vouches for the rows, and for the memory that they are packed into.
            unsafe {
                let arrived = self.start.offset(-(IN_FLIGHT as isize) * self.stride);
                for at in (0..V).map(|vector| vector * S::LANES) {
                    simd.write(self.packed.add(at), self.precision.read(simd, arrived, at));
                    keep_order();
                }
                self.packed = self.packed.add(V * S::LANES);
            }
        }
        (self.start, self.rows) = (self.start.wrapping_offset(self.stride), self.rows - 1);
    }
}
