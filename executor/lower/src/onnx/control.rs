//! Branches and loops. Their subgraphs see the values around them.

use opscope_ir::{Attribute, DType, TensorType, Type};
use opscope_runtime::{Binary, Builder, Comparison, Error, Result, ValueId, ensure};

use super::Node;
use super::sequence::{empty, joined, portable, reading};
use crate::algebra::formula;
use crate::lowerer::Lowerer;
use crate::objects::items::Placing;
use crate::objects::list::List;
use crate::source::{Source, axis_of};
use crate::table::Family;
use crate::table::Rule::General;
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("If", General(branch)),
    ("Loop", General(repeat)),
    ("Scan", General(scan_each_example)),
    ("Scan-9", General(|lowerer, op| scan(lowerer, op, &op.inputs, "scan_input_directions"))),
];

fn all_portable(b: &mut Builder, values: &[Value]) -> Result<Vec<Value>> {
    values.iter().map(|value| portable(b, value)).collect()
}

fn branch<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let regions = [op.size("else_branch")?, op.size("then_branch")?];
    let condition = lowerer.selector(op.value(0)?, DType::Bool)?;
    let is_decided = lowerer.b.known(condition)?.is_some();
    lowerer.choose(&Value::Tensor(condition), 2, &mut |lowerer, which| {
        let results = lowerer.region(op, regions[which], Vec::new())?;
        if is_decided { Ok(results) } else { all_portable(&mut lowerer.b, &results) }
    })
}

/// From the trip's number and the states, the next states and then the trip's outputs.
type Trip<'a, 'm> = &'a mut dyn FnMut(&mut Lowerer<'m>, ValueId, Vec<Value>) -> Result<Vec<Value>>;

/// A counted loop that gathers the outputs of its trips into lists.
pub(super) struct Gathered {
    /// An `i64` scalar.
    pub count: ValueId,
    pub outputs: usize,
    /// The loop also ends when its first state is false.
    pub tests_first_state: bool,
}

impl Gathered {
    /// Gives the last states, and then the lists.
    pub fn run<'m>(
        self,
        lowerer: &mut Lowerer<'m>,
        states: Vec<Value>,
        trip: Trip<'_, 'm>,
    ) -> Result<Vec<Value>> {
        let b = &mut lowerer.b;
        // Lists of a known length can lie in planned memory.
        let is_counted = !self.tests_first_state && b.known(self.count)?.is_some();
        let (mut initial, first_list) =
            (vec![Value::Tensor(b.scalar(DType::I64, 0))], states.len());
        initial.extend(all_portable(b, &states)?);
        for _ in 0..self.outputs {
            let (items, length) = (reading(b), b.with_number(Binary::Maximum, self.count, 0)?);
            initial.push(
                if is_counted { List::reserved(b, &items, length)? } else { empty(b) }.into(),
            );
        }
        let mut condition = |lowerer: &mut Lowerer<'m>, carried: Vec<Value>| {
            let is_early = lowerer.b.compare(Comparison::Less, carried[0].tensor()?, self.count)?;
            if !self.tests_first_state {
                return Ok(Value::Tensor(is_early));
            }
            let goes_on = lowerer.selector(&carried[1], DType::Bool)?;
            lowerer.b.and(is_early, goes_on).map(Value::Tensor)
        };
        let mut last = lowerer.repeat(initial, &mut condition, &mut |lowerer, carried| {
            let (number, (states, lists)) =
                (carried[0].tensor()?, carried[1..].split_at(first_list));
            let results = trip(lowerer, number, states.to_vec())?;
            let (b, wanted) = (&mut lowerer.b, carried.len() - 1);
            ensure!(
                results.len() >= wanted,
                "the body gives {} result(s), not {wanted}",
                results.len()
            );
            let mut next = vec![Value::Tensor(b.with_number(Binary::Add, number, 1)?)];
            next.extend(all_portable(b, &results[..first_list])?);
            for (list, output) in lists.iter().zip(&results[first_list..]) {
                next.push(match output {
                    Value::Unknown => Value::Unknown,
                    _ if is_counted => {
                        List::of(list)?.set(b, number, output, Placing::default())?.into()
                    }
                    _ => List::of(list)?.pushed(b, output)?.into(),
                });
            }
            Ok(next)
        })?;
        Ok(last.split_off(1))
    }
}

/// The outputs of all trips along a new axis. `declared` is the type of one.
fn stacked(b: &mut Builder, list: &Value, axis: i64, declared: &Type) -> Result<Value> {
    if *list == Value::Unknown {
        return Ok(Value::Unknown);
    }
    let list = List::of(list)?;
    if list.is_packed() {
        return b.move_axis(list.value, 0, axis_of(axis, b.rank(list.value))?).map(Value::Tensor);
    }
    let item = list.facts.item.ty().cloned().or(declared.static_type());
    let item = item.unwrap_or(TensorType::new(declared.dtype().unwrap_or(DType::F32), []));
    let none = TensorType::new(item.dtype, [&[0], &item.shape[..]].concat());
    Ok(joined(b, &list, axis, true, Some(none)))
}

/// The values that the body of a loop gives, as the file has them.
fn yielded<'m>(op: &Source<'m>) -> Result<&'m [opscope_ir::ValueId]> {
    let end = op.op().block(op.size("body")?).and_then(|body| body.ops.last());
    Ok(end.map_or(&[], |&end| &op.module[end].operands))
}

