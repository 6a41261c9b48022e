//! What `opscope stats` prints.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::Port;
use crate::run::ratio;
use crate::screen::{BOLD, DIM, PLAIN, Screen, View, WARNING};
use crate::stats::{Clusters, Obstacle, Parameters, Stats};
use crate::table::{Column, Table};
use crate::text::{bytes, counted, integer, listed, percent, scaled};

/// Lists other than the histogram stop after this many rows, unless the view asks for more.
const SHORT_LIST: usize = 8;

impl Stats {
    /// One model in full, or several side by side.
    pub fn terminal(models: &[Stats], view: &View) -> String {
        let mut screen = Screen::new(view);
        if let [model] = models {
            model.describe(&mut screen, view);
        } else {
            screen.table(&comparison(models, view));
            for model in models {
                screen.gap();
                screen.paragraph(BOLD, &model.heading());
                model.details(&mut screen, view);
            }
        }
        screen.finish()
    }

    fn heading(&self) -> String {
        let parts = [&self.model, &self.format, &self.dialect].map(String::as_str);
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" · ")
    }

    fn describe(&self, screen: &mut Screen, view: &View) {
        screen.paragraph(BOLD, &self.heading());
        screen.gap();
        screen.table(&self.histogram_table(view));
        let structural: u64 = self.histogram(|row| row.structural).values().sum();
        if structural > 0 && !view.structural {
            screen.paragraph(
                DIM,
                &format!(
                    "{} not shown; --structural counts them.",
                    counted(structural, "structural op")
                ),
            );
        }
        let embedded: u64 = self
            .histogram(|row| row.embedded && (view.structural || !row.structural))
            .values()
            .sum();
        if embedded > 0 {
            screen.paragraph(
                DIM,
                &format!("{} of these are in embedded modules.", integer(embedded)),
            );
        }
        screen.gap();
        self.entry_points(screen, view.top.unwrap_or(SHORT_LIST));
        screen.gap();
        self.details(screen, view);
        if let Some(command) = &self.next_command {
            screen.gap();
            screen.line(BOLD, &format!("Next: {command}"));
        }
    }

    fn histogram_table(&self, view: &View) -> Table {
        let titles = ["MACs", "FLOPs", "Transcendentals", "Bytes"];
        let columns = [Column::name("Op type"), Column::number("Count"), Column::number("Share")];
        let costs = titles.map(|title| Column::number(title).optional());
        let mut table = Table::new(columns.into_iter().chain(costs));
        let rows = Stats::side_by_side(std::slice::from_ref(self), view.structural);
        let total: u64 = rows.iter().flat_map(|(_, counts)| counts).sum();
        let mut add = |name: String, count: u64, costs: Option<[u64; 4]>, is_partial: bool| {
            let cell = |(cost, unit): (u64, &str)| match cost {
                0 => if is_partial { "?" } else { "" }.to_owned(),
                _ if is_partial || cost == u64::MAX => format!("≥ {}", scaled(cost, unit)),
                _ => scaled(cost, unit),
            };
            let costs = costs.unwrap_or_default().into_iter().zip(["", "", "", "B"]).map(cell);
            let share = percent(ratio(count as f64, total as f64));
            table.row([name, integer(count), share].into_iter().chain(costs));
        };
        let by_type: BTreeMap<_, _> =
            self.costs.iter().map(|cost| (cost.op.as_str(), cost.figures())).collect();
        let uncosted = self.uncosted_types();
        let (shown, rest) = rows.split_at(view.top.unwrap_or(usize::MAX).min(rows.len()));
        for (op, counts) in shown {
            add(
                op.to_string(),
                counts.iter().sum(),
                by_type.get(op).copied(),
                uncosted.contains(op),
            );
        }
        if !rest.is_empty() {
            let count = rest.iter().flat_map(|(_, counts)| counts).sum();
            add(format!("({} more)", rest.len()), count, None, false);
        }
        add("Total".into(), total, self.totals(), !uncosted.is_empty());
        table
    }

    fn entry_points(&self, screen: &mut Screen, top: usize) {
        let ports = |ports: &[Port]| {
            let names: Vec<_> = ports
                .iter()
                .map(|port| format!("{} {}", port.name, port.shape).trim().into())
                .collect();
            if names.is_empty() { "none".into() } else { listed(&names, top) }
        };
        for entry in self.entries.iter().take(top) {
            screen.paragraph(PLAIN, &format!("Entry {}", entry.name));
            screen.paragraph(PLAIN, &format!("  inputs: {}", ports(&entry.inputs)));
            screen.paragraph(PLAIN, &format!("  outputs: {}", ports(&entry.outputs)));
        }
        more(screen, self.entries.len(), top, "entry points");
    }

    fn details(&self, screen: &mut Screen, view: &View) {
        let stored = sizes(&self.parameters).unwrap_or_else(|| "none in the file".into());
        screen.paragraph(PLAIN, &format!("Parameters: {stored}"));
        if let Some(sizes) = sizes(&self.unstored_weights) {
            screen
                .paragraph(PLAIN, &format!("Used as weights, without values in the file: {sizes}"));
        }
        let dimensions = self.dimensions.iter().map(|(name, size)| match size {
            Some(size) => format!("{name} = {size}"),
            None => format!("{name} = ?"),
        });
        if !self.dimensions.is_empty() {
            let all = listed(&Vec::from_iter(dimensions), view.top.unwrap_or(SHORT_LIST));
            screen.paragraph(PLAIN, &format!("Dimensions: {all}"));
        }
        if let Some(totals @ [macs, flops, _, moved]) = self.totals() {
            let entry =
                self.costed_entry.as_ref().map(|entry| format!(" of {entry}")).unwrap_or_default();
            let (macs, flops, moved) = (scaled(macs, "MAC"), scaled(flops, "FLOP"), bytes(moved));
            let bound = if self.is_partial() { " (partial): at least" } else { ":" };
            let line = format!("One run{entry}{bound} {macs}, {flops}, {moved} read and written");
            screen.paragraph(PLAIN, &line);
            if totals.contains(&u64::MAX) {
                screen.paragraph(WARNING, "A count has stopped at 2^64, the most that it holds.");
            }
        }
        if let Some(share) = self.quantizable.as_ref().filter(|share| share.macs > 0) {
            let [macs, weights] = [share.macs_share, share.weights_share].map(percent);
            screen.paragraph(
                PLAIN,
                &format!("Can be int8: {macs} of the MACs, and {weights} of the weights' bytes"),
            );
        }
        obstacles(screen, "Left uncosted", &self.uncosted, view.top.unwrap_or(SHORT_LIST));
        obstacles(screen, "Cannot be run", &self.unrunnable, usize::MAX);
        for warning in &self.warnings {
            screen.paragraph(WARNING, &format!("warning: {warning}"));
        }
        if view.by_function {
            self.functions(screen, view);
        }
        if let Some(placement) = &self.placement {
            placement.describe(screen, view.top.unwrap_or(SHORT_LIST));
        }
        if let Some(clusters) = &self.clusters {
            clusters.describe(screen, view.top);
        }
    }

    fn functions(&self, screen: &mut Screen, view: &View) {
        let mut functions = BTreeMap::<&str, BTreeMap<String, u64>>::new();
        for row in self.counts.iter().filter(|row| view.structural || !row.structural) {
            *functions.entry(&row.function).or_default().entry(row.op.clone()).or_default() +=
                row.count;
        }
        for (name, ops) in functions {
            histogram(
                screen,
                if name.is_empty() { "Outside functions" } else { name },
                &ops,
                view.top,
            );
        }
    }
}

