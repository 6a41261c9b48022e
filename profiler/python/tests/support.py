"""The tests drive the installed package. Each file runs in a process of its own."""

import contextlib
import gc
import os
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import numpy as np
from opscope._api import _prepared

TESTS = Path(__file__).resolve().parents[2] / "tests"
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, dtype=np.float32)


class Sandbox(unittest.TestCase):
    """Every test ends by checking that nothing is left in the working or the temporary folder."""

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.working, self.temporary = self.folder / "working", self.folder / "temporary"
        self.working.mkdir()
        self.temporary.mkdir()
        self.enterContext(contextlib.chdir(self.working))
        self.enterContext(mock.patch.dict(os.environ, TMPDIR=str(self.temporary)))
        self.enterContext(mock.patch("tempfile.tempdir", str(self.temporary)))

    def tearDown(self):
        gc.collect()
        self.assertEqual([*self.working.iterdir(), *self.temporary.glob("opscope-*")], [])

    def assert_computes(self, expected, model, *args, **options):
        """What opscope is handed gives the framework's results: it has the weights and inputs."""
        path, kwargs = self.folder / "results.npz", options.pop("kwargs", None)
        with _prepared("run", {"exported": model}, args, kwargs, options) as job:
            job.run(f"--outputs={path}")
        with np.load(path) as results:
            self.assertEqual(len(results), len(expected))
            for index, wanted in enumerate(expected):
                np.testing.assert_allclose(results[f"out{index}"], wanted, rtol=1e-4, atol=1e-5)

    def assert_made_by(self, function, result, op):
        """The ops of this type have a line of this function as their source."""
        sources = [row["source"] for row in result.polars("ops").to_dicts() if row["op"] == op]
        self.assertTrue(sources)
        code = function.__code__
        lines = "|".join(str(line) for *_, line in code.co_lines() if line)
        for source in sources:
            self.assertRegex(source, rf"{Path(code.co_filename).name}:({lines})\b")
