"""Convolutions, pools, norms, resizes and recurrent layers."""

from typing import Any

import numpy as np

from .cases import Cases, Stored, ints


def convolutions(c: Cases) -> None:
    x = c.floats(1, 4, 5, 6)
    c.op("Conv", x, c.weights(2, 4, 2, 3), c.weights(2), pads=[1, 0, 0, 2], dilations=[2, 1])
    for padding in ("SAME_UPPER", "SAME_LOWER", "VALID"):
        c.op("Conv", x, c.weights(4, 2, 2, 3), group=2, strides=[1, 2], auto_pad=padding)
    c.op("Conv", c.floats(2, 3, 7), c.weights(6, 1, 3), group=3)
    c.op("Conv", c.floats(1, 2, 3, 3, 3), c.weights(2, 2, 2, 2, 2))
    operands = x, c.weights(2, 4, 3, 3), c.weights(2), c.floats(1, 2, 3, 4)
    c.op("com.microsoft.FusedConv", *operands, activation="Clip", activation_params=[-1.0, 0.5])
    small = c.floats(1, 4, 3, 2)
    variants: list[dict[str, Any]] = [
        {"pads": [1, 0, 0, 1], "output_padding": [1, 0]},
        {"auto_pad": "SAME_UPPER"},
        {"auto_pad": "SAME_LOWER"},
        {"output_shape": [8, 6], "group": 2},
        {"dilations": [2, 2]},
    ]
    for settings in variants:
        bias = c.weights(4 if "group" in settings else 2)
        c.op("ConvTranspose", small, c.weights(4, 2, 3, 2), bias, strides=[2, 3], **settings)
    c.op("ConvTranspose", c.floats(1, 3, 4), c.weights(3, 1, 3), group=3, strides=[2], pads=[1, 1])
    causal = c.floats(2, 3, 4), c.weights(3, 1, 3), c.weights(3), c.floats(2, 3, 4)
    newest = {"opset": 29, "reference": True, "results": 2}
    c.op("CausalConvWithState", *causal, dilation=2, activation="silu", **newest)
    c.op("Col2Im", c.floats(2, 8, 8), ints(4, 3), ints(2, 2), pads=[1, 1, 0, 0], strides=[1, 2])


def pools(c: Cases) -> None:
    x, window = c.floats(1, 2, 6, 5), {"kernel_shape": [3, 2], "strides": [2, 2]}
    for name in ("MaxPool", "AveragePool", "LpPool"):
        c.op(name, x, **window, pads=[1, 1, 0, 1], ceil_mode=1)
        c.op(name, x, **window, auto_pad="SAME_LOWER")
        c.op(name, x, **window, dilations=[1, 2])
        c.op(f"Global{name}", x, opset=21)
    for rounds_up in (0, 1):
        c.op(
            "AveragePool", x, **window, pads=[1, 1, 1, 0], count_include_pad=1, ceil_mode=rounds_up
        )
    for order in (0, 1):
        c.op("MaxPool", x, **window, storage_order=order, results=2)
    c.op("LpPool", c.floats(1, 2, 6), kernel_shape=[2], p=3)
    stored = c.integers(0, 256, 1, 4, 5, 5, dtype=np.uint8)
    c.op("MaxPool", stored, **window, pads=[1, 0, 1, 1])
    c.op("com.microsoft.NhwcMaxPool", stored, **window)
    places = np.array([[[[1, 6], [8, 15]]]])
    c.op("MaxUnpool", c.floats(1, 1, 2, 2), places, kernel_shape=[2, 2], strides=[2, 2])


