//! Constants, and ops that move elements to places that are known before the run.

use opscope_ir::{DType, TensorType, element_count};
use opscope_runtime::ops::{Padding, SliceAxis};
use opscope_runtime::{Builder, Error, Result, ValueId, ensure};

use super::{constant_sizes, indexing, length};
use crate::builtin::constant;
use crate::source::{Source, size_of};
use crate::table::Family;
use crate::table::Rule::{General, One};

pub(super) const OPS: Family = &[
    ("broadcast", One(broadcast)),
    ("broadcast_in_dim", One(broadcast_in_dim)),
    ("concatenate", One(|b, op| b.concatenate(&op.tensors()?, op.size("dimension")?))),
    ("constant", General(constant)),
    ("dynamic_broadcast_in_dim", One(dynamic_broadcast_in_dim)),
    ("dynamic_iota", One(dynamic_iota)),
    ("dynamic_pad", One(dynamic_pad)),
    ("dynamic_reshape", One(dynamic_reshape)),
    ("get_dimension_size", One(get_dimension_size)),
    ("iota", One(|b, op| b.iota(op.static_result(0)?, op.size("iota_dimension")?))),
    ("pad", One(pad)),
    ("real_dynamic_slice", One(real_dynamic_slice)),
    ("reshape", One(reshape)),
    ("reverse", One(|b, op| b.reverse(op.input(0)?, &op.sizes("dimensions")?))),
    ("set_dimension_size", One(set_dimension_size)),
    ("slice", One(slice)),
    ("transpose", One(|b, op| b.permute(op.input(0)?, &op.sizes("permutation")?))),
    ("chlo.constant", General(constant)),
    ("chlo.constant_like", One(constant_like)),
    ("hlo.dynamic-reshape", One(reshape_to_operands)),
    ("@SliceToDynamic", One(slice_to_operands)),
];

fn constant_like(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ty = TensorType::new(op.result_dtype(0)?, b.shape(op.input(0)?));
    Ok(match op.attributes.int("value") {
        Some(integer) => b.splat(ty, integer),
        None => b.splat(ty, op.float("value")?),
    })
}

fn broadcast(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [operand] = op.operands()?;
    b.broadcast(operand, &[op.sizes("broadcast_sizes")?, b.shape(operand)].concat())
}

fn broadcast_in_dim(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ([operand], axes) = (op.operands()?, op.sizes("broadcast_dimensions")?);
    let inherited = |axis| b.shape(operand).get(axes.iter().position(|&to| to == axis)?).copied();
    let shape = bound_shape(op, inherited)?;
    b.broadcast_axes(operand, &shape, &axes)
}

/// The declared shape of the result. A bounded size follows from the operand, as `size` says.
fn bound_shape(op: &Source, size: impl Fn(usize) -> Option<usize>) -> Result<Vec<usize>> {
    let declared = op.result_type(0);
    let bind = |sizes: &[Option<usize>]| {
        (0..sizes.len()).map(|axis| sizes[axis].or_else(|| size(axis))).collect()
    };
    declared
        .dimensions()
        .and_then(bind)
        .ok_or_else(|| Error::unsupported(format!("a result of type {declared}")))
}

fn dynamic_broadcast_in_dim(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let shape = result_shape(b, op, 1)?;
    b.broadcast_axes(op.input(0)?, &shape, &op.sizes("broadcast_dimensions")?)
}

/// The shape that an operand gives the result, which the result's type may already state.
fn result_shape(b: &mut Builder, op: &Source, index: usize) -> Result<Vec<usize>> {
    op.result_type(0).static_shape().map_or_else(|| constant_sizes(b, op, index), Ok)
}

fn dynamic_iota(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ty = TensorType::new(op.result_dtype(0)?, result_shape(b, op, 0)?);
    b.iota(ty, op.size("iota_dimension")?)
}

fn reshape(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ([operand], declared) =
        (op.operands()?, op.result_type(0).dimensions().unwrap_or_default());
    let stated = element_count(&declared.iter().flatten().copied().collect::<Vec<_>>());
    let shape = bound_shape(op, |_| b.ty(operand).count().checked_div(stated))?;
    b.reshape(operand, &shape)
}

