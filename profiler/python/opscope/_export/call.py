"""The arguments that a model is called with, and how they reach the command."""

import numbers
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._errors import Error


@dataclass(frozen=True)
class Call:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def by_name(self) -> dict[str, Any]:
        """As NumPy arrays, under the names that they have for a model in a file."""
        named = {f"arg{index}": value for index, value in enumerate(self.args)} | self.kwargs
        return {name: to_numpy(value) for name, value in named.items()}


@dataclass(frozen=True)
class Exported:
    path: Path
    # NumPy arrays, by the names of the file's inputs.
    inputs: dict[str, Any]


def is_array(value: Any) -> bool:
    """A NumPy scalar is none, so that it can be the value of an option."""
    return (
        hasattr(value, "shape")
        and hasattr(value, "dtype")
        and not isinstance(value, numbers.Number)
    )


def to_numpy(value: Any) -> Any:
    import numpy

    if hasattr(value, "detach"):
        from .from_torch import tensor_to_numpy

        return tensor_to_numpy(value)
    array = numpy.asarray(value)
    if array.dtype != object:
        return array
    strings = [each.encode() if isinstance(each, str) else each for each in array.flat]
    if not all(isinstance(each, bytes) for each in strings):
        raise TypeError(f"an input must be an array, and this is a {type(value).__name__}")
    if any(each.endswith(b"\0") for each in strings):
        raise Error("NumPy cannot hold a string that ends in a zero byte; use a TFRecord file")
    return numpy.array(strings, dtype=bytes).reshape(array.shape)


def save_inputs(inputs: Mapping[str, Any], path: Path) -> Path:
    import numpy

    # `numpy.savez` would take an input called `file` for its own argument.
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in inputs.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                numpy.save(member, array, allow_pickle=False)
    return path
