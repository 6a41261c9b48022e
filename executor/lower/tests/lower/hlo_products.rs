//! Products, convolutions and batch norms.

use opscope_ir::DType;
use opscope_runtime::{Environment, PlanKind, Session};

use crate::harness::{self, lower, tensor, weight_types};
use crate::hlo::check;

#[test]
fn products_take_their_axes_in_any_order_and_widen() {
    check(
        "stablehlo.dot_general %a, %b, batching_dims = [1] x [2], contracting_dims = [0] x [1]",
        &[
            "[[[3.0, 1.0], [0.0, -2.0]], [[-2.0, -4.0], [-4.0, -4.0]], [[-3.0, 3.0], [1.0, 4.0]]] : tensor<3x2x2xf32>",
            "[[[0.0, 1.0], [4.0, 2.0], [1.0, 0.0]]] : tensor<1x3x2xf32>",
        ],
        &["[[[-11.0], [-13.0]], [[-8.0], [-10.0]]] : tensor<2x2x1xf32>"],
    );
    check(
        "stablehlo.dot %a, %b",
        &["[[100, -128]] : tensor<1x2xi8>", "[100, -128] : tensor<2xi8>"],
        &["[26384] : tensor<1xi32>"],
    );
    check(
        r#"stablehlo.einsum %a, %b, config = "ij,kj->ki""#,
        &["[[1.0, 2.0], [3.0, 4.0]] : tensor<2x2xf32>", "[[1.0, -1.0]] : tensor<1x2xf32>"],
        &["[[-1.0, -1.0]] : tensor<1x2xf32>"],
    );
}

#[test]
fn a_ragged_product_gives_each_run_of_rows_its_own_matrix() {
    check(
        r#""chlo.ragged_dot"(%a, %b, %c) {ragged_dot_dimension_numbers = #chlo.ragged_dot<
            lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1],
            lhs_ragged_dimensions = [0], rhs_group_dimensions = [0]>}"#,
        &[
            "[[1.0], [2.0], [3.0], [4.0]] : tensor<4x1xf32>",
            "[[[10.0]], [[100.0]]] : tensor<2x1x1xf32>",
            "[1, 2] : tensor<2xi32>",
        ],
        &["[[10.0], [200.0], [300.0], [0.0]] : tensor<4x1xf32>"],
    );
}

#[test]
fn a_convolution_takes_any_layout_cut_edges_and_a_reversed_window() {
    check(
        "stablehlo.convolution(%a, %b) dim_numbers = [f, b, 0]x[o, i, 0]->[0, f, b],
            window = {stride = [2], pad = [[-1, 2]], rhs_dilate = [2], reverse = [true]}
            {batch_group_count = 1, feature_group_count = 2}",
        &[
            "[[[1.0, 4.0, -2.0, 3.0, 2.0, -4.0]], [[-1.0, 3.0, 0.0, -4.0, 2.0, 2.0]]] : tensor<2x1x6xf32>",
            "[[[3.0, -3.0]], [[-4.0, 3.0]]] : tensor<2x1x2xf32>",
        ],
        &["[[[-3.0], [25.0]], [[-21.0], [-20.0]], [[12.0], [6.0]]] : tensor<3x2x1xf32>"],
    );
}

#[test]
fn a_spaced_out_input_is_a_transposed_convolution() {
    check(
        "stablehlo.convolution(%a, %b) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f],
            window = {pad = [[2, 1]], lhs_dilate = [2]}
            {batch_group_count = 1, feature_group_count = 2}",
        &[
            "[[[-4.0, 0.0, -4.0, -2.0], [0.0, -1.0, -1.0, -4.0]]] : tensor<1x2x4xf32>",
            "[[[-4.0, -3.0], [-4.0, 2.0]], [[0.0, 1.0], [-2.0, 1.0]], [[2.0, -1.0], [0.0, 4.0]]] : tensor<3x2x2xf32>",
        ],
        &["[[[-8.0, -4.0], [0.0, -6.0], [16.0, -7.0], [2.0, -5.0]]] : tensor<1x4x2xf32>"],
    );
    check(
        "stablehlo.convolution(%a, %b) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f],
            window = {stride = [2], pad = [[3, 0]], lhs_dilate = [3]}
            {batch_group_count = 1, feature_group_count = 1}",
        &["[[[3.0], [4.0], [-1.0]]] : tensor<1x3x1xf32>", "[[[2.0]], [[4.0]]] : tensor<2x1x1xf32>"],
        &["[[[0.0], [12.0], [0.0], [8.0], [-4.0]]] : tensor<1x5x1xf32>"],
    );
}

