//! Ops that apply a body to a moving window.

use opscope_ir::{Attribute, Attributes, DType, TensorType};
use opscope_runtime::ops::{
    Indexing, OutOfRange, Padding, Pool, Pooling, Scan, SliceAxis, WindowAxis,
};
use opscope_runtime::{Builder, Comparison, Error, Reducer, Result, ValueId, ensure};

use super::body::{Body, region, when_sized};
use super::geometry::Axis;
use super::indexing::Scatter;
use super::reduction::{Reduction, is_identity, with_init};
use super::terms::Term;
use super::{as_values, each};
use crate::lowerer::Lowerer;
use crate::nn::mark_slow;
use crate::source::{Source, sizes_of};
use crate::table::Family;
use crate::table::Rule::General;
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("reduce_window", General(|lowerer, op| when_sized(lowerer, op, reduce_window))),
    ("select_and_scatter", General(|lowerer, op| when_sized(lowerer, op, select_and_scatter))),
    ("@stablehlo.dynamic_reduce_window", General(dynamic_reduce_window)),
];

fn window_of(attributes: &Attributes, shape: &[usize]) -> Result<Vec<Axis>> {
    let sizes = attributes.ints("window_dimensions").unwrap_or(vec![1; shape.len()]);
    ensure!(
        sizes.len() == shape.len() && sizes.iter().all(|&size| size > 0),
        "{sizes:?} is not a window on the shape {shape:?}"
    );
    Axis::all(
        attributes,
        &sizes_of(&sizes)?,
        attributes.ints("padding"),
        ["base_dilations", "window_dilations"],
    )
}

fn output_shape(window: &[Axis], shape: &[usize]) -> Vec<usize> {
    window.iter().zip(shape).map(|(axis, &input)| axis.output(input)).collect()
}

fn paddings(window: &[Axis]) -> Vec<Padding> {
    window.iter().map(|axis| axis.padding).collect()
}

fn reduce_window<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let body = region(lowerer, op, 0)?;
    let reduction = Reduction::of(lowerer, &op.tensors()?, body)?;
    reduce_each_window(lowerer, reduction, op.attributes)
}

/// The attributes of `reduce_window` are its last operands.
fn dynamic_reduce_window<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let names =
        ["window_dimensions", "window_strides", "base_dilations", "window_dilations", "padding"];
    let (first, mut attributes) =
        (op.inputs.len().saturating_sub(names.len()), Attributes::default());
    for (name, index) in names.into_iter().zip(first..) {
        attributes.set(name, Attribute::int_array(op.constant_ints(&mut lowerer.b, index)?));
    }
    let body = region(lowerer, op, 0)?;
    let reduction = Reduction::of(lowerer, &op.tensors()?[..first], body)?;
    reduce_each_window(lowerer, reduction, &attributes)
}

fn reduce_each_window<'m>(
    lowerer: &mut Lowerer<'m>,
    reduction: Reduction<'m>,
    attributes: &Attributes,
) -> Result<Vec<Value>> {
    let Reduction { body, inputs, inits, shape } = reduction;
    let (b, window) = (&mut lowerer.b, window_of(attributes, &shape)?);
    let result_shape = output_shape(&window, &shape);
    if result_shape.contains(&0) {
        return each(&inits, |init| b.broadcast(init, &result_shape)).map(as_values);
    }
    if let Some(reducers) = body.reducers() {
        let reduce =
            |((reducer, input), init)| pool(b, reducer, [input, init], &window).map(Value::Tensor);
        return reducers.into_iter().zip(inputs).zip(inits).map(reduce).collect();
    }
    let pad = |(&input, &init)| b.pad(input, init, &paddings(&window));
    let padded = inputs.iter().zip(&inits).map(pad).collect::<Result<_>>()?;
    let reduced = slide(lowerer, padded, &window, &|lowerer, x, y| body.combine(lowerer, x, y))?;
    body.combine(lowerer, &inits, &reduced).map(as_values)
}

fn pool(
    b: &mut Builder,
    reducer: Reducer,
    [input, init]: [ValueId; 2],
    window: &[Axis],
) -> Result<ValueId> {
    // A kernel leaves the padding out, which only matters if the initial value would count twice.
    let counts_padding = matches!(reducer, Reducer::Sum | Reducer::Product | Reducer::Xor)
        && !is_identity(b, reducer, init)?;
    let (mut input, mut window) = (input, window.to_vec());
    if counts_padding || b.shape(input).contains(&0) {
        input = b.pad(input, init, &paddings(&window))?;
        window.iter_mut().for_each(|axis| axis.padding = Padding::default());
    }
    let (written, window): (Vec<_>, Vec<_>) =
        window.iter().zip(b.shape(input)).map(|(axis, length)| axis.split(length)).unzip();
    let input = b.pad(input, init, &written)?;
    let reduced = match as_scan(reducer, &window) {
        Some(scan) => b.scan(scan, input)?,
        None => {
            let layout = PoolLayout::of(&window);
            let input = layout.enter(b, input)?;
            let pooled = b.pool(layout.pool(reducer), input)?;
            layout.leave(b, pooled)?
        }
    };
    with_init(b, reducer, reduced, init)
}

