//! Precisions on the terminal, on the page and in Markdown.

use maud::{Markup, html};

use super::{Converted, Precision};
use crate::chart::{Axis, Chart, Ink, Plot, Series, Shape};
use crate::export::markdown::escape;
use crate::run::ratio;
use crate::screen::{BOLD, DIM, PLAIN, Screen, WARNING};
use crate::table::{Column, Table};
use crate::text::{bytes, counted, duration, integer, percent, printable, significant};
use crate::{Result, Run, Runtime};

const PAGE_ROWS: usize = 15;
/// A longer list of names is left to the page.
const MOST_NAMES: usize = 8;

const ERROR_MEANS: &str = "The error is how far the results move, as a share of their size. \
    The weights are those of opscope's conversion, which leaves embeddings in float.";

impl Run {
    /// With one precision, its layers too.
    pub(crate) fn describe_precisions(&self, screen: &mut Screen, top: usize) {
        let rows = &self.summary.precisions;
        if rows.is_empty() {
            return;
        }
        self.precision_headline().iter().for_each(|sentence| screen.paragraph(BOLD, sentence));
        screen.table(&self.precisions_table());
        screen.paragraph(DIM, ERROR_MEANS);
        self.precision_caveats().iter().for_each(|caveat| screen.paragraph(WARNING, caveat));
        screen.gap();
        let [row] = &rows[..] else { return };
        self.layer_sentences(row).iter().for_each(|sentence| screen.paragraph(PLAIN, sentence));
        match self.exclusion(row) {
            Some(code) if row.keep_in_float.len() <= MOST_NAMES => screen.line(PLAIN, &code),
            Some(_) => screen.paragraph(PLAIN, "The report lists them for the quantizer."),
            None => {}
        }
        screen.gap();
        screen.table(&self.harm_table(row, top));
        screen.gap();
    }

    pub(crate) fn precisions_markdown(&self) -> Vec<String> {
        if self.summary.precisions.is_empty() {
            return Vec::new();
        }
        let sentences = [ERROR_MEANS.into()].into_iter().chain(self.precision_caveats());
        vec![self.precisions_table().markdown(), escape(&Vec::from_iter(sentences).join(" "))]
    }

    pub(crate) fn precisions_html(&self) -> Result<Option<Markup>> {
        let (rows, chart) = (&self.summary.precisions, self.precision_chart());
        let chart = chart.map(|chart| chart.html()).transpose()?;
        Ok((!rows.is_empty()).then(|| html! {
            @if let Some(sentence) = self.precision_headline() { p.lead { (sentence) } }
            (self.precisions_table().html())
            ul.notes {
                li { (ERROR_MEANS) }
                @for caveat in self.precision_caveats() { li.caveat { (printable(&caveat)) } }
            }
            @if let Some(chart) = chart { (chart) }
            @for row in rows {
                details open[rows.len() == 1] {
                    summary { "The layers at " (row.name) }
                    @for sentence in self.layer_sentences(row) { p { (printable(&sentence)) } }
                    @if let Some(code) = self.exclusion(row) { p { code { (printable(&code)) } } }
                    @if !row.layers.is_empty() { (self.harm_table(row, PAGE_ROWS).html()) }
                }
            }
        }))
    }

    /// The largest gain, in the runtime if that could be given any precision.
    fn precision_headline(&self) -> Option<String> {
        let best = |figures: fn(&Converted) -> Option<(f64, f64)>| {
            let rows =
                self.summary.precisions.iter().filter_map(|row| Some((row.name, figures(row)?)));
            rows.max_by(|a, b| a.1.0.total_cmp(&b.1.0))
        };
        let (place, (name, (speedup, error))) =
            match best(|row| row.runtime_speedup.zip(row.runtime_error)) {
                Some(found) => (format!("In {}", self.live_runtime()?.name.product()), found),
                None => ("On opscope's kernels".into(), best(|row| row.speedup.zip(row.error))?),
            };
        let error = percent(error);
        Some(match speedup > 1.0 {
            true => {
                format!("{place}, {name} is {speedup:.2} times as fast, with an error of {error}.")
            }
            false => format!("{place}, no precision that was tried is faster on this machine."),
        })
    }

