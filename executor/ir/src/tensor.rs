//! Tensors with known shapes: constants, inputs and results.

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use bytes::Bytes;

use crate::{DType, Element, Scalar};

/// The product of `shape`, saturating, so that an absurd shape fails a memory check and not here.
pub fn element_count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &size| count.saturating_mul(size))
}

/// An element type and a fully known shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorType {
    pub dtype: DType,
    pub shape: Vec<usize>,
}

impl TensorType {
    pub fn new(dtype: DType, shape: impl Into<Vec<usize>>) -> TensorType {
        TensorType { dtype, shape: shape.into() }
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn count(&self) -> usize {
        element_count(&self.shape)
    }

    /// The bytes of a dense tensor of this type, saturating.
    pub fn byte_size(&self) -> usize {
        self.count().saturating_mul(self.dtype.size())
    }
}

/// `1x224x224x3xf32`, or `f32` for a scalar.
impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shape.iter().try_for_each(|size| write!(f, "{size}x"))?;
        write!(f, "{}", self.dtype)
    }
}

/// How a tensor's elements are held.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TensorData {
    /// Every element, row-major and little-endian. May point into a mapped file, unaligned.
    Dense(Bytes),
    /// One element that stands for all.
    Splat(Bytes),
    /// Every string, or one that stands for all.
    Strings(Arc<[Bytes]>),
    /// The file left the values out.
    Elided,
}

#[derive(Debug, thiserror::Error)]
#[error("a tensor of type {ty} needs {needed} {unit}, but its data has {found}")]
pub struct TensorError {
    ty: TensorType,
    needed: usize,
    found: usize,
    unit: &'static str,
}

/// An immutable tensor. Clones share the elements.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Tensor {
    pub(crate) ty: TensorType,
    pub(crate) storage: Storage,
}

#[derive(Clone)]
pub(crate) enum Storage {
    Ready(TensorData),
    /// Every element, written out on first use.
    Deferred(Arc<dyn Deref<Target = TensorData> + Send + Sync>),
}

impl Storage {
    fn data(&self) -> &TensorData {
        match self {
            Storage::Ready(data) => data,
            Storage::Deferred(data) => data,
        }
    }
}

impl PartialEq for Storage {
    fn eq(&self, other: &Storage) -> bool {
        self.data() == other.data()
    }
}

impl Eq for Storage {}

impl Hash for Storage {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.data().hash(state);
    }
}

struct Owner<T>(Vec<T>);

impl<T: bytemuck::Pod> AsRef<[u8]> for Owner<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

impl Tensor {
    /// Checks that `data` and `ty` agree.
    pub fn new(ty: TensorType, data: TensorData) -> Result<Tensor, TensorError> {
        let is_string = ty.dtype == DType::String;
        let (needed, found, unit) = match &data {
            TensorData::Elided => (0, 0, "bytes"),
            TensorData::Strings(all) if !is_string => (0, all.len().max(1), "strings"),
            TensorData::Strings(all) if all.len() == 1 => (1, 1, "strings"),
            TensorData::Strings(all) => (ty.count(), all.len(), "strings"),
            _ if is_string => (ty.count().max(1), 0, "strings"),
            TensorData::Dense(bytes) => (ty.byte_size(), bytes.len(), "bytes"),
            TensorData::Splat(bytes) => (ty.dtype.size(), bytes.len(), "bytes"),
        };
        if needed == found {
            Ok(Tensor { ty, storage: Storage::Ready(data) })
        } else {
            Err(TensorError { ty, needed, found, unit })
        }
    }

    /// A dense tensor. Panics unless `values` fills `shape`.
    pub fn from_vec<T: Element>(shape: impl Into<Vec<usize>>, values: Vec<T>) -> Tensor {
        let ty = TensorType::new(T::DTYPE, shape);
        assert_eq!(ty.count(), values.len(), "the values must fill {ty}");
        Tensor { ty, storage: Storage::Ready(TensorData::Dense(Bytes::from_owner(Owner(values)))) }
    }

    /// A dense tensor of converted numbers. Elements past the end of `values` are zero.
    pub fn from_scalars(ty: TensorType, values: impl IntoIterator<Item: Into<Scalar>>) -> Tensor {
        assert_ne!(ty.dtype, DType::String, "strings are not numbers");
        let mut words = vec![0u64; ty.byte_size().div_ceil(8)];
        let bytes = &mut bytemuck::cast_slice_mut(&mut words)[..ty.byte_size()];
        for (element, value) in bytes.chunks_exact_mut(ty.dtype.size()).zip(values) {
            value.into().write(ty.dtype, element);
        }
        let data = TensorData::Dense(Bytes::from_owner(Owner(words)).slice(..ty.byte_size()));
        Tensor { ty, storage: Storage::Ready(data) }
    }

    pub fn from_strings(
        shape: impl Into<Vec<usize>>,
        strings: impl IntoIterator<Item: Into<Bytes>>,
    ) -> Result<Tensor, TensorError> {
        let data = TensorData::Strings(strings.into_iter().map(Into::into).collect());
        Tensor::new(TensorType::new(DType::String, shape), data)
    }

    /// One value everywhere, at no cost in memory. Strings are empty.
    pub fn splat(ty: TensorType, value: impl Into<Scalar>) -> Tensor {
        let data = if ty.dtype == DType::String {
            TensorData::Strings(Arc::new([Bytes::new()]))
        } else {
            let bytes = value.into().to_bits(ty.dtype).to_le_bytes();
            TensorData::Splat(Bytes::copy_from_slice(&bytes[..ty.dtype.size()]))
        };
        Tensor { ty, storage: Storage::Ready(data) }
    }

