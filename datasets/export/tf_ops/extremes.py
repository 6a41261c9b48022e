"""Functions at the ends of their ranges, where only the relative error counts."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from .cases import Case, given, op

INF, NAN = np.inf, np.nan
SIZES = [1e-30, 1e-8, 1e-3, 0.7, 9.0, 25.0, 80.0, 100.0, 1e10, 1e30, INF]
ANYWHERE = """Asinh Atan BesselI1e Cosh Erfc Exp Expm1 Log1p Sigmoid Sinh Softplus Softsign Tanh"""


def functions() -> Iterator[Case]:
    both_signs = [0.0, NAN, *SIZES, *(-size for size in SIZES)]
    near_one = [1e-8, 0.5, 0.999, 1 - 2**-24, 1.0, 1.5]
    for dtype in (tf.float32, tf.float64):
        yield from (op(name, given(both_signs, dtype)) for name in ANYWHERE.split())
        for name in ("Acos", "Asin", "Atanh", "Erfinv"):
            yield op(name, given([*near_one, *(-size for size in near_one)], dtype))
        for name in ("Digamma", "Lgamma", "Log", "Rsqrt"):
            yield op(name, given([*SIZES, -0.5, -20.25], dtype))
        # At infinity, TensorFlow's f64 kernel gives NaN.
        yield op("Erf", given(SIZES[:-1], dtype))
        yield op("Acosh", given([0.5, 1.0, 1 + 2**-20, 1e10, 1e30, INF], dtype))
        yield op("Ndtri", given([0.0, 1e-37, 1e-20, 9e-5, 2e-4, 0.5, 0.501, *near_one[2:5]], dtype))
        yield op("Zeta", given([[2.0], [1.001], [30.0]], dtype), given([1e-1, 1.5, 9.0], dtype))
        yield op("Polygamma", given([[0.0], [1.0], [4.0]], dtype), given([1e-3, 2.5, 1e4], dtype))
    yield op("Ndtri", given([1e-300, 1 - 2**-53], tf.float64))
    yield from (op(name, given([-INF, -100.0, -20.0, -0.5, 1e30])) for name in ("Elu", "Selu"))
    yield op("Xlogy", given([0.0, 0.0, 1e-30, 1e30]), given([0.0, NAN, 1e-30, 1e30]))
    yield op("Xlog1py", given([0.0, 1e20]), given([-1.0, 1e-20]))
    yield op("Pow", given([1e-20, 1e12, -2.0, 0.0, 1.0]), given([1.5, 3.0, 3.0, 0.0, NAN]))
    yield op("ComplexAbs", given([3e30 + 4e30j, 3e-30 - 4e-30j], tf.complex64))


def exponentials() -> Iterator[Case]:
    logits = given([[-1e9, -1e9, 1.0, 2.0], [-INF, 0.0, -60.0, -1.0], [1e30, 1e30, -1e30, 0.0]])
    yield op("Softmax", logits)
    yield op("LogSoftmax", logits)
    yield op("SparseSoftmaxCrossEntropyWithLogits", logits, given([0, 2, 1]))
    for exclusive in (False, True):
        yield op("CumulativeLogsumexp", logits, 1, exclusive=exclusive)
        yield op("CumulativeLogsumexp", logits, 0, exclusive=exclusive, reverse=True)
    yield op("CumulativeLogsumexp", given([-INF, -INF, -2000.0, 0.5, 3000.0], tf.float64), 0)


def searches() -> Iterator[Case]:
    rows = [[1, NAN, 3], [NAN, 2, 1], [NAN, NAN, NAN], [NAN, -INF, INF], [NAN, -INF, -INF]]
    for name in ("ArgMax", "ArgMin"):
        yield from (op(name, given(rows, dtype), 1) for dtype in (tf.float32, tf.float16))
        yield op(name, given(rows), 0)


def cases() -> Iterator[Case]:
    for family in (functions, exponentials, searches):
        yield from family()
