use std::io::Write;

use flate2::write::GzEncoder;
use opscope_import::{Error, Format};

use crate::{content, op, read, refusal};

const PROGRAM: &str =
    "func.func @main(%a: tensor<f32>) { %0 = stablehlo.abs %a : tensor<f32> return }";

fn gzipped(content: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn formats_are_told_apart_by_content_also_when_gzipped() {
    for (content, format) in [
        (content("graph.pb"), Format::GraphDef),
        (content("graph.pbtxt"), Format::GraphDef),
        (content("saver.meta"), Format::MetaGraphDef),
        (content("object_graph/saved_model.pb"), Format::SavedModel),
        (content("named/saved_model.pbtxt"), Format::SavedModel),
        (content("int8.tflite"), Format::TfLite),
        (content("onnx/graph.onnx"), Format::Onnx),
        (PROGRAM.into(), Format::Mlir),
    ] {
        assert_eq!(read(gzipped(&content)).unwrap().format, format);
        assert_eq!(read(content).unwrap().format, format);
    }
}

#[test]
fn encodings_and_line_ends_change_nothing() {
    let text = "\n# a comment\nnode {\n  name: \"größe\"\n  op: \"NoOp\"\n}\n";
    let clean = read(text).unwrap().module;
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for variant in [
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.into_bytes(),
    ] {
        assert_eq!(read(variant).unwrap().module, clean);
    }
}

#[test]
fn a_format_that_is_not_read_says_what_to_do() {
    for (content, advice) in [
        (&b"ir_version: 10\n"[..], "onnx.save"),
        (b"\x14\0\0\0ORTM\0\0", ".onnx file"),
        (b"PK\x03\x04\0\0config.json model.weights.h5", ".export("),
        (b"PK\x03\x04\0\0archive/data.pkl", "torch.onnx.export"),
        (b"PK\x03\x04\0\0saved_model.pb", "unpack"),
        (b"\x89HDF\r\n\x1a\n\0", ".export("),
        (b"\x02\0\0\0\0\0\0\0{\"a\"", "no program"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        (&content("saver.index"), ".meta"),
    ] {
        let Err(Error::Unsupported(message)) = read(content) else { panic!("{advice}") };
        assert!(message.contains(advice), "{message}");
    }
}

#[test]
fn what_is_no_model_is_refused_with_its_cause() {
    let half = |content: Vec<u8>| content[..content.len() / 2].to_vec();
    for (content, cause) in [
        (b" \n".into(), "empty"),
        (b"Dear diary".into(), "not a model"),
        (b"\x01\x02\x03".into(), "not a model"),
        (half(gzipped(&content("graph.pb"))), "gzip"),
        (half(content("graph.pb")), "truncated"),
        (half(content("object_graph/saved_model.pb")), "truncated"),
        (half(content("int8.tflite")), "truncated"),
        (half(content("onnx/graph.onnx")), "truncated"),
        (b"node { name: 'a' ".into(), "ends inside"),
    ] {
        let message = refusal(content);
        assert!(message.contains(cause), "{message}");
    }
}

fn call_of(module: &str) -> String {
    format!(
        "node {{ name: 'call' op: 'XlaCallModule' attr {{ key: 'module' value {{ s: '{module}' }} }} }}"
    )
}

#[test]
fn the_program_inside_a_call_is_read() {
    let in_mlir = format!(r#""tf.XlaCallModule"() {{module = "{PROGRAM}"}} : () -> ()"#);
    for (content, call) in [
        (call_of(PROGRAM).into_bytes(), "XlaCallModule"),
        (in_mlir.into_bytes(), "tf.XlaCallModule"),
        (content("jax2tf.pb"), "XlaCallModule"),
    ] {
        let outer = read(content).unwrap().module;
        let inner = op(&outer, call).embedded_modules().next().unwrap();
        assert_eq!(op(inner, "stablehlo.abs").operands.len(), 1);
    }
}

#[test]
fn a_broken_program_inside_a_call_is_a_warning() {
    let model = read(call_of("func.func @")).unwrap();
    assert!(model.warnings[0].starts_with("the program inside `call` is not counted"));
}
