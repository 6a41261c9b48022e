//! Bounds on a lowering, so that a small file cannot ask for a huge graph.

use std::sync::atomic::Ordering;

use opscope_ir::Module;
use opscope_runtime::{Error, Result, ensure};

use crate::options::Options;

/// Calls and regions inside one another.
pub const DEEPEST: usize = 100;

/// The results of one op.
pub(crate) const MOST_RESULTS: usize = 1 << 16;

/// About what a lowering holds for an op or a node.
const BYTES_EACH: usize = 400;

/// Limits the ops that a model has once its calls are inlined and its ops expanded.
pub struct Limit<'a> {
    options: &'a Options,
    pub most: usize,
}

impl<'a> Limit<'a> {
    pub fn new(module: &Module, options: &'a Options) -> Limit<'a> {
        Limit { options, most: 1_000_000 + 32 * count(module) }
    }

    /// Also fails when the lowering is to stop, or has passed the memory limit.
    pub fn check(&self, ops: usize) -> Result<()> {
        if self.options.stop.load(Ordering::Relaxed) {
            return Err(Error::Interrupted);
        }
        if let Some(limit) = self.options.max_memory.filter(|&limit| ops * BYTES_EACH > limit) {
            return Err(Error::OutOfMemory { needed: ops * BYTES_EACH, limit });
        }
        ensure!(
            ops < self.most,
            "with calls inlined and ops expanded, the limit of {} ops is passed",
            self.most
        );
        Ok(())
    }
}

fn count(module: &Module) -> usize {
    module.walk().map(|id| 1 + module[id].embedded_modules().map(count).sum::<usize>()).sum()
}
