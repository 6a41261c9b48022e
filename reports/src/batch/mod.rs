//! The batch folder: a record and run folders for each job, and an index over all of them.

mod dataset;
mod show;
mod sweep;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use self::dataset::{Dataset, Rank, TABLES};
use self::sweep::Sweeps;
pub use self::sweep::THREADS;
use crate::digest::{DIGESTS, Digest, Subject, pack, write_baseline};
use crate::frame::words;
use crate::store::{Folder, Format, checksum};
use crate::{Result, Run, Summary, run};

pub(crate) const FORMAT: Format = Format { index: "batch.json", version: 2 };
const JOB_FORMAT: Format = Format { index: "job.json", version: 2 };
const PAGE: &str = "index.html";
/// The sweeps that are plotted; `jobs.parquet` holds all.
const MOST_CURVES: usize = 12;
const BASELINE: &str = "baseline.json";

words! {
    pub enum JobStatus {
        /// Left to another shard, or not reached.
        Pending = "pending",
        Done = "done",
        CheckFailed = "check_failed",
        Unsupported = "unsupported",
        /// Bad input, a limit passed, or a crash.
        Failed = "failed",
    }
}

/// One model with one choice of shapes and threads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// Unique in its batch, such as `resnet[batch=8]`.
    pub name: String,
    /// The name without the swept values.
    pub model: String,
    pub sweep: BTreeMap<String, u64>,
    /// Changes when the flags, the files or the program do, so that a result is not reused then.
    pub stamp: String,
    /// A hash of its model and inputs alone, if they could be read.
    pub content: Option<String>,
    /// The files beside the model that it named when it was measured. They are part of the stamp.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub external_files: Vec<String>,
    pub status: JobStatus,
    /// How many processes have measured it.
    pub runs: u32,
    pub error: Option<String>,
}

/// A batch whose index is written.
pub struct BatchIndex {
    pub jobs: Vec<Job>,
    pub page: PathBuf,
    dataset: Dataset,
    sweeps: Sweeps,
    op_ranks: Vec<Rank>,
    fusion_ranks: Vec<Rank>,
}

#[derive(Serialize, Deserialize)]
struct Listed {
    jobs: Vec<Job>,
}

impl JobStatus {
    pub fn is_failure(self) -> bool {
        !matches!(self, JobStatus::Pending | JobStatus::Done)
    }
}

impl Job {
    /// Its folder within the batch. The checksum keeps names apart that read alike there.
    fn place(&self) -> String {
        let plain = |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '-' };
        let readable: String = self.name.chars().map(plain).take(80).collect();
        format!("jobs/{}-{:08x}", readable.trim_matches('-'), checksum(self.name.as_bytes()))
    }

    /// The folder of one of its runs, which are numbered from 1.
    pub fn run_folder(&self, batch: &Path, number: u32) -> PathBuf {
        batch.join(self.place()).join(format!("run-{number}"))
    }

    /// The record of this name in a batch folder, whatever it was measured of.
    pub fn stored(&self, batch: &Path) -> Result<Option<Job>> {
        let path = Folder::holding(&batch.join(self.place()), JOB_FORMAT);
        path.map(|path| Folder::open(&path, JOB_FORMAT)?.index()).transpose()
    }

    /// The files that the model named beside itself in one of its runs.
    pub fn named_files(&self, batch: &Path, number: u32) -> Result<Vec<String>> {
        let summary: Summary =
            Folder::open(&self.run_folder(batch, number), run::FORMAT)?.index()?;
        Ok(summary.model.external_files)
    }

    /// The job as far as the batch folder has it; as it is, if that has another or none.
    pub fn resumed(&self, batch: &Path) -> Result<Job> {
        let Some(stored) = self.stored(batch)? else { return Ok(self.clone()) };
        let has_run =
            |number| Folder::holding(&self.run_folder(batch, number), run::FORMAT).is_some();
        let is_current = (&stored.name, &stored.stamp) == (&self.name, &self.stamp);
        Ok(if is_current && (1..=stored.runs).all(has_run) { stored } else { self.clone() })
    }

    pub fn record(&self, batch: &Path) -> Result<()> {
        Folder::create(&batch.join(self.place()), JOB_FORMAT)?.replace(self, &Vec::new())
    }

    /// Copies it, with its runs, from one batch folder to another.
    pub fn copy(&self, from: &Path, to: &Path) -> Result<()> {
        // Until all runs are there, the record must not vouch for those of an earlier job.
        Job { status: JobStatus::Pending, runs: 0, ..self.clone() }.record(to)?;
        for number in 1..=self.runs {
            Folder::copy(
                &self.run_folder(from, number),
                &self.run_folder(to, number),
                run::FORMAT,
            )?;
        }
        self.record(to)
    }
}

