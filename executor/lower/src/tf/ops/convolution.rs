//! Convolutions of any rank, plain, grouped and depthwise, and their gradients.

use opscope_ir::element_count;
use opscope_runtime::ops::{Convolution, Direction};
use opscope_runtime::{Builder, Result, ValueId, ensure};

use super::window::{layout_of, sliding_of};
use crate::common::operands::shape_operand;
use crate::nn::convolution::{convolve, convolve_transposed, geometry};
use crate::source::{Source, size_of};
use crate::table::Family;
use crate::table::Rule::One;

use Filter::{Depthwise, Grouped};
use Given::{Sizes, Tensor};

pub(super) const OPS: Family = &[
    ("Conv", One(conv)),
    ("Conv2D", One(|b, op| forward(b, op, Grouped))),
    ("Conv2DBackpropFilter", One(|b, op| backprop_filter(b, op, Grouped, Sizes))),
    ("Conv2DBackpropFilterV2", One(|b, op| backprop_filter(b, op, Grouped, Tensor))),
    ("Conv2DBackpropInput", One(|b, op| backprop_input(b, op, Grouped, Sizes))),
    ("Conv2DBackpropInputV2", One(|b, op| backprop_input(b, op, Grouped, Tensor))),
    ("Conv3D", One(|b, op| forward(b, op, Grouped))),
    ("Conv3DBackpropFilter", One(|b, op| backprop_filter(b, op, Grouped, Tensor))),
    ("Conv3DBackpropFilterV2", One(|b, op| backprop_filter(b, op, Grouped, Sizes))),
    ("Conv3DBackpropInput", One(|b, op| backprop_input(b, op, Grouped, Tensor))),
    ("Conv3DBackpropInputV2", One(|b, op| backprop_input(b, op, Grouped, Sizes))),
    ("DepthwiseConv2dNative", One(|b, op| forward(b, op, Depthwise))),
    ("DepthwiseConv2dNativeBackpropFilter", One(|b, op| backprop_filter(b, op, Depthwise, Sizes))),
    ("DepthwiseConv2dNativeBackpropInput", One(|b, op| backprop_input(b, op, Depthwise, Sizes))),
];

/// The last two axes of a filter.
#[derive(Clone, Copy)]
pub(super) enum Filter {
    /// `[channels / groups, features]`, as the core has them.
    Grouped,
    /// `[channels, multiplier]`.
    Depthwise,
}

impl Filter {
    fn core_shape(self, mut shape: Vec<usize>) -> Vec<usize> {
        if let (Depthwise, [.., channels, features]) = (self, &mut shape[..]) {
            (*channels, *features) = (1, channels.saturating_mul(*features));
        }
        shape
    }

    fn to_core(self, b: &mut Builder, filter: ValueId) -> Result<ValueId> {
        b.reshape(filter, &self.core_shape(b.shape(filter)))
    }
}

/// How a gradient op is told the shape of its result.
#[derive(Clone, Copy)]
enum Given {
    Sizes,
    Tensor,
}

impl Given {
    fn shape(self, b: &mut Builder, op: &Source, index: usize) -> Result<Vec<usize>> {
        match self {
            Sizes => shape_operand(b, op, index),
            Tensor => Ok(b.shape(op.input(index)?)),
        }
    }
}

pub(super) fn forward(b: &mut Builder, op: &Source, kind: Filter) -> Result<ValueId> {
    let layout = layout_of(op)?;
    let operands = [layout.enter(b, op.input(0)?)?, kind.to_core(b, op.input(1)?)?];
    let output = convolve(b, operands, &sliding_of(op, layout, "dilations")?)?;
    layout.leave(b, output)
}

/// Has any number of batch axes.
fn conv(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ([input, filter], layout) = (op.operands()?, layout_of(op)?);
    let (shape, batch_axes) =
        (b.shape(input), size_of(op.attributes.int("batch_dims").unwrap_or(1))?);
    ensure!(batch_axes < shape.len(), "{} does not have {batch_axes} batch axes", b.ty(input));
    let (batch, example) = shape.split_at(batch_axes);
    let input = b.reshape(input, &[&[element_count(batch)], example].concat())?;
    let input = layout.enter(b, input)?;
    let output = convolve(b, [input, filter], &sliding_of(op, layout, "dilations")?)?;
    let output = layout.leave(b, output)?;
    b.reshape(output, &[batch, &b.shape(output)[1..]].concat())
}

fn backprop_input(b: &mut Builder, op: &Source, kind: Filter, given: Given) -> Result<ValueId> {
    let ([_, filter, gradient], layout) = (op.operands()?, layout_of(op)?);
    let gradient = layout.enter(b, gradient)?;
    let shape = match (&given.shape(b, op, 0)?[..], &b.shape(filter)[..]) {
        (&[height, width], &[_, _, channels, _]) => {
            vec![b.shape(gradient)[0], height, width, channels]
        }
        (whole, _) => layout.entered(whole.to_vec()),
    };
    let filter = kind.to_core(b, filter)?;
    let result =
        convolve_transposed(b, [gradient, filter], &shape, &sliding_of(op, layout, "dilations")?)?;
    layout.leave(b, result)
}

fn backprop_filter(b: &mut Builder, op: &Source, kind: Filter, given: Given) -> Result<ValueId> {
    let ([input, _, gradient], layout) = (op.operands()?, layout_of(op)?);
    let (operands, shape) =
        ([layout.enter(b, input)?, layout.enter(b, gradient)?], given.shape(b, op, 1)?);
    let sliding = sliding_of(op, layout, "dilations")?;
    let forward = geometry(&b.shape(operands[0]), &kind.core_shape(shape.clone()), &sliding)?;
    let result =
        b.convolve(Convolution { direction: Direction::FilterGradient, ..forward }, operands)?;
    b.reshape(result, &shape)
}
