"""Writes the built-in target files whose facts come from a tool, or those that are named.

cd datasets/export && python -m targets ../../executor/passes/targets [TARGET ...]

What stands above the line `MARK` in a file is kept, and the rules below it are replaced.
"""

import importlib
import os
import re
import sys
from pathlib import Path

from .rules import spelled

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"

MARK = "# The rules below are written by datasets/export/targets.\n"


def main() -> None:
    for name in sys.argv[2:] or ["xnnpack", "tflite", "xla"]:
        tool = importlib.import_module(f"targets.{name}")
        rules = spelled(tool.rules())
        path = Path(sys.argv[1]) / f"{name}.toml"
        head = path.read_text().split(MARK)[0]
        head = re.sub(r'(?m)^version = ".*"$', f'version = "{tool.VERSION}"', head)
        path.write_text(head + MARK + rules)


main()
