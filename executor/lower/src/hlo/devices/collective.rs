//! Ops that exchange tensors between devices, or tell a device its number.

use opscope_import::hlo::sharding;
use opscope_ir::{Attribute, DType, Op};
use opscope_runtime::{Builder, Error, Result, ValueId, ensure};

use super::{Devices, Grid, gathered, grid, running, spread};
use crate::hlo::body::{Body, region};
use crate::hlo::{as_tensors, as_values, each, length, row_name};
use crate::lowerer::Lowerer;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::General;
use crate::value::Value;

pub(in crate::hlo) const EXCHANGES: Family = &[
    ("all_gather", General(|lowerer, op| exchange(lowerer, op, all_gather))),
    ("all_reduce", General(|lowerer, op| exchange(lowerer, op, all_reduce))),
    ("all_to_all", General(all_to_all)),
    ("collective_broadcast", General(|lowerer, op| exchange(lowerer, op, from_first))),
    ("collective_permute", General(collective_permute)),
    ("collective_reduce", General(|lowerer, op| exchange(lowerer, op, alone))),
    ("cross-replica-sum", General(|lowerer, op| exchange(lowerer, op, sum))),
    ("reduce_scatter", General(|lowerer, op| exchange(lowerer, op, reduce_scatter))),
];

pub(in crate::hlo) const NUMBERS: Family = &[
    ("partition_id", General(|lowerer, _| number(lowerer, |device, all| device % all))),
    ("replica_id", General(|lowerer, _| number(lowerer, |device, all| device / all))),
];

fn is_among(op: &Op, family: Family) -> bool {
    let name = row_name(op);
    family.iter().any(|(row, _)| *row == name)
}

pub(super) fn is_exchange(op: &Op) -> bool {
    is_among(op, EXCHANGES)
}

pub(super) fn asks_number(op: &Op) -> bool {
    is_among(op, NUMBERS)
}

/// `part` takes the device's number and the number of partitions.
fn number(lowerer: &mut Lowerer, part: fn(usize, usize) -> usize) -> Result<Vec<Value>> {
    let number = part(lowerer.state::<Devices>().turn.unwrap_or(0), grid(lowerer).partitions);
    Ok(vec![Value::Tensor(lowerer.b.scalar(DType::U32, number as u64))])
}

/// The rows of an attribute, without the -1 that pads them.
fn rows(op: &Source, name: &str) -> Result<Vec<Vec<usize>>> {
    let Some(attribute) = op.attributes.get(name) else { return Ok(Vec::new()) };
    if let Some(text) = attribute.as_str() {
        return sharding::groups(text).map_err(|error| Error::invalid(error.to_string()));
    }
    let width = attribute.as_tensor().and_then(|tensor| tensor.shape().last().copied());
    let numbers = op.ints(name)?;
    let row = |row: &[i64]| row.iter().filter_map(|&number| number.try_into().ok()).collect();
    Ok(numbers.chunks(width.unwrap_or(numbers.len()).max(1)).map(row).collect())
}

