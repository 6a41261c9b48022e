//! The sizes that kernels accept, which leave their own arithmetic no way to overflow.

use std::fmt;

/// More elements than any address space holds, and few enough to be rounded up to panels, multiplied
/// by a tile's points and counted in bytes.
const MOST_ELEMENTS: usize = (isize::MAX as usize) >> 15;

/// Sizes for which no kernel can be planned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InvalidShape {
    TooLarge,
    /// A size is zero that must not be, or sizes and strides contradict each other.
    Inconsistent,
}

impl fmt::Display for InvalidShape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            InvalidShape::TooLarge => "a tensor, with its padding, is larger than any memory",
            InvalidShape::Inconsistent => "the sizes of the operands do not fit together",
        })
    }
}

impl std::error::Error for InvalidShape {}

/// Checks the product of `sizes`. A zero counts as one, so that it hides no overflow of the others.
pub(crate) fn fits(sizes: impl IntoIterator<Item = usize>) -> Result<(), InvalidShape> {
    let count = sizes.into_iter().try_fold(1usize, |count, size| count.checked_mul(size.max(1)));
    count.filter(|&count| count <= MOST_ELEMENTS).map(drop).ok_or(InvalidShape::TooLarge)
}

pub(crate) fn consistent(holds: bool) -> Result<(), InvalidShape> {
    holds.then_some(()).ok_or(InvalidShape::Inconsistent)
}
