//! A run in plain sentences: what is slow, why, where, and what to try first.

use std::collections::BTreeMap;

use crate::analysis::roofline::{Bound, Roof};
use crate::run::{Blocked, Finding, FindingKind, Group, InBaseline, Op, Run, Verdict};
use crate::text::{counted, duration, percent, short_op, shorten};

/// Less than this share of the run is not worth a place among the first findings.
const WORTH_TRYING: f64 = 0.005;

pub(crate) struct Insight {
    pub headline: String,
    pub detail: String,
    /// The id of the part of the page that holds the evidence.
    pub anchor: String,
}

impl Run {
    /// The slowest op type, what bounds it, and the place where most of its time is spent.
    pub(crate) fn hot_spot(&self, by_type: &[Group]) -> Option<String> {
        let slowest = by_type.first().filter(|group| group.time_ms > 0.0)?;
        let ops: Vec<_> = self.ops.iter().filter(|op| op.op == slowest.key).collect();
        let share = |ms| self.share(ms);
        let mut text = format!(
            "{} takes {} of the time, {} in {}",
            shorten(&slowest.key, 60),
            share(slowest.time_ms),
            duration(slowest.time_ms),
            counted(slowest.count, "op"),
        );
        if let Some((bound, _)) = heaviest(&ops, |op| Some(self.roof(op)?.bound)) {
            text += &format!(", and is mostly {bound}-bound");
        }
        let place = |op: &Op| match op.source() {
            Some(frame) => Some(frame.short()),
            None if !op.scope.is_empty() => Some(op.scope.clone()),
            None => (!op.outputs.is_empty()).then(|| op.signature()),
        };
        if let Some((place, ms)) = heaviest(&ops, place) {
            let place = shorten(&place, 90);
            text += &if ms >= slowest.time_ms * 0.999 {
                format!(". All of that is at {place}")
            } else {
                format!(". Its costliest place is {place} ({} of the time)", share(ms))
            };
        }
        Some(text + ".")
    }

    /// The three most valuable things to try. What the baseline runtime does anyway comes last.
    pub(crate) fn insights(&self, roofline: &[(Group, Roof)]) -> Vec<Insight> {
        let worth = |ms: f64| ms >= self.op_time_ms() * WORTH_TRYING;
        let findings = self.ranked_findings().into_iter().enumerate();
        let saving = findings
            .filter(|(_, found)| self.verdict(found) == Verdict::Saves && worth(found.saved_ms));
        let (free, real): (Vec<_>, Vec<_>) =
            saving.partition(|(_, found)| found.in_baseline == InBaseline::Yes);
        let made = |&(rank, found): &(usize, &Finding)| self.finding_insight(rank, found);

        let (padding, padding_ms) = self.padding();
        let padded = worth(padding_ms).then(|| Insight {
            headline: format!("Padding costs about {}", duration(padding_ms)),
            detail: format!(
                "{} of the batched rows are padding. Allow batch sizes closer to those that occur.",
                percent(padding)
            ),
            anchor: "batches".into(),
        });
        let blocked =
            self.ranked_blocked().into_iter().next().filter(|blocked| worth(blocked.time_ms));
        // An op without work of its own, such as a loop, has no roof to reach.
        let far = roofline.iter().find(|(_, roof)| roof.least_ms > 0.0 && worth(roof.lost_ms));
        let (above, below) =
            real.split_at(real.partition_point(|(_, found)| found.saved_ms >= padding_ms));
        (above.iter().map(made))
            .chain(padded)
            .chain(below.iter().chain(&free).map(made))
            .chain(blocked.map(|blocked| self.blocked_insight(blocked)))
            .chain(far.map(|(group, roof)| roof_insight(group, roof)))
            .take(3)
            .collect()
    }

    fn finding_insight(&self, rank: usize, found: &Finding) -> Insight {
        let share = self.share(found.saved_ms);
        let sites = counted(found.sites.len() as u64, "site");
        let action = match found.kind {
            FindingKind::Fusion => format!("Fusing {}", self.finding_title(found)),
            FindingKind::Simplification => {
                format!(
                    "Simplifying {} ({})",
                    self.pattern(&found.pattern, &found.sites),
                    found.rule
                )
            }
        };
        let saving = self.saving(found);
        let place =
            self.place(&found.sites).map(|place| format!(", such as {place}")).unwrap_or_default();
        let baseline = self.baseline_says(found).unwrap_or_default();
        Insight {
            headline: format!("{action} saves {share} of the time"),
            detail: format!("{saving} at {sites}{place}. {baseline}").trim_end().into(),
            anchor: format!("finding-{rank}"),
        }
    }

    fn blocked_insight(&self, blocked: &Blocked) -> Insight {
        let (sites, time) =
            (counted(blocked.sites.len() as u64, "site"), duration(blocked.time_ms));
        Insight {
            headline: format!("{} cannot be fused", self.pattern(&blocked.pattern, &blocked.sites)),
            detail: format!("At {sites}, whose ops take {time}, {}.", blocked.reason),
            anchor: "blocked-0".into(),
        }
    }

