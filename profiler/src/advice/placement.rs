//! Ops that cut the graph on the user's target.

use opscope_reports::{AdviceKind, Basis, Refusal};

use super::{AS_WRITTEN_PLAN, Case, Gain, Idea};

/// The placement lists the others.
const MOST_IDEAS: usize = 3;

pub(super) fn cutting_ops(case: &Case) -> Vec<Idea> {
    let placement = case.run.summary.placement.as_ref().filter(|_| case.settings.target.is_some());
    let Some(placement) = placement else { return Vec::new() };
    let idea = |refusal: &Refusal| {
        let without = refusal.without.as_ref()?;
        if without.partitions >= placement.partitions() && without.joined_ops == 0 {
            return None;
        }
        let (title, places, target) = (refusal.title(), refusal.places(2), &placement.target);
        let cause = format!("The graph is cut on {target} by {title}{places}: {}.", refusal.reason);
        let rest =
            placement.gain_sentence(refusal).into_iter().chain(refusal.replacement_sentence());
        let text = Vec::from_iter([cause].into_iter().chain(rest)).join(" ");
        let ops = Vec::from_iter(refusal.sites.iter().filter_map(|site| case.run.op(site.op_id?)));
        let gain = Gain {
            saves_ms: refusal.time_ms? + without.joined_ms?,
            interval_ms: None,
            of_ms: case.run.op_time_ms(),
            whose: AS_WRITTEN_PLAN.into(),
            basis: Basis::Estimated,
        };
        Some(Idea { estimate: Some(gain), ..Idea::new(AdviceKind::Placement, text, "", &ops) })
    };
    placement.refusals.iter().filter_map(idea).take(MOST_IDEAS).collect()
}
