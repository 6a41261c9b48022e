"""Converts or assembles small TFLite models, and records what LiteRT computes for them.

A case is NAME.tflite, perhaps NAME.mlir, and NAME.txt, whose lines are `steps N`, `input TENSOR`
and `output TOLERANCE TENSOR`, with tensors spelled as inside MLIR's `dense<..>`.
"""

import json
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
import tensorflow as tf
from ai_edge_litert import interpreter as litert
from ai_edge_litert import pywrap_genai_ops
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers
from tensorflow.compiler.mlir.lite.python import wrap_converter

Arrays = Sequence[np.ndarray]
OpsSet = tf.lite.OpsSet
FLOAT_TOLERANCE = 1e-4


def convert(function: Callable[..., Any], inputs: Arrays, mode: str, state: Any = None) -> bytes:
    """`mode` is f32, f16, dynamic, int8, uint8, int16 or flex. `state` holds the variables."""
    specs = [tf.TensorSpec(x.shape, tf.as_dtype(x.dtype), f"x{n}") for n, x in enumerate(inputs)]
    root = tf.Module()
    root.state = state
    root.call = tf.function(function, input_signature=specs, autograph=False)
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(root, folder, root.call)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        target = converter.target_spec
        if mode == "flex":
            target.supported_ops = [OpsSet.TFLITE_BUILTINS, OpsSet.SELECT_TF_OPS]
            converter._experimental_lower_tensor_list_ops = False
        elif mode != "f32":
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
        if mode == "f16":
            target.supported_types = [tf.float16]
        if mode in ("int8", "uint8", "int16"):
            converter.representative_dataset = lambda: [{f"x{n}": x for n, x in enumerate(inputs)}]
            converter.inference_input_type = converter.inference_output_type = tf.as_dtype(mode)
        if mode == "int16":
            wide = OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
            target.supported_ops = [wide, OpsSet.TFLITE_BUILTINS]
        return converter.convert()


def stored_inputs(content: bytes, inputs: Arrays) -> Arrays:
    """The inputs of `convert`, in the model's order, and quantized as it takes them."""
    stored = []
    for slot in litert.Interpreter(model_content=content).get_input_details():
        value = inputs[int(slot["name"].split(":")[0].rsplit("x")[-1])]
        scale, zero = slot["quantization"]
        if scale:
            limits = np.iinfo(slot["dtype"])
            value = np.clip(np.round(value / scale) + zero, limits.min, limits.max)
            value = value.astype(slot["dtype"])
        stored.append(value)
    return stored


def run(content: bytes, inputs: Arrays, steps: int, kernels: str) -> Arrays:
    resolver = litert.OpResolverType[kernels]
    interpreter = litert.InterpreterWithCustomOps(
        [pywrap_genai_ops.GenAIOpsRegisterer],
        model_content=content,
        experimental_op_resolver_type=resolver,
    )
    interpreter.allocate_tensors()
    for _ in range(steps):
        for slot, value in zip(interpreter.get_input_details(), inputs):
            interpreter.set_tensor(slot["index"], value)
        interpreter.invoke()
    return [interpreter.get_tensor(slot["index"]) for slot in interpreter.get_output_details()]


def spelled(value: np.ndarray) -> str:
    kind, bits = value.dtype.kind, 8 * value.dtype.itemsize
    element = {"f": f"f{bits}", "i": f"i{bits}", "u": f"ui{bits}", "b": "i1"}.get(kind)

    def items(part: Any) -> str:
        if np.ndim(part):
            return f"[{','.join(map(items, part))}]"
        if kind == "f":
            return np.format_float_scientific(part, trim="0")
        return json.dumps(part.item() if element else bytes(part).decode())

    shape = "".join(f"{size}x" for size in value.shape)
    return (
        f"{items(value[()]) if value.size else ''} : tensor<{shape}{element or '!tf_type.string'}>"
    )


