//! TensorFlow's `TensorProto`.

use bytes::{Buf, Bytes};
use opscope_ir::{DType, Scalar, Tensor, TensorData, TensorType};

use super::schema::TensorProto;
use super::{decode, element_type, text, text_schema};
use crate::limits::Expansion;
use crate::{Error, Result};

/// Reads a binary `TensorProto`. Its `tensor_content` is not copied.
pub fn read_tensor(proto: Bytes) -> Result<Tensor> {
    tensor(decode("tensor", proto)?, &mut Expansion::default())
}

/// Reads a `TensorProto` in text format, as in MLIR's `tftensor$` attributes.
pub fn read_tensor_text(proto: &str) -> Result<Tensor> {
    read_tensor(text::to_binary(proto, &text_schema::TENSOR)?)
}

pub(super) fn tensor(proto: TensorProto, expansion: &mut Expansion) -> Result<Tensor> {
    let dtype = element_type(proto.data_type).dtype().ok_or_else(|| {
        Error::invalid(format!("a tensor has no values of data type {}", proto.data_type))
    })?;
    let shape = proto.shape.known();
    let shape = shape.ok_or_else(|| Error::invalid("a tensor's shape is not fully known"))?;
    let ty = TensorType::new(dtype, shape);
    if dtype == DType::String {
        return strings(ty, proto, expansion);
    }
    if !proto.content.is_empty() {
        return dense(ty, proto.content);
    }
    // A short list is filled up with its last value, and an empty one with zero.
    let listed = listed_bytes(dtype, &proto);
    let size = dtype.size();
    if listed.is_empty() {
        Ok(Tensor::splat(ty, 0))
    } else if listed.len() >= ty.byte_size() || !listed.len().is_multiple_of(size) {
        dense(ty, listed.into())
    } else if listed.len() == size {
        Ok(Tensor::splat(ty, Scalar::read(dtype, &listed)))
    } else {
        expansion.spend(ty.byte_size() - listed.len())?;
        let first = dense(TensorType::new(dtype, [listed.len() / size]), listed.into())?;
        padded(ty, first)
    }
}

fn padded(ty: TensorType, first: Tensor) -> Result<Tensor> {
    Tensor::padded(ty, first).ok_or_else(|| Error::invalid("a tensor's values do not fit it"))
}

/// A tensor from TensorFlow's memory layout.
pub(super) fn dense(ty: TensorType, mut bytes: Bytes) -> Result<Tensor> {
    // Narrow integers take a byte each, whose high bits are unspecified.
    if ty.dtype.is_integer() && ty.dtype.bits() < 8 {
        let extend = |&byte: &u8| Scalar::from_bits(ty.dtype, byte.into()).to_bits(ty.dtype) as u8;
        bytes = bytes.iter().map(extend).collect();
    }
    Ok(Tensor::new(ty, TensorData::Dense(bytes))?)
}

/// The elements in the list that a type uses.
fn listed_bytes(dtype: DType, proto: &TensorProto) -> Vec<u8> {
    let floats = |values: &[f32]| values.iter().flat_map(|value| value.to_le_bytes()).collect();
    let doubles = |values: &[f64]| values.iter().flat_map(|value| value.to_le_bytes()).collect();
    let narrowed = |values: &[i32]| {
        values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(dtype.size())).collect()
    };
    match dtype {
        DType::F32 => floats(&proto.floats),
        DType::C64 => floats(&proto.complex_floats),
        DType::F64 => doubles(&proto.doubles),
        DType::C128 => doubles(&proto.complex_doubles),
        DType::F16 | DType::BF16 => narrowed(&proto.halves),
        DType::Bool => proto.bools.iter().map(|&value| u8::from(value)).collect(),
        DType::I64 => proto.int64s.iter().flat_map(|value| value.to_le_bytes()).collect(),
        DType::U32 => proto.uint32s.iter().flat_map(|value| value.to_le_bytes()).collect(),
        DType::U64 => proto.uint64s.iter().flat_map(|value| value.to_le_bytes()).collect(),
        _ if dtype.is_float() => proto.float8s.to_vec(),
        _ => narrowed(&proto.ints),
    }
}

fn strings(ty: TensorType, proto: TensorProto, expansion: &mut Expansion) -> Result<Tensor> {
    let mut strings = proto.strings;
    if !proto.content.is_empty() {
        strings = packed_strings(proto.content, ty.count(), 0)?;
    }
    match strings.len() {
        0 => Ok(Tensor::splat(ty, 0)),
        listed if (2..ty.count()).contains(&listed) => {
            expansion.spend(ty.count().saturating_mul(size_of::<Bytes>()))?;
            padded(ty, Tensor::from_strings([listed], strings)?)
        }
        _ => Ok(Tensor::from_strings(ty.shape, strings)?),
    }
}

/// `count` lengths as varints, `gap` other bytes, then the strings back to back.
pub(super) fn packed_strings(mut bytes: Bytes, count: usize, gap: usize) -> Result<Vec<Bytes>> {
    let mismatch = || Error::invalid(format!("the data does not hold {count} strings"));
    let lengths = (0..count).map(|_| prost::decode_length_delimiter(&mut bytes).ok());
    let lengths: Vec<usize> = lengths.collect::<Option<_>>().ok_or_else(mismatch)?;
    if lengths.iter().try_fold(gap, |sum, &length| sum.checked_add(length)) != Some(bytes.len()) {
        return Err(mismatch());
    }
    bytes.advance(gap);
    Ok(lengths.into_iter().map(|length| bytes.split_to(length)).collect())
}
