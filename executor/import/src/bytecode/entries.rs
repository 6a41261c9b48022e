//! Attributes and types, decoded when first referred to.
//!
//! Entries refer to one another by index, so a small file can describe a cycle, a very deep tree or
//! a tree of exponential size. Each decoded entry carries its depth and size to rule those out.

use bytes::Bytes;
use opscope_ir::{Attribute, Attributes, Name, Type};

use super::cursor::Cursor;
use super::tables::{Entry, Tables};
use super::{builtin, hlo, quant, sdy, vhlo};
use crate::limits::NESTING;
use crate::{Result, mlir};

/// The nodes that attributes may expand to: this many, and more for each byte of the file.
const BASE_NODES: usize = 1 << 21;
const NODES_PER_BYTE: usize = 16;

/// The copied bytes that count as one node.
const BYTES_PER_NODE: usize = 16;

/// The extent of an entry with all that it refers to written out.
#[derive(Clone, Copy, Default)]
struct Extent {
    depth: usize,
    nodes: usize,
}

pub struct Entries<'a> {
    pub tables: &'a Tables<'a>,
    attributes: Vec<Option<(Attribute, Extent)>>,
    types: Vec<Option<(Type, Extent)>>,
    /// String attributes that have served as names, by attribute index.
    names: Vec<Option<Name>>,
    /// The entries being decoded, outermost first.
    open: Vec<Extent>,
    nodes_left: usize,
}

