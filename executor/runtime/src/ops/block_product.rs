//! Joins a contraction whose weights are blocks of integers to its kernel.

use opscope_ir::Kind;
use opscope_kernels::matrix::{BlockParameters, Blocks, Matrices, Multiplier, Product};

use super::epilogue::Finisher;
use super::tuned_product::{self, Binding, floats, matrices};
use super::{Contraction, Prepared, Site};
use crate::{Error, Result};

pub(super) fn prepare(
    op: &Contraction,
    site: &Site,
    [left, right]: [Matrices; 2],
    size: usize,
) -> Result<Prepared> {
    let count = op.leading_count(site.inputs.len());
    let absorbed = [1, count, count + 1];
    let [Some(values), Some(scales), Some(zeros)] =
        absorbed.map(|at| site.constants[at].as_deref())
    else {
        return Err(Error::invalid("weights in blocks must be constant"));
    };
    let dtype = site.inputs[1].ty.dtype;
    let mut blocks = Blocks {
        is_nibbles: dtype.bits() <= 4,
        is_signed: dtype.kind() == Kind::Signed,
        size,
        has_zeros: true,
        quantizes_left: op.may_quantize_left,
    };
    blocks.has_zeros = floats(zeros).iter().any(|&zero| zero != blocks.middle());
    let layouts = [count, count + 1].map(|at| matrices(&site.inputs[at], 0, 1));
    let parameters = BlockParameters {
        scales: (&layouts[0], floats(scales)),
        zeros: (&layouts[1], floats(zeros)),
    };
    let key =
        (absorbed.map(|at| site.constant_ids[at]), format!("{blocks:?} {right:?} {layouts:?}"));
    let product = Product::of_blocks(tuned_product::setting(site, true), left, right, blocks);
    let pack = |to: &mut [f32]| product.pack_blocks(site.pool, values, &parameters, to);
    let packed = Some(site.packed.get(key, product.packed_len(), pack)?);
    let leading = Site { inputs: &site.inputs[..count], ..*site };
    let finisher = Finisher::new(&op.epilogue, &leading, op.column_axes(site.inputs))?;
    let binding = Binding { finisher, packed, absorbed: absorbed.into() };
    Ok(tuned_product::prepare(Box::new(product), binding))
}
