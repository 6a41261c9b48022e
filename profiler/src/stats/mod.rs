//! What is in a model, found without running it.

pub(crate) mod parameters;
mod quantizable;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use opscope_ir::{Domain, Module, Name, Op, Type};
use opscope_lower::{Limit, Lowered, Options};
use opscope_reports::{EntryPoint, Obstacle, OpCount, Port, Stats, TypeCost};
use opscope_runtime::Error;

use crate::{Model, Result, Settings};

impl Model {
    /// Counts ops, parameters and arithmetic. What cannot be costed or run is listed, not an error.
    pub fn stats(&self, settings: &Settings) -> Result<Stats> {
        let mut stats = Stats::default();
        (stats.model, stats.format) = (self.name.clone(), self.format.to_string());
        (stats.dialect, stats.warnings) = (self.dialect().1.into(), self.warnings.clone());
        stats.entries = opscope_lower::entries(&self.module).into_iter().map(entry_point).collect();
        stats.parameters = parameters::stored(&self.module);
        count(&self.module, false, &mut stats.counts);

        let options = settings.lowering();
        let in_model = |error| crate::Error::from(error).in_file(&self.name);
        let is_chosen =
            options.entry.is_some() || !options.fetches.is_empty() || settings.target.is_some();
        match self.lower_to_count(settings) {
            Ok(lowered) => {
                stats.unstored_weights = parameters::unstored(&lowered.graph, &stats.parameters);
                let ops = lowered.graph.origins.keys().map(|origin| lowered.copies[origin]);
                let most = Limit::new(&self.module, &options).most;
                match ops.fold(0, u64::saturating_add) < most as u64 {
                    true => stats.next_command = self.next_command(&lowered, settings),
                    false => stats.warnings.push(format!(
                        "It cannot be run: with calls inlined, the limit of {most} ops is passed."
                    )),
                }
                stats.placement = self.placement(&lowered, settings)?;
                stats.quantizable = quantizable::quantizable(&lowered, &stats);
                add_costs(&mut stats, lowered);
            }
            Err(error @ (Error::Interrupted | Error::OutOfMemory { .. })) => {
                return Err(in_model(error));
            }
            // What the user asked for by name has to be there.
            Err(error) if is_chosen || options.states_sizes() => return Err(in_model(error)),
            Err(error) => {
                stats.warnings.push(format!("No costs are counted: {error}."));
                let ops = self.module.walk().map(|id| &self.module[id]);
                let unknown = ops.filter(|op| {
                    !op.synthetic && !is_structural(op) && !opscope_lower::is_supported(op)
                });
                stats.unrunnable =
                    obstacles(unknown.map(|op| (&*op.name, "this op is not supported", 1)));
            }
        }
        Ok(stats)
    }

    /// An op that is invalid at the sizes that the user states is taken to contradict them.
    pub(crate) fn lower_to_count(&self, settings: &Settings) -> opscope_runtime::Result<Lowered> {
        let options = Options { only_counts: true, ..settings.lowering() };
        let lowered = opscope_lower::lower(&self.module, &options)?;
        let of_ops = lowered.failures.iter().filter(|failure| failure.op.is_some());
        let mut errors = of_ops.map(|failure| &failure.error).filter(|_| options.states_sizes());
        match errors.find(|error| matches!(error, Error::Invalid(_))) {
            Some(error) => Err(error.clone().at("with these sizes")),
            None => Ok(lowered),
        }
    }

