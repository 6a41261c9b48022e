//! Joins ops that read the same input, so that it is read once.

use indexmap::IndexMap;
use opscope_ir::{DType, TensorType};
use rustc_hash::FxHashMap;

use super::RewriteKind;
use super::compose::Composer;
use super::editor::{Editor, Seat};
use super::epilogue::column_axes;
use super::narrow::stored_dtype;
use crate::ops::{Concatenate, Contraction, Epilogue, Op, Reduce, SliceAxis, View};
use crate::{Instruction, Node, NodeId, ValueId};

/// The most operands of a joined reduction, and the most products in a joined contraction.
const MOST_JOINED: usize = 16;

/// The groups of contractions that differ only in their weights, scales and biases.
pub(super) fn sibling_groups(editor: &Editor) -> Vec<Vec<NodeId>> {
    let mut groups = IndexMap::<_, Vec<NodeId>>::new();
    for id in editor.order().into_iter().filter(|&id| column_axes(editor.graph, id).is_some()) {
        let Node { op: Op::Contraction(op), inputs, .. } = &editor.graph[id] else { continue };
        let Epilogue { residual: false, tail: None, clamp, .. } = op.epilogue else { continue };
        if op.batch_axes == 0 && editor.may_join(id, id) {
            let clamp = clamp.map(|(low, high)| [low, high].map(f32::to_bits));
            let left = (editor.access(inputs[0]), op.depth_axes, op.may_quantize_left);
            let key = (editor.seat(id).block, left, stored_dtype(editor, inputs[1]), clamp);
            groups.entry(key).or_default().push(id);
        }
    }
    groups.into_values().filter(|group| group.len() > 1).collect()
}

pub(super) fn join_contractions(editor: &mut Editor) {
    for mut group in sibling_groups(editor) {
        // Joining weights in each run would cost more than it saves.
        group.retain(|&id| {
            editor.graph[id].inputs[1..].iter().all(|&input| editor.is_constant(input))
        });
        group
            .chunks(MOST_JOINED)
            .filter(|group| group.len() > 1)
            .for_each(|group| join_group(editor, group));
    }
}

fn join_group(editor: &mut Editor, group: &[NodeId]) {
    let (first, nodes) =
        (group[0], group.iter().map(|&id| editor.graph[id].clone()).collect::<Vec<_>>());
    let Op::Contraction(mut joined) = nodes[0].op.clone() else { return };
    let left = editor.graph.ty(nodes[0].inputs[0]).shape.clone();
    let (rows, depth) = left.split_at(left.len() - joined.depth_axes);
    let (mut widths, mut parts) = (Vec::new(), <[Vec<ValueId>; 3]>::default());
    for node in &nodes {
        let Op::Contraction(Contraction { epilogue, .. }) = &node.op else { return };
        let width: usize = editor.graph.ty(node.inputs[1]).shape[depth.len()..].iter().product();
        parts[0].push(editor.add_views(
            first,
            node.inputs[1],
            &[View::Reshape([depth, &[width]].concat())],
        ));
        let mut given = node.inputs[2..].iter().copied();
        for (part, is_given, neutral) in [(1, epilogue.scale, 1), (2, epilogue.bias, 0)] {
            let vector = is_given.then(|| given.next()).flatten();
            parts[part].push(vector.unwrap_or_else(|| {
                editor.add_splat(first, TensorType::new(DType::F32, [width]), neutral)
            }));
        }
        joined.epilogue.scale |= epilogue.scale;
        joined.epilogue.bias |= epilogue.bias;
        widths.push(width);
    }
    let widened =
        |leading: &[usize]| TensorType::new(DType::F32, [leading, &[widths.iter().sum()]].concat());
    let mut inputs = vec![nodes[0].inputs[0]];
    let wanted = [(true, depth), (joined.epilogue.scale, &[]), (joined.epilogue.bias, &[])];
    for (parts, (_, leading)) in
        parts.into_iter().zip(wanted).filter(|(_, (is_wanted, _))| *is_wanted)
    {
        inputs.push(editor.add(
            first,
            Op::Concatenate(Concatenate { axis: leading.len() }),
            parts,
            widened(leading),
        ));
    }
    let product = editor.add(first, Op::Contraction(joined), inputs, widened(rows));
    let mut start = 0;
    for ((&id, node), &width) in group.iter().zip(&nodes).zip(&widths) {
        let part =
            rows.iter().map(|&size| SliceAxis::new(0, size)).chain([SliceAxis::new(start, width)]);
        let own = View::Reshape(editor.graph.ty(node.outputs[0]).shape.clone());
        editor.redirect(id, product, &[View::Slice(part.collect()), own]);
        start += width;
    }
    editor.ledger.record(RewriteKind::SiblingContractions, nodes.iter().map(|node| node.origin));
}

