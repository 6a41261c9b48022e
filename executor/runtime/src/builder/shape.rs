//! Views, and the ops that rearrange elements.

use opscope_ir::DType;

use super::Builder;
use crate::ops::{Concatenate, Op, Pad, Padding, Reverse, SliceAxis, View};
use crate::{Result, ValueId, ensure};

/// The shape that NumPy's rules give two shapes together.
pub fn broadcast_shape(first: &[usize], second: &[usize]) -> Result<Vec<usize>> {
    let (long, short) = if first.len() >= second.len() { (first, second) } else { (second, first) };
    let mut shape = long.to_vec();
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        ensure!(
            *size == other || *size == 1 || other == 1,
            "the shapes {first:?} and {second:?} do not broadcast"
        );
        *size = if *size == 1 { other } else { *size };
    }
    Ok(shape)
}

impl Builder {
    pub fn reshape(&mut self, operand: ValueId, shape: &[usize]) -> Result<ValueId> {
        self.view(View::Reshape(shape.to_vec()), operand)
    }

    /// Inserts an axis of size one.
    pub fn expand(&mut self, operand: ValueId, axis: usize) -> Result<ValueId> {
        let mut shape = self.shape(operand);
        ensure!(axis <= shape.len(), "{} has no place for an axis {axis}", self.ty(operand));
        shape.insert(axis, 1);
        self.reshape(operand, &shape)
    }

    /// Removes axes of size one.
    pub fn squeeze(&mut self, operand: ValueId, axes: &[usize]) -> Result<ValueId> {
        let sizes = self.shape(operand).into_iter().enumerate();
        let kept: Vec<_> = sizes.filter(|(axis, _)| !axes.contains(axis)).map(|(_, n)| n).collect();
        self.reshape(operand, &kept)
    }

    /// Axis `i` of the operand becomes axis `axes[i]` of `shape`.
    pub fn broadcast_axes(
        &mut self,
        operand: ValueId,
        shape: &[usize],
        axes: &[usize],
    ) -> Result<ValueId> {
        self.view(View::Broadcast { shape: shape.to_vec(), axes: axes.to_vec() }, operand)
    }

    /// Broadcasts as NumPy does, with the last axes aligned.
    pub fn broadcast(&mut self, operand: ValueId, shape: &[usize]) -> Result<ValueId> {
        let axes: Vec<_> = (shape.len().saturating_sub(self.rank(operand))..shape.len()).collect();
        self.broadcast_axes(operand, shape, &axes)
    }

    pub fn broadcast_together(&mut self, operands: &[ValueId]) -> Result<Vec<ValueId>> {
        let mut shapes = operands.iter().map(|&operand| &self.graph.ty(operand).shape);
        let shape = shapes.try_fold(Vec::new(), |all, shape| broadcast_shape(&all, shape))?;
        operands.iter().map(|&operand| self.broadcast(operand, &shape)).collect()
    }

    /// Axis `i` of the result is axis `axes[i]` of the operand.
    pub fn permute(&mut self, operand: ValueId, axes: &[usize]) -> Result<ValueId> {
        self.view(View::Permute(axes.to_vec()), operand)
    }

    /// Undoes [`Builder::permute`] with the same axes.
    pub fn unpermute(&mut self, operand: ValueId, axes: &[usize]) -> Result<ValueId> {
        let position = |axis| axes.iter().position(|&other| other == axis).unwrap_or(usize::MAX);
        self.permute(operand, &(0..axes.len()).map(position).collect::<Vec<_>>())
    }

    pub fn move_axis(&mut self, operand: ValueId, from: usize, to: usize) -> Result<ValueId> {
        let rank = self.rank(operand);
        ensure!(from.max(to) < rank, "{} has no axis {}", self.ty(operand), from.max(to));
        let mut axes: Vec<_> = (0..rank).filter(|&axis| axis != from).collect();
        axes.insert(to, from);
        self.permute(operand, &axes)
    }

    pub fn slice(&mut self, operand: ValueId, axes: &[SliceAxis]) -> Result<ValueId> {
        self.view(View::Slice(axes.to_vec()), operand)
    }

    /// `size` elements along one axis, from `start` on.
    pub fn narrow(
        &mut self,
        operand: ValueId,
        axis: usize,
        start: usize,
        size: usize,
    ) -> Result<ValueId> {
        let mut axes: Vec<_> = self.shape(operand).iter().map(|&n| SliceAxis::new(0, n)).collect();
        ensure!(axis < axes.len(), "{} has no axis {axis}", self.ty(operand));
        axes[axis] = SliceAxis::new(start, size);
        self.slice(operand, &axes)
    }

    /// The part at one index of an axis, without that axis.
    pub fn pick(&mut self, operand: ValueId, axis: usize, index: usize) -> Result<ValueId> {
        let part = self.narrow(operand, axis, index, 1)?;
        self.squeeze(part, &[axis])
    }

    /// Reinterprets the stored bytes; see [`View::Bitcast`].
    pub fn bitcast(&mut self, operand: ValueId, dtype: DType) -> Result<ValueId> {
        // A fresh buffer is aligned for every type.
        let widens = dtype.size() > self.dtype(operand).size();
        let operand = if widens { self.reverse_axes(operand, Vec::new())? } else { operand };
        self.view(View::Bitcast(dtype), operand)
    }

    /// The same elements in row-major memory.
    pub fn copy(&mut self, operand: ValueId) -> ValueId {
        self.push_one(Op::Copy, vec![operand], self.ty(operand).into())
    }

    pub fn reverse(&mut self, operand: ValueId, axes: &[usize]) -> Result<ValueId> {
        let shape = self.shape(operand);
        if axes.iter().all(|&axis| shape.get(axis) == Some(&1)) {
            return Ok(operand);
        }
        self.reverse_axes(operand, axes.to_vec())
    }

    fn reverse_axes(&mut self, operand: ValueId, axes: Vec<usize>) -> Result<ValueId> {
        self.compute(Op::Reverse(Reverse { axes }), &[operand])
    }

    pub fn concatenate(&mut self, operands: &[ValueId], axis: usize) -> Result<ValueId> {
        self.compute(Op::Concatenate(Concatenate { axis }), operands)
    }

    /// Joins tensors of one shape along a new axis.
    pub fn stack(&mut self, operands: &[ValueId], axis: usize) -> Result<ValueId> {
        let parts: Result<Vec<_>> = operands.iter().map(|&part| self.expand(part, axis)).collect();
        self.concatenate(&parts?, axis)
    }

    /// Surrounds and spaces the elements with `fill`, a scalar.
    pub fn pad(&mut self, operand: ValueId, fill: ValueId, axes: &[Padding]) -> Result<ValueId> {
        if axes.len() == self.rank(operand) && axes.iter().all(|axis| *axis == Padding::default()) {
            return Ok(operand);
        }
        self.compute(Op::Pad(Pad { axes: axes.to_vec() }), &[operand, fill])
    }

    fn view(&mut self, view: View, operand: ValueId) -> Result<ValueId> {
        self.require_tensors(&[operand])?;
        self.require_room()?;
        let ty = view.infer(self.graph.ty(operand))?;
        let keeps_order = match &view {
            View::Permute(axes) | View::Broadcast { axes, .. } => axes.is_sorted(),
            View::Reshape(_) | View::Slice(_) | View::Bitcast(_) => true,
        };
        if keeps_order && ty == *self.graph.ty(operand) {
            return Ok(operand);
        }
        Ok(self.push_one(Op::View(view), vec![operand], ty.into()))
    }
}
