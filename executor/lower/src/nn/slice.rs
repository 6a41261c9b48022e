//! Slices as NumPy has them, and writes to them.

use opscope_ir::{DType, TensorType};
use opscope_runtime::ops::{Indexing, OutOfRange, Padding, SliceAxis};
use opscope_runtime::{Builder, Error, Result, ValueId, ensure};

use super::positions;
use crate::algebra::formula;

/// One element of a vector of indices.
#[derive(Clone, Copy)]
pub(crate) enum Index {
    Known(i64),
    Computed(ValueId),
}

impl Index {
    pub fn known(self, operand: usize) -> Result<i64> {
        match self {
            Index::Known(number) => Ok(number),
            Index::Computed(_) => Err(Error::NotConstant(operand)),
        }
    }

    pub fn value(self, b: &mut Builder) -> ValueId {
        match self {
            Index::Known(number) => b.scalar(DType::I64, number),
            Index::Computed(value) => value,
        }
    }
}

pub(crate) fn box_at(
    b: &mut Builder,
    x: ValueId,
    starts: &[Index],
    sizes: Vec<usize>,
    out_of_range: OutOfRange,
) -> Result<ValueId> {
    let starts: Vec<_> = starts.iter().map(|start| start.value(b)).collect();
    b.gather(x, &starts, Indexing { axes: (0..starts.len()).collect(), sizes, out_of_range })
}

/// A begin, an end and a step for each entry of a subscript.
pub(crate) struct Subscript {
    pub begins: Vec<Index>,
    pub ends: Vec<Index>,
    pub steps: Vec<i64>,
    pub masks: Masks,
}

/// Each has a bit for each entry of a subscript.
#[derive(Clone, Copy, Default)]
pub(crate) struct Masks {
    /// The begin is left out.
    pub begin: i64,
    /// The end is left out.
    pub end: i64,
    pub ellipsis: i64,
    pub new_axis: i64,
    /// The entry is one index, and its axis is removed.
    pub shrink: i64,
    /// The end counts from the begin, once that lies within the axis.
    pub offset: i64,
}

/// What a NumPy subscript takes from a tensor.
#[derive(Default)]
pub(crate) struct Selection {
    /// One for each axis of the tensor, in ascending order. A computed index has the whole axis.
    axes: Vec<SliceAxis>,
    reversed: Vec<usize>,
    /// The axes of which one element is taken, at an index that is not known yet.
    computed: Vec<(usize, ValueId)>,
    /// With new axes added, and indexed ones removed.
    shape: Vec<usize>,
}

impl Selection {
    pub fn of(b: &mut Builder, subscript: &Subscript, shape: &[usize]) -> Result<Selection> {
        let Subscript { begins, ends, steps, masks } = subscript;
        let count = steps.len();
        ensure!(
            [begins.len(), ends.len()] == [count; 2],
            "begin, end and strides differ in length"
        );
        let has = |mask: i64, entry: usize| entry < 64 && mask >> entry & 1 == 1;
        let takes_an_axis =
            |&entry: &usize| !has(masks.ellipsis, entry) && !has(masks.new_axis, entry);
        let too_many =
            || Error::invalid(format!("has more indices than the shape {shape:?} has axes"));
        let unnamed = shape
            .len()
            .checked_sub((0..count).filter(takes_an_axis).count())
            .ok_or_else(too_many)?;
        ensure!(
            (0..count).filter(|&entry| has(masks.ellipsis, entry)).count() <= 1,
            "has two ellipses"
        );

        let mut selection = Selection::default();
        for entry in 0..count {
            let rest = &shape[selection.axes.len()..];
            if has(masks.ellipsis, entry) {
                selection.whole(&rest[..unnamed]);
            } else if has(masks.new_axis, entry) {
                selection.shape.push(1);
            } else if has(masks.shrink, entry) {
                selection.element(b, rest[0], begins[entry])?;
            } else {
                let begin =
                    (!has(masks.begin, entry)).then(|| begins[entry].known(1)).transpose()?;
                let end = (!has(masks.end, entry)).then(|| ends[entry].known(2)).transpose()?;
                selection.range(rest[0], [begin, end], steps[entry], has(masks.offset, entry))?;
            }
        }
        selection.whole(&shape[selection.axes.len()..]);
        Ok(selection)
    }

    fn whole(&mut self, lengths: &[usize]) {
        self.axes.extend(lengths.iter().map(|&length| SliceAxis::new(0, length)));
        self.shape.extend(lengths);
    }

    fn element(&mut self, b: &mut Builder, length: usize, index: Index) -> Result<()> {
        match index {
            Index::Known(index) => {
                let (index, length) = (i128::from(index), length as i128);
                ensure!(
                    (-length..length).contains(&index),
                    "index {index} is out of range for size {length}"
                );
                self.axes.push(SliceAxis::new(index.rem_euclid(length) as usize, 1));
            }
            Index::Computed(index) => {
                let index = formula(b, [index], |[i]| i.below(0.0).select(i + length as f64, i))?;
                self.computed.push((self.axes.len(), index));
                self.axes.push(SliceAxis::new(0, length));
            }
        }
        Ok(())
    }

