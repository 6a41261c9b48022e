//! Attributes and result types in the forms that many TensorFlow ops share.

use opscope_ir::{DType, TensorType};
use opscope_runtime::{Builder, Error, Result, ValueId, ensure};

use crate::source::Source;

/// The element type of a result: as declared, or else as the attribute `name` says.
pub(crate) fn declared_dtype(op: &Source, result: usize, name: &str) -> Option<DType> {
    op.result_type(result).dtype().or_else(|| op.attributes.get(name)?.as_type()?.dtype())
}

/// The same, for an attribute without a default.
pub(crate) fn required_dtype(op: &Source, name: &str) -> Result<DType> {
    let absent =
        || Error::invalid(format!("the attribute {name} is missing, or is not a tensor's type"));
    declared_dtype(op, 0, name).ok_or_else(absent)
}

/// The type of a result that holds sizes or indices.
pub(crate) fn index_dtype(op: &Source, result: usize, name: &str, default: DType) -> Result<DType> {
    let dtype = declared_dtype(op, result, name).unwrap_or(default);
    ensure!(dtype.is_integer(), "{name} must be an integer type, not {dtype}");
    Ok(dtype)
}

/// Stands for a result that only passes scratch space to another op.
pub(crate) fn unused_result(b: &mut Builder, op: &Source, result: usize) -> ValueId {
    let declared = op.result_type(result);
    let sizes = |sizes: &[Option<usize>]| sizes.iter().map(|size| size.unwrap_or(0)).collect();
    let shape = declared.dimensions().map_or(vec![0], sizes);
    b.splat(TensorType::new(declared.dtype().unwrap_or(DType::F32), shape), 0)
}