impl Clusters {
    fn describe(&self, screen: &mut Screen, top: Option<usize>) {
        let most = top.unwrap_or(SHORT_LIST);
        for (index, ops) in self.clusters.iter().take(most).enumerate() {
            histogram(screen, &format!("Cluster {}", index + 1), ops, top);
        }
        more(screen, self.clusters.len(), most, "clusters");
        histogram(screen, "Unclustered", &self.unclustered, top);
        screen.gap();
        obstacles(screen, "Separating the clusters", &self.separators, usize::MAX);
    }
}

fn sizes(rows: &[Parameters]) -> Option<String> {
    let size = |row: &Parameters| {
        let bound =
            if row.bytes == u64::MAX || row.elements == u64::MAX { "at least " } else { "" };
        format!("{} {bound}{} ({})", row.dtype, integer(row.elements), bytes(row.bytes))
    };
    (!rows.is_empty()).then(|| rows.iter().map(size).collect::<Vec<_>>().join(", "))
}

fn comparison(models: &[Stats], view: &View) -> Table {
    // Numbers are never squeezed, so their headings must leave room for all models.
    let room = (view.width.saturating_sub(24) / models.len().max(1)).saturating_sub(2).max(8);
    let names = Stats::short_names(models)
        .into_iter()
        .map(|name| Column::number(&crate::text::shorten(name, room)));
    let mut table = Table::new([Column::name("Op type")].into_iter().chain(names));
    let rows = Stats::side_by_side(models, view.structural);
    let mut add = |name: &str, rows: &[(&str, Vec<u64>)]| {
        let sums = (0..models.len()).map(|model| {
            match rows.iter().map(|(_, counts)| counts[model]).sum() {
                0 => "-".into(),
                count => integer(count),
            }
        });
        table.row([name.to_owned()].into_iter().chain(sums));
    };
    let (shown, rest) = rows.split_at(view.top.unwrap_or(usize::MAX).min(rows.len()));
    shown.chunks(1).for_each(|row| add(row[0].0, row));
    if !rest.is_empty() {
        add(&format!("({} more)", rest.len()), rest);
    }
    add("Total", &rows);
    table
}

