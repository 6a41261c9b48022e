//! Writes to parts of a variable. Each gives the variable, as the forms for reference variables do.

use opscope_runtime::Reducer::{Maximum, Minimum, Product, Sum};
use opscope_runtime::Result;
use opscope_runtime::ops::{Indexing, OutOfRange};

use super::batches::in_batches;
use super::ops::gather::update_nd;
use super::ops::slice::strided_slice_update;
use crate::lowerer::Lowerer;
use crate::nn::gather::Update::{Combine, Divide, Replace, Subtract};
use crate::nn::gather::{Update, scatter, update_rows};
use crate::source::Source;
use crate::table::Rule::{General, One};
use crate::table::{Family, Rule};
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("ResourceScatterAdd", General(|l, op| rows(l, op, Combine(Sum)))),
    ("ResourceScatterDiv", General(|l, op| rows(l, op, Divide))),
    ("ResourceScatterMax", General(|l, op| rows(l, op, Combine(Maximum)))),
    ("ResourceScatterMin", General(|l, op| rows(l, op, Combine(Minimum)))),
    ("ResourceScatterMul", General(|l, op| rows(l, op, Combine(Product)))),
    (
        "ResourceScatterNdAdd",
        General(|l, op| rewrite(l, op, One(|b, op| update_nd(b, op, Combine(Sum))))),
    ),
    (
        "ResourceScatterNdMax",
        General(|l, op| rewrite(l, op, One(|b, op| update_nd(b, op, Combine(Maximum))))),
    ),
    (
        "ResourceScatterNdMin",
        General(|l, op| rewrite(l, op, One(|b, op| update_nd(b, op, Combine(Minimum))))),
    ),
    (
        "ResourceScatterNdSub",
        General(|l, op| rewrite(l, op, One(|b, op| update_nd(b, op, Subtract)))),
    ),
    (
        "ResourceScatterNdUpdate",
        General(|l, op| rewrite(l, op, One(|b, op| update_nd(b, op, Replace)))),
    ),
    ("ResourceScatterSub", General(|l, op| rows(l, op, Subtract))),
    ("ResourceScatterUpdate", General(|l, op| rows(l, op, Replace))),
    ("ResourceStridedSliceAssign", General(|l, op| rewrite(l, op, One(strided_slice_update)))),
    ("ScatterAdd", General(|l, op| rows(l, op, Combine(Sum)))),
    ("ScatterDiv", General(|l, op| rows(l, op, Divide))),
    ("ScatterMax", General(|l, op| rows(l, op, Combine(Maximum)))),
    ("ScatterMin", General(|l, op| rows(l, op, Combine(Minimum)))),
    ("ScatterMul", General(|l, op| rows(l, op, Combine(Product)))),
    ("ScatterNdAdd", General(|l, op| rewrite(l, op, One(|b, op| update_nd(b, op, Combine(Sum)))))),
    (
        "ScatterNdMax",
        General(|l, op| rewrite(l, op, One(|b, op| update_nd(b, op, Combine(Maximum))))),
    ),
    (
        "ScatterNdMin",
        General(|l, op| rewrite(l, op, One(|b, op| update_nd(b, op, Combine(Minimum))))),
    ),
    ("ScatterNdSub", General(|l, op| rewrite(l, op, One(|b, op| update_nd(b, op, Subtract))))),
    ("ScatterNdUpdate", General(|l, op| rewrite(l, op, One(|b, op| update_nd(b, op, Replace))))),
    ("ScatterSub", General(|l, op| rows(l, op, Subtract))),
    ("ScatterUpdate", General(|l, op| rows(l, op, Replace))),
    ("StridedSliceAssign", General(|l, op| rewrite(l, op, One(strided_slice_update)))),
];

/// Replaces a variable's contents by what `rule` makes of them and the other operands.
fn rewrite<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>, rule: Rule) -> Result<Vec<Value>> {
    let (handle, mut plain) = (op.value(0)?, op.clone());
    let old = lowerer.read_variable(handle)?;
    plain.inputs[0] = Value::Tensor(old);
    plain.result_types = vec![(&lowerer.b.ty(old)).into()];
    let new = lowerer.apply(rule, &plain)?[0].held()?;
    lowerer.write_variable(handle, new)?;
    Ok(vec![handle.clone()])
}

fn rows(lowerer: &mut Lowerer, op: &Source, update: Update) -> Result<Vec<Value>> {
    let handle = op.value(0)?;
    let given = lowerer.dereferenced(&[op.value(1)?.clone(), op.value(2)?.clone()])?;
    let old = lowerer.read_variable(handle)?;
    if let [Value::Tensor(indices), Value::Tensor(updates)] = given[..] {
        let new = update_rows(&mut lowerer.b, [old, indices, updates], update)?;
        lowerer.write_variable(handle, new)?;
    } else {
        let ty = lowerer.b.ty(old);
        let indexing = Indexing::elements(&ty.shape, vec![0], OutOfRange::Skip);
        in_batches(lowerer, &ty, &given, false, &mut |lowerer, [indices, updates]| {
            let old = lowerer.read_variable(handle)?;
            let new =
                scatter(&mut lowerer.b, [old, updates], &[indices], indexing.clone(), update)?;
            lowerer.write_variable(handle, new)
        })?;
    }
    Ok(vec![handle.clone()])
}
