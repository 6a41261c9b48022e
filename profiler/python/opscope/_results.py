"""What the commands give: their JSON, their tables as frames, their text and their page."""

from __future__ import annotations

import html
import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._command import flags, run
from ._errors import Error

if TYPE_CHECKING:
    import pandas
    import polars

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class Advice:
    """One change to make. It saves `saves_ms` of `of_ms`, which is the time of `whose` run."""

    kind: str
    text: str
    price: str
    source: str | None
    op_id: int | None
    saves_ms: float
    low_ms: float | None
    high_ms: float | None
    of_ms: float
    whose: str
    basis: str

    def __str__(self) -> str:
        verb = "Takes off the host" if self.kind == "placement" else "Saves"
        how = "measured in"
        if self.basis == "estimated":
            verb, how = f"{verb} about", "estimated from the times in"
        gain = f"{self.saves_ms:.3g} ms, {self.saves_ms / self.of_ms:.0%} of {self.of_ms:.4g} ms"
        return f"{self.text} {verb} {gain}, {how} {self.whose}. {self.price}".strip()


class Result:
    """`data` is the object that the command prints with `--json`."""

    def __init__(self, data: dict[str, Any]) -> None:
        self.data = data

    @property
    def tables(self) -> list[str]:
        """The names that `polars` and `pandas` take."""
        return sorted(self._tables())

    def polars(self, name: str) -> polars.DataFrame:
        """One of the `tables`."""
        import polars

        table = self._table(name)
        if isinstance(table, Path):
            return polars.read_parquet(table.read_bytes())
        return polars.DataFrame(table, infer_schema_length=None)

    def pandas(self, name: str) -> pandas.DataFrame:
        """One of the `tables`."""
        import pandas

        table = self._table(name)
        return pandas.read_parquet(table) if isinstance(table, Path) else pandas.DataFrame(table)

    def _table(self, name: str) -> Path | Rows:
        tables = self._tables()
        if name not in tables:
            raise KeyError(f"this result has no table {name!r}; it has {', '.join(sorted(tables))}")
        return tables[name]

    def _tables(self) -> dict[str, Path | Rows]:
        return {
            name: value
            for name, value in self.data.items()
            if isinstance(value, list) and all(isinstance(row, dict) for row in value)
        }


class _Stored(Result):
    """A result with a folder, which it stands for wherever a path is taken."""

    _SUMMARY: str
    _PAGE: str

    def __init__(self, data: dict[str, Any], folder: Path) -> None:
        super().__init__(data)
        self._folder = folder
        self._stamp = self._summary()

    @property
    def folder(self) -> Path:
        if self._summary() != self._stamp:
            raise Error(f"a later run has replaced this one in {self._folder}")
        return self._folder

    @property
    def report(self) -> Path:
        """The HTML page."""
        return self.folder / self._PAGE

    def __fspath__(self) -> str:
        return str(self.folder)

    def _repr_html_(self) -> str:
        return _framed(self.report.read_text("utf-8"))

    def _summary(self) -> dict[str, Any]:
        # Drawing a report again may change the checksums of its files, but nothing else.
        return {**json.loads((self._folder / self._SUMMARY).read_bytes()), "files": None}

    def _tables(self) -> dict[str, Path | Rows]:
        return super()._tables() | {path.stem: path for path in self.folder.glob("*.parquet")}


class Profile(_Stored):
    """The result of `profile`. It prints as the command's output, and a notebook shows its page."""

    _SUMMARY, _PAGE = "run.json", "report.html"

    def __init__(self, data: dict[str, Any], folder: Path, view: Mapping[str, Any]) -> None:
        super().__init__(data, folder)
        self._view = view

    @property
    def advice(self) -> list[Advice]:
        """The changes to make, best first."""
        names = [field.name for field in fields(Advice)]
        return [Advice(*(row[name] for name in names)) for row in self.data["advice"]]

    @property
    def runtime_ms(self) -> float | None:
        """The latency in your runtime, if you named one or gave its trace."""
        return (self.data.get("runtime") or {}).get("latency_ms")

    @property
    def fused_ms(self) -> float:
        """The latency on opscope's kernels, with every fusion that it finds."""
        return float(self.data["fused_ms"])

    @property
    def least_ms(self) -> float | None:
        """An estimate of the least time that this machine allows."""
        return self.data.get("least_ms")

    def __repr__(self) -> str:
        return self._text

    @cached_property
    def _text(self) -> str:
        return run(["report", *flags(self._view), "--", self.folder]).rstrip()

    def _tables(self) -> dict[str, Path | Rows]:
        runtime = self.data.get("runtime")
        layers = {"layers": runtime["layers"], "runtime": runtime["by_type"]} if runtime else {}
        return super()._tables() | layers


class Sweep(_Stored):
    """The result of `profile` with `sweep=`. The table `points` has a row for each value."""

    _SUMMARY, _PAGE = "batch.json", "index.html"

    def __init__(self, data: dict[str, Any], folder: Path) -> None:
        failed = [f"{job['job']}: {job['error']}" for job in data["jobs"] if job["error"]]
        if failed:
            raise Error("\n".join(failed))
        super().__init__(data, folder)

    def __repr__(self) -> str:
        [sweep] = self.data["sweeps"]
        points = (
            f"{sweep['name']}={p['value']}: {p['latency_ms']:.4g} ms" for p in sweep["points"]
        )
        return "\n".join([f"Latency in {sweep['whose']}", *points])

    def _tables(self) -> dict[str, Path | Rows]:
        return super()._tables() | {"points": self.data["sweeps"][0]["points"]}


class Stats(Result):
    """The result of `stats`. It prints as the command's output."""

    def __init__(self, data: dict[str, Any], text: str) -> None:
        super().__init__(data)
        self._text = text.rstrip()

    def __repr__(self) -> str:
        return self._text

    def _tables(self) -> dict[str, Path | Rows]:
        ops = [{"op": op, "count": count} for op, count in self.data["ops"].items()]
        tables = super()._tables() | {"ops": ops}
        # Lists of text look like tables while they are empty.
        return {name: tables[name] for name in tables.keys() - {"structural", "warnings"}}


class Diff(Result):
    """The result of `diff`. It prints as the command's output, and a notebook shows its page."""

    def __init__(self, data: dict[str, Any], text: str, page: str) -> None:
        super().__init__(data)
        self._text, self._page = text.rstrip(), page

    @property
    def verdict(self) -> str:
        return str(self.data["verdict"])

    @property
    def regressed(self) -> bool:
        """Whether the command would fail a CI job."""
        return bool(self.data["regressions"])

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        return _framed(self._page)

    def _tables(self) -> dict[str, Path | Rows]:
        models = self.data["models"]
        changes = [{"model": one["model"], **row} for one in models for row in one["changes"]]
        return super()._tables() | {"changes": changes}


def _framed(page: str) -> str:
    """The frame keeps the page's styles and scripts apart from the notebook's."""
    # Or a link to a section would load the notebook's own address into the frame.
    page = page.replace("<head>", '<head><base href="about:srcdoc">', 1)
    return (
        f'<iframe title="opscope report" sandbox="allow-scripts" srcdoc="{html.escape(page)}"'
        ' style="width: 100%; height: 720px; border: 1px solid #8884"></iframe>'
    )
