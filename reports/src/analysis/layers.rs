//! What the user's runtime takes, beside what good kernels take and what the machine allows.
//!
//! The two join ops differently, so single ops cannot be compared. A layer can: it is the ops that
//! one step of the fused plan stands for, with the runtime's kernels that those ops lead.

use std::collections::{BTreeMap, BTreeSet};

use polars::prelude::*;

use crate::Result;
use crate::frame::{Row, row};
use crate::run::variant::{FUSED, RUNTIME};
use crate::run::{GroupBy, Op, Run, known_sum};
use crate::text::{integer, joined_ops};

/// An op type is part of a layer's name if it has MACs, or this share of the runtime's time there.
const NAMED_SHARE: f64 = 0.2;
const SLIVER: f64 = 0.002;

row! {
    /// One layer, or several that share a key. Without ops, it is time that was tied to none.
    pub struct Layer {
        pub key: String,
        /// The types of its main ops.
        pub types: String,
        /// The runtime's own words for its kernels.
        pub kernels: String,
        pub source: String,
        pub count: u64,
        pub runtime_ms: f64,
        /// Unknown where opscope did not run an op.
        pub fused_ms: Option<f64>,
        pub least_ms: Option<f64>,
        /// What the runtime would gain with good kernels; unknown if it ran on another machine.
        pub gain_ms: Option<f64>,
    }
}

impl Run {
    /// What the runtime could gain most on comes first. With [`GroupBy::Op`], a row is one layer.
    pub fn layers(&self, by: GroupBy) -> Result<Vec<Layer>> {
        if !self.has_runtime_steps() {
            return Ok(Vec::new());
        }
        let mut layers = self.single_layers(by);
        layers.retain(|layer| layer.runtime_ms > 0.0 || layer.fused_ms > Some(0.0));
        let mut rows = Layer::to_frame(&layers)?.lazy();
        if by != GroupBy::Op {
            let blank = ["types", "kernels", "source"].map(|name| lit("").alias(name));
            let sums = ["count", "runtime_ms"].map(|name| col(name).sum());
            let known = ["fused_ms", "least_ms", "gain_ms"].map(known_sum);
            rows = rows.group_by_stable([col("key")]).agg([&sums[..], &known].concat());
            rows = rows.with_columns(blank);
        }
        let mut layers = Layer::from_frame(&rows.collect()?)?;
        for (kernel, runtime_ms) in self.untied()? {
            let gain_ms = (!self.is_traced()).then_some(runtime_ms);
            layers.push(Layer { key: kernel, runtime_ms, gain_ms, ..Layer::default() });
        }
        // Slivers come last, or they would hide the large layers on which the runtime is ahead.
        let sliver_ms = SLIVER * Layer::total(&layers).runtime_ms;
        let is_sliver =
            |layer: &Layer| layer.runtime_ms.max(layer.fused_ms.unwrap_or(0.0)) < sliver_ms;
        let order = |layer: &Layer| layer.gain_ms.unwrap_or(layer.runtime_ms);
        layers.sort_by(|a, b| is_sliver(a).cmp(&is_sliver(b)).then(order(b).total_cmp(&order(a))));
        Ok(layers)
    }

    /// The runtime's kernels that stand for no op of the model, by their kind, in brackets.
    pub(crate) fn untied(&self) -> Result<Vec<(String, f64)>> {
        let mut kinds = indexmap::IndexSet::new();
        let times = self.by_round(RUNTIME, |step| {
            step.ops.is_empty().then(|| kinds.insert_full(step.kernel.clone()).0 as u32)
        })?;
        let rows = self.estimates(times)?.into_iter().filter(|found| found.time_ms > 0.0);
        Ok(rows.map(|found| (format!("({})", kinds[found.key as usize]), found.time_ms)).collect())
    }

