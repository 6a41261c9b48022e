//! Products of floats with weights that are stored as blocks of small integers.

use opscope_ir::DType;
use opscope_runtime::ops::{Contraction, Op};
use opscope_runtime::{Builder, OpKind, Result, ValueId, ensure};

use super::dimensions;
use super::quantization::{Affine, Granularity};

/// A matrix whose elements are `scale * (value - zero)`. A plan packs it in the width of the values.
#[derive(Clone, Copy, Debug)]
pub struct BlockWeights {
    /// `[features, depth]`, of integers. They may go on past the depth, to the end of the last block.
    pub values: ValueId,
    /// Floats, one for each block of each feature in turn.
    pub scales: ValueId,
    /// Like the scales, or one for all. Without them the weights are symmetric about zero.
    pub zeros: Option<ValueId>,
    /// The steps of the depth that share a scale.
    pub block: usize,
}

impl BlockWeights {
    /// `[rows.., depth]` times the weights gives `[rows.., features]`, in `f32`. With
    /// `quantizes_input`, each block of a row may be rounded to 8 bits, for integer dot products.
    pub fn multiply(
        self,
        b: &mut Builder,
        input: ValueId,
        quantizes_input: bool,
    ) -> Result<ValueId> {
        b.describe(OpKind::MatMul { is_batched: false });
        b.origin_mut(b.origin()).unpacks_weights = true;
        let depth = b.shape(input)[super::last_axis(b, input)?];
        let [features, stored] = dimensions(b, self.values)?;
        let whole = depth.checked_next_multiple_of(self.block).unwrap_or(0);
        ensure!(
            (depth..=whole).contains(&stored),
            "cannot multiply {} by {} in blocks of {}",
            b.ty(input),
            b.ty(self.values),
            self.block
        );
        let parameters = [self.scales, self.zeros.unwrap_or_else(|| b.scalar(DType::F32, 0))];
        let blocks = Granularity::Blocks(&[1, self.block]);
        let affine = Affine::new(b, parameters, &[features, stored], blocks)?;
        let real = affine.dequantize(b, self.values)?;
        let real = b.convert(real, DType::F32)?;
        let real = b.narrow(real, 1, 0, depth)?;
        let factors = [b.convert(input, DType::F32)?, b.permute(real, &[1, 0])?];
        let product = Contraction { may_quantize_left: quantizes_input, ..Contraction::new(0, 1) };
        b.compute(Op::Contraction(product), &factors)
    }
}
