//! Small codes packed into words, and quantized blocks packed into bytes.

use opscope_ir::{DType, Tensor, TensorType};
use opscope_runtime::ops::routine;
use opscope_runtime::{Builder, Error, Result, ValueId, ensure};

use super::Node;
use super::node::unknown;
use crate::nn::ggml::BlockFormat;
use crate::source::{Source, size_of};
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family =
    &[("DequantizePacked", One(dequantize)), ("Pack", One(pack)), ("Unpack", One(unpack))];

/// `size` codes are the digits of one number of `width` bits. All goes least significant first.
#[derive(Clone, Copy)]
struct Grouping {
    radix: u64,
    size: usize,
    width: usize,
    word: usize,
}

impl Grouping {
    fn of(op: &Source, word: DType) -> Result<Grouping> {
        ensure!(matches!(word, DType::U8 | DType::U32), "{word} is not a type of words");
        let (radix, size) = match op.attributes.int("bits") {
            Some(bits @ 1..=8) => (1 << bits, 1),
            Some(bits) => return Err(unknown("bits", bits)),
            None => (op.int("radix")?, op.size("group_size")?),
        };
        let limit = radix
            .checked_pow(size.min(64) as u32)
            .filter(|_| (2..=256).contains(&radix) && size > 0);
        let limit = limit
            .ok_or_else(|| Error::invalid(format!("{size} digits of base {radix} are no group")))?;
        let width = (limit - 1).ilog2() as usize + 1;
        Ok(Grouping { radix: radix as u64, size, width, word: word.bits() as usize })
    }

    fn words(self, codes: usize) -> usize {
        codes.div_ceil(self.size).saturating_mul(self.width).div_ceil(self.word)
    }
}

/// The same stream of bits as numbers of another width, with zeros after its end.
fn regrouped(
    mut numbers: impl Iterator<Item = u64>,
    from: usize,
    to: usize,
) -> impl Iterator<Item = u64> {
    let (mut pending, mut count) = (0u128, 0);
    std::iter::repeat_with(move || {
        while count < to {
            pending |= u128::from(numbers.next().unwrap_or(0)) << count;
            count += from;
        }
        let number = pending & ((1 << to) - 1);
        (pending, count) = (pending >> to, count - to);
        number as u64
    })
}

/// Turns each line along the op's axis into one of `length` elements.
fn by_lines(
    b: &mut Builder,
    op: &Source,
    (dtype, length): (DType, usize),
    convert: impl Fn(&[u64]) -> Vec<u64> + Send + Sync + 'static,
) -> Result<ValueId> {
    let x = op.input(0)?;
    let (axis, last) = (op.axis(-1, b.rank(x))?, b.rank(x) - 1);
    let lines = b.move_axis(x, axis, last)?;
    let mut ty = TensorType::new(dtype, b.shape(lines));
    let (given, result) = (std::mem::replace(&mut ty.shape[last], length), vec![ty.clone().into()]);
    let run = routine(move |inputs| {
        let numbers: Vec<_> = inputs[0].scalars().map(|number| number.to_i64() as u64).collect();
        Ok(vec![Tensor::from_scalars(ty.clone(), numbers.chunks(given.max(1)).flat_map(&convert))])
    });
    let lines = b.routine(run, &[lines], result)[0];
    b.move_axis(lines, last, axis)
}

fn axis_length(b: &Builder, op: &Source) -> Result<usize> {
    let shape = b.shape(op.input(0)?);
    Ok(shape[op.axis(-1, shape.len())?])
}

fn pack(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let dtype = op.dtype("output_type")?.unwrap_or(DType::U8);
    let grouping @ Grouping { radix, size, width, word } = Grouping::of(op, dtype)?;
    let words = grouping.words(axis_length(b, op)?);
    by_lines(b, op, (dtype, words), move |codes| {
        let number =
            |digits: &[u64]| digits.iter().rfold(0, |sum, digit| sum * radix + digit % radix);
        regrouped(codes.chunks(size).map(number), width, word).take(words).collect()
    })
}

fn unpack(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let grouping @ Grouping { radix, size, width, word } = Grouping::of(op, b.dtype(op.input(0)?))?;
    let (count, words) = (size_of(op.constant_scalar(b, 1)?.to_i64())?, axis_length(b, op)?);
    ensure!(grouping.words(count) == words, "{words} word(s) do not hold {count} code(s)");
    by_lines(b, op, (DType::U8, count), move |words| {
        let digits =
            |number: u64| (0..size as u32).map(move |place| number / radix.pow(place) % radix);
        regrouped(words.iter().copied(), word, width).flat_map(digits).take(count).collect()
    })
}

fn dequantize(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (x, name, ty) =
        (op.input(0)?, op.str("format")?, TensorType::new(DType::F32, op.sizes("shape")?));
    let format = name.strip_prefix("gguf:").and_then(BlockFormat::named);
    let BlockFormat { elements, bytes, decode } = format.ok_or_else(|| unknown("format", name))?;
    let stored = TensorType::new(DType::U8, [(ty.count() / elements).saturating_mul(bytes)]);
    ensure!(
        ty.count().is_multiple_of(elements) && b.ty(x) == stored,
        "{} is not {ty} as {name}",
        b.ty(x)
    );
    let result = vec![ty.clone().into()];
    let run = routine(move |inputs| {
        let all = inputs[0].dense_bytes().unwrap_or_default();
        let numbers = all.chunks(bytes).flat_map(|block| (0..elements).map(|at| decode(block, at)));
        Ok(vec![Tensor::from_scalars(ty.clone(), numbers)])
    });
    let numbers = b.routine(run, &[x], result)[0];
    b.convert(numbers, op.dtype("output_dtype")?.unwrap_or(DType::F32))
}
