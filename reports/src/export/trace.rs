//! Chrome's trace event format: a track for each variant, with the ops end to end in their scopes.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::{Value, json};

use crate::analysis::flame::Stacking;
use crate::export::nanoseconds;
use crate::run::Whose;
use crate::{Plan, Result, Run};

#[derive(Serialize)]
struct Event<'a> {
    ph: char,
    name: &'a str,
    /// Microseconds.
    ts: f64,
    pid: u32,
    tid: u32,
    #[serde(skip_serializing_if = "Value::is_null")]
    args: Value,
}

/// Begin and end events nest by their order, which rounded durations would not.
struct Trace {
    bytes: Vec<u8>,
    track: u32,
    now_ns: u64,
}

impl Trace {
    fn event(&mut self, ph: char, name: &str, args: Value) -> Result<()> {
        let opening: &[u8] = if self.bytes.is_empty() { b"{\"traceEvents\":[\n" } else { b",\n" };
        self.bytes.extend(opening);
        let event = Event { ph, name, ts: self.now_ns as f64 / 1e3, pid: 1, tid: self.track, args };
        Ok(serde_json::to_writer(&mut self.bytes, &event)?)
    }

    fn slice(&mut self, name: &str, ms: f64, details: Value) -> Result<()> {
        self.event('B', name, details)?;
        self.now_ns = self.now_ns.saturating_add(nanoseconds(ms));
        self.event('E', name, Value::Null)
    }

    fn change_scopes(&mut self, from: &[String], to: &[String]) -> Result<()> {
        let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
        from[shared..].iter().rev().try_for_each(|scope| self.event('E', scope, Value::Null))?;
        to[shared..].iter().try_for_each(|scope| self.event('B', scope, Value::Null))
    }
}

pub(super) fn write(run: &Run) -> Result<Vec<u8>> {
    let mut trace = Trace { bytes: Vec::new(), track: 1, now_ns: 0 };
    trace.event('M', "process_name", json!({ "name": run.summary.model.name }))?;
    write_track(&mut trace, run, Whose::Ours)?;
    if run.has_runtime_steps() {
        (trace.track, trace.now_ns) = (2, 0);
        write_track(&mut trace, run, Whose::Runtime)?;
        for (kernel, ms) in run.untied()? {
            trace.slice(&kernel, ms, Value::Null)?;
        }
    }
    trace.bytes.extend(b"\n],\"displayTimeUnit\":\"ns\"}\n");
    Ok(trace.bytes)
}

fn write_track(trace: &mut Trace, run: &Run, whose: Whose) -> Result<()> {
    let mut ops: Vec<_> = run.ops.iter().filter(|op| nanoseconds(whose.time_ms(op)) > 0).collect();
    let mut live = HashMap::new();
    if whose == Whose::Ours {
        ops.sort_by(|a, b| {
            a.start_ms.unwrap_or(f64::MAX).total_cmp(&b.start_ms.unwrap_or(f64::MAX))
        });
        let steps = run.memory.iter().filter(|step| step.plan == Plan::AsWritten);
        live.extend(steps.filter_map(|step| Some((step.op_id?, step.bytes))));
    }
    trace.event('M', "thread_name", json!({ "name": run.place_of(whose) }))?;
    let mut open = Vec::new();
    for op in ops {
        let scopes = Stacking::Scope.frames(op);
        trace.change_scopes(&open, &scopes)?;
        open = scopes;
        if let Some(bytes) = live.get(&op.id) {
            trace.event('C', "live memory", json!({ "bytes": bytes }))?;
        }
        let details = json!({
            "id": op.id, "name": op.name, "shapes": op.signature(), "source": op.source(),
            "calls": op.calls, "flops": op.flops, "bytes": op.bytes(),
        });
        trace.slice(&op.op, whose.time_ms(op), details)?;
    }
    trace.change_scopes(&open, &[])
}
