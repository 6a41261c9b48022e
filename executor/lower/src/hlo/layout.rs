//! The ops that show how XLA lays a tensor out in memory. All others see only its elements.

use opscope_ir::element_count;
use opscope_runtime::{Builder, Error, Result, ValueId, ensure};

use crate::lowerer::Lowerer;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::{General, One};
use crate::value::Value;

// A general rule's view stays a view, so that a bitcast is as free as it is in XLA.
pub(super) const OPS: Family = &[
    ("bitcast", General(|lowerer, op| Ok(vec![Value::Tensor(bitcast(&mut lowerer.b, op)?)]))),
    ("copy", General(copy)),
];

/// The axes of the `source` or the `result`, from the one that varies slowest in memory.
fn major_to_minor(op: &Source, side: &str, rank: usize) -> Result<Vec<usize>> {
    let name = format!("{side}_layout");
    match op.attributes.get(&name) {
        Some(_) => Ok(op.sizes(&name)?.into_iter().rev().collect()),
        None => Ok((0..rank).collect()),
    }
}

/// The same bytes in another shape, layout or type.
fn bitcast(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ([operand], ty) = (op.operands()?, op.static_result(0)?);
    let stored = b.permute(operand, &major_to_minor(op, "source", b.rank(operand))?)?;
    let order = major_to_minor(op, "result", ty.rank())?;
    let shape: Vec<_> = order.iter().filter_map(|&axis| ty.shape.get(axis).copied()).collect();
    let (from, to) = (b.dtype(operand).bits() as usize, ty.dtype.bits() as usize);

    // Tiles rearrange the last two axes, which does no harm where both sides do it alike.
    let tiles = ["source_tiles", "result_tiles"].map(|name| op.attributes.str(name).unwrap_or(""));
    let is_alike = b.shape(stored).last_chunk::<2>() == shape.last_chunk() && from == to;
    if tiles[0] != tiles[1] || !tiles[0].is_empty() && !is_alike {
        return Err(Error::unsupported(
            "a bitcast that changes an accelerator's tiles; give the module before XLA's passes",
        ));
    }
    ensure!(from == to || from.min(to) >= 8, "cannot reinterpret {} as {ty}", b.ty(operand));
    let parts =
        if to > from { b.reshape(stored, &[element_count(&shape), to / from])? } else { stored };
    let cast = b.bitcast(parts, ty.dtype)?;
    let stored = b.reshape(cast, &shape)?;
    b.unpermute(stored, &order)
}

/// Only a change of layout moves data. The plan makes the copies that keep buffers apart.
fn copy<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    if op.attributes.get("source_layout") == op.attributes.get("result_layout") {
        return Ok(op.inputs.clone());
    }
    let rearrange = One(|b, op| {
        let [operand] = op.operands()?;
        let order = major_to_minor(op, "result", b.rank(operand))?;
        let ordered = b.permute(operand, &order)?;
        let stored = b.copy(ordered);
        b.unpermute(stored, &order)
    });
    lowerer.apply(rearrange, op)
}
