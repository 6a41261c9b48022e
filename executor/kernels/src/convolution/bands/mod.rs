//! A depthwise convolution and its neighbours in one pass, so that the images between them never leave
//! a thread's own cache: a large image a band of lines at a time, and a small one a slice of channels.

mod cut;
mod task;
#[cfg(test)]
mod tests;

use std::ops::Range;

use bytemuck::cast_slice_mut;
use smallvec::SmallVec;

use self::cut::{Cut, HELD, held_lines};
use self::task::{Call, Calls};
use super::depthwise::Depthwise;
use super::direct::{Direct, Sliced};
use super::{Direction, Geometry};
use crate::finish::Target;
use crate::matrix::{Multiplier, Precision, Setting, share};
use crate::pool::SharedMut;
use crate::simd::{Simd, dispatch};
use crate::tiles::{Block, Region};
use crate::{Axis, Finish, Isa, Pool, Residual};

const MOST_STAGES: usize = 3;

/// Forward convolutions of two-dimensional images, with packed filters. One is depthwise. The one
/// before it, if any, is in one group, and the one after it is also pointwise.
pub struct Bands {
    stages: Vec<Stage>,
    ends: Ends,
    cut: Cut,
    isa: Isa,
    threads: usize,
    batch: usize,
    input_len: usize,
}

/// What a squeeze-and-excite block does to the images around its small layers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ends {
    /// The first stage is depthwise, with a filter for each image, which is not packed.
    pub is_gated: bool,
    /// The last stage is depthwise, and each channel of each of its images is also added up.
    pub is_pooled: bool,
}

struct Stage {
    kernel: Kernel,
    down: Axis,
    width: usize,
    features: usize,
    /// The elements between the pixels of its output, and the most of its lines that a thread holds.
    stride: usize,
    held_lines: usize,
}

enum Kernel {
    Direct(Direct),
    Depthwise(Depthwise),
}

impl Stage {
    fn line_len(&self) -> usize {
        self.width * self.stride
    }

    fn held_len(&self) -> usize {
        (self.held_lines * self.line_len()).next_multiple_of(16)
    }

    /// The input lines that some output lines of one image need. Lines count through the whole batch.
    fn sources(&self, image: usize, lines: &Range<usize>) -> Range<usize> {
        let Axis { input, output, size, stride, dilation, before } = self.down;
        if lines.is_empty() {
            return 0..0;
        }
        let [first, last] =
            [lines.start, lines.end - 1].map(|line| (line - image * output) * stride);
        let line = |padded: usize| image * input + padded.saturating_sub(before).min(input);
        line(first)..line(last + (size - 1) * dilation + 1)
    }
}

impl Bands {
    /// Whether a depthwise result with so many pixels is cut into slices. Each weight is then read
    /// once for an image, and otherwise once for each band.
    pub fn is_small(pixels: usize) -> bool {
        pixels <= 400
    }

    pub fn new(setting: Setting, geometries: &[Geometry], ends: Ends) -> Bands {
        let middle = Bands::check(geometries, ends);
        assert!(setting.precision == Precision::F32);
        let cut = Cut::new(setting, geometries, &geometries[middle]);
        let Setting { isa, threads, .. } = setting;
        let setting = Setting { threads: 1, is_packed: true, ..setting };
        let height = geometries[middle].window.axes[0].output;
        let held = held_lines(geometries, height.div_ceil(cut.bands_per_image));
        let widest = cut.widest_slice();
        let stage = |(index, geometry): (usize, &Geometry)| {
            let sliced = if index < middle { Sliced::Features } else { Sliced::Channels };
            let kernel = match index == middle {
                true => Kernel::Depthwise(Depthwise::new(setting, geometry.clone())),
                false => {
                    Kernel::Direct(Direct::sliced(setting, geometry, sliced, &cut.slices, widest))
                }
            };
            let (axes, features) = (&geometry.window.axes, geometry.features);
            let stride = if index + 1 < geometries.len() { widest } else { features };
            let held_lines = held[index];
            Stage { kernel, down: axes[0], width: axes[1].output, features, stride, held_lines }
        };
        let stages = geometries.iter().enumerate().map(stage).collect();
        let Geometry { ref window, channels, .. } = geometries[0];
        let (batch, input_len) = (window.batch, window.input_pixels() * channels);
        Bands { stages, ends, cut, isa, threads, batch, input_len }
    }

