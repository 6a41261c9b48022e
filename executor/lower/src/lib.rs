//! Each dialect's meaning, as a lowering to opscope's core graph.
//!
//! To add a source op, write one function, give it a row in its family's `OPS` table, and test it.

mod algebra;
mod arguments;
mod builtin;
mod common;
mod control;
mod deferred;
mod dialect;
mod dimensions;
mod einsum;
mod entry;
mod failure;
mod hlo;
mod inputs;
mod limits;
mod lowerer;
mod nn;
mod objects;
mod onnx;
mod options;
pub mod precision;
mod recount;
mod resource;
mod results;
mod source;
mod table;
mod tf;
mod tfl;
mod tfrt;
mod value;

pub use entry::{Entry, entries, entry_name, lower};
pub use limits::{DEEPEST, Limit};
pub use nn::block_weights::BlockWeights;
pub use options::{Failure, Lowered, Options};
pub use table::{Dialect, is_supported, supported_ops};
pub use tf::definitions::{Definition, Effect};
pub use tfrt::{KERNEL_INITIALIZER, RESOURCE_INITIALIZER};