/// The groups of an op, as indices among the running devices. What the numbers in the attribute
/// count depends on the op and its channel, as StableHLO's specification has it.
fn groups(lowerer: &mut Lowerer, op: &Source, name: &str) -> Result<Vec<Vec<usize>>> {
    let (Grid { replicas, partitions }, running) = (grid(lowerer), running(lowerer));
    let channel = op.attributes.get("channel_handle").and_then(Attribute::as_fields);
    let has_channel = channel.and_then(|fields| fields.int("handle")).is_some_and(|id| id > 0);
    let is_flat = op.flag("use_global_device_ids");
    let row = row_name(op.op());
    let may_cross_both = matches!(&*row, "all_gather" | "all_reduce" | "reduce_scatter");
    // A number stands for `width` devices from `number * stride`, in each of `copies` groups.
    let (limit, stride, width, copies, step) = match (has_channel, may_cross_both) {
        _ if is_flat => (replicas * partitions, 1, 1, 1, 0),
        (false, _) => (replicas, partitions, 1, partitions, 1),
        (true, false) => (partitions, 1, 1, replicas, partitions),
        (true, true) => (replicas, partitions, partitions, 1, 0),
    };
    let mut stated = rows(op, name)?;
    if stated.is_empty() && name == "replica_groups" {
        stated.push((0..limit).collect());
    }
    if let Some(beyond) = stated.iter().flatten().find(|&&number| number >= limit) {
        return Err(Error::unsupported(format!(
            "an exchange with device {beyond}, in a module that states {limit} device(s)"
        )));
    }
    let group = |numbers: &Vec<usize>, start: usize| {
        let devices =
            (0..width).flat_map(|at| numbers.iter().map(move |n| start + n * stride + at));
        devices.map(|device| running.binary_search(&device).ok()).collect::<Option<Vec<_>>>()
    };
    let all = (0..copies).flat_map(|copy| stated.iter().map(move |numbers| (numbers, copy * step)));
    Ok(all.filter_map(|(numbers, start)| group(numbers, start)).filter(|g| !g.is_empty()).collect())
}

/// From the tensor of each member of a group, the result of each.
type Exchange = for<'m> fn(&mut Lowerer<'m>, &Source<'m>, Vec<ValueId>) -> Result<Vec<ValueId>>;

/// Exchanges each operand on its own.
fn exchange<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>, how: Exchange) -> Result<Vec<Value>> {
    let groups = groups(lowerer, op, "replica_groups")?;
    let may_leave_out = row_name(op.op()) == "collective_broadcast";
    for_operands(lowerer, op, |lowerer, shards, results| {
        for group in &groups {
            let found = how(lowerer, op, group.iter().map(|&member| shards[member]).collect())?;
            group.iter().zip(found).for_each(|(&member, result)| results[member] = Some(result));
        }
        ensure!(may_leave_out || !results.contains(&None), "a device is in no group");
        Ok(())
    })
}

/// `send` has an operand of each device, and fills in their results. Those that it leaves are zero.
fn for_operands<'m>(
    lowerer: &mut Lowerer<'m>,
    op: &Source<'m>,
    mut send: impl FnMut(&mut Lowerer<'m>, &[ValueId], &mut [Option<ValueId>]) -> Result<()>,
) -> Result<Vec<Value>> {
    let count = running(lowerer).len();
    let exchanged = |(index, operand)| {
        let (shards, mut results) = (as_tensors(&spread(operand, count)?)?, vec![None; count]);
        send(lowerer, &shards, &mut results)?;
        let b = &mut lowerer.b;
        let received = |result: Option<ValueId>| {
            let result = result.unwrap_or_else(|| b.splat(b.ty(shards[0]), 0));
            b.convert(result, op.result_dtype(index)?).map(Value::Tensor)
        };
        Ok(gathered(results.into_iter().map(received).collect::<Result<_>>()?))
    };
    op.inputs.iter().enumerate().map(exchanged).collect()
}

/// The first device keeps a tensor, and the others are sent copies.
fn for_all(b: &mut Builder, tensor: ValueId, count: usize) -> Vec<ValueId> {
    (0..count).map(|index| if index == 0 { tensor } else { b.copy(tensor) }).collect()
}

fn from_first(lowerer: &mut Lowerer, _: &Source, all: Vec<ValueId>) -> Result<Vec<ValueId>> {
    Ok(for_all(&mut lowerer.b, all[0], all.len()))
}

fn alone(_: &mut Lowerer, _: &Source, all: Vec<ValueId>) -> Result<Vec<ValueId>> {
    if all.len() == 1 { Ok(all) } else { Err(Error::unsupported("a group of several devices")) }
}

fn all_gather(lowerer: &mut Lowerer, op: &Source, all: Vec<ValueId>) -> Result<Vec<ValueId>> {
    let whole = lowerer.b.concatenate(&all, op.size("all_gather_dim")?)?;
    Ok(for_all(&mut lowerer.b, whole, all.len()))
}

