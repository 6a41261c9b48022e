"""`--runtime` with the real runtimes, and with stand-ins that fail in each way that one can.

Usage: runtimes.py OPSCOPE [TEST ...]
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import polars
from onnx import TensorProto, helper, numpy_helper

OPSCOPE = Path(sys.argv.pop(1)).resolve()
TESTS = Path(__file__).resolve().parent
ONNX = TESTS / "traces/onnx/model.onnx"
LITE = TESTS / "traces/litert/model.tflite"


class Sandbox(unittest.TestCase):
    """Every test ends by checking that no process and no temporary file is left."""

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.temporary = self.folder / "temporary"
        self.temporary.mkdir()
        self.environment = os.environ | {"TMPDIR": str(self.temporary)}

    def tearDown(self):
        self.assertEqual(self.leftovers(), [])

    def leftovers(self):
        found = list(self.temporary.iterdir())
        for command in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                found += [command] if bytes(self.temporary) in command.read_bytes() else []
        return found

    def start(self, command, model, runtime, *flags, python=sys.executable):
        line = [OPSCOPE, command, model, "--runtime", runtime, "--python", python, "--json", *flags]
        return subprocess.Popen(
            line,
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def profile(self, model, runtime, *flags):
        shutil.rmtree(self.folder / "run", ignore_errors=True)
        process = self.start("profile", model, runtime, "--runs=3", "--out=run", *flags)
        output, errors = process.communicate()
        self.assertEqual(process.returncode, 0, errors)
        return json.loads(output)

    def refusal(self, *arguments, **options):
        process = self.start("bench", *arguments, **options)
        errors = process.communicate()[1]
        self.assertEqual(process.returncode, 2, errors)
        return errors

    def customize(self, name, code):
        (self.folder / name).write_text(f"import ctypes, os, sys, time\n{code}\n")
        self.environment["PYTHONPATH"] = str(self.folder)


class Real(Sandbox):
    def check(self, model, runtime, *flags, most_difference=1e-4):
        """The runtime gives our results, and every op with products has a time of its own."""
        with self.subTest(model=model):
            found = self.profile(model, runtime, *flags)["runtime"]
            self.assertEqual(found["name"], runtime)
            self.assertRegex(found["version"], r"^\d+\.\d+")
            self.assertGreater(found["latency_ms"], 0)
            self.assertLess(found["difference"], most_difference)
            ops = polars.read_parquet(self.folder / "run/ops.parquet")
            products = ops.filter(polars.col("macs") > 0)
            self.assertGreater(len(products), 0)
            self.assertEqual(products["runtime_ms"].null_count(), 0, products)

    def check_case(self, name, runtime, *flags, **options):
        case = TESTS / "cases" / name
        model = case / json.loads((case / "case.json").read_text())["model"]
        self.check(model, runtime, f"--inputs={case}/inputs.npz", *flags, **options)

    def test_onnxruntime(self):
        self.check(ONNX, "onnxruntime", "--threads=2")

    def two_products(self):
        """A named Gemm and a MatMul without a name, whose second weights quantize badly."""
        random = np.random.default_rng(0)
        weights = random.normal(size=(2, 64, 64)).astype(np.float32)
        weights[1, 0] = 300
        x, y, z = (helper.make_tensor_value_info(n, TensorProto.FLOAT, [4, 64]) for n in "xyz")
        nodes = [
            helper.make_node("Gemm", ["x", "v"], ["y"], name='a "mild" one', transB=1),
            helper.make_node("MatMul", ["x", "w"], ["z"]),
        ]
        constants = [numpy_helper.from_array(each, name) for each, name in zip(weights, "vw")]
        graph = helper.make_graph(nodes, "products", [x], [y, z], constants)
        opsets = [helper.make_opsetid("", 21)]
        onnx.save(
            helper.make_model_gen_version(graph, opset_imports=opsets), self.folder / "m.onnx"
        )
        values = random.normal(size=(4, 64)).astype(np.float32)
        values[:, 0] = 0
        np.savez(self.folder / "x.npz", x=values)
        return values

    def test_onnxruntime_converts_and_its_error_is_that_of_the_kept_file(self):
        feed = {"x": self.two_products()}
        found = self.profile("m.onnx", "onnxruntime", "--inputs=x.npz", "--precision=all")
        bf16, *rows = found["precisions"]
        self.assertIn("no tool", bf16["runtime_refusal"])
        self.assertEqual([row["name"] for row in rows], ["int8-dynamic", "int8", "int4-weights"])
        # Drawing the report again must keep the files.
        subprocess.run([OPSCOPE, "report", self.folder / "run"], check=True, capture_output=True)
        right = onnxruntime.InferenceSession(self.folder / "m.onnx").run(None, feed)
        for row in rows:
            tried = onnxruntime.InferenceSession(self.folder / "run" / row["file"]).run(None, feed)
            error = max(np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(tried, right))
            self.assertGreater(error, 0.1)
            self.assertAlmostEqual(row["runtime_error"], error, places=4)
        line = [sys.executable, f"run/{rows[1]['script']}", "m.onnx", "again.onnx", "x.npz"]
        subprocess.run(line, cwd=self.folder, check=True, capture_output=True)
        again, kept = self.folder / "again.onnx", self.folder / "run" / rows[1]["file"]
        self.assertEqual(again.read_bytes(), kept.read_bytes())

    def test_onnxruntime_keeps_the_chosen_layers_in_float(self):
        self.two_products()
        flags = "--inputs=x.npz", "--precision=int8-dynamic", "--max-error=0.1"
        [row] = self.profile("m.onnx", "onnxruntime", *flags)["precisions"]
        self.assertEqual(row["keep_in_float"], ["z"])
        ops = [node.op_type for node in onnx.load(self.folder / "run" / row["file"]).graph.node]
        self.assertEqual((ops.count("MatMul"), ops.count("MatMulInteger")), (1, 1))

    def test_litert_converts_and_keeps_the_chosen_layers_in_float(self):
        def weight_bytes(*flags):
            model = TESTS / "cases/tflite_mobilenet/model.tflite"
            [row] = self.profile(model, "litert", "--precision=int8", *flags)["precisions"]
            self.assertTrue(0 < row["runtime_error"] < 0.2, row)
            line = [OPSCOPE, "stats", self.folder / "run" / row["file"], "--json"]
            stats = json.loads(subprocess.run(line, check=True, capture_output=True).stdout)
            self.assertRegex(stats["entries"][0]["inputs"][0]["shape"], "f32$")
            return row, sum(each["bytes"] for each in stats["parameters"] if each["dtype"] == "f32")

        row, in_float = weight_bytes()
        mixed, more_in_float = weight_bytes(f"--max-error={0.9 * row['error']}")
        self.assertNotEqual(mixed["keep_in_float"], [])
        self.assertGreater(more_in_float, in_float)

    def test_weights_that_an_onnx_file_leaves_out(self):
        model = self.folder / "bare.onnx"
        onnx.save(onnx.load(ONNX), model, save_as_external_data=True, location="weights")
        (self.folder / "weights").unlink()
        self.check(model, "onnxruntime")

    def test_litert(self):
        self.check(LITE, "litert", "--threads=2")
        self.check_case("tflite_mobilenet_int8", "litert", most_difference=0.05)

    def test_tensorflow(self):
        self.check(TESTS / "traces/tensorflow/model.pb", "tensorflow", "--threads=2")
        self.check_case("graphdef_v1_control_flow", "tensorflow")
        self.check_case("savedmodel_recommender", "tensorflow")

    def test_xla(self):
        self.check(TESTS / "traces/xla/model.mlir", "xla", "--threads=2")
        self.check_case("stablehlo_scan_rnn", "xla")
        self.check_case("stablehlo_mlp_exported", "xla")

    def test_xla_gets_donated_narrow_and_absent_values(self):
        square = "tensor<8x8xbf16>"
        (self.folder / "model.mlir").write_text(f"""
            func.func @step(%x: {square} {{tf.aliasing_output = 0 : i32}}) -> {square} {{
              %w = stablehlo.constant dense_resource<__elided__> : {square}
              %y = stablehlo.dot %x, %w : ({square}, {square}) -> {square}
              return %y : {square}
            }}""")
        self.check("model.mlir", "xla", most_difference=0.02)

    def test_an_op_that_only_the_runtime_has(self):
        def port(name):
            return helper.make_tensor_value_info(name, TensorProto.FLOAT, [4, 4])

        nodes = [
            helper.make_node("MatMul", ["x", "w"], ["product"]),
            helper.make_node("Inverse", ["product"], ["y"], domain="com.microsoft"),
        ]
        weights = [numpy_helper.from_array(np.eye(4, dtype=np.float32), "w")]
        graph = helper.make_graph(nodes, "main", [port("x")], [port("y")], weights)
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), self.folder / "m")
        rows = self.profile("m", "onnxruntime")["runtime"]["by_type"]
        self.assertEqual({row["op"] for row in rows}, {"onnx.MatMul", "com.microsoft.Inverse"})

    def test_chatter_is_no_answer(self):
        self.customize("sitecustomize.py", "print('welcome', end='', flush=True)")
        self.check(ONNX, "onnxruntime")

    def test_an_unknown_litert_gives_its_latency_alone(self):
        self.customize("sitecustomize.py", "ctypes.CDLL.LiteRtGetRuntimeAbiVersion = property()")
        found = self.profile(LITE, "litert")
        self.assertGreater(found["runtime"]["latency_ms"], 0)
        self.assertEqual(found["runtime"]["by_type"], [])
        self.assertIn("only the latency is measured", json.dumps(found))

    def test_a_refusal_is_in_the_runtimes_words(self):
        model = onnx.load(ONNX)
        model.ir_version = 60
        onnx.save(model, self.folder / "future.onnx")
        self.assertIn("Unsupported model IR version", self.refusal("future.onnx", "onnxruntime"))


class Failing(Sandbox):
    # Holds the interpreter's lock, so that no thread of the process can help.
    HANG = """
