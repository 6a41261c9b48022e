//! Random ops. Those with a seed give TensorFlow's own numbers; the others follow `--seed`.
//!
//! Each form of op finds a Philox key and counter in its own way, and passes them to the same rules
//! as an added last operand.

use std::f64::consts::TAU;

use opscope_ir::{DType, Tensor, TensorType, Type};
use opscope_runtime::ops::{ArgSort, Distribution, Order, OutOfRange, Scan};
use opscope_runtime::{Binary, Builder, Error, Lifetime, Reducer, Result, Unary, ValueId, ensure};

use super::ops::arguments::{declared_dtype, index_dtype};
use crate::algebra::formula;
use crate::common::operands::{shape_operand, size_operand};
use crate::lowerer::Lowerer;
use crate::nn::dimensions;
use crate::nn::reduce::first_extreme;
use crate::source::Source;
use crate::table::Rule::{General, Many, One};
use crate::table::{Family, Rule};
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("Multinomial", General(|l, op| stateful(l, op, One(multinomial)))),
    ("RandomShuffle", General(|l, op| stateful(l, op, One(shuffle)))),
    ("RandomStandardNormal", General(|l, op| stateful(l, op, One(normal)))),
    ("RandomUniform", General(|l, op| stateful(l, op, One(uniform)))),
    ("RandomUniformInt", General(|l, op| stateful(l, op, One(uniform_int)))),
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
    ("TruncatedNormal", General(|l, op| stateful(l, op, One(truncated_normal)))),
];

/// TensorFlow's numbers for the algorithms.
const PHILOX: i64 = 1;
const THREEFRY: i64 = 2;

/// A generator with state moves on by this much for each number that it gives.
const RESERVED: u64 = 256;

type Draw = fn(&mut Builder, &Source) -> Result<ValueId>;

fn with_state<'m>(op: &Source<'m>, state: ValueId) -> Source<'m> {
    let mut op = op.clone();
    op.inputs.push(Value::Tensor(state));
    op.input_types.push(Type::Unknown);
    op
}

fn state_of(op: &Source) -> Result<ValueId> {
    op.input(op.inputs.len() - 1)
}

fn words(b: &mut Builder, values: &[u64]) -> ValueId {
    b.constant(Tensor::from_vec([values.len()], values.to_vec()))
}

/// Keeps its own counter from step to step.
fn stateful<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>, rule: Rule) -> Result<Vec<Value>> {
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
    let drawn = results[0].tensor().map_or(1 << 32, |numbers| b.ty(numbers).count() as u64);
    let next = b.with_number(Binary::Add, parts[1], drawn.wrapping_mul(RESERVED))?;
    b.write(counter, next)?;
    Ok(results)
}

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

/// Unsigned integers of 32 bits, or of 64 if `dtype` has as many.
fn bits(b: &mut Builder, dtype: DType, shape: &[usize], state: ValueId) -> Result<ValueId> {
    match dtype.bits() {
        64 => b.random(Distribution::Bits, TensorType::new(DType::U64, shape), state),
        _ => b.random(Distribution::Words, TensorType::new(DType::U32, shape), state),
    }
}

fn uniform(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ty = result_type(b, op, DType::F32)?;
    unit_interval(b, ty, state_of(op)?)
}

/// Random bits fill the fraction, so that no number rounds up to 1.
fn unit_interval(b: &mut Builder, ty: TensorType, state: ValueId) -> Result<ValueId> {
    let fraction_bits = match ty.dtype {
        DType::BF16 => 7,
        DType::F16 => 10,
        DType::F64 => 52,
        _ => return b.random(Distribution::Uniform, ty, state),
    };
    let (mut bits, steps) = (bits(b, ty.dtype, &ty.shape, state)?, (1u64 << fraction_bits) as f64);
    if ty.dtype == DType::F64 {
        // The first word is the upper half.
        bits = formula(b, [bits], |[x]| {
            x.binary(Binary::ShiftLeft, 32.0.into())
                | x.binary(Binary::ShiftRightLogical, 32.0.into())
        })?;
    }
    let fraction = formula(b, [bits], |[bits]| (bits & (steps - 1.0)).convert(DType::F64) / steps)?;
    b.convert(fraction, ty.dtype)
}

fn normal(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ty = result_type(b, op, DType::F32)?;
    if ty.dtype != DType::F64 {
        return b.random(Distribution::Normal, ty, state_of(op)?);
    }
    let pairs = ty.count().div_ceil(2);
    let both = unit_interval(b, TensorType::new(DType::F64, [pairs, 2]), state_of(op)?)?;
    let operands = [b.pick(both, 1, 0)?, b.pick(both, 1, 1)?];
    let [sine, cosine] = [Unary::Sin, Unary::Cos].map(|wave| {
        formula(b, operands, |[u, v]| (u.max(1e-7).log() * -2.0).sqrt() * (v * TAU).unary(wave))
    });
    let numbers = b.stack(&[sine?, cosine?], 1)?;
    let numbers = b.reshape(numbers, &[pairs.saturating_mul(2)])?;
    let numbers = b.narrow(numbers, 0, 0, ty.count())?;
    b.reshape(numbers, &ty.shape)
}

fn truncated_normal(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ty = result_type(b, op, DType::F32)?;
    b.random(Distribution::TruncatedNormal, ty, state_of(op)?)
}

fn full_int(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ty = result_type(b, op, DType::U64)?;
    let bits = bits(b, ty.dtype, &ty.shape, state_of(op)?)?;
    b.convert(bits, ty.dtype)
}

/// The bounds come last before the state.
fn uniform_int(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (shape, count) = (shape_operand(b, op, 0)?, op.inputs.len().max(4));
    let (least, limit) = (op.input(count - 3)?, op.input(count - 2)?);
    let bits = bits(b, b.dtype(least), &shape, state_of(op)?)?;
    let (signed, unsigned) = (b.dtype(least), b.dtype(bits));
    formula(b, [least, limit, bits], |[least, limit, bits]| {
        least + bits.remainder((limit - least).convert(unsigned)).convert(signed)
    })
}

/// The order is uniform, but not TensorFlow's for the same seed.
fn shuffle(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = op.input(0)?;
    let Some(&count) = b.shape(x).first() else { return Ok(x) };
    let keys = bits(b, DType::U64, &[count], state_of(op)?)?;
    let order = b.argsort(ArgSort { orders: vec![Order::default()], count }, &[keys], 0)?;
    b.take(x, order, 0, OutOfRange::Clamp)
}

/// The first class at which the running sum of the probabilities passes a uniform number.
fn multinomial(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (logits, samples) = (b.convert(op.input(0)?, DType::F64)?, size_operand(b, op, 1)?);
    let [rows, classes] = dimensions(b, logits)?;
    ensure!(classes > 0, "cannot draw from {}", b.ty(logits));
    let weights = formula(b, [logits], |[x]| (x - x.reduce(Reducer::Maximum, &[1])).exp())?;
    let running = Scan { reducer: Reducer::Sum, axis: 1, reverse: false, exclusive: false };
    let sums = b.scan(running, weights)?;
    let sums = b.expand(sums, 1)?;
    let total = b.narrow(sums, 2, classes - 1, 1)?;
    let drawn = unit_interval(b, TensorType::new(DType::F64, [rows, samples, 1]), state_of(op)?)?;
    let passed = formula(b, [sums, total, drawn], |[sums, total, u]| {
        sums.above(u * total).convert(DType::I32)
    })?;
    let class = first_extreme(b, Reducer::Maximum, passed, 2)?;
    b.convert(class, index_dtype(op, 0, "output_dtype", DType::I64)?)
}
