//! Compares two results or two models, and decides whether the new one is a regression.

mod counts;
mod evidence;
mod fusions;
mod gate;
mod groups;
mod matching;
mod pairing;
mod placement;
mod processes;
#[cfg(test)]
mod tests;
mod times;
mod trial;

use std::path::Path;

use opscope_reports::{Change, Diff, Digest, Metric, ModelDiff, Paths, Ruling, Stored, Subject};

pub use self::gate::Gate;
use self::matching::Matching;
pub use self::pairing::require as require_runtime;
use self::pairing::{compare_stored, failure};
use self::processes::Processes;
use crate::{Budget, Error, Model, Result, Settings};

/// Two models are each measured in this many turns. If anything looks slower they get more, since a
/// few turns can both hide a slowdown and feign one, and the most while that stays in doubt.
const TURNS: usize = 6;
const CONFIRMING_TURNS: usize = 18;
const MOST_TURNS: usize = 36;
const LIKELY_GAIN: f64 = 0.05;

/// Compares two run folders, two of batch folder, baseline and history, or two models.
///
/// Models are measured in turn, with `settings` and for `budget` each; `progress` gets the share
/// of that which is done.
pub fn diff(
    [old, new]: [&Path; 2],
    gate: &Gate,
    settings: &Settings,
    budget: Budget,
    progress: &mut dyn FnMut(f64),
) -> Result<Diff> {
    let models = match (Stored::open(old)?, Stored::open(new)?) {
        (Some(old), Some(new)) => compare_stored(old, new, gate, settings)?,
        (None, None) => {
            let models = [
                Model::open_with(old, &settings.reading)?,
                Model::open_with(new, &settings.reading)?,
            ];
            vec![compare_models(&models, gate, settings, budget, progress)?]
        }
        (stored, _) => {
            let (result, other) = if stored.is_some() { (old, new) } else { (new, old) };
            // A wrong path is the likelier mistake, and this names it.
            Model::open(other)?;
            return Err(Error::invalid(format!(
                "{} is a stored result and {} is a model; profile it first, or give two models",
                result.display(),
                other.display()
            )));
        }
    };
    Ok(Diff::new([old, new].map(|path| Paths::here().path(&path.to_string_lossy())), models))
}

/// Every turn lowers and plans anew, so that each has its own places in memory.
fn compare_models(
    models: &[Model; 2],
    gate: &Gate,
    settings: &Settings,
    budget: Budget,
    progress: &mut dyn FnMut(f64),
) -> Result<ModelDiff> {
    let name = |model: &Model| Paths::here().path(&model.name);
    let mut sides =
        models.each_ref().map(|model| Subject { name: name(model), ..Subject::default() });
    let python = settings.new_python.clone().or(settings.python.clone());
    let settings = [settings, &Settings { python, ..settings.clone() }];
    let (mut turns, each) = match budget {
        Budget::Time(time) => (TURNS, Budget::Time(time / TURNS as u32)),
        Budget::Runs(runs) => (TURNS, Budget::Runs(runs.div_ceil(TURNS as u32))),
        Budget::Quick => (1, budget),
    };
    loop {
        for turn in sides[0].digests.len()..turns {
            // Going first in every turn could be an advantage.
            for (place, side) in [turn % 2, 1 - turn % 2].into_iter().enumerate() {
                let done =
                    |share: f64| ((2 * turn + place) as f64 + share.min(1.0)) / (2 * turns) as f64;
                let run = models[side]
                    .profile_to_compare(settings[side], each, &mut |s| progress(done(s)))?;
                sides[side].digests.push(Digest::of(&run)?);
            }
        }
        let compared = compare(&sides[0], &sides[1], gate);
        let is_suspect = |change: &Change| {
            let sizes = change.effect.zip(gate.smallest_slowdown(change.metric));
            sizes.is_some_and(|(effect, smallest)| match turns < CONFIRMING_TURNS {
                true => effect >= smallest / 2.0,
                false => effect >= smallest && change.verdict == Ruling::Inconclusive,
            })
        };
        // A gain that is not sure yet would excuse what fails.
        let gain = compared
            .deciding_time()
            .filter(|time| time.effect < Some(-LIKELY_GAIN) && time.effect.is_some());
        let may_be_excused = compared.verdict() == Ruling::Regression
            && gain.is_some_and(|time| time.verdict != Ruling::Better);
        let is_open = may_be_excused || compared.changes.iter().any(is_suspect);
        if budget == Budget::Quick || turns >= MOST_TURNS || !is_open {
            return Ok(compared);
        }
        turns += TURNS;
    }
}

