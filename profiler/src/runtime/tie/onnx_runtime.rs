//! ONNX Runtime's nodes. In its optimized model, a tensor that survives keeps its name; where that
//! model is not at hand, or a tensor is renamed, the node's own name and kind have to do.

use std::collections::{HashMap, HashSet, VecDeque};

use opscope_import::onnx::NODE_NAME;
use opscope_ir::{Module, OpId, ValueId};
use opscope_runtime::OriginId;

use super::{Kernel, SourceOps};
use crate::runtime::recorded::events::Profile;
use crate::runtime::recorded::timeline::{Call, Tally, tally};
use crate::{Error, Result};

/// What it adds to change a tensor's layout or type.
const CONVERSIONS: [&str; 5] = ["ReorderInput", "ReorderOutput", "Transpose", "Cast", "Reshape"];
/// What a node whose result is renamed may hold after the op that it is named for.
const TAILS: [&str; 7] =
    ["Relu", "Clip", "LeakyRelu", "Sigmoid", "HardSigmoid", "Tanh", "QuantizeLinear"];
/// A half-precision tensor's twin in `float`.
const WIDENED: &str = "InsertedPrecisionFreeCast_";
/// A name from a function that was inlined.
const INLINED: &str = "_inlfunc_";

/// The whole time and the calls of each run.
pub fn runs(profile: &Profile) -> Vec<(f64, Vec<Call<'_>>)> {
    let whole: Vec<_> = profile.events().filter(|event| event.name == "model_run").collect();
    let mut runs: Vec<_> = whole.iter().map(|run| (run.end - run.start, Vec::new())).collect();
    for event in profile.events() {
        let begun = whole.partition_point(|run| run.start <= event.start).checked_sub(1);
        if let Some(run) = begun.filter(|&run| event.start <= whole[run].end)
            && let Some(name) = event.name.strip_suffix("_kernel_time")
            && let Some(word) = event.details.op_name.as_deref()
        {
            let encloses = matches!(
                word,
                "If" | "Loop" | "Scan" | "SequenceMap" | "BeamSearch" | "GreedySearch"
            );
            runs[run].1.push(Call {
                name,
                word,
                start: event.start,
                end: event.end,
                encloses,
                event,
            });
        }
    }
    runs
}

/// Without `optimized`, a node whose result has another shape than its op's is an error.
pub fn kernels(
    runs: &[Vec<Call>],
    optimized: Option<&Module>,
    source: &SourceOps,
) -> Result<Vec<Kernel>> {
    let (tallies, mut names) = (tally(runs), Names::new(source));
    let mut kernels = Vec::<Kernel>::new();
    for Tally { first, within, times_ms } in &tallies {
        let op =
            names.of_kernel(first.name, within.and_then(|at| kernels[at].ops.first().copied()));
        let is_same = op.is_some_and(|op| source[op].kind() == first.word);
        if let (Some(op), None) = (op, optimized) {
            check_shape(first, source, op)?;
        }
        kernels.push(Kernel {
            word: first.word.into(),
            ops: op.into_iter().collect(),
            reaches_back: optimized.is_some() || !is_same,
            serves: None,
            times_ms: times_ms.clone(),
        });
    }
    let renamed = match optimized {
        Some(optimized) => follow_tensors(&mut kernels, &tallies, optimized, &mut names),
        None => follow_kinds(&mut kernels, &tallies, source),
    };
    let mut taken: HashSet<_> = kernels.iter().flat_map(|kernel| kernel.ops.clone()).collect();
    for at in renamed {
        // The fourth input of a blocked convolution is added to its result.
        let mut adds = tallies[at].first.word.ends_with("Conv")
            && !tallies[at].first.word.starts_with("QLinear")
            && tallies[at].first.event.details.input_type_shape.len() == 4;
        let mut last = kernels[at].ops.first().copied();
        while let Some(&[next]) = last.map(|op| &source[op].consumers[..]) {
            let is_sum = matches!(source[next].kind(), "Add" | "Sum") && std::mem::take(&mut adds);
            last = Some(next)
                .filter(|_| (is_sum || TAILS.contains(&source[next].kind())) && taken.insert(next));
            kernels[at].ops.extend(last);
        }
    }
    Ok(kernels)
}

