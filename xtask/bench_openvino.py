"""Times an ONNX case in OpenVINO, which `opscope --runtime` does not drive.

Usage: bench_openvino.py CASE_FOLDER RESULTS.npz --threads=N --json

It fails unless OpenVINO gives opscope's results, which the .npz file holds.
"""

import argparse
import json
import os
import statistics
import sys
import time
import timeit
from pathlib import Path

import numpy as np

SECONDS = 3
# Loose enough for a model that rounds its activations to 8 bits.
MOST_DIFFERENCE = 0.1


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("case", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    os.environ["CI"] = "true"  # turns its telemetry off
    import openvino

    core, inputs = openvino.Core(), dict(np.load(arguments.case / "inputs.npz"))
    model = core.read_model(arguments.case / "model.onnx")
    model.reshape({name: list(value.shape) for name, value in inputs.items()})
    # Left alone, it computes in bf16 wherever the processor can, and quantizes activations.
    options = {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0}
    options |= {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": arguments.threads}
    request = core.compile_model(model, "CPU", options).create_infer_request()

    def run() -> tuple[np.ndarray, ...]:
        return request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()

    for theirs, ours in zip(run(), np.load(arguments.results).values(), strict=True):
        if not np.linalg.norm(theirs - ours) <= MOST_DIFFERENCE * np.linalg.norm(ours):
            sys.exit("OpenVINO and opscope disagree")
    times, end = [], time.monotonic() + SECONDS
    while time.monotonic() < end:
        times.append(timeit.timeit(run, number=1))
    print(json.dumps({"median_ms": 1e3 * statistics.median(times)}))


if __name__ == "__main__":
    main()