    pub fn scalar(dtype: DType, value: impl Into<Scalar>) -> Tensor {
        Tensor::splat(TensorType::new(dtype, []), value)
    }

    pub fn elided(ty: TensorType) -> Tensor {
        Tensor { ty, storage: Storage::Ready(TensorData::Elided) }
    }

    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    pub fn dtype(&self) -> DType {
        self.ty.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.ty.shape
    }

    pub fn count(&self) -> usize {
        self.ty.count()
    }

    /// Writes out a tensor that is stored short.
    pub fn data(&self) -> &TensorData {
        self.storage.data()
    }

    /// The same for tensors that share their elements. `None` for a splat, and when elided.
    pub fn storage_address(&self) -> Option<usize> {
        match &self.storage {
            Storage::Deferred(data) => Some(Arc::as_ptr(data).addr()),
            Storage::Ready(TensorData::Dense(bytes)) => Some(bytes.as_ptr().addr()),
            Storage::Ready(TensorData::Strings(all)) => Some(all.as_ptr().addr()),
            Storage::Ready(_) => None,
        }
    }

    pub fn is_splat(&self) -> bool {
        matches!(self.storage, Storage::Ready(TensorData::Splat(_)))
    }

    pub fn is_elided(&self) -> bool {
        matches!(self.storage, Storage::Ready(TensorData::Elided))
    }

    /// The same elements in another shape.
    pub fn reshaped(&self, shape: impl Into<Vec<usize>>) -> Result<Tensor, TensorError> {
        let ty = TensorType::new(self.dtype(), shape);
        let (needed, found) = (ty.count(), self.count());
        if needed != found {
            return Err(TensorError { ty, needed, found, unit: "elements" });
        }
        Ok(Tensor { ty, storage: self.storage.clone() })
    }

    /// The number at a row-major `index`; `None` past the end, for strings, and when elided.
    pub fn get(&self, index: usize) -> Option<Scalar> {
        let bytes = match self.data() {
            TensorData::Dense(bytes) => bytes.get(index.checked_mul(self.dtype().size())?..)?,
            TensorData::Splat(bytes) if index < self.count() => bytes,
            _ => return None,
        };
        (!bytes.is_empty()).then(|| Scalar::read(self.dtype(), bytes))
    }

    /// Every number, row-major; none for strings and when elided.
    pub fn scalars(&self) -> impl Iterator<Item = Scalar> + '_ {
        (0..self.count()).map_while(|index| self.get(index))
    }

    /// The number that every element holds, where that is known without a scan.
    pub fn splat_value(&self) -> Option<Scalar> {
        (self.count() == 1 || self.is_splat()).then(|| self.get(0)).flatten()
    }

    pub fn to_i64s(&self) -> Vec<i64> {
        self.scalars().map(Scalar::to_i64).collect()
    }

    pub fn to_f64s(&self) -> Vec<f64> {
        self.scalars().map(Scalar::to_f64).collect()
    }

    /// Every string, row-major; none for numbers and when elided.
    pub fn strings(&self) -> impl Iterator<Item = &Bytes> + '_ {
        let all: &[Bytes] = if let TensorData::Strings(all) = self.data() { all } else { &[] };
        all.iter().cycle().take(self.count())
    }

    /// Every element's bytes, with a splat written out; `None` for strings and when elided.
    pub fn dense_bytes(&self) -> Option<Cow<'_, [u8]>> {
        match self.data() {
            TensorData::Dense(bytes) => Some(Cow::Borrowed(bytes)),
            TensorData::Splat(bytes) => Some(Cow::Owned(bytes.repeat(self.count()))),
            _ => None,
        }
    }

    /// The elements as `T`, copied only if unaligned or a splat; `None` for another type.
    pub fn values<T: Element>(&self) -> Option<Cow<'_, [T]>> {
        Some(match self.dense_bytes().filter(|_| self.dtype() == T::DTYPE)? {
            Cow::Borrowed(bytes) if bytes.as_ptr().cast::<T>().is_aligned() => {
                Cow::Borrowed(bytemuck::cast_slice(bytes))
            }
            bytes => Cow::Owned(bytemuck::pod_collect_to_vec(&bytes)),
        })
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 16;
        let numbers = self.scalars().map(|value| value.to_string());
        let strings = self.strings().map(|value| format!("{:?}", String::from_utf8_lossy(value)));
        let shown: Vec<_> = numbers.chain(strings).take(SHOWN).collect();
        let more = if shown.len() < self.count() { " ..." } else { "" };
        write!(f, "{} [{}{more}]", self.ty, shown.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_must_agree_with_the_shape() {
        let data = TensorData::Dense(Bytes::from_static(&[0; 12]));
        let error = Tensor::new(TensorType::new(DType::F32, [2, 2]), data).unwrap_err();
        assert_eq!(
            error.to_string(),
            "a tensor of type 2x2xf32 needs 16 bytes, but its data has 12"
        );
    }

    #[test]
    fn a_huge_splat_is_read_without_being_written_out() {
        let tensor = Tensor::splat(TensorType::new(DType::F16, [1 << 30, 1 << 20]), 1.5);
        assert_eq!(tensor.get(1 << 40), Some(Scalar::Float(1.5)));
    }

    #[test]
    fn unaligned_data_reads_the_same() {
        let bytes = Bytes::from(vec![9, 1, 0, 0, 0, 2, 0, 0, 0]).slice(1..);
        let tensor = Tensor::new(TensorType::new(DType::I32, [2]), TensorData::Dense(bytes));
        assert_eq!(*tensor.unwrap().values::<i32>().unwrap(), [1, 2]);
    }
}
