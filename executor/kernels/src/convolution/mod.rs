//! Convolutions of `f32` tensors and their gradients, with channels last.

mod bands;
mod depthwise;
mod depthwise_gradient;
mod direct;
mod line;
mod padding;
mod sweep;
#[cfg(test)]
mod tests;
mod transforms;
mod widened;
mod winograd;

pub use self::bands::{Bands, Ends};
use self::depthwise::Depthwise;
use self::depthwise_gradient::DepthwiseFilterGradient;
use self::direct::Direct;
use self::widened::Widened;
use self::winograd::Winograd;
use crate::Window;
use crate::copy::reach;
use crate::extent::{InvalidShape, consistent, fits};
use crate::matrix::{Multiplier, Precision, Setting};

/// Which of a convolution's three tensors is computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// The output, from the input and the filter.
    Forward,
    /// The input, from the output and the filter: a transposed convolution.
    InputGradient,
    /// The filter, from the input and the output.
    FilterGradient,
}

/// Relates a row-major input `[batch, spatial.., channels]`, a filter
/// `[spatial.., channels / groups, features]` and a row-major output `[batch, spatial.., features]`.
#[derive(Clone, Debug)]
pub struct Geometry {
    direction: Direction,
    window: Window,
    channels: usize,
    features: usize,
    groups: usize,
    filter_strides: Vec<usize>,
}

impl Geometry {
    /// No tensor may be empty. A depthwise filter, and one that is computed, must be row-major.
    pub fn new(
        direction: Direction,
        window: Window,
        [channels, features, groups]: [usize; 3],
        filter_strides: Vec<usize>,
    ) -> Result<Geometry, InvalidShape> {
        window.check_convolution([channels, features, groups])?;
        let least = [window.input_pixels(), window.output_pixels(), channels, features];
        let taps = window.axes.iter().map(|axis| axis.size);
        let filter: Vec<_> = taps.chain([channels / groups, features]).collect();
        consistent(!least.contains(&0) && filter_strides.len() == filter.len())?;
        fits([reach(1, &filter, &filter_strides)])?;
        filter_strides.iter().try_for_each(|&stride| fits([stride]))?;
        let geometry = Geometry { direction, window, channels, features, groups, filter_strides };
        if geometry.is_depthwise() || direction == Direction::FilterGradient {
            let mut axes = filter.iter().zip(row_major(&filter)).zip(&geometry.filter_strides);
            consistent(axes.all(|((&size, dense), &stride)| size == 1 || stride == dense))?;
        }
        Ok(geometry)
    }

    fn is_depthwise(&self) -> bool {
        self.groups > 1 && self.groups == self.channels && self.groups == self.features
    }

    /// The length of the last axis of what is computed.
    fn width(&self) -> usize {
        if self.direction == Direction::InputGradient { self.channels } else { self.features }
    }
}

/// Chooses the fastest way. Its operands are the two `f32` tensors that the direction names, and a
/// filter gradient takes only the default finish. A filter that is packed once may be narrower.
pub fn plan(setting: Setting, geometry: Geometry) -> Box<dyn Multiplier> {
    if setting.precision != Precision::F32 {
        assert!(setting.is_packed && geometry.direction != Direction::FilterGradient);
        if geometry.is_depthwise() || Winograd::best_tile(setting, &geometry).is_some() {
            let kernel = plan(Setting { precision: Precision::F32, ..setting }, geometry);
            return Box::new(Widened { kernel, precision: setting.precision });
        }
    }
    match geometry.direction {
        Direction::FilterGradient if geometry.is_depthwise() => {
            Box::new(DepthwiseFilterGradient::new(setting, geometry))
        }
        _ if geometry.is_depthwise() => Box::new(Depthwise::new(setting, geometry)),
        _ => match Winograd::best_tile(setting, &geometry) {
            Some(tile) => Box::new(Winograd::new(setting, &geometry, tile)),
            None => Box::new(Direct::new(setting, &geometry)),
        },
    }
}

/// The strides of a row-major tensor.
fn row_major(shape: &[usize]) -> Vec<usize> {
    let stride = |axis: usize| {
        shape[axis + 1..].iter().fold(1usize, |stride, &size| stride.saturating_mul(size))
    };
    (0..shape.len()).map(stride).collect()
}
