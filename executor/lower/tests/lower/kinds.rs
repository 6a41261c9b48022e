//! An op's kind is the same in every dialect.

use opscope_runtime::ops::{Direction, WindowAxis};
use opscope_runtime::{Activation, OpKind};

use crate::harness::lower;

/// The kind of the one op of a function, whose arguments are `%a`, `%b`, ...
fn kind(op: &str, operands: &[&str], result: &str) -> Option<OpKind> {
    let types: Vec<_> = operands.iter().map(|shape| format!("tensor<{shape}xf32>")).collect();
    let arguments: Vec<_> =
        ('a'..).zip(&types).map(|(name, ty)| format!("%{name}: {ty}")).collect();
    let (arguments, types) = (arguments.join(", "), types.join(", "));
    let text = format!(
        "!r = tensor<{result}xf32>\nfunc.func @main({arguments}) -> !r {{\n%r = {op} : ({types}) -> !r\nreturn %r : !r\n}}"
    );
    let lowered = lower(&text, &Default::default()).unwrap();
    assert!(lowered.failures.is_empty(), "{:?}", lowered.failures);
    lowered.graph.origins.values().last().unwrap().kind.clone()
}

#[test]
fn a_convolution_has_its_window_and_groups() {
    let window = vec![WindowAxis::valid(5, 3, 2, 1), WindowAxis::valid(4, 2, 1, 1)];
    let expected = Some(OpKind::Convolution { direction: Direction::Forward, window, groups: 2 });
    for (op, filter) in [
        (
            r#""tf.DepthwiseConv2dNative"(%a, %b) {strides = [1, 2, 1, 1], padding = "VALID"}"#,
            "3x2x2x1",
        ),
        (
            r#""tfl.conv_2d"(%a, %b) {stride_h = 2, stride_w = 1, padding = "VALID", fused_activation_function = "RELU"}"#,
            "2x3x2x1",
        ),
        (
            "stablehlo.convolution(%a, %b) dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {stride = [2, 1]} {feature_group_count = 2, batch_group_count = 1}",
            "3x2x1x2",
        ),
    ] {
        assert_eq!(kind(op, &["1x5x4x2", filter], "1x2x3x2"), expected, "{op}");
    }
}

#[test]
fn an_op_that_is_made_of_others_has_its_own_kind() {
    let product = |is_batched| Some(OpKind::MatMul { is_batched });
    for (op, expected) in [
        (r#""tf.MatMul"(%a, %b)"#, product(false)),
        (r#""tfl.fully_connected"(%a, %b)"#, product(false)),
        (r#""tf.BatchMatMulV2"(%a, %b)"#, product(true)),
        (r#""tf.Einsum"(%a, %b) {equation = "ab,bc->ac"}"#, Some(OpKind::Einsum)),
        (r#""tfl.add"(%a, %b) {fused_activation_function = "RELU"}"#, None),
    ] {
        assert_eq!(kind(op, &["2x2"; 2], "2x2"), expected, "{op}");
    }
    for (op, expected) in [
        (r#""tf.Relu6"(%a)"#, OpKind::Activation(Activation::Relu6)),
        (r#""tfl.gelu"(%a) {approximate = true}"#, OpKind::Activation(Activation::GeluTanh)),
        (r#""tf.LRN"(%a)"#, OpKind::LocalResponseNorm),
        (r#""tfl.softmax"(%a) {beta = 1.0}"#, OpKind::Softmax),
    ] {
        assert_eq!(kind(op, &["1x2x2x2"], "1x2x2x2"), Some(expected), "{op}");
    }
    let norm = r#""stablehlo.batch_norm_inference"(%a, %b, %c, %d, %e) {epsilon = 0.1 : f32, feature_index = 1}"#;
    assert_eq!(
        kind(norm, &["3x2", "2", "2", "2", "2"], "3x2"),
        Some(OpKind::BatchNorm { is_training: false })
    );
}
