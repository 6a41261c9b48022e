"""Each class of ops' share of the time of a run with `--runtime`, as rows of a Markdown table.

Usage: op_shares.py RUN_DIR CASE PEER
"""

from __future__ import annotations

import re
import sys
from pathlib import Path

import polars as pl

TIMES = ["time_ms", "fused_ms", "runtime_ms"]
CLASSES = {
    "Convolution": "conv(?!ert)",
    "Matrix product": "matmul|gemm|einsum|attention|fully_connected|dot",
    "Norm, softmax, reduction": "norm|softmax|mean|sum|globalaverage|reduce(?!_window)",
    "Pooling": "pool|reduce_window",
    "Data movement": "pad|transpose|layout|gather|concat|reshape|slice|identity|queeze|const",
    "Elementwise": "",
}


def class_of(op: str) -> str:
    return next(name for name, pattern in CLASSES.items() if re.search(pattern, op.lower()))


def main() -> None:
    run, case, peer = sys.argv[1:]
    ops = pl.read_parquet(Path(run) / "ops.parquet")
    for name in CLASSES:
        members = ops.filter([class_of(op) == name for op in ops["op"]])
        shares = [100 * float(members[time].sum()) / float(ops[time].sum()) for time in TIMES]
        if max(shares) >= 0.5:
            cells = " | ".join(f"{share:.0f}" for share in shares)
            print(f"| {case} | {peer} | {name} | {cells} |")


if __name__ == "__main__":
    main()
