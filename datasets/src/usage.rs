//! What the graph does with each input, which decides what values make sense for it.

use cranelift_entity::SecondaryMap;
use opscope_ir::DType;
use opscope_runtime::ops::{Direction, Op};
use opscope_runtime::{
    Binary, Graph, InputId, Instruction, Lifetime, Node, NodeId, Unary, ValueId, VariableId,
};

/// Where an input has several uses, the one that is listed last counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Usage {
    #[default]
    Data,
    /// Strings in the format that this node parses.
    Parsed(NodeId),
    /// Added to a larger tensor.
    Bias,
    /// Multiplies a larger tensor.
    Scale,
    /// Rows are looked up in it.
    Table,
    /// Each result of a product sums this many of its elements.
    Weight { fan_in: usize },
    /// Reaches a root, a logarithm or a divisor, as a variance does.
    Positive,
    /// Must be less than `limit`.
    Index { limit: usize },
    /// An integer that an op expects to be about this.
    Usual(i64),
}

impl Usage {
    /// Whether such an input is probably learnt, and so the same in every run.
    pub fn is_parameter(self) -> bool {
        !matches!(self, Usage::Data | Usage::Parsed(_) | Usage::Index { .. } | Usage::Usual(_))
    }

    fn join(self, other: Usage) -> Usage {
        match (self, other) {
            (Usage::Index { .. }, Usage::Index { .. }) => self.min(other),
            _ => self.max(other),
        }
    }
}

/// Follows every use back to the input that it comes from.
pub fn usages(graph: &Graph) -> SecondaryMap<InputId, Usage> {
    trace(graph).0
}

/// The usage of every input, and of every value.
pub(crate) fn trace(graph: &Graph) -> (SecondaryMap<InputId, Usage>, SecondaryMap<ValueId, Usage>) {
    let mut of_inputs = SecondaryMap::<InputId, Usage>::new();
    let mut of_values = SecondaryMap::<ValueId, Usage>::new();
    let mut of_variables = SecondaryMap::<VariableId, Usage>::new();
    let nodes: Vec<_> = graph.walk(Graph::SETUP).chain(graph.walk(Graph::MAIN)).collect();
    for (id, node) in nodes.into_iter().rev().map(|id| (id, &graph[id])) {
        let wanted = node.outputs.first().map_or(Usage::Data, |&output| of_values[output]);
        match node.op {
            Op::Input(input) => of_inputs[input] = of_inputs[input].join(wanted),
            Op::Read(variable) => of_variables[variable] = of_variables[variable].join(wanted),
            _ => {}
        }
        for (index, &input) in node.inputs.iter().enumerate() {
            let usage = match &node.op {
                Op::Write(variable) => of_variables[*variable],
                Op::Routine(parser) if index == 0 && parser.sampler().is_some() => {
                    Usage::Parsed(id)
                }
                Op::Routine(routine) if let Some(usual) = routine.usual_integer(index) => {
                    Usage::Usual(usual)
                }
                // Strings reach their parser through lists, selections and lookups.
                _ if matches!(wanted, Usage::Parsed(_)) && holds_strings(graph, input) => wanted,
                _ => usage_of(graph, node, index, wanted),
            };
            of_values[input] = of_values[input].join(usage);
        }
    }
    for (id, variable) in graph.variables.iter() {
        if let Lifetime::Persistent(Some(input)) = variable.lifetime {
            of_inputs[input] = of_inputs[input].join(of_variables[id]);
        }
    }
    (of_inputs, of_values)
}

fn holds_strings(graph: &Graph, value: ValueId) -> bool {
    graph.is_object(value) || graph.ty(value).dtype == DType::String
}

