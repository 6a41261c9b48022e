"""Writes the TFLite cases of the lowering's tests, or those whose names match a pattern.

python datasets/export/tflite_fixtures.py executor/lower/tests/data/tflite [GLOB ...]
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras as keras

import tflite_writer as w
from tflite_assembled import ASSEMBLED, Random, floats
from tflite_edges import EDGES


@dataclass
class Case:
    function: Callable[..., Any]
    inputs: list[np.ndarray]
    state: Any = None


def convolutions(rng: Random) -> Case:
    """Dynamic-range quantization leaves weights of fewer than 1,024 elements alone."""
    shapes = [(3, 3, 24, 5), (3, 3, 12, 10), (7, 7, 24, 1), (2, 3, 24, 2), (3, 3, 5, 24), (5,)]
    plain, grouped, depthwise, multiplied, transposed, bias = (floats(rng, *s) / 4 for s in shapes)

    def function(x: Any) -> Any:
        return (
            tf.nn.relu6(tf.nn.conv2d(x, plain, [2, 1], "SAME") + bias),
            tf.nn.conv2d(x, grouped, 1, "VALID"),
            tf.nn.conv2d(x, plain / 2, 1, "SAME", dilations=[2, 1]),
            tf.nn.depthwise_conv2d(x, depthwise, [1, 2, 2, 1], "SAME"),
            tf.nn.relu(tf.nn.depthwise_conv2d(x, multiplied, [1, 1, 1, 1], "VALID")),
            tf.nn.relu(tf.nn.conv2d_transpose(x, transposed, [2, 5, 6, 5], 2, "SAME") + bias),
        )

    return Case(function, [floats(rng, 2, 3, 3, 24)])


def products(rng: Random) -> Case:
    weights, stacked, bias = floats(rng, 64, 16) / 4, floats(rng, 2, 64, 2), floats(rng, 16)

    def function(x: Any, ids: Any) -> Any:
        return (
            tf.nn.relu(tf.matmul(x[0], weights) + bias),
            tf.matmul(x, weights / 2),
            tf.matmul(x, stacked),
            tf.matmul(x, x, transpose_b=True),
            tf.gather(weights * 3, ids),
        )

    return Case(function, [floats(rng, 2, 2, 64) + 0.25, np.array([[5, 63]], np.int32)])


def images(rng: Random) -> Case:
    def function(x: Any) -> Any:
        return (
            tf.nn.max_pool2d(x, 3, 2, "SAME"),
            tf.nn.avg_pool2d(x, [2, 3], [1, 2], "SAME"),
            tf.reduce_mean(x, [1, 2]),
            tf.image.resize(x, [3, 5]),
            tf.image.resize(x, [5, 3], "nearest"),
            tf.compat.v1.image.resize_bilinear(x, [2, 6], align_corners=True),
            tf.nn.space_to_depth(x, 2),
            tf.nn.depth_to_space(tf.reshape(x, [1, 2, 2, 8]), 2),
            tf.space_to_batch_nd(x, [2, 2], [[1, 1], [0, 2]]),
            tf.batch_to_space(tf.reshape(x, [4, 2, 2, 2]), [2, 2], [[0, 1], [1, 0]]),
            tf.pad(x, [[0, 0], [1, 0], [0, 1], [0, 0]]),
            tf.pad(x, [[0, 0], [0, 1], [0, 0], [0, 0]], constant_values=0.5),
            tf.pad(x, [[0, 0], [0, 2], [0, 0], [0, 0]], "REFLECT"),
        )

    return Case(function, [floats(rng, 1, 4, 4, 2) + 0.5])


def elements(rng: Random) -> Case:
    def function(x: Any, y: Any) -> Any:
        unary = (tf.abs, tf.exp, tf.nn.elu, tf.nn.leaky_relu, tf.nn.relu, tf.nn.relu6)
        more = (tf.sigmoid, tf.tanh, tf.nn.softmax, tf.nn.log_softmax, tf.negative, tf.square)
        binary = (tf.subtract, tf.multiply, tf.maximum, tf.minimum, tf.math.squared_difference)
        return (
            *(op(x) for op in unary + more),
            *(op(x, y) for op in binary + (tf.less, tf.greater_equal)),
            *(op(x, 1) for op in (tf.reduce_sum, tf.reduce_max, tf.reduce_min, tf.argmax)),
            tf.nn.relu(x + y),
            tf.nn.gelu(x, approximate=True),
            x * tf.nn.relu6(x + 3) * (1 / 6),
            tf.nn.relu(x) + [-0.1, -0.2, -0.3, -0.4, -0.5] * tf.nn.relu(-x),
            tf.clip_by_value(x, -1, 1),
            tf.math.l2_normalize(x, -1),
            tf.math.rsqrt(y),
            tf.concat([x, y[None]], 0),
        )

    return Case(function, [floats(rng, 2, 5) * 3, floats(rng, 5) + 1.5])


def arrays(rng: Random) -> Case:
    def function(x: Any, ids: Any) -> Any:
        positive, raw = tf.abs(x) + 0.5, tf.raw_ops
        unary = (tf.math.ceil, tf.floor, tf.round, tf.sin, tf.cos, tf.sign, tf.linalg.diag)
        binary = (tf.divide, tf.math.floordiv, tf.math.floormod, tf.atan2, tf.not_equal)
        return (
            *(op(x * 3) for op in unary),
            *(op(x, positive[::-1]) for op in binary),
            tf.sqrt(positive) + tf.math.log(positive) + tf.pow(positive, x),
            tf.add_n([x, positive, x * x]),
            tf.cumsum(x, 1, exclusive=True, reverse=True),
            tf.reduce_prod(x, 0, keepdims=True),
            tf.reduce_any(x > 0.5, 1) & ~tf.reduce_all(x <= 0.7, 1) | tf.equal(ids, 0),
            tf.argmin(x, 0, tf.int32),
            *tf.split(x, 2, 1),
            *tf.split(x, [1, -1], 0),
            tf.stack(tf.unstack(x)[::-1], 1),
            tf.tile(tf.transpose(x), [1, 2]),
            tf.reverse_sequence(x, ids + 1, 1),
            tf.slice(x, [ids[1], 1], [1, 2]),
            tf.gather(x, ids[:, None], axis=1, batch_dims=1),
            tf.gather_nd(x, tf.stack([ids, ids], 1)),
            tf.scatter_nd(ids[:, None], x, [4, 4]),
            tf.one_hot(ids, 3, axis=0),
            tf.where(x > 0, x, positive[:1]),
            tf.where(x > 0),
            tf.range(ids[0] + 2),
            tf.fill([ids[0]], x[0, 0]),
            *tf.unique(ids),
            *tf.math.top_k(x, 2),
            tf.math.segment_sum(x, [0, 0, 1]),
            tf.math.unsorted_segment_max(x, ids // 2, 2),
            tf.linalg.set_diag(x, tf.cast(ids, tf.float32)),
            raw.SparseToDense(
                sparse_indices=ids[:1], output_shape=[4], sparse_values=x[0, :1], default_value=0.0
            ),
            raw.Bucketize(input=x, boundaries=[-0.5, 0.0, 0.5]),
            tf.bitwise.right_shift(tf.bitwise.bitwise_xor(tf.bitcast(x, tf.int32), 77), 20),
        )

    return Case(function, [floats(rng, 3, 4), np.array([2, 0, 2], np.int32)])


def signals(rng: Random) -> Case:
    volume, scores = floats(rng, 2, 2, 1, 2, 2), np.array([0.5, 0.9, 0.1, 0.7], np.float32)
    boxes = np.array([[0, 0, 1, 1], [0, 0.1, 1, 1.1], [2, 2, 3, 3], [0, 2, 1, 3]], np.float32)

    def function(x: Any, boxes: Any) -> Any:
        spectrum = tf.signal.rfft(tf.reshape(x, [3, 8]))
        limits = {"max_output_size": 3, "iou_threshold": 0.5, "score_threshold": 0.2}
        return (
            tf.abs(spectrum),
            tf.math.real(spectrum) - tf.math.imag(spectrum),
            tf.nn.conv3d(x, volume, [1, 1, 2, 1, 1], "SAME"),
            tf.nn.conv3d_transpose(x, volume, [1, 3, 6, 2, 2], [1, 1, 2, 1, 1], "VALID"),
            *tf.raw_ops.NonMaxSuppressionV4(
                boxes=boxes, scores=scores, pad_to_max_output_size=True, **limits
            ),
        )

    return Case(function, [floats(rng, 1, 2, 3, 2, 2), boxes])


def keras_case(x: np.ndarray, *layers: Any) -> Case:
    model = keras.Sequential([keras.Input(x.shape[1:], x.shape[0]), *layers])
    return Case(lambda x: model(x), [x], model)


def lstm(rng: Random) -> Case:
    """The converter fuses it into one operator. With four units, LiteRT's integer kernel is far
    from the float model."""
    return keras_case(floats(rng, 2, 3, 3) * 3, keras.layers.LSTM(16, return_sequences=True))


def gru(rng: Random) -> Case:
    """It stays a loop."""
    layer = keras.layers.GRU(2, return_sequences=True)
    return keras_case(floats(rng, 2, 3, 2), keras.layers.Bidirectional(layer))


def state(rng: Random) -> Case:
    total = tf.Variable(floats(rng, 3))
    words = tf.lookup.KeyValueTensorInitializer(["a", "bc"], np.array([4, 7], np.int64))
    table = tf.lookup.StaticHashTable(words, -1)

    def function(x: Any, keys: Any) -> Any:
        total.assign_add(x)
        chosen = tf.cond(tf.reduce_sum(total) > 0, lambda: total * 2, lambda: tf.exp(total))
        return chosen, table.lookup(keys), table.size()

    return Case(function, [floats(rng, 3), np.array([b"bc", b"d", b"a"])], [total, table])


def flex(rng: Random) -> Case:
    def function(x: Any) -> Any:
        pooled = tf.nn.max_pool3d(tf.math.erf(x), [1, 2, 2], [1, 1, 2], "VALID")
        return tf.scan(lambda total, row: total + tf.math.erf(row), pooled[0])

    return Case(function, [floats(rng, 1, 2, 3, 4, 1)])


# A mode that ends in + is also written in the tfl dialect.
CONVERTED: dict[Callable[[Random], Case], str] = {
    convolutions: "f32 dynamic int8 int16",
    products: "f16 dynamic int8+ int16",
    images: "f32+ int8",
    elements: "f32 uint8",
    arrays: "f32+",
    signals: "f32",
    lstm: "f32 int8+",
    gru: "f32+",
    state: "f32+",
    flex: "flex",
}


def main(folder: Path, patterns: list[str]) -> None:
    def is_wanted(name: str) -> bool:
        return any(fnmatch(name, pattern) for pattern in patterns or ["*"])

    for assemble in filter(lambda assemble: is_wanted(assemble.__name__), ASSEMBLED + EDGES):
        assembler = w.Assembler()
        assemble(assembler, np.random.default_rng(0))
        assembler.write(folder / assemble.__name__)
    for make, modes in CONVERTED.items():
        for mode in modes.split():
            mode, as_text = mode.rstrip("+"), mode.endswith("+")
            name = make.__name__ + ("" if mode == "flex" else f"_{mode}")
            if is_wanted(name):
                keras.utils.set_random_seed(0)
                case = make(np.random.default_rng(0))
                content = w.convert(case.function, case.inputs, mode, case.state)
                # LiteRT comes without TensorFlow's kernels.
                expected = [case.function(*case.inputs).numpy()] if mode == "flex" else None
                inputs = w.stored_inputs(content, case.inputs)
                w.write(folder / name, content, inputs, 2, as_text, expected)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