fn dynamic_reshape(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let shape = result_shape(b, op, 1)?;
    b.reshape(op.input(0)?, &shape)
}

/// The sizes that the operands after the first hold, one each.
fn size_operands(b: &mut Builder, op: &Source) -> Result<Vec<usize>> {
    (1..op.inputs.len()).map(|index| size_of(op.constant_scalar(b, index)?.to_i64())).collect()
}

fn reshape_to_operands(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let shape = size_operands(b, op)?;
    b.reshape(op.input(0)?, &shape)
}

fn slice_to_operands(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let mut sizes = size_operands(b, op)?.into_iter().enumerate();
    sizes.try_fold(op.input(0)?, |tensor, (axis, size)| b.narrow(tensor, axis, 0, size))
}

fn get_dimension_size(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let size = length(b, op.input(0)?, op.size("dimension")?)?;
    Ok(b.scalar(DType::I32, size as u64))
}

fn set_dimension_size(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let size = size_of(op.constant_scalar(b, 1)?.to_i64())?;
    b.narrow(op.input(0)?, op.size("dimension")?, 0, size)
}

fn pad(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (low, high) = (op.ints("edge_padding_low")?, op.ints("edge_padding_high")?);
    pad_by(b, op, [low, high, op.ints("interior_padding")?])
}

fn dynamic_pad(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let amounts = [op.constant_ints(b, 2)?, op.constant_ints(b, 3)?, op.constant_ints(b, 4)?];
    pad_by(b, op, amounts)
}

fn pad_by(b: &mut Builder, op: &Source, amounts: [Vec<i64>; 3]) -> Result<ValueId> {
    let axis = |[before, after, interior]: [i64; 3]| {
        Ok(Padding { before, after, interior: size_of(interior)? })
    };
    let axes = by_axis(amounts)?.into_iter().map(axis).collect::<Result<Vec<_>>>()?;
    b.pad(op.input(0)?, op.input(1)?, &axes)
}

fn slice(b: &mut Builder, op: &Source) -> Result<ValueId> {
    slice_by(b, op, [op.ints("start_indices")?, op.ints("limit_indices")?, op.ints("strides")?])
}

fn real_dynamic_slice(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let strides = op.constant_ints(b, 3)?;
    match (op.constant_ints(b, 1), op.result_type(0).static_shape()) {
        (Err(Error::NotConstant(_)), Some(sizes)) if strides.iter().all(|&stride| stride == 1) => {
            let starts = (0..sizes.len()).map(|axis| b.pick(op.input(1)?, 0, axis));
            let starts = starts.collect::<Result<Vec<_>>>()?;
            indexing::slice_from(b, op.input(0)?, &starts, sizes)
        }
        (starts, _) => {
            let ranges = [starts?, op.constant_ints(b, 2)?, strides];
            slice_by(b, op, ranges)
        }
    }
}

fn slice_by(b: &mut Builder, op: &Source, ranges: [Vec<i64>; 3]) -> Result<ValueId> {
    let axis = |[start, limit, stride]: [i64; 3]| {
        ensure!(
            (0..=limit).contains(&start) && stride > 0,
            "{start}:{limit}:{stride} is not a range"
        );
        let step = stride as usize;
        Ok(SliceAxis {
            start: start as usize,
            size: ((limit - start) as usize).div_ceil(step),
            step,
        })
    };
    let axes = by_axis(ranges)?.into_iter().map(axis).collect::<Result<Vec<_>>>()?;
    b.slice(op.input(0)?, &axes)
}

fn by_axis([first, second, third]: [Vec<i64>; 3]) -> Result<Vec<[i64; 3]>> {
    ensure!(
        [second.len(), third.len()] == [first.len(); 2],
        "the lists {first:?}, {second:?} and {third:?} differ in length"
    );
    Ok((0..first.len()).map(|axis| [first[axis], second[axis], third[axis]]).collect())
}
