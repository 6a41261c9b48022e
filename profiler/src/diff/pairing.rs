//! Which stored results are compared with which. A gate that compared nothing must not pass.

use std::collections::HashMap;

use opscope_reports::{Amount, Change, Metric, ModelDiff, Runtime, Stored, Subject};

use super::{Gate, compare, placement};
use crate::{Error, Result, Settings};

/// Every result must have been measured in the runtime of the settings, and placed on their target.
pub(super) fn compare_stored(
    old: Stored,
    new: Stored,
    gate: &Gate,
    settings: &Settings,
) -> Result<Vec<ModelDiff>> {
    let (is_old_run, is_new_run) = (matches!(old, Stored::Run(_)), matches!(new, Stored::Run(_)));
    let new = match new {
        Stored::Run(subject) => vec![subject],
        Stored::Suite(subjects) => subjects,
        Stored::History(_) => return Err(Error::invalid("a history can only be the old side")),
    };
    let is_history = matches!(old, Stored::History(_));
    let mut old = match old {
        Stored::Run(subject) => vec![subject],
        Stored::Suite(subjects) => subjects,
        Stored::History(history) => {
            let mut names: Vec<_> = new.iter().map(|subject| &*subject.name).collect();
            names.extend(history.jobs_expected_of(&new).into_iter().filter(|_| !is_new_run));
            history.reference_for(&names, &new)?
        }
    };
    old.retain(|subject| !subject.is_pending());
    if let Some(target) = &settings.target {
        new.iter().chain(&old).try_for_each(|subject| placement::require(subject, target))?;
    }
    if let Some(runtime) = settings.runtime {
        // A history may be older than the choice of a runtime.
        new.iter()
            .chain(old.iter().filter(|_| !is_history))
            .try_for_each(|s| require(s, runtime))?;
    }
    let is_pair = (is_old_run || is_new_run) && !is_history;
    let models = match (&old[..], &new[..]) {
        ([old], [new]) if is_pair => vec![compare(old, new, gate)],
        _ => by_name(&old, &new, gate),
    };
    let has_verdict = |model: &ModelDiff| {
        model.changes.iter().any(|change| {
            change.metric != Metric::Failures || change.new.value() > change.old.value()
        })
    };
    if !models.iter().any(has_verdict) {
        return Err(Error::invalid("no model has a result on both sides, so nothing was compared"));
    }
    Ok(models)
}

/// Fails if a subject was timed, but not in this runtime.
pub fn require(subject: &Subject, runtime: Runtime) -> Result<()> {
    let mut measured = subject.digests.iter().filter_map(|digest| digest.measured.as_ref());
    if measured.any(|m| m.runtime.as_ref().is_none_or(|found| found.name != runtime)) {
        let name = &subject.name;
        return Err(Error::invalid(format!("{name} was not measured with --runtime {runtime}")));
    }
    Ok(())
}

fn by_name(old: &[Subject], new: &[Subject], gate: &Gate) -> Vec<ModelDiff> {
    let mut unpaired: HashMap<_, _> = old.iter().map(|subject| (&subject.name, subject)).collect();
    let pair = |new: &Subject| match unpaired.remove(&new.name) {
        Some(old) => compare(old, new, gate),
        None => ModelDiff {
            model: new.name.clone(),
            notes: vec!["Only on the new side, so not compared.".into()],
            ..ModelDiff::default()
        },
    };
    let mut models: Vec<_> = new.iter().map(pair).collect();
    let gone = old.iter().filter(|subject| unpaired.contains_key(&subject.name));
    models.extend(gone.map(|subject| ModelDiff {
        model: subject.name.clone(),
        changes: vec![failure([false, true], "the new side has no job of this name", gate)],
        ..ModelDiff::default()
    }));
    models
}

/// `cause` says why the new side fails, if it does.
pub(super) fn failure(fails: [bool; 2], cause: &str, gate: &Gate) -> Change {
    let counts = fails.map(u64::from);
    let verdict = gate.judge(Metric::Failures, counts);
    let cause = cause.lines().next().filter(|_| fails[1]).map(String::from);
    Change { cause, ..Change::new(Metric::Failures, counts.map(Amount::Count), verdict) }
}