/// Gives each kernel the ops that give its results. Those whose results are all renamed are returned.
fn follow_tensors(
    kernels: &mut [Kernel],
    tallies: &[Tally],
    optimized: &Module,
    names: &mut Names,
) -> Vec<usize> {
    let nodes = nodes_of(tallies, optimized);
    let (mut givers, mut takers) = (HashMap::new(), HashMap::new());
    for (at, node) in
        nodes.iter().enumerate().filter_map(|(at, node)| Some((at, &optimized[(*node)?])))
    {
        givers.extend(node.results.iter().map(|&value| (value, at)));
        node.operands.iter().for_each(|&value| _ = takers.entry(value).or_insert(at));
    }
    let name = |value: ValueId| {
        optimized.locations.name(optimized[value].location).map_or("", |name| name)
    };
    let mut renamed = Vec::new();
    for (at, node) in
        nodes.iter().enumerate().filter_map(|(at, node)| Some((at, &optimized[(*node)?])))
    {
        let within = tallies[at].within.and_then(|outer| kernels[outer].ops.first().copied());
        let ends: Vec<_> =
            node.results.iter().filter_map(|&value| names.of_tensor(name(value), within)).collect();
        let mut owner = at;
        if let ([from, ..], [to]) = (&node.operands[..], &node.results[..])
            && CONVERSIONS.contains(&node.short_name())
            && kernels[at].ops.is_empty()
            && (names.of_tensor(name(*from), within).is_none_or(|op| ends == [op]))
        {
            // What it turns back into a tensor of the model is the work of the kernel before.
            match givers.get(from).filter(|_| !ends.is_empty() && !name(*to).starts_with(WIDENED)) {
                Some(&giver) => (owner, kernels[at].serves) = (giver, Some(giver)),
                None if name(*to).starts_with(WIDENED) => {
                    kernels[at].serves = takers.get(to).copied();
                    continue;
                }
                None => {}
            }
        }
        if ends.is_empty() {
            kernels[at].serves = node.results.iter().find_map(|value| takers.get(value).copied());
            renamed.push(at);
        }
        kernels[owner].ops.extend(ends);
    }
    renamed
}

/// The node of each kernel. One without a name is known by its kind and its place in the order.
fn nodes_of(tallies: &[Tally], optimized: &Module) -> Vec<Option<OpId>> {
    let mut waiting = HashMap::<_, VecDeque<_>>::new();
    for outer in optimized.walk() {
        let within = (!optimized[outer].is_function()).then_some(outer);
        for id in optimized[outer].children().filter(|&id| !optimized[id].synthetic) {
            let name = optimized[id].attributes.str(NODE_NAME).unwrap_or_default();
            waiting
                .entry((within, name, optimized[id].short_name().rsplit('.').next()))
                .or_default()
                .push_back(id);
        }
    }
    let mut nodes = Vec::<Option<OpId>>::new();
    for Tally { first, within, .. } in tallies {
        let within = within.and_then(|at| nodes[at]);
        let mut next = |name| waiting.get_mut(&(within, name, Some(first.word)))?.pop_front();
        nodes.push(next(first.name).or_else(|| next("")));
    }
    nodes
}

