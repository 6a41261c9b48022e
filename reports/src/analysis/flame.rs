//! Time as a tree: by name scope, or by the user's functions and lines.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::run::{Op, Run, Whose};
use crate::text::{counted, short_op, shorten};

/// Deeper stacks lose their middle.
const DEEPEST: usize = 32;
/// Nodes under this share of the time are merged, which bounds the tree of any model.
const SMALLEST_SHARE: f64 = 1e-4;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stacking {
    Scope,
    Source,
}

impl Stacking {
    /// The frames above an op, outermost first.
    pub fn frames(self, op: &Op) -> Vec<String> {
        let mut frames: Vec<_> = match self {
            Stacking::Scope if op.scope.is_empty() => {
                op.call_path.iter().skip(1).cloned().collect()
            }
            Stacking::Scope => {
                op.scope.split('/').filter(|part| !part.is_empty()).map(String::from).collect()
            }
            Stacking::Source => op.user_frames().iter().map(|frame| frame.short()).collect(),
        };
        if frames.len() > DEEPEST {
            frames.splice(DEEPEST / 2..frames.len() - DEEPEST / 2, ["…".to_owned()]);
        }
        frames
    }

    /// The frames and the op's type. An op that has no frames is told apart by its shapes.
    pub fn stack(self, op: &Op, op_type: &str) -> Vec<String> {
        let mut stack = self.frames(op);
        let shapes = (stack.is_empty() && op.name.is_empty()).then(|| op.signature());
        stack.push(op_type.into());
        stack.extend(shapes.filter(|_| !op.outputs.is_empty()));
        stack
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct Node {
    pub name: String,
    /// Its name without what its parent's says already.
    pub label: String,
    pub ms: f64,
    pub ops: u64,
    /// The op type that takes most of the time, which gives the node its colour.
    pub tint: usize,
    /// Slowest first.
    pub children: Vec<Node>,
}

/// Nodes are tinted by the slowest few op types; all others share the last tint.
pub(crate) const TINTS: usize = 6;

type Stacked<'a> = (&'a [String], f64, usize);

impl Run {
    /// `types` are the op types, slowest first.
    pub(crate) fn flame(&self, stacking: Stacking, whose: Whose, types: &[String]) -> Node {
        let ran = self.ops.iter().filter(|op| whose.time_ms(op) > 0.0);
        let stacks: Vec<_> = ran.map(|op| (stacking.stack(op, short_op(&op.op)), op)).collect();
        let tint = |op: &Op| {
            types.iter().take(TINTS - 1).position(|name| *name == op.op).unwrap_or(TINTS - 1)
        };
        let stacked: Vec<_> =
            stacks.iter().map(|(stack, op)| (&stack[..], whose.time_ms(op), tint(op))).collect();
        let all_ms: f64 = stacked.iter().map(|(_, ms, _)| ms).sum();
        let name = format!("all ops, {}", self.place_of(whose));
        let mut root = tree(&name, &stacked, all_ms * SMALLEST_SHARE);
        // Frames that all ops share, such as the export script, say nothing: keep only the last.
        while let [only] = &mut root.children[..]
            && let [next] = &only.children[..]
            && !next.children.is_empty()
            && next.ops == only.ops
        {
            root.children = std::mem::take(&mut only.children);
        }
        root
    }
}

fn tree(name: &str, ops: &[Stacked], smallest_ms: f64) -> Node {
    let mut below = BTreeMap::<&str, Vec<Stacked>>::new();
    for &(stack, ms, tint) in ops {
        if let Some((frame, rest)) = stack.split_first() {
            below.entry(frame).or_default().push((rest, ms, tint));
        }
    }
    let total = |ops: &[Stacked]| ops.iter().map(|(_, ms, _)| ms).sum::<f64>();
    let alone = below.len() == 1;
    let (large, small): (Vec<_>, Vec<_>) =
        below.into_iter().partition(|(_, ops)| alone || total(ops) >= smallest_ms);
    let mut children: Vec<_> =
        large.iter().map(|(name, ops)| tree(name, ops, smallest_ms)).collect();
    children = gathered(children);
    let rest: Vec<Stacked> =
        small.iter().flat_map(|(_, ops)| ops).map(|&(_, ms, tint)| (&[][..], ms, tint)).collect();
    if !rest.is_empty() {
        children.push(tree(&counted(rest.len() as u64, "small op"), &rest, smallest_ms));
    }

    let mut by_tint = [0.0; TINTS];
    ops.iter().for_each(|(_, ms, tint)| by_tint[*tint] += ms);
    let tint = (0..TINTS).max_by(|a, b| by_tint[*a].total_cmp(&by_tint[*b])).unwrap_or_default();
    let name = shorten(name, 160);
    Node { label: name.clone(), name, ms: total(ops), ops: ops.len() as u64, tint, children }
}

/// Siblings, the slowest first. Where there are too many to read, those whose labels start alike,
/// as `conv2_block1` and `conv2_block2` do, get a parent for that start.
fn gathered(mut nodes: Vec<Node>) -> Vec<Node> {
    const READABLE: usize = 8;
    if nodes.len() > READABLE {
        let mut families = BTreeMap::<Option<String>, Vec<Node>>::new();
        for node in nodes.drain(..) {
            let start = node
                .label
                .split_once('_')
                .filter(|(start, rest)| !start.is_empty() && !rest.is_empty());
            families.entry(start.map(|(start, _)| start.into())).or_default().push(node);
        }
        for (start, mut members) in families {
            let Some(label) = start.filter(|_| members.len() > 1) else {
                nodes.append(&mut members);
                continue;
            };
            let first = &members[0];
            let name = first.name[..first.name.len() - first.label.len() + label.len()].to_owned();
            members
                .iter_mut()
                .for_each(|member| member.label = member.label[label.len() + 1..].into());
            let (ms, ops) =
                (members.iter().map(|m| m.ms).sum(), members.iter().map(|m| m.ops).sum());
            let children = gathered(members);
            nodes.push(Node { name, label, ms, ops, tint: children[0].tint, children });
        }
    }
    nodes.sort_by(|a, b| b.ms.total_cmp(&a.ms));
    nodes
}
