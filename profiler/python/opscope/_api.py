"""`profile`, `stats` and `diff`: each turns its arguments into one command line."""

import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

from ._command import flags, run
from ._errors import Error
from ._export import Call, export, is_array, is_file, save_inputs
from ._progress import Show, progress
from ._results import Diff, Profile, Stats, Sweep

Keywords = Mapping[str, Any] | None


@overload
def profile(
    model: Any, /, *example_inputs: Any, sweep: None = None, kwargs: Keywords = None, **options: Any
) -> Profile: ...
@overload
def profile(
    model: Any,
    /,
    *example_inputs: Any,
    sweep: str | Mapping[str, Sequence[int]],
    kwargs: Keywords = None,
    **options: Any,
) -> Sweep: ...
def profile(
    model: Any, /, *example_inputs: Any, kwargs: Keywords = None, **options: Any
) -> Profile | Sweep:
    """Measures every op of a model, and finds what to change.

    `model` is a path, `"zoo:NAME"`, a `torch.nn.Module`, a JAX function, a Keras model or a
    `tf.function`. It is called with `example_inputs`, with the keywords that are arrays, and with
    `kwargs`. Every other keyword is a flag of `opscope profile`, such as `runtime="onnxruntime"`,
    `threads=1` or `dim={"batch": 8}`.

    Without `out=`, the run folder is temporary, and goes with the result.
    """
    out = options.pop("out", None)
    folder = Path(out or tempfile.mkdtemp(prefix="opscope-")).absolute()
    try:
        with _prepared("profile", {"exported": model}, example_inputs, kwargs, options) as job:
            data = json.loads(job.run("--json", f"--out={folder}"))
        if options.get("sweep"):
            result: Profile | Sweep = Sweep(data, folder)
        else:
            result = Profile(data, folder, {name: options.get(name) for name in ("by", "top")})
    except BaseException:
        if not out:
            shutil.rmtree(folder, ignore_errors=True)
        raise
    if not out:
        weakref.finalize(result, shutil.rmtree, folder, ignore_errors=True)
    return result


def stats(model: Any, /, *example_inputs: Any, kwargs: Keywords = None, **options: Any) -> Stats:
    """Counts ops, parameters and arithmetic, without running anything.

    The arguments are as for `profile`, with the flags of `opscope stats`.
    """
    file = flags({name: options.pop(name, None) for name in ("output", "format")})
    with _prepared("stats", {"exported": model}, example_inputs, kwargs, options) as job:
        if file:
            job.run(*file)
        return Stats(json.loads(job.run("--json")), job.run())


def diff(
    old: Any, new: Any, /, *example_inputs: Any, kwargs: Keywords = None, **options: Any
) -> Diff:
    """Compares two models on the same inputs, or two results of `profile`, or stored results.

    The arguments are as for `profile`, with the flags of `opscope diff`. A regression is no
    exception: look at `regressed`.
    """
    with _prepared("diff", {"old": old, "new": new}, example_inputs, kwargs, options) as job:
        text, page = job.scratch / "diff.txt", job.scratch / "diff.html"
        data = json.loads(job.run("--json", f"--output={text}", f"--output={page}"))
        return Diff(data, text.read_text("utf-8"), page.read_text("utf-8"))


@dataclass
class _Job:
    words: list[str]
    models: list[str]
    scratch: Path
    show: Show

    def run(self, *more: str) -> str:
        return run([*self.words, *more, "--", *self.models], self.show)


@contextmanager
def _prepared(
    command: str,
    models: Mapping[str, Any],
    args: Sequence[Any],
    kwargs: Keywords,
    options: Mapping[str, Any],
) -> Iterator[_Job]:
    """Exports the live models, each to a folder of its key's name, for as long as the job lasts."""
    arrays = {name: value for name, value in options.items() if is_array(value)}
    call = Call(tuple(args), {**arrays, **(kwargs or {})})
    words = [command, *flags({name: options[name] for name in options if name not in arrays})]
    with tempfile.TemporaryDirectory(prefix="opscope-") as name, progress() as show:
        scratch, paths, given = Path(name), [], []
        for side, model in models.items():
            if is_file(model):
                paths.append(os.fsdecode(model))
                continue
            # An export can take minutes, so a mistake in the flags must be found before it.
            run([*words, "--help"])
            show("Exporting", None)
            exported = export(model, call, scratch / side)
            paths.append(str(exported.path))
            given.append(exported.inputs)
        inputs = given[0] if given else call.by_name()
        if command == "stats":
            words += flags({"shape": {} if given else {n: v.shape for n, v in inputs.items()}})
        elif inputs:
            words += flags({"inputs": save_inputs(inputs, scratch / "inputs.npz")})
        if not all(_are_equal(inputs, other) for other in given[1:]):
            raise Error("the two models use their inputs differently; diff a profile of each")
        yield _Job(words, paths, scratch, show)


def _are_equal(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    return one.keys() == other.keys() and all(one[n].tobytes() == other[n].tobytes() for n in one)
