use std::path::PathBuf;

use clap::Args;
use opscope::{Result, Runtime};
use opscope_reports::{History, Standing, Stored};

use crate::flags::{self, one_of};
use crate::output;

/// Keep results over commits; plot each metric and mark where it changes
#[derive(Args)]
#[command(after_help = "Examples:
  opscope diff history batch
  opscope history history --add batch --label \"$(git rev-parse --short HEAD)\"")]
pub struct Arguments {
    /// The history folder
    history: PathBuf,
    /// First add this batch folder or run folder
    #[arg(long, value_name = "DIR", requires = "label")]
    add: Option<PathBuf>,
    /// What the plots call it, such as a commit
    #[arg(long, value_name = "TEXT", requires = "add")]
    label: Option<String>,
    /// For `opscope diff`: accepted makes it forget earlier results, and rejected makes it skip this one
    #[arg(long, value_name = "WORD", value_parser = one_of!(Standing), default_value_t, requires = "add")]
    standing: Standing,
    /// Add it only if it was measured in this runtime, so that later results can be gated on that
    #[arg(long, value_name = "NAME", value_parser = one_of!(Runtime), requires = "add")]
    runtime: Option<Runtime>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn main(arguments: Arguments) -> Result<()> {
    if let Some((path, label)) = arguments.add.zip(arguments.label) {
        let subjects = match Stored::open(&path)? {
            Some(Stored::Run(subject)) => vec![subject],
            Some(Stored::Suite(subjects)) => subjects,
            _ => Vec::new(),
        };
        if !subjects
            .iter()
            .flat_map(|subject| &subject.digests)
            .any(|digest| digest.measured.is_some())
        {
            return Err(output::invalid(format!(
                "{} is no run folder or batch folder with measurements",
                path.display()
            )));
        }
        if let Some(pending) = subjects.iter().find(|subject| subject.is_pending()) {
            return Err(output::invalid(format!(
                "{} is unfinished: the job {} is pending; run the batch again, or merge all its shards",
                path.display(),
                pending.name
            )));
        }
        if let Some(runtime) = arguments.runtime {
            subjects.iter().try_for_each(|subject| opscope::require_runtime(subject, runtime))?;
        }
        History::add(&arguments.history, &subjects, &label, arguments.standing)?;
    }
    let history = History::open(&arguments.history)?;
    history.draw()?;
    match arguments.json {
        true => output::print_json(&history.json()),
        false => output::print(history.terminal(&flags::terminal())),
    }
}
