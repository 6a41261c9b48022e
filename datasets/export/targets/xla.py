"""The kernels that TensorFlow registers for XLA, with their element types."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import kernels, op_def_registry

from .rules import TYPES, Rule

VERSION = f"TensorFlow {tf.__version__}"


def place(ports: Any, attribute: str) -> int | None:
    """The first operand whose type the attribute gives, unless a list stands before it."""
    for index, port in enumerate(ports):
        if port.type_attr == attribute:
            return index
        if port.number_attr or port.type_list_attr:
            break
    return None


def rules() -> Iterator[Rule]:
    # XLA registers its kernels when it first compiles.
    tf.function(tf.abs, jit_compile=True)(tf.constant(1.0))
    for kernel in kernels.get_all_registered_kernels().kernel:
        definition = op_def_registry.get(kernel.op)
        if kernel.device_type != "XLA_CPU_JIT" or definition is None or "TPU" in kernel.op:
            continue
        attributes = {one.name: one for one in definition.attr}
        conditions: dict[str, Any] = defaultdict(dict)
        for constraint in kernel.constraint:
            allowed = set(constraint.allowed_values.list.type)
            names = {tf.as_dtype(number).name for number in allowed}
            types = [short for name, short in TYPES.items() if name in names]
            possible = set(attributes[constraint.name].allowed_values.list.type)
            could_be = {tf.as_dtype(number).name for number in possible} or set(TYPES)
            if not types or could_be & set(TYPES) <= names:
                continue
            types += [name for name in ("resource", "variant") if name in names]
            if (index := place(definition.input_arg, constraint.name)) is not None:
                conditions["operand_types"][index] = types
            elif [port.type_attr for port in definition.output_arg] == [constraint.name]:
                conditions["result_types"] = types
        yield f"tf.{kernel.op}", conditions
