//! The run folder: `run.json`, a Parquet file for each table, and all that is drawn from them.

use std::fs;
use std::path::{Path, PathBuf};

use polars::prelude::{DataFrame, PolarsResult, col};

use crate::frame::{Row, from_parquet, to_parquet};
use crate::report::{CHARTS, Report};
use crate::run::variant::AS_WRITTEN;
use crate::run::{Op, Run, Sample, Step, Summary, version1};
use crate::store::{Files, Folder, Format};
use crate::{Error, Export, Result};

pub(crate) const FORMAT: Format = Format { index: "run.json", version: 2 };
const REPORT: &str = "report.html";

impl Run {
    /// Fails where [`Run::save`] would refuse the folder, so that one can ask before measuring.
    pub fn check_destination(folder: &Path) -> Result<()> {
        if !folder.exists() {
            return Ok(());
        }
        fs::read_dir(folder).map_err(Error::io(folder))?;
        let tables = Run::default().tables()?.into_iter().map(|(name, _)| name);
        let charts = CHARTS.iter().map(|name| format!("{name}.png"));
        let others = Export::ALL.iter().map(|export| export.file_name()).chain([REPORT]);
        let names: Vec<_> = tables.chain(charts).chain(others.map(String::from)).collect();
        Folder::open(folder, FORMAT)?.check_replaceable(names.iter().map(String::as_str))
    }

    /// Writes the data, the page, the charts and the exports, and returns the page's path.
    ///
    /// An earlier run in the folder is replaced all at once. Other files are left alone.
    pub fn save(&self, folder: &Path) -> Result<PathBuf> {
        let report = Report::new(self)?;
        let mut files = self.tables()?;
        files.push((REPORT.into(), report.page()?.into_bytes()));
        for (name, chart) in report.charts() {
            files.push((format!("{name}.png"), chart.png()?));
        }
        for &export in Export::ALL.iter().filter(|export| **export != Export::Parquet) {
            files.push((export.file_name().into(), self.export(export)?));
        }
        let open = Folder::create(folder, FORMAT)?;
        files.extend(self.files.iter().cloned());
        // A run that was opened, to be drawn again, keeps the converted models that are still there.
        if self.files.is_empty()
            && open.index::<Summary>().is_ok_and(|own| own.started == self.summary.started)
        {
            let names = self.summary.precisions.iter().flat_map(|row| row.file_names());
            files.extend(
                names.filter_map(|name| Some((name.clone(), fs::read(open.locate(&name)).ok()?))),
            );
        }
        open.replace(&self.summary, &files)?;
        Ok(folder.join(REPORT))
    }

    /// Reads a run folder, given as the folder or as a file of the run in it.
    pub fn open(path: &Path) -> Result<Run> {
        let is_member = path.is_file() && (path.ends_with(FORMAT.index) || path.ends_with(REPORT));
        let folder =
            Folder::open(&if is_member { path.with_file_name(".") } else { path.into() }, FORMAT)?;
        let is_version1 = folder.version()? == 1;
        let (ops, samples, steps) = match is_version1 {
            true => (
                read_as(&folder, "ops", |frame| Op::from_frame(&version1::ops(frame)?))?,
                read_as(&folder, "samples", version1::samples)?,
                read_as(&folder, "op_samples", version1::steps)?,
            ),
            false => (
                read(&folder, "ops")?,
                read::<Sample>(&folder, "samples")?,
                read_as(&folder, "steps", |frame| Step::from_frame(&frame))?,
            ),
        };
        let mut run = Run {
            summary: folder.index()?,
            ops,
            samples,
            steps,
            advice: if is_version1 { Vec::new() } else { read(&folder, "advice")? },
            findings: read(&folder, "findings")?,
            blocked: read(&folder, "blocked")?,
            memory: read(&folder, "memory")?,
            peak_tensors: read(&folder, "peak_tensors")?,
            batches: read(&folder, "batches")?,
            files: Vec::new(),
        };
        if run.ops.iter().enumerate().any(|(position, op)| op.id as usize != position) {
            return Err(Error::damaged(
                &folder.locate("ops.parquet"),
                "its rows are not in the order of their ids",
            ));
        }
        if is_version1 {
            version1::finish(&mut run);
        }
        Ok(run)
    }

    fn tables(&self) -> Result<Files> {
        let op_samples = (self.by_op(AS_WRITTEN)?.group_by_stable([col("key").alias("op_id")]))
            .agg([col("time_ms").alias("times_ms")]);
        let frames = [
            ("ops", self.ops_frame()?),
            ("samples", self.samples_frame()?),
            ("steps", self.steps_frame()?),
            ("op_samples", op_samples.collect()?),
            ("advice", Row::to_frame(&self.advice)?),
            ("findings", Row::to_frame(&self.findings)?),
            ("blocked", Row::to_frame(&self.blocked)?),
            ("memory", Row::to_frame(&self.memory)?),
            ("peak_tensors", Row::to_frame(&self.peak_tensors)?),
            ("batches", Row::to_frame(&self.batches)?),
        ];
        frames
            .into_iter()
            .map(|(name, frame)| Ok((format!("{name}.parquet"), to_parquet(frame)?)))
            .collect()
    }
}

fn read<R: Row>(folder: &Folder, table: &str) -> Result<Vec<R>> {
    read_as(folder, table, |frame| R::from_frame(&frame))
}

fn read_as<T>(
    folder: &Folder,
    table: &str,
    rows: impl FnOnce(DataFrame) -> PolarsResult<T>,
) -> Result<T> {
    let name = format!("{table}.parquet");
    let rows = from_parquet(folder.read(&name)?).and_then(rows);
    rows.map_err(|cause| Error::damaged(&folder.locate(&name), cause))
}
