//! Measures an idea, in rounds that alternate with the model as it is.

use std::cell::RefCell;

use opscope_reports::{Basis, Sample, mean, mean_interval};
use opscope_runtime::{Change, PlanKind};

use super::{FUSED_PLAN, Gain, WORTH_CHANGING};
use crate::measure::{PlanVariant, Variant, Whole, measure};
use crate::runtime::Deployed;
use crate::workload::Workload;
use crate::{Budget, Error, Model, Result, Settings};

/// Each trial gets this part of the profile's time.
const TIME_DIVISOR: u32 = 6;
const LONGER: u32 = 3;

pub(super) enum Trial {
    /// Only opscope's own plan can run it.
    Graph(Change),
    /// Other shapes or threads, which the user's runtime takes too.
    Settings(Box<Settings>),
}

pub(crate) struct Bench<'a, 'w> {
    pub model: &'a Model,
    pub settings: &'a Settings,
    pub budget: Budget,
    pub workload: &'w RefCell<Workload>,
    pub fused: &'a mut PlanVariant<'w>,
    /// The memory that the profile holds already.
    pub taken_bytes: u64,
}

impl Bench<'_, '_> {
    /// `None` if the change is not surely faster.
    pub(super) fn measure(&mut self, trial: &Trial) -> Result<Option<Gain>> {
        let budget = match self.budget {
            Budget::Time(time) => Budget::Time(time / TIME_DIVISOR),
            other => other,
        };
        let ours = (Basis::Measured, FUSED_PLAN);
        let settings = match trial {
            Trial::Graph(change) => {
                return compare(
                    [self.fused, &mut PlanVariant::changed(self.workload, change)?],
                    budget,
                    ours,
                );
            }
            Trial::Settings(settings) => settings,
        };
        let max_memory =
            Some((self.settings.memory_limit() as u64).saturating_sub(self.taken_bytes));
        let changed =
            RefCell::new(Workload::new(self.model, &Settings { max_memory, ..*settings.clone() })?);
        let Some(runtime) = self.settings.runtime else {
            return compare(
                [self.fused, &mut PlanVariant::new(&changed, PlanKind::Fused)?],
                budget,
                ours,
            );
        };
        let mut after = Deployed::start(runtime, self.model, &changed.borrow(), settings)?;
        let mut before =
            Deployed::start(runtime, self.model, &self.workload.borrow(), self.settings)?;
        compare([&mut before, &mut after], budget, (Basis::Runtime, runtime.product()))
    }
}

fn compare(
    [before, after]: [&mut dyn Variant; 2],
    budget: Budget,
    (basis, whose): (Basis, &str),
) -> Result<Option<Gain>> {
    let (mut before, mut after) = (Whole("before", before), Whole("after", after));
    let mut attempt = |budget| {
        let samples = measure(&mut [&mut before, &mut after], 0, budget, &mut |_| ())?.samples;
        Ok::<_, Error>(Gain::between(&samples, ["before", "after"], basis, whose))
    };
    let mut gain = attempt(budget)?;
    // A gain that noise may hide gets one longer look.
    if !gain.is_sure() && gain.saves_ms >= WORTH_CHANGING * gain.of_ms {
        gain = attempt(match budget {
            Budget::Time(time) => Budget::Time(time * LONGER),
            Budget::Runs(runs) => Budget::Runs(runs.saturating_mul(LONGER)),
            Budget::Quick => budget,
        })?;
    }
    Ok(Some(gain).filter(Gain::is_sure))
}

impl Gain {
    /// From the first variant's runs to the second's, as pairs of one round.
    pub(super) fn between(
        samples: &[Sample],
        variants: [&str; 2],
        basis: Basis,
        whose: &str,
    ) -> Gain {
        let [before, after] = variants.map(|name| {
            let runs =
                samples.iter().filter(move |s| s.kept && !s.instrumented && s.variant == name);
            runs.map(|sample| sample.time_ms)
        });
        let savings: Vec<_> =
            before.clone().zip(after).map(|(before, after)| before - after).collect();
        let (interval_ms, of_ms) = (mean_interval(&savings), mean(before).unwrap_or(0.0));
        Gain {
            saves_ms: mean(savings).unwrap_or(0.0),
            interval_ms,
            of_ms,
            whose: whose.into(),
            basis,
        }
    }

    pub(super) fn is_sure(&self) -> bool {
        self.interval_ms.is_some_and(|(low, _)| low > 0.0)
    }
}
