//! Joins maps to the map or reduction that they feed, so that their results stay in cache.
//!
//! A region grows backwards from its root, in the root's shape. It takes in a map once it has all of
//! that map's users, or once the others can wait for the region to give them the result as an output.
//! It takes in a reduction whose results are spread back over the rows that they came from.

use std::collections::BinaryHeap;

use cranelift_entity::SecondaryMap;
use opscope_ir::{TensorType, element_count};
use rustc_hash::FxHashMap;

use super::access::{Access, Covering};
use super::compose::Composer;
use super::editor::Editor;
use super::naming;
use crate::graph::Value;
use crate::ops::{Map, Op, Reduce, View};
use crate::{Instruction, NodeId, OriginId, Program, ValueId, VariableId};

/// Beyond these, registers and streams no longer fit the first-level cache.
const MOST_MEMBERS: usize = 96;
const MOST_STREAMS: usize = 24;
const LONGEST_ROW: usize = 1 << 16;

/// The most users that are examined for a value that a region would give out.
const MOST_USERS: usize = 64;

/// A result with so many times fewer elements than its source op works on is a side result of that op.
const SIDE_RESULT: usize = 16;

struct Member {
    node: NodeId,
    /// From the shape of the node's inputs to the region's.
    views: Vec<View>,
    /// How the region sees the node's result, if others need that too.
    exported: Option<Covering>,
}

/// What the members want of a value that none of them computes.
struct Demand {
    uses: usize,
    /// `None` if they read it in different ways.
    access: Option<Access>,
}

struct Region {
    root: NodeId,
    shape: Vec<usize>,
    row_axes: usize,
    /// From the root backwards.
    members: Vec<Member>,
    demands: FxHashMap<ValueId, Demand>,
    /// The makers of the demanded values, latest first, so that a node's users are settled before it.
    candidates: BinaryHeap<(usize, NodeId)>,
    /// The distinct inputs and outputs so far.
    streams: Vec<Access>,
}

/// The program of a node that has not been fused yet.
fn plain_program(op: &Op) -> Option<&Program> {
    match op {
        Op::Map(Map { program }) if crate::tile::is_table(program) => None,
        Op::Map(Map { program }) | Op::Reduce(Reduce { prologue: program, .. }) => {
            Some(program).filter(|program| program.outputs.len() == 1 && program.row_axes == 0)
        }
        _ => None,
    }
}

pub(super) fn fuse_regions(editor: &mut Editor) {
    let (deadlines, extents) = (write_deadlines(editor), extents(editor));
    for root in editor.order().into_iter().rev() {
        let node = &editor.graph[root];
        if plain_program(&node.op).is_none() || node.folded || editor.taken.contains(root) {
            continue;
        }
        let shape = editor.graph.ty(node.inputs[0]).shape.clone();
        let (members, demands, candidates, streams) = Default::default();
        let mut region = Region { root, shape, row_axes: 0, members, demands, candidates, streams };
        region.admit(editor, Member { node: root, views: Vec::new(), exported: None }, 0);
        while let Some((_, candidate)) =
            region.candidates.pop().filter(|_| region.members.len() < MOST_MEMBERS)
        {
            // Taking it would save next to nothing, and make one finding of two unrelated ones.
            let origin = editor.graph[candidate].origin;
            let is_side_result = origin != editor.graph[root].origin
                && extents[origin] / SIDE_RESULT >= element_count(&region.shape);
            if !is_side_result
                && let Some((member, row_axes)) = region.member(editor, candidate, &deadlines)
            {
                region.admit(editor, member, row_axes);
            }
        }
        if region.members.len() > 1 {
            region.apply(editor);
        }
    }
}

/// The most elements that any reduction of each source op works on.
fn extents(editor: &Editor) -> SecondaryMap<OriginId, usize> {
    let mut extents = SecondaryMap::<_, usize>::new();
    for node in editor.order().into_iter().map(|id| &editor.graph[id]) {
        if matches!(node.op, Op::Reduce(_)) {
            extents[node.origin] =
                extents[node.origin].max(editor.graph.ty(node.inputs[0]).count());
        }
    }
    extents
}

