//! The features that speech models start from: a spectrogram, and its cepstral coefficients.

use std::f64::consts::PI;

use opscope_ir::{DType, Tensor, TensorType};
use opscope_runtime::ops::{Routine, WindowAxis, Work};
use opscope_runtime::{Builder, Datum, Environment, Result, Unary, ValueId, ensure};

use super::fourier::{Transform, fitted_fourier};
use super::patches::patches;
use super::{dimensions, positions};
use crate::algebra::formula;

/// From `[samples, channels]`, the power in `[channels, frames, frequencies]`. Each frame is under
/// a periodic Hann window, and padded to a power of two.
pub(crate) fn power_spectrogram(
    b: &mut Builder,
    signal: ValueId,
    window: usize,
    stride: usize,
) -> Result<ValueId> {
    ensure!(
        (2..=i32::MAX as usize).contains(&window) && stride > 0,
        "a window needs two samples or more, and a positive stride"
    );
    let ([samples, channels], length) = (dimensions(b, signal)?, window.next_power_of_two());
    if samples < window {
        return Ok(b.splat(TensorType::new(b.dtype(signal), [channels, 0, length / 2 + 1]), 0));
    }
    let lines = b.permute(signal, &[1, 0])?;
    let (lines, zero) = (b.expand(lines, 2)?, b.like(signal, 0));
    let frames = patches(b, lines, &[WindowAxis::valid(samples, window, stride, 1)], zero)?;
    let (frames, taps) = (b.squeeze(frames, &[3])?, positions(b, DType::F64, &[window], 0)?);
    let hann = formula(b, [taps], |[tap]| {
        0.5 - (tap * (2.0 * PI / window as f64)).unary(Unary::Cos) * 0.5
    })?;
    let hann = b.convert(hann, b.dtype(signal))?;
    let hann = b.known(hann)?.map_or(hann, |known| b.constant(known));
    let frames = b.multiply(frames, hann)?;
    let spectrum = fitted_fourier(b, frames, &[length], Transform::Real)?;
    let parts = [b.unary(Unary::Real, spectrum)?, b.unary(Unary::Imag, spectrum)?];
    formula(b, parts, |[real, imaginary]| real.square() + imaginary.square())
}

/// Mel-frequency cepstral coefficients, with HTK's triangular bands.
#[derive(Clone, Copy)]
pub(crate) struct Cepstrum {
    /// In hertz.
    pub range: [f64; 2],
    pub bands: usize,
    pub coefficients: usize,
}

impl Cepstrum {
    /// From a power spectrogram and its sample rate, `[channels, frames, coefficients]`.
    pub fn of(self, b: &mut Builder, [power, rate]: [ValueId; 2]) -> Result<ValueId> {
        let ([channels, frames, bins], [lower, upper]) = (dimensions(b, power)?, self.range);
        ensure!(
            bins > 1
                && 0.0 <= lower
                && lower < upper
                && (1..=self.bands).contains(&self.coefficients),
            "cannot take {} coefficients of {} bands between {lower} and {upper} Hz from {}",
            self.coefficients,
            self.bands,
            b.ty(power)
        );
        ensure!(b.ty(rate).count() == 1, "the sample rate is {}, not a number", b.ty(rate));
        let result = TensorType::new(DType::F32, [channels, frames, self.coefficients]);
        let power = b.convert(power, DType::F32)?;
        let routine = Mfcc { cepstrum: self, bins, result: result.clone() };
        Ok(b.routine(routine, &[power, rate], vec![result.into()])[0])
    }

    /// For each frequency bin in the range: its index, the band whose rising side it is on, and its
    /// weight there. The band before has the rest of it.
    fn shares(&self, bins: usize, rate: f64) -> Result<Vec<(usize, usize, f64)>> {
        let (step, [lower, upper]) = (0.5 * rate / (bins - 1) as f64, self.range);
        let (first, last) = ((1.5 + lower / step) as usize, (upper / step) as usize);
        ensure!(rate > 0.0 && last < bins, "a sample rate of {rate} does not reach {upper} Hz");
        let mel = |hertz: f64| 1127.0 * (hertz / 700.0).ln_1p();
        let spacing = (mel(upper) - mel(lower)) / (self.bands + 1) as f64;
        let share = |bin: usize| {
            let place = (mel(bin as f64 * step) - mel(lower)) / spacing;
            let band = (place as usize).min(self.bands);
            (bin, band, place - band as f64)
        };
        Ok((first..=last).map(share).collect())
    }
}

struct Mfcc {
    cepstrum: Cepstrum,
    bins: usize,
    result: TensorType,
}

impl Routine for Mfcc {
    fn call(&self, inputs: &[Datum], environment: &Environment) -> Result<Vec<Datum>> {
        const FLOOR: f64 = 1e-12;
        let Cepstrum { bands, coefficients, .. } = self.cepstrum;
        let table = bands.saturating_mul(coefficients).saturating_mul(size_of::<f64>());
        environment.check_memory(table.saturating_add(self.result.byte_size()))?;
        let rate = inputs[1].tensor()?.get(0).map_or(0.0, |rate| rate.to_f64());
        let shares = self.cepstrum.shares(self.bins, rate)?;
        let cosine = |index: usize| {
            let (row, band) = ((index / bands) as f64, (index % bands) as f64);
            (2.0 / bands as f64).sqrt() * (PI / bands as f64 * row * (band + 0.5)).cos()
        };
        let cosines: Vec<_> = (0..coefficients * bands).map(cosine).collect();
        // With one band more at each end, which catches the outer sides of the triangles.
        let (mut sums, mut result) = (vec![0.0; bands + 2], Vec::new());
        for frame in inputs[0].tensor()?.values::<f32>().unwrap_or_default().chunks(self.bins) {
            sums.fill(0.0);
            for &(bin, band, weight) in &shares {
                let magnitude = f64::from(frame[bin]).sqrt();
                sums[band] += magnitude * (1.0 - weight);
                sums[band + 1] += magnitude * weight;
            }
            sums.iter_mut().for_each(|sum| *sum = if *sum < FLOOR { FLOOR } else { *sum }.ln());
            let product = |row: &[f64]| row.iter().zip(&sums[1..]).map(|(a, b)| a * b).sum::<f64>();
            result.extend(cosines.chunks(bands).map(|row| product(row) as f32));
        }
        Ok(vec![Tensor::from_vec(&*self.result.shape, result).into()])
    }

    fn is_slow(&self) -> bool {
        false
    }

    /// As if the range held every bin, since that depends on the sample rate.
    fn work(&self) -> Option<Work> {
        let Cepstrum { bands, coefficients, .. } = self.cepstrum;
        let functions = self.bins.saturating_add(bands) as u64;
        let each = Work { transcendentals: functions, ..Work::flops(1, functions) }
            + Work::flops(self.bins, 4)
            + Work::flops(bands, 2 * coefficients as u64);
        Some(each.times((self.result.count() / coefficients) as u64))
    }

    fn usual_integer(&self, operand: usize) -> Option<i64> {
        (operand == 1).then(|| (2.0 * self.cepstrum.range[1]).max(16000.0).ceil() as i64)
    }
}
