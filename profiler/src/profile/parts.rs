//! The part that each source op plays in a rewrite, told from its kind and its core nodes, and so
//! alike in every dialect.

use cranelift_entity::SecondaryMap;
use opscope_runtime::ops::{Direction, Op};
use opscope_runtime::{
    Activation, Binary, Graph, Instruction, Node, NodeId, OpKind, OriginId, Rewrite, ValueId,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Convolution,
    Depthwise,
    Matrix,
    BatchedMatrix,
    /// An einsum, or the gradient of a convolution.
    OtherProduct,
    Pad,
    /// A transpose, slice or broadcast that is copied.
    Layout,
    Bias,
    /// By one number for each channel, or one for all. `true` if the file has them as a constant.
    Scale(bool),
    BatchNorm,
    /// The sum with a whole tensor from elsewhere.
    Residual,
    /// One of the ops that spell the rewrite's activation.
    Activation,
    Elementwise,
    Reduction,
    Other,
}

impl Role {
    pub fn is_product(self) -> bool {
        use Role::*;
        matches!(self, Convolution | Depthwise | Matrix | BatchedMatrix | OtherProduct)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Part {
    pub origin: OriginId,
    pub role: Role,
    /// Whether it takes the result of the part before it, with no op in between.
    pub follows: bool,
    /// That of its first result.
    pub rank: usize,
}

/// The nodes of each source op that take time, in a graph as it was lowered.
pub(super) struct Roles<'a> {
    graph: &'a Graph,
    nodes: SecondaryMap<OriginId, Vec<NodeId>>,
}

impl<'a> Roles<'a> {
    pub fn new(graph: &'a Graph) -> Roles<'a> {
        let mut nodes = SecondaryMap::<_, Vec<_>>::new();
        for id in graph.walk(Graph::MAIN) {
            let node = &graph[id];
            if !(node.inputs.is_empty()
                || node.outputs.is_empty()
                || matches!(node.op, Op::View(_)))
            {
                nodes[node.origin].push(id);
            }
        }
        Roles { graph, nodes }
    }

    /// The ops that work on a rewrite's main tensors, in order. Arithmetic on a few parameters or
    /// statistics is left out: it takes no time to speak of.
    pub fn parts(&self, rewrite: &Rewrite) -> Vec<Part> {
        let size = |origin: OriginId| self.working(origin).map(|node| self.size(node)).max();
        let is_moved =
            |origin| self.working(origin).any(|node| matches!(node.op, Op::Pad(_) | Op::Copy));
        let computed = rewrite.origins.iter().filter(|&&origin| !is_moved(origin));
        let largest = computed.filter_map(|&origin| size(origin)).max().unwrap_or(0);
        let mut parts: Vec<Part> = Vec::new();
        for &origin in &rewrite.origins {
            let Some(size) = size(origin) else { continue };
            let role = self.role(origin, size, rewrite);
            let follows = self.follows(origin, parts.last());
            let follows_product =
                follows && parts.last().is_some_and(|part| part.role.is_product());
            if size >= largest || role.is_product() || follows_product || is_moved(origin) {
                let result = self.graph.origins[origin].results.first();
                let rank = result.map_or(0, |&result| self.graph.ty(result).rank());
                parts.push(Part { origin, role, follows, rank });
            }
        }
        let is_formula = matches!(
            rewrite.activation,
            Some(
                Activation::Gelu | Activation::GeluTanh | Activation::Swish | Activation::HardSwish
            )
        );
        let spells = |part: &&mut Part| {
            part.role == Role::Elementwise || (is_formula && matches!(part.role, Role::Scale(_)))
        };
        if rewrite.activation.is_some() {
            parts.iter_mut().rev().take_while(spells).for_each(|part| part.role = Role::Activation);
        }
        parts
    }

    fn working(&self, origin: OriginId) -> impl Iterator<Item = &Node> {
        self.nodes[origin].iter().map(|&id| &self.graph[id])
    }

    /// The elements that a node works through.
    fn size(&self, node: &Node) -> usize {
        let main = if matches!(node.op, Op::Reduce(_)) { node.inputs[0] } else { node.outputs[0] };
        self.graph.ty(main).count()
    }

    fn follows(&self, origin: OriginId, previous: Option<&Part>) -> bool {
        let operands = &self.graph.origins[origin].operands;
        previous.is_some_and(|previous| {
            self.graph.origins[previous.origin]
                .results
                .iter()
                .any(|result| operands.contains(result))
        })
    }

    fn role(&self, origin: OriginId, size: usize, rewrite: &Rewrite) -> Role {
        let multiplies = self
            .working(origin)
            .any(|node| matches!(node.op, Op::Convolution(_) | Op::Contraction(_)));
        let special = match self.graph.origins[origin].kind {
            Some(OpKind::BatchNorm { .. }) => Some(Role::BatchNorm),
            _ if !multiplies => None,
            Some(OpKind::Convolution { direction: Direction::Forward, groups, .. }) => {
                Some(if groups > 1 { Role::Depthwise } else { Role::Convolution })
            }
            Some(OpKind::MatMul { is_batched: true } | OpKind::Attention) => {
                Some(Role::BatchedMatrix)
            }
            Some(OpKind::MatMul { .. } | OpKind::Recurrent) => Some(Role::Matrix),
            _ => Some(Role::OtherProduct),
        };
        let mut main = self.working(origin).filter(|node| self.size(node) == size);
        match (special, main.next(), main.next()) {
            (Some(role), ..) => role,

            _ if self.working(origin).any(|node| matches!(node.op, Op::Reduce(_))) => {
                Role::Reduction
            }
            (_, Some(Node { op: Op::Pad(_), .. }), _) => Role::Pad,
            (_, Some(Node { op: Op::Copy, .. }), _) => Role::Layout,
            (_, Some(Node { op: Op::Map(map), inputs, .. }), None) => {
                self.arithmetic(map.program.root(), inputs, rewrite)
            }
            (_, Some(Node { op: Op::Map(_), .. }), _) => Role::Elementwise,
            _ => Role::Other,
        }
    }

    fn arithmetic(&self, instruction: Instruction, inputs: &[ValueId], rewrite: &Rewrite) -> Role {
        let graph = self.graph;
        let source = |input: ValueId| graph.producer(graph.viewed(input));
        let distinct = |input: ValueId| graph.ty(graph.viewed(input)).count();
        let small = inputs.iter().copied().find(|&input| distinct(input) < graph.ty(input).count());
        let outside = inputs
            .iter()
            .copied()
            .find(|&input| rewrite.origins.binary_search(&source(input).origin).is_err());
        // With a single row a bias repeats nothing, and is known by being a vector.
        let is_vector = |&input: &ValueId| graph.ty(graph.viewed(input)).rank() == 1;
        match (instruction, small.or(outside.filter(is_vector))) {
            (Instruction::Binary(Binary::Add | Binary::Subtract, ..), Some(other))
                if distinct(other) > 1 =>
            {
                Role::Bias
            }
            (Instruction::Binary(Binary::Add, ..), None) if outside.is_some() => Role::Residual,
            (Instruction::Binary(Binary::Multiply | Binary::Divide, ..), Some(other)) => {
                Role::Scale(matches!(source(other).op, Op::Constant(_)))
            }
            _ => Role::Elementwise,
        }
    }
}
