//! Makes tensors of any element type out of the parts of others.

use std::ops::Range;

use bytes::Bytes;
use opscope_ir::{DType, Scalar, Tensor, TensorData, TensorType, element_count};
use opscope_runtime::{Error, Result, ensure};

use super::call::Call;

/// A tensor that is being filled in row-major order.
pub(crate) struct Filling {
    ty: TensorType,
    bytes: Vec<u8>,
    strings: Vec<Bytes>,
}

impl Filling {
    pub fn new(call: &Call, dtype: DType, shape: impl Into<Vec<usize>>) -> Result<Filling> {
        let ty = TensorType::new(dtype, shape);
        let (bytes, strings) =
            if dtype == DType::String { (0, ty.count()) } else { (ty.byte_size(), 0) };
        call.environment.check_memory(bytes)?;
        call.allow(strings)?;
        Ok(Filling { ty, bytes: Vec::with_capacity(bytes), strings: Vec::with_capacity(strings) })
    }

    pub fn push(&mut self, from: &Tensor, range: Range<usize>) -> Result<()> {
        let dtype = self.ty.dtype;
        ensure!(from.dtype() == dtype, "expected {dtype} elements, found {}", from.ty());
        ensure!(
            range.start <= range.end && range.end <= from.count(),
            "{} has no elements {range:?}",
            from.ty()
        );
        match from.data() {
            TensorData::Dense(all) => self
                .bytes
                .extend_from_slice(&all[range.start * dtype.size()..range.end * dtype.size()]),
            TensorData::Splat(one) => range.for_each(|_| self.bytes.extend_from_slice(one)),
            TensorData::Strings(all) => {
                self.strings.extend(range.map(|index| all[index % all.len()].clone()))
            }
            TensorData::Elided => return Err(Error::invalid("a constant has no values")),
        }
        Ok(())
    }

    pub fn push_all(&mut self, from: &Tensor) -> Result<()> {
        self.push(from, 0..from.count())
    }

    /// Adds the `width` elements of one row.
    pub fn push_row(&mut self, from: &Tensor, row: usize, width: usize) -> Result<()> {
        let start = row.saturating_mul(width);
        self.push(from, start..start.saturating_add(width))
    }

    /// Adds `count` elements, going round `from` as often as that takes.
    pub fn pad(&mut self, from: &Tensor, mut count: usize) -> Result<()> {
        while count > 0 {
            let taken = count.min(from.count()).max(1);
            self.push(from, 0..taken)?;
            count -= taken;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Tensor> {
        let data = match self.ty.dtype {
            DType::String => TensorData::Strings(self.strings.into()),
            _ => TensorData::Dense(self.bytes.into()),
        };
        Ok(Tensor::new(self.ty, data)?)
    }
}

/// The number of rows of a tensor, and the shape of one.
pub(crate) fn rows_of(tensor: &Tensor) -> Result<(usize, &[usize])> {
    let (&rows, row) =
        tensor.shape().split_first().ok_or(Error::invalid("a scalar has no rows"))?;
    Ok((rows, row))
}

/// The rows at these indices.
pub(crate) fn take(call: &Call, from: &Tensor, rows: &[usize]) -> Result<Tensor> {
    let row = rows_of(from)?.1;
    let mut taken = Filling::new(call, from.dtype(), [&[rows.len()], row].concat())?;
    rows.iter().try_for_each(|&index| taken.push_row(from, index, element_count(row)))?;
    taken.finish()
}

/// `shape` elements from `start` on, in the memory that they have.
pub(crate) fn part(from: &Tensor, start: usize, shape: &[usize]) -> Result<Tensor> {
    let ty = TensorType::new(from.dtype(), shape);
    let (end, size) = (start.saturating_add(ty.count()), ty.dtype.size());
    ensure!(end <= from.count(), "{} has no elements {start}..{end}", from.ty());
    let data = match from.data() {
        TensorData::Dense(all) => TensorData::Dense(all.slice(start * size..end * size)),
        TensorData::Strings(all) if all.len() > 1 => TensorData::Strings(all[start..end].into()),
        repeated => repeated.clone(),
    };
    Ok(Tensor::new(ty, data)?)
}

pub(crate) fn numbers(
    dtype: DType,
    shape: impl Into<Vec<usize>>,
    values: impl IntoIterator<Item: Into<Scalar>>,
) -> Result<Tensor> {
    ensure!(dtype != DType::String, "expected a type of numbers, found strings");
    Ok(Tensor::from_scalars(TensorType::new(dtype, shape), values))
}

/// A vector of sizes or indices.
pub(crate) fn vector(dtype: DType, sizes: &[usize]) -> Result<Tensor> {
    numbers(dtype, [sizes.len()], sizes.iter().map(|&size| size as u64))
}

pub(crate) fn sum(first: Scalar, second: Scalar) -> Scalar {
    match (first, second) {
        (Scalar::Int(first), Scalar::Int(second)) => Scalar::Int(first.wrapping_add(second)),
        (Scalar::Complex(_), _) | (_, Scalar::Complex(_)) => {
            Scalar::Complex(first.to_complex() + second.to_complex())
        }
        _ => Scalar::Float(first.to_f64() + second.to_f64()),
    }
}

/// The position of `index` among `count` things.
pub(crate) fn position(index: i64, count: usize) -> Result<usize> {
    let inside = usize::try_from(index).ok().filter(|&index| index < count);
    inside.ok_or_else(|| Error::invalid(format!("index {index} is not in [0, {count})")))
}
