//! The tokens of HLO text. The cursor always stands at the start of one.

use std::str::FromStr;

use crate::escapes::{quoted_length, unescape};
use crate::limits::NESTING;
use crate::{Error, Result};

#[derive(Clone)]
pub(super) struct Cursor<'a> {
    text: &'a str,
    pub at: usize,
    /// Where the last token ended.
    pub end: usize,
}

fn continues_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-')
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Cursor<'a> {
        Cursor::starting_at(text, 0)
    }

    pub fn starting_at(text: &'a str, at: usize) -> Cursor<'a> {
        let mut cursor = Cursor { text, at, end: at };
        cursor.take(0);
        cursor
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    pub fn since(&self, start: usize) -> &'a str {
        self.text.get(start..self.end).unwrap_or_default()
    }

    pub fn lines_since(&self, start: usize) -> usize {
        memchr::memchr_iter(b'\n', &self.text.as_bytes()[start..self.at]).count()
    }

    /// Takes `length` bytes as a token, and passes the spaces and comments after it.
    fn take(&mut self, length: usize) -> &'a str {
        let (token, mut rest) = self.rest().split_at(length);
        self.end = self.at + length;
        loop {
            rest = rest.trim_start();
            rest = match rest.as_bytes() {
                [b'/', b'*', ..] => rest[2..].split_once("*/").map_or("", |(_, after)| after),
                [b'/', b'/', ..] => rest.trim_start_matches(|c| c != '\n' && c != '\r'),
                _ => break,
            };
        }
        self.at = self.text.len() - rest.len();
        token
    }

    pub fn take_while(&mut self, test: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest().find(|c| !test(c)).unwrap_or(self.rest().len()))
    }

    pub fn error(&self, at: usize, message: impl Into<String>) -> Error {
        Error::syntax(self.text, at, message)
    }

    pub fn expected(&self, what: &str) -> Error {
        match self.rest() {
            "" => self.error(self.end, format!("expected {what}, but the text ends here")),
            _ => self.error(self.at, format!("expected {what}")),
        }
    }

    /// The depth of something inside what is at `depth`.
    pub fn deeper(&self, depth: usize) -> Result<usize> {
        let too_deep = || self.error(self.at, format!("nested deeper than the limit of {NESTING}"));
        (depth < NESTING).then_some(depth + 1).ok_or_else(too_deep)
    }

    pub fn sees(&self, token: &str) -> bool {
        self.rest().starts_with(token)
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.sees(token) && !self.take(token.len()).is_empty()
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        self.eat(token).then_some(()).ok_or_else(|| self.expected(&format!("`{token}`")))
    }

    pub fn eat_word(&mut self, word: &str) -> bool {
        let after = self.rest().strip_prefix(word);
        after.is_some_and(|after| !after.starts_with(continues_name)) && self.eat(word)
    }

    /// An identifier, without the `%` that it may have.
    pub fn name(&mut self, what: &str) -> Result<&'a str> {
        self.eat("%");
        match self.rest().starts_with(continues_name) {
            true => Ok(self.take_while(continues_name)),
            false => Err(self.expected(what)),
        }
    }

    /// `name=`.
    pub fn key(&mut self) -> Result<&'a str> {
        let key = self.name("the name of an attribute")?;
        self.expect("=").map(|()| key)
    }

    pub fn integer<T: FromStr>(&mut self) -> Result<T> {
        let rest = self.rest();
        let after = rest.strip_prefix('-').unwrap_or(rest).trim_start_matches(char::is_numeric);
        let length = rest.len() - after.len();
        let number = rest[..length].parse().map_err(|_| match length {
            0 => self.expected("a whole number"),
            _ => self.error(self.at, "this number is out of range"),
        })?;
        self.take(length);
        Ok(number)
    }

    /// One or more items, with `separator` between them.
    pub fn separated<T>(
        &mut self,
        separator: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Items with commas between them, inside a pair of brackets such as `"{}"`.
    pub fn list<T>(
        &mut self,
        brackets: &str,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let (open, close) = brackets.split_at(1);
        self.expect(open)?;
        let items = if self.sees(close) { Vec::new() } else { self.separated(",", item)? };
        self.expect(close).map(|()| items)
    }

    /// The length of the string that starts `skip` bytes ahead, with its quotes.
    fn string_length(&self, skip: usize) -> Result<usize> {
        let unclosed = || self.error(self.at + skip, "this string has no closing quote");
        quoted_length(&self.rest().as_bytes()[skip..]).ok_or_else(unclosed)
    }

    /// A string with the escapes of C.
    pub fn string(&mut self) -> Result<String> {
        if !self.sees("\"") {
            return Err(self.expected("a string"));
        }
        let (start, quoted) = (self.at, self.take(self.string_length(0)?));
        let mut bytes = Vec::new();
        unescape(&quoted.as_bytes()[1..quoted.len() - 1], &mut bytes)
            .map_err(|offset| self.error(start + offset, "this escape is unknown"))?;
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    /// Any value as it is spelled. Outside brackets it ends at a comma, or at a space before
    /// anything but a brace.
    pub fn value(&mut self) -> Result<&'a str> {
        let (bytes, mut length, mut open) = (self.rest().as_bytes(), 0, Vec::new());
        while let Some(&byte) = bytes.get(length) {
            match byte {
                b'"' => length += self.string_length(length)? - 1,
                b'(' => open.push(b')'),
                b'[' => open.push(b']'),
                b'{' => open.push(b'}'),
                b' ' if bytes.get(length + 1) == Some(&b'{') => {}
                b')' | b']' | b'}' | b',' | ..=b' ' if open.is_empty() => break,
                b')' | b']' | b'}' if open.pop() != Some(byte) => {
                    return Err(self.error(self.at + length, "this bracket closes nothing"));
                }
                _ => {}
            }
            length += 1;
        }
        match (length, open.is_empty()) {
            (0, _) => Err(self.expected("a value")),
            (_, true) => Ok(self.take(length)),
            (_, false) => Err(self.error(self.at, "a bracket of this value is never closed")),
        }
    }
}
