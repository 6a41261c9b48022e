//! The keys of a target file, and the messages for mistakes in one.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use opscope_runtime::{Error, Result};
use serde::Deserialize;
use toml::Spanned;

use super::parameters::{Kind, Parameter};
use super::words::{self, Element, Family};
use crate::partition::Joining;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct File {
    pub name: String,
    #[serde(default)]
    pub version: String,
    #[serde(default)]
    pub source: String,
    #[serde(default)]
    pub checked: bool,
    /// The kinds of model that it is for; if empty, any.
    #[serde(default)]
    pub models: Vec<Family>,
    pub host: Option<String>,
    #[serde(default)]
    pub folds_constants: bool,
    #[serde(default)]
    pub joins: Joining,
    #[serde(default)]
    pub keeps: Keeps,
    pub fewest_ops: Option<NonZeroUsize>,
    pub speed: Option<Speed>,
    #[serde(default)]
    pub replacements: BTreeMap<Spanned<String>, String>,
    /// Conditions for every op.
    #[serde(default)]
    pub all: Rule,
    #[serde(default)]
    pub takes: Vec<Rule>,
}

/// Which of its partitions a target runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Keeps {
    #[default]
    All,
    First,
    Largest,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Speed {
    gflop_per_s: Rate,
    gb_per_s: Rate,
    /// Between the host and the target; by default `gb_per_s`.
    transfer_gb_per_s: Option<Rate>,
    handover_us: Microseconds,
}

impl Speed {
    /// An op takes as long as its arithmetic or its memory traffic, whichever is slower.
    pub fn op_ms(&self, flops: u64, bytes: u64) -> f64 {
        (flops as f64 / self.gflop_per_s.0).max(bytes as f64 / self.gb_per_s.0) / 1e6
    }

    /// For so many calls of partitions, and the bytes that enter and leave them.
    pub fn handover_ms(&self, calls: u64, bytes: u64) -> f64 {
        let rate = self.transfer_gb_per_s.unwrap_or(self.gb_per_s);
        calls as f64 * self.handover_us.0 / 1e3 + bytes as f64 / rate.0 / 1e6
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
struct Rate(f64);

impl TryFrom<f64> for Rate {
    type Error = &'static str;

    fn try_from(rate: f64) -> std::result::Result<Rate, &'static str> {
        (1e-9..1e15).contains(&rate).then_some(Rate(rate)).ok_or("give a positive number")
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
struct Microseconds(f64);

impl TryFrom<f64> for Microseconds {
    type Error = &'static str;

    fn try_from(time: f64) -> std::result::Result<Microseconds, &'static str> {
        (0.0..1e15).contains(&time).then_some(Microseconds(time)).ok_or("give a time from 0 up")
    }
}

/// Some ops, and the conditions under which they are taken.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Rule {
    pub ops: Vec<Spanned<String>>,
    pub custom_ops: Vec<String>,
    pub kinds: Vec<Kind>,
    pub types: Option<Vec<Element>>,
    pub operand_types: BTreeMap<Position, Vec<Element>>,
    pub result_types: Option<Vec<Element>>,
    pub min_rank: Option<usize>,
    pub max_rank: Option<usize>,
    pub max_squeezed_rank: Option<usize>,
    pub max_operands: Option<usize>,
    pub max_results: Option<usize>,
    pub static_shapes: bool,
    pub same_quantization: bool,
    pub symmetric: Vec<usize>,
    pub unused_results: Vec<usize>,
    pub constant: Vec<usize>,
    pub values: BTreeMap<Position, Allowed>,
    pub attributes: BTreeMap<String, Allowed>,
    pub parameters: BTreeMap<Parameter, Allowed>,
    pub after: Vec<Spanned<String>>,
    pub before: Vec<Spanned<String>>,
}

/// Of an operand, from 0. TOML's keys are text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Position(pub usize);

impl TryFrom<String> for Position {
    type Error = String;

    fn try_from(key: String) -> std::result::Result<Position, String> {
        let wrong = |_| format!("{key:?} is no operand; count them from 0");
        key.parse().map(Position).map_err(wrong)
    }
}

#[derive(Debug, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "expected a list of values, or a range such as { min = 1, max = 3 }")]
pub(crate) enum Allowed {
    OneOf(Vec<Literal>),
    Range { min: Option<f64>, max: Option<f64> },
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged)]
pub(crate) enum Literal {
    Flag(bool),
    Number(f64),
    Word(String),
}

pub(super) fn read(text: &str) -> Result<File> {
    let at = |offset: usize, message: String| {
        let line = text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        Error::Invalid(format!("line {line}: {}", message.trim_end_matches('.')))
    };
    let file: File = toml::from_str(text)
        .map_err(|error| at(error.span().map_or(0, |span| span.start), plain(error.message())))?;
    let rules = file.takes.iter().chain([&file.all]);
    let names = rules.flat_map(|rule| [&rule.ops, &rule.after, &rule.before]).flatten();
    for name in names.chain(file.replacements.keys()) {
        let is_own = || file.takes.iter().any(|rule| rule.custom_ops.contains(name.get_ref()));
        match words::check_op(name.get_ref()) {
            Err(message) if !is_own() => return Err(at(name.span().start, message)),
            _ => {}
        }
    }
    if file.all.names_ops() {
        return Err(Error::invalid("[all] holds conditions, and its ops belong in a [[takes]]"));
    }
    match file.takes.iter().position(|rule| !rule.names_ops()) {
        Some(index) => Err(Error::invalid(format!("[[takes]] number {} has no ops", index + 1))),
        None => Ok(file),
    }
}

impl Rule {
    fn names_ops(&self) -> bool {
        self.ops.len() + self.custom_ops.len() + self.kinds.len() > 0
    }
}

/// serde lists the valid words between backquotes, after the wrong one.
fn plain(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match (quoted.next(), message.split('`').next()) {
        (Some(wrong), Some(start @ ("unknown field " | "unknown variant "))) => {
            let what = if start.contains("field") { "key" } else { "word" };
            words::unknown(what, wrong, &Vec::from_iter(quoted))
        }
        _ => message.into(),
    }
}
