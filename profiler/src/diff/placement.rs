//! Gates the partitions on a target, and the ops that it leaves out.

use opscope_reports::{Amount, Change, Digest, Metric, ModelDiff, Placed, Ruling, Subject};

use super::Gate;
use crate::{Error, Result, Target};

pub(super) fn gate(sides: [&Digest; 2], gate: &Gate, compared: &mut ModelDiff) {
    let (old, new) = match sides.map(|side| side.placed.as_ref()) {
        [None, None] => return,
        [Some(old), Some(new)] if old.target == new.target => (old, new),
        _ => {
            let note = "The two sides were not placed on one target, so partitions are not gated.";
            return compared.notes.push(note.into());
        }
    };
    let change = |metric, counts: [u64; 2]| {
        Change::new(metric, counts.map(Amount::Count), gate.judge(metric, counts))
    };
    let count = |side: &Placed, op: Option<&str>| {
        let rows = side.left_out.iter().filter(|row| op.is_none_or(|op| op == row.op));
        rows.map(|row| row.count).fold(0, u64::saturating_add)
    };
    let mut partitions = change(Metric::Partitions, [old.partitions, new.partitions]);
    // One partition is better than none.
    partitions.verdict = match (old.partitions, new.partitions) {
        (0, 1..) => Ruling::Better,
        (1.., 0) => Ruling::NotGated,
        _ => partitions.verdict,
    };
    let left_out = change(Metric::LeftOut, [count(old, None), count(new, None)]);
    let is_worse = [&partitions, &left_out].iter().any(|one| one.verdict == Ruling::Regression);
    compared.changes.extend([partitions, left_out]);
    for row in new.left_out.iter().filter(|_| is_worse) {
        let counts = [count(old, Some(&row.op)), row.count];
        compared.changes.extend((counts[1] > counts[0]).then(|| Change {
            op: Some(row.op.clone()),
            name: Some(row.name.clone()).filter(|name| row.count == 1 && !name.is_empty()),
            cause: Some(row.reason.clone()),
            ..Change::new(Metric::LeftOut, counts.map(Amount::Count), Ruling::Regression)
        }));
    }
}

/// Fails if a stored result was not placed on this target.
pub(super) fn require(subject: &Subject, target: &Target) -> Result<()> {
    let is_placed =
        |digest: &Digest| digest.placed.as_ref().is_some_and(|own| own.target == target.name());
    match subject.digests.last().is_none_or(is_placed) {
        true => Ok(()),
        false => Err(Error::invalid(format!(
            "{} was not profiled with --target {}",
            subject.name,
            target.name()
        ))),
    }
}
