//! Says why ops that could have been fused are still apart, once all passes have run.

use cranelift_entity::SecondaryMap;
use indexmap::IndexMap;
use opscope_ir::DType;
use smallvec::SmallVec;

use super::attention::Site;
use super::editor::Editor;
use super::epilogue::column_axes;
use super::siblings::sibling_groups;
use super::{Obstacle, Reason, Rewrite, RewriteKind};
use crate::ops::{Op, View};
use crate::{Lifetime, Node, NodeId, OriginId, ValueId, VariableId};

/// The most users of a value that are examined.
const MOST_USERS: usize = 64;

/// The source ops on both sides of each value, before any were fused. A fused node has only one origin,
/// which is seldom the op at its edge.
pub(super) struct Edges(SecondaryMap<ValueId, Option<(OriginId, Takers)>>);

type Takers = SmallVec<[OriginId; 2]>;

impl Edges {
    pub fn of(editor: &Editor) -> Edges {
        let mut edges = SecondaryMap::new();
        for node in editor.order().into_iter().map(|id| &editor.graph[id]) {
            for &output in node.outputs.iter().filter(|&&output| editor.owner(output) == output) {
                let users = editor.users(output).iter().take(MOST_USERS);
                edges[output] =
                    Some((node.origin, users.map(|&user| editor.graph[user].origin).collect()));
            }
        }
        Edges(edges)
    }
}

struct Finder<'a, 'g> {
    editor: &'a Editor<'g>,
    edges: &'a Edges,
    writers: SecondaryMap<VariableId, Option<OriginId>>,
    found: IndexMap<Vec<OriginId>, Rewrite>,
}

pub(super) fn find_blocked(editor: &Editor, edges: &Edges) -> Vec<Rewrite> {
    let mut finder = Finder { editor, edges, writers: SecondaryMap::new(), found: IndexMap::new() };
    for node in editor.order().into_iter().map(|id| &editor.graph[id]) {
        if let Op::Write(variable) = node.op
            && editor.graph.variables[variable].lifetime != Lifetime::Local
        {
            finder.writers[variable].get_or_insert(node.origin);
        }
    }
    for id in editor.order().into_iter().filter(|&id| !editor.graph[id].folded) {
        let node = &editor.graph[id];
        if column_axes(editor.graph, id).is_some() || matches!(node.op, Op::Map(_)) {
            node.outputs.iter().for_each(|&output| _ = finder.chain(id, output));
        }
        finder.attention(id);
        finder.hoisting(id);
    }
    sibling_groups(editor).iter().for_each(|group| _ = finder.siblings(group));
    finder.found.into_values().collect()
}

fn is_product(node: &Node) -> bool {
    matches!(node.op, Op::Contraction(_) | Op::Convolution(_) | Op::QuantizedConvolution(_))
}

impl Finder<'_, '_> {
    fn note(&mut self, kind: RewriteKind, mut origins: Vec<OriginId>, obstacle: Obstacle) {
        origins.sort_unstable();
        origins.dedup();
        if origins.len() > 1 || kind == RewriteKind::HoistedWeights {
            let (key, obstacle) = (origins.clone(), Some(obstacle));
            self.found.entry(key).or_insert(Rewrite { kind, origins, activation: None, obstacle });
        }
    }

    fn origin(&self, id: NodeId) -> OriginId {
        self.editor.graph[id].origin
    }

    /// The input by which a node reads a value.
    fn operand(&self, user: NodeId, owner: ValueId) -> Option<ValueId> {
        let mut inputs = self.editor.graph[user].inputs.iter().copied();
        inputs.find(|&input| self.editor.owner(input) == owner)
    }

    /// The source ops that give a value, and that take it for one of its users.
    fn edge(&self, owner: ValueId, user: NodeId) -> [OriginId; 2] {
        let mut views = std::iter::successors(self.operand(user, owner), |&value| {
            let node = self.editor.graph.producer(value);
            matches!(node.op, Op::View(_)).then(|| node.inputs[0])
        });
        let Some((giver, takers)) = views.find_map(|value| self.edges.0[value].as_ref()) else {
            return [self.origin(self.editor.maker(owner)), self.origin(user)];
        };
        let is_part = |&origin: &OriginId| self.editor.ledger.are_joined(origin, self.origin(user));
        [*giver, takers.iter().copied().find(is_part).unwrap_or(self.origin(user))]
    }

    /// What makes a value exist in memory, although `consumer` could do without.
    fn need(&self, value: ValueId, consumer: NodeId) -> Option<Obstacle> {
        let (editor, [giver, _]) = (self.editor, self.edge(value, consumer));
        let (reason, culprit) = if editor.graph.origins[giver].has_control_successor {
            (Reason::ControlDependency, giver)
        } else if editor.is_fetched(value) {
            (Reason::Fetched, giver)
        } else {
            let &other = editor.users(value).iter().find(|&&user| user != consumer)?;
            let is_stored = matches!(editor.graph[other].op, Op::Write(variable) if self.writers[variable].is_some());
            let reason = if is_stored { Reason::WrittenVariable } else { Reason::SecondConsumer };
            (reason, self.edge(value, other)[1])
        };
        Some(Obstacle { reason, culprit: Some(culprit) })
    }

