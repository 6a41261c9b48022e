//! A placement in sentences, tables and a chart, for the terminal and the page alike.

use std::cmp::Reverse;

use maud::{Markup, html};

use super::{Cut, Part, Placement, Refusal};
use crate::Result;
use crate::chart::{Chart, Ink, Lanes, Stretch};
use crate::run::ratio;
use crate::screen::{BOLD, DIM, PLAIN, Screen, WARNING};
use crate::table::{Column, Table};
use crate::text::{bytes, counted, duration, integer, listed, percent, printable, scaled};

const PAGE_ROWS: usize = 200;
const SITES: usize = 3;

impl Placement {
    pub(crate) fn is_stated(&self) -> bool {
        self.target == Placement::AS_STATED
    }

    fn headline(&self) -> String {
        let sum = |on_target: bool, part: fn(&Part) -> u64| {
            let parts = self.parts.iter().filter(|own| own.device.is_some() == on_target);
            parts.map(part).fold(0, u64::saturating_add)
        };
        let [taken, left] = [true, false].map(|side| sum(side, Part::count));
        let [work, rest] = [true, false].map(|side| sum(side, |part| part.flops) as f64);
        let who = match self.is_stated() {
            true => "The file places".into(),
            false => format!("{} takes", self.target),
        };
        let (all, partitions) =
            (counted(taken + left, "op"), counted(self.partitions(), "partition"));
        if left == 0 {
            return format!("{who} all of the model: {all}, in {partitions}.");
        }
        let partial =
            if self.parts.iter().any(|part| part.partial) { " that are counted" } else { "" };
        let share = percent(ratio(work, work + rest));
        let (taken, host) = (integer(taken), &self.host);
        format!(
            "{who} {taken} of {all}, with {share} of the FLOPs{partial}, in {partitions}. That leaves {} to {host}.",
            counted(left, "op")
        )
    }

    /// What the cuts cost.
    fn costs(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        let tensors = self.cuts.iter().flat_map(|cut| &cut.tensors);
        if !self.cuts.is_empty() {
            let bound =
                if tensors.clone().any(|one| one.bytes.is_none()) { "at least " } else { "" };
            let (count, size) =
                (counted(tensors.count() as u64, "tensor"), bytes(self.crossing_bytes()));
            sentences.push(format!("Across the cuts in each run: {count}, {bound}{size}."));
        }
        let host_ms = self.host_ms().filter(|_| !self.refusals.is_empty());
        if let Some(ms) = host_ms {
            let all = self.parts.iter().filter_map(|part| part.time_ms).sum();
            sentences.push(format!(
                "The ops that are left out take {}, {} of the time, as measured on opscope's kernels as written.",
                duration(ms),
                percent(ratio(ms, all))
            ));
        }
        if let Some(estimate) = &self.estimate {
            let own_ms = estimate.compute_ms + estimate.handover_ms;
            let [own, compute, handover] =
                [own_ms, estimate.compute_ms, estimate.handover_ms].map(duration);
            let bound = if estimate.partial { "at least" } else { "about" };
            let whole = host_ms.map(|ms| {
                format!(
                    " With the host's time, a run would take {bound} {}.",
                    duration(own_ms + ms)
                )
            });
            sentences.push(format!(
                "Estimated from the target file's speed, not measured: {bound} {own} on the target, of which {compute} is its ops and {handover} is hand-overs.{}",
                whole.unwrap_or_default()
            ));
        }
        sentences
    }

    pub(crate) fn summary(&self) -> Vec<String> {
        [self.headline()]
            .into_iter()
            .chain(self.costs())
            .chain(self.caveat())
            .chain([self.method()])
            .collect()
    }

    /// Where the facts are from, and what is not placed.
    fn method(&self) -> String {
        let mut text = String::new();
        if !self.is_stated() {
            let parts = [&self.target, &self.version, &self.source].map(String::as_str);
            text = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(" · ");
            text += if self.checked { ". " } else { ". Not checked against a device. " };
        }
        text += "Constants, inputs and calls are not counted as ops";
        match self.folded {
            0 => text + ".",
            count => format!(
                "{text}, nor is work on constants that is done ahead ({}).",
                counted(count, "op")
            ),
        }
    }

    fn caveat(&self) -> Option<String> {
        let count = counted(self.assumed, "op");
        (self.assumed > 0).then(|| format!(
            "Some types or shapes are unknown, so conditions on them were taken to hold for {count}."
        ))
    }

    /// `Partition 2` or `Host 1`, for each part.
    fn labels(&self) -> Vec<String> {
        let mut numbers = [0; 2];
        let label = |part: &Part| {
            let side = usize::from(part.device.is_some());
            numbers[side] += 1;
            format!("{} {}", ["Host", "Partition"][side], numbers[side])
        };
        self.parts.iter().map(label).collect()
    }

