//! Whether one time got worse. docs/method.md explains the method, and gives its error rates.

use opscope_reports::{Change, Measured, Ruling, Sorted};

use super::Gate;
use super::evidence::{Evidence, critical_score};

/// The chance of a false alarm that all trials of a model share, if noise is as modelled.
const FALSE_ALARMS: f64 = 0.005;
/// Standard deviations, as shares, until the data say more: of an op between processes, relative
/// to the other ops; of any time between processes; and of a machine between two occasions.
const OP_NOISE: f64 = 0.015;
const PROCESS_NOISE: f64 = 0.03;
const MACHINE_NOISE: f64 = 0.1;
/// Where its code and data happen to lie moves a call by about this much between processes, and at
/// most by this share.
const PLACEMENT_MS: f64 = 0.0003;
const PLACEMENT_NOISE: f64 = 0.05;
/// When the machine's speed changes, ops differ in how far they follow by this part of the change.
const UNEVEN_DRIFT: f64 = 0.4;
/// What lasts this long cannot slip through between the turns of other programs.
const TIME_SLICE_MS: f64 = 1.0;
/// A time is called unchanged only if a slowdown of this much is ruled out.
const LARGEST_DOUBT: f64 = 0.25;

/// What tells how fast the machine was in each stretch.
pub(super) enum Yardstick {
    /// `drift` is how far the machine's speed may have changed between the sides.
    Ops {
        speed: Evidence,
        drift: f64,
        scatter: f64,
        longest_ms: f64,
    },
    Calibration(Evidence),
}

pub(super) struct Trial {
    pub change: Change,
    pub evidence: Evidence,
    pub yardstick: Yardstick,
    /// The longest piece that was timed as one.
    pub longest_ms: f64,
    /// The longest single call in it.
    pub call_ms: f64,
}

pub(super) struct Conditions {
    is_comparable: bool,
    /// The two sides took turns, and so met the same machine.
    is_interleaved: bool,
    /// The logarithm of the factor by which waiting for the processor stretched each side.
    waiting: [f64; 2],
    /// In standard deviations, corrected for the number of trials (Bonferroni).
    critical: f64,
    /// Whether the rank test could reach that at all.
    has_enough_samples: bool,
}

impl Conditions {
    pub fn new(sides: [Vec<&Measured>; 2], trials: usize) -> Conditions {
        let overlaps = |own: &[&Measured], other: &[&Measured]| {
            let middle = &own[own.len() / 2].started;
            own.len() >= 3
                && (&other[0].started..=&other[other.len() - 1].started).contains(&middle)
        };
        let stretch =
            |measured: &&Measured| -(1.0 - measured.waiting_share.unwrap_or(0.0).min(0.99)).ln();
        let critical = critical_score(FALSE_ALARMS / trials as f64);
        let [m, n] =
            sides.each_ref().map(|side| side.iter().map(|m| m.stretches()).sum::<usize>() as f64);
        Conditions {
            is_comparable: sides.iter().flatten().all(|measured| measured.runs_like(sides[0][0])),
            is_interleaved: overlaps(&sides[0], &sides[1]) && overlaps(&sides[1], &sides[0]),
            waiting: sides.each_ref().map(|side| Sorted::of(side.iter().map(stretch)).median()),
            critical,
            has_enough_samples: (3.0 * m * n / (m + n + 1.0)).sqrt() >= critical,
        }
    }

    pub fn caveat(&self) -> Option<String> {
        const BUSY: f64 = 0.1;
        let caveat = if !self.is_comparable {
            "Times are shown but not gated, since the hosts, threads or instruction sets differ."
        } else if !self.has_enough_samples {
            "There are too few timed runs to judge the times; measure with --runs 16 or more."
        } else if self.waiting.iter().any(|&waiting| waiting > BUSY) {
            "Other programs competed for the processor, so only larger slowdowns can be seen."
        } else {
            return None;
        };
        Some(caveat.into())
    }
}

impl Trial {
    pub fn judge(self, conditions: &Conditions, gate: &Gate) -> Change {
        let mut change = self.change.clone();
        let Some(smallest) =
            gate.smallest_slowdown(change.metric).filter(|_| conditions.is_comparable)
        else {
            return change;
        };
        if !conditions.has_enough_samples {
            return Change { verdict: Ruling::Inconclusive, ..change };
        }
        let (evidence, error, bias) = self.best_view(conditions);
        let (effect, smallest) = (evidence.effect(), smallest.ln_1p());
        let noise = conditions.critical * error + bias;
        // An op that only kept its time while the others got faster is not slower.
        let is_sure = |sign: f64| {
            sign * effect >= smallest.max(noise)
                && sign * self.evidence.effect() >= smallest / 2.0
                && sign * evidence.rank_score(sign * smallest / 2.0) >= conditions.critical
        };
        change.verdict = if is_sure(1.0) {
            Ruling::Regression
        } else if is_sure(-1.0) {
            Ruling::Better
        } else if effect < smallest
            && effect + 2.0 * error + bias < LARGEST_DOUBT.max(2.0 * smallest)
        {
            Ruling::Unchanged
        } else {
            Ruling::Inconclusive
        };
        Change { effect: Some(effect.exp_m1()), noise: Some(noise.exp_m1()), ..change }
    }

    /// The times with the machine's speed taken out, their effect's standard error, and how far
    /// other programs may have moved it.
    fn best_view(&self, conditions: &Conditions) -> (Evidence, f64, f64) {
        let placement = (PLACEMENT_MS / self.call_ms).min(PLACEMENT_NOISE);
        let plain = (self.evidence.clone(), self.evidence.error(PROCESS_NOISE.hypot(placement)));
        let (evidence, error, longest_ms) = match &self.yardstick {
            Yardstick::Ops { speed, drift, scatter, longest_ms } => {
                let relative = self.evidence.minus(speed);
                // The median of the absolute values of a normal is 0.6745 standard deviations.
                let error = relative
                    .error(OP_NOISE.hypot(placement))
                    .max(scatter / 0.6745)
                    .hypot(UNEVEN_DRIFT * drift);
                (relative, error, self.longest_ms.max(*longest_ms))
            }
            Yardstick::Calibration(_) if conditions.is_interleaved => {
                (plain.0.clone(), plain.1, self.longest_ms)
            }
            Yardstick::Calibration(speed) => {
                let relative = self.evidence.minus(speed);
                // The calibration is unlike any op, so it may only lessen a change.
                let is_less = relative.effect().abs() < self.evidence.effect().abs();
                (
                    if is_less { relative } else { plain.0.clone() },
                    plain.1.hypot(MACHINE_NOISE),
                    self.longest_ms,
                )
            }
        };
        let [old, new] = conditions.waiting;
        let exposure = (longest_ms / TIME_SLICE_MS).min(1.0).powi(2);
        match conditions.is_interleaved {
            true if plain.1 < error => (plain.0, plain.1, 0.0),
            true => (evidence, error, 0.0),
            false => (evidence, error, exposure * ((new - old).abs() + old.max(new) / 4.0)),
        }
    }
}
