//! TensorFlow's types and attributes. `corert` has the same, and old files put them under `tf`.

use std::sync::Arc;

use opscope_ir::{Attribute, Attributes, DType, Type};

use crate::mlir::dialect_attributes::dialect_attribute;
use crate::mlir::parser::{Parser, Step};
use crate::tensorflow::read_tensor_text;

/// The type called `name`, whose name has been read; `None` if it is not one of these.
pub fn ty(parser: &mut Parser, name: &str) -> Step<Option<Type>> {
    let holder = match name {
        "resource" | "resource_handle" if parser.sees("<") => Type::Resource,
        "variant" if parser.sees("<") => Type::Variant,
        _ => {
            let target = name.strip_suffix("ref").and_then(element_type);
            return Ok(target.map(Arc::new).map(Type::Reference).or_else(|| element_type(name)));
        }
    };
    Ok(Some(holder(parser.list("<>", Parser::ty)?.into())))
}

fn element_type(name: &str) -> Option<Type> {
    let number = |name: &str| DType::from_name(&name.replace("int", "i"));
    Some(match name {
        "resource" => Type::Resource(Arc::new([])),
        "variant" => Type::Variant(Arc::new([])),
        "string" => Type::Scalar(DType::String),
        "bool" => Type::Scalar(DType::Bool),
        "bfloat16" => Type::Scalar(DType::BF16),
        "half" => Type::Scalar(DType::F16),
        "complex64" => Type::Scalar(DType::C64),
        "complex128" => Type::Scalar(DType::C128),
        _ => match name.strip_prefix('q') {
            Some(storage) => Type::QuantizedStorage(number(storage)?),
            None => Type::Scalar(number(name)?),
        },
    })
}

/// `<2x?>`, `<>` or `<*>`.
pub fn shape(parser: &mut Parser) -> Step<Attribute> {
    parser.expect("<")?;
    if parser.eat("*") {
        parser.expect(">")?;
        return Ok(Attribute::Shape(None));
    }
    let mut dimensions = Vec::new();
    while !parser.eat(">") {
        if !dimensions.is_empty() {
            parser.expect("x")?;
        }
        dimensions.push(if parser.eat("-1") { None } else { parser.dimension()? });
    }
    Ok(Attribute::Shape(Some(dimensions)))
}

/// `<@name, {attributes}>`.
pub fn function(parser: &mut Parser) -> Step<Attribute> {
    parser.expect("<")?;
    let name = parser.attribute()?;
    parser.expect(",")?;
    let fields = [("name", name), ("attrs", Attribute::Dictionary(parser.dictionary()?))];
    parser.expect(">")?;
    Ok(dialect_attribute("tf_type.func", Attributes::from_iter(fields)))
}

/// The constant in a `tftensor$` text, which is how TensorFlow writes those of its own types.
///
/// `None` unless it holds plain values of the declared type. MLIR does not look inside, so a
/// file with any other content is still valid.
pub fn tensor_proto(
    parser: &mut Parser,
    bytes: &[u8],
    declared: Option<&Type>,
) -> Step<Option<Attribute>> {
    let text = bytes.strip_prefix(b"tftensor$").and_then(|text| str::from_utf8(text).ok());
    let Some(Ok(tensor)) = text.map(read_tensor_text) else { return Ok(None) };
    // A proto may give only its first values, and have the last one repeated.
    if !tensor.is_splat() {
        parser.imply_bytes(tensor.ty().byte_size().saturating_sub(bytes.len()))?;
    }
    let declared = declared.cloned().unwrap_or_else(|| tensor.ty().into());
    let agrees = declared.static_type().as_ref() == Some(tensor.ty());
    Ok(agrees.then(|| Attribute::Tensor(Arc::new(tensor), declared)))
}
