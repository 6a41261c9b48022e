//! Selecting the elements of a tensor by their values, while the model runs.

use indexmap::IndexSet;
use opscope_ir::{DType, Tensor, TensorData, TensorType, element_count};
use opscope_runtime::{Result, ensure};
use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::source::axis_of;

/// The runs of `length` elements with these numbers, as a tensor of `shape`.
pub(crate) fn runs(
    tensor: &Tensor,
    numbers: impl Iterator<Item = usize>,
    length: usize,
    shape: Vec<usize>,
) -> Result<Tensor> {
    let Some(bytes) = tensor.dense_bytes() else {
        let strings: Vec<_> = tensor.strings().collect();
        let picked = numbers.flat_map(|number| &strings[number * length..][..length]);
        return Ok(Tensor::from_strings(shape, picked.map(|&string| string.clone()))?);
    };
    let (ty, size) = (TensorType::new(tensor.dtype(), shape), length * tensor.dtype().size());
    let mut picked = Vec::with_capacity(ty.byte_size());
    numbers.for_each(|number| picked.extend_from_slice(&bytes[number * size..][..size]));
    Ok(Tensor::new(ty, TensorData::Dense(picked.into()))?)
}

pub(crate) fn index_vector(dtype: DType, indices: &[usize]) -> Tensor {
    match dtype {
        DType::I32 => {
            Tensor::from_vec([indices.len()], indices.iter().map(|&i| i as i32).collect())
        }
        _ => Tensor::from_scalars(
            TensorType::new(dtype, [indices.len()]),
            indices.iter().map(|&i| i as u64),
        ),
    }
}

/// Equal for elements that are equal.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key<'a> {
    Number(u128),
    Text(&'a [u8]),
    /// NaN equals nothing, so each has a key of its own.
    Lone(usize),
}

fn keys(tensor: &Tensor) -> Vec<Key<'_>> {
    let number = |(index, value): (usize, opscope_ir::Scalar)| match value {
        opscope_ir::Scalar::Int(value) => Key::Number(value as u128),
        _ if value.to_complex().is_nan() => Key::Lone(index),
        _ => {
            let bits = |part: f64| u128::from((part + 0.0).to_bits());
            Key::Number(bits(value.to_complex().re) << 64 | bits(value.to_complex().im))
        }
    };
    tensor
        .scalars()
        .enumerate()
        .map(number)
        .chain(tensor.strings().map(|text| Key::Text(text)))
        .collect()
}

/// Numbers each item by its first appearance. Gives those numbers, and where each first appears.
fn numbered<T: Eq + std::hash::Hash>(items: impl Iterator<Item = T>) -> (Vec<usize>, Vec<usize>) {
    let (mut seen, mut firsts) = (IndexSet::with_hasher(FxBuildHasher), Vec::new());
    let number = |(place, item)| {
        let (number, is_new) = seen.insert_full(item);
        firsts.extend(is_new.then_some(place));
        number
    };
    (items.enumerate().map(number).collect(), firsts)
}

/// Gives the distinct slices along an axis, in the order of their first appearance, the number of
/// each slice among them, and their counts. Without an axis, `x` is a vector.
pub(crate) fn unique_slices(x: &Tensor, axis: Option<i64>, dtype: DType) -> Result<Vec<Tensor>> {
    ensure!(axis.is_some() || x.shape().len() == 1, "{} is not a vector", x.ty());
    let (mut shape, keys) = (x.shape().to_vec(), keys(x));
    let axis = axis_of(axis.unwrap_or(0), shape.len())?;
    let (outer, length, inner) =
        (element_count(&shape[..axis]), shape[axis], element_count(&shape[axis + 1..]));
    let slice = |index: usize| {
        (0..outer).map(|o| &keys[(o * length + index) * inner..][..inner]).collect::<Vec<_>>()
    };
    let (numbers, firsts) = match shape.len() {
        1 => numbered(keys.iter()),
        _ => numbered((0..length).map(slice)),
    };
    let mut counts = vec![0; firsts.len()];
    numbers.iter().for_each(|&number| counts[number] += 1);
    shape[axis] = firsts.len();
    let kept = (0..outer).flat_map(|o| firsts.iter().map(move |first| o * length + first));
    Ok(vec![
        runs(x, kept, inner, shape)?,
        index_vector(dtype, &numbers),
        index_vector(dtype, &counts),
    ])
}

/// The elements of `x` that are not in `other`, and their indices.
pub(crate) fn difference(x: &Tensor, other: &Tensor, dtype: DType) -> Result<Vec<Tensor>> {
    let removed: FxHashSet<_> =
        keys(other).into_iter().filter(|key| !matches!(key, Key::Lone(_))).collect();
    let all = keys(x);
    let kept: Vec<_> = (0..all.len()).filter(|&index| !removed.contains(&all[index])).collect();
    Ok(vec![runs(x, kept.iter().copied(), 1, vec![kept.len()])?, index_vector(dtype, &kept)])
}

/// A row of `i64` coordinates for each element that is not zero.
pub(crate) fn true_coordinates(x: &Tensor) -> Tensor {
    let shape = x.shape();
    let places: Vec<_> = match x.dense_bytes().filter(|_| x.dtype() == DType::Bool) {
        Some(flags) => (0..flags.len()).filter(|&place| flags[place] != 0).collect(),
        None => (0..)
            .zip(x.scalars())
            .filter(|(_, x)| x.to_bits(DType::Bool) == 1)
            .map(|(place, _)| place)
            .collect(),
    };
    let mut coordinates = vec![0i64; places.len() * shape.len()];
    for (row, &(mut place)) in coordinates.chunks_mut(shape.len().max(1)).zip(&places) {
        for (coordinate, size) in row.iter_mut().zip(shape).rev() {
            (*coordinate, place) = ((place % size) as i64, place / size);
        }
    }
    Tensor::from_vec([places.len(), shape.len()], coordinates)
}
