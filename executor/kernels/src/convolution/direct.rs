//! A convolution as products whose left matrix is a strided view of the padded image.

use std::ops::Range;

use super::padding::{Margins, Padding};
use super::{Direction, Geometry, row_major};
use crate::finish::{Tail, Target};
use crate::matrix::{Matrices, Multiplier, Operands, Pointers, Product, Setting, Walk, share};
use crate::{Axis, Finish, Pool};

pub(super) struct Direct {
    padding: Padding,
    /// One, except for slices and for the input gradient of a strided convolution.
    products: Vec<Product>,
    is_packed: bool,
}

/// Which side of a convolution is computed, or read, a slice at a time.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sliced {
    Features,
    /// Of a pointwise convolution.
    Channels,
}

impl Direct {
    pub fn new(setting: Setting, geometry: &Geometry) -> Direct {
        let (padding, products) = match geometry.direction {
            Direction::InputGradient => backward(geometry),
            Direction::Forward | Direction::FilterGradient => forward(geometry),
        };
        let plan = |matrices| Product::into_part(setting, matrices, geometry.width());
        Direct {
            padding,
            products: products.into_iter().map(plan).collect(),
            is_packed: setting.is_packed,
        }
    }

    /// A forward convolution of one group, for [`Direct::run_pixels`] alone. On the side that is
    /// sliced, pixels lie `stride` apart.
    pub fn sliced(
        setting: Setting,
        geometry: &Geometry,
        side: Sliced,
        slices: &[Range<usize>],
        stride: usize,
    ) -> Direct {
        let (padding, whole) = forward(geometry);
        let pixels = Walk::line(geometry.window.output_pixels(), stride);
        let plan = |slice: &Range<usize>| {
            let [mut left, mut filter, mut output] = whole[0].clone();
            let (image, weights) = match side {
                Sliced::Features => (&mut output, &mut filter.columns),
                Sliced::Channels => (&mut left, &mut filter.rows),
            };
            (image.start, image.rows) = (slice.start, pixels.clone());
            image.columns = Walk::line(slice.len(), 1);
            let step = weights.step() as usize;
            (*weights, filter.start) = (Walk::line(slice.len(), step), slice.start * step);
            Product::into_part(setting, [left, filter, output], geometry.features)
        };
        Direct { padding, products: slices.iter().map(plan).collect(), is_packed: true }
    }

    pub fn padded_len(&self) -> usize {
        self.padding.len.checked_next_multiple_of(16).unwrap_or(usize::MAX)
    }

    pub fn product_scratch_len(&self) -> usize {
        self.products.iter().map(Product::scratch_len).max().unwrap_or(0)
    }

    /// The image that the products read.
    pub fn pad<'a>(&self, pool: &Pool, image: &'a [f32], scratch: &'a mut [f32]) -> &'a [f32] {
        self.padding.apply(pool, image, scratch)
    }

    /// Computes some output pixels for one slice, on the calling thread.
    ///
    /// # Safety
    /// The filter must be packed, and the padded image and the target hold what these pixels read and
    /// write. Nothing else may use those of the target.
    pub unsafe fn run_pixels(
        &self,
        (slice, pixels): (usize, Range<usize>),
        image: *const f32,
        filter: &[f32],
        target: Target,
        tail: Option<Tail>,
        scratch: &mut [f32],
    ) {
        const MOST_PIXELS: usize = 400;
        let product = &self.products[slice];
        let filter = &filter[self.products[..slice].iter().map(Product::packed_len).sum()..];
        let pointers = Pointers { left: image, right: filter.as_ptr().cast(), target };
        let parts = pixels.len().div_ceil(product.most_rows().min(MOST_PIXELS));
        for rows in (0..parts).map(|part| share(pixels.len(), parts, part)) {
            let task = product.whole_rows(0, pixels.start + rows.start..pixels.start + rows.end);
            // SAFETY: the caller vouches for the pixels.
            unsafe {
                product.run_block(&pointers, &task, None, scratch);
                if let Some(tail) = tail {
                    product.hand_over(target.output, &task, tail);
                }
            }
        }
    }
}

