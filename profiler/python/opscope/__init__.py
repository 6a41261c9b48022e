"""A CPU profiler for machine-learning models.

    result = opscope.profile(model, example_input, runtime="onnxruntime")
    for advice in result.advice:
        print(advice)

The work is done by the `opscope` command, which this package installs and drives.
"""

from importlib.metadata import version

from ._api import diff, profile, stats
from ._errors import Error, ExportError, UnsupportedError
from ._results import Advice, Diff, Profile, Result, Stats, Sweep

__version__ = version("opscope")
__all__ = [
    "Advice",
    "Diff",
    "Error",
    "ExportError",
    "Profile",
    "Result",
    "Stats",
    "Sweep",
    "UnsupportedError",
    "diff",
    "profile",
    "stats",
]
