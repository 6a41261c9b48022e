//! Products, convolutions and pools. Floats narrower than `f32` are computed in `f32`.

use super::{Builder, broadcast_shape};
use crate::ops::{Contraction, Convolution, Op, Pool, PoolGradient};
use crate::{OpKind, Result, ValueId, ensure};

/// The part that one operand's axes play in a general product.
#[derive(Clone, Copy, Debug)]
pub struct ContractionAxes<'a> {
    pub operand: ValueId,
    pub batch: &'a [usize],
    pub depth: &'a [usize],
}

impl ContractionAxes<'_> {
    fn free(&self, rank: usize) -> Vec<usize> {
        (0..rank).filter(|axis| !self.batch.contains(axis) && !self.depth.contains(axis)).collect()
    }
}

impl Builder {
    /// A general product. The result's axes are the batch, the left's others, the right's others.
    pub fn contract(&mut self, left: ContractionAxes, right: ContractionAxes) -> Result<ValueId> {
        ensure!(
            left.batch.len() == right.batch.len() && left.depth.len() == right.depth.len(),
            "the operands have different numbers of batch or contracted axes"
        );
        let (batch_axes, depth_axes) = (left.batch.len(), left.depth.len());
        self.describe(OpKind::MatMul { is_batched: batch_axes > 0 });
        let left_order = [left.batch, &left.free(self.rank(left.operand)), left.depth].concat();
        let right_order =
            [right.batch, right.depth, &right.free(self.rank(right.operand))].concat();
        self.widened(&[left.operand, right.operand], |b, wide| {
            let operands = [b.permute(wide[0], &left_order)?, b.permute(wide[1], &right_order)?];
            b.compute(Op::Contraction(Contraction::new(batch_axes, depth_axes)), &operands)
        })
    }

    /// `[.., rows, depth] x [.., depth, columns]`, with the leading axes broadcast as in NumPy.
    pub fn matmul(&mut self, left: ValueId, right: ValueId) -> Result<ValueId> {
        let shapes = [self.shape(left), self.shape(right)];
        let (Some((left_batch, left_matrix)), Some((right_batch, right_matrix))) =
            (shapes[0].split_last_chunk::<2>(), shapes[1].split_last_chunk::<2>())
        else {
            let message = format!("cannot multiply {} by {}", self.ty(left), self.ty(right));
            return Err(crate::Error::Invalid(message));
        };
        let batch = broadcast_shape(left_batch, right_batch)?;
        let left = self.broadcast(left, &[&batch, &left_matrix[..]].concat())?;
        // One matrix on the right makes the left's batch more rows of a single product.
        let shared = if right_batch.iter().all(|&size| size == 1) { &[] } else { &batch[..] };
        let right = match shared {
            [] => self.reshape(right, right_matrix)?,
            _ => self.broadcast(right, &[shared, right_matrix].concat())?,
        };
        let axes: Vec<_> = (0..shared.len()).collect();
        self.contract(
            ContractionAxes { operand: left, batch: &axes, depth: &[batch.len() + 1] },
            ContractionAxes { operand: right, batch: &axes, depth: &[shared.len()] },
        )
    }

    /// The operands are the two tensors that the convolution's direction names.
    pub fn convolve(
        &mut self,
        convolution: Convolution,
        operands: [ValueId; 2],
    ) -> Result<ValueId> {
        let Convolution { direction, groups, .. } = convolution;
        self.describe(OpKind::Convolution {
            direction,
            window: convolution.window.clone(),
            groups,
        });
        self.widened(&operands, |b, wide| b.compute(Op::Convolution(convolution), wide))
    }

    pub fn pool(&mut self, pool: Pool, input: ValueId) -> Result<ValueId> {
        self.describe(OpKind::Pool(pool.clone()));
        self.widened(&[input], |b, wide| b.compute(Op::Pool(pool), wide))
    }

    pub fn pool_gradient(
        &mut self,
        pool: Pool,
        input: ValueId,
        output: ValueId,
    ) -> Result<ValueId> {
        self.widened(&[input, output], |b, wide| {
            b.compute(Op::PoolGradient(PoolGradient(pool)), wide)
        })
    }
}
