"""Writes the MLIR bytecode fixtures of opscope-import, and the text of each program.

Run from the root of the repository, with JAX and TensorFlow installed.
"""

import io
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import tensorflow as tf
from jax._src.interpreters import mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

FOLDER = Path("executor/import/tests/data/bytecode")

# Uses only what the first version of StableHLO had.
CLASSIC = """
module @classic {
  func.func @main(%image: tensor<1x4x4x2xf32> {jax.arg_info = "image"} loc("image"),
                  %rows: tensor<2x1xi32>) -> (tensor<2x3xf32>, tensor<f32>) {
    %filter = stablehlo.constant dense<0.5> : tensor<2x2x2x3xf32>
    %conv = stablehlo.convolution(%image, %filter)
      dim_numbers = [b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f], window = {stride = [2, 2]}
      {batch_group_count = 1 : i64, feature_group_count = 1 : i64}
      : (tensor<1x4x4x2xf32>, tensor<2x2x2x3xf32>) -> tensor<1x2x2x3xf32>
      loc("block/conv"(callsite("layer"("model.py":41:7 to :30) at "main"("train.py":9:2))))
    %flat = stablehlo.reshape %conv : (tensor<1x2x2x3xf32>) -> tensor<4x3xf32>
    %some = "stablehlo.gather"(%flat, %rows) {slice_sizes = array<i64: 1, 3>,
      dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0],
        start_index_map = [0], index_vector_dim = 1>}
      : (tensor<4x3xf32>, tensor<2x1xi32>) -> tensor<2x3xf32>
    %weights = stablehlo.constant dense<[[1., 2., 3.], [4., 5., 6.], [7., 8., 9.]]> : tensor<3x3xf32>
    %dot = stablehlo.dot_general %some, %weights, contracting_dims = [1] x [0],
      precision = [HIGHEST, HIGH] : (tensor<2x3xf32>, tensor<3x3xf32>) -> tensor<2x3xf32>
    %mask = stablehlo.constant dense<[true, false, true, true, false, false, false, true, true]> : tensor<9xi1>
    %nibbles = stablehlo.constant dense<[-8, -1, 7]> : tensor<3xi4>
    %zero = stablehlo.constant dense<0.> : tensor<f32>
    %sum = stablehlo.reduce(%dot init: %zero) applies stablehlo.add across dimensions = [0, 1]
      : (tensor<2x3xf32>, tensor<f32>) -> tensor<f32>
    %last = stablehlo.while(%x = %zero) : tensor<f32> cond {
      %more = stablehlo.compare LT, %x, %sum, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
      stablehlo.return %more : tensor<i1>
    } do {
      %next = func.call @step(%x) : (tensor<f32>) -> tensor<f32>
      stablehlo.return %next : tensor<f32>
    }
    return %dot, %last : tensor<2x3xf32>, tensor<f32>
  }
  func.func private @step(%x: tensor<f32>) -> tensor<f32> {
    %0 = stablehlo.exponential %x : tensor<f32>
    return %0 : tensor<f32>
  }
}
"""

RECENT = """
sdy.mesh @mesh = <["x"=1]>
func.func @main(%x: tensor<2x2xf32>, %bounded: tensor<?xf8E4M3FN, #stablehlo.bounds<4>>) -> tensor<2x2xf32> {
  %0 = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0], algorithm = <
    lhs_precision_type = bf16, rhs_precision_type = bf16, accumulation_type = f32,
    lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 3,
    allow_imprecise_accumulation = false> : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  %1 = sdy.sharding_constraint %0 <@mesh, [{}, {}]> : tensor<2x2xf32>
  %2 = stablehlo.composite "my.op" %1 {decomposition = @inner, composite_attributes = {axis = -1 : i32}}
    : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return %2 : tensor<2x2xf32>
}
func.func private @inner(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %0 = stablehlo.custom_call @kernel(%x) {api_version = 4 : i32, backend_config = {scale = 0.5 : f32}}
    : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return %0 : tensor<2x2xf32>
}
"""

