//! Builds a [`Graph`], checking every node's types as it is added.

mod arithmetic;
mod contraction;
mod edit;
mod indexing;
mod shape;
mod state;

use std::sync::Arc;

use opscope_ir::{DType, Scalar, Tensor, TensorType};

pub use contraction::ContractionAxes;
pub use shape::broadcast_shape;
pub use state::Checkpoint;

use crate::fold::Folder;
use crate::ops::{Op, Routine};
use crate::{BlockId, Error, Graph, OpKind, Origin, OriginId, Result, ValueId, ValueType, ensure};

pub struct Builder {
    graph: Graph,
    block: BlockId,
    origin: OriginId,
    folder: Folder,
    /// Stops a rule that adds nodes for each of a huge number.
    pub most_nodes: usize,
}

impl Default for Builder {
    fn default() -> Builder {
        let (graph, folder) = (Graph::new(), Folder::default());
        Builder {
            graph,
            block: Graph::MAIN,
            origin: OriginId::INTERNAL,
            folder,
            most_nodes: 1 << 20,
        }
    }
}

impl Builder {
    pub fn graph(&self) -> &Graph {
        &self.graph
    }

    /// The finished graph, without the nodes that neither `results` nor any effect needs.
    pub fn finish(mut self, results: Vec<ValueId>) -> Graph {
        self.graph.results = results;
        self.graph.prune();
        self.graph.debug_verify("lowering");
        self.graph
    }

    pub fn ty(&self, value: ValueId) -> TensorType {
        self.graph.ty(value).clone()
    }

    pub fn dtype(&self, value: ValueId) -> DType {
        self.graph.ty(value).dtype
    }

    pub fn shape(&self, value: ValueId) -> Vec<usize> {
        self.graph.ty(value).shape.clone()
    }

    pub fn rank(&self, value: ValueId) -> usize {
        self.graph.ty(value).rank()
    }

    /// The origin that new nodes get.
    pub fn origin(&self) -> OriginId {
        self.origin
    }

    pub fn set_origin(&mut self, origin: OriginId) {
        self.origin = origin;
    }

    pub fn add_origin(&mut self, origin: Origin) -> OriginId {
        self.graph.origins.push(origin)
    }

    pub fn origin_mut(&mut self, origin: OriginId) -> &mut Origin {
        &mut self.graph.origins[origin]
    }

    /// Records what the present op is, unless that is known already. So a function that is built of
    /// others says its kind before it calls them.
    pub fn describe(&mut self, kind: OpKind) {
        if self.origin != OriginId::INTERNAL {
            self.graph.origins[self.origin].kind.get_or_insert(kind);
        }
    }

    pub fn constant(&mut self, tensor: Tensor) -> ValueId {
        let ty = tensor.ty().clone();
        self.push_one(Op::Constant(tensor), Vec::new(), ty.into())
    }

    pub fn scalar(&mut self, dtype: DType, value: impl Into<Scalar>) -> ValueId {
        self.constant(Tensor::scalar(dtype, value))
    }

    /// One number everywhere, at no cost.
    pub fn splat(&mut self, ty: TensorType, value: impl Into<Scalar>) -> ValueId {
        self.constant(Tensor::splat(ty, value))
    }

    /// A constant of rank 1.
    pub fn vector(&mut self, dtype: DType, values: &[i64]) -> ValueId {
        let ty = TensorType::new(dtype, [values.len()]);
        self.constant(Tensor::from_scalars(ty, values.iter().copied()))
    }

    /// The tensor that a value always is, if it follows from the file's constants alone.
    pub fn known(&mut self, value: ValueId) -> Result<Option<Tensor>> {
        self.folder.known(&self.graph, value)
    }

    /// Adds a routine, which must give results of exactly these types.
    pub fn routine(
        &mut self,
        routine: impl Routine + 'static,
        inputs: &[ValueId],
        results: Vec<ValueType>,
    ) -> Vec<ValueId> {
        self.push(Op::Routine(Arc::new(routine)), inputs.to_vec(), results)
    }

    /// Adds an op that a kernel computes, and gives its output.
    pub fn compute(&mut self, op: Op, inputs: &[ValueId]) -> Result<ValueId> {
        self.require_tensors(inputs)?;
        self.require_room()?;
        let rule = op.rule().ok_or_else(|| Error::invalid("this op has a method of its own"))?;
        let ty = rule.infer(&self.graph.types(inputs))?.remove(0);
        Ok(self.push_one(op, inputs.to_vec(), ty.into()))
    }

    fn require_room(&self) -> Result<()> {
        let most = self.most_nodes;
        ensure!(self.graph.nodes.len() < most, "once expanded, the limit of {most} ops is passed");
        Ok(())
    }

    fn require_tensors(&self, values: &[ValueId]) -> Result<()> {
        ensure!(
            !values.iter().any(|&value| self.graph.is_object(value)),
            "expected a tensor of known shape"
        );
        Ok(())
    }

    fn push(&mut self, op: Op, inputs: Vec<ValueId>, types: Vec<ValueType>) -> Vec<ValueId> {
        let node = self.graph.add_node(op, inputs, types, self.origin);
        self.graph.blocks[self.block].nodes.push(node);
        self.graph[node].outputs.clone()
    }

    fn push_one(&mut self, op: Op, inputs: Vec<ValueId>, ty: ValueType) -> ValueId {
        self.push(op, inputs, vec![ty])[0]
    }
}
