//! RNN, GRU and LSTM layers. The inputs of all steps meet their weights in one product.

use opscope_ir::{Attribute, DType, TensorType};
use opscope_runtime::ops::OutOfRange;
use opscope_runtime::{Builder, OpKind, Result, ValueId, ensure};

use super::Node;
use super::activation::named;
use super::node::{plus, unknown};
use super::qlinear::dynamic_product;
use crate::algebra::{formula, widened};
use crate::nn::activation::Activation;
use crate::nn::arrange::split_evenly;
use crate::nn::dimensions;
use crate::nn::recurrent::{Gate, Gru, Lstm, limited};
use crate::nn::time::Time;
use crate::source::Source;
use crate::table::Family;
use crate::table::Rule::Many;

pub(super) const OPS: Family = &[
    ("GRU", Many(|b, op| layer(b, op, Cell::Gru))),
    ("LSTM", Many(|b, op| layer(b, op, Cell::Lstm))),
    ("RNN", Many(|b, op| layer(b, op, Cell::Plain))),
    ("com.microsoft.DynamicQuantizeLSTM", Many(|b, op| layer(b, op, Cell::Lstm))),
];

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    Plain,
    Gru,
    Lstm,
}

/// The places of operands. The scales and zero points of quantized weights follow the peepholes.
const INPUT_WEIGHTS: usize = 1;
const STATE_WEIGHTS: usize = 2;
const BIASES: usize = 3;
const LENGTHS: usize = 4;
const STATES: usize = 5;
const PEEPHOLES: usize = 7;

/// One direction's `[depth, gates * units]`, with its scales and zero points if it is quantized.
#[derive(Clone, Copy)]
struct Weights(ValueId, Option<[ValueId; 2]>);

impl Weights {
    fn of(b: &mut Builder, op: &Source, operand: usize, direction: usize) -> Result<Weights> {
        let (own, scales) =
            (b.pick(op.input(operand)?, 0, direction)?, PEEPHOLES + 2 * operand - 1);
        if !op.has(scales) {
            let own = b.convert(own, widened(b.dtype(own)))?;
            return Ok(Weights(b.permute(own, &[1, 0])?, None));
        }
        let [scales, zeros] = [scales, scales + 1].map(|at| b.pick(op.input(at)?, 0, direction));
        Ok(Weights(own, Some([scales?, zeros?])))
    }

    fn times(self, b: &mut Builder, x: ValueId) -> Result<ValueId> {
        match self {
            Weights(weights, Some([scales, zeros])) => {
                dynamic_product(b, x, [weights, zeros], scales)
            }
            Weights(weights, None) => b.matmul(x, weights),
        }
    }
}

/// The activations of all directions. Each takes from the lists of parameters those that it has.
fn activations(op: &Source, defaults: &[&str], directions: usize) -> Result<Vec<Activation>> {
    let given = op.attributes.get("activations").and_then(Attribute::as_list).unwrap_or_default();
    let mut names: Vec<_> = given.iter().filter_map(Attribute::as_str).collect();
    if names.is_empty() {
        names = defaults.repeat(directions);
    }
    ensure!(names.len() >= defaults.len() * directions, "there are too few activations");
    let mut lists = ["activation_alpha", "activation_beta"]
        .map(|name| op.floats(name).unwrap_or_default().into_iter());
    names.into_iter().map(|name| named(name, |place| lists[place].next())).collect()
}

fn layer(b: &mut Builder, op: &Source, cell: Cell) -> Result<Vec<ValueId>> {
    b.describe(OpKind::Recurrent);
    let backwards: &[bool] = match op.str_or("direction", "forward") {
        "forward" => &[false],
        "reverse" => &[true],
        "bidirectional" => &[false, true],
        other => return Err(unknown("direction", other)),
    };
    let defaults: &[_] = match cell {
        Cell::Plain => &["Tanh"],
        Cell::Gru => &["Sigmoid", "Tanh"],
        Cell::Lstm => &["Sigmoid", "Tanh", "Tanh"],
    };
    let activations = activations(op, defaults, backwards.len())?;
    let mut all = Vec::new();
    for (index, (&is_backward, activations)) in
        backwards.iter().zip(activations.chunks(defaults.len())).enumerate()
    {
        all.push(Direction { op, cell, index, activations }.run(b, is_backward)?);
    }
    let (dtype, is_batch_first) = (b.dtype(op.input(0)?), op.flag("layout"));
    let joined = |result: usize| {
        let (parts, axis) =
            (Vec::from_iter(all.iter().map(|results| results[result])), usize::from(result == 0));
        let joined =
            if let [only] = parts[..] { b.expand(only, axis)? } else { b.stack(&parts, axis)? };
        let joined = if is_batch_first { b.move_axis(joined, axis + 1, 0)? } else { joined };
        b.convert(joined, dtype)
    };
    (0..all[0].len().min(op.result_types.len())).map(joined).collect()
}

struct Direction<'a> {
    op: &'a Source<'a>,
    cell: Cell,
    index: usize,
    activations: &'a [Activation],
}

