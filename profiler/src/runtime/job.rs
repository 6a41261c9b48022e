//! What the driver is given, and the results that it gives back.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use cranelift_entity::EntityRef;
use opscope_datasets::{Inputs, read_inputs, write_npz};
use opscope_import::{Content, Format, content_of};
use opscope_ir::{DType, Module, Signature, Tensor, TensorType};
use opscope_reports::Runtime;
use opscope_runtime::ops::Op;
use opscope_runtime::{Environment, Graph, InputId, Lifetime, Role};
use serde::Serialize;

use crate::workload::Workload;
use crate::{Error, ErrorKind, Model, Result, Settings};

/// NumPy drops the zeros at the end of a string, so strings travel with this byte after them.
const END_OF_STRING: &[u8] = b".";

/// The fields are described in `driver/job.py`.
#[derive(Serialize)]
struct Job<'a> {
    runtime: &'a str,
    model: PathBuf,
    format: String,
    entry: &'a str,
    threads: usize,
    requests: usize,
    inputs: Vec<Input<'a>>,
    outputs: Vec<String>,
    initializers: Vec<&'a str>,
    assets: BTreeMap<&'a str, &'a Path>,
    changes_state: bool,
}

#[derive(Serialize)]
struct Input<'a> {
    names: Vec<&'a str>,
    role: &'a str,
    arrays: Vec<String>,
    op: Option<usize>,
}

/// The runtime that a dialect of MLIR or HLO belongs to.
fn home_of(model: &Model) -> Option<Runtime> {
    match model.dialect().1 {
        "tfl" => Some(Runtime::LiteRt),
        "stablehlo" | "mhlo" | "chlo" | "hlo" => Some(Runtime::Xla),
        dialect if dialect.starts_with("tf") => Some(Runtime::TensorFlow),
        _ => None,
    }
}

/// The runtime that reads the model as it is.
fn runtime_of(model: &Model) -> Option<Runtime> {
    match model.format {
        Format::Onnx => Some(Runtime::OnnxRuntime),
        Format::TfLite => Some(Runtime::LiteRt),
        Format::GraphDef | Format::MetaGraphDef | Format::SavedModel => Some(Runtime::TensorFlow),
        _ => home_of(model).filter(|&runtime| runtime == Runtime::Xla),
    }
}

/// Whether a runtime has the model's kind of ops, if perhaps in another format.
pub(super) fn has_ops_of(runtime: Runtime, model: &Model) -> bool {
    runtime_of(model).or(home_of(model)) == Some(runtime)
}

/// Refuses what a runtime cannot do, before it is started.
pub(super) fn check(runtime: Runtime, model: &Model, settings: &Settings) -> Result<()> {
    let (product, format, module) = (runtime.product(), model.format, &model.module);
    let message = match runtime_of(model) {
        Some(other) if other != runtime => {
            format!("{product} does not read this {format} model; --runtime {} does", other.word())
        }
        None => format!(
            "no runtime reads {format} in the {} dialect. onnxruntime takes ONNX, litert a .tflite \
             file, tensorflow a GraphDef or a SavedModel, and xla StableHLO or HLO",
            model.dialect().1
        ),
        _ if runtime != Runtime::TensorFlow && !settings.fetches.is_empty() => {
            format!("{product} computes all of a model's results, so it cannot take --fetch")
        }
        _ if module.walk().any(|op| &*module[op].name == "hlo.fusion") => {
            let message = "XLA has compiled this HLO already, and cannot compile it again; give \
                           its dump from before the optimizations, or add a profile with --trace";
            return Err(Error::new(ErrorKind::Unsupported, message).in_file(&model.name));
        }
        _ => return Ok(()),
    };
    Err(Error::invalid(message).in_file(&model.name))
}

