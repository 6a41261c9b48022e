use fastrand::Rng;

use super::*;
use crate::Axis;
use crate::matrix::Precision;
use crate::testing::{Case, add_term, check, pools, values};

const DIRECTIONS: [Direction; 3] =
    [Direction::Forward, Direction::InputGradient, Direction::FilterGradient];

fn axis(rng: &mut Rng, most_input: usize, [size, stride, dilation]: [usize; 3]) -> Axis {
    let span = (size - 1) * dilation + 1;
    let (before, after) = (rng.usize(..span), rng.usize(..=span));
    let input = rng.usize(1..=most_input).max(span.saturating_sub(before + after));
    Axis {
        input,
        output: (input + before + after - span) / stride + 1,
        size,
        stride,
        dilation,
        before,
    }
}

/// At times with the filter's features outermost, as PyTorch stores them.
fn geometry(
    rng: &mut Rng,
    direction: Direction,
    axes: Vec<Axis>,
    [groups, depth, columns]: [usize; 3],
) -> Geometry {
    let shape: Vec<_> =
        axes.iter().map(|axis| axis.size).chain([depth, groups * columns]).collect();
    let mut filter_strides = row_major(&shape);
    if direction != Direction::FilterGradient && depth * columns > 1 && rng.bool() {
        filter_strides = row_major(&shape.iter().rev().copied().collect::<Vec<_>>());
        filter_strides.reverse();
    }
    let window = Window { batch: rng.usize(1..=2), axes };
    let sizes = [groups * depth, groups * columns, groups];
    Geometry::new(direction, window, sizes, filter_strides).unwrap()
}

#[test]
fn a_geometry_whose_sizes_overflow_or_disagree_is_refused() {
    let axis = Axis { input: 4, output: 4, size: 1, stride: 1, dilation: 1, before: 0 };
    let refusal = |batch, axis, sizes, strides: &[usize]| {
        let window = Window { batch, axes: vec![axis] };
        Geometry::new(Direction::Forward, window, sizes, strides.to_vec()).err()
    };
    assert_eq!(refusal(1, axis, [16; 3], &[16, 16, 1]), None);
    // This batch made the length of a depthwise image wrap to that of one image.
    let large = [
        refusal((1 << 58) + 1, axis, [16; 3], &[16, 16, 1]),
        refusal(1, Axis { before: usize::MAX, ..axis }, [16; 3], &[16, 16, 1]),
        refusal(1, Axis { stride: 1 << 63, ..axis }, [16; 3], &[16, 16, 1]),
        refusal(1, Axis { size: 3, dilation: 1 << 63, ..axis }, [16; 3], &[16, 16, 1]),
        refusal(1, axis, [16, 16, 1], &[1, usize::MAX, 1]),
    ];
    assert_eq!(large, [Some(InvalidShape::TooLarge); 5]);
    let inconsistent = [
        refusal(0, axis, [16; 3], &[16, 16, 1]),
        refusal(1, Axis { size: 0, ..axis }, [16; 3], &[16, 16, 1]),
        refusal(1, axis, [16, 16, 3], &[16, 16, 1]),
        refusal(1, axis, [16; 3], &[16, 1]),
        refusal(1, axis, [16; 3], &[16, 16, 2]),
    ];
    assert_eq!(inconsistent, [Some(InvalidShape::Inconsistent); 5]);
}

/// Which terms an element's rounding error is proportional to.
enum Rounding {
    OwnTerms,
    /// Winograd's transforms mix in those of its neighbours, and cancel them again.
    WholeTile,
}

