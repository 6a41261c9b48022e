//! Where the elements of a stack of matrices lie.

use std::ops::Range;

use smallvec::SmallVec;

/// Several strided axes, counted through as one in row-major order. Strides are in elements.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Walk {
    /// Size and stride, innermost first. None has size one, and no two could be joined.
    axes: SmallVec<[(usize, isize); 3]>,
}

/// Consecutive indices of a walk that lie [`Walk::step`] apart.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    pub offset: isize,
    pub len: usize,
}

impl Walk {
    pub fn new(shape: &[usize], strides: &[usize]) -> Walk {
        Walk::signed(shape.iter().zip(strides).map(|(&size, &stride)| (size, stride as isize)))
    }

    pub fn line(size: usize, stride: usize) -> Walk {
        Walk::new(&[size], &[stride])
    }

    /// From sizes and strides, outermost first.
    pub(crate) fn signed(given: impl IntoIterator<Item = (usize, isize)>) -> Walk {
        let mut axes = SmallVec::<[(usize, isize); 3]>::new();
        for (size, stride) in given.into_iter().filter(|(size, _)| *size != 1) {
            match axes.last_mut() {
                Some(outer) if Some(outer.1) == stride.checked_mul(size as isize) => {
                    *outer = (outer.0.saturating_mul(size), stride);
                }
                _ => axes.push((size, stride)),
            }
        }
        axes.reverse();
        Walk { axes }
    }

    /// Sizes and strides, outermost first.
    pub(crate) fn axes(&self) -> impl Iterator<Item = (usize, isize)> + '_ {
        self.axes.iter().rev().copied()
    }

    pub fn count(&self) -> usize {
        self.axes.iter().fold(1, |count, axis| count.saturating_mul(axis.0))
    }

    /// The stride of the innermost axis.
    pub(crate) fn step(&self) -> isize {
        self.axes.first().map_or(1, |axis| axis.1)
    }

    /// Whether all indices lie one step apart.
    pub(crate) fn is_line(&self) -> bool {
        self.axes.len() <= 1
    }

    pub(crate) fn is_contiguous(&self) -> bool {
        self.is_line() && self.step() == 1
    }

    #[inline]
    pub(crate) fn offset(&self, mut index: usize) -> isize {
        let Some((outermost, inner)) = self.axes.split_last() else { return 0 };
        let mut offset = 0;
        for &(size, stride) in inner {
            offset += (index % size) as isize * stride;
            index /= size;
        }
        offset + index as isize * outermost.1
    }

    #[inline]
    pub(crate) fn runs(&self, mut indices: Range<usize>) -> impl Iterator<Item = Run> + '_ {
        std::iter::from_fn(move || {
            let start = Some(indices.start).filter(|_| !indices.is_empty())?;
            let len = match self.is_line() {
                true => indices.len(),
                false => indices.len().min(self.axes[0].0 - start % self.axes[0].0),
            };
            indices.start += len;
            Some(Run { offset: self.offset(start), len })
        })
    }

    /// The offset of each index. They stay on the stack as long as there are no more than `N`.
    #[inline(always)]
    pub(crate) fn list<const N: usize>(
        &self,
        indices: Range<usize>,
        list: &mut SmallVec<[isize; N]>,
    ) where
        [isize; N]: smallvec::Array<Item = isize>,
    {
        let step = self.step();
        for Run { offset, len } in self.runs(indices) {
            // Unlike `extend`, this is vectorised, which shows in products of little depth.
            list.reserve(len);
            let (start, end) = (list.len(), list.as_mut_ptr().wrapping_add(list.len()));
            // SAFETY: the room has just been reserved, and is filled before it counts.
            unsafe {
                // Baseline vectors add 64-bit numbers far faster than they multiply them.
                (0..len).fold(offset, |offset, index| {
                    end.add(index).write(offset);
                    offset.wrapping_add(step)
                });
                list.set_len(start + len);
            }
        }
    }
}

/// A stack of matrices inside a slice.
#[derive(Clone, Debug, Default)]
pub struct Matrices {
    pub start: usize,
    pub batch: Walk,
    pub rows: Walk,
    pub columns: Walk,
}

impl Matrices {
    pub fn new(batch: Walk, rows: Walk, columns: Walk) -> Matrices {
        Matrices { start: 0, batch, rows, columns }
    }

    /// Row-major matrices, one after the other.
    pub fn dense(batch: usize, rows: usize, columns: usize) -> Matrices {
        let items = Walk::line(batch, rows.saturating_mul(columns));
        Matrices::new(items, Walk::line(rows, columns), Walk::line(columns, 1))
    }

    fn axes(&self) -> impl Iterator<Item = (usize, isize)> + '_ {
        self.batch.axes().chain(self.rows.axes()).chain(self.columns.axes())
    }

    /// The length that the slice must have. Panics if an element would lie before its start.
    pub(crate) fn reach(&self) -> usize {
        if self.axes().any(|(size, _)| size == 0) {
            return 0;
        }
        let (mut first, mut last) = (self.start, self.start);
        for (size, stride) in self.axes() {
            let span = (size - 1).saturating_mul(stride.unsigned_abs());
            match stride < 0 {
                true => first = first.checked_sub(span).expect("a matrix starts inside its slice"),
                false => last = last.saturating_add(span),
            }
        }
        last.saturating_add(1)
    }

    pub(crate) fn is_disjoint(&self) -> bool {
        crate::copy::is_disjoint(1, self.axes().map(|(size, stride)| (size, stride.unsigned_abs())))
    }

    /// The offset of one matrix.
    #[inline]
    pub(crate) fn item(&self, item: usize) -> isize {
        self.start as isize + self.batch.offset(item)
    }
}

/// One of `parts` consecutive ranges that cover `0..total`, and differ in length by at most one.
#[inline]
pub(crate) fn share(total: usize, parts: usize, part: usize) -> Range<usize> {
    if parts == 1 {
        return 0..total;
    }
    let start = |part: usize| total / parts * part + part.min(total % parts);
    start(part)..start(part + 1)
}
