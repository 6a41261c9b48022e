//! Takes a list of variants through the same alternating rounds, so that drift meets all alike.

mod plan;
mod variant;

use std::hint::black_box;
use std::time::{Duration, Instant};

use opscope_ir::Tensor;
use opscope_reports::variant::CALIBRATION;
use opscope_reports::{Note, Sample, keep_quiet_rounds, run_ms};

pub(crate) use self::plan::PlanVariant;
pub(crate) use self::variant::{TimedStep, Variant, Whole};
use crate::{Budget, Result, host};

/// A run shorter than this may keep its weights in cache, from where another variant evicts them.
const WARMS_THE_CACHE_MS: f64 = 25.0;

/// The rounds, and the times of steps, that a time budget stores at most.
const MOST_ROUNDS: usize = 1000;
const MOST_STEP_TIMES: usize = 200_000;

/// The steps of a plan should add up to within this share of its run without instrumentation. Until
/// they do, measuring goes on, for up to `LONGEST` times as long.
const CLOSE: f64 = 0.015;
const LONGEST: f64 = 1.75;
/// If they end further apart than this, they say nothing about that run.
const IRRECONCILABLE: f64 = 0.08;

pub(crate) struct Measurement {
    pub samples: Vec<Sample>,
    /// Of each variant's first run.
    pub results: Vec<Vec<Tensor>>,
    /// Set if a variant's runs with and without instrumentation could not be reconciled.
    pub unreconciled: Option<Note>,
}

/// `steps` is how many the variants have together. The first run of each warms it up and gives its
/// results; a quick budget times that alone.
pub(crate) fn measure(
    variants: &mut [&mut dyn Variant],
    steps: usize,
    budget: Budget,
    progress: &mut dyn FnMut(f64),
) -> Result<Measurement> {
    let most_rounds = match budget {
        Budget::Time(_) => (MOST_STEP_TIMES / steps.max(1)).clamp(12, MOST_ROUNDS),
        Budget::Runs(_) => usize::MAX,
        Budget::Quick => 0,
    };
    let (mut samples, mut results, mut last_ms) = (Vec::new(), Vec::new(), Vec::new());
    for variant in variants.iter_mut() {
        match budget {
            Budget::Quick => quick_round(*variant, &mut samples)?,
            _ => last_ms.push(variant.run()?),
        }
        results.push(variant.results()?);
    }
    let (start, mut deadline) = (Instant::now(), None);
    for round in 0..most_rounds {
        for (variant, last_ms) in variants.iter_mut().zip(&mut last_ms) {
            let mut take = || take_turn(*variant, round as u32, last_ms, &mut samples);
            deeper(round * 37 % 127, &mut take)?;
        }
        samples.push(sample(CALIBRATION, round as u32, false, host::calibration_ms()));
        let spent = budget.spent(round + 1, start.elapsed());
        progress(spent.max((round + 1) as f64 / most_rounds as f64));
        if spent >= 1.0 {
            let deadline = *deadline.get_or_insert(start.elapsed().mul_f64(LONGEST));
            keep_quiet_rounds(&mut samples);
            let may_go_on = matches!(budget, Budget::Time(_)) && start.elapsed() < deadline;
            if !may_go_on || discrepancy(variants, &samples, CLOSE).is_none() {
                break;
            }
        }
    }
    keep_quiet_rounds(&mut samples);
    let unreconciled = discrepancy(variants, &samples, IRRECONCILABLE);
    Ok(Measurement { samples, results, unreconciled })
}

fn take_turn(
    variant: &mut dyn Variant,
    round: u32,
    last_ms: &mut f64,
    samples: &mut Vec<Sample>,
) -> Result<()> {
    if *last_ms < WARMS_THE_CACHE_MS {
        variant.run()?;
    }
    let is_even = round.is_multiple_of(2);
    for instrumented in [is_even, !is_even] {
        let time = if instrumented { variant.run_instrumented()? } else { Some(variant.run()?) };
        samples.extend(time.map(|ms| sample(variant.name(), round, instrumented, ms)));
        *last_ms = time.unwrap_or(*last_ms);
    }
    Ok(())
}

