//! An operator's options, as the attributes of the `tfl` dialect.

use std::sync::Arc;

use bytes::Bytes;
use opscope_ir::{Attribute, Attributes, DType, Name, Tensor};

use super::tensor::element_type;
use super::{flexbuffer, item, option_fields};
use crate::flatbuffer::Table;
use crate::{Error, Result, tensorflow};

/// How a field of an options table is stored, with its default where that is not always zero.
#[derive(Clone, Copy)]
pub enum Kind {
    /// A field that has no attribute.
    Unused,
    Bool(bool),
    Int(i32),
    Long,
    Float,
    String,
    /// Bytes, left out when empty.
    Blob,
    /// A map, which becomes a dictionary.
    FlexBuffer,
    /// Left out when empty, as the dialect does.
    Ints,
    Longs,
    Floats,
    Bools,
    /// An enumeration of one byte, or the low byte of a wider one.
    Enum(&'static [&'static str]),
    ElementType(i8),
    /// The index of a subgraph, which becomes its symbol.
    Subgraph,
    Subgraphs,
}

/// `subgraphs` has the name of each subgraph.
pub fn attributes(operator: &str, options: Table, subgraphs: &[Name]) -> Result<Attributes> {
    let mut attributes = Attributes::default();
    for (slot, &(name, kind)) in option_fields::of(operator).iter().enumerate() {
        let Some(value) = attribute(kind, options, slot, subgraphs)? else { continue };
        match name.split_once('.') {
            None => attributes.set(name, value),
            Some((group, name)) => {
                let fields = attributes.get(group).and_then(Attribute::as_fields);
                let mut fields = fields.cloned().unwrap_or_default();
                fields.set(name, value);
                attributes.set(group, Attribute::Dictionary(fields));
            }
        }
    }
    Ok(attributes)
}

/// What a custom operator's options say. Those of a Flex operator are a vector of the TensorFlow
/// op's name and its `NodeDef`. Most others are a map, but a vendor may store any bytes.
pub fn custom_attributes(code: &[u8], options: &Bytes) -> Result<Attributes> {
    let root = flexbuffer::read(options);
    if code.starts_with(b"Flex") {
        let node = root.as_ref().and_then(|root| root.as_list()?.get(1)?.as_bytes());
        let node = node.ok_or_else(|| Error::invalid("its Flex options are corrupt"))?;
        return tensorflow::node_attributes(node.clone());
    }
    Ok(match root {
        Some(Attribute::Dictionary(entries)) => entries,
        _ => Attributes::default(),
    })
}

fn attribute(
    kind: Kind,
    options: Table,
    slot: usize,
    subgraphs: &[Name],
) -> Result<Option<Attribute>> {
    let int = |value: i32| Attribute::Int(value.into(), DType::I32);
    let symbol = |index: i32| Ok(Attribute::Symbol(item(subgraphs, index, "subgraph")?.clone()));
    Ok(Some(match kind {
        Kind::Unused => return Ok(None),
        Kind::Bool(default) => Attribute::Bool(options.scalar(slot, u8::from(default))? != 0),
        Kind::Int(default) => int(options.scalar(slot, default)?),
        Kind::Long => Attribute::int(options.scalar(slot, 0)?),
        Kind::Float => Attribute::Float(options.scalar(slot, 0f32)?.into(), DType::F32),
        Kind::String => Attribute::String(options.bytes(slot)?),
        Kind::Blob => match options.bytes(slot)? {
            bytes if bytes.is_empty() => return Ok(None),
            bytes => Attribute::String(bytes),
        },
        Kind::FlexBuffer => match Bytes::from(options.scalars::<u8>(slot)?) {
            bytes if bytes.is_empty() => return Ok(None),
            bytes => flexbuffer::read(&bytes)
                .ok_or_else(|| Error::invalid("its attributes are not a FlexBuffer"))?,
        },
        Kind::Ints => match options.scalars(slot)? {
            values if values.is_empty() => return Ok(None),
            values => Attribute::List(values.into_iter().map(int).collect()),
        },
        Kind::Longs => Attribute::int_array(options.scalars(slot)?),
        Kind::Floats => {
            let values: Vec<f32> = options.scalars(slot)?;
            Attribute::Array(Arc::new(Tensor::from_vec([values.len()], values)))
        }
        Kind::Bools => {
            let values = options.scalars::<u8>(slot)?.into_iter();
            Attribute::List(values.map(|value| Attribute::Bool(value != 0)).collect())
        }
        Kind::Enum(cases) => {
            Attribute::string(item(cases, options.scalar(slot, 0u8)?, "option value")?)
        }
        Kind::ElementType(default) => Attribute::Type(element_type(options.scalar(slot, default)?)),
        Kind::Subgraph => symbol(options.scalar(slot, 0)?)?,
        Kind::Subgraphs => {
            Attribute::List(options.scalars(slot)?.into_iter().map(symbol).collect::<Result<_>>()?)
        }
    }))
}