def norms(c: Cases) -> None:
    x, vectors = c.floats(2, 4, 3), [c.weights(4) for _ in range(3)]
    variance = Stored(c.floats(4, low=0.5))
    c.op("BatchNormalization", x, *vectors, variance, epsilon=0.1)
    c.op("BatchNormalization", x, *vectors, variance, training_mode=1, momentum=0.7, results=3)
    each = [c.weights(4, 3) for _ in range(3)] + [Stored(c.floats(4, 3, low=0.5))]
    c.op("BatchNormalization", x, *each, spatial=0, opset=7)
    c.op("InstanceNormalization", x, *vectors[:2])
    c.op("GroupNormalization", x, *vectors[:2], num_groups=2, opset=21)
    c.op(
        "GroupNormalization", x, c.weights(2), c.weights(2), num_groups=2, opset=18, reference=True
    )
    c.op("LayerNormalization", x, c.weights(4, 3), c.weights(4, 3), axis=1, results=3)
    c.op("RMSNormalization", x, c.weights(3), epsilon=0.1)
    c.op("SimplifiedLayerNormalization", x, c.weights(3), results=2, opset=16)
    c.op("MeanVarianceNormalization", x, axes=[0, 2])
    for p in (1, 2):
        c.op("LpNormalization", x * np.array([0, 1], np.float32)[:, None, None], p=p, axis=1)
    c.op("LRN", c.floats(1, 5, 2, 2), size=3, alpha=0.5, bias=2.0)
    parts, with_sum = [c.weights(3) for _ in range(3)], ["y", "", "", "sum"]
    c.op("com.microsoft.SkipLayerNormalization", x, c.floats(1, 4, 3), *parts, results=with_sum)
    c.op("com.microsoft.SkipSimplifiedLayerNormalization", x, x / 2, *parts[:2], results=with_sum)
    words, mask = (
        c.integers(0, 2, 2, 2, 3, dtype=np.int32),
        np.array([[1, 1, 0], [1, 0, 0]], np.int32),
    )
    tables = [c.weights(5, 4), c.weights(6, 4), c.weights(2, 4), *vectors[:2]]
    c.op("com.microsoft.EmbedLayerNormalization", *words, *tables, mask, results=3)
    c.op("com.microsoft.EmbedLayerNormalization", *words, *tables, None, words[0] + 2, results=2)


def resizes(c: Cases) -> None:
    x, scales = c.floats(1, 2, 5, 4), Stored(np.array([1, 1, 0.6, 1.5], np.float32))
    transformations = "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric"
    for how in transformations.split():
        for mode in ("nearest", "linear", "cubic"):
            c.op(
                "Resize",
                x,
                None,
                None,
                ints(1, 2, 3, 7),
                mode=mode,
                coordinate_transformation_mode=how,
            )
    for rounding in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"):
        settings = {"nearest_mode": rounding, "coordinate_transformation_mode": "asymmetric"}
        c.op("Resize", x, None, None, ints(1, 2, 10, 3), **settings)
    c.op("Resize", x, None, scales, mode="cubic", exclude_outside=1, cubic_coeff_a=-0.5)
    for mode in ("linear", "cubic"):
        c.op("Resize", x, None, scales, mode=mode, antialias=1)
    c.op("Resize", x, None, None, ints(3, 9), axes=[3, 2], keep_aspect_ratio_policy="not_larger")
    region = Stored(np.array([0, 0, 0.2, -0.1, 1, 1, 0.9, 1.2], np.float32))
    cropping = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    c.op("Resize", x, region, None, ints(1, 2, 3, 4), mode="linear", reference=True, **cropping)
    c.op("Resize", c.integers(0, 9, 2, 3, dtype=np.int32), None, None, ints(4, 2))
    c.op("Resize", x, scales, opset=10)
    c.op("Upsample", x, scales=[1.0, 1.0, 2.0, 1.5], mode="linear", opset=7)
    c.op("Upsample", x, np.array([1, 1, 2, 3], np.float32), opset=9)


def recurrences(c: Cases) -> None:
    x, lengths = c.floats(4, 2, 3), np.array([4, 2], np.int32)
    for name, gates, states in [("RNN", 1, 1), ("GRU", 3, 1), ("LSTM", 4, 2)]:
        both = [c.weights(2, 2 * gates, 3), c.weights(2, 2 * gates, 2), c.weights(2, 4 * gates)]
        initial = [c.floats(2, 2, 2) for _ in range(states)]
        settings = {"hidden_size": 2, "results": 1 + states}
        c.op(name, x, *both, lengths, *initial, direction="bidirectional", **settings)
        one = [Stored(part.array[:1]) for part in both]
        c.op(name, x, *one[:2], direction="reverse", clip=0.5, **settings)
        c.op(name, x, *one, layout=1, reference=True, **settings)
        if name == "GRU":
            c.op(name, x, *one, linear_before_reset=1, **settings)
    c.op("LSTM", x, *one, None, None, None, c.weights(1, 6), hidden_size=2, results=["", "", "c"])
    c.op("LSTM", x, *one, input_forget=1, hidden_size=2)
    functions = ["HardSigmoid", "ScaledTanh", "Affine"]
    parameters = {"activation_alpha": [0.3, 1.5, 0.5], "activation_beta": [0.4, 0.7, 0.1]}
    c.op("LSTM", x, *one, activations=functions, **parameters, hidden_size=2)


def add(c: Cases) -> None:
    for family in (convolutions, pools, norms, resizes, recurrences):
        family(c)
