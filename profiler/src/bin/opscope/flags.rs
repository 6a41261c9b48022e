//! The flags that several commands share.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum, value_parser};
use opscope::{Budget, PlanKind, Precision, Runtime, Settings};
use opscope_reports::{GroupBy, View};

use crate::stop;

pub const MODEL_HELP: &str =
    "A model file (also gzipped), a SavedModel folder, - for standard input, or zoo:NAME";

/// Accepts the words of one of the enumerations of `opscope_reports`.
macro_rules! one_of {
    ($words:ty) => {
        clap::builder::TypedValueParser::try_map(
            clap::builder::PossibleValuesParser::new(
                <$words>::ALL.iter().map(|value| value.word()),
            ),
            |word| word.parse::<$words>(),
        )
    };
}
pub(crate) use one_of;

#[derive(Args)]
#[command(next_help_heading = "What to run")]
pub struct Selection {
    /// Which module of a file that holds several, from 1 [default: the last whole one]
    #[arg(long, value_name = "N")]
    module: Option<NonZeroUsize>,
    /// The function or signature
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,
    /// A node to compute, in place of the model's results (repeatable)
    #[arg(long, value_name = "NODE")]
    fetch: Vec<String>,
    /// The shape of an input, such as arg0=1x224x224x3 or arg0=1,side,side,3 (repeatable)
    #[arg(long, value_name = "NAME=SHAPE", value_parser = shape)]
    shape: Vec<(String, Vec<String>)>,
    /// The size of a named dimension, such as batch=8 (repeatable)
    #[arg(long, value_name = "NAME=N", value_parser = dimension)]
    dim: Vec<(String, usize)>,
}

impl Selection {
    pub fn settings(&self) -> Settings {
        let mut settings = Settings::default();
        settings.reading.module = self.module.map(usize::from);
        settings.entry.clone_from(&self.entry);
        settings.fetches.clone_from(&self.fetch);
        for (name, sizes) in without_conflicts(&self.shape, "--shape") {
            match sizes.iter().map(|size| size.parse()).collect() {
                Ok(numbers) => _ = settings.shapes.insert(name, numbers),
                Err(_) => _ = settings.named_shapes.insert(name, sizes),
            }
        }
        settings.dims = without_conflicts(&self.dim, "--dim");
        settings
    }
}

#[derive(Args)]
pub struct Execution {
    #[command(flatten)]
    selection: Selection,
    /// Input values: .npz, safetensors, TFRecord, NAME=FILE.npy or NAME=0.6,0.7 (repeatable). The rest are synthetic
    #[arg(long, value_name = "FILE")]
    inputs: Vec<PathBuf>,
    /// Treat the arguments that match as constants (repeatable)
    #[arg(long, value_name = "GLOB")]
    freeze: Vec<String>,
    /// Treat all arguments but those that match as constants (repeatable)
    #[arg(long, value_name = "GLOB")]
    freeze_except: Vec<String>,
    /// Put synthetic results in the place of unsupported ops
    #[arg(long)]
    skip_unsupported: bool,
    /// Seeds synthetic inputs and random ops
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// [default: one for each processor]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024), help_heading = "Limits")]
    threads: Option<u16>,
    #[command(flatten)]
    limits: Limits,
}

#[derive(Args)]
pub struct Limits {
    /// Stop after this long, with status 2
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = "Limits")]
    timeout: Option<Duration>,
    /// Stop with status 2 rather than use more, such as 8GiB [default: what is available]
    #[arg(long, value_name = "SIZE", help_heading = "Limits")]
    max_memory: Option<ByteSize>,
}

impl Limits {
    /// Also starts to watch the clock and the process's memory.
    pub fn add_to(&self, settings: &mut Settings) {
        settings.max_memory = self.max_memory.map(|size| size.as_u64());
        settings.stop = stop::watch(self.timeout);
        stop::watch_memory(settings.memory_limit() as u64);
    }
}

impl Execution {
    /// Also starts to watch the limits.
    pub fn settings(self) -> Settings {
        let mut settings = self.selection.settings();
        settings.inputs = self.inputs;
        settings.freeze = self.freeze;
        settings.freeze_except = self.freeze_except;
        settings.skip_unsupported = self.skip_unsupported;
        settings.seed = self.seed;
        settings.threads = self.threads.map(usize::from);
        self.limits.add_to(&mut settings);
        settings
    }
}

#[derive(Args)]
#[command(next_help_heading = "Your runtime")]
pub struct Deployment {
    /// Measure the model in this runtime, as your Python has it
    #[arg(long, value_name = "NAME", value_parser = one_of!(Runtime))]
    pub runtime: Option<Runtime>,
    /// The Python that has the runtime [default: the one that opscope is installed in, or else the active one]
    #[arg(long, value_name = "PATH")]
    pub python: Option<PathBuf>,
}

impl Deployment {
    pub fn add_to(self, settings: &mut Settings) -> opscope::Result<()> {
        if self.python.is_some() && self.runtime.is_none() {
            return Err(crate::output::invalid(
                "--python needs --runtime, to say what to run in it",
            ));
        }
        (settings.runtime, settings.python) = (self.runtime, self.python);
        Ok(())
    }
}

