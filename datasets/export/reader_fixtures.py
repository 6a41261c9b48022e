"""Writes the TensorFlow and TFLite files that the readers' tests use.

python datasets/export/reader_fixtures.py executor/import/tests/formats/fixtures
"""

import os
import shutil
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as litert_schema
from flatbuffers import flexbuffers
from jax.experimental import jax2tf
from tensorflow.core.framework import graph_debug_info_pb2
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.tools import flatbuffer_utils

from tflite_writer import Assembler

v1 = tf.compat.v1


def counting(*shape: int) -> np.ndarray:
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def graph() -> None:
    """One graph, binary and as text: constants of every encoding, and a function."""

    def split(x: Any, table: Any) -> tuple[Any, ...]:
        _, index = tf.unique(x)
        parts = tf.raw_ops.SparseSplit(
            split_dim=0, indices=[[0], [1]], values=x, shape=[2], num_split=2, name="parts"
        )
        table.assign_add(tf.ones([2, 3]))
        return index, parts.output_values[1]

    with tf.Graph().as_default() as result:
        for name in (
            "float16",
            "bfloat16",
            "float32",
            "float64",
            "int8",
            "int16",
            "int32",
            "int64",
        ):
            tf.constant(-3, tf.as_dtype(name), [2, 3], name=f"splat/{name}")
            tf.constant([-3, 5], tf.as_dtype(name), name=f"dense/{name}")
        for name in ("uint8", "uint16", "uint32", "uint64"):
            tf.constant(200, tf.as_dtype(name), [2, 3], name=f"splat/{name}")
        tf.constant([1 - 2j, 3j], tf.complex64, name="complex64")
        tf.constant([1 - 2j, 3j], tf.complex128, name="complex128")
        tf.constant([True, False], name="bool")
        v1.constant([-np.inf, 1e-20], shape=[4], name="padded")
        v1.constant([b'a"\n\xff', "é".encode()], shape=[3], name="strings")
        tf.constant(np.array([-7, 7], tf.experimental.int4.as_numpy_dtype), name="int4")
        with tf.device("/GPU:0"):
            x = v1.placeholder(tf.float32, [None], name="x")
        table = tf.Variable(tf.zeros([2, 3]), name="table")
        tf.function(split)(x, table)
        v1.disable_control_flow_v2()
        v1.while_loop(lambda i: i < 3, lambda i: i + 1, [0])
        v1.enable_control_flow_v2()
    definition = result.as_graph_def(add_shapes=True)
    tf.io.write_graph(definition, ".", "graph.pb", as_text=False)
    tf.io.write_graph(definition, ".", "graph.pbtxt")


def embedded_program() -> None:
    """StableHLO bytecode inside an XlaCallModule node."""
    jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")
    function = tf.function(jax2tf.convert(jax.numpy.abs, with_gradient=False), autograph=False)
    traced = function.get_concrete_function(tf.TensorSpec([2]))
    tf.io.write_graph(traced.graph, ".", "jax2tf.pb", as_text=False)


def save(module: Any, folder: str, signature: Any, sharding: Any = None) -> None:
    """A SavedModel with call stacks, whose files are named without their folders."""
    options = tf.saved_model.SaveOptions(
        save_debug_info=True, experimental_sharding_callback=sharding
    )
    tf.saved_model.save(module, folder, signature, options)
    Path(folder, "fingerprint.pb").unlink()
    stacks = Path(folder, "debug/saved_model_debug_info.pb")
    info = graph_debug_info_pb2.GraphDebugInfo.FromString(stacks.read_bytes())
    info.files[:] = [Path(file).name for file in info.files]
    stacks.write_bytes(info.SerializeToString())


def scale(x: Any, weights: Any) -> Any:
    return tf.multiply(x, weights[0], name="scaled")