/// Joins reductions of one kind over the same tensor, such as the two sums of a batch norm's gradient.
pub(super) fn join_reductions(editor: &mut Editor) {
    let mut last_reader = FxHashMap::<ValueId, NodeId>::default();
    for id in editor.order() {
        let node = &editor.graph[id];
        if !matches!(node.op, Op::Reduce(_)) || node.folded {
            continue;
        }
        let full = node.inputs.iter().filter(|&&input| !editor.access(input).repeats());
        let touched: Vec<_> = full.chain(&node.outputs).map(|&value| editor.owner(value)).collect();
        let earlier: Vec<_> =
            touched.iter().filter_map(|owner| last_reader.get(owner).copied()).collect();
        let reader = earlier
            .into_iter()
            .find(|&earlier| join_reduction(editor, earlier, id).is_some())
            .unwrap_or(id);
        last_reader.extend(touched.into_iter().map(|owner| (owner, reader)));
    }
}

/// Makes the first reduction give the results of the second too, where both can then run.
fn join_reduction(editor: &mut Editor, first: NodeId, second: NodeId) -> Option<()> {
    let nodes = [first, second].map(|id| editor.graph[id].clone());
    let [Op::Reduce(a), Op::Reduce(b)] = [&nodes[0].op, &nodes[1].op] else { return None };
    let shape = editor.graph.ty(nodes[0].inputs[0]).shape.clone();
    let size: usize = nodes.iter().map(|node| node.inputs.len() + node.outputs.len()).sum();
    if (a.reducer, &a.axes, &shape)
        != (b.reducer, &b.axes, &editor.graph.ty(nodes[1].inputs[0]).shape)
        || size > MOST_JOINED
        || !editor.may_join(first, second)
    {
        return None;
    }
    let (early, late) = (editor.seat(first), editor.seat(second));
    let is_passed_on = |input: ValueId| {
        nodes[0].outputs[..a.unreduced]
            .iter()
            .any(|&output| editor.access(output) == editor.access(input))
    };
    let outside: Vec<_> =
        nodes[1].inputs.iter().copied().filter(|&input| !is_passed_on(input)).collect();
    let can_wait = |&output: &ValueId| {
        let users = editor.users(output);
        users.len() <= MOST_JOINED
            && users.iter().all(|&user| user == second || editor.seat(user).rank > late.rank)
    };
    if outside.iter().all(|&input| editor.seat(editor.maker(input)).rank < early.rank) {
        outside.iter().for_each(|&input| bring_views_forward(editor, input, early));
    } else if nodes[0].outputs.iter().all(can_wait)
        && outside.iter().all(|&input| editor.maker(input) != first)
    {
        editor.reseat(first, late);
    } else {
        return None;
    }
    editor.reseat(second, editor.seat(first));
    let mut composer = Composer::new(first);
    let mut results = Vec::new();
    for (node, reduce) in nodes.iter().zip([a, b]) {
        let registers = composer.inline(editor, &reduce.prologue, &node.inputs, &[]);
        composer
            .computed
            .extend(node.outputs.iter().copied().zip(registers.clone()).take(reduce.unreduced));
        results.extend(
            node.outputs
                .iter()
                .zip(registers)
                .enumerate()
                .map(|(at, pair)| (at >= reduce.unreduced, pair)),
        );
    }
    composer.ensure_input(editor, &shape);
    // What the first gave out only for the second need no longer be stored.
    results.retain(|&(is_reduced, (&output, _))| {
        is_reduced
            || editor.sole_user(output) != Some(second)
            || outside.iter().any(|&input| editor.owner(input) == output)
    });
    let unreduced = results.iter().filter(|(is_reduced, _)| !is_reduced).count();
    results.sort_by_key(|(is_reduced, _)| *is_reduced);
    let Composer { program: mut prologue, inputs, .. } = composer;
    let outputs: Vec<_>;
    (outputs, prologue.outputs) =
        results.into_iter().map(|(_, pair)| pair).unzip::<&ValueId, _, _, _>();
    outputs.iter().for_each(|&output: &ValueId| editor.graph.values[output].producer = first);
    // The gradient of a Relu is a choice, and that of a batch norm needs two sums over the batch.
    let chooses = prologue
        .instructions
        .iter()
        .any(|(instruction, _)| matches!(instruction, Instruction::Select(..)));
    let is_per_channel = a.axes.contains(&0) && a.axes.len() + 1 == shape.len();
    editor.ledger.fuse(RewriteKind::Reduction, &[nodes[0].origin, nodes[1].origin], None);
    if chooses && is_per_channel {
        editor.ledger.rename(nodes[0].origin, RewriteKind::BatchNormGradient);
    }
    let node = editor.edit(first);
    node.op = Op::Reduce(Reduce { prologue, unreduced, ..a.clone() });
    (node.inputs, node.outputs) = (inputs, outputs);
    Some(())
}

fn bring_views_forward(editor: &mut Editor, mut value: ValueId, seat: Seat) {
    loop {
        let view = editor.graph.values[value].producer;
        if !matches!(editor.graph[view].op, Op::View(_)) || editor.seat(view).rank < seat.rank {
            return;
        }
        editor.reseat(view, seat);
        value = editor.graph[view].inputs[0];
    }
}
