"""Every Parquet file that opscope writes opens alike in pandas, polars and DuckDB.

Usage: tables.py OPSCOPE
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import pandas
import polars

CASES = Path(__file__).resolve().parent / "cases"
MODEL = CASES / "tf_recommender/model.mlir"

with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    (folder / "suite.toml").write_text(f"[[model]]\nname = 'recommender'\npath = '{MODEL}'\n")
    for command in [
        ["profile", "zoo:recommender-tfrt", "--runs", "2", "--out", "run"],
        ["batch", "suite.toml", "--runs", "2", "--out", "batch"],
        ["stats", MODEL, "--output", "stats.parquet"],
    ]:
        opscope = Path(sys.argv[1]).resolve()
        subprocess.run([opscope, *command], cwd=folder, check=True, stdout=subprocess.DEVNULL)

    filled = set()
    for path in folder.rglob("*.parquet"):
        expected = polars.read_parquet(path)
        frame = pandas.read_parquet(path)
        assert (list(frame.columns), len(frame)) == (expected.columns, expected.height), path
        assert duckdb.read_parquet(str(path)).fetchall() == expected.rows(), path
        if expected.height:
            filled.add(path.stem)
    assert filled >= {"ops", "steps", "findings", "blocked", "batches", "jobs", "stats"}, filled

    # The query of the manual: means over the kept rounds are the ops' times.
    steps, ops = folder / "run/steps.parquet", folder / "run/ops.parquet"
    [(from_steps,)] = duckdb.sql(
        f"select sum(time_ms) / count(distinct round) from '{steps}'"
        " where kept and variant = 'fused' and op_id is not null"
    ).fetchall()
    assert abs(from_steps / polars.read_parquet(ops)["fused_ms"].sum() - 1) < 1e-9
