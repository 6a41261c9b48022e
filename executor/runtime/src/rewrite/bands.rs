//! Joins a depthwise convolution to the convolutions before and after it, or to the sums of its
//! channels, where the images between them would not stay in one thread's cache.

use opscope_ir::DType;
use opscope_kernels::convolution;

use super::RewriteKind;
use super::editor::{Editor, Fused};
use super::excite::Squeeze;
use super::narrow::stored_dtype;
use crate::ops::{Bands, Convolution, Direction, Ends, Op, WindowAxis};
use crate::{NodeId, ValueId};

/// The elements of an image below which it stays in cache anyway.
const LEAST_IMAGE: usize = 16 << 10;
/// The elements of a filter above which it would not stay in cache from band to band.
const MOST_WEIGHTS: usize = 48 << 10;
/// The pixels of an image below which a batch should share the reading of each weight.
const LEAST_PIXELS: usize = 32;

pub(super) fn join_bands(editor: &mut Editor) {
    for id in editor.order() {
        let is_depthwise = |op: &Convolution| {
            op.groups > 1
                && editor.graph.ty(editor.graph[id].inputs[1]).shape[2..] == [1, op.groups]
        };
        if !stage(editor, id).is_some_and(is_depthwise) {
            continue;
        }
        let node = &editor.graph[id];
        let pays = |other: NodeId| pays(editor, other, node.outputs[0]);
        let before = Some(editor.maker(node.inputs[0])).filter(|&before| {
            // Winograd's algorithm gains more on a 3x3 filter of many channels.
            let is_thin = || editor.graph.ty(editor.graph[before].inputs[0]).shape[3] < 16;
            stage(editor, before)
                .is_some_and(|op| op.groups == 1 && (is_pointwise(op) || is_thin()))
                && feeds(editor, before, id)
                && pays(before)
        });
        let after = editor.sole_user(node.outputs[0]).filter(|&after| {
            stage(editor, after).is_some_and(|op| op.groups == 1 && is_pointwise(op))
                && feeds(editor, id, after)
                && pays(after)
        });
        let chain: Vec<_> = [before, Some(id), after].into_iter().flatten().collect();
        let squeeze = Squeeze::of(editor, id)
            .filter(|_| is_large(editor, node.outputs[0]) || before.is_some());
        if chain.len() > 1 || squeeze.is_some() {
            join(editor, &chain, squeeze);
        }
    }
}

/// A node's convolution, if it could be a stage.
pub(super) fn stage<'a>(editor: &'a Editor, id: NodeId) -> Option<&'a Convolution> {
    let node = &editor.graph[id];
    let Op::Convolution(op) = &node.op else { return None };
    let filter = editor.graph.ty(node.inputs[1]);
    let is_fit = op.direction == Direction::Forward
        && op.window.len() == 2
        && filter.dtype == DType::F32
        && filter.count() > 0
        && [node.inputs[0], node.outputs[0]]
            .iter()
            .all(|&image| editor.graph.ty(image).count() > 0)
        && editor.is_constant(node.inputs[1]);
    (is_fit && !node.folded && !editor.taken.contains(id)).then_some(op)
}

pub(super) fn is_pointwise(op: &Convolution) -> bool {
    op.window.iter().all(|axis| *axis == WindowAxis::valid(axis.input, 1, 1, axis.dilation))
}

pub(super) fn is_large(editor: &Editor, image: ValueId) -> bool {
    editor.graph.ty(image).count() >= LEAST_IMAGE
}

/// Whether a stage's weights are read seldom enough in a chain that is cut to suit this image.
pub(super) fn pays(editor: &Editor, stage: NodeId, image: ValueId) -> bool {
    let (shape, filter) = (&editor.graph.ty(image).shape, editor.graph[stage].inputs[1]);
    let (pixels, weights) = (shape[1] * shape[2], editor.graph.ty(filter).count());
    // Each slice passes over the stage's other image, which should be the narrow one. And alone, a
    // convolution can keep narrow weights narrow.
    let may_be_sliced = || {
        convolution::Bands::is_small(pixels)
            && weights / shape[3] <= shape[3] / 2
            && stored_dtype(editor, filter) == DType::F32
    };
    (shape[0] == 1 || pixels >= LEAST_PIXELS) && (weights <= MOST_WEIGHTS || may_be_sliced())
}

/// Whether the first node's result is large, and is needed only as the second's image.
fn feeds(editor: &Editor, first: NodeId, second: NodeId) -> bool {
    let (image, inputs) = (editor.graph[first].outputs[0], &editor.graph[second].inputs);
    stage(editor, first).is_some_and(|op| !op.epilogue.residual)
        && is_large(editor, image)
        && editor.sole_user(image) == Some(second)
        && editor.may_join(first, second)
        && editor.access(inputs[0]) == editor.access(image)
        && inputs[1..].iter().all(|&input| editor.owner(input) != image)
}

fn join(editor: &mut Editor, chain: &[NodeId], squeeze: Option<Squeeze>) {
    let stages = chain.iter().filter_map(|&id| stage(editor, id).cloned()).collect();
    let (first, last) = (&editor.graph[chain[0]], chain[chain.len() - 1]);
    let others = chain.iter().flat_map(|&id| &editor.graph[id].inputs[1..]);
    let inputs = first.inputs[..1].iter().chain(others).copied().collect();
    let ty = editor.graph.ty(editor.graph[last].outputs[0]).clone();
    let op = Op::Bands(Bands { stages, ends: Ends::default() });
    let fused = Fused { op, inputs, ty, origin: first.origin };
    let origins: Vec<_> = chain.iter().map(|&id| editor.graph[id].origin).collect();
    editor.ledger.fuse(RewriteKind::SeparableConvolution, &origins, None);
    editor.taken.extend(chain.iter().copied());
    editor.replace(last, fused, &[]);
    if let Some(squeeze) = squeeze {
        squeeze.apply(editor, last);
    }
}
