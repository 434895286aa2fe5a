"""`advise`: would offloading a run's BLAS and LAPACK calls pay?"""

from typing import Any

from ._snapshot import Snapshot, report_of
from .analysis.blas import importing_ns
from .analysis.overflow import overflow_of
from .analysis.stats import plain
from .data.run_times import elapsed_ns
from .offload import report, routines
from .offload.advice import Prediction, predict
from .offload.replay import replay_all
from .offload.shapes import calls_at_once, shape_calls, why_no_shapes
from .recording import session
from .recording.own_work import own_work
from .runtime.settings import number

TIME_LIMIT_S = 60


class Advice:
    """What `advise` predicts. Read it with `str` or `to_dict`."""

    def __init__(self, _prediction: Prediction) -> None:
        self._prediction = _prediction

    def to_dict(self) -> dict[str, Any]:
        """Plain, strict JSON data."""
        return dict(plain(self._prediction))

    def __str__(self) -> str:
        return report.render(self._prediction)

    def _repr_html_(self) -> str:
        return report.render_html(self._prediction)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self).rstrip())

    def __repr__(self) -> str:
        return f"<Advice: {self._prediction.conclusion}>"


@own_work
def advise(
    snapshot: Snapshot, *, library: str | None = None, time_limit_s: float = TIME_LIMIT_S
) -> Advice:
    """Replay the run's BLAS and LAPACK shapes on this machine's GPU, and predict an offload's time.

    library: "cupy" or "torch"; by default CuPy, if it is installed.
    time_limit_s: no further shape is begun after this long. The costliest come first.
    """
    read, name = report_of(snapshot), routines.checked_library(library)
    run = read.run
    limit_s = number("the time limit", time_limit_s, inclusive=False)
    if not (shapes := shape_calls(run)):
        raise ValueError(why_no_shapes(run))
    with session.current.modes.paused():
        opened = routines.open_library(name)
        outcomes = dict(zip(shapes, replay_all(opened, shapes, limit_s), strict=True))
    about = opened.name, opened.version, opened.gpu
    times_ms = elapsed_ns(run.processes) / 1e6, importing_ns(run, read.analysis.profiler) / 1e6
    return Advice(predict(about, *times_ms, calls_at_once(run), outcomes, overflow_of(run)))