    fn parts_table(&self, top: usize) -> Table {
        let mut table = Table::new([
            Column::words("Part"),
            Column::name("Device"),
            Column::name("Inside"),
            Column::number("Ops"),
            Column::number("FLOPs"),
            Column::number("opscope's time"),
            Column::number("Estimate"),
            Column::name("Op types"),
            Column::number("MACs").optional(),
        ]);
        let time = |ms: Option<f64>| ms.map(duration).unwrap_or_default();
        for (part, label) in self.parts.iter().zip(self.labels()).take(top) {
            let count =
                |count| format!("{}{}", if part.partial { "≥ " } else { "" }, scaled(count, ""));
            table.row([
                label,
                part.device.clone().filter(|_| self.is_stated()).unwrap_or_default(),
                part.inside.clone().unwrap_or_default(),
                integer(part.count()),
                count(part.flops),
                time(part.time_ms),
                time(part.estimated_ms),
                part.histogram(3),
                count(part.macs),
            ]);
        }
        table.row_for_the_rest(self.parts.len(), top);
        table
    }

    /// The largest first.
    fn cuts_table(&self, top: usize) -> Table {
        let mut table = Table::new([
            Column::words("Cut"),
            Column::number("Tensors"),
            Column::number("Bytes"),
            Column::name("Largest"),
            Column::name("Result of").optional(),
        ]);
        let (labels, mut cuts) = (self.labels(), Vec::from_iter(&self.cuts));
        cuts.sort_by_key(|cut| Reverse(cut.known_bytes()));
        let label = |part: usize| labels.get(part).map_or("", String::as_str);
        for cut @ Cut { from, to, tensors } in cuts.into_iter().take(top) {
            let Some(largest) = tensors.iter().max_by_key(|tensor| tensor.bytes) else { continue };
            let bound =
                if tensors.iter().any(|tensor| tensor.bytes.is_none()) { "≥ " } else { "" };
            table.row([
                format!("{} → {}", label(*from), label(*to)),
                integer(tensors.len() as u64),
                format!("{bound}{}", bytes(cut.known_bytes())),
                largest.shape.clone(),
                largest.producer.clone(),
            ]);
        }
        table.row_for_the_rest(self.cuts.len(), top);
        table
    }

    /// The ops that the target lacks, and a sentence for those that are only cut off.
    fn causes(&self) -> (Vec<&Refusal>, Vec<String>) {
        let (cut_off, causes): (Vec<_>, Vec<_>) = self.refusals.iter().partition(|one| one.cut_off);
        let mut counts = indexmap::IndexMap::<&str, u64>::new();
        cut_off
            .iter()
            .for_each(|one| *counts.entry(&one.reason).or_default() += one.sites.len() as u64);
        let sentence = |(reason, count)| {
            format!(
                "Also left out, though the target has such ops: {} ({reason}).",
                counted(count, "op")
            )
        };
        (causes, counts.into_iter().map(sentence).collect())
    }

    /// What taking these ops out of the model would do, if anything.
    pub fn gain_sentence(&self, refusal: &Refusal) -> Option<String> {
        let (without, mut gains) = (refusal.without.as_ref()?, Vec::new());
        if without.joined_ops > 0 {
            gains.push(format!("bring {} onto the target", counted(without.joined_ops, "more op")));
        }
        if without.partitions < self.partitions() {
            gains.push(format!(
                "join {} partitions into {}",
                self.partitions(),
                without.partitions
            ));
        }
        if let Some(saved @ 1..) = self.crossing_bytes().checked_sub(without.crossing_bytes) {
            gains.push(format!("keep {} from crossing", bytes(saved)));
        }
        let them = if refusal.sites.len() == 1 { "it" } else { "them" };
        (!gains.is_empty()).then(|| format!("Removing {them} would {}.", listed(&gains, 3)))
    }

    fn particulars(&self, refusal: &Refusal) -> String {
        let sentences =
            self.gain_sentence(refusal).into_iter().chain(refusal.replacement_sentence());
        Vec::from_iter(sentences).join(" ")
    }

    pub(crate) fn describe(&self, screen: &mut Screen, top: usize) {
        screen.gap();
        screen.paragraph(BOLD, &self.headline());
        self.costs().iter().for_each(|sentence| screen.paragraph(PLAIN, sentence));
        let (causes, cut_off) = self.causes();
        if !self.refusals.is_empty() {
            screen.gap();
            screen.paragraph(BOLD, "Left out, by what removing them would join");
        }
        for (refusal, number) in causes.iter().take(top).zip(1..) {
            let (title, places) = (refusal.title(), refusal.places(SITES));
            let text = format!(
                "{number}. {title}{places}: {}. {}",
                refusal.reason,
                self.particulars(refusal)
            );
            screen.paragraph(PLAIN, text.trim_end());
        }
        if causes.len() > top {
            screen.paragraph(DIM, &format!("({top} of {}; --top N shows more)", causes.len()));
        }
        cut_off.iter().for_each(|sentence| screen.paragraph(PLAIN, sentence));
        if self.parts.len() > 1 {
            for table in [self.parts_table(top), self.cuts_table(top)] {
                screen.gap();
                screen.table(&table);
            }
        }
        self.caveat().iter().for_each(|text| screen.paragraph(WARNING, &format!("note: {text}")));
        screen.paragraph(DIM, &self.method());
    }

