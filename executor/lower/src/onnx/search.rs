//! Ops whose results have sizes that depend on the values of their operands.

use std::cmp::Ordering;

use opscope_ir::{DType, Scalar, Tensor, element_count};
use opscope_runtime::ops::OutOfRange;
use opscope_runtime::{Builder, Error, OpKind, Result, ValueId, ensure};

use super::Node;
use super::node::apply_to;
use crate::common::open_ended::open_ended;
use crate::lowerer::Lowerer;
use crate::nn::boxes::Suppression;
use crate::nn::search::{index_vector, runs, true_coordinates, unique_slices};
use crate::source::{Source, axis_of};
use crate::table::Family;
use crate::table::Rule::{General, One};
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("Compress", General(compress)),
    ("NonMaxSuppression", General(suppress)),
    ("NonZero", General(|lowerer, op| non_zero(lowerer, op.value(0)?))),
    ("Unique", General(unique)),
];

/// One row of coordinates for each axis. A scalar counts as a vector.
fn non_zero(lowerer: &mut Lowerer, x: &Value) -> Result<Vec<Value>> {
    open_ended(lowerer, std::slice::from_ref(x), vec![None], |given| {
        let x =
            if given[0].shape().is_empty() { given[0].reshaped([1])? } else { given[0].clone() };
        let (rank, rows) = (x.shape().len(), true_coordinates(&x).to_i64s());
        let columns = (0..rank).flat_map(|axis| rows.iter().skip(axis).step_by(rank).copied());
        Ok(vec![Tensor::from_vec([rank, rows.len() / rank], columns.collect())])
    })
}

fn compress<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    fn take(b: &mut Builder, op: &Source) -> Result<ValueId> {
        let [mut x, places] = op.operands()?;
        if op.attributes.int("axis").is_none() {
            x = b.reshape(x, &[b.ty(x).count()])?;
        }
        let places = b.reshape(places, &b.shape(places)[1..])?;
        b.take(x, places, op.axis(0, b.rank(x))?, OutOfRange::Fail)
    }
    let places = non_zero(lowerer, op.value(1)?)?.remove(0);
    apply_to(lowerer, op, One(take), vec![op.value(0)?.clone(), places])
}

fn unique(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let (axis, is_sorted) = (op.attributes.int("axis"), op.int_or("sorted", 1) != 0);
    open_ended(lowerer, std::slice::from_ref(op.value(0)?), vec![None; 4], move |given| {
        let x = if axis.is_some() {
            given[0].clone()
        } else {
            given[0].reshaped([given[0].count()])?
        };
        let found = unique_slices(&x, axis, DType::I64)?;
        let (distinct, numbers, counts) = (&found[0], found[1].to_i64s(), found[2].to_i64s());
        let (shape, axis) = (distinct.shape(), axis_of(axis.unwrap_or(0), x.shape().len())?);
        let (outer, inner) = (element_count(&shape[..axis]), element_count(&shape[axis + 1..]));
        let runs_of = |slice| (0..outer).map(move |row| row * shape[axis] + slice);

        let mut order = Vec::from_iter(0..counts.len());
        if is_sorted {
            let strings: Vec<_> = distinct.strings().collect();
            let compare =
                |(first, second): (usize, usize)| match (distinct.get(first), distinct.get(second))
                {
                    (Some(Scalar::Int(first)), Some(Scalar::Int(second))) => first.cmp(&second),
                    (Some(first), Some(second)) => {
                        (first.to_f64() + 0.0).total_cmp(&(second.to_f64() + 0.0))
                    }
                    _ => strings.get(first).cmp(&strings.get(second)),
                };
            let elements = |slice| runs_of(slice).flat_map(|run| run * inner..(run + 1) * inner);
            order.sort_by(|&first, &second| {
                let mut verdicts = elements(first).zip(elements(second)).map(compare);
                verdicts.find(|verdict| verdict.is_ne()).unwrap_or(Ordering::Equal)
            });
        }
        let (mut ranks, mut firsts) = (vec![0; order.len()], vec![0; order.len()]);
        order.iter().enumerate().for_each(|(rank, &slice)| ranks[slice] = rank);
        let inverse: Vec<_> = numbers.iter().map(|&slice| ranks[slice as usize]).collect();
        inverse.iter().enumerate().rev().for_each(|(place, &rank)| firsts[rank] = place);
        let counts: Vec<_> = order.iter().map(|&slice| counts[slice] as usize).collect();
        let taken =
            (0..outer).flat_map(|row| order.iter().map(move |slice| row * shape[axis] + slice));
        let indices = [firsts, inverse, counts].map(|list| index_vector(DType::I64, &list));
        Ok([runs(distinct, taken, inner, shape.to_vec())?].into_iter().chain(indices).collect())
    })
}

/// Gives a row of the example, the class and the box for each box that is kept.
fn suppress(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    lowerer.b.describe(OpKind::NonMaxSuppression);
    let mut operands = vec![op.value(0)?.clone(), op.value(1)?.clone()];
    for (operand, default) in [(2, 0.0), (3, 0.0), (4, f64::NEG_INFINITY)] {
        let given = op.inputs.get(operand).filter(|_| op.has(operand)).cloned();
        operands
            .push(given.unwrap_or_else(|| Value::Tensor(lowerer.b.scalar(DType::F32, default))));
    }
    let has_centres = op.flag("center_point_box");
    open_ended(lowerer, &operands, vec![None], move |given| {
        let &[batch, classes, count] = given[1].shape() else {
            return Err(Error::invalid(format!("the scores are {}", given[1].ty())));
        };
        ensure!(given[0].shape() == [batch, count, 4], "the boxes are {}", given[0].ty());
        let number =
            |operand: usize, default| given[operand].get(0).map_or(default, Scalar::to_f64);
        let (overlap, least) = (number(3, 0.0), number(4, f64::NEG_INFINITY));
        let suppression = Suppression { most: number(2, 0.0) as usize, overlap, least, sigma: 0.0 };
        let corners = |&[x, y, width, height]: &[f64; 4]| match has_centres {
            true => [x - width / 2.0, y - height / 2.0, x + width / 2.0, y + height / 2.0],
            false => [x, y, width, height],
        };
        let boxes: Vec<_> = given[0].to_f64s().as_chunks().0.iter().map(corners).collect();
        let mut rows = Vec::new();
        for (list, scores) in given[1].to_f64s().chunks(count.max(1)).enumerate() {
            let (example, class) = (list / classes, list % classes);
            let kept = suppression.keep(&boxes[example * count..][..count], scores.to_vec());
            rows.extend(kept.into_iter().flat_map(|(index, _)| [example, class, index]));
        }
        Ok(vec![index_vector(DType::I64, &rows).reshaped([rows.len() / 3, 3])?])
    })
}