/// For each write, the rank before which it must have happened: where its variable is next touched.
fn write_deadlines(editor: &Editor) -> SecondaryMap<NodeId, usize> {
    let (mut deadlines, mut next_use) =
        (SecondaryMap::new(), SecondaryMap::<VariableId, _>::with_default(usize::MAX));
    for id in editor.order().into_iter().rev() {
        if let Op::Read(variable) | Op::Write(variable) = editor.graph[id].op {
            deadlines[id] = std::mem::replace(&mut next_use[variable], editor.seat(id).rank);
        }
    }
    deadlines
}

impl Region {
    /// The candidate as a member, with the axes of a row from then on, if it can be one.
    fn member(
        &self,
        editor: &Editor,
        node: NodeId,
        deadlines: &SecondaryMap<NodeId, usize>,
    ) -> Option<(Member, usize)> {
        let op = &editor.graph[node].op;
        plain_program(op).filter(|_| editor.may_join(node, self.root))?;
        let result = editor.graph[node].outputs[0];
        let Demand { uses, access } = self.demands.get(&result)?;
        let covering = access
            .as_ref()
            .filter(|access| access.base == result)?
            .covering(&editor.graph.ty(result).shape)?;
        let is_private = *uses == editor.users(result).len() && !editor.is_fetched(result);
        let row_axes = covering
            .row_axes()
            .filter(|_| is_private && matches!(editor.graph[self.root].op, Op::Map(_)));
        if let Op::Reduce(reduce) = op {
            let (input, row_axes) = (editor.graph.ty(editor.graph[node].inputs[0]), row_axes?);
            let length = element_count(&self.shape[self.shape.len() - row_axes..]);
            let kept = (0..input.rank()).filter(|axis| !reduce.axes.contains(axis));
            let order: Vec<_> = kept.chain(reduce.axes.iter().copied()).collect();
            let mut views = if order.is_sorted() { Vec::new() } else { vec![View::Permute(order)] };
            views.extend(
                (!views.is_empty() || input.shape != self.shape)
                    .then(|| View::Reshape(self.shape.clone())),
            );
            let fits =
                input.count() == element_count(&self.shape) && (2..=LONGEST_ROW).contains(&length);
            let member = Member { node, views, exported: None };
            return (fits && [0, row_axes].contains(&self.row_axes)).then_some((member, row_axes));
        }
        if !covering.is_one_to_one() {
            // Only what is computed for each row could lead to a reduction. Anything else that is
            // repeated would be computed again for many tiles.
            let length = element_count(&self.shape[self.shape.len() - row_axes?..]);
            return (length <= LONGEST_ROW).then(|| {
                (Member { node, views: covering.forward(), exported: None }, self.row_axes)
            });
        }
        let rank = editor.seat(self.root).rank;
        let can_wait = |&user: &NodeId| {
            let is_write = matches!(editor.graph[user].op, Op::Write(_))
                && editor.seat(user).block == editor.seat(node).block;
            editor.seat(user).rank > rank
                || (is_write && deadlines[user] > rank)
                || self.members.iter().any(|member| member.node == user)
        };
        let users = editor.users(result);
        let member =
            Member { node, views: covering.forward(), exported: (!is_private).then_some(covering) };
        (users.len() <= MOST_USERS && users.iter().all(can_wait)).then_some((member, self.row_axes))
    }

