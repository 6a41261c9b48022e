//! A sparse matrix of constant weights applied along one axis, as in resizing an image.

use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};
use opscope_ir::{DType, TensorType, element_count};
pub use opscope_kernels::Taps;

use super::rule::leading;
use super::{Io, Prepared, Rule, Site, Work};
use crate::{Result, ensure};

#[derive(Clone, Debug, PartialEq)]
pub struct Resample {
    pub axis: usize,
    /// One for each index of the output along the axis.
    pub taps: Arc<[Taps]>,
}

impl Rule for Resample {
    fn infer(&self, inputs: &[&TensorType]) -> Result<Vec<TensorType>> {
        let mut ty = leading::<1>(inputs)?[0].clone();
        let length = ty.shape.get(self.axis).copied().unwrap_or(0);
        let fits = self.taps.iter().flatten().all(|&(source, _)| (source as usize) < length);
        ensure!(
            ty.dtype == DType::F32 && self.axis < ty.rank() && fits,
            "cannot resample axis {} of {ty}",
            self.axis
        );
        ty.shape[self.axis] = self.taps.len();
        Ok(vec![ty])
    }

    fn work(&self, _: &[&TensorType], outputs: &[&TensorType]) -> Work {
        let weights: usize = self.taps.iter().map(Vec::len).sum();
        Work::flops(outputs[0].count() / self.taps.len().max(1), 2 * weights as u64)
    }

    fn prepare(&self, site: &Site) -> Result<Prepared> {
        let (taps, shape) = (self.taps.clone(), site.inputs[0].shape());
        let line = [shape[self.axis], element_count(&shape[self.axis + 1..])];
        Ok(Prepared::new(move |io: Io| {
            opscope_kernels::resample(
                io.pool,
                &taps,
                line,
                cast_slice(io.inputs[0]),
                cast_slice_mut(io.outputs[0]),
            );
            Ok(())
        }))
    }
}
