//! Values for inputs that nobody gave, chosen to keep a deep network's numbers near 1.

use std::ops::Range;

use bytes::Bytes;
use cranelift_entity::SecondaryMap;
use half::{bf16, f16};
use opscope_ir::{DType, Kind, Scalar, Tensor, TensorType};
use opscope_runtime::ops::Op;
use opscope_runtime::{Environment, Graph, Input, Result, Role, ValueId};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::usage::{Usage, trace};

/// Formats inside one another: an example, base64, and an image.
const MOST_NESTED: usize = 3;

/// The same `seed` gives the same tensor on every machine.
pub fn synthesise(
    graph: &Graph,
    input: &Input,
    usage: Usage,
    seed: u64,
    environment: &Environment,
) -> Result<Tensor> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let TensorType { dtype, shape } = input.ty.clone();
    if dtype == DType::String {
        let uses = matches!(usage, Usage::Parsed(_)).then(|| trace(graph).1).unwrap_or_default();
        let (mut strings, count) = (Vec::new(), input.ty.count());
        for _ in 0..count {
            let made = parsed(graph, &uses, usage, &mut random, MOST_NESTED)?;
            // A small number serves as an id and as a key.
            let made = made.unwrap_or_else(|| random.random_range(0..1000).to_string().into());
            environment.check_memory(count.saturating_mul(made.len() + size_of::<Bytes>()))?;
            strings.push(made);
        }
        return Ok(Tensor::from_strings(shape, strings)?);
    }
    environment.new_tensor(input.ty.clone(), |bytes| {
        if is_mask(input, usage) {
            bytes
                .chunks_mut(dtype.size())
                .for_each(|element| Scalar::from(1).write(dtype, element));
        } else if matches!(dtype.kind(), Kind::Float | Kind::Complex) {
            let Range { start, end } = float_range(input, usage);
            fill_floats(bytes, dtype.real(), || start + (end - start) * random.random::<f32>());
        } else {
            let range = integer_range(&input.ty, usage);
            for element in bytes.chunks_mut(dtype.size()) {
                Scalar::from(random.random_range(range.clone())).write(dtype, element);
            }
        }
        Ok(())
    })
}

/// A mask of ones keeps every token, and a length that is counted from it fits the cache. One of
/// padding would hide them all.
fn is_mask(input: &Input, usage: Usage) -> bool {
    let mut names = input.aliases.iter().chain([&input.name]).map(|name| name.to_lowercase());
    matches!(input.role, Role::Argument | Role::Frozen)
        && !matches!(usage, Usage::Weight { .. } | Usage::Index { .. })
        && names.any(|name| name.ends_with("mask") && !name.contains("pad"))
}

/// What a parser accepts, with what the parsers after it accept inside, such as an example that
/// holds a JPEG file.
fn parsed(
    graph: &Graph,
    uses: &SecondaryMap<ValueId, Usage>,
    usage: Usage,
    random: &mut Xoshiro256PlusPlus,
    depth: usize,
) -> Result<Option<Bytes>> {
    let (Usage::Parsed(node), 1..) = (usage, depth) else { return Ok(None) };
    let Op::Routine(parser) = &graph[node].op else { return Ok(None) };
    let inside = |&result: &ValueId| parsed(graph, uses, uses[result], random, depth - 1);
    let contents = graph[node].outputs.iter().map(inside).collect::<Result<Vec<_>>>()?;
    parser.sampler().map(|sample| sample(&mut || random.random(), &contents)).transpose()
}

fn float_range(input: &Input, usage: Usage) -> Range<f32> {
    let with_deviation = |deviation: f32| -deviation * 3f32.sqrt()..deviation * 3f32.sqrt();
    match usage {
        // Scalars are rates and decays, which must stay between 0 and 1.
        Usage::Positive if input.ty.rank() == 0 => 0.4..0.6,
        _ if input.ty.rank() == 0 => 0.005..0.015,
        Usage::Weight { fan_in } => with_deviation((fan_in.max(1) as f32).sqrt().recip()),
        Usage::Positive | Usage::Scale => 0.7..1.3,
        Usage::Table => with_deviation(0.5),
        Usage::Bias => with_deviation(0.1),
        Usage::Index { limit } => 0.0..limit.saturating_sub(1) as f32,
        Usage::Usual(usual) => usual as f32..usual as f32,
        Usage::Data if input.role == Role::Variable => with_deviation(0.1),
        Usage::Data | Usage::Parsed(_) => with_deviation(1.0),
    }
}

fn integer_range(ty: &TensorType, usage: Usage) -> Range<i64> {
    let (least, greatest) = ty.dtype.integer_range().unwrap_or((0, 1));
    let end = |limit: i128| limit.clamp(1, (greatest + 1).min(i64::MAX.into())) as i64;
    match usage {
        Usage::Index { limit } => 0..end(limit as i128),
        Usage::Usual(usual) => end(i128::from(usual) + 1) - 1..end(i128::from(usual) + 1),
        _ if usage == Usage::Positive || ty.rank() == 0 => 1..2,
        // Pixels and quantized numbers use their whole range; wider integers are mostly masks.
        _ if ty.dtype.bits() <= 8 => least as i64..end(greatest + 1),
        _ => 0..2,
    }
}

fn fill_floats(bytes: &mut [u8], dtype: DType, mut draw: impl FnMut() -> f32) {
    match dtype {
        DType::F32 => bytemuck::cast_slice_mut(bytes).fill_with(draw),
        DType::F16 => bytemuck::cast_slice_mut(bytes).fill_with(|| f16::from_f32(draw())),
        DType::BF16 => bytemuck::cast_slice_mut(bytes).fill_with(|| bf16::from_f32(draw())),
        _ => bytes
            .chunks_mut(dtype.size())
            .for_each(|element| Scalar::from(draw()).write(dtype, element)),
    }
}
