"""Gives LiteRT's default delegate each builtin operator alone, in each element type.

An operator that it takes is tried again with each operand computed in place of stored, at higher
ranks, and with the parameters that the delegate's source checks. A refusal becomes a condition.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from typing import Any

import numpy as np
from ai_edge_litert import interpreter as litert
from ai_edge_litert import schema_py_generated as schema

from tflite_writer import Assembler

from .rules import Rule, isolated, merge

VERSION = f"LiteRT {version('ai-edge-litert')}"

Shape = tuple[int, ...]
STORAGE = {
    "f32": "float32",
    "f16": "float16",
    "i32": "int32",
    "qi8": "int8",
    "qui8": "uint8",
    "qi16": "int16",
}
# The scales that quantized kernels demand of their results, and the zero points for int8.
FIXED_RESULTS = {"LOGISTIC": (1 / 256, -128), "SOFTMAX": (1 / 256, -128), "TANH": (1 / 128, 0)}
NO_TANH = {"attributes": {"fused_activation_function": ["NONE", "RELU", "RELU_N1_TO_1", "RELU6"]}}
IMAGE = (1, 4, 4, 4)
HIGHEST_RANK = 8


@dataclass(frozen=True)
class Form:
    """An operand is ("data" | "weights" | "bias", shape), or a list of stored integers."""

    operands: list[Any]
    results: list[Shape]
    table: str = ""
    options: dict[str, Any] = field(default_factory=dict)
    computed: int | None = None
    # The operand whose zero point differs from that of the others.
    shifted: int | None = None

    def but(self, **options: Any) -> "Form":
        return replace(self, options={**self.options, **options})


def data(*shape: int) -> tuple[str, Shape]:
    return ("data", shape)


def is_delegated(op: str, form: Form, types: tuple[str, str, str]) -> bool:
    """`types` are those of the data, the weights and the results."""
    model = Assembler()
    source, weights, result = types

    def quantization(name: str, scale: float = 0.5, zero: int = 0) -> tuple[Any, ...]:
        return (scale, zero + 128 * (name == "qui8")) if name[0] == "q" else ()

    def by_channel(shape: Shape, is_input: bool) -> int:
        axis = max(len(shape) - 1, 0) if op in ("DEPTHWISE_CONV_2D", "BATCH_MATMUL") else 0
        scales = [0.5] * (shape[axis] if shape else 1)
        index = (model.input if is_input else model.constant)(np.ones(shape, np.int8), scales)
        model.graph.tensors[index].quantization.quantizedDimension = axis
        if weights == "qi4":
            model.graph.tensors[index].type = schema.TensorType.INT4
        return index

    def operand(index: int, spec: Any) -> int:
        scheme: tuple[Any, ...] = ()
        if isinstance(spec, list):
            value = np.array(spec, np.int32)
        elif spec[0] == "bias" and source[0] == "q":
            value, scheme = np.ones(spec[1], np.int32), (0.25, 0)
        elif spec[0] == "weights" and weights != source and weights[0] == "q":
            return by_channel(spec[1], index == form.computed)
        else:
            name = weights if spec[0] == "weights" else source
            value = np.ones(spec[1], STORAGE[name])
            scheme = quantization(name, zero=3 * (index == form.shifted))
        is_input = spec[0] == "data" or index == form.computed
        return (model.input if is_input else model.constant)(value, *scheme)

    operands = [operand(index, spec) for index, spec in enumerate(form.operands)]
    scheme = quantization(result, *FIXED_RESULTS.get(op, ()))
    results = [model.tensor(shape, STORAGE[result], *scheme) for shape in form.results]
    model.operator(op, operands, results, form.table, **form.options)
    try:
        interpreter = litert.Interpreter(model_content=model.content())
        interpreter.allocate_tensors()
    except (RuntimeError, ValueError):
        return False
    return any(one["op_name"] == "DELEGATE" for one in interpreter._get_ops_details())


def ranked(op: str) -> list[Callable[[Shape], Form]]:
    """The forms that an operator may have at any rank."""

    def whole(shape: Shape) -> list[list[int]]:
        return [[0] * len(shape), list(shape)]

    def reduced(s: Shape) -> Form:
        return Form([data(*s), [len(s) - 1]], [(*s[:-1], 1)], "Reducer", {"keepDims": True})

    def padded(s: Shape) -> Form:
        return Form([data(*s), [[0, 0]] * (len(s) - 1) + [[1, 1]]], [(*s[:-1], s[-1] + 2)])

    def halves(s: Shape) -> list[Shape]:
        return [(*s[:-1], s[-1] // 2)] * 2

    def unary(table: str = "", **options: Any) -> Callable[[Shape], Form]:
        return lambda s: Form([data(*s)], [s], table, options)

    def binary(table: str = "") -> Callable[[Shape], Form]:
        return lambda s: Form([data(*s), data(*s)], [s], table)

    two = {"numSplits": 2}
    special: dict[str, Callable[[Shape], Form]] = {
        **{name: binary(name.title()) for name in ("ADD", "SUB", "MUL", "DIV")},
        **dict.fromkeys(("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"), reduced),
        "BATCH_MATMUL": binary("BatchMatMul"),
        "BROADCAST_TO": lambda s: Form([data(*s[:-1], 1), list(s)], [s]),
        "CONCATENATION": lambda s: Form(
            [data(*s)] * 2, [(*s[:-1], 2 * s[-1])], "Concatenation", {"axis": -1}
        ),
        "CUMSUM": lambda s: Form([data(*s), [0]], [s], "Cumsum"),
        "EXPAND_DIMS": lambda s: Form([data(*s[1:]), [0]], [(1, *s[1:])]),
        "GATHER": lambda s: Form([data(*s), [0]], [(1, *s[1:])], "Gather"),
        "GELU": unary("Gelu"),
        "LEAKY_RELU": unary("LeakyRelu", alpha=0.5),
        "MIRROR_PAD": padded,
        "PACK": lambda s: Form([data(*s[1:])] * 2, [(2, *s[1:])], "Pack", {"valuesCount": 2}),
        "PAD": padded,
        "PADV2": lambda s: replace(padded(s), operands=[*padded(s).operands, ("weights", ())]),
        "PRELU": lambda s: Form([data(*s), ("weights", s[-1:])], [s]),
        "RESHAPE": lambda s: Form([data(*s), list(s[::-1])], [s[::-1]]),
        "REVERSE_V2": lambda s: Form([data(*s), [0]], [s]),
        "SLICE": lambda s: Form([data(*s), *whole(s)], [s]),
        "SOFTMAX": unary("Softmax", beta=1.0),
        "SPLIT": lambda s: Form([[len(s) - 1], data(*s)], halves(s), "Split", two),
        "SPLIT_V": lambda s: Form([data(*s), [2, 2], [len(s) - 1]], halves(s), "SplitV", two),
        "SQUEEZE": lambda s: Form([data(1, *s[1:])], [s[1:]], "Squeeze", {"squeezeDims": [0]}),
        "STRIDED_SLICE": lambda s: Form([data(*s), *whole(s), [1] * len(s)], [s], "StridedSlice"),
        "TILE": lambda s: Form([data(*s), [1] * len(s)], [s]),
        "TRANSPOSE": lambda s: Form([data(*s), list(range(len(s)))[::-1]], [s[::-1]]),
        "UNPACK": lambda s: Form([data(2, *s[1:])], [s[1:]] * 2, "Unpack", {"num": 2}),
    }
    return [special[op]] if op in special else [unary(), binary()]


def fixed(op: str) -> Form | None:
    """The form of an operator whose ranks are given."""
    image, bias, steps = data(*IMAGE), ("bias", (4,)), {"strideW": 1, "strideH": 1}
    kernel = ("weights", (4, 3, 3, 4))
    pool = Form([image], [IMAGE], "Pool2D", {**steps, "filterWidth": 2, "filterHeight": 2})
    return {
        **dict.fromkeys(("AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"), pool),
        "CONV_2D": Form([image, kernel, bias], [IMAGE], "Conv2D", steps),
        "DEPTHWISE_CONV_2D": Form(
            [image, ("weights", (1, 3, 3, 4)), bias],
            [IMAGE],
            "DepthwiseConv2D",
            {**steps, "depthMultiplier": 1},
        ),
        "TRANSPOSE_CONV": Form([list(IMAGE), kernel, image, bias], [IMAGE], "TransposeConv", steps),
        "FULLY_CONNECTED": Form(
            [data(2, 4), ("weights", (4, 4)), bias], [(2, 4)], "FullyConnected"
        ),
        "DEPTH_TO_SPACE": Form([image], [(1, 8, 8, 1)], "DepthToSpace", {"blockSize": 2}),
        "SPACE_TO_DEPTH": Form([image], [(1, 2, 2, 16)], "SpaceToDepth", {"blockSize": 2}),
        "RESIZE_BILINEAR": Form([image, [8, 8]], [(1, 8, 8, 4)], "ResizeBilinear"),
        "RESIZE_NEAREST_NEIGHBOR": Form([image, [8, 8]], [(1, 8, 8, 4)], "ResizeNearestNeighbor"),
    }.get(op)


def variations(op: str, form: Form) -> Iterator[tuple[Form, dict[str, Any]]]:
    """Each with the condition that holds if it is refused."""
    options = getattr(schema, f"{form.table}OptionsT", None)
    if options and hasattr(options(), "fusedActivationFunction"):
        yield form.but(fusedActivationFunction=schema.ActivationFunctionType.TANH), NO_TANH
    if form.table == "Pool2D":
        sparse = replace(form.but(strideW=4, strideH=4), results=[(1, 1, 1, 4)])
        yield sparse, {"parameters": {"stride-past-kernel": {"max": 0}}}
    if op == "TRANSPOSE_CONV":
        wide = replace(form.but(strideW=4, strideH=4), results=[(1, 16, 16, 4)])
        wide = replace(wide, operands=[[1, 16, 16, 4], *form.operands[1:]])
        yield wide, {"parameters": {"stride-past-kernel": {"max": 0}}}
    if op in ("CONV_2D", "DEPTHWISE_CONV_2D"):
        yield form.but(dilationWFactor=2, dilationHFactor=2), {"parameters": {"dilation": [1]}}
    if op == "CONV_2D":
        grouped = [form.operands[0], ("weights", (4, 3, 3, 2)), form.operands[2]]
        yield replace(form, operands=grouped), {"parameters": {"groups": [1]}}
    if form.table == "Reducer":
        yield replace(form, operands=[data(), [0]], results=[()]), {"min_rank": 1}
    if op in ("BATCH_MATMUL", "FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D"):
        yield replace(form, shifted=1), {"symmetric": [1]}
    elif form.operands[0][0] == "data" and op not in ("QUANTIZE", "DEQUANTIZE"):
        yield replace(form, shifted=0), {"same_quantization": True}
    if op == "SOFTMAX":
        yield form.but(beta=2.0), {"attributes": {"beta": [1.0]}}
    if op == "GELU":
        yield form.but(approximate=True), {"attributes": {"approximate": [False]}}
    if op == "BATCH_MATMUL":
        yield form.but(adjX=True), {"attributes": {"adj_x": [False]}}
        yield form.but(adjY=True), {"attributes": {"adj_y": [False]}}
    if op == "STRIDED_SLICE":
        stepped = replace(form, operands=[*form.operands[:3], [1, 1, 1, 2]], results=[(1, 4, 4, 2)])
        yield stepped, {"values": {3: [1]}}
        shrunk = replace(form.but(shrinkAxisMask=1), results=[IMAGE[1:]])
        yield shrunk, {"attributes": {"shrink_axis_mask": [0]}}
        widened = replace(form.but(newAxisMask=1), results=[(1, 1, 4, 4, 4)])
        yield widened, {"attributes": {"new_axis_mask": [0]}}
        yield form.but(ellipsisMask=1), {"attributes": {"ellipsis_mask": [0]}}
    for count in range(8, 2, -1):
        if op == "CONCATENATION":
            many = replace(form, operands=[data(*IMAGE)] * count, results=[(1, 4, 4, 4 * count)])
            yield many, {"max_operands": count - 1}
        if op == "SPLIT":
            many = replace(form.but(numSplits=count), operands=[[3], data(1, 4, 4, count)])
            yield replace(many, results=[(1, 4, 4, 1)] * count), {"max_results": count - 1}


def conditions_of(op: str, form: Form, at_rank: Any, types: tuple[str, str, str]) -> dict[str, Any]:
    conditions: dict[str, Any] = {}
    stored = [index for index, spec in enumerate(form.operands) if spec[0] != "data"]
    if needed := [at for at in stored if not is_delegated(op, replace(form, computed=at), types)]:
        conditions["constant"] = needed
    for other, condition in variations(op, form):
        if not is_delegated(op, other, types):
            merge(conditions, condition)
    if at_rank:
        ranks = range(1, HIGHEST_RANK + 1)
        shapes = {rank: ((1,) * HIGHEST_RANK + IMAGE)[-rank:] for rank in ranks}
        taken = [rank for rank in ranks if is_delegated(op, at_rank(shapes[rank]), types)]
        conditions |= {"max_rank": max(taken)} if max(taken) < HIGHEST_RANK else {}
        conditions |= {"min_rank": min(taken)} if min(taken) > 2 else {}
    return conditions


def tried(op: str, form: Form, at_rank: Any) -> list[Rule]:
    combinations = [(name, name, name) for name in STORAGE]
    if op in ("QUANTIZE", "DEQUANTIZE", "CAST"):
        combinations = [(source, source, result) for source in STORAGE for result in STORAGE]
    roles = [spec[0] for spec in form.operands]
    if op == "BATCH_MATMUL":
        roles[1] = "weights"
    if "weights" in roles:
        combinations += [("f32", name, "f32") for name in ("qi8", "qi4", "f16")]
        combinations += [("qi8", "qi4", "qi8")]
    found = defaultdict(list)
    for types in combinations:
        source, weights, result = types
        own, ranks = form, at_rank
        if op == "BATCH_MATMUL" and weights != source:
            own, ranks = replace(form, operands=[form.operands[0], ("weights", IMAGE)]), None
        if is_delegated(op, own, types):
            conditions = conditions_of(op, own, ranks, types)
            places = {}
            if weights != source:
                places = {roles.index("weights"): [weights]}
            elif "weights" in roles:
                places = {roles.index("weights"): [weights]}
            if op in ("QUANTIZE", "DEQUANTIZE", "CAST"):
                conditions["result_types"] = [result]
            found[repr((conditions, places))].append((source, conditions, places))
    rules = []
    for group in found.values():
        _, conditions, places = group[0]
        sources = {roles.index("data"): [source for source, *_ in group]}
        rules.append((op, {**conditions, "operand_types": sources | places}))
    return rules


def rules() -> Iterator[Rule]:
    for op in (name for name in vars(schema.BuiltinOperator) if name.isupper()):
        if op in ("CUSTOM", "DELEGATE"):
            continue
        form = fixed(op)
        forms: list[Any] = [(form, None)] if form else [(one(IMAGE), one) for one in ranked(op)]
        for form, at_rank in forms:
            found = isolated(tried, op, form, at_rank)
            if found is None:
                print(f"{op} with {len(form.operands)} operand(s) crashed", flush=True)
            if found:
                yield from found
                break
