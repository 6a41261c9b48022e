"""PyTorch, to ONNX."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .._errors import ExportError
from .call import Call, Exported


def write(model: Any, call: Call, stem: Path) -> Exported:
    if find_spec("onnxscript") is None:
        raise ExportError("PyTorch needs onnxscript to export a model: pip install onnxscript")
    # The exporter makes one input of a tensor that is given twice, and a model may write to one.
    args, kwargs = pytree.tree_map_only(
        torch.Tensor, lambda tensor: tensor.detach().clone(), (call.args, call.kwargs)
    )
    tensors = [leaf for leaf in pytree.tree_leaves((args, kwargs)) if torch.is_tensor(leaf)]
    path = stem.with_suffix(".onnx")
    if not kwargs:
        # Or the exporter would take a dictionary that comes last for the keywords.
        args = (*args, {})
    with _for_inference(model), _without_chatter():
        torch.onnx.export(model, args, path, kwargs=kwargs, dynamo=True, verbose=False)
    return Exported(path, {f"arg{at}": tensor_to_numpy(each) for at, each in enumerate(tensors)})


def tensor_to_numpy(tensor: Any) -> Any:
    # NumPy has no bfloat16. The command reads any untyped array of two bytes as that.
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy(force=True).view("V2")
    return tensor.numpy(force=True)


@contextmanager
def _for_inference(model: Any) -> Iterator[None]:
    """The model in evaluation mode, with plain tensors for results, and afterwards as it was."""
    modes = [(module, module.training) for module in model.modules()]
    hook = model.register_forward_hook(lambda _, args, result: tuple(_tensors(result, {})))
    try:
        # Not by `eval()`, which a module may override to change its weights.
        for module, _ in modes:
            module.training = False
        yield
    finally:
        hook.remove()
        for module, training in modes:
            module.training = training


@contextmanager
def _without_chatter() -> Iterator[None]:
    """The exporter warns of each op of torchvision if that is not installed, whatever the model."""
    logger = logging.getLogger("torch.onnx._internal.exporter._registration")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _tensors(value: Any, seen: dict[int, Any]) -> Iterator[Any]:
    """Every tensor of a result, also inside objects that the exporter refuses, as a KV cache."""
    if id(value) in seen or isinstance(value, type | ModuleType | torch.nn.Module):
        return
    seen[id(value)] = value
    if torch.is_tensor(value):
        yield value
        return
    if isinstance(value, Mapping):
        parts = list(value.values())
    elif isinstance(value, list | tuple):
        parts = list(value)
    else:
        names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
        parts = [getattr(value, name, None) for name in names]
    for part in parts:
        yield from _tensors(part, seen)
