//! Random numbers. The bit generators follow XLA, so that JAX's `rbg` keys give JAX's numbers.

use opscope_ir::{DType, Scalar, Tensor, TensorType, element_count};
use opscope_runtime::ops::{Distribution, routine};
use opscope_runtime::{Binary, Builder, Error, Result, ValueId, ensure};

use super::constant_sizes;
use crate::lowerer::Lowerer;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::{General, Many};
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("rng", General(rng)),
    ("rng_bit_generator", Many(|b, op| rng_bit_generator(b, op, op.static_result(1)?))),
    ("hlo.rng-get-and-update-state", General(next_counter)),
    ("@GetRngSeed", General(seed)),
    ("@stablehlo.dynamic_rng_bit_generator", Many(dynamic_rng_bit_generator)),
];

fn rng(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let (first, second) = (op.input(0)?, op.input(1)?);
    let (key, b) = (lowerer.random_key()?, &mut lowerer.b);
    let shape = op.result_type(0).static_shape().map_or_else(|| constant_sizes(b, op, 2), Ok)?;
    let ty = TensorType::new(b.dtype(first), shape);
    let numbers = match op.str("rng_distribution")? {
        "NORMAL" => {
            let standard = b.random(Distribution::Normal, ty, key)?;
            let spread = b.multiply(standard, second)?;
            b.add(first, spread)?
        }
        "UNIFORM" if ty.dtype.is_float() => b.widened(&[first, second], |b, ends| {
            let unit =
                b.random(Distribution::Uniform, TensorType::new(b.dtype(ends[0]), ty.shape), key)?;
            let width = b.subtract(ends[1], ends[0])?;
            let spread = b.multiply(unit, width)?;
            b.add(ends[0], spread)
        })?,
        "UNIFORM" => {
            let (least, limit) = (b.convert(first, DType::U64)?, b.convert(second, DType::U64)?);
            let bits = b.random(Distribution::Bits, TensorType::new(DType::U64, ty.shape), key)?;
            let width = b.subtract(limit, least)?;
            let spread = b.binary(Binary::Remainder, bits, width)?;
            let numbers = b.add(least, spread)?;
            b.convert(numbers, ty.dtype)?
        }
        other => return Err(Error::invalid(format!("{other:?} is not a distribution"))),
    };
    Ok(vec![Value::Tensor(numbers)])
}

/// The two words from which XLA's expansion of `rng` counts. The upper one differs in each call.
fn next_counter(lowerer: &mut Lowerer, _: &Source) -> Result<Vec<Value>> {
    let words = [lowerer.b.scalar(DType::U64, 0), lowerer.random_key()?];
    Ok(vec![Value::Tensor(lowerer.b.stack(&words, 0)?)])
}

fn seed(lowerer: &mut Lowerer, _: &Source) -> Result<Vec<Value>> {
    Ok(vec![Value::Tensor(lowerer.b.scalar(DType::U64, lowerer.options.seed))])
}

fn dynamic_rng_bit_generator(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let ty = TensorType::new(op.result_dtype(1)?, constant_sizes(b, op, 1)?);
    rng_bit_generator(b, op, ty)
}

fn rng_bit_generator(b: &mut Builder, op: &Source, ty: TensorType) -> Result<Vec<ValueId>> {
    let (given, is_threefry) = (op.input(0)?, op.str("rng_algorithm")? == "THREE_FRY");
    let state_type = b.ty(given);
    let words = match (state_type.dtype.bits(), state_type.count()) {
        (32, 4 | 6) => b.reshape(given, &[state_type.count() / 2, 2])?,
        (64, 2 | 3) => b.reshape(given, &[state_type.count()])?,
        _ => return Err(Error::invalid(format!("{state_type} is not the state of a generator"))),
    };
    let state = b.bitcast(words, DType::U64)?;
    ensure!(ty.dtype.is_integer() || ty.dtype.is_float(), "cannot generate {}", ty.dtype);

    let results = vec![b.ty(state).into(), ty.clone().into()];
    let generate = routine(move |inputs| {
        let mut state: Vec<_> = inputs[0].scalars().map(|word| word.to_i128() as u64).collect();
        let bits =
            if is_threefry { threefry_bits(&mut state, &ty) } else { philox_bits(&mut state, &ty) };
        let mask = u64::MAX >> (64 - ty.dtype.bits());
        let numbers =
            bits.into_iter().map(|bits| Scalar::from_bits(ty.dtype, (bits & mask).into()));
        Ok(vec![Tensor::from_vec([state.len()], state), Tensor::from_scalars(ty.clone(), numbers)])
    });
    let results = b.routine(generate, &[state], results);
    let next = b.bitcast(results[0], state_type.dtype)?;
    Ok(vec![b.reshape(next, &state_type.shape)?, results[1]])
}

