//! A graph under change, with what the passes need to know about it.
//!
//! A pass works from a survey of the graph as it found it. It changes nodes where they stand, and seats
//! new ones beside them; [`Editor::commit`] then puts the blocks in order and surveys again.

use cranelift_entity::{EntitySet, SecondaryMap};
use opscope_ir::{DType, Scalar, Tensor, TensorType};
use smallvec::SmallVec;

use super::access::{Access, Covering};
use super::ledger::Ledger;
use crate::ops::{Map, Op, View};
use crate::{
    BlockId, Graph, Instruction, Node, NodeId, OriginId, PlanKind, Program, ValueId, strides,
};

/// Where a node runs. Ranks order all nodes, a loop before its contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Seat {
    pub block: BlockId,
    pub rank: usize,
}

const FIRST_SEAT: Seat = Seat { block: Graph::MAIN, rank: 0 };

pub(super) struct Editor<'a> {
    pub graph: &'a mut Graph,
    pub ledger: Ledger,
    kind: PlanKind,
    /// The surveyed nodes, by rank.
    order: Vec<NodeId>,
    added: Vec<NodeId>,
    is_changed: bool,
    seats: SecondaryMap<NodeId, Seat>,
    /// For the result of a view: the value that owns the memory, and the way to it.
    views: SecondaryMap<ValueId, Option<(ValueId, Access)>>,
    /// For a value that owns memory: a node for each input that is it, or a view of it.
    users: SecondaryMap<ValueId, SmallVec<[NodeId; 2]>>,
    fetched: EntitySet<ValueId>,
    /// The nodes that this pass has made part of another.
    pub taken: EntitySet<NodeId>,
}

