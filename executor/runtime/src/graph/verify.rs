//! Checks what the planner assumes of a graph, in one walk. Debug builds do so after lowering, and
//! after each rewrite.

use cranelift_entity::EntitySet;
use opscope_ir::{DType, TensorType};

use super::{BlockId, Graph, Node, NodeId, ValueId, ValueType};
use crate::ops::Op;
use crate::{Error, Result, ensure};

impl Graph {
    /// Names the first node that is ill typed, or uses a value that is not there when it runs.
    pub fn verify(&self) -> Result<()> {
        let (entered, placed, defined, constant) = Default::default();
        let mut verifier = Verifier { graph: self, entered, placed, defined, constant };
        verifier.block(Graph::MAIN, &self.results)?;
        verifier.block(Graph::SETUP, &[])
    }

    /// Panics in a debug build, unless the graph is valid after `stage`.
    pub(crate) fn debug_verify(&self, stage: &str) {
        if cfg!(debug_assertions)
            && let Err(error) = self.verify()
        {
            panic!("the graph is not valid after {stage}: {error}");
        }
    }
}

struct Verifier<'a> {
    graph: &'a Graph,
    entered: EntitySet<BlockId>,
    placed: EntitySet<NodeId>,
    /// The values of the open blocks, so far.
    defined: EntitySet<ValueId>,
    /// The values that planning can compute.
    constant: EntitySet<ValueId>,
}

impl Verifier<'_> {
    /// `results` must be there at the block's end.
    fn block(&mut self, block: BlockId, results: &[ValueId]) -> Result<()> {
        let graph = self.graph;
        ensure!(graph.blocks.is_valid(block), "there is no {block}");
        ensure!(self.entered.insert(block), "{block} is used twice");
        for &id in &graph.blocks[block].nodes {
            self.node(id).map_err(|error| error.at(format!("`{}`", graph.node_text(id))))?;
            let node = &graph[id];
            // A loop's input is a value of its condition.
            let mut predicate = if matches!(node.op, Op::Loop(_)) { &node.inputs[..] } else { &[] };
            for &inner in node.op.blocks() {
                self.block(inner, std::mem::take(&mut predicate))?;
            }
        }
        self.require_defined(results).map_err(|error| error.at(format!("the end of {block}")))?;
        for &id in &graph.blocks[block].nodes {
            graph[id].outputs.iter().for_each(|&value| _ = self.defined.remove(value));
        }
        Ok(())
    }

    fn require_defined(&self, values: &[ValueId]) -> Result<()> {
        match values.iter().find(|&&value| !self.defined.contains(value)) {
            Some(value) => Err(Error::invalid(format!("{value} is not defined here"))),
            None => Ok(()),
        }
    }

    fn node(&mut self, id: NodeId) -> Result<()> {
        let (graph, node) = (self.graph, &self.graph[id]);
        ensure!(self.placed.insert(id), "the node runs twice");
        ensure!(graph.origins.is_valid(node.origin), "there is no {}", node.origin);
        if !matches!(node.op, Op::Loop(_)) {
            self.require_defined(&node.inputs)?;
        }
        let given: Vec<_> =
            node.outputs.iter().map(|&value| graph.values[value].ty.clone()).collect();
        if let Some(wanted) = output_types(graph, node)? {
            let wanted_text: Vec<_> = wanted.iter().map(ToString::to_string).collect();
            ensure!(wanted == given, "the op gives {}", wanted_text.join(", "));
        }
        let has_constant_inputs = node.inputs.iter().all(|&input| self.constant.contains(input));
        ensure!(!node.folded || (node.op.is_pure() && has_constant_inputs), "it cannot be folded");
        let is_constant = node.folded || matches!(node.op, Op::Constant(_) | Op::View(_));
        for &value in &node.outputs {
            ensure!(graph.values[value].producer == id, "{value} has another producer");
            self.defined.insert(value);
            self.constant.extend((is_constant && has_constant_inputs).then_some(value));
        }
        Ok(())
    }
}

/// Checks a node's inputs, and gives what it makes of them. A routine is free to give anything.
fn output_types(graph: &Graph, node: &Node) -> Result<Option<Vec<ValueType>>> {
    let variable = |id| match graph.variables.get(id) {
        Some(variable) => Ok(variable.ty.clone()),
        None => Err(Error::invalid(format!("there is no {id}"))),
    };
    let has_objects = node.inputs.iter().any(|&input| graph.is_object(input));
    let is_one = |ty: &TensorType, dtype| ty.dtype == dtype && ty.count() == 1;
    let tensors = match (&node.op, &graph.types(&node.inputs)[..]) {
        (Op::Routine(_), _) => return Ok(None),
        (Op::Read(id), []) => return Ok(Some(vec![variable(*id)?])),
        (Op::Write(id), [_]) if variable(*id)? == graph.values[node.inputs[0]].ty => Vec::new(),
        _ if has_objects => return Err(Error::invalid("only routines and variables take objects")),
        (Op::Constant(tensor), []) => vec![tensor.ty().clone()],
        (Op::Input(id), []) if graph.inputs.is_valid(*id) => vec![graph.inputs[*id].ty.clone()],
        (Op::View(view), [input]) => vec![view.infer(input)?],
        (Op::Copy, [input]) => vec![(*input).clone()],
        (Op::Loop(_), [predicate]) if is_one(predicate, DType::Bool) => Vec::new(),
        (Op::Case(branches), [index]) if is_one(index, DType::I32) && !branches.is_empty() => {
            Vec::new()
        }
        (op, inputs) => {
            let rule = op.rule().ok_or_else(|| Error::invalid("the inputs do not fit the op"))?;
            let outputs = rule.infer(inputs)?;
            rule.verify(inputs, &outputs)?;
            outputs
        }
    };
    Ok(Some(tensors.into_iter().map(ValueType::Tensor).collect()))
}
