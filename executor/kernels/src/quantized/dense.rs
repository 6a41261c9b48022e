//! A convolution as a matrix product: the windows of a block of pixels are staged as rows, and
//! multiplied by one panel of weights after another.

use std::ops::Range;

use super::lanes::{Lanes, read_all, with_width};
use super::panels::{Panel, Panels};
use super::store::Store;
use super::{Convolution, Job};
use crate::pool::SharedMut;
use crate::simd::{MAX_LANES, keep_order, prefetch_far};
use crate::tiles::Region;
use crate::{OutOfMemory, Pool};

/// A whole number of tiles, on every unit.
const TILES: usize = 12;

/// Short runs are staged this many elements at a time, even past their end.
const CHUNK: usize = 16;

/// The products that take about as long as one elementary operation of [`Pool::tasks_for`].
const PRODUCTS_AN_OPERATION: usize = 16;

/// So many weights stay in the second-level cache from one block to the next.
const FEW_WEIGHTS: usize = 128 << 10;

/// The output that is finished together, while it is still in cache.
const FINISHED_BYTES: usize = 64 << 10;

const CACHE_LINE: usize = 64;

fn has_few_weights(shape: &Convolution) -> bool {
    shape.features.saturating_mul(shape.depth()) <= FEW_WEIGHTS
}

/// The most pixels of a block. They fit the first-level cache, unless the weights come from afar.
fn block_rows(shape: &Convolution) -> usize {
    let (elements, least) = if has_few_weights(shape) { (8 << 10, 4) } else { (128 << 10, 6) };
    let rows = (elements / shape.depth().max(1)).clamp(least * TILES, 16 * TILES);
    rows.min(shape.pixels()).next_multiple_of(TILES)
}

/// The words of a widened panel, on any unit that needs one.
fn spare_words(shape: &Convolution) -> usize {
    shape.depth().div_ceil(2).saturating_mul(MAX_LANES)
}

pub(super) fn scratch_bytes(shape: &Convolution) -> usize {
    let elements = block_rows(shape).saturating_mul(shape.depth().next_multiple_of(8));
    let staged = elements.saturating_add(CHUNK).saturating_mul(size_of::<i16>());
    staged.saturating_add(spare_words(shape).saturating_mul(4))
}

pub(super) fn pack<L: Lanes>(
    _: L,
    shape: &Convolution,
    filter: &[u8],
) -> Result<Panels, OutOfMemory> {
    let panels = Panels::new::<L>(shape, shape.groups, filter)?;
    let is_reused = has_few_weights(shape) && shape.pixels() > 16 * TILES;
    if is_reused { panels.widened() } else { Ok(panels) }
}

pub(super) fn run<L: Lanes>(job: &Job<L>, pool: &Pool, output: &mut [u8], scratch: &mut [i32]) {
    let Job { shape, panels, .. } = *job;
    let (pixels, tiles) = (shape.pixels(), shape.pixels().div_ceil(L::ROWS));
    // Reading a weight costs as much as using it for a whole tile.
    let products = (tiles * L::ROWS * shape.features).saturating_mul(shape.depth() + 32);
    let threads = pool.tasks_for(products / PRODUCTS_AN_OPERATION).min(pool.threads());
    // Threads share the smaller operand, and divide the larger. Few weights are shared in any case, so
    // that a thread keeps its pixels from one layer to the next.
    let keeps_pixels = has_few_weights(shape) && pixels >= 2 * TILES * threads;
    let divides_features = shape.features / shape.groups > pixels && !keeps_pixels;
    let parts = if divides_features { threads.min(panels.count) } else { 1 };
    let blocks = pixels.div_ceil(block_rows(shape)).next_multiple_of(threads / parts).min(tiles);
    let output = &SharedMut(output.as_mut_ptr());
    let task = |task: usize, scratch: &mut [i32]| {
        let (block, part, group) = (task % blocks, task / blocks % parts, task / blocks / parts);
        let [first, end] =
            [block, block + 1].map(|edge| (edge * tiles / blocks * L::ROWS).min(pixels));
        let own = part * panels.count / parts..(part + 1) * panels.count / parts;
        // SAFETY: no two tasks have the same pixels and panels.
        unsafe { run_block(job, group, [first..end, own], output.0, scratch) }
    };
    match shape.groups * parts * blocks {
        tasks if threads > 1 => pool.run_with(tasks, scratch, task),
        tasks => (0..tasks).for_each(|index| task(index, scratch)),
    }
}

