//! Profiles one model at each size of a dimension, or on each number of threads, as a batch.

use std::path::Path;

use opscope_reports::{BatchIndex, Job, JobStatus, Paths, THREADS};

use crate::{Budget, Error, ErrorKind, Model, Result, Settings};

impl Model {
    /// Writes a batch folder with a job for each of `values`, which `name` takes in turn. `progress`
    /// gets the share that is done. A value that fails costs one row, unless all do.
    pub fn sweep(
        &self,
        settings: &Settings,
        budget: Budget,
        (name, values): (&str, &[usize]),
        out: &Path,
        progress: &mut dyn FnMut(f64),
    ) -> Result<BatchIndex> {
        let is_fixed = if name == THREADS {
            settings.threads.is_some()
        } else {
            settings.dims.contains_key(name)
        };
        if is_fixed {
            return Err(Error::invalid(format!(
                "{name} is swept, so it cannot be given a value too"
            )));
        }
        let (model, stamp) = (Paths::here().path(&self.name), jiff::Timestamp::now().to_string());
        let job = |&value: &usize| Job {
            name: format!("{model}[{name}={value}]"),
            model: model.clone(),
            sweep: [(name.to_owned(), value as u64)].into(),
            stamp: stamp.clone(),
            ..Job::default()
        };
        let (jobs, mut errors) = (Vec::from_iter(values.iter().map(job)), Vec::new());
        BatchIndex::check_destination(out)?;
        for (done, (job, &value)) in jobs.iter().zip(values).enumerate() {
            let mut settings = settings.clone();
            match name {
                THREADS => settings.threads = Some(value),
                _ => _ = settings.dims.insert(name.into(), value),
            }
            let mut progress =
                |share: f64| progress((done as f64 + share.min(1.0)) / values.len() as f64);
            job.record(out)?;
            let outcome = match self.profile(&settings, budget, &mut progress) {
                Ok(mut run) => {
                    run.summary.job = Some(job.name.clone());
                    run.save(&job.run_folder(out, 1))?;
                    Job { status: JobStatus::Done, runs: 1, ..job.clone() }
                }
                Err(error) if error.kind() == ErrorKind::Stopped => return Err(error),
                Err(error) => {
                    let message = Paths::here().text(&error.to_string());
                    errors.push(error);
                    Job { status: JobStatus::Failed, error: Some(message), ..job.clone() }
                }
            };
            outcome.record(out)?;
        }
        match errors.len() == jobs.len() {
            true => {
                Err(errors.into_iter().next().unwrap_or(Error::invalid("a sweep needs values")))
            }
            false => Ok(BatchIndex::write(out, &jobs)?),
        }
    }
}
