"""Prints what the converter and XNNPACK really do with whole models, as a line of JSON for each.

cd datasets/export && python -m targets.verdicts ../.. > ../../profiler/tests/cli/verdicts.jsonl

Without further arguments the models are the repository's own. Others are given relative to the
first argument: `.tflite` files, and GraphDefs or SavedModels beside a `case.json`.
"""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import tensorflow as tf
from ai_edge_litert import interpreter as litert
from ai_edge_litert import schema_py_generated as schema
from google.protobuf import text_format

from .programs import allowing_flex
from .rules import isolated

OWN = [
    "executor/lower/tests/data/tflite/*.tflite",
    "profiler/tests/cases/*/*.tflite",
    "profiler/tests/cases/*/model.pb",
    "profiler/tests/cases/*/saved_model",
]


def delegated(path: Path) -> dict[str, Any]:
    """The interpreter shows only the first subgraph, so a model with more gets no verdict."""
    assert schema.Model.GetRootAs(path.read_bytes()).SubgraphsLength() == 1
    interpreter = litert.Interpreter(model_path=str(path))
    interpreter.allocate_tensors()
    ops = interpreter._get_ops_details()
    partitions = [op for op in ops if op["op_name"] == "DELEGATE"]
    own = [op for op in ops if op["op_name"] != "DELEGATE"]
    producers = {tensor: op for op in own for tensor in op["outputs"]}
    taken = set()
    for partition in partitions:
        pending = list(partition["outputs"])
        while pending:
            op = producers.get(tensor := pending.pop())
            if op and tensor not in partition["inputs"] and op["index"] not in taken:
                taken.add(op["index"])
                pending += list(op["inputs"])
    # Unpacking a stored weight is done once, and is placed nowhere.
    computed = {one["index"] for one in interpreter.get_input_details()}
    left_out: Counter[str] = Counter()
    for op in own:
        if op["op_name"] in ("DEQUANTIZE", "DENSIFY") and op["inputs"][0] not in computed:
            continue
        computed |= set(op["outputs"])
        left_out[op["op_name"]] += op["index"] not in taken
    return {"target": "xnnpack", "partitions": len(partitions), "left_out": +left_out}


def converted(path: Path) -> dict[str, Any]:
    entry = json.loads((path.parent / "case.json").read_text()).get("entry", "serving_default")
    if path.is_dir():
        converter = tf.lite.TFLiteConverter.from_saved_model(str(path), [entry])
    else:
        definition = tf.compat.v1.GraphDef()
        if path.suffix == ".pbtxt":
            text_format.Parse(path.read_text(), definition)
        else:
            definition.ParseFromString(path.read_bytes())
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(definition, name="")
        inputs = [op.outputs[0] for op in graph.get_operations() if op.type == "Placeholder"]
        outputs = [graph.get_operation_by_name(name).outputs[0] for name in entry]
        converter = tf.compat.v1.lite.TFLiteConverter(definition, inputs, outputs)
    model = schema.Model.GetRootAs(allowing_flex(converter).convert())
    codes = (model.OperatorCodes(at).CustomCode() for at in range(model.OperatorCodesLength()))
    flex = {code.decode().removeprefix("Flex") for code in codes if code}
    return {"target": "tflite", "left_out": sorted(flex)} | (
        {"entry": entry} if path.is_dir() else {}
    )


def main(root: Path, patterns: list[str]) -> None:
    for path in (path for pattern in patterns for path in sorted(root.glob(pattern))):
        verdict = isolated(delegated if path.suffix == ".tflite" else converted, path)
        if verdict is None:
            print(f"{path} has no verdict", file=sys.stderr)
        else:
            print(json.dumps({"model": str(path.relative_to(root)), **verdict}), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or OWN)
