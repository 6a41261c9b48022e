"""Shows how far the work is: as a bar in a notebook, as a line on a terminal, and else not."""

import html
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# What is being done, and the percentage of it that is done, if that is known.
Show = Callable[[str, int | None], None]


@contextmanager
def progress() -> Iterator[Show]:
    ipython = sys.modules.get("IPython")
    in_notebook = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
    show = _notebook_bar() if in_notebook else _terminal_line
    try:
        yield show
    finally:
        show("", None)


def _terminal_line(doing: str, percent: int | None) -> None:
    if sys.stderr and sys.stderr.isatty():
        share = "" if percent is None else f" {percent}%"
        print(f"\r\x1b[K{doing}{share}", end="", file=sys.stderr, flush=True)


def _notebook_bar() -> Show:
    display = sys.modules["IPython.display"].display
    handle = display({"text/html": ""}, raw=True, display_id=True)

    def show(doing: str, percent: int | None) -> None:
        value = "" if percent is None else f'value="{percent}"'
        bar = f'<progress max="100" {value}></progress> {html.escape(doing)}'
        handle.update({"text/html": bar if doing else ""}, raw=True)

    return show
