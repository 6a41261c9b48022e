//! Strides, in elements: how a value's indices map to its memory.

/// The strides of a row-major tensor.
pub(crate) fn row_major(shape: &[usize]) -> Vec<usize> {
    let mut strides = vec![1usize; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis].saturating_mul(shape[axis]);
    }
    strides
}

/// Gapless strides for `shape` whose axes are in the same order in memory as under `model`.
///
/// A broadcast has no order to follow, and gives row-major strides.
pub(crate) fn ordered_like(shape: &[usize], model_shape: &[usize], model: &[usize]) -> Vec<usize> {
    let moving: Vec<_> = (0..shape.len()).filter(|&axis| model_shape[axis] != 1).collect();
    if moving.iter().any(|&axis| model[axis] == 0) {
        return row_major(shape);
    }
    let mut sorted = moving.clone();
    sorted.sort_by_key(|&axis| std::cmp::Reverse(model[axis]));
    let mut order: Vec<_> = (0..shape.len()).collect();
    moving.into_iter().zip(sorted).for_each(|(position, axis)| order[position] = axis);

    let (mut strides, mut stride) = (vec![0; shape.len()], 1usize);
    for axis in order.into_iter().rev() {
        strides[axis] = stride;
        stride = stride.saturating_mul(shape[axis]);
    }
    strides
}

/// Whether two sets of strides reach the same elements. Axes of size one do not matter.
pub(crate) fn agree(shape: &[usize], first: &[usize], second: &[usize]) -> bool {
    shape.contains(&0)
        || (0..shape.len()).all(|axis| shape[axis] == 1 || first[axis] == second[axis])
}

pub(crate) fn is_row_major(shape: &[usize], strides: &[usize]) -> bool {
    let next = |dense: usize, (&size, &stride): (&usize, &usize)| {
        (size == 1 || stride == dense).then(|| dense.saturating_mul(size))
    };
    shape.contains(&0) || shape.iter().zip(strides).rev().try_fold(1, next).is_some()
}

/// The number of elements from the first that a value reaches to the last.
pub(crate) fn extent(shape: &[usize], strides: &[usize]) -> usize {
    if shape.contains(&0) {
        return 0;
    }
    let reach = shape.iter().zip(strides).map(|(size, stride)| (size - 1).saturating_mul(*stride));
    reach.fold(1, usize::saturating_add)
}

/// The one stride with which several axes can be walked as a single axis, if there is one.
pub(crate) fn merged(shape: &[usize], strides: &[usize]) -> Option<usize> {
    reshaped(shape, strides, &[opscope_ir::element_count(shape)]).map(|strides| strides[0])
}

/// Strides that present the same memory in the shape `target`, if any do.
pub(crate) fn reshaped(shape: &[usize], strides: &[usize], target: &[usize]) -> Option<Vec<usize>> {
    let mut result = row_major(target);
    if shape.contains(&0) {
        return Some(result);
    }
    let mut source = shape.iter().zip(strides).filter(|(size, _)| **size != 1).rev();
    // The part of the source that has been taken in, and not yet handed out to a target axis.
    let (mut left, mut stride) = (1usize, 1usize);
    for (axis, &size) in target.iter().enumerate().rev() {
        while !left.is_multiple_of(size) {
            let (&next_size, &next_stride) = source.next()?;
            if left == 1 {
                stride = next_stride;
            } else if next_stride != stride.checked_mul(left)? {
                return None;
            }
            left = left.checked_mul(next_size)?;
        }
        result[axis] = stride;
        (left, stride) = (left / size, stride.saturating_mul(size));
    }
    Some(result)
}

/// Calls `visit` with the offsets of each index of `shape`, in row-major order, under each of the
/// given sets of strides. Stops at the first error.
pub(crate) fn for_each_offset<E>(
    shape: &[usize],
    strides: &[impl AsRef<[usize]>],
    mut visit: impl FnMut(&[usize]) -> Result<(), E>,
) -> Result<(), E> {
    let mut index: smallvec::SmallVec<[usize; 8]> = smallvec::smallvec![0; shape.len()];
    let mut offsets: smallvec::SmallVec<[usize; 8]> = smallvec::smallvec![0; strides.len()];
    for _ in 0..opscope_ir::element_count(shape) {
        visit(&offsets)?;
        for axis in (0..shape.len()).rev() {
            let steps = offsets.iter_mut().zip(strides);
            if index[axis] + 1 < shape[axis] {
                index[axis] += 1;
                steps.for_each(|(offset, strides)| *offset += strides.as_ref()[axis]);
                break;
            }
            steps.for_each(|(offset, strides)| *offset -= index[axis] * strides.as_ref()[axis]);
            index[axis] = 0;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reshape_is_a_view_only_where_memory_allows() {
        assert_eq!(reshaped(&[4, 6], &[6, 1], &[2, 2, 6]), Some(vec![12, 6, 1]));
        assert_eq!(reshaped(&[4, 6], &[1, 4], &[2, 2, 6]), Some(vec![2, 1, 4]));
        assert_eq!(reshaped(&[4, 6], &[1, 4], &[24]), None);
        assert_eq!(reshaped(&[4, 6], &[6, 1], &[6, 4]), Some(vec![4, 1]));
        assert_eq!(reshaped(&[2, 3, 5], &[0, 0, 1], &[6, 5]), Some(vec![0, 1]));
    }
}
