//! The table of ops: a row for each source op, and for each change of layout that a plan adds.

use std::collections::HashMap;

use cranelift_entity::SecondaryMap;
use opscope_reports::{LiveMemory, Op, PeakTensor, Step};
use opscope_runtime::{Cost, Costs, Graph, OriginId, Plan};

use super::provenance::describe;
use crate::measure::{PlanVariant, TimedStep};

#[derive(Default)]
pub(crate) struct OpTable {
    pub ops: Vec<Op>,
    /// The row of each origin that is part of a step.
    pub ids: SecondaryMap<OriginId, Option<u32>>,
    /// The steps of the as-written plan that each origin is charged with.
    steps_of: SecondaryMap<OriginId, Vec<usize>>,
    /// The row of each of those steps that is a conversion.
    conversions: HashMap<usize, u32>,
}

impl OpTable {
    /// `graph` is as lowered. Without an as-written plan that has run, every op counts as skipped.
    /// `measured` has that plan's costs in one whole run.
    pub fn new(graph: &Graph, written: Option<&PlanVariant>, measured: &Costs) -> OpTable {
        let mut table = OpTable::default();
        let steps = written.map_or(&[][..], |written| &written.plan.steps);
        steps.iter().enumerate().for_each(|(index, step)| table.steps_of[step.origin].push(index));
        let counted = written.is_none().then(|| graph.costs_as_written().unwrap_or_default());
        let measured_calls = written.map(|written| written.plan.block_calls(&written.calls));
        let static_calls = graph.static_calls();
        let start_ms = |step: &usize| written?.starts_ms[*step];
        for (id, origin) in graph.step_origins().map(|id| (id, &graph.origins[id])) {
            let caller = origin.caller.and_then(|caller| table.ids[caller]);
            let mut row = describe(graph, origin, caller.map(|id| &table.ops[id as usize]));
            let producers =
                origin.operands.iter().filter_map(|&value| table.ids[graph.producer(value).origin]);
            row.producers = producers.collect();
            row.producers.dedup();

            let (conversions, own): (Vec<usize>, Vec<_>) =
                table.steps_of[id].iter().partition(|&&step| steps[step].conversion.is_some());
            for (step, written) in conversions.into_iter().filter_map(|step| Some((step, written?)))
            {
                let conversion = conversion(&row, &written.plan, step, written.calls[step]);
                let added = table.push(Op { start_ms: start_ms(&step), ..conversion });
                table.conversions.insert(step, added);
                row.producers.push(added);
            }
            let calls = measured_calls.as_ref().map(|calls| calls[origin.block]);
            let calls = calls.or(static_calls[origin.block]);
            row.calls = calls.unwrap_or(0);
            row.skipped |= written.is_none();
            row.slow_path = own.iter().any(|&step| steps[step].slow);
            row.start_ms = own.iter().filter_map(start_ms).reduce(f64::min);
            let cost =
                counted.as_ref().map_or(measured[id], |costs| Some(costs[id]?.times(calls?)));
            set_cost(&mut row, cost);
            table.ids[id] = Some(table.push(row));
        }
        table
    }

    fn push(&mut self, row: Op) -> u32 {
        let id = self.ops.len() as u32;
        self.ops.push(Op { id, ..row });
        id
    }

    /// Whether the op takes time as written.
    pub fn works(&self, origin: OriginId) -> bool {
        !self.steps_of[origin].is_empty()
    }

    /// These ops without the constants and views that take no time, unless there are no others.
    pub fn working(&self, origins: &[OriginId]) -> Vec<OriginId> {
        let working: Vec<_> = origins.iter().copied().filter(|&id| self.works(id)).collect();
        if working.is_empty() { origins.into() } else { working }
    }

    pub fn rows(&self, origins: &[OriginId]) -> Vec<u32> {
        origins.iter().filter_map(|&origin| self.ids[origin]).collect()
    }

    /// A variant's steps as they are stored.
    pub fn stored(&self, variant: &str, steps: Vec<TimedStep>) -> Vec<Step> {
        use opscope_reports::variant::{AS_WRITTEN, FUSED};
        let step = |(index, TimedStep { kernel, origins, times_ms })| {
            let ops = match (variant, self.conversions.get(&index)) {
                (AS_WRITTEN, Some(&conversion)) => vec![conversion],
                (FUSED, _) => self.rows(&self.working(&origins)),
                _ => self.rows(&origins),
            };
            Step { variant: variant.into(), kernel, ops, times_ms }
        };
        steps.into_iter().enumerate().map(step).collect()
    }

    pub fn memory(
        &self,
        which: opscope_reports::Plan,
        plan: &Plan,
    ) -> impl Iterator<Item = LiveMemory> {
        plan.steps.iter().zip(0..).map(move |(step, number)| LiveMemory {
            plan: which,
            step: number,
            op_id: self.ids[step.origin],
            bytes: step.live_bytes as u64,
        })
    }

    pub fn peak(
        &self,
        which: opscope_reports::Plan,
        plan: &Plan,
    ) -> impl Iterator<Item = PeakTensor> {
        plan.peak.iter().map(move |tensor| PeakTensor {
            plan: which,
            op_id: tensor.origin.and_then(|origin| self.ids[origin]),
            shape: tensor.ty.to_string(),
            bytes: tensor.ty.byte_size() as u64,
        })
    }
}

/// The row of a conversion, which stands where the op that needs it does.
fn conversion(needed_by: &Op, plan: &Plan, step: usize, calls: u64) -> Op {
    let ty = plan.steps[step].conversion.as_slice();
    let shapes: Vec<_> = ty.iter().map(ToString::to_string).collect();
    let bytes = ty.iter().map(|ty| ty.byte_size() as u64).sum();
    let mut row = Op {
        op: "(layout conversion)".into(),
        inputs: shapes.clone(),
        outputs: shapes,
        calls,
        inserted: true,
        contains: Vec::new(),
        tfrt_key: None,
        tfrt_cost: None,
        ..needed_by.clone()
    };
    let each = Cost { bytes_read: bytes, bytes_written: bytes, ..Cost::default() };
    set_cost(&mut row, Some(each.times(calls)));
    row
}

fn set_cost(row: &mut Op, all_calls: Option<Cost>) {
    let total = |part: fn(Cost) -> u64| all_calls.map(part);
    (row.macs, row.flops) = (total(|cost| cost.work.macs), total(|cost| cost.work.flops));
    row.transcendentals = total(|cost| cost.work.transcendentals);
    (row.bytes_read, row.bytes_written) =
        (total(|cost| cost.bytes_read), total(|cost| cost.bytes_written));
}