/// Gives each kernel that its name does not place the next free op of its kind and size.
fn follow_kinds(kernels: &mut [Kernel], tallies: &[Tally], source: &SourceOps) -> Vec<usize> {
    let mut taken: HashSet<_> = kernels.iter().flat_map(|kernel| kernel.ops.clone()).collect();
    let by_kind = source.by(|_, op| (!op.is_constant).then(|| op.kind().to_owned()));
    for (at, Tally { first, .. }) in tallies.iter().enumerate() {
        if !kernels[at].ops.is_empty() {
            continue;
        }
        let fits = |op: &OriginId| {
            !taken.contains(op)
                && (source[*op].kind() == "Softmax" && first.word != "Softmax"
                    || has_shape(first, source, *op))
        };
        let is_numbered = first
            .name
            .strip_prefix(first.word)
            .is_some_and(|rest| rest.strip_prefix('_').is_some_and(|n| n.parse::<u32>().is_ok()));
        let is_added = CONVERSIONS.contains(&first.word) && !is_numbered;
        let kinds = [first.word].into_iter().chain(kinds_within(first.word).iter().copied());
        let found = kinds
            .filter(|_| !is_added)
            .find_map(|kind| by_kind.get(kind)?.iter().copied().find(fits));
        taken.extend(found);
        kernels[at].ops.extend(found);
        kernels[at].reaches_back = found.is_some_and(|op| source[op].kind() != first.word);
        let is_of_earlier = first.word == "ReorderOutput"
            || first.name.contains("output")
            || at + 1 == tallies.len();
        // The parts of an op that it has expanded have no names.
        if is_added
            || (is_numbered && !first.word.contains("Conv") && !first.word.contains("MatMul"))
        {
            kernels[at].serves = if is_of_earlier { at.checked_sub(1) } else { Some(at + 1) };
        }
    }
    let is_renamed = |&at: &usize| {
        tallies[at].first.name.contains("_nchwc")
            || ["QLinear", "FusedConv", "FusedGemm"]
                .iter()
                .any(|kind| tallies[at].first.word.starts_with(kind))
    };
    (0..kernels.len()).filter(is_renamed).collect()
}

/// An op that a fused kernel holds, for each way in which exporters write it.
fn kinds_within(word: &str) -> &'static [&'static str] {
    let has = |part| word.contains(part);
    match () {
        _ if has("SimplifiedLayerNorm") => &["RMSNormalization", "Div", "Mul"],
        _ if has("LayerNorm") => &["LayerNormalization", "Div"],
        _ if has("QuickGelu") => &["Sigmoid"],
        _ if has("Gelu") => &["Gelu", "Erf", "Tanh"],
        _ if has("Attention") => &["Attention", "Softmax"],
        _ if has("Conv") => &["Conv"],
        _ if has("MatMul") || has("Gemm") => &["MatMulInteger", "Gemm", "MatMul"],
        _ => &[],
    }
}

/// Whether a kernel's first result could be an op's, as far as both are known.
fn has_shape(call: &Call, source: &SourceOps, op: OriginId) -> bool {
    let (Some(traced), Some(ours)) = (traced_shape(call), &source[op].result) else { return true };
    // Blocks of channels are filled up.
    let is_padded = |(axis, (&size, &our)): (usize, (&i64, &usize))| match axis {
        1 => (our..our + 16).contains(&(size as usize)),
        _ => size as usize == our,
    };
    traced.iter().fold(1i64, |count, &size| count.saturating_mul(size)) as usize == ours.count()
        || call.name.contains("_nchwc") && traced.iter().zip(&ours.shape).enumerate().all(is_padded)
}

fn traced_shape<'a>(call: &Call<'a>) -> Option<&'a Vec<i64>> {
    call.event.details.output_type_shape.first()?.values().next()
}

/// Only products are checked, since other ops are moved past reshapes and merged.
fn check_shape(call: &Call, source: &SourceOps, op: OriginId) -> Result<()> {
    let is_product = source[op].macs > 0 || call.name.contains("_nchwc");
    match (traced_shape(call), &source[op].result) {
        (Some(traced), Some(ours)) if is_product && !has_shape(call, source, op) => {
            Err(Error::invalid(format!(
                "it is a trace of another model, or of other shapes: {:?} gives {traced:?} there, and \
             {:?} here (--shape and --dim set the shapes)",
                call.name, ours.shape
            )))
        }
        _ => Ok(()),
    }
}

/// The model's ops, by their names and those of their results.
struct Names<'a> {
    source: &'a SourceOps,
    nodes: HashMap<String, Vec<OriginId>>,
    tensors: HashMap<String, Vec<OriginId>>,
    /// For each function, what ONNX Runtime put before the names of each call, as they came.
    calls: HashMap<&'a str, Vec<String>>,
}

