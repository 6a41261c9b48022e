//! What a source op is, in terms that hold for every dialect.

use crate::Activation;
use crate::ops::{Direction, Pool, WindowAxis};

/// The kind of a source op, and its parameters. An op that does several things, such as a
/// convolution with a fused activation, has the kind of the first.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum OpKind {
    /// The window has the kernel's size, stride, dilation and padding along each spatial axis. A
    /// transposed convolution has the direction of the input's gradient.
    Convolution {
        direction: Direction,
        window: Vec<WindowAxis>,
        groups: usize,
    },
    /// A batched op takes stacks of matrices, though it may be given a single one.
    MatMul {
        is_batched: bool,
    },
    Einsum,
    Attention,
    /// A cell, or a loop of one over time.
    Recurrent,
    Pool(Pool),
    Resize(Interpolation),
    BatchNorm {
        is_training: bool,
    },
    /// By the statistics of each example: layer, group, instance and RMS normalization.
    LayerNorm,
    LocalResponseNorm,
    Softmax,
    Activation(Activation),
    NonMaxSuppression,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interpolation {
    Nearest,
    Linear,
    Cubic,
    Area,
    /// By a wider kernel, such as Lanczos's.
    Filtered,
}
