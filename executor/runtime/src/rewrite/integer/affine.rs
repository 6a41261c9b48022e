//! Follows the maps before and after an op to the bytes at their ends.

use opscope_ir::{DType, TensorType};

use super::Matcher;
use crate::ops::{Op, Requantization, SliceAxis, View};
use crate::rewrite::Activation;
use crate::tile::is_byte;
use crate::{Binary, Instruction, NodeId, Unary, ValueId};

/// The most maps on either side of an op.
const LONGEST: usize = 12;

/// `(stored - zero) * scales * factor`, with one scale, or one for each column.
pub(super) struct Dequantized {
    pub stored: ValueId,
    /// A scalar of the same type.
    pub zero: ValueId,
    pub scales: Vec<f64>,
    /// A scalar that is computed in each run.
    pub factor: Option<ValueId>,
    /// The maps that compute it, if nothing else needs them.
    pub nodes: Vec<NodeId>,
}

/// What the maps after an op make of its integer result `x`: `clamp(x * scales + biases + zero)`.
pub(super) struct Quantized {
    pub scales: Vec<f64>,
    pub biases: Vec<f64>,
    pub to: Requantization,
    pub activation: Option<Activation>,
    /// The maps, and those that compute their constants. The last one gives the bytes.
    pub nodes: Vec<NodeId>,
    /// From the op's shape to that of the last map.
    pub views: Vec<View>,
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

    fn is_uniform(&self, value: ValueId) -> bool {
        self.editor.graph.ty(self.editor.owner(value)).count() == 1
    }

    /// The one number that a value repeats.
    fn scalar(&mut self, beside: NodeId, value: ValueId) -> Option<ValueId> {
        self.editor.views_to(value).filter(|_| self.is_uniform(value))?;
        Some(self.editor.add_views(beside, self.editor.owner(value), &[View::Reshape(Vec::new())]))
    }

    /// What is subtracted from stored values of `dtype`, and then seen through some views, as one of them.
    fn zero_point(
        &mut self,
        beside: NodeId,
        subtracted: Option<(ValueId, Vec<View>)>,
        dtype: DType,
        column_axes: usize,
    ) -> Option<ValueId> {
        let number = match subtracted {
            None => 0.0,
            Some((value, views)) if self.editor.is_constant(value) => {
                let [only] = self.numbers(value, &views, column_axes)?[..] else { return None };
                only
            }
            Some((value, _)) => {
                let (Instruction::Convert(_), stored) =
                    self.editor.instruction(self.editor.maker(value))?
                else {
                    return None;
                };
                self.editor.views_to(value)?;
                let zero = self.scalar(beside, stored[0]);
                return zero.filter(|&zero| self.editor.graph.ty(zero).dtype == dtype);
            }
        };
        let ty = TensorType::new(dtype, Vec::new());
        Some(self.editor.add_splat(beside, ty, as_byte(dtype, number)?))
    }

    /// Follows an input of `user` back to the bytes that it is made from.
    pub(super) fn dequantized(
        &mut self,
        user: NodeId,
        input: usize,
        column_axes: usize,
    ) -> Option<Dequantized> {
        let mut value = self.editor.graph[user].inputs[input];
        let (mut views, mut nodes) = (Vec::new(), Vec::new());
        let (mut scales, mut factor, mut zero) = (None, None, None);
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
            if !self.editor.may_see(id, user) {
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
                    let is_scale = |value| self.editor.is_constant(value) || self.is_uniform(value);
                    let side = usize::from(is_scale(operands[1]));
                    scales = Some(match self.editor.is_constant(operands[side]) {
                        true => self.numbers(operands[side], &views, column_axes)?,
                        false => {
                            factor = Some(self.scalar(user, operands[side])?);
                            vec![1.0]
                        }
                    });
                    value = operands[1 - side];
                }
                Instruction::Binary(Binary::Subtract, ..) if zero.is_none() => {
                    zero = Some((operands[1], views.clone()));
                }
                Instruction::Convert(_) => {
                    let dtype =
                        Some(self.editor.graph.ty(value).dtype).filter(|&ty| is_byte(ty))?;
                    let zero = self.zero_point(user, zero, dtype, column_axes)?;
                    let (stored, scales) =
                        (self.editor.add_views(user, value, &views), scales.unwrap_or(vec![1.0]));
                    return Some(Dequantized { stored, zero, scales, factor, nodes });
                }
                _ => return None,
            }
        }
        None
    }

    /// Follows the result of `head`, whose unit is `scales`, to the bytes that it becomes.
    pub(super) fn quantized(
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
}

/// The number, if it is a value of an 8-bit integer type.
fn as_byte(dtype: DType, number: f64) -> Option<i64> {
    let (least, greatest) = dtype.integer_range().filter(|_| is_byte(dtype))?;
    (number.fract() == 0.0 && (least as f64..=greatest as f64).contains(&number))
        .then_some(number as i64)
}