/// `[pixels, taps and channels] x [taps and channels, features]`, or its gradient for the right side.
fn forward(geometry: &Geometry) -> (Padding, Vec<[Matrices; 3]>) {
    let Geometry { ref window, channels, features, groups, ref filter_strides, .. } = *geometry;
    let margins = |axis: &Axis| Margins {
        before: axis.before,
        inside: axis.input,
        reached: (axis.output - 1) * axis.stride + (axis.size - 1) * axis.dilation + 1,
    };
    let padding =
        Padding::new(window.batch, &window.axes.iter().map(margins).collect::<Vec<_>>(), channels);
    let (depth, columns, rank) = (channels / groups, features / groups, window.axes.len());
    let along = |pick: fn(&Axis) -> (usize, usize)| {
        let axes = window.axes.iter().map(pick).zip(&padding.strides[1..]);
        axes.map(|((size, step), stride)| (size, step.saturating_mul(*stride) as isize))
    };
    let images = [(window.batch, padding.strides[0] as isize)];
    let pixels = Walk::signed(images.into_iter().chain(along(|axis| (axis.output, axis.stride))));
    let taps = Walk::signed(along(|axis| (axis.size, axis.dilation)).chain([(depth, 1)]));

    let filter_shape: Vec<_> = window.axes.iter().map(|axis| axis.size).chain([depth]).collect();
    let filter = Matrices::new(
        Walk::line(groups, columns * filter_strides[rank + 1]),
        Walk::new(&filter_shape, filter_strides),
        Walk::line(columns, filter_strides[rank + 1]),
    );
    let output_rows = Walk::line(window.output_pixels(), features);
    let output = Matrices::new(Walk::line(groups, columns), output_rows, Walk::line(columns, 1));
    let matrices = match geometry.direction {
        Direction::Forward => {
            [Matrices::new(Walk::line(groups, depth), pixels, taps), filter, output]
        }
        _ => [Matrices::new(Walk::line(groups, depth), taps, pixels), output, filter],
    };
    (padding, vec![matrices])
}

/// The input positions along one axis that are equal modulo the stride, which the same taps reach.
#[derive(Clone, Copy)]
struct Phase {
    first: usize,
    positions: usize,
    /// The taps are `last_tap - i * tap_step`, and meet the outputs `position + source + i * source_step`.
    taps: usize,
    last_tap: usize,
    tap_step: usize,
    source: isize,
    source_step: usize,
}

impl Phase {
    fn new(axis: &Axis, first: usize) -> Phase {
        let distance = |tap: usize| (first + axis.before) as isize - (tap * axis.dilation) as isize;
        let mut meeting =
            (0..axis.size).rev().filter(|&tap| distance(tap) % axis.stride as isize == 0);
        let (last, previous) = (meeting.next(), meeting.next());
        let tap_step = last.zip(previous).map_or(axis.size, |(last, previous)| last - previous);
        Phase {
            first,
            positions: (axis.input - first).div_ceil(axis.stride),
            taps: last.map_or(0, |last| last / tap_step + 1),
            last_tap: last.unwrap_or(0),
            tap_step,
            source: last.map_or(0, distance) / axis.stride as isize,
            source_step: tap_step * axis.dilation / axis.stride,
        }
    }
}

