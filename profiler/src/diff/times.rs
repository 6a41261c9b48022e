//! The timed side of a comparison: what is tested, and against what.

use std::collections::BTreeMap;

use opscope_reports::{
    Amount, Change, Digest, DigestOp, Measured, Metric, Ruling, Sorted, Times, mean, quieter_half,
};

use super::evidence::{Evidence, weighted_median};
use super::matching::Matching;
use super::trial::{Conditions, Trial, Yardstick};
use super::{Gate, counts};

/// An op or a type is tested if it takes this share of a run on either side.
const TESTED_SHARE: f64 = 0.02;
/// Other ops tell the machine's speed if they take this share of a run; the slowest few are asked.
const WITNESS_SHARE: f64 = 0.1;
const MOST_WITNESSES: usize = 100;

/// The measurements of both sides, each by a process of its own.
struct Processes<'a>([Vec<(&'a Digest, &'a Measured)>; 2]);

/// An op that takes time on both sides.
struct Timed<'a> {
    ids: [usize; 2],
    op: &'a str,
    evidence: Evidence,
    typical_ms: [f64; 2],
    calls: f64,
    has_same_work: bool,
}

/// The time of each op, in the runtime or as written.
type OpTimes = fn(&DigestOp) -> &Times;
type RunTimes = fn(&Measured) -> Option<&Times>;

/// Where both sides were measured in one runtime, its time decides, and opscope's is only shown.
pub(super) fn gate(
    sides: [Vec<&Digest>; 2],
    matching: &Matching,
    gate: &Gate,
    notes: &mut Vec<String>,
) -> Vec<Change> {
    let Some(processes) = Processes::new(sides) else { return Vec::new() };
    let runtimes = processes.0.each_ref().map(|side| side[side.len() - 1].1.runtime.as_ref());
    let is_deployed = matches!(runtimes, [Some(old), Some(new)] if old.name == new.name);
    let [old, new] = runtimes.map(|runtime| match runtime {
        Some(runtime) => format!("{} {}", runtime.name.product(), runtime.version),
        None => "no runtime".into(),
    });
    notes.extend(match (is_deployed, old == new) {
        (true, true) => Some(format!("The time in {new} is gated; opscope's own is only shown.")),
        (true, false) => Some(format!("The time in {new} is gated against that in {old}.")),
        (false, false) => Some(format!(
            "The old side has {old} and the new {new}, so opscope's own time is gated."
        )),
        (false, true) => None,
    });

    let written = processes.timed_ops(matching, |op| &op.times_ms);
    let trials = trials(&processes, &written, matching, is_deployed);
    let conditions = Conditions::new(
        processes.0.each_ref().map(|side| side.iter().map(|p| p.1).collect()),
        trials.len(),
    );
    notes.extend(conditions.caveat());
    let decisive = if is_deployed { Metric::RuntimeTime } else { Metric::Time };
    let skips = matching.sides.map(|side| side.ops.iter().any(|op| op.skipped));
    let judged = |trial: Trial| {
        let is_ours = trial.change.metric != Metric::RuntimeTime;
        let partial = if is_ours && trial.change.op.is_none() { skips } else { [false; 2] };
        let change =
            if is_ours && is_deployed { trial.change } else { trial.judge(&conditions, gate) };
        Change { partial, ..change }
    };
    let mut changes: Vec<_> = trials.into_iter().map(judged).collect();
    excuse_trades(&mut changes, decisive);
    changes
}

fn trials(
    processes: &Processes,
    written: &[Timed],
    matching: &Matching,
    is_deployed: bool,
) -> Vec<Trial> {
    let whole = |metric, times: RunTimes, yardstick| {
        processes.trial(metric, yardstick, |_, measured, _| Vec::from_iter(times(measured)))
    };
    let mut trials = vec![
        whole(Metric::Time, |m| Some(&m.latency_ms), processes.yardstick(written, &|_| true)),
        whole(Metric::FusedTime, |m| Some(&m.fused_ms), processes.yardstick(written, &|_| false)),
    ];
    if !is_deployed {
        trials.extend(op_trials(processes, written, matching, Metric::Time, |op| &op.times_ms));
        return trials;
    }
    // opscope's ops ran in the same rounds, and no change of the runtime moves them.
    let yardstick = processes.yardstick(written, &|_| false);
    trials.insert(
        0,
        whole(Metric::RuntimeTime, |m| Some(&m.runtime.as_ref()?.latency_ms), yardstick),
    );
    let times: OpTimes = |op| &op.runtime_ms;
    let deployed = processes.timed_ops(matching, times);
    trials.extend(op_trials(processes, &deployed, matching, Metric::RuntimeTime, times));
    trials
}

