//! The user's own runtime, run in their Python or read from a trace.

use std::path::Path;

use opscope_ir::Tensor;
use opscope_reports::Runtime;

use crate::measure::{TimedStep, Variant};
use crate::workload::Workload;
use crate::{Error, ErrorKind, Model, Result, Settings};

pub(crate) enum Deployed {}

pub(crate) struct Trace {
    pub runtime: Runtime,
    pub runs_ms: Vec<f64>,
    pub steps: Vec<TimedStep>,
    pub warnings: Vec<String>,
}

impl Deployed {
    pub fn start(
        runtime: Runtime,
        _: &Model,
        workload: &Workload,
        _: &Settings,
    ) -> Result<Deployed> {
        let _ = &workload.values;
        Err(Error::new(ErrorKind::Unsupported, format!("there is no driver for {runtime} yet")))
    }

    pub fn version(&self) -> &str {
        match *self {}
    }

    pub fn take_warnings(&mut self) -> Vec<String> {
        match *self {}
    }
}

impl Variant for Deployed {
    fn name(&self) -> &'static str {
        match *self {}
    }

    fn run(&mut self) -> Result<f64> {
        match *self {}
    }

    fn run_instrumented(&mut self) -> Result<Option<f64>> {
        match *self {}
    }

    fn results(&mut self) -> Result<Vec<Tensor>> {
        match *self {}
    }

    fn steps(&mut self) -> Result<Vec<TimedStep>> {
        match *self {}
    }
}

pub(crate) fn read_trace(_: &Path, _: &Model, _: &Workload) -> Result<Trace> {
    Err(Error::new(ErrorKind::Unsupported, "traces are not read yet"))
}