fn moves(axis: &WindowAxis) -> bool {
    (axis.size, axis.stride, axis.before, axis.after) != (1, 1, 0, 0)
}

/// A running sum is written as a window as long as its axis, with padding on one side.
fn as_scan(reducer: Reducer, window: &[WindowAxis]) -> Option<Scan> {
    let axis = window.iter().position(moves)?;
    let WindowAxis { input, size, stride, dilation, before, after } = window[axis];
    let is_scan = window.iter().filter(|axis| moves(axis)).count() == 1
        && (size, stride, dilation) == (input, 1, 1)
        && (before.min(after), before.max(after)) == (0, input - 1);
    is_scan.then_some(Scan { reducer, axis, reverse: after > 0, exclusive: false })
}

/// Shows a tensor as a pool wants it: between a batch and channels that the window leaves alone.
struct PoolLayout {
    batch: Option<usize>,
    channels: Option<usize>,
    order: Vec<usize>,
    spatial: Vec<WindowAxis>,
}

impl PoolLayout {
    fn of(window: &[WindowAxis]) -> PoolLayout {
        let channels = (1..window.len()).rev().find(|&axis| !moves(&window[axis]));
        let batch = (0..window.len()).find(|&axis| !moves(&window[axis]) && Some(axis) != channels);
        let spatial = (0..window.len()).filter(|&axis| ![batch, channels].contains(&Some(axis)));
        let order = batch.into_iter().chain(spatial.clone()).chain(channels).collect();
        PoolLayout { batch, channels, order, spatial: spatial.map(|axis| window[axis]).collect() }
    }

    fn pool(&self, reducer: Reducer) -> Pool {
        Pool { pooling: Pooling::Reduce(reducer), window: self.spatial.clone() }
    }

    /// The axes of size one that stand for a missing batch or missing channels.
    fn added(&self) -> Vec<usize> {
        let ends = [(self.batch, 0), (self.channels, self.spatial.len() + 1)];
        ends.into_iter().filter(|(axis, _)| axis.is_none()).map(|(_, place)| place).collect()
    }

    fn enter(&self, b: &mut Builder, tensor: ValueId) -> Result<ValueId> {
        let ordered = b.permute(tensor, &self.order)?;
        self.added().into_iter().try_fold(ordered, |tensor, axis| b.expand(tensor, axis))
    }

    fn leave(&self, b: &mut Builder, tensor: ValueId) -> Result<ValueId> {
        let ordered = b.squeeze(tensor, &self.added())?;
        b.unpermute(ordered, &self.order)
    }
}

type Combine<'a, 'm> = &'a dyn Fn(&mut Lowerer<'m>, &[ValueId], &[ValueId]) -> Result<Vec<ValueId>>;

/// Reduces each window of padded tensors, in row-major order, for any associative `combine`.
fn slide<'m>(
    lowerer: &mut Lowerer<'m>,
    mut values: Vec<ValueId>,
    window: &[Axis],
    combine: Combine<'_, 'm>,
) -> Result<Vec<ValueId>> {
    mark_slow(&mut lowerer.b);
    for (index, axis) in window.iter().enumerate().rev() {
        let runs = runs(lowerer, &values, (index, *axis), combine)?;
        values = each(&runs, |run| {
            let mut all: Vec<_> =
                lowerer.b.shape(run).iter().map(|&n| SliceAxis::new(0, n)).collect();
            all[index] = SliceAxis {
                start: 0,
                size: all[index].size.div_ceil(axis.stride),
                step: axis.stride,
            };
            lowerer.b.slice(run, &all)
        })?;
    }
    Ok(values)
}

/// Reduces the window at every position of one axis. A long window is made of two half as long.
fn runs<'m>(
    lowerer: &mut Lowerer<'m>,
    values: &[ValueId],
    (index, axis): (usize, Axis),
    combine: Combine<'_, 'm>,
) -> Result<Vec<ValueId>> {
    if axis.size == 1 {
        return Ok(values.to_vec());
    }
    let is_even = axis.size % 2 == 0;
    let head_size = if is_even { axis.size / 2 } else { axis.size - 1 };
    let heads = runs(lowerer, values, (index, Axis { size: head_size, ..axis }), combine)?;
    let (b, tails) = (&mut lowerer.b, if is_even { &heads } else { values });
    let positions = b.shape(values[0])[index] - axis.reach() as usize;
    let tails = each(tails, |tail| b.narrow(tail, index, head_size * axis.dilation, positions))?;
    let heads = each(&heads, |head| b.narrow(head, index, 0, positions))?;
    combine(lowerer, &heads, &tails)
}

