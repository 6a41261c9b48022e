use std::io::BufWriter;
use std::path::PathBuf;

use clap::{Args, value_parser};
use opscope::{Model, Result};
use opscope_reports::printable;
use serde_json::json;

use crate::destination::{self, Kind};
use crate::flags::{self, Execution, Plan};
use crate::output;

/// Run a model, and show or save its results
#[derive(Args)]
#[command(after_help = "Example:\n  opscope run model.pb --inputs batch.npz --outputs results.npz")]
pub struct Arguments {
    #[arg(help = flags::MODEL_HELP)]
    model: PathBuf,
    /// Save the results of the last step here, as out0, out1, ...
    #[arg(long, value_name = "FILE.npz")]
    outputs: Option<PathBuf>,
    /// Save them even if they depend on weights that the file leaves out, or on a skipped op
    #[arg(long)]
    allow_synthetic: bool,
    /// Run this many times, keeping variables
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u64).range(1..))]
    steps: u64,
    #[arg(long, value_enum, default_value_t)]
    plan: Plan,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    execution: Execution,
    #[command(flatten)]
    narrowing: flags::Narrowing,
}

pub fn main(arguments: Arguments) -> Result<()> {
    let mut settings = arguments.execution.settings();
    arguments.narrowing.add_to(&mut settings);
    settings.allow_synthetic = arguments.allow_synthetic;
    let read = settings.inputs.iter().chain([&arguments.model]).map(AsRef::as_ref);
    arguments
        .outputs
        .as_ref()
        .map(|path| destination::check(path, Kind::Results, read))
        .transpose()?;
    let mut prints = Vec::new();
    let mut print = |text: &str| match arguments.json {
        true => prints.push(text.to_owned()),
        // A failure to print shows when the results are printed.
        false => text.lines().for_each(|line| _ = output::print(printable(line) + "\n")),
    };
    let outcome = Model::open_with(&arguments.model, &settings.reading)?.run(
        &settings,
        arguments.plan.into(),
        arguments.steps,
        &mut print,
    )?;
    if let Some(path) = &arguments.outputs {
        output::write_file(path, |file| outcome.write_npz(BufWriter::new(file)))?;
    }
    if arguments.json {
        let outputs: Vec<_> = outcome
            .previews()
            .zip(outcome.labels())
            .map(
                |((name, shape, _), label)| json!({ "name": name, "label": label, "shape": shape }),
            )
            .collect();
        return output::print_json(
            &json!({ "outputs": outputs, "printed": prints, "notes": outcome.notes }),
        );
    }
    output::notes(&outcome.notes);
    let lines = outcome.previews().zip(outcome.labels()).map(|((name, shape, elements), label)| {
        let label = label.map(|label| format!(" ({})", printable(label))).unwrap_or_default();
        format!("{name}{label}: {shape} {}\n", printable(&elements))
    });
    output::print(lines.collect::<String>())
}
