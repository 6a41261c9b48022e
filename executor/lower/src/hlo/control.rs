//! Loops, branches, calls, tuples and tokens.

use opscope_ir::{DType, TensorType, Type};
use opscope_runtime::{Binary, Comparison, Error, Result, ValueId, ensure};

use super::body::run_region;
use super::devices::flow::{Convoy, agreed};
use super::indexing::{slice_at, with_slice_at};
use super::{as_tensors, as_values, each, length};
use crate::builtin::pass_on;
use crate::lowerer::Lowerer;
use crate::source::{Source, size_of};
use crate::table::Family;
use crate::table::Rule::General;
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("add_dependency", General(pass_on)),
    ("after_all", General(|_, _| Ok(vec![Value::Token]))),
    ("async_done", General(async_done)),
    ("async_start", General(async_start)),
    ("async_update", General(pass_on)),
    ("case", General(case)),
    ("composite", General(composite)),
    ("create_token", General(|_, _| Ok(vec![Value::Token]))),
    ("domain", General(pass_on)),
    ("get_tuple_element", General(get_tuple_element)),
    ("if", General(case)),
    ("optimization_barrier", General(pass_on)),
    ("scan", General(scan)),
    ("tuple", General(|_, op| Ok(vec![Value::Tuple(op.inputs.clone().into())]))),
    ("while", General(while_loop)),
    ("chlo.scan", General(scan)),
    ("hlo.call", General(|lowerer, op| run_region(lowerer, op, 0, op.inputs.clone()))),
    ("hlo.conditional", General(case)),
    ("hlo.parameter", General(pass_on)),
];

/// The work is done at once, and the future holds its results. MHLO names a function for it.
fn async_start<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let results = match op.op().block(0) {
        Some(body) if body.arguments.is_empty() => lowerer.block(body, Vec::new()),
        Some(body) => lowerer.block(body, op.inputs.clone()),
        None => lowerer.call(op.symbol("called_computation")?, op.inputs.clone()),
    };
    Ok(vec![Value::Tuple(results?.into())])
}

fn async_done(_: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    match op.value(0)? {
        Value::Tuple(results) => Ok(results.to_vec()),
        _ => Err(Error::invalid("the operand is not the result of async_start")),
    }
}

/// After a boolean, the branch for true is the first. Only in HLO does each take an operand.
fn case<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let (convoy, operands) = (Convoy::of(lowerer, op), op.inputs.get(1..).unwrap_or_default());
    let choice = agreed(lowerer, op.value(0)?)?;
    let count = op.op().regions.len().max(operands.len());
    let is_boolean = op.input_types.first().and_then(Type::dtype) == Some(DType::Bool);
    ensure!(!is_boolean || count == 2, "a boolean chooses between two branches, not {count}");
    let results = lowerer.choose(&choice, count, &mut |lowerer, index| {
        let branch = if is_boolean { 1 - index } else { index };
        let arguments = Vec::from_iter(operands.get(branch).cloned());
        convoy.load(run_region(lowerer, op, branch, arguments)?)
    });
    Ok(convoy.unload(results?))
}

fn while_loop<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let convoy = Convoy::of(lowerer, op);
    let mut condition = |lowerer: &mut Lowerer<'m>, values| {
        let results = run_region(lowerer, op, 0, convoy.unload(values))?;
        agreed(
            lowerer,
            results.first().ok_or_else(|| Error::invalid("the condition gives nothing"))?,
        )
    };
    let results =
        lowerer.repeat(convoy.load(op.inputs.clone())?, &mut condition, &mut |lowerer, values| {
            convoy.load(run_region(lowerer, op, 1, convoy.unload(values))?)
        });
    Ok(convoy.unload(results?))
}

fn composite<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    lowerer.call(op.symbol("decomposition")?, op.inputs.clone())
}

fn get_tuple_element(_: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let index = op.size("index")?;
    match op.value(0)? {
        Value::Tuple(members) if index < members.len() => Ok(vec![members[index].clone()]),
        _ => Err(Error::invalid(format!("the operand is not a tuple with an element {index}"))),
    }
}

/// One turn of [`count_to`]: from an `i64` index and the carried tensors, the next ones.
type Turn<'a, 'm> =
    &'a mut dyn FnMut(&mut Lowerer<'m>, ValueId, Vec<ValueId>) -> Result<Vec<ValueId>>;

/// A loop of `count` turns.
pub(super) fn count_to<'m>(
    lowerer: &mut Lowerer<'m>,
    count: usize,
    carried: Vec<ValueId>,
    turn: Turn<'_, 'm>,
) -> Result<Vec<ValueId>> {
    if count == 0 {
        return Ok(carried);
    }
    let [zero, limit] = [0, count as u64].map(|number| lowerer.b.scalar(DType::I64, number));
    let finished = lowerer.repeat(
        as_values([vec![zero], carried].concat()),
        &mut |lowerer, values| {
            lowerer.b.compare(Comparison::Less, values[0].tensor()?, limit).map(Value::Tensor)
        },
        &mut |lowerer, values| {
            let index = values[0].tensor()?;
            let carried = turn(lowerer, index, as_tensors(&values[1..])?)?;
            let next = lowerer.b.with_number(Binary::Add, index, 1)?;
            Ok(as_values([vec![next], carried].concat()))
        },
    )?;
    as_tensors(&finished[1..])
}

/// The body takes a slice of each input and the carries, and gives a slice of each output and the
/// next carries.
fn scan<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let (operands, axis, b) = (op.tensors()?, op.size("dimension")?, &mut lowerer.b);
    let carries = op.sizes("operandSegmentSizes")?.last().copied().unwrap_or(0);
    ensure!(
        carries <= operands.len().min(op.result_types.len()),
        "there cannot be {carries} carries"
    );
    let (inputs, inits) = operands.split_at(operands.len() - carries);
    let count = match inputs.first() {
        Some(&first) => length(b, first, axis)?,
        None => size_of(op.int("scan_dim_size")?)?,
    };
    let outputs = (0..op.result_types.len() - carries).map(|index| op.static_result(index));
    let outputs = outputs.collect::<Result<Vec<TensorType>>>()?;
    let blanks: Vec<_> = outputs.into_iter().map(|ty| b.splat(ty, 0)).collect();

    let results = count_to(
        lowerer,
        count,
        [&blanks, inits].concat(),
        &mut |lowerer, mut index, mut carried| {
            if op.flag("is_reverse") {
                let last = lowerer.b.like(index, count as u64 - 1);
                index = lowerer.b.subtract(last, index)?;
            }
            let mut arguments = each(inputs, |input| slice_at(&mut lowerer.b, input, axis, index))?;
            arguments.extend(carried.drain(blanks.len()..));
            let mut results = as_tensors(&lowerer.region(op, 0, as_values(arguments))?)?;
            for (result, output) in results.iter_mut().zip(carried) {
                *result = with_slice_at(&mut lowerer.b, [output, *result], axis, index)?;
            }
            Ok(results)
        },
    );
    results.map(as_values)
}
