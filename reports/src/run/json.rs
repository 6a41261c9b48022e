//! The object that `opscope profile --json` prints.

use serde::Serialize;
use serde_json::{Value, json};

use crate::Result;
use crate::run::variant::AS_WRITTEN;
use crate::run::{GroupBy, Note, Op, Run};

const MISJUDGED: usize = 10;

impl Run {
    /// The summary, with costs, time by op type and findings. Single ops are in `ops.parquet`.
    pub fn json(&self) -> Result<Value> {
        let by_type = self.grouped(GroupBy::Type)?.into_iter().map(|group| {
            json!({
                "op": group.key, "count": group.count, "calls": group.calls, "time_ms": group.time_ms,
                "macs": group.macs, "flops": group.flops, "bytes": group.bytes,
            })
        });
        let fusions =
            self.ranked_findings().into_iter().map(|found| self.with_sites(found, &found.sites));
        let blocked = self.ranked_blocked().into_iter().map(|blocked| {
            let mut row = self.with_sites(blocked, &blocked.sites)?;
            let culprits = blocked.culprits.iter().map(|id| self.op((*id)?).map(Op::label));
            row["culprits"] = culprits.collect();
            Ok(row)
        });

        let mut object = serde_json::to_value(&self.summary)?;
        object["notes"] = self.notes().iter().map(with_message).collect::<Result<_>>()?;
        object["runs"] = self.runs(AS_WRITTEN, false).count().into();
        object["macs"] = self.total(|op| op.macs).into();
        object["flops"] = self.total(|op| op.flops).into();
        object["bytes"] = self.total(Op::bytes).into();
        object["transcendentals"] = self.total(|op| op.transcendentals).into();
        object["partial"] =
            json!({ "times": self.has_skipped_ops(), "costs": self.uncosted_ops() > 0 });
        object["least_ms"] = self.least_ms().into();
        object["by_type"] = by_type.collect();
        if self.summary.runtime.is_some() {
            object["runtime"]["by_type"] = self.runtime_by_type()?;
            object["runtime"]["layers"] = serde_json::to_value(self.layers(GroupBy::Op)?)?;
        }
        if let Some(placement) = &self.summary.placement {
            object["placement"] = placement.json();
        }
        object["advice"] = serde_json::to_value(&self.advice)?;
        object["gain"] = serde_json::to_value(self.gain())?;
        object["fusions"] = fusions.collect::<Result<_>>()?;
        object["blocked"] = blocked.collect::<Result<_>>()?;
        if let Some(audit) = self.audit() {
            let misjudged = audit.ops.iter().take(MISJUDGED).map(|judged| {
                json!({
                    "op": judged.op.op, "name": judged.op.label(), "key": judged.op.tfrt_key,
                    "cost": judged.op.tfrt_cost, "call_ms": judged.call_ms,
                    "cost_share": judged.cost_share, "time_share": judged.time_share,
                })
            });
            object["cost_audit"] = json!({
                "rank_correlation": audit.rank_correlation,
                "critical_path_ms": audit.critical_ms,
                "speedup_limit": audit.speedup_limit,
                "misjudged": misjudged.collect::<Value>(),
            });
        }
        if !self.batches.is_empty() {
            object["batches"] = serde_json::to_value(&self.batches)?;
            object["padding_ms"] = self.padding().1.into();
        }
        Ok(object)
    }

    /// Kernels that are tied to no op have rows of their own.
    fn runtime_by_type(&self) -> Result<Value> {
        let mut times = indexmap::IndexMap::<String, f64>::from_iter(self.untied()?);
        for (op, ms) in self.ops.iter().filter_map(|op| Some((op, op.runtime_ms?))) {
            *times.entry(op.op.clone()).or_default() += ms;
        }
        times.retain(|_, ms| *ms > 0.0);
        times.sort_by(|_, a, _, b| b.total_cmp(a));
        Ok(times.into_iter().map(|(op, ms)| json!({ "op": op, "time_ms": ms })).collect())
    }

    /// `sites` becomes their number, and `site_names` the name of the first op of each.
    fn with_sites(&self, row: &impl Serialize, sites: &[Vec<u32>]) -> Result<Value> {
        let mut row = serde_json::to_value(row)?;
        row["sites"] = sites.len().into();
        row["site_names"] =
            sites.iter().map(|site| self.op(*site.first()?).map(Op::label)).collect();
        Ok(row)
    }
}

fn with_message(note: &Note) -> Result<Value> {
    let mut object = serde_json::to_value(note)?;
    object["message"] = note.to_string().into();
    Ok(object)
}
