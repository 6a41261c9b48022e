//! One task of a product: its blocks of depth, panel by panel.

use std::ops::Range;

use smallvec::SmallVec;

use super::Product;
use super::ahead::Ahead;
use super::blocking::{MOST_ROWS, Supply, Task};
use super::dots::dots;
use super::feeder::{Feeder, Piece};
use super::pack::{GROUP, Patch, group_stride, pack_left};
use super::paired::{self, Source};
use super::tile::{Strip, multiply};
use super::walk::Run;
use crate::finish::Target;
use crate::simd::{Simd, with_token};
use crate::tiles::{Block, Region};

/// The starts of the slices of a call.
pub(crate) struct Pointers {
    pub left: *const f32,
    pub right: *const u8,
    pub target: Target,
}

// SAFETY: the pointers give access only through `unsafe` code, which keeps the tasks' parts apart.
unsafe impl Sync for Pointers {}

pub(super) type Offsets = SmallVec<[isize; MOST_ROWS]>;

impl Product {
    /// The most rows that [`Product::run_block`] takes.
    pub(crate) fn most_rows(&self) -> usize {
        match self.supply {
            Supply::Paired | Supply::Strassen | Supply::Streamed => {
                self.blocking.task(0).rows.len()
            }
            _ => self.blocking.sizes.rows.min(MOST_ROWS),
        }
    }

    pub(crate) fn thread_scratch_len(&self) -> usize {
        if self.supply == Supply::Strassen {
            return self.strassen_scratch_len();
        }
        let rows = self.most_rows();
        let groups = if self.packs_left { rows.div_ceil(GROUP) } else { 0 };
        let packed = groups * group_stride(self.blocking.depth_block(0).len());
        let paired = if self.supply == Supply::Paired { self.paired_scratch_len() } else { 0 };
        Feeder::scratch_len(self) + packed.max(paired).max(rows * self.rounded_row_len())
    }

    /// A task for all columns of some rows.
    pub(crate) fn whole_rows(&self, item: usize, rows: Range<usize>) -> Task {
        Task { item, rows, panels: 0..self.blocking.panels, has_rows_ready: false }
    }

    /// The column, of the matrix that the output is part of, at which one of the batch starts.
    pub(super) fn first_column(&self, item: usize) -> usize {
        match self.width == self.blocking.sizes.columns {
            true => 0,
            false => self.output.item(item) as usize % self.width,
        }
    }

