"""Rules of a target file, and trials that survive a crash of the tool."""

import json
import os
import pickle
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

# An op and the conditions under which it is taken.
Rule = tuple[str, dict[str, Any]]

# By the names of TensorFlow and NumPy.
TYPES = {
    "float32": "f32",
    "float16": "f16",
    "bfloat16": "bf16",
    "float64": "f64",
    "int8": "i8",
    "int16": "i16",
    "int32": "i32",
    "int64": "i64",
    "uint8": "ui8",
    "uint16": "ui16",
    "uint32": "ui32",
    "uint64": "ui64",
    "bool": "bool",
    "complex64": "c64",
    "complex128": "c128",
    "string": "string",
}


def isolated(trial: Callable[..., Any], *arguments: Any) -> Any:
    """The result of a trial in a child process; None if it raises or crashes."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            with open(writer, "wb") as pipe:
                pipe.write(pickle.dumps(trial(*arguments)))
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        answer = pipe.read()
    os.waitpid(child, 0)
    return pickle.loads(answer) if answer else None


def merge(conditions: dict[str, Any], more: dict[str, Any]) -> None:
    for key, value in more.items():
        conditions[key] = {**conditions.get(key, {}), **value} if isinstance(value, dict) else value


def value_text(value: Any) -> str:
    if isinstance(value, dict):
        fields = ", ".join(f"{key} = {value_text(one)}" for key, one in value.items())
        return f"{{ {fields} }}"
    return json.dumps(value)


def spelled(rules: Iterable[Rule]) -> str:
    """TOML, with one table for all the ops that have the same conditions."""
    groups = defaultdict(set)
    for op, conditions in rules:
        pairs = sorted(conditions.items())
        lines = (f"{key.replace('_', '-')} = {value_text(value)}\n" for key, value in pairs)
        groups["".join(lines)].add(op)
    tables = []
    for text, ops in sorted(groups.items(), key=lambda group: (sorted(group[1]), group[0])):
        names = json.dumps(sorted(ops))[1:-1]
        if len(names) > 90:
            indent = " " * 4
            names = textwrap.fill(names, 100, initial_indent=indent, subsequent_indent=indent)
            names = f"\n{names},\n"
        tables.append(f"\n[[takes]]\nops = [{names}]\n{text}")
    return "".join(tables)
