"""JAX, to StableHLO."""

import functools
import inspect
from pathlib import Path
from typing import Any

import jax
import numpy
from jax.extend.core import Literal

from .call import Call, Exported, is_array


def write(model: Any, call: Call, stem: Path) -> Exported:
    # Jitting a second time would lose which arguments are static or donated.
    jitted = model if isinstance(model, jax.stages.Wrapped) else _jit(model, call)
    exported = jax.export.export(jitted, platforms=["cpu"])(*call.args, **call.kwargs)
    path = stem.with_suffix(".mlirbc")
    path.write_bytes(exported.mlir_module_serialized)
    values = _traced_arguments(jitted, call, len(exported.in_avals))
    kept = (_to_numpy(values[at], exported.in_avals[at]) for at in exported.module_kept_var_idx)
    return Exported(path, {f"arg{at}": value for at, value in enumerate(kept)})


def _jit(function: Any, call: Call) -> Any:
    """Python's own scalars stay what they are in a plain call, so that `if training:` works."""

    def is_static(value: Any) -> bool:
        return not any(map(is_array, jax.tree.leaves(value))) and not isinstance(value, list | dict)

    return jax.jit(
        # A callable that holds its weights may have no hash.
        function if inspect.isroutine(function) else functools.partial(function),
        static_argnums=[at for at, value in enumerate(call.args) if is_static(value)],
        static_argnames=[name for name, value in call.kwargs.items() if is_static(value)],
    )


def _traced_arguments(jitted: Any, call: Call, count: int) -> list[Any]:
    """The leaves that are not static. A jitted function does not say which, but a call of it does."""
    traced = jax.make_jaxpr(lambda: jitted(*call.args, **call.kwargs))()
    known = dict(zip(traced.jaxpr.constvars, traced.consts))
    operands = traced.jaxpr.eqns[-1].invars
    return [
        operand.val if isinstance(operand, Literal) else known[operand]
        for operand in operands[len(operands) - count :]
    ]


def _to_numpy(value: Any, declared: Any) -> Any:
    if jax.dtypes.issubdtype(declared.dtype, jax.dtypes.prng_key):
        return numpy.asarray(jax.random.key_data(value))
    return numpy.asarray(value, declared.dtype)
