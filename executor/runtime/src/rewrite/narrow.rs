//! Lets a product read its weights as they are stored: as `bf16` or `f16`, or as blocks of integers.
//!
//! Every dialect writes such weights as a conversion to `f32`, for integers with a subtraction and a
//! multiplication after it. This pass is the last to change a product's inputs.

use opscope_ir::{DType, TensorType, element_count};
use opscope_kernels::matrix::Blocks;
use rustc_hash::FxHashMap;

use super::RewriteKind;
use super::access::Access;
use super::editor::Editor;
use super::epilogue::column_axes;
use crate::ops::{Concatenate, Op, SliceAxis, View};
use crate::{Binary, Instruction, NodeId, ValueId};

/// Constant weights, in the shape in which a product takes them.
#[derive(Clone)]
struct Narrow {
    values: ValueId,
    /// For integers: the size of a block, and the scales and zero points.
    blocks: Option<(usize, [ValueId; 2])>,
}

pub(super) fn read_narrow_weights(editor: &mut Editor) {
    // Sites that share weights must share their narrow form, to share the packed one.
    let mut known = FxHashMap::<_, Option<Narrow>>::default();
    for id in editor.order() {
        let depth_axes = match &editor.graph[id].op {
            Op::Contraction(op) => (op.batch_axes == 0).then_some(op.depth_axes),
            _ => None,
        };
        if column_axes(editor.graph, id).is_none() {
            continue;
        }
        let weights = editor.graph[id].inputs[1];
        if !editor.is_constant(weights) {
            skip_widening(editor, id);
            continue;
        }
        let entry = known.entry((editor.access(weights), depth_axes));
        let Some(narrow) = entry.or_insert_with(|| narrowed(editor, id, weights, depth_axes))
        else {
            continue;
        };
        let node = editor.edit(id);
        node.inputs[1] = narrow.values;
        if let (Op::Contraction(op), Some((size, parameters))) = (&mut node.op, narrow.blocks) {
            op.block = Some(size);
            node.inputs.extend(parameters);
        }
    }
}

/// The type that constant weights have before any arithmetic on them.
pub(super) fn stored_dtype(editor: &Editor, weights: ValueId) -> DType {
    const LONGEST: usize = 8;
    let first_operand = |&value: &ValueId| {
        let (_, operands) = editor.instruction(editor.maker(value))?;
        operands.first().copied().filter(|_| editor.is_constant(value))
    };
    let stored = std::iter::successors(Some(weights), first_operand).take(LONGEST).last();
    editor.graph.ty(stored.unwrap_or(weights)).dtype
}

fn is_half(editor: &Editor, value: ValueId) -> bool {
    matches!(editor.graph.ty(value).dtype, DType::BF16 | DType::F16)
}

/// For weights that are not constant, which a contraction's kernel widens in each run.
fn skip_widening(editor: &mut Editor, id: NodeId) -> Option<()> {
    let weights = Seen::from(editor.graph[id].inputs[1]);
    let (cast, source) = weights.converted(editor)?;
    let origins = [cast, id].map(|node| editor.graph[node].origin);
    let fits = matches!(editor.graph[id].op, Op::Contraction(_))
        && is_half(editor, source.value)
        && editor.may_join(cast, id)
        && (origins[0] == origins[1] || editor.sole_user(editor.owner(weights.value)) == Some(id));
    fits.then_some(())?;
    editor.edit(id).inputs[1] = editor.add_views(id, source.value, &source.views);
    editor.ledger.fuse(RewriteKind::Epilogue, &origins, None);
    Some(())
}

/// `depth_axes` is given if the product can take integers.
fn narrowed(
    editor: &mut Editor,
    id: NodeId,
    weights: ValueId,
    depth_axes: Option<usize>,
) -> Option<Narrow> {
    let producer = editor.graph.producer(weights).clone();
    if let Op::Concatenate(Concatenate { axis }) = producer.op
        && Some(axis) == depth_axes
        && axis + 1 == editor.graph.ty(weights).rank()
    {
        let parts = producer.inputs.iter().map(|&part| of_one_part(editor, id, part, depth_axes));
        let parts = parts.collect::<Option<Vec<_>>>()?;
        return joined(editor, id, &parts);
    }
    of_one_part(editor, id, weights, depth_axes)
}

fn of_one_part(
    editor: &mut Editor,
    id: NodeId,
    weights: ValueId,
    depth_axes: Option<usize>,
) -> Option<Narrow> {
    let weights = Seen::from(weights);
    depth_axes.and_then(|axes| integers(editor, id, weights.clone(), axes)).or_else(|| {
        let (_, source) =
            weights.converted(editor).filter(|found| is_half(editor, found.1.value))?;
        Some(Narrow { values: editor.add_views(id, source.value, &source.views), blocks: None })
    })
}

/// The columns of several matrices side by side, if they are stored alike.
fn joined(editor: &mut Editor, id: NodeId, parts: &[Narrow]) -> Option<Narrow> {
    let kind = |part: &Narrow| (editor.graph.ty(part.values).dtype, part.blocks.map(|b| b.0));
    let (_, size) = kind(parts.first()?);
    parts.iter().all(|part| kind(part) == kind(&parts[0])).then_some(())?;
    let mut join = |pick: &dyn Fn(&Narrow) -> Option<ValueId>| {
        let inputs: Vec<_> = parts.iter().filter_map(pick).collect();
        let mut ty = editor.graph.ty(inputs[0]).clone();
        let axis = ty.rank() - 1;
        ty.shape[axis] = inputs.iter().map(|&input| editor.graph.ty(input).shape[axis]).sum();
        let all = editor.add(id, Op::Concatenate(Concatenate { axis }), inputs, ty);
        editor.edit(editor.maker(all)).folded = true;
        all
    };
    let blocks = size.map(|size| (size, [0, 1].map(|at| join(&|part| Some(part.blocks?.1[at])))));
    Some(Narrow { values: join(&|part| Some(part.values)), blocks })
}