fn compare(old: &Subject, new: &Subject, gate: &Gate) -> ModelDiff {
    let mut compared = ModelDiff { model: new.name.clone(), ..ModelDiff::default() };
    let (Some(before), Some(after)) = (old.digests.last(), new.digests.last()) else {
        let cause = new.failure.as_deref().unwrap_or("it is still pending on the new side");
        compared.changes.push(failure([old, new].map(|side| side.digests.is_empty()), cause, gate));
        compared.notes.push("It has no result on one side, so nothing else is compared.".into());
        return compared;
    };
    let has_baseline = before.measured.is_none() || after.measured.is_none();
    let portable = has_baseline.then(|| [before.portable(), after.portable()]);
    let matching = Matching::new(portable.as_ref().map_or([before, after], |both| both.each_ref()));
    counts::list_ops(&matching, &mut compared);
    fusions::list(&matching, &mut compared);
    let is_alike = |digest: &&Digest| runs_alike(digest, after);
    let timed = Processes::new(
        [&old.digests, &new.digests].map(|side| side.iter().filter(is_alike).collect()),
    );
    let timed = timed.filter(|_| runs_alike(before, after));
    let counts = counts::gate(&matching, timed.as_ref(), gate, &mut compared);
    if !has_baseline {
        compare_measured(&old.digests, &new.digests, &matching, gate, &mut compared);
    }
    compared.changes.extend(counts);
    placement::gate([before, after], gate, &mut compared);
    compare_agreement([before, after], gate, &mut compared);
    excuse_for_speed(gate, &mut compared);
    rank(&mut compared.changes);
    compared
}

/// The whole model first, and then the ops by the time that they add. A type counts for what it adds
/// beyond those of its ops that fail by name.
fn rank(changes: &mut [Change]) {
    let fails_by_name = |c: &&Change| c.name.is_some() && c.verdict == Ruling::Regression;
    let named: Vec<_> = changes.iter().filter(fails_by_name).cloned().collect();
    let added = |change: &Change| {
        let own = named
            .iter()
            .filter(|c| change.name.is_none() && (&c.op, c.metric) == (&change.op, change.metric));
        let beyond = change.added_ms.unwrap_or(0.0) - own.filter_map(|c| c.added_ms).sum::<f64>();
        if change.op.is_some() { beyond } else { f64::INFINITY }
    };
    changes.sort_by(|a, b| added(b).total_cmp(&added(a)));
}

/// A model that is surely faster fails only on a budget that the user set.
fn excuse_for_speed(gate: &Gate, compared: &mut ModelDiff) {
    if compared.deciding_time().is_none_or(|time| time.verdict != Ruling::Better) {
        return;
    }
    let is_excused = |change: &&mut Change| {
        change.verdict == Ruling::Regression
            && !gate.has_budget(change.metric)
            && !matches!(
                change.metric,
                Metric::Failures | Metric::Uncounted | Metric::Partitions | Metric::LeftOut
            )
    };
    compared
        .changes
        .iter_mut()
        .filter(is_excused)
        .for_each(|change| change.verdict = Ruling::Allowed);
}

fn runs_alike(one: &Digest, other: &Digest) -> bool {
    one.measured.as_ref().zip(other.measured.as_ref()).is_some_and(|(a, b)| a.runs_like(b))
}

/// Times and memory hold for one host, whose latest result need not be the old side's last.
fn compare_measured(
    old: &[Digest],
    new: &[Digest],
    latest: &Matching,
    gate: &Gate,
    compared: &mut ModelDiff,
) {
    let [before, after] = latest.sides;
    let is_alike = |digest: &&Digest| runs_alike(digest, after);
    let mut alike: Vec<_> = old.iter().filter(is_alike).collect();
    if alike.is_empty() {
        alike = old.iter().collect();
    }
    let earlier = alike.last().filter(|last| !std::ptr::eq(**last, before));
    // A program that has changed since then would be blamed for what was accepted.
    let earlier = earlier.filter(|earlier| earlier.portable().has_work_of(&before.portable()));
    let rematched = earlier.map(|earlier| Matching::new([earlier, after]));
    if rematched.is_none() && !is_alike(&before) {
        alike = vec![before];
    }
    let matching = rematched.as_ref().unwrap_or(latest);
    times::gate([alike, new.iter().collect()], matching, gate, compared);
    let peaks = counts::peaks(matching, gate, &mut compared.notes);
    compared.changes.extend(peaks);
}

fn compare_agreement(sides: [&Digest; 2], gate: &Gate, compared: &mut ModelDiff) {
    let disagree = sides.map(|side| side.plans_agree == Some(false));
    if disagree == [false; 2] {
        return;
    }
    let which = match disagree {
        [true, true] => "both sides",
        [true, false] => "the old side",
        _ => "the new side",
    };
    compared.notes.push(format!(
        "On {which} the fused plan's results differ from those as written, so its time is not gated."
    ));
    if sides[0].plans_agree.is_some() {
        compared.changes.push(failure(disagree, "its two plans give different results", gate));
    }
}
