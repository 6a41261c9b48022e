//! Reads MLIR, GraphDef, SavedModel, TFLite, ONNX and HLO files into opscope's IR.

pub mod bytecode;
mod choice;
mod dump_folder;
mod embedded;
mod error;
mod escapes;
mod external;
mod flatbuffer;
mod foreign;
mod format;
pub mod hlo;
pub mod limits;
pub mod mlir;
mod model;
pub mod onnx;
mod protobuf;
mod skeleton;
mod source;
pub mod tensorflow;
mod tflite;

pub use error::{Error, Position, Result};
pub use format::Format;
pub use model::{Model, Options, load, read};
pub use source::{Content, content_of, release_mapped_pages};
pub use tflite::builtins::BUILTINS as TFLITE_BUILTINS;
