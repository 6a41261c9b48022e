//! Tensors made from nothing but their indices.

use bytemuck::{cast_slice, cast_slice_mut};
use opscope_ir::{DType, Scalar, TensorType};
use opscope_kernels::Philox;

use super::rule::leading;
use super::{Io, Prepared, Rule, Site, Work};
use crate::{Result, ensure};

/// 0, 1, 2, ... in a tensor of rank 1.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Iota(pub TensorType);

impl Rule for Iota {
    fn infer(&self, _: &[&TensorType]) -> Result<Vec<TensorType>> {
        ensure!(self.0.dtype != DType::String, "cannot count in strings");
        Ok(vec![self.0.clone()])
    }

    fn work(&self, _: &[&TensorType], _: &[&TensorType]) -> Work {
        Work::NONE
    }

    fn prepare(&self, _: &Site) -> Result<Prepared> {
        fn count<T: bytemuck::Pod>(output: &mut [u8], number: impl Fn(usize) -> T) {
            let elements = cast_slice_mut(output).iter_mut().enumerate();
            elements.for_each(|(index, element)| *element = number(index));
        }
        let dtype = self.0.dtype;
        Ok(Prepared::new(move |io: Io| {
            match dtype {
                DType::I32 | DType::U32 => count(io.outputs[0], |index| index as u32),
                DType::I64 | DType::U64 => count(io.outputs[0], |index| index as u64),
                DType::F32 => count(io.outputs[0], |index| index as f32),
                _ => (io.outputs[0].chunks_mut(dtype.size()).zip(0..))
                    .for_each(|(element, index)| Scalar::Int(index).write(dtype, element)),
            }
            Ok(())
        }))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Distribution {
    /// `u64`, every pattern alike.
    Bits,
    /// `u32`, every pattern alike.
    Words,
    /// `f32` in `[0, 1)`.
    Uniform,
    /// `f32` with mean 0 and variance 1.
    Normal,
    /// Normal, drawn again until within two standard deviations.
    TruncatedNormal,
}

/// The numbers of the Philox generator whose state is the one input: a `u64` key, and perhaps the
/// low and the high word of a counter.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Random {
    pub distribution: Distribution,
    pub shape: Vec<usize>,
}

impl Rule for Random {
    fn infer(&self, inputs: &[&TensorType]) -> Result<Vec<TensorType>> {
        let [key] = leading(inputs)?;
        ensure!(
            key.dtype == DType::U64 && [1, 3].contains(&key.count()),
            "{key} is not a random key"
        );
        let dtype = match self.distribution {
            Distribution::Bits => DType::U64,
            Distribution::Words => DType::U32,
            _ => DType::F32,
        };
        Ok(vec![TensorType::new(dtype, self.shape.clone())])
    }

    fn work(&self, _: &[&TensorType], outputs: &[&TensorType]) -> Work {
        Work { macs: 0, flops: 1, transcendentals: 1 }.times(outputs[0].count() as u64)
    }

    fn prepare(&self, _: &Site) -> Result<Prepared> {
        let distribution = self.distribution;
        Ok(Prepared::new(move |io: Io| {
            let (state, output): (&[u64], _) = (cast_slice(io.inputs[0]), &mut *io.outputs[0]);
            let counter =
                state[1..].iter().rev().fold(0, |high, &low| high << 64 | u128::from(low));
            let generator = Philox { key: state[0], counter };
            match distribution {
                Distribution::Bits | Distribution::Words => {
                    generator.words(io.pool, cast_slice_mut(output))
                }
                Distribution::Uniform => generator.uniform(io.pool, cast_slice_mut(output)),
                Distribution::Normal => generator.normal(io.pool, cast_slice_mut(output)),
                Distribution::TruncatedNormal => {
                    generator.truncated_normal(io.pool, cast_slice_mut(output))
                }
            }
            Ok(())
        }))
    }
}
