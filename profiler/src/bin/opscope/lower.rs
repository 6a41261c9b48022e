use std::path::PathBuf;

use clap::{Args, ValueEnum};
use opscope::{Model, Result, Run};

use crate::destination::{self, Kind, LOWERED_MARK};
use crate::flags::{self, Limits, Selection};
use crate::output;

/// Write a TensorFlow model as a TFRT program, or with fused ops
#[derive(Args)]
#[command(after_help = "Examples:
  opscope lower saved_model/ --to tfrt --output program.mlir
  opscope lower program.mlir --to tfrt --costs run/
  opscope lower frozen.pb --to tf --fuse")]
pub struct Arguments {
    #[arg(help = flags::MODEL_HELP)]
    model: PathBuf,
    #[arg(long, value_name = "DIALECT")]
    to: Dialect,
    /// Join Conv2D or MatMul with BiasAdd and an activation
    #[arg(long)]
    fuse: bool,
    /// Put the nanoseconds that this run folder has for each op in its cost(N)
    #[arg(long, value_name = "RUN")]
    costs: Option<PathBuf>,
    /// Write to this file, not to standard output
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write it even if the model's files leave out weights, or the run of --costs skipped an op
    #[arg(long)]
    allow_synthetic: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    limits: Limits,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Dialect {
    /// tfrt_fallback_async, which TensorFlow's serving runtime runs
    Tfrt,
    /// TensorFlow's own dialect
    Tf,
}

pub fn main(arguments: Arguments) -> Result<()> {
    if arguments.to == Dialect::Tf && arguments.costs.is_some() {
        return Err(output::invalid("only a TFRT program has costs; use --costs with --to tfrt"));
    }
    let read = [&*arguments.model];
    arguments
        .output
        .as_ref()
        .map(|path| destination::check(path, Kind::Lowered, read))
        .transpose()?;
    let run = arguments.costs.as_deref().map(Run::open).transpose()?;
    let mut settings = arguments.selection.settings();
    settings.allow_synthetic = arguments.allow_synthetic;
    arguments.limits.add_to(&mut settings);
    let model = Model::open_with(&arguments.model, &settings.reading)?;
    let mut lowered = match arguments.to {
        Dialect::Tfrt => model.to_tfrt(&settings, arguments.fuse, run.as_ref())?,
        Dialect::Tf => model.to_tf(&settings, arguments.fuse)?,
    };
    if arguments.output.is_some() && !destination::is_lowered(&lowered.text) {
        lowered.text = format!("{}\n{LOWERED_MARK}\n", lowered.text.trim_end());
    }
    if arguments.output.is_some() || !arguments.json {
        output::deliver(lowered.text.as_bytes(), arguments.output.as_deref())?;
    }
    if arguments.json {
        let text = arguments.output.is_none().then_some(&lowered.text);
        return output::print_json(&serde_json::json!({ "text": text, "notes": lowered.notes }));
    }
    output::notes(&lowered.notes);
    Ok(())
}
