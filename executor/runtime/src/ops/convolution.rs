//! Convolutions and their gradients.

use opscope_ir::{DType, TensorType};
pub use opscope_kernels::convolution::Direction;
use opscope_kernels::convolution::{self, Geometry};

use super::epilogue::Finisher;
use super::plain_product::{self, Line};
use super::rule::leading;
use super::tuned_product::{self, Binding};
use super::window::{self, framed};
use super::{Epilogue, Operand, Prepared, Rule, Site, WindowAxis, Work};
use crate::{Result, ensure};

/// Relates an input `[batch, spatial.., channels]`, a filter
/// `[spatial.., channels / groups, features]` and an output `[batch, spatial.., features]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Convolution {
    pub direction: Direction,
    pub window: Vec<WindowAxis>,
    pub groups: usize,
    pub epilogue: Epilogue,
}

/// The sizes that the window leaves open.
#[derive(Clone, Copy)]
struct Sizes {
    batch: usize,
    channels: usize,
    features: usize,
}

impl Convolution {
    /// A forward convolution with nothing fused to it.
    pub fn new(window: Vec<WindowAxis>, groups: usize) -> Convolution {
        let (direction, epilogue) = (Direction::Forward, Epilogue::default());
        Convolution { direction, window, groups, epilogue }
    }

    fn sizes(&self, first: &[usize], second: &[usize]) -> Sizes {
        let last = self.window.len() + 1;
        let channels = match self.direction {
            Direction::InputGradient => second[last - 1].saturating_mul(self.groups),
            Direction::Forward | Direction::FilterGradient => first[last],
        };
        Sizes { batch: first[0], channels, features: second[last] }
    }

    /// The shapes of the input, the filter and the output.
    fn shapes(&self, Sizes { batch, channels, features }: Sizes) -> [Vec<usize>; 3] {
        let filter = self.window.iter().map(|axis| axis.size);
        [
            framed(batch, &self.window, |axis| axis.input, channels),
            filter.chain([channels / self.groups, features]).collect(),
            framed(batch, &self.window, WindowAxis::output, features),
        ]
    }

    fn is_depthwise(&self, sizes: Sizes) -> bool {
        self.groups > 1 && [sizes.channels, sizes.features] == [self.groups; 2]
    }

    pub(super) fn geometry(&self, site: &Site) -> Result<Geometry> {
        let Sizes { batch, channels, features } =
            self.sizes(site.inputs[0].shape(), site.inputs[1].shape());
        let filter_strides = match self.direction {
            Direction::FilterGradient => site.outputs[0].strides.clone(),
            _ => site.inputs[1].strides.clone(),
        };
        let (window, sizes) =
            (window::over(batch, &self.window), [channels, features, self.groups]);
        Ok(Geometry::new(self.direction, window, sizes, filter_strides)?)
    }

    fn prepare_plain(&self, site: &Site, Sizes { batch, channels, features }: Sizes) -> Prepared {
        let window = window::over(batch, &self.window);
        let (depth, len) = (channels / self.groups, features / self.groups);
        let order = match self.direction {
            Direction::Forward => [0, 1, 2],
            Direction::InputGradient => [2, 1, 0],
            Direction::FilterGradient => [0, 2, 1],
        };
        plain_product::prepare(site, move |visit| {
            for pixel in 0..window.output_pixels() {
                window.for_each_tap(pixel, &mut |tap, source| {
                    for channel in 0..channels {
                        let feature = channel / depth * len;
                        let weight = (tap * depth + channel % depth) * features + feature;
                        let starts =
                            [source * channels + channel, weight, pixel * features + feature];
                        visit(Line {
                            starts: order.map(|at| starts[at]),
                            strides: order.map(|at| at.min(1)),
                            len,
                        });
                    }
                });
            }
        })
    }
}

impl Rule for Convolution {
    fn infer(&self, inputs: &[&TensorType]) -> Result<Vec<TensorType>> {
        let [first, second] = leading(inputs)?;
        window::check(&self.window)?;
        let (rank, groups) = (self.window.len() + 2, self.groups);
        ensure!(
            (first.dtype == second.dtype || is_tuned_pair(first, second))
                && first.rank() == rank
                && second.rank() == rank
                && groups > 0,
            "cannot convolve {first} with {second}"
        );
        let sizes = self.sizes(&first.shape, &second.shape);
        let [input, filter, output] = self.shapes(sizes);
        let (wanted, result) = match self.direction {
            Direction::Forward => ([input, filter], output),
            Direction::InputGradient => ([output, filter], input),
            Direction::FilterGradient => ([input, output], filter),
        };
        ensure!(
            wanted[0] == first.shape
                && wanted[1] == second.shape
                && sizes.channels.is_multiple_of(groups)
                && sizes.features.is_multiple_of(groups),
            "cannot convolve {first} with {second} in {groups} group(s)"
        );
        Ok(vec![TensorType::new(first.dtype, result)])
    }

    fn verify(&self, inputs: &[&TensorType], outputs: &[TensorType]) -> Result<()> {
        self.epilogue.verify(inputs, &outputs[0], outputs[0].shape[self.window.len() + 1])
    }

    fn work(&self, inputs: &[&TensorType], outputs: &[&TensorType]) -> Work {
        let sizes = self.sizes(&inputs[0].shape, &inputs[1].shape);
        let [_, _, output] = self.shapes(sizes);
        let depth = window::area(&self.window).saturating_mul(sizes.channels / self.groups);
        self.epilogue.added_to(Work::macs(opscope_ir::element_count(&output), depth), outputs[0])
    }

    fn prepare(&self, site: &Site) -> Result<Prepared> {
        let sizes = self.sizes(site.inputs[0].shape(), site.inputs[1].shape());
        if !is_tuned(site.inputs) {
            return Ok(self.prepare_plain(site, sizes));
        }
        let (setting, geometry) = (tuned_product::setting(site, true), self.geometry(site)?);
        let kernel = convolution::plan(setting, geometry.clone());
        let finisher = Finisher::new(&self.epilogue, site, 1)?;
        let binding = Binding::new(site, &*kernel, setting, &format!("{geometry:?}"), finisher)?;
        let (prepared, groups) = (tuned_product::prepare(kernel, binding), self.groups);
        // Few results in each group leave most of a vector unused.
        let group_width = site.outputs[0].shape()[self.window.len() + 1] / groups;
        Ok(prepared.slow_if(groups > 1 && !self.is_depthwise(sizes) && group_width < 8))
    }

    fn accepts(&self, index: usize, inputs: &[Operand]) -> bool {
        match index {
            0 => false,
            1 => {
                let is_depthwise =
                    self.is_depthwise(self.sizes(inputs[0].shape(), inputs[1].shape()));
                is_tuned(inputs) && self.direction != Direction::FilterGradient && !is_depthwise
            }
            _ => self.epilogue.accepts(index, inputs, 1),
        }
    }

    fn packs(&self, index: usize, inputs: &[Operand]) -> bool {
        index == 1 && self.accepts(index, inputs)
    }

    fn may_overwrite(&self, input: usize, _: usize) -> bool {
        self.epilogue.is_residual(input)
    }
}

fn is_tuned(inputs: &[Operand]) -> bool {
    is_tuned_pair(&inputs[0].ty, &inputs[1].ty)
}

/// Only the fuser makes a filter narrower than the image, and only a constant one.
fn is_tuned_pair(first: &TensorType, second: &TensorType) -> bool {
    let is_float = matches!(second.dtype, DType::F32 | DType::BF16 | DType::F16);
    first.dtype == DType::F32 && is_float && first.count().min(second.count()) > 0
}
