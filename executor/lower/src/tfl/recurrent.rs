//! What the fused recurrent operators share, and the plain RNN and SVDF.

use opscope_runtime::{Builder, OpKind, Result, ValueId};

use super::activation::fused_activation;
use super::quantized::{like_result, optional_operand, real_operand, stored_operand};
use super::state::variable_tensor;
use crate::common::sequence::{Sequence, over_time};
use crate::lowerer::Lowerer;
use crate::nn::activation::Activation;
use crate::nn::dimensions;
use crate::nn::quantization::{Stored, stored_as};
use crate::nn::recurrent::{recall, remember, rnn_step};
use crate::nn::weighted::Weighted;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::General;
use crate::value::Value;

pub(super) const OPS: Family = &[
    (
        "bidirectional_sequence_rnn",
        General(|lowerer, op| both_ways(lowerer, op, [&Rnn(1), &Rnn(5)], 9)),
    ),
    ("rnn", General(|lowerer, op| once(lowerer, op, &Rnn(1)))),
    ("svdf", General(|lowerer, op| once(lowerer, op, &Svdf))),
    ("unidirectional_sequence_rnn", General(|lowerer, op| forwards(lowerer, op, &Rnn(1)))),
];

/// One step of a recurrent operator.
pub(super) trait Cell {
    /// The operands that hold its state. In a sequence, the first is also what it gives.
    fn states(&self) -> Vec<usize>;

    /// From `[batch, depth]` and the states, the next states and the output, all as stored.
    fn step(
        &self,
        b: &mut Builder,
        op: &Source,
        input: ValueId,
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

/// Gives `lower` the cell's states, and stores the next ones.
fn with_states<'m>(
    lowerer: &mut Lowerer<'m>,
    op: &Source<'m>,
    cell: &dyn Cell,
    lower: impl FnOnce(&mut Lowerer<'m>, Vec<ValueId>) -> Result<(Vec<ValueId>, ValueId)>,
) -> Result<ValueId> {
    lowerer.b.describe(OpKind::Recurrent);
    let (mut variables, mut states) = (Vec::new(), Vec::new());
    for index in cell.states() {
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
    let step = |lowerer: &mut Lowerer, states: Vec<_>| {
        cell.step(&mut lowerer.b, op, op.input(0)?, &states)
    };
    Ok(vec![Value::Tensor(with_states(lowerer, op, cell, step)?)])
}

pub(super) fn forwards<'m>(
    lowerer: &mut Lowerer<'m>,
    op: &Source<'m>,
    cell: &dyn Cell,
) -> Result<Vec<Value>> {
    let outputs = with_states(lowerer, op, cell, |lowerer, states| {
        sequence(lowerer, op, cell, states, false)
    })?;
    Ok(vec![Value::Tensor(outputs)])
}

/// Runs the first cell forwards and the second backwards.
pub(super) fn both_ways<'m>(
    lowerer: &mut Lowerer<'m>,
    op: &Source<'m>,
    cells: [&dyn Cell; 2],
    auxiliary_input: usize,
) -> Result<Vec<Value>> {
    if optional_operand(&lowerer.b, op, auxiliary_input)?.is_some() {
        return Err(opscope_runtime::Error::unsupported("an auxiliary input"));
    }
    let mut outputs = Vec::new();
    for (cell, is_backward) in cells.into_iter().zip([false, true]) {
        outputs.push(with_states(lowerer, op, cell, |lowerer, states| {
            sequence(lowerer, op, cell, states, is_backward)
        })?);
    }
    if op.flag("merge_outputs") {
        outputs = vec![lowerer.b.concatenate(&outputs, 2)?];
    }
    Ok(outputs.into_iter().map(Value::Tensor).collect())
}

fn sequence<'m>(
    lowerer: &mut Lowerer<'m>,
    op: &Source<'m>,
    cell: &dyn Cell,
    states: Vec<ValueId>,
    is_backward: bool,
) -> Result<(Vec<ValueId>, ValueId)> {
    let (inputs, time) = (op.input(0)?, usize::from(!op.flag("time_major")));
    let sequence =
        Sequence { inputs, time, is_backward, states, output_dtype: op.result_dtype(0)? };
    over_time(lowerer, op, sequence, &|b, [_, input], states| cell.step(b, op, input, states))
}

/// The index of its first operand: weights, recurrent weights, bias and state follow one another.
struct Rnn(usize);

impl Cell for Rnn {
    fn states(&self) -> Vec<usize> {
        vec![self.0 + 3]
    }

    fn step(
        &self,
        b: &mut Builder,
        op: &Source,
        input: ValueId,
        states: &[ValueId],
    ) -> Result<(Vec<ValueId>, ValueId)> {
        let (input, state) =
            (stored_operand(op, 0)?.with(input), stored_operand(op, self.0 + 3)?.with(states[0]));
        let terms = [
            times(b, op, input, self.0)?,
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
        input: ValueId,
        states: &[ValueId],
    ) -> Result<(Vec<ValueId>, ValueId)> {
        let (newest, weights) =
            (times(b, op, stored_operand(op, 0)?.with(input), 1)?, real_operand(b, op, 2)?);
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
