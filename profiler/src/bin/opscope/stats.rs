use std::io::IsTerminal;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use opscope::{Model, Result, Stats};
use opscope_reports::View;

use crate::destination::{self, Kind};
use crate::flags::{self, Limits, Selection};
use crate::output;

/// Count ops, parameters and arithmetic, without running anything
#[derive(Args)]
#[command(after_help = "Examples:
  opscope stats model.tflite
  opscope stats saved_model/ --target tflite
  opscope stats before.mlir after.mlir --output ops.png")]
pub struct Arguments {
    #[arg(required = true, value_name = "MODEL", help = flags::MODEL_HELP)]
    models: Vec<PathBuf>,
    /// Read MLIR text as separate modules between `// -----` lines
    #[arg(long, conflicts_with = "module")]
    split_input_file: bool,
    /// Show modules, functions and terminators too
    #[arg(long)]
    structural: bool,
    /// Show a histogram for each function
    #[arg(long)]
    by_function: bool,
    /// Split a TensorFlow graph into the regions that a compiler could take whole
    #[arg(long)]
    clusters: bool,
    /// The most rows of a table [default: every op type]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// [default: by the ending of --output, or else table]
    #[arg(long)]
    format: Option<Format>,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Write to this file, not to standard output
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    placing: flags::Placing,
    #[command(flatten)]
    limits: Limits,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Table,
    Json,
    Csv,
    Parquet,
    Png,
}

pub fn main(arguments: Arguments) -> Result<()> {
    let ending = arguments
        .output
        .as_ref()
        .and_then(|path| Format::from_str(path.extension()?.to_str()?, true).ok());
    let format = arguments
        .json
        .then_some(Format::Json)
        .or(arguments.format)
        .or(ending)
        .unwrap_or(Format::Table);
    if matches!(format, Format::Parquet | Format::Png)
        && arguments.output.is_none()
        && std::io::stdout().is_terminal()
    {
        return Err(output::invalid("this format is not text; add --output FILE"));
    }
    let mut settings = arguments.selection.settings();
    arguments.limits.add_to(&mut settings);
    settings.target = arguments.placing.open()?;
    settings.reading.split_input_file = arguments.split_input_file;
    settings.reading.skip_checksums = true;
    let read = arguments.models.iter().map(AsRef::as_ref);
    arguments
        .output
        .as_ref()
        .map(|path| destination::check(path, Kind::Report, read))
        .transpose()?;
    let count = |path| {
        let model = Model::open_with(path, &settings.reading)?;
        let clusters = arguments.clusters.then(|| model.clusters(&settings)).transpose()?;
        let mut stats = model.stats(&settings)?;
        stats.clusters = clusters;
        Ok(stats)
    };
    let all = arguments.models.iter().map(count).collect::<Result<Vec<_>>>()?;

    let screen = if arguments.output.is_some() { View::default() } else { flags::terminal() };
    let view = View {
        top: arguments.top,
        structural: arguments.structural,
        by_function: arguments.by_function,
        ..screen
    };
    let content = match (format, &all[..]) {
        (Format::Table, _) => Stats::terminal(&all, &view).into_bytes(),
        (Format::Json, [only]) => format!("{:#}\n", only.json()).into_bytes(),
        (Format::Json, _) => {
            let models: Vec<_> = all.iter().map(Stats::json).collect();
            format!("{:#}\n", serde_json::json!({ "models": models })).into_bytes()
        }
        (Format::Csv, _) => Stats::csv(&all)?,
        (Format::Parquet, _) => Stats::parquet(&all)?,
        (Format::Png, _) => Stats::png(&all, &view)?,
    };
    output::deliver(&content, arguments.output.as_deref())
}
