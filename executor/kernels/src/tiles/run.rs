//! Walks the tiles of a compiled recipe.

use std::marker::PhantomData;
use std::ops::Range;

use smallvec::SmallVec;

use super::compile::{Phase, Steps, compile};
use super::fold::add_columns;
use super::grid::{COLUMNS, Grid, ROWS};
use super::step::{Call, Frame, MAX_OPERANDS};
use super::{Memory, Operation, Recipe, Traversal};
use crate::copy::{Lines, reach};
use crate::simd::dispatch;
use crate::{Isa, Pool};

/// A recipe that is ready to run.
pub struct Tiled {
    isa: Isa,
    grid: Grid,
    steps: Steps,
    streams: Vec<Stream>,
    elements: usize,
    /// Whether the axes kept their order, and the only output is of words.
    takes_blocks: bool,
}

/// A load or an output.
struct Stream {
    memory: Memory,
    bytes: usize,
    alignment: usize,
}

type Starts = SmallVec<[Lines; 64]>;

/// A rectangle of a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    pub first_row: usize,
    pub rows: usize,
    pub first_column: usize,
    pub columns: usize,
}

/// The elements of a region, borrowed exclusively. What lies between its rows is not part of it.
pub struct Block<'a> {
    lines: Lines,
    region: Region,
    elements: PhantomData<&'a mut [f32]>,
}

impl<'a> Block<'a> {
    /// `values` starts with the region's first element. Panics unless it holds them all.
    pub fn new(values: &'a mut [f32], region: Region, row_stride: usize) -> Block<'a> {
        let Region { rows, columns, .. } = region;
        assert!(rows <= 1 || row_stride >= columns, "the rows of a block overlap");
        let is_empty = rows == 0 || columns == 0;
        assert!(is_empty || reach(1, &[rows, columns], &[row_stride, 1]) <= values.len());
        // SAFETY: just checked.
        unsafe { Block::from_raw(values.as_mut_ptr(), region, row_stride) }
    }

    /// # Safety
    /// The region's rows, from `start` on, must be valid, apart, and used by nothing else meanwhile.
    pub(crate) unsafe fn from_raw(start: *mut f32, region: Region, row_stride: usize) -> Block<'a> {
        Block { lines: Lines::new(start.cast(), row_stride * 4, 4), region, elements: PhantomData }
    }

    pub fn region(&self) -> Region {
        self.region
    }

    pub(crate) fn reborrow(&mut self) -> Block<'_> {
        Block { lines: self.lines, region: self.region, elements: PhantomData }
    }

    /// Adds each of the rows to `totals`, which has one for each column.
    pub(crate) fn add_rows(&self, isa: Isa, totals: &mut [f64]) {
        let Region { rows, columns, .. } = self.region;
        let result = Lines::new(totals[..columns].as_mut_ptr().cast(), 0, size_of::<f64>());
        let call = &Call { rows, columns, result, operands: [self.lines; MAX_OPERANDS] };
        // SAFETY: the block is dense `f32`, and the totals have just been checked.
        dispatch!(isa, simd => unsafe { add_columns(simd, call) });
    }

    /// One of the block's rows, counted from its first.
    pub fn row(&mut self, row: usize) -> &mut [f32] {
        assert!(row < self.region.rows);
        // SAFETY: a row of the block, which `self` borrows exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.lines.at(row, 0), self.region.columns) }
    }
}

/// The first elements of the streams, and the registers of all threads.
struct Shared<'a> {
    starts: &'a [Lines],
    registers: *mut u8,
}

// SAFETY: threads take different tiles, whose outputs compiling found apart, and their own registers.
unsafe impl Sync for Shared<'_> {}

impl Tiled {
    /// Panics if the recipe contradicts itself.
    pub fn new(isa: Isa, recipe: &Recipe) -> Tiled {
        Tiled::compiled(isa, recipe, true)
    }

    /// The same for [`Tiled::run_block`], whose caller knows better what to fetch next.
    pub fn for_blocks(isa: Isa, recipe: &Recipe) -> Tiled {
        Tiled::compiled(isa, recipe, false)
    }