    fn next_command(&self, lowered: &Lowered, settings: &Settings) -> Option<String> {
        let options = settings.lowering();
        let mut words = vec!["opscope".to_owned(), "profile".into(), self.name.clone()];
        let mut flag = |name: &str, value: String| words.extend([name.to_owned(), value]);
        options.entry.iter().for_each(|entry| flag("--entry", entry.clone()));
        options.fetches.iter().for_each(|fetch| flag("--fetch", fetch.clone()));
        for (name, sizes) in &options.shapes {
            let sizes: Vec<_> = sizes.iter().map(usize::to_string).collect();
            flag("--shape", format!("{name}={}", sizes.join("x")));
        }
        for (name, sizes) in &options.named_shapes {
            let last = if sizes.len() == 1 { "," } else { "" };
            flag("--shape", format!("{name}={}{last}", sizes.join(",")));
        }
        options.dims.iter().for_each(|(name, size)| flag("--dim", format!("{name}={size}")));
        lowered.unbound.iter().for_each(|name| flag("--dim", format!("{name}=N")));
        settings.target.iter().for_each(|own| flag("--target", own.path.display().to_string()));
        // The first failure asks for those.
        let failures = &lowered.failures[usize::from(!lowered.unbound.is_empty())..];
        words.extend((!failures.is_empty()).then(|| "--skip-unsupported".into()));
        let can_run = failures.iter().all(|failure| matches!(failure.error, Error::Unsupported(_)));
        command_line(words.iter().map(String::as_str)).filter(|_| can_run)
    }
}

/// Words as a shell takes them. After a first word, `=` and `,` need no quotes.
pub fn command_line<'a>(words: impl Iterator<Item = &'a str>) -> Option<String> {
    let quoted = |word: &str| match shlex::try_quote(&word.replace(['=', ','], "_")).ok()? {
        Cow::Borrowed(_) => Some(word.to_owned()),
        Cow::Owned(_) => shlex::try_quote(word).ok().map(Cow::into_owned),
    };
    Some(words.map(quoted).collect::<Option<Vec<_>>>()?.join(" "))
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

fn count(module: &Module, embedded: bool, counts: &mut Vec<OpCount>) {
    let mut rows = HashMap::<(&str, &str, bool), usize>::new();
    let mut pending: Vec<_> = module.roots.iter().rev().map(|&root| (root, "")).collect();
    while let Some((id, outer)) = pending.pop() {
        let op = &module[id];
        let function = if op.is_function() { op.symbol_name().unwrap_or(outer) } else { outer };
        pending.extend(op.children().rev().map(|child| (child, function)));
        op.embedded_modules().for_each(|inner| count(inner, true, counts));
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

fn add_costs(stats: &mut Stats, lowered: Lowered) {
    let Lowered { graph, entry, notices, failures, dimensions, copies, .. } = lowered;
    let size = |(name, size): (Name, Option<usize>)| (name.to_string(), size.map(|n| n as u64));
    stats.dimensions = dimensions.into_iter().map(size).collect();
    stats.warnings.extend(notices);
    stats.warnings.extend(
        failures
            .iter()
            .filter(|failure| failure.op.is_none())
            .map(|failure| format!("{}.", failure.error)),
    );
    let failed = failures
        .iter()
        .filter_map(|failure| Some((&**failure.op.as_ref()?, failure.cause.as_str(), 1)));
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
                    *sum = sum.saturating_add(each.saturating_mul(calls).saturating_mul(copies[id]))
                };
                add(&mut total.macs, cost.work.macs);
                add(&mut total.flops, cost.work.flops);
                add(&mut total.transcendentals, cost.work.transcendentals);
                add(&mut total.bytes, cost.bytes_read.saturating_add(cost.bytes_written));
            }
            (Some(cost), None) if cost == Default::default() => {}
            (Some(_), None) => {
                uncosted.push((&*origin.op, "how often it runs depends on data", copies[id]))
            }
            (None, _) => uncosted.push((
                &*origin.op,
                origin.skipped.as_deref().unwrap_or("its work depends on data"),
                copies[id],
            )),
        }
    }
    stats.costed_entry = Some(entry.to_string());
    stats.costs = totals.into_values().collect();
    stats.uncosted = obstacles(uncosted);
}

/// Groups ops by type and reason, the most frequent first.
pub(crate) fn obstacles<'a>(
    ops: impl IntoIterator<Item = (&'a str, &'a str, u64)>,
) -> Vec<Obstacle> {
    let mut counts = BTreeMap::<(&str, &str), u64>::new();
    for (op, reason, count) in ops {
        let sum = counts.entry((op, reason)).or_default();
        *sum = sum.saturating_add(count);
    }
    let rows = counts.into_iter().map(|((op, reason), count)| Obstacle {
        op: op.into(),
        count,
        reason: reason.into(),
    });
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.count));
    rows
}
