//! The user's own runtime: run in their Python, or read from a trace that it wrote.

mod deployed;
mod job;
mod process;
mod recorded;
#[cfg(test)]
mod tests;
mod tie;
mod trace;

pub(crate) use deployed::Deployed;
pub(crate) use trace::{Trace, read_trace};