#[test]
fn swapped_operands_are_the_gradient_of_a_filter() {
    check(
        "stablehlo.convolution(%a, %b) dim_numbers = [f, 0, b]x[i, 0, o]->[0, b, f],
            window = {pad = [[1, -1]], rhs_dilate = [2]}
            {batch_group_count = 1, feature_group_count = 1}",
        &[
            "[[[1.0], [3.0], [2.0], [2.0], [-1.0], [3.0]], [[-3.0], [1.0], [2.0], [3.0], [0.0], [-1.0]]] : tensor<2x6x1xf32>",
            "[[[-2.0, -1.0], [0.0, 2.0], [4.0, -4.0]], [[4.0, 0.0], [-1.0, 2.0], [1.0, -2.0]]] : tensor<2x3x2xf32>",
        ],
        &["[[[10.0, -6.0]], [[-20.0, 11.0]]] : tensor<2x1x2xf32>"],
    );
    check(
        "stablehlo.convolution(%a, %b) dim_numbers = [f, 0, b]x[i, 0, o]->[0, b, f],
            window = {stride = [3]}
            {batch_group_count = 2, feature_group_count = 1}",
        &[
            "[[[-2.0, 2.0], [1.0, 0.0], [-1.0, 2.0], [-1.0, -2.0], [4.0, -2.0], [-2.0, 2.0]]] : tensor<1x6x2xf32>",
            "[[[1.0, -4.0], [-4.0, -1.0]]] : tensor<1x2x2xf32>",
        ],
        &["[[[-6.0, -8.0]], [[-17.0, 10.0]]] : tensor<2x1x2xf32>"],
    );
    check(
        "stablehlo.convolution(%a, %b) dim_numbers = [f, 0, b]x[i, 0, o]->[0, b, f],
            window = {pad = [[2, 1]], lhs_dilate = [2]}
            {batch_group_count = 1, feature_group_count = 1}",
        &[
            "[[[3.0, -1.0], [3.0, -2.0]]] : tensor<1x2x2xf32>",
            "[[[-2.0], [3.0], [3.0], [-4.0]]] : tensor<1x4x1xf32>",
        ],
        &["[[[9.0], [-3.0]], [[-3.0], [5.0]], [[3.0], [-4.0]]] : tensor<3x2x1xf32>"],
    );
}

#[test]
fn batch_norms_and_their_gradient() {
    check(
        r#""stablehlo.batch_norm_inference"(%a, %b, %c, %d, %e) {epsilon = 0.5 : f32, feature_index = 0}"#,
        &[
            "[[-4.0, 2.0], [-1.0, 1.0]] : tensor<2x2xf32>",
            "[1.0, 2.0] : tensor<2xf32>",
            "[3.0, 4.0] : tensor<2xf32>",
            "[1.0, -1.0] : tensor<2xf32>",
            "[0.5, 3.5] : tensor<2xf32>",
        ],
        &["[[-2.0, 4.0], [4.0, 6.0]] : tensor<2x2xf32>"],
    );
    check(
        r#""stablehlo.batch_norm_training"(%a, %b, %c) {epsilon = 0.5 : f32, feature_index = 1}"#,
        &[
            "[[-3.0, 3.0], [0.0, 4.0], [3.0, 2.0]] : tensor<3x2xf32>",
            "[1.0, 2.0] : tensor<2xf32>",
            "[3.0, 4.0] : tensor<2xf32>",
        ],
        &[
            "[[1.823303, 4.0], [3.0, 5.85164], [4.176697, 2.14836]] : tensor<3x2xf32>",
            "[0.0, 3.0] : tensor<2xf32>",
            "[6.0, 0.666667] : tensor<2xf32>",
        ],
    );
    check(
        r#""stablehlo.batch_norm_grad"(%a, %b, %c, %d, %e) {epsilon = 0.5 : f32, feature_index = 1}"#,
        &[
            "[[-2.0, 2.0], [-4.0, 1.0], [-1.0, 4.0]] : tensor<3x2xf32>",
            "[1.0, 2.0] : tensor<2xf32>",
            "[1.0, -1.0] : tensor<2xf32>",
            "[0.5, 3.5] : tensor<2xf32>",
            "[[-3.0, 4.0], [-4.0, 1.0], [1.0, 4.0]] : tensor<3x2xf32>",
        ],
        &[
            "[[26.0, -7.5], [43.0, -7.666667], [21.0, -13.16667]] : tensor<3x2xf32>",
            "[27.0, 17.0] : tensor<2xf32>",
            "[-6.0, 9.0] : tensor<2xf32>",
        ],
    );
}

#[test]
fn quantized_weights_stay_narrow() {
    let weights = "tensor<3x2x!quant.uniform<i4:f32:1, {0.5:1, 2.0:-2}>>";
    let text = format!(
        "func.func @main(%x: tensor<1x3xf32>) -> tensor<1x2xf32> {{
           %w = \"stablehlo.constant\"() {{value = dense<[[7, -8], [1, 0], [-3, 4]]> : tensor<3x2xi4>}} : () -> {weights}
           %y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (tensor<1x3xf32>, {weights}) -> tensor<1x2xf32>
           return %y : tensor<1x2xf32>
         }}"
    );
    let x = "[[1.0, 2.0, 3.0]] : tensor<1x3xf32>";
    harness::check(&text, &[x], &["[[-3.0, 32.0]] : tensor<1x2xf32>"]);
    let graph = lower(&text, &Default::default()).unwrap().graph;
    let mut session = Session::new(&graph, vec![tensor(x)], Environment::serial(1 << 20)).unwrap();
    for kind in [PlanKind::AsWritten, PlanKind::Fused] {
        assert_eq!(weight_types(&session.plan(kind).unwrap()), [DType::I4]);
    }
}
