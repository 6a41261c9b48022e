"""TensorFlow, to a SavedModel."""

from pathlib import Path
from typing import Any

import tensorflow as tf

from .call import Call, Exported, is_array, to_numpy


def write(model: Any, call: Call, stem: Path) -> Exported:
    structure = (call.args, call.kwargs)
    leaves = tf.nest.flatten(structure, expand_composites=True)
    names = {at: f"input{at}" for at, leaf in enumerate(leaves) if is_array(leaf)}
    tensors = {name: tf.convert_to_tensor(leaves[at]) for at, name in names.items()}

    @tf.function
    def serve(**given: Any) -> dict[str, Any]:
        filled = [given[names[at]] if at in names else leaf for at, leaf in enumerate(leaves)]
        args, kwargs = tf.nest.pack_sequence_as(structure, filled, expand_composites=True)
        results = tf.nest.flatten(model(*args, **kwargs), expand_composites=True)
        # A signature sorts its results by name.
        return {f"output{at:04}": each for at, each in enumerate(results) if each is not None}

    concrete = serve.get_concrete_function(
        **{name: tf.TensorSpec.from_tensor(tensor, name) for name, tensor in tensors.items()}
    )
    # Saving the model itself would trace and store all its other functions too.
    root = tf.Module()
    root.weights = list(concrete.variables)
    root.tables = [
        handle._parent_trackable()
        for handle in concrete.captured_inputs
        if hasattr(handle, "_parent_trackable")
    ]
    options = tf.saved_model.SaveOptions(save_debug_info=True, experimental_custom_gradients=False)
    tf.saved_model.save(root, str(stem), signatures=concrete, options=options)
    return Exported(stem, {name: to_numpy(tensor) for name, tensor in tensors.items()})
