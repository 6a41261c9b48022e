//! The plots of a history, and the list of its change points.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use maud::html;
use serde_json::{Value, json};

use super::change_points::{self, FEWEST_POINTS, Step};
use super::{FORMAT, Figures, History, Nothing};
use crate::chart::{Chart, Trend, Trends};
use crate::page::{Page, Section};
use crate::screen::{BOLD, Screen, View, WARNING};
use crate::store::Folder;
use crate::table::{Column, Table};
use crate::text::{counted, listed, printable, shorten, signed_percent};
use crate::{Metric, Result};

const PAGE: &str = "index.html";
const SCREEN_ROWS: usize = 20;
const PAGE_ROWS: usize = 200;

/// One metric of one model on one host.
struct Series {
    name: String,
    metric: Metric,
    /// The position of an entry, and the value in it.
    points: Vec<(usize, f64)>,
    steps: Vec<Step>,
}

impl History {
    /// Writes the page and a PNG for each metric, and returns the page's path.
    pub fn draw(&self) -> Result<PathBuf> {
        let (all, labels) = (self.series(), self.labels());
        let (mut files, mut sections) = (Vec::new(), Vec::new());
        for &metric in Metric::ALL {
            let trend = |series: &Series| Trend {
                name: series.name.clone(),
                points: series.points.clone(),
                steps: series
                    .steps
                    .iter()
                    .map(|&(at, share)| (series.points[at].0, share))
                    .collect(),
            };
            let trends: Vec<_> = all.iter().filter(|s| s.metric == metric).map(trend).collect();
            if trends.is_empty() {
                continue;
            }
            let mut subtitle =
                "Each line has its own scale. A change point is marked with its entry.".to_owned();
            if trends.len() > Trends::MOST {
                subtitle += &format!(" Shown: the first {} of {}.", Trends::MOST, trends.len());
            }
            let drawing =
                Trends { labels: labels.clone(), trends, show: Box::new(move |v| metric.show(v)) };
            let chart = Chart::new(&format!("History of {}", metric.title()), subtitle, drawing);
            files.push((format!("{metric}.png"), chart.png()?));
            sections.push(Section {
                id: metric.word(),
                title: metric.title(),
                body: chart.html()?,
            });
        }
        let table = self.steps_table(PAGE_ROWS);
        let lead = html! { ul.notes { @for warning in self.warnings() { li.caveat { (printable(&warning)) } } } h3 { "Changes" } @if table.is_empty() { p { "None." } } @else { (table.html()) } };
        let page = Page {
            title: "History".into(),
            subtitle: self.extent(),
            lead,
            sections,
            scripts: html! {},
        };
        files.push((PAGE.into(), page.render().into_bytes()));
        Folder::create(&self.path, FORMAT)?.replace(&Nothing {}, &files)?;
        Ok(self.path.join(PAGE))
    }

    pub fn terminal(&self, view: &View) -> String {
        let mut screen = Screen::new(view);
        screen.table(&self.steps_table(view.top.unwrap_or(SCREEN_ROWS)));
        screen.gap();
        self.warnings().iter().for_each(|warning| screen.paragraph(WARNING, warning));
        screen.line(BOLD, &format!("{}. Plots: {}", self.extent(), self.path.join(PAGE).display()));
        screen.finish()
    }

    pub fn json(&self) -> Value {
        let labels = self.labels();
        let series = self.series().into_iter().map(|series| {
            let points = series
                .points
                .iter()
                .map(|&(at, value)| json!({ "label": labels[at], "value": value }));
            let steps = series.steps.iter().map(
                |&(at, change)| json!({ "label": labels[series.points[at].0], "change": change }),
            );
            json!({
                "model": series.name, "metric": series.metric,
                "points": points.collect::<Value>(), "change_points": steps.collect::<Value>(),
            })
        });
        json!({ "series": series.collect::<Value>(), "warnings": self.warnings(), "report": self.path.join(PAGE).to_string_lossy() })
    }