def write(
    path: Path,
    content: bytes,
    inputs: Arrays,
    steps: int = 1,
    as_text: bool = False,
    expected: Arrays | None = None,
) -> None:
    """The results are those of LiteRT's reference kernels. A quantized one may differ by as much
    as its optimized kernels do, plus one step."""
    graph = schema.ModelT.InitFromPackedBuf(content).subgraphs[0]
    schemes = [graph.tensors[index].quantization for index in graph.outputs]
    lines = [f"steps {steps}", *(f"input {spelled(value)}" for value in inputs)]
    for index, value in enumerate(expected or run(content, inputs, steps, "BUILTIN_REF")):
        tolerance = FLOAT_TOLERANCE if value.dtype.kind == "f" else 0
        if schemes[index] and schemes[index].scale is not None:
            optimized = run(content, inputs, steps, "AUTO")[index]
            tolerance = np.abs(optimized.astype(int) - value).max() + 1
        lines.append(f"output {tolerance} {spelled(value)}")
    path.with_suffix(".txt").write_text("\n".join(lines) + "\n")
    path.with_suffix(".tflite").write_bytes(content)
    if as_text:
        text = wrap_converter.wrapped_flat_buffer_file_to_mlir(content, False)
        path.with_suffix(".mlir").write_text(text)


class Assembler:
    """Builds a model operator by operator, for what today's converter does not emit."""

    def __init__(self) -> None:
        self.model = schema.ModelT()
        self.model.version, self.model.operatorCodes = 3, []
        self.model.buffers, self.model.subgraphs = [schema.BufferT()], []
        self.inputs: list[np.ndarray] = []
        self.kernels, self.has_text = "BUILTIN_REF", False
        self.expected: Arrays = []
        self.subgraph()

    def subgraph(self) -> None:
        """Starts the next subgraph. Each operator's results are results of its subgraph."""
        self.graph = graph = schema.SubGraphT()
        graph.tensors, graph.operators, graph.inputs, graph.outputs = [], [], [], []
        self.model.subgraphs.append(graph)

    def tensor(
        self, shape: Sequence[int], dtype: str = "float32", scale: Any = None, zero: int = 0
    ) -> int:
        tensor = schema.TensorT()
        tensor.shape, tensor.type = list(shape), getattr(schema.TensorType, dtype.upper())
        tensor.name = f"t{len(self.graph.tensors)}"
        if scale is not None:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale = np.atleast_1d(scale).tolist()
            tensor.quantization.zeroPoint = [zero] * np.size(scale)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, value: np.ndarray, *quantization: Any) -> int:
        if len(self.model.subgraphs) == 1:
            self.inputs.append(value)
        dtype = "string" if value.dtype.kind == "S" else value.dtype.name
        self.graph.inputs.append(self.tensor(value.shape, dtype, *quantization))
        return self.graph.inputs[-1]

    def constant(self, value: np.ndarray, *quantization: Any) -> int:
        index = self.tensor(value.shape, value.dtype.name, *quantization)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(value.tobytes(), np.uint8)
        return index

    def variable(self, shape: Sequence[int], *rest: Any) -> int:
        index = self.tensor(shape, *rest)
        self.graph.tensors[index].isVariable = True
        return index

    def operator(
        self, name: str, inputs: list[int], outputs: list[int], table: str = "", **options: Any
    ) -> None:
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, name)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs, operator.outputs = inputs, outputs
        if table:
            values = getattr(schema, f"{table}OptionsT")()
            assert options.keys() <= vars(values).keys(), options
            vars(values).update(options)
            union = "" if hasattr(schema.BuiltinOptions, f"{table}Options") else "2"
            number = getattr(getattr(schema, f"BuiltinOptions{union}"), f"{table}Options")
            setattr(operator, f"builtinOptions{union}Type", number)
            setattr(operator, f"builtinOptions{union}", values)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        self.graph.outputs += outputs

    def custom(self, code: str, inputs: list[int], outputs: list[int], **options: Any) -> None:
        self.operator("CUSTOM", inputs, outputs)
        self.model.operatorCodes[-1].customCode = code
        self.graph.operators[-1].customOptions = list(flexbuffers.Dumps(options))

    def write(self, path: Path) -> None:
        """The second step shows that state is kept."""
        content = self.content()
        expected = self.expected or run(content, self.inputs, 2, self.kernels)
        write(path, content, self.inputs, 2, self.has_text, expected)

    def content(self) -> bytes:
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())
