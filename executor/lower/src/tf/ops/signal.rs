//! Fourier transforms over the last axes, and the speech features made from them.

use opscope_runtime::{Builder, Result, ValueId, ensure};

use crate::common::arrays::fourier_of_lengths;
use crate::common::audio::{audio_spectrogram, mfcc};
use crate::nn::fourier::{Transform, fourier};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    ("AudioSpectrogram", One(audio_spectrogram)),
    ("FFT", One(|b, op| complex(b, op, Transform::Forward, 1))),
    ("FFT2D", One(|b, op| complex(b, op, Transform::Forward, 2))),
    ("FFT3D", One(|b, op| complex(b, op, Transform::Forward, 3))),
    ("IFFT", One(|b, op| complex(b, op, Transform::Inverse, 1))),
    ("IFFT2D", One(|b, op| complex(b, op, Transform::Inverse, 2))),
    ("IFFT3D", One(|b, op| complex(b, op, Transform::Inverse, 3))),
    ("IRFFT", One(|b, op| fourier_of_lengths(b, op, Transform::InverseReal))),
    ("IRFFT2D", One(|b, op| fourier_of_lengths(b, op, Transform::InverseReal))),
    ("IRFFT3D", One(|b, op| fourier_of_lengths(b, op, Transform::InverseReal))),
    ("Mfcc", One(|b, op| mfcc(b, op, |hertz| hertz))),
    ("RFFT", One(|b, op| fourier_of_lengths(b, op, Transform::Real))),
    ("RFFT2D", One(|b, op| fourier_of_lengths(b, op, Transform::Real))),
    ("RFFT3D", One(|b, op| fourier_of_lengths(b, op, Transform::Real))),
];

fn complex(b: &mut Builder, op: &Source, kind: Transform, axes: usize) -> Result<ValueId> {
    let shape = b.shape(op.input(0)?);
    ensure!(axes <= shape.len(), "cannot transform {axes} axes of the shape {shape:?}");
    fourier(b, op.input(0)?, &shape[shape.len() - axes..], kind)
}
