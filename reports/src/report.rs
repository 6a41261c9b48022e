//! The charts of a run, which the page and the PNG files share.

use crate::analysis::audit::Audit;
use crate::analysis::flame::{Stacking, TINTS};
use crate::analysis::layers::Layer;
use crate::analysis::roofline::{Bound, Roof, rate};
use crate::chart::{Axis, Bar, Bars, Chart, Flame, Ink, Panel, Plot, Series, Shape};
use crate::run::{Group, GroupBy, LiveMemory, Plan, Run, Whose, ratio, with_rest};
use crate::text::{bytes, duration, integer, percent, prefix, short_op, significant};

/// The charts that a run may have, as their files are named.
pub(crate) const CHARTS: [&str; 12] = [
    "runtime",
    "layers",
    "cost",
    "fusion",
    "scope",
    "source",
    "roofline",
    "memory",
    "audit",
    "batches",
    "placement",
    "precision",
];

const BARS: usize = 14;
/// A plot shows the most important dots, up to this many, so that a page stays small.
const SMALLEST_DOT: f64 = 1e-3;
const DOTS: usize = 800;
const LABELS: usize = 6;
const MEMORY_POINTS: usize = 600;

/// A run, with the analyses that several parts of its report need.
pub(crate) struct Report<'a> {
    pub run: &'a Run,
    pub by_type: Vec<Group>,
    pub roofline: Vec<(Group, Roof)>,
    pub audit: Option<Audit<'a>>,
    /// Empty without a runtime.
    pub layers: Vec<Layer>,
    pub layer_types: Vec<Layer>,
}

