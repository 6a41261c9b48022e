"""Products whose weights are stored in fewer bits than their inputs."""

from typing import Any

import ml_dtypes
import numpy as np
from onnx import TensorProto, helper, numpy_helper

from .cases import Cases, Stored


def scales(c: Cases, *shape: int) -> np.ndarray:
    return c.floats(*shape, low=0.002, high=0.01)


def rounded_inputs(c: Cases) -> None:
    """At accuracy level 4, each block of the input is rounded to 8 bits."""
    for rows, depth, size in [(1, 64, 32), (5, 72, 16), (3, 200, 128)]:
        count = -(-depth // size)
        values = Stored(c.integers(0, 256, 19, count, size // 2, dtype=np.uint8))
        operands = c.floats(rows, depth), values, Stored(scales(c, 19, count))
        zeros = Stored(c.integers(0, 256, 19, -(-count // 2), dtype=np.uint8))
        sizes = {"K": depth, "N": 19, "block_size": size, "accuracy_level": 4}
        c.op("com.microsoft.MatMulNBits", *operands, **sizes)
        c.op("com.microsoft.MatMulNBits", *operands, zeros, **sizes)


def product(
    c: Cases, name: str, stored: list[np.ndarray], flip: int = 0, **attributes: Any
) -> None:
    """Rows times the result of one op on constants, or times its transpose."""
    names = [f"w{at}" for at in range(len(stored))]
    nodes = [
        helper.make_node(name, names, ["w"], **attributes),
        helper.make_node("Gemm", ["x", "w"], ["y"], transB=flip),
    ]
    x, y = (helper.make_tensor_value_info(key, TensorProto.FLOAT, None) for key in "xy")
    constants = list(map(numpy_helper.from_array, stored, names))
    graph = helper.make_graph(nodes, "case", [x], [y], constants)
    for rows in (1, 11):
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
        c.model(name, model, {"x": c.floats(rows, stored[0].shape[flip])}, reference=False)


def add(c: Cases) -> None:
    rounded_inputs(c)
    name = "DequantizeLinear"
    signed = c.integers(-8, 8, 64, 6, dtype=ml_dtypes.int4)
    product(c, name, [signed, scales(c, 2, 6)], axis=0, block_size=32)
    values, zeros = (c.integers(0, 16, 6, size, dtype=ml_dtypes.uint4) for size in (40, 3))
    product(c, name, [values, scales(c, 6, 3), zeros], flip=1, axis=1, block_size=16)
    product(c, name, [c.integers(-128, 128, 21, 6, dtype=np.int8), scales(c, 6)], axis=1)
    values, zero = c.integers(0, 256, 24, 6, dtype=np.uint8), np.array(120, np.uint8)
    product(c, name, [values, scales(c), zero])
    for dtype in (np.float16, ml_dtypes.bfloat16):
        product(c, "Cast", [c.floats(21, 6).astype(dtype)], to=TensorProto.FLOAT)
