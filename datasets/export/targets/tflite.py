"""Gives the TFLite converter each TensorFlow op alone, and looks for Flex ops in what it makes.

The ops are the nodes of the graphs that test the lowering. One that converts is tried again in
each element type, at higher ranks, and with each operand computed in place of stored.
"""

import gzip
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from tensorflow.lite.python.convert_phase import ConverterError
from tensorflow.python.framework import op_def_registry

from . import programs
from .rules import TYPES, Rule, isolated

VERSION = f"TensorFlow {tf.__version__}"

GRAPHS = Path(__file__).parents[3] / "executor/lower/tests/lower/tensorflow"
FAMILIES = "arithmetic arrays networks images quantization".split()
# A converted model can have no input in bfloat16.
TRIED_TYPES = "float32 float16 float64 int8 int16 int32 int64 uint8 uint32 bool complex64 string"
FORMS_OF_AN_OP = 6
AT_ONCE = 80
HIGHEST_RANK = 7
# In whole models, these were seen to need Flex where a size is open.
STATIC = ["SparseSoftmaxCrossEntropyWithLogits"]
# Such an op converts only if the results for its gradient are not used.
BATCH_NORM = r"FusedBatchNorm(V\d)?"


@dataclass(frozen=True)
class Operand:
    dtype: Any
    shape: tuple[int, ...]
    stored: Any


