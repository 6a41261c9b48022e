//! Turns the fuser's rewrites into findings: repeated sites together, with their measured saving.

use indexmap::IndexMap;
use opscope_reports::{Baseline, Blocked, Finding, FindingKind, InBaseline, Op, Verdict};
use opscope_runtime::{Costs, Graph, OriginId, Plan, Rewrite, RewriteKind};

use super::baseline::{Judgement, judge};
use super::ops::OpTable;
use super::parts::Roles;
use super::sample::Samples;

/// What findings are made from. Pairs are as written, then fused.
pub(super) struct Evidence<'a> {
    pub graph: &'a Graph,
    pub plans: [&'a Plan; 2],
    pub samples: &'a [Samples; 2],
    pub table: &'a OpTable,
}

impl Evidence<'_> {
    /// `is_converted` says that the model is what the TFLite converter made.
    pub fn findings(&self, baseline: Baseline, is_converted: bool) -> Vec<Finding> {
        let roles = Roles::new(self.graph);
        let costs = self.plans.map(|plan| plan.graph.costs());
        let finding = |(pattern, rewrites): (Vec<String>, Vec<&Rewrite>)| {
            let origins: Vec<_> =
                rewrites.iter().flat_map(|rewrite| rewrite.origins.clone()).collect();
            let [before, after] = self
                .samples
                .each_ref()
                .map(|samples| samples.times(&samples.steps_of_all(&origins)));
            // Each round gives a pair, so drift between rounds cancels.
            let savings = self.samples[0]
                .steadied(before.iter().zip(&after).map(|(before, after)| before - after));
            let interval = savings.median_interval();
            let (low_ms, high_ms) =
                interval.unwrap_or((savings.quantile(0.0), savings.quantile(1.0)));
            let [traffic_before, traffic_after] =
                costs.each_ref().map(|costs| self.traffic(costs, &origins));
            let judged =
                |rewrite: &&Rewrite| judge(baseline, is_converted, rewrite, &roles.parts(rewrite));
            let judgements: Vec<_> = rewrites.iter().map(judged).collect();
            let (in_baseline, baseline_ms) = self.baseline_share(&judgements, savings.median());
            Finding {
                kind: kind(rewrites[0]),
                rule: rule(rewrites[0]),
                pattern,
                sites: rewrites.iter().flat_map(|rewrite| self.sites(rewrite)).collect(),
                before_ms: self.samples[0].steadied(before).median(),
                after_ms: self.samples[1].steadied(after).median(),
                saved_ms: savings.median(),
                low_ms,
                high_ms,
                verdict: match interval {
                    Some((low, _)) if low > 0.0 => Verdict::Saves,
                    Some((_, high)) if high < 0.0 => Verdict::Loses,
                    _ => Verdict::Noise,
                },
                bytes_avoided: traffic_before
                    .zip(traffic_after)
                    .map(|(before, after)| before.saturating_sub(after)),
                in_baseline,
                baseline_ms,
                baseline_note: judgements[0].note.into(),
                excerpt: self.excerpt(rewrites[0]),
            }
        };
        self.grouped(false).map(finding).collect()
    }

    /// Whether the baseline makes a rewrite at its sites, and how much of the saving it gets. Where it
    /// joins only some of the ops, each of its kernels is taken to cost as much as its slowest op.
    fn baseline_share(&self, sites: &[Judgement], saved_ms: f64) -> (InBaseline, f64) {
        let all = |makes| sites.iter().all(|site| site.makes == makes);
        if all(InBaseline::Yes) {
            return (InBaseline::Yes, saved_ms);
        } else if all(InBaseline::No) {
            return (InBaseline::No, 0.0);
        }
        let absorbed = |kernel: &Vec<OriginId>| {
            let ids = kernel.iter().filter_map(|&origin| self.table.ids[origin]);
            let times = ids.map(|id| self.table.ops[id as usize].time_ms);
            times.clone().sum::<f64>() - times.fold(0.0, f64::max)
        };
        let absorbed: f64 = sites.iter().flat_map(|site| &site.kernels).map(absorbed).sum();
        (InBaseline::Partly, absorbed.min(saved_ms).max(0.0))
    }

    pub fn blocked(&self) -> Vec<Blocked> {
        let blocked = |(pattern, rewrites): (Vec<String>, Vec<&Rewrite>)| {
            let sites: Vec<Vec<_>> =
                rewrites.iter().map(|r| self.ops(r).map(|op| op.id).collect()).collect();
            let ops: std::collections::BTreeSet<_> = sites.iter().flatten().collect();
            Blocked {
                kind: kind(rewrites[0]),
                rule: rule(rewrites[0]),
                pattern,
                reason: rewrites[0]
                    .obstacle
                    .map(|obstacle| obstacle.reason.clause())
                    .unwrap_or_default()
                    .into(),
                culprits: rewrites
                    .iter()
                    .map(|rewrite| self.table.ids[rewrite.obstacle?.culprit?])
                    .collect(),
                time_ms: ops.into_iter().map(|&id| self.table.ops[id as usize].time_ms).sum(),
                excerpt: self.excerpt(rewrites[0]),
                sites,
            }
        };
        self.grouped(true).map(blocked).collect()
    }

    /// The rewrites that are alike, with their pattern.
    fn grouped(&self, blocked: bool) -> impl Iterator<Item = (Vec<String>, Vec<&Rewrite>)> {
        let mut groups = IndexMap::<_, Vec<&Rewrite>>::new();
        for rewrite in
            self.plans[1].rewrites.iter().filter(|rewrite| rewrite.obstacle.is_some() == blocked)
        {
            let pattern: Vec<_> = self.ops(rewrite).map(|op| op.op.clone()).collect();
            let key = (
                rewrite.kind,
                rewrite.activation,
                rewrite.obstacle.map(|obstacle| obstacle.reason),
            );
            if !pattern.is_empty() {
                groups.entry((pattern, key)).or_default().push(rewrite);
            }
        }
        groups.into_iter().map(|((pattern, _), rewrites)| (pattern, rewrites))
    }

    /// A rewrite's ops, without the constants and views that take no time, unless it has no others.
    fn origins(&self, rewrite: &Rewrite) -> Vec<OriginId> {
        let works = |origin: &OriginId| !self.samples[0].steps_of(*origin).is_empty();
        let working: Vec<_> = rewrite.origins.iter().copied().filter(works).collect();
        if working.is_empty() { rewrite.origins.clone() } else { working }
    }

    fn ops(&self, rewrite: &Rewrite) -> impl Iterator<Item = &Op> {
        self.origins(rewrite)
            .into_iter()
            .filter_map(|origin| Some(&self.table.ops[self.table.ids[origin]? as usize]))
    }

    /// Each of several contractions that were joined is a site, with the ops that follow it.
    fn sites(&self, rewrite: &Rewrite) -> Vec<Vec<u32>> {
        let (mut sites, mut has_contraction) = (vec![Vec::new()], false);
        for op in self.ops(rewrite) {
            let contracts =
                op.macs.is_some_and(|macs| macs > 0) && rewrite.kind != RewriteKind::Attention;
            if contracts && has_contraction {
                sites.push(Vec::new());
            }
            has_contraction |= contracts;
            sites.last_mut().into_iter().for_each(|site| site.push(op.id));
        }
        sites
    }

    /// The bytes that these ops read and write in one run.
    fn traffic(&self, costs: &Costs, origins: &[OriginId]) -> Option<u64> {
        origins.iter().try_fold(0u64, |sum, &origin| {
            let (cost, calls) = (
                costs[origin]?,
                self.table.ids[origin].map_or(0, |id| self.table.ops[id as usize].calls),
            );
            Some(sum.saturating_add(
                cost.bytes_read.saturating_add(cost.bytes_written).saturating_mul(calls),
            ))
        })
    }

    /// The ops as the file has them if it is text, and else by their names and types.
    fn excerpt(&self, rewrite: &Rewrite) -> String {
        const MOST_LINES: usize = 16;
        const LONGEST_LINE: usize = 240;
        let line = |&id: &OriginId| {
            let op = &self.table.ops[self.table.ids[id]? as usize];
            let source = self.graph.origins[id].source.as_ref()?;
            let span = source.module[source.op].span;
            let text = source
                .module
                .text
                .get(span.start..span.end.min(span.start + LONGEST_LINE))
                .unwrap_or_default();
            Some(
                match String::from_utf8_lossy(text)
                    .lines()
                    .next()
                    .filter(|_| !source.module[source.op].is_graph_node())
                {
                    Some(first) if first.len() < span.end - span.start => format!("{first} ..."),
                    Some(first) => first.to_owned(),
                    None => format!(
                        "{} = {}({}) -> {}",
                        op.name,
                        op.op,
                        op.inputs.join(", "),
                        op.outputs.join(", ")
                    ),
                },
            )
        };
        self.origins(rewrite)
            .iter()
            .filter_map(line)
            .take(MOST_LINES)
            .collect::<Vec<_>>()
            .join("\n")
    }
}

fn kind(rewrite: &Rewrite) -> FindingKind {
    if rewrite.kind.is_simplification() { FindingKind::Simplification } else { FindingKind::Fusion }
}

fn rule(rewrite: &Rewrite) -> String {
    match rewrite.activation {
        Some(activation) => format!("{} with {}", rewrite.kind.name(), activation.name()),
        None => rewrite.kind.name().into(),
    }
}