fn op_trials(
    processes: &Processes,
    timed: &[Timed],
    matching: &Matching,
    metric: Metric,
    times: OpTimes,
) -> Vec<Trial> {
    let all_ms = [0, 1].map(|side| timed.iter().map(|op| op.typical_ms[side]).sum::<f64>());
    let yardstick = |excluded: &dyn Fn(&Timed) -> bool| processes.yardstick(timed, excluded);
    let mut trials = Vec::new();
    let is_large = |ops: &[&Timed]| {
        (0..2).any(|side| {
            ops.iter().map(|op| op.typical_ms[side]).sum::<f64>() >= TESTED_SHARE * all_ms[side]
        })
    };
    let of_ops = |ops: &[&Timed], yardstick| {
        let mut trial = processes.trial(metric, yardstick, |digest, _, side| {
            ops.iter().map(|op| times(&digest.ops[op.ids[side]])).collect()
        });
        let calls = ops.iter().flat_map(|op| op.typical_ms.map(|ms| ms / op.calls));
        trial.call_ms = calls.fold(0.0, f64::max);
        trial.longest_ms = ops.iter().flat_map(|op| op.typical_ms).fold(0.0, f64::max);
        trial.change.op = Some(ops[0].op.into());
        trial
    };
    let mut types = BTreeMap::<_, Vec<_>>::new();
    for op in timed {
        types.entry(op.op).or_default().push(op);
        if is_large(&[op]) {
            let mut trial = of_ops(&[op], yardstick(&|other| other.ids == op.ids));
            let [old, new] = matching.ops(op.ids);
            (trial.change.name, trial.change.cause) =
                (Some(new.label()), counts::cause(Some(old), new));
            trials.push(trial);
        }
    }
    // A slower kernel slows all ops of a type alike, so that none of them stands out.
    for (name, ops) in types.into_iter().filter(|(_, ops)| ops.len() > 1 && is_large(ops)) {
        trials.push(of_ops(&ops, yardstick(&|other| other.op == name)));
    }
    trials
}

/// How the typical witness fared in each stretch, and how much the witnesses disagree.
fn consensus(witnesses: &[&Timed]) -> Yardstick {
    let usual: Vec<_> = witnesses.iter().map(|op| op.typical_ms[0].ln()).collect();
    let typical = |value: &dyn Fn(usize, &Timed) -> f64| {
        weighted_median(
            witnesses
                .iter()
                .enumerate()
                .map(|(at, op)| (value(at, op), op.typical_ms[0]))
                .collect(),
        )
    };
    let speed = witnesses[0].evidence.map(|[side, process, stretch]| {
        typical(&|at, op| op.evidence.0[side][process][stretch] - usual[at])
    });
    let effects: Vec<_> =
        witnesses.iter().map(|op| op.evidence.minus(&speed).effect().abs()).collect();
    Yardstick::Ops {
        scatter: typical(&|at, _| effects[at]),
        longest_ms: typical(&|_, op| op.typical_ms[0]),
        speed,
    }
}

/// Work can move between ops: when one stops filling the cache, the next must.
fn excuse_trades(changes: &mut [Change], metric: Metric) {
    let sum = |verdict, is_single: bool| {
        let found = changes
            .iter()
            .filter(|c| c.op.is_some() && c.name.is_some() == is_single && c.verdict == verdict);
        found.map(|change| (change.old.value() * change.effect.unwrap_or(0.0)).abs()).sum::<f64>()
    };
    let [gained, lost] = [Ruling::Better, Ruling::Regression]
        .map(|verdict| sum(verdict, true).max(sum(verdict, false)));
    let is_faster = changes
        .iter()
        .any(|c| c.op.is_none() && c.metric == metric && c.new.value() < c.old.value());
    for change in changes
        .iter_mut()
        .filter(|change| change.op.is_some() && change.verdict == Ruling::Regression)
    {
        if is_faster && gained >= lost {
            change.verdict = Ruling::Allowed;
        }
    }
}

