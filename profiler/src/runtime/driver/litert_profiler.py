"""The profiler of the C API in LiteRT's wheel, through ctypes."""

from __future__ import annotations

import ctypes
import os
from ctypes import byref, c_char_p, c_int, c_int32, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import ai_edge_litert
from job import NoProfiler, timed

# The versions whose functions and structures are as they are declared here.
KNOWN_ABIS = ("1.7",)

CPU = 1
LOCK_TO_WRITE = 1
OWN_KERNEL, DELEGATE_KERNEL = 2, 8
KEEP_PAYLOAD = ctypes.CFUNCTYPE(None, c_void_p)(lambda _: None)


class Event(ctypes.Structure):
    _fields_ = (
        ("tag", c_char_p),
        ("type", c_int),
        ("start_us", c_uint64),
        ("elapsed_us", c_uint64),
        ("memory", c_size_t * 6),
        ("node", c_uint64),
        ("subgraph", c_uint64),
        ("source", c_int),
    )


class Layout(ctypes.Structure):
    _fields_ = (("rank", c_uint32), ("sizes", c_int32 * 8), ("strides", c_uint32 * 8))


class TensorType(ctypes.Structure):
    _fields_ = (("element", c_int), ("layout", Layout))


class Library:
    def __init__(self) -> None:
        unknown = f"the profiler of LiteRT {ai_edge_litert.__version__} is not one that is known"
        try:
            folder = Path(ai_edge_litert.__file__).parent
            self.functions = ctypes.CDLL(str(next(folder.glob("libLiteRt.*"))))
            abi = self.get("GetRuntimeAbiVersion", kind=c_char_p).value.decode()
        except (StopIteration, OSError, AttributeError) as error:
            raise NoProfiler(unknown) from error
        if abi.rpartition(".")[0] not in KNOWN_ABIS:
            raise NoProfiler(f"{unknown} (its ABI is {abi})")

    def call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self.functions, f"LiteRt{name}")(*arguments):
            raise NoProfiler(f"LiteRt{name} failed with status {status}")

    def get(self, name: str, *arguments: Any, kind: Any = c_void_p) -> Any:
        """Calls a function whose last argument takes its result."""
        result = kind()
        self.call(name, *arguments, byref(result))
        return result


class Profiler:
    """A compiled model with its profiler on. Values are given by the index of their tensor."""

    def __init__(self, file: Path, entry: str, threads: int, values: dict[int, Any]) -> None:
        if any(value.dtype == object for value in values.values()):
            raise NoProfiler("LiteRT's profiler cannot be given strings")
        self.c = c = Library()
        self.environment = c.get("CreateEnvironment", 0, None)
        model = c.get("CreateModelFromFile", self.environment, os.fsencode(file))
        self.payloads = {
            b"runtime_options_string": b"enable_profiling = true\n",
            b"cpu_options": f"num_threads = {threads}\n".encode(),
        }
        options = c.get("CreateOptions")
        c.call("SetOptionsHardwareAccelerators", options, CPU)
        for name, payload in self.payloads.items():
            opaque = c.get("CreateOpaqueOptions", name, payload, KEEP_PAYLOAD)
            c.call("AddOpaqueOptions", options, opaque)
        self.compiled = c.get("CreateCompiledModel", self.environment, model, options)
        self.index, self.signature = self.find_signature(model, entry)
        self.inputs = self.input_buffers(values)
        self.outputs = self.output_buffers()
        self.profiler = c.get("CompiledModelGetProfiler", self.compiled)
        self.run(values)

    def find_signature(self, model: Any, entry: str) -> tuple[Any, Any]:
        """The signature with this key; for an empty one, that of the first subgraph."""
        c = self.c
        first = c.get("GetModelSubgraph", model, c_size_t(0)).value
        for index in map(c_size_t, range(self.count("GetNumModelSignatures", model))):
            signature = c.get("GetModelSignature", model, index)
            key = c.get("GetSignatureKey", signature, kind=c_char_p).value.decode()
            if key == entry or (
                not entry and c.get("GetSignatureSubgraph", signature).value == first
            ):
                return index, signature
        raise NoProfiler("LiteRT's profiler runs only subgraphs that have a signature")

    def count(self, function: str, of: Any) -> int:
        return self.c.get(function, of, kind=c_size_t).value

    def tensors(self, side: str) -> list[Any]:
        slots = map(c_size_t, range(self.count(f"GetNumSignature{side}s", self.signature)))
        return [self.c.get(f"GetSignature{side}TensorByIndex", self.signature, at) for at in slots]

    def buffer(self, side: str, slot: int, tensor: Any, layout: Layout) -> Any:
        c = self.c
        kind = c.get("GetRankedTensorType", tensor, kind=TensorType)
        kind.layout = layout
        function = f"GetCompiledModel{side}BufferRequirements"
        needs = c.get(function, self.compiled, self.index, c_size_t(slot))
        function = "CreateManagedTensorBufferFromRequirements"
        return c.get(function, self.environment, byref(kind), needs)

    def input_buffers(self, values: dict[int, Any]) -> dict[int, Any]:
        c, buffers = self.c, {}
        for slot, tensor in enumerate(self.tensors("Input")):
            index = c.get("GetTensorIndex", tensor, kind=c_uint32).value
            shape = values[index].shape
            layout = Layout(len(shape), (c_int32 * 8)(*shape))
            place = (self.compiled, self.index, c_size_t(slot))
            declared = c.get("GetCompiledModelInputTensorLayout", *place, kind=Layout)
            if tuple(declared.sizes[: len(shape)]) != shape:
                function = "CompiledModelResizeInputTensorNonStrict"
                c.call(function, *place, layout.sizes, c_size_t(len(shape)))
            buffers[index] = self.buffer("Input", slot, tensor, layout)
        return buffers

    def output_buffers(self) -> list[Any]:
        tensors = self.tensors("Output")
        layouts = (Layout * len(tensors))()
        function = "GetCompiledModelOutputTensorLayouts"
        self.c.call(function, self.compiled, self.index, c_size_t(len(tensors)), layouts, True)
        return [self.buffer("Output", at, tensor, layouts[at]) for at, tensor in enumerate(tensors)]

    def run(self, values: dict[int, Any]) -> tuple[float, list[Any]]:
        """The milliseconds of a run, and its kernels in the order in which they began."""
        c = self.c
        for index, buffer in self.inputs.items():
            content, address = values[index].tobytes(), c_void_p()
            if len(content) > self.count("GetTensorBufferSize", buffer):
                raise NoProfiler("LiteRT's profiler has too little room for an input")
            c.call("LockTensorBuffer", buffer, byref(address), LOCK_TO_WRITE)
            ctypes.memmove(address, content, len(content))
            c.call("UnlockTensorBuffer", buffer)
        lists: list[Any] = []
        for buffers in (list(self.inputs.values()), self.outputs):
            lists += [c_size_t(len(buffers)), (c_void_p * len(buffers))(*buffers)]
        c.call("StartProfiler", self.profiler)
        milliseconds, _ = timed(c.call, "RunCompiledModel", self.compiled, self.index, *lists)
        count = c.get("GetNumProfilerEvents", self.profiler, kind=c_int).value
        events = (Event * count)()
        c.call("GetProfilerEvents", self.profiler, count, events)
        return milliseconds, [
            (e.tag.decode(), e.type == DELEGATE_KERNEL, e.subgraph, e.node, e.elapsed_us)
            for e in events
            if e.type in (OWN_KERNEL, DELEGATE_KERNEL)
        ]
