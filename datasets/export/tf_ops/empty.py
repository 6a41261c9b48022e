"""Tensors without elements, as when no box survives, and axes of length one."""

from collections.abc import Iterator

import tensorflow as tf

from .cases import Case, flags, given, integers, op, program, reals


def arrays() -> Iterator[Case]:
    none = integers(0)
    yield op("TopKV2", reals(0), 0)
    yield op("TopKV2", reals(0, 3), 2)
    yield op("TopKV2", reals(2, 3), 0)
    yield op("GatherV2", reals(0, 4), none, 0)
    yield op("GatherV2", reals(2, 0), none, 1)
    yield op("GatherV2", reals(2, 0), given([1]), 0)
    yield op("GatherV2", reals(2, 0, 4), integers(2, 0), 1, batch_dims=1)
    yield op("GatherNd", reals(0, 4), integers(0, 1))
    yield op("ScatterNd", integers(0, 1), reals(0, 2), [0, 2])
    yield op("ScatterNd", integers(0, 1), reals(0, 2), [3, 2])
    yield op("TensorScatterUpdate", reals(0, 2), integers(0, 1), reals(0, 2))
    yield op("UnsortedSegmentSum", reals(0, 2), none, 0)
    yield op("UnsortedSegmentMax", reals(0, 2), none, 2)
    yield op("SegmentMean", reals(0, 2), none)
    yield op("DynamicStitch", [none, given([1, 0])], [reals(0, 2), reals(2, 2)])
    yield op("DynamicPartition", reals(0, 2), none, num_partitions=2)
    yield op("InvertPermutation", none)
    yield op("ReverseSequence", reals(0, 3), none, seq_dim=1)
    yield op("ReverseV2", reals(0, 3), [0, 1])
    yield op("Roll", reals(0, 3), given(1), 0)
    yield op("OneHot", none, 3, 1.0, 0.0)
    yield op("Tile", reals(0, 2), [2, 3])
    yield op("Pad", reals(0, 2), [[1, 1], [0, 1]])
    yield op("ConcatV2", [reals(0, 2), reals(0, 2)], 1)
    yield op("Split", 0, reals(0, 2), num_split=2)
    yield op("Unpack", reals(0, 2), num=2, axis=1)
    yield op("StridedSlice", reals(0, 4), [0, 1], [5, 3], [1, 1])
    yield op("Slice", reals(0, 4), given([0, 1]), [0, 2])
    yield op("Transpose", reals(0, 4), [1, 0])
    yield op("Reshape", reals(0, 4), [-1, 2, 2])
    yield op("MatrixDiagV3", reals(0), 0, -1, -1, 0.0)
    yield op("MatrixDiagPartV3", reals(0, 2, 2), 0, 0.0)
    yield op("MatrixBandPart", reals(0, 0), 0, -1)
    yield op("Unique", reals(0))
    yield op("Where", flags(0, 2))
    yield op("Bincount", none, 3, reals(0))
    yield op("Bucketize", reals(0), boundaries=[0.0, 1.0])
    yield op("UpperBound", reals(1, 0), reals(1, 2))
    yield op("LowerBound", reals(1, 3), reals(1, 0))
    yield op("InTopKV2", reals(0, 3), none, 1)
    yield op("NthElement", reals(0, 3), 1)
    yield program("argsort", lambda x: tf.argsort(tf.boolean_mask(x, x > 9)), reals(3))


def networks() -> Iterator[Case]:
    moves = {"strides": [1, 1, 1, 1], "padding": "SAME"}
    yield from (op(name, reals(0, 3), 0) for name in ("Sum", "Mean", "Prod", "Cumsum"))
    yield op("CumulativeLogsumexp", reals(2, 0), 1)
    yield op("ArgMax", reals(0, 3), 1)
    yield from (op(name, reals(0, 3)) for name in ("Softmax", "LogSoftmax", "L2Loss"))
    yield op("SparseSoftmaxCrossEntropyWithLogits", reals(0, 3), integers(0))
    yield op("MatMul", reals(0, 3), reals(3, 2))
    yield op("MatMul", reals(2, 0), reals(0, 2))
    yield op("BatchMatMulV2", reals(0, 2, 3), reals(3, 2))
    yield op("Conv2D", reals(0, 3, 3, 2), reals(2, 2, 2, 3), **moves)
    yield op("DepthwiseConv2dNative", reals(0, 3, 3, 2), reals(2, 2, 2, 1), **moves)
    yield op("Conv2DBackpropInput", [0, 3, 3, 2], reals(2, 2, 2, 3), reals(0, 3, 3, 3), **moves)
    for name in ("MaxPool", "AvgPool"):
        yield op(name, reals(0, 3, 3, 2), ksize=[1, 2, 2, 1], **moves)
    yield op("BiasAdd", reals(0, 2), reals(2))
    statistics = [reals(2, low=1) for _ in range(4)]
    yield op("FusedBatchNormV3", reals(0, 2, 2, 2), *statistics, is_training=False, results=1)
    yield op("NonMaxSuppressionV5", reals(0, 4), reals(0), 3, 0.5, 0.0, 0.0)
    yield op("CropAndResize", reals(1, 3, 3, 2), reals(0, 4), integers(0), [2, 2])


def resizes() -> Iterator[Case]:
    for name in ("ResizeArea", "ResizeBicubic", "ResizeBilinear", "ResizeNearestNeighbor"):
        yield op(name, reals(0, 2, 2, 1), [3, 3])
        for aligns in (False, True):
            yield op(name, reals(1, 1, 3, 1), [3, 1], align_corners=aligns)
    yield op("ResizeBicubic", reals(1, 1, 3, 1), [3, 1], half_pixel_centers=True)
    yield op("ResizeBilinearGrad", reals(1, 3, 1, 1), reals(1, 1, 3, 1), align_corners=True)
    yield op("CropAndResize", reals(1, 1, 1, 2), given([[0.0, 0, 1, 1]]), given([0]), [2, 1])


def cases() -> Iterator[Case]:
    for family in (arrays, networks, resizes):
        yield from family()
