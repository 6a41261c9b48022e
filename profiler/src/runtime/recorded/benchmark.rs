//! LiteRT's kernels: from the op profile of its `benchmark_model`, or from the driver's events.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;

use crate::{Error, Result};

/// A kernel. Those of one subgraph come in the order in which they run.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// An operator's name, or XNNPACK's for one of its own, as in `Add (ND)`.
    pub word: String,
    pub subgraph: usize,
    /// The operator's index in its subgraph; `None` inside a delegate.
    pub node: Option<usize>,
    /// With the subgraphs that it calls.
    pub times_ms: Vec<f64>,
}

#[derive(Default)]
pub struct OpProfile {
    pub rows: Vec<Row>,
    /// The time of kernels of different partitions that the tool has added together.
    pub merged_ms: f64,
}

/// For each run, the events that `driver/litert_profiler.py` lists.
pub fn from_events(json: &[u8]) -> Result<Vec<Row>> {
    type Event = (String, bool, usize, usize, f64);
    let runs: Vec<Vec<Event>> = serde_json::from_slice(json).map_err(Error::invalid)?;
    let mut rows = BTreeMap::new();
    for (run, events) in runs.iter().enumerate() {
        let mut subgraphs = BTreeMap::<_, Vec<_>>::new();
        events.iter().for_each(|event| subgraphs.entry(event.2).or_default().push(event));
        for events in subgraphs.into_values() {
            // A subgraph may be called many times, and each partition numbers its kernels from 0.
            let repeats = |period: &usize| {
                let is_same = |(a, b): (&&Event, &&Event)| (&a.0, a.1, a.3) == (&b.0, b.1, b.3);
                events.len().is_multiple_of(*period)
                    && events.iter().zip(&events[*period..]).all(is_same)
            };
            let period = (1..events.len()).find(repeats).unwrap_or(events.len());
            for (at, (word, is_delegated, subgraph, node, microseconds)) in
                events.into_iter().enumerate()
            {
                let row = rows.entry((*subgraph, at % period, word)).or_insert_with(|| Row {
                    word: word.clone(),
                    subgraph: *subgraph,
                    node: (!is_delegated).then_some(*node),
                    times_ms: vec![0.0; runs.len()],
                });
                row.times_ms[run] += microseconds / 1e3;
            }
        }
    }
    Ok(rows.into_values().collect())
}

const TITLE: &str = "Operator-wise Profiling Info";

pub fn is_table(text: &str) -> bool {
    text.contains("= Run Order =")
}

/// The CSV file, or the same tables as the tool prints them.
pub fn from_table(text: &str) -> Result<OpProfile> {
    // What comes before is the profile of the initialization.
    let text = text.split_once(TITLE).map_or(text, |(_, runs)| runs);
    let mut lines = text.split(['\n', '\r']).filter(|line| line.contains(char::is_alphanumeric));
    let mut reader = Reader::default();
    while let Some(line) = lines.next() {
        if let Some((_, rest)) = line.split_once("Subgraph (index: ") {
            let digits = rest.split(|c: char| !c.is_ascii_digit()).next();
            reader.subgraph = digits.and_then(|digits| digits.parse().ok()).unwrap_or(0);
        } else if line.contains("Delegate internal") {
            (reader.subgraph, reader.is_internal) = (0, true);
        } else if line.contains("= Run Order =") {
            let columns = Columns::new(lines.next().unwrap_or_default())?;
            loop {
                let cut_short = || Error::invalid("the op profile is cut short");
                let line = lines.next().ok_or_else(cut_short)?;
                // The title of the next table.
                if line.contains("====") {
                    break;
                }
                let unread = || format!("this row of the op profile cannot be read: {line:?}");
                reader.add(columns.read(line).ok_or_else(|| Error::invalid(unread()))?);
            }
        }
    }
    Ok(reader.finish())
}

/// A kernel, as the tool lists it.
struct Listed {
    word: String,
    name: String,
    ms_per_call: f64,
    calls: f64,
}

/// Where a table has what. The kind of node comes first, and its name last.
struct Columns {
    /// `None` if they are aligned with spaces.
    separator: Option<u8>,
    time: usize,
    calls: usize,
}

impl Columns {
    fn new(header: &str) -> Result<Columns> {
        let separator =
            [b',', b';', b'\t'].into_iter().find(|byte| header.as_bytes().contains(byte));
        let header =
            header.replace("] [", "]  [").replace("avg ms", "avg_ms").replace(['[', ']'], "");
        let names = cells(&header, separator);
        let column = |wanted: &str| {
            let found = names.iter().position(|name| name == wanted);
            found.ok_or_else(|| Error::invalid(format!("the op profile has no column {wanted:?}")))
        };
        Ok(Columns { separator, time: column("avg_ms")?, calls: column("times called")? })
    }

