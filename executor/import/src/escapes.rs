//! The escapes of C, which the text of protocol buffers and of HLO have in their strings.

/// Adds what `text` stands for to `bytes`. An error is the offset of a bad escape.
pub(crate) fn unescape(text: &[u8], bytes: &mut Vec<u8>) -> Result<(), usize> {
    let mut rest = text;
    while let Some(backslash) = memchr::memchr(b'\\', rest) {
        bytes.extend_from_slice(&rest[..backslash]);
        rest = &rest[backslash + 1..];
        let offset = text.len() - rest.len();
        escape(&mut rest, bytes).ok_or(offset)?;
    }
    bytes.extend_from_slice(rest);
    Ok(())
}

/// The length of the string that `text` starts with, with both quotes, if it ends on its line.
pub(crate) fn quoted_length(text: &[u8]) -> Option<usize> {
    let (quote, mut length) = (*text.first()?, 1);
    loop {
        length += memchr::memchr3(quote, b'\\', b'\n', text.get(length..)?)? + 1;
        match text[length - 1] {
            b'\\' => length += 1,
            last => return (last == quote).then_some(length),
        }
    }
}

/// What follows a backslash.
fn escape(rest: &mut &[u8], bytes: &mut Vec<u8>) -> Option<()> {
    let letter = *rest.first()?;
    *rest = &rest[usize::from(!letter.is_ascii_digit())..];
    let byte = match letter {
        b'0'..=b'9' => digits(rest, 8, 3)? as u8,
        b'x' | b'X' => digits(rest, 16, 2)? as u8,
        b'u' | b'U' => {
            let character = char::from_u32(digits(rest, 16, if letter == b'u' { 4 } else { 8 })?)?;
            bytes.extend(character.encode_utf8(&mut [0; 4]).as_bytes());
            return Some(());
        }
        b'a' => 7,
        b'b' => 8,
        b't' => b'\t',
        b'n' => b'\n',
        b'v' => 11,
        b'f' => 12,
        b'r' => b'\r',
        b'\\' | b'\'' | b'"' | b'?' => letter,
        _ => return None,
    };
    bytes.push(byte);
    Some(())
}

/// A number of at least one digit and at most `most`.
fn digits(rest: &mut &[u8], radix: u32, most: usize) -> Option<u32> {
    let all = *rest;
    let digits = all.iter().take(most).map_while(|&c| char::from(c).to_digit(radix));
    digits.inspect(|_| *rest = &rest[1..]).reduce(|value, digit| value * radix + digit)
}
