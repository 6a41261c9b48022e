//! The command line: flags, progress and exit status. The work is the library's.

mod batch;
mod bench;
mod destination;
mod diff;
mod flags;
mod history;
mod lower;
mod output;
mod profile;
mod report;
mod run;
mod stats;
mod stop;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use opscope::{ErrorKind, Result};

/// A CPU profiler for ONNX, TensorFlow, JAX, TFRT and LiteRT models.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES, max_term_width = 100)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "\
Examples:
  opscope profile zoo:resnet50
  opscope stats saved_model/
  opscope profile model.mlir --freeze 'params*' --shape arg0=8x224x224x3

Exit status: 0 success; 1 a regression, or a failed check inside the model; 2 bad usage, bad input,
or a limit passed; 3 valid input that is not supported yet.";

#[derive(Subcommand)]
enum Command {
    Stats(stats::Arguments),
    Run(run::Arguments),
    Bench(bench::Arguments),
    Profile(profile::Arguments),
    Report(report::Arguments),
    Lower(lower::Arguments),
    Diff(diff::Arguments),
    Batch(batch::Arguments),
    History(history::Arguments),
    /// Print a script that completes commands and flags in a shell
    #[command(after_help = "Example:\n  source <(opscope completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let mut status = ExitCode::SUCCESS;
    let outcome = match Arguments::parse().command {
        Command::Stats(arguments) => stats::main(arguments),
        Command::Run(arguments) => run::main(arguments),
        Command::Bench(arguments) => bench::main(arguments),
        Command::Profile(arguments) => profile::main(arguments).map(|verdict| status = verdict),
        Command::Report(arguments) => report::main(arguments),
        Command::Lower(arguments) => lower::main(arguments),
        Command::Diff(arguments) => diff::main(arguments).map(|verdict| status = verdict),
        Command::Batch(arguments) => batch::main(arguments).map(|verdict| status = verdict),
        Command::History(arguments) => history::main(arguments),
        Command::Completions { shell } => completions(shell),
    };
    let Err(error) = outcome else { return status };
    let (status, message) = match error.kind() {
        ErrorKind::CheckFailed => (1, error.to_string()),
        ErrorKind::Unsupported => (3, error.to_string()),
        ErrorKind::Stopped => {
            let ((status, reason), words) = (stop::reason(), error.to_string());
            // A runtime that was stopped may have said why it took so long.
            (status, if words.contains('\n') { format!("{reason}\n{words}") } else { reason })
        }
        _ => (2, error.to_string()),
    };
    output::error(&message);
    output::suggest_dimensions(error.unbound_dimensions());
    ExitCode::from(status)
}

fn completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "opscope", &mut script);
    output::print(script)
}
