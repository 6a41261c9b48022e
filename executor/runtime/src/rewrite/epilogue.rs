//! Joins to a contraction or convolution the scale, bias, residual and clamp that follow it.
//!
//! Batch norm in any spelling is a run of steps by one number for each channel. They are multiplied out
//! into one scale and one bias, once if they are constant, and otherwise by a small map in each run.

use opscope_ir::DType;

use super::editor::{Editor, Fused};
use super::{Activation, RewriteKind};
use crate::ops::{Direction, Epilogue, Op, SliceAxis, View};
use crate::{Binary, Graph, Instruction, Node, NodeId, Unary, ValueId};

/// The most maps in one epilogue.
const LONGEST: usize = 16;

/// The epilogue of an op that can have one.
pub(super) fn epilogue_of(op: &mut Op) -> Option<&mut Epilogue> {
    match op {
        Op::Contraction(op) => Some(&mut op.epilogue),
        Op::Convolution(op) => Some(&mut op.epilogue),
        Op::QuantizedConvolution(op) => Some(&mut op.epilogue),
        _ => None,
    }
}

/// For a node that can have an epilogue: how many last axes of its result are columns.
pub(super) fn column_axes(graph: &Graph, id: NodeId) -> Option<usize> {
    let node = &graph[id];
    let count = match &node.op {
        Op::Contraction(op) => graph.ty(node.inputs[1]).rank() - op.batch_axes - op.depth_axes,
        Op::Convolution(op) if op.direction != Direction::FilterGradient => 1,
        Op::QuantizedConvolution(_) => 1,
        _ => return None,
    };
    let [input, result] = [node.inputs[0], node.outputs[0]].map(|value| graph.ty(value));
    let is_plain = result.dtype == DType::F32
        && (input.dtype == DType::F32 || matches!(node.op, Op::QuantizedConvolution(_)));
    (is_plain && input.count().min(result.count()) > 0 && !node.folded).then_some(count)
}

pub(super) fn fuse_epilogues(editor: &mut Editor) {
    // Of two results that are added, the later one takes the earlier as its residual.
    for head in editor.order().into_iter().rev() {
        let Some(column_axes) = column_axes(editor.graph, head) else { continue };
        if may_be_in_attention(editor, head) || editor.taken.contains(head) {
            continue;
        }
        let mut chain = Chain { nodes: vec![head], column_axes, ..Chain::default() };
        while chain.nodes.len() <= LONGEST && chain.extend(editor).is_some() {}
        if chain.nodes.len() > 1 {
            chain.apply(editor);
        }
    }
}

/// Whether a product is of two intermediate results. What follows it is left whole, for later passes.
fn may_be_in_attention(editor: &Editor, id: NodeId) -> bool {
    let Node { op: Op::Contraction(op), inputs, .. } = &editor.graph[id] else { return false };
    let is_computed = |&input: &ValueId| {
        let maker = editor.maker(input);
        let is_cast = matches!(editor.instruction(maker), Some((Instruction::Convert(_), _)));
        editor.graph[maker].op.rule().is_some() && !editor.is_constant(input) && !is_cast
    };
    op.batch_axes > 0 || inputs.iter().all(is_computed)
}

#[derive(Default)]
struct Chain {
    /// The head, and the maps that it has taken in.
    nodes: Vec<NodeId>,
    column_axes: usize,
    /// The views from the head's shape to the last map's, and back.
    forward: Vec<View>,
    backward: Vec<View>,
    scale: Option<ValueId>,
    bias: Option<ValueId>,
    residual: Option<ValueId>,
    clamp: Option<(f32, f32)>,
}

