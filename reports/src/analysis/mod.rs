//! Conclusions that follow from a stored run.

pub(crate) mod audit;
pub(crate) mod flame;
pub(crate) mod insight;
pub(crate) mod layers;
pub(crate) mod roofline;
mod sorted;

pub use sorted::Sorted;
