"""Quantizing, and ops on quantized tensors."""

from typing import Any

import ml_dtypes
import numpy as np

from .cases import Cases, Stored, number


def stored(c: Cases, dtype: Any, *shape: int) -> np.ndarray:
    """Signed ones have 7 bits, or ONNX Runtime's sums saturate on processors with only AVX2."""
    low, high = (-64, 64) if dtype == np.int8 else (0, 256)
    return c.integers(low, high, *shape, dtype=dtype)


def triple(c: Cases, *shape: int) -> tuple[np.ndarray, Stored, Stored]:
    zero = Stored(c.integers(100, 150, dtype=np.uint8))
    return stored(c, np.uint8, *shape), Stored(c.floats(low=0.01, high=0.03)), zero


def scales(c: Cases, *shape: int) -> Stored:
    return Stored(c.floats(*shape, low=0.005, high=0.02))


def conversions(c: Cases) -> None:
    halves = np.array([-300, -1.5, -0.5, 0.5, 1.5, 2.5, 300], np.float32)
    for prefix in ("", "com.microsoft."):
        c.op(f"{prefix}QuantizeLinear", halves, number(1), number(3, np.int8))
        c.op(f"{prefix}DequantizeLinear", *triple(c, 4))
    c.op("QuantizeLinear", c.floats(2, 3), scales(c, 3))
    c.op(
        "QuantizeLinear", halves * 9, number(2), number(0, ml_dtypes.float8_e4m3fn), reference=True
    )
    zeros = Stored(stored(c, np.int8, 2, 3))
    c.op("QuantizeLinear", c.floats(2, 5), scales(c, 2, 3), zeros, block_size=2)
    narrow = Stored(c.integers(-8, 8, 6, 3, dtype=ml_dtypes.int4))
    c.op("DequantizeLinear", narrow, scales(c, 2, 3), block_size=3, axis=0)
    c.op("DequantizeLinear", c.integers(-9999, 9999, 3, dtype=np.int32), scales(c, 3), axis=0)
    for x in (c.floats(2, 5), c.floats(5, low=1), c.floats(3) * 0):
        c.op("DynamicQuantizeLinear", x, results=3)


def blocks(c: Cases) -> None:
    name, sizes = "com.microsoft.MatMulNBits", {"K": 40, "N": 3, "block_size": 16}
    for bits, zero_bytes in [(2, 1), (4, 2), (8, 3)]:
        weights = c.floats(2, 40), Stored(stored(c, np.uint8, 3, 3, 2 * bits)), scales(c, 3, 3)
        c.op(name, *weights, bits=bits, **sizes)
        zeros = Stored(stored(c, np.uint8, 3, zero_bytes))
        c.op(name, *weights, zeros, None, c.weights(3), bits=bits, **sizes)
    name, places = "com.microsoft.GatherBlockQuantized", np.array([[2, 0], [-1, 2]])
    packed = Stored(stored(c, np.uint8, 4, 16)), places, scales(c, 4, 2)
    c.op(name, *packed, block_size=16)
    c.op(name, *packed, Stored(stored(c, np.uint8, 4, 1)), block_size=16)
    narrow = Stored(c.integers(-8, 8, 4, 32, dtype=ml_dtypes.int4))
    c.op(name, narrow, places, scales(c, 4, 2), block_size=16)


