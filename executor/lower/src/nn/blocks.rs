//! Moving blocks of space into the batch or the channels, and back.

use opscope_ir::element_count;
use opscope_runtime::ops::{Padding, SliceAxis};
use opscope_runtime::{Builder, Result, ValueId, ensure};

use super::arrange::padding;
use super::dimensions;
use super::window::Layout;

fn require_blocks(b: &Builder, x: ValueId, block: &[usize]) -> Result<()> {
    ensure!(
        !block.contains(&0) && block.len() < b.rank(x),
        "{} has no blocks of {block:?}",
        b.ty(x)
    );
    Ok(())
}

/// Takes `[batch, (blocks, block).., rest]` to `[block.., batch, blocks.., rest]`.
fn block_first(axes: usize) -> Vec<usize> {
    let (inner, outer) = ((1..=axes).map(|axis| 2 * axis), (0..axes).map(|axis| 2 * axis + 1));
    inner.chain([0]).chain(outer).chain([2 * axes + 1]).collect()
}

pub(crate) fn space_to_batch(
    b: &mut Builder,
    x: ValueId,
    block: &[usize],
    edges: Vec<[usize; 2]>,
) -> Result<ValueId> {
    require_blocks(b, x, block)?;
    let mut paddings = vec![Padding::default(); b.rank(x)];
    paddings[1..].iter_mut().zip(edges).for_each(|(axis, edges)| *axis = padding(edges));
    let zero = b.like(x, 0);
    let x = b.pad(x, zero, &paddings)?;
    let mut shape = b.shape(x);
    let mut split = vec![shape[0]];
    for (length, &size) in shape[1..].iter_mut().zip(block) {
        ensure!(length.is_multiple_of(size), "{length} is not a whole number of blocks of {size}");
        *length /= size;
        split.extend([*length, size]);
    }
    split.push(element_count(&shape[block.len() + 1..]));
    shape[0] = shape[0].saturating_mul(element_count(block));
    rearranged(b, x, &split, &block_first(block.len()), &shape)
}

pub(crate) fn batch_to_space(
    b: &mut Builder,
    x: ValueId,
    block: &[usize],
    crops: Vec<[usize; 2]>,
) -> Result<ValueId> {
    require_blocks(b, x, block)?;
    let mut shape = b.shape(x);
    shape[0] /= element_count(block);
    let (leading, rest) = shape.split_at(block.len() + 1);
    let x = b.reshape(x, &[block, leading, &[element_count(rest)]].concat())?;
    let x = b.unpermute(x, &block_first(block.len()))?;
    shape[1..]
        .iter_mut()
        .zip(block)
        .for_each(|(length, &size)| *length = length.saturating_mul(size));
    let mut kept: Vec<_> = shape.iter().map(|&length| SliceAxis::new(0, length)).collect();
    for (axis, [before, after]) in kept[1..].iter_mut().zip(crops) {
        ensure!(
            before.saturating_add(after) <= axis.size,
            "cannot crop {before} and {after} from {}",
            axis.size
        );
        *axis = SliceAxis::new(before, axis.size - before - after);
    }
    let x = b.reshape(x, &shape)?;
    b.slice(x, &kept)
}

fn rearranged(
    b: &mut Builder,
    x: ValueId,
    split: &[usize],
    order: &[usize],
    shape: &[usize],
) -> Result<ValueId> {
    let x = b.reshape(x, split)?;
    let x = b.permute(x, order)?;
    b.reshape(x, shape)
}

/// Swaps the axis within a block's height with that across the blocks of a row.
const SWAPPED: [usize; 5] = [0, 1, 3, 2, 4];

pub(crate) fn space_to_depth(
    b: &mut Builder,
    x: ValueId,
    size: usize,
    layout: Layout,
) -> Result<ValueId> {
    ensure!(size > 0, "a block's size must be positive");
    let x = layout.enter(b, x)?;
    let [batch, height, width, depth] = dimensions(b, x)?;
    let (rows, columns, run) = (height / size, width / size, size.saturating_mul(depth));
    let x = rearranged(
        b,
        x,
        &[batch, rows, size, columns, run],
        &SWAPPED,
        &[batch, rows, columns, size.saturating_mul(run)],
    )?;
    layout.leave(b, x)
}

pub(crate) fn depth_to_space(
    b: &mut Builder,
    x: ValueId,
    size: usize,
    layout: Layout,
) -> Result<ValueId> {
    ensure!(size > 0, "a block's size must be positive");
    let x = layout.enter(b, x)?;
    let [batch, rows, columns, depth] = dimensions(b, x)?;
    let shape =
        [batch, rows.saturating_mul(size), columns.saturating_mul(size), depth / size / size];
    let x = rearranged(b, x, &[batch, rows, columns, size, depth / size], &SWAPPED, &shape)?;
    layout.leave(b, x)
}