impl<'a> Editor<'a> {
    pub fn new(graph: &'a mut Graph, kind: PlanKind) -> Editor<'a> {
        let mut editor = Editor {
            ledger: Ledger::new(graph),
            graph,
            kind,
            order: Vec::new(),
            added: Vec::new(),
            is_changed: false,
            seats: SecondaryMap::with_default(FIRST_SEAT),
            views: SecondaryMap::new(),
            users: SecondaryMap::new(),
            fetched: EntitySet::new(),
            taken: EntitySet::new(),
        };
        editor.survey();
        editor
    }

    fn survey(&mut self) {
        self.order = self.graph.walk(Graph::MAIN).collect();
        self.views.clear();
        self.users.clear();
        self.fetched.clear();
        for (rank, id) in self.order().into_iter().enumerate() {
            self.seats[id].rank = rank + 1;
            for &block in self.graph[id].op.blocks() {
                self.graph.blocks[block]
                    .nodes
                    .iter()
                    .for_each(|&inner| self.seats[inner].block = block);
            }
            self.trace_view(id);
        }
        for &id in self.order.iter().filter(|&&id| !matches!(self.graph[id].op, Op::View(_))) {
            for &input in &self.graph[id].inputs {
                let owner = self.owner(input);
                self.users[owner].push(id);
            }
        }
        for &result in &self.graph.results {
            self.fetched.insert(self.owner(result));
        }
    }

    /// Notes what a node is a view of, if it is one.
    pub fn trace_view(&mut self, id: NodeId) {
        let Node { op: Op::View(view), inputs, outputs, .. } = &self.graph[id] else { return };
        let (input, output) = (inputs[0], outputs[0]);
        // Where strides cannot follow, the planner copies, and the result is a base of its own.
        let access = self.access(input).then(std::slice::from_ref(view));
        let access = access.unwrap_or_else(|| Access::whole(output, self.graph.ty(output)));
        self.views[output] = Some((self.owner(input), access));
    }

    /// Orders each block by rank, except that a node waits for its inputs. Constants go first.
    pub fn commit(&mut self) {
        self.taken.clear();
        if !std::mem::take(&mut self.is_changed) {
            return;
        }
        let mut nodes = std::mem::take(&mut self.added);
        nodes.append(&mut self.order);
        for &id in &nodes {
            if self.graph[id].outputs.first().is_some_and(|&output| self.is_constant(output)) {
                self.seats[id] = FIRST_SEAT;
            }
        }
        nodes.sort_by_key(|&id| (self.seats[id].rank, id));
        self.graph.blocks.values_mut().for_each(|block| block.nodes.clear());
        let (mut done, mut waiting) =
            (EntitySet::new(), SecondaryMap::<NodeId, Vec<NodeId>>::new());
        nodes.reverse();
        while let Some(id) = nodes.pop() {
            let block = self.seats[id].block;
            let mut producers =
                self.graph[id].inputs.iter().map(|&input| self.graph.values[input].producer);
            if let Some(late) =
                producers.find(|&other| self.seats[other].block == block && !done.contains(other))
            {
                waiting[late].push(id);
                continue;
            }
            done.insert(id);
            self.graph.blocks[block].nodes.push(id);
            nodes.extend(waiting[id].drain(..).rev());
        }
        self.graph.prune();
        self.survey();
    }

    pub fn order(&self) -> Vec<NodeId> {
        self.order.clone()
    }

    pub fn seat(&self, id: NodeId) -> Seat {
        self.seats[id]
    }

    pub fn reseat(&mut self, id: NodeId, seat: Seat) {
        (self.seats[id], self.is_changed) = (seat, true);
    }

    pub fn edit(&mut self, id: NodeId) -> &mut Node {
        self.is_changed = true;
        &mut self.graph[id]
    }

    pub fn owner(&self, value: ValueId) -> ValueId {
        self.views[value].as_ref().map_or(value, |(owner, _)| *owner)
    }

    /// The node that computes the memory behind a value.
    pub fn maker(&self, value: ValueId) -> NodeId {
        self.graph.values[self.owner(value)].producer
    }

    pub fn access(&self, value: ValueId) -> Access {
        if let Some((_, access)) = &self.views[value] {
            return access.clone();
        }
        let mut access = Access::whole(value, self.graph.ty(value));
        if self.number(value).is_some() {
            access.strides.fill(0);
        }
        access
    }

    /// The views that lead to a value from its owner; `None` if one changes the element type.
    pub fn views_to(&self, mut value: ValueId) -> Option<Vec<View>> {
        let (owner, mut views) = (self.owner(value), Vec::new());
        while let Node { op: Op::View(view), inputs, .. } = self.graph.producer(value)
            && value != owner
        {
            views.push(Some(view.clone()).filter(|view| !matches!(view, View::Bitcast(_)))?);
            value = inputs[0];
        }
        views.reverse();
        Some(views)
    }

    /// How `value` rearranges all of its owner, each element once.
    pub fn rearrangement(&self, value: ValueId) -> Option<Covering> {
        let access = Some(self.access(value)).filter(|access| access.base == self.owner(value))?;
        access.covering(&self.graph.ty(access.base).shape).filter(Covering::is_one_to_one)
    }

    /// For each axis of a value, the axis of its owner, if the value only permutes them.
    pub fn permutation(&self, value: ValueId) -> Option<Vec<usize>> {
        let (access, owner) = (self.access(value), self.graph.ty(self.owner(value)));
        self.rearrangement(value).filter(|_| access.ty.rank() == owner.rank())?;
        let (dense, mut order) = (strides::row_major(&owner.shape), Vec::new());
        for (&size, &stride) in access.ty.shape.iter().zip(&access.strides) {
            let is_same =
                |axis: &usize| owner.shape[*axis] == size && (size == 1 || dense[*axis] == stride);
            order.push((0..owner.rank()).filter(is_same).find(|axis| !order.contains(axis))?);
        }
        Some(order)
    }

    pub fn users(&self, owner: ValueId) -> &[NodeId] {
        &self.users[owner]
    }

    pub fn is_fetched(&self, owner: ValueId) -> bool {
        self.fetched.contains(owner)
    }

    /// The only node that needs a value.
    pub fn sole_user(&self, owner: ValueId) -> Option<NodeId> {
        let (&first, others) = self.users[owner].split_first()?;
        (!self.is_fetched(owner) && others.iter().all(|&other| other == first)).then_some(first)
    }

    pub fn is_constant(&self, value: ValueId) -> bool {
        let maker = &self.graph[self.maker(value)];
        maker.folded || matches!(maker.op, Op::Constant(_))
    }

    /// The number that all of a value's elements are.
    pub fn number(&self, value: ValueId) -> Option<Scalar> {
        match &self.graph[self.maker(value)].op {
            Op::Constant(tensor) if tensor.ty().dtype == self.graph.ty(value).dtype => {
                tensor.splat_value()
            }
            _ => None,
        }
    }

    /// Whether this plan lets the first node become part of the second.
    pub fn may_join(&self, producer: NodeId, consumer: NodeId) -> bool {
        let (first, second) = (&self.graph[producer], &self.graph[consumer]);
        let may_cross =
            self.kind == PlanKind::Fused && !self.graph.origins[first.origin].has_control_successor;
        (may_cross || first.origin == second.origin)
            && self.seats[producer].block == self.seats[consumer].block
            && !(first.folded || second.folded || self.taken.contains(producer))
    }

    /// Whether this plan lets the second node read the first one's operands in place of its result.
    pub fn may_see(&self, producer: NodeId, consumer: NodeId) -> bool {
        self.kind == PlanKind::Fused || self.graph[producer].origin == self.graph[consumer].origin
    }

    /// The only instruction of a map, with its operands.
    pub fn instruction(&self, id: NodeId) -> Option<(Instruction, SmallVec<[ValueId; 3]>)> {
        let Node { op: Op::Map(Map { program }), inputs, .. } = &self.graph[id] else {
            return None;
        };
        let operand = |register: usize| match program.instructions[register].0 {
            Instruction::Input(input) => Some(inputs[input]),
            _ => None,
        };
        let operands = program.root().operands().map(operand).collect::<Option<_>>()?;
        (program.outputs.len() == 1).then_some((program.root(), operands))
    }

    /// Adds a node with the seat and the origin of `beside`.
    pub fn add(&mut self, beside: NodeId, op: Op, inputs: Vec<ValueId>, ty: TensorType) -> ValueId {
        let folds = self.kind == PlanKind::Fused && op.rule().is_some();
        let folded = folds && inputs.iter().all(|&input| self.is_constant(input));
        let id = self.graph.add_node(op, inputs, vec![ty.into()], self.graph[beside].origin);
        self.graph[id].folded = folded;
        self.added.push(id);
        self.reseat(id, self.seats[beside]);
        self.trace_view(id);
        self.graph[id].outputs[0]
    }

    pub fn add_splat(
        &mut self,
        beside: NodeId,
        ty: TensorType,
        number: impl Into<Scalar>,
    ) -> ValueId {
        self.add(beside, Op::Constant(Tensor::splat(ty.clone(), number)), Vec::new(), ty)
    }

    /// Adds a map of one instruction, whose registers are the positions of the operands.
    pub fn add_map(
        &mut self,
        beside: NodeId,
        instruction: Instruction,
        operands: &[ValueId],
    ) -> ValueId {
        let ty = self.graph.ty(operands[0]).clone();
        self.add(beside, self.single(instruction, operands, ty.dtype), operands.to_vec(), ty)
    }

    pub fn single(&self, instruction: Instruction, operands: &[ValueId], dtype: DType) -> Op {
        let dtypes: Vec<_> = operands.iter().map(|&operand| self.graph.ty(operand).dtype).collect();
        Op::Map(Map::new(Program::single(&dtypes, instruction, dtype)))
    }

    /// The views must fit the value.
    pub fn add_views(&mut self, beside: NodeId, value: ValueId, views: &[View]) -> ValueId {
        views.iter().fold(value, |value, view| {
            let ty = view.infer(self.graph.ty(value)).expect("the fuser only makes views that fit");
            self.add(beside, Op::View(view.clone()), vec![value], ty)
        })
    }

    /// Makes a node with one output give these views of another value.
    pub fn redirect(&mut self, id: NodeId, value: ValueId, views: &[View]) {
        let value = self.add_views(id, value, views);
        let same = View::Reshape(self.graph.ty(value).shape.clone());
        let node = self.edit(id);
        (node.op, node.inputs) = (Op::View(same), vec![value]);
    }

    /// Makes a node the fused op, whose result of type `ty` becomes the node's own through `views`.
    pub fn replace(&mut self, id: NodeId, fused: Fused, views: &[View]) {
        let Fused { op, inputs, ty, origin } = fused;
        let node = self.edit(id);
        node.origin = origin;
        if views.is_empty() {
            (node.op, node.inputs) = (op, inputs);
        } else {
            let result = self.add(id, op, inputs, ty);
            self.redirect(id, result, views);
        }
    }

    /// Lists the source ops of the views that lead to `value` with the rewrite of `adopter`.
    pub fn adopt_views(&mut self, mut value: ValueId, adopter: OriginId) {
        const LONGEST: usize = 8;
        for _ in 0..LONGEST {
            let Node { op: Op::View(_), inputs, origin, .. } = self.graph.producer(value) else {
                return;
            };
            self.ledger.adopt(*origin, adopter);
            value = inputs[0];
        }
    }
}

/// A node that takes the place of several.
pub(super) struct Fused {
    pub op: Op,
    pub inputs: Vec<ValueId>,
    pub ty: TensorType,
    pub origin: OriginId,
}
