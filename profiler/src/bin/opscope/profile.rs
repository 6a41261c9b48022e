use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use opscope::{Baseline, Model, Result, Run};
use opscope_reports::Paths;

use crate::flags::{self, Deployment, Execution, Length, Presentation, one_of};
use crate::{batch, output, report};

/// Measure every op, and what each fusion saves; write a run folder with a report
#[derive(Args)]
#[command(after_help = "Examples:
  opscope profile zoo:resnet50 --open
  opscope profile model.onnx --runtime onnxruntime
  opscope profile model.mlir --freeze 'params*' --by source --out runs/today")]
pub struct Arguments {
    #[arg(help = flags::MODEL_HELP)]
    model: PathBuf,
    /// The run folder [default: a new one in opscope-runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Without --runtime: the runtime to estimate what is already fused for [default: by the model's dialect]
    #[arg(long, value_name = "RUNTIME", value_parser = one_of!(Baseline), conflicts_with_all = ["runtime", "trace"])]
    baseline: Option<Baseline>,
    /// Profile at each size of a dimension, or on each number of threads, and plot the curves:
    /// batch=1,8,64 or threads=1,2,4
    #[arg(long, value_name = "NAME=N,N", value_parser = sweep, conflicts_with_all = ["trace", "by"])]
    sweep: Option<(String, Vec<usize>)>,
    /// The job of a batch that this run is for
    #[arg(long, hide = true)]
    job: Option<String>,
    #[command(flatten)]
    execution: Execution,
    #[command(flatten)]
    narrowing: flags::Narrowing,
    #[command(flatten)]
    deployment: Deployment,
    /// Take the runtime's times from a profile that it wrote, perhaps on another machine
    #[arg(long, value_name = "FILE", conflicts_with = "runtime")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    placing: flags::Placing,
    #[command(flatten)]
    length: Length,
    #[command(flatten)]
    presentation: Presentation,
}

pub fn main(arguments: Arguments) -> Result<ExitCode> {
    let mut settings = arguments.execution.settings();
    (settings.baseline, settings.trace) = (arguments.baseline, arguments.trace);
    arguments.narrowing.add_to(&mut settings);
    arguments.deployment.add_to(&mut settings)?;
    settings.target = arguments.placing.open()?;
    let folder = arguments.out.unwrap_or_else(|| new_folder(&arguments.model));
    if let Some((name, values)) = &arguments.sweep {
        let (model, budget) =
            (Model::open_with(&arguments.model, &settings.reading)?, arguments.length.budget());
        let index = model.sweep(
            &settings,
            budget,
            (name, values),
            &folder,
            &mut output::progress("Measuring"),
        )?;
        let how = &arguments.presentation;
        batch::present(&index, how.json, how.top)?;
        report::open_if(how.open, &index.page);
        return Ok(batch::status(&index.jobs));
    }
    Run::check_destination(&folder)?;
    let model = Model::open_with(&arguments.model, &settings.reading)?;
    let mut run =
        model.profile(&settings, arguments.length.budget(), &mut output::progress("Measuring"))?;
    let paths = Paths::here();
    let words = std::env::args_os().skip(1).map(|word| paths.argument(&word.to_string_lossy()));
    run.summary.command = ["opscope".to_owned()].into_iter().chain(words).collect();
    run.summary.job = arguments.job;
    let page = run.save(&folder)?;
    report::present(&run, &page, &arguments.presentation).map(|()| ExitCode::SUCCESS)
}

fn sweep(text: &str) -> std::result::Result<(String, Vec<usize>), &'static str> {
    const FORM: &str = "write it as NAME=1,8,64, with two or more different sizes from 1 up";
    let (name, values) = text.rsplit_once('=').ok_or(FORM)?;
    let values = values.split(',').map(|value| value.trim().parse().ok().filter(|&size| size > 0));
    let values: BTreeSet<usize> = values.collect::<Option<_>>().ok_or(FORM)?;
    (values.len() > 1).then(|| (name.to_owned(), values.into_iter().collect())).ok_or(FORM)
}

/// Named after the model and the time in UTC.
fn new_folder(model: &Path) -> PathBuf {
    let stem = model.file_stem().unwrap_or_default().to_string_lossy();
    let name =
        stem.trim_start_matches("zoo:").replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
    let base = format!("opscope-runs/{name}-{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"));
    let mut candidates = (2..).map(|number| PathBuf::from(format!("{base}-{number}")));
    let first = PathBuf::from(&base);
    if first.exists() { candidates.find(|path| !path.exists()).unwrap_or(first) } else { first }
}