/// Each combination of phases is a forward convolution of stride one, with part of the mirrored filter.
fn backward(geometry: &Geometry) -> (Padding, Vec<[Matrices; 3]>) {
    let Geometry { ref window, channels, features, groups, ref filter_strides, .. } = *geometry;
    let margins = |axis: &Axis| {
        let before = ((axis.size - 1) * axis.dilation).saturating_sub(axis.before) / axis.stride;
        Margins {
            before,
            inside: axis.output,
            reached: before + (axis.input - 1 + axis.before) / axis.stride + 1,
        }
    };
    let margins: Vec<_> = window.axes.iter().map(margins).collect();
    let padding = Padding::new(window.batch, &margins, features);
    let (columns, depth, rank) = (channels / groups, features / groups, window.axes.len());
    let input_shape = [window.batch].into_iter().chain(window.axes.iter().map(|axis| axis.input));
    let input_strides = row_major(&input_shape.chain([channels]).collect::<Vec<_>>());

    let mut combinations = vec![Vec::new()];
    for axis in &window.axes {
        let phases: Vec<_> =
            (0..axis.stride.min(axis.input)).map(|first| Phase::new(axis, first)).collect();
        let extended = |outer: &Vec<Phase>| {
            phases.iter().map(|&phase| [&outer[..], &[phase]].concat()).collect::<Vec<_>>()
        };
        combinations = combinations.iter().flat_map(extended).collect();
    }
    let matrices = |phases: &Vec<Phase>| {
        let walk = |outer: Option<(usize, usize)>,
                    each: &dyn Fn(usize, &Phase) -> (usize, isize),
                    inner: Option<(usize, usize)>| {
            let signed = |(size, stride): (usize, usize)| (size, stride as isize);
            let spatial = phases.iter().enumerate().map(|(axis, phase)| each(axis, phase));
            Walk::signed(outer.map(signed).into_iter().chain(spatial).chain(inner.map(signed)))
        };
        let start = |each: &dyn Fn(usize, &Phase) -> usize| {
            phases.iter().enumerate().map(|(axis, phase)| each(axis, phase)).sum()
        };
        let gradient_stride = |axis: usize| padding.strides[axis + 1];
        let gradient = Matrices {
            start: start(&|axis, phase| {
                margins[axis].before.saturating_add_signed(phase.source) * gradient_stride(axis)
            }),
            batch: Walk::line(groups, depth),
            rows: walk(
                Some((window.batch, padding.strides[0])),
                &|axis, phase| (phase.positions, gradient_stride(axis) as isize),
                None,
            ),
            columns: walk(
                None,
                &|axis, phase| (phase.taps, (phase.source_step * gradient_stride(axis)) as isize),
                Some((depth, 1)),
            ),
        };
        let filter = Matrices {
            start: start(&|axis, phase| phase.last_tap * filter_strides[axis]),
            batch: Walk::line(groups, depth * filter_strides[rank + 1]),
            rows: walk(
                None,
                &|axis, phase| (phase.taps, -((phase.tap_step * filter_strides[axis]) as isize)),
                Some((depth, filter_strides[rank + 1])),
            ),
            columns: Walk::line(columns, filter_strides[rank]),
        };
        let input = Matrices {
            start: start(&|axis, phase| phase.first * input_strides[axis + 1]),
            batch: Walk::line(groups, columns),
            rows: walk(
                Some((window.batch, input_strides[0])),
                &|axis, phase| {
                    (
                        phase.positions,
                        window.axes[axis].stride.saturating_mul(input_strides[axis + 1]) as isize,
                    )
                },
                None,
            ),
            columns: Walk::line(columns, 1),
        };
        [gradient, filter, input]
    };
    let products = combinations.iter().map(matrices).collect();
    (padding, products)
}

impl Multiplier for Direct {
    fn packed_len(&self) -> usize {
        self.products.iter().map(Product::packed_len).fold(0, usize::saturating_add)
    }

    fn pack(&self, pool: &Pool, right: &[u8], scale: Option<&[f32]>, mut packed: &mut [f32]) {
        for product in &self.products {
            product.pack(pool, right, scale, packed);
            packed = &mut packed[product.packed_len()..];
        }
    }

    fn scratch_len(&self) -> usize {
        self.padded_len().saturating_add(self.product_scratch_len())
    }

    fn run(&self, pool: &Pool, operands: Operands, finish: &Finish) {
        let Operands { left, mut right, output, scratch } = operands;
        let (padded, scratch) = scratch.split_at_mut(self.padded_len());
        let left = self.pad(pool, left, padded);
        for product in &self.products {
            product.run(pool, Operands { left, right, output, scratch }, finish);
            if self.is_packed {
                right = &right[4 * product.packed_len()..];
            }
        }
    }
}
