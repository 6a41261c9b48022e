//! Named dimensions, the names and numbers of results, and what the user may say wrongly.

use std::sync::Arc;

use opscope_ir::{DType, Port, Signature, TensorType};
use opscope_lower::{Lowered, Options};
use opscope_runtime::{PlanKind, Result};

use crate::harness::{lower, run, tensor};

/// A decoder's inputs, with the names that an ONNX file has for their axes.
fn decoder(options: &Options) -> Result<Lowered> {
    let text = "func.func @main(%mask: tensor<?x?xi64>, %ids: tensor<?x?xi64>,
                                %cache: tensor<?x2x?xf32>) { return }";
    let mut module = opscope_import::read(text.into(), &Default::default()).unwrap().module;
    let inputs = [("mask", "n,past + new"), ("ids", "n,new"), ("cache", "n,,past")];
    let port =
        |(name, _): (&str, _)| Port { name: name.into(), endpoint: None, ty: <_>::default() };
    let (name, function, outputs) = ("main".into(), "main".into(), Vec::new());
    module.bundle.signatures =
        vec![Signature { name, function, inputs: inputs.map(port).into(), outputs }];
    let axes = inputs.map(|(name, axes)| (name.into(), axes.split(',').map(Into::into).collect()));
    module.bundle.dimension_names = axes.into();
    opscope_lower::lower(&Arc::new(module), options)
}

fn dims(sizes: &[(&str, usize)]) -> Options {
    Options {
        dims: sizes.iter().map(|&(name, size)| (name.into(), size)).collect(),
        ..<_>::default()
    }
}

fn given(mut options: Options, inputs: &[(&str, &[usize])]) -> Options {
    let typed =
        inputs.iter().map(|&(name, shape)| (name.into(), TensorType::new(DType::I64, shape)));
    options.given.extend(typed);
    options
}

#[track_caller]
fn shapes(lowered: Result<Lowered>) -> Vec<Vec<usize>> {
    let Lowered { graph, failures, .. } = lowered.unwrap();
    assert!(failures.is_empty(), "{failures:?}");
    graph.inputs.values().map(|input| input.ty.shape.clone()).collect()
}

#[track_caller]
fn refused(lowered: Result<Lowered>, cause: &str) {
    let message = lowered.expect_err("it should be refused").to_string();
    assert!(message.contains(cause), "{message}");
}

#[test]
fn flags_bind_names_and_an_unbound_batch_is_one() {
    let options = dims(&[("past", 0), ("new", 3)]);
    assert_eq!(shapes(decoder(&options)), [vec![1, 3], vec![1, 3], vec![1, 2, 0]]);
    assert!(decoder(&options).unwrap().notices[0].contains("--dim n=N"));
}

#[test]
fn given_inputs_bind_names_for_the_others_and_solve_expressions() {
    let options = given(Options::default(), &[("ids", &[4, 3]), ("mask", &[4, 8])]);
    assert_eq!(shapes(decoder(&options))[2], [4, 2, 5]);
    let options = given(dims(&[("past", 5)]), &[("ids", &[4, 3])]);
    assert_eq!(shapes(decoder(&options))[0], [4, 8]);
}

#[test]
fn all_unbound_names_are_asked_for_at_once() {
    let Lowered { failures, unbound, .. } = decoder(&Options::default()).unwrap();
    assert_eq!(unbound, ["past".into(), "new".into()]);
    let causes: Vec<_> = failures.iter().map(|failure| &failure.cause).collect();
    assert_eq!(causes, ["mask is [n, past + new]: add --dim past=N --dim new=N"]);
}

#[test]
fn a_dim_that_names_nothing_or_contradicts_an_input_is_refused() {
    refused(decoder(&dims(&[("pasts", 1)])), "did you mean \"past\"");
    refused(decoder(&given(dims(&[("new", 2)]), &[("ids", &[1, 3])])), "\"new\", is set to 2");
}

const OPEN: &str = r#"func.func @main(%x: tensor<?x?x3xf32> loc("image")) { return }"#;

#[test]
fn an_axis_without_a_name_answers_to_its_number_or_to_the_users_name() {
    assert_eq!(lower(OPEN, &Options::default()).unwrap().unbound, ["arg0.1".into()]);
    assert_eq!(shapes(lower(OPEN, &dims(&[("batch", 8), ("image.1", 5)]))), [[8, 5, 3]]);
    let mut options = dims(&[("side", 4)]);
    options.named_shapes.insert("image".into(), ["b", "2*side", "3"].map(Into::into).into());
    assert_eq!(shapes(lower(OPEN, &options)), [[1, 8, 3]]);
}

