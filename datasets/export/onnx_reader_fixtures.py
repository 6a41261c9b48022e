"""Writes the ONNX files that the tests of the reader and of the commands use.

python datasets/export/onnx_reader_fixtures.py executor/import/tests/formats/fixtures/onnx
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper, parser

GRAPH = """
<ir_version: 10, opset_import: ["": 17, "local": 1]>
graph (float[batch, 2] x, bool c, float[2] w) => (float[batch, 2] y) <float[2] w = {1, 2}> {
    [choice] y = If (c) <
        then_branch = yes () => (float[batch, 2] a) { [inner] a = Add (scaled, w) },
        else_branch = no () => (float[batch, 2] b) { b = Clip (x, "", w) }
    >
    [node_scale] scaled = local.Scale <factor = 3.0> (x)
}
<domain: "local", opset_import: ["": 13]>
Scale <factor: float = 2.0> (x) => (y) { y = LeakyRelu <alpha: float = @factor> (x) }
"""

# Gives the number of tokens that the mask keeps, after a lookup that fails on an id out of range.
TOKENS = """
<ir_version: 10, opset_import: ["": 17]>
graph (int64[batch, length] input_ids, int64[batch, length] attention_mask)
    => (int64 kept, float[batch, length, 2] y) <float[3, 2] table = {1, 2, 3, 4, 5, 6}> {
    kept = ReduceSum <keepdims = 0> (attention_mask)
    ["/embed/Gather"] rows = Gather (table, input_ids)
    ["/head/act/Tanh"] y = Tanh (rows)
}
"""

STACK = """File "train.py", line 7, in main
    net(x)
  File "net.py", line 41, in forward
    return self.scale(x)"""


def graph() -> onnx.ModelProto:
    """Nodes out of order, outer values, an initializer among the inputs, and a function."""
    model = parser.parse_model(GRAPH)
    scopes = ["", "net", "net.layers.0", "net.layers.0.scale", "mul"]
    recorded = {"pkg.torch.onnx.name_scopes": repr(scopes), "pkg.torch.onnx.stack_trace": STACK}
    helper.set_metadata_props(model.graph.node[1], recorded)
    return model


def holding(initializers: list[TensorProto]) -> onnx.ModelProto:
    return helper.make_model(helper.make_graph([], "graph", [], [], initializers))


def tensors() -> onnx.ModelProto:
    """The numbers 1, 0, 1, 1, 0 in every element type, listed and raw; signed types start at -1."""
    initializers = []
    for name, code in TensorProto.DataType.items():
        if name not in ("UNDEFINED", "STRING", "FLOAT8E8M0"):
            first = 1 if name.startswith(("UINT", "BOOL")) else -1
            values = np.array([first, 0, 1, 1, 0]).astype(helper.tensor_dtype_to_np_dtype(code))
            initializers.append(helper.make_tensor(f"listed {name}", code, [5], values))
            initializers.append(numpy_helper.from_array(values, f"raw {name}"))
    initializers.append(helper.make_tensor("words", TensorProto.STRING, [2], [b"a", b"bc"]))
    model = holding(initializers)
    for name, indices in [("positions", [1, 5]), ("coordinates", [[0, 1], [1, 2]])]:
        stored = numpy_helper.from_array(np.array([7, 8], np.float32), name)
        places = numpy_helper.from_array(np.array(indices))
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(stored, places, [2, 3]))
    return model


def main() -> None:
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    onnx.save(graph(), folder / "graph.onnx")
    onnx.save(parser.parse_model(TOKENS), folder / "tokens.onnx")
    onnx.save(tensors(), folder / "tensors.onnx")
    # The floats follow three bytes, so they are not aligned.
    arrays = {"bytes": np.arange(3, dtype=np.uint8), "floats": np.array([1.5, 2.5], np.float32)}
    model = holding([numpy_helper.from_array(array, name) for name, array in arrays.items()])
    (folder / "external.data").unlink(missing_ok=True)
    path = folder / "external.onnx"
    onnx.save(model, path, save_as_external_data=True, location="external.data", size_threshold=0)


if __name__ == "__main__":
    main()
