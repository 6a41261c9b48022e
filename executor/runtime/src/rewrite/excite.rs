//! Squeeze-and-excite without passes of its own over the image: the depthwise convolution before it
//! takes the sums of the channels, and the pointwise one after it applies their gates.

use opscope_ir::{DType, TensorType};

use super::access::Covering;
use super::bands::{is_large, is_pointwise, pays, stage};
use super::compose::Composer;
use super::editor::{Editor, Fused};
use super::{RewriteKind, naming};
use crate::graph::Value;
use crate::ops::{Bands, Convolution, Ends, Map, Op, Reduce, SliceAxis, View, WindowAxis};
use crate::{Binary, Instruction, NodeId, Program, Reducer, ValueId};

/// The most users of an image among which its sum is looked for.
const MOST_USERS: usize = 8;

/// A sum over the pixels of a convolution's result, or of an activation of it.
pub(super) struct Squeeze {
    reduce: NodeId,
    /// How the reduction sees the result.
    covering: Covering,
    activation: Option<Program>,
}

impl Squeeze {
    pub fn of(editor: &Editor, convolution: NodeId) -> Option<Squeeze> {
        let users = editor.users(editor.graph[convolution].outputs[0]);
        users.iter().take(MOST_USERS).find_map(|&user| Squeeze::by(editor, convolution, user))
    }

    fn by(editor: &Editor, convolution: NodeId, reduce: NodeId) -> Option<Squeeze> {
        let (node, image) = (&editor.graph[reduce], editor.graph[convolution].outputs[0]);
        let (Op::Reduce(Reduce { reducer: Reducer::Sum, axes, prologue, unreduced }), &[input]) =
            (&node.op, &node.inputs[..])
        else {
            return None;
        };
        let (covering, access) = (editor.rearrangement(input)?, editor.access(input));
        let shape = &editor.graph.ty(image).shape;
        let (channels, len) = (shape[3], shape[1] * shape[2] * shape[3]);
        let moving = || (0..access.ty.rank()).filter(|&axis| access.strides[axis] > 0);
        let sums_pixels = moving().all(|axis| {
            let (step, span) = (access.strides[axis], access.strides[axis] * access.ty.shape[axis]);
            match axes.contains(&axis) {
                true => step.is_multiple_of(channels) && len.is_multiple_of(span),
                false => channels.is_multiple_of(span) || step.is_multiple_of(len),
            }
        });
        let kept = moving().filter(|axis| !axes.contains(axis)).map(|axis| access.strides[axis]);
        let result = prologue.outputs[0];
        let is_plain = matches!(prologue.instructions[result].0, Instruction::Input(_));
        let may_change = editor.sole_user(image) == Some(reduce)
            && stage(editor, convolution)?.epilogue.tail.is_none();
        let is_fit = sums_pixels
            && kept.rev().is_sorted()
            && prologue.outputs == [result].repeat(unreduced + 1)
            && prologue.instructions[result].1 == DType::F32
            && (is_plain || may_change)
            && editor.may_join(convolution, reduce);
        let activation = (!is_plain).then(|| Program { outputs: vec![result], ..prologue.clone() });
        is_fit.then_some(Squeeze { reduce, covering, activation })
    }

    /// Makes the chain that ends in the convolution give the reduction's results.
    pub fn apply(self, editor: &mut Editor, chain: NodeId) {
        let (image, reduce) = (editor.graph[chain].outputs[0], editor.graph[self.reduce].clone());
        let named = self.activation.as_ref().and_then(naming::activation);
        editor.ledger.fuse(
            RewriteKind::Epilogue,
            &[editor.graph[chain].origin, reduce.origin],
            named,
        );
        editor.adopt_views(reduce.inputs[0], reduce.origin);
        let shape = &editor.graph.ty(image).shape;
        let ty = TensorType::new(DType::F32, [shape[0], shape[3]]).into();
        let sums = editor.graph.values.push(Value { ty, producer: chain });
        let node = editor.edit(chain);
        node.outputs.push(sums);
        if let Op::Bands(Bands { stages, ends }) = &mut node.op
            && let Some(last) = stages.last_mut()
        {
            ends.is_pooled = true;
            last.epilogue.tail = self.activation.or(last.epilogue.tail.take());
        }
        let (whole, reduced) = reduce.outputs.split_at(reduce.outputs.len() - 1);
        for &output in whole {
            // The reduction's users keep their value, which a view now gives.
            let same = View::Reshape(editor.graph.ty(output).shape.clone());
            let views = [self.covering.forward(), vec![same]].concat();
            let view = editor.add_views(self.reduce, image, &views);
            let producer = editor.graph.values[view].producer;
            editor.edit(producer).outputs = vec![output];
            editor.graph.values[output].producer = producer;
        }
        editor.edit(self.reduce).outputs = reduced.to_vec();
        let own = View::Reshape(editor.graph.ty(reduced[0]).shape.clone());
        editor.redirect(self.reduce, sums, &[own]);
    }
}

