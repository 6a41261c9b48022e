"""Writes a program for each simple op of StableHLO, CHLO, MHLO and `arith`, with JAX's results.

python datasets/export/single_op_fixtures.py executor/lower/tests/lower/single_ops.json.gz
"""

import gzip
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

jax.config.update("jax_enable_x64", True)

Case = dict[str, Any]
f32, i32 = np.float32, np.int32
REALS, OTHERS = f32([-2.5, -0.5, 0.25, 1.5]), f32([1.25, -3, 2, 1.5])
FRACTIONS, ABOVE_ONE = f32([-0.999999, -1e-20, 0.5, 0.999]), f32([1.001, 2.5, 30, 1e30])
EXTREMES = f32([-80, -9, -1e-20, 0.7, 9, 80])
INTEGERS, SMALL = i32([-77, 5, 0, 1234567]), i32([3, 1, 7, 12])
FLAGS = np.array([True, False, False, True])
COMPLEXES = (REALS + 1j * OTHERS).astype(np.complex64)
MATRIX = np.arange(6, dtype=f32).reshape(2, 3)


def spelled(value: Any) -> str:
    value = np.asarray(value)
    kind, bits = value.dtype.kind, 8 * value.dtype.itemsize
    element = {"b": "i1", "u": f"ui{bits}", "c": f"complex<f{bits // 2}>"}.get(
        kind, f"{kind}{bits}"
    )

    def items(part: Any) -> str:
        if np.ndim(part):
            return f"[{','.join(map(items, part))}]"
        if np.iscomplexobj(part):
            return f"({items(part.real)},{items(part.imag)})"
        if part.dtype.kind == "f" and not np.isfinite(part):
            return f"0x{f32(part).view(np.uint32):08X}"
        return f"{part:.9e}" if part.dtype.kind == "f" else json.dumps(part.item())

    return f"{items(value[()])} : tensor<{''.join(f'{n}x' for n in value.shape)}{element}>"


def recorded(name: str, text: str, function: Callable[..., Any], inputs: Any) -> Case:
    results = [spelled(result) for result in jax.tree.leaves(function(*inputs))]
    return {"name": name, "text": text, "inputs": [*map(spelled, inputs)], "results": results}


def op(name: str, function: Callable[..., Any], *inputs: Any, attributes: str = "") -> Case:
    """The op in MLIR's generic form. `function` computes the same."""
    case = recorded(name, "", function, inputs)
    given, made = ([one.split(" : ")[1] for one in case[key]] for key in ("inputs", "results"))
    operands = ", ".join(f"%x{n}" for n in range(len(given)))
    parameters = ", ".join(f"%x{n}: {ty}" for n, ty in enumerate(given))
    values, types = ", ".join(f"%r#{n}" for n in range(len(made))), ", ".join(made)
    case["text"] = f"""func.func @main({parameters}) -> ({types}) {{
      %r:{len(made)} = "{name}"({operands}) {{{attributes}}} : ({", ".join(given)}) -> ({types})
      return {values} : {types}
    }}"""
    return case


def traced(name: str, function: Callable[..., Any], *inputs: Any) -> Case:
    """As JAX lowers it."""
    return recorded(name, jax.jit(function).lower(*inputs).as_text(), function, inputs)


def table(prefix: str, names: str, *inputs: Any) -> Iterator[Case]:
    """A name is that of a function of `jax.lax` too, or else is `op=function`."""
    for entry in names.split():
        name, _, function = entry.partition("=")
        yield op(prefix + name, getattr(lax, function or name), *inputs)


BITS = "and=bitwise_and or=bitwise_or xor=bitwise_xor"
SHIFTS = "shift_left shift_right_arithmetic shift_right_logical"
ARITHMETIC = "atan2 complex divide=div maximum=max minimum=min multiply=mul remainder=rem"