    fn compiled(isa: Isa, recipe: &Recipe, prefetches: bool) -> Tiled {
        assert!(!recipe.shape.contains(&0), "a recipe needs elements");
        let outputs = recipe.outputs.iter().enumerate().map(|(index, output)| {
            (Memory::Output(index), (recipe.values[output.value].size, &output.strides[..]))
        });
        let outputs: Vec<_> = outputs.collect();
        let loads = recipe.values.iter().filter_map(|value| match &value.operation {
            Operation::Load(memory, strides) => Some((*memory, (value.size, &strides[..]))),
            _ => None,
        });
        let (memories, layouts): (Vec<_>, Vec<_>) = loads.chain(outputs.iter().copied()).unzip();
        let streams = memories.iter().zip(&layouts).map(|(&memory, &(size, strides))| {
            if let Memory::Output(output) = memory {
                assert!(outputs[output].1 == (size, strides), "a load differs from its output");
            }
            Stream { memory, bytes: reach(size, &recipe.shape, strides), alignment: size.min(4) }
        });
        let streams = streams.collect();
        let grid = Grid::new(recipe, &layouts);
        let steps = compile(recipe, &grid, prefetches);
        let elements = recipe.shape.iter().fold(1usize, |count, &size| count.saturating_mul(size));
        let takes_blocks = matches!(recipe.traversal, Traversal::Rows(_))
            && matches!(outputs[..], [(_, (4, _))])
            && (grid.axes[COLUMNS].size == 1 || grid.axes[COLUMNS].strides.last() == Some(&4));
        Tiled { isa, grid, steps, streams, elements, takes_blocks }
    }

    /// The scratch memory that each thread needs.
    pub fn scratch_bytes(&self) -> usize {
        self.steps.register_bytes
    }

    /// Computes the outputs. Panics unless every slice is long enough and aligned, `scratch` to 16.
    pub fn run(
        &self,
        pool: &Pool,
        inputs: &[&[u8]],
        outputs: &mut [&mut [u8]],
        scratch: &mut [u8],
    ) {
        let mut starts = Starts::new();
        self.find_starts(&mut starts, inputs, |output| &raw mut *outputs[output]);
        let registers = self.registers(scratch, pool.threads());
        let Grid { groups, group_tiles, .. } = self.grid;
        if self.grid.loops.is_empty() {
            let frame = self.frame(&mut starts, registers);
            for phase in [Phase::Start, Phase::Columns, Phase::Tile, Phase::Finish] {
                // SAFETY: the only tile lies at the starts, which were checked.
                unsafe { frame.perform(&self.steps.phases[phase as usize]) }
            }
            return;
        }
        let shared = &Shared { starts: &starts, registers };
        let tasks = pool.tasks_for(self.elements.saturating_mul(self.steps.cost) / 4);
        let share = |count: usize, parts: usize, part: usize| {
            count / parts * part + part.min(count % parts)
        };
        if tasks == 1 || group_tiles == 1 || groups >= 4 * pool.threads() {
            let tasks = tasks.min(groups);
            return pool.run(tasks, |task, thread| {
                let [first, end] =
                    [task, task + 1].map(|task| share(groups, tasks, task) * group_tiles);
                // SAFETY: the tasks take different groups, and no other call now has this `thread`.
                unsafe { self.visit(shared, thread, first..end, None) }
            });
        }
        let parts = pool.threads().min(group_tiles);
        for start in (0..groups).map(|group| group * group_tiles) {
            pool.run(parts, |part, _| {
                let [first, end] =
                    [part, part + 1].map(|part| start + share(group_tiles, parts, part));
                // SAFETY: each part has its own tiles and registers, and stores no total.
                unsafe { self.visit(shared, part, first..end, Some(0)) }
            });
            // SAFETY: the other threads have finished.
            unsafe { self.visit(shared, 0, start..start, Some(parts)) }
        }
    }

    /// Computes one block of the only output, on this thread, under [`Traversal::Rows`].
    ///
    /// The block stands for that output's memory. If the recipe folds rows, it must have whole ones.
    pub fn run_block(&self, inputs: &[&[u8]], block: Block, scratch: &mut [u8]) {
        let Block { lines, region, .. } = block;
        let [columns, rows] = [COLUMNS, ROWS].map(|axis| &self.grid.axes[axis]);
        let end_column = region.first_column.saturating_add(region.columns);
        assert!(self.takes_blocks && end_column <= columns.size, "the block does not fit");
        assert!(region.first_row.saturating_add(region.rows) <= self.elements / columns.size);
        let mut starts = Starts::new();
        self.find_starts(&mut starts, inputs, |_| {
            std::ptr::slice_from_raw_parts_mut(lines.start, usize::MAX)
        });
        let mut streams = starts.clone();
        let mut frame = self.frame(&mut streams, self.registers(scratch, 1));
        for left in (0..region.columns).step_by(columns.step) {
            frame.columns = columns.step.min(region.columns - left);
            let (mut top, most_rows) = (0, self.grid.capacity() / frame.columns);
            while top < region.rows {
                let (mut outer, row) =
                    ((region.first_row + top) / rows.size, (region.first_row + top) % rows.size);
                frame.rows = most_rows.min(region.rows - top).min(rows.size - row);
                for (stream, start) in frame.streams.iter_mut().zip(&starts) {
                    stream.start = start.at(row, region.first_column + left);
                }
                for axis in &self.grid.axes[ROWS + 1..] {
                    advance(frame.streams, &axis.strides, outer % axis.size);
                    outer /= axis.size;
                }
                for (place, stream) in frame.streams.iter_mut().zip(&self.streams) {
                    if let Memory::Output(_) = stream.memory {
                        let column_stride = place.column_stride;
                        *place = Lines::new(lines.at(top, left), lines.row_stride, column_stride);
                        // A single column is computed as one line, which only a dense block is.
                        if column_stride == 0 && lines.row_stride != 4 {
                            frame.rows = 1;
                        }
                    }
                }
                // SAFETY: the tile lies inside the grid and the block, and fits the registers.
                unsafe {
                    if top == 0 || row == 0 {
                        frame.perform(&self.steps.phases[Phase::Columns as usize]);
                    }
                    frame.perform(&self.steps.phases[Phase::Tile as usize]);
                }
                top += frame.rows;
            }
        }
    }

