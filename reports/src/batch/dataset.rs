//! The tables across the jobs of a batch, and what they say matters most.

use polars::prelude::*;

use crate::batch::{Job, JobStatus};
use crate::frame::{Row, column, row, to_parquet};
use crate::run::{Blocked, Finding, Op, Run, ratio};
use crate::store::Files;

pub(super) const TABLES: [&str; 4] =
    ["jobs.parquet", "ops.parquet", "findings.parquet", "blocked.parquet"];

row! {
    /// The figures are those of the run with the median latency, and `None` without a run.
    pub(super) struct JobRow {
        pub job: String,
        pub model: String,
        pub status: JobStatus,
        pub error: Option<String>,
        pub threads: Option<u32>,
        pub latency_ms: Option<f64>,
        pub fused_ms: Option<f64>,
        /// The user's runtime with its version, and its latency.
        pub runtime: Option<String>,
        pub runtime_ms: Option<f64>,
        pub macs: Option<u64>,
        pub flops: Option<u64>,
        pub transcendentals: Option<u64>,
        pub bytes: Option<u64>,
        /// Whether opscope's times and counts leave out ops that it cannot run or count.
        pub partial: Option<bool>,
        pub peak_bytes: Option<u64>,
        pub fused_peak_bytes: Option<u64>,
        pub host: Option<String>,
        pub cpu: Option<String>,
        pub report: Option<String>,
    }
}

row! {
    /// An op type or a rewrite, across the jobs.
    pub(super) struct Rank {
        pub key: String,
        /// The mean over all measured jobs of its share of a run, so that each job counts alike.
        pub share: f64,
        /// The number of jobs that have it.
        pub jobs: u64,
        /// Ops, or sites.
        pub count: u64,
        pub time_ms: f64,
    }
}

#[derive(Default)]
pub(super) struct Dataset {
    pub jobs: Vec<JobRow>,
    sweeps: Vec<std::collections::BTreeMap<String, u64>>,
    /// For each measured job its ops, findings and blocked rewrites.
    tables: Vec<[DataFrame; 3]>,
}

impl Dataset {
    /// `measured` is a run, and the path of its page.
    pub fn add(&mut self, job: &Job, measured: Option<(&Run, String)>) -> crate::Result<()> {
        let (run, report) = measured.unzip();
        let summary = run.map(|run| &run.summary);
        self.sweeps.push(job.sweep.clone());
        self.jobs.push(JobRow {
            job: job.name.clone(),
            model: job.model.clone(),
            status: job.status,
            error: job.error.clone(),
            threads: summary.map(|summary| summary.threads),
            latency_ms: summary.map(|summary| summary.latency_ms),
            fused_ms: summary.map(|summary| summary.fused_ms),
            runtime: summary.and_then(|summary| Some(summary.runtime.as_ref()?.title())),
            runtime_ms: summary.and_then(|summary| Some(summary.runtime.as_ref()?.latency_ms)),
            transcendentals: run.map(|run| run.total(|op| op.transcendentals)),
            partial: run.map(|run| run.uncosted_ops() > 0),
            macs: run.map(|run| run.total(|op| op.macs)),
            flops: run.map(|run| run.total(|op| op.flops)),
            bytes: run.map(|run| run.total(Op::bytes)),
            peak_bytes: summary.map(|summary| summary.peak_bytes),
            fused_peak_bytes: summary.map(|summary| summary.fused_peak_bytes),
            host: summary.map(|summary| summary.host.name.clone()),
            cpu: summary.map(|summary| summary.host.cpu.clone()),
            report,
        });
        self.tables.extend(run.map(|run| tables(job, run)).transpose()?);
        Ok(())
    }