    /// Panics unless the stages make a chain. Gives the position of the depthwise one.
    fn check(geometries: &[Geometry], ends: Ends) -> usize {
        let middle = geometries.iter().position(Geometry::is_depthwise).expect("a depthwise stage");
        assert!(middle <= 1 && geometries.len() <= middle + 2);
        assert!(!ends.is_gated || middle == 0);
        assert!(!ends.is_pooled || middle + 1 == geometries.len());
        for (index, Geometry { direction, window, groups, .. }) in geometries.iter().enumerate() {
            let is_point = |axis: &Axis| {
                (axis.size, axis.stride, axis.before, axis.output) == (1, 1, 0, axis.input)
            };
            assert!(*direction == Direction::Forward && window.axes.len() == 2);
            assert!(index == middle || *groups == 1);
            assert!(index <= middle || window.axes.iter().all(is_point));
        }
        for pair in geometries.windows(2) {
            let (first, second) = (&pair[0].window, &pair[1].window);
            assert_eq!(
                [first.batch, first.axes[0].output, first.axes[1].output, pair[0].features],
                [second.batch, second.axes[0].input, second.axes[1].input, pair[1].channels]
            );
        }
        middle
    }

    /// What packs a stage's filter.
    pub fn stage(&self, index: usize) -> &dyn Multiplier {
        match &self.stages[index].kernel {
            Kernel::Direct(kernel) => kernel,
            Kernel::Depthwise(kernel) => kernel,
        }
    }

    fn last(&self) -> &Stage {
        &self.stages[self.stages.len() - 1]
    }

    fn output_len(&self) -> usize {
        self.batch * self.last().down.output * self.last().line_len()
    }

    fn padded_len(&self) -> usize {
        match &self.stages[0].kernel {
            Kernel::Direct(kernel) => kernel.padded_len(),
            Kernel::Depthwise(_) => 0,
        }
    }

    /// Whether each group has only a part of the last stage's depth.
    fn has_partial_outputs(&self) -> bool {
        self.cut.groups > 1 && matches!(self.last().kernel, Kernel::Direct(_))
    }

    /// The elements of each group's partial output, or of each band's sums as `f64`.
    fn partial_len(&self) -> usize {
        let sums = if self.ends.is_pooled { 2 * self.last().features } else { 0 };
        if self.has_partial_outputs() { self.output_len() } else { sums }.next_multiple_of(16)
    }

    fn partials_len(&self) -> usize {
        let bands = self.batch * self.cut.bands_per_image;
        self.partial_len().saturating_mul(if self.ends.is_pooled { bands } else { self.cut.groups })
    }

    /// It is rounded, so that from op to op a thread finds its scratch memory in its own cache.
    fn thread_scratch_len(&self) -> usize {
        let own = |stage: &Stage| match &stage.kernel {
            Kernel::Direct(kernel) => kernel.product_scratch_len(),
            Kernel::Depthwise(_) => 0,
        };
        let len: usize = self.stages.iter().map(|stage| stage.held_len() + own(stage)).sum();
        len.next_multiple_of(if self.threads > 1 { HELD + 16 * MOST_STAGES } else { 16 })
    }

    pub fn scratch_len(&self) -> usize {
        let shared = self.padded_len().saturating_add(self.partials_len());
        shared.saturating_add(self.threads * self.thread_scratch_len())
    }

