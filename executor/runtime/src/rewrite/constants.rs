//! Decides what is computed once, while planning.

use opscope_ir::{DType, Tensor};

use super::RewriteKind;
use super::editor::Editor;
use crate::fold::Folder;
use crate::ops::Op;
use crate::{Environment, Graph, Instruction, NodeId, ValueId};

/// A constant may grow this many times by folding, or to this size, before it is better left to each run.
const GROWTH: usize = 8;
const ALWAYS_SMALL: usize = 16 << 20;

/// The elements of the largest constant that a pass looks into.
const INSPECTED: usize = 1 << 16;

/// Works out small constants, for passes that depend on their values.
pub(super) struct Inspector {
    folder: Folder,
    environment: Environment,
}

impl Inspector {
    pub fn new() -> Inspector {
        Inspector {
            folder: Folder::default(),
            environment: Environment::serial(ALWAYS_SMALL * GROWTH),
        }
    }

    pub fn value(&mut self, editor: &Editor, value: ValueId) -> Option<Tensor> {
        let is_small = editor.is_constant(value) && editor.graph.ty(value).count() <= INSPECTED;
        is_small.then(|| self.folder.evaluate(editor.graph, value, &self.environment).ok())?
    }
}

/// Whether an op cannot fail, so that it may run where the program would not have reached it.
pub(super) fn is_total(op: &Op) -> bool {
    op.is_pure() && !matches!(op, Op::Routine(_) | Op::Gather(_) | Op::Scatter(_))
}

fn can_fold(editor: &Editor, id: NodeId) -> bool {
    let node = &editor.graph[id];
    let bytes = |values: &mut dyn Iterator<Item = ValueId>| {
        values.fold(0usize, |sum, value| sum.saturating_add(editor.graph.ty(value).byte_size()))
    };
    let dense_inputs = node.inputs.iter().filter(|&&input| editor.number(input).is_none());
    let read = bytes(&mut dense_inputs.map(|&input| editor.owner(input)));
    !matches!(node.op, Op::Constant(_) | Op::View(_))
        && (is_total(&node.op) || (node.op.is_pure() && editor.seat(id).block == Graph::MAIN))
        && node.inputs.iter().all(|&input| editor.is_constant(input))
        && !node.outputs.iter().any(|&output| editor.graph.is_object(output))
        && bytes(&mut node.outputs.iter().copied()) <= ALWAYS_SMALL.max(read.saturating_mul(GROWTH))
}

/// Whether a node only converts or rearranges a constant for its own source op, or computes on that
/// op's own attributes. A framework would do neither in each run.
fn is_set_up(editor: &Editor, id: NodeId) -> bool {
    let node = &editor.graph[id];
    let is_own = |other: NodeId| editor.graph[other].origin == node.origin;
    let is_internal = |&output: &ValueId| {
        !editor.is_fetched(output) && editor.users(output).iter().all(|&user| is_own(user))
    };
    let rearranges = matches!(node.op, Op::Copy | Op::Pad(_) | Op::Reverse(_) | Op::Concatenate(_))
        || matches!(editor.instruction(id), Some((Instruction::Convert(_), _)));
    let is_attribute = |&input: &ValueId| {
        let maker = editor.maker(input);
        is_own(maker)
            && !editor.graph.unwritten_reads.contains(maker)
            && editor.graph.ty(editor.owner(input)).count() <= INSPECTED
    };
    editor.graph.origins[node.origin].unpacks_weights
        || node.outputs.iter().all(is_internal)
            && (rearranges || node.inputs.iter().all(is_attribute))
}

pub(super) fn fold_set_up(editor: &mut Editor) {
    for id in editor.order() {
        if can_fold(editor, id) && is_set_up(editor, id) {
            editor.edit(id).folded = true;
        }
    }
}

/// Folds a node if its inputs are constant, and says whether they were.
pub(super) fn fold(editor: &mut Editor, inspector: &mut Inspector, id: NodeId) -> bool {
    if !can_fold(editor, id) {
        return false;
    }
    let node = editor.graph[id].clone();
    let is_hoisted =
        node.inputs.iter().any(|&input| editor.graph.unwritten_reads.contains(editor.maker(input)));
    if !is_set_up(editor, id) {
        // A term that several expressions share stays apart, or they would all be one finding.
        // The survey does not know of the further users that a common subexpression has gained.
        let is_another =
            |&user: &NodeId| editor.graph[user].folded && editor.graph[user].origin != node.origin;
        let terms = node.inputs.iter().filter(|&&input| {
            let users = editor.users(editor.owner(input));
            users.len() <= 1 && !users.iter().any(is_another)
        });
        let terms =
            terms.map(|&input| &editor.graph[editor.maker(input)]).filter(|term| term.folded);
        let origins: Vec<_> = terms.map(|term| term.origin).chain([node.origin]).collect();
        editor.ledger.record(
            if is_hoisted { RewriteKind::HoistedWeights } else { RewriteKind::ConstantFolding },
            origins,
        );
    }
    if is_hoisted {
        editor.graph.unwritten_reads.insert(id);
    }
    editor.edit(id).folded = true;
    // Later passes want to see a single number, such as the bound of a clamp.
    if let [output] = node.outputs[..]
        && editor.graph.ty(output).count() == 1
        && editor.graph.ty(output).dtype != DType::String
        && node.inputs.iter().all(|&input| editor.number(input).is_some())
        && let Some(tensor) = inspector.value(editor, output)
    {
        let node = editor.edit(id);
        (node.op, node.inputs) = (Op::Constant(tensor), Vec::new());
    }
    true
}
