//! Runs on 8-bit kernels what a model spells as dequantize, float op and quantize ("QDQ").
//!
//! The arithmetic around the op is multiplied out, whatever its spelling, into one scale and one bias
//! for each column of the result.

use opscope_ir::{DType, Tensor, TensorType, element_count};

use super::constants::Inspector;
use super::editor::{Editor, Fused};
use super::{Activation, RewriteKind};
use crate::ops::{
    Direction, Op, Pool, Pooling, QuantizedConvolution, QuantizedPool, Requantization, SliceAxis,
    View, WindowAxis,
};
use crate::{Binary, Instruction, NodeId, Reducer, Unary, ValueId};

/// The most maps on either side of an op.
const LONGEST: usize = 12;

/// So many products of two centred bytes, and a bias of this size, cannot overflow an `i32`.
const MOST_DEPTH: usize = 1 << 14;
const GREATEST_BIAS: f64 = (1 << 30) as f64;

const POINT: WindowAxis =
    WindowAxis { input: 1, size: 1, stride: 1, dilation: 1, before: 0, after: 0 };

pub(super) fn use_integer_kernels(editor: &mut Editor) {
    let mut matcher = Matcher { inspector: Inspector::new(), editor };
    for id in matcher.editor.order() {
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
            _ => None,
        };
    }
}

struct Matcher<'e, 'g> {
    editor: &'e mut Editor<'g>,
    inspector: Inspector,
}

/// `(stored - zero) * scales`, with one scale, or one for each column.
struct Dequantized {
    stored: ValueId,
    zero: i64,
    scales: Vec<f64>,
    /// The maps that compute it, if nothing else needs them.
    nodes: Vec<NodeId>,
}

/// What the maps after an op make of its integer result `x`: `clamp(x * scales + biases + zero)`.
struct Quantized {
    scales: Vec<f64>,
    biases: Vec<f64>,
    to: Requantization,
    activation: Option<Activation>,
    /// The maps, and those that compute their constants. The last one gives the bytes.
    nodes: Vec<NodeId>,
    /// From the op's shape to that of the last map.
    views: Vec<View>,
}

impl Matcher<'_, '_> {
    /// The numbers of a constant, after `views`, that only varies along its last `column_axes`: one
    /// for each column, or a single one if they are all equal.
    fn numbers(&mut self, value: ValueId, views: &[View], column_axes: usize) -> Option<Vec<f64>> {
        if let Some(number) = self.editor.number(value) {
            return Some(vec![number.to_f64()]).filter(|only| only[0].is_finite());
        }
        let access =
            self.editor.access(value).then(views).filter(|_| self.editor.is_constant(value))?;
        let (rank, beside) = (access.ty.rank(), self.editor.maker(value));
        if access.varies(0..rank - column_axes) {
            return None;
        }
        let first = if access.varies(0..rank) { rank - column_axes } else { rank };
        let row = access.ty.shape.iter().enumerate();
        let row = row.map(|(axis, &size)| SliceAxis::new(0, if axis < first { 1 } else { size }));
        let row =
            self.editor.add_views(beside, value, &[views, &[View::Slice(row.collect())]].concat());
        let mut numbers = self.inspector.value(self.editor, row)?.to_f64s();
        if numbers.iter().all(|&number| number == numbers[0]) {
            numbers.truncate(1);
        }
        numbers.iter().all(|number| number.is_finite()).then_some(numbers)
    }

