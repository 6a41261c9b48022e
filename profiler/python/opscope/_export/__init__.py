"""Writes a live model as a file that the command reads. No framework is imported unless in use."""

import os
import re
import sys
from operator import attrgetter
from pathlib import Path
from typing import Any

from .._errors import Error, ExportError
from .call import Call, Exported, is_array, save_inputs

__all__ = ["Call", "export", "is_array", "is_file", "save_inputs"]


def is_file(model: Any) -> bool:
    return isinstance(model, str | bytes | os.PathLike)


def export(model: Any, call: Call, folder: Path) -> Exported:
    name = _name(model)
    # Keras comes first, since its models are also modules of their backend.
    if _is_instance(model, "keras", "Layer"):
        from .from_keras import write
    elif _is_instance(model, "torch", "nn.Module"):
        from .from_torch import write
    elif _is_instance(model, "tensorflow", "Module", "types.experimental.Callable"):
        from .from_tensorflow import write
    elif callable(model) and "jax" in sys.modules:
        from .from_jax import write
    else:
        raise TypeError(
            "a model is a path, a torch.nn.Module, a JAX function, a Keras model or a tf.function,"
            f" and this is a {type(model).__name__}"
        )
    folder.mkdir()
    try:
        return write(model, call, folder / name)
    except Error:
        raise
    except Exception as error:
        framework = write.__module__.rpartition("from_")[2]
        raise ExportError(f"{framework} could not export {name}: {error}") from error


def _name(model: Any) -> str:
    """For the file, and so for the title of the report."""
    names = getattr(model, "__name__", None), getattr(model, "name", None), type(model).__name__
    name = next(name for name in names if isinstance(name, str))
    return re.sub(r"\W", "", name, flags=re.ASCII)[:64] or "model"


def _is_instance(model: Any, package: str, *classes: str) -> bool:
    loaded = sys.modules.get(package)
    return loaded is not None and isinstance(model, attrgetter(*classes)(loaded))
