//! Fourier transforms.

use opscope_runtime::{Builder, Error, Result, ValueId};

use crate::nn::fourier::{Transform, fourier};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[("fft", One(fft))];

fn fft(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [operand] = op.operands()?;
    let kind = match op.str("fft_type")? {
        "FFT" => Transform::Forward,
        "IFFT" => Transform::Inverse,
        "RFFT" => Transform::Real,
        "IRFFT" => Transform::InverseReal,
        other => return Err(Error::invalid(format!("{other:?} is not a kind of transform"))),
    };
    fourier(b, operand, &op.sizes("fft_length")?, kind)
}
