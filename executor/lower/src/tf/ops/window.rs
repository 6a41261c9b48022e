//! The attributes for layouts, strides and padding.

use opscope_runtime::{Error, Result, ensure};

use crate::nn::window::{Edges, Layout, Sliding, spatial};
use crate::source::{Source, sizes_of};

pub(super) fn layout_of(op: &Source) -> Result<Layout> {
    match op.attributes.str("data_format") {
        None | Some("NHWC" | "NDHWC" | "CHANNELS_LAST") => Ok(Layout::ChannelsLast),
        Some("NCHW" | "NCDHW" | "CHANNELS_FIRST") => Ok(Layout::ChannelsFirst),
        Some(other) => Err(Error::unsupported(format!("the data format {other:?}"))),
    }
}

pub(super) fn edges_of(op: &Source, layout: Layout) -> Result<Edges> {
    match op.str("padding")? {
        "VALID" => Ok(Edges::Valid),
        "SAME" => Ok(Edges::Same),
        "EXPLICIT" => {
            let pairs = layout.entered(op.sizes("explicit_paddings")?.as_chunks().0.to_vec());
            Ok(Edges::Explicit(spatial(&pairs).to_vec()))
        }
        other => Err(Error::invalid(format!("{other:?} is not a kind of padding"))),
    }
}

/// The spatial entries of an attribute that must be 1 for the batch and the channels.
pub(super) fn spatial_attribute(op: &Source, name: &str, layout: Layout) -> Result<Vec<usize>> {
    let list = layout.entered(sizes_of(&op.attributes.ints(name).unwrap_or_default())?);
    let is_one = |entry: Option<&usize>| entry.is_none_or(|&entry| entry == 1);
    ensure!(
        is_one(list.first()) && is_one(list.last()),
        "{name} must be 1 for the batch and the channels"
    );
    Ok(spatial(&list).to_vec())
}

/// From `strides`, `padding`, and the attribute that has the dilations.
pub(super) fn sliding_of(op: &Source, layout: Layout, dilations: &str) -> Result<Sliding> {
    Ok(Sliding {
        strides: spatial_attribute(op, "strides", layout)?,
        dilations: spatial_attribute(op, dilations, layout)?,
        edges: edges_of(op, layout)?,
    })
}
