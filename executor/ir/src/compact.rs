//! Constants that a file stores short. They are written out when their elements are first read,
//! so counting a model, or refusing one that is too large, never pays for them.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;

use crate::tensor::Storage;
use crate::{DType, Scalar, Tensor, TensorData, TensorType};

impl Tensor {
    /// `write` gives every element's bytes.
    pub fn deferred(ty: TensorType, write: impl FnOnce() -> Bytes + Send + 'static) -> Tensor {
        Tensor::deferred_data(ty, || TensorData::Dense(write()))
    }

    /// The elements of `first`, then its last one over and over. `None` unless they fit in `ty`.
    pub fn padded(ty: TensorType, first: Tensor) -> Option<Tensor> {
        let (count, size) = (ty.count(), ty.dtype.size());
        let fits = first.dtype() == ty.dtype && (1..=count).contains(&first.count());
        (fits && !first.is_elided()).then(|| {
            Tensor::deferred_data(ty, move || match first.dense_bytes() {
                Some(listed) => {
                    let mut bytes = listed[listed.len() - size..].repeat(count);
                    bytes[..listed.len()].copy_from_slice(&listed);
                    TensorData::Dense(bytes.into())
                }
                None => {
                    let last = first.strings().last().into_iter().cycle();
                    TensorData::Strings(first.strings().chain(last).take(count).cloned().collect())
                }
            })
        })
    }

    /// Each of `values` at its row-major position, and zero elsewhere. `None` unless they fit.
    pub fn sparse(ty: TensorType, positions: Vec<usize>, values: Tensor) -> Option<Tensor> {
        let (count, size) = (ty.count(), ty.dtype.size());
        let fits = values.dtype() == ty.dtype
            && positions.len() <= values.count()
            && positions.iter().all(|&position| position < count);
        if values.is_elided() {
            return fits.then(|| Tensor::elided(ty));
        }
        fits.then(|| {
            Tensor::deferred_data(ty, move || {
                if values.dtype() == DType::String {
                    let mut strings = vec![Bytes::new(); count];
                    for (position, value) in positions.into_iter().zip(values.strings()) {
                        strings[position] = value.clone();
                    }
                    return TensorData::Strings(strings.into());
                }
                let mut bytes = vec![0; count * size];
                let values = values.dense_bytes().unwrap_or_default();
                for (position, value) in positions.into_iter().zip(values.chunks_exact(size)) {
                    bytes[position * size..][..size].copy_from_slice(value);
                }
                TensorData::Dense(bytes.into())
            })
        })
    }

    /// Elements of 2 or 4 bits, packed from each byte's low bits up. `None` unless they fill `ty`.
    pub fn packed(ty: TensorType, bytes: Bytes) -> Option<Tensor> {
        let (dtype, count, bits) = (ty.dtype, ty.count(), ty.dtype.bits() as usize);
        (matches!(bits, 2 | 4) && bytes.len() == count.div_ceil(8 / bits)).then(|| {
            Tensor::deferred(ty, move || {
                let widened: [u8; 16] = std::array::from_fn(|field| {
                    Scalar::from_bits(dtype, field as u128 % (1 << bits)).to_bits(dtype) as u8
                });
                let mut elements = vec![0; count];
                for (group, &byte) in elements.chunks_mut(8 / bits).zip(&bytes) {
                    for (index, element) in group.iter_mut().enumerate() {
                        *element = widened[usize::from(byte >> (index * bits) & 15)];
                    }
                }
                elements.into()
            })
        })
    }

    fn deferred_data(
        ty: TensorType,
        write: impl FnOnce() -> TensorData + Send + 'static,
    ) -> Tensor {
        let expected = ty.clone();
        let checked = move || {
            let tensor = Tensor::new(expected, write());
            tensor.expect("a deferred tensor fills its type").data().clone()
        };
        Tensor { ty, storage: Storage::Deferred(Arc::new(LazyLock::new(checked))) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_written_out_until_an_element_is_read() {
        let ty = TensorType::new(DType::F32, [2, 3]);
        let tensor = Tensor::deferred(ty, || unreachable!("the elements were read"));
        let flat = tensor.reshaped([6]).unwrap();
        assert!(!flat.is_elided() && flat.splat_value().is_none());
        assert_eq!(flat.storage_address(), tensor.storage_address());
    }

    #[test]
    fn short_forms_read_as_their_elements() {
        let (ty, two) = (TensorType::new(DType::I16, [4]), Tensor::from_vec([2], vec![3i16, -5]));
        assert_eq!(Tensor::padded(ty.clone(), two.clone()).unwrap().to_i64s(), [3, -5, -5, -5]);
        let sparse = |positions| Tensor::sparse(ty.clone(), positions, two.clone());
        assert_eq!(sparse(vec![3, 1]).unwrap().to_i64s(), [0, -5, 0, 3]);
        assert!(sparse(vec![4, 1]).is_none());

        let packed = |dtype, count| {
            Tensor::packed(TensorType::new(dtype, [count]), Bytes::from_static(&[0x7e, 0x09]))
        };
        assert_eq!(packed(DType::I4, 3).unwrap().to_i64s(), [-2, 7, -7]);
        assert_eq!(packed(DType::I2, 6).unwrap().to_i64s(), [-2, -1, -1, 1, 1, -2]);
        assert!(packed(DType::I4, 5).is_none());
    }
}
