"""TFLite models at the edges of LiteRT's kernels, and of its rarer operators."""

from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tflite_assembled import OMITTED, TANH, Random, floats, lstm_weights
from tflite_writer import Assembler


def ints(a: Assembler, *values: Any, dtype: Any = np.int32) -> int:
    return a.constant(np.array(values, dtype))


def signed(rng: Random, *shape: int) -> np.ndarray:
    return rng.integers(-127, 128, shape, np.int8)


def nibbles(a: Assembler, rng: Random, rows: int, columns: int, *quantization: Any) -> int:
    """Two weights of four bits in each byte."""
    index = a.constant(signed(rng, rows * columns // 2), *quantization)
    a.graph.tensors[index].shape = [rows, columns]
    a.graph.tensors[index].type = schema.TensorType.INT4
    return index


def edges(a: Assembler, rng: Random) -> None:
    x, one = a.input(floats(rng, 6)), a.input(floats(rng, 1).reshape(()))
    for begin, end, step in ((-2, 2, 1), (-9, 3, 1), (4, -3, -1), (-1, -2, -1)):
        operands = [x, ints(a, begin), ints(a, end), ints(a, step)]
        a.operator("STRIDED_SLICE", operands, [a.tensor([abs(end)])], "StridedSlice", offset=True)
    for name in ("SUM", "MEAN", "REDUCE_MAX", "REDUCE_PROD"):
        a.operator(name, [one, ints(a, 0)], [a.tensor([])], "Reducer", keepDims=name == "SUM")
    # The roots of negative numbers are NaN.
    roots = a.tensor([4, 3])
    squares = np.array([[1, -1, 3], [-1, 2, 1], [-1, -1, -1], [4, 1, -1]], np.float32)
    a.operator("POW", [a.input(squares), a.constant(np.full(1, 0.5, np.float32))], [roots])
    a.graph.outputs.pop()
    for name, table in (("ARG_MAX", "ArgMax"), ("ARG_MIN", "ArgMin")):
        a.operator(name, [roots, ints(a, 1)], [a.tensor([4], "int32")], table, outputType=2)

    stored, pads = a.input(signed(rng, 1, 2, 2, 1), 0.02, -9), ints(a, [0, 1], [2, 1])
    for name in ("PAD", "PADV2"):
        operands = [stored, ints(a, [0, 0], [0, 1], [2, 1], [0, 0])]
        a.operator(name, operands, [a.tensor([1, 3, 5, 1], "int8", 0.02, -9)])
    operands = [stored, ints(a, 3, 1), pads]
    a.operator("SPACE_TO_BATCH_ND", operands, [a.tensor([3, 1, 5, 1], "int8", 0.02, -9)])
    operands = [a.input(floats(rng, 1, 1, 3, 1)), ints(a, 3, 1)]
    for name, table in (("BILINEAR", "Bilinear"), ("NEAREST_NEIGHBOR", "NearestNeighbor")):
        resized = [a.tensor([1, 3, 1, 1])]
        a.operator(f"RESIZE_{name}", operands, resized, f"Resize{table}", alignCorners=True)

    sides = [a.input(signed(rng, 2, 3, 8), 0.02, 5), a.input(signed(rng, 2, 8, 4), 0.03, -3)]
    a.operator("BATCH_MATMUL", sides, [a.tensor([2, 3, 4], "int32")], "BatchMatMul")
    sides = [sides[0], a.constant(signed(rng, 4, 8), 0.03)]
    sums = [a.tensor([2, 3, 4], "int32", 0.0006)]
    a.operator("BATCH_MATMUL", sides, sums, "BatchMatMul", adjY=True)
    operands = [nibbles(a, rng, 4, 6, 0.1), a.input(np.array([3, 1], np.int32))]
    a.operator("GATHER", operands, [a.tensor([2, 6], "int8", 0.1)], "Gather")
    a.operator("EMBEDDING_LOOKUP", operands[::-1], [a.tensor([2, 6])])


def suppression(a: Assembler, rng: Random) -> None:
    """The first two boxes overlap by exactly a half. Then no box survives."""
    corners = [[0, 0, 1, 2], [0, 0, 1, 1], [0, 1.5, 1, 2.5], [3, 3, 4, 4], [0, 0.1, 1, 2]]
    boxes = a.input(np.array(corners, np.float32))
    scores = a.input(np.array([0.9, 0.8, 0.7, 0.6, 0.85], np.float32))

    def number(value: float, dtype: Any = np.float32) -> int:
        return a.constant(np.array(value, dtype))

    for least in (0.1, 0.95):
        operands = [boxes, scores, number(4, np.int32), number(0.5), number(least)]
        kept, count = a.tensor([4], "int32"), a.tensor([], "int32")
        a.operator("NON_MAX_SUPPRESSION_V4", operands, [kept, count])
        results = [a.tensor([4], "int32"), a.tensor([4]), a.tensor([], "int32")]
        a.operator("NON_MAX_SUPPRESSION_V5", [*operands, number(0.05)], results)
    flags, places, chosen = a.tensor([5], "bool"), a.tensor([1, 1], "int64"), a.tensor([1, 4])
    a.operator("GREATER", [scores, number(1)], [flags])
    a.operator("WHERE", [flags], [places])
    a.operator("GATHER_ND", [boxes, places], [chosen])
    del a.graph.outputs[-2:]
    a.operator("SUM", [chosen, ints(a, 0)], [a.tensor([4])], "Reducer")


def hybrid_unsigned(a: Assembler, rng: Random) -> None:
    """Weights that are signed bytes, under the type of unsigned ones."""

    def weights(*shape: int) -> int:
        return a.constant(signed(rng, *shape).view(np.uint8), 0.006)

    def bias(count: int) -> int:
        return a.constant(floats(rng, count))

    x, image = a.input(floats(rng, 2, 3)), a.input(floats(rng, 1, 3, 3, 2))
    a.operator("FULLY_CONNECTED", [x, weights(4, 3), bias(4)], [a.tensor([2, 4])], "FullyConnected")
    operands, moves = [image, weights(2, 2, 2, 2), bias(2)], {"strideH": 1, "strideW": 1}
    a.operator("CONV_2D", operands, [a.tensor([1, 3, 3, 2])], "Conv2D", **moves)
    a.operator("EMBEDDING_LOOKUP", [ints(a, 2, 0), weights(3, 2)], [a.tensor([2, 2])])
    operands = [x, weights(4, 3), weights(4, 4), bias(4), a.variable([2, 4])]
    a.operator("RNN", operands, [a.tensor([2, 4])], "RNN", fusedActivationFunction=TANH)
    operands = [x, weights(6, 3), weights(6, 4), bias(3), a.variable([2, 24])]
    a.operator("SVDF", operands, [a.tensor([2, 3])], "SVDF", rank=2)
    operands = [x, *(weights(4, depth) for depth in [3] * 4 + [4] * 4)]
    operands += [*(weights(4) for _ in range(3)), *(bias(4) for _ in range(4)), OMITTED, OMITTED]
    operands += [a.variable([2, 4]), a.variable([2, 4])]
    a.operator("LSTM", operands, [a.tensor([2, 4])], "LSTM", fusedActivationFunction=TANH)


def stacked_cells(a: Assembler, rng: Random) -> None:
    """An auxiliary input with weights of its own and without, and the basic LSTM."""
    x, other = a.input(floats(rng, 2, 2, 3)), a.input(floats(rng, 2, 2, 3))
    options = {"fusedActivationFunction": TANH, "timeMajor": True}

    def constants(*shapes: tuple[int, ...]) -> list[int]:
        return [a.constant(floats(rng, *shape)) for shape in shapes]

    def variables(count: int) -> list[int]:
        return [a.variable([2, 4]) for _ in range(count)]

    def auxiliary(count: int, has_weights: bool) -> list[int]:
        return [other, *(constants(*[(4, 3)] * count) if has_weights else [OMITTED] * count)]

    for has_weights in (True, False):
        cells = [one for _ in "fb" for one in constants((4, 3), (4, 4), (4,)) + variables(1)]
        operands, results = [x, *cells, *auxiliary(2, has_weights)], [[2, 2, 4]] * 2
        name, table = "BIDIRECTIONAL_SEQUENCE_", "BidirectionalSequence"
        a.operator(f"{name}RNN", operands, [*map(a.tensor, results)], f"{table}RNN", **options)
        cells = lstm_weights(a, rng, "") + lstm_weights(a, rng, "") + variables(4)
        operands = [x, *cells, *auxiliary(8, has_weights)]
        a.operator(f"{name}LSTM", operands, [*map(a.tensor, results)], f"{table}LSTM", **options)
    operands = [a.input(floats(rng, 2, 3)), a.input(floats(rng, 2, 4)), *constants((16, 7), (16,))]
    operands.append(a.input(floats(rng, 2, 4)))
    results = [[2, 4], [2, 4], [2, 7], [2, 16]]
    options = {"fusedActivationFunction": TANH, "kernelType": 1}
    a.operator("LSTM", operands, [*map(a.tensor, results)], "LSTM", **options)


def lookups(a: Assembler, rng: Random) -> None:
    wanted, table = a.input(np.array([7, -3, 4, 99, -9], np.int32)), a.constant(floats(rng, 3, 2))
    results = [a.tensor([5, 2]), a.tensor([5], "uint8")]
    a.operator("HASHTABLE_LOOKUP", [wanted, ints(a, -3, 2, 7), table], results)
    ids, weights = a.input(np.array([1, 2, 0, 2], np.int32)), a.input(floats(rng, 4) + 2)
    operands = [ids, ints(a, [0, 0], [2, 0], [2, 1], [2, 3]), ints(a, 3, 4), weights, table]
    for combiner in range(3):
        name, sums = "EMBEDDING_LOOKUP_SPARSE", [a.tensor([3, 2])]
        a.operator(name, operands, sums, "EmbeddingLookupSparse", combiner=combiner)
    x = a.input(floats(rng, 4, 5))
    window = [ints(a, *sizes, dtype=np.int64) for sizes in ((2, 2), (2, 1), (1, 2))]
    for function in (1, 2, 3, 4):
        operands = [x, a.constant(np.array(0.25, np.float32)), *window]
        pooled = [a.tensor([2, 3])]
        a.operator("REDUCE_WINDOW", operands, pooled, "ReduceWindow", reduceFunction=function)

    seeds = a.constant(floats(rng, 3, 4))
    a.operator(
        "LSH_PROJECTION", [seeds, ids, weights], [a.tensor([12], "int32")], "LSHProjection", type=2
    )
    sentence = a.input(np.array([b"the quick  brown\tfox jumps"]))
    for includes_all in (False, True):
        options = {"ngramSize": 3, "maxSkipSize": 1, "includeAllNgrams": includes_all}
        grams = a.tensor([1], "string")
        a.operator("SKIP_GRAM", [sentence], [grams], "SkipGram", **options)
    a.operator("LSH_PROJECTION", [seeds, grams], [a.tensor([3], "int32")], "LSHProjection", type=1)


def in_blocks(a: Assembler, index: int, kind: str, scales: np.ndarray, **fields: Any) -> int:
    quantization = a.graph.tensors[index].quantization = schema.QuantizationParametersT()
    quantization.detailsType = getattr(schema.QuantizationDetails, f"{kind}Quantization")
    quantization.details = getattr(schema, f"{kind}QuantizationT")()
    vars(quantization.details).update(
        {"scales": a.constant(scales), "zeroPoints": OMITTED} | fields
    )
    return index


def blockwise(a: Assembler, rng: Random) -> None:
    """LiteRT rounds the inputs to bytes and the scales to bf16, which leaves these as they are."""

    def weights(rows: int) -> int:
        scales = (rng.integers(1, 9, (rows, 2)) / 16).astype(np.float16)
        return in_blocks(a, nibbles(a, rng, rows, 64), "Blockwise", scales, blockSize=32)

    a.kernels = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
    x = a.input(rng.integers(0, 2, (2, 64)).astype(np.float32))
    operands = [x, weights(4), a.constant(floats(rng, 4))]
    a.operator("FULLY_CONNECTED", operands, [a.tensor([2, 4])], "FullyConnected")
    operands = [a.input(np.array([2, 0], np.int32)), weights(3)]
    a.operator("EMBEDDING_LOOKUP", operands, [a.tensor([2, 64])])


def block_shapes(a: Assembler, rng: Random) -> None:
    """Short last blocks, zero points and several axes, with results by the schema's definition."""
    table, scales, zeros = signed(rng, 3, 5), floats(rng, 2, 3) / 9, signed(rng, 2, 3)
    fields = {"blockShape": [2, 2], "zeroPoints": a.constant(zeros)}
    blocked = in_blocks(a, a.constant(table), "Blockwise", scales, **fields)
    a.operator("DEQUANTIZE", [blocked], [a.tensor([3, 5])])
    a.operator(
        "EMBEDDING_LOOKUP", [a.input(np.array([2, 1], np.int32)), blocked], [a.tensor([2, 5])]
    )
    blocks = np.ix_(np.arange(3) // 2, np.arange(5) // 2)
    real = (table - zeros[blocks].astype(np.float32)) * scales[blocks]

    x, stack, scales = floats(rng, 2, 1, 3), signed(rng, 2, 3, 2), floats(rng, 2, 2) / 9
    weights = in_blocks(a, a.constant(stack), "MultiAxis", scales, quantizedDimensions=[0, 2])
    a.operator("BATCH_MATMUL", [a.input(x), weights], [a.tensor([2, 1, 2])], "BatchMatMul")
    a.expected = [real, real[[2, 1]], x @ (stack * scales[:, None])]


def language(a: Assembler, rng: Random) -> None:
    """The second cache update runs past the end, which drops the oldest entries."""

    def heads(length: int, count: int) -> int:
        return a.input(floats(rng, 1, length, count, 4))

    def caches(count: int) -> list[int]:
        return [a.tensor([1, 5, count, 4]) for _ in "kv"]

    a.kernels = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
    for layer, first in enumerate((1, 4)):
        operands = [a.input(np.arange(first, first + 2)), heads(2, 2), heads(2, 2)]
        options = {"kv_cache_max": 5, "num_layers": 2, "layer_index": layer}
        a.custom("odml.update_kv_cache", operands, caches(2), **options)
    # A position that goes back ends the update.
    operands = [heads(5, 1), heads(5, 1), a.input(np.array([1, 3, 0], np.int32))]
    a.custom("odml.update_external_kv_cache", [*operands, heads(3, 1), heads(3, 1)], caches(1))
    # With several queries and several heads of keys, LiteRT's kernel mixes the queries up.
    for queries, shared, scale in ((1, 4, 0.0), (1, 2, 0.3), (3, 1, 0.0)):
        mask = a.input(np.triu(np.full((1, 1, queries, 5), -1e9, np.float32), 3))
        operands = [heads(queries, 4), heads(5, shared), heads(5, shared), mask]
        results = [a.tensor([1, queries, 4, 4])]
        a.custom("odml.scaled_dot_product_attention", operands, results, scale=scale)


def small_operators(a: Assembler, rng: Random) -> None:
    """Those that the converter folds away, or replaces."""
    x, row = a.input(floats(rng, 3, 2) * 2), a.input(floats(rng, 1, 2))
    ids, flags = a.input(np.array([1, 0, 1], np.int32)), a.input(np.array([True, False, True]))

    def operator(
        name: str, operands: list[int], shape: list[int], *rest: Any, **options: Any
    ) -> None:
        dtype, table = (*rest, "")[:2] if rest else ("float32", "")
        a.operator(name, operands, [a.tensor(shape, dtype)], table, **options)

    for name in ("RELU_0_TO_1", "ZEROS_LIKE"):
        operator(name, [x], [3, 2])
    operator("PRELU", [x, row], [3, 2])
    for name in ("EQUAL", "LESS_EQUAL"):
        operator(name, [ids, ints(a, 0)], [3], "bool")
    for name in ("LOGICAL_AND", "LOGICAL_OR"):
        operator(name, [flags, ints(a, True, True, False, dtype=bool)], [3], "bool")
    operator("LOGICAL_NOT", [flags], [3], "bool")
    operator("SELECT", [flags, x, a.constant(floats(rng, 3, 2))], [3, 2])
    operator("CAST", [x], [3, 2], "int32")
    operator("FAKE_QUANT", [x], [3, 2], "float32", "FakeQuant", min=-1.1, max=1.5, numBits=4)
    operator("BROADCAST_ARGS", [ints(a, 3, 1), ints(a, 2)], [2], "int32")
    operator("BROADCAST_TO", [row, ints(a, 2, 2, 2)], [2, 2, 2])
    a.model.operatorCodes[-1].version = 2
    operator("DYNAMIC_UPDATE_SLICE", [x, row, a.input(np.array([7, 0], np.int32))], [3, 2])
    operator("EXPAND_DIMS", [x, ints(a, -1)], [3, 2, 1])
    operator("SQUEEZE", [row], [2], "float32", "Squeeze")
    operator("RANK", [x], [], "int32")
    operator("SHAPE", [x], [2], "int64", "Shape", outType=schema.TensorType.INT64)
    for name in ("MIN", "PROD", "SUM"):
        operator(f"UNSORTED_SEGMENT_{name}", [x, ids, ints(a, 2)], [2, 2])
    # The reference kernel leaves out the last channel of each window.
    a.kernels = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
    response = {"radius": 1, "bias": 2.0, "alpha": 0.5, "beta": 0.75}
    name, image = "LOCAL_RESPONSE_NORMALIZATION", a.input(floats(rng, 1, 1, 2, 4))
    operator(name, [image], [1, 1, 2, 4], "float32", "LocalResponseNormalization", **response)
    seeds = {"seed": 3, "seed2": 4}
    for name in ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"):
        operator(name, [ints(a, 2, 3)], [2, 3], "float32", "Random", **seeds)
    operator(
        "MULTINOMIAL", [x, a.constant(np.array(5, np.int32))], [3, 5], "int64", "Random", **seeds
    )


def subgraphs(a: Assembler, rng: Random) -> None:
    x, index = a.input(floats(rng, 2)), a.input(np.array(1, np.int32))
    a.operator(
        "STABLEHLO_CASE", [index, x], [a.tensor([2])], "StablehloCase", branchSubgraphIndices=[1, 2]
    )
    for name in ("NEG", "EXP"):
        a.subgraph()
        a.operator(name, [a.input(floats(rng, 2))], [a.tensor([2])])


def sparse(a: Assembler, rng: Random) -> None:
    """Matrices of three rows, of which the second is empty."""

    def compressed(values: np.ndarray, *quantization: Any) -> int:
        index, rows, columns = (
            a.constant(values, *quantization),
            *(schema.DimensionMetadataT() for _ in "rc"),
        )
        rows.denseSize, columns.format = 3, schema.DimensionType.SPARSE_CSR
        columns.arraySegmentsType = columns.arrayIndicesType = schema.SparseIndexVector.Int32Vector
        columns.arraySegments, columns.arrayIndices = schema.Int32VectorT(), schema.Int32VectorT()
        columns.arraySegments.values, columns.arrayIndices.values = [0, 2, 2, 3], [0, 3, 1]
        tensor = a.graph.tensors[index]
        tensor.shape, tensor.sparsity = [3, 4], schema.SparsityParametersT()
        tensor.sparsity.traversalOrder, tensor.sparsity.dimMetadata = [0, 1], [rows, columns]
        return index

    a.has_text = True
    a.operator("DENSIFY", [compressed(floats(rng, 3))], [a.tensor([3, 4])])
    a.operator("DENSIFY", [compressed(signed(rng, 3), 0.5)], [a.tensor([3, 4], "int8", 0.5)])
    a.operator("DEQUANTIZE", [a.graph.outputs.pop()], [a.tensor([3, 4])])


def calls(a: Assembler, rng: Random) -> None:
    """LiteRT has no kernel for these, so the results are those of the plain operators."""
    x = a.input(np.array(0.75, np.float32))
    a.operator("CALL", [x], [a.tensor([])], "Call", subgraph=1)
    bodies = {"condSubgraphIndex": 2, "bodySubgraphIndex": 1}
    a.operator("STABLEHLO_WHILE", [x], [a.tensor([])], "StablehloWhile", **bodies)
    a.subgraph()
    a.operator("ADD", [a.input(np.zeros((), np.float32))] * 2, [a.tensor([])])
    a.subgraph()
    sides = [a.input(np.zeros((), np.float32)), a.constant(np.array(5, np.float32))]
    a.operator("LESS", sides, [a.tensor([], "bool")])
    a.expected = [np.array(1.5, np.float32), np.array(6, np.float32)]


EDGES = (
    *(edges, suppression, hybrid_unsigned, stacked_cells, lookups, blockwise, language),
    *(small_operators, subgraphs, sparse, calls, block_shapes),
)
