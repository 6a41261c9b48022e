//! Ops on strings, with the tokenizer that scikit-learn's text pipelines are exported to.

use bytes::Bytes;
use opscope_ir::{Attribute, DType, Scalar, Tensor, TensorType};
use opscope_runtime::{Builder, Error, Result, ValueId, ensure};
use rustc_hash::FxHashSet;

use super::Node;
use super::node::unknown;
use crate::lowerer::Lowerer;
use crate::objects::call::{Call, Effort, bytes_attribute, compute, emit, like, list_attribute};
use crate::objects::pattern::compiled;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::{General, One};
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("RegexFullMatch", General(full_match)),
    ("StringConcat", One(concatenate)),
    ("StringNormalizer", General(normalize)),
    ("StringSplit", General(split)),
    ("com.microsoft.Tokenizer", General(tokenize)),
];

/// Adds a routine whose one result has its first operand's shape.
fn each(
    b: &mut Builder,
    operands: &[ValueId],
    dtype: DType,
    function: impl Fn(&Call, TensorType) -> Result<Tensor> + Send + Sync + 'static,
) -> ValueId {
    let ty = TensorType::new(dtype, b.shape(operands[0]));
    let result = [Some(ty.clone())];
    emit(b, Effort::General, operands, &result, move |call| {
        Ok(vec![function(&call, ty.clone())?.into()])
    })[0]
}

/// From strings to numbers, or back.
pub(super) fn cast(b: &mut Builder, x: ValueId, to: DType) -> ValueId {
    each(b, &[x], to, |call, ty| {
        if ty.dtype == DType::String {
            return Ok(Tensor::from_strings(ty.shape, call.tensor(0)?.scalars().map(spelled))?);
        }
        let number = |text: &Bytes| {
            let text = String::from_utf8_lossy(text);
            let integer =
                text.trim().parse().ok().filter(|_| !ty.dtype.is_float()).map(Scalar::Int);
            let found = integer.or_else(|| text.trim().parse().ok().map(Scalar::Float));
            found.ok_or_else(|| Error::invalid(format!("{text:?} is not a number")))
        };
        let numbers = call.strings(0)?.into_iter().map(number).collect::<Result<Vec<_>>>()?;
        Ok(Tensor::from_scalars(ty, numbers))
    })
}

/// A float has eight significant digits, as C's `%.8g` gives them.
fn spelled(number: Scalar) -> String {
    let Scalar::Float(float) = number else { return number.to_string() };
    let rounded = format!("{float:.7e}");
    let parts = rounded
        .split_once('e')
        .and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)));
    match parts {
        None => rounded.replace("inf", "INF"),
        Some((_, -4..8)) => rounded.parse().unwrap_or(float).to_string(),
        Some((digits, power)) => {
            format!("{}e{power:+03}", digits.trim_end_matches('0').trim_end_matches('.'))
        }
    }
}

fn concatenate(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let operands = b.broadcast_together(&op.operands::<2>()?)?;
    Ok(each(b, &operands, DType::String, |call, ty| {
        let pairs = call.strings(0)?.into_iter().zip(call.strings(1)?);
        Ok(Tensor::from_strings(ty.shape, pairs.map(|(x, y)| [&x[..], y].concat()))?)
    }))
}

fn full_match(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let pattern = compiled(&bytes_attribute(op, "pattern", ""), true)?;
    compute(lowerer, op, &[like(&lowerer.b, op, 0, DType::Bool)], move |call| {
        let found = call.strings(0)?.into_iter().map(|text| pattern.is_match(text));
        Ok(vec![Tensor::from_scalars(TensorType::new(DType::Bool, call.tensor(0)?.shape()), found)])
    })
}

fn strings_attribute(op: &Source, name: &str) -> Vec<Bytes> {
    list_attribute(op, name).iter().filter_map(Attribute::as_bytes).cloned().collect()
}

