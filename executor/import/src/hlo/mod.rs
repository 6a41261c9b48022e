//! XLA's HLO text, before or after its passes.
//!
//! A computation is a function, and the entry is named `main`. An instruction is an op such as
//! `hlo.dot`, with the attributes of its StableHLO twin, and these:
//!
//! - [`INSTRUCTION`] is its name in the file. Its location has the `op_name` of its metadata, or
//!   else that name, and its stack.
//! - [`CALLED`] names the computations that the twin has as regions, or a fusion's body.
//!
//! Where the twin has several results and the instruction a tuple, a synthetic tuple joins them.

mod attributes;
mod computations;
mod cursor;
mod header;
mod literals;
mod metadata;
mod shapes;
pub mod sharding;

use bytes::Bytes;
use opscope_ir::Module;

use crate::Result;
use cursor::Cursor;

pub const INSTRUCTION: &str = "instruction";
pub const CALLED: &str = "called_computations";

/// An attribute of a module whose entry is the program of one device, not of all together.
pub const PARTITIONED: &str = "partitioned";

/// Where the module starts. What a program printed before it is passed over.
pub(crate) fn start(text: &str) -> Option<usize> {
    let starts_line = |&at: &usize| {
        let before = text[..at].trim_end_matches([' ', '\t']);
        before.is_empty() || before.ends_with(['\n', '\r'])
    };
    memchr::memmem::find_iter(text.as_bytes(), "HloModule").find(starts_line)
}

pub(crate) fn parse(text: &str, source: &Bytes) -> Result<Module> {
    let cursor = Cursor::starting_at(text, start(text).unwrap_or(0));
    let mut module = computations::Reader::new(cursor).module()?;
    module.text = source.clone();
    Ok(module)
}
