//! Lets an attention read its keys and values where they lie. In a decode step they are the whole
//! cache, so scaling them, or repeating them for each head of a group, costs more than attending.

use opscope_ir::TensorType;

use crate::ops::{Op, SliceAxis, View};
use crate::rewrite::RewriteKind;
use crate::rewrite::editor::{Editor, Fused};
use crate::{Binary, Instruction, Node, NodeId, Program, ValueId};

pub(super) fn read_keys_in_place(editor: &mut Editor) {
    for id in editor.order() {
        if matches!(editor.graph[id].op, Op::Attention(_)) {
            (0..2).for_each(|side| _ = scale_scores_instead(editor, id, side));
            group_heads(editor, id);
        }
    }
}

/// For queries or keys that are multiplied by a number, only for this attention.
fn scale_scores_instead(editor: &mut Editor, id: NodeId, side: usize) -> Option<()> {
    let scaled = editor.graph[id].inputs[side];
    let map = editor.maker(scaled);
    let (Instruction::Binary(Binary::Multiply, ..), operands) = editor.instruction(map)? else {
        return None;
    };
    let (plain, number) =
        (0..2).find_map(|at| Some((operands[at], editor.number(operands[1 - at])?)))?;
    let is_private =
        editor.users(editor.owner(scaled)) == [id] && !editor.is_fetched(editor.owner(scaled));
    (is_private && editor.may_join(map, id)).then_some(())?;
    let views = editor.views_to(scaled)?;
    let plain = editor.add_views(id, plain, &views);
    editor.ledger.fuse(RewriteKind::Attention, &[id, map].map(|id| editor.graph[id].origin), None);
    let Node { op: Op::Attention(op), inputs, .. } = editor.edit(id) else { return None };
    inputs[side] = plain;
    let mut scores = Program { row_axes: op.scores.row_axes, ..Program::default() };
    let mut registers = Vec::new();
    for &(instruction, dtype) in &op.scores.instructions {
        let mut register = scores.push(instruction.renamed(|old| registers[old]), dtype);
        if instruction == Instruction::Input(0) {
            let factor = scores.push(Instruction::Constant(number), dtype);
            register = scores.push(Instruction::Binary(Binary::Multiply, register, factor), dtype);
        }
        registers.push(register);
    }
    scores.outputs = op.scores.outputs.iter().map(|&old| registers[old]).collect();
    op.scores = scores;
    Some(())
}

/// The view that splits `axis` into groups of `size`.
fn split(ty: &TensorType, axis: usize, size: usize) -> View {
    let mut shape = ty.shape.clone();
    shape.splice(axis..=axis, [ty.shape[axis] / size, size]);
    View::Reshape(shape)
}

/// Keys or values that are the same for all heads of a group.
struct Shared {
    heads: usize,
    /// With these views it has the operand's shape, and an axis for the heads of a group.
    value: ValueId,
    views: Vec<View>,
    /// The node that wrote out the repeats, if one did.
    copy: Option<NodeId>,
}

impl Shared {
    /// `axis` is that of the heads.
    fn of(editor: &Editor, value: ValueId, axis: usize) -> Option<Shared> {
        let access = editor.access(value);
        if !access.varies([axis]) {
            let heads = access.ty.shape[axis];
            let views = vec![split(&access.ty, axis, heads)];
            return Some(Shared { heads, value, views, copy: None });
        }
        // A reshape is a base only where the planner would copy for it.
        let copy = editor.graph.values[access.base].producer;
        let Node { op: Op::Copy | Op::View(View::Reshape(_)), inputs, .. } = &editor.graph[copy]
        else {
            return None;
        };
        let source = editor.access(inputs[0]);
        let repeats = (0..source.ty.rank()).filter(|&axis| !source.varies([axis]));
        let sizes = repeats.map(|axis| source.ty.shape[axis]).filter(|&size| size > 1);
        sizes.filter(|&size| access.ty.shape[axis].is_multiple_of(size)).find_map(|heads| {
            let grouped = access.then(&[split(&access.ty, axis, heads)])?;
            let views = grouped.covering(&source.ty.shape)?.forward();
            source.then(&views).filter(|grouped| !grouped.varies([axis + 1]))?;
            Some(Shared { heads, value: inputs[0], views, copy: Some(copy) })
        })
    }

    /// The operand with one head for each group.
    fn once(&self, editor: &mut Editor, beside: NodeId, axis: usize) -> ValueId {
        let grouped = editor.add_views(beside, self.value, &self.views);
        let mut shape = editor.graph.ty(grouped).shape.clone();
        shape[axis + 1] = 1;
        let first = View::Slice(shape.iter().map(|&size| SliceAxis::new(0, size)).collect());
        shape.remove(axis + 1);
        editor.add_views(beside, grouped, &[first, View::Reshape(shape)])
    }
}

/// Makes the heads of a group further rows of queries, for one matrix of keys and one of values.
fn group_heads(editor: &mut Editor, id: NodeId) -> Option<()> {
    let Node { op: Op::Attention(op), mut inputs, outputs, origin, .. } = editor.graph[id].clone()
    else {
        return None;
    };
    let axis = op.batch_axes.checked_sub(1)?;
    let shared = [Shared::of(editor, inputs[1], axis)?, Shared::of(editor, inputs[2], axis)?];
    let (heads, copies) = (shared[0].heads, shared.iter().filter_map(|shared| shared.copy));
    (shared[1].heads == heads && copies.clone().all(|copy| editor.may_join(copy, id)))
        .then_some(())?;
    let is_saved = |&copy: &NodeId| {
        let Node { op, outputs, .. } = &editor.graph[copy];
        matches!(op, Op::Copy)
            && !editor.is_fetched(outputs[0])
            && editor.users(outputs[0]).len() == 1
    };
    let saved = copies.filter(is_saved).map(|copy| editor.graph[copy].origin);
    let origins: Vec<_> = [origin].into_iter().chain(saved).collect();
    editor.ledger.fuse(RewriteKind::Attention, &origins, None);
    for (index, input) in inputs.iter_mut().enumerate() {
        *input = match index {
            1 | 2 => shared[index - 1].once(editor, id, axis),
            _ => editor.add_views(id, *input, &[split(editor.graph.ty(*input), axis, heads)]),
        };
    }
    let result = editor.graph.ty(outputs[0]).clone();
    let ty = split(&result, axis, heads).infer(&result).ok()?;
    let op = Op::Attention(op);
    editor.replace(id, Fused { op, inputs, ty, origin }, &[View::Reshape(result.shape)]);
    Some(())
}
