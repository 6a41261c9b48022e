//! Reading and writing slices at positions that tensors give.

use opscope_ir::{DType, TensorType, element_count};
use opscope_runtime::ops::{Indexing, OutOfRange};
use opscope_runtime::{Builder, Reducer, Result, ValueId, ensure};

use super::body::{Body, region, when_sized};
use super::{
    DimensionNumbers, as_values, common_shape, constant_sizes, control, each, length, other_axes,
};
use crate::lowerer::Lowerer;
use crate::nn::mark_slow;
use crate::source::{Source, axis_of};
use crate::table::Family;
use crate::table::Rule::{General, One};
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("dynamic_gather", One(dynamic_gather)),
    ("dynamic_slice", One(dynamic_slice)),
    ("dynamic_update_slice", One(dynamic_update_slice)),
    ("gather", One(|b, op| gather(b, op, op.sizes("slice_sizes")?))),
    ("scatter", General(|lowerer, op| when_sized(lowerer, op, scatter))),
    ("torch_index_select", One(torch_index_select)),
];

/// One slice, moved to lie inside `operand`. An axis that it spans needs no index.
fn one_slice(
    b: &Builder,
    operand: ValueId,
    starts: &[ValueId],
    sizes: Vec<usize>,
) -> Result<(Vec<ValueId>, Indexing)> {
    let ty = b.ty(operand);
    ensure!(
        [starts.len(), sizes.len()] == [ty.rank(); 2]
            && starts.iter().all(|&start| b.rank(start) == 0),
        "a slice of {ty} needs one size and one scalar index for each axis"
    );
    let axes: Vec<_> = (0..ty.rank()).filter(|&axis| sizes[axis] != ty.shape[axis]).collect();
    let indices = axes.iter().map(|&axis| starts[axis]).collect();
    Ok((indices, Indexing { axes, sizes, out_of_range: OutOfRange::Clamp }))
}

pub(super) fn slice_from(
    b: &mut Builder,
    operand: ValueId,
    starts: &[ValueId],
    sizes: Vec<usize>,
) -> Result<ValueId> {
    let (indices, indexing) = one_slice(b, operand, starts, sizes)?;
    if indices.is_empty() { Ok(operand) } else { b.gather(operand, &indices, indexing) }
}

/// The part at a scalar `index` of an axis, without that axis.
pub(super) fn slice_at(
    b: &mut Builder,
    operand: ValueId,
    axis: usize,
    index: ValueId,
) -> Result<ValueId> {
    b.take(operand, index, axis, OutOfRange::Clamp)
}

/// Replaces the part that [`slice_at`] reads.
pub(super) fn with_slice_at(
    b: &mut Builder,
    [operand, part]: [ValueId; 2],
    axis: usize,
    index: ValueId,
) -> Result<ValueId> {
    let indexing = Indexing::elements(&b.shape(operand), vec![axis], OutOfRange::Clamp);
    let part = b.expand(part, axis)?;
    b.scatter([operand, part], &[index], indexing, None)
}

fn dynamic_slice(b: &mut Builder, op: &Source) -> Result<ValueId> {
    slice_from(b, op.input(0)?, &op.tensors()?[1..], op.sizes("slice_sizes")?)
}

fn dynamic_update_slice(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (operand, update) = (op.input(0)?, op.input(1)?);
    let (indices, indexing) = one_slice(b, operand, &op.tensors()?[2..], b.shape(update))?;
    if indices.is_empty() {
        Ok(update)
    } else {
        b.scatter([operand, update], &indices, indexing, None)
    }
}

/// What the dimension numbers of `gather` and `scatter` say, which differ only in their names.
struct Addressing {
    /// Axes of the slices' tensor that run within a slice.
    window_axes: Vec<usize>,
    /// Axes of the operand along which a slice is one element, and which the slices' tensor lacks.
    dropped_axes: Vec<usize>,
    indexed_axes: Vec<usize>,
    /// One for each indexed axis, all of the shape `positions`.
    indices: Vec<ValueId>,
    positions: Vec<usize>,
}

const GATHER_FIELDS: [&str; 5] = [
    "offset_dims",
    "collapsed_slice_dims",
    "operand_batching_dims",
    "start_indices_batching_dims",
    "start_index_map",
];
const SCATTER_FIELDS: [&str; 5] = [
    "update_window_dims",
    "inserted_window_dims",
    "input_batching_dims",
    "scatter_indices_batching_dims",
    "scatter_dims_to_operand_dims",
];

