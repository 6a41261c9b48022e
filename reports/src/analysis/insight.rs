//! A run in plain sentences: what is slow, why and where, and what fusing would gain.

use std::collections::BTreeMap;

use crate::run::{Finding, Group, InBaseline, Op, Run};
use crate::text::{counted, duration, short_op, shorten};

impl Run {
    /// The slowest op type, what bounds it, and the place where most of its time is spent;
    /// and the slowest op there.
    pub(crate) fn hot_spot(&self, by_type: &[Group]) -> Option<(String, u32)> {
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
        let costliest = heaviest(&ops, place);
        let there = ops
            .iter()
            .filter(|op| place(op).as_ref() == costliest.as_ref().map(|(place, _)| place));
        let first = there.max_by(|a, b| a.time_ms.total_cmp(&b.time_ms))?.id;
        if let Some((place, ms)) = costliest {
            let place = shorten(&place, 90);
            text += &if ms >= slowest.time_ms * 0.999 {
                format!(". All of that is at {place}")
            } else {
                format!(". Its costliest place is {place} ({} of the time)", share(ms))
            };
        }
        Some((text + ".", first))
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
        if let Some(product) = self.summary.baseline.product().filter(|_| gain.findings_ms > 0.0) {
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
}

/// The key with the most time among some ops.
fn heaviest<K: Ord>(ops: &[&Op], key: impl Fn(&Op) -> Option<K>) -> Option<(K, f64)> {
    let mut times = BTreeMap::<K, f64>::new();
    for (key, op) in ops.iter().filter_map(|op| Some((key(op)?, op))) {
        *times.entry(key).or_default() += op.time_ms;
    }
    times.into_iter().max_by(|(_, a), (_, b)| a.total_cmp(b))
}
