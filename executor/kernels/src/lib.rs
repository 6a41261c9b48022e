//! Arithmetic on slices, and the thread pool.
//!
//! This is the only crate that computes through raw pointers. Every public function is safe.
//! Shapes that a kernel trusts are checked when they are constructed, so that no size can overflow.
//! Each call checks its slices against them, and panics if one is too short.
#![allow(unsafe_code)]

mod buffer;
pub mod convolution;
mod copy;
mod extent;
mod finish;
mod isa;
pub mod matrix;
mod pool;
pub mod pooling;
pub mod quantized;
mod random;
mod resample;
pub mod runs;
mod select;
pub mod simd;
#[cfg(test)]
mod testing;
pub mod tiles;
mod window;

pub use buffer::{Buffer, OutOfMemory};
pub use copy::copy;
pub use extent::InvalidShape;
pub use finish::{Finish, Residual};
pub use isa::Isa;
pub use pool::Pool;
pub use random::Philox;
pub use resample::{Taps, resample};
pub use select::least;
pub use window::{Axis, Window};
