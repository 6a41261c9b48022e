//! The findings of a run's page, made and blocked, each with its picture, sites and IR.

use maud::{Markup, html};

use crate::Result;
use crate::chart::site;
use crate::report::Report;
use crate::run::{Blocked, Finding, Note, Op};
use crate::table::{Column, Table};
use crate::text::{bytes, counted, duration, printable, shorten};

/// These bound the page, whatever the model. The Parquet files hold everything.
const MOST_FINDINGS: usize = 60;
const MOST_SITES: usize = 50;
const EXCERPT_LINES: usize = 24;
const EXCERPT_COLUMNS: usize = 400;

impl Report<'_> {
    pub(super) fn fusion_section(&self) -> Result<Markup> {
        let (findings, blocked) = (self.run.ranked_findings(), self.run.ranked_blocked());
        let left_out = |all: usize, file: &str| {
            html! { @if all > MOST_FINDINGS { p.muted { "The other " (all - MOST_FINDINGS) " are in " (file) "." } } }
        };
        Ok(html! {
            p.muted { "This is the evidence of what fusing gains on opscope's kernels, for those who work on compilers. Like ops in several places are listed once." }
            @if findings.is_empty() {
                p { "The fused plan found nothing to rewrite." }
            } @else {
                (self.fusion_chart().html()?)
                h3 { "What opscope fused or simplified" }
                @if let Some(text) = self.run.gain_sentence().or(self.run.doubt().map(Note::to_string)) { p.muted { (printable(&text)) } }
            }
            @for (rank, found) in findings.iter().enumerate().take(MOST_FINDINGS) { (self.finding(rank, found)?) }
            (left_out(findings.len(), "findings.parquet"))
            @if let Some(sentence) = self.run.already_fused_sentence() { p { (printable(&sentence)) } }
            @if !blocked.is_empty() { h3 { "What could not be fused" } }
            @for (rank, blocked) in blocked.iter().enumerate().take(MOST_FINDINGS) { (self.blocked(rank, blocked)?) }
            (left_out(blocked.len(), "blocked.parquet"))
        })
    }

    fn finding(&self, rank: usize, found: &Finding) -> Result<Markup> {
        let run = self.run;
        let baseline =
            run.baseline_says(found).map(|says| format!("{says} {}", found.baseline_note));
        let facts = html! {
            dl.facts {
                dt { "Rewrite" } dd { (printable(&found.rule)) }
                dt { "Time" } dd { (duration(found.before_ms)) " as written, " (duration(found.after_ms)) " fused" }
                dt { "Saving" }
                dd { (run.saving(found)) @if run.doubt().is_none() { ", " (run.share(found.saved_ms)) " of the time" } }
                @if let Some(avoided @ 1..) = found.bytes_avoided { dt { "Traffic" } dd { (bytes(avoided)) " less read and written" } }
                @if let Some(baseline) = baseline { dt { "Your runtime" } dd { (printable(&baseline)) } }
            }
        };
        Ok(html! {
            details.finding id={ "finding-" (rank) } open[rank == 0] {
                summary {
                    span.title { (printable(&run.finding_title(found))) }
                    span.muted { (counted(found.sites.len() as u64, "place")) }
                    span.outcome.(run.verdict(found).word()) { (run.outcome(found)) }
                }
                (self.evidence(facts, &found.sites, &[], &found.excerpt)?)
            }
        })
    }

    fn blocked(&self, rank: usize, blocked: &Blocked) -> Result<Markup> {
        let culprit = blocked.culprits.first().and_then(|id| self.run.op((*id)?));
        let facts = html! {
            dl.facts {
                dt { "Rewrite" } dd { (printable(&blocked.rule)) }
                dt { "Because" } dd { (printable(&blocked.reason)) }
                @if let Some(op) = culprit { dt { "Responsible" } dd { code { (shorten(&op.label(), 200)) } " (" (shorten(&op.op, 60)) ")" } }
                dt { "Time" } dd { "The ops in these places take " (duration(blocked.time_ms)) "; a rewrite would save part of that." }
            }
        };
        Ok(html! {
            details.finding id={ "blocked-" (rank) } {
                summary {
                    span.title { (self.run.pattern(&blocked.pattern, &blocked.sites)) span.reason { (shorten(&blocked.reason, 200)) } }
                    span.muted { (counted(blocked.sites.len() as u64, "place")) }
                    span.outcome.noise { "takes " (duration(blocked.time_ms)) }
                }
                (self.evidence(facts, &blocked.sites, &blocked.culprits, &blocked.excerpt)?)
            }
        })
    }

    fn evidence(
        &self,
        facts: Markup,
        sites: &[Vec<u32>],
        culprits: &[Option<u32>],
        excerpt: &str,
    ) -> Result<Markup> {
        let ops =
            |site: &Vec<u32>| site.iter().filter_map(|id| self.run.op(*id)).collect::<Vec<_>>();
        let culprit = |index: usize| self.run.op((*culprits.get(index)?)?);
        let mut table = Table::new([
            Column::name("Place"),
            Column::name("Source"),
            Column::name("Blocked by"),
            Column::number("IR line").optional(),
            Column::number("As written"),
        ]);
        for (index, site) in sites.iter().take(MOST_SITES).enumerate() {
            if let Some(slowest) = ops(site).iter().min_by(|a, b| b.time_ms.total_cmp(&a.time_ms)) {
                table.row([
                    slowest.label(),
                    slowest.source().map(|frame| frame.short()).unwrap_or_default(),
                    culprit(index).map(Op::label).unwrap_or_default(),
                    slowest.line.map(|line| line.to_string()).unwrap_or_default(),
                    duration(self.run.site_ms(site)),
                ]);
            }
        }
        let picture = site(&sites.first().map(ops).unwrap_or_default(), culprit(0));
        Ok(html! {
            div.evidence { (picture.html("site", "The ops of the first place")?) (facts) }
            @if !excerpt.is_empty() {
                pre tabindex="0" aria-label="The IR of the first place" {
                    @for line in excerpt.lines().take(EXCERPT_LINES) { (shorten(line, EXCERPT_COLUMNS)) "\n" }
                    @if excerpt.lines().count() > EXCERPT_LINES { "…" }
                }
            }
            details open[sites.len() <= 3] {
                summary { @if sites.len() > MOST_SITES { "The first " (MOST_SITES) " of " } (counted(sites.len() as u64, "place")) }
                (table.html())
            }
        })
    }
}
