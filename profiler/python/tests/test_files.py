"""Models in files: the options, the results, the errors, and the installed command."""

import json
import os
import pty
import signal
import subprocess
import sys
import time
import unittest
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnxruntime
import opscope
from support import TESTS, Sandbox, normal

ONNX = TESTS / "traces/onnx/model.onnx"
COMMAND = Path(sys.executable).with_name("opscope")


class Results(Sandbox):
    def test_a_profile_has_its_tables_in_both_libraries(self):
        result = opscope.profile(ONNX, runs=8, threads=np.int64(1), runtime="onnxruntime")
        self.assertEqual(result.data["threads"], 1)
        self.assertEqual(result.data["runtime"]["version"], onnxruntime.__version__)
        self.assertLessEqual({"ops", "layers", "by_type", "advice", "steps"}, set(result.tables))
        for name in result.tables:
            ours, theirs = result.polars(name), result.pandas(name)
            self.assertEqual((ours.columns, len(ours)), (list(theirs.columns), len(theirs)), name)
        self.assertEqual(result.polars("ops")["macs"].sum(), result.data["macs"])
        self.assertEqual(result.runtime_ms, result.data["runtime"]["latency_ms"])
        self.assertIn("What to change", str(result))
        with self.assertRaisesRegex(KeyError, "no table 'opz'.* ops, "):
            result.polars("opz")

    def test_keywords_become_flags(self):
        result = opscope.stats(ONNX, dim={"batch": 3}, structural=False, target=None, top=1)
        self.assertEqual(result.data["dimensions"], {"batch": 3})
        self.assertIn(("onnx.Conv", 2), result.polars("ops").rows())
        self.assertNotIn("onnx.Erf", str(result))
        shaped = opscope.stats(ONNX, shape={"image": (3, 16, 24, 24)}, output=self.folder / "a.csv")
        self.assertEqual(shaped.data["macs"], result.data["macs"])
        self.assertIn("onnx.Conv,2", (self.folder / "a.csv").read_text())

    def test_arrays_are_the_inputs_of_a_file(self):
        image = normal(1, 16, 24, 24)
        expected = onnxruntime.InferenceSession(ONNX).run(None, {"image": image})
        self.assert_computes(expected, ONNX, image)
        self.assert_computes(expected, ONNX, image=image)
        self.assertEqual(
            opscope.stats(ONNX, normal(2, 16, 24, 24)).data["dimensions"], {"batch": 2}
        )

    def test_precisions_are_a_table_whose_files_outlast_printing(self):
        names = ["int8-dynamic", "int4-weights"]
        result = opscope.profile(
            ONNX, precision=names, max_error=0.5, runtime="onnxruntime", runs=2
        )
        self.assertIn("int8-dynamic", str(result))
        table = result.polars("precisions")
        self.assertEqual(table["name"].to_list(), result.pandas("precisions")["name"].to_list())
        self.assertLessEqual(set(names), set(table["name"]))
        [file] = table.filter(name="int8-dynamic")["file"]
        self.assertGreater(opscope.stats(result.folder / file).data["macs"], 0)

    def test_a_sweep_has_a_point_for_each_value(self):
        result = opscope.profile(ONNX, sweep={"batch": [1, 2]}, runs=2)
        self.assertEqual(result.polars("points")["value"].to_list(), [1, 2])
        self.assertIn("batch=2: ", str(result))

    def test_a_regression_is_a_result(self):
        old, new = (opscope.profile(ONNX, dim={"batch": size}, quick=True) for size in (1, 2))
        worse = opscope.diff(old, new)
        self.assertEqual((worse.regressed, worse.verdict), (True, "regression"))
        self.assertIn("macs", worse.polars("changes")["metric"].to_list())
        self.assertFalse(opscope.diff(old, old).regressed)

    def test_a_named_folder_stays_and_is_not_mistaken_for_a_later_run(self):
        out = self.folder / "run [1]"
        first = opscope.profile(ONNX, quick=True, out=out)
        self.assertIn(str(first.report), str(first))
        self.assertIn("onnx.Conv", first.polars("ops")["op"])
        opscope.profile(ONNX, quick=True, out=out)
        self.assertTrue((out / "report.html").exists())
        with self.assertRaisesRegex(opscope.Error, "a later run has replaced"):
            first.polars("ops")


class Errors(Sandbox):
    def test_they_have_the_message_and_status_of_the_command(self):
        (self.folder / "model.h5").write_bytes(b"\x89HDF\r\n\x1a\n" + bytes(64))
        for model, kind in [
            ("-missing.onnx", opscope.Error),
            (self.folder / "model.h5", opscope.UnsupportedError),
        ]:
            said = subprocess.run([COMMAND, "profile", "--", model], capture_output=True, text=True)
            with self.assertRaises(kind) as caught:
                opscope.profile(model)
            error = caught.exception
            self.assertEqual((f"error: {error}\n", error.status), (said.stderr, said.returncode))

    def test_a_wrong_keyword_is_named(self):
        with self.assertRaisesRegex(opscope.Error, "(?s)'--thread'.*'--threads'"):
            opscope.profile(ONNX, thread=1)

    def test_what_is_no_model_is_refused(self):
        with self.assertRaisesRegex(TypeError, "this is a dict"):
            opscope.profile({})


class Processes(Sandbox):
    def test_the_command_uses_its_own_python_without_activation(self):
        for start in [[COMMAND], [sys.executable, "-m", "opscope"]]:
            line = [*start, "bench", ONNX, "--runtime=onnxruntime", "--quick", "--json"]
            printed = subprocess.check_output(line, env={"PATH": str(self.working)})
            self.assertIn(onnxruntime.__version__, json.loads(printed)["runtime"])

    def test_no_framework_is_imported(self):
        code = f"import opscope, sys; opscope.stats({str(ONNX)!r}); print(*sys.modules)"
        loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
        self.assertEqual({"numpy", "polars", "pandas", "torch", "jax"} & set(loaded), set())

    @unittest.skipUnless(sys.platform == "linux", "it looks for processes in /proc")
    def test_progress_is_shown_and_an_interrupt_stops_everything(self):
        # A shell's background job ignores interrupts, and its children inherit that.
        code = (
            "import opscope, signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
            f"opscope.profile({str(ONNX)!r}, seconds=60, runtime='onnxruntime')"
        )
        screen, terminal = pty.openpty()
        with subprocess.Popen([sys.executable, "-c", code], stderr=terminal) as python:
            os.close(terminal)
            shown = b""
            while b"Measuring 1%" not in shown:
                shown += os.read(screen, 4096)
            self.assertTrue(self.children())
            # To Python alone, where a terminal would signal the command too.
            python.send_signal(signal.SIGINT)
            self.assertEqual(python.wait(30), -signal.SIGINT)
        os.close(screen)
        time.sleep(0.2)
        self.assertEqual(self.children(), [])

    def children(self):
        found = []
        for command in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                found += [command] if bytes(self.temporary) in command.read_bytes() else []
        return found


if __name__ == "__main__":
    unittest.main()
