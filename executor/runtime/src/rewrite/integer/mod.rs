//! Runs on 8-bit kernels what a model spells as dequantize, float op and quantize ("QDQ").
//!
//! The arithmetic around the op is multiplied out, whatever its spelling, into one scale and one bias
//! for each column of the result.

mod affine;

use opscope_ir::{DType, Tensor, TensorType, element_count};

use self::affine::Quantized;
use super::RewriteKind;
use super::constants::Inspector;
use super::editor::{Editor, Fused};
use crate::ops::{
    Direction, Op, Pool, Pooling, QuantizedConvolution, QuantizedPool, QuantizedResult,
    Requantization, View, WindowAxis,
};
use crate::{Binary, Instruction, Node, NodeId, Reducer, ValueId};

/// So many products of two centred bytes cannot overflow an `i32`.
const MOST_DEPTH: usize = 1 << 15;

const POINT: WindowAxis =
    WindowAxis { input: 1, size: 1, stride: 1, dilation: 1, before: 0, after: 0 };

pub(super) fn use_integer_kernels(editor: &mut Editor) {
    let mut matcher = Matcher { inspector: Inspector::new(), editor };
    for id in matcher.editor.order() {
        if matcher.editor.graph[id].op.rule().is_none() {
            continue;
        }
        match matcher.editor.graph[id].op.clone() {
            _ if matcher.editor.graph[id].folded => None,
            Op::Convolution(op) if op.direction == Direction::Forward => {
                matcher.product(id, &op.window, op.groups, 1)
            }
            Op::Contraction(op) if op.batch_axes == 0 => {
                let rank = matcher.editor.graph.ty(matcher.editor.graph[id].inputs[1]).rank();
                matcher.product(id, &[], 1, rank - op.depth_axes)
            }
            Op::Pool(pool) => matcher.pool(id, &pool),
            Op::QuantizedConvolution(op) => matcher.converted_sums(id, op),
            _ => None,
        };
    }
}

struct Matcher<'e, 'g> {
    editor: &'e mut Editor<'g>,
    inspector: Inspector,
}

impl Matcher<'_, '_> {
    /// A matrix product is a convolution with a window of no axes.
    fn product(
        &mut self,
        head: NodeId,
        window: &[WindowAxis],
        groups: usize,
        column_axes: usize,
    ) -> Option<()> {
        let node = self.editor.graph[head].clone();
        let [filter, result] = [node.inputs[1], node.outputs[0]]
            .map(|value| self.editor.graph.ty(value).shape.clone());
        let features = element_count(&filter[filter.len() - column_axes..]);
        let depth = element_count(&filter[..filter.len() - column_axes]);
        let window = match *window {
            _ if depth > MOST_DEPTH => return None,
            [] => [POINT; 2],
            [across] => [POINT, across],
            [down, across] => [down, across],
            _ => return None,
        };
        let (input, weights) =
            (self.dequantized(head, 0, 0)?, self.dequantized(head, 1, column_axes)?);
        if !self.editor.is_constant(weights.stored) || weights.factor.is_some() {
            return None;
        }
        let filter_zero = self.editor.number(weights.zero)?.to_f64() as i64;
        let units =
            weights.scales.iter().cycle().take(features).map(|scale| scale * input.scales[0]);
        let units: Vec<_> = units.collect();
        let after = match input.factor {
            None => self.quantized(head, units.clone(), column_axes),
            Some(_) => None,
        };

        let own_depth = depth / (window[0].size * window[1].size);
        let image = [window[0].input, window[1].input, own_depth * groups];
        let batch = self.editor.graph.ty(input.stored).count() / element_count(&image);
        let rows = [
            View::Reshape(vec![depth, features]),
            View::Permute(vec![1, 0]),
            View::Reshape(vec![features, window[0].size, window[1].size, own_depth]),
        ];
        let mut inputs = vec![
            self.editor.add_views(
                head,
                input.stored,
                &[View::Reshape([&[batch], &image[..]].concat())],
            ),
            self.editor.add_views(head, weights.stored, &rows),
            input.zero,
            self.editor.add_splat(head, TensorType::new(DType::I32, [features]), 0),
        ];
        let mut scales = self.vector(head, after.as_ref().map_or(&units, |after| &after.scales));
        if let Some(factor) = input.factor {
            let spread = View::Broadcast { shape: vec![features], axes: Vec::new() };
            let operands = [scales, self.editor.add_views(head, factor, &[spread])];
            scales =
                self.editor.add_map(head, Instruction::Binary(Binary::Multiply, 0, 1), &operands);
        }
        inputs.push(scales);
        let mut op =
            QuantizedConvolution::new(window, groups, filter_zero, QuantizedResult::Floats);
        if let Some(after) = &after {
            op.result = QuantizedResult::Bytes(after.to);
            op.epilogue.bias = after.biases.iter().any(|&bias| bias != 0.0);
            inputs.extend(op.epilogue.bias.then(|| self.vector(head, &after.biases)));
        }
        let before = [input.nodes, weights.nodes].concat();
        self.replace(head, Op::QuantizedConvolution(op), inputs, result, &before, after)
    }

