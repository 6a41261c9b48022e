"""Keras 3, by way of its backend."""

from pathlib import Path
from typing import Any

import keras

from .._errors import ExportError
from .call import Call, Exported, is_array


def write(model: Any, call: Call, stem: Path) -> Exported:
    if not model.built:
        raise ExportError(f"{model.name} has no weights yet; call it once, or call its `build`")
    if not call.args and not call.kwargs:
        raise ExportError(f"{model.name} needs example inputs, after the model")

    def tensor(value: Any) -> Any:
        """Keras narrows the float64 that NumPy makes by default, and so would a deployment."""
        if not is_array(value):
            return value
        is_wide = "float64" in str(value.dtype)
        return keras.ops.convert_to_tensor(value, model.input_dtype if is_wide else None)

    call = Call(*keras.tree.map_structure(tensor, (call.args, call.kwargs)))
    match keras.backend.backend():
        case "tensorflow":
            from .from_tensorflow import write
        case "jax":
            from .from_jax import write
        case "torch":
            from .from_torch import write
        case other:
            raise ExportError(f"Keras must run on TensorFlow, JAX or PyTorch, and not on {other}")
    return write(model, call, stem)
