//! XLA's own fusions. Each is one source op, so both plans may fuse what is inside it.

use opscope_ir::{Block, Type};
use opscope_runtime::{Error, Result};

use super::body::region;
use crate::lowerer::Lowerer;
use crate::source::Source;
use crate::table::Rule::General;
use crate::table::{Family, rule_of};
use crate::value::Value;

pub(super) const OPS: Family = &[("fusion", General(fusion))];

fn fusion<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let body = region(lowerer, op, 0)?;
    lowerer.bind(&body.arguments, op.inputs.clone())?;
    let results = lowerer.nested(|lowerer| as_one_op(lowerer, body))?;
    let results = match (&results[..], op.result_type(0)) {
        ([Value::Tuple(members)], Type::Tensor(_)) => members.to_vec(),
        _ => results,
    };
    let stored = |result| match result {
        Value::Tensor(tensor) => Value::Tensor(lowerer.materialised(tensor)),
        other => other,
    };
    Ok(results.into_iter().map(stored).collect())
}

fn as_one_op<'m>(lowerer: &mut Lowerer<'m>, body: &'m Block) -> Result<Vec<Value>> {
    let module = lowerer.frame.module;
    for &id in &body.ops {
        let inner = &module[id];
        let operands = lowerer.values(&inner.operands)?;
        if inner.is_terminator() {
            return Ok(operands);
        }
        // An op of its own counts towards the limit on inlining.
        if inner.short_name() == "fusion" {
            lowerer.op(id)?;
            continue;
        }
        let unknown = || Error::unsupported(format!("{} is not supported", inner.name));
        let source = lowerer.source(id, operands);
        let results = lowerer.apply(rule_of(inner).ok_or_else(unknown)?, &source)?;
        let results = lowerer.checked(results, &source)?;
        lowerer.frame.values.extend(inner.results.iter().copied().zip(results));
    }
    Ok(Vec::new())
}
