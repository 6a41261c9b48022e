//! Convolutions: plain, grouped, depthwise and transposed, in two and three dimensions.

use opscope_runtime::ops::WindowAxis;
use opscope_runtime::{Builder, Error, Result, ValueId, ensure};

use super::quantized::{weighted_operands, with_weights};
use crate::nn::convolution::{convolve, convolve_transposed};
use crate::nn::dimensions;
use crate::nn::weighted::Weighted;
use crate::nn::window::{Edges, Sliding};
use crate::source::{Source, size_of, sizes_of};
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    ("conv_2d", One(conv_2d)),
    ("conv_3d", One(conv_3d)),
    ("conv_3d_transpose", One(conv_3d_transpose)),
    ("depthwise_conv_2d", One(depthwise_conv_2d)),
    ("transpose_conv", One(transpose_conv)),
];

/// `axes` has the letter by which the attributes know each spatial axis.
fn sliding(op: &Source, axes: &str) -> Result<Sliding> {
    let dilation =
        |axis| size_of(op.attributes.int(&format!("dilation_{axis}_factor")).unwrap_or(1));
    Ok(Sliding {
        strides: axes
            .chars()
            .map(|axis| op.size(&format!("stride_{axis}")))
            .collect::<Result<_>>()?,
        dilations: axes.chars().map(dilation).collect::<Result<_>>()?,
        edges: match op.str("padding")? {
            "SAME" => Edges::Same,
            "VALID" => Edges::Valid,
            other => return Err(Error::invalid(format!("{other:?} is not a kind of padding"))),
        },
    })
}

/// The op's window of this height and width over its first operand.
pub(super) fn window(b: &Builder, op: &Source, sizes: [usize; 2]) -> Result<[WindowAxis; 2]> {
    let window = sliding(op, "hw")?.window(&b.shape(op.input(0)?), &sizes)?;
    Ok([window[0], window[1]])
}

fn conv_2d(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let op = &with_weights(b, op)?;
    let weighted = weighted_operands(b, op, [0, 1, 2])?.require_scales_along(0)?;
    // LiteRT gives a float input a zero point only if the weights have a scale for each feature.
    let is_asymmetric = weighted.filter.scheme.is_some_and(|scheme| scheme.axis.is_some());
    grouped(b, op, Weighted { is_asymmetric, ..weighted })
}

fn depthwise_conv_2d(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let op = &with_weights(b, op)?;
    let weighted = weighted_operands(b, op, [0, 1, 2])?.require_scales_along(3)?;
    let filter = weighted.filter.with(b.permute(weighted.filter.value, &[3, 1, 2, 0])?);
    grouped(b, op, Weighted { filter, is_asymmetric: true, ..weighted })
}

fn grouped(b: &mut Builder, op: &Source, weighted: Weighted) -> Result<ValueId> {
    let (input, filter) = (weighted.input.value, weighted.filter.value);
    let ([.., channels], [_, height, width, depth]) =
        (dimensions::<4>(b, input)?, dimensions(b, filter)?);
    ensure!(
        depth > 0 && channels.is_multiple_of(depth),
        "{} does not fit the channels of {}",
        b.ty(op.input(1)?),
        b.ty(input)
    );
    weighted.convolve(b, window(b, op, [height, width])?, channels / depth)
}

fn transpose_conv(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let op = &with_weights(b, op)?;
    let (shape, sliding) = (sizes_of(&op.constant_ints(b, 0)?)?, sliding(op, "hw")?);
    let weighted = weighted_operands(b, op, [2, 1, 3])?.require_scales_along(0)?;
    Weighted { is_asymmetric: true, ..weighted }.on_floats(b, |b, [input, filter]| {
        let filter = b.permute(filter, &[1, 2, 0, 3])?;
        convolve_transposed(b, [input, filter], &shape, &sliding)
    })
}

/// In three dimensions, filters are laid out as TensorFlow's.
fn volumetric<'a>(b: &Builder, op: &'a Source, operands: [usize; 3]) -> Result<Weighted<'a>> {
    let weighted = weighted_operands(b, op, operands)?;
    match weighted.filter.scheme {
        None => Ok(weighted),
        Some(_) => Err(Error::unsupported("quantized weights in three dimensions")),
    }
}

fn conv_3d(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let sliding = sliding(op, "dhw")?;
    volumetric(b, op, [0, 1, 2])?.on_floats(b, |b, operands| convolve(b, operands, &sliding))
}

fn conv_3d_transpose(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (shape, sliding) = (sizes_of(&op.constant_ints(b, 0)?)?, sliding(op, "dhw")?);
    volumetric(b, op, [2, 1, 3])?
        .on_floats(b, |b, operands| convolve_transposed(b, operands, &shape, &sliding))
}
