//! Sorting, and the greatest elements of rows.

use opscope_ir::{DType, TensorType};
use opscope_runtime::ops::{ArgSort, Order, OutOfRange};
use opscope_runtime::{Binary, Builder, Comparison, Result, ValueId, ensure};

use super::body::{Body, region, when_sized};
use super::custom_call::backend_options;
use super::terms::{Term, TermId, Terms};
use super::{as_values, common_shape, each};
use crate::lowerer::Lowerer;
use crate::nn::mark_slow;
use crate::source::{Source, axis_of};
use crate::table::Family;
use crate::table::Rule::{General, Many};
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("sort", General(|lowerer, op| when_sized(lowerer, op, sort))),
    (
        "topk",
        Many(|b, op| {
            top_k(b, op.input(0)?, op.size("k")?, op.attributes.bool("largest") != Some(false))
        }),
    ),
    ("chlo.top_k", Many(|b, op| top_k(b, op.input(0)?, op.size("k")?, true))),
    ("@ApproxTopK", General(approx_top_k)),
    ("@TopK", Many(declared_top_k)),
];

pub(super) fn top_k(
    b: &mut Builder,
    operand: ValueId,
    count: usize,
    largest: bool,
) -> Result<Vec<ValueId>> {
    let last = axis_of(-1, b.rank(operand))?;
    let orders = vec![Order { descending: largest, total: true }];
    let indices = b.argsort(ArgSort { orders, count }, &[operand], last)?;
    Ok(vec![b.take_along(operand, indices, last)?, indices])
}

/// XLA writes this for the greatest elements only, and has their number in the results' shape.
fn declared_top_k(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let count = op.static_result(0)?.shape.last().copied().unwrap_or(0);
    top_k(b, op.input(0)?, count, true)
}

fn sort<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let block = region(lowerer, op, 0)?;
    let (inputs, comparator) = (op.tensors()?, Body::of(lowerer, block)?);
    let shape = common_shape(&lowerer.b, &inputs)?;
    let axis = axis_of(op.attributes.int("dimension").unwrap_or(-1), shape.len())?;
    first_sorted(lowerer, &comparator, &inputs, axis, shape[axis])
}

/// Gives the exact result, as XLA does on a CPU. The second half of the operands only serves as padding.
fn approx_top_k<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let (operands, block) = (op.tensors()?, region(lowerer, op, 0)?);
    let (inputs, comparator) = (&operands[..operands.len() / 2], Body::of(lowerer, block)?);
    let options = Source { attributes: backend_options(op)?, ..op.clone() };
    let axis = axis_of(options.int("reduction_dim")?, common_shape(&lowerer.b, inputs)?.len())?;
    let declared = op.result_type(0).dimensions().and_then(|sizes| *sizes.get(axis)?);
    first_sorted(
        lowerer,
        &comparator,
        inputs,
        axis,
        declared.map_or_else(|| options.size("top_k"), Ok)?,
    )
}

/// The first `count` elements along `axis` of inputs of one shape, once sorted.
fn first_sorted<'m>(
    lowerer: &mut Lowerer<'m>,
    comparator: &Body<'m>,
    inputs: &[ValueId],
    axis: usize,
    count: usize,
) -> Result<Vec<Value>> {
    let (shape, b) = (lowerer.b.shape(inputs[0]), &mut lowerer.b);
    let pairs = interleaved(inputs, inputs);
    ensure!(
        pairs.iter().map(|&input| b.dtype(input)).eq(comparator.argument_types.iter().copied())
            && comparator.result_types == [DType::Bool],
        "the comparator must take two elements of each input, and give one boolean"
    );
    if shape.contains(&0) || count == 0 {
        return each(inputs, |input| b.narrow(input, axis, 0, count)).map(as_values);
    }
    let mut permutation = None;
    if let Some(terms) = &comparator.terms
        && let Some((keys, orders)) = sort_keys(terms)
    {
        let keys = terms.evaluate(b, &keys, &pairs, &shape)?;
        if !keys.iter().any(|&key| b.dtype(key).is_complex()) {
            permutation = Some(b.argsort(ArgSort { orders, count }, &keys, axis)?);
        }
    }
    let permutation = match permutation {
        Some(permutation) => permutation,
        None => {
            let whole = sorting_network(lowerer, comparator, inputs, axis)?;
            lowerer.b.narrow(whole, axis, 0, count)?
        }
    };
    each(inputs, |input| lowerer.b.take_along(input, permutation, axis)).map(as_values)
}

