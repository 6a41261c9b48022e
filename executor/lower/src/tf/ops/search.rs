//! Ops that select elements by their values, so that the size of the result depends on data.

use opscope_ir::{DType, element_count};
use opscope_runtime::{Error, Result, ensure};

use super::arguments::index_dtype;
use super::arrange::part_count;
use crate::common::open_ended::{declared_types, open_ended, unique, where_true};
use crate::lowerer::Lowerer;
use crate::nn::search::{difference, runs};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::General;
use crate::value::Value;

pub(super) const OPS: Family = &[
    ("DynamicPartition", General(dynamic_partition)),
    ("ListDiff", General(list_diff)),
    ("Unique", General(distinct)),
    ("UniqueV2", General(distinct)),
    ("UniqueWithCounts", General(distinct)),
    ("UniqueWithCountsV2", General(distinct)),
    ("Where", General(where_true)),
];

fn distinct(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    unique(lowerer, op, index_dtype(op, 1, "out_idx", DType::I32)?)
}

fn list_diff(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let (dtype, operands) =
        (index_dtype(op, 1, "out_idx", DType::I32)?, [op.value(0)?.clone(), op.value(1)?.clone()]);
    open_ended(lowerer, &operands, declared_types(op, 2), move |inputs| {
        difference(&inputs[0], &inputs[1], dtype)
    })
}

fn dynamic_partition(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let (count, operands) =
        (part_count(op, "num_partitions")?, [op.value(0)?.clone(), op.value(1)?.clone()]);
    open_ended(lowerer, &operands, declared_types(op, count), move |inputs| {
        let (data, partitions) = (&inputs[0], &inputs[1]);
        let unfit =
            || Error::invalid(format!("{} does not partition {}", partitions.ty(), data.ty()));
        let row = data.shape().strip_prefix(partitions.shape()).ok_or_else(unfit)?;
        let mut members = vec![Vec::new(); count];
        for (index, part) in partitions.to_i64s().into_iter().enumerate() {
            ensure!((0..count as i64).contains(&part), "partition {part} is not in [0, {count})");
            members[part as usize].push(index);
        }
        let part = |rows: &Vec<usize>| {
            runs(data, rows.iter().copied(), element_count(row), [&[rows.len()], row].concat())
        };
        members.iter().map(part).collect()
    })
}
