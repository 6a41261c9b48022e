//! The data behind the op table and the flame graph, as gzipped JSON in base64.
//!
//! That keeps a page of 100,000 ops small, and no name can end the element that holds it.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;

use base64::Engine;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::analysis::flame::Stacking;
use crate::analysis::roofline::rate;
use crate::report::Report;
use crate::run::{Op, Whose};
use crate::text::shorten;
use crate::{Error, Result};

const LONGEST_TEXT: usize = 240;

pub(super) fn packed(report: &Report) -> Result<String> {
    let run = report.run;
    // A column of text is its distinct values, and an index into them for each op.
    let text = |text: &dyn Fn(&Op) -> String| {
        let (mut values, mut known) = (Vec::new(), HashMap::new());
        let mut index = |op| {
            *known.entry(text(op)).or_insert_with_key(|value| {
                values.push(shorten(value, LONGEST_TEXT));
                values.len() - 1
            })
        };
        let indices: Value = run.ops.iter().map(&mut index).collect();
        Value::from_iter([("values", Value::from(values)), ("indices", indices)])
    };
    let number = |number: &dyn Fn(&Op) -> Option<f64>| -> Value {
        run.ops.iter().map(|op| number(op).and_then(four_digits)).collect()
    };
    let ops = Value::from_iter([
        ("name", text(&Op::label)),
        ("type", text(&|op| op.op.clone())),
        ("shapes", text(&Op::signature)),
        ("source", text(&|op| op.source().map(|frame| frame.short()).unwrap_or_default())),
        ("remark", text(&remark)),
        ("bound", text(&|op| run.roof(op).map(|roof| roof.bound.to_string()).unwrap_or_default())),
        ("calls", run.ops.iter().map(|op| op.calls).collect()),
        ("time", number(&|op| Some(op.time_ms))),
        ("spread", number(&|op| op.spread_ms)),
        ("runtime", number(&|op| op.runtime_ms)),
        ("fused", number(&|op| op.fused_ms)),
        ("least", number(&|op| op.least_ms)),
        ("gflops", number(&|op| rate(op.flops, op.time_ms))),
        ("gbs", number(&|op| rate(op.bytes(), op.time_ms))),
        ("lost", number(&|op| Some(run.roof(op)?.lost_ms))),
    ]);
    let flames = |whose| {
        let [scope, source] = [Stacking::Scope, Stacking::Source]
            .map(|stacking| report.flame(stacking, whose).map(|flame| flame.root));
        json!({ "scope": scope, "source": source })
    };
    let runtime = run.summary.runtime.as_ref().map(|runtime| runtime.name.product());
    let data = Value::from_iter([
        ("ops", ops),
        ("flames", json!({ "ours": flames(Whose::Ours), "runtime": flames(Whose::Runtime) })),
        ("runtime", runtime.into()),
    ]);

    let mut gzip = GzEncoder::new(Vec::new(), Compression::new(3));
    let written = gzip.write_all(&serde_json::to_vec(&data)?).and_then(|()| gzip.finish());
    Ok(base64::engine::general_purpose::STANDARD
        .encode(written.map_err(Error::io(Path::new("report.html")))?))
}

fn four_digits(value: f64) -> Option<f64> {
    format!("{value:.3e}").parse().ok()
}

fn remark(op: &Op) -> String {
    let flags = [
        (op.slow_path, "slow path"),
        (op.skipped, "skipped"),
        (op.inserted, "inserted by opscope"),
    ];
    let flags = flags.into_iter().filter(|(set, _)| *set).map(|(_, word)| word.to_owned());
    let contains =
        (!op.contains.is_empty()).then(|| format!("contains {}", op.contains.join(" + ")));
    let key = op.tfrt_key.map(|key| format!("key({key})"));
    flags.chain(contains).chain(key).collect::<Vec<_>>().join(", ")
}