    fn read(&self, line: &str) -> Option<Listed> {
        let cells = cells(line, self.separator);
        let number = |cell: &String| {
            cell.replace(',', ".").parse().ok().filter(|n: &f64| n.is_finite() && *n >= 0.0)
        };
        let is_numbered = |name: &String| {
            name.rsplit_once([':', '/']).is_some_and(|(_, index)| index.parse::<u64>().is_ok())
        };
        // XNNPACK's words have commas, and the tool quotes nothing.
        let extra = cells.iter().position(|cell| number(cell).is_some())?.checked_sub(1)?;
        Some(Listed {
            word: cells[..=extra].join(", "),
            name: Some(cells.get(self.calls + extra + 1..)?.join(", ")).filter(is_numbered)?,
            ms_per_call: number(cells.get(self.time + extra)?)?,
            calls: number(cells.get(self.calls + extra)?)?,
        })
    }
}

/// The cells of a line that are not empty.
fn cells(line: &str, separator: Option<u8>) -> Vec<String> {
    let cells: Vec<_> = match separator {
        None => line.split("  ").map(String::from).collect(),
        Some(separator) => {
            let mut reader = csv::ReaderBuilder::new();
            reader.has_headers(false).delimiter(separator);
            let record = reader.from_reader(line.as_bytes()).into_records().flatten().next();
            record.iter().flatten().map(String::from).collect()
        }
    };
    cells.iter().map(|cell| cell.trim().to_owned()).filter(|cell| !cell.is_empty()).collect()
}

/// A `BenchmarkProfilingData`; `None` if it is not one.
pub fn from_proto(content: Bytes) -> Option<OpProfile> {
    let (runs, mut reader) = (Benchmark::decode(content).ok()?.runs?, Reader::default());
    let own = runs.subgraphs.into_iter().map(|each| (each.index as usize, false, each.ops));
    let internal = runs.delegates.into_iter().map(|each| (0, true, each.ops));
    for (subgraph, is_internal, ops) in own.chain(internal) {
        (reader.subgraph, reader.is_internal) = (subgraph, is_internal);
        for Op { word, name, microseconds: Stat { sum, count }, calls } in ops {
            // The stored average is cut to whole microseconds.
            let ms_per_call = sum.max(0) as f64 / count.max(1) as f64 / 1e3;
            reader.add(Listed { word, name, ms_per_call, calls: calls as f64 });
        }
    }
    Some(reader.finish()).filter(|profile| !profile.rows.is_empty())
}

#[derive(Default)]
struct Reader {
    profile: OpProfile,
    subgraph: usize,
    /// Has reached the part in which a delegate lists its kernels apart.
    is_internal: bool,
}

impl Reader {
    /// An operator is named `[outputs]:index`, and a delegate's kernel `Delegate/word:index`. The
    /// profiler of LiteRT's compiled models has `Delegate/word` as the kind instead.
    fn add(&mut self, Listed { word, name, ms_per_call, calls }: Listed) {
        // Other events, such as `AllocateTensors/0`, are no kernels.
        let Some((name, index)) = name.rsplit_once(':') else { return };
        let (word, node) = match name.strip_prefix("Delegate/").or(word.strip_prefix("Delegate/")) {
            Some(own) => (own.replace('\t', ","), None),
            None => (word.split('/').next().unwrap_or_default().into(), index.parse().ok()),
        };
        let (rows, time) = (&mut self.profile.rows, ms_per_call * calls.max(1.0));
        if self.subgraph == 0 && calls > 1.0 {
            // That profiler also lists the kernels of a loop after it, and the loop has their time.
            if rows.last().is_some_and(|row| row.word == "WHILE") {
                return;
            }
            self.profile.merged_ms += if node.is_none() { time } else { 0.0 };
        }
        rows.push(Row { word, subgraph: self.subgraph, node, times_ms: vec![time] });
    }

    /// A delegate that lists its kernels apart also has a row for all of them together.
    fn finish(mut self) -> OpProfile {
        let is_sum =
            |row: &Row| self.is_internal && row.node.is_some() && row.word.contains("Delegate");
        self.profile.rows.retain(|row| !is_sum(row));
        self.profile
    }
}

#[derive(Message)]
struct Benchmark {
    #[prost(message, optional, tag = "3")]
    runs: Option<Runs>,
}

#[derive(Message)]
struct Runs {
    #[prost(message, repeated, tag = "1")]
    subgraphs: Vec<Subgraph>,
    #[prost(message, repeated, tag = "2")]
    delegates: Vec<Delegate>,
}

#[derive(Message)]
struct Subgraph {
    #[prost(int32, tag = "2")]
    index: i32,
    #[prost(message, repeated, tag = "3")]
    ops: Vec<Op>,
}

#[derive(Message)]
struct Delegate {
    #[prost(message, repeated, tag = "2")]
    ops: Vec<Op>,
}

#[derive(Message)]
struct Op {
    #[prost(string, tag = "1")]
    word: String,
    #[prost(message, required, tag = "2")]
    microseconds: Stat,
    #[prost(int64, tag = "4")]
    calls: i64,
    #[prost(string, tag = "5")]
    name: String,
}

#[derive(Message)]
struct Stat {
    #[prost(int64, tag = "8")]
    sum: i64,
    #[prost(int64, tag = "9")]
    count: i64,
}
