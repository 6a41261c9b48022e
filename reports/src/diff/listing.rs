//! The sentences and tables of a comparison, which the terminal, Markdown and the page share.

use crate::diff::{Amount, Change, Diff, FusionChange, Metric, ModelDiff, Ruling};
use crate::run::PARTIAL;
use crate::table::{Column, Table};
use crate::text::{bytes, counted, duration, integer, listed, percent, scaled, shorten};
use crate::text::{joined_ops, signed_percent};

impl Metric {
    pub(crate) fn title(self) -> &'static str {
        match self {
            Metric::Time => "time as written",
            Metric::FusedTime => "time fused",
            Metric::RuntimeTime => "time in the runtime",
            Metric::Transcendentals => "transcendental functions",
            Metric::Uncounted => "ops that are not counted",
            Metric::Ops => "ops",
            Metric::Macs => "MACs",
            Metric::Flops => "FLOPs",
            Metric::Bytes => "bytes moved",
            Metric::PeakBytes => "peak memory as written",
            Metric::FusedPeakBytes => "peak memory fused",
            Metric::Kernels => "kernels after fusion",
            Metric::Partitions => "partitions",
            Metric::LeftOut => "ops left out of the target",
            Metric::Failures => "failures",
        }
    }

    pub(crate) fn show(self, value: f64) -> String {
        match self {
            Metric::Time | Metric::FusedTime | Metric::RuntimeTime => duration(value),
            Metric::Macs | Metric::Flops | Metric::Transcendentals => scaled(value as u64, ""),
            Metric::Bytes | Metric::PeakBytes | Metric::FusedPeakBytes => bytes(value as u64),
            Metric::Ops
            | Metric::Kernels
            | Metric::Partitions
            | Metric::LeftOut
            | Metric::Uncounted
            | Metric::Failures => integer(value as u64),
        }
    }
}

impl Ruling {
    pub(super) fn title(self) -> String {
        self.word().replace('_', " ")
    }
}

impl Change {
    /// Such as `+18%`; a count that changes too little for that is given exactly.
    pub(super) fn difference(&self) -> String {
        let share = self.new.value() / self.old.value() - 1.0;
        match (self.old, self.new) {
            (old, new) if old == new => String::new(),
            (Amount::Count(old), Amount::Count(new))
                if old == 0
                    || share.abs() < 0.001
                    || matches!(
                        self.metric,
                        Metric::Ops | Metric::Kernels | Metric::Partitions | Metric::LeftOut
                    ) =>
            {
                let sign = if new > old { '+' } else { '-' };
                format!("{sign}{}", self.metric.show(new.abs_diff(old) as f64))
            }
            _ => signed_percent(share),
        }
    }

    pub(super) fn subject(&self) -> String {
        match (&self.op, &self.name) {
            (None, _) => "The whole model".into(),
            (Some(op), None) => format!("All {} ops", shorten(op, 60)),
            (Some(op), Some(name)) => format!("{} ({})", shorten(name, 100), shorten(op, 60)),
        }
    }

    fn amounts(&self) -> [String; 2] {
        [(self.old, self.partial[0]), (self.new, self.partial[1])].map(|(amount, is_partial)| {
            self.metric.show(amount.value()) + if is_partial { PARTIAL } else { "" }
        })
    }

    /// The difference, marked if either side is partial.
    fn marked_difference(&self) -> String {
        self.difference() + if self.partial.contains(&true) { PARTIAL } else { "" }
    }

    fn phrase(&self) -> String {
        let [old, new] = self.amounts();
        match (self.metric, self.effect) {
            (Metric::Failures, _) => "fails".into(),
            (Metric::Kernels, _) if self.op.is_some() => "lost a fusion".into(),
            (Metric::Time, Some(effect)) => format!("{} slower ({old} → {new})", percent(effect)),
            (Metric::FusedTime, Some(effect)) => {
                format!("{} slower when fused ({old} → {new})", percent(effect))
            }
            (Metric::RuntimeTime, Some(effect)) => {
                format!("{} slower in the runtime ({old} → {new})", percent(effect))
            }
            (metric, _) => format!("{} {}", metric.title(), self.marked_difference()),
        }
    }

    fn figures(&self) -> [String; 6] {
        let [old, new] = self.amounts();
        let effect = self.effect.map(signed_percent).unwrap_or_default();
        let noise = self.noise.map(percent).unwrap_or_default();
        [old, new, self.difference(), effect, noise, self.verdict.title()]
    }
}

impl Diff {
    pub(super) fn headline(&self) -> String {
        let having = |verdict| self.models.iter().filter(|m| m.verdict() == verdict).count() as u64;
        let of_all = |verdict| match self.models.len() {
            1 => String::new(),
            all => format!(" in {} of {}", having(verdict), counted(all as u64, "model")),
        };
        match self.verdict() {
            Ruling::Regression => format!("Regression{}", of_all(Ruling::Regression)),
            Ruling::Inconclusive => format!(
                "No regression found; times are inconclusive{}",
                of_all(Ruling::Inconclusive)
            ),
            _ => "No regression".into(),
        }
    }

