//! Shapes of which only some sizes depend on data.
//!
//! A sparse batch has a known number of rows and an unknown width. Following the known sizes through
//! the model's shape arithmetic lets the layers after an embedding lookup be planned like any other.

use opscope_ir::{DType, Dimensions, Tensor, TensorType};
use opscope_runtime::{Builder, Result, ValueId};
use rustc_hash::FxHashMap;

use super::call::{Effort, emit, known, result_dtype};
use super::elements::{numbers, vector};
use crate::lowerer::Lowerer;
use crate::source::Source;
use crate::table::Rule;
use crate::tf::data::State;
use crate::value::Value;

/// The elements of an integer tensor, where they are the same in every run.
pub(super) type Entries = Vec<Option<i64>>;

pub(super) type PartlyKnown = FxHashMap<ValueId, Entries>;

/// No shape has more sizes.
const LONGEST: usize = 254;

/// What is known of an operand, if it is a short tensor of integers.
pub(super) fn entries(lowerer: &mut Lowerer, op: &Source, index: usize) -> Result<Option<Entries>> {
    let Ok(value) = op.input(index) else { return Ok(None) };
    let ty = lowerer.b.ty(value);
    if !ty.dtype.is_integer() || ty.count() > LONGEST {
        return Ok(None);
    }
    Ok(Some(match lowerer.b.known(value)? {
        Some(tensor) => tensor.to_i64s().into_iter().map(Some).collect(),
        None => {
            lowerer.state::<State>().sizes.get(&value).cloned().unwrap_or(vec![None; ty.count()])
        }
    }))
}

/// One size in a shape operand.
pub(super) fn size_at(
    lowerer: &mut Lowerer,
    op: &Source,
    index: usize,
    axis: usize,
) -> Result<Option<usize>> {
    let entry = entries(lowerer, op, index)?.and_then(|entries| *entries.get(axis)?);
    Ok(entry.and_then(|size| usize::try_from(size).ok()))
}

/// Records what is known of a value, which becomes a constant if that is everything.
pub(super) fn note(lowerer: &mut Lowerer, value: &mut Value, entries: Entries) -> Result<()> {
    let Value::Tensor(tensor) = value else { return Ok(()) };
    let TensorType { dtype, shape } = lowerer.b.ty(*tensor);
    match entries.iter().copied().collect::<Option<Vec<_>>>() {
        _ if entries.len() != opscope_ir::element_count(&shape) => {}
        Some(all) => *tensor = lowerer.b.constant(numbers(dtype, shape, all)?),
        None => _ = lowerer.state::<State>().sizes.insert(*tensor, entries),
    }
    Ok(())
}

pub(super) fn note_shape(
    lowerer: &mut Lowerer,
    value: &mut Value,
    sizes: &[Option<usize>],
) -> Result<()> {
    note(lowerer, value, sizes.iter().map(|size| size.map(|size| size as i64)).collect())
}

/// The type of a vector with one size for each of `rank` axes.
pub(super) fn shape_type(rank: usize) -> Option<TensorType> {
    Some(TensorType::new(DType::I64, [rank]))
}

/// Lowers an op on shapes, if more can be known of its results than its own rule would find.
pub(super) fn lower(lowerer: &mut Lowerer, rule: Rule, op: &Source) -> Result<Option<Vec<Value>>> {
    let sizes = &lowerer.state::<State>().sizes;
    let is_partial = |value: &Value| value.tensor().is_ok_and(|value| sizes.contains_key(&value));
    match (op.op().short_name(), op.inputs.first()) {
        ("Shape", Some(&Value::Dynamic(tensor))) => shape(lowerer, op, tensor),
        ("Reshape", Some(&Value::Dynamic(tensor))) => reshape(lowerer, op, tensor),
        _ if !op.inputs.iter().any(is_partial) => Ok(None),
        ("Pack" | "Mul" | "AddV2", _) => arithmetic(lowerer, rule, op, op.inputs.len()),
        ("ConcatV2", _) => arithmetic(lowerer, rule, op, op.inputs.len() - 1),
        ("Cast" | "ExpandDims" | "GatherV2" | "Prod" | "Reshape", _)
        | ("Slice" | "Squeeze" | "StridedSlice" | "Unpack", _) => arithmetic(lowerer, rule, op, 1),
        _ => Ok(None),
    }
}

