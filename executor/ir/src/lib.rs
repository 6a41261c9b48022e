//! A model as written: ops, regions, attributes, types, locations and tensors.
//!
//! Every file format is read into one [`Module`]. Nothing here knows what an op means.

mod attribute;
mod bundle;
mod compact;
mod dtype;
mod location;
mod module;
mod scalar;
mod small_float;
mod tensor;
mod types;

pub use attribute::{Attribute, Attributes, DialectAttribute};
pub use bundle::{Asset, Bundle, Port, Signature};
pub use dtype::{DType, Element, Kind};
pub use location::{Frame, Location, LocationId, Locations};
pub use module::{Block, Domain, Module, Op, OpId, Region, Span, Value, ValueId};
pub use scalar::Scalar;
pub use tensor::{Tensor, TensorData, TensorError, TensorType, element_count};
pub use types::{Blocks, Dimensions, FunctionType, Quantization, ShapedType, Type};

/// An immutable string that is cheap to copy: op names, attribute keys, symbols.
pub type Name = std::sync::Arc<str>;
