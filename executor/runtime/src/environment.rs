//! What a run uses from outside its plan: threads, limits, strings and the place for its prints.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use indexmap::IndexSet;
use opscope_ir::{DType, Tensor, TensorData, TensorType};
use opscope_kernels::Pool;

use crate::allowance::{Allocation, Allowance};
use crate::cost::Meter;
use crate::{Error, Result, ensure};

/// The prints that are kept until someone takes them; a timed loop would otherwise fill memory.
const MOST_PRINTS: usize = 100_000;

pub struct Environment {
    pub(crate) pool: Pool,
    pub(crate) allowance: Arc<Allowance>,
    pub(crate) meter: Meter,
    stop: Arc<AtomicBool>,
    /// In planned memory a string is its index here, so that every op that moves numbers moves
    /// strings too. The empty string is 0.
    strings: Mutex<IndexSet<Bytes>>,
    prints: Mutex<Vec<String>>,
    /// Is called now and then while weights are packed, to let go of the memory of their files.
    pub release_sources: fn(),
}

pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Environment {
    /// A run ends with [`Error::Interrupted`] soon after `stop` is set.
    pub fn new(threads: usize, max_memory: usize, stop: Arc<AtomicBool>) -> Environment {
        let strings = Mutex::new([Bytes::new()].into());
        Environment {
            pool: Pool::new(threads),
            allowance: Allowance::new(max_memory),
            meter: Meter::default(),
            stop,
            strings,
            prints: Mutex::default(),
            release_sources: || (),
        }
    }

    /// One thread, and nothing that stops it.
    pub fn serial(max_memory: usize) -> Environment {
        Environment::new(1, max_memory, Arc::default())
    }

    /// The threads of the run, for a routine that shares out its work.
    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    /// Records what the model prints.
    pub fn print(&self, text: String) {
        let mut prints = locked(&self.prints);
        match prints.len() {
            ..MOST_PRINTS => prints.push(text),
            MOST_PRINTS => prints.push(format!("(all after {MOST_PRINTS} prints is left out)")),
            _ => {}
        }
    }

    pub fn take_prints(&self) -> Vec<String> {
        std::mem::take(&mut locked(&self.prints))
    }

    /// A routine that may take long calls this now and then.
    #[inline]
    pub fn check_stop(&self) -> Result<()> {
        if self.stop.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Refuses `bytes` that would pass the limit, beside all that this environment holds already. To be
    /// called before allocating a size that the model decides.
    pub fn check_memory(&self, bytes: usize) -> Result<()> {
        self.allowance.check(bytes)
    }

    pub(crate) fn allocate(&self, bytes: usize) -> Result<Allocation> {
        self.allowance.allocate(bytes)
    }

    /// A tensor in memory that a run can use without copying it. `fill` gets it zeroed.
    pub fn new_tensor<E: From<Error>>(
        &self,
        ty: TensorType,
        fill: impl FnOnce(&mut [u8]) -> std::result::Result<(), E>,
    ) -> std::result::Result<Tensor, E> {
        let mut buffer = self.allocate(ty.byte_size())?;
        fill(&mut buffer)?;
        Ok(Tensor::new(ty, TensorData::Dense(buffer.shared())).map_err(Error::from)?)
    }

    /// The elements that a tensor holds (one, for a splat), aligned, with strings as handles.
    pub(crate) fn stored_bytes(&self, tensor: &Tensor) -> Result<Bytes> {
        match tensor.data() {
            TensorData::Dense(bytes) | TensorData::Splat(bytes) => {
                if bytes.as_ptr().addr().is_multiple_of(tensor.dtype().real().size()) {
                    return Ok(bytes.clone());
                }
                self.copy_of(bytes)
            }
            TensorData::Strings(all) => {
                let mut strings = locked(&self.strings);
                let handle = |string: &Bytes| strings.insert_full(string.clone()).0 as u64;
                self.copy_of(bytemuck::cast_slice(&all.iter().map(handle).collect::<Vec<_>>()))
            }
            TensorData::Elided => {
                Err(Error::invalid("the file leaves out the values of a constant"))
            }
        }
    }

    /// Every element of a tensor, as [`Environment::stored_bytes`] gives them.
    pub(crate) fn dense_bytes(&self, tensor: &Tensor) -> Result<Bytes> {
        let stored = self.stored_bytes(tensor)?;
        if stored.len() == tensor.ty().byte_size() {
            return Ok(stored);
        }
        let mut buffer = self.allocate(tensor.ty().byte_size())?;
        if stored.iter().any(|&byte| byte != 0) {
            buffer.chunks_mut(stored.len()).for_each(|element| element.copy_from_slice(&stored));
        }
        Ok(buffer.shared())
    }

    pub(crate) fn copy_of(&self, bytes: &[u8]) -> Result<Bytes> {
        let mut buffer = self.allocate(bytes.len())?;
        buffer.copy_from_slice(bytes);
        Ok(buffer.shared())
    }

    /// The reverse of [`Environment::dense_bytes`].
    pub(crate) fn tensor(&self, ty: &TensorType, bytes: Bytes) -> Result<Tensor> {
        if ty.dtype != DType::String {
            return Ok(Tensor::new(ty.clone(), TensorData::Dense(bytes))?);
        }
        let strings = locked(&self.strings);
        let handles = bytes.chunks_exact(8).map(bytemuck::pod_read_unaligned::<u64>);
        let all: Vec<_> = handles.filter_map(|h| strings.get_index(h as usize).cloned()).collect();
        ensure!(all.len() == ty.count(), "a string tensor holds something other than strings");
        Ok(Tensor::from_strings(ty.shape.clone(), all)?)
    }
}
