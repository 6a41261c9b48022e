//! The tables and lines that the terminal, Markdown and the page have in common.

use crate::analysis::audit::Audit;
use crate::analysis::roofline::rate;
use crate::run::variant::AS_WRITTEN;
use crate::run::{
    Estimator, Finding, FindingKind, Group, GroupBy, InBaseline, Note, Run, Verdict, ratio,
};
use crate::table::{Column, Table};
use crate::text::{bytes, counted, duration, integer, interval, percent, scaled, significant};

const NOT_MEASURED: &str = "not measured";

/// The first `top` groups, and the others as one.
pub(crate) fn with_rest(groups: &[Group], top: usize) -> Vec<Group> {
    if groups.len() <= top.saturating_add(1) {
        return groups.to_vec();
    }
    let (first, rest) = groups.split_at(top);
    let rest = Group {
        key: format!("({} more)", integer(rest.len() as u64)),
        count: rest.iter().map(|group| group.count).sum(),
        calls: rest.iter().map(|group| group.calls).fold(0, u64::saturating_add),
        time_ms: rest.iter().map(|group| group.time_ms).sum(),
        ..Group::default()
    };
    first.iter().cloned().chain([rest]).collect()
}

impl Run {
    pub(crate) fn default_grouping(&self) -> GroupBy {
        if self.has_locations() { GroupBy::Type } else { GroupBy::Shape }
    }

    /// Such as `tf · main · 1 thread · AVX-512`.
    pub(crate) fn conditions(&self) -> String {
        let (model, host) = (&self.summary.model, &self.summary.host);
        let threads = counted(self.summary.threads.into(), "thread");
        let parts = [&model.dialect, &model.entry, &threads, &host.instruction_set];
        parts.into_iter().filter(|part| !part.is_empty()).cloned().collect::<Vec<_>>().join(" · ")
    }

    /// Such as `1.26 times as fast`.
    pub(crate) fn fused_change(&self) -> String {
        match self.doubt() {
            _ if self.findings.is_empty() => "nothing to fuse".into(),
            Some(Note::PlansDisagree { .. }) => "with other results".into(),
            Some(_) => format!("gain {NOT_MEASURED}"),
            None => {
                format!(
                    "{:.2} times as fast",
                    ratio(self.summary.latency_ms, self.summary.fused_ms)
                )
            }
        }
    }

    pub(crate) fn plans_table(&self) -> Table {
        let summary = &self.summary;
        let flops = Some(self.total(|op| op.flops));
        let mut table = Table::new([
            Column::words("opscope's plan"),
            Column::number("Latency"),
            Column::number("Peak memory"),
            Column::number("GFLOP/s").optional(),
            Column::words("").optional(),
        ]);
        let macs = Some(self.total(|op| op.macs)).filter(|macs| *macs > 0);
        let plans = [
            (
                "as written",
                summary.latency_ms,
                summary.peak_bytes,
                macs.map(|macs| scaled(macs, "MAC") + self.partial_cost()),
            ),
            ("fused", summary.fused_ms, summary.fused_peak_bytes, Some(self.fused_change())),
        ];
        for (plan, ms, peak, remark) in plans {
            let speed = rate(flops, ms).map(significant).unwrap_or_default();
            let [time, peak] = [duration(ms), bytes(peak)].map(|text| text + self.partial_time());
            table.row([plan.into(), time, peak, speed, remark.unwrap_or_default()]);
        }
        table
    }

    /// How the times were taken, and how the ops add up to a run.
    pub(crate) fn method_line(&self) -> String {
        let summary = &self.summary;
        let runs = self.runs(AS_WRITTEN, false).count() as u64;
        let kept = self.runs(AS_WRITTEN, false).filter(|run| run.kept).count();
        let taken = match summary.estimator {
            _ if runs == 1 => "One run".into(),
            Estimator::QuietMean => {
                format!("Times are means of the {kept} least disturbed of {}", counted(runs, "run"))
            }
            Estimator::Median => format!("Medians of {}", counted(runs, "run")),
        };
        let [setup, instrumented, ops] =
            [summary.setup_ms, summary.instrumented_ms, self.op_time_ms()].map(duration);
        format!(
            "{taken}. Loading the model took {setup}. With every op timed, a run as written takes \
             {instrumented}; shares are of the {ops} that it spends in ops."
        )
    }

    pub(crate) fn groups_table(&self, by: GroupBy, groups: &[Group], top: usize) -> Table {
        let (key, detail) = match by {
            GroupBy::Type | GroupBy::Shape => ("Op type", Column::name("Shapes")),
            GroupBy::Op => ("Op", Column::name("Type").optional()),
            GroupBy::Scope => ("Scope", Column::name("")),
            GroupBy::Source => ("Source line", Column::name("")),
        };
        let numbers =
            ["Ops", "Calls", "GFLOP/s", "GB/s"].map(|title| Column::number(title).optional());
        let columns = [Column::name(key), detail, Column::number("Time"), Column::number("Share")];
        let mut table = Table::new(columns.into_iter().chain(numbers));
        let (loops, all_ms) = (self.ops.iter().any(|op| op.calls > 1), self.op_time_ms());
        for group in with_rest(groups, top) {
            let speed = |amount| rate(amount, group.time_ms).map(significant).unwrap_or_default();
            table.row([
                group.key.clone(),
                group.detail.clone(),
                duration(group.time_ms),
                percent(ratio(group.time_ms, all_ms)),
                if by == GroupBy::Op { String::new() } else { integer(group.count) },
                if loops { integer(group.calls) } else { String::new() },
                speed(group.flops),
                speed(group.bytes),
            ]);
        }
        table
    }