#[test]
fn jax_names_its_symbolic_sizes_in_an_assertion() {
    let text = r#"func.func @main(%w: tensor<3xf32>, %x: tensor<?x?xf32>, %y: tensor<?xf32>) {
      %true = stablehlo.constant dense<true> : tensor<i1>
      stablehlo.custom_call @shape_assertion(%true) {error_message = "Expected value >= 1. Using the following polymorphic shapes specifications: args[1].shape = (b, t),args[2]['y'].shape = (floordiv(t, 2) + 1,). Obtained dimension variables: ."} : (tensor<i1>) -> ()
      return
    }"#;
    assert_eq!(shapes(lower(text, &dims(&[("t", 7)]))), [vec![3], vec![1, 7], vec![4]]);
}

#[test]
fn shapes_that_contradict_the_model_or_each_other_are_refused() {
    let stated = |shapes: &[(&str, [usize; 3])]| {
        let shapes = shapes.iter().map(|&(name, shape)| (name.into(), shape.into())).collect();
        lower(OPEN, &Options { shapes, ..Options::default() })
    };
    refused(stated(&[("image", [1, 2, 4])]), "cannot be 1x2x4xf32");
    refused(stated(&[("image", [1, 2, 3]), ("arg0", [2, 2, 3])]), "different values");
    // Though the real input fails, for lack of a size.
    refused(stated(&[("imgae", [1, 2, 3])]), "no input \"imgae\"");
}

#[test]
fn a_pattern_must_match_an_input() {
    let (patterns, sized) = (vec!["im*".to_owned(), "nope*".into()], dims(&[("arg0.1", 1)]));
    refused(lower(OPEN, &Options { freeze: patterns.clone(), ..sized.clone() }), "\"nope*\"");
    refused(lower(OPEN, &Options { freeze_except: patterns, ..sized }), "\"nope*\"");
}

#[test]
fn results_keep_their_names_and_lists_their_numbers() {
    let text = r#"!list = tensor<!tf_type.variant>
    func.func @main(%x: tensor<2x1xf32>) -> (!list {tf_saved_model.index_path = ["rows"]}, !list,
        tensor<2x1xf32> {jax.result_info = "same"}) {
      %any = "tf.Const"() {value = dense<-1> : tensor<i32>} : () -> tensor<i32>
      %tail = "tf.Const"() {value = dense<[[7.0, 8.0]]> : tensor<1x2xf32>} : () -> tensor<1x2xf32>
      %rows = "tf.TensorListFromTensor"(%x, %any) : (tensor<2x1xf32>, tensor<i32>) -> !list
      %more = "tf.TensorListPushBack"(%rows, %tail) : (!list, tensor<1x2xf32>) -> !list
      return %rows, %more, %x : !list, !list, tensor<2x1xf32>
    }"#;
    let graph = lower(text, &Options::default()).unwrap().graph;
    let names: Vec<_> = graph.result_names.iter().map(|n| (&*n.key, n.name.as_deref())).collect();
    assert_eq!(
        names,
        [("out0", Some("rows")), ("out1", None), ("out1.shapes", None), ("out2", Some("same"))]
    );
    let x = "[[1.0], [2.0]] : tensor<2x1xf32>";
    let expected = [
        x,
        "[1.0, 2.0, 7.0, 8.0] : tensor<4xf32>",
        "[[1, -1], [1, -1], [1, 2]] : tensor<3x2xi64>",
        x,
    ];
    assert_eq!(run(text, &[x], PlanKind::Fused, 1).unwrap(), expected.map(tensor));
}

#[test]
fn a_last_node_keeps_its_result_when_that_depends_on_data_or_is_left_out() {
    let text =
        "node { name: 'arg0' op: 'Placeholder' attr { key: 'dtype' value { type: DT_FLOAT } } }
        node { name: 'found' op: 'Where' input: 'arg0' }
        node { name: 'negated' op: 'Neg' input: 'found' }
        node { name: 'done' op: 'NoOp' input: '^arg0' }
        node { name: 'same' op: 'Identity' input: 'arg0' }";
    let x = "[0.0, 2.0, 3.0] : tensor<3xf32>";
    let expected = ["[[-1], [-2]] : tensor<2x1xi64>", x];
    assert_eq!(run(text, &[x], PlanKind::AsWritten, 1).unwrap(), expected.map(tensor));

    let options = given(Options::default(), &[("arg0", &[3])]);
    let graph = lower(&text.replace("'Neg'", "'Vendor'"), &options).unwrap().graph;
    assert_eq!(Vec::from_iter(graph.result_names.iter().map(|name| &*name.key)), ["out1"]);
}
