"""Writes the cases of the lowering's ONNX tests, one file a family.

cd datasets/export && python -m onnx_ops ../../executor/lower/tests/lower/onnx [FAMILY ...]
"""

import importlib
import sys
from pathlib import Path

from .cases import Cases

folder = Path(sys.argv[1])
folder.mkdir(exist_ok=True)
modules = sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py"))
for family in sys.argv[2:] or [name for name in modules if name != "cases"]:
    cases = Cases()
    importlib.import_module(f".{family}", __package__).add(cases)
    cases.write(folder / f"{family}.bin.gz")
