//! The timed side of a comparison: what is tested, and against what.

use std::collections::{BTreeMap, BTreeSet};

use opscope_reports::{
    Amount, Cause, Change, Digest, DigestOp, Measured, Metric, ModelDiff, Ruling, Times,
};

use super::Gate;
use super::evidence::{Evidence, weighted_median};
use super::groups::{Group, groups, present};
use super::matching::Matching;
use super::processes::{Parts, Processes};
use super::trial::{Conditions, Trial, Yardstick};

/// A group or a type is tested if it takes this share of a run on either side.
const TESTED_SHARE: f64 = 0.02;
/// Other ops tell the machine's speed if they take this share of a run; the slowest few are asked.
const WITNESS_SHARE: f64 = 0.1;
const MOST_WITNESSES: usize = 100;
const MOST_CAUSES: usize = 8;

/// Where a digest has the times of one variant.
#[derive(Clone, Copy)]
struct Series {
    metric: Metric,
    whole: fn(&Measured) -> Option<&Times>,
    op: fn(&DigestOp) -> &Times,
    leader: fn(&DigestOp) -> Option<usize>,
}

const AS_WRITTEN: Series = Series {
    metric: Metric::Time,
    whole: |m| Some(&m.latency_ms),
    op: |op| &op.times_ms,
    leader: |_| None,
};
const FUSED: Series = Series {
    metric: Metric::FusedTime,
    whole: |m| Some(&m.fused_ms),
    op: |op| &op.fused_ms,
    leader: |op| op.fused_leader,
};
const RUNTIME: Series = Series {
    metric: Metric::RuntimeTime,
    whole: |m| Some(&m.runtime.as_ref()?.latency_ms),
    op: |op| &op.runtime_ms,
    leader: |op| op.runtime_leader,
};

/// A group that takes time on one side or both.
struct Timed<'a> {
    group: Group<'a>,
    evidence: Evidence,
    typical_ms: [f64; 2],
}

/// The time that is nearest to what is deployed decides, and the others are only shown.
pub(super) fn gate(
    sides: [Vec<&Digest>; 2],
    matching: &Matching,
    gate: &Gate,
    compared: &mut ModelDiff,
) {
    let Some(processes) = Processes::new(sides) else { return };
    let decisive = decisive(&processes, &mut compared.notes);
    // Format version 1 has no fused steps, and a runtime's profiler may be unknown.
    let has_ops = |side: &&Digest| side.ops.iter().any(|op| !(decisive.op)(op).is_empty());
    let by_op = match matching.sides.iter().all(has_ops) {
        true => Some(decisive),
        false => (decisive.metric != Metric::RuntimeTime).then_some(AS_WRITTEN),
    };

    let written = timed(&processes, matching, AS_WRITTEN);
    let whole = |series: Series| {
        let yardstick = run_yardstick(&processes, &written, series);
        trial(&processes, series.metric, yardstick, |_, measured, _| {
            Vec::from_iter((series.whole)(measured))
        })
    };
    let shown = [FUSED, AS_WRITTEN].into_iter().filter(|series| series.metric != decisive.metric);
    let groups = by_op.map(|series| (series, timed(&processes, matching, series)));
    let mut trials = vec![whole(decisive)];
    trials.extend(groups.iter().flat_map(|(series, timed)| op_trials(&processes, timed, *series)));

    let conditions = Conditions::new(
        processes.0.each_ref().map(|side| side.iter().map(|p| p.1).collect()),
        trials.len(),
    );
    compared.notes.extend(conditions.caveat());
    let mut changes: Vec<_> =
        trials.into_iter().map(|trial| trial.judge(&conditions, gate)).collect();
    excuse_trades(&mut changes);
    changes.splice(1..1, shown.map(|series| whole(series).change));
    let skips = matching.sides.map(|side| side.ops.iter().any(|op| op.skipped));
    for change in changes.iter_mut().filter(|c| c.op.is_none() && c.metric != Metric::RuntimeTime) {
        change.partial = skips;
    }
    if let Some((series, timed)) = &groups {
        compared.causes = causes(&processes, timed, *series, &changes);
    }
    compared.decisive = Some(decisive.metric);
    compared.changes.extend(changes);
}

fn decisive(processes: &Processes, notes: &mut Vec<String>) -> Series {
    let runtimes = processes.latest().map(|(_, measured)| measured.runtime.as_ref());
    let [old, new] = runtimes.map(|runtime| match runtime {
        Some(runtime) => format!("{} {}", runtime.name.product(), runtime.version),
        None => "no runtime".into(),
    });
    if matches!(runtimes, [Some(old), Some(new)] if old.name == new.name) {
        notes.push(match old == new {
            true => format!("The time in {new} is gated; opscope's own is only shown."),
            false => format!("The time in {new} is gated against that in {old}."),
        });
        return RUNTIME;
    }
    if old != new {
        notes.push(format!(
            "The old side has {old} and the new {new}, so opscope's own time is gated."
        ));
    }
    // A fused plan that gives other results has no time worth comparing.
    let disagree = processes.latest().iter().any(|(digest, _)| digest.plans_agree == Some(false));
    if disagree { AS_WRITTEN } else { FUSED }
}

