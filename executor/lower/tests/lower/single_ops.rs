//! The simple ops of StableHLO, CHLO, MHLO and MLIR's own dialects. The programs in the archive, and
//! JAX's results for them, come from `datasets/export/single_op_fixtures.py`.

use opscope_runtime::PlanKind;
use serde_json::Value;

use crate::harness::{check, failure, run, tensor, texts};

/// Only the relative error counts, since many cases lie at the ends of a function's range.
#[test]
fn each_op_gives_what_jax_does() {
    let packed = flate2::read::GzDecoder::new(&include_bytes!("single_ops.json.gz")[..]);
    let cases: Vec<Value> =
        serde_json::from_str(&std::io::read_to_string(packed).unwrap()).unwrap();
    let problem = |case: &Value| {
        let (text, name) = (case["text"].as_str().unwrap(), &case["name"]);
        let expected: Vec<_> = texts(&case["results"]).into_iter().map(tensor).collect();
        let actual = match run(text, &texts(&case["inputs"]), PlanKind::AsWritten, 1) {
            Ok(actual) => actual,
            Err(error) => return Some(format!("{name}: {error}")),
        };
        assert_eq!(actual.len(), expected.len(), "{name}");
        let mut pairs = actual.iter().zip(&expected);
        let wrong = pairs.find_map(|(a, e)| crate::tensorflow::compare(a, e, 1e-37).err());
        wrong.map(|error| format!("{name}: {error}"))
    };
    let problems: Vec<_> = cases.iter().filter_map(problem).collect();
    assert!(!cases.is_empty() && problems.is_empty(), "{}", problems.join("\n"));
}

const PAIR: &str = "[1.0, 2.0] : tensor<2xf32>";

#[test]
fn checks_pass_equal_values_and_no_others() {
    let call = |target| format!("stablehlo.custom_call @check.{target}(%a, %b) : (!p, !p) -> ()");
    let constant = "check.expect_eq_const %b, dense<[1.0, 2.0]> : tensor<2xf32>".to_owned();
    for assertion in [call("eq"), call("expect_eq"), call("expect_almost_eq"), constant] {
        let text = format!(
            "!p = tensor<2xf32>\nfunc.func @main(%a: !p, %b: !p) {{\n{assertion}\nreturn\n}}"
        );
        check(&text, &[PAIR, PAIR], &[]);
        assert!(failure(&text, &[PAIR, "[1.0, 2.5] : tensor<2xf32>"]).contains("2.5"));
    }
}

#[test]
fn tokens_and_wrappers_leave_values_alone() {
    let text = r#"!p = tensor<2xf32>
    func.func @main(%a: !p) -> (!p, !p, !p) {
      %first = stablehlo.create_token : !stablehlo.token
      %all = stablehlo.after_all %first, %first : !stablehlo.token
      %b = "mhlo.add_dependency"(%a, %all) : (!p, !stablehlo.token) -> !p
      "sdy.sharding_group"(%b) {group_id = 0} : (!p) -> ()
      stablehlo.custom_call @xla_python_cpu_callback(%b) : (!p) -> ()
      %fused = "mhlo.fusion"(%b) ({
      ^bb0(%x: !p):
        %y = mhlo.add %x, %x : !p
        "mhlo.return"(%y) : (!p) -> ()
      }) : (!p) -> !p
      %f = func.constant @square : (!p) -> !p
      %squared = func.call_indirect %f(%fused) : (!p) -> !p
      %same = builtin.unrealized_conversion_cast %squared : !p to !p
      return %b, %fused, %same : !p, !p, !p
    }
    func.func private @square(%x: !p) -> !p {
      %y = stablehlo.multiply %x, %x : !p
      return %y : !p
    }"#;
    check(text, &[PAIR], &[PAIR, "[2.0, 4.0] : tensor<2xf32>", "[4.0, 16.0] : tensor<2xf32>"]);
}