    /// The models that have something to show, the most serious first.
    pub(super) fn detailed(&self) -> Vec<&ModelDiff> {
        let is_notable = |model: &&ModelDiff| {
            self.models.len() == 1
                || model.has_new_structure()
                || model.verdict() == Ruling::Regression
        };
        let mut models: Vec<_> = self.models.iter().filter(is_notable).collect();
        models.sort_by_key(|model| std::cmp::Reverse(model.verdict()));
        models
    }

    /// A row for each of several models.
    pub(super) fn overview(&self) -> Table {
        let metrics = [
            Metric::RuntimeTime,
            Metric::Time,
            Metric::FusedTime,
            Metric::Macs,
            Metric::Bytes,
            Metric::PeakBytes,
        ];
        let columns = ["Runtime", "Time", "Fused", "MACs", "Bytes", "Peak"]
            .map(|t| Column::number(t).optional());
        let first = [Column::name("Model"), Column::words("Verdict")];
        let mut table = Table::new(first.into_iter().chain(columns));
        for model in self.models.iter().filter(|_| self.models.len() > 1) {
            let verdict = if model.changes.is_empty() { Ruling::NotGated } else { model.verdict() };
            let cells =
                metrics.map(|m| model.total(m).map(Change::marked_difference).unwrap_or_default());
            table.row([model.model.clone(), verdict.title()].into_iter().chain(cells));
        }
        table
    }

    /// Each note once, with the models that it is about.
    pub(super) fn notes(&self) -> Vec<String> {
        let mut about = std::collections::BTreeMap::<_, Vec<_>>::new();
        for model in &self.models {
            model
                .notes
                .iter()
                .for_each(|note| about.entry(note).or_default().push(model.model.clone()));
        }
        let line = |(note, models): (&String, Vec<String>)| match models.len() == self.models.len()
        {
            true => note.clone(),
            false => format!("{}: {note}", listed(&models, 3)),
        };
        let mut changes = self.detailed().into_iter().flat_map(|model| &model.changes);
        let legend = changes.any(|change| change.effect.is_some()).then(|| {
            "\"Adjusted\" is the change in time with the machine's own drift taken out. Chance alone \
             can give as much as \"Margin\"."
                .into()
        });
        about.into_iter().map(line).chain(legend).collect()
    }
}

impl ModelDiff {
    pub(super) fn total(&self, metric: Metric) -> Option<&Change> {
        self.changes.iter().find(|change| change.op.is_none() && change.metric == metric)
    }

    fn has_new_structure(&self) -> bool {
        let counts = self.changes.iter().filter(|change| !change.metric.is_time());
        let ops = self.added.len() + self.removed.len() + self.reshaped.len();
        ops + self.fusions_lost.len() + self.fusions_gained.len() > 0
            || counts.clone().any(|change| change.old != change.new)
    }

    /// What failed: a sentence for the whole model, and then one for each op. If it is surely faster,
    /// what rose all the same.
    pub(super) fn sentences(&self, top: usize) -> Vec<String> {
        if let Some(time) = self.deciding_time().filter(|time| time.verdict == Ruling::Better)
            && self.verdict() != Ruling::Regression
        {
            let [old, new] = time.amounts();
            let rose =
                self.changes.iter().filter(|c| c.op.is_none() && c.verdict == Ruling::Allowed);
            let rose: Vec<_> = rose.map(Change::phrase).collect();
            let rose = (!rose.is_empty()).then(|| format!(" That outweighs {}.", listed(&rose, 8)));
            let title = time.metric.title();
            return vec![format!(
                "The {title} fell from {old} to {new}.{}",
                rose.unwrap_or_default()
            )];
        }
        let mut subjects = Vec::<(String, Vec<&Change>)>::new();
        for change in self.regressions() {
            let subject = change.subject();
            match subjects.iter_mut().find(|(known, _)| *known == subject) {
                Some((_, changes)) => changes.push(change),
                None => subjects.push((subject, vec![change])),
            }
        }
        let (whole, ops): (Vec<_>, Vec<_>) =
            subjects.into_iter().partition(|(_, changes)| changes[0].op.is_none());
        let sentence = |(subject, changes): &(String, Vec<&Change>)| {
            let mut phrases: Vec<_> = changes.iter().map(|change| change.phrase()).collect();
            phrases.dedup();
            // A lost fusion comes with its cause, which tells the most.
            let telling = changes
                .iter()
                .filter(|c| c.cause.is_some())
                .max_by_key(|c| c.metric == Metric::Kernels);
            let cause = telling.and_then(|change| change.cause.as_deref());
            let is_timed = changes.iter().any(|change| change.metric.is_time());
            let added = changes[0].added_ms.filter(|&ms| ms > 0.0 && !is_timed);
            let added = added
                .map(|ms| format!(" That adds {} as written.", duration(ms)))
                .unwrap_or_default();
            let because = cause.map(|cause| format!(", because {}", shorten(cause, 400)));
            format!("{subject}: {}{}.{added}", phrases.join(", "), because.unwrap_or_default())
        };
        let hidden = ops.len().saturating_sub(top) as u64;
        let more = (hidden > 0).then(|| format!("{} more.", integer(hidden)));
        whole.iter().chain(ops.iter().take(top)).map(sentence).chain(more).collect()
    }

