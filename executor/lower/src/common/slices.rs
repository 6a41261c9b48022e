//! Slices whose bounds are operands.

use opscope_runtime::ops::{Indexing, Op, OutOfRange, SliceAxis};
use opscope_runtime::{Builder, Error, Result, ValueId, ensure};

use super::operands::short_list;
use crate::nn::dimensions;
use crate::nn::slice::{Index, Masks, Subscript, box_at};
use crate::source::{Source, size_of};

/// The elements of an operand. One that packs a loop counter with constants is still partly known.
pub(crate) fn indices(b: &mut Builder, op: &Source, operand: usize) -> Result<Vec<Index>> {
    match short_list(b, op, operand) {
        Err(Error::NotConstant(_)) => {}
        known => return Ok(known?.into_iter().map(Index::Known).collect()),
    }
    let vector = op.input(operand)?;
    let [length] = dimensions(b, vector)?;
    ensure!(length <= u8::MAX.into(), "{} is too long to index with", b.ty(vector));
    let producer = b.graph().producer(vector);
    let is_joined = matches!(producer.op, Op::Concatenate(_));
    let parts = if is_joined { producer.inputs.to_vec() } else { vec![vector] };
    let mut elements = Vec::new();
    for part in parts {
        match b.known(part)? {
            Some(known) => elements.extend(known.to_i64s().into_iter().map(Index::Known)),
            None => {
                for index in 0..b.ty(part).count() {
                    elements.push(Index::Computed(b.pick(part, 0, index)?));
                }
            }
        }
    }
    Ok(elements)
}

pub(crate) fn slice(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (x, starts, sizes) = (op.input(0)?, indices(b, op, 1)?, short_list(b, op, 2)?);
    let shape = b.shape(x);
    ensure!(
        [starts.len(), sizes.len()] == [shape.len(); 2],
        "needs a start and a size for each axis of {}",
        b.ty(x)
    );
    let resolved =
        sizes.iter().zip(&starts).zip(&shape).map(|((&size, start), &length)| match size {
            -1 => size_of((length as i64).saturating_sub(start.known(1)?)),
            _ => size_of(size),
        });
    let sizes = resolved.collect::<Result<Vec<_>>>()?;
    let known = starts
        .iter()
        .zip(&sizes)
        .map(|(start, &size)| Ok(SliceAxis::new(size_of(start.known(1)?)?, size)));
    match known.collect::<Result<Vec<_>>>() {
        Err(Error::NotConstant(_)) => box_at(b, x, &starts, sizes, OutOfRange::Fail),
        axes => b.slice(x, &axes?),
    }
}

/// Of a tensor, an update and a vector of starts, which are moved so that the update fits.
pub(crate) fn dynamic_update_slice(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [x, update, _] = op.operands()?;
    let starts: Vec<_> = indices(b, op, 2)?.into_iter().map(|start| start.value(b)).collect();
    let indexing = Indexing {
        axes: (0..starts.len()).collect(),
        sizes: b.shape(update),
        out_of_range: OutOfRange::Clamp,
    };
    b.scatter([x, update], &starts, indexing, None)
}

/// From the begins, ends and steps that are operands 1 to 3.
pub(crate) fn subscript(b: &mut Builder, op: &Source, masks: Masks) -> Result<Subscript> {
    Ok(Subscript {
        begins: indices(b, op, 1)?,
        ends: indices(b, op, 2)?,
        steps: short_list(b, op, 3)?,
        masks,
    })
}
