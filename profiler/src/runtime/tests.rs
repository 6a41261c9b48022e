//! The tying, on what `datasets/export/runtime_traces.py` recorded.

use std::path::{Path, PathBuf};

use opscope_reports::Runtime;
use opscope_runtime::OriginId;

use super::tie::{self, SourceOps};
use super::{Trace, read_trace};
use crate::measure::TimedStep;
use crate::workload::Workload;
use crate::{Model, Result, Settings};

const RUNS: usize = 2;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/traces").join(name)
}

struct Case(Model, Workload);

impl Case {
    fn new(model: &str) -> Case {
        Case::with(model, &Settings::default())
    }

    fn with(model: &str, settings: &Settings) -> Case {
        let model = Model::open(fixture(model)).unwrap();
        let workload = Workload::new(&model, settings).unwrap();
        Case(model, workload)
    }

    fn recorded(&self, runtime: Runtime, folder: &str) -> Vec<TimedStep> {
        let source = SourceOps::new(&self.0.module, &self.1.graph);
        tie::recording(runtime, &fixture(folder).join("recorded"), RUNS, &source).unwrap()
    }

    fn trace(&self, file: impl AsRef<Path>) -> Result<Trace> {
        read_trace(&fixture("").join(file), &self.0, &self.1)
    }

    /// A line for each step: its kernel, and its ops with the names of their outermost callers.
    fn listing(&self, steps: &[TimedStep]) -> Vec<String> {
        let origins = &self.1.graph.origins;
        let name = |id: OriginId| match origins[id].name() {
            Some(name) => name.to_string(),
            None => origins[id].op.to_string(),
        };
        let op = |&id: &OriginId| match std::iter::successors(origins[id].caller, |&id| {
            origins[id].caller
        })
        .last()
        {
            Some(caller) => format!("{} in {}", name(id), name(caller)),
            None => name(id),
        };
        let line = |step: &TimedStep| {
            format!(
                "{}: {}",
                step.kernel,
                step.origins.iter().map(op).collect::<Vec<_>>().join(" + ")
            )
        };
        steps.iter().map(line).collect()
    }
}

/// Requires these lines among the steps, and that every step is tied.
#[track_caller]
fn assert_holds(listing: &[String], lines: &[&str]) {
    let missing: Vec<_> =
        lines.iter().filter(|line| !listing.contains(&line.to_string())).collect();
    assert!(missing.is_empty(), "{missing:#?} are not among {listing:#?}");
    assert!(!listing.iter().any(|line| line.ends_with(": ")), "{listing:#?}");
}

fn sum(steps: &[TimedStep], run: usize) -> f64 {
    steps.iter().map(|step| step.times_ms[run]).sum()
}

#[test]
fn onnx_runtime_nodes_are_tied_with_and_without_the_optimized_model() {
    let case = Case::new("onnx/model.onnx");
    let trace = case.trace("onnx/recorded/profile.json").unwrap();
    assert_eq!((trace.runtime, trace.runs_ms.len()), (Runtime::OnnxRuntime, RUNS + 1));
    assert!(sum(&trace.steps, 1) <= trace.runs_ms[1]);
    for steps in [case.recorded(Runtime::OnnxRuntime, "onnx"), trace.steps] {
        let lines = [
            "Conv: conv1 + relu1",
            "Conv: conv2 + skip + relu2",
            "ReorderInput: conv1",
            "GlobalAveragePool: pool",
            "Flatten: flat",
            "ReduceMax: top",
            "MatMul: product in dense1",
            "Erf: erf in dense1",
            "MatMul: product in dense2",
            "If: choice",
            "MatMul: head in choice",
        ];
        assert_holds(&case.listing(&steps), &lines);
    }
}

