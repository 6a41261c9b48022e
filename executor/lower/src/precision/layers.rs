//! The products and convolutions of a graph, and which precisions each can take.

use cranelift_entity::SecondaryMap;
use opscope_ir::{DType, element_count};
use opscope_runtime::ops::{Direction, Op, View};
use opscope_runtime::{Builder, Graph, NodeId, OriginId, Result, ValueId};

use super::Precision;

/// So many products of two bytes cannot overflow a sum of 32 bits.
const MOST_DEPTH: usize = 1 << 14;

/// A node that multiplies and adds.
#[derive(Clone, Debug)]
pub struct Layer {
    pub node: NodeId,
    pub origin: OriginId,
    /// Of one call.
    pub macs: u64,
    weights: std::result::Result<Operand, &'static str>,
    /// The spatial axes of a convolution.
    window_axes: Option<usize>,
}

/// Which operand the weights are, and what they are made from.
#[derive(Clone, Copy, Debug)]
struct Operand {
    index: usize,
    source: Source,
    depth: usize,
    features: usize,
    feature_axes: usize,
}

/// The largest constant that a value is computed from.
#[derive(Clone, Copy, Debug)]
struct Source {
    value: ValueId,
    dtype: DType,
    count: usize,
}

/// In the order in which they run. The graph has its constants bound.
pub fn layers(graph: &Graph) -> Vec<Layer> {
    let (mut sources, mut layers) = (SecondaryMap::<ValueId, Option<Source>>::new(), Vec::new());
    for (id, node) in graph.walk(Graph::MAIN).map(|id| (id, &graph[id])) {
        let given: Option<Vec<_>> = node.inputs.iter().map(|&input| sources[input]).collect();
        if let Some(given) = given.filter(|_| node.op.is_pure()) {
            for &value in &node.outputs {
                let (dtype, count) = (graph.ty(value).dtype, graph.ty(value).count());
                let largest = given.iter().rev().copied().max_by_key(|source| source.count);
                sources[value] = largest.or(Some(Source { value, dtype, count }));
            }
        } else if let Some(macs @ 1..) = graph.cost(node).map(|cost| cost.work.macs) {
            let window_axes = match &node.op {
                Op::Convolution(convolution) => Some(convolution.window.len()),
                _ => None,
            };
            let weights = weights(graph, id, |value| sources[value]);
            layers.push(Layer { node: id, origin: node.origin, macs, weights, window_axes });
        }
    }
    layers
}

fn weights(
    graph: &Graph,
    id: NodeId,
    source_of: impl Fn(ValueId) -> Option<Source>,
) -> std::result::Result<Operand, &'static str> {
    const QUANTIZED: &str = "it is quantized already";
    let node = &graph[id];
    let constant = |index: usize| Some((index, source_of(node.inputs[index])?));
    let (found, depth_axes) = match &node.op {
        Op::Contraction(op) => (constant(1).or(constant(0)), op.depth_axes),
        Op::Convolution(op) if op.direction == Direction::Forward => {
            (constant(1), op.window.len() + 1)
        }
        Op::Convolution(_) => return Err("it is a transposed convolution or a gradient"),
        Op::QuantizedConvolution(_) => return Err(QUANTIZED),
        _ => return Err("it is no plain product or convolution"),
    };
    let (index, source) = found.ok_or("neither operand is a constant weight")?;
    let ty = graph.ty(node.inputs[index]);
    match &node.op {
        _ if !source.dtype.is_float() || source.dtype.bits() < 16 => return Err(QUANTIZED),
        _ if ty.dtype != DType::F32 => return Err("it is not computed in f32"),
        Op::Contraction(op) if op.batch_axes > 0 => {
            return Err("its weights are a stack of matrices");
        }
        _ => {}
    }
    let feature_axes = ty.rank() - depth_axes;
    let features = match index {
        0 => element_count(&ty.shape[..feature_axes]),
        _ => element_count(&ty.shape[depth_axes..]),
    };
    Ok(Operand { index, source, depth: ty.count() / features, features, feature_axes })
}

impl Layer {
    /// Why the layer stays as it is, as a clause.
    pub fn refusal(&self, precision: Precision) -> Option<&'static str> {
        let weights = match self.weights {
            Ok(weights) => weights,
            Err(reason) => return Some(reason),
        };
        let is_int8 = matches!(precision, Precision::Int8 | Precision::Int8Dynamic);
        Some(match (precision, self.window_axes) {
            (Precision::Bf16, _) if weights.source.dtype.bits() == 16 => {
                "its weights have 16 bits already"
            }
            (Precision::Int4Weights, Some(_)) => "4-bit weights are for matrix products only",
            (_, Some(3..)) if is_int8 => "its window has more than two axes",
            _ if is_int8 && weights.depth > MOST_DEPTH => "its sums could overflow 32 bits",
            _ => return None,
        })
    }

    /// The constant that its weights are made from, and the bytes of it that they need.
    pub fn stored_weights(&self) -> Option<(ValueId, u64)> {
        let Source { value, dtype, count } = self.weights.ok()?.source;
        Some((value, (count as u64).saturating_mul(dtype.size() as u64)))
    }

    /// For a layer without a refusal.
    fn operand(&self) -> Operand {
        self.weights.expect("the layer has constant weights")
    }

    /// The same for layers whose weights are the same matrix.
    pub(super) fn weights_key(&self, graph: &Graph) -> (ValueId, Vec<View>) {
        let Operand { index, depth, features, .. } = self.operand();
        let mut value = graph[self.node].inputs[index];
        let mut views = vec![View::Reshape(vec![index, depth, features])];
        while let Op::View(view) = &graph.producer(value).op {
            views.push(view.clone());
            value = graph.producer(value).inputs[0];
        }
        (value, views)
    }

    /// The input `[rows.., depth..]` and the weights `[depth.., features..]`, whichever came first.
    pub(super) fn operands(&self, b: &mut Builder) -> Result<[ValueId; 2]> {
        let (Operand { index, feature_axes, .. }, node) = (self.operand(), &b.graph()[self.node]);
        let [input, weights] = [node.inputs[1 - index], node.inputs[index]];
        if index == 1 {
            return Ok([input, weights]);
        }
        let depth_axes = b.rank(weights) - feature_axes;
        Ok([rotated(b, input, depth_axes)?, rotated(b, weights, feature_axes)?])
    }

    /// The depth and the features of the weights as one matrix, and the axes of the features.
    pub(super) fn matrix(&self) -> ([usize; 2], usize) {
        let Operand { depth, features, feature_axes, .. } = self.operand();
        ([depth, features], feature_axes)
    }

    /// Gives a result `[rows.., features..]` the order of the node's own.
    pub(super) fn result(&self, b: &mut Builder, product: ValueId) -> Result<ValueId> {
        match self.operand() {
            Operand { index: 0, feature_axes, .. } => {
                rotated(b, product, b.rank(product) - feature_axes)
            }
            _ => Ok(product),
        }
    }
}

/// With its first `count` axes last.
fn rotated(b: &mut Builder, value: ValueId, count: usize) -> Result<ValueId> {
    b.permute(value, &Vec::from_iter((count..b.rank(value)).chain(0..count)))
}