def elementwise() -> Iterator[Case]:
    names = "abs cbrt ceil cosine=cos floor is_finite sign sine=sin tan round_nearest_afz=round"
    yield from table("stablehlo.", names, REALS)
    names = "exponential=exp exponential_minus_one=expm1 logistic tanh"
    yield from table("stablehlo.", names, EXTREMES)
    yield from table("stablehlo.", "log log_plus_one=log1p rsqrt sqrt", ABOVE_ONE)
    yield from table("stablehlo.", "count_leading_zeros=clz not=bitwise_not", INTEGERS)
    yield from table("stablehlo.", "popcnt=population_count", INTEGERS)
    yield from table("stablehlo.", "real imag", COMPLEXES)
    yield op("stablehlo.round_nearest_even", jnp.rint, REALS)
    for prefix in ("chlo.", "mhlo."):
        yield from table(prefix, "acos asin atanh", FRACTIONS)
        yield from table(prefix, "asinh cosh erf sinh", EXTREMES)
        yield from table(prefix, "acosh", ABOVE_ONE)
    yield from table("chlo.", "atan bessel_i1e erfc", EXTREMES)
    yield from table("chlo.", "square tan", REALS)
    yield from table("chlo.", "erf_inv", FRACTIONS)
    yield from table("chlo.", "digamma lgamma", f32([1e-20, 0.3, 7.5, 1e30, -2.25]))
    yield from table("chlo.", "conj", COMPLEXES)
    yield from table("chlo.", "next_after=nextafter broadcast_next_after=nextafter", REALS, OTHERS)
    yield from table("chlo.", "broadcast_polygamma=polygamma", f32([0, 1, 2, 5]), ABOVE_ONE)
    yield from table("chlo.", "broadcast_zeta=zeta", f32([1.001, 2, 3, 9]), abs(OTHERS))
    for name, test in (("inf", jnp.isinf), ("neg_inf", jnp.isneginf), ("pos_inf", jnp.isposinf)):
        yield op(f"chlo.is_{name}", test, f32([1, np.inf, -np.inf, np.nan]))
    less = "comparison_direction = #chlo<comparison_direction LT>"
    yield op("chlo.broadcast_compare", jnp.less, REALS, f32(0), attributes=less)
    for prefix in ("stablehlo.", "chlo.broadcast_"):
        yield from table(prefix, f"add {ARITHMETIC}", REALS, OTHERS)
        yield from table(prefix, "power=pow", abs(REALS), OTHERS)
        yield from table(prefix, f"{BITS} {SHIFTS}", INTEGERS, SMALL)
        yield from table(prefix, "select", FLAGS, REALS, OTHERS)
    yield from table("stablehlo.", "clamp", f32(-1), REALS, OTHERS)


def arrays() -> Iterator[Case]:
    def axes(**lists: Any) -> dict[str, str]:
        entries = (f"{key} = array<i64: {str(value)[1:-1]}>" for key, value in lists.items())
        return {"attributes": ", ".join(entries)}

    def first(x: Any, *_: Any) -> Any:
        return x

    def call(target: str) -> dict[str, str]:
        return {"attributes": f'call_target_name = "{target}"'}

    s, sizes = "stablehlo.", i32([3, 2])
    yield op(f"{s}broadcast", lambda x: lax.broadcast(x, [2]), REALS, **axes(broadcast_sizes=[2]))
    yield op(f"{s}reverse", lambda x: lax.rev(x, [1]), MATRIX, **axes(dimensions=[1]))
    yield op(f"{s}dynamic_reshape", lambda x, sizes: x.reshape(sizes), MATRIX, sizes)
    along = {"attributes": "iota_dimension = 1"}
    yield op(f"{s}dynamic_iota", lambda sizes: lax.broadcasted_iota(f32, sizes, 1), sizes, **along)
    edges = [i32([1, 0]), i32([0, -1]), i32([0, 1])]
    yield op(f"{s}dynamic_pad", lambda x, v, *e: lax.pad(x, v, [*zip(*e)]), MATRIX, f32(9), *edges)
    bounds = [i32([1, 0]), i32([2, 3]), i32([1, 2])]
    yield op(f"{s}real_dynamic_slice", lambda x, *_: x[1:2, 0:3:2], MATRIX, *bounds)
    numbers = "offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0]"
    numbers = f"dimension_numbers = #stablehlo.gather<{numbers}, index_vector_dim = 1>"
    operands = [MATRIX, i32([[1], [0], [1]]), i32([1, 2])]
    yield op(f"{s}dynamic_gather", lambda x, at, _: x[at[:, 0], :2], *operands, attributes=numbers)
    numbers = "dimension_numbers = #stablehlo.conv<[b, f, 0]x[o, i, 0]->[b, f, 0]>"
    yield op(
        f"{s}dynamic_conv",
        lambda x, w, edges: lax.conv_general_dilated(x, w, [1], edges.tolist()),
        *(MATRIX[None], REALS.reshape(1, 2, 2), i32([[1, 2]])),
        attributes=f"{numbers}, feature_group_count = 1, batch_group_count = 1",
    )
    equation = 'einsum_config = "ab->b"'
    yield op(f"{s}unary_einsum", lambda x: jnp.einsum("ab->b", x), MATRIX, attributes=equation)
    for name in ("chlo.top_k", "mhlo.topk"):
        yield op(name, lambda x: lax.top_k(x, 2), OTHERS, attributes="k = 2")
    target = call(f"{s}dynamic_top_k")
    yield op(f"{s}custom_call", lambda x, k: lax.top_k(x, int(k)), OTHERS, i32(2), **target)
    value = "value = dense<2.5> : tensor<2xf32>"
    yield op("chlo.constant", lambda: f32([2.5, 2.5]), attributes=value)
    value = "value = 2.5 : f32"
    yield op("chlo.constant_like", lambda x: jnp.full_like(x, 2.5), REALS, attributes=value)
    names = f"{s}optimization_barrier mhlo.copy mhlo.domain sdy.propagation_barrier sdy.reshard"
    yield from (op(name, first, REALS) for name in f"{names} sdy.sharding_constraint".split())
    names = "LayoutConstraint Sharding annotate_device_placement xla.sdy.FuncResultSharding"
    yield from (op(f"{s}custom_call", first, REALS, **call(name)) for name in names.split())
    target = call(f"{s}shape_refinement_operand_wrapper")
    yield op(f"{s}custom_call", first, REALS, i32([4]), **target)


