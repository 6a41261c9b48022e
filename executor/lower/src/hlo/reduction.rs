//! Ops that apply a body along whole axes.

use opscope_ir::{Block, element_count};
use opscope_runtime::ops::SliceAxis;
use opscope_runtime::{Binary, Builder, Comparison, Reducer, Result, ValueId, ensure};

use super::body::{Body, region, when_sized};
use super::terms::{Term, Terms};
use super::{as_values, common_shape, each, other_axes};
use crate::lowerer::Lowerer;
use crate::nn::mark_slow;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::General;
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("map", General(|lowerer, op| when_sized(lowerer, op, map))),
    ("reduce", General(|lowerer, op| when_sized(lowerer, op, reduce))),
];

fn map<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let inputs = op.tensors()?;
    common_shape(&lowerer.b, &inputs)?;
    let block = region(lowerer, op, 0)?;
    Body::of(lowerer, block)?.apply(lowerer, &inputs).map(as_values)
}

/// The operands and the body of `reduce` and `reduce_window`, in the body's types.
pub(super) struct Reduction<'m> {
    pub body: Body<'m>,
    pub inputs: Vec<ValueId>,
    pub inits: Vec<ValueId>,
    pub shape: Vec<usize>,
}

impl<'m> Reduction<'m> {
    pub fn of(lowerer: &mut Lowerer<'m>, operands: &[ValueId], body: &'m Block) -> Result<Self> {
        let (inputs, inits) = operands.split_at(operands.len() / 2);
        ensure!(inputs.len() == inits.len(), "needs one initial value for each input");
        let (body, b) = (Body::combining(lowerer, body, inputs.len())?, &mut lowerer.b);
        let shape = common_shape(b, inputs)?;
        let inits = each(inits, |init| b.reshape(init, &[]))?;
        Ok(Reduction {
            inputs: body.promote(b, inputs)?,
            inits: body.promote(b, &inits)?,
            body,
            shape,
        })
    }
}

pub(super) fn is_identity(b: &mut Builder, reducer: Reducer, init: ValueId) -> Result<bool> {
    let known = b.known(init)?.and_then(|tensor| tensor.get(0));
    Ok(known == Some(reducer.identity(b.dtype(init))))
}

/// Joins an initial value to what a kernel has reduced.
pub(super) fn with_init(
    b: &mut Builder,
    reducer: Reducer,
    reduced: ValueId,
    init: ValueId,
) -> Result<ValueId> {
    if is_identity(b, reducer, init)? {
        Ok(reduced)
    } else {
        b.binary(reducer.binary(), init, reduced)
    }
}

fn reduce<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let block = region(lowerer, op, 0)?;
    let Reduction { body, inputs, inits, shape } = Reduction::of(lowerer, &op.tensors()?, block)?;
    let (b, mut axes) = (&mut lowerer.b, op.sizes("dimensions")?);
    axes.sort_unstable();
    let kept = other_axes(shape.len(), &axes)?;
    let sizes = |axes: &[usize]| axes.iter().map(|&axis| shape[axis]).collect::<Vec<_>>();
    let (result_shape, count) = (sizes(&kept), element_count(&sizes(&axes)));
    if count == 0 {
        return each(&inits, |init| b.broadcast(init, &result_shape)).map(as_values);
    }
    if let Some(reducers) = body.reducers() {
        let reduce = |((reducer, input), init)| {
            let reduced = b.reduce(reducer, input, &axes)?;
            with_init(b, reducer, reduced, init).map(Value::Tensor)
        };
        return reducers.into_iter().zip(inputs).zip(inits).map(reduce).collect();
    }
    let reduced = match body.terms.as_ref().and_then(extreme_sought) {
        Some(extreme) => extreme_and_index(b, extreme, [inputs[0], inputs[1]], &axes)?,
        None => {
            mark_slow(b);
            let rows = each(&inputs, |input| {
                let ordered = b.permute(input, &[&axes[..], &kept].concat())?;
                b.reshape(ordered, &[count, element_count(&result_shape)])
            })?;
            let row = combine_rows(lowerer, &body, rows)?;
            each(&row, |row| lowerer.b.reshape(row, &result_shape))?
        }
    };
    body.combine(lowerer, &inits, &reduced).map(as_values)
}

/// Reduces matrices to one row, by joining neighbours until none are left. The order is kept.
fn combine_rows<'m>(
    lowerer: &mut Lowerer<'m>,
    body: &Body<'m>,
    matrices: Vec<ValueId>,
) -> Result<Vec<ValueId>> {
    let (shape, b) = (common_shape(&lowerer.b, &matrices)?, &mut lowerer.b);
    let (rows, columns) = (shape[0], SliceAxis::new(0, shape[1]));
    if rows == 1 {
        return Ok(matrices);
    }
    let mut every_other = |start, size| {
        each(&matrices, |matrix| b.slice(matrix, &[SliceAxis { start, size, step: 2 }, columns]))
    };
    let (even, odd, last) =
        (every_other(0, rows / 2)?, every_other(1, rows / 2)?, every_other(rows - 1, 1)?);
    let pairs = body.combine(lowerer, &even, &odd)?;
    let joined = combine_rows(lowerer, body, pairs)?;
    if rows % 2 == 0 { Ok(joined) } else { body.combine(lowerer, &joined, &last) }
}

/// Recognises the body of JAX's `argmax` and `argmin`, which prefers NaN, and then the least index.
fn extreme_sought(terms: &Terms) -> Option<Reducer> {
    let [value, index, other_value, other_index] = [0, 1, 2, 3];
    let compare = |how, x, y| terms.find(Term::Compare(how, x, y));
    let results = |how| {
        let is_nan = compare(Comparison::NotEqual, value, value)?;
        let wins = terms.find_either(Binary::Or, compare(how, value, other_value)?, is_nan)?;
        let ties = compare(Comparison::Equal, value, other_value)?;
        let is_first = compare(Comparison::Less, index, other_index)?;
        let wins_tie = terms.find_either(Binary::And, ties, is_first)?;
        let keeps_index = terms.find_either(Binary::Or, wins, wins_tie)?;
        Some(vec![
            terms.find(Term::Select(wins, value, other_value))?,
            terms.find(Term::Select(keeps_index, index, other_index))?,
        ])
    };
    let candidates =
        [(Comparison::Greater, Reducer::Maximum), (Comparison::Less, Reducer::Minimum)];
    let found =
        candidates.into_iter().find(|(how, _)| results(*how).as_ref() == Some(&terms.results));
    found.map(|(_, extreme)| extreme)
}

fn extreme_and_index(
    b: &mut Builder,
    extreme: Reducer,
    [values, indices]: [ValueId; 2],
    axes: &[usize],
) -> Result<Vec<ValueId>> {
    let best = b.reduce_keeping(extreme, values, axes)?;
    let is_best = b.compare(Comparison::Equal, values, best)?;
    let is_nan = b.compare(Comparison::NotEqual, values, values)?;
    let is_candidate = b.or(is_best, is_nan)?;
    let dtype = b.dtype(indices);
    let never = b.scalar(dtype, Reducer::Minimum.identity(dtype));
    let candidates = b.select(is_candidate, indices, never)?;
    Ok(vec![b.squeeze(best, axes)?, b.reduce(Reducer::Minimum, candidates, axes)?])
}
