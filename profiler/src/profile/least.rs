//! The least time that the machine allows for each step of the fused plan.

use std::collections::{BTreeMap, BTreeSet};

use opscope_reports::{Ceilings, Run};
use opscope_runtime::ops::Op;
use opscope_runtime::{Costs, Plan};

/// The FLOPs and bytes of the fused steps that each op leads, and whether one multiplies bytes.
#[derive(Default)]
pub(crate) struct FusedWork(BTreeMap<u32, ([u64; 2], bool)>);

impl FusedWork {
    pub(super) fn of(run: &Run, fused: &Plan, costs: &Costs) -> FusedWork {
        let steps = run.steps.iter().filter(|step| step.variant == opscope_reports::variant::FUSED);
        let origins = fused.steps.iter().map(|step| step.origin);
        let leaders: BTreeMap<_, _> = origins
            .zip(steps)
            .filter_map(|(origin, step)| Some((origin, run.leader(&step.ops)?)))
            .collect();
        let nodes = fused.steps.iter().filter_map(|step| Some(&fused.graph[step.node?]));
        let integer = nodes.filter(|node| matches!(node.op, Op::QuantizedConvolution(_)));
        let integer = BTreeSet::from_iter(integer.map(|node| node.origin));
        let mut work = FusedWork::default();
        for (origin, leader) in leaders {
            // Work that is unknown raises no lower bound.
            let cost = costs[origin].unwrap_or_default();
            let amounts = [cost.work.flops, cost.bytes_read.saturating_add(cost.bytes_written)];
            let (sums, is_integer) = work.0.entry(leader).or_default();
            *is_integer |= integer.contains(&origin);
            for (sum, each) in sums.iter_mut().zip(amounts) {
                *sum = sum.saturating_add(each);
            }
        }
        work
    }

    /// A kernel can beat the roofline, with its data in cache or with fewer multiplications than the
    /// textbook's. What was measured is then the least that is known to be possible.
    pub(super) fn bound(&self, run: &mut Run, ceilings: Ceilings) {
        for op in &mut run.ops {
            let ([flops, bytes], is_integer) = self.0.get(&op.id).copied().unwrap_or_default();
            let [compute_ms, memory_ms] = ceilings.for_integers(is_integer).times_ms(flops, bytes);
            op.least_ms = op.fused_ms.map(|ms| ms.min(compute_ms.max(memory_ms)));
        }
    }
}
