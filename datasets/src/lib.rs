//! What gets profiled: built-in models, input files and synthetic inputs.

mod arrays;
mod error;
mod listed;
mod suite;
mod synthetic;
mod usage;
pub mod zoo;

pub use arrays::{Gap, Inputs, Request, holds_results, read_inputs, write_npz};
pub use error::{Error, Result};
pub use listed::listed_numbers;
pub use suite::{Case, read_suite};
pub use synthetic::synthesise;
pub use usage::{Usage, usages};