impl<'a> Report<'a> {
    pub fn new(run: &'a Run) -> crate::Result<Report<'a>> {
        Ok(Report {
            run,
            by_type: run.grouped(GroupBy::Type)?,
            roofline: run.roofline()?,
            audit: run.audit(),
            layers: run.layers(GroupBy::Op)?,
            layer_types: run.layers(GroupBy::Type)?,
        })
    }

    /// Those of [`CHARTS`] that the run has the data for.
    pub fn charts(&self) -> Vec<(&'static str, Chart)> {
        let flame = |stacking| self.flame_chart(stacking);
        let charts = [
            self.layers_chart("Time by op type", &self.layer_types),
            self.layers_chart("Time by layer", &self.layers),
            Some(self.cost_chart()),
            Some(self.fusion_chart()),
            flame(Stacking::Scope),
            flame(Stacking::Source),
            self.roofline_chart(),
            self.memory_chart(),
            self.audit_chart(),
            self.batches_chart(),
            self.run.summary.placement.as_ref().map(crate::Placement::chart),
            self.run.precision_chart(),
        ];
        let summary = &self.run.summary;
        let footer =
            format!("{} · {} · {}", summary.model.name, self.run.conditions(), summary.host.cpu);
        let signed = |(name, chart): (_, Option<Chart>)| {
            Some((name, Chart { footer: footer.clone(), ..chart? }))
        };
        CHARTS.into_iter().zip(charts).filter_map(signed).collect()
    }

    /// The runtime's time, opscope's and the least, side by side.
    pub fn layers_chart(&self, title: &str, layers: &[Layer]) -> Option<Chart> {
        let runtime = self.run.summary.runtime.as_ref().filter(|_| !layers.is_empty())?;
        let series = [
            (runtime.title(), Ink::Orange),
            ("opscope's kernels".into(), Ink::Green),
            ("the least possible (estimated)".into(), Ink::Grey),
        ];
        let legend = series[..if runtime.traced { 1 } else { 3 }].to_vec();
        let bar = |layer: &Layer| {
            let times = &[Some(layer.runtime_ms), layer.fused_ms, layer.least_ms][..legend.len()];
            let texts: Vec<_> = times.iter().map(|ms| ms.map_or("–".into(), duration)).collect();
            Bar {
                values: times.iter().map(|ms| ms.unwrap_or(0.0)).collect(),
                text: texts.join(" · "),
            }
        };
        // A sum of many layers would dwarf the bars that are to be compared.
        let shown = &layers[..layers.len().min(BARS)];
        let panel = Panel {
            heading: String::new(),
            inks: legend.iter().map(|(_, ink)| *ink).collect(),
            bars: shown.iter().map(bar).collect(),
        };
        let mut subtitle = match runtime.traced {
            true => "From the trace, the slowest first.".to_owned(),
            false => format!("Sorted by what {} could gain.", runtime.name.product()),
        };
        if shown.len() < layers.len() {
            subtitle += &format!(" Shown: the first {} of {}.", shown.len(), layers.len());
        }
        let labels = shown.iter().map(|layer| layer.key.clone()).collect();
        Some(Chart::new(title, subtitle, Bars { labels, panels: vec![panel], legend }))
    }

    pub fn cost_chart(&self) -> Chart {
        let (groups, all_ms) = (with_rest(&self.by_type, BARS), self.run.op_time_ms());
        let time = |group: &Group| match group.time_ms {
            0.0 => Bar::new(0.0, "no time".into()),
            ms => Bar::new(ms, format!("{} · {}", duration(ms), percent(ratio(ms, all_ms)))),
        };
        let count = |group: &Group| Bar::new(group.count as f64, integer(group.count));
        let bars = Bars {
            labels: groups.iter().map(|group| group.key.clone()).collect(),
            panels: vec![
                Panel {
                    heading: "Time".into(),
                    inks: vec![Ink::Blue],
                    bars: groups.iter().map(time).collect(),
                },
                Panel {
                    heading: "Number of ops".into(),
                    inks: vec![Ink::Grey],
                    bars: groups.iter().map(count).collect(),
                },
            ],
            legend: Vec::new(),
        };
        let subtitle = format!(
            "As written, on opscope's kernels, all ops take {}{}.",
            duration(all_ms),
            self.run.partial_time()
        );
        Chart::new("Time and count by op type", subtitle, bars)
    }

    pub fn fusion_chart(&self) -> Chart {
        let (run, findings) = (self.run, self.run.ranked_findings());
        let shown = &findings[..findings.len().min(BARS)];
        let times = shown.iter().map(|found| {
            let change = run.outcome(found);
            let text =
                format!("{} → {}, {change}", duration(found.before_ms), duration(found.after_ms));
            Bar { values: vec![found.before_ms, found.after_ms], text }
        });
        let label = |found: &&crate::Finding| match found.sites.len() {
            1 => run.finding_title(found),
            sites => format!("{} ({sites} places)", run.finding_title(found)),
        };
        let [before, after] = [run.summary.latency_ms, run.summary.fused_ms];
        let whole = Bar {
            values: vec![before, after],
            text: format!("{} → {}", duration(before), duration(after)),
        };
        let (labels, times) = if shown.is_empty() {
            (vec!["whole run".into()], vec![whole])
        } else {
            (shown.iter().map(label).collect(), times.collect())
        };
        let bars = Bars {
            labels,
            panels: vec![Panel {
                heading: String::new(),
                inks: vec![Ink::Blue, Ink::Green],
                bars: times,
            }],
            legend: vec![("as written".into(), Ink::Blue), ("fused".into(), Ink::Green)],
        };
        let mut subtitle = format!(
            "The whole run: {} as written, {} fused, {}.",
            duration(before),
            duration(after),
            run.fused_change()
        );
        if shown.len() < findings.len() {
            subtitle += &format!(" Shown: the first {} of {}.", shown.len(), findings.len());
        }
        Chart::new("As written against fused, by pattern", subtitle, bars)
    }

    pub fn flame(&self, stacking: Stacking, whose: Whose) -> Option<Flame> {
        let mut timed = self.run.ops.iter().filter(|op| whose.time_ms(op) > 0.0);
        if !timed.any(|op| stacking == Stacking::Scope || !op.stack.is_empty()) {
            return None;
        }
        // The colours are those of the headline's types, so that one legend serves all.
        let (mut times, headline) = (indexmap::IndexMap::<&str, f64>::new(), self.run.headline());
        self.run
            .ops
            .iter()
            .for_each(|op| *times.entry(&op.op).or_default() += headline.time_ms(op));
        times.retain(|_, ms| *ms > 0.0);
        times.sort_by(|_, a, _, b| b.total_cmp(a));
        let mut types: Vec<_> = times.into_keys().take(TINTS).map(String::from).collect();
        let root = self.run.flame(stacking, whose, &types);
        if let Some(last) = types.get_mut(TINTS - 1) {
            *last = "other".into();
        }
        Some(Flame { root, legend: types.into_iter().zip((0..).map(Ink::Tint)).collect() })
    }

    fn flame_chart(&self, stacking: Stacking) -> Option<Chart> {
        let title = match stacking {
            Stacking::Scope => "Time by name scope",
            Stacking::Source => "Time by source line",
        };
        let whose = self.run.headline();
        let place = self.run.place_of(whose);
        let subtitle =
            format!("Width is time {place}; colour is the op type that takes most of it.");
        Some(Chart::new(title, subtitle, self.flame(stacking, whose)?))
    }

    pub fn roofline_chart(&self) -> Option<Chart> {
        let ceilings = self.run.summary.ceilings?;
        let position = |group: &Group| {
            let speed = rate(group.flops, group.time_ms)?;
            Some((speed / rate(group.bytes, group.time_ms)?, speed))
        };
        let placed =
            self.roofline.iter().filter_map(|(group, roof)| Some((position(group)?, group, roof)));
        let mut placed: Vec<_> = placed.collect();
        let label = |(point, group, _): &(_, &Group, _)| {
            let result = group.detail.rsplit("→ ").next().unwrap_or_default();
            (*point, format!("{} {result}", short_op(&group.key)))
        };
        let slowest_ms = placed.iter().map(|(_, group, _)| group.time_ms).reduce(f64::max)?;
        // Ops that take next to no time would only stretch the axes.
        placed.retain(|(_, group, _)| group.time_ms >= slowest_ms * SMALLEST_DOT);
        let labels = placed.iter().take(LABELS).map(label).collect();
        placed.sort_by(|(_, a, _), (_, b, _)| b.time_ms.total_cmp(&a.time_ms));
        placed.truncate(DOTS);

        let ridge = (ceilings.gflop_per_s / ceilings.gb_per_s, ceilings.gflop_per_s);
        let narrow = self.run.narrow_ceilings();
        let ridges =
            narrow.iter().map(|&(_, speed)| (speed / ceilings.gb_per_s, speed)).chain([ridge]);
        let points = || placed.iter().map(|(point, ..)| *point).chain(ridges.clone());
        let x = Axis::logarithmic("FLOPs per byte", points().map(|point| point.0));
        let y = Axis::logarithmic("GFLOP/s", points().map(|point| point.1));
        let start = x.ends()[0].max(y.ends()[0] / ceilings.gb_per_s);
        let roof = vec![(start, start * ceilings.gb_per_s), ridge, (x.ends()[1], ridge.1)];
        let mut series =
            vec![Series { name: "roof".into(), ink: Ink::Text, shape: Shape::Line, points: roof }];
        for (&(name, speed), ink) in narrow.iter().zip([Ink::Green, Ink::Red, Ink::Muted]) {
            let slope = speed.min(ridge.1);
            let corners = [slope, speed].map(|speed| (speed / ceilings.gb_per_s, speed));
            let points = corners
                .into_iter()
                .chain([(x.ends()[1], speed)])
                .skip(usize::from(speed <= ridge.1));
            series.push(Series {
                name: format!("{name} roof, {}", significant(speed)),
                ink,
                shape: Shape::Line,
                points: points.collect(),
            });
        }
        for (bound, ink) in [
            (Bound::Compute, Ink::Blue),
            (Bound::Memory, Ink::Orange),
            (Bound::Overhead, Ink::Grey),
        ] {
            let dots = placed.iter().filter(|(.., roof)| roof.bound == bound);
            let (points, radii) = dots
                .map(|(point, group, _)| (*point, 2.5 + 8.5 * (group.time_ms / slowest_ms).sqrt()))
                .unzip();
            series.push(Series {
                name: format!("{bound}-bound"),
                ink,
                shape: Shape::Dots(radii),
                points,
            });
        }
        let subtitle = format!(
            "A dot for each op type and shape, sized by its time. The roof is {} GFLOP/s in f32, and {} GB/s, as measured on this machine.",
            significant(ceilings.gflop_per_s),
            significant(ceilings.gb_per_s),
        );
        Some(Chart::new(
            "Ops against the machine's limits",
            subtitle,
            Plot { x, y, series, labels },
        ))
    }

    pub fn memory_chart(&self) -> Option<Chart> {
        let highest = self.run.memory.iter().map(|step| step.bytes).max()? as f64;
        let (prefix, unit) = prefix(highest);
        let (mut series, mut labels) = (Vec::new(), Vec::new());
        for (plan, name, ink) in
            [(Plan::AsWritten, "as written", Ink::Blue), (Plan::Fused, "fused", Ink::Green)]
        {
            let steps: Vec<&LiveMemory> =
                self.run.memory.iter().filter(|step| step.plan == plan).collect();
            // Each stretch shows its highest step, so that no peak is lost.
            let stretches: Vec<_> =
                steps.chunks(steps.len().div_ceil(MEMORY_POINTS).max(1)).collect();
            let heights =
                stretches.iter().filter_map(|stretch| stretch.iter().map(|step| step.bytes).max());
            let across = |index: usize| 100.0 * index as f64 / stretches.len() as f64;
            let flat =
                |(index, bytes)| [index, index + 1].map(|edge| (across(edge), bytes as f64 / unit));
            if let Some((index, peak)) =
                heights.clone().enumerate().min_by_key(|(_, bytes)| std::cmp::Reverse(*bytes))
            {
                labels.push((flat((index, peak))[0], format!("{name}: {}", bytes(peak))));
            }
            let corners: Vec<_> = heights.enumerate().flat_map(flat).collect();
            // plotters leaves a notch where a thick line goes straight through a point.
            let levels = corners.chunk_by(|a, b| a.1 == b.1);
            let points = levels.flat_map(|level| [level[0], level[level.len() - 1]]).collect();
            series.push(Series { name: name.into(), ink, shape: Shape::Line, points });
        }
        let x = Axis::linear("Steps of the plan, %", 100.0);
        let y = Axis::linear(&format!("Live tensors, {prefix}B"), highest / unit * 1.15);
        let (summary, constant) = (&self.run.summary, bytes(self.run.summary.constant_bytes));
        let subtitle = match summary.packed_bytes.map(bytes) {
            Some(packed) => format!(
                "Weights, constants and inputs add {constant} throughout. The copies that opscope packs for its kernels are another {packed}."
            ),
            None => format!("Weights, their packed copies and inputs add {constant} throughout."),
        };
        Some(Chart::new("Live memory over one run", subtitle, Plot { x, y, series, labels }))
    }

    pub fn audit_chart(&self) -> Option<Chart> {
        let audit = self.audit.as_ref()?;
        let shown: Vec<_> =
            audit.ops.iter().filter(|op| op.cost > 0.0 && op.call_ms > 0.0).take(DOTS).collect();
        let points: Vec<_> = shown.iter().map(|op| (op.cost, op.call_ms * 1e3)).collect();
        let name = |op: &crate::Op| match op.tfrt_key {
            Some(key) => format!("{} key({key})", short_op(&op.op)),
            None => short_op(&op.op).to_owned(),
        };
        let labels = points
            .iter()
            .zip(&shown)
            .take(LABELS)
            .map(|(point, op)| (*point, name(op.op)))
            .collect();
        let x = Axis::logarithmic("cost(N)", points.iter().map(|point| point.0));
        let y =
            Axis::logarithmic("Measured time of a call, µs", points.iter().map(|point| point.1));
        let dots = |name: &str, ink, underrated: bool| {
            let chosen = points
                .iter()
                .zip(&shown)
                .filter(|(_, op)| (op.time_share > op.cost_share) == underrated);
            let points: Vec<_> = chosen.map(|(point, _)| *point).collect();
            Series { name: name.into(), ink, shape: Shape::Dots(vec![4.0; points.len()]), points }
        };
        let (costs, times, slope) = (x.ends(), y.ends(), audit.ms_per_cost * 1e3);
        let ends = [costs[0].max(times[0] / slope), costs[1].min(times[1] / slope)];
        let right =
            ends.iter().filter(|_| ends[0] < ends[1]).map(|cost| (*cost, cost * slope)).collect();
        let series = vec![
            Series {
                name: "time in proportion to cost".into(),
                ink: Ink::Grey,
                shape: Shape::Line,
                points: right,
            },
            dots("slower", Ink::Orange, true),
            dots("faster", Ink::Blue, false),
        ];
        Some(Chart::new(
            "Guessed cost against measured time",
            audit.sentence(),
            Plot { x, y, series, labels },
        ))
    }

    pub fn batches_chart(&self) -> Option<Chart> {
        let batches = &self.run.batches[..self.run.batches.len().min(BARS)];
        let rows = batches.iter().map(|batch| Bar {
            values: vec![batch.size as f64, batch.padded_size as f64],
            text: format!("{} of {} rows", integer(batch.size), integer(batch.padded_size)),
        });
        let bars = Bars {
            labels: batches
                .iter()
                .map(|batch| format!("{} ×{}", batch.function, batch.batches))
                .collect(),
            panels: vec![Panel {
                heading: String::new(),
                inks: vec![Ink::Blue, Ink::Grey],
                bars: rows.collect(),
            }],
            legend: vec![("rows asked for".into(), Ink::Blue), ("rows computed".into(), Ink::Grey)],
        };
        Some(Chart::new("Batch sizes", self.run.padding_sentence()?, bars))
    }
}