fn shape(lowerer: &mut Lowerer, op: &Source, tensor: ValueId) -> Result<Option<Vec<Value>>> {
    let Some(sizes) = op.input_types[0].dimensions() else { return Ok(None) };
    let dtype = result_dtype(op, 0, "out_type").unwrap_or(DType::I32);
    let ty = Some(TensorType::new(dtype, [sizes.len()]));
    let shape = emit(&mut lowerer.b, Effort::Direct, &[tensor], &[ty], move |call| {
        Ok(vec![vector(dtype, call.tensor(0)?.shape())?.into()])
    });
    let mut shape = Value::Tensor(shape[0]);
    note_shape(lowerer, &mut shape, sizes)?;
    Ok(Some(vec![shape]))
}

fn reshape(lowerer: &mut Lowerer, op: &Source, tensor: ValueId) -> Result<Option<Vec<Value>>> {
    let declared = op.result_type(0).dimensions().unwrap_or_default();
    let size = |(axis, entry): (usize, Option<i64>)| {
        entry.and_then(|size| usize::try_from(size).ok()).or(*declared.get(axis).unwrap_or(&None))
    };
    let sizes: Option<Dimensions> =
        entries(lowerer, op, 1)?.map(|entries| entries.into_iter().enumerate().map(size).collect());
    let shape = sizes.and_then(|sizes| sizes.into_iter().collect());
    let ty = result_dtype(op, 0, "T").zip(shape).map(|(dtype, shape)| TensorType { dtype, shape });
    Ok(ty.map(|ty| vec![Value::Tensor(lowerer.fixed(tensor, ty))]))
}

/// For an op that only moves, adds or multiplies the elements of its first `data` operands. An
/// element of its results is known if it comes out the same for two guesses at the unknown sizes.
fn arithmetic(
    lowerer: &mut Lowerer,
    rule: Rule,
    op: &Source,
    data: usize,
) -> Result<Option<Vec<Value>>> {
    let mut operands = Vec::new();
    for index in 0..op.inputs.len() {
        let is_usable = index < data || known(&mut lowerer.b, op, index)?.is_some();
        let Some(entries) = entries(lowerer, op, index)?.filter(|_| is_usable) else {
            return Ok(None);
        };
        operands.push((lowerer.b.ty(op.input(index)?), entries));
    }
    let [first, second] = [1, 2].map(|guess| {
        let (mut b, mut op) = (Builder::default(), op.clone());
        for (input, (ty, entries)) in op.inputs.iter_mut().zip(&operands) {
            let guessed = entries.iter().map(|entry| entry.unwrap_or(guess));
            *input = Value::Tensor(b.constant(Tensor::from_scalars(ty.clone(), guessed)));
        }
        let is_shape = |ty: TensorType| {
            ty.dtype.is_integer() && ty.dtype.bits() >= 32 && ty.count() <= LONGEST
        };
        let results = rule.on_tensors(&mut b, &op).ok()?.into_iter();
        let values =
            results.map(|result| is_shape(b.ty(result)).then(|| b.known(result).ok()?)?);
        values.collect::<Option<Vec<_>>>()
    });
    let Some((first, second)) = first.zip(second) else { return Ok(None) };
    let results = rule.on_tensors(&mut lowerer.b, op)?;
    let mut results: Vec<_> = results.into_iter().map(Value::Tensor).collect();
    for (result, (first, second)) in results.iter_mut().zip(first.iter().zip(&second)) {
        let pairs = first.to_i64s().into_iter().zip(second.to_i64s());
        note(lowerer, result, pairs.map(|(a, b)| (a == b).then_some(a)).collect())?;
    }
    Ok(Some(results))
}
