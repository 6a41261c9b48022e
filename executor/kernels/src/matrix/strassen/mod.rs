//! Products with an eighth fewer multiplications, by one level of Strassen's algorithm.
//!
//! A block of the left matrix is cut in half both ways, and so are two neighbouring panels. Seven
//! products of sums of those quarters then give the four quarters of the result. The sums of weights
//! are made beside the product before theirs, so the packed panels are the plain ones: they take no
//! more memory, and can be multiplied plainly wherever that is safer.
//!
//! A row meets the rounding errors of its partner in the other half, as does a column. So rows are
//! first brought to one size by powers of two, and partners among the weights must be alike.

mod rows;
#[cfg(test)]
mod tests;
mod tile;
mod weights;

use self::rows::Rows;
use self::tile::Pair;
use super::ahead::Ahead;
use super::block::Offsets;
use super::blocking::{Sizes, Task};
use super::tile::{Strip, multiply};
use super::{Pointers, Product, Walk};
use crate::Isa;
use crate::simd::Simd;

/// The lanes of the instruction set that this is tuned for, and the columns of its panels.
const LANES: usize = 8;
const WIDTH: usize = 2 * LANES;

/// Each half of a block of the depth is whole vectors.
pub(super) const DEPTH_UNIT: usize = 2 * LANES;

const PRODUCTS: usize = 7;

/// Whether the sums cost less than the product that they save, and `steps` can be read as vectors.
pub(super) fn pays(isa: Isa, Sizes { rows, depth, columns, .. }: Sizes, steps: &Walk) -> bool {
    let has_vectors = steps.axes().last().is_some_and(|axis| axis.0 % LANES == 0 && axis.1 == 1);
    (isa.lanes() == LANES && has_vectors && depth.is_multiple_of(DEPTH_UNIT))
        && (rows >= 40 && depth >= 256 && columns >= 256)
}

impl Product {
    /// For each block of the depth and each two whole panels: not zero if they may be summed.
    pub(super) fn verdicts_len(&self) -> usize {
        let blocks = self.blocking.sizes.batch.saturating_mul(self.blocking.depth_blocks);
        blocks.saturating_mul(self.pairs()).next_multiple_of(16)
    }

    fn pairs(&self) -> usize {
        self.blocking.sizes.columns / (2 * WIDTH)
    }

    fn first_verdict(&self, item: usize, block: usize) -> usize {
        self.panels_len() + (item * self.blocking.depth_blocks + block) * self.pairs()
    }

    /// Where a block of the depth of a whole panel lies.
    fn piece_start(&self, item: usize, block: usize, panel: usize) -> usize {
        self.panel_start(item, panel * WIDTH) + self.blocking.depth_block(block).start * WIDTH
    }

    pub(super) fn strassen_scratch_len(&self) -> usize {
        let (rows, depth) = (self.most_rows(), self.blocking.depth_block(0).len());
        Rows::len(rows, depth) + Pair::scratch_len(rows, depth)
    }

    /// # Safety
    /// As for [`Product::run_block`], with [`Product::strassen_scratch_len`] elements at `scratch`.
    pub(super) unsafe fn run_strassen<S: Simd>(
        &self,
        simd: S,
        pointers: &Pointers,
        task: &Task,
        next: Option<&Task>,
        scratch: *mut f32,
    ) {
        if const { S::LANES != LANES } {
            unreachable!("the product was planned for other vectors");
        }
        let (mut left_rows, mut target_rows) = (Offsets::new(), Offsets::new());
        let (left, whole) = self.locate(pointers, task, [&mut left_rows, &mut target_rows]);
        let (left_rows, target_rows) = (&left_rows[..], &target_rows[..]);
        let (packed, blocks) = (pointers.right.cast::<f32>(), self.blocking.depth_blocks);
        let piece = |item, block, panel| packed.wrapping_add(self.piece_start(item, block, panel));
        let apart = self.blocking.sizes.depth * WIDTH;
        for (block, runs) in self.runs.iter().enumerate() {
            let steps = self.blocking.depth_block(block);
            let rows = Rows::new(scratch, left_rows.len(), steps.len());
            let scratch = scratch.wrapping_add(Rows::len(left_rows.len(), steps.len()));
            let verdicts = packed.wrapping_add(self.first_verdict(task.item, block));
            // SAFETY: the verdicts are part of the packed weights.
            let verdicts = unsafe { std::slice::from_raw_parts(verdicts, self.pairs()) };
            // SAFETY: the block is part of the left matrix, and the scratch memory has room for it.
            let can_sum = rows.fill_their_tiles()
                && verdicts.iter().any(|&verdict| verdict != 0.0)
                && unsafe {
                    if blocks > 1 || !task.has_rows_ready {
                        rows.fill(simd, left, left_rows, runs);
                    }
                    rows.are_finite()
                };
            let target = whole.for_part(block, blocks);
            for first in task.panels.clone().step_by(2) {
                let following = match next {
                    _ if first + 2 < task.panels.end => piece(task.item, block, first + 2),
                    _ if block + 1 < blocks => piece(task.item, block + 1, task.panels.start),
                    Some(next) => piece(next.item, 0, next.panels.start),
                    None => piece(task.item, block, first),
                };
                let at = |column: usize| target.at(column as isize, column);
                if can_sum && verdicts.get(first / 2).is_some_and(|&verdict| verdict != 0.0) {
                    let (panel, target) = (piece(task.item, block, first), at(first * WIDTH));
                    let pair = Pair { rows, panel, following, apart, target, target_rows, scratch };
                    // SAFETY: two whole panels of the task, and its prepared rows.
                    unsafe { pair.multiply(simd) };
                    continue;
                }
                for panel in first..task.panels.end.min(first + 2) {
                    let columns = self.blocking.panel(panel);
                    let stride = columns.len().next_multiple_of(LANES);
                    let start = self.panel_start(task.item, columns.start) + steps.start * stride;
                    let ahead = following.wrapping_add((panel - first) * apart).cast();
                    let strip = Strip {
                        left,
                        left_rows,
                        runs,
                        step: 1,
                        panel: packed.wrapping_add(start),
                        panel_stride: stride as isize,
                        columns: columns.len(),
                        target: at(columns.start),
                        target_rows,
                        ahead: Ahead::packed(ahead, WIDTH, steps.len()),
                    };
                    // SAFETY: a strip of the task.
                    unsafe { multiply(simd, &strip) };
                }
            }
        }
    }
}
