"""Ops that only old graphs, or TensorFlow's own optimisers, contain."""

from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.compiler.xla import xla_data_pb2
from tensorflow.python.framework import op_def_library, op_def_registry, test_util

from .arithmetic import complexes
from .cases import Case, apply, distinct, flags, given, op, positives, program, reals, v1, variable
from .flow import with_frames
from .networks import compiled

SAME = {"strides": [1, 1, 1, 1], "padding": "SAME"}
VOLUME = {"strides": [1, 1, 1, 1, 1], "padding": "SAME"}


def old(case: Case) -> Case:
    """In a graph of the version in which the op was still allowed."""

    def build(*operands: Any) -> Any:
        test_util.set_producer_version(v1.get_default_graph(), 6)
        return case.build(*operands)

    return Case(case.name, build, case.arguments, case.reference)


def like(case: Case, reference: Callable[..., Any]) -> Case:
    case.reference = reference
    return case


def hidden(name: str, **arguments: Any) -> Any:
    """The results of an op that has no Python function."""
    definition = op_def_registry.get(name)
    counts = {operand.number_attr for operand in definition.input_arg}
    optional = {one.name for one in definition.attr if one.HasField("default_value")}
    defaults = dict.fromkeys(optional - counts)
    return op_def_library._apply_op_helper(name, **{**defaults, **arguments})[3]


def plain() -> Iterator[Case]:
    for name in ("DebugIdentityV2", "GuaranteeConst", "PreventGradient", "StopGradient"):
        yield op(name, reals(3))
    yield from (op(name, reals(3), "x") for name in ("CheckNumerics", "CheckNumericsV2"))
    yield op("IdentityN", [reals(2), flags(3)])
    yield op("ToBool", given(0.5))
    yield program("HostConst", lambda x: x + hidden("HostConst", value=PAIR, dtype=1)[0], reals(2))
    yield op("DeviceIndex", ["GPU", "CPU"])
    yield like(op("AccumulateNV2", [reals(3), reals(3)], [3]), lambda terms, _: tf.add_n(terms))
    yield op("BiasAddV1", reals(2, 3), reals(3))
    yield op("ConjugateTranspose", complexes(2, 3), [1, 0])
    yield op("MatrixDiagPartV2", reals(3, 4), [-1, 1], 9.0)
    yield op("MatrixSetDiagV2", reals(3, 4), reals(2, 3), [1, 2])
    yield op("ParallelConcat", [reals(1, 2), reals(1, 2)], [2, 2])
    yield op("ParallelDynamicStitch", [given([2, 0]), given([1])], [reals(2, 2), reals(1, 2)])
    yield op("ScatterNdNonAliasingAdd", reals(4), given([[1], [3], [1]]), reals(3))
    yield op("SparseMatMul", reals(2, 3), reals(2, 3), transpose_b=True)
    places, gradient = given([2, 0], tf.int64), reals(4)
    yield op("SparseFillEmptyRowsGrad", places, gradient)
    yield op("RaggedFillEmptyRowsGrad", places, gradient)
    yield old(like(op("TopK", distinct(2, 5), 2), tf.math.top_k))
    yield old(op("QuantizeAndDequantize", reals(6), num_bits=4))
    statistics = [reals(2), positives(2), reals(2), reals(2)]
    yield old(op("BatchNormWithGlobalNormalization", reals(1, 2, 2, 2), *statistics, 0.01, True))
    yield program("optional", lambda x: tf.experimental.Optional.from_value(x).has_value(), reals())
    yield op("Multinomial", given([[0.0, -1e9, 0.0], [1.0, 0.5, 0.0]]), 7, seed=3, seed2=4)
    yield program("algorithm", lambda: [tf.raw_ops.StatelessRandomGetAlg()])
    yield op("StatelessRandomGetKeyCounterAlg", given([1, 2]))
    key, counter = given([1], tf.uint64), given([2, 3], tf.uint64)
    yield program("StatelessShuffle", sorted_shuffle, distinct(9), key, counter)


PAIR = tf.make_tensor_proto([1.0, 2.0])


def sorted_shuffle(*operands: Any) -> Any:
    """The order is not TensorFlow's."""
    return tf.sort(apply("StatelessShuffle", *operands, 1))


