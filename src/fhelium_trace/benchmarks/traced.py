"""The GPU's own account of a benchmark's work, from CUPTI."""

import contextlib
from collections.abc import Iterator

from ..recording import session
from ..recording.exact import Unavailable
from ..runtime.thresholds import EXIT_WAIT_S


@contextlib.contextmanager
def traced_work() -> Iterator[None]:
    try:
        with session.current.exact.borrowed():
            yield
    except Unavailable as reason:
        raise RuntimeError(
            f"method='exact' cannot be used, because {reason}. Use method='kernel'."
        ) from None


def busy_ms() -> float:
    """A running total of the time in which the GPU had work. Synchronise first."""
    return session.current.exact.fold(EXIT_WAIT_S) / 1e6
