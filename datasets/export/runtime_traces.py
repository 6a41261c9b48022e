"""Writes a small model for each runtime, and what the runtime's profiler records of it.

Usage: runtime_traces.py profiler/tests/traces [CASE ...]

`recorded` holds what opscope's driver leaves behind, and the other files are traces as users write
them. LiteRT's wheel has no `benchmark_model`, so its CSV and proto are written here, from recorded
events, in the formats of LiteRT's `profile_summarizer.cc` and `profile_summary_formatter.cc`.
`printed.txt` is by LiteRT's own summarizer.
"""

from __future__ import annotations

import ctypes
import gzip
import importlib
import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import tensorflow as tf
from onnx import TensorProto, helper, numpy_helper
from tensorflow.lite.profiling.proto import profiling_info_pb2
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tensorflow.tsl.profiler.protobuf import xplane_pb2

sys.path.insert(0, str(Path(__file__).parents[2] / "profiler/src/runtime/driver"))

RUNS = 2
RANDOM = np.random.default_rng(0)


def weights(*shape: int) -> Any:
    return RANDOM.normal(0, 0.2, shape).astype(np.float32)


def record(folder: Path, runtime: str, model: Path, inputs: dict[str, Any], **fields: Any) -> Any:
    """Has the driver profile a model, keeps what it records, and gives its runner."""
    scratch = Path(tempfile.mkdtemp())
    job = {
        "runtime": runtime,
        "model": str(model),
        "format": "",
        "entry": "",
        "threads": 1,
        "requests": 1,
        "inputs": [{"names": [name], "role": "argument", "arrays": [name]} for name in inputs],
        "outputs": [],
        "initializers": [],
        "assets": {},
        "changes_state": False,
    }
    (scratch / "job.json").write_text(json.dumps(job | fields))
    np.savez(scratch / "inputs.npz", **inputs)
    runner = importlib.import_module(f"run_{runtime}").load(
        importlib.import_module("job").Job(scratch)
    )
    for _ in range(RUNS):
        runner.profile(0)
    runner.finish()
    (folder / "recorded").mkdir()
    for name in ("profile.json", "optimized.onnx", "events.json", "compiled.hlo.pb"):
        if (scratch / name).exists():
            shutil.copy(scratch / name, folder / "recorded")
    if (scratch / "profile.xplane.pb").exists():
        keep_xspace(scratch, folder / "recorded/profile.xplane.pb")
    shutil.rmtree(scratch)
    return runner


def keep_xspace(folder: Path, target: Path) -> None:
    """Copies a profile, without what it says of the machine."""
    space = xplane_pb2.XSpace.FromString(next(folder.rglob("*.xplane.pb")).read_bytes())
    planes = [plane for plane in space.planes if plane.name.startswith("/host:")]
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(xplane_pb2.XSpace(planes=planes).SerializeToString())


