//! A list as it is when the model runs, if its length or the shapes in it are not known before.

use std::sync::Arc;

use immutable_chunkmap::map::Map;
use opscope_ir::{DType, Dimensions, Tensor, TensorType};
use opscope_runtime::{Datum, Error, Result, ensure};

use super::call::Call;
use super::elements::{Filling, numbers, part, position, rows_of, sum, vector};

/// A change shares all else with the list that it was made from.
#[derive(Clone, Default)]
pub(crate) struct Items {
    /// The places that were set; any other reads as zeros.
    places: Map<usize, Arc<Datum>, 16>,
    length: usize,
    /// What the model has said about the shape of an item.
    pub shape: Option<Dimensions>,
}

/// How an item goes into its place.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Placing {
    /// A place past the end makes the list longer.
    pub grows: bool,
    /// It is added to what is there, as a gradient is.
    pub adds: bool,
}

/// A shape in which -1 is an unknown size. The scalar -1 is an unknown rank.
pub(crate) fn partial_shape(sizes: &Tensor) -> Option<Dimensions> {
    let size = |size: i64| usize::try_from(size).ok();
    (!sizes.shape().is_empty()).then(|| sizes.to_i64s().into_iter().map(size).collect())
}

impl Placing {
    pub const GROWING: Placing = Placing { grows: true, adds: false };
}

impl Items {
    pub fn new(shape: Option<Dimensions>) -> Items {
        Items { shape, ..Items::default() }
    }

    pub fn of_rows(call: &Call, tensor: &Tensor) -> Result<Items> {
        let (count, shape) = rows_of(tensor)?;
        call.allow(count)?;
        let row =
            |row| Ok((row, Arc::new(part(tensor, row * (tensor.count() / count), shape)?.into())));
        let places = (0..count).map(row).collect::<Result<_>>()?;
        Ok(Items { places, length: count, shape: Some(shape.iter().copied().map(Some).collect()) })
    }

    pub fn resize(&mut self, call: &Call, length: usize) -> Result<()> {
        call.allow(length)?;
        (length..self.length).for_each(|index| _ = self.places.remove_cow(&index));
        self.length = length;
        Ok(())
    }

    pub fn set(&mut self, call: &Call, index: i64, item: Datum, how: Placing) -> Result<()> {
        if how.grows && index >= self.length as i64 {
            self.resize(call, index as usize + 1)?;
        }
        let index = position(index, self.length)?;
        let item = match self.item(index) {
            Some(old) if how.adds => added(old, &item)?,
            _ => item,
        };
        self.places.insert_cow(index, Arc::new(item));
        Ok(())
    }

    /// `dtype` is that of the zeros of an unset place, and `None` in a list of lists.
    pub fn get(&self, index: i64, dtype: Option<DType>, shape: &Tensor) -> Result<Datum> {
        match (self.item(position(index, self.length)?), dtype) {
            (Some(item), _) => Ok(item.clone()),
            (None, Some(dtype)) => {
                Ok(Tensor::splat(TensorType::new(dtype, self.item_shape(shape)?), 0).into())
            }
            (None, None) => Ok(Datum::other(Items::default())),
        }
    }

    fn item(&self, index: usize) -> Option<&Datum> {
        self.places.get(&index).map(|item| &**item)
    }