def object_graph_model() -> None:
    """TensorFlow 2, with shards so small that the weights are sliced."""
    module = tf.Module()
    module.weights = tf.Variable(counting(70, 4), name="weights")
    module.words = tf.Variable(["one", "", "three"], name="words")
    module.counts = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
    module.counts.insert(["seven"], tf.constant([7], tf.int64))
    Path("vocabulary.txt").write_text("a\nb\n")
    module.table = tf.lookup.StaticHashTable(
        tf.lookup.TextFileInitializer("vocabulary.txt", tf.string, -2, tf.int64, -1), -1
    )

    def serve(x: Any, word: Any) -> dict[str, Any]:
        return {"scaled": scale(x, module.weights), "id": module.table.lookup(word)}

    specs = tf.TensorSpec([None, 4]), tf.TensorSpec([], tf.string)
    policy = tf.train.experimental.MaxShardSizePolicy(1050)
    save(module, "object_graph", tf.function(serve).get_concrete_function(*specs), policy)


def named_model() -> None:
    """TensorFlow 1, with a partitioned reference variable, and its saver's own files."""
    with tf.Graph().as_default(), v1.Session() as session:
        parts = v1.get_variable(
            "parts",
            shape=[2, 4],
            partitioner=v1.fixed_size_partitioner(2, axis=1),
            use_resource=False,
        )
        asset = tf.constant("vocabulary.txt", name="vocabulary")
        for part, value in zip(parts, np.split(counting(2, 4), 2, axis=1), strict=True):
            part.load(value, session)
        builder = v1.saved_model.Builder("named")
        signature = v1.saved_model.predict_signature_def(
            {"x": v1.placeholder(tf.float32, [2], name="x")}, {"y": tf.identity(parts, name="y")}
        )
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {"predict": signature},
            assets_collection=[asset],
            main_op=tf.no_op("start"),
        )
        builder.save(as_text=True)
        v1.train.Saver().save(session, "./saver", write_state=False)
    Path("vocabulary.txt").unlink()


def convert(function: Any, shape: list[int | None], owner: Any = None, **settings: Any) -> bytes:
    signature = tf.function(function).get_concrete_function(tf.TensorSpec(shape, name="x"))
    save(owner or tf.Module(), "scratch", signature)
    converter = tf.lite.TFLiteConverter.from_saved_model("scratch")
    for name, value in settings.items():
        setattr(converter, name, value)
    content: bytes = converter.convert()
    shutil.rmtree("scratch")
    return content


