//! Convolutions of each channel with a filter of its own, and their input gradients.

use std::ops::Range;

use bytemuck::cast_slice;
use smallvec::SmallVec;

use super::line::{Contribution, Line, sum_line};
use super::sweep::Sweep;
use super::{Direction, Geometry};
use crate::finish::Target;
use crate::matrix::{LEAST_OWN_ROWS, Multiplier, Operands, Setting, share};
use crate::simd::{Simd, with_token};
use crate::tiles::{Block, Region};
use crate::{Axis, Finish, Isa, Pool, Window};

/// A sweep should be so long. Its lines are still in cache when a tail gets them.
const SWEPT_LINES: usize = 7;

/// Without one, a tail gets about so many elements, from the first-level cache.
const FOR_TAIL: usize = 2 << 10;

pub(super) struct Depthwise {
    isa: Isa,
    channels: usize,
    is_forward: bool,
    /// All axes but the last, whose pixels are the lines of the whole.
    outer: Window,
    across: Axis,
    sweep: Option<Sweep>,
}

/// Where the first channel of the first pixel would lie, and the elements from pixel to pixel.
#[derive(Clone, Copy)]
pub(super) struct Images {
    pub source: *const f32,
    pub source_stride: usize,
    pub target: Target,
    pub target_stride: usize,
}

// SAFETY: the pointers give access only through `unsafe` code, which keeps the tasks' parts apart.
unsafe impl Sync for Images {}

/// Splits the last axis from a window.
pub(super) fn split_lines(mut window: Window) -> (Window, Axis) {
    let single = Axis { input: 1, output: 1, size: 1, stride: 1, dilation: 1, before: 0 };
    let across = window.axes.pop().unwrap_or(single);
    (window, across)
}

impl Depthwise {
    pub fn new(setting: Setting, geometry: Geometry) -> Depthwise {
        let (isa, sweep) = (setting.isa, Sweep::new(setting.isa, &geometry));
        let (outer, across) = split_lines(geometry.window);
        let is_forward = geometry.direction == Direction::Forward;
        Depthwise { isa, channels: geometry.channels, is_forward, outer, across, sweep }
    }

    /// The lines and their width, of the source and of the result.
    fn extents(&self) -> [(usize, usize); 2] {
        let input = (self.outer.input_pixels(), self.across.input);
        let output = (self.outer.output_pixels(), self.across.output);
        if self.is_forward { [input, output] } else { [output, input] }
    }

    fn sweep_for(&self, target: &Target) -> Option<&Sweep> {
        self.sweep.as_ref().filter(|_| Sweep::can_finish(target))
    }

    /// Computes some lines and channels of the result, and gives them to `tail`. A part has all the
    /// channels, or at least a vector of them.
    ///
    /// # Safety
    /// The filter must be whole, and the source and the target hold what this part reads and writes.
    /// Nothing else may use that of the target.
    pub unsafe fn run_part(
        &self,
        [lines, channels]: [Range<usize>; 2],
        images: &Images,
        filter: &[f32],
        mut tail: Option<&mut dyn FnMut(Block)>,
    ) {
        let (width, sweep) = (self.extents()[1].1, self.sweep_for(&images.target));
        let together = match (&tail, sweep) {
            (None, _) => lines.len(),
            (Some(_), Some(_)) => SWEPT_LINES,
            (Some(_), None) => FOR_TAIL / (width * channels.len()),
        };
        for first in lines.clone().step_by(together.max(1)) {
            let lines = first..lines.end.min(first + together.max(1));
            let (first_row, rows) = (first * width, lines.len() * width);
            let part = [lines, channels.clone()];
            // SAFETY: the caller vouches for the part.
            unsafe {
                match sweep {
                    Some(sweep) => sweep.run(part, images, filter),
                    None => {
                        with_token!(self.isa, simd => self.sum_lines(simd, part, images, filter))
                    }
                }
            }
            if let Some(tail) = &mut tail {
                let (first_column, stride) = (channels.start, images.target_stride);
                let region = Region { first_row, rows, first_column, columns: channels.len() };
                let start = images.target.output.wrapping_add(first_row * stride + first_column);
                // SAFETY: the lines that were just computed.
                tail(unsafe { Block::from_raw(start, region, stride) });
            }
        }
    }

