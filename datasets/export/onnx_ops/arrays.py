"""Ops that make, move, index and search tensors."""

from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper

from .cases import Cases, Stored, ints, number


def generators(c: Cases) -> None:
    values: list[dict[str, Any]] = [
        {"value_float": 1.5},
        {"value_ints": [1, 2]},
        {"value_strings": ["a", "b"]},
    ]
    for value in values:
        c.op("Constant", **value)
    c.op("ConstantOfShape", ints(2, 0))
    c.op("ConstantOfShape", np.array([2, 3]), value=numpy_helper.from_array(np.array([7])))
    c.op("EyeLike", c.floats(3, 4), k=1, dtype=TensorProto.INT32)
    c.op("OneHot", np.array([[0, -1], [2, 7]]), number(3, np.int64), c.floats(2), axis=1)
    c.op("Range", np.array(9), np.array(2), np.array(-3))
    c.op("Range", number(3), number(1), number(0.5))
    c.op("Shape", c.floats(2, 3, 1, 4), start=1, end=-1)
    c.op("Size", c.floats(2, 3))


def arrangements(c: Cases) -> None:
    x = c.floats(2, 1, 6)
    c.op("Identity", x)
    c.op("Reshape", x, ints(0, -1, 2))
    c.op("Reshape", c.floats(0, 3), ints(3, 0), allowzero=1)
    c.op("Flatten", x, axis=-1)
    c.op("Flatten", x, axis=3)
    c.op("Squeeze", x)
    c.op("Unsqueeze", x, ints(-1, 0))
    c.op("Unsqueeze", x, axes=[1], opset=11)
    c.op("Transpose", x)
    c.op("Transpose", x, perm=[2, 0, 1])
    c.op("Concat", x, c.floats(2, 0, 6), c.floats(2, 2, 6), axis=-2)
    c.op("Split", c.floats(7), num_outputs=3, results=3)
    c.op("Split", x, split=[2, 4], axis=2, results=2, opset=11)
    c.op("Expand", x, ints(2, 1, 3, 1))
    c.op("Tile", x, ints(1, 2, 2))
    c.op("ReverseSequence", c.floats(4, 3), np.array([4, 1, 2]))
    c.op("Trilu", c.floats(2, 3, 4), np.array(-1))
    c.op("Trilu", c.floats(3, 3), upper=0)
    for mode in ("DCR", "CRD"):
        c.op("DepthToSpace", c.floats(1, 8, 1, 2), blocksize=2, mode=mode)
        c.op("SpaceToDepth", c.floats(1, 3, 2, 4), blocksize=2, mode=mode, opset=28, reference=True)


def slices(c: Cases) -> None:
    x = c.floats(3, 5)
    c.op("Slice", x, ints(-1, 1), ints(-(2**63), 2**63 - 1), ints(1, 0), ints(-2, 1))
    c.op("Slice", x, ints(-9), ints(-20), ints(1), ints(-1))
    c.op("Slice", x, np.array([1]), np.array([2]))
    c.op("Slice", x, starts=[1], ends=[-1], axes=[1], opset=9)
    c.op("Pad", x, ints(1, -1, 0, 2), number(7))
    c.op("Pad", x, pads=[0, 1, 1, 0], value=2.0, opset=9)
    for mode in ("edge", "reflect", "wrap"):
        c.op("Pad", x, ints(2, 1, 1, 4), mode=mode)
    c.op("Pad", x, ints(7, 6), None, ints(0), mode="wrap", reference=True)
    c.op("CenterCropPad", x, ints(6, 2))


def indexing(c: Cases) -> None:
    x = c.floats(3, 4, 2)
    c.op("Gather", x, np.array([[0, -1], [2, -4]]), axis=1)
    c.op("Gather", x, number(-2, np.int64))
    c.op("GatherElements", x, c.integers(-4, 4, 2, 5, 2), axis=1)
    c.op("GatherND", x, c.integers(-3, 3, 5, 2))
    c.op("GatherND", x, c.integers(-4, 4, 3, 2, 1), batch_dims=1)
    places = np.array([[[0, -1]], [[2, 1]]])
    c.op("Scatter", x, places % 4, c.floats(2, 1, 2), axis=1, opset=9)
    c.op("ScatterElements", x, places, c.floats(2, 1, 2), axis=1)
    for reduction in ("add", "mul", "max", "min", "mean"):
        operands = x, np.array([[0, 1], [-1, 2], [0, 1]]), c.floats(3, 2)
        newer = {"opset": 29, "reference": True} if reduction == "mean" else {}
        c.op("ScatterND", *operands, reduction=reduction, **newer)
    for mode, starts in [("linear", [0, 2]), ("circular", [3, 1])]:
        c.op(
            "TensorScatter", c.floats(2, 2, 4, 3), c.floats(2, 2, 2, 3), np.array(starts), mode=mode
        )