/// Writes the job into `folder`, and gives the number of requests.
pub(super) fn write(
    folder: &Path,
    runtime: Runtime,
    model: &Model,
    workload: &Workload,
    settings: &Settings,
) -> Result<usize> {
    let (module, graph) = (&model.module, &workload.graph);
    let signature = module.bundle.signatures.iter().find(|known| known.name == workload.entry);
    let (file, is_text) = model_file(model, folder)?;
    let is_restored = model.format == Format::SavedModel
        && file.with_file_name("variables").join("variables.index").exists();
    let (written, constants) = (written_inputs(graph), constant_ops(module, graph));

    let (mut inputs, mut arrays) = (Vec::new(), Vec::new());
    for (id, input) in graph.inputs.iter() {
        let first = &workload.values[id.index()];
        let is_known =
            is_restored && !written.contains(&id) && input.stored.as_ref() == Some(first);
        let role = match input.role {
            Role::Argument | Role::Frozen => "argument",
            Role::Variable if !is_known => "variable",
            Role::Elided => "constant",
            Role::Variable | Role::Substitute => continue,
        };
        let in_request = |request: &'_ Vec<(InputId, Tensor)>| {
            request.iter().find(|(given, _)| *given == id).map(|(_, value)| value.clone())
        };
        let mut values: Vec<_> = workload.requests.iter().map(in_request).collect();
        if values.iter().all(Option::is_none) {
            values = vec![None];
        }
        let names: Vec<_> = (0..values.len()).map(|turn| format!("{id}_{turn}")).collect();
        let values = values.iter().map(|value| sent(value.as_ref().unwrap_or(first)));
        arrays.extend(names.iter().cloned().zip(values));
        inputs.push(Input {
            names: [&input.name].into_iter().chain(&input.aliases).map(|name| &**name).collect(),
            role,
            arrays: names,
            op: constants.get(&id).copied(),
        });
    }
    let job = Job {
        runtime: runtime.word(),
        model: file,
        format: match (runtime, is_text) {
            (Runtime::TensorFlow, true) => format!("{} text", model.format),
            _ => model.format.to_string(),
        },
        entry: entry(runtime, module, &workload.entry, signature)?,
        threads: settings.thread_count(),
        requests: workload.request_count(),
        inputs,
        outputs: outputs(model, workload, signature, settings),
        initializers: module.bundle.initializers.iter().map(|name| &**name).collect(),
        assets: module.bundle.assets.iter().map(|asset| (&*asset.endpoint, &*asset.path)).collect(),
        changes_state: !written.is_empty(),
    };
    let write = || -> std::result::Result<(), Box<dyn std::error::Error>> {
        let file = BufWriter::new(File::create(folder.join("inputs.npz"))?);
        write_npz(file, arrays.iter().map(|(name, value)| (name.clone(), value)))?;
        Ok(std::fs::write(folder.join("job.json"), serde_json::to_vec(&job)?)?)
    };
    write().map_err(|cause| Error::invalid(cause).in_file(folder.display()))?;
    Ok(job.requests)
}

/// The file that the runtime reads, and whether it is text. Text is given as plain UTF-8.
fn model_file(model: &Model, folder: &Path) -> Result<(PathBuf, bool)> {
    let copy = |content: &[u8]| match std::fs::write(folder.join("model.txt"), content) {
        Ok(()) => Ok((folder.join("model.txt"), true)),
        Err(cause) => Err(Error::invalid(cause).in_file(folder.display())),
    };
    if !model.module.text.is_empty() {
        return copy(&model.module.text);
    }
    let path = Path::new(&model.name);
    let mut files =
        [path.join("saved_model.pb"), path.join("saved_model.pbtxt"), path.into()].into_iter();
    let Some(file) = files.find(|file| file.is_file() && model.name != "-") else {
        return Err(Error::invalid("a runtime needs the model as a file, and not from a pipe"));
    };
    match (
        content_of(&file).map_err(|cause| Error::invalid(cause).in_file(&model.name))?,
        model.format,
    ) {
        (Content::Binary(_), _) => Ok((file, false)),
        // A SavedModel has to stay beside its variables.
        (_, Format::SavedModel) => Ok((file, true)),
        (_, Format::TfLite) => {
            Err(Error::invalid("LiteRT needs the .tflite file, and not a C array"))
        }
        (Content::Text(text), _) => copy(&text),
    }
}

