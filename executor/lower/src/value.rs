//! What a source value is, while it is being lowered.

use std::sync::Arc;

use opscope_runtime::{Builder, Error, Result, ValueId};

use crate::objects::facts::Facts;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    /// A tensor of known type and shape.
    Tensor(ValueId),
    /// A tensor whose type is only known when the model runs. Ops that use it are deferred.
    Dynamic(ValueId),
    /// A list, with what is known about it.
    List(ValueId, Facts),
    /// A handle of a variable or table, as an index into the lowerer's resources.
    Resource(usize),
    Tuple(Arc<[Value]>),
    /// What each of several devices holds.
    Shards(Arc<[Value]>),
    /// Orders ops and carries no data: a token, a chain, a control edge, an omitted operand.
    Token,
    /// The result of an op that could not be lowered.
    Unknown,
}

impl Value {
    /// A tensor, whether of known type or not.
    pub fn of(b: &Builder, value: ValueId) -> Value {
        if b.graph().is_object(value) { Value::Dynamic(value) } else { Value::Tensor(value) }
    }

    /// Whether it is, or holds, the result of an op that could not be lowered.
    pub fn is_unknown(&self) -> bool {
        match self {
            Value::Tuple(members) | Value::Shards(members) => members.iter().any(Value::is_unknown),
            other => *other == Value::Unknown,
        }
    }

    pub fn tensor(&self) -> Result<ValueId> {
        match self {
            Value::Tensor(value) => Ok(*value),
            Value::Dynamic(_) => Err(Error::unsupported("an operand whose size depends on data")),
            _ => Err(Error::invalid("expected a tensor")),
        }
    }

    /// The core value that holds this one when the model runs, as a routine takes it.
    pub fn held(&self) -> Result<ValueId> {
        match self {
            Value::Tensor(value) | Value::Dynamic(value) | Value::List(value, _) => Ok(*value),
            _ => Err(Error::invalid("expected a tensor or a list")),
        }
    }
}