/// Compares a kernel with the definition of a convolution.
fn check_geometry(
    rng: &mut Rng,
    pools: &[crate::Pool],
    geometry: &Geometry,
    rounding: Rounding,
    plan: impl Fn(Setting) -> Box<dyn Multiplier>,
) {
    let Geometry { direction, ref window, channels, features, groups, filter_strides: ref strides } =
        *geometry;
    let (depth, columns, rank) = (channels / groups, features / groups, window.axes.len());
    let counts = [
        window.input_pixels() * channels,
        window.taps() * depth * features,
        window.output_pixels() * features,
    ];
    let [first, second, result] = match direction {
        Direction::Forward => [0, 1, 2],
        Direction::InputGradient => [2, 1, 0],
        Direction::FilterGradient => [0, 2, 1],
    };
    let (left, right, mut sums) =
        (values(rng, counts[first]), values(rng, counts[second]), vec![(0.0, 0.0); counts[result]]);
    let taps = crate::matrix::Walk::new(
        &window.axes.iter().map(|axis| axis.size).collect::<Vec<_>>(),
        strides,
    );
    for pixel in 0..window.output_pixels() {
        window.for_each_tap(pixel, &mut |tap, source| {
            for channel in 0..channels {
                for feature in channel / depth * columns..(channel / depth + 1) * columns {
                    let weight = taps.offset(tap) as usize
                        + channel % depth * strides[rank]
                        + feature * strides[rank + 1];
                    let at = [source * channels + channel, weight, pixel * features + feature];
                    add_term(&mut sums[at[result]], left[at[first]], right[at[second]]);
                }
            }
        });
    }
    let mut tolerance = 1e-6;
    if let Rounding::WholeTile = rounding {
        let largest = sums.iter().fold(0.0, |largest, sum| sum.1.max(largest));
        sums.iter_mut().for_each(|sum| sum.1 = largest);
        tolerance = 5e-6;
    }
    let (right, takes_finish) =
        (bytemuck::cast_slice(&right), direction != Direction::FilterGradient);
    let case = Case {
        left: &left,
        right,
        precision: Precision::F32,
        sums: &sums,
        width: geometry.width(),
        takes_finish,
        tolerance,
    };
    check(rng, pools, &case, &format!("{geometry:?}"), plan);
}

fn any_axes(rng: &mut Rng, most_size: usize) -> Vec<Axis> {
    let rank = rng.usize(..=3);
    let one = |rng: &mut Rng| {
        let steps = [rng.usize(1..=most_size), rng.usize(1..=3), [1, 1, 2, 3][rng.usize(..4)]];
        axis(rng, [1, 40, 18, 5][rank], steps)
    };
    (0..rank).map(|_| one(rng)).collect()
}

#[test]
fn direct_convolutions_match_the_definition() {
    let (rng, pools) = (&mut Rng::with_seed(3), pools());
    for direction in DIRECTIONS.into_iter().cycle().take(300) {
        let (axes, sizes) = (any_axes(rng, 4), [3, 20, 20].map(|most| rng.usize(1..=most)));
        let geometry = geometry(rng, direction, axes, sizes);
        check_geometry(rng, &pools, &geometry, Rounding::OwnTerms, |setting| {
            Box::new(Direct::new(setting, &geometry))
        });
    }
}

#[test]
fn swept_depthwise_convolutions_match_the_definition() {
    let (rng, pools) = (&mut Rng::with_seed(8), pools());
    let mut swept = 0;
    while swept < 60 {
        let (stride, channels) = (rng.usize(1..=2), rng.usize(16..=50));
        let axes = [40, 24].map(|most| axis(rng, most, [3, stride, 1]));
        let geometry = geometry(rng, Direction::Forward, axes.into(), [channels, 1, 1]);
        if crate::Isa::available()
            .into_iter()
            .any(|isa| sweep::Sweep::new(isa, &geometry).is_some())
        {
            swept += 1;
            check_geometry(rng, &pools, &geometry, Rounding::OwnTerms, |s| {
                plan(s, geometry.clone())
            });
        }
    }
}

#[test]
fn depthwise_convolutions_match_the_definition() {
    let (rng, pools) = (&mut Rng::with_seed(4), pools());
    for direction in DIRECTIONS.into_iter().cycle().take(450) {
        let (axes, groups) = (any_axes(rng, 7), rng.usize(2..70));
        let geometry = geometry(rng, direction, axes, [groups, 1, 1]);
        check_geometry(rng, &pools, &geometry, Rounding::OwnTerms, |setting| {
            plan(setting, geometry.clone())
        });
    }
}

#[test]
fn winograd_convolutions_match_the_definition() {
    let (rng, pools) = (&mut Rng::with_seed(5), pools());
    for direction in DIRECTIONS[..2].iter().cycle().take(40) {
        let axes = vec![axis(rng, 20, [3, 1, 1]), axis(rng, 20, [3, 1, 1])];
        let (sizes, side) = ([1, rng.usize(1..80), rng.usize(1..80)], [4, 6][rng.usize(..2)]);
        let geometry = geometry(rng, *direction, axes, sizes);
        check_geometry(rng, &pools, &geometry, Rounding::WholeTile, |setting| {
            Box::new(Winograd::new(setting, &geometry, side))
        });
    }
}