/// The arguments of a comparator: the two elements of each input are neighbours.
fn interleaved(left: &[ValueId], right: &[ValueId]) -> Vec<ValueId> {
    left.iter().zip(right).flat_map(|(&left, &right)| [left, right]).collect()
}

/// Recognises `key(left) < key(right) or (key(left) == key(right) and ..)`, to any depth and in
/// either direction. The keys are terms of the left elements.
fn sort_keys(terms: &Terms) -> Option<(Vec<TermId>, Vec<Order>)> {
    // For each term of the left elements alone, the same term of the right ones.
    let mut mirrors: Vec<Option<TermId>> = Vec::new();
    for &term in &terms.all {
        mirrors.push(match term {
            Term::Argument(index) => (index % 2 == 0).then_some(index + 1),
            other => {
                other.with_operands(|operand| mirrors[operand]).and_then(|term| terms.find(term))
            }
        });
    }
    let ordering = |term: TermId| {
        let Term::Compare(how, x, y) = terms.all[term] else { return None };
        let descending = match how {
            Comparison::Less | Comparison::LessOrEqual => false,
            Comparison::Greater | Comparison::GreaterOrEqual => true,
            Comparison::Equal | Comparison::NotEqual => return None,
        };
        let mut sides = [(x, y, descending), (y, x, !descending)].into_iter();
        let (key, _, descending) = sides.find(|&(left, right, _)| mirrors[left] == Some(right))?;
        Some((key, Order { descending, total: false }))
    };
    let (mut found, mut rest) = (Vec::new(), *terms.results.first()?);
    while let Term::Binary(Binary::Or, decides, defers) = terms.all[rest] {
        let (key, order) = ordering(decides)?;
        let is_strict =
            matches!(terms.all[decides], Term::Compare(Comparison::Less | Comparison::Greater, ..));
        let Term::Binary(Binary::And, ties, next) = terms.all[defers] else { return None };
        if !is_strict || terms.all[ties] != Term::Compare(Comparison::Equal, key, mirrors[key]?) {
            return None;
        }
        found.push((key, order));
        rest = next;
    }
    found.push(ordering(rest)?);
    Some(found.into_iter().unzip())
}

/// The indices of a stable sort by any comparator, from a bitonic network in which every
/// exchange puts the lesser element first, so that the length need not be a power of two.
fn sorting_network<'m>(
    lowerer: &mut Lowerer<'m>,
    comparator: &Body<'m>,
    inputs: &[ValueId],
    axis: usize,
) -> Result<ValueId> {
    let (shape, b) = (lowerer.b.shape(inputs[0]), &mut lowerer.b);
    ensure!(i32::try_from(shape[axis]).is_ok(), "cannot sort {} elements", shape[axis]);
    mark_slow(b);
    let mut order = b.iota(TensorType::new(DType::I32, shape.clone()), axis)?;
    let places = b.iota(TensorType::new(DType::I32, [shape[axis]]), 0)?;
    let length = b.like(places, shape[axis] as u64);
    for level in 1..=shape[axis].next_power_of_two().ilog2() {
        let halvings = (0..level - 1).rev().map(|bit| 1i64 << bit);
        for mask in [(1 << level) - 1].into_iter().chain(halvings) {
            let b = &mut lowerer.b;
            let partners = b.with_number(Binary::Xor, places, mask)?;
            let exists = b.compare(Comparison::Less, partners, length)?;
            let partners = b.select(exists, partners, places)?;
            let (low, high) = (b.minimum(places, partners)?, b.maximum(places, partners)?);
            let [low, high, theirs] =
                [low, high, partners].map(|at| b.take(order, at, axis, OutOfRange::Clamp));
            let swaps = goes_before(lowerer, comparator, inputs, axis, [high?, low?])?;
            order = lowerer.b.select(swaps, theirs?, order)?;
        }
    }
    Ok(order)
}

/// Whether the elements at the first indices belong before those at the second.
fn goes_before<'m>(
    lowerer: &mut Lowerer<'m>,
    comparator: &Body<'m>,
    inputs: &[ValueId],
    axis: usize,
    [first, second]: [ValueId; 2],
) -> Result<ValueId> {
    let mut elements = |indices| each(inputs, |input| lowerer.b.take_along(input, indices, axis));
    let (left, right) = (elements(first)?, elements(second)?);
    let is_less = comparator.test(lowerer, &interleaved(&left, &right))?;
    let is_greater = comparator.test(lowerer, &interleaved(&right, &left))?;
    let b = &mut lowerer.b;
    let ties = b.compare(Comparison::Equal, is_less, is_greater)?;
    let came_first = b.compare(Comparison::Less, first, second)?;
    b.select(ties, came_first, is_less)
}