    fn precisions_table(&self) -> Table {
        let runtime = self.live_runtime();
        let product = runtime.map_or("", |runtime| runtime.name.product());
        let titles = [product, "Speed-up", "Error", "opscope", "Speed-up", "Error", "Weights"];
        let mut table =
            Table::new([Column::words("Precision")].into_iter().chain(titles.map(Column::number)));
        let figures = |ms: Option<f64>, speedup: Option<f64>, error: Option<f64>| match ms {
            Some(ms) => [
                duration(ms),
                speedup.map(|times| format!("{times:.2}×")).unwrap_or_default(),
                speedup.map(|_| error.map_or("not finite".into(), percent)).unwrap_or_default(),
            ],
            None => Default::default(),
        };
        let mut add = |name: String, sides: [[String; 3]; 2], weights: Option<u64>| {
            table.row([name].into_iter().chain(sides.concat()).chain(weights.map(bytes)));
        };
        let rows = &self.summary.precisions;
        let times = [
            runtime.map(|runtime| runtime.latency_ms),
            Some(self.summary.fused_ms).filter(|&ms| ms > 0.0),
        ];
        let weights = rows.first().map(|row| row.float_weight_bytes);
        add("original".into(), times.map(|ms| figures(ms, None, None)), weights);
        for row in rows {
            let theirs = figures(row.runtime_ms, row.runtime_speedup, row.runtime_error);
            let ours = figures(row.time_ms, row.speedup, row.error);
            add(row.name.to_string(), [theirs, ours], row.time_ms.and(row.weight_bytes));
        }
        table
    }

    /// What limits the table, and why it has gaps.
    fn precision_caveats(&self) -> Vec<String> {
        let (rows, mut caveats) = (&self.summary.precisions, Vec::new());
        if rows.iter().any(|row| row.is_synthetic) {
            caveats.push("The errors come from synthetic inputs or weights, and say nothing about accuracy; give real ones with --inputs.".into());
        }
        for row in rows {
            let name = row.name;
            if row.time_ms.is_none() && row.runtime_ms.is_none() {
                let reason = row
                    .in_float
                    .first()
                    .map(|ops| format!(": {} stays in float, because {}", ops.op, ops.reason));
                caveats.push(format!("No layer runs at {name}{}.", reason.unwrap_or_default()));
            }
            caveats.extend(
                row.runtime_refusal
                    .iter()
                    .map(|why| format!("For {name}, only opscope's figures are shown: {why}.")),
            );
            let (Some(runtime), Some(theirs)) = (self.live_runtime(), row.runtime_error) else {
                continue;
            };
            let product = runtime.name.product();
            if row.max_error.is_some_and(|most| theirs > most) {
                caveats.push(format!("In {product}, {name} is past --max-error, even with only the products converted. A lower limit keeps more of them in float."));
            }
            let may_saturate =
                runtime.name == Runtime::OnnxRuntime && name != Precision::Int4Weights;
            if may_saturate && row.error.is_some_and(|ours| theirs > 2.0 * ours) {
                caveats.push(format!(
                    "{product}'s error at {name} is far above opscope's. Its quantizer rounds in more places, and on \
                     x86 without VNNI its products can saturate, which reduce_range=True prevents."
                ));
            }
        }
        caveats
    }

    fn layer_sentences(&self, row: &Converted) -> Vec<String> {
        let mut sentences = Vec::new();
        if row.time_ms.is_some() {
            let narrow = Vec::from_iter(row.layers.iter().filter(|layer| layer.is_narrow));
            let macs = narrow
                .iter()
                .filter_map(|layer| self.op(layer.op_id)?.macs)
                .map(|macs| macs as f64)
                .sum();
            let [narrow_ms, conversions, rest] =
                [row.narrow_ms, row.conversions_ms, row.float_ms].map(duration);
            sentences.push(format!(
                "At {}, opscope takes {narrow_ms} for {} with {} of the MACs, {conversions} for conversions \
                 that are not fused into another op, and {rest} for the ops in float.",
                row.name,
                counted(narrow.len() as u64, "narrow layer"),
                percent(ratio(macs, self.total(|op| op.macs) as f64)),
            ));
        }
        let stays =
            |ops: &crate::Obstacle| format!("{} {} ({})", integer(ops.count), ops.op, ops.reason);
        let in_float = Vec::from_iter(row.in_float.iter().map(stays));
        if !in_float.is_empty() {
            sentences.push(format!("These stay in float: {}.", in_float.join("; ")));
        }
        if row.time_ms.is_some() && row.layers.iter().all(|layer| layer.error.is_none()) {
            sentences.push("The layers are not ranked, since a run for each would take over a minute; --max-error ranks them anyway.".into());
        }
        if let Some((file, script)) = row.file.as_ref().zip(row.script.as_ref()) {
            sentences.push(format!("The run folder has the converted model, {file}, and the Python that made it, {script}."));
        }
        if let Some(most) = row.max_error {
            sentences.push(match row.layers.iter().filter(|layer| !layer.is_narrow).count() {
                0 => format!(
                    "No layer needs keeping in float for an error of at most {}.",
                    percent(most)
                ),
                kept => format!(
                    "For an error of at most {}, keep {} in float.",
                    percent(most),
                    counted(kept as u64, "layer")
                ),
            });
        }
        sentences
    }

