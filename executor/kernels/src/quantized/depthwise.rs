//! Depthwise convolution. The input rows under a row of windows are interleaved into words, so that
//! one instruction adds a whole column of taps, and neighbouring windows share the work.

use std::ops::Range;

use super::lanes::{Lanes, read_all, with_width};
use super::panels::{Panel, Panels};
use super::store::Store;
use super::{Convolution, Job};
use crate::tiles::Region;
use crate::{OutOfMemory, Pool};

/// The words that are read past the last staged channel, at most.
const SLACK: usize = 16;

/// The output pixels that are staged together: they fit the first-level cache, if a few do.
fn segment(shape: &Convolution) -> usize {
    let across = shape.axes[1];
    let fitting = (4 << 10) / shape.channels.saturating_mul(across.stride);
    across.output.div_ceil(across.output.div_ceil(fitting.max(14)).max(1))
}

/// The input columns, with padding, under `pixels` neighbouring windows.
fn columns_under(shape: &Convolution, pixels: usize) -> usize {
    let across = shape.axes[1];
    pixels
        .saturating_sub(1)
        .saturating_mul(across.stride)
        .saturating_add((across.size - 1) * across.dilation + 1)
}

pub(super) fn scratch_bytes(shape: &Convolution) -> usize {
    let band = columns_under(shape, segment(shape)).saturating_mul(shape.channels);
    band.saturating_mul(shape.axes[0].size.div_ceil(2)).saturating_add(SLACK).saturating_mul(4)
}

/// Orders the taps by band of `GROUP` rows, by column, and by row within the band.
pub(super) fn pack<L: Lanes>(
    _: L,
    shape: &Convolution,
    filter: &[u8],
) -> Result<Panels, OutOfMemory> {
    let [height, width] = shape.axes.map(|axis| axis.size);
    let depth = height.next_multiple_of(L::GROUP) * width;
    let mut ordered = vec![shape.filter.zero as u8; shape.features * depth];
    for (to, taps) in ordered.chunks_mut(depth).zip(filter.chunks(height * width)) {
        for (tap, &weight) in taps.iter().enumerate() {
            let (row, column) = (tap / width, tap % width);
            to[(row / L::GROUP * width + column) * L::GROUP + row % L::GROUP] = weight;
        }
    }
    Panels::new::<L>(shape, 1, &ordered)?.widened()
}

pub(super) fn run<L: Lanes>(job: &Job<L>, pool: &Pool, output: &mut [u8], scratch: &mut [i32]) {
    let Job { shape, panels, .. } = *job;
    let [down, across] = shape.axes;
    let elements = output.len() / shape.output.element_bytes();
    let tasks = pool.tasks_for(elements.saturating_mul(panels.rows) / 2);
    let (rows, row_bytes) =
        ((shape.batch * down.output).div_ceil(tasks), across.output * job.store.pitch);
    pool.for_each_chunk_with(output, rows * row_bytes, scratch, |task, output, staged| {
        for (row, output) in (task * rows..).zip(output.chunks_mut(row_bytes)) {
            run_row(job, row, output, staged);
            let (first_row, columns) = (row * across.output, shape.features);
            let region = Region { first_row, rows: across.output, first_column: 0, columns };
            // SAFETY: `output` is that region.
            unsafe { job.finish(output.as_mut_ptr(), region) };
        }
    });
}

fn run_row<L: Lanes>(job: &Job<L>, row: usize, output: &mut [u8], staged: &mut [i32]) {
    let Job { lanes, shape, panels, ref store, .. } = *job;
    let ([down, across], segment) = (shape.axes, segment(shape));
    for (first, output) in (0..).step_by(segment).zip(output.chunks_mut(segment * store.pitch)) {
        let (pixels, start) = (output.len() / store.pitch, first * across.stride);
        let columns = start..start + columns_under(shape, pixels);
        let band = columns.len() * shape.channels;
        let staged = &mut staged[..band * down.size.div_ceil(L::GROUP) + SLACK];
        lanes.vectorize(
            #[inline(always)]
            || stage(job, row, columns, staged),
        );
        for index in 0..panels.count {
            let (panel, _) = panels.get(lanes, [0, index], &mut []);
            let from = staged[panel.first_feature..].as_ptr();
            let to = output[panel.first_feature * shape.output.element_bytes()..].as_mut_ptr();
            let line = Line { lanes, shape, panel, store, band, pixels };
            // SAFETY: `staged` has the bands of these pixels, and `output` their channels.
            unsafe { with_width!(lanes, L, panel.vectors, N => line.compute::<N>(from, to)) }
        }
    }
}

