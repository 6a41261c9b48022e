//! ONNX models.
//!
//! The graph is the function `main`, and each function of the model is another. An op is named
//! `onnx.Conv` or `com.microsoft.Attention`, and stands after those that feed it. An initializer is a
//! synthetic `onnx.Constant`, and an omitted operand a synthetic `onnx.NoValue`. A subgraph is a
//! region that ends in a synthetic `onnx.Yield`; its attribute holds the region's number. A value's
//! location is its tensor's name, and its type is what `value_info` says, which may be stale.

mod graph;
mod order;
mod provenance;
mod schema;
mod tensor;
mod types;

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use opscope_ir::{
    Attribute, Block, Domain, FunctionType, Module, Name, Op, OpId, Port, Signature, ValueId,
};

pub use types::element_type;

use crate::error::quoted;
use crate::external::ExternalFiles;
use crate::protobuf::decode;
use crate::{Error, Format, Model, Result, skeleton};
use graph::Reader;

/// The attribute that holds a node's own name, which may be empty. Its location adds its scope.
pub const NODE_NAME: &str = "onnx.name";
/// The attribute of a node that calls one of the model's functions.
pub const CALLEE: &str = "onnx.callee";
/// The attribute of a function that holds the default values of its own attributes.
pub const DEFAULTS: &str = "onnx.defaults";
/// The name of an [`Attribute::Enum`] that stands for the caller's attribute named by its case.
pub const REFERENCE: &str = "onnx.reference";

/// What stands for the domain that a file leaves empty.
pub const DEFAULT_DOMAIN: &str = "onnx";

const DIALECT: &str = "onnx";
const ENTRY: &str = "main";

/// A model starts with its IR version, and then another of its fields. A SavedModel's version is 1.
pub(crate) fn is_onnx(bytes: &[u8]) -> bool {
    matches!(bytes, [0x08, 2..=0x3f, 0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a | 0x42 | 0x72, ..])
}

/// External data is looked for beside `path`.
pub(crate) fn read(bytes: Bytes, path: Option<&Path>) -> Result<Model> {
    let model: schema::Model = decode("ONNX model", bytes)?;
    let truncated = |what| Error::invalid(format!("the ONNX model is truncated: it has no {what}"));
    let graph = decode("graph", model.graph.ok_or_else(|| truncated("graph"))?)?;
    if model.opsets.is_empty() {
        return Err(truncated("opset version"));
    }
    let functions = model.functions.into_iter().enumerate();
    let functions =
        functions.map(|(number, bytes)| decode(format_args!("function {number}"), bytes));
    let functions: Vec<schema::Function> = functions.collect::<Result<_>>()?;
    let name = |function: &schema::Function| {
        function_name(domain_name(&function.domain), &function.name, &function.overload)
    };

    let mut reader = Reader::default();
    reader.tensors.files = ExternalFiles::beside(path);
    reader.functions = functions.iter().map(name).collect();
    reader.domains = domains(&model.opsets).collect();
    let mut all = vec![entry(&mut reader, graph)?];
    let of_model = reader.domains.clone();
    for function in functions {
        let name = name(&function);
        reader.domains = of_model.clone();
        reader.domains.extend(domains(&function.opsets));
        let read = local_function(&mut reader, &name, function);
        all.push(read.map_err(|error| error.within(format_args!("function {}", quoted(&name))))?);
    }
    let warnings = reader.tensors.warning().into_iter().collect();
    reader.module.bundle.external_files = reader.tensors.files.paths();
    skeleton::add_root(&mut reader.module, all);
    Ok(Model { format: Format::Onnx, module: reader.module, warnings })
}

fn domain_name(domain: &str) -> &str {
    if matches!(domain, "" | "ai.onnx") { DEFAULT_DOMAIN } else { domain }
}

fn function_name(domain: &str, name: &str, overload: &str) -> String {
    format!("{domain}.{name}{}{overload}", if overload.is_empty() { "" } else { ":" })
}

fn domains(opsets: &[schema::Opset]) -> impl Iterator<Item = (Name, Arc<Domain>)> {
    opsets.iter().map(|opset| {
        let version = opset.version.clamp(0, u32::MAX.into()) as u32;
        let domain = Domain::new(DIALECT, domain_name(&opset.domain), version);
        (domain.name.clone(), domain)
    })
}

fn entry(reader: &mut Reader, graph: schema::Graph) -> Result<OpId> {
    let port = |output: &schema::ValueInfo| Port {
        name: output.name.as_str().into(),
        endpoint: None,
        ty: types::declared(&output.ty),
    };
    let outputs = graph.outputs.iter().map(port).collect();
    let named = |input: &schema::ValueInfo| (input.name.as_str().into(), types::axes(&input.ty));
    reader.module.bundle.dimension_names = graph.inputs.iter().map(named).collect();
    let body = reader.block(graph, "func.return")?;
    let module = &mut reader.module;
    let port = |&argument: &ValueId| Port {
        name: module.locations.name(module[argument].location).cloned().unwrap_or_default(),
        endpoint: None,
        ty: module[argument].ty.clone(),
    };
    let inputs = body.arguments.iter().map(port).collect();
    let signature = Signature { name: ENTRY.into(), function: ENTRY.into(), inputs, outputs };
    module.bundle.signatures.push(signature);
    let function = function(module, ENTRY, body);
    Ok(module.add_op(function))
}

fn local_function(reader: &mut Reader, name: &str, declared: schema::Function) -> Result<OpId> {
    let untyped = |names: Vec<String>| {
        names.into_iter().map(|name| schema::ValueInfo { name, ..Default::default() }).collect()
    };
    let (inputs, outputs) = (untyped(declared.inputs), untyped(declared.outputs));
    let graph = schema::Graph { nodes: declared.nodes, inputs, outputs, ..Default::default() };
    let body = reader.block(graph, "func.return")?;
    let mut function = function(&reader.module, name, body);
    let mut defaults = Vec::new();
    for default in declared.defaults {
        defaults.push((default.name.clone(), reader.attribute(default, &mut function)?));
    }
    function.attributes.set(DEFAULTS, Attribute::Dictionary(defaults.into_iter().collect()));
    function.attributes.set("sym_visibility", Attribute::string("private"));
    Ok(reader.module.add_op(function))
}

fn function(module: &Module, name: &str, body: Block) -> Op {
    let types = |values: &[ValueId]| values.iter().map(|&value| module[value].ty.clone()).collect();
    let results = body.ops.last().map_or(&[][..], |&end| &module[end].operands);
    let ty = FunctionType { inputs: types(&body.arguments), results: types(results) };
    skeleton::function(name, ty, body)
}
