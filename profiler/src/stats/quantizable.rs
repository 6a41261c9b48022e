//! How much of a model could be int8, found without running it.

use std::collections::{BTreeMap, BTreeSet};

use opscope_lower::Lowered;
use opscope_lower::precision::{Precision, layers};
use opscope_reports::{Quantizable, Stats};

use super::obstacles;
use super::parameters::{freeze_weights, total_bytes};

/// `stats` has the model's parameters. `None` without products or convolutions.
pub(super) fn quantizable(lowered: &Lowered, stats: &Stats) -> Option<Quantizable> {
    let mut graph = lowered.graph.clone();
    freeze_weights(&mut graph, &stats.parameters);
    let (graph, calls) = (graph.bound_without_values(), graph.static_calls());
    let ([mut macs, mut all_macs], mut weights, mut refused) =
        ([0u64; 2], BTreeMap::new(), BTreeSet::new());
    for layer in layers(&graph) {
        let (origin, copies) = (&graph.origins[layer.origin], lowered.copies[layer.origin]);
        // Where data decides how often a layer runs, it counts once.
        let work =
            layer.macs.saturating_mul(calls[origin.block].unwrap_or(1)).saturating_mul(copies);
        all_macs = all_macs.saturating_add(work);
        match layer.refusal(Precision::Int8) {
            Some(reason) => _ = refused.insert((layer.origin, &*origin.op, reason, copies)),
            None => {
                macs = macs.saturating_add(work);
                weights.extend(layer.stored_weights());
            }
        }
    }
    let weight_bytes = weights.into_values().fold(0, u64::saturating_add);
    let all_bytes =
        total_bytes(&stats.parameters).saturating_add(total_bytes(&stats.unstored_weights));
    (all_macs > 0).then(|| Quantizable {
        macs,
        macs_share: macs as f64 / all_macs as f64,
        weight_bytes,
        weights_share: (weight_bytes as f64 / all_bytes.max(1) as f64).min(1.0),
        in_float: obstacles(refused.into_iter().map(|(_, op, reason, count)| (op, reason, count))),
    })
}
