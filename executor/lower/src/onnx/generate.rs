//! Constants, shapes, ranges and other tensors that are made from few numbers.

use opscope_ir::{Attribute, DType, Tensor, TensorType};
use opscope_runtime::{Builder, Comparison, Error, Result, ValueId, ensure};

use super::Node;
use super::indexing::wrapped;
use crate::algebra::formula;
use crate::common::operands::{shape_operand, size_operand};
use crate::lowerer::Lowerer;
use crate::nn::arrange::{one_hot, range};
use crate::nn::{dimensions, positions, sizes_constant};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::{General, One};
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("Constant", General(constant)),
    ("ConstantOfShape", One(constant_of_shape)),
    ("EyeLike", One(eye_like)),
    ("OneHot", One(encode_classes)),
    ("Range", One(count_up)),
    ("Shape", One(shape)),
    ("Size", One(|b, op| Ok(b.scalar(DType::I64, b.ty(op.input(0)?).count() as u64)))),
];

/// Of the attributes that can hold the value, a node has one.
fn constant<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let held = op.attributes.iter().find(|(name, _)| name.contains("value"));
    let tensor = match held.map(|(_, value)| value) {
        Some(Attribute::Tensor(tensor, _) | Attribute::Array(tensor)) => Tensor::clone(tensor),
        Some(&Attribute::Int(value, dtype)) => Tensor::scalar(dtype, value),
        Some(&Attribute::Float(value, dtype)) => Tensor::scalar(dtype, value),
        Some(Attribute::String(text)) => Tensor::from_strings([], [text.clone()])?,
        Some(Attribute::List(all)) => {
            Tensor::from_strings([all.len()], all.iter().filter_map(Attribute::as_bytes).cloned())?
        }
        _ => return Err(Error::invalid("it has no value")),
    };
    Ok(vec![lowerer.constant(op, &tensor)])
}

fn constant_of_shape(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (shape, zero) = (shape_operand(b, op, 0)?, Tensor::scalar(DType::F32, 0));
    let value = op.tensor("value").unwrap_or(&zero);
    let number =
        value.splat_value().ok_or_else(|| Error::invalid("the value is not one number"))?;
    Ok(b.splat(TensorType::new(value.dtype(), shape), number))
}

fn shape(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let shape = b.shape(op.input(0)?);
    let rank = shape.len() as i64;
    let ends = [op.int_or("start", 0), op.int_or("end", rank)];
    let [start, end] = ends.map(|at| if at < 0 { at + rank } else { at }.clamp(0, rank) as usize);
    Ok(sizes_constant(b, DType::I64, &shape[start..end.max(start)]))
}

fn eye_like(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = op.input(0)?;
    let shape = dimensions::<2>(b, x)?;
    let places = [positions(b, DType::I64, &shape, 0)?, positions(b, DType::I64, &shape, 1)?];
    let (above, diagonal) = (formula(b, places, |[row, column]| column - row)?, op.int_or("k", 0));
    let diagonal = b.scalar(DType::I64, diagonal);
    let ones = b.compare(Comparison::Equal, above, diagonal)?;
    b.convert(ones, op.dtype("dtype")?.unwrap_or(b.dtype(x)))
}

fn encode_classes(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ([indices, _, values], depth) = (op.operands()?, size_operand(b, op, 1)?);
    ensure!(b.shape(values) == [2], "the values are {}, not off and on", b.ty(values));
    let indices = b.convert(indices, DType::I64)?;
    let operands = [wrapped(b, indices, depth)?, b.pick(values, 0, 1)?, b.pick(values, 0, 0)?];
    one_hot(b, operands, depth, op.int_or("axis", -1))
}

/// A range that leads away from its limit is empty.
fn count_up(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (first, limit) = (op.constant_scalar(b, 0)?, op.constant_scalar(b, 1)?);
    let delta = op.constant_scalar(b, 2)?;
    let is_empty = (limit.to_f64() - first.to_f64()) * delta.to_f64() < 0.0;
    range(b, b.dtype(op.input(0)?), [first, if is_empty { first } else { limit }, delta])
}
