"""LiteRT. Its `Interpreter` gives the latency; only the C API has a profiler."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import ai_edge_litert
from ai_edge_litert.interpreter import Interpreter
from job import Job, Runner, timed
from litert_profiler import Profiler


class LiteRt(Runner):
    def __init__(self, job: Job) -> None:
        self.job, self.version = job, ai_edge_litert.__version__
        self.file = job.plain_file()
        self.interpreter = Interpreter(model_path=str(self.file), num_threads=job.threads)
        # A signature's runner resizes and allocates in each call, so it serves only where it must:
        # for another subgraph than the first.
        is_first = job.entry == ""
        self.signature = None if is_first else self.interpreter.get_signature_runner(job.entry)
        self.requests = job.values("argument")
        if self.signature:
            details = self.signature.get_input_details()
            slots = [details[each.names[0]] for each, _ in self.requests[0]]
        else:
            slots = self.interpreter.get_input_details()
            for slot, (_, value) in zip(slots, self.requests[0]):
                self.interpreter.resize_tensor_input(slot["index"], value.shape)
            self.interpreter.allocate_tensors()
        self.tensors = [int(slot["index"]) for slot in slots]
        self.named_results: dict[str, Any] = {}
        self.profiler: Profiler | None = None
        self.runs: list[Any] = []

    def by_tensor(self, request: int) -> dict[int, Any]:
        return {tensor: value for tensor, (_, value) in zip(self.tensors, self.requests[request])}

    def run(self, request: int) -> float:
        if signature := self.signature:
            named = {each.names[0]: value for each, value in self.requests[request]}
            milliseconds, self.named_results = timed(lambda: signature(**named))
            return milliseconds
        self.interpreter.reset_all_variables()
        for tensor, value in self.by_tensor(request).items():
            self.interpreter.set_tensor(tensor, value)
        return timed(self.interpreter.invoke)[0]

    def results(self) -> Sequence[Any]:
        if self.signature:
            return [self.named_results[name] for name in self.job.outputs]
        slots = self.interpreter.get_output_details()
        return [self.interpreter.get_tensor(slot["index"]) for slot in slots]

    def profile(self, request: int) -> float:
        values = self.by_tensor(request)
        if self.profiler is None:
            self.profiler = Profiler(self.file, self.job.entry, self.job.threads, values)
        milliseconds, events = self.profiler.run(values)
        self.runs.append(events)
        return milliseconds

    def finish(self) -> None:
        (self.job.folder / "events.json").write_text(json.dumps(self.runs))


load = LiteRt
