//! What the converter's text leaves encoded as it is in the flatbuffer.

use std::sync::Arc;

use opscope_ir::{Attribute, Attributes, Op, Tensor};

use super::options::custom_attributes;
use super::sparse::{Layout, Level};

/// Gives an op of the `tfl` dialect the attributes that it has when read from a flatbuffer.
/// MLIR does not look inside them, so an op whose encoding is wrong is still read.
pub(crate) fn decode(op: &mut Op) {
    match &*op.name {
        "tfl.custom" => decode_options(&mut op.attributes),
        "tfl.pseudo_sparse_const" | "tfl.pseudo_sparse_qconst" => decode_sparse(&mut op.attributes),
        _ => None,
    };
}

fn decode_options(attributes: &mut Attributes) -> Option<()> {
    let options = attributes.get("custom_option")?.as_fields()?.get("value")?.as_bytes()?;
    let decoded = custom_attributes(attributes.get("custom_code")?.as_bytes()?, options).ok()?;
    attributes.extend(decoded);
    Some(())
}

/// The `value` in the text is a placeholder of zeros, so it is replaced even if decoding fails.
fn decode_sparse(attributes: &mut Attributes) -> Option<()> {
    let Attribute::Tensor(placeholder, declared) = attributes.get("value")? else { return None };
    let ty = placeholder.ty().clone();
    let decoded = || {
        let values = attributes.get("compressed_data")?.as_tensor()?;
        layout(attributes.get("s_param")?.as_fields()?)?.tensor(ty.clone(), values.clone())
    };
    let value = Arc::new(decoded().unwrap_or_else(|| Tensor::elided(ty)));
    attributes.set("value", Attribute::Tensor(value, declared.clone()));
    Some(())
}

fn layout(parameters: &Attributes) -> Option<Layout> {
    let sizes = |fields: &Attributes, name| -> Option<Vec<usize>> {
        fields.ints(name)?.into_iter().map(|size| size.try_into().ok()).collect()
    };
    let level = |level: &Attribute| {
        let fields = level.as_fields()?;
        Some(match fields.str("format")? {
            "DENSE" => Level::Dense(fields.int("dense_size")?.try_into().ok()?),
            _ => Level::Sparse {
                segments: sizes(fields, "segments")?,
                indices: sizes(fields, "indices")?,
            },
        })
    };
    let levels = parameters.get("dim_metadata")?;
    let levels = levels.as_list().unwrap_or(std::slice::from_ref(levels));
    Some(Layout {
        order: sizes(parameters, "traversal_order")?,
        blocked: sizes(parameters, "block_map")?,
        levels: levels.iter().map(level).collect::<Option<_>>()?,
    })
}
