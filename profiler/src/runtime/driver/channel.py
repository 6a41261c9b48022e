"""The way back to opscope: a marked line of JSON for each answer."""

from __future__ import annotations

import json
import os
from contextlib import suppress


class Channel:
    """Takes standard output for itself. What others print there goes to standard error."""

    def __init__(self) -> None:
        self.descriptor = os.dup(1)
        os.dup2(2, 1)

    def send(self, **answer: object) -> None:
        # Python's own start-up may have printed already, and without ending its line.
        line = f"\nopscope:{json.dumps(answer)}\n".encode()
        with suppress(OSError), open(self.descriptor, "wb", closefd=False) as stream:
            stream.write(line)
