//! Random numbers. They follow from `--seed`, and are not those of another runtime.

use opscope_ir::{DType, TensorType};
use opscope_runtime::ops::Distribution;
use opscope_runtime::{Builder, Result, ValueId};

use super::Node;
use super::node::apply_to;
use crate::algebra::{formula, widened};
use crate::lowerer::Lowerer;
use crate::nn::known_if_short;
use crate::nn::random::draw_classes;
use crate::source::{Source, size_of};
use crate::table::Rule::{General, Many, One};
use crate::table::{Family, Rule};
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("Bernoulli", General(|lowerer, op| keyed(lowerer, op, One(bernoulli)))),
    ("Dropout", General(dropout)),
    ("Multinomial", General(|lowerer, op| keyed(lowerer, op, One(multinomial)))),
    ("RandomNormal", General(|lowerer, op| keyed(lowerer, op, One(normal)))),
    ("RandomNormalLike", General(|lowerer, op| keyed(lowerer, op, One(normal)))),
    ("RandomUniform", General(|lowerer, op| keyed(lowerer, op, One(uniform)))),
    ("RandomUniformLike", General(|lowerer, op| keyed(lowerer, op, One(uniform)))),
];

/// Applies a rule whose first operand is a fresh key, and whose others are the op's.
fn keyed<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>, rule: Rule) -> Result<Vec<Value>> {
    let key = Value::Tensor(lowerer.random_key()?);
    apply_to(lowerer, op, rule, [&[key], &op.inputs[..]].concat())
}

fn draw(b: &mut Builder, op: &Source, from: Distribution, shape: Vec<usize>) -> Result<ValueId> {
    b.random(from, TensorType::new(DType::F32, shape), op.input(0)?)
}

fn spread(
    b: &mut Builder,
    op: &Source,
    from: Distribution,
    [offset, scale]: [f64; 2],
) -> Result<ValueId> {
    let like = match op.optional(1)? {
        Some(like) => b.ty(like),
        None => TensorType::new(DType::F32, op.sizes("shape")?),
    };
    let numbers = draw(b, op, from, like.shape)?;
    let numbers = formula(b, [numbers], |[number]| number * scale + offset)?;
    b.convert(numbers, op.dtype("dtype")?.unwrap_or(like.dtype))
}

fn normal(b: &mut Builder, op: &Source) -> Result<ValueId> {
    spread(b, op, Distribution::Normal, [op.float_or("mean", 0.0), op.float_or("scale", 1.0)])
}

fn uniform(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (low, high) = (op.float_or("low", 0.0), op.float_or("high", 1.0));
    spread(b, op, Distribution::Uniform, [low, high - low])
}

fn bernoulli(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let given = op.input(1)?;
    let operands =
        [draw(b, op, Distribution::Uniform, b.shape(given))?, b.convert(given, DType::F32)?];
    let ones = formula(b, operands, |[number, probability]| number.below(probability))?;
    b.convert(ones, op.dtype("dtype")?.unwrap_or(b.dtype(given)))
}

fn multinomial(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let count = size_of(op.int_or("sample_size", 1))?;
    let drawn = draw_classes(b, op.input(1)?, count, op.input(0)?)?;
    b.convert(drawn, op.dtype("dtype")?.unwrap_or(DType::I32))
}

fn dropout<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let may_train = match op.inputs.get(2) {
        None | Some(Value::Token) => false,
        Some(flag) => {
            known_if_short(&mut lowerer.b, flag.held()?)?.is_none_or(|flag| flag.to_i64s() != [0])
        }
    };
    match (may_train, op.wants(1)) {
        (true, _) => keyed(lowerer, op, Many(drop_some)),
        (false, true) => lowerer.apply(Many(keep_all), op),
        (false, false) => Ok(vec![op.value(0)?.clone()]),
    }
}

/// Before version 10, the mask has the type of the data.
fn keep_all(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let x = op.input(0)?;
    let dtype = if op.op().version() < 10 { b.dtype(x) } else { DType::Bool };
    Ok(vec![x, b.splat(TensorType::new(dtype, b.shape(x)), 1)])
}

fn drop_some(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let (x, trains) = (op.input(1)?, op.input(3)?);
    let ratio = op.optional(2)?.unwrap_or_else(|| b.scalar(DType::F32, 0.5));
    let ratio = b.convert(ratio, DType::F32)?;
    let ratio = formula(b, [ratio, trains], |[ratio, trains]| trains.select(ratio, 0.0))?;
    let numbers = draw(b, op, Distribution::Uniform, b.shape(x))?;
    let kept = formula(b, [numbers, ratio], |[number, ratio]| number.at_least(ratio))?;
    let ratio = b.convert(ratio, widened(b.dtype(x)))?;
    Ok(vec![
        formula(b, [x, kept, ratio], |[x, kept, ratio]| kept.select(x / (1.0 - ratio), 0.0))?,
        kept,
    ])
}
