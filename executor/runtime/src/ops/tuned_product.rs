//! Joins the tuned `f32` kernels of contractions and convolutions to a site.

use std::sync::Arc;

use bytemuck::cast_slice_mut;
use opscope_ir::DType;
use opscope_kernels::Isa;
use opscope_kernels::matrix::{Matrices, Multiplier, Operands, Precision, Setting, Walk};

use super::epilogue::Finisher;
use super::{Operand, Prepared, Site};
use crate::Result;
use crate::allowance::Allocation;

/// An empty slice need not be aligned.
pub(super) fn floats(bytes: &[u8]) -> &[f32] {
    if bytes.is_empty() { &[] } else { bytemuck::cast_slice(bytes) }
}

/// An operand whose rows start at axis `rows`, and whose columns at axis `columns`.
pub(super) fn matrices(operand: &Operand, rows: usize, columns: usize) -> Matrices {
    let [batch, rows, columns] = [0..rows, rows..columns, columns..operand.ty.rank()]
        .map(|axes| Walk::new(&operand.shape()[axes.clone()], &operand.strides[axes]));
    Matrices::new(batch, rows, columns)
}

pub(super) fn setting(site: &Site, may_pack: bool) -> Setting {
    let precision = match site.inputs[1].ty.dtype {
        DType::BF16 => Precision::Bf16,
        DType::F16 => Precision::F16,
        _ => Precision::F32,
    };
    let is_packed = may_pack && site.constants[1].is_some();
    Setting { isa: Isa::best(), threads: site.pool.threads(), is_packed, precision }
}

/// What a site keeps for a kernel: its epilogue, and a constant right operand in packed form.
pub(super) struct Binding {
    pub finisher: Finisher,
    pub packed: Option<Arc<Allocation>>,
    pub absorbed: Vec<usize>,
}

impl Binding {
    /// A constant scale is folded into packed weights of `f32`. Kernels pack alike if they have the same
    /// `layout`, and the same packed length.
    pub fn new(
        site: &Site,
        kernel: &dyn Multiplier,
        setting: Setting,
        layout: &str,
        mut finisher: Finisher,
    ) -> Result<Binding> {
        let Some(right) = site.constants[1].as_ref().filter(|_| setting.is_packed) else {
            return Ok(Binding { finisher, packed: None, absorbed: Vec::new() });
        };
        let is_wide = setting.precision == Precision::F32;
        let folded = finisher.scale.take_if(|at| is_wide && site.constants[*at].is_some());
        let scale = folded.and_then(|at| site.constants[at].as_deref()).map(floats);
        let ids = [site.constant_ids[1], folded.and_then(|at| site.constant_ids[at]), None];
        let key = (ids, format!("{:?} {} {layout}", setting.precision, kernel.packed_len()));
        let packed = site
            .packed
            .get(key, kernel.packed_len(), |to| kernel.pack(site.pool, right, scale, to))?;
        Ok(Binding {
            finisher,
            packed: Some(packed),
            absorbed: [1].into_iter().chain(folded).collect(),
        })
    }

    pub fn right<'a>(&'a self, inputs: &[&'a [u8]]) -> &'a [u8] {
        self.packed.as_deref().map_or(inputs[1], |packed| packed)
    }
}

pub(super) fn prepare(kernel: Box<dyn Multiplier>, binding: Binding) -> Prepared {
    let scratch_bytes = kernel.scratch_len().saturating_mul(size_of::<f32>());
    let absorbed = binding.absorbed.clone();
    let prepared = Prepared::new(move |io| {
        let operands = Operands {
            left: floats(io.inputs[0]),
            right: binding.right(io.inputs),
            output: cast_slice_mut(io.outputs[0]),
            scratch: cast_slice_mut(&mut io.scratch[..scratch_bytes]),
        };
        let tail = binding.finisher.tail(io.inputs);
        kernel.run(io.pool, operands, &binding.finisher.finish(io.inputs, &tail));
        Ok(())
    });
    Prepared { scratch_bytes, absorbed, ..prepared }
}
