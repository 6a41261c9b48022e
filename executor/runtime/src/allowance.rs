//! The memory limit, and how much of it tensors, arenas and packed weights hold right now.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use opscope_kernels::Buffer;

use crate::{Error, Result};

pub(crate) struct Allowance {
    limit: usize,
    held: AtomicUsize,
}

impl Allowance {
    pub fn new(limit: usize) -> Arc<Allowance> {
        Arc::new(Allowance { limit, held: AtomicUsize::new(0) })
    }

    pub fn check(&self, more: usize) -> Result<()> {
        let needed = self.held.load(Ordering::Relaxed).saturating_add(more);
        if needed > self.limit {
            return Err(Error::OutOfMemory { needed, limit: self.limit });
        }
        Ok(())
    }

    pub fn reserve(self: &Arc<Allowance>, bytes: usize) -> Result<Reservation> {
        let mut reservation = Reservation { allowance: self.clone(), bytes: 0 };
        reservation.grow(bytes)?;
        Ok(reservation)
    }

    /// `bytes` zeros.
    pub fn allocate(self: &Arc<Allowance>, bytes: usize) -> Result<Allocation> {
        let _reservation = self.reserve(bytes)?;
        let refused = |_| Error::invalid(format!("the system has no memory for {bytes} bytes"));
        Ok(Allocation { buffer: Buffer::zeroed(bytes).map_err(refused)?, _reservation })
    }
}

/// Bytes that count towards the limit until this is dropped.
pub(crate) struct Reservation {
    allowance: Arc<Allowance>,
    bytes: usize,
}

impl Reservation {
    pub fn grow(&mut self, bytes: usize) -> Result<()> {
        self.allowance.check(bytes)?;
        self.allowance.held.fetch_add(bytes, Ordering::Relaxed);
        self.bytes = self.bytes.wrapping_add(bytes);
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.allowance.held.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

/// A [`Buffer`] that counts towards the limit.
pub(crate) struct Allocation {
    buffer: Buffer,
    _reservation: Reservation,
}

impl Allocation {
    /// Makes it immutable, and cheap to slice and share.
    pub fn shared(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for Allocation {
    fn as_ref(&self) -> &[u8] {
        &self.buffer
    }
}

impl Deref for Allocation {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.buffer
    }
}

impl DerefMut for Allocation {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.buffer
    }
}
