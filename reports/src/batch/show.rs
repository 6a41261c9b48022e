//! A batch for a terminal, a program and a browser.

use maud::{Markup, html};
use serde_json::{Value, json};

use crate::batch::dataset::{JobRow, Rank};
use crate::batch::{BatchIndex, JobStatus, MOST_CURVES};
use crate::chart::{Bar, Bars, Chart, Ink, Panel};
use crate::page::{Page, Section, tile};
use crate::run::PARTIAL;
use crate::screen::{BOLD, PLAIN, Screen, View, WARNING};
use crate::table::{Column, Table};
use crate::text::{bytes, counted, duration, integer, percent, printable, scaled, shorten};

const SCREEN_RANKS: usize = 5;
const BARS: usize = 14;
const TITLES: [&str; 5] = ["Runtime", "As written", "Fused", "MACs", "Peak memory"];

impl BatchIndex {
    pub fn terminal(&self, view: &View) -> String {
        let mut screen = Screen::new(view);
        let first = [Column::name("Job"), Column::words("Status")];
        let mut jobs =
            Table::new(first.into_iter().chain(TITLES.map(|t| Column::number(t).optional())));
        for row in self.dataset.jobs.iter().filter(|row| row.status != JobStatus::Pending) {
            jobs.row([row.job.clone(), row.status.to_string()].into_iter().chain(row.figures()));
        }
        screen.table(&jobs);
        for curve in self.sweeps.curves().take(MOST_CURVES) {
            screen.gap();
            screen.paragraph(BOLD, &curve.heading());
            screen.table(&curve.table());
            screen.paragraph(PLAIN, &curve.sentence());
        }
        let rankings = [
            (["Op type", "Mean share", "Ops"], &self.op_ranks),
            (["Rewrite", "Mean saving", "Places"], &self.fusion_ranks),
        ];
        for ([key, share, count], ranks) in rankings {
            let numbers = [share, "Jobs", count].map(Column::number);
            let mut table = Table::new([Column::name(key)].into_iter().chain(numbers));
            for rank in ranks.iter().take(view.top.unwrap_or(SCREEN_RANKS)) {
                table.row([
                    rank.key.clone(),
                    percent(rank.share),
                    integer(rank.jobs),
                    integer(rank.count),
                ]);
            }
            screen.gap();
            screen.table(&table);
        }
        screen.gap();
        self.failures().for_each(|failure| screen.paragraph(WARNING, &failure));
        screen.line(BOLD, &format!("{}. Index: {}", self.tally(), self.page.display()));
        screen.finish()
    }

    pub fn json(&self) -> Value {
        json!({
            "jobs": self.dataset.jobs, "op_types": self.op_ranks, "fusions": self.fusion_ranks,
            "sweeps": Vec::from_iter(self.sweeps.curves()),
            "index": self.page.to_string_lossy(),
        })
    }

    fn failures(&self) -> impl Iterator<Item = String> {
        self.jobs.iter().filter_map(|job| {
            Some(format!(
                "{} failed: {}",
                job.name,
                shorten(job.error.as_ref()?.lines().next()?, 400)
            ))
        })
    }

    fn count(&self, wanted: fn(JobStatus) -> bool) -> u64 {
        self.jobs.iter().filter(|job| wanted(job.status)).count() as u64
    }

    /// Such as `5 of 8 jobs done, 1 failed, 2 pending`.
    fn tally(&self) -> String {
        let done = self.count(|status| status == JobStatus::Done);
        let others = [
            (self.count(JobStatus::is_failure), "failed"),
            (self.count(|status| status == JobStatus::Pending), "pending"),
        ];
        let others = others.iter().filter(|(count, _)| *count > 0);
        let others: String = others.map(|(count, word)| format!(", {count} {word}")).collect();
        format!("{done} of {} done{others}", counted(self.jobs.len() as u64, "job"))
    }