/// # Safety
/// `output` must be the whole one, and nothing else may use these pixels of these panels' features.
unsafe fn run_block<L: Lanes>(
    job: &Job<L>,
    group: usize,
    [pixels, own]: [Range<usize>; 2],
    output: *mut u8,
    scratch: &mut [i32],
) {
    let Job { lanes, shape, panels, ref store, .. } = *job;
    let (spare, staged) = scratch.split_at_mut(spare_words(shape));
    lanes.vectorize(
        #[inline(always)]
        || stage(job, group, pixels.clone(), bytemuck::cast_slice_mut(staged)),
    );
    let staged = &staged[..pixels.len().next_multiple_of(L::ROWS) * panels.rows];
    let element_bytes = shape.output.element_bytes();
    let at = |feature| output.wrapping_add(pixels.start * store.pitch + feature * element_bytes);
    let mut unfinished = None;
    for index in own.clone() {
        let (panel, kept) = panels.get(lanes, [group, index], spare);
        let product = Product { lanes, panel, store, words: panels.rows };
        // SAFETY: `staged` has whole tiles of rows, and the caller vouches for the output.
        unsafe {
            let to = at(panel.first_feature);
            with_width!(lanes, L, panel.vectors, N => product.rows::<N>(staged, pixels.len(), to, kept));
        }
        let first_column = *unfinished.get_or_insert(panel.first_feature);
        let columns = panel.first_feature + panel.features - first_column;
        if index + 1 == own.end || pixels.len() * columns * element_bytes >= FINISHED_BYTES {
            let region =
                Region { first_row: pixels.start, rows: pixels.len(), first_column, columns };
            // SAFETY: the same.
            unsafe { job.finish(at(first_column), region) };
            unfinished = None;
        }
    }
}

/// Writes the window of each pixel as a row. What pads a row to whole steps meets zero weights.
#[inline(always)]
fn stage<L: Lanes>(job: &Job<L>, group: usize, pixels: Range<usize>, staged: &mut [L::Element]) {
    let Convolution { axes: [down, across], channels, groups, .. } = *job.shape;
    let (depth, pitch) = (channels / groups, job.panels.rows * L::GROUP);
    let (input, flip) = (job.operands.input, job.flip);
    let is_pointwise = |axis: crate::Axis| {
        [axis.size, axis.stride, axis.before, axis.output] == [1, 1, 0, axis.input]
    };
    if is_pointwise(down) && is_pointwise(across) && pitch == channels && groups == 1 {
        return convert(&input[pixels.start * channels..], staged, pixels.len() * channels, flip);
    }
    let (line, is_solid) = (across.size * depth, across.dilation == 1 && groups == 1);
    let inside = across.positions(0).start..across.positions(across.size - 1).end;
    let (row_bytes, mut pixel) = (across.input * channels, pixels.start);
    while pixel < pixels.end {
        let (row, mut x) = (pixel / across.output, pixel % across.output);
        let (image, y, end) =
            (row / down.output, row % down.output, across.output.min(x + pixels.end - pixel));
        let rows = down.taps(y);
        while x < end {
            let (columns, to) = (across.taps(x), &mut staged[(pixel - pixels.start) * pitch..]);
            let is_run = is_solid && rows.len() == down.size && inside.contains(&x);
            let count = if is_run { inside.end.min(end) - x } else { 1 };
            if is_run {
                let first = (image * down.input + down.source(y, 0)) * row_bytes;
                let first = first + across.source(x, 0) * channels;
                for at in 0..count {
                    let from = &input[first + at * across.stride * channels..];
                    for tap in 0..down.size {
                        let from = &from[tap * down.dilation * row_bytes..];
                        convert(from, &mut to[at * pitch + tap * line..], line, flip);
                    }
                }
            } else {
                to[..down.size * line].fill(L::Element::from(job.zero));
                for tap in rows.clone() {
                    let from =
                        (image * down.input + down.source(y, tap)) * row_bytes + group * depth;
                    let (from, to) = (&input[from..], &mut to[tap * line..]);
                    for tap in columns.clone() {
                        let from = &from[across.source(x, tap) * channels..][..depth];
                        convert(from, &mut to[tap * depth..], depth, flip);
                    }
                }
            }
            (x, pixel) = (x + count, pixel + count);
        }
    }
}

