//! How a chain of convolutions is cut into parts that stay in cache, and shared among threads.

use std::ops::Range;

use super::Bands;
use crate::convolution::Geometry;
use crate::matrix::{Setting, share};

/// The elements of the images between the stages that one thread holds of a band.
pub(super) const HELD: usize = 112 << 10;

/// The same of a slice, for each lane of a vector. Its weights pass through the cache as well.
const HELD_OF_SLICE: usize = 5 << 10;

/// Slices start at cache lines, so that no two threads write the same.
const CHANNEL_UNIT: usize = 16;

/// A narrower slice is too little depth for the product after it.
const LEAST_SLICE: usize = 64;

/// A task is a band of lines of one image, for a group of slices of the depthwise channels.
#[derive(Debug)]
pub(super) struct Cut {
    pub bands_per_image: usize,
    pub groups: usize,
    /// Each group has as many.
    pub slices: Vec<Range<usize>>,
}

impl Cut {
    pub fn new(setting: Setting, geometries: &[Geometry], depthwise: &Geometry) -> Cut {
        let (threads, channels, batch) =
            (setting.threads, depthwise.channels, depthwise.window.batch);
        let height = depthwise.window.axes[0].output;
        let held_pixels = |lines: usize| -> usize {
            let widths = geometries.iter().map(|geometry| geometry.window.axes[1].output);
            held_lines(geometries, lines).into_iter().zip(widths).map(|(a, b)| a * b).sum()
        };
        if !Bands::is_small(depthwise.window.output_pixels() / batch) {
            let fits = |&lines: &usize| held_pixels(lines).saturating_mul(channels) <= HELD;
            let tallest = (2..=height).take_while(fits).last().unwrap_or(1);
            let bands_per_image = height.div_ceil(tallest).next_multiple_of(threads).min(height);
            return Cut { bands_per_image, groups: 1, slices: slices(channels, 1, 1) };
        }
        // Low bands would compute too many of each other's lines again, and each read all the weights.
        let is_even = |&tasks: &usize| tasks.is_multiple_of(threads) || tasks >= 4 * threads;
        let tasks = (1..threads).find(|&each| is_even(&(each * batch))).unwrap_or(threads);
        let most_slices = (channels / LEAST_SLICE).max(1);
        let groups = (1..=tasks.min(most_slices)).rfind(|&groups| tasks.is_multiple_of(groups));
        let groups = groups.unwrap_or(1);
        let bands_per_image = (tasks / groups).min(height);
        let held = held_pixels(height.div_ceil(bands_per_image)).saturating_mul(channels / groups);
        let each = match setting.isa.adds_beside_multiplying() {
            // Paired products gain more from many columns.
            true => 1,
            false => held.div_ceil(HELD_OF_SLICE * setting.isa.lanes()),
        };
        let slices = slices(channels, groups, each.clamp(1, most_slices / groups));
        Cut { bands_per_image, groups, slices }
    }

    pub fn widest_slice(&self) -> usize {
        self.slices.iter().map(Range::len).max().unwrap_or(0)
    }
}

/// The last slice also takes the channels that are no whole unit.
fn slices(channels: usize, groups: usize, each: usize) -> Vec<Range<usize>> {
    let start = |slice: usize| {
        let units = share(channels / CHANNEL_UNIT, groups, slice / each);
        (units.start + share(units.len(), each, slice % each).start) * CHANNEL_UNIT
    };
    let ends = (1..groups * each).map(start).chain([channels]);
    (0..).map(start).zip(ends).take(groups * each).map(|(start, end)| start..end).collect()
}

/// The most lines of each stage's output that so many lines of the last need. That holds none.
pub(super) fn held_lines(geometries: &[Geometry], mut lines: usize) -> Vec<usize> {
    let mut held = vec![0; geometries.len()];
    for index in (1..geometries.len()).rev() {
        let down = geometries[index].window.axes[0];
        lines = down.input.min((lines - 1) * down.stride + (down.size - 1) * down.dilation + 1);
        held[index - 1] = lines;
    }
    held
}
