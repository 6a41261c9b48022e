//! Weights in the order that a kernel reads them, shared by all the sites of a plan that use them.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::Result;
use crate::allowance::{Allocation, Allowance, Reservation};

/// Where a constant's first element is, while its plan is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ConstantId {
    Address(usize),
    Buffer(u32, usize),
}

/// The constants that were packed, and a text that tells their layouts apart.
type Key = ([Option<ConstantId>; 3], String);

/// An unrolled recurrence uses one matrix at every step: a copy for each would not stay in cache.
pub(crate) struct PackedWeights {
    allowance: Arc<Allowance>,
    shared: RefCell<FxHashMap<Key, Arc<Allocation>>>,
    /// For weights that kernels keep in memory of their own.
    reserved: RefCell<Reservation>,
    bytes: Cell<usize>,
}

impl PackedWeights {
    pub fn new(allowance: &Arc<Allowance>) -> Result<PackedWeights> {
        Ok(PackedWeights {
            allowance: allowance.clone(),
            shared: RefCell::default(),
            reserved: RefCell::new(allowance.reserve(0)?),
            bytes: Cell::new(0),
        })
    }

    /// The `len` elements that `pack` writes.
    pub(super) fn get(
        &self,
        key: Key,
        len: usize,
        pack: impl FnOnce(&mut [f32]),
    ) -> Result<Arc<Allocation>> {
        if let Some(packed) = self.shared.borrow().get(&key) {
            return Ok(packed.clone());
        }
        let mut packed = self.allowance.allocate(len.saturating_mul(size_of::<f32>()))?;
        pack(bytemuck::cast_slice_mut(&mut packed));
        self.bytes.set(self.bytes() + packed.len());
        Ok(self.shared.borrow_mut().entry(key).or_insert(Arc::new(packed)).clone())
    }

    /// Counts weights that a kernel has packed into memory of its own.
    pub(super) fn count(&self, bytes: usize) -> Result<()> {
        self.bytes.set(self.bytes() + bytes);
        self.reserved.borrow_mut().grow(bytes)
    }

    pub fn bytes(&self) -> usize {
        self.bytes.get()
    }

    /// What the plan must keep for as long as it keeps its kernels.
    pub fn into_reservation(self) -> Reservation {
        self.reserved.into_inner()
    }
}
