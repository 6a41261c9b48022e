//! Convolutions of any rank: plain, grouped, depthwise and transposed.

use opscope_runtime::ops::{Convolution, Direction};
use opscope_runtime::{Builder, Error, Result, ValueId, ensure};

use super::window::Sliding;

/// The forward convolution of `[batch, spatial.., channels]` by
/// `[spatial.., channels / groups, features]`.
pub(crate) fn geometry(
    input: &[usize],
    filter: &[usize],
    sliding: &Sliding,
) -> Result<Convolution> {
    match (input, filter) {
        ([.., channels], [sizes @ .., depth @ (1..), _]) if channels.is_multiple_of(*depth) => {
            Ok(Convolution::new(sliding.window(input, sizes)?, (channels / depth).max(1)))
        }
        _ => Err(Error::invalid(format!(
            "a filter of shape {filter:?} does not fit the channels of {input:?}"
        ))),
    }
}

/// Convolves an input with the channels last.
pub(crate) fn convolve(
    b: &mut Builder,
    [input, filter]: [ValueId; 2],
    sliding: &Sliding,
) -> Result<ValueId> {
    b.convolve(geometry(&b.shape(input), &b.shape(filter), sliding)?, [input, filter])
}

/// The transposed convolution that gives a tensor of shape `input`, with the channels last.
pub(crate) fn convolve_transposed(
    b: &mut Builder,
    [output, filter]: [ValueId; 2],
    input: &[usize],
    sliding: &Sliding,
) -> Result<ValueId> {
    let forward = geometry(input, &b.shape(filter), sliding)?;
    let result = b.convolve(
        Convolution { direction: Direction::InputGradient, ..forward },
        [output, filter],
    )?;
    ensure!(b.shape(result) == input, "gives {}, but the input's shape is {input:?}", b.ty(result));
    Ok(result)
}
