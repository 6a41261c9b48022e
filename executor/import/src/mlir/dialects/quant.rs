//! The `quant` dialect.

use std::sync::Arc;

use opscope_ir::{DType, Quantization, Type};

use super::Syntax;
use crate::mlir::clauses::cast;
use crate::mlir::parser::{Parser, Step, fail};

pub fn syntax(name: &str) -> Option<Syntax> {
    matches!(name, "qcast" | "dcast" | "scast").then_some(cast)
}

/// `<i8<-127:127>:f32, scale:zero>`, or `<i8:f32:axis, {scale:zero, ..}>`.
///
/// Gives `None`, and reads nothing, for scales by block and for storage that is no integer.
pub fn uniform(parser: &mut Parser) -> Step<Option<Type>> {
    let Some(mut quantization) = parser.attempt(storage_and_axis) else { return Ok(None) };
    let mut pair = |parser: &mut Parser| {
        quantization.scales.push(parser.float()?);
        quantization.zero_points.push(if parser.eat(":") { parser.integer()? } else { 0 });
        Ok(())
    };
    if quantization.axis.is_some() {
        parser.expect("{")?;
        if parser.sees("}") {
            return parser.expected("a scale");
        }
        parser.until("}", pair)?;
    } else {
        pair(parser)?;
    }
    parser.expect(">")?;
    Ok(Some(Type::Quantized(Arc::new(quantization))))
}

/// Everything before the scales.
fn storage_and_axis(parser: &mut Parser) -> Step<Quantization> {
    parser.expect("<")?;
    let start = parser.at;
    let word = parser.word("a storage type")?;
    let is_unsigned = word.starts_with('u');
    let width: u32 = word.trim_start_matches(['u', 's', 'i']).parse().unwrap_or(u32::MAX);
    // An odd width is held in the next type that there is, with its own range.
    let holds = |dtype: &&DType| {
        dtype.is_integer() && dtype.name().starts_with('u') == is_unsigned && dtype.bits() >= width
    };
    let Some(&storage) = DType::ALL.iter().find(holds).filter(|_| width > 0) else {
        return fail(start, "expected an integer type");
    };
    let mut range = match is_unsigned {
        true => (0, (1 << width) - 1),
        false => (-(1 << (width - 1)), (1 << (width - 1)) - 1),
    };
    if parser.eat("<") {
        range.0 = parser.integer()?.into();
        parser.expect(":")?;
        range.1 = parser.integer()?.into();
        parser.expect(">")?;
    }
    let range =
        (Some(range) != storage.integer_range()).then_some((range.0 as i64, range.1 as i64));
    parser.expect(":")?;
    let Type::Scalar(expressed) = parser.ty()? else { return fail(start, "expected a float type") };
    let axis = if parser.eat(":") { Some(parser.count()?) } else { None };
    parser.expect(",")?;
    Ok(Quantization {
        storage,
        expressed,
        range,
        axis,
        scales: vec![],
        zero_points: vec![],
        blocks: None,
    })
}
