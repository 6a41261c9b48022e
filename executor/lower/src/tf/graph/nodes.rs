//! One view of a GraphDef's nodes and of a `tf_executor.graph`: edges, loop frames and guards.

use std::collections::BTreeSet;

use opscope_ir::{self as ir, Module, OpId};
use opscope_runtime::{Error, Result};
use rustc_hash::FxHashMap;

use crate::inputs::is_token;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Plain,
    Switch,
    Merge,
    Enter,
    Exit,
    NextIteration,
    LoopCond,
    /// The `Merge` and the `Switch` through which a value goes round a loop.
    LoopMerge,
    LoopSwitch,
}

pub(super) struct Node {
    pub id: OpId,
    pub kind: Kind,
    /// The operands that carry data.
    pub data: Vec<ir::ValueId>,
    /// The nodes that must run first, by data or by control.
    pub needs: Vec<usize>,
    pub controls: Vec<usize>,
    pub has_control_successor: bool,
    /// The loop in which it runs, as an index into the frames; 0 is outside every loop.
    pub frame: usize,
    /// The node is live only if each of these holds.
    pub guard: Guard,
}

/// Selectors of a `Switch`, each with the output that it must pick.
pub(super) type Guard = BTreeSet<(ir::ValueId, usize)>;

#[derive(Default)]
pub(super) struct Frame {
    pub parent: usize,
    pub members: Vec<usize>,
}

pub(super) struct Nodes<'m> {
    pub module: &'m Module,
    pub nodes: Vec<Node>,
    pub frames: Vec<Frame>,
    /// Every node after those that it needs, except round a loop.
    pub order: Vec<usize>,
    index: FxHashMap<OpId, usize>,
}

impl<'m> Nodes<'m> {
    pub fn new(module: &'m Module, block: &ir::Block) -> Result<Nodes<'m>> {
        let is_node = |&id: &OpId| {
            !module[id].is_terminator() && module[id].short_name() != "NextIteration.Source"
        };
        let ids: Vec<_> = block.ops.iter().copied().filter(is_node).collect();
        let mut index: FxHashMap<_, _> = ids.iter().copied().zip(0..).collect();
        // The two halves of the dialect's NextIteration are one node.
        for (node, op) in ids.iter().map(|&id| &module[id]).enumerate() {
            if op.short_name() == "NextIteration.Sink" {
                index.extend(op.operands.first().and_then(|&t| Some((module[t].producer?, node))));
            }
        }
        let mut graph = Nodes {
            module,
            nodes: Vec::new(),
            frames: vec![Frame::default()],
            order: Vec::new(),
            index,
        };
        graph.nodes = ids.into_iter().map(|id| graph.node(id)).collect();
        graph.find_loop_nodes();
        graph.order = graph.sorted()?;
        graph.assign_frames_and_guards();
        Ok(graph)
    }

    pub fn op(&self, node: usize) -> &'m ir::Op {
        &self.module[self.nodes[node].id]
    }

