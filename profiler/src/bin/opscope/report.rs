use std::path::{Path, PathBuf};

use clap::Args;
use opscope::{Note, Result, Run};
use opscope_reports::{Export, View};

use crate::destination::{self, Kind};
use crate::flags::{self, Presentation, one_of};
use crate::output;

/// Draw the report and the exports again from a run folder
#[derive(Args)]
#[command(after_help = "Examples:
  opscope report runs/today --by scope
  opscope report runs/today --export folded | inferno-flamegraph > flame.svg")]
pub struct Arguments {
    /// A folder that `opscope profile` wrote
    run: PathBuf,
    /// Print this export, and leave the folder as it is
    #[arg(long, value_name = "FORMAT", value_parser = one_of!(Export), conflicts_with_all = ["json", "open"])]
    export: Option<Export>,
    /// Write the export to this file
    #[arg(long, value_name = "FILE", requires = "export")]
    output: Option<PathBuf>,
    #[command(flatten)]
    presentation: Presentation,
}

pub fn main(arguments: Arguments) -> Result<()> {
    let run = Run::open(&arguments.run)?;
    if let Some(format) = arguments.export {
        arguments.output.iter().try_for_each(|path| destination::check(path, Kind::Report, []))?;
        return output::deliver(&run.export(format)?, arguments.output.as_deref());
    }
    let folder =
        arguments.run.parent().filter(|_| arguments.run.is_file()).unwrap_or(&arguments.run);
    present(&run, &run.save(folder)?, &arguments.presentation)
}

pub fn present(run: &Run, page: &Path, how: &Presentation) -> Result<()> {
    if how.json {
        let mut object = run.json()?;
        object["report"] = page.to_string_lossy().into();
        output::print_json(&object)?;
    } else {
        output::print(
            run.terminal(&View { by: how.by, top: how.top, ..flags::terminal() }, page)?,
        )?;
    }
    open_if(how.open, page);
    Ok(())
}

pub fn open_if(is_wanted: bool, page: &Path) {
    if is_wanted && let Err(cause) = open::that_detached(page) {
        output::notes(&[Note::Warning {
            message: format!("No browser could be opened: {cause}."),
        }]);
    }
}