    /// Follows an input of `user` back to the bytes that it is made from.
    fn dequantized(
        &mut self,
        user: NodeId,
        input: usize,
        column_axes: usize,
    ) -> Option<Dequantized> {
        let mut value = self.editor.graph[user].inputs[input];
        let (mut views, mut nodes) = (Vec::new(), Vec::new());
        let (mut scales, mut zero) = (None, None);
        if self.editor.graph.ty(value).dtype != DType::F32
            || self.editor.graph.ty(value).count() == 0
        {
            return None;
        }
        // The last of several products that read one tensor is what makes its floats needless.
        let users = self.editor.users(self.editor.owner(value));
        let is_done = |&id: &NodeId| id == user || self.editor.taken.contains(id);
        let mut is_shared = users.len() > LONGEST || !users.iter().all(is_done);
        for _ in 0..LONGEST {
            let (id, owner) = (self.editor.maker(value), self.editor.owner(value));
            views.splice(..0, self.editor.views_to(value)?);
            is_shared |= self.editor.is_fetched(owner)
                || (!nodes.is_empty() && self.editor.sole_user(owner).is_none());
            nodes.extend((!is_shared).then_some(id));
            // What one source op does within itself is that op's definition.
            if self.editor.graph[id].origin == self.editor.graph[user].origin {
                return None;
            }
            if matches!(self.editor.graph[id].op, Op::Copy) {
                value = self.editor.graph[id].inputs[0];
                continue;
            }
            let (instruction, operands) = self.editor.instruction(id)?;
            value = operands[0];
            match instruction {
                Instruction::Binary(Binary::Multiply, ..) if scales.is_none() && zero.is_none() => {
                    let side = usize::from(self.editor.is_constant(operands[1]));
                    scales = Some(self.numbers(operands[side], &views, column_axes)?);
                    value = operands[1 - side];
                }
                Instruction::Binary(Binary::Subtract, ..) if zero.is_none() => {
                    let [only] = self.numbers(operands[1], &views, column_axes)?[..] else {
                        return None;
                    };
                    zero = Some(only);
                }
                Instruction::Convert(_) => {
                    let zero = as_byte(self.editor.graph.ty(value).dtype, zero.unwrap_or(0.0))?;
                    let stored = self.editor.add_views(user, value, &views);
                    return Some(Dequantized {
                        stored,
                        zero,
                        scales: scales.unwrap_or(vec![1.0]),
                        nodes,
                    });
                }
                _ => return None,
            }
        }
        None
    }