impl Chain {
    /// Takes in the next map, if it fits.
    fn extend(&mut self, editor: &mut Editor) -> Option<()> {
        let last = *self.nodes.last()?;
        let value = editor.graph[last].outputs[0];
        let next = editor
            .sole_user(value)
            .filter(|&next| editor.may_join(last, next) && !editor.taken.contains(next))?;
        let (Instruction::Binary(function, ..), operands) = editor.instruction(next)? else {
            return None;
        };
        let side = (0..2).find(|&side| {
            editor.owner(operands[side]) == value && editor.owner(operands[1 - side]) != value
        })?;
        let (own, other) = (operands[side], operands[1 - side]);
        let covering = editor.rearrangement(own)?;
        let backward = [covering.backward(), self.backward.clone()].concat();
        let access = editor.access(other).then(&backward)?;
        let row_axes = access.ty.rank() - self.column_axes;
        let is_per_column = !access.varies(0..row_axes);
        let vector = |editor: &mut Editor| {
            let sizes = access.ty.shape.iter().enumerate();
            let row = sizes
                .map(|(axis, &size)| SliceAxis::new(0, if axis < row_axes { 1 } else { size }));
            let flat = View::Reshape(vec![access.ty.shape[row_axes..].iter().product()]);
            editor.add_views(
                next,
                other,
                &[&backward[..], &[View::Slice(row.collect()), flat]].concat(),
            )
        };
        let combine = |editor: &mut Editor, known: Option<ValueId>, vector| {
            known.map(|known| {
                editor.add_map(next, Instruction::Binary(function, 0, 1), &[known, vector])
            })
        };
        match (function, side) {
            (Binary::Maximum | Binary::Minimum, _) => {
                let bound =
                    Some(editor.number(other)?.to_f64() as f32).filter(|bound| !bound.is_nan())?;
                let limit = if function == Binary::Maximum { f32::max } else { f32::min };
                let (low, high) = self.clamp.unwrap_or((f32::NEG_INFINITY, f32::INFINITY));
                self.clamp = Some((limit(low, bound), limit(high, bound)));
            }
            _ if self.clamp.is_some() => return None,
            (Binary::Add, _) if is_per_column => {
                let vector = vector(editor);
                self.bias = combine(editor, self.bias, vector).or(Some(vector));
            }
            (Binary::Subtract, 0) if is_per_column => {
                let vector = vector(editor);
                let negated = |editor: &mut Editor| {
                    editor.add_map(next, Instruction::Unary(Unary::Negate, 0), &[vector])
                };
                self.bias = combine(editor, self.bias, vector).or_else(|| Some(negated(editor)));
            }
            _ if self.residual.is_some() => return None,
            (Binary::Multiply, _) | (Binary::Divide, 0) if is_per_column => {
                let vector = vector(editor);
                if function == Binary::Divide && self.scale.is_none() {
                    self.scale = Some(editor.add_splat(next, editor.graph.ty(vector).clone(), 1));
                }
                self.scale = combine(editor, self.scale, vector).or(Some(vector));
                self.bias = combine(editor, self.bias, vector);
            }
            (Binary::Add, _) if !access.repeats() && !is_weight_decay(editor, other) => {
                self.residual = Some(editor.add_views(next, other, &backward));
            }
            _ => return None,
        }
        self.forward.extend(covering.forward());
        self.backward = backward;
        self.nodes.push(next);
        let origin = editor.graph[next].origin;
        editor.adopt_views(own, origin);
        if editor.sole_user(editor.owner(other)).is_some() && editor.number(other).is_none() {
            editor.adopt_views(other, origin);
        }
        Some(())
    }

    fn apply(self, editor: &mut Editor) {
        let (head, last) = (editor.graph[self.nodes[0]].clone(), self.nodes[self.nodes.len() - 1]);
        let mut op = head.op;
        if let Some(epilogue) = epilogue_of(&mut op) {
            let [scale, bias, residual] =
                [self.scale, self.bias, self.residual].map(|part| part.is_some());
            *epilogue = Epilogue { scale, bias, residual, clamp: self.clamp, tail: None };
        }
        let activation = match self.clamp {
            Some((0.0, f32::INFINITY)) => Some(Activation::Relu),
            Some((0.0, 6.0)) => Some(Activation::Relu6),
            _ => None,
        };
        let origins: Vec<_> = self.nodes.iter().map(|&node| editor.graph[node].origin).collect();
        editor.ledger.fuse(RewriteKind::Epilogue, &origins, activation);
        editor.taken.extend(self.nodes);
        let inputs = head
            .inputs
            .into_iter()
            .chain([self.scale, self.bias, self.residual].into_iter().flatten());
        let ty = editor.graph.ty(head.outputs[0]).clone();
        editor.replace(
            last,
            Fused { op, inputs: inputs.collect(), ty, origin: head.origin },
            &self.forward,
        );
    }
}

/// Whether a value is a map of a variable. Its sum with a gradient belongs in the variable's update.
fn is_weight_decay(editor: &Editor, value: ValueId) -> bool {
    let maker = &editor.graph[editor.maker(value)];
    let is_variable = |&input: &ValueId| {
        matches!(editor.graph[editor.maker(input)].op, Op::Read(_))
            && !editor.access(input).repeats()
    };
    matches!(maker.op, Op::Map(_)) && maker.inputs.iter().any(is_variable)
}