def lowered_by_jax() -> Iterator[Case]:
    """Factors are multiplied back, since their signs are free."""

    def eigh(a: Any) -> Any:
        values, vectors = jnp.linalg.eigh(a)
        return values, vectors * values @ vectors.conj().T

    def svd(a: Any) -> Any:
        left, values, right = jnp.linalg.svd(a, full_matrices=False)
        return values, left * values @ right

    def printing(x: Any) -> Any:
        jax.debug.callback(lambda _: None, x)
        return x * 2

    real = np.array([[4.0, 1, -1], [1, 3, 0.5], [-1, 0.5, 5]])
    hermitian = real + 1j * (np.triu(real, 1) - np.tril(real, -1))
    yield traced("syevd", eigh, real)
    yield traced("heevd", eigh, hermitian)
    yield traced("gesdd", svd, real[:2])
    yield traced("ungqr", jnp.linalg.qr, hermitian)
    yield traced("potrf", jnp.linalg.cholesky, real)
    yield traced("trsm", jax.scipy.linalg.solve_triangular, real, real[:, :2])
    yield traced("approx_max_k", lambda x: lax.approx_max_k(x, 2), OTHERS)
    yield traced("composite", lax.composite(lambda x: x * x + 1, "test.square"), REALS)
    yield traced("callback", printing, REALS)
    yield traced("arrays", lambda x: jnp.concatenate([x.T.ravel(), jnp.arange(2.0) + 1]), MATRIX)
    tails = f32([1e-30, 1e-7, 0.4, 1 - 1e-6])
    yield traced("ndtri", jax.scipy.special.ndtri, tails)
    yield traced("log_ndtr", jax.scipy.special.log_ndtr, EXTREMES)
    yield traced("cumlogsumexp", lax.cumlogsumexp, f32([-1e9, -1e9, 1, 2]))
    yield traced("argmax", jnp.argmax, f32([1, np.nan, 3]))
    yield traced("argsort", lambda x: jnp.argsort(x[:0]).size + x, REALS)


def arith() -> Iterator[Case]:
    def unsigned(function: Any) -> Any:
        return lambda *both: np.asarray(function(*(x.view(np.uint32) for x in both))).view(i32)

    names = "addf=add divf=div maximumf=max minimumf=min mulf=mul remf=rem subf=sub"
    yield from table("arith.", names, REALS, OTHERS)
    names = "addi=add divsi=div maxsi=max minsi=min muli=mul remsi=rem subi=sub shli=shift_left"
    yield from table("arith.", names, INTEGERS, SMALL)
    names = "andi=bitwise_and ori=bitwise_or xori=bitwise_xor"
    yield from table("arith.", names, INTEGERS, SMALL)
    names = "shrsi=shift_right_arithmetic shrui=shift_right_logical"
    yield from table("arith.", names, INTEGERS, SMALL)
    for name in ("max", "min", "rem"):
        yield op(f"arith.{name}ui", unsigned(getattr(lax, name)), INTEGERS, SMALL)
    yield from table("arith.", "negf=neg", REALS)
    yield from table("arith.", "select", FLAGS, REALS, OTHERS)
    yield op("arith.bitcast", lambda x: x.view(i32), REALS)
    casts = [("extf", REALS, "f8"), ("truncf", REALS / 3, "f2"), ("fptosi", REALS, "i4")]
    casts += [
        ("sitofp", INTEGERS, "f4"),
        ("trunci", INTEGERS, "i1"),
        ("index_cast", INTEGERS, "i8"),
    ]
    for name, x, dtype in casts:
        yield op(f"arith.{name}", lambda x, dtype=dtype: x.astype(dtype), x)
    for name, dtype in (("extui", "i8"), ("index_castui", "i8"), ("uitofp", "f4")):
        yield op(f"arith.{name}", lambda x, dtype=dtype: x.view(np.uint32).astype(dtype), INTEGERS)


if __name__ == "__main__":
    cases = [*elementwise(), *arrays(), *lowered_by_jax(), *arith()]
    Path(sys.argv[1]).write_bytes(gzip.compress(json.dumps(cases).encode(), mtime=0))
