//! The constants of pruned models, which are stored level by level, dense or as CSR.

use opscope_ir::{Tensor, TensorType};

use super::slots;
use crate::Result;
use crate::flatbuffer::Table;

pub enum Level {
    Dense(usize),
    Sparse { segments: Vec<usize>, indices: Vec<usize> },
}

pub struct Layout {
    /// The dimension that each level steps along.
    pub order: Vec<usize>,
    pub blocked: Vec<usize>,
    pub levels: Vec<Level>,
}

impl Layout {
    pub fn read(sparsity: Table) -> Result<Layout> {
        let levels = sparsity.tables(slots::sparsity::LEVELS)?.into_iter().map(level);
        Ok(Layout {
            order: sizes::<u32>(sparsity, slots::sparsity::TRAVERSAL_ORDER)?,
            blocked: sizes::<u32>(sparsity, slots::sparsity::BLOCK_MAP)?,
            levels: levels.collect::<Result<_>>()?,
        })
    }

    /// `None` if the indices do not fit the shape and the values.
    pub fn tensor(&self, ty: TensorType, values: Tensor) -> Option<Tensor> {
        let strides = strides(&ty.shape, &self.order, &self.blocked, &self.levels)?;
        // A level has no more places than the values below it and the indices that skip some.
        let listed = self.levels.iter().map(|level| match level {
            Level::Dense(_) => 0,
            Level::Sparse { segments, indices } => segments.len() + indices.len(),
        });
        let most = values.count().saturating_add(listed.sum()).min(ty.count());
        Tensor::sparse(ty, places(&self.levels, &strides, most)?, values)
    }
}

fn sizes<T: bytemuck::Pod + Into<u64>>(table: Table, slot: usize) -> Result<Vec<usize>> {
    Ok(table.scalars::<T>(slot)?.into_iter().map(|size| size.into() as usize).collect())
}

fn level(level: Table) -> Result<Level> {
    if level.scalar(slots::level::IS_SPARSE, 0u8)? == 0 {
        return Ok(Level::Dense(level.scalar(slots::level::DENSE_SIZE, 0u32)? as usize));
    }
    let vector = |slot| match (level.scalar(slot - 1, 0u8)?, level.table(slot)?) {
        (1, Some(vector)) => sizes::<u32>(vector, 0),
        (2, Some(vector)) => sizes::<u16>(vector, 0),
        (3, Some(vector)) => sizes::<u8>(vector, 0),
        _ => Ok(Vec::new()),
    };
    let (segments, indices) = (vector(slots::level::SEGMENTS)?, vector(slots::level::INDICES)?);
    Ok(Level::Sparse { segments, indices })
}

/// How far a step at each level moves in the dense tensor. Dimensions past the rank lie inside a
/// block, and `blocked` says which dimension each divides.
fn strides(
    shape: &[usize],
    order: &[usize],
    blocked: &[usize],
    levels: &[Level],
) -> Option<Vec<usize>> {
    const MOST_LEVELS: usize = 32;
    if order.len() != levels.len() || levels.len() > MOST_LEVELS {
        return None;
    }
    let mut strides = vec![1usize; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis].checked_mul(shape[axis])?;
    }
    for &axis in blocked {
        let inner = order.iter().position(|&dimension| dimension == strides.len())?;
        let Level::Dense(block_size) = levels[inner] else { return None };
        let stride = *strides.get(axis)?;
        strides[axis] = stride.checked_mul(block_size)?;
        strides.push(stride);
    }
    order.iter().map(|&dimension| strides.get(dimension).copied()).collect()
}

/// The dense index of each stored value, of which there are at most `count`.
fn places(levels: &[Level], strides: &[usize], count: usize) -> Option<Vec<usize>> {
    let mut places = vec![0usize];
    for (level, &stride) in levels.iter().zip(strides) {
        let mut next = Vec::new();
        for (parent, &base) in places.iter().enumerate() {
            let mut add = |index: usize| {
                next.push(base.checked_add(index.checked_mul(stride)?)?);
                (next.len() <= count).then_some(())
            };
            match level {
                Level::Dense(size) => (0..*size).try_for_each(add)?,
                Level::Sparse { segments, indices } => {
                    let segment = *segments.get(parent)?..*segments.get(parent + 1)?;
                    indices.get(segment)?.iter().try_for_each(|&index| add(index))?;
                }
            }
        }
        places = next;
    }
    Some(places)
}
