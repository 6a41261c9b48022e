//! The exact side of a comparison. A total decides; the ops whose part of it rose get the blame.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use opscope_reports::{
    Amount, Change, Digest, DigestOp, Measured, Metric, ModelDiff, OpChange, Ruling, TypeChange,
};

use super::groups::{Group, groups, present};
use super::matching::Matching;
use super::processes::Processes;
use super::{Gate, times};

/// The most ops that are named for one total.
const BLAMED: usize = 10;

type Count = fn(&DigestOp) -> Option<u64>;
type Peak = fn(&Measured) -> u64;

/// Fills in the histogram, and the ops that were added, removed or given other shapes.
pub(super) fn list_ops(matching: &Matching, compared: &mut ModelDiff) {
    let mut types = BTreeMap::<&str, [u64; 2]>::new();
    for pair in matching.all() {
        let [old, new] = pair.map(|op| op.map_or(0, |op| op.count));
        let Some(op) = pair[1].or(pair[0]) else { continue };
        let counts = types.entry(&op.op).or_default();
        *counts = [counts[0].saturating_add(old), counts[1].saturating_add(new)];
        let [old_shapes, new_shapes] = pair.map(|op| op.map(|op| op.shapes.clone()));
        let row = |count, old_shapes, new_shapes| OpChange {
            op: op.op.clone(),
            name: op.label(),
            count,
            old_shapes,
            new_shapes,
        };
        compared.added.extend((new > old).then(|| row(new - old, None, new_shapes.clone())));
        compared.removed.extend((old > new).then(|| row(old - new, old_shapes.clone(), None)));
        if old.min(new) > 0 && old_shapes != new_shapes {
            compared.reshaped.push(row(old.min(new), old_shapes, new_shapes));
        }
    }
    let changed = types.into_iter().filter(|(_, [old, new])| old != new);
    compared.histogram =
        changed.map(|(op, [old, new])| TypeChange { op: op.into(), old, new }).collect();
    compared.histogram.sort_by_key(|row| Reverse(row.new.abs_diff(row.old)));
}

/// Needs the fusions of `compared`. `timed` has the times of both sides, if they can be compared.
pub(super) fn gate(
    matching: &Matching,
    timed: Option<&Processes>,
    gate: &Gate,
    compared: &mut ModelDiff,
) -> Vec<Change> {
    let groups = groups(matching, |_| None);
    let work: [(_, Count); 4] = [
        (Metric::Macs, |op| op.macs),
        (Metric::Flops, |op| op.flops),
        (Metric::Transcendentals, |op| op.transcendentals),
        (Metric::Bytes, |op| op.bytes),
    ];
    let mut changes: Vec<_> = work
        .into_iter()
        .flat_map(|(metric, count)| summed(matching, &groups, timed, metric, count, gate))
        .collect();

    // More ops, or fewer of them fused, are a price worth paying for less work.
    let has_less_work = changes.iter().any(|change| change.verdict == Ruling::Better);
    let uncounted = summed(
        matching,
        &groups,
        timed,
        Metric::Uncounted,
        |op| Some(op.flops.map_or(op.count, |_| 0)),
        gate,
    );
    changes.extend(
        uncounted.into_iter().filter(|change| change.old.value() + change.new.value() > 0.0),
    );
    let is_counted = |side: &Digest| {
        side.ops.iter().all(|op| op.transcendentals.is_some() || op.flops.is_none())
    };
    if !matching.sides.into_iter().all(is_counted) {
        let note = "One side is of format version 1, which did not count transcendental functions, \
                    so only those of new ops are gated.";
        compared.notes.push(note.into());
    }
    let mut structure = summed(matching, &groups, timed, Metric::Ops, |op| Some(op.count), gate);
    structure.extend(kernels(matching, gate, compared));
    if has_less_work {
        structure.retain(|change| change.op.is_none());
        for change in structure.iter_mut().filter(|change| change.verdict == Ruling::Regression) {
            change.verdict = Ruling::Allowed;
        }
    }
    changes.extend(structure);
    changes
}

