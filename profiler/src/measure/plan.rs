//! A plan of opscope's own, as a variant.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use cranelift_entity::SecondaryMap;
use opscope_ir::Tensor;
use opscope_reports::Sorted;
use opscope_reports::variant::{AS_WRITTEN, FUSED};
use opscope_runtime::{Change, OriginId, Plan, PlanKind};

use super::{TimedStep, Variant, milliseconds};
use crate::Result;
use crate::workload::Workload;

pub(crate) struct PlanVariant<'a> {
    pub plan: Plan,
    /// How often each step ran in the last instrumented run, and when it first began.
    pub calls: Vec<u64>,
    pub starts_ms: Vec<Option<f64>>,
    name: &'static str,
    /// Plans of one graph share their inputs and their arena.
    workload: &'a RefCell<Workload>,
    has_run: bool,
    /// What one reading of the clock adds to a step.
    reading_ms: f64,
    /// For each step, its time in each instrumented run.
    times_ms: Vec<Vec<f64>>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    time: Duration,
    calls: u64,
    first_start: Option<Instant>,
}

impl<'a> PlanVariant<'a> {
    pub fn new(workload: &'a RefCell<Workload>, kind: PlanKind) -> Result<PlanVariant<'a>> {
        let plan = workload.borrow_mut().session.plan(kind)?;
        let name = if kind == PlanKind::AsWritten { AS_WRITTEN } else { FUSED };
        Ok(PlanVariant::of(workload, plan, name))
    }

    /// The fused plan of the model after a change.
    pub fn changed(workload: &'a RefCell<Workload>, change: &Change) -> Result<PlanVariant<'a>> {
        let plan = workload.borrow_mut().session.plan_changed(change)?;
        Ok(PlanVariant::of(workload, plan, "changed"))
    }

    pub fn of(workload: &'a RefCell<Workload>, plan: Plan, name: &'static str) -> PlanVariant<'a> {
        PlanVariant {
            calls: Vec::new(),
            starts_ms: Vec::new(),
            name,
            workload,
            has_run: false,
            reading_ms: reading_ms(),
            times_ms: vec![Vec::new(); plan.steps.len()],
            plan,
        }
    }

    /// Times one run from the initial state. Every variant's first run is of the first request.
    fn time<O: FnMut(usize)>(
        &mut self,
        observer: impl FnOnce(Instant) -> O,
    ) -> Result<(Instant, f64)> {
        let mut workload = self.workload.borrow_mut();
        if !std::mem::replace(&mut self.has_run, true) {
            workload.rewind();
        }
        workload.restart(&self.plan)?;
        let start = Instant::now();
        workload.session.run(&self.plan, observer(start))?;
        Ok((start, milliseconds(start.elapsed())))
    }
}

impl Variant for PlanVariant<'_> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn run(&mut self) -> Result<f64> {
        Ok(self.time(|_| |_| ())?.1)
    }

    fn run_instrumented(&mut self) -> Result<Option<f64>> {
        let mut tallies = vec![Tally::default(); self.plan.steps.len()];
        let (start, all_ms) = self.time(|mut last| {
            let tallies = &mut tallies;
            move |step| {
                let (now, tally): (_, &mut Tally) = (Instant::now(), &mut tallies[step]);
                tally.time += now - last;
                tally.calls += 1;
                tally.first_start.get_or_insert(last);
                last = now;
            }
        })?;
        for (times, tally) in self.times_ms.iter_mut().zip(&tallies) {
            times.push((milliseconds(tally.time) - tally.calls as f64 * self.reading_ms).max(0.0));
        }
        self.calls = tallies.iter().map(|tally| tally.calls).collect();
        self.starts_ms =
            tallies.iter().map(|tally| Some(milliseconds(tally.first_start? - start))).collect();
        Ok(Some(all_ms))
    }

    fn clock_ms(&self) -> Option<f64> {
        Some((self.calls.iter().sum::<u64>() + 1) as f64 * self.reading_ms)
    }

    fn rewind(&mut self) {
        self.has_run = false;
    }

    fn results(&mut self) -> Result<Vec<Tensor>> {
        Ok(self.workload.borrow().session.results(&self.plan)?)
    }

    /// In the order of the plan's steps. One of a rewrite stands for all of that rewrite's ops.
    fn steps(&mut self) -> Result<Vec<TimedStep>> {
        let mut joined = SecondaryMap::<OriginId, &[OriginId]>::new();
        for rewrite in self.plan.rewrites.iter().filter(|rewrite| rewrite.obstacle.is_none()) {
            rewrite.origins.iter().for_each(|&origin| joined[origin] = &rewrite.origins);
        }
        let step = |(step, times_ms): (&opscope_runtime::Step, _)| TimedStep {
            kernel: String::new(),
            origins: match joined[step.origin] {
                [] => vec![step.origin],
                all => all.to_vec(),
            },
            times_ms,
        };
        Ok(self.plan.steps.iter().zip(std::mem::take(&mut self.times_ms)).map(step).collect())
    }
}

fn reading_ms() -> f64 {
    const READS: u32 = 32;
    let batch = |_| {
        let start = Instant::now();
        milliseconds((0..READS).fold(start, |_, _| Instant::now()) - start) / f64::from(READS)
    };
    Sorted::of((0..32).map(batch)).quantile(0.25)
}
