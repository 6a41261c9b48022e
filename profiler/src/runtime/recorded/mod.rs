//! The files that runtimes' profilers write. Nothing here knows the model.

pub mod benchmark;
pub mod events;
pub mod hlo;
pub mod timeline;