pub(super) fn added_as_written(processes: &Processes, group: &Group) -> f64 {
    let [old, new] = processes.figures(times_of(group, AS_WRITTEN));
    new - old
}

fn times_of<'a>(group: &Group, series: Series) -> impl Parts<'a> {
    move |digest: &'a Digest, _: &'a Measured, side: usize| {
        group.members.iter().filter_map(|ids| Some((series.op)(&digest.ops[ids[side]?]))).collect()
    }
}

/// The slowest first.
fn timed<'m>(processes: &Processes, matching: &Matching<'m>, series: Series) -> Vec<Timed<'m>> {
    let takes_time = |group: &Group| {
        [series, AS_WRITTEN].iter().any(|series| group.sums(|op| (series.op)(op).ms) != [0.0; 2])
    };
    let timed = |group: Group<'m>| {
        let evidence = processes.evidence(times_of(&group, series));
        Timed { typical_ms: evidence.levels().map(f64::exp), evidence, group }
    };
    let mut all: Vec<_> =
        groups(matching, series.leader).into_iter().filter(takes_time).map(timed).collect();
    all.sort_by(|a, b| b.typical_ms[0].total_cmp(&a.typical_ms[0]));
    all
}

fn trial<'a>(
    processes: &Processes<'a>,
    metric: Metric,
    yardstick: Yardstick,
    parts: impl Parts<'a>,
) -> Trial {
    let [old, new] = processes.figures(&parts);
    let change = Change::new(metric, [old, new].map(Amount::Milliseconds), Ruling::NotGated);
    let change = Change { added_ms: Some(new - old), ..change };
    Trial { change, evidence: processes.evidence(parts), yardstick, longest_ms: new, call_ms: new }
}

/// The as-written ops ran in the same rounds, and so tell the machine's speed for another variant;
/// but not for our fused plan if they have changed by themselves, since it shares their kernels.
fn run_yardstick(processes: &Processes, written: &[Timed], series: Series) -> Yardstick {
    const OWN_CHANGE: f64 = 0.05;
    let [witnesses, calibration] =
        [false, true].map(|none| yardstick(processes, written, &|_| none));
    let have_changed = match (&witnesses, &calibration) {
        (Yardstick::Ops { speed, .. }, Yardstick::Calibration(machine)) => {
            speed.effect() - machine.effect() > OWN_CHANGE
        }
        _ => false,
    };
    match series.metric {
        Metric::RuntimeTime => witnesses,
        Metric::FusedTime if !have_changed => witnesses,
        _ => calibration,
    }
}

/// The groups whose work is the same tell the machine's speed, if there are enough of them.
fn yardstick(
    processes: &Processes,
    timed: &[Timed],
    excluded: &dyn Fn(&Timed) -> bool,
) -> Yardstick {
    let all_ms: f64 = timed.iter().map(|timed| timed.typical_ms[0]).sum();
    let others = timed.iter().filter(|timed| timed.group.has_same_work() && !excluded(timed));
    let witnesses: Vec<_> = others.take(MOST_WITNESSES).collect();
    let share = witnesses.iter().map(|timed| timed.typical_ms[0]).sum::<f64>() / all_ms;
    let calibration = processes.evidence(|_, m: &Measured, _| vec![&m.calibration_ms]);
    match share > WITNESS_SHARE {
        // A few small ops can miss a change of the machine that the large ones feel.
        true => consensus(&witnesses, (1.0 - share) * calibration.effect().abs()),
        false => Yardstick::Calibration(calibration),
    }
}