pub(super) fn fold_gates(editor: &mut Editor) {
    for id in editor.order() {
        fold_gate(editor, id);
    }
}

/// Joins to a pointwise convolution the map before it, if that multiplies an image by something that
/// is the same at every pixel.
fn fold_gate(editor: &mut Editor, id: NodeId) -> Option<()> {
    let op = stage(editor, id).filter(|op| op.groups == 1 && is_pointwise(op))?.clone();
    let node = editor.graph[id].clone();
    let (product, at) = (editor.owner(node.inputs[0]), editor.maker(node.inputs[0]));
    let map = editor.graph[at].clone();
    let Op::Map(Map { program }) = &map.op else { return None };
    let Instruction::Binary(Binary::Multiply, a, b) = program.root() else { return None };
    let views = editor.rearrangement(node.inputs[0])?.forward();
    let shape = editor.graph.ty(node.inputs[0]).shape.clone();
    let varies =
        |input: ValueId| editor.access(input).then(&views).is_none_or(|at| at.varies(1..3));
    let (image, own, factor) = [(a, b), (b, a)].into_iter().find_map(|(own, factor)| {
        let Instruction::Input(input) = program.instructions[own].0 else { return None };
        varies(map.inputs[input]).then_some((map.inputs[input], own, factor))
    })?;
    let reads = program.instructions.iter().flat_map(|(instruction, _)| instruction.operands());
    let is_fit = (program.outputs.len(), program.row_axes) == (1, 0)
        && reads.filter(|&register| register == own).count() == 1
        && program.instructions.iter().enumerate().all(|(register, (instruction, _))| {
            !matches!(*instruction, Instruction::Input(input) if register != own && varies(map.inputs[input]))
        })
        && editor.access(image).then(&views).is_some_and(|access| !access.repeats())
        && shape[3] > 1
        && is_large(editor, product)
        && pays(editor, id, node.inputs[0])
        && editor.sole_user(product) == Some(id)
        && editor.may_join(at, id)
        && node.inputs[1..].iter().all(|&input| editor.owner(input) != product);
    if !is_fit {
        return None;
    }
    let mut rest = Program { outputs: vec![factor], ..program.clone() };
    rest.instructions[own].0 = Instruction::Constant(0.into());
    rest.instructions.truncate(factor + 1);
    let gate = gate(editor, at, &rest, &views, [shape[0], 1, 1, shape[3]]);
    let window = shape[1..3].iter().map(|&side| WindowAxis::valid(side, 1, 1, 1)).collect();
    let stages = vec![Convolution::new(window, shape[3]), op];
    let op = Op::Bands(Bands { stages, ends: Ends { is_gated: true, is_pooled: false } });
    let inputs = [&[editor.add_views(at, image, &views), gate], &node.inputs[1..]].concat();
    editor.ledger.fuse(RewriteKind::GatedConvolution, &[map.origin, node.origin], None);
    editor.adopt_views(node.inputs[0], node.origin);
    editor.taken.extend([at, id]);
    let ty = editor.graph.ty(node.outputs[0]).clone();
    editor.replace(id, Fused { op, inputs, ty, origin: node.origin }, &[]);
    Some(())
}

/// A program on a map's inputs, at the first pixel of each image that `views` make of them.
fn gate(
    editor: &mut Editor,
    map: NodeId,
    program: &Program,
    views: &[View],
    shape: [usize; 4],
) -> ValueId {
    let views =
        [views, &[View::Slice(shape.map(|size| SliceAxis::new(0, size)).to_vec())]].concat();
    let (mut composer, inputs) = (Composer::new(map), editor.graph[map].inputs.clone());
    composer.program.outputs = composer.inline(editor, program, &inputs, &views);
    if let Instruction::Input(input) = composer.program.root() {
        return composer.inputs[input];
    }
    composer.ensure_input(editor, &shape);
    let ty = TensorType::new(DType::F32, shape);
    editor.add(map, Op::Map(Map::new(composer.program)), composer.inputs, ty)
}
