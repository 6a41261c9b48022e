"""Elementwise ops, activations, reductions, products and losses."""

import numpy as np
from onnx import TensorProto

from .cases import Cases, Stored, ints, number

SPECIAL = np.array([-np.inf, -2.5, -0.5, 0, 0.5, 1.5, np.inf, np.nan], np.float32)


def elementwise(c: Cases) -> None:
    for name in "Abs Asinh Atan Ceil Cos Cosh Erf Exp Floor Neg Sign Sin Sinh".split():
        c.op(name, c.floats(5))
    for name in "Acos Asin Atanh Log Reciprocal Sqrt Tan".split():
        c.op(name, c.floats(5, low=0.1, high=0.9))
    c.op("Acosh", c.floats(5, low=1, high=9))
    for name in ("Expm1", "Log1p"):
        c.op(name, c.floats(5, low=-0.1, high=0.1), opset=29, reference=True)
    for name in ("Round", "IsNaN", "IsInf"):
        c.op(name, SPECIAL)
    c.op("IsInf", SPECIAL, detect_negative=0)
    for name in "Add Sub Mul Div Max Min Mod Equal Less LessOrEqual Greater GreaterOrEqual".split():
        c.op(name, c.integers(-9, 9, 4, 1), np.array([-3, 2, 5]))
    for name in ("Max", "Min", "Sum", "Mean"):
        c.op(name, c.floats(2, 3), c.floats(3), c.floats(2, 1))
    c.op("Mod", c.floats(6), c.floats(6), fmod=1)
    c.op("Pow", c.floats(4), Stored(np.array([3], np.float32)))
    c.op("Pow", c.floats(4), np.array([2, 3, -1, 0]))
    c.op("Pow", np.array([2, 9, 16]), np.array([3, 0.5, 1.5], np.float32))
    flags = c.integers(0, 2, 2, 6, dtype=bool)
    for name in ("And", "Or", "Xor"):
        c.op(name, flags, flags[0])
        c.op(f"Bitwise{name}", c.integers(-99, 99, 4), c.integers(-99, 99, 4))
    c.op("Not", flags)
    c.op("Where", flags, c.floats(6), c.floats())
    c.op("BitwiseNot", c.integers(0, 255, 4, dtype=np.uint8))
    c.op("BitShift", np.array([1, 200], np.uint8), np.array([3, 1], np.uint8), direction="LEFT")
    signed = np.array([-64, 64, -64], np.int8), np.array([2, 2, 9], np.int8)
    c.op("BitShift", *signed, direction="RIGHT", opset=28, reference=True)
    c.op("BitCast", c.floats(3), to=TensorProto.INT32, opset=26, reference=True)


def casts(c: Cases) -> None:
    c.op("Cast", SPECIAL[1:6], to=TensorProto.INT32)
    c.op("Cast", SPECIAL, to=TensorProto.BOOL)
    c.op("CastLike", c.integers(-9, 9, 3), c.floats(1))
    wide = np.array([-1e6, -0.3, 0.0017, 5.1, 500, np.nan], np.float32)
    for to in ("FLOAT16", "FLOAT8E4M3FN", "FLOAT8E5M2", "FLOAT8E4M3FNUZ"):
        c.op("Cast", wide, to=getattr(TensorProto, to), reference=True)
    for mode in ("up", "down", "nearest"):
        x = np.array([0.3, 1, 1.5, 5, 7], np.float32)
        c.op("Cast", x, to=TensorProto.FLOAT8E8M0, round_mode=mode, reference=True)


def activations(c: Cases) -> None:
    plain = "Celu Elu Gelu HardSigmoid HardSwish LeakyRelu Mish Relu Selu Shrink Sigmoid Softplus"
    fused = ["com.microsoft.Gelu", "com.microsoft.FastGelu", "com.microsoft.QuickGelu"]
    for name in [*plain.split(), "Softsign", "Swish", "Tanh", "ThresholdedRelu", *fused]:
        c.op(name, c.floats(7, low=-4, high=4))
    for name in "Celu Elu HardSigmoid LeakyRelu Selu Swish ThresholdedRelu".split():
        c.op(name, c.floats(7), alpha=0.6)
    c.op("Selu", c.floats(7), gamma=2.0)
    c.op("Gelu", c.floats(7), approximate="tanh")
    for name in ("BiasGelu", "FastGelu"):
        c.op(f"com.microsoft.{name}", c.floats(2, 4), c.weights(4))
    for name in ("GeGLU", "SwiGLU"):
        c.op(name, c.floats(6), c.floats(6), opset=29, reference=True)
    c.op("PRelu", c.floats(2, 3, 2), c.weights(3, 1))
    c.op("Clip", c.floats(8), min=-1.0, max=0.5, opset=7)
    c.op("Clip", c.floats(8), None, number(0.5))
    c.op("Clip", c.integers(-9, 9, 8), np.array(-2), np.array(3))
    for name in ("Softmax", "LogSoftmax", "Hardmax"):
        c.op(name, c.floats(2, 3, 2), opset=11)
        c.op(name, c.floats(2, 3, 2), axis=1)