impl Direction<'_> {
    /// This direction's part of an operand, in at least `f32`.
    fn own(&self, b: &mut Builder, operand: usize, axis: usize) -> Result<Option<ValueId>> {
        let Some(all) = self.op.optional(operand)? else { return Ok(None) };
        let own = b.pick(all, axis, self.index)?;
        b.convert(own, widened(b.dtype(own))).map(Some)
    }

    /// Gives the outputs of all steps, and the last states. An example rests past its length.
    fn run(&self, b: &mut Builder, is_backward: bool) -> Result<Vec<ValueId>> {
        let (op, batch_first) = (self.op, usize::from(self.op.flag("layout")));
        let x = b.move_axis(op.input(0)?, batch_first, 0)?;
        let x = b.convert(x, widened(b.dtype(x)))?;
        let of_state = Weights::of(b, op, STATE_WEIGHTS, self.index)?;
        let ([steps, batch, _], [units, _]) = (dimensions(b, x)?, dimensions(b, of_state.0)?);
        let biases = self.own(b, BIASES, 0)?.map(|both| split_evenly(b, both, 0, 2)).transpose()?;
        let fed = Weights::of(b, op, INPUT_WEIGHTS, self.index)?.times(b, x)?;
        let fed = plus(b, fed, biases.as_ref().map(|biases| biases[0]))?;
        let bias = biases.map(|biases| biases[1]);

        let (zeros, mut states) =
            (b.splat(TensorType::new(b.dtype(x), [batch, units]), 0), Vec::new());
        for operand in STATES..=STATES + usize::from(self.cell == Cell::Lstm) {
            states.push(self.own(b, operand, batch_first)?.unwrap_or(zeros));
        }
        let lengths =
            op.optional(LENGTHS)?.map(|lengths| b.reshape(lengths, &[batch, 1])).transpose()?;
        let (states, outputs) =
            Time { steps, is_backward, axis: 0 }.run(b, &states, |b, time, states| {
                let fed = b.take(fed, time, 0, OutOfRange::Skip)?;
                let mut next = self.step(b, fed, (of_state, bias), states)?;
                let mut output = next[0];
                if let Some(lengths) = lengths {
                    let works = formula(b, [time, lengths], |[time, length]| {
                        time.below(length.convert(DType::I64))
                    })?;
                    output = b.select(works, output, zeros)?;
                    for (new, &old) in next.iter_mut().zip(states) {
                        *new = b.select(works, *new, old)?;
                    }
                }
                Ok((next, vec![output]))
            })?;
        Ok([outputs, states].concat())
    }

    fn step(
        &self,
        b: &mut Builder,
        fed: ValueId,
        (weights, bias): (Weights, Option<ValueId>),
        states: &[ValueId],
    ) -> Result<Vec<ValueId>> {
        let (limit, units) = (self.op.attributes.float("clip"), b.shape(states[0])[1]);
        // The product of a state with the weights of some gates, and their bias.
        let recurrent = |b: &mut Builder, state, first: usize, gates: usize| {
            let columns = b.narrow(weights.0, 1, first * units, gates * units)?;
            let bias =
                bias.map(|bias| b.narrow(bias, 0, first * units, gates * units)).transpose()?;
            let product = Weights(columns, weights.1).times(b, state)?;
            plus(b, product, bias)
        };
        match self.cell {
            Cell::Plain => {
                let sum = recurrent(b, states[0], 0, 1).and_then(|own| b.add(own, fed))?;
                let sum = limited(b, sum, limit)?;
                Ok(vec![self.activations[0].apply(b, sum)?])
            }
            Cell::Gru => {
                let resets_last = self.op.flag("linear_before_reset");
                let count = if resets_last { 3 } else { 2 };
                let own = recurrent(b, states[0], 0, count)?;
                let (own, fed) = (split_evenly(b, own, 1, count)?, split_evenly(b, fed, 1, 3)?);
                let (update, reset) = (b.add(own[0], fed[0])?, b.add(own[1], fed[1])?);
                let gru = Gru {
                    update,
                    reset,
                    activations: [self.activations[0], self.activations[1]],
                    limit,
                };
                let state = gru.step(b, states[0], |b, reset| {
                    let own = match resets_last {
                        true => b.multiply(own[2], reset)?,
                        false => b
                            .multiply(states[0], reset)
                            .and_then(|state| recurrent(b, state, 2, 1))?,
                    };
                    b.add(own, fed[2])
                })?;
                Ok(vec![state])
            }
            Cell::Lstm => {
                let sums = recurrent(b, states[0], 0, 4).and_then(|own| b.add(own, fed))?;
                let sums = split_evenly(b, sums, 1, 4)?;
                let peepholes =
                    self.own(b, PEEPHOLES, 0)?.map(|all| split_evenly(b, all, 0, 3)).transpose()?;
                let [input, output, forget, candidate] = [0, 1, 2, 3].map(|gate| {
                    let peephole = peepholes.as_ref().and_then(|all| all.get(gate).copied());
                    Gate { sum: sums[gate], peephole, gain: None, bias: None }
                });
                let lstm = Lstm {
                    input: Some(input),
                    forget: Some(forget).filter(|_| !self.op.flag("input_forget")),
                    candidate,
                    output,
                    activations: [0, 1, 2].map(|which| self.activations[which]),
                    gate_limit: limit,
                    cell_limit: None,
                };
                lstm.step(b, states[1]).map(Vec::from)
            }
        }
    }
}
