//! Changes a graph that is finished.

use cranelift_entity::SecondaryMap;
use opscope_ir::Tensor;

use super::Builder;
use crate::{Environment, Graph, NodeId, Result, ValueId};

impl Builder {
    /// Goes on with a finished graph. New nodes follow those of its main block.
    pub fn resume(graph: Graph) -> Builder {
        Builder { graph, most_nodes: usize::MAX, ..Builder::default() }
    }

    /// Computes a value that depends on constants alone.
    pub fn evaluate(&mut self, value: ValueId, environment: &Environment) -> Result<Tensor> {
        self.folder.evaluate(&self.graph, value, environment)
    }

    /// The graph after `edit` has seen each node. What it adds runs before that node, and a value
    /// that it gives takes the place of the node's one output.
    pub fn edited(
        mut self,
        mut edit: impl FnMut(&mut Builder, NodeId) -> Result<Option<ValueId>>,
    ) -> Result<Graph> {
        let mut replacements = SecondaryMap::<ValueId, Option<ValueId>>::new();
        for block in self.graph.blocks.keys() {
            for id in std::mem::take(&mut self.graph.blocks[block].nodes) {
                (self.block, self.origin) = (block, self.graph[id].origin);
                match edit(&mut self, id)? {
                    Some(value) => replacements[self.graph[id].outputs[0]] = Some(value),
                    None => self.graph.blocks[block].nodes.push(id),
                }
            }
        }
        let Graph { nodes, origins, results, .. } = &mut self.graph;
        let inputs = nodes.values_mut().flat_map(|node| &mut node.inputs);
        let of_origins =
            origins.values_mut().flat_map(|o| o.operands.iter_mut().chain(&mut o.results));
        for value in inputs.chain(of_origins).chain(results) {
            *value = replacements[*value].unwrap_or(*value);
        }
        let results = self.graph.results.clone();
        Ok(self.finish(results))
    }
}
