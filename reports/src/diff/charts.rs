//! The pictures of a comparison.

use crate::chart::{Bar, Bars, Chart, Ink, Panel};
use crate::diff::{Change, Diff, Metric, ModelDiff, Ruling};

const BARS: usize = 14;

impl Diff {
    pub(super) fn models_chart(&self) -> Option<Chart> {
        let rows = self.models.iter().filter(|_| self.models.len() > 1);
        let rows = rows.filter_map(|model| Some((model.model.clone(), model.deciding_time()?)));
        old_and_new(
            "Time by model",
            "One run: in your runtime if it was measured, and else fused.",
            rows.take(Bars::MOST_ROWS).collect(),
        )
    }
}

impl ModelDiff {
    pub(super) fn charts(&self) -> Vec<Chart> {
        let totals = [Metric::RuntimeTime, Metric::Time, Metric::FusedTime].into_iter();
        let totals =
            totals.filter_map(|m| Some((format!("Whole model, {}", m.title()), self.total(m)?)));
        let labelled = |change: &Change| change.subject();
        let times = self.op_times().into_iter().take(BARS).map(|change| (labelled(change), change));
        let work = [Metric::Macs, Metric::Bytes].map(|metric| {
            let ops = self.changes.iter().filter(|c| c.op.is_some() && c.metric == metric);
            let title = format!("Ops with more {}", metric.title());
            old_and_new(&title, "Counted from the shapes.", ops.map(|c| (labelled(c), c)).collect())
        });
        let times = [
            old_and_new("Time of a run", "When undisturbed.", totals.collect()),
            old_and_new("Time by op", "Those that changed most come first.", times.collect()),
        ];
        times.into_iter().chain(work).flatten().collect()
    }
}

fn old_and_new(title: &str, subtitle: &str, rows: Vec<(String, &Change)>) -> Option<Chart> {
    let bar = |(_, change): &(String, &Change)| {
        let values = [change.old.value(), change.new.value()];
        let [old, new] = values.map(|value| change.metric.show(value));
        let verdict = (change.verdict > Ruling::NotGated).then(|| format!(", {}", change.verdict));
        let text = format!("{old} → {new}{}", verdict.unwrap_or_default());
        Bar { values: values.into(), text }
    };
    let inks = vec![Ink::Grey, Ink::Blue];
    let bars = Bars {
        panels: vec![Panel { heading: String::new(), inks, bars: rows.iter().map(bar).collect() }],
        labels: rows.into_iter().map(|(label, _)| label).collect(),
        legend: vec![("old".into(), Ink::Grey), ("new".into(), Ink::Blue)],
    };
    (!bars.labels.is_empty()).then(|| Chart::new(title, subtitle, bars))
}