def onnx_case(folder: Path) -> None:
    """A residual block, a function that is called twice, a branch, and nodes without names."""
    node, real = helper.make_node, TensorProto.FLOAT
    values = {
        **{name: weights(16, 16, 3, 3) for name in ("w1", "w2")},
        **{name: weights(16, 16) for name in ("m1", "m2", "m3")},
        "bias": weights(16),
        "zero": np.float32(0),
    }
    dense = helper.make_function(
        "local",
        "Dense",
        ["a", "w"],
        ["y"],
        [node("MatMul", ["a", "w"], ["p"], "product"), node("Erf", ["p"], ["y"], "erf")],
        [helper.make_opsetid("", 18)],
    )

    def branch(name: str, made: Any) -> Any:
        result = helper.make_tensor_value_info(made.output[0], real, [1, 16])
        return helper.make_graph([made], name, [], [result])

    nodes = [
        node("Conv", ["image", "w1", "bias"], ["c1"], "conv1", pads=[1] * 4),
        node("Relu", ["c1"], ["r1"], "relu1"),
        node("Conv", ["r1", "w2", "bias"], ["c2"], "conv2", pads=[1] * 4),
        node("Add", ["c2", "r1"], ["sum"], "skip"),
        node("Relu", ["sum"], ["r2"], "relu2"),
        node("GlobalAveragePool", ["r2"], ["pooled"], "pool"),
        node("Flatten", ["pooled"], ["flat"]),
        node("Dense", ["flat", "m1"], ["d1"], "dense1", domain="local"),
        node("Dense", ["d1", "m2"], ["d2"], "dense2", domain="local"),
        node("ReduceMax", ["r2"], ["top"], keepdims=0),
        node("Greater", ["top", "zero"], ["is_positive"]),
        node(
            "If",
            ["is_positive"],
            ["logits"],
            "choice",
            then_branch=branch("then", node("MatMul", ["d2", "m3"], ["taken"], "head")),
            else_branch=branch("else", node("Neg", ["d2"], ["other"], "negation")),
        ),
    ]
    graph = helper.make_graph(
        nodes,
        "main",
        [helper.make_tensor_value_info("image", real, ["batch", 16, 24, 24])],
        [helper.make_tensor_value_info("logits", real, ["batch", 16])],
        [numpy_helper.from_array(value, name) for name, value in values.items()],
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
    model = helper.make_model(graph, opset_imports=opsets, functions=[dense], ir_version=9)
    onnx.save(model, folder / "model.onnx")
    record(folder, "onnxruntime", folder / "model.onnx", {"image": weights(1, 16, 24, 24)})


def tensorflow_function() -> Any:
    """Convolutions, a branch that XNNPACK must wait for, and two loops whose nodes share names."""

    def loop(x: Any, matrix: Any) -> Any:
        def step(i: Any, x: Any) -> Any:
            return i + 1, tf.tanh(tf.matmul(x, matrix, name="product"))

        return tf.while_loop(lambda i, _: i < 3, step, (0, x), name="loop")[1]

    filters = [weights(3, 3, 8, 8), weights(1, 1, 8, 8), weights(3, 3, 8, 8)]
    matrices, bias = [weights(8, 8), weights(8, 8)], weights(8)

    @tf.function(input_signature=[tf.TensorSpec([1, 24, 24, 8], name="image")], autograph=False)
    def model(image: Any) -> Any:
        x = tf.nn.conv2d(image, filters[0], 1, "SAME", name="conv1")
        x = tf.nn.relu(tf.nn.bias_add(x, bias, name="bias1"), name="relu1")
        late = tf.nn.conv2d(tf.cumsum(x, 1, name="sums"), filters[1], 1, "SAME", name="pointwise")
        early = tf.nn.conv2d(x, filters[2], 1, "SAME", name="conv2")
        x = tf.reduce_mean(tf.multiply(late, early, name="gate"), (1, 2), name="pool")
        for matrix in matrices:
            x = tf.function(loop, autograph=False)(x, matrix)
        return tf.identity(x, name="result")

    return model


def tensorflow_case(folder: Path) -> None:
    function = tensorflow_function().get_concrete_function()
    graph = convert_variables_to_constants_v2(function, lower_control_flow=False).graph
    definition = graph.as_graph_def()
    definition.ClearField("debug_info")
    (folder / "model.pb").write_bytes(definition.SerializeToString())
    inputs = {"image": weights(1, 24, 24, 8)}
    runner = record(
        folder, "tensorflow", folder / "model.pb", inputs, format="GraphDef", outputs=["Identity"]
    )
    with tempfile.TemporaryDirectory() as scratch:
        with tf.profiler.experimental.Profile(scratch):
            for _ in range(RUNS):
                runner.run(0)
        keep_xspace(Path(scratch), folder / "logs/plugins/profile/run/host.xplane.pb")


def litert_case(folder: Path) -> None:
    model = tensorflow_function()
    converter = tf.lite.TFLiteConverter.from_concrete_functions([model.get_concrete_function()])
    (folder / "model.tflite").write_bytes(converter.convert())
    runner = record(folder, "litert", folder / "model.tflite", {"image": weights(1, 24, 24, 8)})
    profiler = runner.profiler
    printed = profiler.c.get(
        "GetProfileSummary", profiler.profiler, profiler.compiled, kind=ctypes.c_char_p
    )
    (folder / "printed.txt").write_bytes(printed.value)
    subgraphs: dict[int, dict[tuple[str, str], list[int]]] = {}
    for word, is_delegated, subgraph, node, microseconds in sum(runner.runs, []):
        name = f"Delegate/{word}:{node}" if is_delegated else f"[first, second]:{node}"
        subgraphs.setdefault(subgraph, {}).setdefault((word, name), []).append(microseconds)

    profile = profiling_info_pb2.BenchmarkProfilingData()
    lines = ["Operator-wise Profiling Info for Regular Benchmark Runs:"]
    for index, kernels in sorted(subgraphs.items()):
        stored = profile.runtime_profile.subgraph_profiles.add(subgraph_index=index)
        title = f"Subgraph (index: {index}, name: body)" if index else "Primary graph (name: main)"
        whole, so_far, rows = max(1, sum(map(sum, kernels.values()))), 0, []
        for (word, name), times in kernels.items():
            op = stored.per_op_profiles.add(node_type=word, name=name)
            op.times_called = len(times) // RUNS
            op.inference_microseconds.sum, op.inference_microseconds.count = sum(times), len(times)
            so_far += sum(times)
            shares = [f"{100 * part / whole:g}%" for part in (sum(times), so_far)]
            milliseconds = [f"{time / 1000:g}" for time in (times[0], sum(times) / len(times))]
            cells = [word, *milliseconds, *shares, "0", str(op.times_called)]
            rows.append(", ".join([*cells, name.replace(",", "\t")]))
        lines.append(f"{title} profile:")
        for heading, shown in (("Run Order", rows), ("Top by Computation Time", rows[:3])):
            lines.append(f"{'=' * 30} {heading} {'=' * 30}")
            lines += ["node type, first, avg_ms, %, cdf%, mem KB, times called, name", *shown, ""]
    (folder / "profile.csv").write_text("\n".join(lines) + "\n")
    (folder / "profile.pb").write_bytes(profile.SerializeToString())


def xla_case(folder: Path) -> None:
    """Products of one size that lose their names, a function that is called twice, and a loop."""

    @jax.jit
    def squash(x: Any) -> Any:
        return jnp.tanh(x) * x

    def model(x: Any, query: Any, key: Any, cell: Any) -> Any:
        with jax.named_scope("query"):
            q = squash(jnp.einsum("bti,ij->btj", x, query))
        with jax.named_scope("key"):
            k = jnp.exp(jnp.einsum("bti,ij->btj", x, key))
        with jax.named_scope("loop"):
            y = jax.lax.fori_loop(0, 3, lambda _, y: jnp.sin(y @ cell), (k - q)[0])
        with jax.named_scope("head"):
            return squash(y[None])

    jax.config.update("jax_traceback_in_locations_limit", 0)
    arguments = [weights(1, 1, 256), *(weights(256, 256) for _ in range(3))]
    compiled = jax.jit(model)
    (folder / "model.mlir").write_text(compiled.lower(*arguments).as_text(debug_info=True))
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    compiled(*arguments).block_until_ready()
    with tempfile.TemporaryDirectory() as scratch:
        with jax.profiler.trace(scratch, profiler_options=options):
            for _ in range(RUNS):
                (compiled(*arguments) + 1).block_until_ready()
        keep_xspace(Path(scratch), folder / "jax.xplane.pb")
        trace = json.loads(gzip.decompress(next(Path(scratch).rglob("*.json.gz")).read_bytes()))
        (folder / "alone.trace.json.gz").write_bytes(
            gzip.compress(json.dumps(trace).encode(), mtime=0)
        )
    (folder / "optimized.hlo").write_text(compiled.lower(*arguments).compile().as_text() or "")
    inputs = {f"arg{index}": value for index, value in enumerate(arguments)}
    record(folder, "xla", folder / "model.mlir", inputs, format="MLIR text", entry="main")


def repeated_cache_case(folder: Path) -> None:
    """A cache that is updated in place, and then copied for each head that shares it."""

    def step(cache: Any, key: Any, query: Any, position: Any) -> Any:
        cache = jax.lax.dynamic_update_slice(cache, key, (0, position, 0, 0))
        return jnp.einsum("bqhd,bkhd->bhqk", query, jnp.repeat(cache, 2, axis=2)), cache

    arguments = [weights(1, 64, 2, 16), weights(1, 1, 2, 16), weights(1, 1, 4, 16), np.int32(3)]
    lowered = jax.jit(step, donate_argnums=0).lower(*arguments)
    (folder / "model.mlir").write_text(lowered.as_text())
    inputs = {f"arg{index}": value for index, value in enumerate(arguments)}
    record(folder, "xla", folder / "model.mlir", inputs, format="MLIR text", entry="main")


def main() -> None:
    for write in (onnx_case, tensorflow_case, litert_case, xla_case, repeated_cache_case):
        folder = Path(sys.argv[1]) / write.__name__.removesuffix("_case")
        if folder.name not in (sys.argv[2:] or [folder.name]):
            continue
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        write(folder)


if __name__ == "__main__":
    main()
