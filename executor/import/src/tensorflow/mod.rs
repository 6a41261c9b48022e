//! TensorFlow's protocol buffers: GraphDef, MetaGraphDef and SavedModel, binary or text.

mod attribute;
mod checkpoint;
mod debug_info;
mod graph;
mod meta_graph;
mod nodes;
mod outputs;
mod schema;
mod table;
mod tensor;
mod text;
mod text_schema;
mod types;
mod variables;

use std::path::Path;

use bytes::Bytes;
use prost::Message;

pub use table::masked_checksum;
pub use tensor::{read_tensor, read_tensor_text};
pub use types::element_type;

use crate::protobuf::decode;
use crate::{Format, Model, Options, Result, source};
use nodes::{Builder, split_index};
use schema::MetaGraphDef;

/// The attributes of one encoded `NodeDef`.
pub(crate) fn node_attributes(encoded: Bytes) -> Result<opscope_ir::Attributes> {
    let node: schema::NodeDef = decode("node", encoded)?;
    attribute::AttributeReader::default().entries(node.attributes)
}

/// The messages carry no mark, so they are told apart by their first fields.
pub(crate) fn binary_format(bytes: &Bytes) -> Option<Format> {
    /// A MetaGraphDef has its nodes where a GraphDef has its functions, which have no `op`.
    #[derive(Message)]
    struct Outline {
        #[prost(message, required, tag = "2")]
        nodes_or_functions: schema::List,
    }
    let holds_graph = || {
        let first =
            Outline::decode(bytes.clone()).ok()?.nodes_or_functions.items.into_iter().next();
        Some(!schema::Entry::decode(first?).ok()?.value.is_empty())
    };
    match bytes[..] {
        [0x08, 1, 0x12, ..] => Some(Format::SavedModel),
        [0x0a | 0x12, ..] if holds_graph() == Some(true) => Some(Format::MetaGraphDef),
        [0x0a | 0x12 | 0x18 | 0x22, ..] => Some(Format::GraphDef),
        _ => None,
    }
}

pub(crate) fn text_format(text: &str) -> Option<Format> {
    match text::first_field(text)? {
        "node" | "library" | "versions" | "version" | "debug_info" => Some(Format::GraphDef),
        "meta_info_def" | "graph_def" | "signature_def" => Some(Format::MetaGraphDef),
        "saved_model_schema_version" | "meta_graphs" => Some(Format::SavedModel),
        _ => None,
    }
}

pub(crate) fn text_to_binary(format: Format, text: &str) -> Result<Bytes> {
    match format {
        Format::SavedModel => text::to_binary(text, &text_schema::SAVED_MODEL),
        Format::MetaGraphDef => text::to_binary(text, &text_schema::META_GRAPH),
        _ => text::to_binary(text, &text_schema::GRAPH),
    }
}

/// Reads a binary message. Variables, assets and call stacks are looked for beside `path`.
pub(crate) fn read(
    format: Format,
    bytes: Bytes,
    path: Option<&Path>,
    options: &Options,
) -> Result<Model> {
    let mut builder = Builder::new();
    let mut warnings = Vec::new();
    let folder = path.and_then(Path::parent);
    let (mut meta, checkpoint) = match format {
        Format::SavedModel => (
            meta_graph::choose(decode(format, bytes)?, &mut warnings)?,
            folder.map(|folder| folder.join("variables/variables")),
        ),
        // A saver writes `PREFIX.meta` beside `PREFIX.index`.
        Format::MetaGraphDef => (decode(format, bytes)?, path.map(|path| path.with_extension(""))),
        _ => (MetaGraphDef { graph: decode(format, bytes)?, ..MetaGraphDef::default() }, None),
    };
    let saver = meta.saver.take().filter(|saver| !saver.restore_op.is_empty());
    let stacks = std::mem::take(&mut meta.graph.debug_info);
    let assets = folder.unwrap_or(Path::new("")).join("assets");
    let scope = meta_graph::read(&mut builder, meta, &assets)?;
    let mut module = builder.module;

    if let Some(saver) = saver {
        let restore = scope.node(split_index(&saver.restore_op).0);
        let restore = restore.map_err(|error| error.within("saver"))?;
        module.bundle.variables =
            variables::read(&module, restore, checkpoint.as_deref(), options, &mut warnings)?;
    }
    debug_info::attach(&mut module, stacks)?;
    let stacks = folder.map(|folder| folder.join("debug/saved_model_debug_info.pb"));
    if let Some(file) = stacks.filter(|file| format == Format::SavedModel && file.is_file())
        && let Err(error) =
            source::map(&file).and_then(|file| debug_info::attach(&mut module, file))
    {
        warnings.push(format!("source lines are left out: {}: {error}", file.display()));
    }
    Ok(Model { format, module, warnings })
}