    /// Adds a member, unless the region could not read its inputs where they lie.
    fn admit(&mut self, editor: &Editor, member: Member, row_axes: usize) -> Option<()> {
        let node = &editor.graph[member.node];
        let inputs = node.inputs.iter().filter(|&&input| editor.number(input).is_none());
        let accesses = inputs
            .map(|&input| Some((editor.owner(input), editor.access(input).then(&member.views)?)));
        let accesses: Vec<_> = accesses.collect::<Option<_>>()?;
        let is_replaced =
            |access: &&Access| member.exported.is_none() && access.base == node.outputs[0];
        let mut streams: Vec<_> =
            self.streams.iter().filter(|access| !is_replaced(access)).cloned().collect();
        for (_, access) in &accesses {
            if !streams.contains(access) {
                streams.push(access.clone());
            }
        }
        if streams.len() > MOST_STREAMS || !streams.iter().all(|access| access.has_rows(row_axes)) {
            return None;
        }
        for (owner, access) in accesses {
            let demand = self.demands.entry(owner).or_insert_with(|| {
                let maker = editor.maker(owner);
                self.candidates.push((editor.seat(maker).rank, maker));
                Demand { uses: 0, access: Some(access.clone()) }
            });
            demand.uses += 1;
            demand.access.take_if(|known| *known != access);
        }
        (self.streams, self.row_axes) = (streams, row_axes);
        self.members.push(member);
        Some(())
    }

    /// The source ops of the members. One that only lends the cast of its operand or result is left out,
    /// or a network in a narrow type would be a single rewrite from end to end.
    fn origins(&self, editor: &Editor) -> Vec<OriginId> {
        let is_cast = |&id: &NodeId| {
            let node = &editor.graph[id];
            let is_own = |other: NodeId| {
                editor.graph[other].origin == node.origin
                    && editor.graph[other].op.rule().is_some()
                    && plain_program(&editor.graph[other].op).is_none()
            };
            matches!(editor.instruction(id), Some((Instruction::Convert(_), _)))
                && (is_own(editor.maker(node.inputs[0]))
                    || editor.users(node.outputs[0]).iter().copied().any(is_own))
        };
        let (lent, own): (Vec<_>, Vec<_>) =
            self.members.iter().rev().map(|member| member.node).partition(is_cast);
        if own.is_empty() { lent } else { own }
            .into_iter()
            .map(|id| editor.graph[id].origin)
            .collect()
    }

    fn apply(self, editor: &mut Editor) {
        let (mut composer, mut outputs) = (Composer::new(self.root), Vec::new());
        let origins = self.origins(editor);
        let seat = editor.seat(self.root);
        for Member { node: id, views, exported } in self.members.iter().rev() {
            let node = editor.graph[*id].clone();
            let Some(program) = plain_program(&node.op) else { continue };
            let (mut register, result) =
                (composer.inline(editor, program, &node.inputs, views)[0], node.outputs[0]);
            let dtype = editor.graph.ty(result).dtype;
            for &input in &node.inputs {
                if composer.computed.contains_key(&editor.owner(input)) {
                    editor.adopt_views(input, node.origin);
                }
            }
            if let (Op::Reduce(reduce), false) = (&node.op, *id == self.root) {
                register =
                    composer.program.push(Instruction::Reduce(reduce.reducer, register), dtype);
            }
            composer.computed.insert(result, register);
            editor.taken.insert(*id);
            editor.reseat(*id, seat);
            let output = match exported.as_ref().map(Covering::backward) {
                None if *id != self.root => continue,
                Some(views) if !views.is_empty() => {
                    let ty = TensorType::new(dtype, self.shape.clone()).into();
                    let output = editor.graph.values.push(Value { ty, producer: self.root });
                    editor.redirect(*id, output, &views);
                    output
                }
                _ => {
                    editor.graph.values[result].producer = self.root;
                    result
                }
            };
            outputs.push(output);
            composer.program.outputs.push(register);
        }
        composer.ensure_input(editor, &self.shape);
        let Composer { mut program, inputs, .. } = composer;
        program.row_axes = self.row_axes;
        let root = editor.edit(self.root);
        (root.inputs, root.outputs, root.origin) = (inputs, outputs, origins[origins.len() - 1]);
        match &mut root.op {
            Op::Reduce(reduce) => {
                (reduce.unreduced, reduce.prologue) = (program.outputs.len() - 1, program)
            }
            op => *op = Op::Map(Map::new(program)),
        }
        let (kind, activation) = naming::name_region(editor, self.root);
        editor.ledger.fuse(kind, &origins, activation);
    }
}
