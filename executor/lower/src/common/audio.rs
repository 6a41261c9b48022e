//! The speech ops, which TFLite has as custom ops with TensorFlow's attributes.

use opscope_runtime::{Builder, Result, Unary, ValueId};

use crate::nn::audio::{Cepstrum, power_spectrogram};
use crate::source::{Source, size_of};

pub(crate) fn audio_spectrogram(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let power = power_spectrogram(b, op.input(0)?, op.size("window_size")?, op.size("stride")?)?;
    if op.flag("magnitude_squared") { Ok(power) } else { b.unary(Unary::Sqrt, power) }
}

/// `hertz` reads each end of the range.
pub(crate) fn mfcc(b: &mut Builder, op: &Source, hertz: fn(f64) -> f64) -> Result<ValueId> {
    let range = [("lower_frequency_limit", 20.0), ("upper_frequency_limit", 4000.0)];
    let count = |name, default| size_of(op.attributes.int(name).unwrap_or(default));
    let cepstrum = Cepstrum {
        range: range.map(|(name, default)| hertz(op.attributes.float(name).unwrap_or(default))),
        bands: count("filterbank_channel_count", 40)?,
        coefficients: count("dct_coefficient_count", 13)?,
    };
    cepstrum.of(b, op.operands()?)
}
