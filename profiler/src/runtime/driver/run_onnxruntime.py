"""ONNX Runtime. Its profiler cannot be paused, so it has an `InferenceSession` of its own."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from job import Input, Job, Runner, timed


def as_text(_: Input, value: Any) -> Any:
    if value.dtype != object:
        return value
    return np.array([text.decode() for text in value.flat], object).reshape(value.shape)


class OnnxRuntime(Runner):
    def __init__(self, job: Job) -> None:
        self.job, self.version = job, ort.__version__
        self.file = job.plain_file()
        self.absent = {
            each.names[-1]: ort.OrtValue.ortvalue_from_numpy(value)
            for each, value in job.values("constant")[0]
        }
        self.plain = self.session(ort.SessionOptions())
        self.profiled: Any = None
        self.last: Sequence[Any] = []
        slots = [*self.plain.get_inputs(), *self.plain.get_overridable_initializers()]
        names = {slot.name for slot in slots}
        self.feeds = [
            {name: value for each, value in request for name in each.names[:1] if name in names}
            for request in job.values("argument", as_text)
        ]

    def session(self, options: Any) -> Any:
        options.intra_op_num_threads = self.job.threads
        # Its threads spin during a run, as by default, but not on into the next turn.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if self.absent:
            options.add_external_initializers(list(self.absent), list(self.absent.values()))
        return ort.InferenceSession(str(self.file), options, providers=["CPUExecutionProvider"])

    def run(self, request: int) -> float:
        self.last = []
        milliseconds, self.last = timed(self.plain.run, None, self.feeds[request])
        return milliseconds

    def results(self) -> Sequence[Any]:
        return [result for result in self.last if isinstance(result, np.ndarray)]

    def profile(self, request: int) -> float:
        if self.profiled is None:
            options = ort.SessionOptions()
            options.enable_profiling = True
            options.profile_file_prefix = str(self.job.folder / "profile")
            options.optimized_model_filepath = str(self.job.folder / "optimized.onnx")
            # With its weights inside, the file could not pass 2 GiB.
            options.add_session_config_entry(
                "session.optimized_model_external_initializers_file_name", "optimized.data"
            )
            self.profiled = self.session(options)
            self.profiled.run(None, self.feeds[request])
        return timed(self.profiled.run, None, self.feeds[request])[0]

    def finish(self) -> None:
        Path(self.profiled.end_profiling()).rename(self.job.folder / "profile.json")


load = OnnxRuntime
