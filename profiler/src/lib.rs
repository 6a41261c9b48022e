//! A CPU profiler for machine-learning model IR. The library measures, and prints nothing.
//!
//! From a file to a polars frame with a row for each op:
//!
//! ```
//! use opscope::{Budget, Model, Settings};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("model.mlir");
//! # std::fs::write(&path, "func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
//! #   %y = stablehlo.tanh %x : tensor<8xf32>
//! #   return %y : tensor<8xf32>
//! # }")?;
//! let model = Model::open(&path)?;
//! let run = model.profile(&Settings::default(), Budget::Runs(3), &mut |_progress| ())?;
//! let ops = run.ops_frame()?;
//! assert_eq!(ops.column("op")?.str()?.get(0), Some("stablehlo.tanh"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod advice;
mod batch;
mod bench;
mod diff;
mod error;
mod host;
mod lowering;
mod measure;
mod model;
mod placement;
mod precision;
mod profile;
mod runtime;
mod settings;
mod stats;
mod workload;

pub use batch::{BatchSettings, batch, merge};
pub use bench::{Latency, Outcome};
pub use diff::{Gate, diff, require_runtime};
pub use error::{Error, ErrorKind, Result};
pub use host::memory_in_use;
pub use lowering::Lowered;
pub use model::Model;
pub use opscope_import::Options as Reading;
pub use opscope_reports::{
    Advice, Baseline, BatchIndex, Clusters, Diff, Note, Placement, Precision, Run, Runtime, Stats,
    polars,
};
pub use opscope_runtime::PlanKind;
pub use placement::Target;
pub use settings::{Budget, Settings};
pub use stats::command_line;
