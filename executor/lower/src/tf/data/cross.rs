//! Feature crosses: for each row, every way to take one value from each column.

use bytes::Bytes;
use opscope_ir::{DType, Tensor, element_count};
use opscope_runtime::{Error, Result, ensure};

use super::call::{Call, compute, list_attribute, result_dtype, type_of};
use super::elements::rows_of;
use super::hash;
use super::ragged::{rows_between, splits};
use super::sizes::{note_shape, shape_type, size_at};
use super::sparse::Sparse;
use super::strings::joined;
use crate::lowerer::Lowerer;
use crate::nn::farmhash::fingerprint;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::General;
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("RaggedCross", General(ragged)),
    ("SparseCross", General(sparse)),
    ("SparseCrossHashed", General(sparse_hashed)),
    ("SparseCrossV2", General(sparse_joined)),
];

const SEPARATOR: &[u8] = b"_X_";

struct Column {
    values: Tensor,
    /// The values of each row.
    rows: Vec<Vec<usize>>,
    is_sparse: bool,
}

impl Column {
    fn sparse(call: &Call, operands: [usize; 3]) -> Result<Column> {
        let sparse = Sparse::of(call, operands)?;
        Ok(Column { rows: sparse.rows(call)?, values: sparse.values, is_sparse: true })
    }

    fn dense(call: &Call, operand: usize) -> Result<Column> {
        let values = call.tensor(operand)?.clone();
        let (count, width) = rows_of(&values).map(|(count, row)| (count, element_count(row)))?;
        call.allow(count)?;
        let rows = (0..count).map(|row| (row * width..(row + 1) * width).collect()).collect();
        Ok(Column { values, rows, is_sparse: false })
    }

    fn ragged(call: &Call, [values, splits]: [usize; 2]) -> Result<Column> {
        let values = call.tensor(values)?.clone();
        let rows = rows_between(&call.sizes(splits)?, values.count())?;
        Ok(Column {
            values,
            rows: rows.into_iter().map(Vec::from_iter).collect(),
            is_sparse: false,
        })
    }

    /// Something for each value, which is a number or a string.
    fn mapped<T>(&self, number: impl Fn(i64) -> T, string: impl Fn(&Bytes) -> T) -> Vec<T> {
        let numbers = self.values.scalars().map(|value| number(value.to_i64()));
        numbers.chain(self.values.strings().map(string)).collect()
    }
}

/// The crosses of all rows, and how many each row has. `combine` gets one feature of each column.
fn cross<F: Clone, T>(
    call: &Call,
    columns: &[Column],
    features: impl Fn(&Column) -> Vec<F>,
    combine: impl Fn(&[F]) -> Result<T>,
) -> Result<(Vec<T>, Vec<usize>)> {
    let rows = columns.first().map_or(0, |first| first.rows.len());
    ensure!(columns.iter().all(|column| column.rows.len() == rows), "the batch sizes differ");
    let features: Vec<_> = columns.iter().map(features).collect();
    let (mut all, mut counts) = (Vec::new(), Vec::new());
    for row in 0..rows {
        let sizes: Vec<_> = columns.iter().map(|column| column.rows[row].len()).collect();
        let count = element_count(&sizes);
        call.allow(count.saturating_add(all.len()))?;
        for choice in 0..count {
            let feature = |column: usize| {
                let at = choice / element_count(&sizes[column + 1..]) % sizes[column];
                features[column][columns[column].rows[row][at]].clone()
            };
            all.push(combine(&(0..columns.len()).map(feature).collect::<Vec<_>>())?);
        }
        counts.push(count);
    }
    Ok((all, counts))
}

type Crossed = Result<(Tensor, Vec<usize>)>;

fn as_strings(call: &Call, columns: &[Column], separator: &[u8]) -> Crossed {
    let texts = |column: &Column| column.mapped(|number| number.to_string().into(), Bytes::clone);
    let (all, counts) = cross(call, columns, texts, |parts| {
        joined(call, &parts.iter().map(|part| &part[..]).collect::<Vec<_>>(), separator)
    })?;
    Ok((Tensor::from_strings([all.len()], all)?, counts))
}

fn as_buckets(
    call: &Call,
    columns: &[Column],
    (key, buckets): (Option<u64>, i64),
    hashes: impl Fn(&Column) -> Vec<u64>,
) -> Crossed {
    let buckets = if buckets > 0 { buckets } else { i64::MAX } as u64;
    let (all, counts) = cross(call, columns, hashes, |parts| {
        let hash = key.into_iter().chain(parts.iter().copied()).reduce(hash::joined);
        Ok((hash.unwrap_or(0) % buckets) as i64)
    })?;
    Ok((Tensor::from_vec([all.len()], all), counts))
}

