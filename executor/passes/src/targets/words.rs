//! How a target file spells ops, element types and kinds of model.

use std::sync::LazyLock;

use opscope_import::TFLITE_BUILTINS;
use opscope_ir::{DType, Op, Type};
use opscope_lower::{Definition, Dialect, supported_ops};
use rustc_hash::FxHashSet;
use serde::Deserialize;

/// One key for `tf.Conv2D` and `Conv2D`, for `tfl.conv_2d` and `CONV_2D`, and for MHLO and StableHLO.
pub(crate) fn op_key(name: &str) -> String {
    match name.split_once('.') {
        Some(("tf" | "tf_executor", rest)) => {
            // The dialect has these forms of one op.
            let rest = rest.strip_suffix("Region").unwrap_or(rest);
            rest.split('.').next().unwrap_or(rest).into()
        }
        Some(("tfl", rest)) => rest.to_uppercase(),
        Some(("mhlo", rest)) => format!("stablehlo.{rest}"),
        _ => name.into(),
    }
}

/// Every op that opscope has heard of, in the spelling that it suggests.
fn known_ops() -> Vec<String> {
    let mut names: Vec<_> = Definition::names().map(|name| format!("tf.{name}")).collect();
    names.extend(TFLITE_BUILTINS.map(String::from));
    for &dialect in Dialect::ALL {
        let prefixes: &[&str] = match dialect {
            Dialect::TensorFlow => &["tf."],
            Dialect::StableHlo => &["stablehlo.", "hlo."],
            Dialect::LiteRt => &["tfl."],
            Dialect::Onnx => &["onnx."],
            Dialect::Tfrt | Dialect::Builtin => &[""],
        };
        for row in supported_ops(dialect) {
            match row.strip_prefix('@') {
                Some(custom) => names.push(custom.into()),
                None if row.contains('.') => names.push(row.into()),
                None => names.extend(prefixes.iter().map(|prefix| format!("{prefix}{row}"))),
            }
        }
    }
    names
}

pub(super) fn check_op(name: &str) -> Result<(), String> {
    static KEYS: LazyLock<FxHashSet<String>> =
        LazyLock::new(|| known_ops().iter().map(|name| op_key(name)).collect());
    if KEYS.contains(&op_key(name)) {
        return Ok(());
    }
    let known = known_ops();
    // The suggestion is spelled as the mistake is, with a prefix or without.
    let spelled = known.iter().map(|op| match name.contains('.') {
        true => op.as_str(),
        false => op.strip_prefix("tf.").unwrap_or(op),
    });
    Err(format!(
        "there is no op {name:?}{} An op that opscope does not know goes in custom-ops",
        nearest(name, spelled)
    ))
}

/// The end of a sentence about a wrong word.
pub(super) fn nearest<'a>(wrong: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    const LONGEST_WORD: usize = 80;
    let wrong: String = wrong.to_lowercase().chars().take(LONGEST_WORD).collect();
    let scored = valid
        .into_iter()
        .map(|word| (strsim::normalized_damerau_levenshtein(&wrong, &word.to_lowercase()), word));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, word)) if score > 0.3 => format!("; did you mean {word:?}?"),
        _ => ".".into(),
    }
}

pub(super) fn unknown(what: &str, wrong: &str, valid: &[&str]) -> String {
    let (nearest, all) = (nearest(wrong, valid.iter().copied()), valid.join(", "));
    format!("there is no {what} {wrong:?} here{nearest} There are: {all}")
}

fn dtype_word(dtype: DType) -> &'static str {
    match dtype {
        DType::Bool => "bool",
        DType::C64 => "c64",
        DType::C128 => "c128",
        DType::String => "string",
        other => other.name(),
    }
}

/// `None` if the type is unknown, or is no type of data.
pub(crate) fn element_word(ty: &Type) -> Option<String> {
    Some(match ty.element() {
        Type::Quantized(_) | Type::QuantizedStorage(_) => format!("q{}", ty.dtype()?.name()),
        Type::Resource(_) => "resource".into(),
        Type::Variant(_) => "variant".into(),
        _ => dtype_word(ty.dtype()?).into(),
    })
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Element(pub String);

impl TryFrom<String> for Element {
    type Error = String;

    fn try_from(word: String) -> Result<Element, String> {
        const OTHERS: [&str; 10] =
            ["qi2", "qi4", "qui4", "qi8", "qui8", "qi16", "qui16", "qi32", "resource", "variant"];
        let valid: Vec<_> =
            DType::ALL.iter().map(|&dtype| dtype_word(dtype)).chain(OTHERS).collect();
        if valid.contains(&word.as_str()) {
            return Ok(Element(word));
        }
        // NumPy's names are far from MLIR's by their letters.
        let short = word.replace("uint", "ui").replace("int", "i").replace("float", "f");
        let nearest = nearest(&short.replace("complex", "c"), valid);
        Err(format!("there is no element type {word:?}{nearest}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Family {
    TensorFlow,
    StableHlo,
    Hlo,
    TfLite,
    Onnx,
}

impl Family {
    pub fn title(self) -> &'static str {
        match self {
            Family::TensorFlow => "TensorFlow",
            Family::StableHlo => "StableHLO",
            Family::Hlo => "HLO",
            Family::TfLite => "TFLite",
            Family::Onnx => "ONNX",
        }
    }
}

pub(crate) fn family(op: &Op) -> Option<Family> {
    Some(match Dialect::of(op) {
        Dialect::TensorFlow => Family::TensorFlow,
        Dialect::StableHlo if op.dialect() == "hlo" => Family::Hlo,
        Dialect::StableHlo => Family::StableHlo,
        Dialect::LiteRt => Family::TfLite,
        Dialect::Onnx => Family::Onnx,
        Dialect::Tfrt | Dialect::Builtin => return None,
    })
}
