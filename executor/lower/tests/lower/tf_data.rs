//! Lists, strings, tables, sparse tensors and examples. The programs and TensorFlow's results for
//! them come from `datasets/export/data_op_fixtures.py`.

use std::sync::LazyLock;

use opscope_lower::Options;
use opscope_runtime::ops::Op;
use opscope_runtime::{Graph, PlanKind};
use serde_json::Value;

use crate::harness::{failure, is_close, lower, run_with, tensor, texts};

static FAMILIES: LazyLock<Value> = LazyLock::new(|| {
    let text = flate2::read::GzDecoder::new(&include_bytes!("tf_data.json.gz")[..]);
    serde_json::from_str(&std::io::read_to_string(text).unwrap()).unwrap()
});

fn fetching(case: &Value) -> Options {
    let fetches = texts(&case["fetches"]).into_iter().map(Into::into).collect();
    Options { fetches, ..Options::default() }
}

/// Every program of a family agrees with TensorFlow, in both formats and under both plans.
fn check(family: &str) {
    let mut problems = Vec::new();
    for (name, case) in FAMILIES[family].as_object().unwrap() {
        let expected: Vec<_> = texts(&case["expected"]).into_iter().map(tensor).collect();
        for (format, options) in [("graphdef", fetching(case)), ("mlir", Options::default())] {
            for kind in [PlanKind::AsWritten, PlanKind::Fused] {
                let (text, inputs) = (case[format].as_str().unwrap(), texts(&case["inputs"]));
                let place = format!("{name} as {format}, {kind:?}");
                match run_with(text, &inputs, options.clone(), kind, 2) {
                    Err(error) => problems.push(format!("{place}: {error}")),
                    Ok(actual) => {
                        assert_eq!(actual.len(), expected.len(), "{place}");
                        let pairs = actual.iter().zip(&expected).enumerate();
                        problems.extend(pairs.filter(|(_, pair)| !is_close(*pair)).map(
                            |(index, (a, e))| format!("{place}: out{index} is {a:?}, not {e:?}"),
                        ));
                    }
                }
            }
        }
    }
    assert!(problems.is_empty(), "{}", problems.join("\n"));
}

macro_rules! families {
    ($($family:ident),*) => {$(
        #[test]
        fn $family() {
            check(stringify!($family));
        }
    )*};
}

families!(lists, arrays, strings, hashes, tables, sparse, embeddings, examples);

fn graph_of(family: &str, name: &str) -> Graph {
    let case = &FAMILIES[family][name];
    lower(case["graphdef"].as_str().unwrap(), &fetching(case)).unwrap().graph
}

#[test]
fn a_counted_loop_reads_and_writes_its_lists_in_planned_memory() {
    let graph = graph_of("lists", "recurrence_and_gradient");
    let lowered = |name: &str, is_wanted: fn(&Op) -> bool| {
        let nodes = graph.walk(Graph::MAIN).map(|id| &graph[id]);
        nodes.filter(|node| *graph.origins[node.origin].op == *name && is_wanted(&node.op)).count()
    };
    for name in ["TensorListGetItem", "TensorListSetItem", "TensorListStack", "AddN", "Sum"] {
        assert_eq!(lowered(name, |op| matches!(op, Op::Routine(_))), 0, "{name}");
    }
    assert_eq!(lowered("TensorListGetItem", |op| matches!(op, Op::Gather(_))), 2);
    // The gradient of a read adds one row, and not a whole list.
    assert_eq!(lowered("AddN", |op| matches!(op, Op::Scatter(_))), 1);
}

#[test]
fn a_sparse_embedding_has_a_known_shape() {
    let graph = graph_of("embeddings", "sparse_embedding");
    assert_eq!(graph.ty(graph.results[0]).shape, [4, 3]);
}

fn failure_of(family: &str, name: &str, inputs: &[&str]) -> String {
    failure(FAMILIES[family][name]["mlir"].as_str().unwrap(), inputs)
}

#[test]
fn bad_data_is_named() {
    let strings = |values: &str| format!("{values} : tensor<3x!tf_type.string>");
    let rows = "1.0 : tensor<3x2xf32>";
    for (message, cause) in [
        (failure_of("examples", "examples", &[&strings("\"text\"")]), "not a serialized"),
        (failure_of("examples", "examples", &[&strings("\"\"")]), "\"age\": it is required"),
        (failure_of("lists", "packed_list", &[rows, "3 : tensor<i32>"]), "3 is not in [0, 3)"),
        (
            failure_of("lists", "scatter_and_split", &[rows, "2000000000 : tensor<3xi32>"]),
            "of memory",
        ),
        (
            failure_of(
                "sparse",
                "rearranging",
                &["4 : tensor<5x2xi64>", "\"a\" : tensor<5x!tf_type.string>", "4 : tensor<2xi64>"],
            ),
            "[4, 4] is outside the shape [4, 4]",
        ),
    ] {
        assert!(message.contains(cause), "{message}");
    }
}
