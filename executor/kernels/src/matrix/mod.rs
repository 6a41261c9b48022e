//! Products of `f32` matrices, whose rows, depth and columns may each span several strided axes.
//!
//! That is general enough for any contraction without a copy, and for a convolution without an
//! im2col matrix. The right matrix is cut into panels a few vectors wide, and the micro-kernel
//! multiplies a few rows of the left by one panel, while it fetches the next panel from memory.

mod ahead;
mod attention;
mod block;
mod blocking;
mod dots;
mod feeder;
mod lean;
mod magnitude;
mod narrow;
mod pack;
mod paired;
mod strassen;
#[cfg(test)]
mod tests;
mod tile;
mod walk;

pub use attention::Attention;
pub(crate) use block::Pointers;
pub(crate) use blocking::{LEAST_OWN_ROWS, Task};
pub use narrow::{BlockParameters, Blocks};
pub use pack::Precision;
pub(crate) use pack::{Patch, pack_panel};
pub(crate) use walk::share;
pub use walk::{Matrices, Walk};

use std::mem::replace;
use std::ops::Range;

use self::blocking::{Blocking, Sizes, Supply};
use self::narrow::Format;
use self::walk::Run;
use crate::pool::SharedMut;
use crate::simd::{DotUnit, with_token};
use crate::{Finish, Isa, Pool};

/// The memory of one call.
pub struct Operands<'a> {
    pub left: &'a [f32],
    /// As it lies, or as `pack` wrote it for a kernel that was planned that way.
    pub right: &'a [u8],
    pub output: &'a mut [f32],
    pub scratch: &'a mut [f32],
}

/// What planning a kernel needs to know beside its shapes.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub isa: Isa,
    pub threads: usize,
    /// Whether the right operand will be packed once, for all calls.
    pub is_packed: bool,
    pub precision: Precision,
}

/// A planned kernel that is linear in each of two operands: a product, or a convolution.
pub trait Multiplier: Send + Sync {
    /// The elements that [`Multiplier::pack`] writes.
    fn packed_len(&self) -> usize;

    /// Prepares the right operand once for all calls, with the result's columns multiplied by `scale`.
    /// Only one of `f32` takes a scale.
    fn pack(&self, pool: &Pool, right: &[u8], scale: Option<&[f32]>, packed: &mut [f32]);

    /// The elements of scratch memory that a call needs.
    fn scratch_len(&self) -> usize;

    /// `pool` has no more threads than the setting says.
    fn run(&self, pool: &Pool, operands: Operands, finish: &Finish);
}

/// A planned product. The batch, the rows and the columns are not empty.
#[derive(Debug)]
pub struct Product {
    setting: Setting,
    left: Matrices,
    right: Matrices,
    output: Matrices,
    /// The columns of the row-major matrix that the output is part of, as [`Finish`] sees it.
    width: usize,
    supply: Supply,
    /// Of the panels that are packed once.
    format: Format,
    dot_unit: DotUnit,
    packs_left: bool,
    blocking: Blocking,
    /// The left matrix's depth, for each block of it.
    runs: Vec<Vec<Run>>,
    /// The lengths that the left slice, the right one (in bytes) and the output must have.
    reaches: [usize; 3],
}

impl Product {
    /// A product whose output is row-major.
    pub fn new(setting: Setting, left: Matrices, right: Matrices) -> Product {
        let columns = right.columns.count();
        let output = Matrices::dense(left.batch.count(), left.rows.count(), columns);
        Product::into_part(setting, [left, right, output], columns)
    }

    /// A product that fills part of a matrix of `width` columns.
    pub(crate) fn into_part(setting: Setting, matrices: [Matrices; 3], width: usize) -> Product {
        let format = Format::Floats(setting.precision);
        Product::planned(setting, matrices, width, format, setting.isa.adds_beside_multiplying())
    }

    /// A product with integers, which [`Product::pack_blocks`] must pack. Its output is row-major.
    /// Left rows are rounded only if they are contiguous.
    pub fn of_blocks(setting: Setting, left: Matrices, right: Matrices, blocks: Blocks) -> Product {
        assert!(setting.is_packed && Blocks::fits(blocks.size, left.columns.count()));
        let columns = right.columns.count();
        let output = Matrices::dense(left.batch.count(), left.rows.count(), columns);
        Product::planned(setting, [left, right, output], columns, Format::Integers(blocks), false)
    }