def products() -> Iterator[Case]:
    x, w, dy, bias = reals(1, 3, 3, 2), reals(2, 2, 2, 3), reals(1, 3, 3, 3), reals(3)
    yield like(
        op("Conv2DBackpropInputV2", x, w, dy, **SAME),
        lambda x, w, dy: apply("Conv2DBackpropInput", x.shape, w, dy, **SAME),
    )
    yield like(
        op("Conv2DBackpropFilterV2", x, w, dy, **SAME),
        lambda x, w, dy: apply("Conv2DBackpropFilter", x, w.shape, dy, **SAME),
    )
    volumes = [reals(1, 2, 2, 2, 2), reals(2, 1, 2, 2, 3), reals(1, 2, 2, 2, 3)]
    for name in ("Conv3DBackpropInput", "Conv3DBackpropFilter"):
        yield old(op(name, *volumes, **VOLUME))

    def fused(name: str, plain: str, sides: str, *operands: Any, **attributes: Any) -> Case:
        """With a bias and a ReLU."""
        more: dict[str, Any] = {"host_args": [], "num_args": 1} if name == "Conv2D" else {}

        def build(left: Any, right: Any, bias: Any) -> Any:
            named = dict(zip(sides.split(), (left, right), strict=True), **attributes, **more)
            return hidden(f"_Fused{name}", args=[bias], fused_ops=["BiasAdd", "Relu"], **named)

        def reference(left: Any, right: Any, bias: Any) -> Any:
            return tf.nn.relu(apply(plain, left, right, **attributes) + bias)

        return Case(f"Fused{name}", build, operands, reference)

    depthwise = "DepthwiseConv2dNative"
    yield fused("Conv2D", "Conv2D", "input filter", x, w, bias, **SAME)
    yield fused("Conv3D", "Conv3D", "input filter", *volumes[:2], bias, **VOLUME)
    yield fused(depthwise, depthwise, "input filter", x, w, reals(6), **SAME)
    yield fused("MatMul", "MatMul", "a b", reals(2, 4), reals(3, 4), bias, transpose_b=True)

    def fused_norm(x: Any, side: Any, *statistics: Any) -> Any:
        named = dict(zip(("scale", "offset", "mean", "variance"), statistics, strict=True))
        options = {"activation_mode": "Relu", "is_training": False}
        return hidden("_FusedBatchNormEx", x=x, side_input=[side], **named, **options)[0]

    def plain_norm(x: Any, side: Any, *statistics: Any) -> Any:
        return tf.nn.relu(apply("FusedBatchNormV3", x, *statistics, is_training=False)[0] + side)

    operands = (reals(1, 2, 1, 4), reals(1, 2, 1, 4), reals(4), reals(4), reals(4), positives(4))
    yield Case("FusedBatchNormEx", fused_norm, operands, plain_norm)


def compiler_ops() -> Iterator[Case]:
    dot = xla_data_pb2.DotDimensionNumbers(
        lhs_contracting_dimensions=[0], rhs_contracting_dimensions=[1]
    )
    numbers = xla_data_pb2.ConvolutionDimensionNumbers(
        input_feature_dimension=1,
        input_spatial_dimensions=[2],
        kernel_input_feature_dimension=1,
        kernel_spatial_dimensions=[2],
        output_feature_dimension=1,
        output_spatial_dimensions=[2],
    )

    def convolve(x: Any, w: Any) -> Any:
        return xla.conv(x, w, [1], [[1, 2]], [2], [1], numbers)

    builds: list[tuple[Any, ...]] = [
        ("XlaDot", lambda x, y: xla.dot_general(x, y, dot), reals(3, 2), reals(4, 3)),
        ("XlaConv", convolve, reals(1, 2, 4), reals(3, 2, 2)),
        ("XlaEinsum", lambda x, y: xla.einsum(x, y, "ab,cb->ca"), reals(2, 3), reals(4, 3)),
        ("XlaDynamicSlice", lambda x, at: xla.dynamic_slice(x, at, [2]), reals(5), given([4])),
        ("XlaDynamicUpdateSlice", xla.dynamic_update_slice, reals(5), reals(2), given([4])),
        ("XlaOptimizationBarrier", xla.optimization_barrier, reals(2), reals(3)),
    ]
    yield from (compiled(program(*build)) for build in builds)
    yield like(program("XlaSharding", xla.sharding, reals(2)), tf.identity)


def after(effect: Any, then: Callable[[], Any]) -> Any:
    with tf.control_dependencies([effect]):
        return then()


