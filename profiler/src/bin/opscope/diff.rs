use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use opscope::{Diff, Gate, Result};
use opscope_reports::View;

use crate::destination::{self, Kind};
use crate::flags::{self, Deployment, Execution, Length};
use crate::output;

/// Compare two runs, two batches or two models; status 1 on a regression
#[derive(Args)]
#[command(
    after_help = "The flags on what to run, and for how long, apply when two models are given.

Examples:
  opscope diff runs/yesterday runs/today
  opscope diff old.mlir new.mlir --threads 1 --output diff.html
  opscope diff baseline.json batch --budget bytes=2% --format markdown
  opscope diff m.onnx m.onnx --runtime onnxruntime --python old/bin/python --new-python new/bin/python"
)]
pub struct Arguments {
    /// A run folder, a batch folder, a baseline, a history, or a model
    old: PathBuf,
    /// A run folder, a batch folder, a baseline, or a model
    new: PathBuf,
    /// Let a metric get worse by this much, such as macs=2%, peak_bytes=10MB or time=any (repeatable)
    #[arg(long, value_name = "METRIC=AMOUNT")]
    budget: Vec<String>,
    /// What to print
    #[arg(long, default_value = "table")]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Also write a .html, .md, .json or .txt file (repeatable)
    #[arg(long, value_name = "FILE")]
    output: Vec<PathBuf>,
    /// The most rows of a table [default: what fits a screen]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    #[command(flatten)]
    execution: Execution,
    #[command(flatten)]
    deployment: Deployment,
    /// The Python of the new side, to compare two versions of the runtime
    #[arg(long, value_name = "PATH", requires = "runtime")]
    new_python: Option<PathBuf>,
    #[command(flatten)]
    placing: flags::Placing,
    #[command(flatten)]
    length: Length,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    #[value(alias = "txt")]
    Table,
    Json,
    #[value(alias = "md")]
    Markdown,
    Html,
}

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let mut gate = Gate::default();
    arguments.budget.iter().try_for_each(|budget| gate.allow(budget))?;
    let formats =
        arguments.output.iter().map(|path| format_of(path)).collect::<Result<Vec<_>>>()?;
    let (mut settings, budget) = (arguments.execution.settings(), arguments.length.budget());
    arguments.deployment.add_to(&mut settings)?;
    settings.target = arguments.placing.open()?;
    settings.new_python = arguments.new_python;
    let sides = [&*arguments.old, &*arguments.new];
    let read = || sides.into_iter().chain(settings.inputs.iter().map(AsRef::as_ref));
    arguments.output.iter().try_for_each(|path| destination::check(path, Kind::Report, read()))?;
    let diff = opscope::diff(sides, &gate, &settings, budget, &mut output::progress("Comparing"))?;

    let (format, top) =
        (if arguments.json { Format::Json } else { arguments.format }, arguments.top);
    output::print(render(&diff, format, &View { top, ..flags::terminal() })?)?;
    for (path, format) in arguments.output.iter().zip(formats) {
        let text = render(&diff, format, &View { top, ..View::default() })?;
        output::deliver(text.as_bytes(), Some(path))?;
    }
    Ok(u8::from(diff.has_regression()).into())
}

fn format_of(path: &Path) -> Result<Format> {
    let format = path.extension().and_then(|ending| Format::from_str(ending.to_str()?, true).ok());
    format.ok_or_else(|| {
        output::invalid(format!("{} must end in .html, .md, .json or .txt", path.display()))
    })
}

fn render(diff: &Diff, format: Format, view: &View) -> Result<String> {
    Ok(match format {
        Format::Table => diff.terminal(view),
        Format::Json => format!("{:#}\n", diff.json()?),
        Format::Markdown => diff.markdown(view.top),
        Format::Html => diff.html()?,
    })
}