pub(super) fn peaks(matching: &Matching, gate: &Gate, notes: &mut Vec<String>) -> Vec<Change> {
    let mut changes = Vec::new();
    if let [Some(old), Some(new)] = matching.sides.map(|side| side.measured.as_ref()) {
        let peaks: [(_, Peak); 2] = [
            (Metric::PeakBytes, |m| m.peak_bytes),
            (Metric::FusedPeakBytes, |m| m.fused_peak_bytes),
        ];
        for (metric, peak) in peaks {
            let values = [old, new].map(peak);
            let verdict =
                if old.plans_like(new) { gate.judge(metric, values) } else { Ruling::NotGated };
            let partial = matching.sides.map(|side| side.ops.iter().any(|op| op.skipped));
            changes.push(Change {
                partial,
                ..Change::new(metric, values.map(Amount::Count), verdict)
            });
        }
        if !old.plans_like(new) {
            let note =
                "Peak memory is not gated, since the threads or the instruction sets differ.";
            notes.push(note.into());
        }
    }
    changes
}

/// The change of a total, and if that is a regression, of the ops that added most to it.
fn summed(
    matching: &Matching,
    groups: &[Group],
    timed: Option<&Processes>,
    metric: Metric,
    count: Count,
    gate: &Gate,
) -> Vec<Change> {
    let totals = known_sums(matching.all(), count);
    let partial = matching.sides.map(|side| side.ops.iter().any(|op| count(op).is_none()));
    let verdict = match gate.judge(metric, totals) {
        // What is left out may be more than was saved.
        Ruling::Better if partial[1] => Ruling::NotGated,
        verdict => verdict,
    };
    let total = Change { partial, ..Change::new(metric, totals.map(Amount::Count), verdict) };
    if total.verdict != Ruling::Regression {
        return vec![total];
    }
    let own =
        |group: &Group| known_sums(group.pairs().filter(|&pair| !present(pair).inserted), count);
    let mut rows: Vec<_> = groups.iter().map(|group| (group, own(group))).collect();
    rows.retain(|(_, [old, new])| new > old);
    rows.sort_by_key(|(_, [old, new])| Reverse(new - old));
    let blame = |(group, values): (&Group, [u64; 2])| {
        let blamed = group.blamed(|op| count(op).unwrap_or(0) as f64);
        Change {
            op: Some(present(blamed).op.clone()),
            name: Some(present(blamed).label()),
            cause: group.cause(blamed),
            added_ms: timed.map(|processes| times::added_as_written(processes, group)),
            ..Change::new(metric, values.map(Amount::Count), Ruling::Regression)
        }
    };
    [total].into_iter().chain(rows.into_iter().take(BLAMED).map(blame)).collect()
}

/// A cost that is unknown on one side is left out on both.
fn known_sums<'a>(
    pairs: impl Iterator<Item = [Option<&'a DigestOp>; 2]>,
    count: Count,
) -> [u64; 2] {
    let known = pairs.filter_map(|pair| {
        let [old, new] = pair.map(|op| op.map_or(Some(0), count));
        old.zip(new)
    });
    known
        .fold([0; 2], |sums, (old, new)| [sums[0].saturating_add(old), sums[1].saturating_add(new)])
}

/// A lost fusion counts only if more kernels remain: the ops may have been joined in a better way.
fn kernels(matching: &Matching, gate: &Gate, compared: &ModelDiff) -> Vec<Change> {
    let values = matching.sides.map(|side| side.kernels);
    let verdict = match gate.judge(Metric::Kernels, values) {
        // The new kernels are those of new ops, which the other counts judge.
        Ruling::Regression if compared.fusions_lost.is_empty() => Ruling::Allowed,
        verdict => verdict,
    };
    let total = Change::new(Metric::Kernels, values.map(Amount::Count), verdict);
    let lost = compared.fusions_lost.iter().filter(|_| verdict == Ruling::Regression).take(BLAMED);
    let blamed = lost.map(|lost| Change {
        op: Some(lost.op.clone()),
        name: Some(lost.name.clone()),
        cause: lost.cause.clone(),
        ..total.clone()
    });
    [total.clone()].into_iter().chain(blamed).collect()
}
