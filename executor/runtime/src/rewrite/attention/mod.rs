//! Joins a softmax to the product that it weighs and the product that it feeds, so that the scores are
//! never stored.
//!
//! By now the scale, the mask and the softmax are one map. Exporters order and merge the axes in many
//! ways, and put either operand of a product first, so each axis of the map is traced to its part in
//! both products, and the three operands are laid out anew as views.

mod keys;

use std::cmp::Reverse;

use opscope_ir::{DType, TensorType, element_count};

use super::access::Access;
use super::compose::Composer;
use super::editor::{Editor, Fused};
use super::epilogue::column_axes;
use super::{RewriteKind, naming};
use crate::ops::{Attention, Contraction, Epilogue, Map, Op, View};
use crate::{NodeId, Program, ValueId};

pub(super) fn fuse_attention(editor: &mut Editor) {
    for softmax in editor.order() {
        let joins = |[first, second]: [NodeId; 2]| {
            let output = editor.graph[first].outputs[0];
            editor.graph[first].outputs.len() == 1
                && editor.sole_user(output) == Some(second)
                && editor.may_join(first, second)
        };
        let site = Site::all_around(editor, softmax)
            .find(|site| joins([site.first, softmax]) && joins([softmax, site.second]));
        if let Some(site) = site {
            site.apply(editor);
        }
    }
    editor.commit();
    keys::read_keys_in_place(editor);
}

/// Axes of the softmax, then the depth and the columns as two more; from the outside in.
type Axes = Vec<usize>;

/// An attention, whether or not something keeps its parts apart.
pub(super) struct Site {
    pub first: NodeId,
    pub softmax: NodeId,
    pub second: NodeId,
    /// The softmax's input from the first product, and the second product's from the softmax.
    pub scores: ValueId,
    pub weights: ValueId,
    sizes: Vec<usize>,
    batch: Axes,
    rows: Axes,
    /// The queries, the keys and the values, each with the axes that it has.
    operands: [(ValueId, Axes); 3],
    result: Axes,
}

/// The sizes of a plain product's batch, rows, depth and columns.
fn product_sizes(editor: &Editor, id: NodeId) -> Option<[usize; 4]> {
    let node = &editor.graph[id];
    let Op::Contraction(Contraction { batch_axes, depth_axes, epilogue, .. }) = &node.op else {
        return None;
    };
    column_axes(editor.graph, id).filter(|_| *epilogue == Epilogue::default())?;
    let (batch, rest) = editor.graph.ty(node.inputs[1]).shape.split_at(*batch_axes);
    let (depth, columns) = rest.split_at(*depth_axes);
    let [batch, depth, columns] = [batch, depth, columns].map(element_count);
    Some([batch, editor.graph.ty(node.inputs[0]).count() / batch / depth, depth, columns])
}

/// The axes of a one-to-one access that make up each axis of a row-major tensor of these sizes.
fn partition(access: &Access, sizes: [usize; 3]) -> Option<[Axes; 3]> {
    let mut axes: Axes = (0..access.ty.rank()).filter(|&axis| access.strides[axis] > 0).collect();
    axes.sort_by_key(|&axis| Reverse(access.strides[axis]));
    let (mut axes, mut parts) = (axes.into_iter(), <[Axes; 3]>::default());
    for (part, size) in parts.iter_mut().zip(sizes) {
        let mut taken = 1;
        while taken < size {
            part.push(axes.next()?);
            taken *= access.ty.shape[*part.last()?];
        }
        (taken == size).then_some(())?;
    }
    Some(parts)
}

/// The program of a softmax along the last axis.
fn softmax_program<'a>(editor: &'a Editor, id: NodeId) -> Option<&'a Program> {
    let Op::Map(Map { program }) = &editor.graph[id].op else { return None };
    let shape = &editor.graph.ty(editor.graph[id].inputs[0]).shape;
    let row = element_count(&shape[shape.len() - program.row_axes..]);
    let is_softmax =
        program.row_axes > 0 && naming::row_kind(program) == Some(RewriteKind::Softmax);
    (is_softmax && shape.last() == Some(&row)).then_some(program)
}

