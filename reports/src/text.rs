//! Numbers and names as people read them.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Three significant digits.
pub(crate) fn significant(value: f64) -> String {
    let decimals = match value.abs() {
        0.0 => 0,
        size if size >= 99.95 => 0,
        size if size >= 9.995 => 1,
        size if size >= 0.9995 => 2,
        size => (2.0 - size.log10().floor()).min(6.0) as usize,
    };
    format!("{:.decimals$}", value + 0.0)
}

/// The unit that suits a time, and how many of it make a millisecond.
pub(crate) fn time_unit(ms: f64) -> (&'static str, f64) {
    match ms.abs() {
        size if size >= 999.5 => ("s", 1e-3),
        size if size >= 0.9995 || size == 0.0 => ("ms", 1.0),
        size if size >= 0.9995e-3 => ("µs", 1e3),
        _ => ("ns", 1e6),
    }
}

/// Such as `41.2 ms` or `870 µs`.
pub fn duration(ms: f64) -> String {
    let (unit, scale) = time_unit(ms);
    format!("{} {unit}", significant(ms * scale))
}

/// A saving and its interval in one unit: `2.10 ms (1.90 to 2.30)`.
pub(crate) fn interval(ms: f64, low_ms: f64, high_ms: f64) -> String {
    let (unit, scale) = time_unit(ms.abs().max(low_ms.abs()).max(high_ms.abs()));
    let [middle, low, high] = [ms, low_ms, high_ms].map(|ms| significant(ms * scale));
    if low == high {
        format!("{middle} {unit}")
    } else {
        format!("{middle} {unit} ({low} to {high})")
    }
}

/// The decimal prefix that suits a quantity, and its value.
pub(crate) fn prefix(quantity: f64) -> (&'static str, f64) {
    let prefixes = [("E", 1e18), ("P", 1e15), ("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)];
    prefixes.into_iter().find(|(_, size)| quantity >= size * 0.9995).unwrap_or(("", 1.0))
}

/// Such as `3.86 GMAC`, or `25.6 M` without a unit.
pub(crate) fn scaled(quantity: u64, unit: &str) -> String {
    match prefix(quantity as f64) {
        ("", _) => format!("{quantity} {unit}").trim_end().to_owned(),
        (prefix, size) => format!("{} {prefix}{unit}", significant(quantity as f64 / size)),
    }
}

/// In powers of ten, as bandwidths are: `9.63 MB`.
pub fn bytes(count: u64) -> String {
    scaled(count, "B")
}

/// Such as `4.2%` or `37%`.
pub fn percent(share: f64) -> String {
    match share.abs() {
        0.0 => "0%".into(),
        size if size < 0.0005 => "<0.1%".into(),
        size if size < 0.0995 => format!("{:.1}%", share * 100.0),
        _ => format!("{:.0}%", share * 100.0),
    }
}

/// Such as `+18%` or `-0.4%`.
pub(crate) fn signed_percent(share: f64) -> String {
    let decimals = usize::from(share.abs() < 0.0995);
    format!("{:+.decimals$}%", share * 100.0)
}

/// Such as `12,345`.
pub(crate) fn integer(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", integer(count / 1000), count % 1000),
    }
}

/// Such as `1 site` or `16 sites`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", integer(count), if count == 1 { "" } else { "s" })
}

/// Such as `a, b and 3 more`.
pub fn listed(names: &[String], most: usize) -> String {
    let mut shown: Vec<_> = names.iter().take(most).map(|name| shorten(name, 60)).collect();
    if names.len() > most {
        shown.push(format!("{} more", integer((names.len() - most) as u64)));
    }
    match shown.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => shown.concat(),
    }
}

/// An op type without its dialect: `Conv2D`.
pub(crate) fn short_op(op: &str) -> &str {
    op.split_once('.').map_or(op, |(_, name)| name)
}

/// Such as `Conv2D + AddV2 ×2 + Relu`, without the middle of a long one.
pub fn joined_ops(ops: &[impl AsRef<str>]) -> String {
    const MOST: usize = 6;
    let names: Vec<_> = ops.iter().map(AsRef::as_ref).collect();
    let repeated = |same: &[&str]| match (shorten(short_op(same[0]), 40), same.len()) {
        (name, 1) => name,
        (name, count) => format!("{name} ×{count}"),
    };
    let mut parts: Vec<_> = names.chunk_by(|a, b| a == b).map(repeated).collect();
    if parts.len() > MOST {
        let hidden = MOST - 3..parts.len() - 2;
        parts.splice(hidden.clone(), [format!("{} more", hidden.len())]);
    }
    parts.join(" + ")
}

/// Writes out control characters, and those that reorder text, so that a name cannot act on a terminal.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        match letter {
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}' => {
                shown.extend(letter.escape_unicode())
            }
            _ if letter.is_control() => shown.extend(letter.escape_default()),
            _ => shown.push(letter),
        }
    }
    shown
}

/// Printable text of at most `columns`. The middle goes, since names differ most at their ends.
pub(crate) fn shorten(text: &str, columns: usize) -> String {
    let text = printable(text);
    if text.width() <= columns {
        return text;
    }
    let take = |letters: &mut dyn Iterator<Item = char>, mut room: usize| -> Vec<char> {
        let fits = |letter: &char| {
            room.checked_sub(letter.width().unwrap_or(0).max(1))
                .inspect(|left| room = *left)
                .is_some()
        };
        letters.take_while(fits).collect()
    };
    let room = columns.saturating_sub(1);
    let (head, tail) =
        (take(&mut text.chars(), room * 2 / 5), take(&mut text.chars().rev(), room - room * 2 / 5));
    head.into_iter().chain(['…']).chain(tail.into_iter().rev()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_carries_into_the_next_unit() {
        let times = [0.0, 0.000_030, 0.999_6, 9.996, 41.23, 999.7, -0.25].map(duration);
        assert_eq!(
            times,
            ["0 ms", "30.0 ns", "1.00 ms", "10.0 ms", "41.2 ms", "1.00 s", "-250 µs"]
        );
        assert_eq!([999, 999_600, 9_633_792].map(bytes), ["999 B", "1.00 MB", "9.63 MB"]);
        assert_eq!(integer(1_002_003), "1,002,003");
    }

    #[test]
    fn names_keep_their_ends_and_lose_their_control_characters() {
        assert_eq!(shorten("resnet/block3/conv/Conv2D", 16), "resnet…nv/Conv2D");
        assert_eq!(shorten("畳み込み層の名前", 8), "畳…名前");
        assert_eq!(printable("a\x1b[2J\n\u{202e}b"), r"a\u{1b}[2J\n\u{202e}b");
    }
}
