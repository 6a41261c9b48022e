//! Attention, without its matrix of scores. Only rewrites make one.

use bytemuck::cast_slice_mut;
use opscope_ir::{DType, TensorType};
use opscope_kernels::{Isa, matrix};

use super::rule::leading;
use super::tuned_product::{floats, matrices};
use super::{Operand, Prepared, Rule, Site, Work};
use crate::tile::Tail;
use crate::{Program, Result, ensure, strides};

/// `scores(queries x keys) x values`, on `f32`: `[batch.., rows.., depth]`, `[batch.., depth, n]` and
/// `[batch.., n, columns]` give `[batch.., rows.., columns]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Attention {
    pub batch_axes: usize,
    /// Works on rows of `n`. Its input 0 is the first product, and its others are the op's last.
    pub scores: Program,
}

/// The shape of the queries, with the last size of another operand.
fn rows_of(queries: &TensorType, other: &TensorType) -> Vec<usize> {
    [&queries.shape[..queries.rank() - 1], &other.shape[other.rank() - 1..]].concat()
}

impl Rule for Attention {
    fn infer(&self, inputs: &[&TensorType]) -> Result<Vec<TensorType>> {
        let (factors @ [queries, keys, values], batch) = (leading(inputs)?, self.batch_axes);
        ensure!(
            queries.rank() > batch
                && [keys.rank(), values.rank()] == [batch + 2; 2]
                && factors.iter().all(|factor| {
                    factor.dtype == DType::F32
                        && factor.count() > 0
                        && factor.shape[..batch] == queries.shape[..batch]
                })
                && queries.shape[queries.rank() - 1] == keys.shape[batch]
                && keys.shape[batch + 1] == values.shape[batch],
            "{queries} cannot attend to {keys} and {values}"
        );
        Ok(vec![TensorType::new(DType::F32, rows_of(queries, values))])
    }

    fn verify(&self, inputs: &[&TensorType], _: &[TensorType]) -> Result<()> {
        let scores = TensorType::new(DType::F32, rows_of(inputs[0], inputs[1]));
        self.scores.verify_as_tail(&scores, &inputs[3..])
    }

    fn work(&self, inputs: &[&TensorType], _: &[&TensorType]) -> Work {
        let scores = rows_of(inputs[0], inputs[1]);
        let depths = inputs[1].shape[self.batch_axes] + inputs[2].shape[self.batch_axes + 1];
        Work::macs(opscope_ir::element_count(&scores), depths) + self.scores.work(&scores)
    }

    fn prepare(&self, site: &Site) -> Result<Prepared> {
        let weigh =
            Tail::on(&rows_of(&site.inputs[0].ty, &site.inputs[1].ty), &self.scores, site, 1)?;
        let operands = [&site.inputs[0], &site.inputs[1], &site.inputs[2], &site.outputs[0]];
        let operands =
            operands.map(|operand| matrices(operand, self.batch_axes, operand.ty.rank() - 1));
        let kernel = matrix::Attention::new(Isa::best(), site.pool.threads(), operands)?;
        let scratch_bytes = kernel.scratch_len().saturating_mul(size_of::<f32>());
        let prepared = Prepared::new(move |io| {
            let (factors, scratch) = (
                [0, 1, 2].map(|at| floats(io.inputs[at])),
                cast_slice_mut(&mut io.scratch[..scratch_bytes]),
            );
            kernel.run(io.pool, factors, cast_slice_mut(io.outputs[0]), scratch, &|block| {
                weigh.apply(io.inputs, block)
            });
            Ok(())
        });
        Ok(Prepared { scratch_bytes, ..prepared })
    }

    fn accepts(&self, index: usize, inputs: &[Operand]) -> bool {
        index < 3 || Tail::accepts(&inputs[index], 1)
    }

    /// Like the queries: heads that were split from a row can then be joined again without a copy.
    fn output_strides(&self, inputs: &[Operand], output: &TensorType) -> Vec<usize> {
        let like = strides::ordered_like(&output.shape, inputs[0].shape(), &inputs[0].strides);
        if like.last() == Some(&1) { like } else { strides::row_major(&output.shape) }
    }
}