    /// Follows the result of `head`, whose unit is `scales`, to the bytes that it becomes.
    fn quantized(
        &mut self,
        head: NodeId,
        mut scales: Vec<f64>,
        column_axes: usize,
    ) -> Option<Quantized> {
        let (mut biases, mut zero) = (vec![0.0; scales.len()], 0.0);
        let (mut bounds, mut activation) = ([f64::NEG_INFINITY, f64::INFINITY], None);
        let (mut nodes, mut views, mut backward) = (Vec::new(), Vec::new(), Vec::new());
        let (mut last, mut is_rounded) = (head, false);
        for _ in 0..LONGEST {
            let value = self.editor.graph[last].outputs[0];
            let next =
                self.editor.sole_user(value).filter(|&next| self.editor.may_join(last, next))?;
            let (instruction, operands) = self.editor.instruction(next)?;
            let side = operands.iter().position(|&operand| self.editor.owner(operand) == value)?;
            let covering = self.editor.rearrangement(operands[side])?;
            views.extend(covering.forward());
            backward.splice(..0, covering.backward());
            let function = match instruction {
                Instruction::Binary(function, ..) => function,
                Instruction::Unary(Unary::RoundNearestEven, _) => {
                    (last, is_rounded, bounds) = (next, true, bounds.map(f64::round_ties_even));
                    nodes.push(next);
                    continue;
                }
                Instruction::Convert(_) if is_rounded => {
                    let dtype = self.editor.graph.ty(self.editor.graph[next].outputs[0]).dtype;
                    let (zero, (least, greatest)) = (as_byte(dtype, zero)?, dtype.integer_range()?);
                    let range =
                        bounds.map(|bound| bound.clamp(least as f64, greatest as f64) as i64);
                    let to = Requantization { dtype, zero, range };
                    nodes.push(next);
                    return Some(Quantized { scales, biases, to, activation, nodes, views });
                }
                _ => return None,
            };
            let other = operands[1 - side];
            let numbers = self.numbers(other, &backward, column_axes)?;
            let (number, is_uniform) = (numbers[0], numbers.len() == 1);
            let is_whole = is_uniform && number.fract() == 0.0;
            let is_clamped = bounds.iter().any(|bound| bound.is_finite());
            let column = |at: usize| numbers[at % numbers.len()];
            match (function, side) {
                _ if is_rounded && !is_whole => return None,
                _ if is_clamped && !is_uniform => return None,
                (Binary::Maximum | Binary::Minimum, _) if is_uniform => {
                    let limit = if function == Binary::Maximum { f64::max } else { f64::min };
                    bounds = bounds.map(|bound| limit(bound, number));
                    activation = match bounds {
                        [0.0, f64::INFINITY] if !is_rounded => Some(Activation::Relu),
                        [0.0, 6.0] if !is_rounded => Some(Activation::Relu6),
                        _ => activation,
                    };
                }
                (Binary::Add, _) | (Binary::Subtract, 0) => {
                    let sign = if function == Binary::Add { 1.0 } else { -1.0 };
                    bounds = bounds.map(|bound| bound + sign * number);
                    match is_whole {
                        true => zero += sign * number,
                        false => {
                            (0..).zip(&mut biases).for_each(|(at, bias)| *bias += sign * column(at))
                        }
                    }
                }
                (Binary::Multiply, _) | (Binary::Divide, 0)
                    if !is_rounded && (number > 0.0 || !is_clamped) =>
                {
                    let factor = |at| {
                        if function == Binary::Divide { column(at).recip() } else { column(at) }
                    };
                    for (at, (scale, bias)) in scales.iter_mut().zip(&mut biases).enumerate() {
                        (*scale, *bias) = (*scale * factor(at), (*bias + zero) * factor(at));
                    }
                    (zero, bounds) = (0.0, bounds.map(|bound| bound * factor(0).abs()));
                }
                _ => return None,
            }
            let maker = self.editor.maker(other);
            let is_own = self.editor.sole_user(self.editor.owner(other)).is_some();
            nodes.extend((is_own && self.editor.graph[maker].folded).then_some(maker));
            nodes.push(next);
            last = next;
        }
        None
    }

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
            _ if !self.editor.is_constant(node.inputs[1]) || depth > MOST_DEPTH => return None,
            [] => [POINT; 2],
            [across] => [POINT, across],
            [down, across] => [down, across],
            _ => return None,
        };
        let (input, weights) =
            (self.dequantized(head, 0, 0)?, self.dequantized(head, 1, column_axes)?);
        let units =
            weights.scales.iter().cycle().take(features).map(|scale| scale * input.scales[0]);
        let units: Vec<_> = units.collect();
        let whole = |after: &Quantized| -> Vec<f64> {
            after
                .biases
                .iter()
                .zip(&after.scales)
                .map(|(bias, scale)| (bias / scale).round())
                .collect()
        };
        let after = self.quantized(head, units.clone(), column_axes);
        let after =
            after.filter(|after| whole(after).iter().all(|bias| bias.abs() < GREATEST_BIAS));
        let (biases, scales) = after
            .as_ref()
            .map_or((vec![0.0; features], units), |after| (whole(after), after.scales.clone()));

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
        ];
        for (dtype, numbers) in [(DType::I32, biases), (DType::F32, scales)] {
            let ty = TensorType::new(dtype, [features]);
            let vector = Op::Constant(Tensor::from_scalars(ty.clone(), numbers));
            inputs.push(self.editor.add(head, vector, Vec::new(), ty));
        }
        let requantization = after.as_ref().map(|after| after.to);
        let (input_zero, filter_zero) = (input.zero, weights.zero);
        let op = QuantizedConvolution { window, groups, input_zero, filter_zero, requantization };
        let before = [input.nodes, weights.nodes].concat();
        self.replace(head, Op::QuantizedConvolution(op), inputs, result, &before, after)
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
        let same =
            Requantization { dtype, zero: input.zero, range: [least as i64, greatest as i64] };
        if after.to != same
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
        self.editor.ledger.record(RewriteKind::IntegerKernel, [origin]);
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

/// The number, if it is a value of an 8-bit integer type.
fn as_byte(dtype: DType, number: f64) -> Option<i64> {
    let (least, greatest) =
        dtype.integer_range().filter(|_| matches!(dtype, DType::I8 | DType::U8))?;
    (number.fract() == 0.0 && (least as f64..=greatest as f64).contains(&number))
        .then_some(number as i64)
}
