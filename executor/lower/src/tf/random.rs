//! Random ops. Those with a seed give TensorFlow's own numbers; the others follow `--seed`.
//!
//! Each form of op finds a Philox key and counter in its own way, and passes them to the same rules
//! as an added last operand.

use opscope_ir::{DType, TensorType};
use opscope_runtime::ops::{ArgSort, Distribution, Order, OutOfRange};
use opscope_runtime::{Builder, Error, Result, ValueId, ensure};

use super::ops::arguments::{declared_dtype, index_dtype};
use crate::algebra::formula;
use crate::common::operands::shape_operand;
use crate::common::random::{
    Advance, RESERVED, sample, sample_classes, state_of, with_generator, with_state, words,
};
use crate::lowerer::Lowerer;
use crate::nn::random::{random_bits, standard_normal, unit_interval};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::{General, Many, One};
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("Multinomial", General(|l, op| with_generator(l, op, Advance::Classes, One(multinomial)))),
    ("RandomShuffle", General(|l, op| with_generator(l, op, Advance::Reserved, One(shuffle)))),
    (
        "RandomStandardNormal",
        General(|l, op| with_generator(l, op, Advance::Reserved, One(normal))),
    ),
    ("RandomUniform", General(|l, op| with_generator(l, op, Advance::Reserved, One(uniform)))),
    (
        "RandomUniformInt",
        General(|l, op| with_generator(l, op, Advance::Reserved, One(uniform_int))),
    ),
    ("RngReadAndSkip", General(read_and_skip)),
    ("StatelessMultinomial", One(|b, op| seeded(b, op, 2, multinomial))),
    ("StatelessRandomGetAlg", One(|b, _| Ok(b.scalar(DType::I32, PHILOX)))),
    ("StatelessRandomGetKeyCounter", Many(key_counter)),
    ("StatelessRandomGetKeyCounterAlg", Many(key_counter)),
    ("StatelessRandomNormal", One(|b, op| seeded(b, op, 1, normal))),
    ("StatelessRandomNormalV2", One(|b, op| keyed(b, op, normal))),
    ("StatelessRandomUniform", One(|b, op| seeded(b, op, 1, uniform))),
    ("StatelessRandomUniformFullInt", One(|b, op| seeded(b, op, 1, full_int))),
    ("StatelessRandomUniformFullIntV2", One(|b, op| keyed(b, op, full_int))),
    ("StatelessRandomUniformInt", One(|b, op| seeded(b, op, 1, uniform_int))),
    ("StatelessRandomUniformIntV2", One(|b, op| keyed(b, op, uniform_int))),
    ("StatelessRandomUniformV2", One(|b, op| keyed(b, op, uniform))),
    ("StatelessShuffle", One(|b, op| keyed(b, op, shuffle))),
    ("StatelessTruncatedNormal", One(|b, op| seeded(b, op, 1, truncated_normal))),
    ("StatelessTruncatedNormalV2", One(|b, op| keyed(b, op, truncated_normal))),
    (
        "TruncatedNormal",
        General(|l, op| with_generator(l, op, Advance::Reserved, One(truncated_normal))),
    ),
];

/// TensorFlow's numbers for the algorithms.
const PHILOX: i64 = 1;
const THREEFRY: i64 = 2;

type Draw = fn(&mut Builder, &Source) -> Result<ValueId>;

/// Mixes a seed of two integers into a key and a counter.
fn scrambled(b: &mut Builder, seed: ValueId) -> Result<[ValueId; 2]> {
    const MIXING_KEY: u64 = 0x0246_1e29_3ec8_f720;
    ensure!(b.shape(seed) == [2], "a seed is two integers, not {}", b.ty(seed));
    let parts = [words(b, &[MIXING_KEY]), b.convert(seed, DType::U64)?];
    let state = b.concatenate(&parts, 0)?;
    let mixed = b.random(Distribution::Bits, TensorType::new(DType::U64, [2]), state)?;
    let counter = [words(b, &[0]), b.narrow(mixed, 0, 1, 1)?];
    Ok([b.narrow(mixed, 0, 0, 1)?, b.concatenate(&counter, 0)?])
}

fn key_counter(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let [key, counter] = scrambled(b, op.input(0)?)?;
    Ok(vec![key, counter, b.scalar(DType::I32, PHILOX)])
}

