"""Print executor/lower/src/tf/definitions.txt, from the registry of the installed TensorFlow.

A line has an op's name, its flags, its inputs and its outputs; `-` stands for none. The flag `s`
marks a stateful op. An input or output is a type: a number of TensorFlow's `DataType`, or an
attribute with `=` and its default if it has one. Before it, `N*` marks a list whose length is the
attribute N, `*` a list of types, and `&` a reference.
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from tensorflow.python.framework import kernels, op_def_registry


def port(definition: Any, argument: Any) -> str:
    if argument.type_list_attr:
        return f"*{argument.type_list_attr}"
    defaults = {attribute.name: attribute.default_value.type for attribute in definition.attr}
    element = argument.type_attr or str(argument.type)
    if defaults.get(argument.type_attr):
        element += f"={defaults[argument.type_attr]}"
    length = f"{argument.number_attr}*" if argument.number_attr else ""
    return ("&" if argument.is_ref else "") + length + element


def main() -> None:
    # XLA registers its kernels when it first compiles.
    tf.function(tf.abs, jit_compile=True)(tf.constant(1.0))
    registered = kernels.get_all_registered_kernels().kernel
    for name in sorted({kernel.op for kernel in registered}):
        definition = op_def_registry.get(name)
        if definition is None or name.startswith("_Mkl") or "TPU" in name:
            continue
        flags = "s" * definition.is_stateful
        inputs = ",".join(port(definition, argument) for argument in definition.input_arg)
        outputs = ",".join(port(definition, argument) for argument in definition.output_arg)
        print(name, flags or "-", inputs or "-", outputs or "-")


if __name__ == "__main__":
    main()