def pruned_weights() -> np.ndarray:
    weights = counting(8, 16) + 1
    weights[np.arange(8)[:, None] % 4 != np.arange(16) // 4] = 0
    return weights


def tflite_models() -> None:
    def convolve(x: Any) -> Any:
        y = tf.nn.conv2d(x, counting(2, 2, 1, 2), [1, 2, 3, 1], "VALID")
        return tf.nn.max_pool2d(tf.nn.relu6(y), [2, 1], [1, 2], "SAME")

    image: list[int | None] = [None, 6, 6, 1]
    Path("offsets.tflite").write_bytes(
        convert(convolve, image, _experimental_use_buffer_offset=True)
    )
    Path("int8.tflite").write_bytes(
        convert(
            convolve,
            image,
            optimizations=[tf.lite.Optimize.DEFAULT],
            representative_dataset=lambda: [[counting(1, 6, 6, 1)]],
        )
    )
    Path("located.tflite").write_bytes(convert(convolve, image, serialize_debug_metadata=True))
    Path("sparse.tflite").write_bytes(
        convert(
            lambda x: tf.matmul(x, pruned_weights(), transpose_b=True),
            [1, 16],
            optimizations=[tf.lite.Optimize.EXPERIMENTAL_SPARSITY],
        )
    )

    module = tf.Module()
    module.total = tf.Variable([1.0, 2.0])

    def stateful(x: Any) -> dict[str, Any]:
        (doubled,) = tf.while_loop(lambda y: tf.reduce_sum(y) < 9, lambda y: (y * 2,), [x])
        return {
            "total": module.total.assign_add(doubled),
            "erf": tf.math.erf(x),
            "word": tf.gather(["no", "yes"], tf.cast(x, tf.int32)),
        }

    Path("stateful.tflite").write_bytes(convert(stateful, [2], module, allow_custom_ops=True))
    flatbuffer_utils.write_model(packed_model(), "int4.tflite")


def packed_model() -> Any:
    """The converter makes int4 weights only from trained quantizers, so this uses the schema."""
    weights, result = schema.TensorT(), schema.TensorT()
    weights.shape, weights.type, weights.buffer = [3], schema.TensorType.INT4, 1
    weights.quantization = schema.QuantizationParametersT()
    weights.quantization.scale, weights.quantization.zeroPoint = [0.5], [0]
    result.shape = [3]
    data = schema.BufferT()
    data.data = [0x7F, 0x08]
    code, operator = schema.OperatorCodeT(), schema.OperatorT()
    code.deprecatedBuiltinCode, code.version = schema.BuiltinOperator.DEQUANTIZE, 6
    operator.inputs, operator.outputs = [0], [1]
    subgraph = schema.SubGraphT()
    subgraph.tensors, subgraph.operators = [weights, result], [operator]
    subgraph.inputs, subgraph.outputs = [], [1]
    model = schema.ModelT()
    model.version, model.operatorCodes, model.subgraphs = 3, [code], [subgraph]
    model.buffers = [schema.BufferT(), data]

    interpreter = tf.lite.Interpreter(
        model_content=bytes(flatbuffer_utils.convert_object_to_bytearray(model))
    )
    interpreter.allocate_tensors()
    interpreter.invoke()
    np.testing.assert_equal(interpreter.get_tensor(1), [-0.5, 3.5, -4])
    return model


def language_model() -> None:
    """Assembled, with the parts of the schema that LiteRT's language models use."""
    model = Assembler()

    def quantized(shape: list[int], kind: str, scales: np.ndarray, **fields: Any) -> int:
        index = model.tensor(shape, "int4")
        model.graph.tensors[index].externalBuffer = 7
        parameters = litert_schema.QuantizationParametersT()
        parameters.detailsType = getattr(litert_schema.QuantizationDetails, kind)
        parameters.details = getattr(litert_schema, f"{kind}T")()
        vars(parameters.details).update(
            {"scales": model.constant(scales), "zeroPoints": -1} | fields
        )
        model.graph.tensors[index].quantization = parameters
        return index

    halves = (counting(4) + 1).astype(np.float16)
    zeros = model.constant(np.array([1, -1, 2, -2], np.int8))
    weights = [
        quantized([2, 8], "BlockwiseQuantization", halves, blockSize=4),
        quantized([2, 8], "BlockwiseQuantization", halves, blockShape=[2, 2], zeroPoints=zeros),
        quantized([2, 2, 4], "MultiAxisQuantization", halves, quantizedDimensions=[0, 1]),
    ]
    Path("language.weights").write_bytes(b"skip" + bytes.fromhex("1032547698badcfe"))
    group, buffer = litert_schema.ExternalBufferGroupT(), litert_schema.ExternalBufferT()
    group.name, buffer.id, buffer.offset, buffer.length = "language.weights", 7, 4, 8
    model.model.externalBufferGroups, model.model.externalBuffers = [group], [buffer]

    attributes = {"compositeAttributes": list(flexbuffers.Dumps({"scale": 0.5}))}
    model.operator(
        "STABLEHLO_COMPOSITE", weights, [], "StableHLOComposite", version=2, **attributes
    )
    model.graph.operators[-1].builtinOptions2.name = "odml.attention"
    options = flexbuffers.Builder()
    with options.Map():
        options.Int("below", -300)
        options.Bool("flag", True)
        options.IndirectFloat("third", 1 / 3)
        options.String("word", "seven")
        options.TypedVectorFromElements("sizes", [1, 70000])
        options.FixedTypedVectorFromElements("pair", [0.5, 2.0])
        options.Key("inner")
        options.MapFromElements({"mixed": [1, "two"]})
    late = bytes(options.Finish())
    model.operator("CUSTOM", [], [])
    model.model.operatorCodes[-1].customCode = "late"
    operator = model.graph.operators[-1]
    operator.largeCustomOptionsOffset, operator.largeCustomOptionsSize = 2, len(late)
    operator.largeCustomOptionsOffset = len(model.content())
    Path("language.tflite").write_bytes(model.content() + late)


def main() -> None:
    folder = Path(sys.argv[1])
    for saved in ("object_graph", "named"):
        shutil.rmtree(folder / saved, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    graph()
    embedded_program()
    object_graph_model()
    named_model()
    tflite_models()
    language_model()


if __name__ == "__main__":
    main()