    pub(super) fn patch(
        &self,
        right: *const u8,
        item: usize,
        rows: Range<usize>,
        columns: Range<usize>,
    ) -> Patch<'_> {
        let precision = self.setting.precision;
        let start = right.wrapping_offset(self.right.item(item) * precision.size() as isize);
        Patch { start, precision, matrices: &self.right, rows, columns }
    }

    /// Computes one task, and fetches the start of the `next`.
    ///
    /// # Safety
    /// The pointers must reach all that the task does, and nothing else may use its output meanwhile.
    pub(crate) unsafe fn run_block(
        &self,
        pointers: &Pointers,
        task: &Task,
        next: Option<&Task>,
        scratch: &mut [f32],
    ) {
        assert!(task.rows.len() <= self.most_rows() && self.thread_scratch_len() <= scratch.len());
        // SAFETY: the caller vouches for the pointers, and the scratch memory has just been checked.
        with_token!(self.setting.isa, simd => unsafe {
            match self.supply {
                Supply::Dots => self.run_dots(simd, pointers, task),
                Supply::Streamed => self.run_streams(simd, pointers, task, scratch.as_mut_ptr()),
                Supply::Strassen => self.run_strassen(simd, pointers, task, next, scratch.as_mut_ptr()),
                _ => self.run_strips(simd, pointers, task, next, scratch.as_mut_ptr()),
            }
        });
    }

    /// The task's left matrix and its target. Lists where its rows lie in each.
    #[inline(always)]
    pub(super) fn locate(
        &self,
        pointers: &Pointers,
        task: &Task,
        [left_rows, target_rows]: [&mut Offsets; 2],
    ) -> (*const f32, Target) {
        self.left.rows.list(task.rows.clone(), left_rows);
        self.output.rows.list(task.rows.clone(), target_rows);
        let target = pointers.target.at(self.output.item(task.item), self.first_column(task.item));
        (pointers.left.wrapping_offset(self.left.item(task.item)), target)
    }

    unsafe fn run_strips<S: Simd>(
        &self,
        simd: S,
        pointers: &Pointers,
        task: &Task,
        next: Option<&Task>,
        scratch: *mut f32,
    ) {
        let (mut left_rows, mut target_rows, mut packed_rows) =
            (Offsets::new(), Offsets::new(), Offsets::new());
        let (left, whole) = self.locate(pointers, task, [&mut left_rows, &mut target_rows]);
        let blocks = self.blocking.depth_blocks;
        let is_cached = self.blocking.is_resident && task.rows.start > 0;
        let (mut feeder, is_packed) =
            (Feeder::new(self, pointers.right, scratch), self.setting.is_packed);
        for (block, runs) in self.runs.iter().enumerate() {
            let depth = self.blocking.depth_block(block).len();
            let packed_run = [Run { offset: 0, len: depth }];
            let packed = scratch.wrapping_add(Feeder::scratch_len(self));
            // SAFETY: the caller vouches for the weights.
            let paired = unsafe { self.paired(pointers.right.cast(), task, block, packed) };
            if let Some(paired) = &paired
                && !task.has_rows_ready
            {
                // SAFETY: the block is part of the left matrix, and the scratch memory has room for it.
                unsafe { paired.prepare(simd, Source { start: left, rows: &left_rows, runs }) };
            }
            let (left, left_rows, runs, step) = if self.packs_left {
                // SAFETY: the block is part of the left matrix, and the scratch memory has room for it.
                unsafe { pack_left(left, &left_rows, runs, self.left.columns.step(), packed) };
                let offset = |row| (row / GROUP * group_stride(depth) + row % GROUP) as isize;
                packed_rows.clear();
                packed_rows.extend((0..left_rows.len()).map(offset));
                (packed.cast_const(), &packed_rows[..], &packed_run[..], GROUP as isize)
            } else {
                (left, &left_rows[..], &runs[..], self.left.columns.step())
            };
            let target = whole.for_part(block, blocks);
            for panel in task.panels.clone() {
                let piece = Piece { item: task.item, block, panel };
                let following = match () {
                    _ if panel + 1 < task.panels.end => Some(Piece { panel: panel + 1, ..piece }),
                    _ if block + 1 < blocks => {
                        Some(Piece { block: block + 1, panel: task.panels.start, ..piece })
                    }
                    _ => next.map(|next| Piece {
                        item: next.item,
                        block: 0,
                        panel: next.panels.start,
                    }),
                };
                let columns = self.blocking.panel(panel);
                let target = target.at(columns.start as isize, columns.start);
                let following =
                    following.filter(|next| !is_cached || next.item != task.item || !is_packed);
                let is_own = panel + 1 < task.panels.end || block + 1 < blocks;
                // SAFETY: the pieces are parts of the right matrix, and the strip is one of the task.
                unsafe {
                    let (panel, panel_stride) = feeder.take(simd, piece);
                    let ahead = following
                        .map_or(Ahead::NOTHING, |next| feeder.ahead::<S>(piece, next, is_own));
                    let target_rows = &target_rows;
                    if let Some(paired) = &paired {
                        paired::multiply(
                            simd,
                            &paired::Strip { paired, panel, columns, target, target_rows, ahead },
                        );
                        continue;
                    }
                    let columns = columns.len();
                    let strip = Strip {
                        left,
                        left_rows,
                        runs,
                        step,
                        panel,
                        panel_stride,
                        columns,
                        target,
                        target_rows,
                        ahead,
                    };
                    feeder.note(multiply(simd, &strip));
                }
            }
        }
    }

    unsafe fn run_dots<S: Simd>(&self, simd: S, pointers: &Pointers, task: &Task) {
        let left = pointers.left.wrapping_offset(self.left.item(task.item));
        let right = pointers.right.cast::<f32>().wrapping_offset(self.right.item(task.item));
        let target = pointers.target.at(self.output.item(task.item), self.first_column(task.item));
        for panel in task.panels.clone() {
            let (range, mut columns) = (self.blocking.panel(panel), SmallVec::<[isize; 64]>::new());
            self.right.columns.list(range.clone(), &mut columns);
            for row in task.rows.clone() {
                let left = left.wrapping_offset(self.left.rows.offset(row));
                let target =
                    target.at(self.output.rows.offset(row) + range.start as isize, range.start);
                // SAFETY: a row and a panel of the task.
                unsafe { dots(simd, left, right, &columns, self.blocking.sizes.depth, target) };
            }
        }
    }

    /// Gives a task's finished output to `tail`.
    ///
    /// # Safety
    /// As for [`Product::run_block`].
    pub(crate) unsafe fn hand_over(&self, output: *mut f32, task: &Task, tail: &dyn Fn(Block)) {
        let (first, last) =
            (self.blocking.panel(task.panels.start), self.blocking.panel(task.panels.end - 1));
        let (width, step) = (self.width, self.output.rows.step());
        // Rows that lie closer than the matrix is wide are a slice of it, held by itself.
        let stride = if self.output.rows.count() > 1 { width.min(step as usize) } else { width };
        let item = self.output.item(task.item) as usize;
        for Run { offset, len } in self.output.rows.runs(task.rows.clone()) {
            let rows = if step == stride as isize { len } else { 1 };
            for row in (0..len).step_by(rows) {
                let offset = (offset + row as isize * step) as usize;
                let region = Region {
                    first_row: item / width + offset / stride,
                    rows,
                    first_column: item % width + first.start,
                    columns: last.end - first.start,
                };
                let start = output.wrapping_add(item + offset + first.start);
                // SAFETY: rows of the task's output.
                tail(unsafe { Block::from_raw(start, region, stride) });
            }
        }
    }
}
