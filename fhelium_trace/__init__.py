"""Time the regions of a mixed CPU/GPU program, and learn why host and device time differ.

The names in `__all__` and the modules `benchmarks.timing` and `runtime.topology` are public.
Everything else is private.
"""

import importlib as _importlib
import sys as _sys
import typing as _typing

# Importing these starts the recorder, which Python 3.15's `-X lazy_imports=all` would put off.
_laziness = getattr(_sys, "get_lazy_imports", str)()
_set_laziness = getattr(_sys, "set_lazy_imports", str)
try:
    _set_laziness("normal")
    from ._api import configure, dump, gather, load, merge, report, reset, snapshot
    from ._exit import register as _register_exit
    from .recording.api.decorators import timed
    from .recording.api.regions import Call, record, start, timed_iter, timed_region
    from .runtime.version import VERSION as _VERSION
finally:
    _set_laziness(_laziness)

__version__ = _VERSION
__all__ = [
    "Activity",
    "Advice",
    "BenchmarkWarning",
    "Call",
    "Comparison",
    "CopyStats",
    "Distribution",
    "Finding",
    "Instrumentation",
    "KernelStats",
    "LineStats",
    "PrometheusCollector",
    "RankSpread",
    "Rate",
    "RegionStats",
    "RunActivity",
    "SlowCall",
    "Snapshot",
    "TimeSplit",
    "WaitStats",
    "advise",
    "assert_no_sync",
    "bench_cuda",
    "compare",
    "configure",
    "dump",
    "gather",
    "instrument",
    "instrument_blas",
    "instrument_nvtx",
    "load",
    "merge",
    "record",
    "report",
    "reset",
    "snapshot",
    "start",
    "sweep",
    "timed",
    "timed_iter",
    "timed_region",
]

if _typing.TYPE_CHECKING:
    from ._advising import Advice, advise
    from ._collector import PrometheusCollector
    from ._comparing import Comparison, compare
    from ._no_sync import assert_no_sync
    from ._snapshot import Snapshot
    from .analysis.stats import (
        Activity,
        CopyStats,
        Distribution,
        Finding,
        KernelStats,
        LineStats,
        RankSpread,
        Rate,
        RegionStats,
        RunActivity,
        SlowCall,
        TimeSplit,
        WaitStats,
    )
    from .benchmarks.checks import BenchmarkWarning
    from .benchmarks.cuda import bench_cuda
    from .benchmarks.sweeps import sweep
    from .recording.instrument.patcher import (
        Instrumentation,
        instrument,
        instrument_blas,
        instrument_nvtx,
    )
else:
    # A subpackage becomes an attribute when it is first imported, and would hide the function.
    _importlib.import_module(".compare", __name__)
    globals().pop("compare", None)  # `%reload_ext` runs this file again
    _HOMES = {
        "Advice": "._advising",
        "advise": "._advising",
        "instrument_blas": ".recording.instrument.patcher",
        "instrument_nvtx": ".recording.instrument.patcher",
        "BenchmarkWarning": ".benchmarks.checks",
        "PrometheusCollector": "._collector",
        "Comparison": "._comparing",
        "compare": "._comparing",
        "Snapshot": "._snapshot",
        "assert_no_sync": "._no_sync",
        "bench_cuda": ".benchmarks.cuda",
        "Instrumentation": ".recording.instrument.patcher",
        "instrument": ".recording.instrument.patcher",
        "sweep": ".benchmarks.sweeps",
    }

    def __getattr__(name: str) -> object:
        """These names are loaded on first use, as most need NumPy, torch or wrapt."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = _HOMES.get(name, ".analysis.stats")
        return getattr(_importlib.import_module(module, __name__), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


def load_ipython_extension(shell: _typing.Any) -> None:
    """IPython calls this for `%load_ext fhelium_trace`."""
    from . import _extension

    _extension.load(shell)


def unload_ipython_extension(shell: _typing.Any) -> None:
    from . import _extension

    _extension.unload()


_register_exit()