/// The entry as the driver finds it: for LiteRT, the first subgraph has no name.
fn entry<'a>(
    runtime: Runtime,
    module: &Module,
    name: &'a str,
    signature: Option<&Signature>,
) -> Result<&'a str> {
    let function = signature.map_or(name, |signature| &signature.function);
    let first = module.definitions().first().and_then(|&first| module[first].symbol_name());
    match runtime {
        Runtime::LiteRt if first == Some(function) => Ok(""),
        Runtime::Xla => Ok(name),
        _ if signature.is_some() || name == Module::GRAPH => Ok(name),
        _ => Err(Error::invalid(format!(
            "{} runs a model through its signatures, and {name:?} is none",
            runtime.product()
        ))),
    }
}

fn outputs(
    model: &Model,
    workload: &Workload,
    signature: Option<&Signature>,
    settings: &Settings,
) -> Vec<String> {
    match signature {
        _ if !settings.fetches.is_empty() => settings.fetches.clone(),
        Some(signature) => {
            let ports = signature.outputs.iter();
            ports.map(|port| port.endpoint.as_ref().unwrap_or(&port.name).to_string()).collect()
        }
        None => {
            let entries = opscope_lower::entries(&model.module).into_iter();
            let outputs =
                entries.filter(|entry| entry.name == workload.entry).flat_map(|e| e.outputs);
            outputs.map(|(name, _)| name.to_string()).collect()
        }
    }
}

/// The inputs that are the initial values of variables which a step writes.
fn written_inputs(graph: &Graph) -> HashSet<InputId> {
    let written = |node| match graph.nodes[node].op {
        Op::Write(variable) => match graph.variables[variable].lifetime {
            Lifetime::Persistent(input) => input,
            Lifetime::Local => None,
        },
        _ => None,
    };
    graph.walk(Graph::MAIN).filter_map(written).collect()
}

/// For each constant that the file leaves out, the number of its op.
fn constant_ops(module: &Module, graph: &Graph) -> HashMap<InputId, usize> {
    let numbers: HashMap<_, _> = module.walk().zip(0..).collect();
    let of_node = |node: &opscope_runtime::Node| match node.op {
        Op::Input(id) if graph.inputs[id].role == Role::Elided => {
            Some((id, *numbers.get(&graph.origins[node.origin].source.as_ref()?.op)?))
        }
        _ => None,
    };
    graph.nodes.values().filter_map(of_node).collect()
}

fn sent(tensor: &Tensor) -> Tensor {
    with_strings(tensor, |text| [text, END_OF_STRING].concat())
}

fn with_strings(tensor: &Tensor, change: impl Fn(&[u8]) -> Vec<u8>) -> Tensor {
    let changed =
        || Tensor::from_strings(tensor.shape(), tensor.strings().map(|text| change(text)));
    (tensor.dtype() == DType::String)
        .then(changed)
        .and_then(std::result::Result::ok)
        .unwrap_or_else(|| tensor.clone())
}

/// The results that the driver wrote. `ours` has the types that they should have.
pub(super) fn results(
    folder: &Path,
    ours: &[DType],
    environment: &Environment,
) -> Result<Vec<Tensor>> {
    let path = folder.join("results.npz");
    let Inputs::Arrays(arrays) = read_inputs(&path, environment).map_err(Error::invalid)? else {
        return Ok(Vec::new());
    };
    let is_widened = |dtype: DType| match dtype.is_float() {
        true => dtype.bits() < 16 || dtype == DType::BF16,
        false => dtype.is_integer() && dtype.bits() < 8,
    };
    let received = |(index, tensor): (usize, Tensor)| match ours.get(index) {
        Some(&dtype) if is_widened(dtype) && tensor.dtype() != DType::String => {
            Tensor::from_scalars(TensorType::new(dtype, tensor.shape()), tensor.scalars())
        }
        _ => {
            with_strings(&tensor, |text| text.strip_suffix(END_OF_STRING).unwrap_or(text).to_vec())
        }
    };
    Ok(arrays.into_values().enumerate().map(received).collect())
}
