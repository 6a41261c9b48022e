//! The messages for a model that cannot be run, and for results that are not its own.

use opscope_ir::Name;
use opscope_lower::{Failure, Lowered};
use opscope_runtime::{Graph, InputId, Role};

use crate::{Error, ErrorKind, Result, Settings};

/// Reports everything that could not be lowered, each op type once.
pub(super) fn refuse_failures(lowered: &Lowered, settings: &Settings) -> Result<()> {
    const MOST_LISTED: usize = 40;
    let is_unsupported =
        |failure: &Failure| Error::from(failure.error.clone()).kind() == ErrorKind::Unsupported;
    let all_unsupported = lowered.failures.iter().all(is_unsupported);
    let is_skipped = all_unsupported && settings.skip_unsupported;
    // The user's runtime needs only the inputs.
    let is_spared = settings.has_runtime() && lowered.failures.iter().all(|f| f.op.is_some());
    if lowered.failures.is_empty() || is_skipped || is_spared {
        return Ok(());
    }
    let mut groups = indexmap::IndexMap::<String, (&Failure, usize)>::new();
    for failure in &lowered.failures {
        let key = failure.op.as_ref().map_or_else(|| failure.error.to_string(), Name::to_string);
        groups.entry(key).or_insert((failure, 0)).1 += 1;
    }
    let line = |(failure, count): &(&Failure, usize)| match count {
        1 => failure.error.to_string(),
        _ => format!("{} ({count} such ops)", failure.error),
    };
    let mut lines: Vec<_> = groups.values().take(MOST_LISTED).map(line).collect();
    lines.extend(
        (groups.len() > MOST_LISTED).then(|| format!("and {} more", groups.len() - MOST_LISTED)),
    );
    let mut message = match &lines[..] {
        [only] => only.clone(),
        _ => format!("the model cannot be run:\n  {}", lines.join("\n  ")),
    };
    if all_unsupported {
        message.push_str("\nAdd --skip-unsupported to run the rest.");
    }
    let kind = lowered
        .failures
        .iter()
        .find(|failure| !is_unsupported(failure))
        .unwrap_or(&lowered.failures[0]);
    let mut error = Error::new(Error::from(kind.error.clone()).kind(), message);
    error.unbound = lowered.unbound.iter().map(Name::to_string).collect();
    Err(error)
}

/// Refuses what depends on the synthetic values of `stand_ins`, unless the settings allow it.
pub(crate) fn refuse_stand_ins(
    graph: &Graph,
    stand_ins: &[InputId],
    settings: &Settings,
) -> Result<()> {
    let behind = graph.inputs_behind(&graph.results);
    let inputs = stand_ins.iter().filter(|&&id| behind.contains(id)).map(|&id| &graph.inputs[id]);
    let (skipped, weights): (Vec<_>, Vec<_>) =
        inputs.partition(|input| input.role == Role::Substitute);
    let cause = match &weights[..] {
        _ if settings.allow_synthetic => return Ok(()),
        [] if skipped.is_empty() => return Ok(()),
        [] => "a skipped op".into(),
        [only] => format!("the weight {:?}, which the model's files leave out", only.name),
        [first, ..] => format!(
            "{} weights that the model's files leave out, such as {:?}",
            weights.len(),
            first.name
        ),
    };
    Err(Error::invalid(format!(
        "the results depend on {cause}. Add --allow-synthetic to use synthetic values instead"
    )))
}