    fn single_layers(&self, by: GroupBy) -> Vec<Layer> {
        let (fused, deployed) = (self.leaders(FUSED), self.leaders(RUNTIME));
        let step_of = |id: u32| fused.get(&id).copied().unwrap_or(id);
        let timed: BTreeSet<_> = deployed.values().map(|&leader| step_of(leader)).collect();
        // A step that leads no kernel of the runtime's is part of the one that took it in.
        let layer_of = |id: u32| match deployed.get(&step_of(id)) {
            Some(&leader) if !timed.contains(&step_of(id)) => step_of(leader),
            _ => step_of(id),
        };
        let steps = self.steps.iter().filter(|step| step.variant == RUNTIME);
        let mut members = BTreeMap::<u32, (Vec<&Op>, BTreeSet<&str>)>::new();
        self.ops.iter().for_each(|op| members.entry(layer_of(op.id)).or_default().0.push(op));
        for (leader, step) in steps.filter_map(|s| Some((self.leader(&s.ops)?, s))) {
            members.entry(layer_of(leader)).or_default().1.insert(&step.kernel);
        }
        let layer = |(ops, kernels): (Vec<&Op>, BTreeSet<&str>)| {
            let time = |op: &Op| op.runtime_ms.unwrap_or(0.0);
            let runtime_ms: f64 = ops.iter().map(|op| time(op)).sum();
            let weight = |op: &Op| (time(op), op.fused_ms);
            let main =
                ops.iter().copied().reduce(|a, b| if weight(b) > weight(a) { b } else { a })?;
            let is_named = |op: &&&Op| {
                op.id == main.id || op.macs > Some(0) || time(op) > NAMED_SHARE * runtime_ms
            };
            // Products first, and else in one order, so that like layers have one name.
            let types = ops.iter().filter(is_named).map(|op| (op.macs <= Some(0), &op.op));
            let types = BTreeSet::from_iter(types).into_iter().map(|(_, op)| op);
            let types = joined_ops(&Vec::from_iter(types));
            let fused_ms: Option<f64> = ops.iter().map(|op| op.fused_ms).sum();
            Some(Layer {
                key: match by {
                    GroupBy::Type => types.clone(),
                    GroupBy::Shape => format!("{types} {}", main.signature()),
                    GroupBy::Op if !main.scope.is_empty() => main.scope.clone(),
                    by => by.keys(main).0,
                },
                types,
                kernels: Vec::from_iter(kernels).join(", "),
                source: main
                    .source()
                    .map(|_| main.place())
                    .filter(|place| *place != main.scope)
                    .unwrap_or_default(),
                count: 1,
                runtime_ms,
                fused_ms,
                least_ms: ops.iter().map(|op| op.least_ms).sum(),
                gain_ms: fused_ms.filter(|_| !self.is_traced()).map(|ms| runtime_ms - ms),
            })
        };
        members.into_values().filter_map(layer).collect()
    }
}

impl Layer {
    /// The first `top` rows, and the others as one.
    pub(crate) fn with_rest(layers: &[Layer], top: usize) -> Vec<Layer> {
        if layers.len() <= top.saturating_add(1) {
            return layers.to_vec();
        }
        let (first, rest) = layers.split_at(top);
        let key = format!("({} more)", integer(rest.len() as u64));
        first.iter().cloned().chain([Layer { key, ..Layer::total(rest) }]).collect()
    }

    pub(crate) fn total(layers: &[Layer]) -> Layer {
        let known =
            |time: fn(&Layer) -> Option<f64>| layers.iter().filter_map(time).reduce(|a, b| a + b);
        Layer {
            count: layers.iter().map(|layer| layer.count).sum(),
            runtime_ms: layers.iter().map(|layer| layer.runtime_ms).sum(),
            fused_ms: known(|layer| layer.fused_ms),
            least_ms: known(|layer| layer.least_ms),
            gain_ms: known(|layer| layer.gain_ms),
            ..Layer::default()
        }
    }
}
