//! How time and memory follow a swept dimension or the number of threads.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Serialize;

use super::Job;
use crate::chart::{Axis, Chart, Ink, Plot, Series, Shape};
use crate::run::variant::{FUSED, RUNTIME};
use crate::run::{Run, ratio};
use crate::table::{Column, Table};
use crate::text::{bytes, duration, integer, interval, prefix, shorten, significant, time_unit};

/// The swept name that stands for the number of threads.
pub const THREADS: &str = "threads";

/// Op types under this share of the last run are not named.
const NAMED_SHARE: f64 = 0.02;
const MOST_NAMED: usize = 3;

/// One model along one swept name, with any others held.
#[derive(Serialize)]
pub(crate) struct Curve {
    pub title: String,
    pub name: String,
    /// The user's runtime, or else opscope's fused plan.
    pub whose: String,
    pub points: Vec<Point>,
}

#[derive(Clone, Serialize)]
pub(crate) struct Point {
    pub value: u64,
    pub latency_ms: f64,
    /// The 95% interval of the latency.
    pub interval_ms: Option<(f64, f64)>,
    /// In a second: units of the dimension, or runs if threads are swept.
    pub throughput: f64,
    /// Of the tensors in opscope's fused plan; exact.
    pub peak_bytes: u64,
    /// For each op type its time, and its slowest op.
    #[serde(skip)]
    types: BTreeMap<String, (f64, String)>,
}

/// Curves by the model, the swept name, and the values of the other names.
#[derive(Default)]
pub(crate) struct Sweeps(IndexMap<(String, String), Curve>);

impl Sweeps {
    pub fn add(&mut self, job: &Job, run: &Run) {
        let runtime = run.summary.runtime.as_ref();
        let latency_ms = runtime.map_or(run.summary.fused_ms, |runtime| runtime.latency_ms);
        let mut ops: Vec<_> = (run.ops.iter())
            .map(|op| (op.runtime_ms.or(op.fused_ms).unwrap_or(op.time_ms), op))
            .collect();
        ops.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut types = BTreeMap::new();
        for (ms, op) in ops {
            types.entry(op.op.clone()).or_insert_with(|| (0.0, op.label())).0 += ms;
        }
        for (name, &value) in &job.sweep {
            let held = job.sweep.iter().filter(|(other, _)| *other != name);
            let held: String = held.map(|(other, value)| format!(", {other}={value}")).collect();
            let title = format!("{}{held}", job.model);
            let curve = self.0.entry((title.clone(), name.clone())).or_insert_with(|| Curve {
                title,
                name: name.clone(),
                whose: runtime.map_or("opscope's fused plan".into(), |runtime| runtime.title()),
                points: Vec::new(),
            });
            let units = if name == THREADS { 1.0 } else { value as f64 };
            curve.points.push(Point {
                value,
                latency_ms,
                interval_ms: run.run_interval(if runtime.is_some() { RUNTIME } else { FUSED }),
                throughput: ratio(1e3 * units, latency_ms),
                peak_bytes: run.summary.fused_peak_bytes,
                types: types.clone(),
            });
            curve.points.sort_by_key(|point| point.value);
        }
    }

    pub fn curves(&self) -> impl Iterator<Item = &Curve> {
        self.0.values().filter(|curve| curve.points.len() > 1)
    }
}

impl Curve {
    fn throughput_unit(&self) -> String {
        if self.name == THREADS {
            "Runs a second".into()
        } else {
            format!("{} a second", self.name)
        }
    }

    pub fn heading(&self) -> String {
        format!("{} by {}, in {}", self.title, self.name, self.whose)
    }

    pub fn table(&self) -> Table {
        let titles = [
            &self.name,
            "Latency (95% interval)",
            &self.throughput_unit(),
            "opscope's peak memory",
        ];
        let mut table = Table::new(titles.map(Column::number));
        for point in &self.points {
            let (low, high) = point.interval_ms.unwrap_or((point.latency_ms, point.latency_ms));
            let latency = interval(point.latency_ms, low, high);
            table.row([
                integer(point.value),
                latency,
                significant(point.throughput),
                bytes(point.peak_bytes),
            ]);
        }
        table
    }

