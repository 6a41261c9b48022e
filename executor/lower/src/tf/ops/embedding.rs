//! Sums of looked-up rows, segment by segment, and their gradients. The number of rows changes with
//! every request, so these work on tensors of any size without a plan.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::{AddAssign, Mul};

use opscope_ir::{DType, Element, Tensor, TensorType, element_count};
use opscope_runtime::ops::Routine;
use opscope_runtime::{Datum, Environment, Error, Result, ValueType, ensure};

use crate::lowerer::Lowerer;
use crate::nn::segment::segment_count;
use crate::source::{Source, size_of};
use crate::table::Family;
use crate::table::Rule::General;
use crate::value::Value;

use Combiner::{Mean, SqrtN, Sum};
use Pass::{Forward, Gradient, SparseGradient};

pub(super) const OPS: Family = &[
    ("SparseSegmentMean", General(|l, op| lookup(l, op, Mean, Forward))),
    ("SparseSegmentMeanGrad", General(|l, op| lookup(l, op, Mean, Gradient))),
    ("SparseSegmentMeanGradV2", General(|l, op| lookup(l, op, Mean, SparseGradient))),
    ("SparseSegmentMeanWithNumSegments", General(|l, op| lookup(l, op, Mean, Forward))),
    ("SparseSegmentSqrtN", General(|l, op| lookup(l, op, SqrtN, Forward))),
    ("SparseSegmentSqrtNGrad", General(|l, op| lookup(l, op, SqrtN, Gradient))),
    ("SparseSegmentSqrtNGradV2", General(|l, op| lookup(l, op, SqrtN, SparseGradient))),
    ("SparseSegmentSqrtNWithNumSegments", General(|l, op| lookup(l, op, SqrtN, Forward))),
    ("SparseSegmentSum", General(|l, op| lookup(l, op, Sum, Forward))),
    ("SparseSegmentSumGrad", General(|l, op| lookup(l, op, Sum, Gradient))),
    ("SparseSegmentSumGradV2", General(|l, op| lookup(l, op, Sum, SparseGradient))),
    ("SparseSegmentSumWithNumSegments", General(|l, op| lookup(l, op, Sum, Forward))),
];

#[derive(Clone, Copy)]
enum Combiner {
    Sum,
    Mean,
    SqrtN,
}

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    Forward,
    Gradient,
    /// Gives only the rows that were looked up, and their sorted indices.
    SparseGradient,
}

/// Of the data, the indices, their segments, and perhaps the number of rows in the result.
struct Lookup(Combiner, Pass);

fn lookup(
    lowerer: &mut Lowerer,
    op: &Source,
    combiner: Combiner,
    pass: Pass,
) -> Result<Vec<Value>> {
    let inputs = lowerer.dereferenced(&op.inputs)?;
    ensure!(inputs.len() >= 3, "needs data, indices and segments");
    let (b, mut ty) = (&mut lowerer.b, op.result_type(0).static_type());
    if let (&[Value::Tensor(data), _, _, Value::Tensor(rows)], Forward | Gradient) =
        (&inputs[..], pass)
        && let (Some(rows), 1..) = (b.known(rows)?.and_then(|rows| rows.get(0)), b.rank(data))
    {
        ty.insert(b.ty(data)).shape[0] = size_of(rows.to_i64())?;
    }
    let mut types = vec![ty.map_or(ValueType::Object, Into::into)];
    types.extend((pass == SparseGradient).then_some(ValueType::Object));
    let inputs = inputs.iter().map(Value::held).collect::<Result<Vec<_>>>()?;
    let results = b.routine(Lookup(combiner, pass), &inputs, types);
    Ok(results.into_iter().map(|result| Value::of(b, result)).collect())
}

/// Adds `weight` times one row of the data to one of the result.
struct Term {
    from: usize,
    to: usize,
    weight: f64,
}

