"""Runs one model in one runtime, a command at a time, and sleeps between commands."""

from __future__ import annotations

import importlib
import json
import runpy
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from channel import Channel

if TYPE_CHECKING:
    from job import Runner

LONGEST_SPIN_S = 0.3


class Worker:
    """Each method is a command, and gives the answer."""

    runner: Runner
    converted: Path | None = None

    def convert(self, script: str, output: str) -> dict[str, Any]:
        """Runs a script as its user would, and makes the model that it writes the one to load."""
        from job import Job

        job = Job(Path(__file__).parent)
        self.converted, program = job.folder / output, job.folder / "convert.py"
        self.converted.parent.mkdir()
        program.write_text(script, encoding="utf-8")
        files = [program, job.plain_file(), self.converted, *job.write_requests()]
        sys.argv = [str(file) for file in files]
        try:
            runpy.run_path(str(program))
        except ModuleNotFoundError as error:
            package = str(error.name).partition(".")[0].replace("_", "-")
            return {"refused": f"its quantizer needs another package: pip install {package}"}
        return {"written": None}

    def load(self) -> dict[str, Any]:
        from job import Job

        job = Job(Path(__file__).parent)
        job.model = self.converted or job.model
        self.runner = importlib.import_module(f"run_{job.runtime}").load(job)
        self.request = 0
        self.has_results = False
        return {"loaded": self.runner.version}

    def run(self, request: int) -> dict[str, Any]:
        self.request, self.has_results = request, True
        return {"ran": self.runner.run(request)}

    def profile(self, request: int) -> dict[str, Any]:
        from job import NoProfiler

        try:
            milliseconds = self.runner.profile(request)
        except NoProfiler as reason:
            return {"no_profiler": str(reason)}
        self.request, self.has_results = request, False
        return {"ran": milliseconds}

    def results(self) -> dict[str, Any]:
        if not self.has_results:
            self.run(self.request)
        self.runner.job.write_results(self.runner.results())
        return {"written": None}

    def finish(self) -> dict[str, Any]:
        self.runner.finish()
        return {"written": None}


def others_are_running() -> bool:
    """Whether another thread of this process has or wants a core. Only Linux says."""
    with suppress(OSError):
        for task in Path("/proc/self/task").iterdir():
            state = (task / "stat").read_bytes().rpartition(b") ")[2][:1]
            if state == b"R" and int(task.name) != threading.get_native_id():
                return True
    return False


def settle() -> None:
    """Thread pools spin after a run, and would take a core from whatever is timed next."""
    deadline = time.monotonic() + LONGEST_SPIN_S
    while others_are_running() and time.monotonic() < deadline:
        time.sleep(0.0002)


def main() -> None:
    channel, worker = Channel(), Worker()
    for line in sys.stdin:
        command, *arguments = json.loads(line)
        try:
            answer = getattr(worker, command)(*arguments)
        except ModuleNotFoundError as error:
            answer = {"missing": str(error)}
        except Exception as error:
            answer = {"refused": str(error).strip() or repr(error)}
        settle()
        channel.send(**answer)


if __name__ == "__main__":
    main()
