//! Finds nodes that compute what an earlier node has.

use std::mem::{Discriminant, discriminant};

use opscope_ir::Tensor;
use rustc_hash::FxHashMap;

use super::editor::Editor;
use crate::ops::{Op, View};
use crate::{Graph, NodeId, ValueId};

/// The most nodes with one key that a node is compared with.
const CANDIDATES: usize = 16;

/// Larger constants are not worth reading.
const COMPARED_BYTES: usize = 256;

#[derive(PartialEq, Eq, Hash)]
enum Key {
    Constant(Tensor),
    View(View, ValueId),
    Other(Discriminant<Op>, Vec<ValueId>),
}

#[derive(Default)]
pub(super) struct Duplicates(FxHashMap<Key, Vec<NodeId>>);

impl Duplicates {
    /// An earlier node with the same result, which has run whenever this one does. Without one, the
    /// node is remembered.
    pub fn earlier(&mut self, editor: &Editor, id: NodeId) -> Option<NodeId> {
        let node = &editor.graph[id];
        let key = match &node.op {
            Op::Constant(tensor)
                if tensor.ty().byte_size() <= COMPARED_BYTES || tensor.splat_value().is_some() =>
            {
                Key::Constant(Some(tensor).filter(|tensor| !tensor.is_elided())?.clone())
            }
            Op::View(view) => Key::View(view.clone(), node.inputs[0]),
            op if op.rule().is_some() || matches!(op, Op::Copy) => {
                Key::Other(discriminant(op), node.inputs.clone())
            }
            _ => return None,
        };
        let candidates = self.0.entry(key).or_default();
        let matches = |&&other: &&NodeId| {
            let is_everywhere = editor.seat(other).block == Graph::MAIN
                || editor.is_constant(editor.graph[other].outputs[0]);
            (is_everywhere || editor.seat(other).block == editor.seat(id).block)
                && is_same(&editor.graph[other].op, &node.op)
        };
        let earlier = candidates.iter().rev().take(CANDIDATES).find(matches).copied();
        if earlier.is_none() {
            candidates.push(id);
        }
        earlier
    }
}

/// For two ops with the same key.
fn is_same(first: &Op, second: &Op) -> bool {
    macro_rules! compare {
        ($($op:ident)*) => {
            match (first, second) {
                $((Op::$op(first), Op::$op(second)) => first == second,)*
                (Op::Constant(_), Op::Constant(_)) | (Op::View(_), Op::View(_)) | (Op::Copy, Op::Copy) => true,
                _ => false,
            }
        };
    }
    compare!(Map Reduce Scan Contraction Convolution Pool PoolGradient Pad Concatenate Reverse Gather
        Scatter ArgSort Iota Fourier QuantizedConvolution QuantizedPool)
}
