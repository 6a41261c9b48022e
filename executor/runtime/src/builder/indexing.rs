//! Reading and writing at computed indices, and sorting.

use opscope_ir::{DType, TensorType};

use super::Builder;
use crate::ops::{ArgSort, Gather, Indexing, Op, OutOfRange, Resample, Scatter, Taps};
use crate::{Reducer, Result, ValueId, ensure};

impl Builder {
    /// See [`Gather`]. The index tensors, one for each indexed axis, broadcast together.
    pub fn gather(
        &mut self,
        operand: ValueId,
        indices: &[ValueId],
        indexing: Indexing,
    ) -> Result<ValueId> {
        let inputs = [vec![operand], self.indices(indices)?].concat();
        self.compute(Op::Gather(Gather(self.fitted(indexing, &inputs[1..]))), &inputs)
    }

    /// See [`Scatter`]. The index tensors, one for each indexed axis, broadcast together.
    pub fn scatter(
        &mut self,
        [operand, updates]: [ValueId; 2],
        indices: &[ValueId],
        indexing: Indexing,
        combine: Option<Reducer>,
    ) -> Result<ValueId> {
        let inputs = [vec![operand, updates], self.indices(indices)?].concat();
        let indexing = self.fitted(indexing, &inputs[2..]);
        self.compute(Op::Scatter(Scatter { indexing, combine }), &inputs)
    }

    /// NumPy's `take`: the axes of `indices` stand in the place of `axis`.
    pub fn take(
        &mut self,
        operand: ValueId,
        indices: ValueId,
        axis: usize,
        out_of_range: OutOfRange,
    ) -> Result<ValueId> {
        let (rank, index_rank) = (self.rank(operand), self.rank(indices));
        let (shape, places) = (self.shape(operand), self.shape(indices));
        if (1..rank).contains(&axis) && self.ty(indices).count() > 1 {
            // With the leading axes indexed too, each slice is one run, and the result row-major.
            let positions = TensorType::new(DType::I32, [&shape[..axis], &places].concat());
            let axes: Vec<_> = (0..axis).filter(|&other| shape[other] != 1).chain([axis]).collect();
            let along = |&other: &usize| match other == axis {
                true => self.broadcast(indices, &positions.shape),
                false => self.iota(positions.clone(), other),
            };
            let all = axes.iter().map(along).collect::<Result<Vec<_>>>()?;
            let slices =
                self.gather(operand, &all, Indexing::elements(&shape, axes, out_of_range))?;
            return self.reshape(slices, &[&positions.shape, &shape[axis + 1..]].concat());
        }
        let indexing = Indexing::elements(&shape, vec![axis], out_of_range);
        let slices = self.gather(operand, &[indices], indexing)?;
        let slices = self.squeeze(slices, &[index_rank + axis])?;
        let before = index_rank..index_rank + axis;
        let order = before.chain(0..index_rank).chain(index_rank + axis..index_rank + rank - 1);
        self.permute(slices, &order.collect::<Vec<_>>())
    }

    /// NumPy's `take_along_axis`, with indices clamped.
    pub fn take_along(
        &mut self,
        operand: ValueId,
        indices: ValueId,
        axis: usize,
    ) -> Result<ValueId> {
        let ty = TensorType::new(DType::I64, self.shape(indices));
        let positions: Result<Vec<_>> = (0..ty.rank())
            .map(|other| if other == axis { Ok(indices) } else { self.iota(ty.clone(), other) })
            .collect();
        let all = (0..ty.rank()).collect();
        let indexing = Indexing::elements(&self.shape(operand), all, OutOfRange::Clamp);
        let taken = self.gather(operand, &positions?, indexing)?;
        self.reshape(taken, &ty.shape)
    }

    /// Gives `axis` of an `f32` tensor one element for each of `taps`; see [`Resample`].
    pub fn resample(&mut self, operand: ValueId, axis: usize, taps: Vec<Taps>) -> Result<ValueId> {
        self.compute(Op::Resample(Resample { axis, taps: taps.into() }), &[operand])
    }

    /// The `i32` indices that sort `keys` along `axis`; see [`ArgSort`].
    pub fn argsort(&mut self, sort: ArgSort, keys: &[ValueId], axis: usize) -> Result<ValueId> {
        let last = keys.first().map_or(0, |&key| self.rank(key).saturating_sub(1));
        let keys: Result<Vec<_>> =
            keys.iter().map(|&key| self.move_axis(key, axis, last)).collect();
        let indices = self.compute(Op::ArgSort(sort), &keys?)?;
        self.move_axis(indices, last, axis)
    }

    /// An empty axis has no place to clamp an index to, which is no fault if there is no index.
    fn fitted(&self, indexing: Indexing, indices: &[ValueId]) -> Indexing {
        match indices.first().is_some_and(|&first| self.ty(first).count() == 0) {
            true => Indexing { out_of_range: OutOfRange::Skip, ..indexing },
            false => indexing,
        }
    }

    /// The same indices in one shape, as `i32` or `i64`.
    fn indices(&mut self, indices: &[ValueId]) -> Result<Vec<ValueId>> {
        let mut converted = Vec::new();
        for &index in indices {
            let dtype = self.dtype(index);
            ensure!(dtype.is_integer(), "indices must be integers, not {dtype}");
            let index = match dtype {
                DType::U64 => self.with_number(crate::Binary::Minimum, index, i64::MAX)?,
                _ => index,
            };
            let wide = if dtype == DType::I32 { DType::I32 } else { DType::I64 };
            converted.push(self.convert(index, wide)?);
        }
        self.broadcast_together(&converted)
    }
}