/// Stages some columns of the padded input, for one row of the output.
#[inline(always)]
fn stage<L: Lanes>(job: &Job<L>, row: usize, columns: Range<usize>, staged: &mut [i32]) {
    let Convolution { axes: [down, across], channels, .. } = *job.shape;
    let (image, y, bits) = (row / down.output, row % down.output, 32 / L::GROUP);
    let [first, end] = [across.before, across.before + across.input]
        .map(|edge| edge.clamp(columns.start, columns.end));
    let zero = u32::from(job.zero);
    let padding = (0..L::GROUP).fold(0, |word, at| word | zero << (at * bits));
    let (taps, bands) = (down.taps(y), down.size.div_ceil(L::GROUP));
    let staged: &mut [u32] = bytemuck::cast_slice_mut(staged);
    for (band, words) in staged.chunks_exact_mut(columns.len() * channels).take(bands).enumerate() {
        let (before, rest) = words.split_at_mut((first - columns.start) * channels);
        let (inside, after) = rest.split_at_mut((end - first) * channels);
        before.fill(padding);
        after.fill(padding);
        // Each row that is present takes the place of the padding in its field of the word.
        let (mut rows, mut present, mut mask) = ([(&[][..], 0); 4], 0, padding);
        for tap in taps.start.max(band * L::GROUP)..taps.end.min((band + 1) * L::GROUP) {
            let pixel = (image * down.input + down.source(y, tap)) * across.input;
            let start = (pixel + first.saturating_sub(across.before).min(across.input)) * channels;
            let shift = (tap % L::GROUP * bits) as u32;
            rows[present] = (&job.operands.input[start..][..inside.len()], shift);
            mask ^= (zero ^ u32::from(job.flip)) << shift;
            present += 1;
        }
        match present {
            4 if L::GROUP == 4 => interleave::<4>(&rows, mask, inside),
            3 if L::GROUP == 4 => interleave::<3>(&rows, mask, inside),
            2 => interleave::<2>(&rows, mask, inside),
            1 => interleave::<1>(&rows, mask, inside),
            _ => inside.fill(padding),
        }
    }
}

/// Joins the first `N` rows, each shifted by its number of bits, and `mask` by exclusive or.
#[inline(always)]
fn interleave<const N: usize>(rows: &[(&[u8], u32); 4], mask: u32, words: &mut [u32]) {
    let rows: [_; N] = std::array::from_fn(|at| (&rows[at].0[..words.len()], rows[at].1 % 32));
    for (at, word) in words.iter_mut().enumerate() {
        *word = rows.iter().fold(mask, |word, (row, shift)| {
            // SAFETY: each row has just been cut to the length of `words`. A check here would leave
            // the last vector of each call to scalar code.
            word ^ u32::from(unsafe { *row.get_unchecked(at) }) << shift
        });
    }
}

/// One panel of channels, along a segment of a row.
#[derive(Clone, Copy)]
struct Line<'a, L> {
    lanes: L,
    shape: &'a Convolution,
    panel: Panel<'a>,
    store: &'a Store<'a>,
    /// The words in one staged band.
    band: usize,
    pixels: usize,
}

impl<L: Lanes> Line<'_, L> {
    /// # Safety
    /// The panel must have `N` vectors. `staged` and `output` must start at its first channel, and
    /// hold the rest of the bands, with their slack, and of the pixels.
    #[inline(always)]
    unsafe fn compute<const N: usize>(self, staged: *const i32, output: *mut u8) {
        let step = self.shape.axes[1].stride * self.shape.channels;
        let mut pixel = 0;
        while pixel < self.pixels {
            // SAFETY: the caller vouches for the pixels, and no more than are left are taken.
            pixel += unsafe {
                let (from, to) = (staged.add(pixel * step), output.add(pixel * self.store.pitch));
                match self.pixels - pixel {
                    4.. => self.tile::<4, N>(from, to),
                    2.. => self.tile::<2, N>(from, to),
                    _ => self.tile::<1, N>(from, to),
                }
            };
        }
    }

    /// Computes `PIXELS` neighbours, and gives their number.
    ///
    /// # Safety
    /// As for [`Line::compute`].
    #[inline(always)]
    unsafe fn tile<const PIXELS: usize, const N: usize>(
        self,
        staged: *const i32,
        to: *mut u8,
    ) -> usize {
        let Line { lanes, panel, store, .. } = self;
        let Convolution { axes: [down, across], channels, .. } = *self.shape;
        // SAFETY: the caller vouches for the columns under each window, and for its output.
        unsafe {
            let mut sums = [store.starts::<L, N>(lanes, panel.first_feature); PIXELS];
            let mut next = panel.words.as_ptr();
            for band in 0..down.size.div_ceil(L::GROUP) {
                for tap in 0..across.size {
                    let weights = read_all::<L, N>(lanes, next);
                    let first = staged.add(band * self.band + tap * across.dilation * channels);
                    for (pixel, sums) in sums.iter_mut().enumerate() {
                        let inputs =
                            read_all::<L, N>(lanes, first.add(pixel * across.stride * channels));
                        for at in 0..N {
                            sums[at] = lanes.dot(sums[at], [inputs[at]; 2], [weights[at]; 2]);
                        }
                    }
                    next = next.add(N * L::LANES);
                }
            }
            store.tile(lanes, sums, [panel.first_feature, panel.features, PIXELS], to);
        }
        PIXELS
    }
}