fn halves(word: u64) -> [u32; 2] {
    [word as u32, (word >> 32) as u32]
}

fn joined([low, high]: [u32; 2]) -> u64 {
    u64::from(low) | u64::from(high) << 32
}

/// The state is a key and a counter, whose upper half is the key unless it has a word of its own.
fn philox_bits(state: &mut [u64], ty: &TensorType) -> Vec<u64> {
    let mut counter = u128::from(state[1]) | u128::from(*state.get(2).unwrap_or(&state[0])) << 64;
    let mut bits = Vec::new();
    while bits.len() < ty.count() {
        let [a, b, c, d] = philox(halves(state[0]), counter);
        match ty.dtype.bits() {
            64 => bits.extend([[a, b], [c, d]].map(joined)),
            _ => bits.extend([a, b, c, d].map(u64::from)),
        }
        counter = counter.wrapping_add(1);
    }
    state[1..]
        .iter_mut()
        .zip([counter, counter >> 64])
        .for_each(|(word, next)| *word = next as u64);
    bits
}

/// Philox-4x32-10, of Salmon and others, "Parallel random numbers: as easy as 1, 2, 3".
fn philox(mut key: [u32; 2], counter: u128) -> [u32; 4] {
    let mut x = [0, 32, 64, 96].map(|shift| (counter >> shift) as u32);
    for _ in 0..10 {
        let [low0, high0] = halves(u64::from(x[0]) * 0xd251_1f53);
        let [low1, high1] = halves(u64::from(x[2]) * 0xcd9e_8d57);
        x = [high1 ^ x[1] ^ key[0], low1, high0 ^ x[3] ^ key[1], low0];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    x
}

/// Narrow numbers come in pairs, which are neighbours along the first even axis, or the longest.
fn threefry_bits(state: &mut [u64], ty: &TensorType) -> Vec<u64> {
    let (key, first) = (halves(state[0]), state[1]);
    let block = |index: usize| threefry(key, halves(first.wrapping_add(index as u64)));
    if ty.dtype.bits() == 64 || ty.count() == 0 {
        state[1] = first.wrapping_add(ty.count() as u64);
        return (0..ty.count()).map(block).map(joined).collect();
    }
    let shape = if ty.rank() == 0 { &[1] } else { &ty.shape[..] };
    let longest = (0..shape.len()).rev().max_by_key(|&axis| shape[axis]).unwrap_or(0);
    let axis = shape.iter().position(|size| size % 2 == 0).unwrap_or(longest);
    let (length, pairs, inner) =
        (shape[axis], shape[axis].div_ceil(2), element_count(&shape[axis + 1..]));
    state[1] = first.wrapping_add((ty.count() / length * pairs) as u64);
    let number = |index: usize| {
        let (outer, along) = (index / inner / length, index / inner % length);
        block((outer * pairs + along / 2) * inner + index % inner)[along % 2].into()
    };
    (0..ty.count()).map(number).collect()
}

/// Threefry-2x32-20, from the same paper.
fn threefry(key: [u32; 2], counter: [u32; 2]) -> [u32; 2] {
    const ROTATIONS: [[u32; 4]; 2] = [[13, 15, 26, 6], [17, 29, 16, 24]];
    let keys = [key[0], key[1], key[0] ^ key[1] ^ 0x1bd1_1bda];
    let [mut x, mut y] = [counter[0].wrapping_add(keys[0]), counter[1].wrapping_add(keys[1])];
    for round in 1..=5 {
        for rotation in ROTATIONS[(round - 1) % 2] {
            x = x.wrapping_add(y);
            y = y.rotate_left(rotation) ^ x;
        }
        x = x.wrapping_add(keys[round % 3]);
        y = y.wrapping_add(keys[(round + 1) % 3]).wrapping_add(round as u32);
    }
    [x, y]
}