fn seeded(b: &mut Builder, op: &Source, seed: usize, draw: Draw) -> Result<ValueId> {
    let parts = scrambled(b, op.input(seed)?)?;
    let state = b.concatenate(&parts, 0)?;
    draw(b, &with_state(op, state))
}

/// Operands 1 to 3 are the key, the counter and the algorithm.
fn keyed(b: &mut Builder, op: &Source, draw: Draw) -> Result<ValueId> {
    require_philox(b, op.input(3)?)?;
    let parts = [op.input(1)?, b.narrow(op.input(2)?, 0, 0, 2)?];
    let state = b.concatenate(&parts, 0)?;
    draw(b, &with_state(op, state))
}

fn require_philox(b: &mut Builder, algorithm: ValueId) -> Result<()> {
    match b.known(algorithm)? {
        Some(known) if known.to_i64s() == [THREEFRY] => {
            Err(Error::unsupported("the ThreeFry generator"))
        }
        _ => Ok(()),
    }
}

/// Gives a generator's state, a counter of two words and a key, and moves the counter on.
fn read_and_skip(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let variable = lowerer.variable(op.value(0)?, &(&TensorType::new(DType::I64, [3])).into())?;
    let (count, b) = (lowerer.selector(op.value(2)?, DType::U64)?, &mut lowerer.b);
    require_philox(b, op.input(1)?)?;
    let old = b.read(variable);
    ensure!(b.shape(old) == [3], "{} is not the state of a generator", b.ty(old));
    let state = b.convert(old, DType::U64)?;
    let [low, high, key] = [b.pick(state, 0, 0)?, b.pick(state, 0, 1)?, b.pick(state, 0, 2)?];
    let moved = formula(b, [low, count], |[low, count]| low + count * RESERVED as f64)?;
    let high = formula(b, [high, low, moved], |[high, low, moved]| {
        high + moved.below(low).convert(DType::U64)
    })?;
    let new = b.stack(&[moved, high, key], 0)?;
    let new = b.convert(new, b.dtype(old))?;
    b.write(variable, new)?;
    Ok(vec![Value::Tensor(old)])
}

fn result_type(b: &mut Builder, op: &Source, default: DType) -> Result<TensorType> {
    Ok(TensorType::new(declared_dtype(op, 0, "dtype").unwrap_or(default), shape_operand(b, op, 0)?))
}

fn uniform(b: &mut Builder, op: &Source) -> Result<ValueId> {
    sample(b, op, declared_dtype(op, 0, "dtype").unwrap_or(DType::F32), unit_interval)
}

fn normal(b: &mut Builder, op: &Source) -> Result<ValueId> {
    sample(b, op, declared_dtype(op, 0, "dtype").unwrap_or(DType::F32), standard_normal)
}

fn multinomial(b: &mut Builder, op: &Source) -> Result<ValueId> {
    sample_classes(b, op, index_dtype(op, 0, "output_dtype", DType::I64)?)
}

fn truncated_normal(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ty = result_type(b, op, DType::F32)?;
    b.random(Distribution::TruncatedNormal, ty, state_of(op)?)
}

fn full_int(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ty = result_type(b, op, DType::U64)?;
    let bits = random_bits(b, ty.dtype, &ty.shape, state_of(op)?)?;
    b.convert(bits, ty.dtype)
}

/// The bounds come last before the state.
fn uniform_int(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (shape, count) = (shape_operand(b, op, 0)?, op.inputs.len().max(4));
    let (least, limit) = (op.input(count - 3)?, op.input(count - 2)?);
    let bits = random_bits(b, b.dtype(least), &shape, state_of(op)?)?;
    let (signed, unsigned) = (b.dtype(least), b.dtype(bits));
    formula(b, [least, limit, bits], |[least, limit, bits]| {
        least + bits.remainder((limit - least).convert(unsigned)).convert(signed)
    })
}

/// The order is uniform, but not TensorFlow's for the same seed.
fn shuffle(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = op.input(0)?;
    let Some(&count) = b.shape(x).first() else { return Ok(x) };
    let keys = random_bits(b, DType::U64, &[count], state_of(op)?)?;
    let order = b.argsort(ArgSort { orders: vec![Order::default()], count }, &[keys], 0)?;
    b.take(x, order, 0, OutOfRange::Clamp)
}
