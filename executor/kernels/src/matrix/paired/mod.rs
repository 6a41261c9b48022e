//! Products with a third fewer multiplications, for processors that add beside their multipliers.
//!
//! By Winograd's inner product, `a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1`, and the sums of
//! the last two terms belong to a whole row or a whole column. Three steps of the depth, two paired
//! and one plain, then take two additions and two multiply-adds, which such a core starts together.
//!
//! A sum of an input and a weight would lose the smaller of the two, so rows, columns and steps are
//! first brought to one size by powers of two. What is left is a rounding error in proportion to the
//! largest terms of a row, where a plain product's follows each sum's own terms. Weights for which
//! that could show are multiplied plainly.

mod rows;
#[cfg(test)]
mod tests;
mod tile;
mod weights;

use self::rows::Rows;
use super::Product;
use super::blocking::{Sizes, Supply, Task};
use super::magnitude::{larger, power_of_two};
use crate::Isa;
use crate::simd::Simd;

pub(super) use self::rows::Source;
pub(super) use self::tile::{Strip, multiply};

/// The rows that are packed side by side, in one vector. They make two tiles.
const LANES: usize = 16;

/// The vectors in a row of a panel. Three rows of it, and the sums of a tile, fill the registers.
pub(super) const VECTORS: usize = 2;

/// Whether preparing the rows costs less than pairing saves, and arithmetic outweighs reading weights.
pub(super) fn pays(isa: Isa, Sizes { rows, depth, columns, .. }: Sizes) -> bool {
    isa.lanes() == LANES && rows >= 40 && depth >= 96 && columns >= 192
}

/// The height of the tiles that cover `rows` with the least left over.
pub(super) fn tile_height(rows: usize) -> usize {
    if rows.next_multiple_of(7) < rows.next_multiple_of(8) { 7 } else { 8 }
}

/// Where the factors of one block of the depth of one matrix lie, among the packed weights.
struct Notes {
    /// Not zero if the block was balanced. Otherwise it holds its weights as they are.
    is_balanced: usize,
    /// What each step's inputs must be multiplied by.
    step_scales: usize,
    /// What each column's sums must be multiplied by, and the sum of its pairs' products.
    column_scales: usize,
    column_pairs: usize,
}

impl Product {
    fn padded_columns(&self) -> usize {
        self.blocking.sizes.columns.next_multiple_of(LANES)
    }

    /// The elements of one block's notes.
    fn notes_len(&self) -> usize {
        LANES
            + self.blocking.depth_block(0).len().next_multiple_of(LANES)
            + 2 * self.padded_columns()
    }

    pub(super) fn all_notes_len(&self) -> usize {
        self.notes_len().saturating_mul(self.blocking.sizes.batch * self.blocking.depth_blocks)
    }

    fn notes(&self, item: usize, block: usize) -> Notes {
        let start =
            self.panels_len() + (item * self.blocking.depth_blocks + block) * self.notes_len();
        let column_scales = start + LANES;
        let column_pairs = column_scales + self.padded_columns();
        let step_scales = column_pairs + self.padded_columns();
        Notes { is_balanced: start, step_scales, column_scales, column_pairs }
    }

    fn prepared_block_len(&self) -> usize {
        Rows::most_len(self.most_rows(), self.blocking.depth_block(0).len())
    }

    /// A thread keeps all the depth of its rows, for further tasks that have the same.
    pub(super) fn paired_scratch_len(&self) -> usize {
        self.prepared_block_len() * self.blocking.depth_blocks
    }

    /// A block of the depth, with room for its rows at `scratch`, unless it must be multiplied plainly.
    ///
    /// # Safety
    /// The packed weights must be readable.
    pub(super) unsafe fn paired(
        &self,
        packed: *const f32,
        task: &Task,
        block: usize,
        scratch: *mut f32,
    ) -> Option<Paired> {
        if self.supply != Supply::Paired {
            return None;
        }
        let notes = self.notes(task.item, block);
        // SAFETY: the notes are part of the packed weights.
        (unsafe { *packed.add(notes.is_balanced) } != 0.0).then(|| Paired {
            rows: Rows::new(
                scratch.wrapping_add(block * self.prepared_block_len()),
                task.rows.len(),
                self.blocking.depth_block(block).len(),
            ),
            step_scales: packed.wrapping_add(notes.step_scales),
            column_scales: packed.wrapping_add(notes.column_scales),
            column_pairs: packed.wrapping_add(notes.column_pairs),
        })
    }
}

/// One block of the depth of a task.
pub(super) struct Paired {
    rows: Rows,
    step_scales: *const f32,
    column_scales: *const f32,
    column_pairs: *const f32,
}

impl Paired {
    /// # Safety
    /// The source must be readable, and the scratch memory have [`Product::paired_scratch_len`] elements.
    pub unsafe fn prepare<S: Simd>(&self, simd: S, source: Source) {
        if const { S::LANES == LANES } {
            // SAFETY: the caller vouches for both, and the notes have a scale for each step.
            unsafe { self.rows.fill(simd, source, self.step_scales) }
        }
    }
}
