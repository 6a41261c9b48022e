"""Transforms, windows, samples of images, and packed codes."""

import numpy as np

from .cases import Cases, Stored, ints, number


def whole(value: int) -> Stored:
    return number(value, np.int64)


def transforms(c: Cases) -> None:
    for name in ("BlackmanWindow", "HammingWindow", "HannWindow"):
        c.op(name, whole(7))
        c.op(name, whole(6), periodic=0, output_datatype=11)
    c.op("HammingWindow", whole(5), alpha=0.6, opset=29, reference=True)
    c.op("MelWeightMatrix", whole(8), whole(64), whole(8000), number(40), number(3800))
    c.op("DFT", c.floats(2, 5, 3, 1), opset=17)
    c.op("DFT", c.floats(2, 6, 2), whole(8), inverse=1)
    c.op("DFT", c.floats(2, 7, 3, 1), whole(6), whole(1), onesided=1)
    c.op("DFT", c.floats(2, 4, 2), inverse=1, onesided=1, reference=True)
    c.op("STFT", c.floats(2, 21, 1), whole(4), c.weights(6))
    c.op("STFT", c.floats(1, 21), whole(5), c.weights(8), whole(8))
    c.op("STFT", c.floats(1, 12, 2), whole(3), None, whole(4), onesided=0, reference=True)


def samples(c: Cases) -> None:
    image, grid = c.floats(2, 3, 4, 5), c.floats(2, 3, 4, 2, low=-1.7, high=1.7)
    for corners in (0, 1):
        c.op("AffineGrid", c.floats(2, 2, 3), ints(2, 1, 3, 4), align_corners=corners)
        for padding in ("zeros", "border", "reflection"):
            for mode in ("linear", "nearest", "cubic"):
                c.op(
                    "GridSample",
                    image,
                    grid,
                    mode=mode,
                    padding_mode=padding,
                    align_corners=corners,
                )
    c.op("AffineGrid", c.floats(1, 3, 4), ints(1, 1, 2, 1, 3))
    c.op("GridSample", c.floats(1, 2, 3, 2, 4), c.floats(1, 2, 2, 3, 3, low=-1.2, high=1.2))
    c.op("com.microsoft.GridSample", image, grid, mode="bilinear")

    boxes = np.array([[0.4, 0.2, 7.5, 6.1], [-3, 2, 4, 11], [3, 3, 3.2, 3.1]], np.float32)
    owners = np.array([1, 0, 1])
    c.op(
        "RoiAlign",
        image,
        boxes,
        owners,
        spatial_scale=0.5,
        output_height=2,
        output_width=3,
        opset=16,
    )
    c.op("RoiAlign", image, boxes, owners, spatial_scale=0.5, output_width=2, opset=10)
    c.op("RoiAlign", image, boxes, owners, sampling_ratio=2, mode="max", output_height=3, opset=16)
    regions = np.column_stack([owners, boxes]).astype(np.float32)
    c.op("MaxRoiPool", image, regions, pooled_shape=[2, 3], spatial_scale=0.5, opset=21)

    c.op("DeformConv", image, c.weights(2, 3, 2, 2), c.floats(2, 8, 3, 4), reference=True)
    operands = c.floats(1, 4, 5, 5), c.weights(6, 2, 2, 3), c.floats(1, 24, 3, 3), c.weights(6)
    c.op(
        "DeformConv",
        *operands,
        c.floats(1, 12, 3, 3),
        group=2,
        offset_group=2,
        strides=[2, 1],
        dilations=[1, 2],
        pads=[1, 1, 1, 1],
        reference=True,
    )


def packed(c: Cases) -> None:
    codes = c.integers(0, 3, 7, 2, dtype=np.uint8)
    c.op("Pack", codes, bits=3, axis=0, opset=29, reference=True)
    c.op("Pack", codes.T, radix=3, group_size=5, output_type=12, opset=29, reference=True)
    c.op(
        "Unpack",
        c.integers(0, 256, 2, 4, dtype=np.uint8),
        whole(6),
        bits=5,
        opset=29,
        reference=True,
    )
    words = c.integers(0, 243, 2, 3, dtype=np.uint8)
    c.op("Unpack", words, whole(9), radix=3, group_size=5, axis=0, opset=29, reference=True)
    # Each format's elements and bytes, and the last bytes of its floats, which must stay small.
    formats = {
        "q4_0": (32, 18, [1]),
        "q4_1": (32, 20, [1, 3]),
        "q5_0": (32, 22, [1]),
        "q5_1": (32, 24, [1, 3]),
        "q8_0": (32, 34, [1]),
        "q8_1": (32, 36, [1]),
        "iq4_nl": (32, 18, [1]),
        "mxfp4": (32, 17, [0]),
        "q2_k": (256, 84, [81, 83]),
        "q3_k": (256, 110, [109]),
        "q4_k": (256, 144, [1, 3]),
        "q5_k": (256, 176, [1, 3]),
        "q6_k": (256, 210, [209]),
        "q8_k": (256, 292, [3]),
    }
    for name, (elements, size, exponents) in formats.items():
        blocks = c.integers(0, 256, 2, size, dtype=np.uint8)
        blocks[:, exponents] = 125 if name == "mxfp4" else 0x3D
        c.op(
            "DequantizePacked",
            blocks.ravel(),
            format=f"gguf:{name}",
            shape=[2, elements],
            opset=29,
            reference=True,
        )


def add(c: Cases) -> None:
    transforms(c)
    samples(c)
    packed(c)
