//! A baseline: the counts of a batch that are the same on every host, as a file to commit.

use std::fs;
use std::path::Path;

use serde::Deserialize;

use crate::digest::{Digest, DigestOp, Placed, Subject};
use crate::store::parse_versioned;
use crate::{Error, Paths, Result};

const VERSION: u64 = 2;

#[derive(Deserialize)]
struct Baseline {
    models: Vec<Model>,
}

#[derive(Deserialize)]
struct Model {
    name: String,
    kernels: u64,
    plans_agree: Option<bool>,
    placed: Option<Placed>,
    ops: Vec<DigestOp>,
}

/// JSON with a line for each kind of op, so that a review shows what changed.
pub(crate) fn write_baseline(subjects: &[Subject]) -> Result<String> {
    let mut models = Vec::new();
    for (name, digest) in subjects.iter().filter_map(|s| Some((&s.name, s.digests.last()?))) {
        let Digest { kernels, plans_agree, placed, ops, .. } = digest.portable();
        let line = |op| serde_json::to_string(&DigestOp { obstacles: Vec::new(), ..op });
        let lines = ops.into_iter().map(line).collect::<serde_json::Result<Vec<_>>>()?;
        let (name, lines) = (serde_json::to_string(name)?, lines.join(",\n"));
        let agree = serde_json::to_string(&plans_agree)?;
        let placed = placed.as_ref().map(serde_json::to_string).transpose()?;
        let placed = placed.map_or(String::new(), |text| format!("\n\"placed\": {text},"));
        models.push(format!(
            "{{\"name\": {name}, \"kernels\": {kernels}, \"plans_agree\": {agree},{placed} \"ops\": [\n{lines}\n]}}"
        ));
    }
    Ok(format!("{{\"format_version\": {VERSION}, \"models\": [\n{}\n]}}\n", models.join(",\n")))
}

pub(super) fn read_baseline(path: &Path) -> Result<Vec<Subject>> {
    let text = fs::read_to_string(path).map_err(Error::io(path))?;
    let baseline: Baseline = parse_versioned(&text, path, VERSION)?;
    let subject = |Model { name, kernels, plans_agree, placed, ops }| Subject {
        // Format version 1 named a job by its whole path.
        name: Paths::here().path(&name),
        digests: vec![Digest { kernels, plans_agree, placed, ops, measured: None }.portable()],
        failure: None,
    };
    Ok(baseline.models.into_iter().map(subject).collect())
}
