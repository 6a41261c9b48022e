//! The page of a run: its first screen, and the order of its sections.

use maud::{Markup, PreEscaped, html};

use crate::page::{Page, Section, data, tile};
use crate::report::Report;
use crate::run::Op;
use crate::text::{bytes, counted, duration, printable, scaled};
use crate::{Placement, Result};

impl Report<'_> {
    pub fn page(&self) -> Result<String> {
        let run = self.run;
        let sections = [
            (
                "runtime",
                run.summary.runtime.as_ref().map_or("", |runtime| runtime.name.product()),
                self.runtime_section()?,
            ),
            (
                "placement",
                "Placement",
                run.summary.placement.as_ref().map(Placement::html).transpose()?,
            ),
            ("precision", "Precision", run.precisions_html()?),
            ("time", "Time", Some(self.time_section()?)),
            ("flame", "Flame graph", self.flame_section()?),
            ("fusion", "Fusion", Some(self.fusion_section()?)),
            ("roofline", "Roofline", self.roofline_section()?),
            ("memory", "Memory", self.memory_section()?),
            ("audit", "Cost audit", self.audit_section()?),
            ("batches", "Batches", self.batches_section()?),
            ("ops", "Ops", Some(self.ops_section())),
            ("about", "About", Some(self.about_section())),
        ];
        let page = Page {
            title: run.summary.job.clone().unwrap_or(run.summary.model.name.clone()),
            subtitle: format!("{} · {}", run.conditions(), run.summary.host.cpu),
            lead: self.first_screen(),
            sections: sections
                .into_iter()
                .filter_map(|(id, title, body)| Some(Section { id, title, body: body? }))
                .collect(),
            scripts: html! {
                script #data type="application/octet-stream" { (data::packed(self)?) }
                script type="module" {
                    (PreEscaped(include_str!("common.js")))
                    (PreEscaped(include_str!("flame.js")))
                    (PreEscaped(include_str!("ops.js")))
                }
            },
        };
        Ok(page.render())
    }

    fn first_screen(&self) -> Markup {
        let (run, summary) = (self.run, &self.run.summary);
        let work = match run.total(|op| op.macs) {
            0 => scaled(run.total(|op| op.flops), "FLOP"),
            macs => scaled(macs, "MAC"),
        };
        let [fused, constant] = [summary.fused_peak_bytes, summary.constant_bytes].map(bytes);
        let memory = format!("{fused} fused; {constant} of weights and inputs on top");
        let [written, fused, peak] =
            [duration(summary.latency_ms), duration(summary.fused_ms), bytes(summary.peak_bytes)]
                .map(|figure| figure + run.partial_time());
        let traffic = format!("{} read and written", bytes(run.total(Op::bytes)));
        html! {
            @if summary.job.is_some() { p { a href="../../../index.html" { "All jobs of this batch" } } }
            dl.tiles {
                @if let Some(runtime) = &summary.runtime {
                    @let remark = if runtime.traced { "in the trace, with its profiler on" } else { "with its profiler off" };
                    (tile(&runtime.title(), &duration(runtime.latency_ms), remark))
                    (tile("opscope's kernels", &fused, &format!("fused, on this machine; {written} op by op")))
                    @if let Some(ms) = run.least_ms() {
                        (tile("The least possible", &(duration(ms) + run.partial_time()), "estimated from this machine's limits"))
                    }
                } @else {
                    (tile("As written", &written, &format!("{}, one by one, on opscope's kernels", counted(run.ops.len() as u64, "op"))))
                    (tile("Fused", &fused, &format!("with ops joined; {}", run.fused_change())))
                    (tile("Peak memory", &peak, &memory))
                }
                (tile("Work", &(work + run.partial_cost()), &traffic))
            }
            @if let Some(text) = run.layer_sentence(&self.layers) {
                p.lead { (run.runtime_sentence().unwrap_or_default()) " " (text) " " a href="#runtime" { "See the layers" } }
            } @else if let Some((text, op)) = run.hot_spot(&self.by_type) {
                p.lead { (text) " " a href={ "#op-" (op) } { "See the op" } }
            }
            div.first {
                div {
                    h2.small { "What to change" }
                    @if let Some(sentence) = run.without_advice() { p { (sentence) } }
                    ol.insights { @for advice in &run.advice {
                        li {
                            strong { (printable(&advice.text)) }
                            p { (printable(&advice.terms())) @if let Some(op) = advice.op_id { " " a href={ "#op-" (op) } { "See the op" } } }
                        }
                    } }
                    @if !summary.next_steps.is_empty() { h2.small { "What to run next" } }
                    ul.notes { @for step in &summary.next_steps {
                        li { (printable(&step.question)) br; code { (printable(&step.command)) } }
                    } }
                }
                aside {
                    h2.small { "Keep in mind" }
                    ul.notes {
                        @for note in run.notes() { li.caveat[!note.is_hint()] { (printable(&note.to_string())) } }
                        @if summary.runtime.is_none() {
                            li { "Times are from opscope's own kernels. Your runtime's will differ; --runtime measures them." }
                        }
                        li { (run.method_line()) }
                    }
                }
            }
        }
    }
}