    /// The op of a node, looking into an island.
    pub fn inner_ops(&self, node: usize) -> impl Iterator<Item = OpId> + 'm {
        let module = self.module;
        module.walk_from(self.nodes[node].id).filter(|&id| module[id].short_name() != "island")
    }

    pub fn of_op(&self, op: OpId) -> Option<usize> {
        self.index.get(&op).copied()
    }

    pub fn producer(&self, value: ir::ValueId) -> Option<usize> {
        self.of_op(self.module[value].producer?)
    }

    /// The conditions under which a value exists.
    pub fn guard_of(&self, value: ir::ValueId) -> Guard {
        let Some(node) = self.producer(value).map(|node| &self.nodes[node]) else {
            return Guard::new();
        };
        let mut guard = node.guard.clone();
        if let (Kind::Switch, Some(&selector), Some((_, output))) =
            (node.kind, node.data.get(1), self.module.definition(value))
            && !is_token(&self.module[value].ty)
        {
            guard.insert((selector, output));
        }
        guard
    }

    /// The node that gives the value with which a loop's `Merge` starts, or goes on.
    pub fn merged(&self, merge: usize, kind: Kind) -> Option<usize> {
        self.nodes[merge].needs.iter().copied().find(|&node| self.nodes[node].kind == kind)
    }

    fn node(&self, id: OpId) -> Node {
        let op = &self.module[id];
        let kind = match op.short_name().trim_start_matches("Ref") {
            "Switch" | "_SwitchN" => Kind::Switch,
            "Merge" => Kind::Merge,
            "Enter" => Kind::Enter,
            "Exit" => Kind::Exit,
            "NextIteration" | "NextIteration.Sink" => Kind::NextIteration,
            "LoopCond" => Kind::LoopCond,
            _ => Kind::Plain,
        };
        let is_data = |value: &ir::ValueId| !is_token(&self.module[*value].ty);
        let operands = &op.operands
            [usize::from(op.short_name() == "NextIteration.Sink").min(op.operands.len())..];
        let inner =
            self.module.walk_from(id).skip(1).flat_map(|inner| &self.module[inner].operands);
        let mut controls: Vec<_> =
            op.controls.iter().filter_map(|&other| self.of_op(other)).collect();
        controls.extend(operands.iter().filter(|v| !is_data(v)).filter_map(|&v| self.producer(v)));
        let data: Vec<_> = operands.iter().chain(inner).copied().filter(is_data).collect();
        let needs = data.iter().filter_map(|&v| self.producer(v)).chain(controls.clone()).collect();
        Node {
            id,
            kind,
            data,
            needs,
            controls,
            has_control_successor: false,
            frame: 0,
            guard: Guard::new(),
        }
    }

    fn find_loop_nodes(&mut self) {
        for node in 0..self.nodes.len() {
            let selector = self.nodes[node].data.get(1).and_then(|&value| self.producer(value));
            self.nodes[node].kind = match self.nodes[node].kind {
                Kind::Merge if self.merged(node, Kind::NextIteration).is_some() => Kind::LoopMerge,
                Kind::Switch if selector.is_some_and(|s| self.nodes[s].kind == Kind::LoopCond) => {
                    Kind::LoopSwitch
                }
                kind => kind,
            };
            for before in self.nodes[node].controls.clone() {
                self.nodes[before].has_control_successor = true;
            }
        }
    }

    /// What a node needs within one pass through its loop.
    fn forward_needs(&self, node: usize) -> impl Iterator<Item = usize> + '_ {
        let goes_round = move |&other: &usize| {
            self.nodes[node].kind == Kind::LoopMerge
                && self.nodes[other].kind == Kind::NextIteration
        };
        self.nodes[node].needs.iter().copied().filter(move |other| !goes_round(other))
    }

    fn sorted(&self) -> Result<Vec<usize>> {
        let mut users = vec![Vec::new(); self.nodes.len()];
        let mut waiting = vec![0usize; self.nodes.len()];
        for (node, count) in waiting.iter_mut().enumerate() {
            for needed in self.forward_needs(node) {
                users[needed].push(node);
                *count += 1;
            }
        }
        let mut order: Vec<_> = (0..self.nodes.len()).filter(|&node| waiting[node] == 0).collect();
        let mut done = 0;
        while let Some(&node) = order.get(done) {
            for &user in &users[node] {
                waiting[user] -= 1;
                order.extend((waiting[user] == 0).then_some(user));
            }
            done += 1;
        }
        match waiting.iter().position(|&count| count > 0) {
            Some(node) => {
                Err(Error::invalid(format!("a {} node depends on a cycle", self.op(node).name)))
            }
            None => Ok(order),
        }
    }

    fn assign_frames_and_guards(&mut self) {
        let mut frame_by_name = FxHashMap::default();
        for node in self.order.clone() {
            let seen_from = |other: usize| match &self.nodes[other] {
                Node { kind: Kind::Exit, frame, .. } => self.frames[*frame].parent,
                Node { frame, .. } => *frame,
            };
            // A frame is numbered after those around it, so the innermost is the greatest.
            let mut frame = self.forward_needs(node).map(seen_from).max().unwrap_or(0);
            if self.nodes[node].kind == Kind::Enter {
                let name = self.op(node).attributes.str("frame_name");
                frame = *frame_by_name.entry((frame, name)).or_insert_with(|| {
                    self.frames.push(Frame { parent: frame, members: Vec::new() });
                    self.frames.len() - 1
                });
            }
            self.frames[frame].members.push(node);
            (self.nodes[node].frame, self.nodes[node].guard) = (frame, self.guard_for(node));
        }
    }

    /// A node is dead if any input is; a `Merge` only if all its data is.
    fn guard_for(&self, node: usize) -> Guard {
        let Node { kind, data, controls, .. } = &self.nodes[node];
        let is_forward = |value: &&ir::ValueId| {
            self.producer(**value).is_none_or(|other| self.nodes[other].kind != Kind::NextIteration)
        };
        let guards = data.iter().filter(is_forward).map(|&value| self.guard_of(value));
        if *kind == Kind::Merge {
            // Each Switch may have a selector of its own for one condition, so compare loosely.
            let guards: Vec<_> = guards.collect();
            let holds_in_all = |condition: &&(ir::ValueId, usize)| {
                guards
                    .iter()
                    .all(|guard| guard.iter().any(|other| self.is_same(**condition, *other)))
            };
            return guards.first().into_iter().flatten().filter(holds_in_all).copied().collect();
        }
        let all = guards
            .flatten()
            .chain(controls.iter().flat_map(|&other| self.nodes[other].guard.clone()));
        all.fold(Guard::new(), |mut guard, condition| {
            if !guard.iter().any(|other| self.is_same(condition, *other)) {
                guard.insert(condition);
            }
            guard
        })
    }

    fn is_same(&self, first: (ir::ValueId, usize), second: (ir::ValueId, usize)) -> bool {
        first.1 == second.1 && self.source_of(first.0) == self.source_of(second.0)
    }

    /// Follows a value back through the nodes that only pass it on.
    fn source_of(&self, mut value: ir::ValueId) -> ir::ValueId {
        while let Some(node) = self.producer(value) {
            let is_identity = |id: OpId| {
                self.module[id].is_terminator() || self.module[id].short_name() == "Identity"
            };
            let passes_on = matches!(self.nodes[node].kind, Kind::Switch | Kind::Enter)
                || (self.inner_ops(node).count() <= 2 && self.inner_ops(node).all(is_identity));
            match self.nodes[node].data.first() {
                Some(&input) if passes_on => value = input,
                _ => break,
            }
        }
        value
    }
}
