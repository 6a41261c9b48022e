//! What is in a model, found without running it.

use std::collections::{BTreeMap, HashMap};

use opscope_datasets::usages;
use opscope_ir::{Attribute, DType, Domain, Module, Name, Op, TensorType, Type};
use opscope_lower::Lowered;
use opscope_reports::{EntryPoint, Obstacle, OpCount, Parameters, Port, Stats, TypeCost};
use opscope_runtime::{Graph, Role};

use crate::{Model, Result, Settings};

impl Model {
    /// Counts ops, parameters and arithmetic. What cannot be costed or run is listed, not an error.
    pub fn stats(&self, settings: &Settings) -> Result<Stats> {
        let mut stats = Stats {
            model: self.name.clone(),
            format: self.format.to_string(),
            dialect: self.dialect().1.into(),
            entries: opscope_lower::entries(&self.module).into_iter().map(entry_point).collect(),
            warnings: self.warnings.clone(),
            ..Stats::default()
        };
        let mut parameters = Vec::new();
        count(&self.module, false, &mut stats.counts, &mut parameters);
        parameters.extend(self.module.bundle.variables.values().map(|tensor| tensor.ty().clone()));

        match opscope_lower::lower(&self.module, &settings.lowering()) {
            Ok(lowered) => {
                parameters.extend(weights_without_values(&lowered.graph));
                stats.next_command = self.next_command(&lowered, settings);
                add_costs(&mut stats, lowered);
            }
            // What the user asked for by name has to be there.
            Err(error)
                if settings.entry.is_some()
                    || !settings.shapes.is_empty()
                    || !settings.fetches.is_empty() =>
            {
                return Err(crate::Error::from(error).in_file(&self.name));
            }
            Err(error) => {
                stats.warnings.push(format!("No costs are counted: {error}."));
                let ops = self.module.walk().map(|id| &self.module[id]);
                let unknown = ops.filter(|op| {
                    !op.synthetic && !is_structural(op) && !opscope_lower::is_supported(op)
                });
                stats.unrunnable =
                    obstacles(unknown.map(|op| (&*op.name, "this op is not supported")));
            }
        }
        stats.parameters = by_element_type(parameters);
        Ok(stats)
    }

    fn next_command(&self, lowered: &Lowered, settings: &Settings) -> Option<String> {
        let mut words = vec!["opscope".to_owned(), "profile".into(), self.name.clone()];
        let spelled =
            |sizes: &[usize]| sizes.iter().map(usize::to_string).collect::<Vec<_>>().join("x");
        words.extend(settings.entry.iter().flat_map(|entry| ["--entry".into(), entry.clone()]));
        words.extend(settings.fetches.iter().flat_map(|fetch| ["--fetch".into(), fetch.clone()]));
        words.extend(
            settings
                .shapes
                .iter()
                .flat_map(|(name, sizes)| ["--shape".into(), format!("{name}={}", spelled(sizes))]),
        );
        words.extend((!lowered.failures.is_empty()).then(|| "--skip-unsupported".into()));
        let is_unsupported = |failure: &opscope_lower::Failure| {
            matches!(failure.error, opscope_runtime::Error::Unsupported(_))
        };
        let can_run = lowered.substituted && lowered.failures.iter().all(is_unsupported);
        shlex::try_join(words.iter().map(String::as_str)).ok().filter(|_| can_run)
    }
}

/// `1x?x3xf32`, as shapes are shown everywhere.
fn shape_of(ty: &Type) -> String {
    let text = ty.to_string().replace("!tf_type.", "");
    text.strip_prefix("tensor<")
        .and_then(|inner| inner.strip_suffix('>'))
        .unwrap_or(&text)
        .to_owned()
}

fn entry_point(entry: opscope_lower::Entry) -> EntryPoint {
    let ports = |ports: &[(Name, Type)]| {
        ports
            .iter()
            .map(|(name, ty)| Port { name: name.to_string(), shape: shape_of(ty) })
            .collect()
    };
    EntryPoint {
        name: entry.name.to_string(),
        inputs: ports(&entry.inputs),
        outputs: ports(&entry.outputs),
    }
}

/// Whether an op only holds or ends a region.
fn is_structural(op: &Op) -> bool {
    matches!(&*op.name, "builtin.module" | "func.func" | "tf_executor.graph" | "tf_executor.island")
        || op.is_terminator()
}

