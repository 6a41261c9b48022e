//! Profile results as polars frames, and their tables, charts, pages and exports.
//!
//! This crate knows no executor, so whatever it draws can be drawn again from a stored run.

mod analysis;
mod batch;
mod chart;
mod diff;
mod digest;
mod error;
mod export;
mod frame;
mod history;
mod page;
mod placement;
mod precision;
mod private;
mod report;
mod run;
mod screen;
mod stats;
mod store;
mod table;
#[cfg(test)]
mod tests;
mod text;

pub use analysis::Sorted;
pub use analysis::layers::Layer;
pub use batch::{BatchIndex, Job, JobStatus, THREADS};
pub use diff::{
    Amount, Cause, Change, Diff, FusionChange, Metric, ModelDiff, OpChange, Ruling, TypeChange,
};
pub use digest::{
    Digest, DigestOp, Hindrance, LeftOut, Measured, Placed, RuntimeTimes, Site, Stored, Subject,
    Times,
};
pub use error::{Error, Result};
pub use export::Export;
pub use frame::Row;
pub use history::{History, Standing};
pub use placement::{Cut, CutTensor, Estimate, OpSite, Part, Placement, Refusal, Without};
pub use polars;
pub use precision::{Converted, LayerEffect, Precision, Quantizable};
pub use private::Paths;
pub use run::{
    Advice, AdviceKind, Baseline, Basis, Batch, Blocked, Ceilings, Estimator, Finding, FindingKind,
    Group, GroupBy, Host, InBaseline, LiveMemory, Model, NextStep, Note, Op, PeakTensor, Plan,
    Port, Run, Runtime, RuntimeSummary, Sample, Saving, SourceFrame, Step, Summary, Verdict,
    keep_quiet_rounds, mean, mean_interval, quieter_half, run_ms, variant,
};
pub use screen::View;
pub use stats::{Clusters, EntryPoint, Obstacle, OpCount, Parameters, Stats, TypeCost};
pub use store::is_stored;
pub use text::{bytes, duration, joined_ops, listed, percent, printable};