/// The names of the jobs that a batch has not measured yet.
pub(crate) fn pending_jobs(folder: &Folder) -> Result<Vec<String>> {
    let jobs = folder.index::<Listed>()?.jobs.into_iter();
    Ok(jobs.filter(|job| job.status == JobStatus::Pending).map(|job| job.name).collect())
}

impl BatchIndex {
    /// Fails where [`BatchIndex::write`] would refuse the folder, so that one can ask before measuring.
    pub fn check_destination(batch: &Path) -> Result<()> {
        let names = [PAGE, BASELINE, DIGESTS].into_iter().chain(TABLES);
        Folder::create(batch, FORMAT)?.check_replaceable(names)
    }

    /// The jobs that a batch folder lists.
    pub fn jobs_of(batch: &Path) -> Result<Vec<Job>> {
        Ok(Folder::open(batch, FORMAT)?.index::<Listed>()?.jobs)
    }

    /// Writes the index, the data set, the page and the baseline, from what is stored of `jobs`.
    pub fn write(batch: &Path, jobs: &[Job]) -> Result<BatchIndex> {
        // The lock comes first, so that of several shards the last to write sees all the others.
        let folder = Folder::create(batch, FORMAT)?;
        let jobs = jobs.iter().map(|job| job.resumed(batch)).collect::<Result<Vec<_>>>()?;
        let (mut dataset, mut sweeps, mut subjects) =
            (Dataset::default(), Sweeps::default(), Vec::new());
        for job in &jobs {
            let numbers = (1..=job.runs).filter(|_| job.status == JobStatus::Done);
            let runs = numbers.map(|number| Run::open(&job.run_folder(batch, number)));
            let runs = runs.collect::<Result<Vec<_>>>()?;
            let mut by_latency: Vec<_> = runs.iter().zip(1..).collect();
            by_latency.sort_by(|a, b| a.0.summary.latency_ms.total_cmp(&b.0.summary.latency_ms));
            let middle = by_latency.get(runs.len().saturating_sub(1) / 2);
            let report = |number: u32| format!("{}/run-{number}/report.html", job.place());
            dataset.add(job, middle.map(|&(run, number)| (run, report(number))))?;
            middle.into_iter().for_each(|(run, _)| sweeps.add(job, run));
            let digests = runs.iter().map(Digest::of).collect::<Result<_>>()?;
            let subject = Subject { name: job.name.clone(), digests, failure: job.error.clone() };
            subjects.extend((job.status != JobStatus::Pending).then_some(subject));
        }
        let (op_ranks, fusion_ranks) = (dataset.op_ranks()?, dataset.fusion_ranks()?);
        let index =
            BatchIndex { jobs, page: batch.join(PAGE), dataset, sweeps, op_ranks, fusion_ranks };
        let mut files = index.dataset.files()?;
        for (curve, number) in index.sweeps.curves().take(MOST_CURVES).zip(1..) {
            for (what, chart) in curve.charts() {
                files.push((format!("sweep-{number}-{what}.png"), chart.png()?));
            }
        }
        files.push((PAGE.into(), index.html()?.into_bytes()));
        files.push((BASELINE.into(), write_baseline(&subjects)?.into_bytes()));
        files.push(pack(&subjects)?);
        folder.replace(&Listed { jobs: index.jobs.clone() }, &files)?;
        Ok(index)
    }
}