/// Adds a module's ops to `counts`, and its constants other than scalars to `constants`.
fn count(
    module: &Module,
    embedded: bool,
    counts: &mut Vec<OpCount>,
    constants: &mut Vec<TensorType>,
) {
    let mut rows = HashMap::<(&str, &str, bool), usize>::new();
    let mut pending: Vec<_> = module.roots.iter().rev().map(|&root| (root, "")).collect();
    while let Some((id, outer)) = pending.pop() {
        let op = &module[id];
        let function = if op.is_function() { op.symbol_name().unwrap_or(outer) } else { outer };
        pending.extend(op.children().rev().map(|child| (child, function)));
        op.embedded_modules().for_each(|inner| count(inner, true, counts, constants));
        let value = op.attributes.get("value").and_then(Attribute::as_tensor);
        constants.extend(
            value.filter(|tensor| !tensor.shape().is_empty()).map(|tensor| tensor.ty().clone()),
        );
        if !op.synthetic {
            let custom = op.is_in("tfl", Domain::CUSTOM) || op.is_in("tfl", Domain::FLEX);
            let row = *rows.entry((function, &op.name, custom)).or_insert_with(|| {
                let (function, structural) = (function.to_owned(), is_structural(op));
                counts.push(OpCount {
                    function,
                    op: op.name.to_string(),
                    count: 0,
                    structural,
                    embedded,
                    custom,
                });
                counts.len() - 1
            });
            counts[row].count += 1;
        }
    }
}

/// Variables that the file only declares, and arguments that are used as weights.
fn weights_without_values(graph: &Graph) -> Vec<TensorType> {
    let usages = usages(graph);
    let weights = graph.inputs.iter().filter(|(id, input)| match input.role {
        Role::Variable => input.stored.is_none(),
        Role::Argument | Role::Frozen => usages[*id].is_parameter(),
        Role::Elided | Role::Substitute => false,
    });
    weights.map(|(_, input)| input.ty.clone()).collect()
}

fn by_element_type(tensors: Vec<TensorType>) -> Vec<Parameters> {
    let mut rows = BTreeMap::<DType, Parameters>::new();
    for ty in tensors.iter().filter(|ty| ty.dtype != DType::String) {
        let row = rows
            .entry(ty.dtype)
            .or_insert_with(|| Parameters { dtype: ty.dtype.to_string(), ..Parameters::default() });
        row.tensors += 1;
        row.elements = row.elements.saturating_add(ty.count() as u64);
        row.bytes = row.bytes.saturating_add(ty.byte_size() as u64);
    }
    let mut rows: Vec<_> = rows.into_values().collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.bytes));
    rows
}

fn add_costs(stats: &mut Stats, Lowered { graph, entry, notices, failures, .. }: Lowered) {
    stats.warnings.extend(notices);
    stats.warnings.extend(
        failures
            .iter()
            .filter(|failure| failure.op.is_none())
            .map(|failure| format!("{}.", failure.error)),
    );
    let failed = failures
        .iter()
        .filter_map(|failure| Some((&**failure.op.as_ref()?, failure.cause.as_str())));
    stats.unrunnable = obstacles(failed);
    let costs = match graph.costs_as_written() {
        Ok(costs) => costs,
        Err(error) => return stats.warnings.push(format!("No costs are counted: {error}.")),
    };

    let (calls, mut totals, mut uncosted) =
        (graph.static_calls(), BTreeMap::<&str, TypeCost>::new(), Vec::new());
    for id in graph.step_origins() {
        let origin = &graph.origins[id];
        match (costs[id], calls[origin.block]) {
            (Some(cost), Some(calls)) => {
                let total = totals.entry(&origin.op).or_insert_with(|| TypeCost {
                    op: origin.op.to_string(),
                    ..TypeCost::default()
                });
                let add = |sum: &mut u64, each: u64| {
                    *sum = sum.saturating_add(each.saturating_mul(calls))
                };
                add(&mut total.macs, cost.work.macs);
                add(&mut total.flops, cost.work.flops);
                add(&mut total.bytes, cost.bytes_read.saturating_add(cost.bytes_written));
            }
            (Some(cost), None) if cost == Default::default() => {}
            (Some(_), None) => uncosted.push((&*origin.op, "how often it runs depends on data")),
            (None, _) => uncosted.push((
                &*origin.op,
                origin.skipped.as_deref().unwrap_or("its work depends on data"),
            )),
        }
    }
    stats.costed_entry = Some(entry.to_string());
    stats.costs = totals.into_values().collect();
    stats.uncosted = obstacles(uncosted);
}

/// Groups ops by type and reason, the most frequent first.
fn obstacles<'a>(ops: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<Obstacle> {
    let mut counts = BTreeMap::<(&str, &str), u64>::new();
    ops.into_iter().for_each(|key| *counts.entry(key).or_default() += 1);
    let rows = counts.into_iter().map(|((op, reason), count)| Obstacle {
        op: op.into(),
        count,
        reason: reason.into(),
    });
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.count));
    rows
}
