//! Random ops. Their rules get the generator's state as an added last operand.

use opscope_ir::{DType, Tensor, TensorType, Type};
use opscope_runtime::{Binary, Builder, Lifetime, Result, ValueId};

use super::operands::{shape_operand, size_operand};
use crate::lowerer::Lowerer;
use crate::nn::random::draw_classes;
use crate::source::Source;
use crate::table::Rule;
use crate::value::Value;

/// A generator with state moves on by this much for each number that it gives.
pub(crate) const RESERVED: u64 = 256;

pub(crate) fn with_state<'m>(op: &Source<'m>, state: ValueId) -> Source<'m> {
    let mut op = op.clone();
    op.inputs.push(Value::Tensor(state));
    op.input_types.push(Type::Unknown);
    op
}

pub(crate) fn state_of(op: &Source) -> Result<ValueId> {
    op.input(op.inputs.len() - 1)
}

pub(crate) fn words(b: &mut Builder, values: &[u64]) -> ValueId {
    b.constant(Tensor::from_vec([values.len()], values.to_vec()))
}

/// Keeps its own counter from step to step. Without seeds, the numbers follow `--seed`.
pub(crate) fn with_generator<'m>(
    lowerer: &mut Lowerer<'m>,
    op: &Source<'m>,
    seeds: [i64; 2],
    rule: Rule,
) -> Result<Vec<Value>> {
    let seeds = seeds.map(|seed| seed as u64);
    if seeds == [0; 2] {
        let key = lowerer.random_key()?;
        return lowerer.apply(rule, &with_state(op, key));
    }
    let b = &mut lowerer.b;
    let counter = b.add_variable(TensorType::new(DType::U64, [1]), Lifetime::Persistent(None));
    let parts = [words(b, &seeds[..1]), b.read(counter), words(b, &seeds[1..])];
    let state = b.concatenate(&parts, 0)?;
    let results = lowerer.apply(rule, &with_state(op, state))?;
    let b = &mut lowerer.b;
    let drawn = results[0].tensor().map_or(1 << 32, |numbers| b.ty(numbers).count() as u64);
    let next = b.with_number(Binary::Add, parts[1], drawn.wrapping_mul(RESERVED))?;
    b.write(counter, next)?;
    Ok(results)
}

/// Of a shape.
pub(crate) fn sample(
    b: &mut Builder,
    op: &Source,
    dtype: DType,
    draw: fn(&mut Builder, TensorType, ValueId) -> Result<ValueId>,
) -> Result<ValueId> {
    let ty = TensorType::new(dtype, shape_operand(b, op, 0)?);
    draw(b, ty, state_of(op)?)
}

/// Of rows of logits, and the number of samples from each.
pub(crate) fn sample_classes(b: &mut Builder, op: &Source, dtype: DType) -> Result<ValueId> {
    let samples = size_operand(b, op, 1)?;
    let classes = draw_classes(b, op.input(0)?, samples, state_of(op)?)?;
    b.convert(classes, dtype)
}
