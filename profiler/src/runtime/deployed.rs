//! A model in the user's runtime, as one of the variants that are measured.

use std::path::Path;
use std::sync::Arc;

use opscope_ir::{DType, Tensor};
use opscope_reports::Runtime;
use opscope_runtime::Environment;
use serde_json::json;

use super::process::{Answer, Driver};
use super::tie::{self, SourceOps};
use super::{Recipe, job};
use crate::measure::{TimedStep, Variant};
use crate::workload::Workload;
use crate::{Error, Model, Result, Settings};

/// The part of the driver's folder that a quantizer writes to.
const CONVERTED: &str = "converted";

pub(crate) struct Deployed {
    runtime: Runtime,
    driver: Driver,
    version: String,
    source: SourceOps,
    result_types: Vec<DType>,
    memory_limit: usize,
    requests: usize,
    /// The plain runs so far. Each kind of run takes the requests in turn.
    runs: usize,
    /// The instrumented runs so far; `None` once its profiler has turned out not to work.
    profiled: Option<usize>,
    warnings: Vec<String>,
}

impl Deployed {
    /// Starts the user's Python, and has the runtime load the model.
    pub fn start(
        runtime: Runtime,
        model: &Model,
        workload: &Workload,
        settings: &Settings,
    ) -> Result<Deployed> {
        Deployed::load(runtime, model, workload, settings, None)
    }

    /// The same, after the runtime's quantizer has converted the model.
    pub fn converted(
        runtime: Runtime,
        model: &Model,
        workload: &Workload,
        settings: &Settings,
        recipe: &Recipe,
    ) -> Result<Deployed> {
        Deployed::load(runtime, model, workload, settings, Some(recipe))
    }

    fn load(
        runtime: Runtime,
        model: &Model,
        workload: &Workload,
        settings: &Settings,
        recipe: Option<&Recipe>,
    ) -> Result<Deployed> {
        job::check(runtime, model, settings)?;
        let mut driver = Driver::start(runtime, settings)?;
        let requests = job::write(driver.folder(), runtime, model, workload, settings)?;
        if let Some(recipe) = recipe {
            driver.ask(json!([
                "convert",
                recipe.script,
                Path::new(CONVERTED).join(&recipe.model_file)
            ]))?;
        }
        let Answer::Loaded(version) = driver.ask(json!(["load"]))? else {
            return Err(out_of_turn());
        };
        // The runtime has the values now, and the folder may be in memory.
        let _ = std::fs::remove_file(driver.folder().join("inputs.npz"));
        let graph = &workload.graph;
        Ok(Deployed {
            runtime,
            driver,
            version,
            source: SourceOps::new(&model.module, graph),
            result_types: graph.results.iter().map(|&result| graph.ty(result).dtype).collect(),
            memory_limit: settings.memory_limit(),
            requests,
            runs: 0,
            profiled: Some(0),
            warnings: Vec::new(),
        })
    }

    /// The names and contents of what the quantizer wrote.
    pub fn converted_files(&self) -> Result<Vec<(String, Vec<u8>)>> {
        let folder = self.driver.folder().join(CONVERTED);
        let read = |entry: std::io::Result<std::fs::DirEntry>| {
            let entry = entry?;
            Ok((entry.file_name().to_string_lossy().into_owned(), std::fs::read(entry.path())?))
        };
        let files: std::io::Result<_> =
            std::fs::read_dir(&folder).and_then(|entries| entries.map(read).collect());
        files.map_err(|cause| Error::invalid(cause).in_file(folder.display()))
    }

    pub fn version(&self) -> &str {
        &self.version
    }

    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }
}

impl Variant for Deployed {
    fn name(&self) -> &'static str {
        "runtime"
    }

    fn run(&mut self) -> Result<f64> {
        self.runs += 1;
        match self.driver.ask(json!(["run", (self.runs - 1) % self.requests]))? {
            Answer::Ran(milliseconds) => Ok(milliseconds),
            _ => Err(out_of_turn()),
        }
    }

    fn run_instrumented(&mut self) -> Result<Option<f64>> {
        let Some(profiled) = self.profiled else { return Ok(None) };
        match self.driver.ask(json!(["profile", profiled % self.requests]))? {
            Answer::Ran(milliseconds) => {
                self.profiled = Some(profiled + 1);
                Ok(Some(milliseconds))
            }
            Answer::NoProfiler(reason) if profiled == 0 => {
                let product = self.runtime.product();
                self.warnings
                    .push(format!("Of {product}, only the latency is measured: {reason}."));
                self.profiled = None;
                Ok(None)
            }
            Answer::NoProfiler(reason) => Err(Error::invalid(reason)),
            _ => Err(out_of_turn()),
        }
    }

    fn rewind(&mut self) {
        self.runs = 0;
    }

    fn results(&mut self) -> Result<Vec<Tensor>> {
        self.driver.ask(json!(["results"]))?;
        let environment = Environment::new(1, self.memory_limit, Arc::default());
        job::results(self.driver.folder(), &self.result_types, &environment)
    }

    fn steps(&mut self) -> Result<Vec<TimedStep>> {
        let Some(runs @ 1..) = self.profiled else { return Ok(Vec::new()) };
        self.driver.ask(json!(["finish"]))?;
        tie::recording(self.runtime, self.driver.folder(), runs, &self.source)
            .map_err(|error| error.in_file(format_args!("{}'s profile", self.runtime.product())))
    }
}

fn out_of_turn() -> Error {
    Error::invalid("the runtime's driver gave an answer to another question")
}
