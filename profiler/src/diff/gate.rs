//! How much worse each metric may get.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use opscope_reports::{Metric, Ruling};

use crate::{Error, Result};

const SMALLEST_SLOWDOWN: f64 = 0.05;

/// By default no count may rise, and no time by 5% or more.
#[derive(Clone, Debug, Default)]
pub struct Gate {
    budgets: BTreeMap<Metric, Allowance>,
}

#[derive(Clone, Copy, Debug)]
enum Allowance {
    Share(f64),
    Amount(u64),
    Any,
}

impl Gate {
    /// Sets a budget, written as `macs=2%`, `peak_bytes=10MB`, `ops=3` or `time=any`.
    pub fn allow(&mut self, budget: &str) -> Result<()> {
        let wrong = |why: &str| Error::invalid(format!("the budget {budget:?}: {why}"));
        let (metric, amount) =
            budget.split_once('=').ok_or_else(|| wrong("write it as METRIC=AMOUNT"))?;
        let metric: Metric =
            metric.trim().replace('-', "_").parse().map_err(|why: String| wrong(&why))?;
        let amount = amount.trim();
        let allowance = match amount.strip_suffix('%') {
            Some(percent) => {
                let percent = percent.trim().parse::<f64>().ok().filter(|p| (0.0..1e9).contains(p));
                percent.map(|percent| Allowance::Share(percent / 100.0))
            }
            None if amount == "any" => Some(Allowance::Any),
            None if metric.is_time() => return Err(wrong("a time takes a percentage, or any")),
            None => amount.parse().ok().map(|size: ByteSize| Allowance::Amount(size.as_u64())),
        };
        let allowance =
            allowance.ok_or_else(|| wrong("give a percentage, an amount such as 10M, or any"))?;
        self.budgets.insert(metric, allowance);
        Ok(())
    }

    /// Transcendental functions are among the FLOPs, whose budget serves them too.
    pub(super) fn judge(&self, metric: Metric, [old, new]: [u64; 2]) -> Ruling {
        let wider = self.budgets.get(&Metric::Flops).filter(|_| metric == Metric::Transcendentals);
        let allowed = match self.budgets.get(&metric).or(wider) {
            None => 0,
            Some(Allowance::Amount(amount)) => *amount,
            Some(Allowance::Share(share)) => (old as f64 * share * (1.0 + f64::EPSILON)) as u64,
            Some(Allowance::Any) => u64::MAX,
        };
        match new.checked_sub(old) {
            None => Ruling::Better,
            Some(0) => Ruling::Unchanged,
            Some(rise) if rise <= allowed => Ruling::Allowed,
            Some(_) => Ruling::Regression,
        }
    }

    pub(super) fn has_budget(&self, metric: Metric) -> bool {
        self.budgets.contains_key(&metric)
            || (metric.is_time() && self.budgets.contains_key(&Metric::Time))
    }

    /// As a share; `None` if the time is not gated. The budget of `time` serves the other times too.
    pub(super) fn smallest_slowdown(&self, metric: Metric) -> Option<f64> {
        match self.budgets.get(&metric).or(self.budgets.get(&Metric::Time)) {
            Some(Allowance::Any) => None,
            Some(Allowance::Share(share)) => Some(*share),
            Some(Allowance::Amount(_)) | None => Some(SMALLEST_SLOWDOWN),
        }
    }
}
