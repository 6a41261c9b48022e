//! `BatchFunction` and `batch_function`: calls that are ready together run as one batch.
//!
//! The timeout is taken to be long enough for every call that does not wait for a batch itself, and
//! is never slept. So the walk over a block or a graph postpones these ops for as long as it can, and
//! then announces them all; the first of each queue runs the batches of its queue.

mod order;
mod policy;

use opscope_ir::{DType, Op, OpId, Tensor};
use opscope_runtime::ops::routine;
use opscope_runtime::{Batch, Error, Result, ValueId, ValueType, ensure};
use rustc_hash::FxHashMap;

pub(super) use self::order::walk;
use self::policy::{Piece, Policy};
use super::execute::{inner, with_chain};
use super::unwrap::wrapped;
use crate::inputs::is_token;
use crate::lowerer::Lowerer;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::General;
use crate::value::Value;

pub(super) const OPS: Family = &[("tfrt_fallback_async.batch_function", General(batch_function))];

pub(crate) const TF_OPS: Family = &[("BatchFunction", General(batch_function))];

#[derive(Default)]
struct State {
    /// The batch ops whose operands are all there, the one that is lowered next among them.
    ready: Vec<OpId>,
    /// The results of those that have gone into another's batch.
    served: FxHashMap<OpId, Vec<Value>>,
}

/// Says which batch ops have all their operands, before the first of them is lowered.
pub(crate) fn announce(lowerer: &mut Lowerer, ready: Vec<OpId>) {
    lowerer.state::<State>().ready = ready;
}

pub(crate) fn is_batch_op(op: &Op) -> bool {
    matches!(
        (op.dialect(), op.short_name()),
        ("tf", "BatchFunction") | ("tfrt_fallback_async", "batch_function")
    )
}

/// One call of a batched function.
struct Call {
    id: OpId,
    batched: Vec<Value>,
    captured: Vec<Value>,
}

impl Call {
    fn new(id: OpId, op: &Source) -> Result<Call> {
        let listed = op.attributes.get("Tin").and_then(|types| types.as_list()).map(<[_]>::len);
        let segment = || usize::try_from(*op.ints("operandSegmentSizes").ok()?.first()?).ok();
        let count = listed.or_else(segment).filter(|count| (1..=op.inputs.len()).contains(count));
        let count =
            count.ok_or_else(|| Error::invalid("Tin does not say which operands are batched"))?;
        Ok(Call { id, batched: op.inputs[..count].to_vec(), captured: op.inputs[count..].to_vec() })
    }

    fn has_known_shapes(&self) -> bool {
        self.batched.iter().all(|value| value.tensor().is_ok())
    }

    fn rows(&self, lowerer: &Lowerer) -> Result<usize> {
        let rows = |value: &Value| Ok(lowerer.b.shape(value.tensor()?).first().copied());
        let rows = self.batched.iter().map(rows).collect::<Result<Vec<_>>>()?;
        ensure!(
            rows.iter().all(|&other| other == rows[0]),
            "the operands differ in their number of rows"
        );
        rows[0].ok_or_else(|| Error::invalid("a scalar cannot be batched"))
    }
}

/// The `tf.BatchFunction` of either form of the op.
fn plain<'m>(lowerer: &Lowerer<'m>, op: &Source<'m>) -> Result<Source<'m>> {
    if wrapped(op.op()).is_some() { inner(lowerer, op) } else { Ok(op.clone()) }
}

/// What two calls must share to be batched together; `None` for a call with a queue of its own.
fn queue<'m>(op: &Source<'m>) -> Option<[&'m str; 4]> {
    let text = |key| op.attributes.symbol(key).unwrap_or_default();
    Some(["shared_name", "container", "batching_queue", "f"].map(text))
        .filter(|key| !key[0].is_empty())
}

fn batch_function<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let results = match lowerer.state::<State>().served.remove(&op.id) {
        Some(results) => results,
        None => serve_queue(lowerer, op)?,
    };
    Ok(if wrapped(op.op()).is_some() { with_chain(op, results) } else { results })
}

/// Runs this call and the ready ones of its queue, and gives the results of this one.
fn serve_queue<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let mut ready = std::mem::take(&mut lowerer.state::<State>().ready);
    let first = plain(lowerer, op)?;
    let (function, mut calls) = (first.symbol("f")?, vec![Call::new(op.id, &first)?]);
    if !calls[0].has_known_shapes() {
        lowerer
            .notice("A batched call whose size depends on data runs by itself, without padding.");
        return inside(lowerer, function, first.inputs.clone());
    }
    let is_announced = ready.contains(&op.id);
    ready.retain(|id| {
        is_announced && *id != op.id && !lowerer.state::<State>().served.contains_key(id)
    });
    for id in ready {
        let other = lowerer.source(id, lowerer.values(&op.module[id].operands)?);
        let other = plain(lowerer, &other)?;
        if queue(&first).is_some() && queue(&other) == queue(&first) {
            calls.extend(Call::new(id, &other).ok().filter(Call::has_known_shapes));
        }
    }
    if first.attributes.str("batch_padding_policy").is_some_and(|policy| policy != "PAD_UP") {
        lowerer.notice("Batches are padded up, whatever batch_padding_policy says.");
    }

    let policy = Policy::of(first.attributes)?;
    let rows = calls.iter().map(|call| call.rows(lowerer)).collect::<Result<Vec<_>>>()?;
    // For each call and each of its results, the part from each batch.
    let mut parts = vec![vec![Vec::new(); first.result_types.len()]; calls.len()];
    for pieces in policy.batches(&rows)? {
        let results = run_batch(lowerer, function, &calls, &pieces, &policy)?;
        let mut start = 0;
        for piece in &pieces {
            for (parts, result) in parts[piece.call].iter_mut().zip(&results) {
                parts.push(rows_of(lowerer, result, start, piece.rows)?);
            }
            start += piece.rows;
        }
    }
    for (call, parts) in calls.iter().zip(parts) {
        let results = parts.iter().map(|parts| joined(lowerer, parts)).collect::<Result<_>>()?;
        lowerer.state::<State>().served.insert(call.id, results);
    }
    let origin = lowerer.b.origin();
    lowerer.b.origin_mut(origin).served = calls[1..].iter().map(|call| call.id).collect();
    Ok(lowerer.state::<State>().served.remove(&op.id).unwrap_or_default())
}