impl<'a> Entries<'a> {
    pub fn new(tables: &'a Tables<'a>) -> Entries<'a> {
        Entries {
            tables,
            attributes: vec![None; tables.attributes.len()],
            types: vec![None; tables.types.len()],
            names: vec![None; tables.attributes.len()],
            open: Vec::new(),
            nodes_left: tables.file_size.saturating_mul(NODES_PER_BYTE).saturating_add(BASE_NODES),
        }
    }

    pub fn attribute(&mut self, cursor: &mut Cursor) -> Result<Attribute> {
        let index = cursor.unsigned()?;
        self.attribute_at(index, cursor)
    }

    pub fn optional_attribute(&mut self, cursor: &mut Cursor) -> Result<Option<Attribute>> {
        let (index, is_present) = cursor.flagged()?;
        is_present.then(|| self.attribute_at(index, cursor)).transpose()
    }

    fn attribute_at(&mut self, index: u64, cursor: &Cursor) -> Result<Attribute> {
        let index = cursor.index(index, self.attributes.len(), "attribute")?;
        let (attribute, extent) = match &self.attributes[index] {
            Some(known) => known.clone(),
            None => {
                let decoded =
                    self.measure(self.tables.attributes[index], Self::decode_attribute)?;
                self.attributes[index].insert(decoded).clone()
            }
        };
        self.include(extent, cursor)?;
        Ok(attribute)
    }

    pub fn ty(&mut self, cursor: &mut Cursor) -> Result<Type> {
        let index = cursor.unsigned()?;
        self.type_at(index, cursor)
    }

    pub fn type_at(&mut self, index: u64, cursor: &Cursor) -> Result<Type> {
        let index = cursor.index(index, self.types.len(), "type")?;
        let (ty, extent) = match &self.types[index] {
            Some(known) => known.clone(),
            None => {
                let decoded = self.measure(self.tables.types[index], Self::decode_type)?;
                self.types[index].insert(decoded).clone()
            }
        };
        // Values share their types, so only a type inside another entry makes anything larger.
        if !self.open.is_empty() {
            self.include(extent, cursor)?;
        }
        Ok(ty)
    }

    pub fn types(&mut self, cursor: &mut Cursor) -> Result<Vec<Type>> {
        cursor.list(|cursor| self.ty(cursor))
    }

    pub fn string(&self, cursor: &mut Cursor) -> Result<Bytes> {
        Ok(cursor.pick(&self.tables.strings, "string")?.to_bytes())
    }

    /// A string attribute, as text.
    pub fn name(&mut self, cursor: &mut Cursor) -> Result<Name> {
        let index = cursor.unsigned()?;
        let slot = cursor.index(index, self.names.len(), "attribute")?;
        if let Some(name) = &self.names[slot] {
            return Ok(name.clone());
        }
        let Attribute::String(bytes) = self.attribute_at(index, cursor)? else {
            return Err(cursor.error(format!("attribute {index} should be a string")));
        };
        self.count_bytes(bytes.len(), cursor)?;
        Ok(self.names[slot].insert(String::from_utf8_lossy(&bytes).into()).clone())
    }

    pub fn list(&mut self, cursor: &mut Cursor) -> Result<Attribute> {
        cursor.list(|cursor| self.attribute(cursor)).map(Attribute::List)
    }

    pub fn dictionary(&mut self, cursor: &mut Cursor) -> Result<Attribute> {
        let entries = cursor.list(|cursor| Ok((self.name(cursor)?, self.attribute(cursor)?)))?;
        Ok(Attribute::Dictionary(entries.into_iter().collect()))
    }

    /// The entries of a dictionary that is referred to.
    pub fn fields(&mut self, cursor: &mut Cursor) -> Result<Attributes> {
        match self.attribute(cursor)? {
            Attribute::Dictionary(fields) => Ok(fields),
            _ => Err(cursor.error("the attributes of an op should be a dictionary")),
        }
    }

    pub fn integers(&mut self, cursor: &mut Cursor) -> Result<Vec<i64>> {
        let integers = cursor.list(Cursor::signed)?;
        self.include(Extent { depth: 0, nodes: integers.len() }, cursor)?;
        Ok(integers)
    }

    /// Accounts for bytes that are about to be copied.
    pub fn count_bytes(&mut self, length: usize, cursor: &Cursor) -> Result<()> {
        self.include(Extent { depth: 0, nodes: length / BYTES_PER_NODE }, cursor)
    }

    /// A tensor's encoding as MLIR spells it.
    pub fn encoding(&mut self, cursor: &mut Cursor) -> Result<Name> {
        let mut entry = *cursor.clone().pick(&self.tables.attributes, "attribute")?;
        Ok(match self.attribute(cursor)? {
            _ if entry.is_text => String::from_utf8_lossy(entry.data.terminated()?).into(),
            Attribute::Other(text) => text,
            _ => format!("#{}.unread", entry.dialect).into(),
        })
    }

    fn measure<T>(
        &mut self,
        entry: Entry<'a>,
        decode: fn(&mut Self, Entry<'a>) -> Result<T>,
    ) -> Result<(T, Extent)> {
        if self.open.len() >= NESTING {
            return Err(too_deep(&entry.data));
        }
        self.open.push(Extent::default());
        let value = decode(self, entry)?;
        let inner = self.open.pop().unwrap_or_default();
        Ok((value, Extent { depth: inner.depth + 1, nodes: inner.nodes + 1 }))
    }

    /// Accounts for a copy of something inside the entry or op that is being read.
    fn include(&mut self, extent: Extent, cursor: &Cursor) -> Result<()> {
        if extent.depth > NESTING {
            return Err(too_deep(cursor));
        }
        self.nodes_left = self.nodes_left.checked_sub(extent.nodes).ok_or_else(|| {
            cursor.error("attributes and types expand to far more than the size of the file")
        })?;
        if let Some(parent) = self.open.last_mut() {
            parent.depth = parent.depth.max(extent.depth);
            parent.nodes += extent.nodes;
        }
        Ok(())
    }

    fn text(&mut self, mut data: Cursor<'a>) -> Result<&'a str> {
        self.include(Extent { depth: 0, nodes: data.len() / 2 }, &data)?;
        str::from_utf8(data.terminated()?).map_err(|_| data.error("an entry is not UTF-8"))
    }

    fn decode_attribute(&mut self, entry: Entry<'a>) -> Result<Attribute> {
        let Entry { dialect, is_text, mut data } = entry;
        if is_text {
            let text = self.text(data)?;
            return Ok(
                mlir::parse_attribute(text).unwrap_or_else(|_| Attribute::Other(text.into()))
            );
        }
        let known = match dialect {
            "builtin" => builtin::attribute(self, &mut data)?,
            "vhlo" => vhlo::attribute(self, &mut data)?,
            "stablehlo" | "mhlo" | "chlo" => hlo::attribute(self, dialect, &mut data)?,
            "sdy" => sdy::attribute(self, &mut data)?,
            _ => None,
        };
        Ok(known.unwrap_or_else(|| Attribute::Other(format!("#{dialect}.unread").into())))
    }

    fn decode_type(&mut self, entry: Entry<'a>) -> Result<Type> {
        let Entry { dialect, is_text, mut data } = entry;
        if is_text {
            return self.text(data).map(spelled_type);
        }
        let known = match dialect {
            "builtin" => builtin::ty(self, &mut data)?,
            "vhlo" => vhlo::ty(self, &mut data)?,
            "stablehlo" | "mhlo" => hlo::ty(self, dialect, &mut data)?,
            "quant" => quant::ty(self, &mut data)?,
            _ => None,
        };
        Ok(known.unwrap_or_else(|| Type::Other(format!("!{dialect}.unread").into())))
    }
}

/// The type that text with this spelling gives.
pub fn spelled_type(text: &str) -> Type {
    mlir::parse_type(text).unwrap_or_else(|_| Type::Other(text.into()))
}

fn too_deep(cursor: &Cursor) -> crate::Error {
    cursor
        .error(format!("attributes or types form a cycle, or are nested more than {NESTING} deep"))
}
