"""JPEG files. The standard leaves decoders some freedom, so pixels are compared as floats."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import tensorflow as tf

from .cases import Case, apply, given, op


def file(channels: int, **options: Any) -> bytes:
    y, x = np.mgrid[:19, :21]
    pixels = np.stack([40 + 3 * x + 2 * y, 200 - 3 * y, 90 + 2 * x - y][:channels], -1)
    return bytes(tf.io.encode_jpeg(pixels.astype(np.uint8), **options).numpy())


def decoded(name: str, *operands: Any, **attributes: Any) -> Case:
    """The expected pixels come from the accurate transform, which is not TensorFlow's default."""

    def build(*tensors: Any) -> Any:
        return tf.cast(apply(name, *tensors, **attributes), tf.float32)

    def reference(*tensors: Any) -> Any:
        with_method = "DecodeJpeg" if name == "DecodeImage" else name
        pixels = apply(with_method, *tensors, dct_method="INTEGER_ACCURATE", **attributes)
        return tf.cast(pixels, tf.float32)

    return Case(name, build, operands, reference)


def cases() -> Iterator[Case]:
    files = [file(1), file(3, chroma_downsampling=False), file(3, progressive=True)]
    for content, channels in product(files, [0, 1, 3]):
        yield decoded("DecodeJpeg", given(content), channels=channels)
    for content, ratio in product(files[:2], [2, 4, 8]):
        yield decoded("DecodeJpeg", given(content), ratio=ratio)
    for content in files:
        yield decoded("DecodeImage", given(content))
        yield op("ExtractJpegShape", given(content))
    yield decoded("DecodeAndCropJpeg", given(files[1]), [2, 3, 9, 5], channels=3)
    yield decoded("DecodeAndCropJpeg", given(files[1]), given([0, 16, 19, 5]))