fn run_batch(
    lowerer: &mut Lowerer,
    function: &str,
    calls: &[Call],
    pieces: &[Piece],
    policy: &Policy,
) -> Result<Vec<Value>> {
    let rows = pieces.iter().map(|piece| piece.rows).sum();
    let (padded_rows, mut arguments) = (policy.padded(rows), Vec::new());
    for operand in 0..calls[0].batched.len() {
        let mut parts = Vec::new();
        for piece in pieces {
            let whole = calls[piece.call].batched.get(operand);
            let whole = whole
                .ok_or_else(|| Error::invalid("the calls of one queue differ in their operands"))?;
            parts.push(lowerer.b.narrow(whole.tensor()?, 0, piece.start, piece.rows)?);
        }
        // TensorFlow pads with copies of the first row.
        if let Some(&first) =
            parts.iter().find(|&&part| padded_rows > rows && lowerer.b.shape(part)[0] > 0)
        {
            let mut shape = lowerer.b.shape(first);
            shape[0] = padded_rows - rows;
            let row = lowerer.b.narrow(first, 0, 0, 1)?;
            parts.push(lowerer.b.broadcast(row, &shape)?);
        }
        arguments.push(Value::Tensor(concatenated(lowerer, &parts)?));
    }
    arguments.extend(pieces.last().into_iter().flat_map(|last| calls[last.call].captured.clone()));

    let (origin, first_inside) = (lowerer.b.origin(), lowerer.b.graph().origins.next_key());
    let results = inside(lowerer, function, arguments)?;
    let origins = first_inside..lowerer.b.graph().origins.next_key();
    let batch =
        Batch { function: function.into(), calls: pieces.len(), rows, padded_rows, origins };
    lowerer.b.origin_mut(origin).batches.push(batch);
    for result in results.iter().filter_map(|result| result.tensor().ok()) {
        let ty = lowerer.b.ty(result);
        ensure!(
            ty.shape.first() == Some(&padded_rows),
            "{function:?} gives {ty} for a batch of {padded_rows} rows"
        );
    }
    Ok(results)
}

/// Calls the function, which in TFRT takes and gives a chain too.
fn inside(lowerer: &mut Lowerer, function: &str, mut arguments: Vec<Value>) -> Result<Vec<Value>> {
    let (module, symbol) = (lowerer.frame.module, lowerer.symbol(lowerer.frame.module, function)?);
    let first = module[symbol].block(0).and_then(|body| body.arguments.first());
    if first.is_some_and(|&first| is_token(&module[first].ty)) {
        arguments.insert(0, Value::Token);
    }
    let outer = std::mem::take(lowerer.state::<State>());
    // The function was traced at one batch size, and runs at another.
    let was_resized = std::mem::replace(&mut lowerer.is_resized, true);
    let results = lowerer.call(function, arguments);
    (*lowerer.state(), lowerer.is_resized) = (outer, was_resized);
    Ok(results?.into_iter().filter(|result| *result != Value::Token).collect())
}

fn rows_of(lowerer: &mut Lowerer, result: &Value, start: usize, rows: usize) -> Result<Value> {
    match result {
        Value::Unknown => Ok(Value::Unknown),
        Value::Tensor(tensor) => lowerer.b.narrow(*tensor, 0, start, rows).map(Value::Tensor),
        other => {
            let part = routine(move |all| Ok(vec![leading_rows(&all[0], start, rows)?]));
            let object = vec![ValueType::Object];
            Ok(Value::Dynamic(lowerer.b.routine(part, &[other.held()?], object)[0]))
        }
    }
}

/// Rows of a result whose shape is only known when the model runs.
fn leading_rows(tensor: &Tensor, start: usize, rows: usize) -> Result<Tensor> {
    let mut ty = tensor.ty().clone();
    let all = ty.shape.first().copied().filter(|&all| all >= start + rows);
    let all = all.ok_or_else(|| Error::invalid(format!("the batched function gives only {ty}")))?;
    let width = ty.count() / all.max(1);
    ty.shape[0] = rows;
    if ty.dtype == DType::String {
        let strings = tensor.strings().skip(start * width).take(rows * width).cloned();
        return Ok(Tensor::from_strings(ty.shape, strings)?);
    }
    let numbers = (start * width..).map_while(|index| tensor.get(index));
    Ok(Tensor::from_scalars(ty, numbers))
}

fn concatenated(lowerer: &mut Lowerer, parts: &[ValueId]) -> Result<ValueId> {
    match parts {
        &[only] => Ok(only),
        parts => lowerer.b.concatenate(parts, 0),
    }
}

fn joined(lowerer: &mut Lowerer, parts: &[Value]) -> Result<Value> {
    match parts {
        [only] => Ok(only.clone()),
        _ if parts.contains(&Value::Unknown) => Ok(Value::Unknown),
        [] => Err(Error::invalid("the batched function gives too few results")),
        _ => {
            let parts = parts.iter().map(Value::tensor).collect::<Result<Vec<_>>>()?;
            concatenated(lowerer, &parts).map(Value::Tensor)
        }
    }
}