    #[inline(always)]
    fn find_starts(
        &self,
        starts: &mut Starts,
        inputs: &[&[u8]],
        mut output: impl FnMut(usize) -> *mut [u8],
    ) {
        let [columns, rows] = [COLUMNS, ROWS].map(|axis| &self.grid.axes[axis].strides);
        for (index, stream) in self.streams.iter().enumerate() {
            let memory = match stream.memory {
                Memory::Input(input) => (&raw const *inputs[input]).cast_mut(),
                Memory::Output(index) => output(index),
            };
            let start = memory.cast::<u8>();
            assert!(memory.len() >= stream.bytes, "an operand is too short");
            assert!(start.addr() & (stream.alignment - 1) == 0, "an operand is not aligned");
            starts.push(Lines::new(start, rows[index], columns[index]));
        }
    }

    #[inline(always)]
    fn registers(&self, scratch: &mut [u8], threads: usize) -> *mut u8 {
        let needed = self.scratch_bytes().saturating_mul(threads);
        let is_aligned = scratch.as_ptr().addr().is_multiple_of(16);
        assert!(needed == 0 || (scratch.len() >= needed && is_aligned), "the scratch does not fit");
        scratch.as_mut_ptr()
    }

    /// A frame for a whole tile.
    #[inline(always)]
    fn frame<'a>(&'a self, streams: &'a mut [Lines], registers: *mut u8) -> Frame<'a> {
        let [columns, rows] = [COLUMNS, ROWS].map(|axis| self.grid.axes[axis].step);
        let constants = &self.steps.constants;
        Frame { isa: self.isa, rows, columns, streams, constants, registers, merged: registers }
    }

    /// Moves the frame to a tile. Says whether it follows the one before it down the same columns.
    fn locate(&self, frame: &mut Frame, starts: &[Lines], mut tile: usize) -> bool {
        frame.streams.copy_from_slice(starts);
        let mut follows = false;
        for (depth, &at) in self.grid.loops.iter().enumerate() {
            let axis = &self.grid.axes[at];
            let first = tile % axis.count * axis.step;
            tile /= axis.count;
            advance(frame.streams, &axis.strides, first);
            let taken = axis.step.min(axis.size - first);
            match at {
                ROWS => (frame.rows, follows) = (taken, depth == 0 && first > 0),
                COLUMNS => frame.columns = taken,
                _ => {}
            }
        }
        follows
    }

    /// Computes whole groups of tiles; or with `parts`, some tiles of one group, and then finishes it
    /// from the totals of so many threads, unless that is zero.
    ///
    /// # Safety
    /// `shared` must be checked, and no other thread may have these tiles or the registers of `thread`.
    unsafe fn visit(
        &self,
        shared: &Shared,
        thread: usize,
        tiles: Range<usize>,
        parts: Option<usize>,
    ) {
        let registers = |thread| shared.registers.wrapping_add(thread * self.scratch_bytes());
        let mut streams = Starts::from_slice(shared.starts);
        let mut frame = self.frame(&mut streams, registers(thread));
        // SAFETY: the caller's promise, and `locate` keeps the frame inside the grid.
        let perform =
            |frame: &Frame, phase| unsafe { frame.perform(&self.steps.phases[phase as usize]) };
        let mut done = 0;
        for tile in tiles.clone() {
            let follows = self.locate(&mut frame, shared.starts, tile);
            if done == 0 {
                perform(&frame, Phase::Start);
            }
            if !follows || tile == tiles.start {
                perform(&frame, Phase::Columns);
            }
            perform(&frame, Phase::Tile);
            done += 1;
            if done == self.grid.group_tiles && parts.is_none() {
                perform(&frame, Phase::Finish);
                done = 0;
            }
        }
        if let Some(parts @ 1..) = parts {
            self.locate(&mut frame, shared.starts, tiles.start);
            for part in 1..parts {
                frame.merged = registers(part);
                perform(&frame, Phase::Merge);
            }
            perform(&frame, Phase::Finish);
        }
    }
}

#[inline(always)]
fn advance(streams: &mut [Lines], strides: &[usize], steps: usize) {
    for (stream, stride) in streams.iter_mut().zip(strides) {
        stream.start = stream.start.wrapping_add(stride * steps);
    }
}
