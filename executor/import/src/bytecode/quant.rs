//! Uniformly quantized types, which the quant and VHLO dialects encode alike.

use std::sync::Arc;

use opscope_ir::{DType, Quantization, Type};

use super::cursor::Cursor;
use super::entries::Entries;
use crate::Result;

/// `None` for a type that is not decoded.
pub fn ty(entries: &mut Entries, data: &mut Cursor) -> Result<Option<Type>> {
    match data.unsigned()? {
        4 => per_tensor(entries, data),
        5 => per_axis(entries, data),
        _ => Ok(None),
    }
}

pub fn per_tensor(entries: &mut Entries, data: &mut Cursor) -> Result<Option<Type>> {
    let Some((storage, expressed)) = element_types(entries, data)? else { return Ok(None) };
    let (scales, zero_points) = (vec![data.double()?], vec![data.signed()?]);
    let range = range(storage, data)?;
    let quantization =
        Quantization { storage, expressed, range, axis: None, scales, zero_points, blocks: None };
    Ok(Some(Type::Quantized(Arc::new(quantization))))
}

pub fn per_axis(entries: &mut Entries, data: &mut Cursor) -> Result<Option<Type>> {
    let Some((storage, expressed)) = element_types(entries, data)? else { return Ok(None) };
    let axis = Some(data.unsigned()? as usize);
    let range = range(storage, data)?;
    let (scales, zero_points) = (data.list(Cursor::double)?, entries.integers(data)?);
    if scales.len() != zero_points.len() {
        let (scales, zero_points) = (scales.len(), zero_points.len());
        return Err(data.error(format!("a type has {scales} scales and {zero_points} zero points")));
    }
    let quantization =
        Quantization { storage, expressed, range, axis, scales, zero_points, blocks: None };
    Ok(Some(Type::Quantized(Arc::new(quantization))))
}

/// The storage and expressed types. The sign of the storage is a flag apart from its width.
fn element_types(entries: &mut Entries, data: &mut Cursor) -> Result<Option<(DType, DType)>> {
    let (_, is_signed) = data.flagged()?;
    let storage = entries.ty(data)?.dtype().and_then(|stored| {
        let prefix = if is_signed { "i" } else { "ui" };
        let integer = DType::from_name(&format!("{prefix}{}", stored.bits()));
        if stored.is_integer() { integer } else { Some(stored) }
    });
    Ok(storage.zip(entries.ty(data)?.dtype()))
}

fn range(storage: DType, data: &mut Cursor) -> Result<Option<(i64, i64)>> {
    let (least, greatest) = (data.signed()?, data.signed()?);
    let is_narrower = |whole| whole != (i128::from(least), i128::from(greatest));
    Ok(storage.integer_range().is_some_and(is_narrower).then_some((least, greatest)))
}
