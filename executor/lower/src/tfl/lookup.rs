//! Reading and writing at the indices that a tensor holds.

use opscope_ir::{DType, Quantization};
use opscope_runtime::ops::OutOfRange;
use opscope_runtime::{Binary, Builder, Comparison, Result, Unary, ValueId, ensure};

use super::quantized::{stored_operand, with_signed_weights};
use crate::algebra::formula;
use crate::common::arrays::scatter_into_zeros;
use crate::common::operands::shape_operand;
use crate::nn::dimensions;
use crate::nn::gather::{Update, batch_axes, gather, gather_nd, scatter_nd, update_at};
use crate::nn::order::binary_search;
use crate::nn::quantization::{Affine, Granularity, block_parameters};
use crate::source::{Source, axis_of};
use crate::table::Family;
use crate::table::Rule::{Many, One};

pub(super) const OPS: Family = &[
    ("embedding_lookup", One(embedding_lookup)),
    ("embedding_lookup_sparse", One(embedding_lookup_sparse)),
    ("gather", One(gather_along)),
    ("gather_nd", One(|b, op| gather_nd(b, op.operands()?, OutOfRange::Fail))),
    ("hashtable_lookup", Many(hashtable_lookup)),
    ("scatter_nd", One(|b, op| scatter_into_zeros(b, op, OutOfRange::Fail))),
    ("sparse_to_dense", One(sparse_to_dense)),
];

/// Values of four bits come out as bytes.
fn gather_along(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let [params, indices] = op.operands()?;
    let batch_axes = batch_axes(b, indices, op.attributes.int("batch_dims").unwrap_or(0))?;
    let taken =
        gather(b, [params, indices], axis_of(op.int("axis")?, b.rank(params))?, batch_axes)?;
    b.convert(taken, op.result_dtype(0)?)
}

/// Only the rows that are looked up are dequantized, each by its own scales if it has any.
fn embedding_lookup(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let op = &with_signed_weights(b, op)?;
    let (ids, table, dtype) = (op.input(0)?, stored_operand(op, 1)?, op.result_dtype(0)?);
    let list = b.reshape(ids, &[b.ty(ids).count()])?;
    let rows = b.take(table.value, list, 0, OutOfRange::Fail)?;
    let shape = b.shape(rows);
    let rows = match table.scheme.filter(|_| dtype.is_float()) {
        None => rows,
        Some(scheme @ Quantization { axis: Some(0), .. }) => {
            let all = Affine::of(b, scheme, &b.shape(table.value)[..1])?;
            let [scales, zeros] =
                [all.scales, all.zeros].map(|all| b.take(all, list, 0, OutOfRange::Fail));
            Affine::new(b, [scales?, zeros?], &shape, Granularity::Axis(0))?.dequantize(b, rows)?
        }
        Some(Quantization { blocks: Some(blocks), .. }) => {
            let (mut block, mut parameters) = block_parameters(b, blocks, &b.shape(table.value));
            let owners =
                b.with_number(Binary::Divide, list, std::mem::replace(&mut block[0], 1) as u64)?;
            for parameter in &mut parameters {
                if b.rank(*parameter) > 0 {
                    *parameter = b.take(*parameter, owners, 0, OutOfRange::Fail)?;
                }
            }
            Affine::new(b, parameters, &shape, Granularity::Blocks(&block))?.dequantize(b, rows)?
        }
        Some(_) => table.with(rows).real(b)?,
    };
    let rows = b.convert(rows, dtype)?;
    b.reshape(rows, &[&b.shape(ids), &shape[1..]].concat())
}

/// The ids and their weights are the values of a sparse tensor, whose last axis is summed over.
fn embedding_lookup_sparse(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ([ids, indices, _, weights, table], mut bags) = (op.operands()?, shape_operand(b, op, 2)?);
    ensure!(bags.pop().is_some(), "the sparse tensor has no axis");
    let (rows, [count]) = (b.take(table, ids, 0, OutOfRange::Fail)?, dimensions(b, ids)?);
    let row = b.shape(rows)[1..].to_vec();
    let (places, weights) = (
        b.narrow(indices, 1, 0, bags.len())?,
        b.reshape(weights, &[vec![count], vec![1; row.len()]].concat())?,
    );
    let by_bag = |b: &mut Builder, terms: ValueId| {
        let shape = [&bags, &b.shape(terms)[1..]].concat();
        scatter_nd(b, [places, terms], shape, OutOfRange::Fail)
    };
    let weighted = b.multiply(rows, weights)?;
    let sums = by_bag(b, weighted)?;
    let divisors = match op.str("combiner")? {
        "SUM" => return Ok(sums),
        "MEAN" => by_bag(b, weights)?,
        _ => {
            let squares = b.multiply(weights, weights)?;
            let totals = by_bag(b, squares)?;
            b.unary(Unary::Sqrt, totals)?
        }
    };
    let ones = b.splat(b.ty(weights), 1);
    let sizes = by_bag(b, ones)?;
    formula(b, [sums, divisors, sizes], |[sums, divisors, sizes]| {
        sizes.equals(0.0).select(0.0, sums / divisors)
    })
}

/// Of the keys wanted, all keys in order, and their rows. Gives the rows, which are zero for a key
/// that is not there, and a byte for each that says if it is.
fn hashtable_lookup(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let [wanted, keys, rows] = op.operands()?;
    let ([count], [size]) = (dimensions(b, wanted)?, dimensions(b, keys)?);
    ensure!(
        b.shape(rows).starts_with(&[size]),
        "{} are not the rows of {}",
        b.ty(rows),
        b.ty(keys)
    );
    let lines = [b.expand(keys, 0)?, b.expand(wanted, 0)?];
    let places = binary_search(b, lines, false)?;
    let places = b.reshape(places, &[count])?;
    let nearest = b.take(keys, places, 0, OutOfRange::Clamp)?;
    let (is_there, nowhere) = (b.compare(Comparison::Equal, nearest, wanted)?, b.like(places, -1));
    let places = b.select(is_there, places, nowhere)?;
    Ok(vec![b.take(rows, places, 0, OutOfRange::Skip)?, b.convert(is_there, DType::U8)?])
}

fn sparse_to_dense(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let ([indices, _, values, default], shape) = (op.operands()?, shape_operand(b, op, 1)?);
    let count = b.shape(indices).first().copied().unwrap_or(1);
    let (indices, values) =
        (b.reshape(indices, &[count, shape.len()])?, b.broadcast(values, &[count])?);
    let default = b.reshape(default, &[])?;
    let dense = b.broadcast(default, &shape)?;
    update_at(b, [dense, indices, values], Update::Replace, OutOfRange::Fail)
}
