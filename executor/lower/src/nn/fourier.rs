//! Fourier transforms.

use num_complex::Complex64;
use opscope_ir::{DType, Tensor};
use opscope_runtime::ops::{Padding, routine};
use opscope_runtime::{Builder, Error, Result, Unary, ValueId, ensure};
use rustfft::{FftDirection, FftPlanner};

use super::arithmetic::conjugate;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Transform {
    Forward,
    Inverse,
    /// From real numbers to half of their spectrum.
    Real,
    InverseReal,
}

/// Transforms the last axes.
pub(crate) fn fourier(
    b: &mut Builder,
    operand: ValueId,
    lengths: &[usize],
    kind: Transform,
) -> Result<ValueId> {
    let ty = b.ty(operand);
    let complex = if ty.dtype.real() == DType::F64 { DType::C128 } else { DType::C64 };
    let Some((&length, outer)) = lengths.split_last().filter(|_| lengths.len() <= ty.rank()) else {
        return Err(Error::invalid(format!("cannot transform {} axes of {ty}", lengths.len())));
    };
    let (last, kept) = (ty.rank() - 1, if length == 0 { 0 } else { length / 2 + 1 });
    let given = [outer, &[if kind == Transform::InverseReal { kept } else { length }]].concat();
    ensure!(ty.shape.ends_with(&given), "{ty} does not fit the lengths {lengths:?}");
    let (operand, mut outer) = (b.convert(operand, complex)?, last - outer.len()..last);
    let (forward, inverse) = (FftDirection::Forward, FftDirection::Inverse);
    match kind {
        Transform::Forward => {
            outer.chain([last]).try_fold(operand, |x, axis| transform(b, x, axis, forward))
        }
        Transform::Inverse => {
            outer.chain([last]).try_fold(operand, |x, axis| transform(b, x, axis, inverse))
        }
        Transform::Real => {
            let spectrum = transform(b, operand, last, forward)?;
            let half = b.narrow(spectrum, last, 0, kept)?;
            outer.try_fold(half, |x, axis| transform(b, x, axis, forward))
        }
        Transform::InverseReal => {
            let half = outer.try_fold(operand, |x, axis| transform(b, x, axis, inverse))?;
            let mirrored = b.narrow(half, last, 1, length - kept)?;
            let mirrored = b.reverse(mirrored, &[last])?;
            let mirrored = conjugate(b, mirrored)?;
            let spectrum = b.concatenate(&[half, mirrored], last)?;
            let signal = transform(b, spectrum, last, inverse)?;
            b.unary(Unary::Real, signal)
        }
    }
}

/// Transforms each line along one axis. The inverse divides by the length.
fn transform(
    b: &mut Builder,
    operand: ValueId,
    axis: usize,
    direction: FftDirection,
) -> Result<ValueId> {
    let last = b.rank(operand) - 1;
    let lines = b.move_axis(operand, axis, last)?;
    let ty = b.ty(lines);
    if ty.count() == 0 {
        return Ok(operand);
    }
    let length = ty.shape[last];
    let scale = if direction == FftDirection::Inverse { 1.0 / length as f64 } else { 1.0 };
    let run = routine(move |inputs| {
        let mut numbers: Vec<Complex64> =
            inputs[0].scalars().map(|x| x.to_complex() * scale).collect();
        FftPlanner::new().plan_fft(length, direction).process(&mut numbers);
        Ok(vec![Tensor::from_scalars(inputs[0].ty().clone(), numbers)])
    });
    let transformed = b.routine(run, &[lines], vec![ty.into()])[0];
    b.move_axis(transformed, last, axis)
}

/// The input is cut, or padded with zeros, to fit the lengths.
pub(crate) fn fitted_fourier(
    b: &mut Builder,
    x: ValueId,
    lengths: &[usize],
    kind: Transform,
) -> Result<ValueId> {
    let (shape, mut wanted) = (b.shape(x), lengths.to_vec());
    if let Some(last) = wanted.last_mut().filter(|_| kind == Transform::InverseReal) {
        *last = *last / 2 + 1;
    }
    let mut edges = vec![Padding::default(); shape.len()];
    for ((edge, &length), wanted) in
        edges.iter_mut().zip(&shape).rev().zip(wanted.into_iter().rev())
    {
        edge.after = wanted as i64 - length as i64;
    }
    let zero = b.like(x, 0);
    let x = b.pad(x, zero, &edges)?;
    fourier(b, x, lengths, kind)
}
