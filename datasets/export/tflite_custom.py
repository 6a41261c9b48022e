"""TFLite models of custom ops, with the results of LiteRT, MediaPipe or TensorFlow.

pip install --no-deps --target PACKAGES mediapipe==0.10.14 'numpy<2' 'protobuf<5'
python datasets/export/tflite_custom.py executor/lower/tests/data/tflite PACKAGES
"""

import struct
import subprocess
import sys
import tempfile
from array import array
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from flatbuffers import flexbuffers

import tflite_writer as w
from tflite_assembled import Random, floats

SAME, VALID = 1, 2

# MediaPipe needs older packages than TensorFlow, so it runs in another process. Only its bindings
# are imported, since the rest needs OpenCV.
MEDIAPIPE = """
import sys
sys.path[:0] = [sys.argv[1], sys.argv[1] + "/mediapipe/python"]
import numpy as np, _framework_bindings as mp
graph = mp.calculator_graph.CalculatorGraph(graph_config='''
  input_stream: "x" output_stream: "y"
  node { calculator: "TfLiteCustomOpResolverCalculator" output_side_packet: "OP_RESOLVER:ops" }
  node { calculator: "TensorConverterCalculator" input_stream: "MATRIX:x" output_stream: "TENSORS:a"
    options { [mediapipe.TensorConverterCalculatorOptions.ext] { row_major_matrix: true } } }
  node { calculator: "InferenceCalculator" input_stream: "TENSORS:a" output_stream: "TENSORS:b"
    input_side_packet: "OP_RESOLVER:ops"
    options { [mediapipe.InferenceCalculatorOptions.ext] {
      model_path: "%s/model.tflite" delegate { tflite {} } } } }
  node { calculator: "TensorsToFloatsCalculator" input_stream: "TENSORS:b" output_stream: "FLOATS:y" }
''' % sys.argv[2])
keep = lambda _, y: np.save(sys.argv[2] + "/y.npy", np.float32(mp._packet_getter.get_float_list(y)))
graph.observe_output_stream("y", keep)
graph.start_run()
x = np.load(sys.argv[2] + "/x.npy").reshape(1, -1)
graph.add_packet_to_input_stream("x", mp._packet_creator.create_matrix(x).at(0))
graph.close()
"""


def custom(
    a: w.Assembler, code: str, inputs: list[int], outputs: list[int], options: Any, version: int = 1
) -> None:
    """`options` is a dictionary, or the fields of a C struct."""
    a.operator("CUSTOM", inputs, outputs)
    a.model.operatorCodes[-1].customCode, a.model.operatorCodes[-1].version = code, version
    is_map = isinstance(options, dict)
    packed = flexbuffers.Dumps(options) if is_map else struct.pack(f"<{len(options)}i", *options)
    a.graph.operators[-1].customOptions = list(packed)