def searches(c: Cases) -> None:
    c.op("NonZero", c.integers(0, 2, 3, 4))
    c.op("Compress", c.floats(3, 4), np.array([True, False, True]), axis=1)
    c.op("Compress", c.floats(2, 2), np.array([False, True, True]))
    c.op("Unique", c.integers(-2, 3, 2, 4), results=4)
    c.op("Unique", c.integers(0, 2, 2, 6), axis=1, results=4)
    c.op("Unique", c.integers(0, 4, 8), sorted=0, results=4)
    limits = ints(3), Stored(np.array([0.2], np.float32)), Stored(np.array([0.1], np.float32))
    for centres in (0, 1):
        boxes, scores = c.floats(2, 8, 4, low=0.2, high=1), c.floats(2, 2, 8, low=0, high=1)
        c.op("NonMaxSuppression", boxes, scores, *limits, center_point_box=centres)
    c.text(
        "ops after a size that depends on data",
        """(float[6] x) => (float[1, n, 1, 2] y, int64[2] shape) <
            float[1, 8, 1] w = {1, 2, 3, 4, -1, -2, 0.5, 0.25}, int64[1] first = {0},
            float[1, 8, 2] r = {1, 0, 0, 1, 1, 1, 0, 2, -1, 0, 0, -1, 0.5, 1, 1, 0.5},
            int64[3] steps = {-1, 1, 1}
        > {
            positive = Relu (x)
            places = NonZero (positive)
            shape = Shape (places)
            kept = Gather (x, places)
            column = Reshape (kept, steps)
            all = LSTM <hidden_size = 2> (column, w, r)
            y = Transpose <perm = [1, 0, 2, 3]> (all)
        }""",
        x=np.array([0.5, -1, 2, 0, 1, -3], np.float32),
    )


def randomness(c: Cases) -> None:
    """Generators differ, so these cases give what any sound one does: moments, to one digit."""
    zeros, fifths = "Expand (zero, size)", "Expand (fifth, size)"
    for name, given, call in [
        ("RandomNormal", zeros, "<shape = [40000], mean = 3.0, scale = 2.0> ()"),
        ("RandomNormalLike", zeros, "(given)"),
        ("RandomUniform", zeros, "<shape = [40000], low = -1.0, high = 2.0> ()"),
        ("RandomUniformLike", zeros, "(given)"),
        ("Bernoulli", fifths, "(given)"),
        ("Multinomial", "Log (odds)", "<sample_size = 40000> (given)"),
        ("Dropout", "Expand (one, size)", "(given, fifth, yes)"),
    ]:
        c.text(
            name,
            f"""() => (float mean, float deviation) <
                float zero = {{0}}, float fifth = {{0.2}}, float one = {{1}}, float ten = {{10}},
                float[1, 3] odds = {{3, 4, 3}}, int64[1] size = {{40000}}, bool yes = {{1}}
            > {{
                given = {given}
                drawn = {name} {call}
                x = Cast <to = 1> (drawn)
                centre = ReduceMean <keepdims = 0> (x)
                offsets = Sub (x, centre)
                squares = Mul (offsets, offsets)
                variance = ReduceMean <keepdims = 0> (squares)
                spread = Sqrt (variance)
                a = Mul (centre, ten)
                b = Mul (spread, ten)
                mean = Round (a)
                deviation = Round (b)
            }}""",
            # ONNX Runtime draws a 1 with the opposite probability.
            reference=name == "Bernoulli",
        )
    c.op("Dropout", c.floats(4), number(0.5), results=2)
    c.op("Dropout", c.floats(4), number(0.5), np.array(False), results=2)


def add(c: Cases) -> None:
    for family in (generators, arrangements, slices, indexing, searches, randomness):
        family(c)
