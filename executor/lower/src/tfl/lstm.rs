//! The fused LSTM, with optional coupled gates, peepholes, projection and layer normalization.

use opscope_ir::element_count;
use opscope_runtime::{Builder, Result, ValueId};

use super::activation::fused_activation;
use super::quantized::{like_result, optional_operand, stored_operand, weighted_operands};
use super::recurrent::{Cell, Fed, both_ways, forwards, once, times, with_states};
use crate::lowerer::Lowerer;
use crate::nn::activation::Activation;
use crate::nn::arrange::split_evenly;
use crate::nn::last_axis;
use crate::nn::quantization::{Stored, stored_as};
use crate::nn::recurrent::{Gate, Lstm, limited};
use crate::nn::weighted::Weighted;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::General;
use crate::value::Value;

pub(super) const OPS: Family = &[
    (
        "bidirectional_sequence_lstm",
        General(|lowerer, op| both_ways(lowerer, op, [&FORWARD, &BACKWARD], [39, 41])),
    ),
    ("basic_lstm", General(basic_lstm)),
    ("lstm", General(lstm)),
    ("unidirectional_sequence_lstm", General(|lowerer, op| forwards(lowerer, op, &ALONE))),
];

/// Where a cell's operands are. From `weights` on come four input weights, four recurrent weights,
/// three peepholes, four biases, and the weights and bias of the projection.
struct Operands {
    weights: usize,
    /// The output state, and after it the cell state.
    states: usize,
    normalization: Option<usize>,
    /// The four weights for an auxiliary input.
    auxiliary: usize,
}

const ALONE: Operands = Operands { weights: 1, states: 18, normalization: Some(20), auxiliary: 40 };
const FORWARD: Operands = Operands { weights: 1, states: 35, normalization: None, auxiliary: 40 };
const BACKWARD: Operands = Operands { weights: 18, states: 37, normalization: None, auxiliary: 44 };

fn lstm<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    match op.attributes.str("kernel_type") {
        Some("BASIC") => basic_lstm(lowerer, op),
        _ => once(lowerer, op, &ALONE),
    }
}

/// Of the input, the last output, one matrix and one bias for all gates, and the last cell state.
/// After the output and the cell state, it gives the two sides of its product.
fn basic_lstm<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    let results = with_states(lowerer, op, vec![1, 4], |lowerer, states| {
        let (b, input) = (&mut lowerer.b, stored_operand(op, 0)?);
        let last = last_axis(b, input.value)?;
        let joined = b.concatenate(&[input.value, states[0]], last)?;
        let mut shape = b.shape(joined);
        let rows = b.reshape(joined, &[element_count(&shape[..last]), shape[last]])?;
        let weighted = weighted_operands(b, op, [0, 2, 3])?;
        let sums = Weighted {
            input: input.with(rows),
            activation: Activation::NONE,
            result: None,
            ..weighted
        }
        .multiply(b)?;
        shape[last] = b.shape(sums)[1];
        let sums = b.reshape(sums, &shape)?;
        let gates: Vec<_> = split_evenly(b, sums, last, 4)?
            .into_iter()
            .map(|sum| Gate { sum, peephole: None, gain: None, bias: None })
            .collect();
        let lstm = Lstm {
            input: Some(gates[0]),
            candidate: gates[1],
            forget: Some(gates[2]),
            output: gates[3],
            activations: [Activation::Sigmoid, Activation::Tanh, Activation::Tanh],
            gate_limit: None,
            cell_limit: None,
        };
        let cell = stored_operand(op, 4)?.with(states[1]).real(b)?;
        let [output, cell] = lstm.step(b, cell)?;
        let [output, cell, sums] = [(output, 0), (cell, 1), (sums, 3)]
            .map(|(real, result)| stored_as(b, real, op.result_type(result).quantization()));
        let next = vec![output?, cell?];
        Ok((next.clone(), [next, vec![joined, sums?]].concat()))
    })?;
    Ok(results.into_iter().map(Value::Tensor).collect())
}

/// An operand that may be left out, as real numbers.
fn given(b: &mut Builder, op: &Source, index: Option<usize>) -> Result<Option<ValueId>> {
    let Some(index) = index else { return Ok(None) };
    optional_operand(b, op, index)?.map(|operand| operand.real(b)).transpose()
}

fn limit(op: &Source, name: &str) -> Option<f64> {
    op.attributes.float(name).filter(|&limit| limit > 0.0)
}

impl Operands {
    /// The gates are numbered as their operands are: input, forget, candidate and output.
    fn gate(
        &self,
        b: &mut Builder,
        op: &Source,
        number: usize,
        (fed, hidden): (Fed, Stored),
    ) -> Result<Gate> {
        let recurrent = self.weights + 4 + number;
        let recurrent = match op.flag("diagonal_recurrent_tensors") {
            true => {
                let (hidden, diagonal) = (hidden.real(b)?, stored_operand(op, recurrent)?.real(b)?);
                b.multiply(hidden, diagonal)?
            }
            false => times(b, op, hidden, recurrent)?,
        };
        let fed = fed.times(b, op, [self.weights + number, self.auxiliary + number])?;
        let peephole = [Some(8), Some(9), None, Some(10)][number];
        Ok(Gate {
            sum: b.add(fed, recurrent)?,
            peephole: given(b, op, peephole.map(|offset| self.weights + offset))?,
            gain: given(b, op, self.normalization.map(|first| first + number))?,
            bias: given(b, op, Some(self.weights + 11 + number))?,
        })
    }
}

impl Cell for Operands {
    fn states(&self) -> Vec<usize> {
        vec![self.states, self.states + 1]
    }

    fn step(
        &self,
        b: &mut Builder,
        op: &Source,
        fed: Fed,
        states: &[ValueId],
    ) -> Result<(Vec<ValueId>, ValueId)> {
        let hidden = stored_operand(op, self.states)?.with(states[0]);
        let (fed, activation) = ((fed, hidden), fused_activation(op)?);
        let cell = stored_operand(op, self.states + 1)?.with(states[1]).real(b)?;
        let has_input_gate = optional_operand(b, op, self.weights)?.is_some();
        let lstm = Lstm {
            forget: Some(self.gate(b, op, 1, fed)?),
            input: has_input_gate.then(|| self.gate(b, op, 0, fed)).transpose()?,
            candidate: self.gate(b, op, 2, fed)?,
            output: self.gate(b, op, 3, fed)?,
            activations: [Activation::Sigmoid, activation, activation],
            gate_limit: None,
            cell_limit: limit(op, "cell_clip"),
        };
        let [mut output, cell] = lstm.step(b, cell)?;
        if optional_operand(b, op, self.weights + 15)?.is_some() {
            output = times(b, op, Stored::plain(output), self.weights + 15)?;
            output = given(b, op, Some(self.weights + 16))?
                .map_or(Ok(output), |bias| b.add(output, bias))?;
            output = limited(b, output, limit(op, "proj_clip"))?;
        }
        let output = stored_as(b, output, op.input_types[self.states].quantization())?;
        let cell = stored_as(b, cell, op.input_types[self.states + 1].quantization())?;
        Ok((vec![output, cell], like_result(b, op, hidden.with(output))?))
    }
}