impl Addressing {
    fn of(
        b: &mut Builder,
        numbers: DimensionNumbers,
        fields: [&str; 5],
        starts: ValueId,
    ) -> Result<Addressing> {
        let [window_axes, collapsed, batch_axes, index_batch_axes, mapped] =
            fields.map(|name| numbers.axes(name));
        let (batch_axes, index_batch_axes, mapped) = (batch_axes?, index_batch_axes?, mapped?);
        let vector_axis = numbers.axis("index_vector_dim")?;
        let starts =
            if vector_axis == b.rank(starts) { b.expand(starts, vector_axis)? } else { starts };
        ensure!(
            length(b, starts, vector_axis)? == mapped.len()
                && batch_axes.len() == index_batch_axes.len(),
            "the indices {} do not fit the dimension numbers",
            b.ty(starts)
        );
        let mut positions = b.shape(starts);
        positions.remove(vector_axis);
        let mut indices = (0..mapped.len())
            .map(|i| b.pick(starts, vector_axis, i))
            .collect::<Result<Vec<_>>>()?;
        for axis in index_batch_axes {
            let ty = TensorType::new(DType::I64, positions.clone());
            indices.push(b.iota(ty, axis - usize::from(axis > vector_axis))?);
        }
        Ok(Addressing {
            window_axes: window_axes?,
            dropped_axes: [&collapsed?[..], &batch_axes].concat(),
            indexed_axes: [mapped, batch_axes].concat(),
            indices,
            positions,
        })
    }

    /// The axes of the slices' tensor, with those of the positions first.
    fn order(&self) -> Result<Vec<usize>> {
        let rank = self.positions.len() + self.window_axes.len();
        Ok([&other_axes(rank, &self.window_axes)?[..], &self.window_axes].concat())
    }

    /// Positions come from the indices, so if there are none, the operands get an axis to index.
    fn index(
        &mut self,
        b: &mut Builder,
        operands: &mut [ValueId],
        mut sizes: Vec<usize>,
        out_of_range: OutOfRange,
    ) -> Result<Indexing> {
        if self.indices.is_empty() {
            self.indices.push(b.splat(TensorType::new(DType::I32, self.positions.clone()), 0));
            self.indexed_axes.push(sizes.len());
            for operand in operands {
                *operand = b.expand(*operand, sizes.len())?;
            }
            sizes.push(1);
        }
        Ok(Indexing { axes: self.indexed_axes.clone(), sizes, out_of_range })
    }
}

fn dynamic_gather(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let sizes = constant_sizes(b, op, 2)?;
    gather(b, op, sizes)
}

fn gather(b: &mut Builder, op: &Source, sizes: Vec<usize>) -> Result<ValueId> {
    let numbers = DimensionNumbers::of(op, "dimension_numbers")?;
    let mut addressing = Addressing::of(b, numbers, GATHER_FIELDS, op.input(1)?)?;
    let window =
        other_axes(sizes.len(), &addressing.dropped_axes)?.into_iter().map(|axis| sizes[axis]);
    let shape: Vec<_> = addressing.positions.iter().copied().chain(window).collect();
    let mut operand = [op.input(0)?];
    let slices = if shape.contains(&0) || sizes.contains(&0) {
        b.splat(TensorType::new(b.dtype(operand[0]), shape), 0)
    } else {
        let indexing = addressing.index(b, &mut operand, sizes, OutOfRange::Clamp)?;
        let slices = b.gather(operand[0], &addressing.indices, indexing)?;
        b.reshape(slices, &shape)?
    };
    b.unpermute(slices, &addressing.order()?)
}

fn scatter<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let operands = op.tensors()?;
    let count = operands.len() / 2;
    ensure!(operands.len() % 2 == 1, "takes inputs, indices, and as many updates as inputs");
    let block = region(lowerer, op, 0)?;
    let (body, b) = (Body::combining(lowerer, block, count)?, &mut lowerer.b);
    let mut inputs = body.promote(b, &operands[..count])?;
    let updates = body.promote(b, &operands[count + 1..])?;
    let (shape, update_shape) = (common_shape(b, &inputs)?, common_shape(b, &updates)?);

    let numbers = DimensionNumbers::of(op, "scatter_dimension_numbers")?;
    let mut addressing = Addressing::of(b, numbers, SCATTER_FIELDS, operands[count])?;
    let (order, spanned) =
        (addressing.order()?, other_axes(shape.len(), &addressing.dropped_axes)?);
    ensure!(
        (order.len(), spanned.len()) == (update_shape.len(), addressing.window_axes.len()),
        "updates of the shape {update_shape:?} do not fit the dimension numbers"
    );
    if shape.contains(&0) || update_shape.contains(&0) {
        return Ok(as_values(inputs));
    }
    let mut sizes = vec![1; shape.len()];
    for (&axis, &window_axis) in spanned.iter().zip(&addressing.window_axes) {
        sizes[axis] = update_shape[window_axis];
    }
    let indexing = addressing.index(b, &mut inputs, sizes, OutOfRange::Skip)?;
    let updates = each(&updates, |update| {
        let ordered = b.permute(update, &order)?;
        b.reshape(ordered, &[&addressing.positions[..], &indexing.sizes].concat())
    })?;
    let is_unique = op.flag("unique_indices");
    let results = Scatter { inputs, updates, indices: addressing.indices, indexing, is_unique }
        .by(lowerer, &body)?;
    each(&results, |result| lowerer.b.reshape(result, &shape)).map(as_values)
}