#[derive(Args)]
#[command(next_help_heading = "Precision")]
pub struct Narrowing {
    /// Run a float model at a narrower precision. A profile takes a list, or all
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = precisions())]
    precision: Vec<Vec<Precision>>,
    /// Keep in float the layers that would take the error past this share of the results' size
    #[arg(long, value_name = "E", requires = "precision", value_parser = share)]
    max_error: Option<f64>,
}

impl Narrowing {
    pub fn add_to(self, settings: &mut Settings) {
        (settings.precisions, settings.max_error) = (self.precision.concat(), self.max_error);
    }
}

fn precisions() -> impl TypedValueParser<Value = Vec<Precision>> {
    let words = Precision::ALL.iter().map(|precision| precision.word()).chain(["all"]);
    PossibleValuesParser::new(words)
        .map(|word| word.parse().map_or(Precision::ALL.to_vec(), |one| vec![one]))
}

fn share(text: &str) -> Result<f64, &'static str> {
    let share = text.parse().ok().filter(|share: &f64| share.is_finite() && *share > 0.0);
    share.ok_or("give a positive number, such as 0.01 for 1%")
}

#[derive(Args)]
#[command(next_help_heading = "Your target")]
pub struct Placing {
    /// Place each op on a target or on the host: tflite, xnnpack, xla, edgetpu, litert-gpu, or a file of your own
    #[arg(long, value_name = "NAME|FILE.toml")]
    pub target: Option<PathBuf>,
}

impl Placing {
    pub fn open(&self) -> opscope::Result<Option<opscope::Target>> {
        self.target.as_ref().map(opscope::Target::open).transpose()
    }
}

#[derive(Args)]
#[command(next_help_heading = "How long to measure")]
#[group(multiple = false)]
pub struct Length {
    /// Measure for about this long [default: 3]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    seconds: Option<Duration>,
    /// Take this many timed runs
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    runs: Option<u32>,
    /// Take one timed run, without a warm-up
    #[arg(long)]
    quick: bool,
}

impl Length {
    pub fn budget(&self) -> Budget {
        self.stated().unwrap_or_default()
    }

    pub fn stated(&self) -> Option<Budget> {
        let stated = self.seconds.map(Budget::Time).or(self.runs.map(Budget::Runs));
        stated.or(self.quick.then_some(Budget::Quick))
    }
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct Presentation {
    /// Group the time by this
    #[arg(long, value_name = "WHAT", value_parser = one_of!(GroupBy))]
    pub by: Option<GroupBy>,
    /// The most rows of a table [default: what fits a screen]
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
    /// Open the report in a browser
    #[arg(long)]
    pub open: bool,
}

/// The width and colours that standard output can take.
pub fn terminal() -> View {
    let stated = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    let measured =
        terminal_size::terminal_size_of(std::io::stdout()).map(|(width, _)| usize::from(width.0));
    let view = View::default();
    View {
        width: stated.or(measured).unwrap_or(view.width),
        color: anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never,
        ..view
    }
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Plan {
    /// Each source op by itself, as a framework runs it
    AsWritten,
    /// With every fusion that opscope finds
    #[default]
    Fused,
}

impl From<Plan> for PlanKind {
    fn from(plan: Plan) -> PlanKind {
        match plan {
            Plan::AsWritten => PlanKind::AsWritten,
            Plan::Fused => PlanKind::Fused,
        }
    }
}

/// Two values for one name are bad usage, and end the program as any other does.
fn without_conflicts<T: Clone + PartialEq>(
    pairs: &[(String, T)],
    flag: &str,
) -> BTreeMap<String, T> {
    let all: BTreeMap<_, _> = pairs.iter().cloned().collect();
    if let Some((name, _)) = pairs.iter().find(|(name, value)| all[name] != *value) {
        let message = format!("{flag} gives {name:?} two different values\n");
        clap::Error::raw(clap::error::ErrorKind::ArgumentConflict, message).exit();
    }
    all
}

/// A name may hold an `x`, so names need commas between the sizes.
fn shape(text: &str) -> Result<(String, Vec<String>), String> {
    let form =
        || "write it as NAME=1x224x224x3, NAME=1,side,side,3, or NAME= for a scalar".to_owned();
    let (name, sizes) = text.rsplit_once('=').ok_or_else(form)?;
    let split = |separators: &[char]| -> Vec<_> {
        sizes.split_terminator(separators).map(|size| size.trim().to_owned()).collect()
    };
    let is_number = |size: &String| size.parse::<usize>().is_ok();
    let is_size = |size: &String| is_number(size) || size.contains(char::is_alphabetic);
    match (split(&['x', ',']), split(&[','])) {
        (numbers, _) if numbers.iter().all(is_number) && !sizes.ends_with('x') => {
            Ok((name.into(), numbers))
        }
        (_, named) if sizes.contains(',') && named.iter().all(is_size) => Ok((name.into(), named)),
        _ => Err(form()),
    }
}

fn dimension(text: &str) -> Result<(String, usize), String> {
    let parsed = text.rsplit_once('=').and_then(|(name, n)| Some((name.into(), n.parse().ok()?)));
    parsed.ok_or_else(|| "write it as NAME=8, with a whole number".into())
}

pub fn seconds(text: &str) -> Result<Duration, String> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| "give a positive number of seconds".into())
}
