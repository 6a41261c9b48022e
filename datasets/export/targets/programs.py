"""What the TFLite converter takes only within a program: state, control flow and StableHLO."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from ai_edge_litert import interpreter as litert
from tensorflow.compiler.mlir.stablehlo import stablehlo
from tensorflow.compiler.tf2xla.python import xla

from tflite_writer import convert

from .rules import Rule, isolated

v1 = tf.compat.v1


def allowing_flex(converter: Any) -> Any:
    sets = tf.lite.OpsSet
    converter.target_spec.supported_ops = [sets.TFLITE_BUILTINS, sets.SELECT_TF_OPS]
    converter.allow_custom_ops = True
    return converter


def further_ops() -> None:
    """Adds the ops that no graph of the lowering's tests has, or has in no common form."""
    x, shape = v1.placeholder(tf.float32, (2, 4)), v1.placeholder(tf.int32, (2,))
    text, image = v1.placeholder(tf.string, (2,)), v1.placeholder(tf.float32, (1, 4, 4, 2))
    _ = [
        tf.raw_ops.RandomUniform(shape=shape, dtype=tf.float32),
        tf.raw_ops.RandomStandardNormal(shape=shape, dtype=tf.float32),
        tf.raw_ops.TruncatedNormal(shape=shape, dtype=tf.float32),
        tf.raw_ops.Multinomial(logits=x, num_samples=2),
        tf.raw_ops.SparseToDense(
            sparse_indices=shape, output_shape=[4], sparse_values=x[0, :2], default_value=0.0
        ),
        tf.raw_ops.StridedSlice(input=x, begin=[0, 1], end=[2, 3], strides=[1, 1]),
        tf.raw_ops.FakeQuantWithMinMaxVars(inputs=x, min=-1.0, max=1.0),
        tf.raw_ops.FakeQuantWithMinMaxVarsPerChannel(inputs=x, min=[-1.0] * 4, max=[1.0] * 4),
        tf.linalg.diag(x),
        tf.linalg.set_diag(x, x[0, :2]),
        tf.raw_ops.Unique(x=x[0]),
        tf.raw_ops.CheckNumerics(tensor=x, message=""),
        tf.raw_ops.StringToHashBucketFast(input=text, num_buckets=4),
        tf.raw_ops.AsString(input=x),
        tf.raw_ops.BatchMatMulV2(x=image, y=image, adj_y=True),
        tf.raw_ops.RFFT2D(input=image, fft_length=[4, 2]),
        xla.dynamic_update_slice(x, x[:1], shape),
    ]


def gathered(x: Any) -> Any:
    rows = tf.TensorArray(tf.float32, 2, element_shape=(4,)).unstack(x)
    kept = tf.TensorArray(tf.float32, 2, element_shape=(4,))
    _, kept = tf.while_loop(
        lambda at, _: at < rows.size(),
        lambda at, kept: (at + 1, kept.write(at, rows.read(at) * 2)),
        (0, kept),
    )
    return kept.stack()


def tensorflow_programs() -> dict[str, Callable[[], tuple[Any, Any]]]:
    """Each gives a function of a 2x4 matrix, and its state."""

    def stateless(function: Any) -> Callable[[], tuple[Any, Any]]:
        return lambda: (function, None)

    def stateful(use: Callable[[Any, Any], Any]) -> Callable[[], tuple[Any, Any]]:
        def make() -> tuple[Any, Any]:
            variable = tf.Variable(np.ones((2, 4), np.float32))
            return lambda x: use(variable, x), variable

        return make

    def table() -> tuple[Any, Any]:
        pairs = tf.lookup.KeyValueTensorInitializer(tf.constant([1], tf.int64), ["a"])
        held = tf.lookup.StaticHashTable(pairs, "")
        return lambda x: [held.lookup(tf.cast(x, tf.int64)), held.size()], held

    def asserted(x: Any) -> Any:
        with tf.control_dependencies([tf.raw_ops.Assert(condition=x[0, 0] > 0, data=[x])]):
            return x * 2

    def index(x: Any) -> Any:
        return tf.cast(x[0, 0], tf.int32)

    def counted(v: Any, x: Any) -> Any:
        return tf.while_loop(lambda y: y[0, 0] < 9, lambda y: [v.assign(y * 2) + 1], [x])

    return {
        "if": stateless(lambda x: tf.cond(x[0, 0] > 0, lambda: x * 2, lambda: x + 1)),
        "case": stateless(lambda x: tf.switch_case(index(x), [lambda: x * 2, lambda: x + 1])),
        "while": stateless(lambda x: tf.while_loop(lambda y: y[0, 0] < 9, lambda y: [y * 2], [x])),
        "list": stateless(gathered),
        "assert": stateless(asserted),
        "table": table,
        "assign": stateful(lambda v, x: v.assign(x) + 1),
        "add": stateful(lambda v, x: v.assign_add(x) + v.assign_sub(x * x)),
        "gather": stateful(lambda v, x: tf.gather(v, [index(x)])),
        "stateful if": stateful(lambda v, x: tf.cond(x[0, 0] > 0, lambda: v.assign(x), lambda: x)),
        "stateful while": stateful(counted),
    }