#[test]
fn xnnpack_kernels_follow_the_order_of_their_partitions() {
    let case = Case::new("litert/model.tflite");
    // The file has the pointwise convolution second. The converter has numbered some names.
    let main = [
        "Convolution (NHWC, F32) IGEMM: relu1",
        "Convolution (NHWC, F32) IGEMM: conv21",
        "CUMSUM: sums",
        "Fully Connected (NC, F32) GEMM: pointwise1",
        "Multiply (ND): gate",
        "Mean (ND) Reduce2: pool",
        "WHILE: loop",
        "WHILE: loop",
    ];
    let recorded = case.recorded(Runtime::LiteRt, "litert");
    let listing = case.listing(&recorded);
    assert_eq!(listing[..main.len()], main);
    let inside = ["Static Reshape (NC): loop/product2 in loop", "TanH (NC): loop/Tanh1 in loop"];
    assert_holds(&listing, &inside);

    let average = (sum(&recorded, 0) + sum(&recorded, 1)) / 2.0;
    for file in ["litert/profile.csv", "litert/profile.pb"] {
        let trace = case.trace(file).unwrap();
        assert_eq!(case.listing(&trace.steps), listing);
        assert!((trace.runs_ms[0] - average).abs() < 1e-4, "{:?}, not {average}", trace.runs_ms);
    }
    assert_eq!(case.listing(&case.trace("litert/printed.txt").unwrap().steps), main);
}

#[test]
fn a_litert_loop_loses_the_time_of_its_body() {
    let events = std::fs::read(fixture("litert/recorded/events.json")).unwrap();
    type Event = (String, bool, usize, usize, f64);
    let runs: Vec<Vec<Event>> = serde_json::from_slice(&events).unwrap();
    let of_main: f64 = runs[0].iter().filter(|event| event.2 == 0).map(|event| event.4 / 1e3).sum();
    let steps = Case::new("litert/model.tflite").recorded(Runtime::LiteRt, "litert");
    assert!((sum(&steps, 0) - of_main).abs() < 1e-9);
}

#[test]
fn tensorflow_nodes_of_one_name_are_told_apart_by_their_loops() {
    let case = Case::new("tensorflow/model.pb");
    let trace = case.trace("tensorflow/logs").unwrap();
    assert_eq!((trace.runtime, trace.runs_ms.len()), (Runtime::TensorFlow, RUNS));
    assert!(sum(&trace.steps, 1) <= trace.runs_ms[1]);
    for steps in [case.recorded(Runtime::TensorFlow, "tensorflow"), trace.steps] {
        let lines = [
            "_FusedConv2D: conv1 + bias1 + relu1",
            "Conv2D: pointwise",
            "StatelessWhile: PartitionedCall/loop",
            "MatMul: loop/product in PartitionedCall/loop",
            "MatMul: loop/product in PartitionedCall_1/loop",
        ];
        assert_holds(&case.listing(&steps), &lines);
    }
}

#[test]
fn xla_products_are_found_without_their_names() {
    let case = Case::new("xla/model.mlir");
    let trace = case.trace("xla/jax.xplane.pb").unwrap();
    assert_eq!((trace.runtime, trace.runs_ms.len()), (Runtime::Xla, RUNS));
    assert!(sum(&trace.steps, 1) <= trace.runs_ms[1]);
    for steps in [case.recorded(Runtime::Xla, "xla"), trace.steps] {
        let listing = case.listing(&steps).join("\n").replace("jit(model)/", "");
        let listing: Vec<_> = listing.lines().map(String::from).collect();
        // As in `optimized.hlo`, the product with `key` runs first.
        let products: Vec<_> =
            listing.iter().filter_map(|line| line.strip_prefix("dot: ")).collect();
        let expected = ["key/bti,ij->btj/dot_general", "query/bti,ij->btj/dot_general"];
        assert_eq!(products, [expected[0], expected[1], "dot_general in loop/while"]);
        let lines = [
            "while: loop/while",
            "sine_bitcast_fusion: sin in loop/while",
            "tanh_multiply_fusion: tanh in head/jit(squash) + mul in head/jit(squash)",
        ];
        assert_holds(&listing, &lines);
    }
}

#[test]
fn a_copy_is_not_the_update_whose_name_its_bitcast_has() {
    let case = Case::new("repeated_cache/model.mlir");
    let steps = case.recorded(Runtime::Xla, "repeated_cache");
    let with = |op: &str| {
        let holds =
            |step: &&TimedStep| step.origins.iter().any(|&id| &*case.1.graph.origins[id].op == op);
        steps.iter().filter(holds).map(|step| &*step.kernel).collect::<Vec<_>>()
    };
    let updates = with("stablehlo.dynamic_update_slice");
    assert!(matches!(updates[..], [only] if only.contains("dynamic-update-slice")), "{updates:?}");
    assert!(with("stablehlo.reshape").contains(&"copy_bitcast_fusion"));
}

