//! Results over commits. Each is a numbered folder that is never changed once it is written.

mod change_points;
mod reference;
mod show;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::digest::{Measured, Subject, Times, pack, unpack};
use crate::frame::words;
use crate::store::{Folder, Format};
use crate::{Error, Metric, Paths, Result, RuntimeTimes, mean, quieter_half};

pub(crate) const FORMAT: Format = Format { index: "history.json", version: 2 };
const ENTRY_FORMAT: Format = Format { index: "entry.json", version: 2 };
const ENTRIES: &str = "entries";

words! {
    /// What later comparisons make of an entry.
    pub enum Standing {
        /// They use it, with the few before it.
        Passed = "passed",
        /// They use nothing before it: its changes were intended.
        Accepted = "accepted",
        /// They leave it out; it is only plotted.
        Rejected = "rejected",
    }
}

#[derive(Debug)]
pub struct History {
    path: PathBuf,
    /// By their numbers.
    entries: BTreeMap<u64, Entry>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Entry {
    label: String,
    standing: Standing,
    models: Vec<Figures>,
    /// The models that did not run, each with the reason.
    #[serde(default)]
    failures: BTreeMap<String, String>,
}

/// What is plotted of a model, so that a plot need not read the ops of every entry.
#[derive(Debug, Serialize, Deserialize)]
struct Figures {
    name: String,
    /// Of the last process, without its times.
    conditions: Measured,
    calibration_ms: f64,
    values: BTreeMap<Metric, f64>,
}

#[derive(Serialize, Deserialize)]
struct Nothing {}

impl History {
    pub fn open(path: &Path) -> Result<History> {
        Folder::open(path, FORMAT)?.index::<Nothing>()?;
        History::read(path)
    }

    /// An entry without an index is one whose writer was killed.
    fn read(path: &Path) -> Result<History> {
        let (mut entries, all) = (BTreeMap::new(), path.join(ENTRIES));
        let found =
            all.exists().then(|| fs::read_dir(&all)).transpose().map_err(Error::io(&all))?;
        for found in found.into_iter().flatten() {
            let found = found.map_err(Error::io(&all))?;
            let number = found.file_name().to_str().and_then(|name| name.parse().ok());
            if let Some((number, entry)) = number.zip(Folder::holding(&found.path(), ENTRY_FORMAT))
            {
                entries.insert(number, Entry::read(&Folder::open(&entry, ENTRY_FORMAT)?)?);
            }
        }
        Ok(History { path: path.to_owned(), entries })
    }

    fn entry_folder(&self, number: u64) -> PathBuf {
        self.path.join(ENTRIES).join(format!("{number:06}"))
    }

    /// Adds an entry of the models that were measured. The folder is made if there is none.
    pub fn add(path: &Path, subjects: &[Subject], label: &str, standing: Standing) -> Result<()> {
        let folder = Folder::create(path, FORMAT)?;
        folder.check_replaceable([])?;
        if Folder::holding(path, FORMAT).is_none() {
            folder.replace(&Nothing {}, &Vec::new())?;
        }
        let history = History::read(path)?;
        let number = history.entries.keys().last().map_or(1, |last| last.saturating_add(1));
        let models = subjects.iter().filter_map(Figures::of).collect();
        let entry = Entry { label: label.into(), standing, models, failures: failures(subjects) };
        Folder::create(&history.entry_folder(number), ENTRY_FORMAT)?
            .replace(&entry, &vec![pack(subjects)?])
    }

    fn subjects(&self, number: u64) -> Result<Vec<Subject>> {
        unpack(&Folder::open(&self.entry_folder(number), ENTRY_FORMAT)?)
    }
}

impl Entry {
    fn read(folder: &Folder) -> Result<Entry> {
        let mut entry: Entry = folder.index()?;
        if folder.version()? == 1 {
            let paths = Paths::here();
            for model in &mut entry.models {
                model.name = paths.path(&model.name);
                model.conditions.migrate();
            }
            entry.failures = failures(&unpack(folder)?);
        }
        Ok(entry)
    }
}

fn failures(subjects: &[Subject]) -> BTreeMap<String, String> {
    let failed = subjects
        .iter()
        .filter_map(|s| Some((s.name.clone(), s.failure.as_ref()?.lines().next()?.into())));
    failed.collect()
}

impl Figures {
    fn of(subject: &Subject) -> Option<Figures> {
        let digest = subject.digests.last()?;
        let last = digest.measured.as_ref()?;
        let all: Vec<_> = subject.digests.iter().filter_map(|d| d.measured.as_ref()).collect();
        let quiet = quieter_half(&Vec::from_iter(all.iter().map(|m| m.latency_ms.ms)), 0);
        let typical = |times: fn(&Measured) -> Option<&Times>| {
            mean(quiet.iter().filter_map(|&process| Some(times(all[process as usize])?.ms)))
        };
        let times = [
            (Metric::RuntimeTime, typical(|measured| Some(&measured.runtime.as_ref()?.latency_ms))),
            (Metric::Time, typical(|measured| Some(&measured.latency_ms))),
            (Metric::FusedTime, typical(|measured| Some(&measured.fused_ms))),
        ];
        let times = times.into_iter().filter_map(|(metric, ms)| Some((metric, ms?)));
        let is_counted = digest.ops.iter().any(|op| op.transcendentals.is_some());
        let transcendentals =
            is_counted.then(|| (Metric::Transcendentals, digest.total(|op| op.transcendentals)));
        let counts = [
            (Metric::Ops, digest.total(|op| Some(op.count))),
            (Metric::Macs, digest.total(|op| op.macs)),
            (Metric::Flops, digest.total(|op| op.flops)),
            (Metric::Bytes, digest.total(|op| op.bytes)),
            (Metric::PeakBytes, last.peak_bytes),
            (Metric::FusedPeakBytes, last.fused_peak_bytes),
            (Metric::Kernels, digest.kernels),
        ];
        let counts = counts.into_iter().chain(transcendentals);
        let [latency_ms, fused_ms, calibration_ms] = Default::default();
        let runtime =
            last.runtime.clone().map(|r| RuntimeTimes { latency_ms: Times::default(), ..r });
        Some(Figures {
            name: subject.name.clone(),
            conditions: Measured { latency_ms, fused_ms, calibration_ms, runtime, ..last.clone() },
            calibration_ms: typical(|measured| Some(&measured.calibration_ms))?,
            values: times.chain(counts.map(|(metric, count)| (metric, count as f64))).collect(),
        })
    }
}
