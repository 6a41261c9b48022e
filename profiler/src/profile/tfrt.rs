//! What a run says of TFRT's scheduling: the batches that ran, and what each op waits for.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use cranelift_entity::{EntityRef, EntitySet, SecondaryMap};
use indexmap::IndexMap;
use opscope_ir::OpId;
use opscope_lower::Dialect;
use opscope_reports::{Batch, Op};
use opscope_runtime::{Graph, OriginId};

use super::ops::OpTable;

/// The batches of a step, by function and size.
pub(super) fn batches(graph: &Graph, table: &OpTable, ops: &[Op]) -> Vec<Batch> {
    let mut rows = IndexMap::<_, Batch>::new();
    let row = |origin: OriginId| table.ids[origin].map(|id| &ops[id as usize]);
    for id in graph.step_origins() {
        let calls = row(id).map_or(0, |op| op.calls);
        for batch in graph.origins[id].batches.iter().filter(|_| calls > 0) {
            let key = (&batch.function, batch.calls, batch.rows, batch.padded_rows);
            let total = rows.entry(key).or_insert_with(|| Batch {
                function: batch.function.to_string(),
                requests: batch.calls as u64,
                size: batch.rows as u64,
                padded_size: batch.padded_rows as u64,
                ..Batch::default()
            });
            let inside =
                (batch.origins.start.index()..batch.origins.end.index()).map(OriginId::new);
            total.batches += calls;
            total.time_ms += inside.filter_map(row).map(|op| op.time_ms).sum::<f64>();
        }
    }
    rows.into_values().collect()
}

/// Gives the ops of a TFRT program the producers that its text states. The core graph has no chains,
/// and passes values round a loop in variables, so it would hide both from the critical path.
///
/// A function starts when its call has all its operands, and the call ends with the function.
pub(super) fn state_producers(graph: &Graph, table: &mut OpTable) {
    let source = |id: OriginId| graph.origins[id].source.as_ref();
    let is_tfrt = |id| {
        source(id).is_some_and(|source| Dialect::of(&source.module[source.op]) == Dialect::Tfrt)
    };
    if !graph.step_origins().any(is_tfrt) {
        return;
    }
    let mut children = SecondaryMap::<OriginId, Vec<OriginId>>::new();
    let (mut latest, mut waits) = (HashMap::new(), Vec::new());
    let (mut has_user, mut batch_of) = (EntitySet::new(), HashMap::<_, OriginId>::new());
    for id in graph.step_origins() {
        let (origin, Some(source)) = (&graph.origins[id], source(id)) else { continue };
        let (module, key) =
            (&source.module, |op: OpId| (origin.caller, Arc::as_ptr(&source.module), op));
        let operands =
            origin.served.iter().chain([&source.op]).flat_map(|&op| &module[op].operands);
        let producers = operands.filter_map(|&value| latest.get(&key(module[value].producer?)));
        let mut producers: Vec<OriginId> = producers.copied().collect();
        producers.extend(batch_of.remove(&key(source.op)));
        has_user.extend(producers.iter().copied());
        batch_of.extend(origin.served.iter().map(|&op| (key(op), id)));
        latest.insert(key(source.op), id);
        origin.caller.into_iter().for_each(|caller| children[caller].push(id));
        waits.push((id, producers));
    }
    for (id, mut pending) in waits {
        let Some(row) = table.ids[id] else { continue };
        let mut rows: BTreeSet<_> =
            graph.origins[id].caller.and_then(|caller| table.ids[caller]).into_iter().collect();
        let mut seen = BTreeSet::new();
        while let Some(producer) = pending.pop() {
            if seen.insert(producer) {
                rows.extend(table.ids[producer]);
                pending
                    .extend(children[producer].iter().filter(|&&child| !has_user.contains(child)));
            }
        }
        // A conversion of layout comes between an op and its producers.
        let is_conversion = |&other: &u32| table.ops[other as usize].inserted;
        let conversions: Vec<_> =
            table.ops[row as usize].producers.iter().copied().filter(is_conversion).collect();
        for waiting in conversions.into_iter().chain([row]) {
            table.ops[waiting as usize].producers = rows.iter().copied().collect();
            rows.insert(waiting);
        }
    }
}
