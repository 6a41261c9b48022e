//! Random ops. Their rules get the generator's state as an added last operand.

use opscope_ir::{DType, Tensor, TensorType, Type, element_count};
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

/// How far a generator's counter moves on in one call. A step gives four words.
#[derive(Clone, Copy)]
pub(crate) enum Advance {
    /// By the words that were used.
    Used,
    /// By [`RESERVED`] for each number.
    Reserved,
    /// By twice that for each sample, with the samples of a row rounded up to a multiple of four.
    Classes,
}

impl Advance {
    fn steps(self, result: &[usize]) -> u64 {
        match (self, result) {
            (Advance::Used, _) => element_count(result).div_ceil(4) as u64,
            (Advance::Classes, &[rows, samples]) => {
                (element_count(&[rows, samples.div_ceil(4), 8]) as u64).wrapping_mul(RESERVED)
            }
            _ => (element_count(result) as u64).wrapping_mul(RESERVED),
        }
    }
}

/// Keeps its own counter from step to step. Without seeds, the numbers follow `--seed`.
pub(crate) fn with_generator<'m>(
    lowerer: &mut Lowerer<'m>,
    op: &Source<'m>,
    advance: Advance,
    rule: Rule,
) -> Result<Vec<Value>> {
    let seeds = ["seed", "seed2"].map(|name| op.attributes.int(name).unwrap_or(0) as u64);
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
    let shape = results[0].tensor().map_or(vec![1 << 16; 2], |numbers| b.shape(numbers));
    let next = b.with_number(Binary::Add, parts[1], advance.steps(&shape))?;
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
