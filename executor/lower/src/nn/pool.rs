//! Pooling of any rank, and its gradients.

use opscope_runtime::ops::{Pool, Pooling};
use opscope_runtime::{Builder, Reducer, Result, ValueId, ensure};

use super::window::{Layout, Sliding, spatial};

pub(crate) const MAXIMUM: Pooling = Pooling::Reduce(Reducer::Maximum);

/// The window of a pooling op.
pub(crate) struct PoolWindow {
    pub layout: Layout,
    pub sizes: Vec<usize>,
    pub sliding: Sliding,
    /// Whether it moves along the batch or the channels, which then count as spatial axes.
    pub spans_all_axes: bool,
}

impl PoolWindow {
    pub fn pool(&self, b: &mut Builder, x: ValueId, pooling: Pooling) -> Result<ValueId> {
        let input = self.enter(b, x)?;
        let output = b.pool(self.over(b, input, pooling)?, input)?;
        self.leave(b, output)
    }

    /// From the input and the gradient of the output.
    pub fn gradient(
        &self,
        b: &mut Builder,
        [input, gradient]: [ValueId; 2],
        pooling: Pooling,
    ) -> Result<ValueId> {
        ensure!(
            b.dtype(input) == b.dtype(gradient),
            "{} is no gradient for {}",
            b.ty(gradient),
            b.ty(input)
        );
        let (input, gradient) = (self.enter(b, input)?, self.enter(b, gradient)?);
        let result = b.pool_gradient(self.over(b, input, pooling)?, input, gradient)?;
        self.leave(b, result)
    }

    fn enter(&self, b: &mut Builder, x: ValueId) -> Result<ValueId> {
        let x = self.layout.enter(b, x)?;
        if self.spans_all_axes {
            b.reshape(x, &[&[1], &b.shape(x)[..], &[1]].concat())
        } else {
            Ok(x)
        }
    }

    fn leave(&self, b: &mut Builder, x: ValueId) -> Result<ValueId> {
        let x = if self.spans_all_axes { b.reshape(x, spatial(&b.shape(x)))? } else { x };
        self.layout.leave(b, x)
    }

    fn over(&self, b: &Builder, input: ValueId, pooling: Pooling) -> Result<Pool> {
        Ok(Pool { pooling, window: self.sliding.window(&b.shape(input), &self.sizes)? })
    }
}
