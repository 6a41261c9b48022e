//! Resizing images. Along each axis, every method is a sparse matrix of weights, and its gradient
//! is the transpose. Positions are worked out in `f32`, as the frameworks round them.

use std::f32::consts::PI;

use opscope_ir::{DType, Tensor};
use opscope_runtime::ops::{OutOfRange, Taps};
use opscope_runtime::{Builder, Interpolation, OpKind, Result, ValueId, ensure};

use super::dimensions;

/// The most pixels along one axis, and the most weights for it.
const LONGEST: usize = 1 << 22;

const MOST_WEIGHTS: usize = 1 << 26;

/// Where the outputs lie among the inputs along one axis.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    pub from: usize,
    pub to: usize,
    /// The distance between outputs, in inputs.
    pub step: f32,
    /// 0.5 if a pixel's value lies at its centre, and 0 if at its corner.
    pub half: f32,
    /// Added to every position.
    pub start: f32,
}

/// How the two ends of an axis are matched.
#[derive(Clone, Copy)]
pub(crate) struct Alignment {
    pub aligns_corners: bool,
    pub has_half_pixel_centres: bool,
}

impl Grid {
    pub fn new(from: usize, to: usize, alignment: Alignment) -> Result<Grid> {
        ensure!(
            [from, to].iter().all(|n| (1..=LONGEST).contains(n)),
            "cannot resize {from} to {to}: the limits are 1 and {LONGEST}"
        );
        let step = match alignment.aligns_corners && from.min(to) > 1 {
            true => (from - 1) as f32 / (to - 1) as f32,
            false => from as f32 / to as f32,
        };
        let half = if alignment.has_half_pixel_centres { 0.5 } else { 0.0 };
        Ok(Grid { from, to, step, half, start: 0.0 })
    }

    pub fn position(self, output: f32) -> f32 {
        (output + self.half) * self.step - self.half + self.start
    }

    fn inside(self, place: f32) -> u32 {
        (place as u32).min(self.from as u32 - 1)
    }

    fn each(self, taps: impl Fn(f32) -> Taps) -> Vec<Taps> {
        (0..self.to).map(|output| taps(output as f32)).collect()
    }

    /// `source` gives the input that an output takes, before it is truncated and clamped.
    pub fn nearest(self, source: impl Fn(f32) -> f32) -> Vec<Taps> {
        self.each(|output| vec![(self.inside(source(output)), 1.0)])
    }

    pub fn linear(self) -> Vec<Taps> {
        self.each(|output| {
            let place = self.position(output);
            let fraction = place - place.floor();
            vec![
                (self.inside(place.floor()), 1.0 - fraction),
                (self.inside(place.ceil()), fraction),
            ]
        })
    }

    /// Taps outside the input are left out, or else take its edge. `rounded` is applied to the
    /// fraction of each position.
    pub fn cubic(
        self,
        sharpness: f32,
        excludes_outside: bool,
        rounded: fn(f32) -> f32,
    ) -> Vec<Taps> {
        self.each(|output| {
            let lower = self.position(output).floor();
            let fraction = rounded(self.position(output) - lower);
            let counts = |offset: &f32| {
                !excludes_outside || (0.0..self.from as f32).contains(&(lower + offset))
            };
            let tap = |offset: f32| {
                (self.inside(lower + offset), cubic((offset - fraction).abs(), sharpness))
            };
            normalised([-1.0, 0.0, 1.0, 2.0].into_iter().filter(counts).map(tap).collect())
        })
    }

    /// By a kernel that is zero from `radius` on, stretched by `width`, around any positions. Taps
    /// outside the input are left out, or else take its edge.
    pub fn around(
        self,
        position: impl Fn(f32) -> f32,
        [radius, width]: [f32; 2],
        excludes_outside: bool,
        kernel: impl Fn(f32) -> f32,
    ) -> Result<Vec<Taps>> {
        let reach = (radius * width).ceil() as usize;
        let weights = reach.saturating_mul(2 * self.to);
        ensure!(weights <= MOST_WEIGHTS, "the limit of {MOST_WEIGHTS} weights is passed");
        Ok(self.each(|output| {
            let centre = position(output);
            let places = (1..=2 * reach).map(|tap| centre.floor() + tap as f32 - reach as f32);
            let counts = |place: &f32| {
                (place - centre).abs() < radius * width
                    && (!excludes_outside || (0.0..self.from as f32).contains(place))
            };
            let tap = |place: f32| (self.inside(place), kernel((place - centre).abs() / width));
            normalised(places.filter(counts).map(tap).collect())
        }))
    }

    pub fn area(self) -> Vec<Taps> {
        self.each(|output| {
            let (start, end) = (output * self.step, (output + 1.0) * self.step);
            let share =
                |at: f32| (self.inside(at), (end.min(at + 1.0) - start.max(at)) / self.step);
            (start as u32..end.ceil() as u32).map(|at| share(at as f32)).collect()
        })
    }