    /// The op types that grow fastest; over threads, those are the ones that stop scaling.
    pub fn sentence(&self) -> String {
        let (first, last) = (&self.points[0], &self.points[self.points.len() - 1]);
        let all_ms: f64 = last.types.values().map(|(ms, _)| ms).sum();
        let large = last.types.iter().filter(|(_, (ms, _))| *ms >= NAMED_SHARE * all_ms);
        let mut grown: Vec<_> = large
            .filter_map(|(op, (ms, place))| Some((op, place, first.types.get(op)?.0, *ms)))
            .filter(|&(_, _, before, _)| before > 0.0)
            .collect();
        grown.sort_by(|a, b| (b.3 / b.2).total_cmp(&(a.3 / a.2)));
        let named = grown.into_iter().take(MOST_NAMED).map(|(op, place, before, after)| {
            let [before, after] = [before, after].map(duration);
            format!("{} ({before} → {after}; slowest {})", shorten(op, 40), shorten(place, 60))
        });
        let (named, growth) =
            (named.collect::<Vec<_>>().join(", "), ratio(last.latency_ms, first.latency_ms));
        let (name, from, to) = (&self.name, first.value, last.value);
        match name == THREADS {
            true => format!(
                "From {from} to {to} threads a run gets {:.2} times as fast. These gain least: {named}.",
                1.0 / growth
            ),
            false => format!(
                "From {name}={from} to {to} a run takes {growth:.2} times as long. These grow fastest: {named}."
            ),
        }
    }

    /// Latency, throughput and peak memory, each with the end of its file's name.
    pub fn charts(&self) -> [(&'static str, Chart); 3] {
        let largest = |value: fn(&Point) -> f64| self.points.iter().map(value).fold(0.0, f64::max);
        let (unit, scale) = time_unit(largest(|point| point.latency_ms));
        let (letter, size) = prefix(largest(|point| point.peak_bytes as f64));
        let times = |point: &Point| {
            let (low, high) = point.interval_ms.unwrap_or((point.latency_ms, point.latency_ms));
            [point.latency_ms, low.max(point.latency_ms / 10.0), high]
        };
        let with_intervals = format!("In {}, with 95% intervals.", self.whose);
        [
            (
                "latency",
                self.chart("Latency", &with_intervals, &format!("Latency, {unit}"), &|p| {
                    times(p).map(|ms| ms * scale)
                }),
            ),
            (
                "throughput",
                self.chart("Throughput", &with_intervals, &self.throughput_unit(), &|p| {
                    times(p).map(|ms| p.throughput * p.latency_ms / ms)
                }),
            ),
            (
                "memory",
                self.chart(
                    "Peak memory",
                    "Of the tensors in opscope's fused plan, counted exactly.",
                    &format!("Live tensors, {letter}B"),
                    &|p| [p.peak_bytes as f64 / size; 3],
                ),
            ),
        ]
    }

    /// `heights` gives a point's value and the two ends of its interval.
    fn chart(
        &self,
        what: &str,
        subtitle: &str,
        unit: &str,
        heights: &dyn Fn(&Point) -> [f64; 3],
    ) -> Chart {
        let line = |ink, points| Series { name: String::new(), ink, shape: Shape::Line, points };
        let middle: Vec<_> = self.points.iter().map(|p| (p.value as f64, heights(p)[0])).collect();
        let bars = self.points.iter().map(|p| {
            line(Ink::Text, heights(p)[1..].iter().map(|&y| (p.value as f64, y)).collect())
        });
        let dots = Series {
            shape: Shape::Dots(vec![3.5; middle.len()]),
            ..line(Ink::Blue, middle.clone())
        };
        let plot = Plot {
            x: Axis::linear(&self.name, middle[middle.len() - 1].0 * 1.05),
            y: Axis::linear(unit, self.points.iter().flat_map(heights).fold(0.0, f64::max) * 1.1),
            series: [line(Ink::Blue, middle), dots].into_iter().chain(bars).collect(),
            labels: Vec::new(),
        };
        Chart::new(
            &format!("{what} of {} by {}", shorten(&self.title, 60), self.name),
            subtitle,
            plot,
        )
    }
}