/// Whether the body's condition is the one that the loop started with, or a constant true.
fn keeps_condition(op: &Source) -> Result<bool> {
    let given = op.op().block(op.size("body")?).and_then(|body| body.arguments.get(1));
    let mut value = yielded(op)?.first();
    while let Some(present) = value {
        if [given, op.op().operands.get(1)].contains(&Some(present)) {
            return Ok(true);
        }
        let Some(maker) = op.module[*present].producer.map(|maker| &op.module[maker]) else {
            break;
        };
        if &*maker.name == "onnx.Constant" {
            let tensor = maker.attributes.get("value").and_then(Attribute::as_tensor);
            return Ok(tensor
                .and_then(|tensor| tensor.splat_value())
                .is_some_and(|x| x.to_i64() == 1));
        }
        value = maker
            .operands
            .first()
            .filter(|_| matches!(&*maker.name, "onnx.Identity" | "onnx.Cast"));
    }
    Ok(false)
}

fn repeat<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let mut given_or = |operand, dtype, default: i64| match op.has(operand) {
        true => lowerer.selector(op.value(operand)?, dtype),
        false => Ok(lowerer.b.scalar(dtype, default)),
    };
    let (count, condition) = (given_or(0, DType::I64, i64::MAX)?, given_or(1, DType::Bool, 1)?);
    let starts = lowerer.b.known(condition)?.is_some_and(|condition| condition.to_i64s() == [1]);
    // Without a condition to test, the trips can be counted before the model runs.
    let tests_first_state = !(starts && op.has(0) && keeps_condition(op)?);
    let (region, carried) = (op.size("body")?, op.inputs.get(2..).unwrap_or_default());
    let outputs = op.result_types.len().saturating_sub(carried.len());
    let states = [&[Value::Tensor(condition)], carried].concat();

    let gathered = Gathered { count, outputs, tests_first_state };
    let mut last = gathered.run(lowerer, states, &mut |lowerer, number, states| {
        let mut results =
            lowerer.region(op, region, [vec![Value::Tensor(number)], states].concat())?;
        if let Some(next) = results.first_mut() {
            *next = Value::Tensor(if tests_first_state {
                lowerer.selector(next, DType::Bool)?
            } else {
                condition
            });
        }
        Ok(results)
    })?;
    for (list, &output) in last.iter_mut().zip(yielded(op)?).skip(1 + carried.len()) {
        *list = stacked(&mut lowerer.b, list, 0, &op.module[output].ty)?;
    }
    Ok(last.split_off(1))
}

fn scan<'m>(
    lowerer: &mut Lowerer<'m>,
    op: &Source<'m>,
    operands: &[Value],
    directions: &str,
) -> Result<Vec<Value>> {
    let listed = |name, at: usize| {
        op.attributes.ints(name).and_then(|all| all.get(at).copied()).unwrap_or(0)
    };
    let (region, scanned, b) = (op.size("body")?, op.size("num_scan_inputs")?, &mut lowerer.b);
    ensure!((1..=operands.len()).contains(&scanned), "there are no {scanned} input(s) to scan");
    let (states, inputs) = operands.split_at(operands.len() - scanned);
    let rows = |(at, input): (usize, &Value)| match listed("scan_input_axes", at) {
        0 => List::of_rows(b, input.held()?),
        axis => {
            let x = input.tensor()?;
            b.move_axis(x, axis_of(axis, b.rank(x))?, 0).and_then(|x| List::of_rows(b, x))
        }
    };
    let inputs = inputs.iter().enumerate().map(rows).collect::<Result<Vec<_>>>()?;
    let count = inputs[0].length(b);
    let count = b.convert(count, DType::I64)?;

    let outputs = op.result_types.len().saturating_sub(states.len());
    let gathered = Gathered { count, outputs, tests_first_state: false };
    let mut last =
        gathered.run(lowerer, states.to_vec(), &mut |lowerer, number, mut arguments| {
            let b = &mut lowerer.b;
            let (from_end, items) =
                (formula(b, [count, number], |[count, number]| count - number - 1.0)?, reading(b));
            for (at, input) in inputs.iter().enumerate() {
                arguments.push(input.get(
                    b,
                    if listed(directions, at) == 0 { number } else { from_end },
                    &items,
                )?);
            }
            lowerer.region(op, region, arguments)
        })?;
    let b = &mut lowerer.b;
    for (at, (list, &output)) in last.iter_mut().zip(yielded(op)?).skip(states.len()).enumerate() {
        let axis = listed("scan_output_axes", at);
        *list = stacked(b, list, axis, &op.module[output].ty)?;
        if listed("scan_output_directions", at) != 0 {
            let all = list.tensor()?;
            *list = Value::Tensor(b.reverse(all, &[axis_of(axis, b.rank(all))?])?);
        }
    }
    Ok(last)
}

/// In version 8, every operand has a batch axis, and each example is scanned apart.
fn scan_each_example<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    op.refuse(&[(0, "sequence_lens")], &[])?;
    let batch = lowerer.b.shape(op.input(1)?).first().copied();
    let mut all = vec![Vec::new(); op.result_types.len()];
    for example in 0..batch.ok_or_else(|| Error::invalid("a scalar has no examples"))? {
        let own = |x: &Value| lowerer.b.pick(x.tensor()?, 0, example).map(Value::Tensor);
        let operands = op.inputs[1..].iter().map(own).collect::<Result<Vec<_>>>()?;
        for (all, result) in all.iter_mut().zip(scan(lowerer, op, &operands, "directions")?) {
            all.push(result.tensor()?);
        }
    }
    all.iter().map(|parts| lowerer.b.stack(parts, 0).map(Value::Tensor)).collect()
}