/// The results follow from the dialects' definitions.
#[test]
fn shapes_are_computed() {
    let text = r#"!s = !shape.shape
    !n = !shape.size
    !w = !shape.witness
    !v = tensor<?xindex>
    func.func @main(%a: tensor<2x1x3xf32>) -> (!v, !v, tensor<5xindex>, tensor<?x?xf32>) {
      %open = tensor.cast %a : tensor<2x1x3xf32> to tensor<?x?x?xf32>
      %own = "shape.shape_of"(%open) : (tensor<?x?x?xf32>) -> !s
      %given = shape.const_shape [4, 1] : tensor<2xindex>
      %other = "shape.from_extent_tensor"(%given) : (tensor<2xindex>) -> !s
      %true = arith.constant true
      %w0 = shape.const_witness true
      %w1 = "shape.cstr_broadcastable"(%own, %other) : (!s, !s) -> !w
      %w2 = "shape.cstr_eq"(%own, %own) : (!s, !s) -> !w
      %w3 = shape.cstr_require %true, "holds"
      %w = "shape.assuming_all"(%w0, %w1, %w2, %w3) : (!w, !w, !w, !w) -> !w
      %both = shape.assuming %w -> (!s) {
        %r = "shape.broadcast"(%own, %other) : (!s, !s) -> !s
        shape.assuming_yield %r : !s
      }
      %two = shape.const_size 2
      %head, %tail = "shape.split_at"(%both, %two) : (!s, !n) -> (!s, !s)
      %turned = "shape.concat"(%tail, %head) : (!s, !s) -> !s
      %rank = "shape.rank"(%other) : (!s) -> !n
      %count = "shape.num_elements"(%both) : (!s) -> !n
      %last = "shape.get_extent"(%both, %two) : (!s, !n) -> !n
      %sum = "shape.add"(%count, %rank) : (!n, !n) -> !n
      %product = "shape.mul"(%last, %two) : (!n, !n) -> !n
      %c0 = arith.constant 0 : index
      %rows = tensor.dim %open, %c0 : tensor<?x?x?xf32>
      %axes = tensor.rank %open : tensor<?x?x?xf32>
      %size = "shape.index_to_size"(%axes) : (index) -> !n
      %made = "shape.from_extents"(%size, %two) : (!n, !n) -> !s
      %i0 = "shape.size_to_index"(%sum) : (!n) -> index
      %i1 = "shape.size_to_index"(%product) : (!n) -> index
      %numbers = tensor.from_elements %i0, %i1, %rows, %axes, %c0 : tensor<5xindex>
      %v0 = "shape.to_extent_tensor"(%turned) : (!s) -> !v
      %v1 = "shape.to_extent_tensor"(%made) : (!s) -> !v
      %matrix = "tensor.reshape"(%open, %v1) : (tensor<?x?x?xf32>, !v) -> tensor<?x?xf32>
      return %v0, %v1, %numbers, %matrix : !v, !v, tensor<5xindex>, tensor<?x?xf32>
    }"#;
    let expected = [
        "[3, 2, 4] : tensor<3xi64>",
        "[3, 2] : tensor<2xi64>",
        "[26, 6, 2, 3, 0] : tensor<5xi64>",
        "7.0 : tensor<3x2xf32>",
    ];
    check(text, &["7.0 : tensor<2x1x3xf32>"], &expected);
}

/// They give what the ops with attributes do.
#[test]
fn calls_take_their_sizes_as_operands() {
    let text = r#"!v = tensor<1xi64>
    !f = tensor<f32>
    !s = tensor<2xui64>
    func.func @main(%a: tensor<4xf32>, %state: !s) -> (tensor<2xf32>, tensor<3xi1>, tensor<4xf32>) {
      %zero = stablehlo.constant dense<0.0> : tensor<f32>
      %one = stablehlo.constant dense<1> : tensor<1xi64>
      %two = stablehlo.constant dense<2> : tensor<1xi64>
      %three = stablehlo.constant dense<3> : tensor<1xi64>
      %edges = stablehlo.constant dense<[[1, 0]]> : tensor<1x2xi64>
      %sums = stablehlo.custom_call @stablehlo.dynamic_reduce_window(%a, %zero, %two, %two, %one, %one, %edges)
        {called_computations = [@add]} : (tensor<4xf32>, !f, !v, !v, !v, !v, tensor<1x2xi64>) -> tensor<2xf32>
      %given:2 = stablehlo.custom_call @stablehlo.dynamic_rng_bit_generator(%state, %three)
        {rng_algorithm = #stablehlo<rng_algorithm THREE_FRY>} : (!s, !v) -> (!s, tensor<3xui32>)
      %stated:2 = stablehlo.rng_bit_generator %state, algorithm = THREE_FRY : (!s) -> (!s, tensor<3xui32>)
      %same = stablehlo.compare EQ, %given#1, %stated#1 : (tensor<3xui32>, tensor<3xui32>) -> tensor<3xi1>
      %own = "stablehlo.collective_broadcast"(%a) {replica_groups = dense<0> : tensor<1x1xi64>}
        : (tensor<4xf32>) -> tensor<4xf32>
      return %sums, %same, %own : tensor<2xf32>, tensor<3xi1>, tensor<4xf32>
    }
    func.func private @add(%x: !f, %y: !f) -> !f {
      %z = stablehlo.add %x, %y : !f
      return %z : !f
    }"#;
    let numbers = "[1.0, 2.0, 3.0, 4.0] : tensor<4xf32>";
    check(
        text,
        &[numbers, "[1, 2] : tensor<2xui64>"],
        &["[1.0, 5.0] : tensor<2xf32>", "true : tensor<3xi1>", numbers],
    );
}
