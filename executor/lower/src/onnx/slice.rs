//! Slicing, cropping and padding.

use opscope_ir::{DType, Tensor, TensorType};
use opscope_runtime::ops::Padding;
use opscope_runtime::{Builder, Result, ValueId, ensure};

use super::Node;
use super::node::unknown;
use crate::nn::arrange::{Continuation, continued};
use crate::nn::slice::{Index, Masks, Selection, Subscript};
use crate::source::{Source, axis_of, size_of};
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family =
    &[("CenterCropPad", One(crop_or_pad)), ("Pad", One(pad)), ("Slice", One(slice))];

/// The axes that are listed, or else the first `count`.
fn listed_axes(listed: Option<Vec<i64>>, count: usize, rank: usize) -> Result<Vec<usize>> {
    let axes = listed.unwrap_or_else(|| (0..count as i64).collect());
    ensure!(axes.len() == count, "there are {} axes for {count} entries", axes.len());
    axes.into_iter().map(|axis| axis_of(axis, rank)).collect()
}

fn slice(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let x = op.input(0)?;
    let (starts, stops) = (op.required_list(b, "starts", 1)?, op.required_list(b, "ends", 2)?);
    let (shape, count) = (b.shape(x), starts.len());
    let axes = listed_axes(op.list(b, "axes", 3)?, count, shape.len())?;
    let strides = op.list(b, "steps", 4)?.unwrap_or_else(|| vec![1; count]);
    ensure!([stops.len(), strides.len()] == [count; 2], "starts, ends and steps differ in length");

    let whole = |end| vec![Index::Known(end); shape.len()];
    let (mut begins, mut ends, mut steps) = (whole(0), whole(i64::MAX), vec![1; shape.len()]);
    for (entry, axis) in axes.into_iter().enumerate() {
        // Unlike NumPy's, a backward slice that starts before the first element takes that one.
        begins[axis] = Index::Known(starts[entry].max(-(shape[axis] as i64)));
        (ends[axis], steps[axis]) = (Index::Known(stops[entry]), strides[entry]);
    }
    Selection::of(b, &Subscript { begins, ends, steps, masks: Masks::default() }, &shape)?
        .read(b, x)
}

fn zero(b: &mut Builder, dtype: DType) -> ValueId {
    b.constant(Tensor::splat(TensorType::new(dtype, []), 0))
}

fn pad(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (x, pads) = (op.input(0)?, op.required_list(b, "pads", 1)?);
    let (rank, (before, after)) = (b.rank(x), pads.split_at(pads.len() / 2));
    let listed = op.list(b, "axes", 3)?.or_else(|| Some((0..rank as i64).collect()));
    let mut edges = vec![Padding::default(); rank];
    for (entry, axis) in listed_axes(listed, before.len(), rank)?.into_iter().enumerate() {
        edges[axis] = Padding::edges(before[entry], after[entry]);
    }
    let continuation = match op.str_or("mode", "constant") {
        "constant" => {
            let fill = match (op.optional(2)?, op.attributes.float("value")) {
                (Some(fill), _) => b.reshape(fill, &[])?,
                (_, Some(number)) => b.like(x, number),
                _ => zero(b, b.dtype(x)),
            };
            return b.pad(x, fill, &edges);
        }
        "edge" => Continuation::Edge,
        "reflect" => Continuation::Reflection,
        "wrap" => Continuation::Wrap,
        other => return Err(unknown("mode", other)),
    };
    let cuts = edges.iter().map(|edge| Padding::edges(edge.before.min(0), edge.after.min(0)));
    let unused = zero(b, b.dtype(x));
    let x = b.pad(x, unused, &cuts.collect::<Vec<_>>())?;
    edges.iter().enumerate().try_fold(x, |x, (axis, edge)| {
        continued(b, x, axis, [edge.before, edge.after].map(|n| n.max(0) as usize), continuation)
    })
}

fn crop_or_pad(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (x, sizes) = (op.input(0)?, op.constant_ints(b, 1)?);
    let shape = b.shape(x);
    let mut edges = vec![Padding::default(); shape.len()];
    let axes = listed_axes(op.attributes.ints("axes"), sizes.len(), shape.len())?;
    for (axis, size) in axes.into_iter().zip(sizes) {
        let growth = size_of(size)? as i64 - shape[axis] as i64;
        edges[axis] = Padding::edges(growth / 2, growth - growth / 2);
    }
    let fill = zero(b, b.dtype(x));
    b.pad(x, fill, &edges)
}
