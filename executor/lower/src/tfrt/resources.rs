//! `set_resource` and `get_resource`: numbered values that outlive the function that sets them.

use opscope_ir::Tensor;
use opscope_runtime::ops::Op;
use opscope_runtime::{Error, Lifetime, Result, VariableId};

use super::State;
use crate::lowerer::Lowerer;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::General;
use crate::value::Value;

/// A tensor of up to this many elements may decide a shape, so it is computed while lowering.
const SHAPE_LIKE: usize = 256;

pub(super) const OPS: Family = &[
    ("tfrt_fallback_async.set_resource", General(set)),
    ("tfrt_fallback_async.get_resource", General(get)),
];

#[derive(Clone)]
pub(super) enum Slot {
    /// A handle, or another value that belongs to no block.
    Itself(Value),
    Constant(Tensor),
    /// With the value that was stored, for what is known about it.
    Stored(VariableId, Value),
}

fn set(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let (value, b) = (op.value(1)?.clone(), &mut lowerer.b);
    let known = match value {
        Value::Tensor(tensor) => match &b.graph().producer(tensor).op {
            Op::Constant(constant) => Some(constant.clone()),
            _ if b.ty(tensor).count() <= SHAPE_LIKE => b.known(tensor)?,
            _ => None,
        },
        _ => None,
    };
    let slot = match (known, value.held()) {
        (Some(constant), _) => Slot::Constant(constant),
        (None, Ok(held)) => {
            let variable =
                b.add_variable(b.graph().values[held].ty.clone(), Lifetime::Persistent(None));
            b.write(variable, held)?;
            Slot::Stored(variable, value)
        }
        (None, Err(_)) => Slot::Itself(value),
    };
    lowerer.state::<State>().resources.insert(op.int("index")?, slot);
    Ok(vec![Value::Token])
}

fn get(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let mut results = vec![Value::Token];
    for index in op.ints("indices")? {
        let unset = || Error::invalid(format!("no set_resource has set the resource {index}"));
        let slot = lowerer.state::<State>().resources.get(&index).cloned().ok_or_else(unset)?;
        let b = &mut lowerer.b;
        results.push(match slot {
            Slot::Itself(value) => value,
            Slot::Constant(tensor) => Value::Tensor(b.constant(tensor)),
            Slot::Stored(variable, Value::List(_, facts)) => Value::List(b.read(variable), facts),
            Slot::Stored(variable, _) => {
                let read = b.read(variable);
                Value::of(b, read)
            }
        });
    }
    Ok(results)
}
