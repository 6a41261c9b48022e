//! The binary, driven as a user would.

mod bad_input;
mod batch;
mod cases;
mod diff;
mod dumps;
mod gate;
mod harness;
mod inputs;
mod limits;
mod lower;
mod media;
mod onnx;
mod precision;
mod privacy;
mod profile;
mod replacing;
mod stats;
mod stored;
mod sweep;
mod targets;
