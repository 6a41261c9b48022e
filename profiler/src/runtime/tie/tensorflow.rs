//! TensorFlow's nodes. A fused node has its last op's name, and one from an inlined function has the
//! names of its calls before its own.

use std::collections::{HashMap, HashSet};

use opscope_runtime::OriginId;

use super::{Kernel, SourceOps};
use crate::runtime::recorded::events::Event;
use crate::runtime::recorded::timeline::{Call, Tally, extent, tally};

const CALLERS: [&str; 5] = ["While", "If", "Case", "PartitionedCall", "BatchFunction"];

/// The nodes among the events. One is named `node:Type`, unless it is asynchronous.
pub fn calls(events: &[Event]) -> Vec<Call<'_>> {
    let (mut calls, mut open) = (Vec::<Call>::new(), HashMap::<_, Vec<usize>>::new());
    for event in events {
        let asynchronous = event.details.name.as_deref().zip(event.details.kernel_type.as_deref());
        let (name, word) = match (&*event.name, asynchronous, event.name.split_once(':')) {
            ("ExecutorState::ProcessAsync::Start", Some(node), _) => {
                open.entry(node).or_default().push(calls.len());
                node
            }
            ("ExecutorState::ProcessAsync::Done", Some(node), _) => {
                open.get_mut(&node).and_then(Vec::pop).inspect(|&at| calls[at].end = event.end);
                continue;
            }
            (_, _, Some((name, word)))
                if !word.is_empty() && !event.name.contains(' ') && !word.contains(':') =>
            {
                (name, word)
            }
            _ => continue,
        };
        let encloses =
            CALLERS.contains(&word.trim_start_matches("Stateless").trim_start_matches("Stateful"));
        calls.push(Call { name, word, start: event.start, end: event.end, encloses, event });
    }
    calls
}

/// Splits a profile where a node that runs once comes again, and drops what lies between the runs.
pub fn runs<'a>(calls: &[Call<'a>], source: &SourceOps) -> Vec<Vec<Call<'a>>> {
    let names = Names::new(source);
    let (mut runs, mut seen) = (Vec::<Vec<Call>>::new(), HashSet::new());
    for call in calls {
        let ops = names.find(call.name);
        let runs_once = matches!(ops, &[op] if source[op].runs_once());
        if !ops.is_empty() && (runs.is_empty() || runs_once && seen.contains(call.name)) {
            runs.push(Vec::new());
            seen.clear();
        }
        seen.insert(call.name);
        runs.last_mut().into_iter().for_each(|run| run.push(*call));
    }
    for run in &mut runs {
        let end = extent(run.iter().filter(|call| !names.find(call.name).is_empty())).end;
        run.retain(|call| call.start <= end);
    }
    runs
}

pub fn kernels(runs: &[Vec<Call>], source: &SourceOps) -> Vec<Kernel> {
    let (names, mut kernels, mut latest) = (Names::new(source), Vec::<Kernel>::new(), None);
    for Tally { first, within, times_ms } in tally(runs) {
        // Two functions may have nodes of one name.
        let outer = within.and_then(|at| kernels[at].ops.first().copied());
        let rank = |op: &OriginId| {
            (!source.callers(*op).any(|caller| Some(caller) == outer), Some(*op) < latest)
        };
        let op = names.find(first.name).iter().copied().min_by_key(rank);
        if op.is_some_and(|op| source[op].runs_once()) {
            latest = op;
        }
        kernels.push(Kernel {
            word: first.word.into(),
            ops: op.into_iter().collect(),
            reaches_back: first.word.starts_with('_')
                || first.word.starts_with("Fused")
                    && op.is_some_and(|op| source[op].kind() != first.word),
            serves: within,
            times_ms,
        });
    }
    kernels
}

/// The model's ops, by their names after those of any number of their innermost calls.
struct Names<'a> {
    source: &'a SourceOps,
    whole: HashMap<String, Vec<OriginId>>,
    partial: HashMap<String, Vec<OriginId>>,
}

impl<'a> Names<'a> {
    fn new(source: &'a SourceOps) -> Names<'a> {
        let own = |op: OriginId| source[op].name().and_then(|name| name.split('@').next());
        let paths = |id: OriginId| {
            let (mut paths, mut inner) = (Vec::from_iter(own(id).map(String::from)), id);
            for caller in source.callers(id) {
                if source[caller].origin.function != source[inner].origin.function {
                    paths.extend(
                        own(caller).zip(paths.last()).map(|(call, path)| format!("{call}/{path}")),
                    );
                }
                inner = caller;
            }
            paths
        };
        Names {
            source,
            whole: source.by(|id, _| paths(id).pop()),
            partial: source.by(|id, _| paths(id)),
        }
    }

    /// The ops that a node may be, or may have been made from by Grappler.
    fn find(&self, name: &str) -> &[OriginId] {
        // `while/body/_1/add` is `add` in the body of `while`.
        let mut parts = Vec::<&str>::new();
        for part in name.split('/') {
            let is_number = part.strip_prefix('_').is_some_and(|rest| rest.parse::<u32>().is_ok());
            let is_region = |last: &mut &str| {
                matches!(*last, "body" | "cond" | "then" | "else") || last.starts_with("branch")
            };
            if !is_number || parts.pop_if(is_region).is_none() {
                parts.push(part);
            }
        }
        let is_plumbing = parts.last().is_some_and(|last| last.starts_with('_'));
        parts.retain(|part| !matches!(*part, "ConstantFolding" | "ArithmeticOptimizer" | "Func"));
        // The caller may have wrapped the model in functions of their own.
        let wrappers = parts.iter().take_while(|part| part.contains("PartitionedCall")).count();
        let exact = |parts: &[&str]| {
            let path = parts.join("/");
            self.whole.get(&path).or(self.partial.get(&path))
        };
        // A node is named `scope/Rule_node`, `scope/node_role` or `node/role` after another.
        let derived = |parts: &[&str]| {
            let (last, scope) = parts.split_last()?;
            let cuts = last.match_indices(['_', '-']).map(|(at, _)| at);
            let suffixes = cuts
                .clone()
                .map(|at| &last[at + 1..])
                .filter(|_| name.contains("ArithmeticOptimizer"));
            let prefixes = cuts
                .rev()
                .map(|at| &last[..at])
                .filter(|_| name.contains("ConstantFolding") || name.contains("Layout"));
            let siblings =
                suffixes.chain(prefixes).find_map(|own| exact(&[scope, &[own]].concat()));
            let depth = if is_plumbing { 2 } else { 1 };
            let mut parents =
                (1..=depth).filter_map(|cut| exact(parts.get(..parts.len().checked_sub(cut)?)?));
            siblings.or_else(|| parents.find(|ops| is_plumbing || !self.source[ops[0]].is_caller))
        };
        let mut starts = (0..=wrappers).map(|skipped| &parts[skipped..]);
        starts
            .clone()
            .find_map(exact)
            .or_else(|| starts.find_map(derived))
            .map_or(&[], Vec::as_slice)
    }
}
