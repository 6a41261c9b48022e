//! Turns the fuser's rewrites into findings: repeated sites together, with their measured saving.

use indexmap::IndexMap;
use opscope_reports::variant::{AS_WRITTEN, FUSED, RUNTIME};
use opscope_reports::{Blocked, Finding, FindingKind, InBaseline, Op, Run, Saving, Verdict};
use opscope_runtime::{Costs, Graph, OriginId, Plan, Rewrite, RewriteKind};

use super::baseline::{Judgement, judge, seen};
use super::ops::OpTable;
use super::parts::Roles;
use crate::Result;

/// What findings are made from.
pub(super) struct Evidence<'a> {
    pub graph: &'a Graph,
    /// As written, then fused.
    pub plans: [&'a Plan; 2],
    /// Of one whole run of each plan.
    pub costs: &'a [Costs; 2],
    pub table: &'a OpTable,
    /// With its steps, and the times of its ops.
    pub run: &'a Run,
}

impl Evidence<'_> {
    /// `is_converted` says that the model is what the TFLite converter made.
    pub fn findings(&self, is_converted: bool) -> Result<Vec<Finding>> {
        let (roles, kernels) = (Roles::new(self.graph), self.run.leaders(RUNTIME));
        let groups: Vec<_> = self.grouped(false).collect();
        let members = |(_, rewrites): &(_, Vec<&Rewrite>)| {
            let ids: Vec<_> = rewrites.iter().flat_map(|r| self.ops(r)).map(|op| op.id).collect();
            Vec::from_iter(self.run.with_conversions(&ids))
        };
        let savings =
            self.run.savings(&Vec::from_iter(groups.iter().map(members)), [AS_WRITTEN, FUSED])?;
        let judged = |rewrite: &&Rewrite| match self.run.runs(RUNTIME, true).next() {
            Some(_) => {
                let kernel =
                    |origin| self.table.ids[origin].and_then(|id| kernels.get(&id)).copied();
                let ops = self.table.working(&rewrite.origins).into_iter();
                seen(rewrite, &Vec::from_iter(ops.map(|origin| (origin, kernel(origin)))))
            }
            None => judge(self.run.summary.baseline, is_converted, rewrite, &roles.parts(rewrite)),
        };
        let finding = |((pattern, rewrites), saving): ((Vec<String>, Vec<&Rewrite>), Saving)| {
            let origins: Vec<_> =
                rewrites.iter().flat_map(|rewrite| rewrite.origins.clone()).collect();
            let saved_ms = saving.before_ms - saving.after_ms;
            let [traffic_before, traffic_after] =
                self.costs.each_ref().map(|costs| Self::traffic(costs, &origins));
            let judgements: Vec<_> = rewrites.iter().map(judged).collect();
            let (in_baseline, baseline_ms) = self.baseline_share(&judgements, saved_ms);
            Finding {
                kind: kind(rewrites[0]),
                rule: rule(rewrites[0]),
                pattern,
                sites: rewrites.iter().flat_map(|rewrite| self.sites(rewrite)).collect(),
                before_ms: saving.before_ms,
                after_ms: saving.after_ms,
                saved_ms,
                low_ms: saving.interval_ms.map(|(low, _)| low),
                high_ms: saving.interval_ms.map(|(_, high)| high),
                verdict: match saving.interval_ms.filter(|_| self.run.doubt().is_none()) {
                    Some((low, _)) if low > 0.0 => Verdict::Saves,
                    Some((_, high)) if high < 0.0 => Verdict::Loses,
                    Some(_) => Verdict::Noise,
                    None => Verdict::Unmeasured,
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
        Ok(groups.into_iter().zip(savings).map(finding).collect())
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
            let times = ids.map(|id| self.run.ops[id as usize].time_ms);
            times.clone().sum::<f64>() - times.fold(0.0, f64::max)
        };
        let absorbed: f64 = sites.iter().flat_map(|site| &site.kernels).map(absorbed).sum();
        (InBaseline::Partly, absorbed.min(saved_ms).max(0.0))
    }

    pub fn blocked(&self) -> Vec<Blocked> {
        let blocked = |(pattern, rewrites): (Vec<String>, Vec<&Rewrite>)| {
            let sites: Vec<Vec<_>> =
                rewrites.iter().map(|r| self.ops(r).map(|op| op.id).collect()).collect();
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
                time_ms: self.run.site_ms(&sites.concat()),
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

    fn ops(&self, rewrite: &Rewrite) -> impl Iterator<Item = &Op> {
        self.table
            .working(&rewrite.origins)
            .into_iter()
            .filter_map(|origin| Some(&self.run.ops[self.table.ids[origin]? as usize]))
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
    fn traffic(costs: &Costs, origins: &[OriginId]) -> Option<u64> {
        origins.iter().try_fold(0u64, |sum, &origin| {
            let cost = costs[origin]?;
            Some(sum.saturating_add(cost.bytes_read).saturating_add(cost.bytes_written))
        })
    }

    /// The ops as the file has them if it is text, and else by their names and types.
    fn excerpt(&self, rewrite: &Rewrite) -> String {
        const MOST_LINES: usize = 16;
        const LONGEST_LINE: usize = 240;
        let line = |&id: &OriginId| {
            let op = &self.run.ops[self.table.ids[id]? as usize];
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
        self.table
            .working(&rewrite.origins)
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
        Some(activation) => format!("{} ({})", rewrite.kind.name(), activation.name()),
        None => rewrite.kind.name().into(),
    }
}
