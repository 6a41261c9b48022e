//! Slices, their gradients, and writes to them.

use opscope_runtime::ops::OutOfRange;
use opscope_runtime::{Builder, Result, ValueId};

use crate::common::operands::shape_operand;
use crate::common::slices::{dynamic_update_slice, indices, slice, subscript};
use crate::nn::slice::{Masks, Selection, box_at};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    ("Slice", One(slice)),
    ("StridedSlice", One(strided_slice)),
    ("StridedSliceGrad", One(strided_slice_grad)),
    ("TensorStridedSliceUpdate", One(strided_slice_update)),
    ("XlaDynamicSlice", One(xla_dynamic_slice)),
    ("XlaDynamicUpdateSlice", One(dynamic_update_slice)),
];

fn xla_dynamic_slice(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (starts, sizes) = (indices(b, op, 1)?, shape_operand(b, op, 2)?);
    box_at(b, op.input(0)?, &starts, sizes, OutOfRange::Clamp)
}

fn selection(b: &mut Builder, op: &Source, shape: &[usize]) -> Result<Selection> {
    let [begin, end, ellipsis, new_axis, shrink] =
        ["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"]
            .map(|name| op.attributes.int(name).unwrap_or(0));
    let subscript = subscript(b, op, Masks { begin, end, ellipsis, new_axis, shrink, offset: 0 })?;
    Selection::of(b, &subscript, shape)
}

fn strided_slice(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = op.input(0)?;
    selection(b, op, &b.shape(x))?.read(b, x)
}

pub(crate) fn strided_slice_update(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = op.input(0)?;
    selection(b, op, &b.shape(x))?.write(b, x, op.input(4)?)
}

fn strided_slice_grad(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let shape = shape_operand(b, op, 0)?;
    selection(b, op, &shape)?.among_zeros(b, op.input(4)?, shape)
}