# Branches, a use before the definition, resources, and ops that MLIR does not know.
UNREGISTERED = """
"my.graph"() <{level = 3 : i8}> ({
  "my.branch"()[^first] : () -> ()
^second(%x: tuple<complex<f32>, ui8>, %y: tensor<*xbf16>):
  "my.use"(%late) {names = dense<["a", "bc"]> : tensor<2x!tf_type.string>, path = @a::@b} : (index) -> ()
  "my.end"(%y) {big = 18446744073709551615 : ui64, half = -1.5 : f16} : (tensor<*xbf16>) -> ()
^first:
  %late = "my.define"() {weights = dense_resource<blob> : tensor<2xi32>, flag} : () -> index
  "my.branch"()[^second] {few = sparse<[[0, 1], [1, 2]], [5, -6]> : tensor<2x3xi16>} : () -> ()
}) : () -> ()
{-# dialect_resources: {builtin: {blob: "0x100000000700000009000000"}} #-}
"""

QUANTIZED = """
func.func @main(%a: tensor<2x!quant.uniform<u8:f32, 0.5:3>>,
                %b: tensor<1x2x!quant.uniform<i8<-127:127>:f32:1, {0.25:-1, 2.0:4}>>) {
  return
}
"""

TENSORFLOW = """
func.func @main(%x: tensor<2x2xf32>, %v: tensor<!tf_type.resource<tensor<f32>>>) -> tensor<2x2xf32> {
  %0 = "tf.MatMul"(%x, %x) {transpose_a = true} : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  %1 = "tf.Relu"(%0) : (tensor<2x2xf32>) -> tensor<2x2xf32>
  return %1 : tensor<2x2xf32>
}
"""

FOREIGN = """
func.func @main(%x: f32) -> f32 {
  %0 = math.exp %x fastmath<fast> : f32
  return %0 : f32
}
"""


def write_text(name: str, module: ir.Module) -> None:
    text = module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True)
    (FOLDER / f"{name}.mlir").write_text(str(text))


def write_plain(name: str, text: str, versions: list[int]) -> None:
    module = ir.Module.parse(text)
    write_text(name, module)
    for version in versions:
        stream = io.BytesIO()
        module.operation.write_bytecode(stream, version)
        (FOLDER / f"{name}.{version}.mlirbc").write_bytes(stream.getvalue())


def write_portable(name: str, text: str, versions: list[str]) -> None:
    for version in versions:
        artifact = stablehlo.serialize_portable_artifact(ir.Module.parse(text), version, True)
        (FOLDER / f"{name}.vhlo-{version}.mlirbc").write_bytes(artifact)
    write_text(name, stablehlo.deserialize_portable_artifact(ir.Context.current, artifact))


def write_with_tensorflow(name: str, text: str) -> None:
    """For the dialects that JAX does not load. TensorFlow writes version 1."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "module"
        tf.mlir.experimental.write_bytecode(str(path), text)
        (FOLDER / f"{name}.1.mlirbc").write_bytes(path.read_bytes())
    (FOLDER / f"{name}.mlir").write_text(text.lstrip())


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    with mlir.make_ir_context() as context:
        context.allow_unregistered_dialects = True
        write_portable("classic", CLASSIC, ["0.9.0", "0.14.0", "1.0.0", "1.12.0"])
        write_plain("classic", CLASSIC, list(range(7)))
        write_portable("recent", RECENT, ["1.12.0"])
        write_plain("unregistered", UNREGISTERED, [6])
        write_plain("foreign", FOREIGN, [6])

    artifact = stablehlo.serialize_portable_artifact_str(QUANTIZED, "1.12.0")
    (FOLDER / "quantized.vhlo-1.12.0.mlirbc").write_bytes(artifact)
    write_with_tensorflow("quantized", QUANTIZED)
    write_with_tensorflow("tensorflow", TENSORFLOW)

    # No frames, which would hold the paths of this installation.
    jax.config.update("jax_traceback_in_locations_limit", 0)
    exported = jax.export.export(jax.jit(jnp.tanh))(jax.ShapeDtypeStruct((3,), jnp.float32))
    (FOLDER / "tanh.exported").write_bytes(exported.serialize())


if __name__ == "__main__":
    main()
