//! Matching and replacing regular expressions.

use std::borrow::Cow;

use bytes::Bytes;
use opscope_ir::{DType, Tensor};
use opscope_runtime::Result;
use regex::bytes::Regex;

use super::call::{Call, bytes_attribute, compute, known, like};
use super::elements::numbers;
use crate::lowerer::Lowerer;
use crate::objects::pattern::compiled;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::General;
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("RegexFullMatch", General(full_match)),
    ("RegexReplace", General(replace)),
    ("StaticRegexFullMatch", General(full_match)),
    ("StaticRegexReplace", General(replace)),
];

/// A pattern, which is compiled once unless it depends on data.
struct Pattern {
    fixed: Option<Regex>,
    is_whole: bool,
}

impl Pattern {
    fn of(lowerer: &mut Lowerer, op: &Source, is_whole: bool) -> Result<Pattern> {
        let text = match op.inputs.len() {
            1 => Some(bytes_attribute(op, "pattern", "")),
            _ => known(&mut lowerer.b, op, 1)?.and_then(|tensor| tensor.strings().next().cloned()),
        };
        Ok(Pattern { fixed: text.map(|text| compiled(&text, is_whole)).transpose()?, is_whole })
    }

    fn regex(&self, call: &Call) -> Result<Cow<'_, Regex>> {
        Ok(match &self.fixed {
            Some(regex) => Cow::Borrowed(regex),
            None => Cow::Owned(compiled(call.string(1)?, self.is_whole)?),
        })
    }
}

fn full_match(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let pattern = Pattern::of(lowerer, op, true)?;
    compute(lowerer, op, &[like(&lowerer.b, op, 0, DType::Bool)], move |call| {
        let regex = pattern.regex(&call)?;
        let matches = call.strings(0)?.into_iter().map(|text| regex.is_match(text));
        Ok(vec![numbers(DType::Bool, call.tensor(0)?.shape(), matches)?])
    })
}

/// RE2 writes a group as `\1`, and the `regex` crate as `${1}`.
fn template(rewrite: &[u8]) -> Vec<u8> {
    let (mut template, mut bytes) = (Vec::new(), rewrite.iter().copied());
    while let Some(byte) = bytes.next() {
        match (byte, (byte == b'\\').then(|| bytes.next()).flatten()) {
            (_, Some(digit @ b'0'..=b'9')) => template.extend([b'$', b'{', digit, b'}']),
            (b'$', _) => template.extend(b"$$"),
            (plain, _) => template.push(plain),
        }
    }
    template
}

fn replace(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let (pattern, rewrite) = (Pattern::of(lowerer, op, false)?, bytes_attribute(op, "rewrite", ""));
    let most = if op.attributes.bool("replace_global") == Some(false) { 1 } else { usize::MAX };
    compute(lowerer, op, &[like(&lowerer.b, op, 0, DType::String)], move |call| {
        let regex = pattern.regex(&call)?;
        let template = template(if call.inputs.len() > 2 { call.string(2)? } else { &rewrite });
        let replaced = |text: &Bytes| {
            let (mut result, mut done) = (Vec::new(), 0);
            let is_inside_character =
                |at: usize| text.get(at).is_some_and(|byte| byte & 0xc0 == 0x80);
            let matches = regex.captures_iter(text);
            for found in
                matches.filter(|found| !is_inside_character(found.get_match().start())).take(most)
            {
                result.extend_from_slice(&text[done..found.get_match().start()]);
                found.expand(&template, &mut result);
                done = found.get_match().end();
                call.environment.check_memory(result.len())?;
            }
            result.extend_from_slice(&text[done..]);
            Ok(result)
        };
        let all = call.strings(0)?.into_iter().map(replaced).collect::<Result<Vec<_>>>()?;
        Ok(vec![Tensor::from_strings(call.tensor(0)?.shape(), all)?])
    })
}