/// What `SparseCross` and `RaggedCross` do, as their attributes say.
fn crosser(op: &Source) -> Result<impl Fn(&Call, &[Column]) -> Crossed + use<>> {
    let hashing = (Some(op.int("hash_key")? as u64), op.int("num_buckets")?);
    let is_hashed = op.flag("hashed_output");
    Ok(move |call: &Call, columns: &[Column]| match is_hashed {
        true => as_buckets(call, columns, hashing, |column| {
            column.mapped(|number| number as u64, |text| fingerprint(text))
        }),
        false => as_strings(call, columns, SEPARATOR),
    })
}

/// The operands are the sparse columns part by part, the dense ones, and `trailing` others.
fn sparse_cross(
    lowerer: &mut Lowerer,
    op: &Source,
    trailing: usize,
    crosser: impl Fn(&Call, &[Column]) -> Crossed + Send + Sync + 'static,
) -> Result<Vec<Value>> {
    let segments =
        op.attributes.ints("operandSegmentSizes").and_then(|sizes| sizes.first().copied());
    let sparse = segments.map_or(list_attribute(op, "sparse_types").len(), |count| count as usize);
    let end = op.inputs.len().saturating_sub(trailing);
    ensure!(sparse <= end / 3, "has too few operands");
    let mut results = compute(lowerer, op, &[None, None, shape_type(2)], move |call| {
        let of_sparse = (0..sparse).map(|n| Column::sparse(&call, [n, sparse + n, 2 * sparse + n]));
        let columns = of_sparse.chain((3 * sparse..end).map(|index| Column::dense(&call, index)));
        let (values, counts) = crosser(&call, &columns.collect::<Result<Vec<_>>>()?)?;
        Sparse::of_rows(&counts, values).finish()
    })?;
    let of_dense = type_of(&lowerer.b, op, 3 * sparse).filter(|_| 3 * sparse < end);
    let rows = match of_dense {
        Some(ty) => ty.shape.first().copied(),
        None if sparse > 0 => size_at(lowerer, op, 2 * sparse, 0)?,
        None => None,
    };
    note_shape(lowerer, &mut results[2], &[rows, None])?;
    Ok(results)
}

fn sparse(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    sparse_cross(lowerer, op, 0, crosser(op)?)
}

fn sparse_joined(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let last = op.inputs.len().saturating_sub(1);
    sparse_cross(lowerer, op, 1, move |call, columns| as_strings(call, columns, call.string(last)?))
}

fn sparse_hashed(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let first = op.inputs.len().saturating_sub(3);
    sparse_cross(lowerer, op, 3, move |call, columns| {
        let (is_strong, keyed) = (call.int(first + 1)? != 0, hash::keyed(&call.ints(first + 2)?)?);
        let hash = |bytes: &[u8]| if is_strong { keyed(bytes) } else { fingerprint(bytes) };
        as_buckets(call, columns, (None, call.int(first)?), |column| {
            // TensorFlow hashes the low half of a number, and that only in a sparse column.
            let number = |number: i64| match column.is_sparse || is_strong {
                true => hash(&(number as i32).to_le_bytes()),
                false => number as u64,
            };
            column.mapped(number, |text| hash(text))
        })
    })
}

fn ragged(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let (order, crosser) = (op.str("input_order")?.to_owned(), crosser(op)?);
    let dtype = result_dtype(op, 1, "out_row_splits_type").unwrap_or(DType::I64);
    let [ragged, sparse] = ['R', 'S'].map(|kind| order.matches(kind).count());
    compute(lowerer, op, &[None, None], move |call| {
        let column = |(index, kind): (usize, char)| {
            let (n, first) = (order[..index].matches(kind).count(), 2 * ragged);
            match kind {
                'R' => Column::ragged(&call, [n, ragged + n]),
                'S' => Column::sparse(&call, [0, 1, 2].map(|part| first + part * sparse + n)),
                'D' => Column::dense(&call, first + 3 * sparse + n),
                _ => Err(Error::invalid("input_order is not made of R, S and D")),
            }
        };
        let columns = order.char_indices().map(column).collect::<Result<Vec<_>>>()?;
        let (values, counts) = crosser(&call, &columns)?;
        Ok(vec![values, splits(dtype, counts)?])
    })
}
