//! Models kept as arrays of bytes in C source, as `xxd -i` and TFLite Micro projects write them.

use std::path::Path;

use bytes::Bytes;

use super::is_tflite;
use crate::choice::choose;
use crate::{Error, Model, Result};

/// A model whose array is damaged counts, so that reading it names the place.
pub(crate) fn holds_model(text: &str) -> bool {
    !models(text).is_ok_and(|models| models.is_empty())
}

pub(crate) fn read(text: &str, path: Option<&Path>, wanted: Option<usize>) -> Result<Model> {
    let mut models = models(text)?;
    let count = models.len();
    let mut model = super::read(models.swap_remove(choose(count, wanted)?), path)?;
    if count > 1 && wanted.is_none() {
        model
            .warnings
            .push(format!("the last of {count} models is read; --module N chooses another"));
    }
    Ok(model)
}

/// Every array that holds a model. The text may also be one array's elements alone.
fn models(text: &str) -> Result<Vec<Bytes>> {
    let (mut models, mut rest, mut is_open) = (Vec::new(), text, false);
    loop {
        let mut bytes = Vec::new();
        rest = skip_space(rest);
        while let Some((byte, after)) = element(rest) {
            bytes.push(byte);
            rest = after;
        }
        if is_tflite(&bytes) {
            if !(rest.starts_with('}') || rest.is_empty() && !is_open) {
                let expected =
                    if rest.is_empty() { "more, but the text ends here" } else { "a byte" };
                let message = format!("in the model's array, expected {expected}");
                return Err(Error::syntax(text, text.len() - rest.len(), message));
            }
            models.push(bytes.into());
        }
        let Some(inside) = after_brace(rest) else { return Ok(models) };
        (rest, is_open) = (inside, true);
    }
}

fn after_brace(mut text: &str) -> Option<&str> {
    loop {
        let mut characters = skip_space(text).chars();
        if characters.next()? == '{' {
            return Some(characters.as_str());
        }
        text = characters.as_str();
    }
}

/// Comments count as space, and so does the backslash that continues a macro.
fn skip_space(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches(|c: char| c.is_whitespace() || c == '\\');
        text = match text.get(..2) {
            Some("//") => text.find(['\n', '\r']).map_or("", |end| &text[end..]),
            Some("/*") => text[2..].split_once("*/").map_or("", |(_, rest)| rest),
            _ => return text,
        };
    }
}

/// A literal that fits a `char` of either sign, and what follows its comma.
fn element(text: &str) -> Option<(u8, &str)> {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let end = unsigned.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(unsigned.len());
    let (literal, rest) =
        (unsigned[..end].trim_end_matches(['u', 'U']), skip_space(&unsigned[end..]));
    let byte = match literal.as_bytes() {
        [b'0', b'x' | b'X', ..] => u8::from_str_radix(&literal[2..], 16),
        [b'0', ..] => u8::from_str_radix(literal, 8),
        _ => literal.parse(),
    };
    let byte = if text.starts_with('-') { byte.ok()?.wrapping_neg() } else { byte.ok()? };
    match rest.strip_prefix(',') {
        Some(rest) => Some((byte, skip_space(rest))),
        None => (rest.is_empty() || rest.starts_with('}')).then_some((byte, rest)),
    }
}