    /// The parts along the run: by time where that was measured, and else by their number of ops.
    pub(crate) fn chart(&self) -> Chart {
        let is_timed = self.parts.iter().any(|part| part.time_ms.is_some_and(|ms| ms > 0.0));
        let mut lanes = indexmap::IndexSet::<&str>::from_iter(
            self.parts.iter().filter_map(|part| part.device.as_deref()),
        );
        let devices = lanes.len();
        lanes.insert("");
        let stretch = |part: &Part| {
            let (length, size) = match part.time_ms.filter(|_| is_timed) {
                Some(ms) => (ms, duration(ms)),
                None => (part.count() as f64, counted(part.count(), "op")),
            };
            let lane = part.device.as_deref().and_then(|device| lanes.get_index_of(device));
            let label = if lane.is_some() { size } else { part.histogram(2) };
            Stretch { lane: lane.unwrap_or(devices), length, label }
        };
        let stretches = self.parts.iter().map(stretch).collect();
        let mut lanes: Vec<_> =
            lanes.iter().take(devices).map(|name| (name.to_string(), Ink::Blue)).collect();
        lanes.push((format!("Left to {}", self.host), Ink::Orange));
        let scale = match is_timed {
            true => "Width is time on opscope's kernels as written, not on the target.",
            false => "Width is the number of ops.",
        };
        let subtitle = format!("{} {scale}", self.headline());
        Chart::new("Partitions along the run", subtitle, Lanes { lanes, stretches })
    }

    pub(crate) fn html(&self) -> Result<Markup> {
        let (causes, cut_off) = self.causes();
        let labels = self.labels();
        Ok(html! {
            (self.chart().html()?)
            @for sentence in self.costs().iter().chain(&self.caveat()) { p { (printable(sentence)) } }
            @if !self.refusals.is_empty() { h3 { "Left out, by what removing them would join" } }
            ol.insights { @for refusal in causes.iter().take(PAGE_ROWS) {
                li {
                    strong { (printable(&format!("{}: {}.", refusal.title(), refusal.reason))) }
                    p { (printable(&self.particulars(refusal))) }
                    p.muted {
                        @for (index, site) in refusal.sites.iter().take(PAGE_ROWS).enumerate() {
                            @let text = printable(&site.label().unwrap_or_else(|| format!("{} {}", refusal.op, index + 1)));
                            @if index > 0 { " · " }
                            @if let Some(id) = site.op_id { a href={ "#op-" (id) } { (text) } } @else { (text) }
                        }
                    }
                }
            } }
            @for sentence in &cut_off { p { (printable(sentence)) } }
            h3 { "Parts, in the order of the run" }
            (self.parts_table(PAGE_ROWS).html())
            details {
                summary { "All op types of each part" }
                dl.facts { @for (part, label) in self.parts.iter().zip(&labels).take(PAGE_ROWS) {
                    dt { (label) } dd { (printable(&part.histogram(usize::MAX))) }
                } }
            }
            @if !self.cuts.is_empty() { h3 { "What crosses the cuts" } (self.cuts_table(PAGE_ROWS).html()) }
            p.muted { (printable(&self.method())) }
        })
    }
}

impl Part {
    /// Such as `CONV_2D ×3, ADD and 2 more`.
    fn histogram(&self, most: usize) -> String {
        let mut ops = Vec::from_iter(&self.ops);
        ops.sort_by_key(|(_, count)| Reverse(**count));
        listed(&Vec::from_iter(ops.into_iter().map(|(op, &count)| times(op, count))), most)
    }
}

fn times(op: &str, count: u64) -> String {
    if count == 1 { op.into() } else { format!("{op} ×{}", integer(count)) }
}

impl super::OpSite {
    fn label(&self) -> Option<String> {
        match (self.name.as_str(), &self.source) {
            ("", source) => source.clone(),
            (name, Some(source)) if source != name => Some(format!("{name} ({source})")),
            (name, _) => Some(name.into()),
        }
    }
}

impl Refusal {
    pub fn title(&self) -> String {
        times(&self.op, self.sites.len() as u64)
    }

    /// Such as ` at net.py:12 and net.py:30`; empty if the file names none.
    pub fn places(&self, most: usize) -> String {
        let places =
            indexmap::IndexSet::<_>::from_iter(self.sites.iter().filter_map(super::OpSite::label));
        if places.is_empty() {
            String::new()
        } else {
            format!(" at {}", listed(&Vec::from_iter(places), most))
        }
    }

    pub fn replacement_sentence(&self) -> Option<String> {
        Some(format!("Instead: {}.", self.replacement.as_ref()?.trim_end_matches('.')))
    }
}
