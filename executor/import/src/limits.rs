//! What a file may ask of the readers. Each limit is far above what real models need.

use crate::{Error, Result};

/// Regions, attributes, types, locations or messages inside one another.
pub const NESTING: usize = 128;

/// The bytes that a gzipped file, or standard input, may expand to.
pub const DECOMPRESSED_BYTES: u64 = 4 << 30;

/// The bytes of one file's constants that are stored short and written out when read: sparse ones,
/// and those that list a few values and repeat the last.
/// A constant of one repeated value is never written out, and does not count.
pub const EXPANDED_CONSTANT_BYTES: usize = 2 << 30;

/// The results of graph nodes that nothing uses but that lie below a used one, in one file.
pub const UNUSED_RESULTS: usize = 1 << 22;

/// What has been spent of [`EXPANDED_CONSTANT_BYTES`].
#[derive(Default)]
pub(crate) struct Expansion(usize);

impl Expansion {
    pub(crate) fn spend(&mut self, bytes: usize) -> Result<()> {
        self.0 = self.0.saturating_add(bytes);
        if self.0 > EXPANDED_CONSTANT_BYTES {
            let limit = EXPANDED_CONSTANT_BYTES >> 30;
            return Err(Error::invalid(format!(
                "written out, the sparse or padded constants pass the memory limit of {limit} GiB"
            )));
        }
        Ok(())
    }
}

/// The attributes, types and values that MLIR text may stand for, through aliases, result counts
/// and sparse constants, beyond one for each of its bytes. 64 bytes of a constant count as one.
pub const IMPLIED_ITEMS: usize = 1 << 20;

/// The devices that a model may be spread over.
pub const DEVICES: usize = 4096;