def op_types(graph: Any) -> set[str]:
    nodes = [*graph.node, *(node for one in graph.library.function for node in one.node_def)]
    return {node.op for node in nodes}


def ops_of_program(make: Callable[[], tuple[Any, Any]]) -> set[str]:
    """Raises unless builtins do for all of it."""
    function, state = make()
    convert(function, [np.ones((2, 4), np.float32)], "f32", state)
    traced = tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec((2, 4)))
    return op_types(traced.graph.as_graph_def())


def ops_of_dataflow() -> set[str]:
    """Branches and loops as TensorFlow 1 builds them."""
    v1.disable_control_flow_v2()
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, ())
        y = tf.cond(x > 0, lambda: x * 2, lambda: x + 1)
        y = tf.identity(v1.while_loop(lambda z: z < 9, lambda z: z * 2, [y]))
    v1.lite.TFLiteConverter(graph.as_graph_def(), [x], [y]).convert()
    return op_types(graph.as_graph_def())


UNARY = """abs cbrt ceil cosine count_leading_zeros exponential exponential_minus_one floor log
log_plus_one logistic negate not popcnt round_nearest_afz round_nearest_even rsqrt sign sine sqrt tan
tanh"""
BINARY = """add and atan2 divide maximum minimum multiply or power remainder shift_left
shift_right_arithmetic shift_right_logical subtract xor"""
REGION = """({ ^bb0(%p: tensor<E>, %q: tensor<E>): %v = stablehlo.OP %p, %q : tensor<E>
stablehlo.return %v : tensor<E> })"""
SUM, MOST = REGION.replace("OP", "add"), REGION.replace("OP", "maximum")
# The text that defines %r from %x and %y, 4x4 matrices of E, and the shape of %r. %z is a zero,
# %i an index, %k a column of indices and %m a mask.
STRUCTURED = {
    "broadcast_in_dim": ("%x, dims = [1, 2] : (M) -> R", "2x4x4xE"),
    "clamp": ("%x, %y, %x : M", "4x4xE"),
    "compare": ("LT, %x, %y : (M, M) -> R", "4x4xi1"),
    "concatenate": ("%x, %y, dim = 0 : (M, M) -> R", "8x4xE"),
    "convert": ("%x : (M) -> R", "4x4xi64"),
    "bitcast_convert": ("%x : (M) -> R", "4x4xui32"),
    "cholesky": ("%x : M", "4x4xE"),
    "dot": ("%x, %y : (M, M) -> R", "4x4xE"),
    "dot_general": ("%x, %y, contracting_dims = [1] x [0] : (M, M) -> R", "4x4xE"),
    "dynamic_slice": ("%x, %i, %i, sizes = [2, 2] : (M, I, I) -> R", "2x2xE"),
    "dynamic_update_slice": ("%x, %y, %i, %i : (M, M, I, I) -> R", "4x4xE"),
    "get_dimension_size": ("%x, dim = 0 : (M) -> R", "i32"),
    "iota": ("dim = 0 : R", "4x4xE"),
    "is_finite": ("%x : (M) -> R", "4x4xi1"),
    "optimization_barrier": ("%x : M", "4x4xE"),
    "pad": ("%x, %z, low = [1, 0], high = [0, 1], interior = [0, 0] : (M, S) -> R", "5x5xE"),
    "reduce_precision": ("%x, format = e5m10 : M", "4x4xE"),
    "reshape": ("%x : (M) -> R", "16xE"),
    "reverse": ("%x, dims = [0] : M", "4x4xE"),
    "select": ("%m, %x, %y : tensor<4x4xi1>, M", "4x4xE"),
    "slice": ("%x [0:2, 0:4:2] : (M) -> R", "2x2xE"),
    "transpose": ("%x, dims = [1, 0] : (M) -> R", "4x4xE"),
    "convolution": (
        """(%p4, %p4) dim_numbers = [b, 0, 1, f]x[o, 0, 1, i]->[b, 0, 1, f], window = {}
        {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (P, P) -> R""",
        "1x1x1x1xE",
    ),
    "while": (
        """(%a = %x, %n = %i) : M, I
        cond { %c = stablehlo.compare LT, %n, %i : (I, I) -> tensor<i1>
        stablehlo.return %c : tensor<i1> }
        do { %b = stablehlo.add %a, %a : M
        %o = stablehlo.add %n, %i : I
        stablehlo.return %b, %o : M, I }""",
        "4x4xE",
    ),
}
GENERIC = {
    "reduce": ("(%x, %z) " + SUM + " {dimensions = array<i64: 1>} : (M, S) -> R", "4xE"),
    "reduce_window": (
        "(%p4, %z) " + MOST + " {window_dimensions = array<i64: 1, 2, 2, 1>} : (P, S) -> R",
        "1x3x3x1xE",
    ),
    "gather": (
        """(%x, %k) {dimension_numbers = #stablehlo.gather<offset_dims = [1],
        collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>,
        slice_sizes = array<i64: 1, 4>} : (M, tensor<4x1xi32>) -> R""",
        "4x4xE",
    ),
    "scatter": (
        "(%x, %k, %y) "
        + SUM
        + """ {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1],
        inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}
        : (M, tensor<4x1xi32>, M) -> R""",
        "4x4xE",
    ),
    "sort": (
        """(%x) ({ ^bb0(%p: S, %q: S): %v = stablehlo.compare LT, %p, %q : (S, S) -> tensor<i1>
        stablehlo.return %v : tensor<i1> }) {dimension = 1 : i64} : (M) -> R""",
        "4x4xE",
    ),
    "case": (
        "(%i) ({ stablehlo.return %x : M }, { stablehlo.return %y : M }) : (I) -> R",
        "4x4xE",
    ),
}
ELEMENTS = {"f32": tf.float32, "i32": tf.int32, "i1": tf.bool, "i64": tf.int64, "ui32": tf.uint32}


