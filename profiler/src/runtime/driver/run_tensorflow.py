"""TensorFlow, through a `Session`, as TensorFlow Serving runs a model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from google.protobuf import text_format
from job import Input, Job, Runner, XSpaces, timed
from tensorflow.core.protobuf import meta_graph_pb2, saved_model_pb2

v1 = tf.compat.v1

MESSAGES = {
    "GraphDef": v1.GraphDef,
    "MetaGraphDef": meta_graph_pb2.MetaGraphDef,
    "SavedModel": saved_model_pb2.SavedModel,
}
VARIABLES = ("VarHandleOp", "VariableV2", "Variable")
TABLE_INITIALIZERS = ("InitializeTable", "LookupTableImport")


def read(job: Job) -> Any:
    kind, _, text = job.format.partition(" ")
    if text:
        return text_format.Parse(job.content(), MESSAGES[kind]())
    return MESSAGES[kind].FromString(job.content())


def rank_for_serving(meta: Any) -> float:
    tags = meta.meta_info_def.tags
    return len(tags) if "serve" in tags else float("inf")


class TensorFlow(Runner):
    def __init__(self, job: Job) -> None:
        self.job, self.version = job, tf.__version__
        self.graph = tf.Graph()
        config = v1.ConfigProto(
            intra_op_parallelism_threads=job.threads,
            inter_op_parallelism_threads=1,
            device_count={"GPU": 0},
            allow_soft_placement=True,
        )
        self.session = v1.Session(graph=self.graph, config=config)
        with self.graph.as_default():
            is_initialized = self.load()
            self.assignments, self.state = self.variables()
        self.restart()
        if not is_initialized:
            ops = self.graph.get_operations()
            tables = [op for op in ops if op.type.startswith(TABLE_INITIALIZERS)]
            self.session.run(job.initializers or tables, job.assets)
        self.fetches = [self.endpoint(name) for name in job.outputs]
        self.feeds = [
            {**job.assets, **{self.fed(each): value for each, value in request}}
            for request in job.values("argument")
        ]
        self.last: Sequence[Any] = []
        self.profiles = XSpaces(job)

    def load(self) -> bool:
        """Fills the graph. True if TensorFlow has restored and initialized it too."""
        message, folder = read(self.job), self.job.model.parent
        if isinstance(message, saved_model_pb2.SavedModel):
            message = min(message.meta_graphs, key=rank_for_serving)
            is_whole = (folder / "variables/variables.index").exists()
            if is_whole and self.job.model.name in ("saved_model.pb", "saved_model.pbtxt"):
                tags = list(message.meta_info_def.tags)
                v1.saved_model.loader.load(self.session, tags, str(folder), clear_devices=True)
                return True
        graph = getattr(message, "graph_def", message)
        for node in graph.node:
            node.device = ""
        tf.import_graph_def(graph, name="")
        return False

    def variables(self) -> tuple[list[Any], dict[Any, Any]]:
        """Ops that give the variables their initial values, and what those are fed."""
        given = self.job.values("variable")[0]
        values = {name: value for each, value in given for name in each.names}
        assignments, state = [], {}
        for op in [op for op in self.graph.get_operations() if op.type in VARIABLES]:
            value = values.get(op.name, values.get(op.get_attr("shared_name").decode()))
            if value is None:
                continue
            fed = v1.placeholder(op.get_attr("dtype"))
            state[fed] = value
            if op.type == "VarHandleOp":
                assignments.append(tf.raw_ops.AssignVariableOp(resource=op.outputs[0], value=fed))
            else:
                assignments.append(v1.assign(op.outputs[0], fed, validate_shape=False).op)
        return assignments, state

    def restart(self) -> None:
        self.session.run(self.assignments, self.state)

    def endpoint(self, name: str) -> Any:
        """The first result of a node that is named without a number, or the node if it has none."""
        found = self.graph.as_graph_element(name)
        return found.outputs[0] if getattr(found, "outputs", None) else found

    def fed(self, given: Input) -> Any:
        # A signature's own name for an input comes first, and its endpoint last.
        return self.endpoint(given.names[-1])

    def step(self, request: int) -> float:
        self.last = []
        milliseconds, self.last = timed(self.session.run, self.fetches, self.feeds[request])
        return milliseconds

    def run(self, request: int) -> float:
        if self.job.changes_state:
            self.restart()
        return self.step(request)

    def results(self) -> Sequence[Any]:
        pairs = zip(self.fetches, self.last)
        return [value for fetch, value in pairs if value is not None and fetch.dtype != tf.resource]

    def profile(self, request: int) -> float:
        if not self.last:
            self.step(request)
        if self.job.changes_state:
            self.restart()
        # `RunOptions` would not see into the bodies of loops. Level 3 includes the short ops.
        options = tf.profiler.experimental.ProfilerOptions(
            host_tracer_level=3, python_tracer_level=0, device_tracer_level=0
        )
        with tf.profiler.experimental.Profile(str(self.profiles.folder), options):
            milliseconds = self.step(request)
        self.profiles.collect()
        return milliseconds

    def finish(self) -> None:
        pass


load = TensorFlow
