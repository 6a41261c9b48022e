//! What the fused recurrent operators share, and the plain RNN and SVDF.

use opscope_runtime::ops::OutOfRange;
use opscope_runtime::{Builder, OpKind, Result, ValueId};

use super::activation::fused_activation;
use super::quantized::{
    like_result, optional_operand, real_operand, stored_operand, with_signed_weights,
};
use super::state::variable_tensor;
use crate::lowerer::Lowerer;
use crate::nn::activation::Activation;
use crate::nn::dimensions;
use crate::nn::quantization::{Stored, stored_as};
use crate::nn::recurrent::{recall, remember, rnn_step};
use crate::nn::time::Time;
use crate::nn::weighted::Weighted;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::General;
use crate::value::Value;

pub(super) const OPS: Family = &[
    (
        "bidirectional_sequence_rnn",
        General(|lowerer, op| both_ways(lowerer, op, [&Rnn(1), &Rnn(5)], [9, 10])),
    ),
    ("rnn", General(|lowerer, op| once(lowerer, op, &Rnn(1)))),
    ("svdf", General(|lowerer, op| once(lowerer, op, &Svdf))),
    ("unidirectional_sequence_rnn", General(|lowerer, op| forwards(lowerer, op, &Rnn(1)))),
];

/// What a cell takes in one step, as `[batch, depth]`.
#[derive(Clone, Copy)]
pub(super) struct Fed<'a> {
    pub input: Stored<'a>,
    /// What the other direction of the layer below gave, if the cell has weights for it.
    pub auxiliary: Option<Stored<'a>>,
}

impl Fed<'_> {
    /// The sum of each times its weights, which are these operands.
    pub fn times(
        self,
        b: &mut Builder,
        op: &Source,
        [weights, auxiliary]: [usize; 2],
    ) -> Result<ValueId> {
        let sum = times(b, op, self.input, weights)?;
        let Some(other) = self.auxiliary else { return Ok(sum) };
        let more = times(b, op, other, auxiliary)?;
        b.add(sum, more)
    }
}

/// One step of a recurrent operator.
pub(super) trait Cell {
    /// The operands that hold its state. In a sequence, the first is also what it gives.
    fn states(&self) -> Vec<usize>;

    /// From its inputs and the states, the next states and the output, all as stored.
    fn step(
        &self,
        b: &mut Builder,
        op: &Source,
        fed: Fed,
        states: &[ValueId],
    ) -> Result<(Vec<ValueId>, ValueId)>;
}

/// The real product of `[batch, depth]` and the weights `[units, depth]` that are an operand.
pub(super) fn times(
    b: &mut Builder,
    op: &Source,
    input: Stored,
    weights: usize,
) -> Result<ValueId> {
    let (filter, is_asymmetric) =
        (stored_operand(op, weights)?, op.flag("asymmetric_quantize_inputs"));
    let weighted = Weighted {
        input,
        filter,
        bias: None,
        activation: Activation::NONE,
        result: None,
        is_asymmetric,
    };
    weighted.require_scales_along(0)?.multiply(b)
}

/// Gives `lower` the states that these operands hold, and stores the next ones.
pub(super) fn with_states<'m, T>(
    lowerer: &mut Lowerer<'m>,
    op: &Source<'m>,
    operands: Vec<usize>,
    lower: impl FnOnce(&mut Lowerer<'m>, Vec<ValueId>) -> Result<(Vec<ValueId>, T)>,
) -> Result<T> {
    lowerer.b.describe(OpKind::Recurrent);
    let (mut variables, mut states) = (Vec::new(), Vec::new());
    for index in operands {
        let variable = variable_tensor(lowerer, op, index)?;
        states.push(
            variable
                .as_ref()
                .map_or(op.input(index), |variable| lowerer.read_variable(variable))?,
        );
        variables.push(variable);
    }
    let (next, output) = lower(lowerer, states.clone())?;
    for ((variable, old), next) in variables.iter().zip(states).zip(next) {
        if let Some(variable) = variable {
            let next = lowerer.b.reshape(next, &lowerer.b.shape(old))?;
            lowerer.write_variable(variable, next)?;
        }
    }
    Ok(output)
}

pub(super) fn once<'m>(
    lowerer: &mut Lowerer<'m>,
    op: &Source<'m>,
    cell: &dyn Cell,
) -> Result<Vec<Value>> {
    let op = &with_signed_weights(&mut lowerer.b, op)?;
    let fed = Fed { input: stored_operand(op, 0)?, auxiliary: None };
    let step = |lowerer: &mut Lowerer, states: Vec<_>| cell.step(&mut lowerer.b, op, fed, &states);
    Ok(vec![Value::Tensor(with_states(lowerer, op, cell.states(), step)?)])
}

pub(super) fn forwards<'m>(
    lowerer: &mut Lowerer<'m>,
    op: &Source<'m>,
    cell: &dyn Cell,
) -> Result<Vec<Value>> {
    let op = &with_signed_weights(&mut lowerer.b, op)?;
    let fed = Fed { input: stored_operand(op, 0)?, auxiliary: None };
    Ok(vec![Value::Tensor(sequence(lowerer, op, cell, fed, false)?)])
}