impl<'a> Processes<'a> {
    /// Of each side, those that ran the same program as its last, in the same runtime.
    fn new(sides: [Vec<&'a Digest>; 2]) -> Option<Processes<'a>> {
        let processes = sides.map(|digests| {
            let runtime = |digest: &Digest| Some(digest.measured.as_ref()?.runtime.as_ref()?.name);
            let is_alike = |digest: &&'a Digest| {
                digests.last().is_some_and(|last| {
                    last.has_work_of(digest) && runtime(last) == runtime(digest)
                })
            };
            let alike = digests.iter().copied().filter(is_alike);
            let measured = alike.filter_map(|digest| Some((digest, digest.measured.as_ref()?)));
            measured.filter(|(_, measured)| measured.stretches() > 0).collect::<Vec<_>>()
        });
        processes.iter().all(|side| !side.is_empty()).then_some(Processes(processes))
    }

    /// The sum of the times that `parts` picks from a process, given its side.
    fn evidence(
        &self,
        parts: impl Fn(&'a Digest, &'a Measured, usize) -> Vec<&'a Times>,
    ) -> Evidence {
        const NANOSECOND: f64 = 1e-6;
        Evidence([0, 1].map(|side| {
            let process = |&(digest, measured): &(&'a Digest, &'a Measured)| {
                let parts = parts(digest, measured, side);
                let time =
                    |at| parts.iter().filter_map(|times| times.stretches.get(at)).sum::<f64>();
                (0..measured.stretches()).map(|at| time(at).max(NANOSECOND).ln()).collect()
            };
            self.0[side].iter().map(process).collect()
        }))
    }

    /// The figures that are shown are the runs' own, from the quieter half of the processes.
    fn trial(
        &self,
        metric: Metric,
        yardstick: Yardstick,
        parts: impl Fn(&'a Digest, &'a Measured, usize) -> Vec<&'a Times>,
    ) -> Trial {
        let shown_ms = [0, 1].map(|side| {
            let all = &self.0[side];
            let quiet = quieter_half(&Vec::from_iter(all.iter().map(|(_, m)| m.latency_ms.ms)), 0);
            let sum = |(digest, measured)| parts(digest, measured, side).iter().map(|t| t.ms).sum();
            mean(quiet.into_iter().map(|process| sum(all[process as usize]))).unwrap_or(0.0)
        });
        let change = Change::new(metric, shown_ms.map(Amount::Milliseconds), Ruling::NotGated);
        let evidence = self.evidence(parts);
        Trial { change, evidence, yardstick, longest_ms: shown_ms[1], call_ms: shown_ms[1] }
    }

    /// The ops of `timed` whose work is the same tell the machine's speed, if there are enough.
    fn yardstick(&self, timed: &[Timed], excluded: &dyn Fn(&Timed) -> bool) -> Yardstick {
        let all_ms: f64 = timed.iter().map(|op| op.typical_ms[0]).sum();
        let others = timed.iter().filter(|op| op.has_same_work && !excluded(op));
        let witnesses: Vec<_> = others.take(MOST_WITNESSES).collect();
        match witnesses.iter().map(|op| op.typical_ms[0]).sum::<f64>() > WITNESS_SHARE * all_ms {
            true => consensus(&witnesses),
            false => Yardstick::Calibration(self.evidence(|_, m, _| vec![&m.calibration_ms])),
        }
    }

    /// The slowest first.
    fn timed_ops<'m>(&self, matching: &Matching<'m>, times: OpTimes) -> Vec<Timed<'m>> {
        let timed = |ids: [usize; 2]| {
            let [old, new] = matching.ops(ids);
            if [old, new]
                .iter()
                .any(|op| Sorted::of(times(op).stretches.iter().copied()).median() <= 0.0)
            {
                return None;
            }
            let evidence = self.evidence(|digest, _, side| vec![times(&digest.ops[ids[side]])]);
            Some(Timed {
                ids,
                op: &new.op,
                typical_ms: evidence.levels().map(f64::exp),
                calls: new.calls.max(1) as f64,
                evidence,
                has_same_work: (&old.shapes, old.calls) == (&new.shapes, new.calls),
            })
        };
        let mut timed: Vec<_> = matching.ids().filter_map(timed).collect();
        timed.sort_by(|a, b| b.typical_ms[0].total_cmp(&a.typical_ms[0]));
        timed
    }
}
