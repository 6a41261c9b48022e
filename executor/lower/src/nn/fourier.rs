//! Fourier transforms.

use opscope_ir::{DType, TensorType};
use opscope_runtime::ops::{Fourier, Op, Padding};
use opscope_runtime::{Builder, Error, Result, ValueId, ensure};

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
    let is_real = matches!(kind, Transform::Real | Transform::InverseReal);
    let is_inverse = matches!(kind, Transform::Inverse | Transform::InverseReal);
    let dtype_if = |is_real| if is_real { complex.real() } else { complex };
    if length == 0 {
        let result = TensorType::new(dtype_if(kind == Transform::InverseReal), ty.shape);
        return Ok(b.splat(result, 0));
    }
    let mut x = b.convert(operand, dtype_if(kind == Transform::Real))?;
    let along_last = Op::Fourier(Fourier { length, is_real, is_inverse });
    // The other axes are transformed on the complex side.
    if !is_inverse {
        x = b.compute(along_last.clone(), &[x])?;
    }
    for (axis, &length) in (last - outer.len()..).zip(outer).filter(|(_, length)| **length > 1) {
        let lines = b.move_axis(x, axis, last)?;
        x = b.compute(Op::Fourier(Fourier { length, is_real: false, is_inverse }), &[lines])?;
        x = b.move_axis(x, last, axis)?;
    }
    if is_inverse { b.compute(along_last, &[x]) } else { Ok(x) }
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
