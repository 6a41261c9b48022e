"""Converts a GraphDef or TFLite case for another runtime.

Usage: convert_case.py CASE_DIR TARGET.onnx|TARGET.tflite

The case's inputs are written beside the target, as `TARGET.npz`, under the names that it has for them.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf


def tensor_names(nodes: Iterable[str]) -> list[str]:
    return [f"{node}:0" for node in nodes]


def erfc_to_onnx(graph: Any, node: Any, *_: Any) -> None:
    """tf2onnx has no rule for Erfc, which exact GELU uses: write it as 1 - Erf."""
    one = graph.make_const(f"{node.name}/one", np.array(1, np.float32))
    erf = graph.make_node("Erf", list(node.input))
    node.type = "Sub"
    graph.replace_inputs(node, [one.output[0], erf.output[0]])


def to_tflite(model: Path, case: Any, inputs: dict[str, Any]) -> tuple[bytes, list[str]]:
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(model.read_bytes()), name="")
    feeds, fetches = (
        [graph.get_tensor_by_name(name) for name in tensor_names(nodes)]
        for nodes in (inputs, case["entry"])
    )
    for feed, value in zip(feeds, inputs.values()):
        feed.set_shape(value.shape)
    converter = tf.compat.v1.lite.TFLiteConverter(graph.as_graph_def(), feeds, fetches)
    return converter.convert(), list(inputs)


def to_onnx(model: Path, case: Any, inputs: dict[str, Any]) -> tuple[bytes, list[str]]:
    import tf2onnx

    if case["format"] == "tflite":
        proto, _ = tf2onnx.convert.from_tflite(str(model), opset=17)
    else:
        proto, _ = tf2onnx.convert.from_graph_def(
            tf.compat.v1.GraphDef.FromString(model.read_bytes()),
            input_names=tensor_names(inputs),
            output_names=tensor_names(case["entry"]),
            custom_op_handlers={"Erfc": (erfc_to_onnx, [])},
            opset=17,
        )
    return proto.SerializeToString(), [port.name for port in proto.graph.input]


def main() -> None:
    folder, target = map(Path, sys.argv[1:])
    case = json.loads((folder / "case.json").read_text())
    inputs = dict(np.load(folder / "inputs.npz"))
    convert = to_tflite if target.suffix == ".tflite" else to_onnx
    content, names = convert(folder / case["model"], case, inputs)
    np.savez(f"{target}.npz", **dict(zip(names, inputs.values(), strict=True)))
    partial = target.with_suffix(".partial")
    partial.write_bytes(content)
    partial.rename(target)


if __name__ == "__main__":
    main()
