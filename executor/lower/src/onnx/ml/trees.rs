//! The three ops for tree ensembles, which hold their nodes as columns.

use opscope_ir::DType;
use opscope_runtime::{Builder, Error, Result, ValueId, ensure};
use rustc_hash::FxHashMap;

use super::{
    as_rows, both_classes, class_labels, constant_or_zero, floats, integers, listed,
    transform_name, transformed, winners,
};
use crate::nn::forest::{Aggregate, Branch, Node, Test, forest};
use crate::onnx::Node as _;
use crate::onnx::node::unknown;
use crate::source::{Source, size_of, sizes_of};
use crate::table::Family;
use crate::table::Rule::{Many, One};

pub(in crate::onnx) const OPS: Family = &[
    ("ai.onnx.ml.TreeEnsemble", One(ensemble)),
    ("ai.onnx.ml.TreeEnsembleClassifier", Many(classifier)),
    ("ai.onnx.ml.TreeEnsembleRegressor", One(regressor)),
];

/// In the order of their numbers.
const MODES: [&str; 7] = [
    "BRANCH_LEQ",
    "BRANCH_LT",
    "BRANCH_GTE",
    "BRANCH_GT",
    "BRANCH_EQ",
    "BRANCH_NEQ",
    "BRANCH_MEMBER",
];

/// The columns that all three ops have for their branches.
struct Splits {
    features: Vec<usize>,
    values: Vec<f64>,
    tracks_true: Vec<i64>,
}

impl Splits {
    fn of(op: &Source, values: &str, count: usize) -> Result<Splits> {
        let features = sizes_of(&columns(op, ["nodes_featureids"], count)?[0])?;
        let values = floats(op, values);
        ensure!(values.len() == count, "{count} nodes have {} threshold(s)", values.len());
        Ok(Splits {
            features,
            values,
            tracks_true: integers(op, "nodes_missing_value_tracks_true"),
        })
    }

    /// Half of the modes are the others with their two ways exchanged.
    fn branch(
        &self,
        at: usize,
        mode: &str,
        [yes, no]: [usize; 2],
        members: Vec<f64>,
    ) -> Result<Node> {
        let value = self.values[at];
        let (test, is_opposite) = match mode {
            "BRANCH_LEQ" | "BRANCH_GT" => (Test::AtMost(value), mode == "BRANCH_GT"),
            "BRANCH_LT" | "BRANCH_GTE" => (Test::AtMost(value.next_down()), mode == "BRANCH_GTE"),
            "BRANCH_EQ" | "BRANCH_NEQ" => (Test::Among(vec![value]), mode == "BRANCH_NEQ"),
            "BRANCH_MEMBER" => (Test::Among(members), false),
            other => return Err(unknown("the mode", other)),
        };
        let is_nan_true =
            mode == "BRANCH_NEQ" || self.tracks_true.get(at).is_some_and(|&flag| flag != 0);
        Ok(Node::Branch(Branch {
            feature: self.features[at],
            test,
            next: if is_opposite { [no, yes] } else { [yes, no] },
            holds_for_nan: is_nan_true != is_opposite,
        }))
    }
}

fn columns<const N: usize>(op: &Source, names: [&str; N], count: usize) -> Result<[Vec<i64>; N]> {
    let all = names.map(|name| integers(op, name));
    for (name, column) in names.iter().zip(&all) {
        ensure!(column.len() == count, "{name} has {} number(s), not {count}", column.len());
    }
    Ok(all)
}

/// The nodes and roots of the older ops, which name a node by its tree and a number within it.
/// The attributes of the leaves' weights start with `prefix`.
fn named_nodes(
    op: &Source,
    prefix: &str,
    target: impl Fn(usize) -> usize,
) -> Result<(Vec<Node>, Vec<usize>)> {
    let modes = listed(op, &["nodes_modes"]);
    let modes: Vec<_> = modes.iter().flat_map(|all| all.strings()).collect();
    let names = ["nodes_treeids", "nodes_nodeids", "nodes_truenodeids", "nodes_falsenodeids"];
    let ([trees, numbers, yes, no], splits) =
        (columns(op, names, modes.len())?, Splits::of(op, "nodes_values", modes.len())?);
    let places: FxHashMap<_, _> = trees.iter().zip(&numbers).zip(0..).collect();
    let place = |tree: i64, number: i64| {
        let absent = || Error::invalid(format!("tree {tree} has no node {number}"));
        places.get(&(&tree, &number)).copied().ok_or_else(absent)
    };
    let node = |at: usize| match str::from_utf8(modes[at]).unwrap_or("?") {
        "LEAF" => Ok(Node::Leaf(Vec::new())),
        mode => splits.branch(
            at,
            mode,
            [place(trees[at], yes[at])?, place(trees[at], no[at])?],
            Vec::new(),
        ),
    };
    let mut nodes = (0..modes.len()).map(node).collect::<Result<Vec<_>>>()?;

    let weights = floats(op, &format!("{prefix}_weights"));
    let names = ["treeids", "nodeids", "ids"].map(|name| format!("{prefix}_{name}"));
    let [owners, leaves, targets] =
        columns(op, names.each_ref().map(|name| &**name), weights.len())?;
    for (at, weight) in weights.into_iter().enumerate() {
        if let Node::Leaf(own) = &mut nodes[place(owners[at], leaves[at])?] {
            own.push((target(size_of(targets[at])?), weight));
        }
    }
    let mut seen = rustc_hash::FxHashSet::default();
    Ok((nodes, (0..trees.len()).filter(|&at| seen.insert(trees[at])).collect()))
}

