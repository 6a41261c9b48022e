//! The fused LSTM, with optional coupled gates, peepholes, projection and layer normalization.

use opscope_runtime::{Builder, Error, Result, ValueId};

use super::activation::fused_activation;
use super::quantized::{like_result, optional_operand, stored_operand};
use super::recurrent::{Cell, both_ways, forwards, once, times};
use crate::lowerer::Lowerer;
use crate::nn::activation::Activation;
use crate::nn::quantization::{Stored, stored_as};
use crate::nn::recurrent::{Gate, Lstm, limited};
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::General;
use crate::value::Value;

pub(super) const OPS: Family = &[
    (
        "bidirectional_sequence_lstm",
        General(|lowerer, op| both_ways(lowerer, op, [&FORWARD, &BACKWARD], 39)),
    ),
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
}

const ALONE: Operands = Operands { weights: 1, states: 18, normalization: Some(20) };
const FORWARD: Operands = Operands { weights: 1, states: 35, normalization: None };
const BACKWARD: Operands = Operands { weights: 18, states: 37, normalization: None };

fn lstm<'m>(lowerer: &mut Lowerer<'m>, op: &Source<'m>) -> Result<Vec<Value>> {
    match op.attributes.str("kernel_type") {
        Some("BASIC") => Err(Error::unsupported("the BASIC kernel")),
        _ => once(lowerer, op, &ALONE),
    }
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
        [input, hidden]: [Stored; 2],
    ) -> Result<Gate> {
        let recurrent = self.weights + 4 + number;
        let recurrent = match op.flag("diagonal_recurrent_tensors") {
            true => {
                let (hidden, diagonal) = (hidden.real(b)?, stored_operand(op, recurrent)?.real(b)?);
                b.multiply(hidden, diagonal)?
            }
            false => times(b, op, hidden, recurrent)?,
        };
        let fed = times(b, op, input, self.weights + number)?;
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
        input: ValueId,
        states: &[ValueId],
    ) -> Result<(Vec<ValueId>, ValueId)> {
        let hidden = stored_operand(op, self.states)?.with(states[0]);
        let (fed, activation) =
            ([stored_operand(op, 0)?.with(input), hidden], fused_activation(op)?);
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