    /// The tables that have rows, each with at most `top` of them.
    pub(super) fn tables(&self, top: usize) -> Vec<Table> {
        let figures = || {
            let [old, new, change] = ["Old", "New", "Change"].map(Column::number);
            let [effect, noise] =
                ["Adjusted", "Margin"].map(|title| Column::number(title).optional());
            [old, new, change, effect, noise, Column::words("Verdict")]
        };
        let mut totals = Table::new([Column::words("Whole model")].into_iter().chain(figures()));
        for change in self.changes.iter().filter(|c| c.op.is_none() && c.metric != Metric::Failures)
        {
            totals.row([change.metric.title().into()].into_iter().chain(change.figures()));
        }
        let times = self.op_times().into_iter().filter(|change| change.verdict > Ruling::NotGated);
        let times =
            times.map(|change| [change.subject()].into_iter().chain(change.figures()).collect());
        let times = clipped([Column::name("Time of")].into_iter().chain(figures()), times, top);

        let types = self.histogram.iter().map(|row| {
            let difference = format!("{:+}", i128::from(row.new) - i128::from(row.old));
            vec![row.op.clone(), integer(row.old), integer(row.new), difference]
        });
        let columns = ["Old", "New", "Change"].map(Column::number);
        let types = clipped([Column::name("Op type")].into_iter().chain(columns), types, top);

        let lists =
            [("Added", &self.added), ("Removed", &self.removed), ("Reshaped", &self.reshaped)];
        let lists = lists.map(|(title, ops)| {
            let rows = ops.iter().map(|op| {
                let shapes =
                    [&op.old_shapes, &op.new_shapes].map(|s| s.clone().unwrap_or_default());
                let count = if op.count > 1 { integer(op.count) } else { String::new() };
                let name = if shapes.contains(&op.name) { String::new() } else { op.name.clone() };
                [op.op.clone(), name, count].into_iter().chain(shapes).collect()
            });
            let shapes = ["Old shapes", "New shapes"].map(Column::name);
            let first = [Column::name(title), Column::name("Where"), Column::number("Ops")];
            clipped(first.into_iter().chain(shapes), rows, top)
        });
        let fusions =
            [("Fusion lost", &self.fusions_lost), ("Fusion gained", &self.fusions_gained)];
        let fusions = fusions.map(|(title, fusions)| fusion_table(title, fusions, top));
        let all =
            [totals, self.causes_table(), times, types].into_iter().chain(lists).chain(fusions);
        all.filter(|table| !table.is_empty()).collect()
    }

    fn causes_table(&self) -> Table {
        let metric = self.causes.first().map(|cause| cause.metric).filter(|&m| m != Metric::Time);
        let mut table = Table::new([
            Column::name("Cause"),
            Column::name("Where").optional(),
            Column::number(if metric == Some(Metric::RuntimeTime) {
                "Adds in the runtime"
            } else {
                "Adds fused"
            }),
            Column::number("Adds as written"),
        ]);
        for cause in &self.causes {
            let signed = |ms: f64| format!("{}{}", if ms > 0.0 { "+" } else { "" }, duration(ms));
            let place = cause.name.as_ref().zip(cause.op.as_ref());
            table.row([
                cause.change.clone(),
                place.map(|(name, op)| format!("{name} ({op})")).unwrap_or_default(),
                metric.map(|_| signed(cause.added_ms)).unwrap_or_default(),
                signed(cause.added_as_written_ms),
            ]);
        }
        table
    }

    /// The times of op types and single ops, the most serious and then the most changed first.
    pub(super) fn op_times(&self) -> Vec<&Change> {
        let mut times: Vec<_> =
            self.changes.iter().filter(|c| c.op.is_some() && c.metric.is_time()).collect();
        let size = |change: &Change| (change.new.value() - change.old.value()).abs();
        times.sort_by(|a, b| b.verdict.cmp(&a.verdict).then(size(b).total_cmp(&size(a))));
        times
    }
}

fn fusion_table(title: &str, fusions: &[FusionChange], top: usize) -> Table {
    let rows = fusions.iter().map(|fusion| {
        let saved = fusion.saved_ms.map(duration).unwrap_or_default();
        let names = [joined_ops(&fusion.pattern), fusion.name.clone()];
        names.into_iter().chain([integer(fusion.sites), saved, fusion.rule.clone()]).collect()
    });
    let names = [Column::name(title), Column::name("Where"), Column::number("Places")];
    let others = [Column::number("Saves").optional(), Column::words("Rewrite").optional()];
    clipped(names.into_iter().chain(others), rows, top)
}

fn clipped(
    columns: impl IntoIterator<Item = Column>,
    mut rows: impl Iterator<Item = Vec<String>>,
    top: usize,
) -> Table {
    let mut table = Table::new(columns);
    rows.by_ref().take(top).for_each(|row| table.row(row));
    match rows.count() {
        0 => {}
        hidden => table.row([format!("({} more)", integer(hidden as u64))]),
    }
    table
}