/// What a node asks of one input, given what is `wanted` of its output.
fn usage_of(graph: &Graph, node: &Node, index: usize, wanted: Usage) -> Usage {
    let shape = |index: usize| &graph.ty(node.inputs[index]).shape;
    let index_into = |axis: usize, size: usize| Usage::Index {
        limit: (shape(0)[axis] + 1).saturating_sub(size),
    };
    match &node.op {
        Op::View(_) | Op::Copy | Op::Concatenate(_) | Op::Reverse(_) | Op::Pad(_) => wanted,
        Op::Contraction(product) if index == weight_side(graph, node) => {
            let depth = &shape(1)[product.batch_axes..][..product.depth_axes];
            Usage::Weight { fan_in: depth.iter().product() }
        }
        Op::Convolution(convolution)
            if index == 1 && convolution.direction != Direction::FilterGradient =>
        {
            Usage::Weight { fan_in: shape(1).iter().rev().skip(1).product() }
        }
        Op::Gather(_) if index == 0 => wanted.max(Usage::Table),
        Op::Gather(gather) => {
            index_into(gather.0.axes[index - 1], gather.0.sizes[gather.0.axes[index - 1]])
        }
        Op::Scatter(scatter) if index >= 2 => {
            let axis = scatter.indexing.axes[index - 2];
            index_into(axis, scatter.indexing.sizes[axis])
        }
        Op::Map(map) => elementwise_usage(graph, node, map.program.root(), index, wanted),
        _ => Usage::Data,
    }
}

/// The weights of a product are on the right, unless only the left comes straight from outside.
fn weight_side(graph: &Graph, product: &Node) -> usize {
    let is_given = |side: usize| {
        let mut node = graph.producer(product.inputs[side]);
        // Weights may be transposed, converted or taken out of a stack on their way.
        while matches!(node.op, Op::View(_) | Op::Copy | Op::Gather(_))
            || matches!(&node.op, Op::Map(map) if matches!(map.program.root(), Instruction::Convert(_)))
        {
            node = graph.producer(node.inputs[0]);
        }
        matches!(node.op, Op::Input(_) | Op::Read(_) | Op::Constant(_))
    };
    usize::from(is_given(1) || !is_given(0))
}

fn elementwise_usage(
    graph: &Graph,
    node: &Node,
    function: Instruction,
    index: usize,
    wanted: Usage,
) -> Usage {
    let source = graph.ty(graph.viewed(node.inputs[index]));
    let is_per_channel = source.count() < graph.ty(node.outputs[0]).count()
        || source.shape.iter().filter(|&&size| size > 1).count() <= 1;
    let if_small =
        |usage| if is_per_channel && source.dtype.is_float() { usage } else { Usage::Data };
    // Being positive or in range is kept by simple arithmetic; being a weight is not.
    let kept = if wanted >= Usage::Positive { wanted } else { Usage::Data };
    match function {
        Instruction::Convert(_) => wanted,
        Instruction::Select(..) if index > 0 => kept,
        Instruction::Unary(Unary::Sqrt | Unary::Rsqrt | Unary::Log, _) => Usage::Positive,
        Instruction::Binary(Binary::Divide | Binary::Remainder, ..) if index == 1 => {
            Usage::Positive
        }
        Instruction::Binary(Binary::Multiply, ..) if node.inputs[0] == node.inputs[1] => {
            Usage::Data
        }
        Instruction::Binary(Binary::Multiply, ..) => kept.max(if_small(Usage::Scale)),
        Instruction::Binary(Binary::Add, ..) => kept.max(if_small(Usage::Bias)),
        Instruction::Binary(Binary::Subtract, ..) => if_small(Usage::Bias),
        Instruction::Binary(Binary::Divide | Binary::Maximum | Binary::Minimum, ..) => kept,
        // A label is compared with every class.
        Instruction::Compare(..) => {
            match &graph.producer(graph.viewed(node.inputs[1 - index])).op {
                Op::Iota(classes) => Usage::Index { limit: classes.0.count() },
                _ => Usage::Data,
            }
        }
        _ => Usage::Data,
    }
}
