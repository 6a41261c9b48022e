//! Recognises what a fused program is, however it was spelt. A name changes nothing that runs.

use super::editor::Editor;
use super::{Activation, RewriteKind};
use crate::ops::{Map, Op};
use crate::tile::curve;
use crate::{Binary, Instruction, Lifetime, NodeId, Program, Reducer, Unary, ValueId};

pub(super) fn name_region(editor: &Editor, root: NodeId) -> (RewriteKind, Option<Activation>) {
    let Op::Map(Map { program }) = &editor.graph[root].op else {
        return (RewriteKind::Reduction, None);
    };
    let activation = activation(program);
    let kind = match row_kind(program) {
        Some(kind) => kind,
        None if activation.is_some() && uses_batch_statistics(editor, root) => {
            RewriteKind::BatchNormActivation
        }
        None if updates_variable(editor, root) => RewriteKind::OptimizerUpdate,
        None => RewriteKind::ElementwiseChain,
    };
    (kind, activation)
}

/// What a program that reduces its rows does.
pub(super) fn row_kind(program: &Program) -> Option<RewriteKind> {
    let instructions = || program.instructions.iter().map(|(instruction, _)| *instruction);
    let unconverted = |mut register: usize| loop {
        match program.instructions[register].0 {
            Instruction::Convert(source) => register = source,
            other => return other,
        }
    };
    let summed: Vec<_> = instructions()
        .filter_map(|instruction| match instruction {
            Instruction::Reduce(Reducer::Sum, register) => Some(unconverted(register)),
            _ => None,
        })
        .collect();
    let is_square = |term: &Instruction| matches!(*term, Instruction::Binary(function, a, b) if function == Binary::Power || (function == Binary::Multiply && a == b));
    let takes_root = instructions().any(|instruction| {
        matches!(
            instruction,
            Instruction::Unary(Unary::Sqrt | Unary::Rsqrt, _)
                | Instruction::Binary(Binary::Power, ..)
        )
    });
    let is_norm = takes_root && summed.iter().any(is_square);
    (program.row_axes > 0).then(|| match is_norm {
        _ if summed.iter().any(|term| matches!(term, Instruction::Unary(Unary::Exp, _))) => {
            RewriteKind::Softmax
        }
        true if summed.iter().all(is_square) => RewriteKind::RmsNorm,
        true => RewriteKind::LayerNorm,
        false => RewriteKind::Reduction,
    })
}

/// Whether a map has an input that is repeated, and comes from a reduction by way of a few maps.
fn uses_batch_statistics(editor: &Editor, root: NodeId) -> bool {
    const MOST_VISITS: usize = 128;
    let mut pending: Vec<_> = editor.graph[root]
        .inputs
        .iter()
        .copied()
        .filter(|&input| editor.access(input).repeats())
        .collect();
    for visit in 0..MOST_VISITS {
        let Some(&value) = pending.get(visit) else { break };
        let maker = &editor.graph[editor.maker(value)];
        match &maker.op {
            Op::Reduce(_) => return true,
            Op::Map(_) => pending.extend(&maker.inputs),
            _ => {}
        }
    }
    false
}

/// Whether a map reads a variable that lasts from step to step, and gives that variable's next value.
fn updates_variable(editor: &Editor, root: NodeId) -> bool {
    let graph = &editor.graph;
    let reads = |variable| {
        graph[root].inputs.iter().any(
            |&input| matches!(graph[editor.maker(input)].op, Op::Read(read) if read == variable),
        )
    };
    let is_stored = |&output: &ValueId| {
        editor.users(output).iter().any(|&user| {
            matches!(graph[user].op, Op::Write(variable) if graph.variables[variable].lifetime != Lifetime::Local && reads(variable))
        })
    };
    graph[root].outputs.iter().any(is_stored)
}

/// The activation that a program ends in. It is told by its values, so every spelling of it counts.
pub(crate) fn activation(program: &Program) -> Option<Activation> {
    use Activation::*;
    const SAMPLES: [f64; 8] = [-1.0, -7.5, -2.7, -0.3, 0.4, 1.6, 2.7, 7.5];
    /// The most instructions of an activation.
    const LONGEST: usize = 24;
    let &last = program.outputs.last()?;
    // The constants of a formula in a narrow type have few digits.
    let is_narrow =
        program.instructions.iter().any(|(_, dtype)| dtype.is_float() && dtype.bits() < 32);
    let tolerance = if is_narrow { 2e-2 } else { 5e-5 };
    let has_tanh = program
        .instructions
        .iter()
        .any(|(instruction, _)| matches!(instruction, Instruction::Unary(Unary::Tanh, _)));
    let gelu = if has_tanh { GeluTanh } else { Gelu };
    // A longer ending wins: a hard swish holds a Relu6, and a Relu6 may end in a Relu.
    (last.saturating_sub(LONGEST)..last).find_map(|argument| {
        let sample = |x| curve::sample(program, argument, last, x);
        let slope = -sample(-1.0)?;
        let logistic = |x: f64| 1.0 / (1.0 + (-x).exp());
        let expected = |activation, x: f64| match activation {
            Relu => x.max(0.0),
            Relu6 => x.clamp(0.0, 6.0),
            LeakyRelu => x.max(slope.clamp(0.001, 0.9) * x),
            Elu => x.max(0.0) + x.min(0.0).exp_m1(),
            Gelu => curve::gelu(x),
            GeluTanh => curve::gelu_tanh(x),
            Swish => curve::swish(x),
            HardSwish => x * (x + 3.0).clamp(0.0, 6.0) / 6.0,
            Sigmoid => logistic(x),
            Tanh => x.tanh(),
        };
        let fits = |&activation: &Activation| {
            SAMPLES.iter().all(|&x| {
                sample(x).is_some_and(|y| (expected(activation, x) - y).abs() < tolerance)
            })
        };
        [Relu, Relu6, LeakyRelu, Elu, gelu, Swish, HardSwish, Sigmoid, Tanh].into_iter().find(fits)
    })
}
