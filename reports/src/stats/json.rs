//! The object that `opscope stats --json` prints.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::stats::{Stats, TypeCost};

impl Stats {
    pub fn json(&self) -> Value {
        let mut by_function = BTreeMap::<&str, BTreeMap<&str, u64>>::new();
        for row in &self.counts {
            *by_function.entry(&row.function).or_default().entry(&row.op).or_default() += row.count;
        }
        let mut ops = self.histogram(|row| !row.embedded && !row.custom);
        let custom_ops = self.histogram(|row| row.custom);
        for count in custom_ops.values() {
            *ops.entry("CUSTOM").or_default() += count;
        }
        let [macs, flops, transcendentals, bytes] =
            self.totals().map_or([None; 4], |t| t.map(Some));
        let uncosted = self.uncosted_types();
        let cost = |cost: &TypeCost| {
            let mut row = json!(cost);
            row["partial"] =
                (uncosted.contains(&*cost.op) || cost.figures().contains(&u64::MAX)).into();
            row
        };
        let mut object = json!({
            "model": self.model,
            "format": self.format,
            "dialect": self.dialect,
            "ops": ops,
            "custom_ops": custom_ops,
            "embedded_ops": self.histogram(|row| row.embedded),
            "structural": self.histogram(|row| row.structural).keys().collect::<Vec<_>>(),
            "by_function": by_function,
            "entries": self.entries,
            "parameters": self.parameters,
            "costed_entry": self.costed_entry,
            "unstored_weights": self.unstored_weights,
            "dimensions": self.dimensions.iter().cloned().collect::<BTreeMap<_, _>>(),
            "macs": macs,
            "flops": flops,
            "transcendentals": transcendentals,
            "bytes": bytes,
            "partial": self.is_partial(),
            "costs": self.costs.iter().map(cost).collect::<Vec<_>>(),
            "uncosted": self.uncosted,
            "unrunnable": self.unrunnable,
            "quantizable": self.quantizable,
            "warnings": self.warnings,
            "next_command": self.next_command,
        });
        if let Some(placement) = &self.placement {
            object["placement"] = placement.json();
        }
        if let Some(found) = &self.clusters {
            let cluster = |ops: &BTreeMap<String, u64>| json!({ "size": ops.values().sum::<u64>(), "ops": ops });
            object["clusters"] = found.clusters.iter().map(cluster).collect();
            object["unclustered"] = cluster(&found.unclustered);
            object["separators"] = json!(found.separators);
        }
        object
    }
}