    /// Each stage has its filter and its finish. Only the last may have a residual. `sums` is
    /// `[batch, channels]` if the chain is pooled.
    pub fn run(
        &self,
        pool: &Pool,
        input: &[f32],
        stages: &[(&[u8], Finish)],
        [output, sums]: [&mut [f32]; 2],
        scratch: &mut [f32],
    ) {
        let (scratch, shared) = scratch.split_at_mut(pool.threads() * self.thread_scratch_len());
        let (partials, padded) = shared.split_at_mut(self.partials_len());
        let input = match &self.stages[0].kernel {
            Kernel::Direct(kernel) => kernel.pad(pool, &input[..self.input_len], padded),
            Kernel::Depthwise(_) => &input[..self.input_len],
        };
        assert_eq!(stages.len(), self.stages.len());
        let mut calls = SmallVec::new();
        for (index, (stage, (filter, finish))) in self.stages.iter().zip(stages).enumerate() {
            let is_last = index + 1 == stages.len();
            assert!(is_last || matches!(finish.residual, Residual::None));
            let filters = if index == 0 && self.ends.is_gated { self.batch } else { 1 };
            let filter = &bytemuck::cast_slice(filter)[..filters * self.stage(index).packed_len()];
            let output = &mut output[..if is_last { self.output_len() } else { 0 }];
            let target = finish.target(output, stage.features);
            calls.push(Call { filter, tail: finish.tail, target });
        }
        let calls = &Calls { input, stages: calls, partials: SharedMut(partials.as_mut_ptr()) };
        let tasks = self.batch * self.cut.bands_per_image * self.cut.groups;
        // SAFETY: the input, the filters and the outputs have been checked, and each task runs once.
        pool.run_with_notes(tasks, scratch, |task, scratch, held| unsafe {
            self.run_task(task, calls, scratch, held)
        });
        if self.has_partial_outputs() {
            self.add_outputs(pool, partials, &calls.stages[stages.len() - 1]);
        }
        if self.ends.is_pooled {
            self.add_sums(cast_slice_mut(partials), sums);
        }
    }

    /// `last` is the call that was checked for the last stage.
    fn add_outputs(&self, pool: &Pool, partials: &[f32], last: &Call) {
        let (columns, apart) = (self.last().features, self.partial_len());
        let pixels = self.output_len() / columns;
        let tasks = pool.threads().min(pixels);
        pool.run(tasks, |task, _| {
            let rows = share(pixels, tasks, task);
            let (first_row, start) = (rows.start, rows.start * columns);
            let target = last.target.at(start as isize, 0);
            let region = Region { first_row, rows: rows.len(), first_column: 0, columns };
            // SAFETY: each task has rows of the output to itself.
            unsafe {
                dispatch!(self.isa, simd => add_parts(simd, &partials[start..], apart, region, target));
                last.tail.inspect(|tail| tail(Block::from_raw(target.output, region, columns)));
            }
        });
    }

    fn add_sums(&self, partials: &mut [f64], sums: &mut [f32]) {
        let (channels, apart) = (self.last().features, self.partial_len() / 2);
        let images = partials.chunks_exact_mut(apart * self.cut.bands_per_image);
        for (sums, bands) in sums[..self.batch * channels].chunks_exact_mut(channels).zip(images) {
            let (totals, others) = bands.split_at_mut(apart);
            for band in others.chunks_exact(apart) {
                totals[..channels].iter_mut().zip(band).for_each(|(total, sum)| *total += sum);
            }
            sums.iter_mut().zip(totals).for_each(|(sum, total)| *sum = *total as f32);
        }
    }
}

/// Finishes the sum of the matrices that start `apart` in `parts`.
///
/// # Safety
/// The target must start at the region, and nothing else may use that meanwhile.
#[inline(always)]
unsafe fn add_parts<S: Simd>(simd: S, parts: &[f32], apart: usize, region: Region, target: Target) {
    for row in (0..region.rows).map(|row| row * region.columns) {
        for column in (0..region.columns).step_by(S::LANES) {
            let (at, count) = (row + column, S::LANES.min(region.columns - column));
            let (mut sum, mut first) = (simd.splat(0.0), at);
            while first < parts.len() {
                sum = sum + simd.load_partial(&parts[first..][..count]);
                first += apart;
            }
            // SAFETY: a vector of the region.
            unsafe { target.at(at as isize, column).store(simd, [sum], 1, 0, count) };
        }
    }
}