def integer_sums(c: Cases) -> None:
    x, zero = stored(c, np.uint8, 2, 3, 9), np.array(77, np.uint8)
    signed, unsigned = Stored(stored(c, np.int8, 9, 4)), Stored(stored(c, np.uint8, 9, 4))
    c.op("MatMulInteger", x, signed, zero)
    c.op("MatMulInteger", x, unsigned, Stored(zero), Stored(stored(c, np.uint8, 4)))
    c.op("MatMulInteger", x, stored(c, np.uint8, 2, 9, 2), zero, zero)
    # Odd sums far above 2^24, which `f32` cannot hold.
    long = np.full((1, 1501), 255, np.uint8), Stored(np.full((1501, 2), 253, np.uint8))
    c.op("MatMulInteger", *long, np.array(0, np.uint8))
    image, filters = stored(c, np.uint8, 1, 4, 4, 5), Stored(stored(c, np.uint8, 2, 2, 3, 3))
    for given in (zero, Stored(zero)):
        c.op("ConvInteger", image, filters, given, number(9, np.uint8), group=2, pads=[1, 0, 1, 2])
    c.op("ConvInteger", x, Stored(stored(c, np.uint8, 2, 3, 3)), zero, strides=[2], pads=[1, 1])

    each, bias = scales(c, 4), c.weights(4)
    c.op("com.microsoft.MatMulIntegerToFloat", x, signed, c.floats(low=0.1), each, zero, None, bias)
    c.op("com.microsoft.DynamicQuantizeMatMul", c.floats(3, 9), signed, each, None, bias)
    merged = Stored(stored(c, np.int8, 9, 12)), c.weights(12), number(0.01), scales(c)
    c.op("com.microsoft.QAttention", x, *merged, np.array([3, 2], np.int32), zero, num_heads=2)
    weights = [Stored(stored(c, np.int8, 1, depth, 8)) for depth in (3, 2)]
    parameters = [
        scales(c, 1),
        Stored(np.zeros(1, np.int8)),
        scales(c, 1),
        Stored(np.zeros(1, np.int8)),
    ]
    operands = c.floats(3, 2, 3), *weights, c.weights(1, 16), None, None, None, None, *parameters
    c.op("com.microsoft.DynamicQuantizeLSTM", *operands, hidden_size=2, results=3)


def requantizing(c: Cases) -> None:
    result = number(0.07), number(120, np.uint8)
    bias = Stored(c.integers(-999, 999, 4, dtype=np.int32))

    def weights(*shape: int) -> tuple[Stored, Stored, Stored]:
        return Stored(stored(c, np.int8, *shape)), scales(c, 4), Stored(np.zeros(4, np.int8))

    c.op("QLinearConv", *triple(c, 1, 2, 4, 4), *weights(4, 2, 3, 3), *result, bias, pads=[1] * 4)
    c.op("QLinearConv", *triple(c, 1, 4, 6), *weights(4, 1, 3), *result, group=4)
    c.op("QLinearConv", *triple(c, 1, 1, 3, 3, 3), *weights(4, 1, 2, 2, 2), *result, bias)
    last = {"channels_last": 1}
    c.op("com.microsoft.QLinearConv", *triple(c, 1, 4, 4, 2), *weights(4, 2, 2, 2), *result, **last)
    c.op("QLinearMatMul", *triple(c, 2, 3, 5), *weights(5, 4), *result)
    c.op("QLinearMatMul", *triple(c, 2, 3, 5), *triple(c, 2, 5, 2), *result)
    c.op("com.microsoft.QGemm", *triple(c, 3, 5), *weights(4, 5), bias, *result, transB=1)
    c.op("com.microsoft.QGemm", *triple(c, 3, 5), *weights(5, 4), bias, alpha=0.5)

    fine = number(1 / 256), number(0, np.uint8)
    for name in ("Add", "Mul"):
        c.op(f"com.microsoft.QLinear{name}", *triple(c, 2, 4), *triple(c, 4), *result)
    c.op("com.microsoft.QLinearLeakyRelu", *triple(c, 8), *result, alpha=0.2)
    c.op("com.microsoft.QLinearSigmoid", *triple(c, 8), *fine)
    c.op("com.microsoft.QLinearSoftmax", *triple(c, 2, 4), *fine, opset_=13)
    image = triple(c, 1, 4, 4, 2)
    c.op("com.microsoft.QLinearAveragePool", *image, *result, kernel_shape=[2, 2], **last)
    c.op("com.microsoft.QLinearGlobalAveragePool", *image, *result)
    c.op("com.microsoft.QLinearConcat", *result, *triple(c, 2, 2), *triple(c, 2, 3), axis=1)
    flags = c.integers(0, 2, 6, dtype=bool)
    c.op("com.microsoft.QLinearWhere", flags, *triple(c, 6), *triple(c, 6), *result)


def add(c: Cases) -> None:
    for family in (conversions, blocks, integer_sums, requantizing):
        family(c)