    pub(super) fn html(&self) -> crate::Result<String> {
        let top = |label, ranks: &[Rank]| {
            let top =
                ranks.first().map(|top| tile(label, &percent(top.share), &shorten(&top.key, 90)));
            top.unwrap_or_default()
        };
        let of_all = format!("of {}", counted(self.jobs.len() as u64, "job"));
        let failures: Vec<_> = self.failures().take(BARS).collect();
        let lead = html! { ul.notes { @for failure in &failures { li.caveat { (printable(failure)) } } } dl.tiles {
            (tile("Measured", &integer(self.count(|status| status == JobStatus::Done)), &of_all))
            (tile("Failed", &integer(self.count(JobStatus::is_failure)), &of_all))
            (top("Slowest op type", &self.op_ranks))
            (top("Best rewrite", &self.fusion_ranks))
        } };
        let ops = ranking("Share of the time", "op", Ink::Blue, &self.op_ranks);
        let fusions = ranking("Share of the time saved", "place", Ink::Green, &self.fusion_ranks);
        let sweeps = html! { @for curve in self.sweeps.curves().take(MOST_CURVES) {
            h3 { (printable(&curve.heading())) }
            p { (printable(&curve.sentence())) }
            (curve.table().html())
            @for (_, chart) in curve.charts() { (chart.html()?) }
        } };
        let mut sections = Vec::from_iter(self.sweeps.curves().next().map(|_| Section {
            id: "sweeps",
            title: "Sweeps",
            body: sweeps,
        }));
        sections.extend([
            Section { id: "ops", title: "Ops", body: ops.html()? },
            Section { id: "fusion", title: "Fusion", body: fusions.html()? },
            Section { id: "jobs", title: "Jobs", body: self.jobs_html() },
        ]);
        Ok(Page {
            title: "Batch".into(),
            subtitle: self.tally(),
            lead,
            sections,
            scripts: html! {},
        }
        .render())
    }

    fn jobs_html(&self) -> Markup {
        let has_runtime = self.dataset.jobs.iter().any(|row| row.runtime.is_some());
        let first = usize::from(!has_runtime);
        html! { div.scroll tabindex="0" { table {
            thead { tr {
                th scope="col" { "Job" }
                @for title in &TITLES[first..] { th.number scope="col" { (title) } }
            } }
            tbody { @for row in &self.dataset.jobs { tr {
                @if let Some(report) = &row.report {
                    td.name { a href=(report) { (printable(&row.job)) } }
                    @for figure in &row.figures()[first..] { td.number { (figure) } }
                } @else {
                    td.name { (printable(&row.job)) }
                    td colspan=(TITLES.len() - first) {
                        span.outcome.loses[row.status.is_failure()] { (row.status) }
                        @for line in row.error.iter().flat_map(|error| error.lines()) { small { (printable(line)) } }
                    }
                }
            } } }
        } } }
    }
}

impl JobRow {
    fn figures(&self) -> [String; 5] {
        let mark = if self.partial == Some(true) { PARTIAL } else { "" };
        let macs = self.macs.map(|macs| scaled(macs, "") + mark);
        let runtime = self.runtime_ms.zip(self.runtime.as_ref());
        [
            runtime.map(|(ms, runtime)| format!("{} in {runtime}", duration(ms))),
            self.latency_ms.map(|ms| duration(ms) + mark),
            self.fused_ms.map(|ms| duration(ms) + mark),
            macs,
            self.peak_bytes.map(bytes),
        ]
        .map(Option::unwrap_or_default)
    }
}

fn ranking(title: &str, noun: &str, ink: Ink, ranks: &[Rank]) -> Chart {
    let shown = &ranks[..ranks.len().min(BARS)];
    let bar = |rank: &Rank| {
        let (count, jobs) = (counted(rank.count, noun), counted(rank.jobs, "job"));
        Bar::new(rank.share, format!("{} · {count} in {jobs}", percent(rank.share)))
    };
    let bars = Bars {
        labels: shown.iter().map(|rank| rank.key.clone()).collect(),
        panels: vec![Panel {
            heading: String::new(),
            inks: vec![ink],
            bars: shown.iter().map(bar).collect(),
        }],
        legend: Vec::new(),
    };
    Chart::new(
        title,
        "The mean over the measured jobs, so that a small model counts as much as a large one.",
        bars,
    )
}