def detection(a: w.Assembler, rng: Random) -> None:
    """Fast and regular, on floats, and on bytes whose scores tie."""
    anchors = np.hstack([floats(rng, 14, 2) / 4 + 0.5, floats(rng, 14, 2) / 8 + 0.4])
    reals = [a.input(floats(rng, 1, 14, 6)), a.input(floats(rng, 1, 14, 4)), a.constant(anchors)]
    stored = [
        a.input(rng.integers(0, 256, (1, 14, 4), np.uint8), 0.01, 120),
        a.input(rng.integers(0, 12, (1, 14, 3), np.uint8), 0.125, 4),
        a.constant((anchors * 255).astype(np.uint8), 1 / 255, 0),
    ]
    common = {"num_classes": 3, "y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
    common |= {"nms_score_threshold": 0.25, "nms_iou_threshold": 0.4}
    for operands in (reals, stored):
        for most, classes, regular in [(3, 1, False), (2, 2, False), (5, 1, True), (20, 1, True)]:
            options = {"max_detections": most, "max_classes_per_detection": classes}
            options |= {"use_regular_nms": regular, "detections_per_class": 4}
            results = [a.tensor([]) for _ in range(4)]
            custom(a, "TFLite_Detection_PostProcess", operands, results, common | options)


def speech(a: w.Assembler, rng: Random) -> None:
    signal, power = a.input(floats(rng, 70, 2)), a.tensor([2, 3, 17])
    frames = {"window_size": 30, "stride": 20}
    custom(a, "AudioSpectrogram", [signal], [a.tensor([])], frames | {"magnitude_squared": False})
    custom(a, "AudioSpectrogram", [signal], [power], frames | {"magnitude_squared": True})
    options = {"lower_frequency_limit": 499.9, "upper_frequency_limit": 3500}
    options |= {"filterbank_channel_count": 5, "dct_coefficient_count": 4}
    custom(a, "Mfcc", [power, a.input(np.array([8000], np.int32))], [a.tensor([])], options)


def unpooling(a: w.Assembler, rng: Random) -> w.Arrays:
    """LiteRT's package leaves these kernels out. They are defined as TensorFlow's."""
    x = floats(rng, 2, 4, 6, 2)
    options: dict[str, Any] = {"ksize": [1, 2, 3, 1], "strides": [1, 2, 3, 1], "padding": "SAME"}
    options["include_batch_in_index"] = False
    pooled = [a.tensor([2, 2, 2, 2]), a.tensor([2, 2, 2, 2], "int32")]
    custom(a, "MaxPoolWithArgmax", [a.input(x)], pooled, options)
    custom(a, "MaxUnpooling2D", pooled, [a.tensor(x.shape)], [SAME, 3, 2, 3, 2, 0, 0, 0, 0, 0])
    maxima, places = tf.raw_ops.MaxPoolWithArgmax(input=x, **options)
    spread = tf.raw_ops.MaxPoolGradWithArgmax(input=x, grad=maxima, argmax=places, **options)
    return [maxima.numpy(), places.numpy().astype(np.int32), spread.numpy()]


def mediapipe(a: w.Assembler, rng: Random) -> w.Arrays:
    """MediaPipe's calculators pass one tensor each way, so the results are joined into one."""

    def reshaped(tensor: int, *shape: int) -> int:
        result = a.tensor(shape)
        a.operator("RESHAPE", [tensor, a.constant(np.array(shape, np.int32))], [result])
        return result

    def add(code: str, inputs: list[int], options: Any, *shapes: list[int]) -> list[int]:
        results = [a.tensor(shape) for shape in shapes]
        custom(a, code, inputs, results, options, 2 if isinstance(options, dict) else 1)
        made.extend(results)
        return results

    made: list[int] = []
    x = reshaped(a.input(floats(rng, 1, 1, 84, 1) * 4 + 3), 1, 6, 7, 2)
    for padding, taps, size in [(SAME, 2, [12, 13]), (SAME, 4, [12, 13]), (VALID, 3, [13, 15])]:
        weights = [a.constant(floats(rng, 2, taps, taps, 2)), a.constant(floats(rng, 2))]
        add("Convolution2DTransposeBias", [x, *weights], [padding, 2, 2], [1, *size, 2])
    window = [SAME, 2, 3, 2, 3, 3, 0, 0, 0, 0]
    pooled = add("MaxPoolingWithArgmax2D", [x], window, [1, 2, 4, 2], [1, 2, 4, 2])
    add("MaxUnpooling2D", pooled, window, [1, 6, 8, 2])
    add("MaxPoolingWithArgmax2D", [x], [VALID, 1, 2, 3, 2, 0, 0, 0, 0, 0], *[[1, 3, 5, 2]] * 2)
    crop = {"output_height": 4, "output_width": 5}
    region: dict[str, Any] = {"left_rotation_idx": 1, "right_rotation_idx": 8}
    region["subset_idxs"] = array("i", [0, 3, 4, 9, 20])
    region |= {"scale_x": 0.75, "scale_y": 1.25, "target_rotation_radians": 0.5}
    landmarks = reshaped(x, 1, 28, 3)
    matrix = add("Landmarks2TransformMatrix", [landmarks], region | crop, [1, 4, 4])
    add("TransformTensorBilinear", [x, *matrix], crop, [1, 4, 5, 2])
    add("TransformLandmarks", [landmarks, *matrix], {}, [1, 28, 3])
    add("TransformLandmarks", [reshaped(x, 1, 42, 2), *matrix], {}, [1, 42, 2])
    counts = [int(np.prod(a.graph.tensors[tensor].shape)) for tensor in made]
    flat = [reshaped(tensor, count) for tensor, count in zip(made, counts, strict=True)]
    joined = [a.tensor([sum(counts)])]
    a.operator("CONCATENATION", flat, joined, "Concatenation")
    a.graph.outputs = joined

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.tflite").write_bytes(a.content())
        np.save(f"{folder}/x.npy", a.inputs[0])
        subprocess.run([sys.executable, "-c", MEDIAPIPE, sys.argv[2], folder], check=True)
        return [np.load(f"{folder}/y.npy")]


def main(folder: Path) -> None:
    for assemble in (detection, speech, unpooling, mediapipe):
        a = w.Assembler()
        expected = assemble(a, np.random.default_rng(0))
        w.write(folder / f"custom_{assemble.__name__}", a.content(), a.inputs, expected=expected)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