#[test]
fn without_its_program_a_jax_trace_fits_only_the_optimized_hlo() {
    let file = "xla/alone.trace.json.gz";
    let error = Case::new("xla/model.mlir").trace(file).err().unwrap();
    assert!(error.to_string().contains("give the .xplane.pb file"), "{error}");
    let case = Case::new("xla/optimized.hlo");
    let listing = case.listing(&case.trace(file).unwrap().steps);
    assert_holds(&listing, &["dot: dot.4", "dot: dot.5", "copy: copy.6"]);
}

#[test]
fn a_trace_of_another_model_is_refused() {
    let traces = [
        ("onnx/recorded/profile.json", "../cases/graphdef_resnet/model.pb"),
        ("litert/profile.csv", "../cases/tflite_mobilenet_int8/model.tflite"),
        ("litert/profile.pb", "tensorflow/model.pb"),
        ("tensorflow/logs", "../cases/graphdef_resnet/model.pb"),
        ("tensorflow/logs", "onnx/model.onnx"),
        ("xla/jax.xplane.pb", "../cases/stablehlo_scan_rnn/model.mlir"),
    ];
    for (trace, model) in traces {
        let error = Case::new(model).trace(trace).err().map(|error| error.to_string());
        assert!(
            error.as_ref().is_some_and(|e| e.contains("of another model")),
            "{trace}: {error:?}"
        );
    }
    let shapes = [("image".into(), vec![2, 16, 24, 24])].into();
    let larger = Case::with("onnx/model.onnx", &Settings { shapes, ..Settings::default() });
    let error = larger.trace("onnx/recorded/profile.json").err().unwrap();
    assert!(error.to_string().contains("other shapes"), "{error}");
}

#[test]
fn a_trace_that_is_cut_short_is_an_error_or_loses_nothing() {
    let traces = [
        ("onnx/recorded/profile.json", "onnx/model.onnx"),
        ("litert/printed.txt", "litert/model.tflite"),
        ("litert/profile.pb", "litert/model.tflite"),
        ("xla/alone.trace.json.gz", "xla/optimized.hlo"),
    ];
    let folder = tempfile::tempdir().unwrap();
    for (trace, model) in traces {
        let (case, content) = (Case::new(model), std::fs::read(fixture(trace)).unwrap());
        let whole = case.trace(trace).unwrap().steps;
        for length in (0..content.len()).step_by(content.len() / 40) {
            std::fs::write(folder.path().join("cut"), &content[..length]).unwrap();
            let cut = case.trace(folder.path().join("cut"));
            assert!(cut.ok().is_none_or(|cut| cut.steps == whole), "{length} bytes of {trace}");
        }
    }
}

#[test]
fn an_edited_op_profile_loses_no_row() {
    let case = Case::new("litert/model.tflite");
    let (text, file) = (
        std::fs::read_to_string(fixture("litert/profile.csv")).unwrap(),
        tempfile::NamedTempFile::new().unwrap(),
    );
    let read = |text: String| {
        std::fs::write(&file, text).unwrap();
        case.trace(file.path()).map(|trace| trace.steps)
    };
    let whole = read(text.clone()).unwrap();
    for (from, to) in [("\n", "\r"), ("\n", "\r\n"), ("\nWHILE", "\n,,,\nWHILE"), (",", ";")] {
        assert_eq!(read(text.replace(from, to)).unwrap(), whole, "{to:?}");
    }
    let error = read(text.replace("second]:2", "second]:2, checked")).unwrap_err();
    assert!(error.to_string().contains("this row of the op profile"), "{error}");
}

#[test]
fn a_recurrent_kernel_stands_for_its_time_steps_too() {
    let case = Case::new("rnn.tflite");
    let graph = &case.1.graph;
    let source = SourceOps::new(&case.0.module, graph);
    let recurrent = source.iter().filter(|(_, op)| op.kind().contains("SEQUENCE"));
    let kernel = |(op, _)| tie::Kernel { ops: vec![op], ..Default::default() };
    let steps = tie::steps(recurrent.map(kernel).collect(), &source);
    let all = graph.step_origins().filter(|&id| graph.origins[id].op.contains("SEQUENCE"));
    assert!(steps.iter().all(|step| step.origins.len() > 1) && !steps.is_empty(), "{steps:?}");
    assert!(steps.iter().flat_map(|step| step.origins.clone()).eq(all));
}
