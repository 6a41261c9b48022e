//! The core ops. Each one's shape rule, cost rule and evaluation stand together in its [`Rule`].

mod arrange;
mod attention;
mod bands;
mod block_product;
mod contraction;
mod convolution;
mod epilogue;
mod fourier;
mod generate;
mod index;
mod map;
mod packed;
mod plain_product;
mod pool;
mod quantized;
mod reduce;
mod resample;
mod routine;
mod rule;
mod scan;
mod sort;
mod tuned_product;
mod view;
mod window;

use std::sync::Arc;

use opscope_ir::Tensor;

pub(crate) use arrange::copy;
pub use arrange::{Concatenate, Pad, Padding, Reverse};
pub use attention::Attention;
pub use bands::{Bands, Ends};
pub use contraction::Contraction;
pub use convolution::{Convolution, Direction};
pub use epilogue::Epilogue;
pub use fourier::Fourier;
pub use generate::{Distribution, Iota, Random};
pub use index::{Gather, Indexing, OutOfRange, Scatter};
pub use map::Map;
pub(crate) use packed::{ConstantId, PackedWeights};
pub use pool::{Pool, PoolGradient, Pooling};
pub use quantized::{QuantizedConvolution, QuantizedPool, QuantizedResult, Requantization};
pub use reduce::Reduce;
pub use resample::{Resample, Taps};
pub use routine::{Datum, Routine, Sampler, routine};
pub use rule::Work;
pub(crate) use rule::{Io, Kernel, Operand, Prepared, Rule, Site};
pub use scan::Scan;
pub use sort::{ArgSort, Order};
pub use view::{SliceAxis, View};
pub use window::WindowAxis;

use crate::{BlockId, InputId, VariableId};

#[derive(Clone, Debug)]
pub enum Op {
    Constant(Tensor),
    Input(InputId),
    /// Gives a variable's present value.
    Read(VariableId),
    Write(VariableId),
    /// The same memory under other strides.
    View(View),
    /// The same elements in row-major memory. Free if they already are.
    Copy,
    /// Runs the condition and then the body for as long as its input, a boolean that the condition
    /// computes, is true.
    Loop([BlockId; 2]),
    /// Runs the block that its `i32` input picks; the last one if that is out of range.
    Case(Vec<BlockId>),
    Routine(Arc<dyn Routine>),

    Map(Map),
    Reduce(Reduce),
    Scan(Scan),
    Contraction(Contraction),
    Attention(Attention),
    Convolution(Convolution),
    Bands(Bands),
    Pool(Pool),
    PoolGradient(PoolGradient),
    QuantizedConvolution(QuantizedConvolution),
    QuantizedPool(QuantizedPool),
    Pad(Pad),
    Concatenate(Concatenate),
    Reverse(Reverse),
    Resample(Resample),
    Fourier(Fourier),
    Gather(Gather),
    Scatter(Scatter),
    ArgSort(ArgSort),
    Iota(Iota),
    Random(Random),
}

impl Op {
    /// The rules of an op that a kernel computes. The planner handles the others itself.
    pub(crate) fn rule(&self) -> Option<&dyn Rule> {
        Some(match self {
            Op::Map(op) => op,
            Op::Reduce(op) => op,
            Op::Scan(op) => op,
            Op::Contraction(op) => op,
            Op::Attention(op) => op,
            Op::Convolution(op) => op,
            Op::Bands(op) => op,
            Op::Pool(op) => op,
            Op::PoolGradient(op) => op,
            Op::QuantizedConvolution(op) => op,
            Op::QuantizedPool(op) => op,
            Op::Pad(op) => op,
            Op::Concatenate(op) => op,
            Op::Reverse(op) => op,
            Op::Resample(op) => op,
            Op::Fourier(op) => op,
            Op::Gather(op) => op,
            Op::Scatter(op) => op,
            Op::ArgSort(op) => op,
            Op::Iota(op) => op,
            Op::Random(op) => op,
            Op::Constant(_) | Op::Input(_) | Op::Read(_) | Op::Write(_) | Op::View(_) => {
                return None;
            }
            Op::Copy | Op::Loop(_) | Op::Case(_) | Op::Routine(_) => return None,
        })
    }

    /// The blocks inside the op.
    pub fn blocks(&self) -> &[BlockId] {
        match self {
            Op::Loop(blocks) => blocks,
            Op::Case(blocks) => blocks,
            _ => &[],
        }
    }

    /// Whether the op must run even if nothing uses its outputs.
    pub fn has_effect(&self) -> bool {
        match self {
            Op::Write(_) | Op::Loop(_) | Op::Case(_) => true,
            Op::Routine(routine) => routine.has_effect(),
            _ => false,
        }
    }

    /// Whether the outputs follow from the inputs alone.
    pub fn is_pure(&self) -> bool {
        !self.has_effect() && !matches!(self, Op::Input(_) | Op::Read(_))
    }
}