impl Routine for Lookup {
    fn call(&self, inputs: &[Datum], environment: &Environment) -> Result<Vec<Datum>> {
        let (Lookup(combiner, pass), [data, indices, ids]) =
            (self, [0, 1, 2].map(|at| inputs[at].tensor()));
        let (data, indices, ids) = (data?, indices?, ids?);
        ensure!(
            !data.shape().is_empty() && indices.shape() == ids.shape(),
            "cannot look up {} in {} by {}",
            indices.ty(),
            data.ty(),
            ids.ty()
        );
        let stated = inputs.get(3).map(Datum::tensor).transpose()?.and_then(|rows| rows.get(0));
        let mut rows = size_of(stated.map_or_else(|| segment_count(ids), |rows| rows.to_i64()))?;
        let (looked_up, ids) = (indices.to_i64s(), ids.to_i64s());
        let mut terms = Vec::with_capacity(ids.len());
        for segment in ids.chunk_by(|a, b| a == b) {
            let weight = match combiner {
                Sum => 1.0,
                Mean => 1.0 / segment.len() as f64,
                SqrtN => 1.0 / (segment.len() as f64).sqrt(),
            };
            for &index in &looked_up[terms.len()..][..segment.len()] {
                let (from, to) =
                    if *pass == Forward { (index, segment[0]) } else { (segment[0], index) };
                terms.push(Term {
                    from: below(from, data.shape()[0])?,
                    to: below(to, rows)?,
                    weight,
                });
            }
        }
        ensure!(ids.is_sorted(), "the segment ids do not increase");
        let mut touched = None;
        if *pass == SparseGradient {
            let sorted: Vec<_> =
                BTreeSet::from_iter(terms.iter().map(|term| term.to)).into_iter().collect();
            terms
                .iter_mut()
                .for_each(|term| term.to = sorted.partition_point(|&row| row < term.to));
            rows = sorted.len();
            let ty = TensorType::new(indices.dtype(), [rows]);
            touched = Some(Tensor::from_scalars(ty, sorted.into_iter().map(|row| row as u64)));
        }
        let ty = TensorType::new(data.dtype(), [&[rows], &data.shape()[1..]].concat());
        environment.check_memory(ty.count().saturating_mul(8))?;
        let sums = match data.values::<f32>() {
            Some(values) => {
                accumulate(&ty.shape, &terms, |row| Cow::Borrowed(&values[row]), |w| w as f32)
            }
            None => {
                let wide = |row: std::ops::Range<usize>| {
                    row.filter_map(|at| Some(data.get(at)?.to_f64())).collect()
                };
                ensure!(ty.dtype != DType::String, "cannot add strings");
                Tensor::from_scalars(
                    ty.clone(),
                    accumulate(&ty.shape, &terms, wide, |w| w).scalars(),
                )
            }
        };
        Ok([sums].into_iter().chain(touched).map(Datum::from).collect())
    }

    fn is_slow(&self) -> bool {
        false
    }
}

fn below(index: i64, limit: usize) -> Result<usize> {
    let inside = usize::try_from(index).ok().filter(|&index| index < limit);
    inside.ok_or_else(|| Error::invalid(format!("index {index} is not in [0, {limit})")))
}

fn accumulate<'a, T: Element + Default + AddAssign + Mul<Output = T>>(
    shape: &[usize],
    terms: &[Term],
    elements: impl Fn(std::ops::Range<usize>) -> Cow<'a, [T]>,
    number: fn(f64) -> T,
) -> Tensor {
    let (width, mut sums) = (element_count(&shape[1..]), vec![T::default(); element_count(shape)]);
    for term in terms {
        let (row, weight) =
            (elements(term.from * width..(term.from + 1) * width), number(term.weight));
        let pairs = sums[term.to * width..][..width].iter_mut().zip(&*row);
        pairs.for_each(|(sum, &value)| *sum += value * weight);
    }
    Tensor::from_vec(shape, sums)
}
