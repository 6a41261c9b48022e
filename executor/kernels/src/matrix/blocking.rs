//! How a product is cut up, so that its parts stay in cache and its threads have equal work.

use std::ops::Range;

use super::narrow::TILE_ROWS;
use super::paired::tile_height;
use super::strassen;
use super::walk::share;

/// The most rows of a block.
pub(super) const MOST_ROWS: usize = 512;

/// Elements of the left block, and of the output block while it is summed up. With two panels they
/// fit a second-level cache of 1 MiB.
const LEFT_BLOCK: usize = 100 << 10;
const OUTPUT_BLOCK: usize = 64 << 10;

/// A right matrix with no more elements stays in cache, so the rows can pass it by in memory order.
const RESIDENT: usize = 80 << 10;

/// The weights of a streamed task: long streams are fast, and several tasks let threads help each other.
const STREAMED_BLOCK: usize = 1 << 20;

/// The multiply-adds below which a second thread costs more than it saves.
const LEAST_SHARED_WORK: usize = 128 << 10;

/// With so many rows a thread hides the reading of all the weights, and should keep its rows from op
/// to op: what another core wrote is slow to fetch.
pub(crate) const LEAST_OWN_ROWS: usize = 40;

/// Where the micro-kernel finds the right matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Supply {
    /// In panels that were packed at set-up.
    Packed,
    /// The same, and balanced so that steps of the depth can be multiplied in pairs.
    Paired,
    /// In plain packed panels, which Strassen's algorithm takes two at a time.
    Strassen,
    /// In narrow panels that were packed at set-up, each widened just before its use.
    Widened,
    /// In packed panels of any format, which are read without the micro-kernel.
    Streamed,
    /// In a panel that is packed just before its use.
    Staged,
    /// Where it lies, unless it must be widened: too few rows use it for packing to pay.
    Direct,
    /// The same, if its columns are contiguous and its rows are not.
    Dots,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Sizes {
    pub batch: usize,
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
}

impl Sizes {
    pub fn is_resident(self) -> bool {
        self.depth.saturating_mul(self.columns) <= RESIDENT
    }
}

/// Some rows of one matrix of the batch, times some panels.
#[derive(Clone, Debug)]
pub(crate) struct Task {
    pub item: usize,
    pub rows: Range<usize>,
    pub panels: Range<usize>,
    /// Whether the thread's last task left these rows in its scratch memory, if it prepared them.
    pub has_rows_ready: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Blocking {
    pub sizes: Sizes,
    /// The columns of each panel but the last.
    pub panel_width: usize,
    pub panels: usize,
    pub depth_blocks: usize,
    pub row_blocks: usize,
    /// Each block but the last has a multiple of so many rows.
    row_unit: usize,
    /// The same for panels, and for the steps of every block.
    panel_unit: usize,
    depth_unit: usize,
    pub column_blocks: usize,
    pub is_shared: bool,
    /// Whether the right matrix stays in cache from one block of rows to the next.
    pub is_resident: bool,
}

/// The width of equal panels of at most `most_vectors` vectors that cover `columns`.
pub(crate) fn panel_width(columns: usize, lanes: usize, most_vectors: usize) -> usize {
    let vectors = columns.div_ceil(lanes);
    vectors.div_ceil(vectors.div_ceil(most_vectors)) * lanes
}

impl Blocking {
    pub fn new(
        sizes: Sizes,
        supply: Supply,
        packs_left: bool,
        panel_width: usize,
        threads: usize,
    ) -> Blocking {
        if supply == Supply::Strassen {
            let pairs = Blocking::of_units(sizes, supply, false, 2 * panel_width, threads);
            let (panels, depth_unit) = (sizes.columns.div_ceil(panel_width), strassen::DEPTH_UNIT);
            return Blocking { panel_width, panels, panel_unit: 2, depth_unit, ..pairs };
        }
        Blocking::of_units(sizes, supply, packs_left, panel_width, threads)
    }

