//! TensorFlow's lists, strings, tables, sparse and ragged tensors, and example parsing.

mod cross;
mod decode;
mod example;

mod format;
mod hash;
mod list;
mod media;
mod pattern;
mod ragged;
mod sizes;
mod sparse;
mod sparse_math;
mod split;
mod strings;
mod table;
mod unicode;
mod vocabulary;

use opscope_ir::DType;
use opscope_runtime::Result;

use crate::lowerer::Lowerer;
use crate::objects::{call, elements};
use crate::source::Source;
use crate::table::{Family, Rule};
use crate::value::Value;

pub(crate) const FAMILIES: &[Family] = &[
    list::array::OPS,
    cross::OPS,
    decode::OPS,
    example::OPS,
    format::OPS,
    hash::OPS,
    list::OPS,
    media::OPS,
    pattern::OPS,
    ragged::OPS,
    sparse::OPS,
    sparse_math::OPS,
    split::OPS,
    strings::OPS,
    table::OPS,
    unicode::OPS,
];

#[derive(Default)]
struct State {
    arrays: list::array::Arrays,
    sizes: sizes::PartlyKnown,
}

/// Lowers an op on numbers that is given lists, strings or partly known shapes; `None` if its own
/// rule is to be used.
pub(crate) fn overload<'m>(
    lowerer: &mut Lowerer<'m>,
    rule: Rule,
    op: &Source<'m>,
) -> Result<Option<Vec<Value>>> {
    let is_string = || call::dtype_of(&lowerer.b, op, 0) == Some(DType::String);
    match (op.op().short_name(), op.inputs.first()) {
        ("ZerosLike", Some(Value::List(..))) => list::zeros_like(lowerer, op).map(Some),
        ("ZerosLike" | "AddN", Some(Value::Tuple(_))) => {
            super::optional::by_member(lowerer, rule, op).map(Some)
        }
        ("AddN", Some(Value::List(..))) => list::add(lowerer, op).map(Some),
        ("Cast", Some(Value::Resource(_) | Value::List(..) | Value::Tuple(_))) => {
            Ok(Some(op.inputs.clone()))
        }
        ("Add", _) if is_string() => strings::join(lowerer, op).map(Some),
        _ => sizes::lower(lowerer, rule, op),
    }
}
