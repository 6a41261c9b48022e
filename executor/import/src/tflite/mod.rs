//! TFLite flatbuffers.

mod buffers;
pub(crate) mod builtins;
pub(crate) mod c_array;
mod debug_metadata;
mod flexbuffer;
mod option_fields;
mod options;
mod quantization;
mod slots;
mod sparse;
mod subgraph;
mod tensor;
pub(crate) mod text;

use std::cell::RefCell;
use std::path::Path;

use std::sync::Arc;

use bytes::Bytes;
use opscope_ir::{Domain, Name, Port, Signature};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::error::quoted;
use crate::external::ExternalFiles;
use crate::flatbuffer::{Flatbuffer, Table};
use crate::{Error, Format, Model, Result, skeleton};
use buffers::Buffers;
use tensor::Constants;

pub(crate) fn is_tflite(bytes: &[u8]) -> bool {
    bytes.get(4..8) == Some(b"TFL3")
}

/// The lists that subgraphs refer to by index.
struct File<'a> {
    flatbuffer: &'a Flatbuffer,
    codes: Vec<OperatorCode>,
    buffers: Buffers<'a>,
    constants: RefCell<Constants>,
    subgraphs: Vec<Table<'a>>,
    subgraph_names: Vec<Name>,
}

struct OperatorCode {
    name: Name,
    domain: Arc<Domain>,
    custom_code: Bytes,
}

fn item<'a, T>(items: &'a [T], index: impl Into<i64>, what: &str) -> Result<&'a T> {
    let index = index.into();
    let found = usize::try_from(index).ok().and_then(|index| items.get(index));
    found.ok_or_else(|| Error::invalid(format!("there is no {what} {index}, of {}", items.len())))
}

pub(crate) fn read(bytes: Bytes, path: Option<&Path>) -> Result<Model> {
    let flatbuffer = &Flatbuffer::new(bytes);
    let root = flatbuffer.root()?;
    let subgraphs = root.tables(slots::model::SUBGRAPHS)?;
    if subgraphs.is_empty() {
        return Err(Error::invalid("the model has no subgraph"));
    }
    let codes = root.tables(slots::model::OPERATOR_CODES)?.into_iter().map(operator_code);
    let file = File {
        flatbuffer,
        codes: codes.collect::<Result<_>>()?,
        buffers: Buffers::new(flatbuffer, root)?,
        constants: RefCell::default(),
        subgraph_names: subgraph_names(&subgraphs)?,
        subgraphs,
    };
    file.constants.borrow_mut().files = ExternalFiles::beside(path);
    let signatures = root.tables(slots::model::SIGNATURES)?.into_iter();
    let signatures: Vec<_> =
        signatures.map(|table| signature(&file, table)).collect::<Result<_>>()?;
    let entries: FxHashSet<_> = signatures.iter().map(|signature| &signature.function).collect();

    let mut builder = subgraph::Builder::default();
    let mut warnings = Vec::new();
    match debug_metadata::read(&file, root, &mut builder.module.locations) {
        Ok(stacks) => builder.stacks = stacks,
        Err(error) => warnings.push(format!("source lines are left out: {error}")),
    }
    let functions = file.subgraph_names.iter().enumerate().map(|(index, name)| {
        subgraph::read(&file, index, index == 0 || entries.contains(name), &mut builder)
            .map_err(|error| error.within(format_args!("subgraph {}", quoted(name))))
    });
    let functions = functions.collect::<Result<_>>()?;
    let mut module = builder.module;
    skeleton::add_root(&mut module, functions);
    module.bundle.signatures = signatures;

    let Constants { elided, files, .. } = file.constants.take();
    module.bundle.external_files = files.paths();
    if elided > 0 {
        let cause = files.missing().map(|name| format!(": {} is not beside it", quoted(name)));
        let cause = cause.unwrap_or_default();
        warnings.push(format!("the file has no values for {elided} constants{cause}"));
    }
    Ok(Model { format: Format::TfLite, module, warnings })
}

fn operator_code(table: Table) -> Result<OperatorCode> {
    // Codes outgrew their first field, which old files alone fill.
    let short = table.scalar(slots::operator_code::SHORT_CODE, 0i8)?;
    let code = table.scalar(slots::operator_code::CODE, 0i32)?.max(short.into());
    let builtin = item(&builtins::BUILTINS, code, "builtin").ok().copied();
    let custom = table.string(slots::operator_code::CUSTOM_CODE)?;
    let name = match builtin {
        Some("CUSTOM") if !custom.is_empty() => custom.as_str().into(),
        Some(name) => name.into(),
        None => format!("BUILTIN_{code}").into(),
    };
    let domain = match builtin {
        // LiteRT reserves this prefix for TensorFlow's ops.
        Some("CUSTOM") if custom.starts_with("Flex") => Domain::FLEX,
        Some("CUSTOM") => Domain::CUSTOM,
        _ => Domain::BUILTIN,
    };
    Ok(OperatorCode { name, domain: Domain::new("tfl", domain, 0), custom_code: custom.into() })
}

/// Names in the file are optional, and need not differ.
fn subgraph_names(subgraphs: &[Table]) -> Result<Vec<Name>> {
    let mut taken = FxHashSet::default();
    let names = subgraphs.iter().enumerate().map(|(index, subgraph)| {
        let mut name = subgraph.string(slots::subgraph::NAME)?;
        if name.is_empty() {
            name = if index == 0 { "main".into() } else { format!("subgraph_{index}") };
        }
        while !taken.insert(name.clone()) {
            name += &format!("_{index}");
        }
        Ok(name.into())
    });
    names.collect()
}

/// Ports come in the subgraph's order; one that the signature leaves out has its tensor's name.
fn signature(file: &File, table: Table) -> Result<Signature> {
    let index = table.scalar(slots::signature::SUBGRAPH, 0u32)?;
    let subgraph = item(&file.subgraphs, index, "subgraph")?;
    let tensors = subgraph.tables(slots::subgraph::TENSORS)?;
    let ports = |names_slot, tensors_slot, is_ranked| -> Result<Vec<Port>> {
        let mut names = FxHashMap::<i32, Vec<String>>::default();
        for entry in table.tables(names_slot)?.into_iter().rev() {
            let tensor = entry.scalar(slots::tensor_map::TENSOR, 0)?;
            names.entry(tensor).or_default().push(entry.string(slots::tensor_map::NAME)?);
        }
        let port = |index: i32| {
            let tensor = *item(&tensors, index, "tensor")?;
            let name = names.get_mut(&index).and_then(Vec::pop);
            let name = name.map_or_else(|| tensor.string(slots::tensor::NAME), Ok)?.into();
            let ty = tensor::declared_type(file, &tensors, index, is_ranked)?;
            Ok(Port { name, endpoint: None, ty })
        };
        subgraph.scalars(tensors_slot)?.into_iter().map(port).collect()
    };
    Ok(Signature {
        name: table.string(slots::signature::KEY)?.into(),
        function: file.subgraph_names[index as usize].clone(),
        inputs: ports(slots::signature::INPUTS, slots::subgraph::INPUTS, true)?,
        outputs: ports(slots::signature::OUTPUTS, slots::subgraph::OUTPUTS, false)?,
    })
}
