"""Converts a float model with LiteRT's quantizer, ai-edge-quantizer.

Usage: python THIS_FILE MODEL.tflite OUTPUT.tflite [CALIBRATION.npz ...]

Each .npz file holds one value for every input of a signature, by name. Only int8 needs them.
"""

import re
import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from ai_edge_quantizer import qtyping, quantizer
from ai_edge_quantizer.utils import tfl_flatbuffer_utils

PRECISION = "int8"
# Leaving the other ops in float is slower, and more accurate.
ONLY_PRODUCTS = False
KEEP_IN_FLOAT: list[str] = []

source, target, *calibration = sys.argv[1:]
converter, op = quantizer.Quantizer(source), qtyping.TFLOperationName
products = [op.CONV_2D, op.DEPTHWISE_CONV_2D, op.FULLY_CONNECTED]
kinds = products if ONLY_PRODUCTS else [op.ALL_SUPPORTED]
if PRECISION == "int8-dynamic":
    for kind in kinds:
        converter.add_dynamic_config(".*", kind, num_bits=8)
elif PRECISION == "int8":
    for kind in kinds:
        converter.add_static_config(".*", kind, activation_num_bits=8, weight_num_bits=8)
else:
    blocks = qtyping.QuantGranularity.BLOCKWISE_32
    converter.add_dynamic_config(".*", op.FULLY_CONNECTED, num_bits=4, granularity=blocks)
    # One matrix whose rows are no whole number of blocks would fail the conversion.
    for graph in tfl_flatbuffer_utils.read_model(source).subgraphs:
        for node in (node for node in graph.operators if len(node.inputs) > 1):
            shape = graph.tensors[node.inputs[1]].shape
            if shape is not None and len(shape) == 2 and shape[1] % 32:
                KEEP_IN_FLOAT.append(graph.tensors[node.outputs[0]].name.decode())

# The model's inputs and results stay in float. An op goes by the name of its output tensor.
in_float = [(".*", op.INPUT), (".*", op.OUTPUT)]
in_float += [(f"^{re.escape(name)};", op.ALL_SUPPORTED) for name in KEEP_IN_FLOAT]
for pattern, kind in in_float:
    converter.update_quantization_recipe(pattern, kind, algorithm_key="no_quantize")

ranges = None
if converter.need_calibration:
    requests = [np.load(path) for path in calibration]
    fed = {
        key: [{name: arrays[name] for name in ports["inputs"]} for arrays in requests]
        for key, ports in Interpreter(source).get_signature_list().items()
        if set(ports["inputs"]) <= set(requests[0])
    }
    if not fed:
        raise ValueError("int8 is calibrated through a signature, and none takes these inputs")
    ranges = converter.calibrate(fed)
Path(target).write_bytes(converter.quantize(ranges).quantized_model)