/// A value, with the views that give it the shape of the product's operand.
#[derive(Clone)]
struct Seen {
    value: ValueId,
    views: Vec<View>,
}

impl From<ValueId> for Seen {
    fn from(value: ValueId) -> Seen {
        Seen { value, views: Vec::new() }
    }
}

impl Seen {
    /// The only instruction of the map that computes it, and the operands.
    fn operands(&self, editor: &Editor) -> Option<(Instruction, Vec<Seen>)> {
        let (instruction, operands) = editor.instruction(editor.maker(self.value))?;
        let views = [editor.views_to(self.value)?, self.views.clone()].concat();
        let seen = |&value: &ValueId| Seen { value, views: views.clone() };
        Some((instruction, operands.iter().map(seen).collect()))
    }

    /// The conversion that gives it, and what is converted.
    fn converted(&self, editor: &Editor) -> Option<(NodeId, Seen)> {
        let (Instruction::Convert(_), mut operands) = self.operands(editor)? else { return None };
        Some((editor.maker(self.value), operands.pop()?))
    }

    /// If it is the result of `function`, becomes the first operand and gives the second.
    fn undo(&mut self, editor: &Editor, function: Binary) -> Option<Seen> {
        let (Instruction::Binary(found, ..), mut operands) = self.operands(editor)? else {
            return None;
        };
        let (second, first) = operands.pop().zip(operands.pop()).filter(|_| found == function)?;
        *self = first;
        Some(second)
    }

    /// Looks past the rounding with which a dequantization ends, if a product of 16-bit floats follows.
    fn unrounded(&self, editor: &Editor, product: NodeId) -> Option<Seen> {
        let (widening, narrow) = self.converted(editor)?;
        let (rounding, wide) = narrow.converted(editor)?;
        let [product, widening, rounding, scaling] =
            [product, widening, rounding, editor.maker(wide.value)]
                .map(|id| editor.graph[id].origin);
        let is_wide = editor.graph.ty(wide.value).dtype == DType::F32;
        (is_wide && widening == product && rounding == scaling && rounding != product)
            .then_some(wide)
    }

    /// The views to `[blocks, columns]`, if the value is the same throughout each block of `size`.
    fn per_block(
        &self,
        editor: &Editor,
        [depth, columns]: [usize; 2],
        size: usize,
    ) -> Option<Vec<View>> {
        let ty = editor.graph.ty(self.value);
        let matrix = Access::whole(self.value, ty).then(&self.views)?;
        let mut split = matrix.then(&[View::Reshape(vec![depth, columns])])?;
        // The last block may reach past the depth, into values that the product leaves out.
        let (blocks, step) = (depth.div_ceil(size), split.strides[0]);
        split.ty.shape = vec![blocks, size, columns];
        split.strides.insert(0, if blocks > 1 { size * step } else { 0 });
        let mut views = split.covering(&ty.shape).filter(|all| all.is_one_to_one())?.forward();
        editor.access(self.value).then(&views).filter(|access| !access.varies([1]))?;
        let first = [blocks, 1, columns].map(|length| SliceAxis::new(0, length));
        views.extend([View::Slice(first.into()), View::Reshape(vec![blocks, columns])]);
        Some(views)
    }
}

/// Matches `(convert(values) - zeros) * scales`, with or without either step.
fn integers(editor: &mut Editor, id: NodeId, weights: Seen, depth_axes: usize) -> Option<Narrow> {
    let (depth, columns) = editor.graph.ty(weights.value).shape.split_at(depth_axes);
    let sizes @ [depth, columns] = [depth, columns].map(element_count);
    let mut real = weights.unrounded(editor, id).unwrap_or(weights);
    let parameters = [Binary::Multiply, Binary::Subtract].map(|step| real.undo(editor, step));
    let (_, stored) = real.converted(editor)?;
    let dtype = editor.graph.ty(stored.value).dtype;
    (dtype.is_integer() && dtype.bits() <= 8).then_some(())?;

    // A block is an axis of the arithmetic, or the whole depth.
    let axes = parameters.iter().flatten().flat_map(|part| &editor.graph.ty(part.value).shape);
    let candidates = axes.copied().chain([depth]).filter(|&size| Blocks::fits(size, depth));
    let suits = |&size: &usize| {
        parameters.iter().flatten().all(|part| part.per_block(editor, sizes, size).is_some())
    };
    let size = candidates.filter(suits).max()?;
    let ty = TensorType::new(DType::F32, [depth.div_ceil(size), columns]);
    let mut parameter = |at: usize, absent: i64| match &parameters[at] {
        Some(part) => {
            let views = part.per_block(editor, sizes, size)?;
            Some(editor.add_views(id, part.value, &views))
        }
        None => Some(editor.add_splat(id, ty.clone(), absent)),
    };
    let blocks = Some((size, [parameter(0, 1)?, parameter(1, 0)?]));
    Some(Narrow { values: editor.add_views(id, stored.value, &stored.views), blocks })
}