    pub(crate) fn finding_title(&self, found: &Finding) -> String {
        let pattern = self.pattern(&found.pattern, &found.sites);
        const MOST_SPELLED: usize = 5;
        match found.kind {
            FindingKind::Fusion if found.pattern.len() > MOST_SPELLED => {
                format!("{}, {} ops", found.rule, found.pattern.len())
            }
            FindingKind::Fusion => pattern,
            FindingKind::Simplification => format!("{}: {pattern}", found.rule),
        }
    }

    pub(crate) fn findings_table(&self, top: usize) -> Table {
        let certainty = if self.has_runtime_steps() { "seen" } else { "estimated" };
        let runtime = self.summary.runtime.as_ref().map(|runtime| runtime.name.product());
        let runtime = runtime.or(self.summary.baseline.product());
        let baseline = runtime
            .map(|runtime| format!("{} fuses ({certainty})", runtime.trim_start_matches("the ")));
        let has_baseline = baseline.is_some();
        let mut table = Table::new([
            Column::name("What opscope fused"),
            Column::number("Places"),
            Column::number("Saves (95% interval)"),
            Column::number("Share"),
            Column::words(&baseline.unwrap_or_default()).optional(),
        ]);
        for found in self.ranked_findings().into_iter().take(top) {
            table.row([
                self.finding_title(found),
                integer(found.sites.len() as u64),
                self.saving(found),
                match self.verdict(found) {
                    Verdict::Saves => self.share(found.saved_ms),
                    Verdict::Unmeasured => String::new(),
                    verdict => verdict.to_string(),
                },
                if has_baseline { found.in_baseline.extent().into() } else { String::new() },
            ]);
        }
        table
    }

    /// Such as `2.10 ms (1.90 to 2.30)`.
    pub(crate) fn saving(&self, found: &Finding) -> String {
        match found.low_ms.zip(found.high_ms).filter(|_| self.doubt().is_none()) {
            Some((low, high)) => interval(found.saved_ms, low, high),
            None => NOT_MEASURED.into(),
        }
    }

    pub(crate) fn outcome(&self, found: &Finding) -> String {
        match self.verdict(found) {
            Verdict::Saves => format!("saves {}", duration(found.saved_ms)),
            Verdict::Noise => "within noise".into(),
            Verdict::Loses => format!("loses {}", duration(-found.saved_ms)),
            Verdict::Unmeasured => NOT_MEASURED.into(),
        }
    }

    pub(crate) fn blocked_table(&self, top: usize) -> Table {
        let mut table = Table::new([
            Column::name("Blocked"),
            Column::number("Places"),
            Column::words("Because"),
        ]);
        for blocked in self.ranked_blocked().into_iter().take(top) {
            let pattern = self.pattern(&blocked.pattern, &blocked.sites);
            table.row([pattern, integer(blocked.sites.len() as u64), blocked.reason.clone()]);
        }
        table
    }

    pub(crate) fn batches_table(&self, top: usize) -> Table {
        let numbers = ["Batches", "Requests", "Rows", "Padded to", "Time", "Lost to padding"];
        let mut table = Table::new(
            [Column::name("Batched function")].into_iter().chain(numbers.map(Column::number)),
        );
        for batch in self.batches.iter().take(top) {
            let counts =
                [batch.batches, batch.requests, batch.size, batch.padded_size].map(integer);
            let times = [batch.time_ms, batch.time_ms * batch.padding()].map(duration);
            table.row([batch.function.clone()].into_iter().chain(counts).chain(times));
        }
        table
    }

    pub(crate) fn padding_sentence(&self) -> Option<String> {
        let (share, lost_ms) = self.padding();
        let batches = self.batches.iter().map(|batch| batch.batches).reduce(u64::saturating_add)?;
        let (batches, share, lost) = (integer(batches), percent(share), duration(lost_ms));
        Some(format!(
            "Batches run: {batches}. Padding is {share} of their rows, and costs about {lost}."
        ))
    }
}

impl InBaseline {
    /// How much of a fusion the runtime makes.
    fn extent(self) -> &'static str {
        match self {
            InBaseline::Yes => "all of it",
            InBaseline::Partly => "part of it",
            InBaseline::No => "none of it",
        }
    }
}

impl Audit<'_> {
    pub(crate) fn sentence(&self) -> String {
        let correlation = match self.rank_correlation {
            Some(value) => {
                format!("The rank correlation of cost(N) with measured time is {value:.2}.")
            }
            None => {
                "The costs or the times are all equal, so they have no rank correlation.".into()
            }
        };
        format!(
            "{correlation} The critical path takes {}, so running ops side by side is at most {:.2}× as fast.",
            duration(self.critical_ms),
            self.speedup_limit,
        )
    }
}
