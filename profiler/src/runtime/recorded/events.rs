//! Timed events, from the JSON of Chrome's tracing or from an `XSpace` (`.xplane.pb`).

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;
use prost::Message;
use serde::Deserialize;
use serde_json::Value;

use crate::{Error, Result};

/// Times are in milliseconds.
#[derive(Clone, Debug, Default)]
pub struct Event {
    pub name: String,
    pub start: f64,
    pub end: f64,
    pub details: Details,
}

/// What is used of an event's arguments.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Details {
    /// ONNX Runtime: the type of a node's op, and for each tensor its element type and shape.
    pub op_name: Option<Box<str>>,
    pub input_type_shape: Vec<serde::de::IgnoredAny>,
    pub output_type_shape: Vec<BTreeMap<String, Vec<i64>>>,
    /// XLA: the instruction, and the program and run that it is of.
    pub hlo_op: Option<Box<str>>,
    pub hlo_module: Option<Box<str>>,
    program_id: Value,
    run_id: Value,
    /// TensorFlow: an asynchronous node, and the type of its op.
    pub name: Option<Box<str>>,
    pub kernel_type: Option<Box<str>>,
    /// In JSON, the name that an `XSpace` has.
    long_name: Option<String>,
}

impl Details {
    pub fn program_id(&self) -> Option<u64> {
        number(&self.program_id)
    }

    pub fn run_id(&self) -> Option<u64> {
        number(&self.run_id)
    }
}

fn number(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| Some(value.as_str()?.parse::<i128>().ok()? as u64))
}

#[derive(Default)]
pub struct Profile {
    /// The events of each session of the profiler, in the order in which they began.
    pub sessions: Vec<Vec<Event>>,
    /// XLA's programs, by names such as `jit_f(4)`, each as an `HloProto`.
    pub programs: Vec<(String, Bytes)>,
}

impl Profile {
    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.sessions.iter().flatten()
    }

    fn add_session(&mut self, mut events: Vec<Event>) {
        events.retain(|event| {
            event.start.is_finite() && event.end.is_finite() && event.start <= event.end
        });
        events.sort_by(|a, b| a.start.total_cmp(&b.start));
        self.sessions.push(events);
    }
}

pub fn from_json(text: &[u8]) -> Result<Profile> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Entry {
        name: String,
        ph: Box<str>,
        ts: f64,
        dur: f64,
        args: Details,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Wrapped {
        trace_events: Vec<Entry>,
    }
    let entries = match text.trim_ascii_start().starts_with(b"[") {
        true => serde_json::from_slice(text),
        false => serde_json::from_slice(text).map(|file: Wrapped| file.trace_events),
    };
    let entries = entries.map_err(|cause| Error::invalid(format!("not a whole trace: {cause}")))?;
    let event = |mut entry: Entry| Event {
        name: entry.args.long_name.take().unwrap_or(entry.name),
        start: entry.ts / 1e3,
        end: (entry.ts + entry.dur) / 1e3,
        details: entry.args,
    };
    let mut profile = Profile::default();
    profile.add_session(entries.into_iter().filter(|entry| &*entry.ph == "X").map(event).collect());
    Ok(profile)
}

pub fn from_xspace(content: Bytes) -> Result<Profile> {
    let space = Space::decode(content)
        .map_err(|cause| Error::invalid(format!("not a whole .xplane.pb profile: {cause}")))?;
    let mut profile = Profile::default();
    for plane in space.planes {
        match &*plane.name {
            "/host:CPU" => profile.add_session(plane.events()),
            "/host:metadata" => {
                for kind in plane.kinds.into_values() {
                    let programs = kind.stats.into_iter().filter_map(|stat| stat.bytes);
                    profile.programs.extend(programs.map(|program| (kind.name.clone(), program)));
                }
            }
            _ => {}
        }
    }
    profile.programs.sort();
    Ok(profile)
}

impl Plane {
    fn events(&self) -> Vec<Event> {
        // A float could not hold nanoseconds since 1970.
        let origin = self.lines.iter().map(|line| line.start_ns).min().unwrap_or(0);
        let of_line = |line: &Line| {
            let offset = line.start_ns.saturating_sub(origin) as f64 / 1e6;
            line.events.iter().filter_map(|event| self.event(event, offset)).collect::<Vec<_>>()
        };
        self.lines.iter().flat_map(of_line).collect()
    }

    fn event(&self, event: &LineEvent, offset: f64) -> Option<Event> {
        let (kind, mut details) = (self.kinds.get(&event.kind)?, Details::default());
        let name_of = |id: i64| self.stat_names.get(&id).map(|stat| &*stat.name);
        for stat in kind.stats.iter().chain(&event.stats) {
            let text =
                || stat.text.as_deref().or_else(|| name_of(stat.reference? as i64)).map(Box::from);
            let number = || stat.unsigned.or(stat.signed.map(|signed| signed as u64)).into();
            match name_of(stat.name) {
                Some("hlo_op") => details.hlo_op = text(),
                Some("hlo_module") => details.hlo_module = text(),
                Some("program_id") => details.program_id = number(),
                Some("run_id") => details.run_id = number(),
                Some("name") => details.name = text(),
                Some("kernel_type") => details.kernel_type = text(),
                _ => {}
            }
        }
        let start = offset + event.start_ps as f64 / 1e9;
        Some(Event {
            name: kind.name.clone(),
            start,
            end: start + event.duration_ps as f64 / 1e9,
            details,
        })
    }
}

#[derive(Message)]
struct Space {
    #[prost(message, repeated, tag = "1")]
    planes: Vec<Plane>,
}

#[derive(Message)]
struct Plane {
    #[prost(string, tag = "2")]
    name: String,
    #[prost(message, repeated, tag = "3")]
    lines: Vec<Line>,
    #[prost(map = "int64, message", tag = "4")]
    kinds: HashMap<i64, EventKind>,
    #[prost(map = "int64, message", tag = "5")]
    stat_names: HashMap<i64, StatName>,
}

#[derive(Message)]
struct Line {
    #[prost(int64, tag = "3")]
    start_ns: i64,
    #[prost(message, repeated, tag = "4")]
    events: Vec<LineEvent>,
}

#[derive(Message)]
struct LineEvent {
    #[prost(int64, tag = "1")]
    kind: i64,
    #[prost(int64, tag = "2")]
    start_ps: i64,
    #[prost(int64, tag = "3")]
    duration_ps: i64,
    #[prost(message, repeated, tag = "4")]
    stats: Vec<Stat>,
}

#[derive(Message, PartialEq)]
struct EventKind {
    #[prost(string, tag = "2")]
    name: String,
    #[prost(message, repeated, tag = "5")]
    stats: Vec<Stat>,
}

#[derive(Message, PartialEq)]
struct StatName {
    #[prost(string, tag = "2")]
    name: String,
}

#[derive(Message, PartialEq)]
struct Stat {
    #[prost(int64, tag = "1")]
    name: i64,
    #[prost(uint64, optional, tag = "3")]
    unsigned: Option<u64>,
    #[prost(int64, optional, tag = "4")]
    signed: Option<i64>,
    #[prost(string, optional, tag = "5")]
    text: Option<String>,
    #[prost(bytes = "bytes", optional, tag = "6")]
    bytes: Option<Bytes>,
    /// A text that is stored once, as the name of a stat.
    #[prost(uint64, optional, tag = "7")]
    reference: Option<u64>,
}