print('waiting for the licence server', flush=True)
open('hanging', 'w').close()
ctypes.PyDLL(None).sleep(1000)"""

    def test_a_missing_package_gets_its_pip_line(self):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", self.folder / "bare"])
        errors = self.refusal(LITE, "litert", python="bare/bin/python")
        self.assertIn("bare/bin/python -m pip install ai-edge-litert", errors)

    def test_what_is_no_python(self):
        self.assertIn("cannot start absent", self.refusal(LITE, "litert", python="absent"))
        self.assertIn("may be no Python 3", self.refusal(LITE, "litert", python="true"))

    def test_a_crash(self):
        self.customize("onnxruntime.py", "os.write(1, b'check failed: rank\\n'); os.abort()")
        errors = self.refusal(ONNX, "onnxruntime")
        self.assertIn("crashed with signal 6", errors)
        self.assertIn("check failed: rank", errors)

    def test_too_much_memory(self):
        self.customize("onnxruntime.py", "held = b'x' * (400 << 20); time.sleep(1000)")
        self.assertIn("--max-memory", self.refusal(ONNX, "onnxruntime", "--max-memory=200MiB"))

    def test_a_hang(self):
        self.customize("onnxruntime.py", self.HANG)
        for flags, cause in (([], "hangs"), (["--timeout=10"], "--timeout")):
            errors = self.refusal(ONNX, "onnxruntime", *flags)
            self.assertIn(cause, errors)
            self.assertIn("waiting for the licence server", errors)

    def test_signals(self):
        self.customize("onnxruntime.py", self.HANG)
        for number, status in ((signal.SIGINT, 130), (signal.SIGKILL, -9)):
            process = self.start("bench", ONNX, "onnxruntime")
            self.wait_until((self.folder / "hanging").exists)
            (self.folder / "hanging").unlink()
            self.assertNotEqual(self.leftovers(), [])
            os.killpg(process.pid, number)
            process.communicate()
            self.assertEqual(process.returncode, status)
            self.wait_until(lambda: not self.leftovers())

    def wait_until(self, holds):
        deadline = time.monotonic() + 60
        while not holds():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.05)


if __name__ == "__main__":
    unittest.main()
