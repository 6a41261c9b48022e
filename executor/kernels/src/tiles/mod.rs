//! Elementwise computations and reductions, a cache-sized tile at a time.
//!
//! A [`Recipe`] says what to compute. [`Tiled`] joins its axes, takes two of them as the rows and
//! columns of a tile, and runs a list of steps on each tile: a chain of cheap functions, one costly
//! function, or a fold. A value that does not change along the rows or the columns is computed, and
//! held, at its own smaller size.

mod chain;
mod compile;
mod fold;
mod function;
mod gates;
mod grid;
mod math;
mod run;
mod step;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use fold::{Combine, Fold};
pub use function::Function;
pub(crate) use math::from_f16;
pub use run::{Block, Region, Tiled};

/// Values, each defined at every index of `shape` and made from earlier ones.
#[derive(Clone)]
pub struct Recipe {
    /// No size is zero.
    pub shape: Vec<usize>,
    pub traversal: Traversal,
    pub values: Vec<Value>,
    pub outputs: Vec<Output>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Traversal {
    /// In whatever order suits the memory.
    Free,
    /// So many last axes make one row, and must have one stride together in every load and output.
    Rows(usize),
    /// [`Operation::Accumulate`] runs over these axes.
    Reducing(Vec<usize>),
}

#[derive(Clone)]
pub struct Value {
    pub operation: Operation,
    pub operands: Vec<usize>,
    /// The bytes of one element: 1, 2, 4, 8 or 16.
    pub size: usize,
}

#[derive(Clone)]
pub enum Operation {
    /// With strides in elements.
    Load(Memory, Vec<usize>),
    /// In the low bytes.
    Constant(u128),
    Apply(Function),
    Plain(Plain),
    /// Gives each element the fold of its whole row, under [`Traversal::Rows`].
    FoldRows(Fold),
    /// The fold over the reduced axes. It may only be combined with constants and with its like.
    Accumulate(Fold),
}

/// Fills the result from operands with as many elements, all dense.
pub type Plain = Arc<dyn Fn(&[&[u8]], &mut [u8]) + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    Input(usize),
    /// What an output holds before it is written, in that output's own layout.
    Output(usize),
}

#[derive(Clone, Debug)]
pub struct Output {
    pub value: usize,
    /// In elements. Zero along the axes that a fold has removed.
    pub strides: Vec<usize>,
}
