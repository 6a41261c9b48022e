//! Bias, and normalization by batch, by example and by nearby channels.

use opscope_ir::element_count;
use opscope_runtime::ops::{Pool, Pooling, WindowAxis};
use opscope_runtime::{Builder, OpKind, Reducer, Result, ValueId, ensure};

use super::reduce::reduced_count;
use super::window::Layout;
use super::{last_axis, require_same_shape};
use crate::algebra::{Algebra, Term, formula};

/// The channel axis of a tensor, and the others.
struct Channels {
    axis: usize,
    shape: Vec<usize>,
    others: Vec<usize>,
}

impl Channels {
    fn of(b: &Builder, x: ValueId, axis: usize) -> Result<Channels> {
        let shape = b.shape(x);
        ensure!(axis < shape.len(), "{} has no axis {axis}", b.ty(x));
        Ok(Channels {
            axis,
            others: (0..shape.len()).filter(|&other| other != axis).collect(),
            shape,
        })
    }

    /// The number of elements in one channel.
    fn population(&self) -> f64 {
        element_count(&self.others.iter().map(|&axis| self.shape[axis]).collect::<Vec<_>>()) as f64
    }

    /// Repeats a vector along the other axes.
    fn spread<'a>(&self, vector: Term<'a>) -> Term<'a> {
        vector.then(&|b, vector| self.spread_value(b, vector))
    }

    fn spread_value(&self, b: &mut Builder, vector: ValueId) -> Result<ValueId> {
        let channels = self.shape[self.axis];
        ensure!(
            b.shape(vector) == [channels],
            "{} does not have one value for each of {channels} channels",
            b.ty(vector)
        );
        b.broadcast_axes(vector, &self.shape, &[self.axis])
    }

    /// An element of each channel, from the middle, since padding makes those at the edge untypical.
    fn sample<'a>(&self, x: Term<'a>) -> Term<'a> {
        if self.shape.contains(&0) {
            return self.sum(x);
        }
        x.then(&|b, x| {
            self.others.iter().rev().try_fold(x, |x, &axis| b.pick(x, axis, self.shape[axis] / 2))
        })
    }

    fn sum<'a>(&self, x: Term<'a>) -> Term<'a> {
        x.then(&|b, x| b.reduce(Reducer::Sum, x, &self.others))
    }
}

pub(crate) fn bias_add(
    b: &mut Builder,
    [x, bias]: [ValueId; 2],
    layout: Layout,
) -> Result<ValueId> {
    let bias = Channels::of(b, x, layout.channel_axis(b, x)?)?.spread_value(b, bias)?;
    b.add(x, bias)
}

#[derive(Clone, Copy)]
pub(crate) struct BatchNorm {
    /// That of the channels.
    pub axis: usize,
    pub epsilon: f64,
}

impl BatchNorm {
    /// With given statistics, as one product and one sum for each element.
    pub fn infer(
        self,
        b: &mut Builder,
        [x, scale, offset, mean, variance]: [ValueId; 5],
    ) -> Result<ValueId> {
        b.describe(OpKind::BatchNorm { is_training: false });
        let channels = Channels::of(b, x, self.axis)?;
        formula(b, [x, scale, offset, mean, variance], |[x, scale, offset, mean, variance]| {
            let factor = scale * (variance + self.epsilon).rsqrt();
            let shift = offset - mean * factor;
            x * channels.spread(factor) + channels.spread(shift)
        })
    }

    /// Gives the output, and the batch's mean and biased variance, in at least `f32`.
    pub fn train(self, b: &mut Builder, [x, scale, offset]: [ValueId; 3]) -> Result<[ValueId; 3]> {
        b.describe(OpKind::BatchNorm { is_training: true });
        let channels = Channels::of(b, x, self.axis)?;
        let (algebra, count) = (Algebra::new(b), channels.population());
        // Sums around a sample take one pass, and do not cancel as those around zero would.
        let wide = algebra.term(x);
        let sample = channels.sample(wide);
        let deviation = wide - channels.spread(sample);
        let excess = channels.sum(deviation) / count;
        let variance = (channels.sum(deviation.square()) / count - excess.square()).max(0.0);
        let [wide, mean, variance] = [wide.value()?, (sample + excess).value()?, variance.value()?];
        let y = self.infer(b, [wide, scale, offset, mean, variance])?;
        Ok([b.convert(y, b.dtype(x))?, mean, variance])
    }

