//! Constants. Their elements stay in the file, unless they are narrower than a byte.

use std::sync::Arc;

use bytes::Bytes;
use opscope_ir::{Attribute, DType, Scalar, Tensor, TensorData, TensorType};

use super::cursor::Cursor;
use super::entries::Entries;
use crate::Result;

/// `dense<..>` of numbers. Like its kin, it is `None` where no [`DType`] holds the elements.
pub fn numbers(entries: &mut Entries, data: &mut Cursor) -> Result<Option<Attribute>> {
    let declared = entries.ty(data)?;
    let blob = data.blob()?;
    let Some(ty) = declared.static_type() else { return Ok(None) };
    let elements = if ty.dtype == DType::Bool { booleans(&ty, blob) } else { stored(&ty, blob) };
    Ok(Some(Attribute::Tensor(tensor(ty, elements, &blob)?, declared)))
}

pub fn resource(entries: &mut Entries, data: &mut Cursor) -> Result<Option<Attribute>> {
    let declared = entries.ty(data)?;
    let blob = data.pick(&entries.tables.resources, "resource")?;
    let Some(ty) = declared.static_type() else { return Ok(None) };
    if ty.dtype.bits() < 8 {
        entries.count_bytes(blob.map_or(0, |blob| blob.len()), data)?;
    }
    let elements = blob.map_or(TensorData::Elided, |blob| TensorData::Dense(widened(&ty, blob)));
    Ok(Some(Attribute::Tensor(tensor(ty, elements, data)?, declared)))
}

pub fn array(entries: &mut Entries, data: &mut Cursor) -> Result<Option<Attribute>> {
    let Some(dtype) = entries.ty(data)?.dtype() else { return Ok(None) };
    let ty = TensorType::new(dtype, [data.unsigned()? as usize]);
    let blob = data.blob()?;
    let elements = TensorData::Dense(widened(&ty, blob));
    Ok(Some(Attribute::Array(tensor(ty, elements, &blob)?)))
}

pub fn strings(entries: &mut Entries, data: &mut Cursor) -> Result<Attribute> {
    let declared = entries.ty(data)?;
    let shape = declared.static_shape();
    let shape = shape.ok_or_else(|| data.error("a constant's shape is not fully known"))?;
    let ty = TensorType::new(DType::String, shape);
    let count = if data.unsigned()? != 0 { 1 } else { ty.count() };
    let strings = (0..count).map(|_| entries.string(data)).collect::<Result<_>>()?;
    Ok(Attribute::Tensor(tensor(ty, TensorData::Strings(strings), data)?, declared))
}

/// `sparse<..>`: a row of coordinates for each value, and zero elsewhere.
pub fn sparse(entries: &mut Entries, data: &mut Cursor) -> Result<Option<Attribute>> {
    let declared = entries.ty(data)?;
    let (indices, values) = (entries.attribute(data)?, entries.attribute(data)?);
    let ty = declared.static_type().filter(|ty| ty.dtype != DType::String);
    let (Some(ty), Some(indices), Some(values)) = (ty, indices.as_tensor(), values.as_tensor())
    else {
        return Ok(None);
    };
    entries.count_bytes(ty.byte_size(), data)?;
    entries.count_bytes(values.count().saturating_mul(ty.rank() + 1), data)?;
    let mut coordinates = indices.scalars().map(|index| index.to_i64() as usize);
    let positions = (0..values.count()).map(|_| {
        ty.shape.iter().try_fold(0usize, |position, &length| {
            position.checked_mul(length)?.checked_add(coordinates.next().filter(|&at| at < length)?)
        })
    });
    let positions = positions.collect::<Option<_>>();
    let tensor = positions.and_then(|positions| Tensor::sparse(ty, positions, values.clone()));
    let tensor = tensor.ok_or_else(|| data.error("a sparse index is outside its shape"))?;
    Ok(Some(Attribute::Tensor(Arc::new(tensor), declared)))
}

fn tensor(ty: TensorType, elements: TensorData, place: &Cursor) -> Result<Arc<Tensor>> {
    Tensor::new(ty, elements).map(Arc::new).map_err(|error| place.error(error))
}

/// The bytes of one element stand for all.
fn stored(ty: &TensorType, blob: Cursor) -> TensorData {
    if blob.len() == ty.dtype.size() {
        TensorData::Splat(widened(ty, blob))
    } else {
        TensorData::Dense(widened(ty, blob))
    }
}

/// Narrow integers have a byte each, of which the file defines only the low bits.
fn widened(ty: &TensorType, blob: Cursor) -> Bytes {
    if ty.dtype.bits() >= 8 || ty.dtype.is_float() {
        return blob.to_bytes();
    }
    let widen = |&byte: &u8| Scalar::from_bits(ty.dtype, byte.into()).to_i64() as u8;
    blob.as_slice().iter().map(widen).collect()
}

/// Booleans are packed, lowest bit first. MLIR of one period wrote a byte for each.
fn booleans(ty: &TensorType, blob: Cursor) -> TensorData {
    let bytes = blob.as_slice();
    if matches!(bytes, [0x00 | 0xff]) || bytes.len() != ty.count().div_ceil(8) {
        return stored(ty, blob);
    }
    TensorData::Dense((0..ty.count()).map(|index| bytes[index / 8] >> (index % 8) & 1).collect())
}
