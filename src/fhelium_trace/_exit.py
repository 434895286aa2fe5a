"""What happens when the program ends."""

import contextlib

from .recording import backend, session
from .runtime.alerts import warn_once
from .runtime.thresholds import EXIT_WAIT_S


def finish() -> None:
    """Nothing that goes wrong here may change how the program ends."""
    current = session.current
    current.ended_ns = backend.core.now_ns()
    try:
        with contextlib.suppress(KeyboardInterrupt):  # Ctrl-C ends the wait, not the report
            current.wait(EXIT_WAIT_S)
        if current.is_root and (current.has_recorded or current.child_stores()):
            from ._saving import save_and_report

            save_and_report()
    except Exception as error:
        warn_once("exit", f"the run could not be saved or reported: {error!r}")
    finally:
        backend.core.stop()