def reductions(c: Cases) -> None:
    for name in "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare".split():
        x = c.floats(2, 3, 2, low=0.1 if name == "LogSum" else -2)
        c.op(f"Reduce{name}", x, ints(-1, 0), keepdims=0)
    c.op("ReduceMean", c.floats(2, 3), axes=[1], opset=13)
    c.op("ReduceSum", c.floats(2, 3), np.array([0]))
    c.op("ReduceMax", c.floats(2, 3))
    c.op("ReduceL1", c.floats(2, 3), noop_with_empty_axes=1, reference=True)
    for name in ("ArgMax", "ArgMin"):
        c.op(name, c.integers(0, 3, 4, 5), axis=1, select_last_index=1)
        c.op(name, c.integers(0, 3, 4, 5), keepdims=0)
    c.op("CumSum", c.floats(2, 4), number(-1, np.int64), exclusive=1, reverse=1)
    c.op("CumProd", c.floats(4, 2), number(0, np.int64), opset=26, reference=True)
    c.op("LogCumSumExp", c.floats(2, 4), axis=1, opset=29, reference=True)
    c.op("TopK", c.integers(0, 4, 6, 2), ints(3), axis=0, largest=0, results=2)
    c.op("TopK", c.floats(2, 5), k=2, results=2, opset=9)


def products(c: Cases) -> None:
    for left, right in [((3,), (2, 3, 4)), ((2, 1, 2, 3), (3, 3, 2)), ((2, 3), (3,)), ((3,), (3,))]:
        c.op("MatMul", c.floats(*left), c.floats(*right))
    c.op("MatMul", c.floats(2, 3).astype(np.float16), c.floats(3, 2).astype(np.float16))
    settings = {"transA": 1, "transB": 1, "alpha": 0.5, "beta": 2.0}
    operands = c.floats(3, 2), c.weights(4, 3), c.weights(4)
    c.op("Gemm", *operands, **settings)
    fused = {"activation": "LeakyRelu", "activation_alpha": 0.3}
    c.op("com.microsoft.FusedGemm", *operands, **settings, **fused)
    swapped = {"transBatchA": 1, "transB": 1, "alpha": 0.5}
    c.op("com.microsoft.FusedMatMul", c.floats(3, 2, 4), c.floats(2, 5, 4), **swapped)
    c.op("com.microsoft.TransposeMatMul", c.floats(2, 4, 3), c.floats(4, 2), transA=1)
    c.op("Einsum", c.floats(2, 3, 4), c.floats(4, 2), equation="...ij,jk->...ki")
    c.op("Det", c.floats(2, 3, 3))
    grouped = c.floats(3, 4), c.weights(3, 2, 4), c.integers(0, 3, 3, 2), c.weights(3, 2)
    c.op("GroupedMatMul", *grouped, transB=1, opset=29, reference=True)


def losses(c: Cases) -> None:
    for reduction in ("none", "sum", "mean"):
        operands = c.floats(3, 4, 2), c.integers(0, 4, 3, 2), c.floats(4, low=0.1)
        c.op("NegativeLogLikelihoodLoss", *operands, reduction=reduction, ignore_index=1)
    c.op("SoftmaxCrossEntropyLoss", c.floats(3, 4), np.array([3, -100, 0]), ignore_index=-100)
    c.op("SoftmaxCrossEntropyLoss", c.floats(3, 4), c.integers(0, 4, 3), results=2)


def add(c: Cases) -> None:
    for family in (elementwise, casts, activations, reductions, products, losses):
        family(c)