/// Stages `count` bytes, and up to a [`CHUNK`] more if `from` has them.
#[inline(always)]
fn convert<E: From<u8> + Copy>(from: &[u8], to: &mut [E], count: usize, flip: u8) {
    let chunks = count.div_ceil(CHUNK).min(from.len() / CHUNK);
    let targets = &mut to.as_chunks_mut::<CHUNK>().0[..chunks];
    for (to, &bytes) in targets.iter_mut().zip(from.as_chunks::<CHUNK>().0) {
        // A chunk is one vector, if it is read whole and the compiler leaves the loop as it is.
        *to = bytes.map(|byte| E::from(byte ^ flip));
        keep_order();
    }
    for at in chunks * CHUNK..count {
        to[at] = E::from(from[at] ^ flip);
    }
}

/// The product of staged rows and one panel.
#[derive(Clone, Copy)]
struct Product<'a, L> {
    lanes: L,
    panel: Panel<'a>,
    store: &'a Store<'a>,
    /// The words of a staged row, and the rows of the panel.
    words: usize,
}

impl<L: Lanes> Product<'_, L> {
    /// Meanwhile it asks for the panel after `kept`.
    ///
    /// # Safety
    /// The panel must have `N` vectors, `staged` must have `rows` rows rounded up to whole tiles, and
    /// the panel's features of `rows` pixels must be writable at `to`.
    #[inline(always)]
    unsafe fn rows<const N: usize>(self, staged: &[i32], rows: usize, to: *mut u8, kept: &[u8]) {
        let lines = kept.len() / CACHE_LINE / rows.div_ceil(L::ROWS);
        let (mut row, mut ahead) = (0, kept.as_ptr_range().end);
        while row < rows {
            if rows - row > 2 {
                for _ in 0..lines {
                    prefetch_far(ahead);
                    ahead = ahead.wrapping_add(CACHE_LINE);
                }
            }
            // SAFETY: the caller vouches for the rows, and no more than are left are stored.
            row += unsafe {
                let (inputs, to) =
                    (staged.as_ptr().add(row * self.words), to.add(row * self.store.pitch));
                match rows - row {
                    ..=2 => self.tile::<1, N>(inputs, 1, to),
                    left if L::ROWS == 4 => self.tile::<4, N>(inputs, left.min(4), to),
                    left => self.tile::<6, N>(inputs, left.min(6), to),
                }
            };
        }
    }

    /// Computes `ROWS` rows and stores the first `stored`, which it gives back.
    ///
    /// # Safety
    /// As for [`Product::rows`].
    #[inline(always)]
    unsafe fn tile<const ROWS: usize, const N: usize>(
        self,
        inputs: *const i32,
        stored: usize,
        to: *mut u8,
    ) -> usize {
        let (Product { lanes, panel, store, words }, width) = (self, N * L::LANES);
        // SAFETY: the panel has `words` rows of `width` words, and a step for each spill; the caller
        // vouches for the rest.
        unsafe {
            let mut sums = [store.starts::<L, N>(lanes, panel.first_feature); ROWS];
            let (mut from, mut weights) = (inputs, panel.words.as_ptr());
            while from != inputs.add(words) {
                self.step(&mut sums, from, weights);
                (from, weights) = (from.add(L::WORDS), weights.add(L::WORDS * width));
            }
            if L::SATURATES {
                for (at, step) in panel.spilled_steps.iter().enumerate() {
                    let weights = panel.spilled_words.as_ptr().add(at * L::WORDS * width);
                    self.step(&mut sums, inputs.add(step * L::WORDS), weights);
                }
            }
            store.tile(lanes, sums, [panel.first_feature, panel.features, stored], to);
        }
        stored
    }

    /// # Safety
    /// A step of the panel must be readable at `weights`, and one of each row from `inputs` on.
    #[inline(always)]
    unsafe fn step<const ROWS: usize, const N: usize>(
        self,
        sums: &mut [[L::Vector; N]; ROWS],
        inputs: *const i32,
        weights: *const i32,
    ) {
        let (lanes, last) = (self.lanes, L::WORDS - 1);
        // SAFETY: the caller vouches for both.
        unsafe {
            let first = read_all::<L, N>(lanes, weights);
            let second = read_all::<L, N>(lanes, weights.add(last * N * L::LANES));
            for (row, sums) in sums.iter_mut().enumerate() {
                let inputs = inputs.add(row * self.words);
                let inputs = [lanes.splat(*inputs), lanes.splat(*inputs.add(last))];
                for at in 0..N {
                    sums[at] = lanes.dot(sums[at], inputs, [first[at], second[at]]);
                }
            }
        }
    }
}
