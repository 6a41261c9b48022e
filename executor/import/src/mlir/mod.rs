//! MLIR text.
//!
//! Custom syntax is read into the ops, operands and attributes of the generic form, so nothing
//! after this module knows which one a file used.

mod aliases;
mod attributes;
mod clauses;
mod dialect_attributes;
mod dialects;
mod dump;
mod elements;
mod file;
mod locations;
mod name_table;
mod numbers;
mod operations;
mod parser;
mod print;
mod regions;
mod resources;
mod sniff;
mod tokens;
mod types;
mod unknown;
mod values;

use bytes::Bytes;
use opscope_ir::{Attribute, Module, Type};

use crate::{Error, Options, Result};
pub(crate) use dump::is_printed;
use parser::{Parser, Step};
pub use print::print;
pub use sniff::looks_like_mlir;

/// A module, and what the reader has to say about it.
#[derive(Debug)]
pub struct Parsed {
    pub module: Module,
    pub warnings: Vec<String>,
}

/// Reads UTF-8 text. With `split_input_file`, `// -----` lines separate independent modules.
pub fn parse(text: Bytes, split_input_file: bool) -> Result<Parsed> {
    parse_file(text, &Options { split_input_file, ..Options::default() })
}

pub(crate) fn parse_file(text: Bytes, options: &Options) -> Result<Parsed> {
    let (whole, mut warnings) = (checked_text(&text)?, Vec::new());
    let split = options.split_input_file && options.module.is_none();
    let excerpt = match split {
        true => dump::Excerpt { range: 0..whole.len(), is_printed: dump::is_printed(whole) },
        false => dump::excerpt(whole, options.module, &mut warnings)?,
    };
    let mut parsed = read_all(&text, whole, |parser| parser.file(excerpt, split))?;
    parsed.warnings.splice(..0, warnings);
    Ok(parsed)
}

/// Reads one type, such as `tensor<2x?xf32>`.
pub fn parse_type(text: &str) -> Result<Type> {
    read_copy(text, |parser| parser.ty())
}

/// Reads one attribute, such as `#stablehlo<precision DEFAULT>`.
pub fn parse_attribute(text: &str) -> Result<Attribute> {
    read_copy(text, |parser| parser.attribute())
}

fn read_copy<T>(text: &str, read: impl FnOnce(&mut Parser) -> Step<T>) -> Result<T> {
    let source = Bytes::copy_from_slice(text.as_bytes());
    read_all(&source, checked_text(&source)?, read)
}

fn checked_text(source: &Bytes) -> Result<&str> {
    str::from_utf8(source).map_err(|error| {
        let text = String::from_utf8_lossy(source);
        Error::syntax(&text, error.valid_up_to(), "the text is not valid UTF-8")
    })
}

/// `text` is what `source` holds.
fn read_all<T>(source: &Bytes, text: &str, read: impl FnOnce(&mut Parser) -> Step<T>) -> Result<T> {
    let mut parser = Parser::new(source, text);
    let read = read(&mut parser).and_then(|found| match parser.at_end() {
        true => Ok(found),
        false => parser.expected("the end of the text"),
    });
    read.map_err(|failure| Error::syntax(text, failure.offset, failure.message))
}
