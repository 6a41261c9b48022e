//! Batched matrix products.

use opscope_ir::{DType, TensorType, element_count};
use opscope_kernels::matrix::Product;

use super::epilogue::Finisher;
use super::plain_product::{self, Line};
use super::rule::leading;
use super::tuned_product::{self, Binding, matrices};
use super::{Epilogue, Operand, Prepared, Rule, Site, Work, block_product};
use crate::{Result, ensure};

/// `[batch.., rows.., depth..] x [batch.., depth.., columns..] -> [batch.., rows.., columns..]`.
///
/// Beside a left operand of `f32`, the right one may be of `bf16` or `f16`, or of integers in blocks.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Contraction {
    pub batch_axes: usize,
    pub depth_axes: usize,
    pub epilogue: Epilogue,
    /// Whether the left operand may be rounded to 8 bits, where it meets blocks of integers.
    pub may_quantize_left: bool,
    /// For a constant right operand of integers, which only the fuser makes: the steps of the depth in
    /// a block. The op's last two inputs are then the scales and the zero points, `[blocks, columns]`.
    pub block: Option<usize>,
}

impl Contraction {
    /// A product with nothing fused to it.
    pub fn new(batch_axes: usize, depth_axes: usize) -> Contraction {
        Contraction { batch_axes, depth_axes, ..Contraction::default() }
    }

    /// The inputs before the scales and the zero points.
    pub(super) fn leading_count(&self, all: usize) -> usize {
        all - if self.block.is_some() { 2 } else { 0 }
    }

    pub(super) fn column_axes(&self, inputs: &[Operand]) -> usize {
        inputs[1].ty.rank() - self.batch_axes - self.depth_axes
    }

    fn prepare_plain(&self, site: &Site) -> Prepared {
        let (batch, right) = site.inputs[1].shape().split_at(self.batch_axes);
        let (depth, columns) = right.split_at(self.depth_axes);
        let [batch, depth, columns] = [batch, depth, columns].map(element_count);
        let rows = site.outputs[0].ty.count() / columns / batch;
        plain_product::prepare(site, move |visit| {
            for row in 0..batch * rows {
                for step in 0..depth {
                    let starts =
                        [row * depth + step, (row / rows * depth + step) * columns, row * columns];
                    visit(Line { starts, strides: [0, 1, 1], len: columns });
                }
            }
        })
    }
}

impl Rule for Contraction {
    fn infer(&self, inputs: &[&TensorType]) -> Result<Vec<TensorType>> {
        let [left, right] = leading(inputs)?;
        let (batch, shared) = (self.batch_axes, self.batch_axes + self.depth_axes);
        let kept = left.rank().saturating_sub(self.depth_axes);
        let is_narrow = self.block.is_some() || matches!(right.dtype, DType::BF16 | DType::F16);
        let is_widened = left.dtype == DType::F32 && is_narrow;
        ensure!(
            (left.dtype == right.dtype || is_widened)
                && left.rank().min(right.rank()) >= shared
                && left.shape[..batch] == right.shape[..batch]
                && left.shape[kept..] == right.shape[batch..shared],
            "cannot multiply {left} by {right}"
        );
        Ok(vec![TensorType::new(
            left.dtype,
            [&left.shape[..kept], &right.shape[shared..]].concat(),
        )])
    }

    fn verify(&self, inputs: &[&TensorType], outputs: &[TensorType]) -> Result<()> {
        let (depth, columns) = inputs[1].shape[self.batch_axes..].split_at(self.depth_axes);
        let (inputs, parameters) = inputs.split_at(self.leading_count(inputs.len()));
        if let Some(block) = self.block {
            let blocks = element_count(depth).div_ceil(block);
            let wanted = &TensorType::new(DType::F32, [blocks, element_count(columns)]);
            ensure!(parameters == [wanted; 2], "the scales and zero points should be {wanted}");
        }
        self.epilogue.verify(inputs, &outputs[0], element_count(columns))
    }

    fn work(&self, inputs: &[&TensorType], outputs: &[&TensorType]) -> Work {
        let depth = &inputs[1].shape[self.batch_axes..][..self.depth_axes];
        self.epilogue.added_to(Work::macs(outputs[0].count(), element_count(depth)), outputs[0])
    }

    fn prepare(&self, site: &Site) -> Result<Prepared> {
        let (left, right) = (&site.inputs[0], &site.inputs[1]);
        if left.ty.dtype != DType::F32 {
            return Ok(self.prepare_plain(site));
        }
        let left = matrices(left, self.batch_axes, left.ty.rank() - self.depth_axes);
        let right = matrices(right, self.batch_axes, self.batch_axes + self.depth_axes);
        if let Some(size) = self.block {
            return block_product::prepare(self, site, [left, right], size);
        }
        let setting = tuned_product::setting(site, self.packs(1, site.inputs));
        let layout = format!("{right:?}");
        let product = Box::new(Product::new(setting, left, right));
        let finisher = Finisher::new(&self.epilogue, site, self.column_axes(site.inputs))?;
        let binding = Binding::new(site, &*product, setting, &layout, finisher)?;
        Ok(tuned_product::prepare(product, binding))
    }

    fn accepts(&self, index: usize, inputs: &[Operand]) -> bool {
        match index {
            0 if self.may_quantize_left && self.block.is_some() => false,
            0 | 1 => inputs[0].ty.dtype == DType::F32,
            _ if index >= self.leading_count(inputs.len()) => true,
            _ => self.epilogue.accepts(index, inputs, self.column_axes(inputs)),
        }
    }

    fn packs(&self, index: usize, inputs: &[Operand]) -> bool {
        // Packing would store a matrix that the whole batch shares once for each of them.
        let is_repeated = |axis: usize| inputs[1].strides[axis] == 0 && inputs[1].shape()[axis] > 1;
        index == 1 && inputs[0].ty.dtype == DType::F32 && !(0..self.batch_axes).any(is_repeated)
    }

    fn may_overwrite(&self, input: usize, _: usize) -> bool {
        self.epilogue.is_residual(input)
    }
}
