"""What opscope asks for, and what each runtime's module must provide."""

from __future__ import annotations

import gzip
import json
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

# NumPy drops the zeros at the end of a string, so strings travel with this byte after them.
END_OF_STRING = b"."


class NoProfiler(Exception):
    """The model runs, but its kernels cannot be timed."""


@dataclass
class Input:
    """`role` is `argument`, `variable`, or `constant` for one that the file leaves out."""

    names: list[str]
    role: str
    # The array that holds its value in each request.
    arrays: list[str]
    # For a constant, the number of its op in the file.
    op: int | None = None


class Job:
    """`job.json` and `inputs.npz` of a folder, which also takes all that is written."""

    def __init__(self, folder: Path) -> None:
        fields = json.loads((folder / "job.json").read_bytes())
        self.folder = folder
        self.runtime: str = fields["runtime"]
        self.model = Path(fields["model"])
        self.format: str = fields["format"]
        self.entry: str = fields["entry"]
        self.threads: int = fields["threads"]
        self.requests: int = fields["requests"]
        self.inputs = [Input(**each) for each in fields["inputs"]]
        # In the order of the results.
        self.outputs: list[str] = fields["outputs"]
        # The nodes that run once at the start, and the paths that they are fed.
        self.initializers: list[str] = fields["initializers"]
        self.assets: dict[str, str] = fields["assets"]
        self.changes_state: bool = fields["changes_state"]

    def is_gzipped(self) -> bool:
        with self.model.open("rb") as file:
            return file.read(2) == b"\x1f\x8b"

    def content(self) -> bytes:
        content = self.model.read_bytes()
        return gzip.decompress(content) if self.is_gzipped() else content

    def plain_file(self) -> Path:
        """The model's file, or a copy of it that is not gzipped."""
        if not self.is_gzipped():
            return self.model
        (self.folder / "model").write_bytes(self.content())
        return self.folder / "model"

    def values(
        self, role: str, convert: Callable[[Input, Any], Any] = lambda _, value: value
    ) -> list[list[tuple[Input, Any]]]:
        """For each request, the inputs of one role. Requests share the values that are equal."""
        chosen = [each for each in self.inputs if each.role == role]
        with np.load(self.folder / "inputs.npz") as arrays:
            owners = {name: each for each in chosen for name in each.arrays}
            values = {name: convert(each, received(arrays[name])) for name, each in owners.items()}
        return [
            [(each, values[each.arrays[request % len(each.arrays)]]) for each in chosen]
            for request in range(self.requests)
        ]

    def write_requests(self) -> list[Path]:
        """A file for each request, with its arguments under each of their names."""
        paths = [self.folder / f"request{number}.npz" for number in range(self.requests)]
        for path, request in zip(paths, self.values("argument")):
            np.savez(path, **{name: value for each, value in request for name in each.names})
        return paths

    def write_results(self, results: Sequence[Any]) -> None:
        arrays = {f"{index:09}": sent(np.asarray(each)) for index, each in enumerate(results)}
        np.savez(self.folder / "results.npz", **arrays)


def received(array: Any) -> Any:
    if array.dtype.kind != "S":
        return array
    return np.array([text[: -len(END_OF_STRING)] for text in array.flat], object).reshape(
        array.shape
    )


def sent(array: Any) -> Any:
    """An array of a type that NumPy's files have."""
    if array.dtype.kind in "OSU":
        texts = (text.encode() if isinstance(text, str) else text for text in array.flat)
        return np.array([text + END_OF_STRING for text in texts], "S").reshape(array.shape)
    if array.dtype.fields:  # TensorFlow's quantized integers
        return array.view(array.dtype[0])
    if array.dtype.type.__module__ != "numpy":
        return array.astype(np.int8 if "int" in array.dtype.name else np.float32)
    return array


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    """The milliseconds that a call takes, and what it gives."""
    start = time.perf_counter_ns()
    outcome = work(*arguments)
    return (time.perf_counter_ns() - start) / 1e6, outcome


class Runner(ABC):
    """A model that a runtime has loaded. Every run starts from the model's initial state."""

    job: Job
    version: str

    @abstractmethod
    def run(self, request: int) -> float:
        """Runs with the profiler off, and gives the milliseconds."""

    @abstractmethod
    def results(self) -> Sequence[Any]:
        """The results of the last `run`."""

    @abstractmethod
    def profile(self, request: int) -> float:
        """Runs with the profiler on, which the first call sets up."""

    @abstractmethod
    def finish(self) -> None:
        """Leaves what the profiler recorded in the job's folder."""


class XSpaces:
    """Joins the profiles of single runs, as TensorFlow and JAX write them, in one file."""

    def __init__(self, job: Job) -> None:
        self.folder = job.folder / "latest"
        self.joined = job.folder / "profile.xplane.pb"

    def collect(self) -> None:
        # Protocol buffers merge when they are joined, and each run stays a plane of its own.
        with self.joined.open("ab") as joined:
            for path in self.folder.rglob("*.xplane.pb"):
                joined.write(path.read_bytes())
                path.unlink()