/// Runs the first cell forwards and the second backwards. `auxiliary` has the indices of the
/// auxiliary input and of some weights for it. Without those, it is the second cell's input.
pub(super) fn both_ways<'m>(
    lowerer: &mut Lowerer<'m>,
    op: &Source<'m>,
    [forward, backward]: [&dyn Cell; 2],
    auxiliary: [usize; 2],
) -> Result<Vec<Value>> {
    let op = &with_signed_weights(&mut lowerer.b, op)?;
    let [other, weights] = auxiliary.map(|index| optional_operand(&lowerer.b, op, index));
    let (other, has_weights) = (other?, weights?.is_some());
    let first = Fed { input: stored_operand(op, 0)?, auxiliary: other.filter(|_| has_weights) };
    let second = Fed { input: other.filter(|_| !has_weights).unwrap_or(first.input), ..first };
    let mut outputs = vec![
        sequence(lowerer, op, forward, first, false)?,
        sequence(lowerer, op, backward, second, true)?,
    ];
    if op.flag("merge_outputs") {
        outputs = vec![lowerer.b.concatenate(&outputs, 2)?];
    }
    Ok(outputs.into_iter().map(Value::Tensor).collect())
}

/// `all` has an axis of time.
fn sequence<'m>(
    lowerer: &mut Lowerer<'m>,
    op: &Source<'m>,
    cell: &dyn Cell,
    all: Fed,
    is_backward: bool,
) -> Result<ValueId> {
    let (shape, axis) =
        (dimensions::<3>(&lowerer.b, all.input.value)?, usize::from(!op.flag("time_major")));
    let (time, batch) = (Time { steps: shape[axis], is_backward, axis }, shape[1 - axis]);
    with_states(lowerer, op, cell.states(), |lowerer, mut states| {
        let b = &mut lowerer.b;
        for state in &mut states {
            *state = b.reshape(*state, &[batch, b.ty(*state).count() / batch.max(1)])?;
        }
        let (states, outputs) = time.run(b, &states, |b, index, states| {
            let mut now = |all| b.take(all, index, axis, OutOfRange::Clamp);
            let input = all.input.with(now(all.input.value)?);
            let auxiliary = all
                .auxiliary
                .map(|other| now(other.value).map(|step| other.with(step)))
                .transpose()?;
            cell.step(b, op, Fed { input, auxiliary }, states)
                .map(|(states, output)| (states, vec![output]))
        })?;
        Ok((states, outputs[0]))
    })
}

/// The index of its first operand: weights, recurrent weights, bias and state follow one another.
/// The auxiliary weights of the two directions are operands 10 and 11.
struct Rnn(usize);

impl Cell for Rnn {
    fn states(&self) -> Vec<usize> {
        vec![self.0 + 3]
    }

    fn step(
        &self,
        b: &mut Builder,
        op: &Source,
        fed: Fed,
        states: &[ValueId],
    ) -> Result<(Vec<ValueId>, ValueId)> {
        let state = stored_operand(op, self.0 + 3)?.with(states[0]);
        let terms = [
            fed.times(b, op, [self.0, 10 + self.0 / 4])?,
            times(b, op, state, self.0 + 1)?,
            real_operand(b, op, self.0 + 2)?,
        ];
        let next = rnn_step(b, terms, fused_activation(op)?)?;
        let next = stored_as(b, next, op.input_types[self.0 + 3].quantization())?;
        Ok((vec![next], like_result(b, op, state.with(next))?))
    }
}

/// Filters of low rank: weights over the features, and then weights over a memory of recent steps.
struct Svdf;

impl Cell for Svdf {
    fn states(&self) -> Vec<usize> {
        vec![4]
    }

    fn step(
        &self,
        b: &mut Builder,
        op: &Source,
        fed: Fed,
        states: &[ValueId],
    ) -> Result<(Vec<ValueId>, ValueId)> {
        let (newest, weights) = (times(b, op, fed.input, 1)?, real_operand(b, op, 2)?);
        let (newest, [_, steps]) =
            (stored_as(b, newest, op.input_types[4].quantization())?, dimensions(b, weights)?);
        let state = remember(b, [states[0], newest], steps)?;
        let memory = stored_operand(op, 4)?.with(state).real(b)?;
        let mut sums = recall(b, [memory, weights], op.size("rank")?)?;
        if let Some(bias) = optional_operand(b, op, 3)? {
            let bias = bias.real(b)?;
            sums = b.add(sums, bias)?;
        }
        // LiteRT's integer kernel leaves the activation to the range of the result.
        let activation = if op.result_type(0).quantization().is_some() {
            Activation::NONE
        } else {
            fused_activation(op)?
        };
        let output = activation.apply(b, sums)?;
        Ok((vec![state], stored_as(b, output, op.result_type(0).quantization())?))
    }
}
