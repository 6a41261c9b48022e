"""XLA, through JAX's CPU client, which compiles the model's own StableHLO."""

from __future__ import annotations

import importlib
import os
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import backend
from jax.interpreters import mlir
from jaxlib import _jax, xla_client
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo
from job import Input, Job, Runner, XSpaces, timed


def parse(job: Job) -> Any:
    content = job.content()
    if job.format.startswith("HLO"):
        hlo = importlib.import_module("jaxlib._hlo").hlo_module_from_text(content.decode())
        return ir.Module.parse(_jax.mlir.hlo_to_stablehlo(hlo.as_serialized_hlo_module_proto()))
    if job.format == "jax.export":
        content = jax.export.deserialize(bytearray(content)).mlir_module_serialized
    # Bytecode names its producer at the start.
    if job.format != "MLIR text" and b"StableHLO_v" in content[:32]:
        return _jax.mlir.deserialize_portable_artifact(content, ir.Context.current)
    return ir.Module.parse(content)


def operations(module: Any) -> list[Any]:
    """Every op, parents first, which is how opscope numbers them."""
    found = []

    def visit(op: Any) -> Any:
        found.append(op)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit, ir.WalkOrder.PRE_ORDER)
    return found


def element_types() -> dict[str, Any]:
    """NumPy's type for each of MLIR's that its files cannot hold."""
    narrow = (name for name in dir(jax.numpy) if name.startswith(("bfloat", "float8", "float4")))
    types = (np.dtype(getattr(jax.numpy, name)) for name in [*narrow, "int4", "uint4"])
    return {str(mlir.dtype_to_ir_type(dtype)): dtype for dtype in types}


def make_main(module: Any, entry: str) -> Any:
    """XLA compiles the function called `main`."""
    symbols = ir.SymbolTable(module.operation)
    function = symbols[entry]
    for old, new in [("main", "main.other"), (entry, "main")] if entry != "main" else []:
        if old in symbols:
            ir.SymbolTable.replace_all_symbol_uses(old, new, module.operation)
            ir.SymbolTable.set_symbol_name(symbols[old], new)
    function.attributes["sym_visibility"] = ir.StringAttr.get("public")
    return function


def bind_shapes(module: Any, main: Any, shapes: list[tuple[int, ...]]) -> Any:
    """The module for arguments of these shapes, if it has symbolic sizes."""
    body = main.regions[0].blocks[0]
    if all(argument.type.has_static_shape for argument in body.arguments):
        return module
    for argument, shape in zip(body.arguments, shapes):
        declared = argument.type
        argument.set_type(ir.RankedTensorType.get(shape, declared.element_type))
        with ir.InsertionPoint.at_block_begin(body):
            symbolic = stablehlo.ConvertOp(declared, argument)
        argument.replace_all_uses_except(symbolic.result, symbolic.operation)
    bound = ir.FunctionType.get([argument.type for argument in body.arguments], main.type.results)
    main.attributes["function_type"] = ir.TypeAttr.get(bound)
    return ir.Module.parse(_jax.mlir.refine_polymorphic_shapes(mlir.module_to_bytecode(module)))


class Xla(Runner):
    def __init__(self, job: Job) -> None:
        self.job, self.version = job, jax.__version__
        os.environ["PJRT_NPROC"] = str(job.threads)
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_enable_x64", True)  # or wide arguments would be narrowed
        client = backend.get_backend("cpu")
        with mlir.make_ir_context(), ir.Location.unknown():
            self.narrow = element_types()
            module = parse(job)
            self.prepare_ops(operations(module))
            main = make_main(module, job.entry)
            self.requests = self.arguments(main.type.inputs)
            module = bind_shapes(module, main, [value.shape for value in self.requests[0]])
            devices = xla_client.DeviceList(tuple(client.local_devices()[:1]))
            self.executable = client.compile_and_load(module, devices, xla_client.CompileOptions())
        # Which arguments a run takes for its results is known only after one.
        self.donated: set[int] | None = None
        self.last: Sequence[Any] = []
        self.profiles = XSpaces(job)

    def typed(self, value: Any, declared: Any) -> Any:
        return value.astype(self.narrow.get(str(declared.element_type), value.dtype), copy=False)

    def prepare_ops(self, ops: list[Any]) -> None:
        """Fills the constants that the file leaves out, and gives each op a name to find it by."""
        for each, value in self.job.values("constant")[0]:
            assert each.op is not None
            op = ops[each.op]
            op.attributes["value"] = mlir.ir_attribute(self.typed(value, op.result.type))
        # HLO has been translated, so its ops no longer have their numbers. They keep their names.
        for number, op in enumerate([] if self.job.format.startswith("HLO") else ops):
            op.location = ir.Location.name(f"#{number}#{op.name}")

    def arguments(self, declared: Sequence[Any]) -> list[list[Any]]:
        slots = {f"arg{index}": index for index in range(len(declared))}

        def slot(each: Input) -> int:
            return next(slots[name] for name in each.names if name in slots)

        def put(each: Input, value: Any) -> Any:
            # The copy is XLA's own memory, and aligned as its kernels want it.
            return jax.device_put(self.typed(value, declared[slot(each)]), may_alias=False)

        state = self.job.values("variable", put)[0]
        return [
            [value for _, value in sorted(request + state, key=lambda pair: slot(pair[0]))]
            for request in self.job.values("argument", put)
        ]

    def fresh(self, request: int) -> list[Any]:
        """The arguments, with copies of those that the run will overwrite."""
        self.last = []
        values = enumerate(self.requests[request])
        return jax.block_until_ready(
            [v.copy() if self.donated is None or i in self.donated else v for i, v in values]
        )

    def step(self, arguments: list[Any]) -> float:
        milliseconds, self.last = timed(
            lambda: [result.block_until_ready() for result in self.executable.execute(arguments)]
        )
        self.donated = {index for index, value in enumerate(arguments) if value.is_deleted()}
        return milliseconds

    def run(self, request: int) -> float:
        return self.step(self.fresh(request))

    def results(self) -> Sequence[Any]:
        return self.last

    def profile(self, request: int) -> float:
        if self.donated is None:
            self.run(request)
        options = jax.profiler.ProfileOptions()
        options.python_tracer_level, options.enable_hlo_proto = 0, False
        arguments = self.fresh(request)
        with jax.profiler.trace(self.profiles.folder, profiler_options=options):
            milliseconds = self.step(arguments)
        self.profiles.collect()
        return milliseconds

    def finish(self) -> None:
        compiled = self.executable.hlo_modules()[0].as_serialized_hlo_module_proto()
        (self.job.folder / "compiled.hlo.pb").write_bytes(compiled)


load = Xla