    /// The same, for a caller that writes the packed panels itself, [`panel_width`] columns wide.
    pub(crate) fn of_panels(setting: Setting, matrices: [Matrices; 3], width: usize) -> Product {
        Product::planned(setting, matrices, width, Format::F32, false)
    }

    fn planned(
        setting: Setting,
        [left, right, output]: [Matrices; 3],
        width: usize,
        format: Format,
        may_pair: bool,
    ) -> Product {
        let [batch, rows, depth, columns] =
            [&left.batch, &left.rows, &left.columns, &right.columns].map(Walk::count);
        let others = [&right.batch, &right.rows, &output.batch, &output.rows, &output.columns];
        assert_eq!(
            others.map(Walk::count),
            [batch, depth, batch, rows, columns],
            "the shapes differ"
        );
        assert!(batch.min(rows).min(columns) > 0, "the output is empty");
        assert!(output.columns.is_contiguous() && output.is_disjoint());
        let is_f32 = setting.precision == Precision::F32;
        let is_dots = left.columns.is_contiguous() && right.rows.is_contiguous() && depth >= 16;
        let sizes = Sizes { batch, rows, depth, columns };
        let is_streamed = left.columns.is_contiguous() && format.is_streamed(sizes);
        let supply = match () {
            _ if setting.is_packed && is_streamed => Supply::Streamed,
            _ if setting.is_packed && format != Format::F32 => Supply::Widened,
            _ if setting.is_packed
                && may_pair
                && left.columns.step() == 1
                && paired::pays(setting.isa, sizes) =>
            {
                Supply::Paired
            }
            _ if setting.is_packed && strassen::pays(setting.isa, sizes, &left.columns) => {
                Supply::Strassen
            }
            _ if setting.is_packed => Supply::Packed,
            _ if is_f32 && is_dots && rows.min(columns) <= 3 => Supply::Dots,
            _ if rows <= 12 && right.columns.is_contiguous() && right.rows.is_line() => {
                Supply::Direct
            }
            _ => Supply::Staged,
        };
        let packs_left =
            left.rows.step() == 1 && left.columns.step().abs() > 16 && rows >= pack::GROUP;
        let dot_unit = DotUnit::available(setting.isa);
        let panel_width = match supply {
            Supply::Paired => paired::VECTORS * setting.isa.lanes(),
            _ => panel_width(setting.isa, columns),
        };
        let blocking = Blocking::new(sizes, supply, packs_left, panel_width, setting.threads);
        let runs_of = |block| left.columns.runs(blocking.depth_block(block)).collect();
        let runs = (0..blocking.depth_blocks).map(runs_of).collect();
        let reaches =
            [left.reach(), right.reach().saturating_mul(setting.precision.size()), output.reach()];
        Product {
            setting,
            left,
            right,
            output,
            width,
            supply,
            format,
            dot_unit,
            packs_left,
            blocking,
            runs,
            reaches,
        }
    }

    fn packed_item_len(&self) -> usize {
        let Sizes { depth, columns, .. } = self.blocking.sizes;
        let padded = columns.checked_next_multiple_of(self.setting.isa.lanes());
        self.format.lines(depth).saturating_mul(padded.unwrap_or(usize::MAX))
    }

    /// Where the packed panel starts whose first column is `column`.
    fn panel_start(&self, item: usize, column: usize) -> usize {
        item * self.packed_item_len() + column * self.format.lines(self.blocking.sizes.depth)
    }

    fn panels_len(&self) -> usize {
        self.packed_item_len().saturating_mul(self.blocking.sizes.batch)
    }

    /// Calls `write(item, columns, stride, panel)` for each packed panel.
    fn for_each_panel(
        &self,
        pool: &Pool,
        packed: &mut [f32],
        write: impl Fn(usize, Range<usize>, usize, &mut [f32]) + Sync,
    ) {
        assert!(self.packed_len() <= packed.len());
        let Blocking { sizes: Sizes { batch, depth, .. }, panels, .. } = self.blocking;
        let (shared, lines) = (SharedMut(packed.as_mut_ptr()), self.format.lines(depth));
        pool.run(batch * panels, |task, _| {
            let (item, columns) = (task / panels, self.blocking.panel(task % panels));
            let stride = columns.len().next_multiple_of(self.setting.isa.lanes());
            // SAFETY: each task has a panel of its own, inside the checked length.
            let panel =
                unsafe { shared.slice(self.panel_start(item, columns.start), stride * lines) };
            write(item, columns, stride, panel);
        });
    }

