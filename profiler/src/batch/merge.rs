//! Joins the shards of a suite into one batch folder.

use std::path::{Path, PathBuf};

use opscope_reports::{BatchIndex, Job, JobStatus};

use crate::{Error, Result};

/// Takes each job from the shard that got furthest with it. One that none has stays pending.
pub fn merge(shards: &[PathBuf], out: &Path) -> Result<BatchIndex> {
    let lists = shards.iter().map(|shard| Ok((shard, BatchIndex::jobs_of(shard)?)));
    let lists = lists.collect::<Result<Vec<_>>>()?;
    let (first, jobs) =
        lists.first().ok_or_else(|| Error::invalid("there is no shard to merge"))?;
    let is_alike =
        |other: &[Job]| other.iter().map(|job| &job.name).eq(jobs.iter().map(|job| &job.name));
    if let Some((other, _)) = lists.iter().find(|(_, jobs)| !is_alike(jobs)) {
        let (first, other) = (first.display(), other.display());
        return Err(Error::invalid(format!("{first} and {other} are not of the same suite")));
    }
    for (position, job) in jobs.iter().enumerate() {
        let versions = || lists.iter().map(|(shard, jobs)| (shard, &jobs[position]));
        let contents = versions().filter_map(|(shard, job)| Some((shard, job.content.as_ref()?)));
        let measured = versions().filter(|(_, job)| job.status == JobStatus::Done);
        if let Some([one, other]) =
            differing(contents).or(differing(measured.map(|(s, job)| (s, &job.stamp))))
        {
            let (name, one, other) = (&job.name, one.display(), other.display());
            return Err(Error::invalid(format!(
                "{one} and {other} have different versions of the job {name}: its files, its flags or opscope differ"
            )));
        }
    }
    BatchIndex::check_destination(out)?;
    let mut merged = Vec::new();
    for position in 0..jobs.len() {
        let versions = lists.iter().rev().map(|(shard, jobs)| (shard, &jobs[position]));
        let progress =
            |job: &Job| (job.status == JobStatus::Done, job.status != JobStatus::Pending, job.runs);
        let Some((shard, job)) = versions.max_by_key(|(_, job)| progress(job)) else { continue };
        if job.status != JobStatus::Pending && shard.canonicalize().ok() != out.canonicalize().ok()
        {
            job.copy(shard, out)?;
        }
        merged.push(Job { status: JobStatus::Pending, runs: 0, error: None, ..job.clone() });
    }
    Ok(BatchIndex::write(out, &merged)?)
}

/// Two shards whose hashes differ.
fn differing<S: Copy, H: PartialEq>(mut hashes: impl Iterator<Item = (S, H)>) -> Option<[S; 2]> {
    let (first, hash) = hashes.next()?;
    hashes.find(|(_, other)| *other != hash).map(|(other, _)| [first, other])
}