    /// A product or a map, and a consumer that works on each element of its result.
    fn chain(&mut self, producer: NodeId, value: ValueId) -> Option<()> {
        let (editor, graph) = (self.editor, &*self.editor.graph);
        let has_product = is_product(&graph[producer]);
        // A product takes in a map with one result and without a reduction.
        let is_elementwise = |&user: &NodeId| {
            editor.seat(user).block == editor.seat(producer).block
                && match &graph[user].op {
                    Op::Map(map) => {
                        !has_product || (map.program.row_axes, map.program.outputs.len()) == (0, 1)
                    }
                    Op::Reduce(_) => !has_product,
                    _ => false,
                }
        };
        let reads_each = |&user: &NodeId| {
            is_elementwise(&user)
                && self.operand(user, value).is_some_and(|input| !editor.access(input).repeats())
        };
        let users = || editor.users(value).iter().copied().take(MOST_USERS);
        let layout = |id| Obstacle { reason: Reason::LayoutChange, culprit: Some(self.origin(id)) };
        let (consumer, [giver, taker], obstacle) = if let Some(consumer) = users().find(reads_each)
        {
            let (input, edge) = (self.operand(consumer, value)?, self.edge(value, consumer));
            // An op that needs several passes over its input, as a batch norm does, is nobody's fault.
            if users().any(|user| user != consumer && self.edge(value, user)[1] == edge[1]) {
                return None;
            }
            // Nor is it worth a word that the statistics which an op also gives have other users.
            let results = graph.origins[edge[0]].results.iter();
            if results.map(|&result| graph.ty(result).count()).max() > Some(graph.ty(value).count())
            {
                return None;
            }
            let is_cast = has_product && graph.ty(graph[consumer].outputs[0]).dtype != DType::F32;
            // The rounding that ends a fusion blocks nothing.
            if is_cast && editor.ledger.are_joined(self.origin(producer), self.origin(consumer)) {
                return None;
            }
            let obstacle = self.need(value, consumer).or_else(|| {
                if is_cast {
                    return Some(Obstacle { reason: Reason::Cast, culprit: Some(edge[1]) });
                }
                let is_cause = has_product || editor.rearrangement(input).is_none();
                self.rearranging_view(input).filter(|_| is_cause).map(layout)
            })?;
            (consumer, edge, obstacle)
        } else {
            let copy =
                editor.sole_user(value).filter(|&user| matches!(graph[user].op, Op::Copy))?;
            let copied = graph[copy].outputs[0];
            let consumer = editor.users(copied).iter().copied().find(is_elementwise)?;
            (consumer, [self.edge(value, copy)[0], self.edge(copied, consumer)[1]], layout(copy))
        };
        let (kind, head) = match graph[consumer].op {
            _ if has_product => (RewriteKind::Epilogue, self.origin(producer)),
            Op::Reduce(_) => (RewriteKind::Reduction, giver),
            _ => (RewriteKind::ElementwiseChain, giver),
        };
        self.note(kind, vec![head, giver, taker], obstacle);
        Some(())
    }

    /// The last of the views that lead to a value which does more than give the same shape.
    fn rearranging_view(&self, mut value: ValueId) -> Option<NodeId> {
        let graph = &self.editor.graph;
        loop {
            let id = graph.values[value].producer;
            let Node { op: Op::View(view), inputs, .. } = &graph[id] else { return None };
            if !matches!(view, View::Reshape(shape) if *shape == graph.ty(inputs[0]).shape) {
                return Some(id);
            }
            value = inputs[0];
        }
    }

    fn attention(&mut self, softmax: NodeId) -> Option<()> {
        let Site { first, second, scores, weights, .. } =
            Site::all_around(self.editor, softmax).next()?;
        let [scores, weights] = [scores, weights].map(|value| self.editor.owner(value));
        let mut needs =
            self.editor.graph[softmax].outputs.iter().map(|&output| self.need(output, second));
        let obstacle = self
            .need(scores, softmax)
            .or(self.need(weights, second))
            .or(needs.find_map(|need| need))?;
        let origins = [first, softmax, second].map(|id| self.origin(id));
        self.note(RewriteKind::Attention, origins.into(), obstacle);
        Some(())
    }

    /// A map of weights that feeds a product, and is computed in each run because they are written.
    fn hoisting(&mut self, id: NodeId) -> Option<()> {
        let editor = self.editor;
        let node = Some(&editor.graph[id]).filter(|node| matches!(node.op, Op::Map(_)))?;
        let feeds_product = |&output: &ValueId| {
            editor.users(output).iter().any(|&user| is_product(&editor.graph[user]))
        };
        let writer = |&input: &ValueId| match editor.graph[editor.maker(input)].op {
            Op::Read(variable) => self.writers[variable],
            _ => None,
        };
        let is_of_weights =
            node.inputs.iter().all(|input| editor.is_constant(*input) || writer(input).is_some());
        let culprit = node.inputs.iter().find_map(writer);
        culprit.filter(|_| is_of_weights && node.outputs.iter().any(feeds_product))?;
        let obstacle = Obstacle { reason: Reason::WrittenVariable, culprit };
        self.note(RewriteKind::HoistedWeights, vec![node.origin], obstacle);
        Some(())
    }

    fn siblings(&mut self, group: &[NodeId]) -> Option<()> {
        let editor = self.editor;
        let obstacle = group.iter().find_map(|&id| {
            match editor.graph[editor.maker(editor.graph[id].inputs[1])].op {
                Op::Input(_) => {
                    Some(Obstacle { reason: Reason::WeightsNotConstant, culprit: None })
                }
                Op::Read(variable) => Some(Obstacle {
                    reason: Reason::WrittenVariable,
                    culprit: Some(self.writers[variable]?),
                }),
                _ => None,
            }
        })?;
        let origins = group.iter().map(|&id| self.origin(id)).collect();
        self.note(RewriteKind::SiblingContractions, origins, obstacle);
        Some(())
    }
}