fn op_trials(processes: &Processes, timed: &[Timed], series: Series) -> Vec<Trial> {
    let all_ms = [0, 1].map(|side| timed.iter().map(|timed| timed.typical_ms[side]).sum::<f64>());
    let is_large = |some: &[&Timed]| {
        (0..2).any(|side| {
            some.iter().map(|t| t.typical_ms[side]).sum::<f64>() >= TESTED_SHARE * all_ms[side]
        })
    };
    let of_groups = |some: &[&Timed]| {
        let group = Group::joined(&Vec::from_iter(some.iter().map(|timed| &timed.group)));
        let yardstick =
            yardstick(processes, timed, &|other| some.iter().any(|own| std::ptr::eq(*own, other)));
        let mut trial = trial(processes, series.metric, yardstick, times_of(&group, series));
        let ops =
            || group.pairs().flatten().flatten().map(|op| ((series.op)(op).ms, op.calls.max(1)));
        trial.call_ms = ops().map(|(ms, calls)| ms / calls as f64).fold(0.0, f64::max);
        trial.longest_ms = ops().map(|(ms, _)| ms).fold(0.0, f64::max);
        let blamed = blamed(&group, series);
        trial.change.op = Some(present(blamed).op.clone());
        if some.len() == 1 {
            (trial.change.name, trial.change.cause) =
                (Some(present(blamed).label()), group.cause(blamed));
        }
        trial
    };
    let mut trials: Vec<_> =
        timed.iter().filter(|one| is_large(&[one])).map(|one| of_groups(&[one])).collect();
    // A slower kernel slows all ops of a type alike, so that none of them stands out.
    let mut types = BTreeMap::<_, Vec<_>>::new();
    for one in timed.iter().filter(|one| !one.group.is_restructured()) {
        let ops = one.group.pairs().map(present);
        let main = ops.filter(|op| op.macs > Some(0) || !(series.op)(op).is_empty());
        types.entry(BTreeSet::from_iter(main.map(|op| &op.op))).or_default().push(one);
    }
    trials.extend(
        types.values().filter(|some| some.len() > 1 && is_large(some)).map(|some| of_groups(some)),
    );
    trials
}

/// Inside a fused kernel, the op that got slower as written is the one to blame. A runtime can slow
/// down by itself, so there its own times decide among ops that are the same.
fn blamed<'a>(group: &Group<'a>, series: Series) -> [Option<&'a DigestOp>; 2] {
    match series.metric == Metric::RuntimeTime && !group.is_restructured() {
        true => group.blamed(|op| op.runtime_ms.ms),
        false => group.blamed(|op| op.times_ms.ms),
    }
}

/// The groups that changed, by the time that they add, and one more row for all the rest.
fn causes(
    processes: &Processes,
    timed: &[Timed],
    series: Series,
    changes: &[Change],
) -> Vec<Cause> {
    let added = |[old, new]: [f64; 2]| new - old;
    let is_sure = |op: &DigestOp| {
        let about = |c: &&Change| c.op.as_ref() == Some(&op.op) && c.name == Some(op.label());
        changes
            .iter()
            .filter(about)
            .any(|c| matches!(c.verdict, Ruling::Regression | Ruling::Better))
    };
    let cause = |Timed { group, .. }: &Timed| {
        let blamed = blamed(group, series);
        let op = present(blamed);
        let change =
            group.cause(blamed).or_else(|| is_sure(op).then(|| "its work is the same".into()))?;
        Some(Cause {
            op: Some(op.op.clone()),
            name: Some(op.label()),
            change,
            metric: series.metric,
            added_ms: added(processes.figures(times_of(group, series))),
            added_as_written_ms: added_as_written(processes, group),
        })
    };
    let mut causes: Vec<_> = timed.iter().filter_map(cause).collect();
    let size = |cause: &Cause| cause.added_ms.abs().max(cause.added_as_written_ms.abs());
    causes.sort_by(|a, b| size(b).total_cmp(&size(a)));
    causes.truncate(MOST_CAUSES);
    let signed = |cause: &Cause| size(cause).copysign(cause.added_ms + cause.added_as_written_ms);
    causes.sort_by(|a, b| signed(b).total_cmp(&signed(a)));
    let rest = |series: Series, listed: fn(&Cause) -> f64| {
        let whole = processes.figures(|_, measured, _| Vec::from_iter((series.whole)(measured)));
        added(whole) - causes.iter().map(listed).sum::<f64>()
    };
    let rest = Cause {
        op: None,
        name: None,
        change: "everything else, and noise".into(),
        metric: series.metric,
        added_ms: rest(series, |cause| cause.added_ms),
        added_as_written_ms: rest(AS_WRITTEN, |cause| cause.added_as_written_ms),
    };
    if !causes.is_empty() {
        causes.push(rest);
    }
    causes
}

/// How the typical witness fared in each stretch, and how much the witnesses disagree.
fn consensus(witnesses: &[&Timed], least_drift: f64) -> Yardstick {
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
        drift: speed.effect().abs().max(least_drift),
        speed,
    }
}

/// Work can move between ops: when one stops filling the cache, the next must.
fn excuse_trades(changes: &mut [Change]) {
    let sum = |verdict, is_single: bool| {
        let found = changes
            .iter()
            .filter(|c| c.op.is_some() && c.name.is_some() == is_single && c.verdict == verdict);
        found.map(|change| (change.old.value() * change.effect.unwrap_or(0.0)).abs()).sum::<f64>()
    };
    let [gained, lost] = [Ruling::Better, Ruling::Regression]
        .map(|verdict| sum(verdict, true).max(sum(verdict, false)));
    let is_faster = changes[0].new.value() < changes[0].old.value();
    for change in changes
        .iter_mut()
        .filter(|change| change.op.is_some() && change.verdict == Ruling::Regression)
    {
        if is_faster && gained >= lost {
            change.verdict = Ruling::Allowed;
        }
    }
}
