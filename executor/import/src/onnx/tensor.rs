//! Tensors: in the file, in a file beside it, or sparse.

use bytes::Bytes;
use opscope_ir::{DType, Tensor, TensorData, TensorType};

use super::{element_type, schema};
use crate::error::quoted;
use crate::external::ExternalFiles;
use crate::limits::Expansion;
use crate::{Error, Result};

/// Reads the tensors of one model.
#[derive(Default)]
pub struct Tensors {
    pub files: ExternalFiles,
    elided: usize,
    expansion: Expansion,
}

impl Tensors {
    pub fn warning(&self) -> Option<String> {
        let (missing, count) = (quoted(self.files.missing()?), self.elided);
        Some(format!("{missing} is not beside the model, so {count} constants have no values"))
    }

    pub fn read(&mut self, tensor: schema::Tensor) -> Result<Tensor> {
        let unknown = || Error::invalid(format!("there is no element type {}", tensor.element));
        let dtype = element_type(tensor.element.into()).ok_or_else(unknown)?;
        let ty = TensorType::new(dtype, shape(&tensor.dims)?);
        if dtype == DType::String {
            same_length(&ty, ty.count(), tensor.strings.len(), "strings")?;
            return Ok(Tensor::from_strings(ty.shape, tensor.strings)?);
        }
        let is_narrow = dtype.bits() < 8 && dtype != DType::Bool;
        let size = match is_narrow {
            true => ty.count().saturating_mul(dtype.bits() as usize).div_ceil(8),
            false => ty.byte_size(),
        };
        let bytes = if tensor.is_external {
            let Some(bytes) = self.external(&tensor.external, size)? else {
                self.elided += 1;
                return Ok(Tensor::elided(ty));
            };
            bytes
        } else if dtype.bits() == 6 && !tensor.int32s.is_empty() {
            return Ok(Tensor::new(ty, TensorData::Dense(listed(&tensor, 1)))?);
        } else {
            let mut stored = [&tensor.raw, &tensor.floats, &tensor.doubles].into_iter().flatten();
            let stored = stored.find(|bytes| !bytes.is_empty()).cloned();
            stored.unwrap_or_else(|| listed(&tensor, dtype.size()))
        };
        same_length(&ty, size, bytes.len(), "bytes")?;
        if dtype.bits() == 6 {
            let count = ty.count();
            return Ok(Tensor::deferred(ty, move || sextets(count, &bytes)));
        }
        match Tensor::packed(ty.clone(), bytes.clone()) {
            Some(packed) => Ok(packed),
            None => Ok(Tensor::new(ty, TensorData::Dense(bytes))?),
        }
    }

    fn external(&mut self, entries: &[schema::Entry], size: usize) -> Result<Option<Bytes>> {
        let text = |key: &str| {
            let entry = entries.iter().find(|entry| entry.key == key)?;
            Some(String::from_utf8_lossy(&entry.value))
        };
        let number = |key, default| {
            let wrong = |_| Error::invalid(format!("the {key} of its data is not a number"));
            text(key).map_or(Ok(default), |text| text.trim().parse::<usize>().map_err(wrong))
        };
        let (offset, length) = (number("offset", 0)?, number("length", size)?);
        let location = text("location").filter(|location| !location.is_empty());
        let location = location.ok_or_else(|| Error::invalid("its data file is not named"))?;
        self.files.range(&location, offset, length)
    }

    /// The indices are row-major positions, or one row of coordinates for each value.
    pub fn sparse(&mut self, sparse: schema::SparseTensor) -> Result<Tensor> {
        let (values, indices) = (self.read(sparse.values)?, self.read(sparse.indices)?);
        let ty = TensorType::new(values.dtype(), shape(&sparse.dims)?);
        if indices.is_elided() {
            return Ok(Tensor::elided(ty));
        }
        let bounds = if indices.shape().len() == 1 { vec![ty.count()] } else { ty.shape.clone() };
        same_length(&ty, values.count().saturating_mul(bounds.len()), indices.count(), "indices")?;
        self.expansion.spend(ty.byte_size())?;
        let step = |at: usize, (&index, &bound): (&i64, &usize)| {
            let index = usize::try_from(index).ok().filter(|&index| index < bound)?;
            at.checked_mul(bound)?.checked_add(index)
        };
        let (indices, outside) = (indices.to_i64s(), format!("an index lies outside {ty}"));
        let places = indices.chunks(bounds.len().max(1));
        let positions = places.map(|place| place.iter().zip(&bounds).try_fold(0, step));
        let sparse = positions.collect::<Option<_>>().and_then(|at| Tensor::sparse(ty, at, values));
        sparse.ok_or(Error::Invalid(outside))
    }
}

fn shape(dims: &[i64]) -> Result<Vec<usize>> {
    let size = |&size| usize::try_from(size).map_err(|_| Error::invalid("a size is negative"));
    dims.iter().map(size).collect()
}

fn same_length(ty: &TensorType, needed: usize, found: usize, unit: &str) -> Result<()> {
    match needed == found {
        true => Ok(()),
        false => Err(Error::invalid(format!(
            "a tensor of {} {} elements needs {needed} {unit}, but its data has {found}",
            ty.count(),
            ty.dtype
        ))),
    }
}

/// Each listed integer holds the bits of `size` bytes.
fn listed(tensor: &schema::Tensor, size: usize) -> Bytes {
    let signed = tensor.int32s.iter().map(|&n| i64::from(n)).chain(tensor.int64s.iter().copied());
    let all = signed.map(|n| n as u64).chain(tensor.uint64s.iter().copied());
    all.flat_map(|bits| bits.to_le_bytes().into_iter().take(size)).collect()
}

/// Gives a byte to each element of 6 bits. They are packed from the lowest bit up.
fn sextets(count: usize, packed: &[u8]) -> Bytes {
    let byte = |at: usize| packed.get(at).copied().unwrap_or(0);
    let pair = |bit: usize| u16::from_le_bytes([byte(bit / 8), byte(bit / 8 + 1)]) >> (bit % 8);
    (0..count).map(|index| pair(6 * index) as u8 & 0x3f).collect()
}
