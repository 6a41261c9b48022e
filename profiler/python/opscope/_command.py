"""Runs the `opscope` command."""

import functools
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from ._errors import Error, UnsupportedError
from ._progress import Show

# The command takes up to two seconds to end an op after it is interrupted.
GRACE_SECONDS = 3
UNSUPPORTED = 3


@functools.cache
def program() -> Path:
    """The command that was installed with this package, whatever is on the path."""
    for file in metadata.files("opscope") or []:
        if file.name == "opscope" and Path(str(file.locate())).is_file():
            return Path(str(file.locate())).resolve()
    raise Error("the opscope command is missing; install the package again")


def flags(options: Mapping[str, Any]) -> list[str]:
    """Spells keywords as flags. Which flags there are is left to the command."""
    if options.get("runtime") and not options.get("python"):
        options = {**options, "python": sys.executable}
    words = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if isinstance(value, bool) or value is None:
            words += [flag] if value else []
        elif isinstance(value, Mapping):
            words += [f"{flag}={key}={','.join(_words(each))}" for key, each in value.items()]
        else:
            words += [f"{flag}={word}" for word in _words(value)]
    return words


def _words(value: Any) -> list[str]:
    is_one = isinstance(value, str | bytes | os.PathLike) or not isinstance(value, Iterable)
    return [
        os.fsdecode(each) if isinstance(each, bytes | os.PathLike) else str(each)
        for each in ([value] if is_one else value)
    ]


def run(words: Sequence[str | Path], show: Show = lambda doing, percent: None) -> str:
    """What the command prints. A result is returned even if its status says that it is bad news."""
    environment = os.environ | {"OPSCOPE_PROGRESS_LINES": "1", "NO_COLOR": "1"}
    said = ""
    # A file cannot fill up and block the command, as a second pipe can.
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8") as output,
        subprocess.Popen(
            [program(), *words],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        ) as child,
    ):
        try:
            for line in child.stderr or []:
                if step := re.fullmatch(r"progress: (\d+) (.*)\n", line):
                    show(step[2], int(step[1]))
                else:
                    said += line
            status = child.wait()
        finally:
            _stop(child)
        output.seek(0)
        printed = output.read()
    if status < 0:
        raise Error(f"opscope ended with signal {-status}\n{said}".strip(), status)
    if status and ("error: " in said or not printed):
        message = said.removeprefix("error: ").partition("\n\nUsage: ")[0].strip()
        raise (UnsupportedError if status == UNSUPPORTED else Error)(message, status)
    print(said, end="", file=sys.stderr)
    return printed


def _stop(child: subprocess.Popen[str]) -> None:
    """Lets it end its runtime and remove its files first. Does nothing if it has ended."""
    try:
        child.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            child.wait(GRACE_SECONDS)
    finally:
        child.kill()
        child.wait()