    /// The layers to keep in float, as the Python that the format's quantizer takes.
    fn exclusion(&self, row: &Converted) -> Option<String> {
        let names = serde_json::to_string(&row.keep_in_float).ok()?;
        (!row.keep_in_float.is_empty()).then(|| match self.summary.model.format.as_str() {
            "ONNX" => format!("nodes_to_exclude={names}"),
            "TFLite" => format!(
                "for name in {names}: quantizer.update_quantization_recipe(\"^\" + re.escape(name) + \";\", \"*\", algorithm_key=\"no_quantize\")"
            ),
            _ => names,
        })
    }

    pub(crate) fn precision_chart(&self) -> Option<Chart> {
        type Figures = fn(&Converted) -> Option<(f64, f64)>;
        let product = self.live_runtime().map_or("", |runtime| runtime.name.product());
        let sides: [(&str, Ink, Figures); 2] = [
            (product, Ink::Orange, |row| row.runtime_error.zip(row.runtime_speedup)),
            ("opscope's kernels", Ink::Green, |row| row.error.zip(row.speedup)),
        ];
        let (mut series, mut labels) = (Vec::new(), Vec::new());
        for (name, ink, figures) in sides {
            let rows =
                self.summary.precisions.iter().filter_map(|row| Some((figures(row)?, row.name)));
            let dots = Vec::from_iter(
                rows.map(|((error, speedup), name)| ((100.0 * error, speedup), name.to_string())),
            );
            let points = Vec::from_iter(dots.iter().map(|(point, _)| *point));
            series.push(Series {
                name: name.into(),
                ink,
                shape: Shape::Dots(vec![6.0; points.len()]),
                points,
            });
            labels.extend(dots);
        }
        let fastest = labels.iter().map(|(point, _)| point.1).reduce(f64::max)?;
        let x = Axis::logarithmic(
            "Error, % of the results' size",
            labels.iter().map(|(point, _)| point.0),
        );
        let y = Axis::linear("Times as fast as the original", 1.2 * fastest.max(1.0));
        let points = x.ends().map(|end| (end, 1.0)).to_vec();
        series.insert(
            0,
            Series { name: "no gain".into(), ink: Ink::Grey, shape: Shape::Line, points },
        );
        let synthetic = match self.summary.precisions.iter().any(|row| row.is_synthetic) {
            true => " The errors come from synthetic values, and say nothing about accuracy.",
            false => "",
        };
        let subtitle =
            format!("Measured on this machine. Higher and further left is better.{synthetic}");
        Some(Chart::new(
            "Gain against error, by precision",
            subtitle,
            Plot { x, y, series, labels },
        ))
    }

    fn harm_table(&self, row: &Converted, top: usize) -> Table {
        let columns = [
            Column::name("Layer (most error for its gain first)"),
            Column::name("Op type").optional(),
            Column::number("Error alone"),
            Column::number("Time saved"),
        ];
        let mut table = Table::new(columns);
        for layer in row.layers.iter().take(top) {
            // Single layers add errors that a percentage with one decimal would hide.
            let error = layer.error.map(|error| format!("{}%", significant(100.0 * error)));
            let saves = layer.saves_ms.map_or("kept in float".into(), duration);
            let op = self.op(layer.op_id).map(|op| op.op.clone());
            table.row([
                layer.name.clone(),
                op.unwrap_or_default(),
                error.unwrap_or_default(),
                saves,
            ]);
        }
        table.row_for_the_rest(row.layers.len(), top);
        table
    }
}