/// The operands of a core scatter, for several tensors at once.
pub(super) struct Scatter {
    pub inputs: Vec<ValueId>,
    pub updates: Vec<ValueId>,
    pub indices: Vec<ValueId>,
    pub indexing: Indexing,
    /// No two slices overlap.
    pub is_unique: bool,
}

impl Scatter {
    pub fn by<'m>(self, lowerer: &mut Lowerer<'m>, body: &Body<'m>) -> Result<Vec<ValueId>> {
        let b = &mut lowerer.b;
        if body.replaces() {
            return self.put(b, &self.updates, |_| None);
        }
        if let Some(reducers) = body.reducers() {
            return self.put(b, &self.updates, |index| Some(reducers[index]));
        }
        let count = element_count(&common_shape(b, &self.indices)?);
        if self.is_unique || count == 1 {
            return self.at_once(lowerer, body);
        }
        mark_slow(b);
        let slices = [&[count], &self.indexing.sizes[..]].concat();
        let updates = each(&self.updates, |update| b.reshape(update, &slices))?;
        let indices = each(&self.indices, |index| b.reshape(index, &[count]))?;
        control::count_to(lowerer, count, self.inputs, &mut |lowerer, position, inputs| {
            let mut present =
                |all| each(all, |tensor| slice_at(&mut lowerer.b, tensor, 0, position));
            let (updates, indices, indexing) =
                (present(&updates)?, present(&indices)?, self.indexing.clone());
            Scatter { inputs, updates, indices, indexing, is_unique: true }.at_once(lowerer, body)
        })
    }

    fn at_once<'m>(&self, lowerer: &mut Lowerer<'m>, body: &Body<'m>) -> Result<Vec<ValueId>> {
        let old = each(&self.inputs, |input| {
            lowerer.b.gather(input, &self.indices, self.indexing.clone())
        })?;
        let new = body.combine(lowerer, &old, &self.updates)?;
        self.put(&mut lowerer.b, &new, |_| None)
    }

    fn put(
        &self,
        b: &mut Builder,
        slices: &[ValueId],
        combine: impl Fn(usize) -> Option<Reducer>,
    ) -> Result<Vec<ValueId>> {
        let put = |index: usize| {
            b.scatter(
                [self.inputs[index], slices[index]],
                &self.indices,
                self.indexing.clone(),
                combine(index),
            )
        };
        (0..self.inputs.len()).map(put).collect()
    }
}

/// TensorFlow's `GatherV2`: the first `batch_dims` axes of the operand and the index go together.
fn torch_index_select(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [operand, index] = op.operands()?;
    let (shape, positions) = (b.shape(operand), b.shape(index));
    let axis = axis_of(op.int("dim")?, shape.len())?;
    let batch = match op.int("batch_dims")? {
        negative @ ..0 => axis_of(negative, positions.len())?,
        count => count as usize,
    };
    ensure!(batch <= axis.min(positions.len()), "{batch} axes cannot be a batch here");
    let ty = TensorType::new(DType::I64, positions.clone());
    let mut indices =
        (0..batch).map(|axis| b.iota(ty.clone(), axis)).collect::<Result<Vec<_>>>()?;
    indices.push(index);
    let axes: Vec<_> = (0..batch).chain([axis]).collect();
    let slices =
        b.gather(operand, &indices, Indexing::elements(&shape, axes, OutOfRange::Clamp))?;
    let slices =
        b.reshape(slices, &[&positions[..], &shape[batch..axis], &shape[axis + 1..]].concat())?;
    let (first_slice_axis, first_trailing) = (positions.len(), positions.len() + axis - batch);
    let order = [
        0..batch,
        first_slice_axis..first_trailing,
        batch..first_slice_axis,
        first_trailing..b.rank(slices),
    ];
    b.permute(slices, &order.into_iter().flatten().collect::<Vec<_>>())
}
