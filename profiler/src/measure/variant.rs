//! One way to run a model: a plan of ours, or the user's runtime.

use std::ops::DerefMut;

use opscope_ir::Tensor;
use opscope_runtime::OriginId;

use crate::Result;

pub(crate) trait Variant {
    /// What the stored tables call it.
    fn name(&self) -> &'static str;

    /// Runs once with no clock inside, and gives the milliseconds that it took.
    fn run(&mut self) -> Result<f64>;

    /// Runs once with a clock on every step, and gives the milliseconds of the whole run. `None` if
    /// its steps cannot be timed.
    fn run_instrumented(&mut self) -> Result<Option<f64>>;

    /// What instrumentation adds to a run, where that is known and has been taken off the steps.
    fn clock_ms(&self) -> Option<f64> {
        None
    }

    /// Makes the first request that of the next run.
    fn rewind(&mut self);

    /// The results of the last run.
    fn results(&mut self) -> Result<Vec<Tensor>>;

    /// What the instrumented runs measured. Nothing runs after this.
    fn steps(&mut self) -> Result<Vec<TimedStep>>;
}

/// A variant under another name, of which only whole runs are timed.
pub(crate) struct Whole<V>(pub &'static str, pub V);

impl<V: DerefMut<Target: Variant>> Variant for Whole<V> {
    fn name(&self) -> &'static str {
        self.0
    }

    fn run(&mut self) -> Result<f64> {
        self.1.run()
    }

    fn run_instrumented(&mut self) -> Result<Option<f64>> {
        Ok(None)
    }

    fn rewind(&mut self) {
        self.1.rewind();
    }

    fn results(&mut self) -> Result<Vec<Tensor>> {
        self.1.results()
    }

    fn steps(&mut self) -> Result<Vec<TimedStep>> {
        Ok(Vec::new())
    }
}

/// The finest unit that a variant can time. No step lies inside another.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct TimedStep {
    /// A runtime's own word for the kind of kernel, such as `FusedConv`. Empty for a plan of ours.
    pub kernel: String,
    /// The source ops that it stands for; none if it could not be tied to any.
    pub origins: Vec<OriginId>,
    /// The time of all its calls, in each instrumented run.
    pub times_ms: Vec<f64>,
}