    pub(crate) fn baseline_says(&self, found: &Finding) -> Option<String> {
        let product = self.summary.baseline.product()?;
        let part = match self.doubt() {
            Some(_) => "part".into(),
            None => format!("an estimated {}", duration(found.baseline_ms)),
        };
        let gets = match found.in_baseline {
            InBaseline::Yes => "you already get this".into(),
            InBaseline::Partly => format!("you already get {part} of this"),
            InBaseline::No => "you do not get this".into(),
        };
        Some(format!("{}, {gets}.", self.baseline_basis(product)))
    }

    fn baseline_basis(&self, product: &str) -> String {
        match &self.summary.runtime {
            Some(runtime) if self.has_runtime_steps() => {
                format!("By the kernels that {} ran", runtime.name.product())
            }
            _ => format!("By an estimate from a table of what {product} fuses"),
        }
    }

    /// The findings' sum beside the gain of the whole run, and how much of it is left to win.
    pub(crate) fn gain_sentence(&self) -> Option<String> {
        if self.findings.is_empty() || self.doubt().is_some() {
            return None;
        }
        let gain = self.gain();
        let [findings, measured] = [gain.findings_ms, gain.measured_ms].map(duration);
        let mut text =
            format!("The savings add up to {findings}, and the whole run gains {measured}.");
        if let Some(product) = self.summary.baseline.product() {
            let [got, left] = [gain.in_baseline_ms, gain.left_ms].map(|ms| {
                if ms > 0.0 { format!("about {}", duration(ms)) } else { "nothing".into() }
            });
            let basis = self.baseline_basis(product);
            text += &format!(" {basis}, you already get {got}; {left} is left.");
        }
        Some(text)
    }

    /// What the ops contain that the model has fused already.
    pub(crate) fn already_fused_sentence(&self) -> Option<String> {
        const MOST: usize = 3;
        let mut counts = BTreeMap::<_, u64>::new();
        for op in self.ops.iter().filter(|op| !op.contains.is_empty()) {
            *counts.entry((short_op(&op.op), &op.contains)).or_default() += 1;
        }
        let mut kinds: Vec<_> = counts.into_iter().collect();
        kinds.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let described = kinds.iter().take(MOST).map(|((op, contains), count)| {
            format!("{count} {op} ({})", shorten(&contains.join(" + "), 80))
        });
        let rest = (kinds.len() > MOST).then(|| "and others".to_owned());
        let list = described.chain(rest).collect::<Vec<_>>().join(", ");
        (!kinds.is_empty()).then(|| format!("Already fused in the model: {list}."))
    }

    /// Such as `Conv2D + BiasAdd + Relu`. Ops that take no time, such as views, are left out.
    pub(crate) fn pattern(&self, pattern: &[String], sites: &[Vec<u32>]) -> String {
        let site: Vec<_> =
            sites.iter().flatten().take(pattern.len()).filter_map(|id| self.op(*id)).collect();
        let works = |name: &&String| site.iter().any(|op| op.op == **name && op.time_ms > 0.0);
        let mut names: Vec<_> = pattern.iter().filter(works).collect();
        if names.len() < 2 {
            names = pattern.iter().collect();
        }
        crate::text::joined_ops(&names)
    }

    /// Where the slowest op of some sites is, in the user's terms.
    fn place(&self, sites: &[Vec<u32>]) -> Option<String> {
        let ops = sites.iter().flatten().filter_map(|id| self.op(*id));
        let op = ops.max_by(|a, b| a.time_ms.total_cmp(&b.time_ms))?;
        let name = shorten(&if op.scope.is_empty() { op.label() } else { op.scope.clone() }, 60);
        Some(
            op.source()
                .map_or(name.clone(), |frame| format!("{name} ({})", shorten(&frame.short(), 60))),
        )
    }
}

fn roof_insight(group: &Group, roof: &Roof) -> Insight {
    let remedy = match roof.bound {
        Bound::Compute => {
            "It is compute-bound: a shape that fills the vector units better would help."
        }
        Bound::Memory => {
            "It is memory-bound: fewer bytes, or fusing it with a neighbour, would help."
        }
        Bound::Overhead => "Its calls are tiny: fewer, larger calls would help.",
    };
    Insight {
        headline: format!(
            "{} loses {} to the machine's limits",
            shorten(&group.key, 60),
            duration(roof.lost_ms)
        ),
        detail: format!(
            "With {} it takes {}, where {} is possible. {remedy}",
            shorten(&group.detail, 90),
            duration(group.time_ms),
            duration(roof.least_ms)
        ),
        anchor: "roofline".into(),
    }
}

/// The key with the most time among some ops.
fn heaviest<K: Ord>(ops: &[&Op], key: impl Fn(&Op) -> Option<K>) -> Option<(K, f64)> {
    let mut times = BTreeMap::<K, f64>::new();
    for (key, op) in ops.iter().filter_map(|op| Some((key(op)?, op))) {
        *times.entry(key).or_default() += op.time_ms;
    }
    times.into_iter().max_by(|(_, a), (_, b)| a.total_cmp(b))
}