    /// The models that have stopped running, and those whose times cannot be judged yet.
    fn warnings(&self) -> Vec<String> {
        let mut stopped = BTreeMap::new();
        for entry in self.entries.values() {
            entry.models.iter().for_each(|model| _ = stopped.remove(&model.name));
            for (model, reason) in &entry.failures {
                stopped.entry(model).or_insert((&entry.label, reason)).1 = reason;
            }
        }
        let stopped = stopped.into_iter().map(|(model, (since, reason))| {
            format!("{model} has not run since it failed in {since}: {}", shorten(reason, 300))
        });
        let is_short = |s: &Series| s.metric == Metric::FusedTime && s.points.len() < FEWEST_POINTS;
        let short: Vec<_> =
            self.series().into_iter().filter(is_short).map(|series| series.name).collect();
        let short = (!short.is_empty()).then(|| {
            let names = listed(&short, 3);
            format!("Too few results to judge the times of {names}: that takes {FEWEST_POINTS} from one host.")
        });
        stopped.chain(short).collect()
    }

    fn labels(&self) -> Vec<String> {
        self.entries.values().map(|entry| entry.label.clone()).collect()
    }

    fn extent(&self) -> String {
        let models = self.entries.values().flat_map(|entry| &entry.models).map(|model| &model.name);
        let models = counted(models.collect::<BTreeSet<_>>().len() as u64, "model");
        format!("{} of {models}", counted(self.entries.len() as u64, "result"))
    }

    fn series(&self) -> Vec<Series> {
        let mut lines = BTreeMap::<_, BTreeMap<_, Vec<(usize, &Figures)>>>::new();
        for (position, entry) in self.entries.values().enumerate() {
            for model in &entry.models {
                let (host, threads) = (&model.conditions.host, model.conditions.threads);
                let threads = counted(threads.into(), "thread");
                let runtime = model.conditions.runtime.as_ref();
                let runtime = runtime.map(|runtime| format!(", in {}", runtime.name.product()));
                let place = format!(
                    "host {}, {threads}, {}, {}{}",
                    host.name,
                    host.instruction_set,
                    host.cpu,
                    runtime.unwrap_or_default()
                );
                lines
                    .entry(&model.name)
                    .or_default()
                    .entry(place)
                    .or_default()
                    .push((position, model));
            }
        }
        let mut all = Vec::new();
        for (model, places) in &lines {
            for (place, figures) in places {
                let name =
                    if places.len() > 1 { format!("{model} on {place}") } else { (*model).clone() };
                all.extend(
                    Metric::ALL.iter().filter_map(|&metric| Series::new(&name, metric, figures)),
                );
            }
        }
        all
    }

    /// The latest first.
    fn steps_table(&self, top: usize) -> Table {
        let (all, labels) = (self.series(), self.labels());
        let mut steps: Vec<_> =
            all.iter().flat_map(|s| s.steps.iter().map(move |step| (s, *step))).collect();
        steps.sort_by_key(|(series, (at, _))| std::cmp::Reverse(series.points[*at].0));
        let names = [Column::name("Entry"), Column::name("Model"), Column::words("Metric")];
        let mut table = Table::new(names.into_iter().chain(["To", "Change"].map(Column::number)));
        for (series, (at, share)) in steps.into_iter().take(top) {
            let ((position, value), metric) = (series.points[at], series.metric);
            let names = [labels[position].clone(), series.name.clone(), metric.title().into()];
            table.row(names.into_iter().chain([metric.show(value), signed_percent(share)]));
        }
        table
    }
}

impl Series {
    fn new(name: &str, metric: Metric, figures: &[(usize, &Figures)]) -> Option<Series> {
        let figures: Vec<_> =
            figures.iter().filter(|(_, f)| f.values.contains_key(&metric)).collect();
        figures.first()?;
        let points: Vec<_> = figures.iter().map(|(at, f)| (*at, f.values[&metric])).collect();
        let values: Vec<_> = points.iter().map(|point| point.1).collect();
        let calibration: Vec<_> =
            figures.iter().map(|(_, figures)| figures.calibration_ms).collect();
        let steps = match metric.is_time() {
            true => change_points::of_times(&values, &calibration),
            false => change_points::of_counts(&values),
        };
        Some(Series { name: name.into(), metric, points, steps })
    }
}
