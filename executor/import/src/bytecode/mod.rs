//! MLIR bytecode, versions 0 to 6, read into the form that the same program has as text.
//!
//! A portable StableHLO artifact is bytecode of the VHLO dialect, and comes out as StableHLO.

mod builtin;
mod cursor;
mod dense;
mod entries;
mod exported;
mod hlo;
mod locations;
mod ops;
mod properties;
mod quant;
mod sdy;
mod tables;
#[cfg(test)]
mod tests;
mod upgrade;
mod vhlo;

use bytes::Bytes;
use opscope_ir::Module;

use crate::Result;
pub use exported::exported_module;

const MAGIC: &[u8] = b"ML\xefR";

/// The attribute that marks an op whose properties only its own dialect can name.
///
/// Such an op can be counted. Running it would put defaults in the place of what the file says.
pub const UNREAD_PROPERTIES: &str = "opscope.unread_properties";

pub fn is_bytecode(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

/// Reads a file. Its constants point into `bytes`.
pub fn read(bytes: Bytes) -> Result<Module> {
    ops::read(&tables::Tables::read(&bytes)?)
}
