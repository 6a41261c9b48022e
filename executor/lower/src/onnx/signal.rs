//! Fourier transforms, their windows, and mel bands. A complex number is a last axis of two.

use std::f64::consts::TAU;

use opscope_ir::{DType, Tensor, TensorType};
use opscope_runtime::ops::{WindowAxis, routine};
use opscope_runtime::{Binary, Builder, Error, Result, Unary, ValueId, ensure};

use super::Node;
use crate::algebra::{formula, widened};
use crate::nn::fourier::{Transform, fitted_fourier};
use crate::nn::patches::patches;
use crate::nn::{dimensions, last_axis, positions};
use crate::source::{Source, axis_of, size_of};
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    ("BlackmanWindow", One(|b, op| window(b, op, [0.42, 0.5, 0.08]))),
    ("DFT", One(|b, op| dft(b, op, op.int_or("axis", 1)))),
    ("DFT-20", One(dft_along_operand)),
    ("HammingWindow", One(|b, op| window(b, op, [25.0 / 46.0, 21.0 / 46.0, 0.0]))),
    (
        "HammingWindow-29",
        One(|b, op| window(b, op, [op.float_or("alpha", 0.54), op.float_or("beta", 0.46), 0.0])),
    ),
    ("HannWindow", One(|b, op| window(b, op, [0.5, 0.5, 0.0]))),
    ("MelWeightMatrix", One(mel_weights)),
    ("STFT", One(stft)),
];

fn size(b: &mut Builder, op: &Source, operand: usize) -> Result<usize> {
    size_of(op.constant_scalar(b, operand)?.to_i64())
}

fn output_dtype(op: &Source) -> Result<DType> {
    Ok(op.dtype("output_datatype")?.unwrap_or(DType::F32))
}

/// A sum of cosines with alternating signs.
fn window(b: &mut Builder, op: &Source, [level, first, second]: [f64; 3]) -> Result<ValueId> {
    let size = size(b, op, 0)?;
    let period = size as f64 - f64::from(op.int_or("periodic", 1) == 0);
    let taps = positions(b, DType::F64, &[size], 0)?;
    let weights = formula(b, [taps], |[tap]| {
        let wave = |turns: f64| (tap * (turns * TAU / period)).unary(Unary::Cos);
        level - wave(1.0) * first + wave(2.0) * second
    })?;
    b.convert(weights, output_dtype(op)?)
}

/// The real or complex numbers that a last axis of one or two holds.
fn numbers(b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let (x, last) = (b.convert(x, widened(b.dtype(x)))?, last_axis(b, x)?);
    match b.shape(x)[last] {
        1 => b.squeeze(x, &[last]),
        2 => {
            let (real, imaginary) = (b.pick(x, last, 0)?, b.pick(x, last, 1)?);
            b.binary(Binary::Complex, real, imaginary)
        }
        _ => Err(Error::invalid(format!("the last axis of {} is not 1 or 2", b.ty(x)))),
    }
}

fn parts(b: &mut Builder, x: ValueId, dtype: DType) -> Result<ValueId> {
    let parts = match b.dtype(x).is_complex() {
        true => vec![b.unary(Unary::Real, x)?, b.unary(Unary::Imag, x)?],
        false => vec![x],
    };
    let stacked = b.stack(&parts, b.rank(x))?;
    b.convert(stacked, dtype)
}

/// Along the last axis.
fn forward(b: &mut Builder, x: ValueId, length: usize, is_onesided: bool) -> Result<ValueId> {
    if is_onesided && !b.dtype(x).is_complex() {
        return fitted_fourier(b, x, &[length], Transform::Real);
    }
    let spectrum = fitted_fourier(b, x, &[length], Transform::Forward)?;
    b.narrow(spectrum, b.rank(x) - 1, 0, if is_onesided { length / 2 + 1 } else { length })
}

fn dft_along_operand(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let axis = if op.has(2) { op.constant_scalar(b, 2)?.to_i64() } else { -2 };
    dft(b, op, axis)
}

fn dft(b: &mut Builder, op: &Source, axis: i64) -> Result<ValueId> {
    let (given, is_onesided) = (op.input(0)?, op.flag("onesided"));
    let (axis, x) = (axis_of(axis, b.rank(given))?, numbers(b, given)?);
    ensure!(axis < b.rank(x), "the last axis holds the parts of numbers, not a signal");
    let (last, samples) = (b.rank(x) - 1, b.shape(x)[axis]);
    let length = match op.has(1) {
        true => size(b, op, 1)?,
        false if is_onesided && op.flag("inverse") => 2 * samples.saturating_sub(1),
        false => samples,
    };
    let lines = b.move_axis(x, axis, last)?;
    let lines = match (op.flag("inverse"), is_onesided) {
        (false, _) => forward(b, lines, length, is_onesided)?,
        (true, false) => fitted_fourier(b, lines, &[length], Transform::Inverse)?,
        (true, true) => fitted_fourier(b, lines, &[length], Transform::InverseReal)?,
    };
    let y = b.move_axis(lines, last, axis)?;
    parts(b, y, b.dtype(given))
}

fn stft(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (mut signal, window, step) = (op.input(0)?, op.optional(2)?, size(b, op, 1)?);
    // PyTorch leaves out the last axis of a real signal, and ONNX Runtime takes that.
    if b.rank(signal) == 2 {
        signal = b.expand(signal, 2)?;
    }
    let [_, samples, _] = dimensions(b, signal)?;
    let length = match window {
        _ if op.has(3) => size(b, op, 3)?,
        Some(window) => b.ty(window).count(),
        None => samples,
    };
    ensure!(
        step > 0 && (1..=samples).contains(&length),
        "{samples} samples have no frames of {length} at a step of {step}"
    );
    let zero = b.like(signal, 0);
    let mut frames = patches(b, signal, &[WindowAxis::valid(samples, length, step, 1)], zero)?;
    if let Some(window) = window {
        let column = b.reshape(window, &[length, 1])?;
        frames = b.multiply(frames, column)?;
    }
    let frames = numbers(b, frames)?;
    let spectra = forward(b, frames, length, op.int_or("onesided", 1) != 0)?;
    parts(b, spectra, b.dtype(signal))
}

/// Triangles whose corners are whole bins, evenly spaced in mels.
fn mel_weights(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (bands, length, rate) = (size(b, op, 0)?, size(b, op, 1)?, size(b, op, 2)? as f64);
    let [low, high] = [op.constant_scalar(b, 3)?, op.constant_scalar(b, 4)?]
        .map(|hertz| (hertz.to_f64() / 700.0).ln_1p());
    let corner = move |index: usize| {
        let hertz = 700.0 * (low + (high - low) * index as f64 / (bands + 2) as f64).exp_m1();
        ((length + 1) as f64 * hertz / rate).floor()
    };
    let weight = move |index: usize| {
        let (bin, band) = ((index / bands) as f64, index % bands);
        let [left, peak, right] = [band, band + 1, band + 2].map(corner);
        let slope =
            if bin < peak { (bin - left) / (peak - left) } else { (right - bin) / (right - peak) };
        if bin == peak { 1.0 } else { slope.max(0.0) }
    };
    let ty = TensorType::new(output_dtype(op)?, [length / 2 + 1, bands]);
    ensure!(ty.dtype != DType::String, "weights cannot be strings");
    let result = vec![ty.clone().into()];
    let fill =
        routine(move |_| Ok(vec![Tensor::from_scalars(ty.clone(), (0..ty.count()).map(weight))]));
    Ok(b.routine(fill, &[], result)[0])
}