impl Site {
    pub fn all_around<'a>(editor: &'a Editor, softmax: NodeId) -> impl Iterator<Item = Site> + 'a {
        /// The most users of a softmax that are examined.
        const MOST_USERS: usize = 8;
        let node = softmax_program(editor, softmax).map(|_| &editor.graph[softmax]);
        node.into_iter().flat_map(move |node| {
            let users =
                node.outputs.iter().flat_map(|&output| editor.users(output)).take(MOST_USERS);
            users.flat_map(move |&second| {
                node.inputs
                    .iter()
                    .filter_map(move |&scores| Site::of(editor, scores, softmax, second))
            })
        })
    }

    fn of(editor: &Editor, scores: ValueId, softmax: NodeId, second: NodeId) -> Option<Site> {
        let (graph, first) = (&editor.graph, editor.maker(scores));
        let ([batch, rows, depth, keys], [other_batch, left, inner, right]) =
            (product_sizes(editor, first)?, product_sizes(editor, second)?);
        let shape = &graph.ty(scores).shape;
        let [row_axis, depth_axis, column_axis] = [shape.len() - 1, shape.len(), shape.len() + 1];

        let access = editor.rearrangement(scores).map(|_| editor.access(scores))?;
        let is_same =
            |&input: &ValueId| editor.maker(input) != first || editor.access(input) == access;
        graph[softmax].inputs.iter().all(is_same).then_some(())?;
        let [first_batch, of_left, of_right] = partition(&access, [batch, rows, keys])?;
        let mut pair = [
            (graph[first].inputs[0], [&first_batch[..], &of_left, &[depth_axis]].concat()),
            (graph[first].inputs[1], [&first_batch[..], &[depth_axis], &of_right].concat()),
        ];
        pair.rotate_left([of_right, of_left].iter().position(|axes| *axes == [row_axis])?);
        let [queries, keys] = pair;

        let is_weights = |side: usize| editor.maker(graph[second].inputs[side]) == softmax;
        let side = (0..2).find(|&side| is_weights(side) && !is_weights(1 - side))?;
        let (weights, values) = (graph[second].inputs[side], graph[second].inputs[1 - side]);
        let access = Access::whole(weights, graph.ty(weights));
        let access = access.then(&editor.rearrangement(weights)?.backward())?;
        let sizes = [[other_batch, left, inner], [other_batch, inner, right]][side];
        let [second_batch, mut free, mut summed] = partition(&access, sizes)?;
        let (mut of_values, mut of_result) = (vec![row_axis, column_axis], Axes::new());
        if side == 1 {
            std::mem::swap(&mut free, &mut summed);
            of_values.reverse();
        }
        (summed == [row_axis]).then_some(())?;
        of_result.extend(free);
        of_result.insert(if side == 0 { of_result.len() } else { 0 }, column_axis);

        let (batch, rows) = (0..row_axis)
            .filter(|&axis| shape[axis] > 1)
            .partition(|axis| first_batch.contains(axis) || second_batch.contains(axis));
        Some(Site {
            first,
            softmax,
            second,
            scores,
            weights,
            sizes: [shape, &[depth, [right, left][side]][..]].concat(),
            batch,
            rows,
            operands: [queries, keys, (values, [&second_batch[..], &of_values].concat())],
            result: [second_batch, of_result].concat(),
        })
    }

    fn row(&self) -> usize {
        self.sizes.len() - 3
    }

    fn depth(&self) -> usize {
        self.sizes.len() - 2
    }

    fn columns(&self) -> usize {
        self.sizes.len() - 1
    }

    fn shape(&self, axes: &[usize]) -> Vec<usize> {
        axes.iter().map(|&axis| self.sizes[axis]).collect()
    }

    /// The views from a tensor with these axes, merged or not, to one with the wanted axes.
    fn views(&self, given: &[usize], wanted: &[usize]) -> Vec<View> {
        let axes = given.iter().filter_map(|axis| wanted.iter().position(|other| other == axis));
        let spread = View::Broadcast { shape: self.shape(wanted), axes: axes.collect() };
        vec![View::Reshape(self.shape(given)), spread]
    }

    fn apply(self, editor: &mut Editor) {
        let softmax = editor.graph[self.softmax].clone();
        let Op::Map(Map { program }) = &softmax.op else { return };
        let in_batch = |axes: &[usize]| [&self.batch, axes].concat();
        let in_rows = |last: usize| [&self.batch[..], &self.rows, &[last]].concat();
        let wanted = [
            in_rows(self.depth()),
            in_batch(&[self.depth(), self.row()]),
            in_batch(&[self.row(), self.columns()]),
        ];
        let mut inputs = Vec::new();
        for ((value, given), wanted) in self.operands.iter().zip(wanted) {
            inputs.push(editor.add_views(self.second, *value, &self.views(given, &wanted)));
        }

        let (mut composer, product) = (Composer::new(self.second), editor.owner(self.scores));
        let register = composer.input(product, DType::F32);
        composer.computed.insert(product, register);
        let own: Axes = (0..=self.row()).filter(|&axis| self.sizes[axis] > 1).collect();
        let views = self.views(&own, &in_rows(self.row()));
        composer.program.outputs = composer.inline(editor, program, &softmax.inputs, &views);
        inputs.extend(&composer.inputs[1..]);
        let scores = Program { row_axes: 1, ..composer.program };

        let nodes = [self.first, self.softmax, self.second];
        let origins = nodes.map(|id| editor.graph[id].origin);
        editor.ledger.fuse(RewriteKind::Attention, &origins, None);
        editor.taken.extend(nodes);
        let computed = in_rows(self.columns());
        let mut views = self.views(&computed, &self.result);
        views.push(View::Reshape(
            editor.graph.ty(editor.graph[self.second].outputs[0]).shape.clone(),
        ));
        let op = Op::Attention(Attention { batch_axes: self.batch.len(), scores });
        let ty = TensorType::new(DType::F32, self.shape(&computed));
        editor.replace(self.second, Fused { op, inputs, ty, origin: origins[0] }, &views);
    }
}
