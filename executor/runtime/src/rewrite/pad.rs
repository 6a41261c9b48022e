//! Makes a pad part of the window that moves over it.

use super::RewriteKind;
use super::editor::Editor;
use crate::ops::{Direction, Op, Padding, Pool, Pooling, QuantizedConvolution, View, WindowAxis};
use crate::{Binary, Instruction, NodeId, Reducer, ValueId};

pub(super) fn fold_pads(editor: &mut Editor) {
    for id in editor.order() {
        fold_pad(editor, id);
    }
}

fn fold_pad(editor: &mut Editor, id: NodeId) -> Option<()> {
    let padded = *editor.graph[id].inputs.first()?;
    let pad = editor.maker(padded);
    let Op::Pad(padding) = &editor.graph[pad].op else { return None };
    let (source, fill) =
        (editor.graph[pad].inputs[0], editor.number(editor.graph[pad].inputs[1])?.to_complex());
    let order = editor.permutation(padded)?;
    let paddings: Vec<_> = order.iter().map(|&axis| padding.axes[axis]).collect();
    let [batch, spatial @ .., channels] = &paddings[..] else { return None };
    let mut op = editor.graph[id].op.clone();
    let (window, needs_an_element) = match &mut op {
        Op::Convolution(op) if op.direction != Direction::InputGradient => {
            (Some(&mut op.window[..]).filter(|_| fill == 0.0.into())?, false)
        }
        Op::QuantizedConvolution(op) => {
            let zero = editor.number(editor.graph[id].inputs[QuantizedConvolution::ZERO])?;
            (Some(&mut op.window[..]).filter(|_| fill == zero.to_complex())?, false)
        }
        Op::Pool(Pool { pooling: Pooling::Reduce(Reducer::Maximum), window }) => (
            Some(&mut window[..])
                .filter(|_| lower_bound(editor, source) >= fill.re && fill.im == 0.0)?,
            true,
        ),
        _ => return None,
    };
    if [batch, channels] != [&Padding::default(); 2]
        || !editor.may_join(pad, id)
        || editor.graph.ty(source).count() == 0
    {
        return None;
    }
    for (axis, padding) in window.iter_mut().zip(spatial) {
        let (before, after) =
            (usize::try_from(padding.before).ok()?, usize::try_from(padding.after).ok()?);
        let input = axis.input.checked_sub(before + after).filter(|_| padding.interior == 0)?;
        *axis =
            WindowAxis { input, before: axis.before + before, after: axis.after + after, ..*axis };
        if needs_an_element && (axis.dilation > 1 || axis.before.max(axis.after) >= axis.size) {
            return None;
        }
    }
    let source = editor.add_views(id, source, &[View::Permute(order)]);
    let node = editor.edit(id);
    (node.op, node.inputs[0]) = (op, source);
    // A pad that serves several windows goes with the first of them.
    if editor.users(editor.owner(padded)).first() == Some(&id) {
        editor.ledger.fuse(
            RewriteKind::FoldedPad,
            &[pad, id].map(|node| editor.graph[node].origin),
            None,
        );
    }
    Some(())
}

/// A number that no element is below.
fn lower_bound(editor: &Editor, value: ValueId) -> f64 {
    let bound = match editor.instruction(editor.maker(value)) {
        Some((Instruction::Binary(Binary::Maximum, ..), operands))
            if editor.access(value).base == editor.owner(value) =>
        {
            operands.iter().find_map(|&operand| editor.number(operand))
        }
        _ => None,
    };
    bound.map_or(f64::NEG_INFINITY, |bound| bound.to_f64())
}