def stablehlo_module(op: str, element: str) -> tuple[bytes, str]:
    """Raises if the op does not have that element type."""
    if op in GENERIC:
        text, result = f'"stablehlo.{op}"{GENERIC[op][0]}', GENERIC[op][1]
    else:
        plain = "%x : M" if op in UNARY.split() else "%x, %y : M"
        text, result = STRUCTURED.get(op, (plain, "4x4xE"))
        text = f"stablehlo.{op} {text}"
    zero = {"f32": "0.0", "i1": "false"}.get(element, "0")
    source = f"""func.func @main(%x: M, %y: M, %i: I, %k: tensor<4x1xi32>, %m: tensor<4x4xi1>) -> R {{
        %z = stablehlo.constant dense<{zero}> : S
        %p4 = stablehlo.reshape %x : (M) -> P
        {"%r, %unused" if op == "while" else "%r"} = {text}
        return %r : R }}"""
    shapes = {"M": "4x4xE", "S": "E", "I": "i32", "P": "1x4x4x1xE", "R": result}
    source = re.sub(r"\b[MSIPR]\b", lambda match: f"tensor<{shapes[match[0]]}>", source)
    source = re.sub(r"E(?=>)", element, source)
    version = stablehlo.get_minimum_version() if op != "tan" else stablehlo.get_current_version()
    return stablehlo.serialize_portable_artifact_str(source, version), result.replace("E", element)


def runs_as_builtins(op: str, element: str) -> bool:
    """The converter may keep a StableHLO op for which the runtime has no kernel."""
    module, result = stablehlo_module(op, element)
    *sizes, kind = result.split("x")
    with tf.Graph().as_default() as graph:
        specs: list[Any] = [(ELEMENTS[element], (4, 4))] * 2
        specs += [(tf.int32, ()), (tf.int32, (4, 1)), (tf.bool, (4, 4))]
        inputs = [v1.placeholder(*spec) for spec in specs]
        shape = [int(size) for size in sizes]
        [made] = xla.call_module(
            inputs, module=module, version=9, Tout=[ELEMENTS[kind]], Sout=[shape], platforms=["CPU"]
        )
        output = tf.identity(made)
    content = v1.lite.TFLiteConverter(graph.as_graph_def(), inputs, [output]).convert()
    litert.Interpreter(model_content=content).allocate_tensors()
    return True


def stablehlo_rules() -> Iterator[Rule]:
    types = defaultdict(list)
    for op in [*UNARY.split(), *BINARY.split(), *STRUCTURED, *GENERIC]:
        for element in ("f32", "i32", "i1"):
            if isolated(runs_as_builtins, op, element):
                types[op].append(element.replace("i1", "bool"))
    for op, taken in types.items():
        place = {"select": 1}.get(op, 0)
        has_data = op not in ("iota", "while", "case")
        yield f"stablehlo.{op}", {"operand_types": {place: taken}} if has_data else {}


def rules(known: set[str]) -> Iterator[Rule]:
    """`known` are the ops that have rules from trials of their own."""
    found = isolated(ops_of_dataflow) or set()
    for name, make in tensorflow_programs().items():
        ops = isolated(ops_of_program, make)
        print(f"program {name}:", "converts" if ops else "does not convert", flush=True)
        found |= ops or set()
    yield from ((f"tf.{op}", {}) for op in found if f"tf.{op}" not in known)
    yield from stablehlo_rules()
