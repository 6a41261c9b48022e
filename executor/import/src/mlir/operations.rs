//! One op: the names of its results, then its generic or custom form, then its location.

use opscope_ir::{Name, Op, OpId, Span};

use super::dialects::{self, Syntax};
use super::parser::{Parser, Step, clipped, counted, fail};
use super::values::ValueName;

/// `%name:count`.
struct ResultGroup<'a> {
    name: &'a str,
    count: usize,
    start: usize,
}

impl<'a> Parser<'a> {
    pub fn operation(&mut self) -> Step<OpId> {
        let span = self.span();
        // Most ops name one group, which then needs no list.
        let first = if self.peek() == b'%' { Some(self.result_group()?) } else { None };
        let mut others = Vec::new();
        if first.is_some() {
            while self.eat(",") {
                others.push(self.result_group()?);
            }
            self.expect("=")?;
        }
        let groups = first.iter().chain(&others);
        let named = groups.clone().fold(0, |sum: usize, group| sum.saturating_add(group.count));

        let op = match self.peek() {
            b'"' => self.generic_op(span)?,
            _ => self.custom_op(span, named)?,
        };
        let found = self.module[op].results.len();
        if named != 0 && named != found {
            let (name, found) = (clipped(&self.module[op].name), counted(found, "result"));
            return fail(span.start, format!("{name} has {found}, but the text names {named}"));
        }
        let mut position = 0;
        for group in groups {
            for index in 0..group.count {
                let value = self.module[op].results[position];
                self.define(ValueName { name: group.name, index }, value, group.start)?;
                position += 1;
            }
        }
        Ok(op)
    }

    /// The span of an op that starts here.
    pub fn span(&mut self) -> Span {
        Span { start: self.at, end: self.at, line: self.line() }
    }

    fn result_group(&mut self) -> Step<ResultGroup<'a>> {
        let start = self.at;
        let name = self.prefixed(b'%', "the name of a result")?;
        match if self.eat(":") { self.count()? } else { 1 } {
            0 => fail(start, "a name must stand for one result or more"),
            count => Ok(ResultGroup { name, count, start }),
        }
    }

    /// `"name"(operands) [successors] <{properties}> (regions) {attributes} : type`.
    pub fn generic_op(&mut self, span: Span) -> Step<OpId> {
        let name = self.quoted_name()?;
        if name.is_empty() {
            return fail(span.start, "an op needs a name");
        }
        let mut op = Op { span, ..Op::new(dialects::current_name(&name).unwrap_or(name)) };
        self.parenthesized_operands(&mut op)?;
        if self.eat("[") {
            self.until("]", |parser| parser.successor(&mut op))?;
        }
        self.properties(&mut op)?;
        if self.eat("(") {
            self.until(")", |parser| parser.region(&mut op, Vec::new()))?;
        }
        self.attributes(&mut op)?;
        self.expect(":")?;
        self.functional_type(&mut op)?;
        if op.is_function() {
            dialects::func::check_generic(self, &mut op)?;
        }
        if op.name.starts_with("tfl.") {
            dialects::tfl::decode(self, &mut op)?;
        }
        self.finish(op)
    }

    fn custom_op(&mut self, span: Span, named_results: usize) -> Step<OpId> {
        let start = self.at;
        let spelling = self.word("an op")?;
        let (name, syntax) = match self.guessed_dialect.as_deref() {
            // TensorFlow's graph dialect leaves its own prefix out, even from `return`.
            Some("tfg") if !spelling.contains('.') => (format!("tfg.{spelling}").into(), None),
            _ => self.syntax(spelling),
        };
        let mut op = Op { span, ..Op::new(name) };
        match syntax {
            Some(read) => read(self, &mut op)?,
            None if op.dialect().is_empty() && self.depth == 0 => {
                return fail(start, format!("expected an op, but found `{}`", clipped(spelling)));
            }
            None => self.unknown_op(&mut op, named_results)?,
        }
        self.finish(op)
    }

    fn syntax(&mut self, spelling: &'a str) -> (Name, Option<Syntax>) {
        let entry = self.syntaxes.entry(spelling).or_insert_with(|| {
            let name = dialects::current_name(spelling).unwrap_or_else(|| spelling.into());
            let syntax = dialects::syntax(&name);
            (name, syntax)
        });
        entry.clone()
    }

    fn finish(&mut self, mut op: Op) -> Step<OpId> {
        if let Some(location) = self.trailing_location()? {
            op.location = location;
        }
        op.span.end = self.token_end;
        Ok(self.module.add_op(op))
    }
}
