"""Writes small JAX programs as XLA prints them, with JAX's results, for the tests of HLO and devices.

python datasets/export/hlo_fixtures.py executor
"""

import gzip
import json
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P
from jaxlib._hlo import HloPrintOptions

Case = tuple[str, Callable[..., Any], list[Any]]

RANDOM = np.random.default_rng(0)
ELEMENT_TYPES = {
    "bool": "i1",
    "int8": "i8",
    "int32": "i32",
    "uint8": "ui8",
    "uint32": "ui32",
    "float32": "f32",
    "complex64": "complex<f32>",
}


def floats(*shape: int) -> Any:
    return RANDOM.integers(-64, 64, shape).astype(np.float32) / 32


def distinct(*shape: int) -> Any:
    return RANDOM.permutation(int(np.prod(shape))).reshape(shape).astype(np.float32) / 16 - 1


def integers(limit: int, *shape: int) -> Any:
    return RANDOM.integers(0, limit, shape).astype(np.int32)


def convolution_loss(image: Any, kernel: Any, depthwise: Any) -> Any:
    hidden = lax.conv_general_dilated(image, kernel, (2, 1), "SAME", rhs_dilation=(1, 2))
    hidden = lax.conv_general_dilated(hidden, depthwise, (1, 1), "SAME", feature_group_count=4)
    pooled = lax.reduce_window(hidden, -jnp.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")
    return jnp.mean(jnp.tanh(pooled / 8))


def attention(query: Any, key: Any, value: Any) -> Any:
    return jax.nn.dot_product_attention(query, key, value, is_causal=True).transpose(3, 0, 2, 1)


def recurrence(weights: Any, steps: Any) -> Any:
    def step(state: Any, row: Any) -> Any:
        state = jnp.tanh(state @ weights / 4 + row)
        return state, state.sum()

    return lax.scan(step, jnp.zeros(4), steps)[1].sum()


def branches(x: Any, index: Any) -> Any:
    chosen = lax.switch(index, [jnp.sin, jnp.cos, lambda x: x * 2], x)
    halved = lax.while_loop(lambda x: jnp.abs(x).sum() > 1, lambda x: x / 2, x)
    return lax.cond(x[0] > 0, lambda: chosen, lambda: -chosen), lax.optimization_barrier(halved)


def orders(x: Any) -> Any:
    pairs = lax.sort((jnp.floor(x), x), dimension=0, num_keys=2)
    best = lax.top_k(x, 3), lax.approx_min_k(x, 2)
    return jnp.argsort(-x), pairs, best, x.argmax(1), jnp.cumsum(x, 1), lax.cummax(x, 0)


def scatters(table: Any, rows: Any, updates: Any) -> Any:
    batched = jax.vmap(lambda row, at: row.at[at].set(9.0)[at - 1])(updates, rows % 3)
    window = lax.dynamic_update_slice(table, updates[:2], (rows[0], 0))
    return table.at[rows].add(updates), table.at[rows].max(updates), table[rows], batched, window


def draws(seed: Any) -> Any:
    first, second = jax.random.split(jax.random.key(seed))
    bits = jax.random.bits(jax.random.key(seed, impl="rbg"), (2, 3))
    return jax.random.normal(first, (5,)), jax.random.bernoulli(second, 0.5, (2, 3)), bits


def factors(a: Any, b: Any) -> Any:
    positive = a @ a.mT / 8 + jnp.eye(3)
    lower = jnp.linalg.cholesky(positive)
    solved = jnp.linalg.solve(positive, b), jax.scipy.linalg.solve_triangular(lower, b, lower=True)
    spectra = jnp.linalg.eigvalsh(positive), jnp.linalg.svd(b, compute_uv=False)
    return lower, solved, jnp.linalg.qr(b), spectra


def transforms(x: Any) -> Any:
    spectrum = jnp.fft.rfft2(x / 8) * (1 + 2j)
    return spectrum, jnp.fft.irfft(spectrum), jnp.abs(jnp.fft.ifft(x, axis=0))


def narrow_types(x: Any, w: Any) -> Any:
    x16, w16 = jnp.round(x * 2).astype(jnp.bfloat16), jnp.round(w * 2).astype(jnp.bfloat16)
    product = jnp.dot(x16.astype(jnp.int8), w16.astype(jnp.int8), preferred_element_type=jnp.int32)
    small = [x.astype(jnp.float8_e4m3fn), x.astype(jnp.float16), x16.astype(jnp.int4), x16 @ w16]
    rounded = lax.reduce_precision(x, 5, 2)
    return [y.astype(jnp.float32) for y in small], product, rounded, x.view(jnp.uint8)


def elements(x: Any, n: Any) -> Any:
    special = jax.scipy.special.erf(x), jax.nn.sigmoid(x), jnp.expm1(x), jnp.cbrt(x), jnp.tan(x / 2)
    inverse = jnp.arcsin(x / 3), jnp.arcsinh(x), jnp.cosh(x), jnp.arctan2(x, 2.0), jnp.isfinite(x)
    rounded = jnp.round(x), lax.round(x), jnp.ceil(x), jnp.sign(x), lax.clamp(-1.0, x, 1.0)
    bits = lax.clz(n), lax.population_count(n), n << 2, n >> 1, ~n, n % 3, n ^ 5
    return special, inverse, rounded, bits


def movements(x: Any) -> Any:
    padded = lax.pad(x, 0.5, [(1, -1, 1), (0, 2, 0), (-1, 0, 2)])
    turned = jnp.exp(x.transpose(2, 0, 1)).reshape(8, 3).T
    table = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    return padded, turned, jnp.concatenate([x[:, ::2], x[::-1]], 1), x * table, x[:0]


def on_one_device() -> Iterator[Case]:
    operands = [distinct(2, 3, 8, 6), floats(4, 3, 3, 3), floats(4, 1, 2, 2)]
    yield "convolutions", jax.value_and_grad(convolution_loss, (0, 1, 2)), operands
    yield "attention", attention, [floats(2, 3, 2, 4) for _ in range(3)]
    yield "scan", jax.value_and_grad(recurrence), [floats(4, 4), floats(5, 4)]
    yield "branches", branches, [floats(4), np.int32(1)]
    yield "sorts", orders, [distinct(3, 20)]
    yield "scatters", scatters, [floats(5, 3), integers(5, 4), floats(4, 3)]
    yield "random", draws, [np.int32(7)]
    yield "linear algebra", factors, [floats(2, 3, 3), floats(2, 3, 2)]
    yield "fft", transforms, [floats(3, 8)]
    yield "narrow types", narrow_types, [floats(3, 4), floats(4, 2)]
    yield "elements", elements, [floats(6), integers(100, 6)]
    yield "movements", movements, [floats(2, 3, 4)]


def collectives(x: Any) -> Any:
    ring = [(0, 1), (1, 2), (2, 0)]
    return (
        lax.psum(x, "i") + lax.pmax(x, "i") * lax.axis_index("i"),
        lax.all_gather(x, "i", axis=1, tiled=True),
        lax.psum_scatter(x, "i", scatter_dimension=1, tiled=True),
        lax.all_to_all(x, "i", 1, 0, tiled=True),
        lax.ppermute(x, "i", ring),
    )


def blocked_product(a: Any, b: Any) -> Any:
    return lax.psum(a @ b, "y") + lax.axis_index("x")


def ring_sum(x: Any) -> Any:
    def step(_: Any, carried: Any) -> Any:
        passed = lax.ppermute(carried[0], "i", [(n, (n + 1) % 4) for n in range(4)])
        return passed, carried[1] * 2 + passed

    total = lax.fori_loop(0, 3, step, (x, x))[1]
    return lax.cond(lax.axis_index("i") % 2 == 0, jnp.sin, jnp.cos, total)


def on_four_devices() -> Iterator[Case]:
    line = Mesh(np.array(jax.devices()), ("i",))
    grid = Mesh(np.array(jax.devices()).reshape(2, 2), ("x", "y"))

    def mapped(body: Any, mesh: Mesh, inputs: Any, outputs: Any, **more: Any) -> Any:
        return jax.shard_map(body, mesh=mesh, in_specs=inputs, out_specs=outputs, **more)

    def left_to_xla(a: Any, b: Any) -> Any:
        a = lax.with_sharding_constraint(a, NamedSharding(grid, P("x", "y")))
        return jax.nn.softmax(a @ b, axis=0)

    yield "collectives", mapped(collectives, line, P("i"), P("i")), [floats(8, 4)]
    product = mapped(blocked_product, grid, (P("x", "y"), P("y")), P("x"))
    yield "grid", product, [floats(4, 6), floats(6, 3)]
    swapped = mapped(lambda x: x - x.mean(), grid, P(("y", "x")), P(None, ("x", "y")))
    yield "two axes on one", swapped, [floats(8, 2)]
    partly = mapped(lambda x: x * lax.psum(x, "y"), grid, P("y"), P("y"), axis_names={"y"})
    yield "one manual axis of two", partly, [floats(4, 2)]
    yield "loop", mapped(ring_sum, line, P("i"), P("i")), [floats(4, 3)]
    yield "pmap", jax.pmap(lambda x: x - lax.pmean(x, "i"), "i"), [floats(4, 3)]
    yield "automatic", left_to_xla, [floats(4, 6), floats(6, 2)]


def spelled(array: Any) -> str:
    """A tensor as the tests write it: `[1.0] : tensor<1xf32>`."""

    def nested(part: Any) -> str:
        if part.ndim:
            return "[" + ", ".join(map(nested, part)) + "]"
        if np.iscomplexobj(part):
            return f"({nested(part.real)}, {nested(part.imag)})"
        return f"{float(part):.8e}" if part.dtype.kind == "f" else str(int(part))

    array = np.asarray(array)
    sizes = "".join(f"{size}x" for size in array.shape)
    values = nested(array) if array.size else ""
    return f"{values} : tensor<{sizes}{ELEMENT_TYPES[array.dtype.name]}>"


def recorded(name: str, function: Any, inputs: list[Any], with_mlir: bool) -> dict[str, Any]:
    lowered: Any = jax.jit(function).lower(*inputs)
    compiled = lowered.compile()
    whole = HloPrintOptions()
    whole.print_large_constants = True
    texts = {
        "before passes": lowered.compiler_ir("hlo").as_hlo_text(print_large_constants=True),
        "after passes": compiled.runtime_executable().hlo_modules()[0].to_string(whole),
    }
    if with_mlir:
        texts["StableHLO"] = lowered.as_text()
        texts["generic"] = lowered.compiler_ir().operation.get_asm(print_generic_op_form=True)
    leaves = jax.tree.leaves(compiled(*inputs))
    # A partitioned module does not say how its results are sharded, so each device's are given.
    by_device = [
        np.stack(
            [part.data for part in sorted(leaf.addressable_shards, key=lambda it: it.device.id)]
        )
        for leaf in leaves
    ]
    return {
        "name": name,
        "texts": texts,
        "results by device": list(map(spelled, by_device)) if with_mlir else None,
        "inputs": [spelled(array) for array in inputs],
        "results": list(map(spelled, leaves)),
    }


def write_styles(folder: Path) -> None:
    """One program in each of XLA's ways to print."""

    def step(state: Any, x: Any) -> Any:
        with jax.named_scope('"é"'):
            hidden = jnp.tanh(x @ np.arange(16, dtype=np.float32).reshape(4, 4))
        return state + hidden, lax.conv(x[None], x[None], (2,), "SAME").max()

    lowered = jax.jit(step, donate_argnums=0).lower(floats(2, 4), floats(2, 4))
    compiled: Any = lowered.compile()
    module = compiled.runtime_executable().hlo_modules()[0]
    folder.mkdir(exist_ok=True)
    (folder / "lowered.txt").write_text(lowered.as_text("hlo", debug_info=True))
    (folder / "compiled.txt").write_text(compiled.as_text())
    (folder / "canonical.txt").write_text(module.to_string(HloPrintOptions.canonical()))


def with_symbolic_length() -> dict[str, Any]:
    """Where a size is a symbol, windows and random bits become custom calls."""

    def function(x: Any, seed: Any) -> Any:
        return jnp.cumsum(x), jax.random.bits(jax.random.key(seed, impl="rbg"), x.shape)

    inputs = [floats(5), np.int32(7)]
    vector = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)
    exported = jax.export.export(jax.jit(function))(vector, inputs[1])
    return {
        "name": "symbolic length",
        "texts": {"StableHLO": exported.mlir_module()},
        "inputs": list(map(spelled, inputs)),
        "results": list(map(spelled, function(*inputs))),
    }


def main() -> None:
    executor = Path(sys.argv[1])
    jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")
    write_styles(executor / "import/tests/formats/fixtures/hlo")
    jax.config.update("jax_traceback_in_locations_limit", 0)
    cases = [recorded(*case, with_mlir=False) for case in on_one_device()]
    cases.append(with_symbolic_length())
    for partitioner in ["Shardy", "GSPMD"]:
        jax.config.update("jax_use_shardy_partitioner", partitioner == "Shardy")
        for name, function, inputs in on_four_devices():
            cases.append(recorded(f"{name} ({partitioner})", function, inputs, with_mlir=True))
    packed = gzip.compress(json.dumps(cases).encode(), mtime=0)
    (executor / "lower/tests/lower/xla.json.gz").write_bytes(packed)


if __name__ == "__main__":
    main()
