//! One task of a chain: its band through all the stages, slice after slice.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use smallvec::SmallVec;

use super::{Bands, Kernel, MOST_STAGES};
use crate::convolution::depthwise::Images;
use crate::finish::{Tail, Target};
use crate::matrix::share;
use crate::pool::SharedMut;
use crate::tiles::Block;

/// The memory of one call.
pub(super) struct Calls<'a> {
    pub input: &'a [f32],
    pub stages: SmallVec<[Call<'a>; MOST_STAGES]>,
    pub partials: SharedMut<f32>,
}

/// What one call gives a stage.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub filter: &'a [f32],
    pub tail: Option<Tail<'a>>,
    pub target: Target,
}

/// Some lines of each stage, counted through the whole batch.
type Lines = [Range<usize>; MOST_STAGES];

impl Bands {
    /// `held` are the lines that the scratch memory has from the thread's last task.
    ///
    /// # Safety
    /// The calls must fit the stages, and nothing else may use this task's part of their outputs.
    pub(super) unsafe fn run_task(
        &self,
        task: usize,
        calls: &Calls,
        scratch: &mut [f32],
        held: &mut Lines,
    ) {
        let (cut, count) = (&self.cut, self.stages.len());
        let (band, group) = (task / cut.groups, task % cut.groups);
        let (image, height) = (band / cut.bands_per_image, self.last().down.output);
        let lines = share(height, cut.bands_per_image, band % cut.bands_per_image);
        let previous = if cut.slices.len() == 1 { held.clone() } else { Lines::default() };
        let mut fresh = Lines::default();
        fresh[count - 1] = image * height + lines.start..image * height + lines.end;
        for index in (0..count - 1).rev() {
            let Range { start, end } = self.stages[index + 1].sources(image, &fresh[index + 1]);
            let is_kept = previous[index].contains(&start);
            held[index] = start..end;
            fresh[index] = if is_kept { previous[index].end.min(end) } else { start }..end;
        }
        let slices = share(cut.slices.len(), cut.groups, group);
        for slice in slices.clone() {
            let channels = cut.slices[slice].clone();
            let (mut source, mut source_stride) = (calls.input.as_ptr(), self.stages[0].features);
            let mut scratch = &mut *scratch;
            for (index, (stage, call)) in self.stages.iter().zip(&calls.stages).enumerate() {
                let (Call { mut filter, mut tail, mut target }, len) = (*call, stage.line_len());
                let buffer;
                (buffer, scratch) = scratch.split_at_mut(stage.held_len());
                if index + 1 < count {
                    assert!(held[index].len() <= stage.held_lines);
                    let kept = fresh[index].start - held[index].start;
                    if kept > 0 {
                        let first = held[index].start - previous[index].start;
                        buffer.copy_within(first * len..(first + kept) * len, 0);
                    }
                    // Where the whole image would start, for what is held to fall into the buffer.
                    let before = held[index].start * len + channels.start;
                    target.output = buffer.as_mut_ptr().wrapping_sub(before);
                }
                let lines = fresh[index].clone();
                match &stage.kernel {
                    Kernel::Direct(kernel) => {
                        if index > 0 {
                            if self.has_partial_outputs() {
                                let own = calls.partials.0.wrapping_add(group * self.partial_len());
                                (target, tail) = (Target::plain(own), None);
                            }
                            target = target.for_part(slice - slices.start, slices.len());
                            tail = tail.filter(|_| slice + 1 == slices.end);
                        }
                        let part = (slice, lines.start * stage.width..lines.end * stage.width);
                        // SAFETY: the source holds the lines that these need, and the target has room.
                        unsafe { kernel.run_pixels(part, source, filter, target, tail, scratch) };
                    }
                    Kernel::Depthwise(kernel) => {
                        if self.ends.is_gated {
                            filter = &filter[image * (filter.len() / self.batch)..];
                        }
                        let mut sums: &mut [f64] = &mut [];
                        if self.ends.is_pooled {
                            let first = band * self.partial_len() + 2 * channels.start;
                            // SAFETY: no other task has this band of this slice.
                            sums = cast_slice_mut(unsafe {
                                calls.partials.slice(first, 2 * channels.len())
                            });
                            sums.fill(0.0);
                        }
                        let mut finish = |mut block: Block| {
                            tail.inspect(|tail| tail(block.reborrow()));
                            if !sums.is_empty() {
                                block.add_rows(self.isa, sums);
                            }
                        };
                        let finish =
                            (tail.is_some() || self.ends.is_pooled).then_some(&mut finish as _);
                        let images =
                            Images { source, source_stride, target, target_stride: stage.stride };
                        // SAFETY: as above.
                        unsafe {
                            kernel.run_part([lines, channels.clone()], &images, filter, finish)
                        };
                    }
                }
                (source, source_stride) = (target.output, stage.stride);
            }
        }
    }
}