def tables() -> Iterator[Case]:
    keys = tf.int64

    def new(name: str, *markers: int, **options: Any) -> Any:
        """A dense table has marker keys in place of the keys' type."""
        first = [tf.constant(key, keys) for key in markers] or [keys]
        return apply(name, *first, tf.float32, **options)

    def filled(name: str, fill: str, *markers: int, **options: Any) -> Case:
        version = "" if fill in ("InitializeTable", "LookupTableImport") else "V2"

        def build(values: Any) -> Any:
            table = new(name, *markers, **options)
            default, wanted = tf.zeros_like(values[0]), tf.constant([5, 4, 3], keys)
            done = apply(fill, table, tf.constant([3, 5], keys), values)
            find = f"LookupTableFind{version}"
            size = after(done, lambda: apply(f"LookupTableSize{version}", table))
            return [after(done, lambda: apply(find, table, wanted, default)), size]

        return program(name, build, reals(2, *options.get("value_shape", [])))

    yield filled("HashTable", "InitializeTable")
    yield filled("AnonymousHashTable", "InitializeTableV2")
    yield filled("MutableHashTable", "LookupTableImport")
    yield filled("MutableHashTableOfTensors", "LookupTableImport", value_shape=[2])
    yield filled("MutableHashTableV2", "LookupTableInsertV2")
    yield filled("AnonymousMutableHashTable", "LookupTableInsertV2")
    yield filled("AnonymousMutableHashTableOfTensors", "LookupTableInsertV2", value_shape=[2])
    yield filled("AnonymousMutableDenseHashTable", "LookupTableInsertV2", -1, -2)

    def exported(values: Any) -> Any:
        table = new("MutableHashTable")
        done = apply("LookupTableInsert", table, tf.constant([3], keys), values)
        return after(done, lambda: apply("LookupTableExport", table, keys, tf.float32))

    yield program("LookupTableExport", exported, reals(1))
    # TensorFlow's kernel for the first version no longer runs.
    newer = filled("MutableDenseHashTableV2", "LookupTableInsertV2", -1, -2)
    yield like(filled("MutableDenseHashTable", "LookupTableImport", -1), newer.build)


def stack(x: Any) -> Any:
    handle, other = apply("Stack", tf.float32), apply("StackV2", 2, tf.float32)
    top = after(apply("StackPush", handle, x), lambda: apply("StackPop", handle, tf.float32))
    closed = after(top, lambda: [apply("StackClose", handle), apply("StackCloseV2", other)])
    return after(tf.group(closed), lambda: top * 2)


def tensor_array(x: Any) -> Any:
    def v2(name: str, *operands: Any, **attributes: Any) -> Any:
        return apply(f"TensorArray{name}V2", *operands, **attributes)

    array, pieces = (v2("", size, tf.float32, clear_after_read=False) for size in (3, 2))
    flow = v2("Write", array, 1, x[0] * 2, v2("Scatter", array, [2, 0], x, 0.0))
    joined = v2("Concat", pieces, v2("Split", pieces, x, [1, 1], 0.0), tf.float32)[0]
    shadow = v2("Grad", array, flow, "gradients")
    results = [
        joined,
        v2("Gather", array, [0, 1, 2], flow, tf.float32),
        v2("Size", array, flow),
        v2("Read", shadow, 1, v2("Write", shadow, 1, x[1], flow), tf.float32),
    ]
    newer = apply("TensorArrayV3", 1, tf.float32)[0]
    closed = after(
        tf.group(results), lambda: [v2("Close", pieces), apply("TensorArrayCloseV3", newer)]
    )
    return after(tf.group(closed), lambda: [tf.identity(result) for result in results])


def references(x: Any, p: Any) -> Any:
    """A branch and a loop that pass a reference variable on."""
    chosen = apply("RefMerge", list(apply("RefSwitch", x, p)))[0]

    def body(i: Any, x: Any) -> Any:
        return i + 1, apply("RefIdentity", x)

    steps, last = tf.while_loop(lambda i, _: i < 3, body, [0, x])
    return [chosen * 2, steps, last + 1, apply("IsVariableInitialized", x)]


def first_variable(x: Any) -> Any:
    return apply("Assign", apply("Variable", [2], tf.float32), x) * 2


def resources(handle: Any, x: Any) -> Any:
    spare = apply("VarHandleOp", tf.float32, [2], shared_name="spare")
    destroyed = after(
        apply("AssignVariableOp", spare, x), lambda: apply("DestroyResourceOp", spare)
    )
    ready = tf.group(destroyed, apply("DisableCopyOnRead", handle))
    read = after(ready, lambda: hidden("_ReadVariablesOp", resources=[handle], dtypes=[tf.float32]))
    return [*read, apply("VarIsInitializedOp", handle)]


def state() -> Iterator[Case]:
    yield program("stack", stack, reals(2))
    yield old(program("TensorArrayV2", tensor_array, reals(2, 3)))
    yield program(
        "references", with_frames(references), variable(reals(2), "reference"), given(True)
    )
    yield program("Variable", first_variable, reals(2))
    yield program("resources", resources, variable(reals(2)), reals(2))
    yield program(
        "SwitchN",
        lambda x, index: hidden("_SwitchN", data=x, output_index=index, num_outs=3)[1] * 2,
        reals(2),
        1,
    )


def cases() -> Iterator[Case]:
    for family in (plain, products, compiler_ops, tables, state):
        yield from family()
