"""`python -m opscope` is the `opscope` command."""

import os
import sys

from ._command import program

if __name__ == "__main__":
    # After `pip install --user` the command is not beside this Python, and looks on the path.
    os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    os.execv(program(), ["opscope", *sys.argv[1:]])