fn select_and_scatter<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let [operand, source, init] = op.operands()?;
    let blocks = [region(lowerer, op, 0)?, region(lowerer, op, 1)?];
    let (select, scatter) =
        (Body::of(lowerer, blocks[0])?, Body::combining(lowerer, blocks[1], 1)?);
    let (b, dtype) = (&mut lowerer.b, scatter.result_types[0]);
    let (source, init, shape) =
        (b.convert(source, dtype)?, b.convert(init, dtype)?, b.shape(operand));
    let (init, window) = (b.reshape(init, &[])?, window_of(op.attributes, &shape)?);
    if b.shape(source) != output_shape(&window, &shape) {
        let message =
            format!("{} is not one element for each window of {}", b.ty(source), b.ty(operand));
        return Err(Error::Invalid(message));
    }
    let blank = b.broadcast(init, &shape)?;
    if shape.contains(&0) || b.shape(source).contains(&0) {
        return Ok(vec![Value::Tensor(blank)]);
    }
    let (written, plain): (Vec<_>, Vec<_>) =
        window.iter().zip(&shape).map(|(axis, &n)| axis.split(n)).unzip();
    if let Some(extreme) = extreme_selected(&select)
        && scatter.reducers() == Some(vec![Reducer::Sum])
        && dtype.is_float()
        && dtype == b.dtype(operand)
        && written.iter().all(|padding| *padding == Padding::default())
    {
        let layout = PoolLayout::of(&plain);
        let (operand, source) = (layout.enter(b, operand)?, layout.enter(b, source)?);
        let gradient = b.pool_gradient(layout.pool(extreme), operand, source)?;
        let gradient = layout.leave(b, gradient)?;
        return Ok(vec![Value::Tensor(with_init(b, Reducer::Sum, gradient, init)?)]);
    }

    let selected = selected_positions(lowerer, &select, operand, &window)?;
    let (b, count) = (&mut lowerer.b, opscope_ir::element_count(&shape));
    let into = Scatter {
        inputs: vec![b.reshape(blank, &[count])?],
        updates: vec![b.expand(source, shape.len())?],
        indices: vec![selected],
        indexing: Indexing::elements(&[count], vec![0], OutOfRange::Skip),
        is_unique: false,
    };
    let scattered = into.by(lowerer, &scatter)?;
    each(&scattered, |line| lowerer.b.reshape(line, &shape)).map(as_values)
}

/// Recognises the bodies that select the first greatest or least element.
fn extreme_selected(select: &Body) -> Option<Reducer> {
    let terms = select.terms.as_ref()?;
    match terms.all[*terms.results.first()?] {
        Term::Compare(Comparison::GreaterOrEqual, 0, 1) => Some(Reducer::Maximum),
        Term::Compare(Comparison::LessOrEqual, 0, 1) => Some(Reducer::Minimum),
        _ => None,
    }
}

/// The row-major index of the element that each window selects; -1 if it holds only padding.
fn selected_positions<'m>(
    lowerer: &mut Lowerer<'m>,
    select: &Body<'m>,
    operand: ValueId,
    window: &[Axis],
) -> Result<ValueId> {
    let (ty, b) = (lowerer.b.ty(operand), &mut lowerer.b);
    let positions = b.iota(TensorType::new(DType::I64, [ty.count()]), 0)?;
    let positions = b.reshape(positions, &ty.shape)?;
    let (zero, none) = (b.like(operand, 0), b.scalar(DType::I64, -1));
    let padded =
        vec![b.pad(operand, zero, &paddings(window))?, b.pad(positions, none, &paddings(window))?];
    let selected = slide(lowerer, padded, window, &|lowerer, first, second| {
        let (prefers_first, b) = (select.test(lowerer, &[first[0], second[0]])?, &mut lowerer.b);
        let has_first = b.compare(Comparison::NotEqual, first[1], none)?;
        let lacks_second = b.compare(Comparison::Equal, second[1], none)?;
        let wins = b.and(has_first, prefers_first)?;
        let keeps = b.or(wins, lacks_second)?;
        first.iter().zip(second).map(|(&first, &second)| b.select(keeps, first, second)).collect()
    })?;
    Ok(selected[1])
}
