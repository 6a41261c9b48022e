//! Attributes that start with `#`. Most are an enumeration or a list of fields.

use std::sync::Arc;

use opscope_ir::{Attribute, Attributes, DialectAttribute, Name};

use super::dialects::{convolution, current_dialect, tf_type};
use super::parser::{Parser, Step};

pub fn dialect_attribute(name: impl Into<Name>, fields: Attributes) -> Attribute {
    Attribute::Dialect(Arc::new(DialectAttribute { name: name.into(), fields }))
}

/// Whether an enumeration is written `#dialect.kind<CASE>`, and not `#dialect<kind CASE>`.
pub fn has_bracketed_case(name: &str) -> bool {
    matches!(name, "mhlo.rng_algorithm" | "mhlo.rng_distribution")
        || name.starts_with("arith.")
        || name.ends_with(".result_accuracy_mode")
}

impl Parser<'_> {
    pub fn dialect_attribute(&mut self) -> Step<Attribute> {
        let start = self.at;
        let name = self.prefixed(b'#', "the name of an attribute")?;
        let known = match name.split_once('.') {
            None if !self.touches(b'<') => return self.attribute_alias(name, start),
            None if matches!(name, "tf_type" | "tf") && self.sees("<tensor_proto") => {
                return self.wrapped_attribute(name);
            }
            None => self.attempt(|parser| parser.wrapped_attribute(name)),
            Some(("tf_type" | "tf" | "corert", "shape")) => return tf_type::shape(self),
            Some(("tf_type" | "tf", "func")) => return tf_type::function(self),
            Some(("stablehlo" | "mhlo", "conv")) => return convolution::attribute(self, name),
            Some(("stablehlo" | "mhlo", "dot" | "gather" | "scatter")) => {
                return self.keyed_attribute(name);
            }
            Some(_) if has_bracketed_case(name) => {
                self.attempt(|parser| parser.bracketed_case(name))
            }
            Some(_) if self.touches(b'<') => self.attempt(|parser| parser.keyed_attribute(name)),
            Some(_) => None,
        };
        if let Some(attribute) = known {
            return Ok(attribute);
        }
        if self.touches(b'<') {
            self.skip_brackets()?;
        }
        if self.eat(":") {
            self.ty()?;
        }
        Ok(self.spelled_attribute(start))
    }

    /// `<kind CASE>`, which old files put in quotes, or `<kind : "0x..">`.
    fn wrapped_attribute(&mut self, dialect: &str) -> Step<Attribute> {
        self.expect("<")?;
        let quoted = self.eat("\"");
        let name = format!("{}.{}", current_dialect(dialect), self.word("a name")?);
        if self.eat(":") {
            let bytes = self.hex_string()?;
            self.expect(">")?;
            return self.bytes_attribute(&name, bytes);
        }
        let case = self.word("a case")?;
        self.expect(if quoted { "\">" } else { ">" })?;
        Ok(Attribute::Enum { name: name.into(), case: self.name(case) })
    }

    /// Bytes that only their dialect understands, in the field `value`, with the `type` after them.
    pub fn bytes_attribute(&mut self, name: &str, bytes: Vec<u8>) -> Step<Attribute> {
        let ty = if self.eat(":") { Some(self.ty()?) } else { None };
        if name == "tf_type.tensor_proto"
            && let Some(constant) = tf_type::tensor_proto(self, &bytes, ty.as_ref())?
        {
            return Ok(constant);
        }
        let mut fields = Attributes::from_iter([("value", Attribute::String(bytes.into()))]);
        fields.extend(ty.map(|ty| ("type", Attribute::Type(ty))));
        Ok(dialect_attribute(name, fields))
    }

    /// `<CASE>`.
    fn bracketed_case(&mut self, name: &str) -> Step<Attribute> {
        self.expect("<")?;
        let case = self.word("a case")?;
        self.expect(">")?;
        Ok(Attribute::Enum { name: name.into(), case: self.name(case) })
    }

    /// `<key = value, ..>`.
    pub fn keyed_attribute(&mut self, name: &str) -> Step<Attribute> {
        self.expect("<")?;
        Ok(dialect_attribute(name, self.fields()?))
    }

    /// `key = value, ..>`. A comma may end the list.
    pub fn fields(&mut self) -> Step<Attributes> {
        let mut fields = Vec::new();
        while !self.eat(">") {
            let key = self.key("the name of a field")?;
            self.expect("=")?;
            let mut value = self.field_value(&key)?;
            let mut more = self.eat(",");
            // A list of dialect attributes may go without brackets.
            if more && matches!(self.peek(), b'#' | b'<') {
                let mut items = vec![value];
                while more && matches!(self.peek(), b'#' | b'<') {
                    items.push(self.field_value(&key)?);
                    more = self.eat(",");
                }
                value = Attribute::List(items);
            }
            fields.push((key, value));
            if !more && self.peek() != b'>' {
                return self.expected("`,` or `>`");
            }
        }
        Ok(fields.into_iter().collect())
    }

    /// An attribute, or a bare case, which takes the field's name as that of its enumeration.
    fn field_value(&mut self, key: &Name) -> Step<Attribute> {
        // A sparse constant's levels are printed without their attribute's name.
        if &**key == "dim_metadata" && self.peek() == b'<' {
            return self.nested(|parser| parser.keyed_attribute("tfl.dimension_metadata"));
        }
        if !self.peek().is_ascii_uppercase() {
            return self.attribute();
        }
        Ok(Attribute::Enum { name: key.clone(), case: self.key("a case")? })
    }
}
