"""Converts a float model with ONNX Runtime's quantizer.

Usage: python THIS_FILE MODEL.onnx OUTPUT.onnx [CALIBRATION.npz ...]

Each .npz file holds one value for every input, by name. Only int8 needs them.
"""

import sys

import numpy as np
import onnx
from onnxruntime import quantization

PRECISION = "int8"
# Leaving the other ops in float is slower, and more accurate.
ONLY_PRODUCTS = False
KEEP_IN_FLOAT: list[str] = []

source, target, *calibration = sys.argv[1:]
model = onnx.load(source)
# The quantizer transposes some weights, and would then trip over their recorded shapes.
del model.graph.value_info[:]
for node in model.graph.node:
    node.name = node.name or node.output[0]
# It also turns a Gemm into a MatMul, under a longer name.
excluded = KEEP_IN_FLOAT + [f"{name}_MatMul" for name in KEEP_IN_FLOAT]
kinds = ["Conv", "Gemm", "MatMul"] if ONLY_PRODUCTS else None
# Without VNNI, products with signed weights are the faster ones, but can saturate.
weight_type = quantization.QuantType.QUInt8 if ONLY_PRODUCTS else quantization.QuantType.QInt8
# One file holds at most 2 GB.
is_large = sum(len(tensor.raw_data) for tensor in model.graph.initializer) > 2e9

if PRECISION == "int8-dynamic":
    quantization.quantize_dynamic(
        model,
        target,
        op_types_to_quantize=kinds,
        weight_type=weight_type,
        per_channel=ONLY_PRODUCTS,
        nodes_to_exclude=excluded,
        use_external_data_format=is_large,
    )
elif PRECISION == "int8":
    inputs = [slot.name for slot in model.graph.input]
    opset = max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
    float_results = {"MatMulConstBOnly": True, "OpTypesToExcludeOutputQuantization": ["MatMul"]}
    requests = (np.load(path) for path in calibration)

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> dict[str, object] | None:
            arrays = next(requests, None)
            return arrays and {name: arrays[name] for name in inputs if name in arrays}

    quantization.quantize_static(
        model,
        target,
        Reader(),
        op_types_to_quantize=kinds,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=weight_type,
        per_channel=opset >= 13,
        nodes_to_exclude=excluded,
        use_external_data_format=is_large,
        extra_options=float_results if ONLY_PRODUCTS else None,
    )
else:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    # At accuracy level 4 the activations are rounded to 8 bits, for integer dot products.
    quantizer = MatMulNBitsQuantizer(
        model, block_size=32, is_symmetric=True, accuracy_level=4, nodes_to_exclude=excluded
    )
    quantizer.process()
    quantizer.model.save_model_to_file(target, is_large)