    fn vector(&mut self, beside: NodeId, numbers: &[f64]) -> ValueId {
        let ty = TensorType::new(DType::F32, [numbers.len()]);
        let vector = Op::Constant(Tensor::from_scalars(ty.clone(), numbers.iter().copied()));
        self.editor.add(beside, vector, Vec::new(), ty)
    }

    /// Lets the kernel convert sums that are only needed as floats, so that it can take an epilogue.
    fn converted_sums(&mut self, head: NodeId, mut op: QuantizedConvolution) -> Option<()> {
        let Node { mut inputs, outputs, origin, .. } = self.editor.graph[head].clone();
        let next = self.editor.sole_user(outputs[0]).filter(|_| op.result == QuantizedResult::Sums);
        let next = next.filter(|&next| self.editor.may_join(head, next))?;
        let (Instruction::Convert(_), operands) = self.editor.instruction(next)? else {
            return None;
        };
        let ty = TensorType { dtype: DType::F32, ..self.editor.graph.ty(outputs[0]).clone() };
        let is_float = self.editor.graph.ty(self.editor.graph[next].outputs[0]).dtype == ty.dtype;
        let views = self.editor.rearrangement(operands[0]).filter(|_| is_float)?.forward();
        let scales = &mut inputs[QuantizedConvolution::SCALES];
        *scales = self.editor.add_splat(head, self.editor.graph.ty(*scales).clone(), 1);
        op.result = QuantizedResult::Floats;
        let origins = [origin, self.editor.graph[next].origin];
        self.editor.ledger.fuse(RewriteKind::Epilogue, &origins, None);
        let op = Op::QuantizedConvolution(op);
        self.editor.replace(next, Fused { op, inputs, ty, origin }, &views);
        Some(())
    }

    /// Only where the bytes keep their meaning, and the kernel rounds as the model does.
    fn pool(&mut self, head: NodeId, pool: &Pool) -> Option<()> {
        let window: [WindowAxis; 2] = pool.window[..].try_into().ok()?;
        let is_padded = |axis: &WindowAxis| axis.before + axis.after > 0;
        let is_average = match pool.pooling {
            // An odd number of terms has no average half way between two steps.
            Pooling::Average
                if window.iter().all(|axis| axis.size % 2 == 1 && !is_padded(axis)) =>
            {
                true
            }
            Pooling::Reduce(Reducer::Maximum) => false,
            _ => return None,
        };
        let may_be_empty = |axis: &WindowAxis| {
            is_padded(axis) && (axis.dilation > 1 || axis.before.max(axis.after) >= axis.size)
        };
        let input = self.dequantized(head, 0, 0).filter(|_| !window.iter().any(may_be_empty))?;
        let after = self.quantized(head, input.scales.clone(), 0)?;
        let dtype = self.editor.graph.ty(input.stored).dtype;
        let (least, greatest) = dtype.integer_range()?;
        let zero = self.editor.number(input.zero)?.to_f64() as i64;
        let same = Requantization { dtype, zero, range: [least as i64, greatest as i64] };
        if after.to != same
            || input.factor.is_some()
            || input.scales[0] <= 0.0
            || (after.scales[0] - 1.0).abs() > 1e-6
            || after.biases[0] != 0.0
        {
            return None;
        }
        let result = self.editor.graph.ty(self.editor.graph[head].outputs[0]).shape.clone();
        let op = Op::QuantizedPool(QuantizedPool { window, is_average });
        self.replace(head, op, vec![input.stored], result, &input.nodes, Some(after))
    }

    /// Puts `op` in the place of `head`, whose result has `shape`, and of the maps after it.
    fn replace(
        &mut self,
        head: NodeId,
        op: Op,
        inputs: Vec<ValueId>,
        shape: Vec<usize>,
        before: &[NodeId],
        after: Option<Quantized>,
    ) -> Option<()> {
        let ty = op.rule()?.infer(&self.editor.graph.types(&inputs)).ok()?.remove(0);
        let (after, views, activation) = after
            .map_or_else(Default::default, |after| (after.nodes, after.views, after.activation));
        let origin = self.editor.graph[head].origin;
        let others = before.iter().chain(&after).map(|&id| self.editor.graph[id].origin);
        let origins: Vec<_> = [origin].into_iter().chain(others).collect();
        // Within one source op, the as-written plan has the same kernel.
        if self.editor.graph[self.editor.maker(self.editor.graph[head].inputs[0])].origin != origin
        {
            self.editor.ledger.record(RewriteKind::IntegerKernel, [origin]);
        }
        self.editor.ledger.fuse(RewriteKind::IntegerKernel, &origins, activation);
        self.editor.taken.insert(head);
        let views = [vec![View::Reshape(shape)], views].concat();
        self.editor.replace(
            *after.last().unwrap_or(&head),
            Fused { op, inputs, ty, origin },
            &views,
        );
        Some(())
    }
}
