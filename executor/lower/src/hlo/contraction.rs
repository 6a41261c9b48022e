//! Matrix products.

use opscope_ir::{DType, TensorType};
use opscope_runtime::ops::Scan;
use opscope_runtime::{
    Builder, Comparison, ContractionAxes, Error, Reducer, Result, ValueId, ensure,
};

use super::quantized::{real_input, real_result_dtype, stored_result};
use super::{DimensionNumbers, length, other_axes};
use crate::einsum::einsum;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::One;

pub(super) const OPS: Family = &[
    ("dot", One(dot)),
    ("dot_general", One(dot_general)),
    ("einsum", One(|b, op| product(b, op, |b, pair| einsum(b, op.str("einsum_config")?, &pair)))),
    ("unary_einsum", One(|b, op| einsum(b, op.str("einsum_config")?, &op.operands::<1>()?))),
    ("ragged_dot", One(ragged_dot)),
    ("chlo.ragged_dot", One(ragged_dot)),
];

/// Multiplies the first two operands in a type that holds them both, and the result.
pub(super) fn product(
    b: &mut Builder,
    op: &Source,
    multiply: impl FnOnce(&mut Builder, [ValueId; 2]) -> Result<ValueId>,
) -> Result<ValueId> {
    if op.input_types.get(1).is_some_and(|ty| ty.quantization().is_some()) {
        b.origin_mut(b.origin()).unpacks_weights = true;
    }
    let (lhs, rhs, result) = (real_input(b, op, 0)?, real_input(b, op, 1)?, real_result_dtype(op)?);
    // Of equal ones the last is taken, so integers wrap as the result's type says.
    let generality = |dtype: &DType| (dtype.is_complex(), dtype.is_float(), dtype.bits());
    let dtype = match [b.dtype(lhs), b.dtype(rhs), result].into_iter().max_by_key(generality) {
        Some(widest) if !widest.is_float() || widest.bits() >= 32 => widest,
        _ => DType::F32,
    };
    let operands = [b.convert(lhs, dtype)?, b.convert(rhs, dtype)?];
    let product = multiply(b, operands)?;
    stored_result(b, op, product)
}

fn dot(b: &mut Builder, op: &Source) -> Result<ValueId> {
    product(b, op, |b, [lhs, rhs]| {
        b.contract(
            ContractionAxes { operand: lhs, batch: &[], depth: &[b.rank(lhs).saturating_sub(1)] },
            ContractionAxes { operand: rhs, batch: &[], depth: &[0] },
        )
    })
}

/// The batch and contracted axes of one operand.
struct Side {
    batch: Vec<usize>,
    depth: Vec<usize>,
}

impl Side {
    fn both(numbers: DimensionNumbers) -> Result<[Side; 2]> {
        let side = |name: &str| {
            let batch = numbers.axes(&format!("{name}_batching_dimensions"))?;
            numbers
                .axes(&format!("{name}_contracting_dimensions"))
                .map(|depth| Side { batch, depth })
        };
        Ok([side("lhs")?, side("rhs")?])
    }

    fn of(&self, operand: ValueId) -> ContractionAxes<'_> {
        ContractionAxes { operand, batch: &self.batch, depth: &self.depth }
    }
}

fn dot_general(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [left, right] = Side::both(DimensionNumbers::of(op, "dot_dimension_numbers")?)?;
    product(b, op, |b, [lhs, rhs]| b.contract(left.of(lhs), right.of(rhs)))
}

/// Gives the left operand a last axis of groups, with zeros outside each group, as XLA does.
fn ragged_dot(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let numbers = DimensionNumbers::of(op, "ragged_dot_dimension_numbers")?;
    let nested = numbers.0.get("dot_dimension_numbers").and_then(|dot| dot.as_fields());
    let [mut left, mut right] = Side::both(nested.map_or(numbers, DimensionNumbers))?;
    let [ragged] = numbers.axes("lhs_ragged_dimensions")?[..] else {
        return Err(Error::invalid("exactly one axis must be ragged"));
    };
    product(b, op, |b, [lhs, rhs]| {
        if left.batch.contains(&ragged) {
            return b.contract(left.of(lhs), right.of(rhs));
        }
        let rank = b.rank(lhs);
        let free = other_axes(rank, &[&left.batch[..], &left.depth].concat())?;
        let is_contracted = left.depth.contains(&ragged);
        let before = if is_contracted { &left.depth } else { &free }
            .iter()
            .take_while(|&&axis| axis != ragged);
        let leading: Vec<_> = left.batch.iter().chain(before).copied().collect();
        let grouped = in_groups(b, [lhs, op.input(2)?], ragged, &leading)?;
        if is_contracted {
            let products = b.contract(left.of(grouped), right.of(rhs))?;
            return b.move_axis(products, left.batch.len() + free.len(), 0);
        }
        left.depth.push(rank);
        right.depth.extend(numbers.axes("rhs_group_dimensions")?);
        b.contract(left.of(grouped), right.of(rhs))
    })
}

/// `sizes` has an axis of groups, alone or after the `leading` axes of `lhs`.
fn in_groups(
    b: &mut Builder,
    [lhs, sizes]: [ValueId; 2],
    ragged: usize,
    leading: &[usize],
) -> Result<ValueId> {
    let (rank, last) = (b.rank(lhs), b.rank(sizes).saturating_sub(1));
    ensure!(b.dtype(sizes).is_integer(), "{} cannot be the sizes of groups", b.ty(sizes));
    let shape = [b.shape(lhs), vec![length(b, sizes, last)?]].concat();
    let axes = [if last == 0 { &[] } else { leading }, &[rank]].concat();
    let sizes = b.convert(sizes, DType::I64)?;
    let positions = b.iota(TensorType::new(DType::I64, shape.clone()), ragged)?;
    let mut compare_with_bound = |how, exclusive| {
        let bounds =
            b.scan(Scan { reducer: Reducer::Sum, axis: last, reverse: false, exclusive }, sizes)?;
        let bounds = b.broadcast_axes(bounds, &shape, &axes)?;
        b.compare(how, positions, bounds)
    };
    let has_begun = compare_with_bound(Comparison::GreaterOrEqual, true)?;
    let goes_on = compare_with_bound(Comparison::Less, false)?;
    let (inside, lhs, zero) = (b.and(has_begun, goes_on)?, b.expand(lhs, rank)?, b.like(lhs, 0));
    b.select(inside, lhs, zero)
}
