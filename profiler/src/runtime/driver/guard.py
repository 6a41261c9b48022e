"""Starts the worker and passes commands to it. When opscope goes, however it goes, this ends the
worker and removes the folder that the driver was unpacked into.

The worker cannot do that for itself: a runtime that hangs may hold the interpreter's lock.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from channel import Channel


def main() -> None:
    folder = Path(__file__).parent
    worker = subprocess.Popen([sys.executable, "-B", folder / "worker.py"], stdin=subprocess.PIPE)
    assert worker.stdin
    channel = Channel()
    channel.send(worker=worker.pid)
    threading.Thread(target=lambda: channel.send(ended=worker.wait()), daemon=True).start()
    for command in sys.stdin.buffer:
        with suppress(OSError):
            os.write(worker.stdin.fileno(), command)
    worker.kill()
    worker.wait()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main()
    os._exit(0)
