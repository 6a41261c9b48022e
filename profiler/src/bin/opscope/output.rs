//! Results go to standard output or a file; notes, errors and progress to standard error.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use clap::builder::styling::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use opscope::{Error, ErrorKind, Note, Result};
use opscope_reports::printable;

/// A reader that has gone away, as `head` does, is no error.
pub fn print(content: impl AsRef<[u8]>) -> Result<()> {
    let mut output = io::stdout().lock();
    match output.write_all(content.as_ref()).and_then(|()| output.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(invalid(format!("cannot print: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value).map_err(invalid)? + "\n")
}

/// Writes to `path`, or else to standard output.
pub fn deliver(content: &[u8], path: Option<&Path>) -> Result<()> {
    match path {
        Some(path) => write_file(path, |file| file.write_all(content).map_err(invalid)),
        None => print(content),
    }
}

/// Replaces a file all at once, so that a failure leaves the old one.
pub fn write_file(path: &Path, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let attempt = || {
        // A device or a pipe cannot be replaced.
        if path.metadata().is_ok_and(|found| !found.is_file()) {
            return write(&mut File::create(path).map_err(invalid)?);
        }
        let folder =
            path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut draft = tempfile::Builder::new()
            .make_in(folder, |path| File::create_new(path))
            .map_err(invalid)?;
        write(draft.as_file_mut())?;
        draft.persist(path).map(drop).map_err(invalid)
    };
    attempt().map_err(|cause| invalid(format!("cannot write {}: {cause}", path.display())))
}

pub fn invalid(message: impl Display) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

pub fn error(message: &str) {
    tell("error", AnsiColor::Red, message);
}

/// Shows this very command with the flags that it lacks, unless a program reads the answer.
pub fn suggest_dimensions(names: &[String]) {
    let mut words: Vec<_> =
        std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    if names.is_empty() || words.iter().any(|word| word == "--json") {
        return;
    }
    words[0] = "opscope".into();
    let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
    words.splice(end..end, names.iter().flat_map(|name| ["--dim".into(), format!("{name}=N")]));
    if let Some(command) = opscope::command_line(words.iter().map(String::as_str)) {
        let _ = writeln!(io::stderr(), "Run it with a size for each N:\n  {}", printable(&command));
    }
}

pub fn notes(notes: &[Note]) {
    notes.iter().for_each(|note| tell("note", AnsiColor::Yellow, &note.to_string()));
}

/// Names in a model can be of any length, and can hold anything.
fn tell(label: &str, color: AnsiColor, message: &str) {
    const LONGEST_LINE: usize = 500;
    let clipped = |line: &str| match line.char_indices().nth(LONGEST_LINE) {
        Some((end, _)) => printable(&line[..end]) + "...",
        None => printable(line),
    };
    let lines: Vec<_> = message.lines().map(clipped).collect();
    let style = Style::new().bold().fg_color(Some(color.into()));
    let _ = writeln!(anstream::stderr(), "{style}{label}:{style:#} {}", lines.join("\n"));
}

/// Shows the share of the work that is done, on a terminal only, until it is dropped.
pub fn progress(doing: &'static str) -> impl FnMut(f64) {
    let mut show = named_progress();
    show(0.0, doing);
    move |share| show(share, doing)
}

/// Like [`progress`], for work whose parts have names.
pub fn named_progress() -> impl FnMut(f64, &str) {
    const STEPS: u64 = 100;
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(STEPS).with_style(style).with_finish(ProgressFinish::AndClear);
    // The Python package reads these lines, and draws the progress where its user is.
    let as_lines = std::env::var_os("OPSCOPE_PROGRESS_LINES").is_some();
    let mut shown = String::new();
    move |share, doing| {
        let position = ((share * STEPS as f64) as u64).min(STEPS);
        if as_lines && (position, doing) != (bar.position(), &shown) {
            let line = format!("progress: {position} {}\n", printable(doing));
            let _ = io::stderr().write_all(line.as_bytes());
        }
        if shown != doing {
            doing.clone_into(&mut shown);
            bar.set_message(printable(doing));
        }
        bar.set_position(position);
    }
}
