//! The user's own runtime: run in their Python, or read from a trace that it wrote.

mod deployed;
mod job;
mod process;
mod recipe;
mod recorded;
#[cfg(test)]
mod tests;
mod tie;
mod trace;

pub(crate) use self::recipe::{Reach, Recipe, quantizers_name};
pub(crate) use deployed::Deployed;
pub(crate) use trace::{Trace, read_trace};