    fn of_units(
        sizes: Sizes,
        supply: Supply,
        packs_left: bool,
        panel_width: usize,
        threads: usize,
    ) -> Blocking {
        let Sizes { batch, rows, depth, columns } = sizes;
        let is_resident = sizes.is_resident();
        let most_depth = match supply {
            Supply::Packed if is_resident && !packs_left => 1024,
            Supply::Paired => 1024,
            Supply::Strassen => 768,
            // A narrow panel is small even so, and each block ends with a pass over the output.
            Supply::Packed | Supply::Widened | Supply::Staged if panel_width <= 16 => 768,
            Supply::Packed | Supply::Widened => 512,
            Supply::Staged => 384,
            // A few long rows at a time are what the processor's own prefetcher follows.
            Supply::Direct if !is_resident => 16,
            Supply::Direct | Supply::Dots | Supply::Streamed => usize::MAX,
        };
        let depth_blocks = depth.div_ceil(most_depth).max(1);
        let most_rows = match supply {
            Supply::Packed if is_resident => 48,
            Supply::Paired if is_resident => 64,
            Supply::Widened if is_resident => 144,
            Supply::Streamed => 128,
            // Its seven sums of quarters take the room of seven quarters.
            Supply::Strassen => (LEFT_BLOCK * 4 / 7 / depth.div_ceil(depth_blocks)).min(MOST_ROWS),
            Supply::Paired => (LEFT_BLOCK / depth.div_ceil(depth_blocks)).clamp(128, MOST_ROWS),
            _ => (LEFT_BLOCK / depth.div_ceil(depth_blocks).max(1)).clamp(8, MOST_ROWS),
        };
        let row_unit = match supply {
            Supply::Paired => tile_height(rows),
            Supply::Streamed => TILE_ROWS,
            _ => 1,
        };
        let row_blocks = rows.div_ceil(row_unit).div_ceil(most_rows / row_unit);
        let panels = columns.div_ceil(panel_width);
        let most_panels = match packs_left {
            true => panels,
            false if supply == Supply::Streamed => (STREAMED_BLOCK / depth / panel_width).max(4),
            false => (OUTPUT_BLOCK / (rows.div_ceil(row_blocks) * panel_width)).max(1),
        };
        let column_blocks = panels.div_ceil(most_panels);
        // With few rows, reading the right matrix costs as much as eight rows' arithmetic.
        let work =
            [rows.max(8), depth.max(8), columns].into_iter().fold(batch, usize::saturating_mul);
        let is_shared = threads > 1 && work >= LEAST_SHARED_WORK;
        let blocking = Blocking {
            sizes,
            panel_width,
            panels,
            depth_blocks,
            row_blocks,
            row_unit,
            panel_unit: 1,
            depth_unit: 1,
            column_blocks,
            is_shared,
            is_resident,
        };
        let is_free_to_cut =
            matches!(supply, Supply::Packed | Supply::Paired | Supply::Strassen | Supply::Widened)
                && !packs_left;
        let prepares_again = supply == Supply::Strassen && depth_blocks > 1;
        if is_shared {
            blocking.balanced(threads, is_free_to_cut, prepares_again)
        } else {
            blocking
        }
    }

    /// Cuts further, until the tasks divide evenly among the threads. A product is free to cut if no
    /// task packs again what the one before it has; Strassen's sums of rows are kept for one block alone.
    fn balanced(self, threads: usize, is_free_to_cut: bool, prepares_again: bool) -> Blocking {
        let Sizes { rows, columns, .. } = self.sizes;
        if self.tasks() >= 16 * threads {
            return self;
        }
        let is_even = |blocking: &Blocking| blocking.tasks().is_multiple_of(threads);
        let mut by_columns = (self.column_blocks..=self.panels)
            .filter(|&blocks| self.panels.is_multiple_of(blocks) || self.panels >= 16 * blocks)
            .map(|column_blocks| Blocking { column_blocks, ..self });
        let mut by_rows = (self.row_blocks..=self.row_blocks.max(rows / self.row_unit.max(4)))
            .map(|row_blocks| Blocking { row_blocks, ..self });
        // Every thread reads the whole of the operand that is not cut, so that should be the smaller.
        let keeps_rows = is_free_to_cut && rows >= LEAST_OWN_ROWS * threads;
        let even = match 2 * columns >= rows && !keeps_rows {
            true => by_columns.find(is_even).or_else(|| by_rows.find(is_even)),
            false => by_rows.find(is_even).or_else(|| by_columns.find(is_even)),
        };
        let mut blocking =
            even.unwrap_or(Blocking { column_blocks: self.panels.min(4 * threads), ..self });
        // Packed panels cost nothing to take apart, and let a thread help one that has fallen behind.
        let panel_work = rows / blocking.row_blocks * self.sizes.depth * self.panel_width;
        if is_free_to_cut && !prepares_again {
            let together = LEAST_SHARED_WORK.div_ceil(panel_work.max(1));
            let parts = (self.panels / together / blocking.column_blocks).max(1);
            blocking.column_blocks *= parts;
        }
        blocking
    }

    pub fn tasks(&self) -> usize {
        self.sizes.batch * self.row_blocks * self.column_blocks
    }

    #[inline]
    pub fn task(&self, index: usize) -> Task {
        let split =
            |index: usize, size| if size == 1 { (index, 0) } else { (index / size, index % size) };
        let (outer, column_block) = split(index, self.column_blocks);
        let (item, row_block) = split(outer, self.row_blocks);
        Task {
            item,
            rows: share_by(self.row_unit, self.sizes.rows, self.row_blocks, row_block),
            panels: share_by(self.panel_unit, self.panels, self.column_blocks, column_block),
            has_rows_ready: false,
        }
    }

    #[inline]
    pub fn depth_block(&self, block: usize) -> Range<usize> {
        share_by(self.depth_unit, self.sizes.depth, self.depth_blocks, block)
    }

    #[inline]
    pub fn panel(&self, panel: usize) -> Range<usize> {
        panel * self.panel_width..self.sizes.columns.min((panel + 1) * self.panel_width)
    }
}

/// As [`share`], with ranges that start at multiples of `unit`.
#[inline]
fn share_by(unit: usize, total: usize, parts: usize, part: usize) -> Range<usize> {
    let units = share(if unit == 1 { total } else { total.div_ceil(unit) }, parts, part);
    units.start * unit..total.min(units.end * unit)
}
