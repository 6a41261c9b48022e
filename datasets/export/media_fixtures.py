"""Writes graphs that decode their inputs, files for them, and arrays of unusual types.

python datasets/export/media_fixtures.py profiler/tests/inputs
"""

import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import tensorflow as tf

v1 = tf.compat.v1


def classifier(folder: Path) -> None:
    """Each result has a convolution of 6 multiply-adds a pixel, on a file of its own."""
    with tf.Graph().as_default() as graph:

        def layer(file: tf.Tensor, name: str) -> None:
            pixels = tf.cast(tf.io.decode_jpeg(file, 3), tf.float32)[None]
            tf.nn.conv2d(pixels, tf.ones([1, 1, 3, 2]), 1, "VALID", name=name)

        layer(v1.placeholder(tf.string, [], "file"), "direct")
        feature = {"image": tf.io.FixedLenFeature([], tf.string)}
        parsed = tf.io.parse_example(v1.placeholder(tf.string, [1], "examples"), feature)
        layer(tf.io.decode_base64(parsed["image"][0]), "nested")
        signal, rate = tf.audio.decode_wav(v1.placeholder(tf.string, [], "wav"))
        power = tf.raw_ops.AudioSpectrogram(input=signal, window_size=480, stride=160)
        tf.raw_ops.Mfcc(spectrogram=power, sample_rate=rate, name="features")
        stated = v1.placeholder(tf.int32, [], "rate")
        tf.raw_ops.Mfcc(spectrogram=tf.ones([1, 1, 257]), sample_rate=stated, name="at_rate")
    tf.io.write_graph(graph, str(folder), "decoders.pb", as_text=False)
    (folder / "grey.png").write_bytes(tf.io.encode_png(np.full((3, 5, 3), 7, np.uint8)).numpy())


def arrays(folder: Path) -> None:
    for name in ("float8_e4m3fn", "float8_e5m2", "int4"):
        numbers = np.array([-6, 0, 3]).astype(getattr(ml_dtypes, name))
        np.savez(folder / name, inputs=numbers, notes=np.array({"seed": 1}))
    np.savez(folder / "objects", inputs=np.array([1, None, 3]))


if __name__ == "__main__":
    classifier(Path(sys.argv[1]))
    arrays(Path(sys.argv[1]))
