//! The types and constant values of TFLite tensors.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use bytes::Bytes;
use opscope_ir::{DType, Tensor, TensorData, TensorType, Type};
use rustc_hash::FxHashMap;

use super::sparse::Layout;
use super::{File, item, quantization, slots};
use crate::external::ExternalFiles;
use crate::flatbuffer::Table;
use crate::limits::Expansion;
use crate::{Error, Result};

/// What reading a file's constants has come to so far.
#[derive(Default)]
pub struct Constants {
    pub files: ExternalFiles,
    /// How many have no values.
    pub elided: usize,
    expansion: Expansion,
    /// By the place and length of their bytes. A language model's signatures share all weights.
    shared: FxHashMap<(usize, usize, TensorType), Tensor>,
}

/// The schema's `TensorType`.
pub fn element_type(code: i8) -> Type {
    Type::Scalar(match code {
        0 => DType::F32,
        1 => DType::F16,
        2 => DType::I32,
        3 => DType::U8,
        4 => DType::I64,
        5 => DType::String,
        6 => DType::Bool,
        7 => DType::I16,
        8 => DType::C64,
        9 => DType::I8,
        10 => DType::F64,
        11 => DType::C128,
        12 => DType::U64,
        13 => return Type::Resource(Arc::new([])),
        14 => return Type::Variant(Arc::new([])),
        15 => DType::U32,
        16 => DType::U16,
        17 => DType::I4,
        18 => DType::BF16,
        19 => DType::I2,
        20 => DType::U4,
        21 => DType::F8E4M3FN,
        22 => DType::F8E5M2,
        _ => return Type::Other(format!("!tfl.type<{code}>").into()),
    })
}

/// Older files write an unknown rank as they write rank 0; `is_ranked` says which is meant.
pub fn declared_type(file: &File, tensors: &[Table], index: i32, is_ranked: bool) -> Result<Type> {
    let tensor = *item(tensors, index, "tensor")?;
    let mut sizes: Vec<i32> = tensor.scalars(slots::tensor::SHAPE_SIGNATURE)?;
    if sizes.is_empty() {
        sizes = tensor.scalars(slots::tensor::SHAPE)?;
    }
    let is_ranked =
        is_ranked || !sizes.is_empty() || tensor.scalar(slots::tensor::HAS_RANK, 0u8)? != 0;
    let dimensions = sizes.into_iter().map(|size| usize::try_from(size).ok());
    let dimensions: Vec<_> = dimensions.collect();

    let mut element = element_type(tensor.scalar(slots::tensor::TYPE, 0)?);
    if let Some(parameters) = tensor.table(slots::tensor::QUANTIZATION)?
        && let Some(storage) = element.dtype().filter(|dtype| dtype.is_integer())
    {
        let other = |index| constant(file, *item(tensors, index, "tensor")?, 0);
        element = quantization::element_type(parameters, storage, &dimensions, other)?;
    }
    Ok(Type::tensor(is_ranked.then_some(dimensions), element))
}

pub fn is_variable(tensor: Table) -> Result<bool> {
    Ok(tensor.scalar(slots::tensor::IS_VARIABLE, 0u8)? != 0)
}

/// The value of a tensor that no operator writes. It is elided if the file does not hold it.
/// A variable starts at `zero`.
pub fn constant(file: &File, tensor: Table, zero: i64) -> Result<Tensor> {
    let sizes = tensor.scalars::<i32>(slots::tensor::SHAPE)?;
    let shape: Option<Vec<_>> = sizes.into_iter().map(|size| size.try_into().ok()).collect();
    let shape = shape.ok_or_else(|| Error::invalid("a constant's shape is not fully known"))?;
    let element = element_type(tensor.scalar(slots::tensor::TYPE, 0)?);
    let Some(dtype) = element.dtype() else {
        return Err(Error::invalid(format!("a constant cannot have the type {element}")));
    };
    let ty = TensorType::new(dtype, shape);
    let constants = &mut *file.constants.borrow_mut();
    let data = file.buffers.of_tensor(tensor, &mut constants.files)?;
    if data.is_empty() && (ty.count() == 0 || is_variable(tensor)?) {
        return Ok(Tensor::splat(ty, zero));
    }
    if let Some(sparsity) = tensor.table(slots::tensor::SPARSITY)?
        && !(data.is_empty() && tensor.scalar(slots::tensor::EXTERNAL_BUFFER, 0u32)? != 0)
    {
        constants.expansion.spend(ty.byte_size())?;
        let count = if is_packed(dtype) { 8 / dtype.bits() as usize } else { 1 } * data.len();
        let values = dense(file, TensorType::new(dtype, [count / dtype.size()]), data)?;
        let misfit = || Error::invalid("its sparse indices do not fit its shape and data");
        return Layout::read(sparsity)?.tensor(ty, values).ok_or_else(misfit);
    }
    if data.is_empty() {
        constants.elided += 1;
        return Ok(Tensor::elided(ty));
    }
    Ok(match constants.shared.entry((data.as_ptr().addr(), data.len(), ty.clone())) {
        Entry::Occupied(known) => known.get().clone(),
        Entry::Vacant(place) => place.insert(dense(file, ty, data)?).clone(),
    })
}

fn is_packed(dtype: DType) -> bool {
    dtype.is_integer() && dtype.bits() < 8
}

fn dense(file: &File, ty: TensorType, data: Bytes) -> Result<Tensor> {
    if ty.dtype == DType::String {
        file.flatbuffer.spend(data.len())?;
        let strings = strings(&data).ok_or_else(|| Error::invalid("its strings are corrupt"))?;
        return Ok(Tensor::from_strings(ty.shape, strings)?);
    }
    if is_packed(ty.dtype) {
        let misfit = format!("its {} bytes do not hold a packed {ty}", data.len());
        return Tensor::packed(ty, data).ok_or_else(|| Error::invalid(misfit));
    }
    Ok(Tensor::new(ty, TensorData::Dense(data))?)
}

/// A count, where each string begins and where the last ends, then the strings.
fn strings(data: &Bytes) -> Option<Vec<Bytes>> {
    let words = data.as_chunks().0;
    let word = |index: usize| words.get(index).map(|&word| u32::from_le_bytes(word) as usize);
    let string = |index| Some(data.slice_ref(data.get(word(index)?..word(index + 1)?)?));
    (1..=word(0)?).map(string).collect()
}
