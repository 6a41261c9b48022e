//! Gives the micro-kernel the right matrix, piece by piece.

use super::ahead::Ahead;
use super::blocking::Supply;
use super::narrow::Format;
use super::pack::pack_panel;
use super::{Precision, Product};
use crate::simd::Simd;

/// One block of the depth of one panel.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub item: usize,
    pub block: usize,
    pub panel: usize,
}

pub(super) struct Feeder<'a> {
    product: &'a Product,
    right: *const u8,
    /// The piece in use is packed in the first, while the next is packed into the second.
    buffers: [*mut f32; 2],
    /// The elements of the next piece that are packed already.
    ready: usize,
}

impl Feeder<'_> {
    pub fn scratch_len(product: &Product) -> usize {
        let blocking = &product.blocking;
        match product.supply {
            Supply::Packed
            | Supply::Paired
            | Supply::Strassen
            | Supply::Dots
            | Supply::Streamed => 0,
            Supply::Widened => {
                let steps = blocking.depth_block(0).len() + Format::SPARE_STEPS;
                (steps * blocking.panel_width).next_multiple_of(16)
            }
            _ => 2 * (blocking.depth_block(0).len() * blocking.panel_width).next_multiple_of(16),
        }
    }

    pub fn new(product: &Product, right: *const u8, scratch: *mut f32) -> Feeder<'_> {
        let buffers = [scratch, scratch.wrapping_add(Feeder::scratch_len(product) / 2)];
        Feeder { product, right, buffers, ready: 0 }
    }

    /// Where a piece lies, if its rows are evenly spaced and contiguous, and the bytes between them.
    fn locate<S: Simd>(&self, piece: Piece) -> Option<(*const u8, isize)> {
        let Product { blocking, right, setting, .. } = self.product;
        let (rows, columns) = (blocking.depth_block(piece.block), blocking.panel(piece.panel));
        if setting.is_packed {
            let stride = columns.len().next_multiple_of(S::LANES);
            let line = self.product.format.lines(rows.start);
            let offset = self.product.panel_start(piece.item, columns.start) + line * stride;
            return Some((self.right.wrapping_add(4 * offset), 4 * stride as isize));
        }
        (right.columns.is_contiguous() && right.rows.is_line()).then(|| {
            let (size, step) = (setting.precision.size() as isize, right.rows.step());
            let offset =
                right.item(piece.item) + rows.start as isize * step + columns.start as isize;
            (self.right.wrapping_offset(offset * size), step * size)
        })
    }

    /// A piece as the micro-kernel can read it, and the stride of its rows.
    ///
    /// # Safety
    /// The piece must be readable, and the scratch memory have [`Feeder::scratch_len`] elements.
    pub unsafe fn take<S: Simd>(&mut self, simd: S, piece: Piece) -> (*const f32, isize) {
        let Product { blocking, supply, setting, .. } = self.product;
        let columns = blocking.panel(piece.panel);
        let stride = columns.len().next_multiple_of(S::LANES);
        if *supply == Supply::Widened {
            let start = self.product.panel_start(piece.item, columns.start);
            let panel = (self.right.cast::<f32>().wrapping_add(start), stride);
            let steps = blocking.depth_block(piece.block);
            // SAFETY: the caller vouches for the piece, and the scratch memory has room for the largest.
            let widened = unsafe { self.product.format.widen(simd, panel, steps, self.buffers[0]) };
            return (widened, stride as isize);
        }
        let is_whole = stride == columns.len() && setting.precision == Precision::F32;
        let is_usable = setting.is_packed || (*supply == Supply::Direct && is_whole);
        if is_usable && let Some((start, bytes)) = self.locate::<S>(piece) {
            return (start.cast(), bytes / 4);
        }
        self.buffers.reverse();
        let mut rows = blocking.depth_block(piece.block);
        rows.start += self.ready / stride;
        let patch = self.product.patch(self.right, piece.item, rows, columns);
        // SAFETY: the caller vouches for the piece, and each buffer has room for the largest.
        unsafe { pack_panel(simd, &patch, self.buffers[0].add(self.ready)) };
        (self.buffers[0], stride as isize)
    }

    /// What to do for `next` while `piece` is used. It is packed only if it `is_own`: if this feeder is
    /// sure to be asked for it.
    pub fn ahead<S: Simd>(&self, piece: Piece, next: Piece, is_own: bool) -> Ahead {
        let Product { blocking, supply, setting, .. } = self.product;
        let Some((start, stride)) = self.locate::<S>(next) else { return Ahead::NOTHING };
        let steps = blocking.depth_block(next.block).len();
        let ahead = match setting.is_packed {
            true => {
                Ahead::fetching(start, stride, Precision::F32, self.product.format.lines(steps))
            }
            false => Ahead::fetching(start, stride, setting.precision, steps),
        };
        let is_alike = blocking.panel(next.panel).len()
            == blocking.panel(piece.panel).len().next_multiple_of(S::LANES);
        let packs = is_own && is_alike && *supply == Supply::Staged;
        if packs { ahead.packing(self.buffers[1]) } else { ahead }
    }

    /// Takes note of how far a strip got with what [`Feeder::ahead`] gave.
    pub fn note(&mut self, ahead: Ahead) {
        self.ready = ahead.packed_len(self.buffers[1]);
    }
}