/// One run serves as both, where instrumentation costs next to nothing.
fn quick_round(variant: &mut dyn Variant, samples: &mut Vec<Sample>) -> Result<()> {
    let instrumented = variant.run_instrumented()?;
    let plain = match instrumented.filter(|_| variant.clock_ms().is_some()) {
        Some(ms) => ms,
        None => variant.run()?,
    };
    samples.push(sample(variant.name(), 0, false, plain));
    samples.extend(instrumented.map(|ms| sample(variant.name(), 0, true, ms)));
    Ok(())
}

pub(crate) fn sample(variant: &str, round: u32, instrumented: bool, time_ms: f64) -> Sample {
    Sample { round, variant: variant.into(), instrumented, time_ms, kept: false }
}

/// The first variant whose steps are further from its plain run than this share, and than reading
/// the clock can explain.
fn discrepancy(variants: &[&mut dyn Variant], samples: &[Sample], share: f64) -> Option<Note> {
    variants.iter().find_map(|variant| {
        let [plain, instrumented] = [false, true].map(|with| run_ms(samples, variant.name(), with));
        let (run_ms, clock_ms) = (plain?, variant.clock_ms()?);
        let ops_ms = instrumented? - clock_ms;
        let is_apart = (ops_ms - run_ms).abs() > share * run_ms + clock_ms;
        is_apart.then_some(Note::Unreconciled { ops_ms, run_ms })
    })
}

/// Does `work` some frames further down the stack. Where the stack lies against the tensors moves a
/// short op's time, and would otherwise be drawn once for the whole process.
#[inline(never)]
fn deeper(frames: usize, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
    let padding = [0u8; 48];
    let outcome = if frames == 0 { work() } else { deeper(frames - 1, work) };
    black_box(&padding);
    outcome
}

pub(crate) fn milliseconds(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e3
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives the times that it is told to, and reads no clock.
    struct Scripted {
        name: &'static str,
        instrumented_ms: Option<f64>,
    }

    impl Variant for Scripted {
        fn name(&self) -> &'static str {
            self.name
        }

        fn run(&mut self) -> Result<f64> {
            Ok(100.0)
        }

        fn run_instrumented(&mut self) -> Result<Option<f64>> {
            Ok(self.instrumented_ms)
        }

        fn clock_ms(&self) -> Option<f64> {
            Some(1.0)
        }

        fn rewind(&mut self) {}

        fn results(&mut self) -> Result<Vec<Tensor>> {
            Ok(Vec::new())
        }

        fn steps(&mut self) -> Result<Vec<TimedStep>> {
            Ok(Vec::new())
        }
    }

    fn measured(instrumented_ms: f64) -> Measurement {
        let mut all = [("a", Some(101.0)), ("b", Some(instrumented_ms)), ("c", None)]
            .map(|(name, instrumented_ms)| Scripted { name, instrumented_ms });
        let mut variants = all.each_mut().map(|variant| variant as &mut dyn Variant);
        measure(&mut variants, 1, Budget::Runs(2), &mut |_| ()).unwrap()
    }

    #[test]
    fn every_variant_takes_its_turn_in_every_round() {
        let samples = measured(101.0).samples.into_iter().filter(|s| s.variant != CALIBRATION);
        let order: Vec<_> = samples
            .map(|s| format!("{}{}", s.variant, if s.instrumented { "*" } else { "" }))
            .collect();
        assert_eq!(order.join(" "), "a* a b* b c a a* b b* c");
    }

    #[test]
    fn steps_that_are_far_from_their_plain_run_are_not_believed() {
        assert_eq!(measured(108.0).unreconciled, None);
        assert_eq!(
            measured(73.0).unreconciled,
            Some(Note::Unreconciled { ops_ms: 72.0, run_ms: 100.0 })
        );
    }
}
