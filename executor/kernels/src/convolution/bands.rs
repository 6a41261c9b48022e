//! Several convolutions in one pass, a band of image lines at a time, so that the images between them
//! never leave the cache.

use std::ops::Range;

use smallvec::SmallVec;

use super::depthwise::Depthwise;
use super::direct::Direct;
use super::{Direction, Geometry};
use crate::finish::Target;
use crate::matrix::{Multiplier, Precision, Setting, share};
use crate::{Axis, Finish, Pool, Residual};

/// The elements of the images between the stages that one thread holds.
const HELD: usize = 112 << 10;

const MOST_STAGES: usize = 3;

/// A chain of forward convolutions of two-dimensional images, with packed filters. Each stage but the
/// first is depthwise, or pointwise in one group.
pub struct Bands {
    stages: Vec<Stage>,
    threads: usize,
    batch: usize,
    input_len: usize,
    bands_per_image: usize,
}

struct Stage {
    kernel: Kernel,
    down: Axis,
    width: usize,
    features: usize,
    /// The most lines of its output that one band needs. The last stage holds none.
    held_lines: usize,
}

enum Kernel {
    Direct(Direct),
    Depthwise(Depthwise),
}

impl Stage {
    fn line_len(&self) -> usize {
        self.width * self.features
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
    pub fn new(setting: Setting, geometries: Vec<Geometry>) -> Bands {
        let (threads, setting) =
            (setting.threads, Setting { threads: 1, is_packed: true, ..setting });
        let (batch, input_len) = (
            geometries[0].window.batch,
            geometries[0].window.input_pixels() * geometries[0].channels,
        );
        assert!(geometries.len() <= MOST_STAGES && setting.precision == Precision::F32);
        let mut stages = Vec::<Stage>::new();
        for geometry in geometries {
            let &[down, across] = &geometry.window.axes[..] else {
                panic!("an image has two axes")
            };
            assert!(geometry.direction == Direction::Forward && geometry.window.batch == batch);
            assert!(geometry.is_depthwise() || geometry.groups == 1);
            if let Some(previous) = stages.last() {
                let is_point = |axis: Axis| {
                    (axis.size, axis.stride, axis.before, axis.output) == (1, 1, 0, axis.input)
                };
                assert!(geometry.is_depthwise() || (is_point(down) && is_point(across)));
                assert_eq!(
                    [previous.down.output, previous.width, previous.features],
                    [down.input, across.input, geometry.channels]
                );
            }
            let features = geometry.features;
            let kernel = match geometry.is_depthwise() {
                true => Kernel::Depthwise(Depthwise::new(setting, geometry)),
                false => Kernel::Direct(Direct::new(setting, &geometry)),
            };
            stages.push(Stage { kernel, down, width: across.output, features, held_lines: 0 });
        }
        let height = stages[stages.len() - 1].down.output;
        let mut bands = Bands { stages, threads, batch, input_len, bands_per_image: 1 };
        let tallest =
            (2..=height).take_while(|&lines| bands.hold_for(lines) <= HELD).last().unwrap_or(1);
        bands.bands_per_image = height.div_ceil(tallest).next_multiple_of(threads).min(height);
        bands.hold_for(height.div_ceil(bands.bands_per_image));
        bands
    }

    /// Makes room for bands of so many lines of the last stage, and gives how much that is.
    fn hold_for(&mut self, mut lines: usize) -> usize {
        for index in (1..self.stages.len()).rev() {
            let Axis { input, size, stride, dilation, .. } = self.stages[index].down;
            lines = input.min((lines - 1) * stride + (size - 1) * dilation + 1);
            self.stages[index - 1].held_lines = lines;
        }
        self.stages.iter().map(Stage::held_len).sum()
    }

    /// What packs a stage's filter.
    pub fn stage(&self, index: usize) -> &dyn Multiplier {
        match &self.stages[index].kernel {
            Kernel::Direct(kernel) => kernel,
            Kernel::Depthwise(kernel) => kernel,
        }
    }

    fn padded_len(&self) -> usize {
        match &self.stages[0].kernel {
            Kernel::Direct(kernel) => kernel.padded_len(),
            Kernel::Depthwise(_) => 0,
        }
    }

    fn thread_scratch_len(&self) -> usize {
        let own = |stage: &Stage| match &stage.kernel {
            Kernel::Direct(kernel) => kernel.product_scratch_len(),
            Kernel::Depthwise(_) => 0,
        };
        self.stages.iter().map(|stage| stage.held_len() + own(stage)).sum()
    }

    pub fn scratch_len(&self) -> usize {
        self.padded_len().saturating_add(self.threads * self.thread_scratch_len())
    }

    /// Each stage has its packed filter and its finish. Only the last may have a residual.
    pub fn run(
        &self,
        pool: &Pool,
        input: &[f32],
        stages: &[(&[u8], Finish)],
        output: &mut [f32],
        scratch: &mut [f32],
    ) {
        let (padded, scratch) = scratch.split_at_mut(self.padded_len());
        let input = match &self.stages[0].kernel {
            Kernel::Direct(kernel) => kernel.pad(pool, &input[..self.input_len], padded),
            Kernel::Depthwise(_) => &input[..self.input_len],
        };
        assert_eq!(stages.len(), self.stages.len());
        let mut calls = SmallVec::<[Call; MOST_STAGES]>::new();
        for (index, (stage, (filter, finish))) in self.stages.iter().zip(stages).enumerate() {
            let is_last = index + 1 == stages.len();
            assert!(is_last || matches!(finish.residual, Residual::None));
            let len = if is_last { self.batch * stage.down.output * stage.line_len() } else { 0 };
            let filter = &bytemuck::cast_slice(filter)[..self.stage(index).packed_len()];
            calls.push(Call {
                filter,
                finish,
                target: finish.target(&mut output[..len], stage.features),
            });
        }
        let scratch = &mut scratch[..self.thread_scratch_len() * pool.threads()];
        // SAFETY: the input, the filters and the output have been checked, and each band runs once.
        pool.run_with_notes(
            self.batch * self.bands_per_image,
            scratch,
            |band, scratch, held| unsafe { self.run_band(band, input, &calls, scratch, held) },
        );
    }

    /// # Safety
    /// The calls must fit the stages, and nothing else may use this band of the output.
    unsafe fn run_band(
        &self,
        band: usize,
        input: &[f32],
        calls: &[Call],
        mut scratch: &mut [f32],
        held: &mut HeldLines,
    ) {
        let count = self.stages.len();
        let (image, height) = (band / self.bands_per_image, self.stages[count - 1].down.output);
        let lines = share(height, self.bands_per_image, band % self.bands_per_image);
        let (previous, mut fresh) = (held.clone(), held.clone());
        fresh[count - 1] = image * height + lines.start..image * height + lines.end;
        for index in (0..count - 1).rev() {
            let Range { start, end } = self.stages[index + 1].sources(image, &fresh[index + 1]);
            let is_kept = previous[index].contains(&start);
            held[index] = start..end;
            fresh[index] = if is_kept { previous[index].end.min(end) } else { start }..end;
        }
        let mut source = input.as_ptr();
        for (index, (stage, call)) in self.stages.iter().zip(calls).enumerate() {
            let (buffer, mut target, len);
            ((buffer, scratch), target, len) =
                (scratch.split_at_mut(stage.held_len()), call.target, stage.line_len());
            if index + 1 < count {
                assert!(held[index].len() <= stage.held_lines);
                let kept = fresh[index].start - held[index].start;
                if kept > 0 {
                    let first = held[index].start - previous[index].start;
                    buffer.copy_within(first * len..(first + kept) * len, 0);
                }
                // Where the whole image would start, for the held lines to fall into the buffer.
                target.output = buffer.as_mut_ptr().wrapping_sub(held[index].start * len);
            }
            let (lines, tail) = (fresh[index].clone(), call.finish.tail);
            // SAFETY: the source holds the lines that these need, and the target has room for them.
            unsafe {
                match &stage.kernel {
                    Kernel::Direct(kernel) => {
                        let pixels = lines.start * stage.width..lines.end * stage.width;
                        kernel.run_pixels(pixels, source, call.filter, target, tail, scratch);
                    }
                    Kernel::Depthwise(kernel) => {
                        kernel.run_lines(lines, source, call.filter, &target, tail)
                    }
                }
            }
            source = target.output;
        }
    }
}

/// The lines of each stage that a thread's scratch memory holds from its last band.
type HeldLines = [Range<usize>; MOST_STAGES];

/// What one call gives a stage.
struct Call<'a> {
    filter: &'a [f32],
    finish: &'a Finish<'a>,
    target: Target,
}
