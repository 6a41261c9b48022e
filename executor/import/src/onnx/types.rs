//! Element types, and the types that a graph declares for its values.

use opscope_ir::{DType, Name, Type};

use super::schema;

/// The element type that ONNX gives this number.
pub fn element_type(code: i64) -> Option<DType> {
    use DType::*;
    const FROM_ONE: [DType; 28] = [
        F32, U8, I8, U16, I16, I32, I64, String, Bool, F16, F64, U32, U64, C64, C128, BF16,
        F8E4M3FN, F8E4M3FNUZ, F8E5M2, F8E5M2FNUZ, U4, I4, F4E2M1FN, F8E8M0FNU, U2, I2, F6E2M3FN,
        F6E3M2FN,
    ];
    FROM_ONE.get(usize::try_from(code).ok()?.checked_sub(1)?).copied()
}

/// An optional has the type of what it holds.
pub(super) fn declared(ty: &schema::Type) -> Type {
    match ty {
        schema::Type { tensor: Some(tensor), .. } => {
            let size = |dimension: &schema::Dimension| usize::try_from(dimension.size?).ok();
            let dimensions = tensor.shape.as_ref().map(|shape| shape.dimensions.iter().map(size));
            let element = element_type(tensor.element.into()).map_or(Type::Unknown, Type::Scalar);
            Type::tensor(dimensions.map(Iterator::collect), element)
        }
        schema::Type { sequence: Some(sequence), .. } => {
            Type::Other(format!("sequence<{}>", declared(&sequence.held)).into())
        }
        schema::Type { optional: Some(optional), .. } => declared(&optional.held),
        schema::Type { map: Some(_), .. } => Type::Other("map".into()),
        _ => Type::Unknown,
    }
}

/// The name of each axis. Some exporters write `?` or the like for every unknown size.
pub(super) fn axes(ty: &schema::Type) -> Vec<Name> {
    if let Some(optional) = &ty.optional {
        return axes(&optional.held);
    }
    let shape = ty.tensor.as_ref().and_then(|tensor| tensor.shape.as_ref());
    let names = shape.into_iter().flat_map(|shape| &shape.dimensions).map(|axis| axis.name.trim());
    names.map(|name| if matches!(name, "?" | "-1" | "None") { "" } else { name }.into()).collect()
}