    fn range(
        &mut self,
        length: usize,
        [begin, end]: [Option<i64>; 2],
        step: i64,
        is_offset: bool,
    ) -> Result<()> {
        ensure!(step != 0, "a stride cannot be zero");
        let (length, step) = (length as i128, i128::from(step));
        let (first, past) = if step > 0 { (0, length) } else { (length - 1, -1) };
        let clamped = |index: i64| {
            (i128::from(index) + if index < 0 { length } else { 0 })
                .clamp(first.min(past), first.max(past))
        };
        let begin = begin.map_or(first, clamped);
        let end = end.map_or(past, |end| {
            clamped(end.saturating_add(if is_offset { begin as i64 } else { 0 }))
        });
        let size = (((end - begin) * step.signum()).max(0) + step.abs() - 1) / step.abs();
        let lowest = if size == 0 { 0 } else { begin.min(begin + (size - 1) * step) };
        if step < 0 && size > 1 {
            self.reversed.push(self.axes.len());
        }
        let step = if size > 1 { step.unsigned_abs() as usize } else { 1 };
        self.axes.push(SliceAxis { start: lowest as usize, size: size as usize, step });
        self.shape.push(size as usize);
        Ok(())
    }

    /// The shape of the selected elements, with the axes of the tensor.
    fn sizes(&self) -> Vec<usize> {
        let mut sizes: Vec<_> = self.axes.iter().map(|axis| axis.size).collect();
        self.computed.iter().for_each(|&(axis, _)| sizes[axis] = 1);
        sizes
    }

    pub fn read(&self, b: &mut Builder, x: ValueId) -> Result<ValueId> {
        let mut part = b.slice(x, &self.axes)?;
        if !self.computed.is_empty() {
            let (axes, indices): (Vec<_>, Vec<_>) = self.computed.iter().copied().unzip();
            part = b.gather(
                part,
                &indices,
                Indexing { axes, sizes: self.sizes(), out_of_range: OutOfRange::Fail },
            )?;
        }
        let part = b.reverse(part, &self.reversed)?;
        b.reshape(part, &self.shape)
    }

    /// A tensor of `shape` with `values` in the selected places, and zeros elsewhere.
    pub fn among_zeros(
        &self,
        b: &mut Builder,
        values: ValueId,
        shape: Vec<usize>,
    ) -> Result<ValueId> {
        if !self.computed.is_empty() {
            let zeros = b.splat(TensorType::new(b.dtype(values), shape), 0);
            return self.write(b, zeros, values);
        }
        let around = |(&SliceAxis { start, size, step }, &length): (&SliceAxis, &usize)| {
            let end = start + (size * step).saturating_sub(step - 1);
            Padding { before: start as i64, after: (length - end) as i64, interior: step - 1 }
        };
        let (values, zero) = (self.in_place(b, values)?, b.like(values, 0));
        b.pad(values, zero, &self.axes.iter().zip(&shape).map(around).collect::<Vec<_>>())
    }

    /// Gives values of the selection's shape the axes and the order of the tensor.
    fn in_place(&self, b: &mut Builder, values: ValueId) -> Result<ValueId> {
        let values = b.broadcast(values, &self.shape)?;
        let values = b.reshape(values, &self.sizes())?;
        b.reverse(values, &self.reversed)
    }

    /// Scatters one box for each combination of positions along the axes that have a stride.
    pub fn write(&self, b: &mut Builder, x: ValueId, values: ValueId) -> Result<ValueId> {
        let (values, mut sizes) = (self.in_place(b, values)?, self.sizes());
        let (strided, solid): (Vec<_>, Vec<_>) =
            (0..sizes.len()).partition(|&axis| self.axes[axis].step > 1);
        let boxes: Vec<_> =
            strided.iter().map(|&axis| std::mem::replace(&mut sizes[axis], 1)).collect();
        let mut starts: Vec<_> =
            self.axes.iter().map(|axis| b.scalar(DType::I64, axis.start as u64)).collect();
        self.computed.iter().for_each(|&(axis, index)| starts[axis] = index);
        for (place, &axis) in strided.iter().enumerate() {
            let (index, step) =
                (positions(b, DType::I64, &boxes, place)?, self.axes[axis].step as f64);
            starts[axis] =
                formula(b, [index, starts[axis]], |[index, start]| index * step + start)?;
        }
        let values = b.permute(values, &[strided, solid].concat())?;
        let values = b.reshape(values, &[&boxes[..], &sizes].concat())?;
        let indexing =
            Indexing { axes: (0..sizes.len()).collect(), sizes, out_of_range: OutOfRange::Fail };
        b.scatter([x, values], &starts, indexing, None)
    }
}
