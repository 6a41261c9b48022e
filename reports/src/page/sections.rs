//! The sections of a run's page, other than its findings. One without data is `None`.

use maud::{Markup, html};

use crate::Result;
use crate::analysis::flame::Stacking;
use crate::analysis::roofline::rate;
use crate::chart::Ink;
use crate::report::Report;
use crate::run::{GroupBy, Op, Plan, ratio};
use crate::table::{Column, Table};
use crate::text::{bytes, duration, integer, percent, printable, significant};

const ROWS: usize = 10;
const LAYER_ROWS: usize = 25;
const PATH_ROWS: usize = 200;

impl Report<'_> {
    pub(super) fn runtime_section(&self) -> Result<Option<Markup>> {
        let Some(types) = self.layers_chart("Time by op type", &self.layer_types) else {
            return Ok(None);
        };
        let run = self.run;
        Ok(Some(html! {
            p.muted {
                "A layer is the ops that opscope or the runtime runs as one kernel, such as a convolution with its bias and activation. "
                @if !run.is_traced() {
                    "\"Least\" is an estimate: its arithmetic at this machine's top speed, or its bytes at the memory's, and no more than opscope took. "
                    "\"Could gain\" is the runtime's time less opscope's. "
                }
                "A name in brackets is a kernel of the runtime's that stands for no op of the model. "
                (run.runtime_method_line(&self.layers).unwrap_or_default())
            }
            (types.html()?)
            (run.layers_table(GroupBy::Type, &self.layer_types, LAYER_ROWS).html())
            @if let Some(chart) = self.layers_chart("Time by layer", &self.layers) { (chart.html()?) }
            (run.layers_table(GroupBy::Op, &self.layers, LAYER_ROWS).html())
        }))
    }

    pub(super) fn time_section(&self) -> Result<Markup> {
        self.cost_chart().html()
    }

    pub(super) fn flame_section(&self) -> Result<Option<Markup>> {
        let run = self.run;
        let Some(flame) = self.flame(Stacking::Scope, run.headline()) else { return Ok(None) };
        let has_source = run.ops.iter().any(|op| op.time_ms > 0.0 && !op.stack.is_empty());
        let by = match has_source {
            true => GroupBy::Source,
            false if run.ops.iter().any(|op| !op.scope.is_empty()) => GroupBy::Scope,
            false => GroupBy::Shape,
        };
        Ok(Some(html! {
            p.muted { "Width is time; colour is the op type that takes most of it. Choose a box to zoom in, and one above it, or Escape, to zoom out." }
            div.controls {
                @if let Some(runtime) = run.summary.runtime.as_ref().filter(|_| run.has_runtime_steps()) {
                    div.switch role="group" aria-label="Whose time" {
                        button data-whose="runtime" aria-pressed="true" { (runtime.name.product()) }
                        button data-whose="ours" aria-pressed="false" { "opscope, as written" }
                    }
                }
                @if has_source {
                    div.switch role="group" aria-label="Stack by" {
                        button data-stacking="scope" aria-pressed="true" { "Name scope" }
                        button data-stacking="source" aria-pressed="false" { "Source line" }
                    }
                }
                ul.legend { @for (name, ink) in &flame.legend {
                    @if let Ink::Tint(tint) = ink { li { span class={ "tint-" (tint) } {} (printable(name)) } }
                } }
            }
            div #flame-graph role="group" aria-label="Flame graph; the arrow keys move between boxes" {}
            p #flame-status .muted aria-live="polite" {}
            noscript { p { "This needs JavaScript; scope.png, beside this page, shows the same." } }
            h3 { "Time by " (by) }
            @if run.has_runtime_steps() {
                (run.layers_table(by, &run.layers(by)?, ROWS).html())
            } @else {
                (run.groups_table(by, &run.grouped(by)?, ROWS).html())
            }
        }))
    }

    pub(super) fn roofline_section(&self) -> Result<Option<Markup>> {
        if self.roofline.is_empty() {
            return Ok(None);
        }
        let mut table = Table::new([
            Column::name("Op type"),
            Column::name("Shapes"),
            Column::number("Ops").optional(),
            Column::words("Bound").optional(),
            Column::number("GFLOP/s").optional(),
            Column::number("GB/s").optional(),
            Column::number("Time"),
            Column::number("Lost"),
        ]);
        for (group, roof) in self.roofline.iter().take(ROWS).filter(|(_, roof)| roof.lost_ms > 0.0)
        {
            let [flops, bytes] = [group.flops, group.bytes]
                .map(|amount| rate(amount, group.time_ms).map(significant).unwrap_or_default());
            let names = [
                group.key.clone(),
                group.detail.clone(),
                integer(group.count),
                roof.bound.to_string(),
            ];
            table.row(names.into_iter().chain([
                flops,
                bytes,
                duration(group.time_ms),
                duration(roof.lost_ms),
            ]));
        }
        Ok(Some(html! {
            @if let Some(chart) = self.roofline_chart() { (chart.html()?) }
            p.muted {
                "A dot can lie above the roof: under the slope, because its tensors were in cache and the roof is main memory's; "
                "under the flat part, because FLOPs follow the textbook formula and an algorithm such as Winograd's needs fewer. "
                "Ops without arithmetic have no dot, but count in the table."
            }
            @if !table.is_empty() { h3 { "Most time lost to the roof" } (table.html()) }
        }))
    }

    pub(super) fn memory_section(&self) -> Result<Option<Markup>> {
        let Some(chart) = self.memory_chart() else { return Ok(None) };
        let plans = [(Plan::AsWritten, "as written"), (Plan::Fused, "fused")];
        Ok(Some(html! {
            (chart.html()?)
            div.pair { @for (plan, name) in plans {
                @let table = self.peak_table(plan);
                @if !table.is_empty() { div { h3 { "Alive at the peak, " (name) } (table.html()) } }
            } }
        }))
    }

    fn peak_table(&self, plan: Plan) -> Table {
        let mut tensors: Vec<_> =
            self.run.peak_tensors.iter().filter(|tensor| tensor.plan == plan).collect();
        tensors.sort_by_key(|tensor| std::cmp::Reverse(tensor.bytes));
        let (shown, rest) = tensors.split_at(tensors.len().min(ROWS));
        let mut table =
            Table::new([Column::name("Result of"), Column::name("Shape"), Column::number("Size")]);
        for tensor in shown {
            let maker = tensor.op_id.and_then(|id| self.run.op(id)).map(Op::label);
            table.row([maker.unwrap_or_default(), tensor.shape.clone(), bytes(tensor.bytes)]);
        }
        if let Some(size) = rest.iter().map(|tensor| tensor.bytes).reduce(u64::saturating_add) {
            table.row([
                format!("({} more)", integer(rest.len() as u64)),
                String::new(),
                bytes(size),
            ]);
        }
        table
    }

    pub(super) fn audit_section(&self) -> Result<Option<Markup>> {
        let (Some(audit), Some(chart)) = (&self.audit, self.audit_chart()) else { return Ok(None) };
        let identity = |op: &Op| {
            [
                op.op.clone(),
                op.tfrt_key.map(|key| key.to_string()).unwrap_or_default(),
                op.signature(),
            ]
        };
        let table = |numbers: &[&str]| {
            let names =
                [Column::name("Op type"), Column::number("Key"), Column::name("Shapes").optional()];
            Table::new(names.into_iter().chain(numbers.iter().map(|title| Column::number(title))))
        };
        let mut misjudged = table(&["cost(N)", "A call", "Of cost", "Of time"]);
        for op in audit.ops.iter().take(ROWS) {
            let figures = [
                integer(op.cost as u64),
                duration(op.call_ms),
                percent(op.cost_share),
                percent(op.time_share),
            ];
            misjudged.row(identity(op.op).into_iter().chain(figures));
        }
        let mut path = table(&["Time", "Of path"]);
        for op in audit.critical_path.iter().take(PATH_ROWS) {
            path.row(
                identity(op)
                    .into_iter()
                    .chain([duration(op.time_ms), percent(ratio(op.time_ms, audit.critical_ms))]),
            );
        }
        let length = audit.critical_path.len();
        Ok(Some(html! {
            (chart.html()?)
            h3 { "Worst misjudged ops" }
            (misjudged.html())
            details {
                summary { "The critical path: " (length) " ops, " (duration(audit.critical_ms)) }
                (path.html())
                @if length > PATH_ROWS { p.muted { "The first " (PATH_ROWS) " are shown." } }
            }
        }))
    }

    pub(super) fn batches_section(&self) -> Result<Option<Markup>> {
        let Some(chart) = self.batches_chart() else { return Ok(None) };
        Ok(Some(html! { (chart.html()?) (self.run.batches_table(PATH_ROWS).html()) }))
    }

    pub(super) fn ops_section(&self) -> Markup {
        html! {
            div.controls {
                input #ops-filter type="search" aria-label="Filter the ops" placeholder="Filter by name, type, shape or source";
                span #ops-status .muted aria-live="polite" {}
            }
            div.scroll tabindex="0" { table #ops-table { thead {} tbody {} } }
            button #ops-more hidden { "Show more" }
            noscript { p { "This needs JavaScript; ops.csv, beside this page, has the same rows." } }
        }
    }

    pub(super) fn about_section(&self) -> Markup {
        let summary = &self.run.summary;
        let (model, host) = (&summary.model, &summary.host);
        let inputs: Vec<_> =
            model.inputs.iter().map(|port| format!("{} {}", port.name, port.shape)).collect();
        let command: Vec<_> = summary.command.iter().map(|word| shell_word(word)).collect();
        let facts = [
            (
                "Model",
                format!(
                    "{} ({}, {}), entry {}",
                    model.name, model.format, model.dialect, model.entry
                ),
            ),
            ("Inputs", crate::text::listed(&inputs, 6)),
            ("Fingerprint", model.fingerprint.clone()),
            (
                "Host",
                format!(
                    "{}, {} cores, {}, {} (host {})",
                    host.cpu,
                    host.cores,
                    bytes(host.memory_bytes),
                    host.os,
                    host.name
                ),
            ),
            ("Threads", format!("{}, with {}", summary.threads, host.instruction_set)),
            ("Measured", format!("{}, by opscope {}", summary.started, summary.opscope_version)),
            ("Method", self.run.method_line()),
        ];
        html! {
            dl.facts {
                @for (name, value) in facts { @if !value.is_empty() { dt { (name) } dd { (printable(&value)) } } }
                dt { "Command" } dd { code { (printable(&command.join(" "))) } }
                dt { "Plans" } dd { "As written, each op of the model runs by itself. The fused plan joins and simplifies ops, with the same kernels." }
                dt { "Work" } dd { "A MAC is one multiply-add of a contraction or convolution, by the textbook formula, and counts as two FLOPs. Other arithmetic adds FLOPs but no MACs. A GB is 10⁹ bytes." }
                dt { "Times" } dd { "An op's time is that of all its calls in a run. Its spread is the interquartile range over the runs. The time of a kernel that joins several ops counts for the one with the most arithmetic." }
            }
        }
    }
}

/// An argument as a POSIX shell would need it, so that the command can be pasted.
fn shell_word(word: &str) -> String {
    let plain = !word.is_empty()
        && word.chars().all(|letter| letter.is_alphanumeric() || "-_./:=,+@%".contains(letter));
    if plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
