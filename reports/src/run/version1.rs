//! Opens the run folders of format version 1. Their figures stay as they were estimated.

use polars::prelude::*;

use crate::frame::{Row, cells, row};
use crate::run::variant::AS_WRITTEN;
use crate::run::{Estimator, Run, Sample, Step};

row! {
    /// An op's time in each instrumented as-written run, in the order of the rounds.
    struct OpSamples {
        pub op_id: u32,
        pub times_ms: Vec<f64>,
    }
}

/// Adds the columns that `ops.parquet` lacked, as unknown.
pub(super) fn ops(frame: DataFrame) -> PolarsResult<DataFrame> {
    let added = [
        ("transcendentals", DataType::UInt64),
        ("runtime_ms", DataType::Float64),
        ("fused_ms", DataType::Float64),
        ("least_ms", DataType::Float64),
    ];
    frame.hstack(&added.map(|(name, ty)| Column::full_null(name.into(), frame.height(), &ty)))
}

/// Its medians were over all rounds, so all count as kept.
pub(super) fn samples(frame: DataFrame) -> PolarsResult<Vec<Sample>> {
    let sample = |((round, timing), time_ms): ((u32, String), f64)| {
        let (variant, instrumented) = match timing.strip_suffix("instrumented") {
            Some("") => (AS_WRITTEN, true),
            Some(variant) => (variant.trim_end_matches('_'), true),
            None => (timing.as_str(), false),
        };
        Sample { round, variant: variant.into(), instrumented, time_ms, kept: true }
    };
    let rows = cells(&frame, "round")?.into_iter().zip(cells(&frame, "timing")?);
    Ok(rows.zip(cells(&frame, "time_ms")?).map(sample).collect())
}

/// Of `op_samples.parquet`. The fused plan's steps were not stored.
pub(super) fn steps(frame: DataFrame) -> PolarsResult<Vec<Step>> {
    let step = |OpSamples { op_id, times_ms }| Step {
        variant: AS_WRITTEN.into(),
        kernel: String::new(),
        ops: vec![op_id],
        times_ms,
    };
    Ok(OpSamples::from_frame(&frame)?.into_iter().map(step).collect())
}

/// Version 1 stored the host's name and whole paths.
pub(super) fn finish(run: &mut Run) {
    run.summary.estimator = Estimator::Median;
    run.make_private();
}
