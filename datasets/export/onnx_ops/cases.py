"""Makes cases, and writes them as the tests read them.

A file is a gzipped series of records, each a 32-bit length and its bytes: a case's name, then its
model. The model has the initializers `given/NAME` for each input, and `expected/N` for each result.
Results are ONNX Runtime's, with its optimizations off. For what it does not run, a case asks for
those of `onnx.reference`.
"""

import gzip
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper, parser
from onnx.reference import ReferenceEvaluator

OPSET = 24
DOMAINS = {"com.microsoft": 1, "ai.onnx.ml": 3, "ai.onnx.preview": 1}


class Stored(NamedTuple):
    """An operand that the model holds. Any other array is an input."""

    array: np.ndarray


def ints(*values: int) -> Stored:
    return Stored(np.array(values, np.int64))


def number(value: float, dtype: Any = np.float32) -> Stored:
    return Stored(np.array(value, dtype))


class Cases:
    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.records: list[bytes] = []

    def floats(self, *shape: int, low: float = -2, high: float = 2) -> np.ndarray:
        return np.asarray(self.random.uniform(low, high, shape), np.float32)

    def weights(self, *shape: int) -> Stored:
        return Stored(self.floats(*shape, low=-0.7, high=0.7))

    def integers(self, low: int, high: int, *shape: int, dtype: Any = np.int64) -> np.ndarray:
        return np.asarray(self.random.integers(low, high, shape), dtype)

    def op(
        self,
        name: str,
        *operands: np.ndarray | Stored | None,
        results: Any = 1,
        opset: Any = OPSET,
        version: Any = 0,
        reference: Any = False,
        **attributes: Any,
    ) -> None:
        """One node. `results` may list names, of which the empty ones are omitted.

        `version` is that of the op's own domain, if it is not the usual one.
        """
        domain, _, op_type = name.rpartition(".")
        names = ["" if value is None else f"x{at}" for at, value in enumerate(operands)]
        outputs = [f"y{at}" for at in range(results)] if isinstance(results, int) else results
        attributes = {key.removesuffix("_"): value for key, value in attributes.items()}
        node = helper.make_node(op_type, names, outputs, domain=domain, **attributes)
        pairs = list(zip(names, operands))
        feeds = {key: value for key, value in pairs if isinstance(value, np.ndarray)}
        graph = helper.make_graph(
            [node],
            "case",
            [
                helper.make_tensor_value_info(
                    key, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape
                )
                for key, x in feeds.items()
            ],
            [onnx.ValueInfoProto(name=output) for output in outputs if output],
            [numpy_helper.from_array(x.array, key) for key, x in pairs if isinstance(x, Stored)],
        )
        versions = {"": opset} | {key: version or DOMAINS[key] for key in [domain] if key}
        imports = [helper.make_opsetid(*version) for version in versions.items()]
        model = helper.make_model(graph, opset_imports=imports, ir_version=10)
        self.model(name, model, feeds, reference)

    def text(
        self, name: str, graph: str, opset: int = 21, reference: bool = False, **feeds: np.ndarray
    ) -> None:
        """A graph, and perhaps functions of the domain `local`, in ONNX's text syntax."""
        domains = [key for key in [*DOMAINS, "local"] if f"{key}." in graph]
        others = "".join(f', "{key}": {DOMAINS.get(key, 1)}' for key in domains)
        head = f'<ir_version: 10, opset_import: ["": {opset}{others}]>'
        self.model(name, parser.parse_model(f"{head} case {graph}"), feeds, reference)

    def model(
        self, name: str, model: onnx.ModelProto, feeds: dict[str, np.ndarray], reference: bool
    ) -> None:
        name = f"{name} (case {len(self.records) // 2})"
        try:
            results = (ReferenceEvaluator(model) if reference else session(model)).run(None, feeds)
        except Exception as error:
            error.add_note(name)
            raise
        arrays = {f"given/{key}": value for key, value in feeds.items()}
        arrays |= {f"expected/{at}": np.asarray(value) for at, value in enumerate(results)}
        model.graph.initializer.extend(numpy_helper.from_array(x, key) for key, x in arrays.items())
        self.records += [name.encode(), model.SerializeToString()]

    def write(self, path: Path) -> None:
        content = b"".join(len(record).to_bytes(4, "little") + record for record in self.records)
        path.write_bytes(gzip.compress(content, mtime=0))


def session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)
