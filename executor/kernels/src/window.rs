//! Which input pixels lie under a moving window.

use std::ops::Range;

use crate::extent::{InvalidShape, consistent, fits};

/// How a window moves along one spatial axis. `size`, `stride` and `dilation` are at least one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub input: usize,
    pub output: usize,
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    /// The padding in front of the input.
    pub before: usize,
}

impl Axis {
    /// A bound on the padded length of the input, and on that of the output's gradient.
    fn padded(&self) -> Option<usize> {
        let overhang = (self.size - 1).checked_mul(self.dilation)?;
        let starts = self.output.saturating_sub(1).checked_mul(self.stride)?.checked_add(1)?;
        starts.max(self.before.checked_add(self.input)?).checked_add(overhang)
    }

    /// The taps that meet the input, not its padding, at one position of the window.
    #[inline]
    pub(crate) fn taps(&self, position: usize) -> Range<usize> {
        let start = position * self.stride;
        let [first, end] = [self.before, self.before + self.input].map(|edge| {
            let distance = edge.saturating_sub(start);
            if self.dilation == 1 { distance } else { distance.div_ceil(self.dilation) }
                .min(self.size)
        });
        first..end
    }

    /// The positions of the window at which one tap meets the input.
    #[inline]
    pub(crate) fn positions(&self, tap: usize) -> Range<usize> {
        let [first, end] = [self.before, self.before + self.input].map(|edge| {
            edge.saturating_sub(tap * self.dilation).div_ceil(self.stride).min(self.output)
        });
        first..end
    }

    /// The input under one of [`Axis::taps`].
    #[inline]
    pub(crate) fn source(&self, position: usize, tap: usize) -> usize {
        position * self.stride + tap * self.dilation - self.before
    }
}

/// A window over any number of spatial axes. Pixels and taps are numbered in row-major order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    pub batch: usize,
    pub axes: Vec<Axis>,
}

impl Window {
    /// Checks that a convolution's padded images and its filter can be indexed without overflow.
    pub(crate) fn check_convolution(
        &self,
        [channels, features, groups]: [usize; 3],
    ) -> Result<(), InvalidShape> {
        consistent(
            groups > 0 && channels.is_multiple_of(groups) && features.is_multiple_of(groups),
        )?;
        for axis in &self.axes {
            consistent(axis.size.min(axis.stride).min(axis.dilation) > 0)?;
            fits([axis.stride.max(axis.dilation)])?;
        }
        let padded = self.axes.iter().map(|axis| axis.padded().unwrap_or(usize::MAX));
        fits(padded.chain([self.batch, channels.max(features).max(groups)]))?;
        fits(self.axes.iter().map(|axis| axis.size).chain([channels / groups, features]))
    }

    fn product(&self, first: usize, size: impl Fn(&Axis) -> usize) -> usize {
        self.axes.iter().map(size).fold(first, usize::saturating_mul)
    }

    /// The pixels of the input, in the whole batch.
    pub fn input_pixels(&self) -> usize {
        self.product(self.batch, |axis| axis.input)
    }

    /// The pixels of the output, in the whole batch.
    pub fn output_pixels(&self) -> usize {
        self.product(self.batch, |axis| axis.output)
    }

    pub fn taps(&self) -> usize {
        self.product(1, |axis| axis.size)
    }

    /// Calls `visit(tap, input pixel)`, in order, for the taps that meet the input at an output pixel.
    pub fn for_each_tap(&self, pixel: usize, visit: &mut dyn FnMut(usize, usize)) {
        for_each_tap(&self.axes, pixel, visit);
    }

    /// Calls `visit(tap, output pixel)` for each position of the window with a tap on an input pixel.
    pub(crate) fn for_each_window_over(&self, pixel: usize, visit: &mut dyn FnMut(usize, usize)) {
        for_each_window_over(&self.axes, pixel, visit);
    }
}

pub(crate) fn for_each_tap(axes: &[Axis], pixel: usize, visit: &mut dyn FnMut(usize, usize)) {
    let Some((axis, outer)) = axes.split_last() else { return visit(0, pixel) };
    let position = pixel % axis.output;
    let taps = axis.taps(position);
    for_each_tap(outer, pixel / axis.output, &mut |outer_tap, line| {
        for tap in taps.clone() {
            visit(outer_tap * axis.size + tap, line * axis.input + axis.source(position, tap));
        }
    });
}

fn for_each_window_over(axes: &[Axis], pixel: usize, visit: &mut dyn FnMut(usize, usize)) {
    let Some((axis, outer)) = axes.split_last() else { return visit(0, pixel) };
    let padded = pixel % axis.input + axis.before;
    for_each_window_over(outer, pixel / axis.input, &mut |outer_tap, line| {
        for tap in 0..axis.size.min(padded / axis.dilation + 1) {
            let start = padded - tap * axis.dilation;
            if start.is_multiple_of(axis.stride) && start / axis.stride < axis.output {
                visit(outer_tap * axis.size + tap, line * axis.output + start / axis.stride);
            }
        }
    });
}
