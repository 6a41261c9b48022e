//! Telling MLIR from other text.

use super::tokens::continues_word;

/// Whether the first thing in `text`, after comments, is something that starts an MLIR file.
///
/// Only the start of the text is looked at, so a prefix of the file will do.
pub fn looks_like_mlir(text: &str) -> bool {
    let mut rest = text.trim_start();
    let has_comments = rest.starts_with("//");
    while rest.starts_with("//") {
        rest = rest.split_once(['\n', '\r']).map_or("", |(_, rest)| rest.trim_start());
    }
    let signed = rest.strip_prefix(['#', '!', '%', '"']).unwrap_or(rest);
    let length = signed.bytes().take_while(|&byte| continues_word(byte) || byte == b'-').count();
    let (word, after) = signed.split_at(length);
    let next = after.trim_start();
    match rest.as_bytes().first() {
        None => has_comments,
        Some(b'#' | b'!') => !word.is_empty() && next.starts_with('='),
        Some(b'%') => !word.is_empty() && next.starts_with(['=', ',', ':']),
        Some(b'"') => {
            after.strip_prefix('"').is_some_and(|next| next.trim_start().starts_with('('))
        }
        Some(b'{') => rest.starts_with("{-#"),
        Some(_) => {
            let is_op = matches!(word, "module" | "func")
                || word.starts_with(|first: char| first.is_ascii_lowercase()) && word.contains('.');
            let openers = ["@", "{", "%", "#", "attributes", "private", "public", "nested"];
            is_op && openers.iter().any(|opener| next.starts_with(opener))
        }
    }
}
