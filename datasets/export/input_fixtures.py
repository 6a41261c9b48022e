"""Writes files of inputs with the libraries that users write them with.

pip install --no-deps safetensors tensorflow-serving-api
python datasets/export/input_fixtures.py profiler/tests/inputs
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from safetensors.numpy import save_file
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog


def write_records(path: Path, records: Iterable[bytes], compression: str = "") -> None:
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            writer.write(record)


def fill(example: Any, name: str) -> None:
    example.features.feature[name].bytes_list.value.append(b"value")


def prediction(strings: list[bytes]) -> bytes:
    log = PredictionLog()
    log.predict_log.request.model_spec.name = "model"
    log.predict_log.request.inputs["inputs"].CopyFrom(tf.make_tensor_proto(strings))
    serialized: bytes = log.SerializeToString()
    return serialized


def warm_up() -> list[bytes]:
    predict, classify, regress = (PredictionLog() for _ in range(3))
    predict.predict_log.request.model_spec.name = "model"
    predict.predict_log.request.inputs["inputs"].CopyFrom(tf.make_tensor_proto([b"predicted"]))
    classify.classify_log.request.model_spec.signature_name = "classify"
    fill(classify.classify_log.request.input.example_list.examples.add(), "classified")
    with_context = regress.regress_log.request.input.example_list_with_context
    fill(with_context.examples.add(), "regressed")
    fill(with_context.context, "context")
    return [log.SerializeToString() for log in (predict, classify, regress)]


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    for compression in ("", "GZIP", "ZLIB"):
        name = f"words.tfrecord.{compression.lower()}".rstrip(".")
        write_records(folder / name, [b"one", b"two", b"three"], compression)
    write_records(folder / "warm_up", warm_up())
    batches = ([b"a"], [b"b", b"c"], [b"d", b"e"])
    write_records(folder / "warm_up_two_sizes", [prediction(batch) for batch in batches])
    sequence = tf.train.SequenceExample()
    sequence.feature_lists.feature_list["tokens"].feature.add().bytes_list.value.append(b"sequence")
    write_records(folder / "sequences.tfrecord", [sequence.SerializeToString()])

    with tf.Graph().as_default() as graph:
        examples = tf.compat.v1.placeholder(tf.string, [4], "examples")
        parsed = tf.io.parse_example(examples, {"age": tf.io.FixedLenFeature([2], tf.float32)})
        tf.identity(parsed["age"])
    tf.io.write_graph(graph, str(folder), "parser.pbtxt")

    numbers = np.arange(6, dtype=np.float32).reshape(2, 3)
    np.savez_compressed(folder / "compressed.npz", inputs=numbers)
    np.savez(folder / "fortran_f64.npz", inputs=np.asfortranarray(numbers, np.float64))
    np.save(folder / "inputs.npy", numbers.astype(">f4"))
    save_file({"inputs": numbers}, folder / "plain.safetensors")


if __name__ == "__main__":
    main()