/// Drops stop words and changes case. Where no word is left, there is one empty string.
fn normalize(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let change: fn(&str) -> String = match op.str_or("case_change_action", "NONE") {
        "NONE" => str::to_owned,
        "LOWER" => str::to_lowercase,
        "UPPER" => str::to_uppercase,
        other => return Err(unknown("case_change_action", other)),
    };
    let fold = if op.flag("is_case_sensitive") { str::to_owned } else { str::to_lowercase };
    let stops = strings_attribute(op, "stopwords");
    let stops: FxHashSet<_> =
        stops.iter().map(|word| fold(&String::from_utf8_lossy(word))).collect();
    let same =
        like(&lowerer.b, op, 0, DType::String).filter(|ty| stops.is_empty() && ty.count() > 0);
    compute(lowerer, op, &[same], move |call| {
        let shape = call.tensor(0)?.shape();
        ensure!(matches!(shape, [_] | [1, _]), "takes one row of words, not {shape:?}");
        let words = call.strings(0)?.into_iter().map(|word| String::from_utf8_lossy(word));
        let mut kept: Vec<_> =
            words.filter(|word| !stops.contains(&fold(word))).map(|word| change(&word)).collect();
        kept.resize(kept.len().max(1), String::new());
        Ok(vec![Tensor::from_strings([&shape[..shape.len() - 1], &[kept.len()]].concat(), kept)?])
    })
}

/// The parts of each string along a new last axis, which is as long as the most.
fn padded(call: &Call, parts: Vec<Vec<Bytes>>, filler: &Bytes) -> Result<Tensor> {
    let width = parts.iter().map(Vec::len).max().unwrap_or(0);
    call.allow(width.saturating_mul(parts.len()))?;
    let row =
        |own: Vec<Bytes>| own.into_iter().chain(std::iter::repeat(filler.clone())).take(width);
    Ok(Tensor::from_strings(
        [call.tensor(0)?.shape(), &[width]].concat(),
        parts.into_iter().flat_map(row),
    )?)
}

fn split(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let delimiter = op.str_or("delimiter", "").to_owned();
    let most = usize::try_from(op.int_or("maxsplit", -1)).map_or(usize::MAX, |cuts| cuts + 1);
    let parts = move |text: &Bytes| {
        let text = String::from_utf8_lossy(text);
        let (mut rest, mut words) = (text.trim_matches(' '), Vec::new());
        if !delimiter.is_empty() && !text.is_empty() {
            (rest, words) = ("", text.splitn(most, &delimiter).collect());
        }
        while !rest.is_empty() {
            let (word, after) =
                rest.split_once(' ').filter(|_| words.len() + 1 < most).unwrap_or((rest, ""));
            words.push(word);
            rest = after.trim_start_matches(' ');
        }
        Vec::from_iter(words.into_iter().map(|word| Bytes::from(word.to_owned())))
    };
    compute(lowerer, op, &[None, like(&lowerer.b, op, 0, DType::I64)], move |call| {
        let parts: Vec<_> = call.strings(0)?.into_iter().map(&parts).collect();
        let counts = Tensor::from_vec(
            call.tensor(0)?.shape(),
            parts.iter().map(|own| own.len() as i64).collect(),
        );
        Ok(vec![padded(&call, parts, &Bytes::new())?, counts])
    })
}

/// Tokens are the matches of `tokenexp`, or what is left between the matches of each separator.
fn tokenize(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let (mut separators, mut token) =
        (strings_attribute(op, "separators"), bytes_attribute(op, "tokenexp", ""));
    if separators == [Bytes::new()] {
        (separators, token) = (Vec::new(), Bytes::from("(?s)."));
    }
    let token = (!token.is_empty()).then(|| compiled(&token, false)).transpose()?;
    let separators =
        separators.iter().map(|text| compiled(text, false)).collect::<Result<Vec<_>>>()?;
    let (filler, is_marked) = (bytes_attribute(op, "pad_value", ""), op.flag("mark"));
    let shortest = op.int_or("mincharnum", 1).max(1) as usize;
    let tokens = move |text: &Bytes| {
        let mut parts = match &token {
            Some(token) => token.find_iter(text).map(|found| found.as_bytes()).collect(),
            None => vec![&text[..]],
        };
        for separator in &separators {
            parts = parts.into_iter().flat_map(|part| separator.split(part)).collect();
        }
        parts.retain(|part| String::from_utf8_lossy(part).chars().count() >= shortest);
        let [start, end] = ["\x02", "\x03"].map(|mark| is_marked.then(|| Bytes::from(mark)));
        Vec::from_iter(
            start.into_iter().chain(parts.into_iter().map(|part| text.slice_ref(part))).chain(end),
        )
    };
    compute(lowerer, op, &[None], move |call| {
        Ok(vec![padded(&call, call.strings(0)?.into_iter().map(&tokens).collect(), &filler)?])
    })
}