fn with_base(b: &mut Builder, op: &Source, scores: ValueId) -> Result<ValueId> {
    let base = constant_or_zero(b, op, "base_values", b.dtype(scores))?;
    let (count, width) = (b.ty(base).count(), b.shape(scores)[1]);
    let base = if count > width { b.narrow(base, 0, 0, width)? } else { base };
    b.add(scores, base)
}

fn regressor(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let aggregate = match op.str_or("aggregate_function", "SUM") {
        "SUM" => Aggregate::Sum,
        "AVERAGE" => Aggregate::Mean,
        "MIN" => Aggregate::Least,
        "MAX" => Aggregate::Greatest,
        other => return Err(unknown("aggregate_function", other)),
    };
    let (x, (nodes, roots)) = (as_rows(b, op.input(0)?)?, named_nodes(op, "target", |own| own)?);
    let scores = forest(b, x, (nodes, &roots), op.size("n_targets")?, aggregate)?;
    let scores = with_base(b, op, scores)?;
    let scores = transformed(b, op, scores)?;
    b.convert(scores, DType::F32)
}

/// Where two classes have weights for only one, those are for the second, whatever they say. They
/// are its probability if none is negative and nothing transforms them, and else its margin.
fn classifier(b: &mut Builder, op: &Source) -> Result<Vec<ValueId>> {
    let (classes, named) = (class_labels(op)?.count(), integers(op, "class_ids"));
    let is_single = classes == 2 && named.iter().all(|&class| class == named[0]);
    let (nodes, roots) = named_nodes(op, "class", |class| if is_single { 0 } else { class })?;
    let x = as_rows(b, op.input(0)?)?;
    let scores =
        forest(b, x, (nodes, &roots), if is_single { 1 } else { classes }, Aggregate::Sum)?;
    let mut scores = with_base(b, op, scores)?;
    if is_single {
        let is_probability = transform_name(op) == "NONE"
            && floats(op, "class_weights").iter().all(|&weight| weight >= 0.0);
        scores = both_classes(b, scores, f64::from(is_probability))?;
    }
    let shares = transformed(b, op, scores)?;
    Ok(vec![winners(b, op, scores)?, b.convert(shares, DType::F32)?])
}

/// Branches and leaves are numbered apart. The sets of members follow one another, each up to a NaN.
fn ensemble(b: &mut Builder, op: &Source) -> Result<ValueId> {
    let (modes, weights) = (integers(op, "nodes_modes"), floats(op, "leaf_weights"));
    let names = ["nodes_truenodeids", "nodes_trueleafs", "nodes_falsenodeids", "nodes_falseleafs"];
    let ([yes, yes_is_leaf, no, no_is_leaf], splits) =
        (columns(op, names, modes.len())?, Splits::of(op, "nodes_splits", modes.len())?);
    let members = floats(op, "membership_values");
    let mut sets = members.split(|member| member.is_nan());
    let place = |number, is_leaf| Ok(size_of(number)? + if is_leaf == 0 { 0 } else { modes.len() });
    let branch = |at: usize| {
        let mode = MODES.get(modes[at] as usize).copied().unwrap_or("?");
        let set = if mode == "BRANCH_MEMBER" { sets.next().unwrap_or_default() } else { &[] };
        let next: [Result<usize>; 2] =
            [place(yes[at], yes_is_leaf[at]), place(no[at], no_is_leaf[at])];
        let [yes, no] = next;
        splits.branch(at, mode, [yes?, no?], set.to_vec())
    };
    let mut nodes = (0..modes.len()).map(branch).collect::<Result<Vec<_>>>()?;
    let targets = sizes_of(&columns(op, ["leaf_targetids"], weights.len())?[0])?;
    nodes.extend(targets.into_iter().zip(weights).map(|weight| Node::Leaf(vec![weight])));

    let number = op.int_or("aggregate_function", 1);
    let aggregates = [Aggregate::Mean, Aggregate::Sum, Aggregate::Least, Aggregate::Greatest];
    let aggregate =
        *aggregates.get(number as usize).ok_or_else(|| unknown("aggregate_function", number))?;
    let (x, roots) = (as_rows(b, op.input(0)?)?, sizes_of(&integers(op, "tree_roots"))?);
    let scores = forest(b, x, (nodes, &roots), op.size("n_targets")?, aggregate)?;
    let scores = transformed(b, op, scores)?;
    b.convert(scores, b.dtype(x))
}
