//! Turns the text format of protocol buffers into the binary one, so that one reader serves both.

use bytes::Bytes;
use prost::encoding::{WireType, encode_key, encode_varint};

use super::text_schema::{Field, Kind};
use super::types;
use crate::escapes::{quoted_length, unescape};
use crate::limits::NESTING;
use crate::{Error, Result};

/// A length is written after its content, as a varint padded to this many bytes.
const LENGTH_BYTES: usize = 5;

/// Encodes a message that has these fields. Fields of other names are skipped.
pub fn to_binary(text: &str, fields: &[Field]) -> Result<Bytes> {
    let mut encoder = Encoder::new(text);
    encoder.fields(fields, None, 0)?;
    Ok(encoder.binary.into())
}

/// The name of the field with which the text begins, if it begins like a message.
pub fn first_field(text: &str) -> Option<&str> {
    let mut encoder = Encoder::new(text);
    let name = encoder.word();
    matches!(encoder.peek()?, b':' | b'{' | b'<').then_some(name)
}

struct Encoder<'a> {
    text: &'a str,
    at: usize,
    binary: Vec<u8>,
}

impl<'a> Encoder<'a> {
    fn new(text: &'a str) -> Encoder<'a> {
        Encoder { text, at: 0, binary: Vec::new() }
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    fn error(&self, message: impl Into<String>) -> Error {
        Error::syntax(self.text, self.at, message)
    }

    /// The next byte that is neither space nor comment.
    fn peek(&mut self) -> Option<u8> {
        loop {
            let rest = self.rest().trim_ascii_start();
            self.at = self.text.len() - rest.len();
            match rest.first() {
                Some(b'#') => self.at += memchr::memchr(b'\n', rest).unwrap_or(rest.len()),
                next => return next.copied(),
            }
        }
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    /// A name or a number; empty if neither is next.
    fn word(&mut self) -> &'a str {
        self.peek();
        let in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_.+-".contains(byte);
        let start = self.at;
        self.at += self.rest().iter().take_while(in_word).count();
        &self.text[start..self.at]
    }

    fn fields(&mut self, fields: &[Field], closer: Option<u8>, depth: usize) -> Result<()> {
        if depth > NESTING {
            return Err(self.error(format!("messages are nested more than {NESTING} deep")));
        }
        while self.peek() != closer {
            let name = self.field_name()?;
            let field = fields.iter().find(|field| field.0 == name);
            self.eat(b':');
            if !self.eat(b'[') {
                self.value(field, depth)?;
            } else if !self.eat(b']') {
                self.value(field, depth)?;
                while !self.eat(b']') {
                    if !self.eat(b',') {
                        return Err(self.error("expected `,` or `]`"));
                    }
                    self.value(field, depth)?;
                }
            }
            let _ = self.eat(b',') || self.eat(b';');
        }
        self.at += usize::from(closer.is_some());
        Ok(())
    }

    /// A plain name, or that of an extension or an `Any` with its brackets.
    fn field_name(&mut self) -> Result<&'a str> {
        match self.peek() {
            None => Err(self.error("the file ends inside a message")),
            Some(b'[') => {
                let start = self.at;
                let end = memchr::memchr(b']', self.rest());
                self.at += 1 + end.ok_or_else(|| self.error("this `[` is never closed"))?;
                Ok(&self.text[start..self.at])
            }
            Some(first) if first.is_ascii_alphanumeric() || first == b'_' => Ok(self.word()),
            Some(_) => Err(self.error("expected a field name")),
        }
    }

    fn value(&mut self, field: Option<&Field>, depth: usize) -> Result<()> {
        let next = self.peek();
        let Some(&(name, number, kind)) = field else {
            return self.skip_value(depth);
        };
        match (kind, next) {
            (_, None) => Err(self.error("the file ends inside a message")),
            (Kind::Message(fields), Some(opener @ (b'{' | b'<'))) => {
                self.delimited(number, |this| this.message(fields, opener, depth))
            }
            (Kind::Message(_), _) => Err(self.error(format!("expected `{{` after `{name}`"))),
            (Kind::String, Some(b'"' | b'\'')) => self.delimited(number, Self::strings),
            (Kind::String, _) => Err(self.error(format!("expected a string for `{name}`"))),
            _ => {
                let start = self.at;
                let word = self.word();
                self.number(number, kind, word).ok_or_else(|| {
                    Error::syntax(self.text, start, format!("this is not a value for `{name}`"))
                })
            }
        }
    }

    fn skip_value(&mut self, depth: usize) -> Result<()> {
        let length = self.binary.len();
        match self.peek() {
            Some(opener @ (b'{' | b'<')) => self.message(&[], opener, depth)?,
            Some(b'"' | b'\'') => self.strings()?,
            _ if self.word().is_empty() => return Err(self.error("expected a value")),
            _ => {}
        }
        self.binary.truncate(length);
        Ok(())
    }

    fn message(&mut self, fields: &[Field], opener: u8, depth: usize) -> Result<()> {
        self.at += 1;
        self.fields(fields, Some(if opener == b'{' { b'}' } else { b'>' }), depth + 1)
    }

    fn delimited(
        &mut self,
        number: u32,
        write: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        encode_key(number, WireType::LengthDelimited, &mut self.binary);
        self.binary.extend([0; LENGTH_BYTES]);
        let start = self.binary.len();
        write(self)?;
        let length = self.binary.len() - start;
        for (index, byte) in self.binary[start - LENGTH_BYTES..start].iter_mut().enumerate() {
            let more = if index + 1 < LENGTH_BYTES { 0x80 } else { 0 };
            *byte = (length >> (7 * index)) as u8 & 0x7f | more;
        }
        Ok(())
    }

    fn number(&mut self, number: u32, kind: Kind, word: &str) -> Option<()> {
        let binary = &mut self.binary;
        match kind {
            Kind::Float => prost::encoding::float::encode(number, &float(word)?, binary),
            Kind::Double => prost::encoding::double::encode(number, &float(word)?, binary),
            Kind::Fixed64 => prost::encoding::fixed64::encode(number, &integer(word)?, binary),
            _ => {
                let named = matches!(kind, Kind::DataType).then(|| types::number_of(word));
                encode_key(number, WireType::Varint, binary);
                encode_varint(named.flatten().or_else(|| integer(word))?, binary);
            }
        }
        Some(())
    }

    /// Adjacent literals are one string.
    fn strings(&mut self) -> Result<()> {
        while let Some(b'"' | b'\'') = self.peek() {
            let (text, opening) = (self.text, self.at);
            let unclosed = || Error::syntax(text, opening, "this string is never closed");
            self.at += quoted_length(self.rest()).ok_or_else(unclosed)?;
            unescape(&text.as_bytes()[opening + 1..self.at - 1], &mut self.binary).map_err(
                |at| Error::syntax(text, opening + 1 + at, "invalid or unfinished escape"),
            )?;
        }
        Ok(())
    }
}

/// An integer or a boolean, in two's complement.
fn integer(word: &str) -> Option<u64> {
    let digits = word.strip_prefix('-').unwrap_or(word);
    let magnitude = match digits.as_bytes() {
        b"true" | b"True" | b"t" => 1,
        b"false" | b"False" | b"f" => 0,
        [b'0', b'x' | b'X', ..] => u64::from_str_radix(&digits[2..], 16).ok()?,
        [b'0', ..] => u64::from_str_radix(digits, 8).ok()?,
        _ => digits.parse().ok()?,
    };
    Some(if word.starts_with('-') { magnitude.wrapping_neg() } else { magnitude })
}

fn float<T: std::str::FromStr>(word: &str) -> Option<T> {
    word.parse().ok().or_else(|| word.strip_suffix(['f', 'F'])?.parse().ok())
}