    pub fn files(&self) -> crate::Result<Files> {
        let dimensions: std::collections::BTreeSet<_> =
            self.sweeps.iter().flat_map(|s| s.keys()).collect();
        let (mut jobs, mut ops) = (JobRow::to_frame(&self.jobs)?, self.table(0)?);
        for name in dimensions {
            let values: Vec<_> = self.sweeps.iter().map(|sweep| sweep.get(name).copied()).collect();
            let measured = values.iter().zip(&self.jobs).filter(|(_, job)| job.report.is_some());
            let of_ops = measured
                .zip(&self.tables)
                .flat_map(|((value, _), tables)| std::iter::repeat_n(value, tables[0].height()));
            let name = format!("sweep_{name}");
            ops = ops.hstack(&[column(&name, of_ops)?])?;
            jobs = jobs.hstack(&[column(&name, values.iter())?])?;
        }
        let frames = [jobs, ops, self.table(1)?, self.table(2)?];
        TABLES
            .iter()
            .zip(frames)
            .map(|(name, frame)| Ok(((*name).into(), to_parquet(frame)?)))
            .collect()
    }

    fn table(&self, which: usize) -> crate::Result<DataFrame> {
        let mut all = tables(&Job::default(), &Run::default())?[which].clone();
        for tables in &self.tables {
            all.vstack_mut(&tables[which])?;
        }
        all.rechunk_mut();
        Ok(all)
    }

    /// Op types by their share of the time.
    pub fn op_ranks(&self) -> crate::Result<Vec<Rank>> {
        self.ranks(self.table(0)?, col("op"), col("op").count(), "time_ms")
    }

    /// Rewrites by the share of the time that they save.
    pub fn fusion_ranks(&self) -> crate::Result<Vec<Rank>> {
        self.ranks(self.table(1)?, col("title"), col("site_count").sum(), "saved_ms")
    }

    fn ranks(
        &self,
        table: DataFrame,
        key: Expr,
        count: Expr,
        time: &str,
    ) -> crate::Result<Vec<Rank>> {
        let figures = [
            col("share").sum() / lit(self.tables.len() as f64),
            col("job").n_unique().cast(DataType::UInt64).alias("jobs"),
            count.cast(DataType::UInt64).alias("count"),
            col(time).sum().alias("time_ms"),
        ];
        let order =
            SortMultipleOptions::new().with_order_descending(true).with_maintain_order(true);
        let ranked =
            table.lazy().group_by_stable([key.alias("key")]).agg(figures).sort(["share"], order);
        let mut ranks = Rank::from_frame(&ranked.collect()?)?;
        ranks.retain(|rank| rank.share > 0.0);
        Ok(ranks)
    }
}

/// A run's own tables, with the job's names and each row's share of the time of all ops.
fn tables(job: &Job, run: &Run) -> crate::Result<[DataFrame; 3]> {
    let all_ms = run.op_time_ms();
    let labelled = |frame: DataFrame, times: Vec<f64>| {
        let shares: Vec<_> = times.iter().map(|&ms| ratio(ms, all_ms)).collect();
        let repeated = |name, text| column(name, std::iter::repeat_n(text, shares.len()));
        let first = vec![
            repeated("job", &job.name)?,
            repeated("model", &job.model)?,
            column("share", shares.iter())?,
        ];
        DataFrame::new(shares.len(), first)?.hstack(frame.columns())
    };
    let titles: Vec<_> = run.findings.iter().map(|found| run.finding_title(found)).collect();
    let sites: Vec<_> = run.findings.iter().map(|found| found.sites.len() as u64).collect();
    let findings = Finding::to_frame(&run.findings)?
        .hstack(&[column("title", titles.iter())?, column("site_count", sites.iter())?])?;
    let claimed = |found: &Finding| if run.doubt().is_none() { found.saved_ms } else { 0.0 };
    Ok([
        labelled(run.ops_frame()?.drop("stack")?, run.ops.iter().map(|op| op.time_ms).collect())?,
        labelled(findings, run.findings.iter().map(claimed).collect())?,
        labelled(
            Blocked::to_frame(&run.blocked)?,
            run.blocked.iter().map(|b| b.time_ms).collect(),
        )?,
    ])
}