    /// The items that were set, with their places.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &Datum)> {
        self.places.into_iter().map(|(&index, item)| (index, &**item))
    }

    fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        self.iter().filter_map(|(_, item)| item.tensor().ok())
    }

    /// The elements of all items, and a row for each item with its shape, filled up with -1. An item
    /// that is unset, is a list, or has another type than the first has -2 there, and no elements.
    pub fn flattened(&self, call: &Call) -> Result<[Tensor; 2]> {
        let dtype = self.tensors().next().map_or(DType::F32, Tensor::dtype);
        let tensor = |index| self.item(index)?.tensor().ok().filter(|item| item.dtype() == dtype);
        let items: Vec<_> = (0..self.length).map(tensor).collect();
        let count = items.iter().flatten().map(|item| item.count()).fold(0, usize::saturating_add);
        let mut elements = Filling::new(call, dtype, [count])?;
        items.iter().flatten().try_for_each(|item| elements.push_all(item))?;
        let rank = items.iter().flatten().map(|item| item.shape().len()).fold(1, usize::max);
        let size = |item: &Tensor, axis: usize| item.shape().get(axis).map_or(-1, |&n| n as i64);
        let row = |&item: &Option<_>| (0..rank).map(move |axis| item.map_or(-2, |i| size(i, axis)));
        let shapes = numbers(DType::I64, [self.length, rank], items.iter().flat_map(row))?;
        Ok([elements.finish()?, shapes])
    }

    /// From what an op says, what the list was made with, or else its first item.
    fn item_shape(&self, stated: &Tensor) -> Result<Vec<usize>> {
        let merged = match (partial_shape(stated), self.shape.clone()) {
            (Some(first), Some(second)) => {
                Some(first.into_iter().zip(second).map(|(a, b)| a.or(b)).collect())
            }
            (first, second) => first.or(second),
        };
        let complete = merged.and_then(|sizes: Dimensions| sizes.into_iter().collect());
        let of_item = || self.tensors().next().map(|item| item.shape().to_vec());
        complete.or_else(of_item).ok_or(Error::invalid("the shape of an unset item is unknown"))
    }

    pub fn stack(
        &self,
        call: &Call,
        indices: &[i64],
        dtype: DType,
        shape: &Tensor,
    ) -> Result<Tensor> {
        let items = indices.iter().map(|&index| Ok(self.item(position(index, self.length)?)));
        let items = items.collect::<Result<Vec<_>>>()?;
        let shape = match items.iter().copied().flatten().next() {
            Some(first) => first.tensor()?.shape().to_vec(),
            None => self.item_shape(shape)?,
        };
        let zeros = Tensor::splat(TensorType::new(dtype, &shape[..]), 0);
        let mut stacked = Filling::new(call, dtype, [&[indices.len()], &shape[..]].concat())?;
        for item in items {
            let item = item.map_or(Ok(&zeros), Datum::tensor)?;
            ensure!(item.ty() == zeros.ty(), "cannot stack {} and {}", zeros.ty(), item.ty());
            stacked.push_all(item)?;
        }
        stacked.finish()
    }

    /// The items joined along their first axis, and the size of each along it. `lengths` may have
    /// the sizes of unset items.
    pub fn concatenate(
        &self,
        call: &Call,
        dtype: DType,
        shape: &Tensor,
        lengths: &[usize],
    ) -> Result<[Tensor; 2]> {
        let stated = partial_shape(shape).or(self.shape.clone()).unwrap_or_default();
        let row: Option<Vec<_>> = match self.tensors().next() {
            Some(first) => Some(rows_of(first)?.1.to_vec()),
            None => stated.iter().skip(1).copied().collect(),
        };
        let unknown = || Error::invalid("the shape of an unset item is unknown");
        let row = row.ok_or_else(unknown)?;
        let (mut parts, mut sizes) = (Vec::new(), Vec::new());
        for index in 0..self.length {
            let item = match self.item(index) {
                Some(item) => item.tensor()?.clone(),
                None => {
                    let rows = stated.first().copied().flatten().or(lengths.get(index).copied());
                    let shape = [&[rows.ok_or_else(unknown)?], &row[..]].concat();
                    Tensor::splat(TensorType::new(dtype, shape), 0)
                }
            };
            let (rows, rest) = rows_of(&item)?;
            ensure!(rest == row, "cannot join {} to rows of shape {row:?}", item.ty());
            sizes.push(rows);
            parts.push(item);
        }
        let rows = sizes.iter().copied().fold(0, usize::saturating_add);
        let mut joined = Filling::new(call, dtype, [&[rows], &row[..]].concat())?;
        parts.iter().try_for_each(|item| joined.push_all(item))?;
        Ok([joined.finish()?, vector(DType::I64, &sizes)?])
    }

    pub fn len(&self) -> usize {
        self.length
    }
}

pub(crate) fn added(first: &Datum, second: &Datum) -> Result<Datum> {
    let (Some(first), Some(second)) = (first.downcast::<Items>(), second.downcast::<Items>())
    else {
        let (first, second) = (first.tensor()?, second.tensor()?);
        ensure!(first.ty() == second.ty(), "cannot add {} and {}", first.ty(), second.ty());
        if let (Some(a), Some(b)) = (first.values::<f32>(), second.values::<f32>()) {
            let sums = a.iter().zip(&*b).map(|(a, b)| a + b).collect();
            return Ok(Tensor::from_vec(first.shape(), sums).into());
        }
        let sums = first.scalars().zip(second.scalars()).map(|(a, b)| sum(a, b));
        return Ok(numbers(first.dtype(), first.shape(), sums)?.into());
    };
    ensure!(first.len() == second.len(), "cannot add lists of different lengths");
    let (more, fewer) =
        if first.places.len() < second.places.len() { (second, first) } else { (first, second) };
    let mut sums = more.clone();
    for (index, item) in fewer.iter() {
        let sum = more.item(index).map_or(Ok(item.clone()), |old| added(old, item))?;
        sums.places.insert_cow(index, Arc::new(sum));
    }
    Ok(Datum::other(sums))
}

pub(crate) fn zeroed(datum: &Datum) -> Result<Datum> {
    let Some(items) = datum.downcast::<Items>() else {
        return Ok(Tensor::splat(datum.tensor()?.ty().clone(), 0).into());
    };
    let places = items.iter().map(|(index, item)| Ok((index, Arc::new(zeroed(item)?))));
    Ok(Datum::other(Items { places: places.collect::<Result<_>>()?, ..items.clone() }))
}
