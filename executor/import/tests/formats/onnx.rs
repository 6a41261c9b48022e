//! The fixtures come from `datasets/export/onnx_reader_fixtures.py`.

use std::fs;

use opscope_import::onnx::{CALLEE, NODE_NAME};
use opscope_ir::{Module, Tensor};

use crate::{content, load, module, node, op, refusal, scratch_copy};

fn stored<'a>(module: &'a Module, name: &str) -> &'a Tensor {
    node(module, name).attributes.get("value").unwrap().as_tensor().unwrap()
}

/// A field of a protocol buffer that holds a string or a message.
fn field(number: u8, content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut bytes = vec![number << 3 | 2];
    prost::encode_length_delimiter(content.as_ref().len(), &mut bytes).unwrap();
    [&bytes, content.as_ref()].concat()
}

fn model_of(graph: Vec<u8>) -> Vec<u8> {
    [b"\x08\x0a".to_vec(), field(7, graph), field(8, b"\x10\x11")].concat()
}

fn relu(input: &str, output: &str) -> Vec<u8> {
    field(1, [field(1, input), field(2, output), field(4, "Relu")].concat())
}

#[test]
fn a_node_follows_those_that_its_subgraphs_use() {
    let module = module("onnx/graph.onnx");
    let main = &module[module.symbols()["main"]];
    let names: Vec<_> = main.children().map(|id| &*module[id].name).collect();
    assert_eq!(names, ["onnx.Constant", "local.Scale", "onnx.If", "func.return"]);
    assert_eq!(node(&module, "inner").operands[0], op(&module, "local.Scale").results[0]);
    assert_eq!(op(&module, "local.Scale").attributes.symbol(CALLEE), Some("local.Scale"));

    let omitted = module[op(&module, "onnx.Clip").operands[1]].producer.unwrap();
    assert_eq!(&*module[omitted].name, "onnx.NoValue");
    let inputs = module.bundle.signatures[0].inputs.iter().map(|port| &*port.name);
    assert_eq!(inputs.collect::<Vec<_>>(), ["x", "c"]);
}

#[test]
fn scopes_and_stacks_come_from_the_exporters_metadata() {
    let module = module("onnx/graph.onnx");
    let call = node(&module, "net/layers.0/scale/node_scale");
    assert_eq!(call.attributes.str(NODE_NAME), Some("node_scale"));
    let frames = module.locations.frames(call.location);
    let lines: Vec<_> = frames.iter().map(|frame| (&*frame.file, frame.line)).collect();
    assert_eq!(lines, [("net.py", 41), ("train.py", 7)]);
    assert_eq!(&*node(&module, "b").name, "onnx.Clip");
}

#[test]
fn every_encoding_of_a_tensor_gives_its_values() {
    let module = module("onnx/tensors.onnx");
    let names = module.walk().filter_map(|id| module.node_name(id));
    let numbers: Vec<_> = names.filter(|name| name.contains(' ')).collect();
    assert_eq!(numbers.len(), 2 * 26);
    for name in numbers {
        let first = if name.contains("UINT") || name.contains("BOOL") { 1.0 } else { -1.0 };
        assert_eq!(stored(&module, name).to_f64s(), [first, 0.0, 1.0, 1.0, 0.0], "{name}");
    }
    assert_eq!(stored(&module, "words").strings().collect::<Vec<_>>(), ["a", "bc"]);
    for name in ["positions", "coordinates"] {
        assert_eq!(stored(&module, name).to_i64s(), [0, 7, 0, 0, 0, 8]);
    }
}

#[test]
fn external_data_may_be_unaligned_or_missing_but_not_short() {
    assert_eq!(stored(&module("onnx/external.onnx"), "floats").to_f64s(), [1.5, 2.5]);

    let folder = scratch_copy("onnx");
    let (model, data) = (folder.path().join("external.onnx"), folder.path().join("external.data"));
    fs::write(&data, &content("onnx/external.data")[..9]).unwrap();
    let message = load(&model).unwrap_err().to_string();
    assert!(message.starts_with("tensor `floats`: the data file `external.data`: it is truncated"));

    fs::remove_file(data).unwrap();
    let model = load(model).unwrap();
    assert!(stored(&model.module, "floats").is_elided());
    assert!(model.warnings[0].contains("`external.data` is not beside the model"));
    assert_eq!(model.module.bundle.external_files, [std::path::Path::new("external.data")]);
}

#[test]
fn an_inconsistent_graph_is_refused_with_the_place() {
    let nested = (0..200).fold(Vec::new(), |graph, _| {
        let attribute = [field(1, "body"), field(6, graph), b"\xa0\x01\x05".to_vec()].concat();
        field(1, [field(4, "Loop"), field(5, attribute)].concat())
    });
    for (graph, cause) in [
        (relu("absent", "a"), "node 0 `Relu`: nothing defines `absent`"),
        ([relu("b", "a"), relu("a", "b")].concat(), "node 0 `a` depends on its own result"),
        ([relu("", "a"), relu("", "a")].concat(), "node 1 `Relu`: `a` is defined twice"),
        (field(1, b"\x0a\x05a"), "the node 0 is truncated"),
        (nested, "nested over 128 levels"),
    ] {
        let message = refusal(model_of(graph));
        assert!(message.contains(cause) && message.len() < 200, "{message}");
    }
}
