"""Writes one gzipped GraphDef for each family of cases, or for those that are named.

cd datasets/export && python -m tf_ops ../../executor/lower/tests/lower/tensorflow [FAMILY ...]
"""

import gzip
import importlib
import os
import sys
from pathlib import Path

# Its kernels round some quantized results differently from TensorFlow's own.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"

FAMILIES = "arithmetic arrays networks images quantization state flow extremes empty rare".split()
FAMILIES += ["media", "jpeg"]


def main() -> None:
    from .cases import record

    for family in sys.argv[2:] or FAMILIES:
        graph = record(importlib.import_module(f"tf_ops.{family}").cases())
        packed = gzip.compress(graph.SerializeToString(deterministic=True), mtime=0)
        (Path(sys.argv[1]) / f"{family}.pb.gz").write_bytes(packed)


main()