fn histogram(screen: &mut Screen, title: &str, ops: &BTreeMap<String, u64>, top: Option<usize>) {
    let mut rows: Vec<_> = ops.iter().collect();
    rows.sort_by_key(|(_, count)| Reverse(**count));
    let mut table =
        Table::new([Column::name(title), Column::number(&counted(ops.values().sum(), "op"))]);
    let top = top.unwrap_or(usize::MAX);
    rows.iter().take(top).for_each(|(op, count)| table.row([op.to_string(), integer(**count)]));
    screen.gap();
    screen.table(&table);
    more(screen, rows.len(), top, "op types");
}

/// One paragraph for each reason, with all the op types that it holds for.
fn obstacles(screen: &mut Screen, title: &str, obstacles: &[Obstacle], top: usize) {
    let mut by_reason = BTreeMap::<&str, Vec<String>>::new();
    for Obstacle { op, count, reason } in obstacles {
        let ops = if op.is_empty() {
            counted(*count, "op")
        } else {
            format!("{op} ×{}", integer(*count))
        };
        by_reason.entry(reason).or_default().push(ops);
    }
    if !obstacles.is_empty() {
        let count = counted(
            obstacles.iter().map(|obstacle| obstacle.count).fold(0, u64::saturating_add),
            "op",
        );
        screen.paragraph(WARNING, &format!("{title}: {count}"));
    }
    for (reason, ops) in by_reason.iter().take(top) {
        screen.paragraph(PLAIN, &format!("  {}: {reason}", listed(ops, top)));
    }
    more(screen, by_reason.len(), top, "reasons");
}

fn more(screen: &mut Screen, all: usize, shown: usize, what: &str) {
    if all > shown {
        screen.paragraph(DIM, &format!("({shown} of {all} {what}; --top N shows more)"));
    }
}