    /// By a kernel that is zero beyond `radius`. To antialias, it is widened to the step.
    pub fn filtered(
        self,
        radius: f32,
        kernel: impl Fn(f32) -> f32,
        antialiases: bool,
    ) -> Result<Vec<Taps>> {
        let Grid { from, to, step, half, start } = self;
        let width = if antialiases { step.max(1.0) } else { 1.0 };
        let weights = ((2.0 * radius * width) as usize).min(from).saturating_mul(to);
        ensure!(weights <= MOST_WEIGHTS, "the limit of {MOST_WEIGHTS} weights is passed");
        let taps = |output: usize| {
            let centre = (output as f32 + half) * step + start + (0.5 - half);
            if !(0.0..=from as f32).contains(&centre) {
                return Vec::new();
            }
            let ends =
                [(centre - radius * width - 0.5).ceil(), (centre + radius * width - 0.5).floor()];
            let [first, last] = ends.map(|end| (end as u32).min(from as u32 - 1));
            let tap = |at: u32| (at, kernel(((at as f32 + 0.5 - centre) * (1.0 / width)).abs()));
            normalised((first..=last).map(tap).collect())
        };
        Ok((0..to).map(taps).collect())
    }
}

impl Alignment {
    /// The taps of the nearest neighbour, as TensorFlow and LiteRT find it.
    pub fn nearest(self, grid: Grid) -> Vec<Taps> {
        grid.nearest(|output| {
            let place = (output + grid.half) * grid.step;
            if self.aligns_corners { place.round() } else { place }
        })
    }
}

/// Applies the taps along one axis. Any type but `f32` takes only the first tap of each output.
pub(crate) fn resize_axis(
    b: &mut Builder,
    x: ValueId,
    axis: usize,
    taps: Vec<Taps>,
) -> Result<ValueId> {
    if b.dtype(x) == DType::F32 {
        return b.resample(x, axis, taps);
    }
    let sources = taps.iter().map(|taps| taps[0].0 as i32).collect();
    let sources = b.constant(Tensor::from_vec([taps.len()], sources));
    b.take(x, sources, axis, OutOfRange::Clamp)
}

/// Resizes `[batch, height, width, channels]`, with the `taps` for the height (0) and the width
/// (1). The result is `f32`, except that the nearest neighbour keeps its type.
pub(crate) fn resize(
    b: &mut Builder,
    mut x: ValueId,
    to: [usize; 2],
    (method, alignment): (Interpolation, Alignment),
    mut taps: impl FnMut(&mut Builder, usize, Grid) -> Result<Vec<Taps>>,
) -> Result<ValueId> {
    b.describe(OpKind::Resize(method));
    let [_, height, width, _] = dimensions(b, x)?;
    if method != Interpolation::Nearest {
        x = b.convert(x, DType::F32)?;
    }
    // Rows are long runs, so the pass along the width is given the fewer of them.
    for axis in if to[0] < height { [0, 1] } else { [1, 0] } {
        let taps = taps(b, axis, Grid::new([height, width][axis], to[axis], alignment)?)?;
        x = resize_axis(b, x, axis + 1, taps)?;
    }
    Ok(x)
}

/// The taps of the gradient of a resize from `from` inputs.
pub(crate) fn transposed_taps(taps: Vec<Taps>, from: usize) -> Vec<Taps> {
    let mut transposed = vec![Vec::new(); from];
    for (output, taps) in (0..).zip(taps) {
        taps.into_iter()
            .for_each(|(input, weight)| transposed[input as usize].push((output, weight)));
    }
    transposed
}

fn normalised(mut taps: Taps) -> Taps {
    let total: f32 = taps.iter().map(|(_, weight)| weight).sum();
    taps.retain(|_| total.abs() >= 1000.0 * f32::MIN_POSITIVE);
    taps.iter_mut().for_each(|(_, weight)| *weight /= total);
    taps
}

/// Keys's cubic convolution kernel.
pub(crate) fn cubic(x: f32, a: f32) -> f32 {
    match x {
        ..1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
        ..2.0 => ((x - 5.0) * x + 8.0) * x * a - 4.0 * a,
        _ => 0.0,
    }
}

/// Mitchell and Netravali's cubic, with both parameters a third.
pub(crate) fn mitchell(x: f32) -> f32 {
    match x {
        ..1.0 => (7.0 / 6.0 * x - 2.0) * x * x + 8.0 / 9.0,
        ..2.0 => ((-7.0 / 18.0 * x + 2.0) * x - 10.0 / 3.0) * x + 16.0 / 9.0,
        _ => 0.0,
    }
}

pub(crate) fn lanczos(x: f32, radius: f32) -> f32 {
    match x {
        ..=1e-3 => 1.0,
        _ if x > radius => 0.0,
        _ => radius * (PI * x).sin() * (PI * x / radius).sin() / (PI * PI * x * x),
    }
}