    /// Gives the gradients of the input, the scale and the offset. In training, the statistics
    /// depend on the input too.
    pub fn gradients(
        self,
        b: &mut Builder,
        [dy, x, scale, mean, variance]: [ValueId; 5],
        is_training: bool,
    ) -> Result<[ValueId; 3]> {
        require_same_shape(b, dy, x)?;
        let (channels, given) = (Channels::of(b, x, self.axis)?, [x, scale]);
        let algebra = Algebra::new(b);
        let [dy, x, scale, mean, variance] = algebra.terms([dy, x, scale, mean, variance]);
        let precision = (variance + self.epsilon).rsqrt();
        let d_offset = channels.sum(dy);
        let d_scale = channels.sum(dy * (x - channels.spread(mean))) * precision;
        let factor = scale * precision;
        let mut dx = dy * channels.spread(factor);
        if is_training {
            let share = factor / channels.population();
            let slope = share * precision * d_scale;
            dx = dx - x * channels.spread(slope) + channels.spread(mean * slope - share * d_offset);
        }
        Ok([dx.like(given[0])?, d_scale.like(given[1])?, d_offset.like(given[1])?])
    }
}

/// Normalizes each example over some of its axes.
#[derive(Clone, Copy)]
pub(crate) struct LayerNorm<'a> {
    pub axes: &'a [usize],
    pub epsilon: f64,
    /// Without this, it is RMS normalization.
    pub subtracts_mean: bool,
}

impl LayerNorm<'_> {
    /// The gain broadcasts against `x`.
    pub fn normalize(self, b: &mut Builder, [x, gain]: [ValueId; 2]) -> Result<ValueId> {
        b.describe(OpKind::LayerNorm);
        let count = reduced_count(b, x, self.axes) as f64;
        formula(b, [x, gain], |[x, gain]| {
            let centred = if self.subtracts_mean { x - x.sum(self.axes) / count } else { x };
            centred * (centred.square().sum(self.axes) / count + self.epsilon).rsqrt() * gain
        })
    }
}

/// `x / (bias + alpha * sum(x²)) ^ beta`, with the sum over nearby channels.
pub(crate) struct LocalResponse {
    pub radius: usize,
    pub bias: f64,
    pub alpha: f64,
    pub beta: f64,
}

impl LocalResponse {
    fn nearby_sum<'a>(&self, x: Term<'a>) -> Term<'a> {
        x.then(&|b, x| {
            let (shape, last) = (b.shape(x), last_axis(b, x)?);
            let radius = self.radius.min(shape[last]);
            let valid =
                WindowAxis::valid(shape[last], radius.saturating_mul(2).saturating_add(1), 1, 1);
            let window = vec![WindowAxis { before: radius, after: radius, ..valid }];
            // With the pixels innermost, the pool is vectorised over them.
            let rows = b.reshape(x, &[1, element_count(&shape[..last]), shape[last]])?;
            let columns = b.permute(rows, &[0, 2, 1])?;
            let sums = b.pool(Pool { pooling: Pooling::Reduce(Reducer::Sum), window }, columns)?;
            let sums = b.permute(sums, &[0, 2, 1])?;
            b.reshape(sums, &shape)
        })
    }

    fn energy<'a>(&self, x: Term<'a>) -> Term<'a> {
        self.nearby_sum(x.square()) * self.alpha + self.bias
    }

    pub fn normalize(&self, b: &mut Builder, x: ValueId) -> Result<ValueId> {
        b.describe(OpKind::LocalResponseNorm);
        formula(b, [x], |[x]| x * self.energy(x).pow(-self.beta))
    }

    /// From the gradient of the output, the input and the output.
    pub fn gradient(&self, b: &mut Builder, operands: [ValueId; 3]) -> Result<ValueId> {
        formula(b, operands, |[dy, x, y]| {
            let energy = self.energy(x);
            let through_neighbours =
                self.nearby_sum(dy * y / energy) * (2.0 * self.alpha * self.beta);
            dy * energy.pow(-self.beta) - x * through_neighbours
        })
    }
}
