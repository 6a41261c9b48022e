//! What a gate needs of a placement.

use serde::{Deserialize, Serialize};

use crate::Placement;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Placed {
    pub target: String,
    pub partitions: u64,
    pub left_out: Vec<LeftOut>,
}

/// The ops of one type, named after the first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LeftOut {
    pub op: String,
    pub count: u64,
    pub name: String,
    pub reason: String,
}

impl Placed {
    pub(super) fn of(placement: &Placement) -> Placed {
        let mut left_out = indexmap::IndexMap::new();
        for refusal in &placement.refusals {
            let row = left_out.entry(&refusal.op).or_insert_with(|| LeftOut {
                op: refusal.op.clone(),
                count: 0,
                name: refusal.sites.first().map(|site| site.name.clone()).unwrap_or_default(),
                reason: refusal.reason.clone(),
            });
            row.count += refusal.sites.len() as u64;
        }
        let (target, partitions) = (placement.target.clone(), placement.partitions());
        Placed { target, partitions, left_out: left_out.into_values().collect() }
    }
}
