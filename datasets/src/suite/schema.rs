//! The keys of a suite file. They are named after the flags of `opscope profile`.

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroU32};
use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SuiteFile {
    #[serde(default)]
    pub defaults: Options,
    #[serde(default)]
    pub model: Vec<Options>,
}

/// The table of one model, or `[defaults]`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Options {
    pub(super) name: Option<String>,
    pub(super) path: Option<String>,
    pub(super) inputs: Option<Vec<String>>,
    pub(super) shape: Option<BTreeMap<String, String>>,
    pub(super) dim: Option<BTreeMap<String, u64>>,
    pub(super) sweep: Option<BTreeMap<String, Vec<u64>>>,
    pub(super) threads: Option<Threads>,
    pub module: Option<NonZeroU32>,
    pub entry: Option<String>,
    pub fetch: Option<Vec<String>>,
    pub freeze: Option<Vec<String>>,
    pub freeze_except: Option<Vec<String>>,
    pub skip_unsupported: Option<bool>,
    pub seed: Option<u64>,
    pub(super) target: Option<String>,
    pub runtime: Option<String>,
    pub seconds: Option<Seconds>,
    pub runs: Option<NonZeroU32>,
    pub repeat: Option<NonZeroU16>,
    pub timeout: Option<Seconds>,
    pub max_memory: Option<Size>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a number of threads from 1 up, or a list of them")]
pub(super) enum Threads {
    One(NonZeroU16),
    Several(Vec<NonZeroU16>),
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub struct Seconds(pub Duration);

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Size(pub u64);

impl TryFrom<f64> for Seconds {
    type Error = &'static str;

    fn try_from(seconds: f64) -> Result<Seconds, Self::Error> {
        let time = Duration::try_from_secs_f64(seconds).ok().filter(|time| !time.is_zero());
        time.map(Seconds).ok_or("expected a positive number of seconds")
    }
}

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Size, String> {
        text.parse().map(|size: ByteSize| Size(size.as_u64()))
    }
}

impl Options {
    /// Takes from `defaults` each key that is missing here.
    pub(super) fn or(self, defaults: &Options) -> Options {
        let defaults = defaults.clone();
        let has_length = self.seconds.is_some() || self.runs.is_some();
        let (seconds, runs) =
            if has_length { (self.seconds, self.runs) } else { (defaults.seconds, defaults.runs) };
        Options {
            name: self.name,
            path: self.path,
            inputs: self.inputs.or(defaults.inputs),
            shape: self.shape.or(defaults.shape),
            dim: self.dim.or(defaults.dim),
            sweep: self.sweep.or(defaults.sweep),
            threads: self.threads.or(defaults.threads),
            module: self.module.or(defaults.module),
            entry: self.entry.or(defaults.entry),
            fetch: self.fetch.or(defaults.fetch),
            freeze: self.freeze.or(defaults.freeze),
            freeze_except: self.freeze_except.or(defaults.freeze_except),
            skip_unsupported: self.skip_unsupported.or(defaults.skip_unsupported),
            seed: self.seed.or(defaults.seed),
            target: self.target.or(defaults.target),
            runtime: self.runtime.or(defaults.runtime),
            seconds,
            runs,
            repeat: self.repeat.or(defaults.repeat),
            timeout: self.timeout.or(defaults.timeout),
            max_memory: self.max_memory.or(defaults.max_memory),
        }
    }
}