impl<'a> Names<'a> {
    fn new(source: &'a SourceOps) -> Names<'a> {
        let nodes = source.by(|_, op| {
            op.written()?
                .1
                .attributes
                .str(NODE_NAME)
                .filter(|name| !name.is_empty())
                .map(String::from)
        });
        let tensors = source.by(|_, op| {
            let names = op.written().into_iter().flat_map(|(module, op)| {
                op.results.iter().filter_map(|&value| module.locations.name(module[value].location))
            });
            names.map(|name| name.to_string()).collect::<Vec<_>>()
        });
        Names { source, nodes, tensors, calls: HashMap::new() }
    }

    fn of_tensor(&mut self, name: &str, within: Option<OriginId>) -> Option<OriginId> {
        let op = self.find(name.strip_prefix(WIDENED).unwrap_or(name), true, within)?;
        // What a call gives is the work of the op inside that gives it.
        let is_inlined =
            |op: &OriginId| self.source[*op].written().is_some_and(|(_, op)| op.regions.is_empty());
        let inner = |op: &OriginId| {
            let results = &self.source[*op].origin.results;
            let ops = self.source.iter().filter(|_| self.source[*op].is_caller && is_inlined(op));
            let inside = ops.filter(|(_, inner)| inner.origin.caller == Some(*op));
            inside
                .filter(|(_, inner)| {
                    inner.origin.results.iter().any(|value| results.contains(value))
                })
                .last()
                .map(|(id, _)| id)
        };
        std::iter::successors(Some(op), |op| {
            self.source[*op].is_caller.then(|| inner(op)).flatten()
        })
        .last()
    }

    fn of_kernel(&mut self, name: &str, within: Option<OriginId>) -> Option<OriginId> {
        if let Some(op) = self.find(name, false, within) {
            return Some(op);
        }
        let numbered =
            name.rsplit_once("_token_").filter(|(_, number)| number.parse::<u32>().is_ok());
        let name = numbered.map_or(name, |(name, _)| name);
        if let Some(tensor) = name.strip_suffix("_nchwc") {
            let bare = tensor.strip_suffix("_bn").or(tensor.strip_suffix("_mul"));
            return self.of_tensor(tensor, within).or_else(|| self.of_tensor(bare?, within));
        }
        let fused =
            name.trim_end_matches('/').rsplit_once('/').filter(|(_, pass)| pass.contains("Fusion"));
        let name = fused.map_or(name.strip_prefix("fused ").unwrap_or(name), |(name, _)| name);
        // `Transpose_token_3` is a name of its own making, whatever the model calls its nodes.
        self.find(name, false, within).filter(|_| !CONVERSIONS.contains(&name))
    }

    fn find(&mut self, name: &str, is_tensor: bool, within: Option<OriginId>) -> Option<OriginId> {
        let (source, known) = (self.source, if is_tensor { &self.tensors } else { &self.nodes });
        let is_inside = |op: &OriginId| {
            within.is_none_or(|outer| source.callers(*op).any(|caller| caller == outer))
        };
        let in_function = |op: &OriginId| {
            source
                .callers(*op)
                .any(|caller| source[caller].origin.function != source[*op].origin.function)
        };
        if let Some(ops) = known.get(name) {
            let best = ops.iter().copied().min_by_key(|op| (in_function(op), !is_inside(op)));
            return best;
        }
        let mut ends = name
            .match_indices('_')
            .map(|(at, _)| name.split_at(at + 1))
            .filter(|_| name.starts_with(INLINED));
        let (prefix, ops) = ends.find_map(|(prefix, own)| {
            let is_named = |op: &OriginId| {
                let function = source[*op].origin.function.rsplit('.').next().unwrap_or_default();
                in_function(op) && prefix.contains(function.split(':').next().unwrap_or_default())
            };
            let ops: Vec<_> = known.get(own)?.iter().copied().filter(is_named).collect();
            (!ops.is_empty()).then_some((prefix, ops))
        })?;
        let calls = self.calls.entry(&source[ops[0]].origin.function).or_default();
        let call = calls.iter().position(|known| known == prefix).unwrap_or_else(|| {
            calls.push(prefix.into());
            calls.len() - 1
        });
        ops.get(call).copied()
    }
}