    unsafe fn sum_lines<S: Simd>(
        &self,
        simd: S,
        [lines, part]: [Range<usize>; 2],
        images: &Images,
        filter: &[f32],
    ) {
        let (Depthwise { channels, across, .. }, [(_, source_width), (_, width)]) =
            (self, self.extents());
        let Images { source, source_stride, target, target_stride } = *images;
        let Axis { size, stride, dilation, before, .. } = *across;
        let (kernel, together): (unsafe fn(S, &Line), _) = match (size, stride) {
            _ if !self.is_forward || dilation > 1 => (sum_line::<S, 1, 1>, 1),
            (3, 1) => (sum_line::<S, 3, 1>, 3),
            (3, 2) => (sum_line::<S, 3, 2>, 3),
            (5, 1) => (sum_line::<S, 5, 1>, 5),
            (5, 2) => (sum_line::<S, 5, 2>, 5),
            (7, 1) => (sum_line::<S, 7, 1>, 7),
            _ => (sum_line::<S, 1, 1>, 1),
        };
        // The input pixels that the same taps reach are a stride apart.
        let (phases, source_step) = if self.is_forward { (1, stride) } else { (stride, 1) };
        let mut contributions = SmallVec::<[Contribution; 64]>::new();
        for line in lines {
            for phase in 0..phases.min(width) {
                contributions.clear();
                let mut add = |outer_tap: usize, source_line: usize| {
                    let line = source.wrapping_add(source_line * source_width * source_stride);
                    for tap in (0..size).step_by(together) {
                        let weights = filter[(outer_tap * size + tap) * channels..].as_ptr();
                        let offset = (tap * dilation) as isize - before as isize;
                        let (distance, stride) = (phase as isize - offset, stride as isize);
                        if self.is_forward {
                            contributions.push(Contribution { line, weights, first: offset });
                        } else if distance % stride == 0 {
                            contributions.push(Contribution {
                                line,
                                weights,
                                first: distance / stride,
                            });
                        }
                    }
                };
                match self.is_forward {
                    true => self.outer.for_each_tap(line, &mut add),
                    false => self.outer.for_each_window_over(line, &mut add),
                }
                let line = Line {
                    contributions: &contributions,
                    source_width,
                    source_step,
                    source_stride,
                    filter_stride: *channels,
                    channels: part.clone(),
                    pixels: (width - phase).div_ceil(phases),
                    target: target.at(((line * width + phase) * target_stride) as isize, 0),
                    target_stride: phases * target_stride,
                };
                // SAFETY: whole lines of the source and of the filter, and pixels of the caller's lines.
                unsafe { kernel(simd, &line) };
            }
        }
    }
}

impl Multiplier for Depthwise {
    fn packed_len(&self) -> usize {
        self.outer.taps() * self.across.size * self.channels
    }

    fn pack(&self, _: &Pool, right: &[u8], scale: Option<&[f32]>, packed: &mut [f32]) {
        let right = cast_slice::<u8, f32>(right);
        for (index, (packed, weight)) in packed.iter_mut().zip(right).enumerate() {
            *packed = weight * scale.map_or(1.0, |scale| scale[index % self.channels]);
        }
    }

    fn scratch_len(&self) -> usize {
        0
    }

    fn run(&self, pool: &Pool, operands: Operands, finish: &Finish) {
        let ([(source_lines, source_width), (lines, width)], columns) =
            (self.extents(), self.channels);
        let source = &operands.left[..source_lines * source_width * columns];
        let filter = &cast_slice::<u8, f32>(operands.right)[..self.packed_len()];
        let target = finish.target(&mut operands.output[..lines * width * columns], columns);
        let images = &Images {
            source: source.as_ptr(),
            source_stride: columns,
            target,
            target_stride: columns,
        };
        let mut tasks = pool.tasks_for(2 * lines * width * columns).min(lines);
        let (lanes, threads) = (self.isa.lanes(), tasks.min(pool.threads()));
        // A small image is cut by channels, as the product before it was.
        let by_channels = lines * width < LEAST_OWN_ROWS * threads && columns >= lanes * threads;
        if by_channels {
            tasks = threads;
        } else if self.sweep_for(&target).is_some() {
            tasks = tasks.min((lines / SWEPT_LINES).next_multiple_of(threads).max(threads));
        }
        pool.run(tasks, |task, _| {
            let part = if by_channels {
                let vectors = share(columns / lanes, tasks, task);
                let end = if task + 1 == tasks { columns } else { vectors.end * lanes };
                [0..lines, vectors.start * lanes..end]
            } else {
                [share(lines, tasks, task), 0..columns]
            };
            let mut tail = finish.tail;
            // SAFETY: the slices have just been checked, and each task has its own part.
            unsafe { self.run_part(part, images, filter, tail.as_mut().map(|tail| tail as _)) }
        });
    }
}
