//! Recurrent cells. Their callers make the products with the weights, which each format stores in a
//! way of its own.

use opscope_runtime::{Builder, Error, Result, ValueId, ensure};

use super::activation::Activation;
use super::dimensions;
use super::normalization::LayerNorm;
use crate::algebra::formula;

/// One gate of an LSTM. It is applied to `norm(sum + cell * peephole) + bias`.
#[derive(Clone, Copy)]
pub(crate) struct Gate {
    /// `[batch, units]`: the input and the last output, each times its weights.
    pub sum: ValueId,
    pub peephole: Option<ValueId>,
    /// The gain of a layer normalization, if there is one.
    pub gain: Option<ValueId>,
    pub bias: Option<ValueId>,
}

/// One step of an LSTM.
pub(crate) struct Lstm {
    /// If one of these two is missing, it is one less the other.
    pub input: Option<Gate>,
    pub forget: Option<Gate>,
    pub candidate: Gate,
    pub output: Gate,
    /// For the gates, for the candidate, and for the cell on its way out.
    pub activations: [Activation; 3],
    /// The greatest magnitudes of what a gate is applied to, and of the cell.
    pub gate_limit: Option<f64>,
    pub cell_limit: Option<f64>,
}

pub(crate) fn limited(b: &mut Builder, x: ValueId, limit: Option<f64>) -> Result<ValueId> {
    limit.map_or(Ok(x), |limit| Activation::Clamp(-limit, limit).apply(b, x))
}

impl Lstm {
    fn gate(
        &self,
        b: &mut Builder,
        gate: Gate,
        cell: ValueId,
        activation: Activation,
    ) -> Result<ValueId> {
        let mut sum = gate.sum;
        if let Some(weights) = gate.peephole {
            sum = formula(b, [sum, cell, weights], |[sum, cell, weights]| sum + cell * weights)?;
        }
        if let Some(gain) = gate.gain {
            sum = LayerNorm { axes: &[1], epsilon: 1e-8, subtracts_mean: true }
                .normalize(b, [sum, gain])?;
        }
        let sum = gate.bias.map_or(Ok(sum), |bias| b.add(sum, bias))?;
        let sum = limited(b, sum, self.gate_limit)?;
        activation.apply(b, sum)
    }

    /// From the last cell state, the output and the next.
    pub fn step(&self, b: &mut Builder, cell: ValueId) -> Result<[ValueId; 2]> {
        let [of_gates, of_candidate, of_cell] = self.activations;
        let [forget, admit] = [self.forget, self.input]
            .map(|gate| gate.map(|gate| self.gate(b, gate, cell, of_gates)).transpose());
        let mut rest = |other| formula(b, [other], |[other]| 1.0 - other);
        let (forget, admit) = match (forget?, admit?) {
            (Some(forget), Some(admit)) => (forget, admit),
            (Some(forget), None) => (forget, rest(forget)?),
            (None, Some(admit)) => (rest(admit)?, admit),
            (None, None) => return Err(Error::invalid("has neither an input nor a forget gate")),
        };
        let candidate = self.gate(b, self.candidate, cell, of_candidate)?;
        let cell =
            formula(b, [cell, forget, admit, candidate], |[cell, forget, admit, candidate]| {
                cell * forget + admit * candidate
            })?;
        let cell = limited(b, cell, self.cell_limit)?;
        let emit = self.gate(b, self.output, cell, of_gates)?;
        Ok([formula(b, [emit, cell], |[emit, cell]| emit * of_cell.on(cell))?, cell])
    }
}

/// One step of a plain RNN, from its two products and its bias.
pub(crate) fn rnn_step(
    b: &mut Builder,
    terms: [ValueId; 3],
    activation: Activation,
) -> Result<ValueId> {
    formula(b, terms, |[fed, recurrent, bias]| activation.on(fed + recurrent + bias))
}

/// Drops the oldest step of an SVDF's memory, and adds `newest`, of shape `[batch, filters]`.
pub(crate) fn remember(
    b: &mut Builder,
    [past, newest]: [ValueId; 2],
    steps: usize,
) -> Result<ValueId> {
    ensure!(steps > 0, "the filters have no memory");
    let [batch, filters] = dimensions(b, newest)?;
    let past = b.reshape(past, &[batch, filters, steps])?;
    let parts = [b.narrow(past, 2, 1, steps - 1)?, b.expand(newest, 2)?];
    b.concatenate(&parts, 2)
}

/// Weighs an SVDF's memory over time, and adds up each `rank` filters into one unit.
pub(crate) fn recall(
    b: &mut Builder,
    [memory, weights]: [ValueId; 2],
    rank: usize,
) -> Result<ValueId> {
    let [batch, filters, steps] = dimensions(b, memory)?;
    ensure!(rank > 0 && filters.is_multiple_of(rank), "{filters} filters cannot have rank {rank}");
    let units = filters / rank;
    formula(b, [memory, weights], |[memory, weights]| {
        (memory * weights).reshape(&[batch, units, rank * steps]).sum(&[2]).reshape(&[batch, units])
    })
}

/// One step of a GRU. Each of its gates is given as the sum of its products and biases.
pub(crate) struct Gru {
    pub update: ValueId,
    pub reset: ValueId,
    /// For the gates, and for the candidate.
    pub activations: [Activation; 2],
    /// The greatest magnitude of what an activation is applied to.
    pub limit: Option<f64>,
}

impl Gru {
    /// `candidate` gives its sum from the reset gate, which formats apply in different places.
    pub fn step(
        &self,
        b: &mut Builder,
        state: ValueId,
        candidate: impl FnOnce(&mut Builder, ValueId) -> Result<ValueId>,
    ) -> Result<ValueId> {
        let activated = |b: &mut Builder, sum, which: usize| {
            let sum = limited(b, sum, self.limit)?;
            self.activations[which].apply(b, sum)
        };
        let (update, reset) = (activated(b, self.update, 0)?, activated(b, self.reset, 0)?);
        let candidate = candidate(b, reset)?;
        let operands = [state, update, activated(b, candidate, 1)?];
        formula(b, operands, |[state, update, candidate]| {
            (1.0 - update) * candidate + update * state
        })
    }
}
