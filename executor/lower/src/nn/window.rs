//! The layouts, strides and padding that convolutions, pools and patches share.

use opscope_runtime::ops::WindowAxis;
use opscope_runtime::{Builder, Result, ValueId, ensure};

/// Where the channels are, in a tensor with the batch first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Layout {
    ChannelsLast,
    ChannelsFirst,
}

impl Layout {
    pub fn channel_axis(self, b: &Builder, x: ValueId) -> Result<usize> {
        ensure!(b.rank(x) > 0, "a scalar has no channels");
        Ok(if self == Layout::ChannelsFirst && b.rank(x) > 1 { 1 } else { b.rank(x) - 1 })
    }

    /// A view with the channels last, as the core has them.
    pub fn enter(self, b: &mut Builder, x: ValueId) -> Result<ValueId> {
        let axis = self.channel_axis(b, x)?;
        b.move_axis(x, axis, b.rank(x) - 1)
    }

    /// Undoes [`Layout::enter`].
    pub fn leave(self, b: &mut Builder, x: ValueId) -> Result<ValueId> {
        let axis = self.channel_axis(b, x)?;
        b.move_axis(x, b.rank(x) - 1, axis)
    }

    /// A list with an entry for each axis, reordered to have the channels last.
    pub fn entered<T>(self, mut list: Vec<T>) -> Vec<T> {
        if self == Layout::ChannelsFirst && list.len() > 1 {
            list[1..].rotate_left(1);
        }
        list
    }
}

/// The entries of a list for `[batch, spatial.., channels]` that are for the spatial axes.
pub(crate) fn spatial<T>(list: &[T]) -> &[T] {
    list.get(1..list.len().saturating_sub(1)).unwrap_or_default()
}

#[derive(Clone, Debug)]
pub(crate) enum Edges {
    Valid,
    /// As many positions as the stride leaves of the input. Any odd element goes after.
    Same,
    /// The padding before and after each spatial axis.
    Explicit(Vec<[usize; 2]>),
}

/// How a window moves. The lists have an entry for each spatial axis; no dilations are all 1.
#[derive(Clone, Debug)]
pub(crate) struct Sliding {
    pub strides: Vec<usize>,
    pub dilations: Vec<usize>,
    pub edges: Edges,
}

impl Sliding {
    /// The window of `sizes` over an input of shape `[batch, spatial.., channels]`.
    pub fn window(&self, input: &[usize], sizes: &[usize]) -> Result<Vec<WindowAxis>> {
        let rank = sizes.len();
        ensure!(
            input.len() == rank + 2
                && self.strides.len() == rank
                && [0, rank].contains(&self.dilations.len())
                && !matches!(&self.edges, Edges::Explicit(pairs) if pairs.len() != rank),
            "a window of {sizes:?} with the strides {:?} does not fit the shape {input:?}",
            self.strides
        );
        let along = |axis: usize| {
            let dilation = self.dilations.get(axis).copied().unwrap_or(1);
            let valid =
                WindowAxis::valid(input[axis + 1], sizes[axis], self.strides[axis], dilation);
            ensure!(
                valid.size.min(valid.stride).min(dilation) > 0,
                "a window's size, stride and dilation must be positive"
            );
            Ok(match &self.edges {
                Edges::Valid => valid,
                Edges::Same => valid.padded_same(),
                Edges::Explicit(pairs) => {
                    WindowAxis { before: pairs[axis][0], after: pairs[axis][1], ..valid }
                }
            })
        };
        (0..rank).map(along).collect()
    }
}