fn sum(lowerer: &mut Lowerer, _: &Source, all: Vec<ValueId>) -> Result<Vec<ValueId>> {
    let total = all[1..].iter().try_fold(all[0], |total, &term| lowerer.b.add(total, term))?;
    Ok(for_all(&mut lowerer.b, total, all.len()))
}

fn reduced<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>, all: &[ValueId]) -> Result<ValueId> {
    let block = region(lowerer, op, 0)?;
    let body = Body::combining(lowerer, block, 1)?;
    let mut total = body.promote(&mut lowerer.b, &all[..1])?;
    for &term in &all[1..] {
        let term = body.promote(&mut lowerer.b, &[term])?;
        total = body.combine(lowerer, &total, &term)?;
    }
    Ok(total[0])
}

fn all_reduce<'m>(
    lowerer: &mut Lowerer<'m>,
    op: &Source<'m>,
    all: Vec<ValueId>,
) -> Result<Vec<ValueId>> {
    let total = reduced(lowerer, op, &all)?;
    Ok(for_all(&mut lowerer.b, total, all.len()))
}

/// One of `count` equal parts along an axis.
fn part(
    b: &mut Builder,
    whole: ValueId,
    axis: usize,
    [index, count]: [usize; 2],
) -> Result<ValueId> {
    let size = length(b, whole, axis)?;
    ensure!(size.is_multiple_of(count), "{} has no {count} equal parts", b.ty(whole));
    b.narrow(whole, axis, index * (size / count), size / count)
}

fn reduce_scatter<'m>(
    lowerer: &mut Lowerer<'m>,
    op: &Source<'m>,
    all: Vec<ValueId>,
) -> Result<Vec<ValueId>> {
    let (total, axis) = (reduced(lowerer, op, &all)?, op.size("scatter_dimension")?);
    (0..all.len()).map(|index| part(&mut lowerer.b, total, axis, [index, all.len()])).collect()
}

fn all_to_all<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    if op.attributes.get("split_dimension").is_none() {
        return swap_operands(lowerer, op);
    }
    exchange(lowerer, op, |lowerer, op, all| {
        let (b, axis) = (&mut lowerer.b, op.size("split_dimension")?);
        let received = |index| {
            let parts = each(&all, |sent| part(b, sent, axis, [index, all.len()]))?;
            b.concatenate(&parts, op.size("concat_dimension")?)
        };
        (0..all.len()).map(received).collect()
    })
}

/// XLA's form of `all_to_all`, with an operand for each member of the group.
fn swap_operands(lowerer: &mut Lowerer, op: &Source) -> Result<Vec<Value>> {
    let count = running(lowerer).len();
    let sent = op.inputs.iter().map(|operand| as_tensors(&spread(operand, count)?));
    let sent = sent.collect::<Result<Vec<_>>>()?;
    let mut results = vec![vec![None; count]; sent.len()];
    for group in groups(lowerer, op, "replica_groups")? {
        ensure!(group.len() == sent.len(), "needs an operand for each of {} devices", group.len());
        for (result, &sender) in results.iter_mut().zip(&group) {
            for (operand, &receiver) in sent.iter().zip(&group) {
                result[receiver] = Some(lowerer.b.copy(operand[sender]));
            }
        }
    }
    let whole =
        |result: Vec<_>| Some(gathered(as_values(result.into_iter().collect::<Option<_>>()?)));
    let results = results.into_iter().map(whole).collect::<Option<_>>();
    results.ok_or_else(|| Error::invalid("a device is in no group"))
}

fn collective_permute<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let pairs = groups(lowerer, op, "source_target_pairs")?;
    for_operands(lowerer, op, |lowerer, shards, results| {
        for pair in &pairs {
            ensure!(pair.len() == 2, "{pair:?} is not a source and a target");
            results[pair[1]] = Some(lowerer.b.copy(shards[pair[0]]));
        }
        Ok(())
    })
}
