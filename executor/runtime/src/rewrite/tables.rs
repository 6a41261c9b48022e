//! Turns maps that make one byte of another into a table, and gives that to the kernel before it.

use cranelift_entity::SecondaryMap;
use opscope_ir::TensorType;

use super::RewriteKind;
use super::access::Access;
use super::compose::Composer;
use super::editor::{Editor, Fused};
use crate::NodeId;
use crate::ops::{Map, Op, QuantizedResult};
use crate::tile::{is_byte, is_table};

/// The most maps in one table.
const MOST_MEMBERS: usize = 96;

/// A map whose result depends on nothing but one tensor of bytes.
#[derive(Clone)]
struct Link {
    bytes: Access,
    /// The makers of its operands that are such maps too.
    earlier: Vec<NodeId>,
}

type Links = SecondaryMap<NodeId, Option<Link>>;

pub(super) fn make_tables(editor: &mut Editor) {
    let (order, mut links) = (editor.order(), Links::new());
    for &id in &order {
        links[id] = link(editor, &links, id);
    }
    for id in order.into_iter().rev().filter(|&id| links[id].is_some()) {
        if is_byte(editor.graph.ty(editor.graph[id].outputs[0]).dtype) && !editor.taken.contains(id)
        {
            make_table(editor, &links, id);
        }
    }
}

fn link(editor: &Editor, links: &Links, id: NodeId) -> Option<Link> {
    let (_, operands) = editor.instruction(id).filter(|_| !editor.graph[id].folded)?;
    let (mut source, mut earlier) = (None, Vec::new());
    for operand in operands.into_iter().filter(|&operand| editor.number(operand).is_none()) {
        let maker = editor.maker(operand);
        let is_direct = || editor.access(operand) == editor.access(editor.owner(operand));
        let bytes = match &links[maker] {
            Some(link) if editor.may_join(maker, id) && is_direct() => {
                earlier.push(maker);
                link.bytes.clone()
            }
            _ if is_byte(editor.graph.ty(operand).dtype) => editor.access(operand),
            _ => return None,
        };
        if *source.get_or_insert_with(|| bytes.clone()) != bytes {
            return None;
        }
    }
    Some(Link { bytes: source?, earlier })
}

/// A map that others need too stays for them: in a table it costs nothing.
fn make_table(editor: &mut Editor, links: &Links, root: NodeId) -> Option<()> {
    let (mut members, mut visited) = (vec![root], 0);
    while let Some(&member) = members.get(visited) {
        for earlier in &links[member].as_ref()?.earlier {
            members.extend((!members.contains(earlier)).then_some(earlier));
        }
        visited = Some(visited + 1).filter(|&count| count <= MOST_MEMBERS)?;
    }
    members.sort_by_key(|&member| editor.seat(member).rank);
    let mut composer = Composer::new(root);
    for &member in &members {
        let node = editor.graph[member].clone();
        let Op::Map(Map { program }) = &node.op else { return None };
        composer.program.outputs = composer.inline(editor, program, &node.inputs, &[]);
        composer.computed.insert(node.outputs[0], composer.program.outputs[0]);
    }
    let Composer { program, inputs, .. } = Some(composer).filter(|made| is_table(&made.program))?;
    let mut own = vec![root];
    for &member in members.iter().rev().skip(1) {
        let result = editor.graph[member].outputs[0];
        let is_own = editor.users(result).iter().all(|user| own.contains(user));
        own.extend((is_own && !editor.is_fetched(result)).then_some(member));
    }
    let origins: Vec<_> = own.iter().rev().map(|&member| editor.graph[member].origin).collect();
    editor.ledger.fuse(RewriteKind::ElementwiseChain, &origins, None);
    editor.taken.extend(own);
    let node = editor.edit(root);
    (node.op, node.inputs) = (Op::Map(Map::new(program)), inputs);
    Some(())
}

pub(super) fn fuse_tables(editor: &mut Editor) {
    for id in editor.order() {
        fuse_table(editor, id);
    }
}

fn fuse_table(editor: &mut Editor, head: NodeId) -> Option<()> {
    let Op::QuantizedConvolution(op) = &editor.graph[head].op else { return None };
    let (QuantizedResult::Bytes(_), None) = (op.result, &op.table) else { return None };
    let bytes = editor.graph[head].outputs[0];
    let map = editor.sole_user(bytes).filter(|&map| editor.may_join(head, map))?;
    let (node, follower) = (editor.graph[head].clone(), &editor.graph[map]);
    let Op::Map(Map { program }) = &follower.op else { return None };
    let covering = editor.rearrangement(follower.inputs[0]).filter(|_| is_table(program))?;
    let mut op = op.clone();
    op.table = Some(program.clone());
    let dtype = editor.graph.ty(follower.outputs[0]).dtype;
    let ty = TensorType::new(dtype, editor.graph.ty(bytes).shape.clone());
    editor.ledger.fuse(RewriteKind::Epilogue, &[node.origin, follower.origin], None);
    let op = Op::QuantizedConvolution(op);
    let fused = Fused { op, inputs: node.inputs, ty, origin: node.origin };
    editor.replace(map, fused, &covering.forward());
    Some(())
}
