"""Lossless image files, sound, speech features, and a detector's last step."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from .cases import Case, apply, distinct, given, integers, op, positives, program, reals

# Two frames of 2 by 3 pixels, with a palette of four colours.
GIF = bytes.fromhex(
    "47494638396103000200810000ff00000080ff0a141efafa00"
    "21f904000a0000002c000000000300020000020444343005"
    "0021f904000a0000002c00000000030002000002041c022105003b"
)


def png(channels: int, dtype: type = np.uint8) -> bytes:
    pixels = integers(4, 5, channels, low=0, high=np.iinfo(dtype).max, dtype=dtype)
    return bytes(tf.io.encode_png(pixels.value).numpy())


def bmp() -> bytes:
    """Two rows of four pixels, which need no padding."""
    header = np.array([78, 0, 54, 40, 4, 2, 24 << 16 | 1, 0, 24, 0, 0, 0, 0], "<u4")
    return b"BM" + header.tobytes() + bytes(range(0, 240, 10))


def images() -> Iterator[Case]:
    for stored, wanted in [(1, 0), (1, 3), (2, 0), (3, 0), (3, 1), (3, 4), (4, 0), (4, 3)]:
        yield op("DecodePng", given(png(stored)), channels=wanted)
    yield op("DecodePng", given(png(3, np.uint16)))
    yield op("DecodePng", given(png(3, np.uint16)), dtype=tf.uint16)
    yield op("DecodePng", given(png(3)), dtype=tf.uint16)
    yield op("DecodePng", png(3))
    yield op("DecodeJpeg", given(png(4)), channels=3)
    yield op("DecodeGif", given(GIF))
    yield op("DecodeBmp", given(bmp()))
    for dtype in (tf.uint16, tf.float32):
        yield op("DecodeImage", given(png(3)), dtype=dtype)
        yield op("DecodeImage", given(GIF), dtype=dtype)
    yield op("DecodeImage", given(GIF), expand_animations=False)

    def resized(files: tf.Tensor) -> tf.Tensor:
        def one(file: tf.Tensor) -> tf.Tensor:
            return tf.image.resize(tf.io.decode_png(file, 3), [2, 2])

        return tf.map_fn(one, files, fn_output_signature=tf.float32)

    smaller = bytes(tf.io.encode_png(np.full((2, 3, 3), 9, np.uint8)).numpy())
    yield program("files_of_one_size", resized, given([png(3), png(1)]))
    yield program("files_of_two_sizes", resized, given([png(3), smaller]))


def sound() -> Iterator[Case]:
    wav = given(bytes(tf.audio.encode_wav(reals(9, 2, low=-1, high=1).value, 8000).numpy()))
    yield op("DecodeWav", wav)
    yield op("DecodeWav", wav, desired_channels=1, desired_samples=5)
    yield op("DecodeWav", wav, desired_channels=3, desired_samples=12)
    yield op("AudioSpectrogram", reals(40, 2), window_size=12, stride=5)
    yield op("AudioSpectrogram", reals(16, 1), window_size=8, stride=8, magnitude_squared=True)
    yield op("AudioSpectrogram", reals(5, 1), window_size=8, stride=2)
    yield op("Mfcc", positives(1, 2, 257), given(16000))
    bands = {"filterbank_channel_count": 6, "dct_coefficient_count": 6}
    limits = {"lower_frequency_limit": 120.5, "upper_frequency_limit": 3300.5}
    yield op("Mfcc", positives(2, 2, 33), 8000, **bands, **limits)
    yield op("Mfcc", given(np.zeros((1, 1, 33), np.float32)), 8000, **bands)


def detections() -> Iterator[Case]:
    for sets, each, total, pads, clips in [(1, 3, 7, False, True), (3, 2, 30, True, False)]:
        corners = reals(2, 12, sets, 4, low=-0.25, high=1.25)
        options = {"pad_per_class": pads, "clip_boxes": clips}
        operands = corners, distinct(2, 12, 3), each, total, 0.3, 2.0
        yield op("CombinedNonMaxSuppression", *operands, **options)

    def thresholds_as_inputs(*operands: tf.Tensor) -> tuple[tf.Tensor, ...]:
        return tuple(apply("CombinedNonMaxSuppression", *operands[:2], 9, 9, *operands[2:]))

    inputs = reals(1, 6, 1, 4), distinct(1, 6, 2), given(0.5), given(-2.0)
    yield program("thresholds_as_inputs", thresholds_as_inputs, *inputs)


def cases() -> Iterator[Case]:
    yield from images()
    yield from sound()
    yield from detections()