@dataclass(frozen=True)
class Probe:
    op: str
    attributes: dict[str, Any]
    operands: tuple[Operand, ...]

    def options(self) -> dict[str, Any]:
        """The attributes that are text, flags or counts, and the largest dilation."""
        found = {}
        for name, value in self.attributes.items():
            if (kind := value.WhichOneof("value")) in ("s", "b", "i") and name not in ("N", "num"):
                found[name] = value.s.decode() if kind == "s" else getattr(value, kind)
            elif name == "dilations":
                found[name] = max(value.list.i, default=1)
        return found

    def fixed_places(self) -> int:
        """The number of operands whose position does not depend on the length of a list."""
        lists = [
            at for at, port in enumerate(op_def_registry.get(self.op).input_arg) if port.number_attr
        ]
        return lists[0] + 1 if lists else len(self.operands)

    def typed(self) -> tuple[str, list[int]]:
        """The attribute that gives the type of the data, and the operands that have that type."""
        places: dict[str, list[int]] = defaultdict(list)
        index = 0
        for port in op_def_registry.get(self.op).input_arg:
            count = self.attributes[port.number_attr].i if port.number_attr else 1
            places[port.type_attr] += range(index, index + count)
            index += count
        name = next((one for one in ("T", "Tparams", "SrcT", "Tidx") if one in places), "")
        return name, places[name] if name else []

    def with_type(self, name: str) -> "Probe | None":
        attribute, places = self.typed()
        dtype = tf.as_dtype(name)
        definition = next(one for one in op_def_registry.get(self.op).attr if one.name == attribute)
        allowed = definition.allowed_values.list.type
        if allowed and dtype.as_datatype_enum not in allowed:
            return None

        def cast(operand: Operand) -> Operand:
            wide = bytes if name == "string" else dtype.as_numpy_dtype
            stored = None if operand.stored is None else np.asarray(operand.stored).astype(wide)
            return Operand(dtype, operand.shape, stored)

        operands = tuple(cast(one) if at in places else one for at, one in enumerate(self.operands))
        value = tf.compat.v1.AttrValue(type=dtype.as_datatype_enum)
        return Probe(self.op, {**self.attributes, attribute: value}, operands)

    def computing(self, place: int) -> "Probe":
        operands = list(self.operands)
        operands[place] = replace(operands[place], stored=None)
        return replace(self, operands=tuple(operands))

    def at_rank(self, rank: int) -> "Probe | None":
        """For an op whose operands have one shape: of that rank, and broadcast if there are two."""
        if len({one.shape for one in self.operands}) > 1 or len(self.operands) > 2:
            return None
        shapes = [(2,) * rank, (2, 1) * (rank // 2) + (2,) * (rank % 2)]
        pairs = zip(self.operands, shapes, strict=False)
        return replace(self, operands=tuple(Operand(one.dtype, s, None) for one, s in pairs))

    def build(self, scope: str, inputs: list[Any]) -> list[Any]:
        def tensor(operand: Operand) -> Any:
            if operand.stored is not None:
                return tf.constant(operand.stored, operand.dtype)
            inputs.append(tf.compat.v1.placeholder(operand.dtype, operand.shape))
            return inputs[-1]

        operands = [tensor(one) for one in self.operands]
        graph = tf.compat.v1.get_default_graph()
        op = graph.create_op(self.op, operands, name=scope, attrs=self.attributes)
        results = op.outputs[: 1 if re.fullmatch(BATCH_NORM, self.op) else None]
        return [tf.identity(one, f"{scope}_{index}") for index, one in enumerate(results)]


def harvested() -> dict[str, list[Probe]]:
    found: dict[str, dict[str, Probe]] = defaultdict(dict)
    with tf.Graph().as_default() as graph:
        programs.further_ops()
        for family in FAMILIES:
            content = gzip.decompress((GRAPHS / f"{family}.pb.gz").read_bytes())
            tf.import_graph_def(tf.compat.v1.GraphDef.FromString(content), name=family)
    for op in graph.get_operations():
        if not op.inputs or not op.outputs or op.type == "Identity":
            continue
        if not all(one.shape.is_fully_defined() and one.shape.num_elements() for one in op.inputs):
            continue
        # A converted model cannot take or give TensorFlow's own quantized types.
        if any(one.dtype.is_quantized for one in [*op.inputs, *op.outputs]):
            continue
        stored = [tf.get_static_value(one) if one.op.type == "Const" else None for one in op.inputs]
        pairs = zip(op.inputs, stored, strict=True)
        operands = tuple(Operand(one.dtype, tuple(one.shape), value) for one, value in pairs)
        attributes = {name: value for name, value in op.node_def.attr.items() if name[0] != "_"}
        probe = Probe(op.type, attributes, operands)
        # The converter would fold an op of constants.
        if all(value is not None for value in stored):
            probe = probe.computing((probe.typed()[1] or [0])[0])
        key = repr((probe.options(), [(one.dtype, one.stored is None) for one in operands]))
        if len(found[op.type]) < FORMS_OF_AN_OP:
            found[op.type].setdefault(key, probe)
    return {op: list(forms.values()) for op, forms in found.items()}


def convert(probes: list[Probe]) -> list[bool] | set[int]:
    """Whether each result is computed by builtins alone; or the probes that an error names."""
    inputs: list[Any] = []
    with tf.Graph().as_default() as graph:
        results = [probe.build(f"probe{at}", inputs) for at, probe in enumerate(probes)]
    outputs = [tensor for own in results for tensor in own]
    converter = tf.compat.v1.lite.TFLiteConverter(graph.as_graph_def(), inputs, outputs)
    try:
        model = schema.Model.GetRootAs(programs.allowing_flex(converter).convert())
    except ConverterError as error:
        return {int(number) for number in re.findall(r"error: [^\n]*?probe(\d+)", str(error))}
    main = model.Subgraphs(0)
    tainted: set[int] = set()
    for operator in map(main.Operators, range(main.OperatorsLength())):
        is_custom = model.OperatorCodes(operator.OpcodeIndex()).CustomCode()
        if is_custom or tainted & set(map(operator.Inputs, range(operator.InputsLength()))):
            tainted |= set(map(operator.Outputs, range(operator.OutputsLength())))
    places = iter(main.OutputsAsNumpy())
    return [not tainted & {next(places) for _ in own} for own in results]


def converted(probes: list[Probe]) -> list[bool]:
    """A probe that makes the whole conversion fail is named in the error, or else found by halving."""
    if not probes:
        return []
    answer = isolated(convert, probes) if len(probes) <= AT_ONCE else None
    if isinstance(answer, list):
        return answer
    if culprits := answer or ({0} if len(probes) == 1 else None):
        for probe in (probes[at] for at in culprits):
            print("fails:", probe.op, [one.dtype.name for one in probe.operands], flush=True)
        rest = iter(converted([probe for at, probe in enumerate(probes) if at not in culprits]))
        return [at not in culprits and next(rest) for at in range(len(probes))]
    half = len(probes) // 2
    return converted(probes[:half]) + converted(probes[half:])


def is_valid(probe: Probe | None, graph: Any) -> bool:
    with graph.as_default():
        try:
            return probe is not None and bool(probe.build("trial", []))
        except (TypeError, ValueError):
            return False


def explained(taken: list[Probe], refused: list[Probe]) -> dict[str, Any]:
    """For each refused form, one attribute that tells it from those that convert."""
    attributes: dict[str, list[Any]] = {}
    for probe in refused:
        own = probe.options()
        odd = [name for name in own if all(one.options().get(name) != own[name] for one in taken)]
        blamed = min(odd, key=lambda name: (name != "data_format", name != "dilations"), default="")
        definitions = {one.name: one for one in op_def_registry.get(probe.op).attr}
        words = definitions[blamed].allowed_values.list.s if blamed else []
        if words or (blamed and not isinstance(own[blamed], str)):
            seen = sorted({one.options()[blamed] for one in taken})
            allowed = attributes.get(blamed, [word.decode() for word in words] or seen)
            attributes[blamed] = [value for value in allowed if value != own[blamed]]
        else:
            print("no condition explains", probe.op, own, flush=True)
    return {"attributes": attributes} if attributes else {}


def single_ops() -> Iterator[Rule]:
    forms = [probe for own in harvested().values() for probe in own]
    by_op: dict[str, tuple[list[Probe], list[Probe]]] = defaultdict(lambda: ([], []))
    for probe, is_taken in zip(forms, converted(forms), strict=True):
        by_op[probe.op][not is_taken].append(probe)

    trials: dict[tuple[str, str, Any], Any] = {}
    for op, (taken, refused) in by_op.items():
        first = max(
            taken or refused, key=lambda one: sum(o.stored is not None for o in one.operands)
        )
        if first.typed()[0]:
            for name in TRIED_TYPES.split() if taken else ["float32", "int32"]:
                trials[op, "type", name] = first.with_type(name)
        for place, operand in enumerate(first.operands[: first.fixed_places()] if taken else ()):
            if operand.stored is not None:
                trials[op, "constant", place] = first.computing(place)
        for rank in range(4, HIGHEST_RANK + 1) if taken else ():
            trials[op, "rank", rank] = first.at_rank(rank)
    scratch = tf.Graph()
    trials = {key: probe for key, probe in trials.items() if is_valid(probe, scratch)}
    print(f"{len(forms)} forms of {len(by_op)} ops, and {len(trials)} variations", flush=True)
    outcomes: dict[tuple[str, str], dict[Any, bool]] = defaultdict(dict)
    for (op, kind, value), is_taken in zip(trials, converted(list(trials.values())), strict=True):
        outcomes[op, kind][value] = is_taken

    for op, (taken, refused) in by_op.items():
        types = [name for name, is_taken in outcomes[op, "type"].items() if is_taken]
        if not (taken or types):
            continue
        conditions: dict[str, Any] = {}
        if types:
            place = (taken or refused)[0].typed()[1][0]
            words = [TYPES[name] for name in types]
            is_fixed = place < (taken or refused)[0].fixed_places()
            conditions = {"operand_types": {place: words}} if is_fixed else {"result_types": words}
            refused = [one for one in refused if one.operands[place].dtype.name in types]
        if needed := [at for at, is_taken in outcomes[op, "constant"].items() if not is_taken]:
            conditions["constant"] = needed
            refused = [
                p for p in refused if all(p.operands[at].stored is not None for at in needed)
            ]
        if re.fullmatch(BATCH_NORM, op):
            conditions["unused_results"] = [3, 4, 5]
        if op in STATIC:
            conditions["static_shapes"] = True
        ranks = outcomes[op, "rank"]
        if any(ranks.values()) and not all(ranks.values()):
            conditions["max_rank"] = max(rank for rank, is_taken in ranks.items() if is_taken)
        yield f"tf.{op}", conditions | explained(taken, refused if taken else [])


def rules() -> Iterator[Rule]:
    single = list(single_ops())
    yield from single
    yield from programs.rules({op for op, _ in single})
