//! Chains, calls, branches and loops.

use opscope_ir::{Attribute, DType};
use opscope_runtime::{Comparison, Error, Result};

use super::tokens;
use crate::lowerer::Lowerer;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::General;
use crate::tf::plumbing::truth;
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("tfrt.new.chain", General(tokens)),
    ("tfrt.merge.chains", General(tokens)),
    ("tfrt.call", General(|lowerer, op| lowerer.call(op.symbol("callee")?, op.inputs.clone()))),
    ("tfrt.cond", General(cond)),
    ("tfrt.if", General(if_else)),
    ("tfrt.case", General(case)),
    ("tfrt.while", General(while_loop)),
    ("tfrt.repeat.i32", General(repeat)),
    (
        "tfrt_fallback_async.predicate",
        General(|lowerer, op| Ok(vec![truth(lowerer, op.value(0)?)?])),
    ),
    ("corert.cond", General(cond)),
    ("corert.while", General(while_on_handles)),
    ("corert.tensorhandle_to_int32", General(to_index)),
    ("tfrt_test.do.async", General(|lowerer, op| lowerer.region(op, 0, op.inputs.clone()))),
    ("tfrt_test.benchmark", General(benchmark)),
    // Waiting is no work of the model's, so nothing sleeps.
    ("tfrt_test.usleep", General(tokens)),
    ("tfrt_test.blocking.usleep", General(tokens)),
];

fn cond(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let predicate = truth(lowerer, op.value(0)?)?;
    let branches = [op.symbol("b_false_fn")?, op.symbol("a_true_fn")?];
    lowerer.choose(&predicate, 2, &mut |lowerer, which| {
        lowerer.call(branches[which], op.inputs[1..].to_vec())
    })
}

fn if_else<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    lowerer.choose(op.value(0)?, 2, &mut |lowerer, which| {
        lowerer.region(op, 1 - which, op.inputs[1..].to_vec())
    })
}

fn to_index(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    Ok(vec![Value::Tensor(lowerer.selector(op.value(0)?, DType::I32)?)])
}

fn case(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let branches = op.attribute("branches")?.as_list().unwrap_or_default();
    let branches: Option<Vec<_>> = branches.iter().map(Attribute::as_symbol).collect();
    let branches = branches.ok_or_else(|| Error::invalid("a branch is not a function"))?;
    lowerer.choose(op.value(0)?, branches.len(), &mut |lowerer, which| {
        lowerer.call(branches[which], op.inputs[1..].to_vec())
    })
}

/// The condition is the first operand, and the last result of the body.
fn while_loop(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let body = op.symbol("body_fn")?;
    op.value(0)?;
    let mut last = lowerer.repeat(
        op.inputs.clone(),
        &mut |_, values| Ok(values[0].clone()),
        &mut |lowerer, values| {
            let mut next = lowerer.call(body, values[1..].to_vec())?;
            let shift = next.len().min(1);
            next.rotate_right(shift);
            Ok(next)
        },
    )?;
    Ok(last.split_off(1))
}

fn while_on_handles(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let (condition, body) = (op.symbol("a_cond_fn")?, op.symbol("b_body_fn")?);
    lowerer.repeat(
        op.inputs.clone(),
        &mut |lowerer, values| match lowerer.call(condition, values)?.last() {
            Some(result) => truth(lowerer, result),
            None => Err(Error::invalid("the condition gives nothing")),
        },
        &mut |lowerer, values| lowerer.call(body, values),
    )
}

fn repeat<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let count = op.input(0)?;
    let mut initial = op.inputs.clone();
    initial[0] = Value::Tensor(lowerer.b.like(count, 0));
    let mut last = lowerer.repeat(
        initial,
        &mut |lowerer, values| {
            lowerer.b.compare(Comparison::Less, values[0].tensor()?, count).map(Value::Tensor)
        },
        &mut |lowerer, values| {
            let one = lowerer.b.like(count, 1);
            let done = Value::Tensor(lowerer.b.add(values[0].tensor()?, one)?);
            Ok([vec![done], lowerer.region(op, 0, values[1..].to_vec())?].concat())
        },
    )?;
    Ok(last.split_off(1))
}

/// Runs its region once: repeating and timing is what opscope does itself.
fn benchmark<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let results = lowerer.region(op, 0, op.inputs.clone())?;
    lowerer.sinks.extend(results);
    tokens(lowerer, op)
}