    /// Panics unless the operands hold all that the product reaches.
    pub(crate) fn check(&self, left_len: usize, right: &[u8], output_len: usize) {
        let (right_len, size) = match self.setting.is_packed {
            true => (self.packed_len().saturating_mul(4), 4),
            false => (self.reaches[1], self.setting.precision.size()),
        };
        assert!(
            self.reaches[0] <= left_len
                && right_len <= right.len()
                && self.reaches[2] <= output_len
        );
        assert!(right.is_empty() || right.as_ptr().addr() & (size - 1) == 0, "a misaligned matrix");
    }
}

impl Multiplier for Product {
    fn packed_len(&self) -> usize {
        let notes = match self.supply {
            Supply::Paired => self.all_notes_len(),
            Supply::Strassen => self.verdicts_len(),
            _ => 0,
        };
        self.panels_len().saturating_add(notes)
    }

    fn pack(&self, pool: &Pool, right: &[u8], scale: Option<&[f32]>, packed: &mut [f32]) {
        assert!(self.reaches[1] <= right.len());
        if self.format != Format::F32 {
            assert!(self.format == Format::Floats(self.setting.precision) && scale.is_none());
            return self.pack_halves(pool, right, packed);
        }
        let depth = self.blocking.sizes.depth;
        self.for_each_panel(pool, packed, |item, columns, stride, panel| {
            let patch = self.patch(right.as_ptr(), item, 0..depth, columns.clone());
            // SAFETY: the right matrices were checked, and the panel has the patch's size.
            with_token!(self.setting.isa, simd => unsafe { pack_panel(simd, &patch, panel.as_mut_ptr()) });
            if let Some(scale) = scale {
                let scale = &scale[self.first_column(item)..][columns];
                for row in panel.chunks_exact_mut(stride) {
                    row.iter_mut().zip(scale).for_each(|(value, scale)| *value *= scale);
                }
            }
        });
        match self.supply {
            Supply::Paired => self.balance(pool, packed),
            Supply::Strassen => self.judge(pool, packed),
            _ => (),
        }
    }

    fn scratch_len(&self) -> usize {
        self.thread_scratch_len() * self.setting.threads
    }

    fn run(&self, pool: &Pool, operands: Operands, finish: &Finish) {
        let Operands { left, right, output, scratch } = operands;
        self.check(left.len(), right, output.len());
        let pointers = Pointers {
            left: left.as_ptr(),
            right: right.as_ptr(),
            target: finish.target(output, self.width),
        };
        let tasks = self.blocking.tasks();
        let run_task = |index: usize, scratch: &mut [f32], last_rows: &mut Option<_>| {
            let (mut task, next) = (self.blocking.task(index), index + 1);
            let next = (next < tasks).then(|| self.blocking.task(next));
            let rows = Some((task.item, task.rows.start));
            task.has_rows_ready = replace(last_rows, rows) == rows;
            // SAFETY: the slices were checked, and the tasks' parts of the output are disjoint.
            unsafe {
                self.run_block(&pointers, &task, next.as_ref(), scratch);
                if let Some(tail) = finish.tail {
                    self.hand_over(pointers.target.output, &task, tail);
                }
            }
        };
        if self.blocking.is_shared {
            let scratch = &mut scratch[..self.thread_scratch_len() * pool.threads()];
            pool.run_with_notes(tasks, scratch, run_task);
        } else {
            let last_rows = &mut None;
            (0..tasks).for_each(|index| run_task(index, scratch, last_rows));
        }
    }
}

/// The columns of each panel but the last, in a right matrix of `columns` columns.
pub(crate) fn panel_width(isa: Isa, columns: usize) -> usize {
    blocking::panel_width(columns, isa.lanes(), with_token!(isa, simd => tile::most_vectors(simd)))
}
