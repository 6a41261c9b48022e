//! Regular expressions, in RE2's syntax.

use opscope_runtime::{Error, Result};
use regex::bytes::Regex;

pub(crate) fn compiled(pattern: &[u8], is_whole: bool) -> Result<Regex> {
    let pattern = String::from_utf8_lossy(pattern);
    let own = translated(&pattern);
    Regex::new(&if is_whole { format!(r"\A(?:{own})\z") } else { own }).map_err(|error| {
        let cause = error.to_string();
        let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Error::invalid(format!("the pattern {pattern:?} is not valid: {cause}"))
    })
}

/// RE2's classes are ASCII, and it gives no meaning to some marks that have one in the `regex` crate.
fn translated(pattern: &str) -> String {
    let (mut result, mut rest, mut class_start) = (String::new(), pattern, None);
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '\\' if rest.starts_with(r"\Q") => rest.find(r"\E").map_or(rest.len(), |end| end + 2),
            '\\' if ["\\p{", "\\P{", "\\x{"].iter().any(|start| rest.starts_with(start)) => {
                rest.find('}').map_or(rest.len(), |end| end + 1)
            }
            '\\' => 1 + rest[1..].chars().next().map_or(0, char::len_utf8),
            '[' if class_start.is_some() && rest.starts_with("[:") => {
                rest.find(":]").map_or(1, |end| end + 2)
            }
            '[' if class_start.is_none() && rest.starts_with("[^") => 2,
            _ => first.len_utf8(),
        };
        let (token, after) = rest.split_at(length);
        let is_count =
            || after.starts_with(|next: char| next.is_ascii_digit()) && after.contains('}');
        result += &match (token, class_start) {
            (r"\d", _) => "[0-9]".into(),
            (r"\D", _) => "[^0-9]".into(),
            (r"\w", _) => "[[:word:]]".into(),
            (r"\W", _) => "[[:^word:]]".into(),
            (r"\s", _) => r"[\t\n\f\r ]".into(),
            (r"\S", _) => r"[^\t\n\f\r ]".into(),
            (r"\b" | r"\B", None) => format!("(?-u:{token})"),
            (r"\<" | r"\>", _) => token[1..].into(),
            ("[" | "&" | "~", Some(_)) => format!(r"\{token}"),
            ("-", Some(_)) if result.ends_with('-') || after.starts_with("-]") => r"\-".into(),
            ("{", None) if !is_count() => r"\{".into(),
            _ => match token.strip_prefix(r"\Q") {
                Some(quoted) => regex::escape(quoted.strip_suffix(r"\E").unwrap_or(quoted)),
                None => token.into(),
            },
        };
        class_start = match (token, class_start) {
            ("[" | "[^", None) => Some(after.len()),
            ("]", Some(start)) if start != rest.len() => None,
            _ => class_start,
        };
        rest = after;
    }
    result
}
