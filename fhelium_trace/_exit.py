"""What happens when the program ends."""

import atexit
import contextlib
import functools
import mmap
import os
import shlex
import sys
from collections.abc import Iterator

from .recording import backend, session
from .recording.live_recording import stop_sampling
from .recording.own_work import own_work
from .runs import ancestors
from .runs.membership import only_serves_workers
from .runtime.alerts import warn_once
from .runtime.thresholds import EXIT_WAIT_S

# Saving releases the GIL thousands of times, mostly in imports. Beside a busy daemon thread,
# waiting Python's usual switch interval each time would delay the exit by minutes.
_SWITCH_INTERVAL_S = 2e-5
_NUMPY_BYTES = 256 << 20  # to import NumPy with one BLAS thread: conda's takes 192 MiB
_BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS")


def _died_of_ctrl_c() -> bool:
    traceback = getattr(sys, "last_traceback", None)
    is_outermost = traceback is not None and traceback.tb_frame.f_back is None
    interactive = hasattr(sys, "ps1") or sys.flags.inspect
    return is_outermost and not interactive and sys.last_type is KeyboardInterrupt


def _keep_ctrl_c_status() -> None:
    """After an uncaught Ctrl-C, Python ends by SIGINT, which is how a shell knows to stop a loop.

    Some versions lose that state if a string is executed meanwhile, as importing any dataclass
    does. Executing a string that raises KeyboardInterrupt restores the state.
    """
    if _died_of_ctrl_c():
        with contextlib.suppress(KeyboardInterrupt):
            exec("raise KeyboardInterrupt")


@contextlib.contextmanager
def _in_a_directory() -> Iterator[None]:
    try:
        os.getcwd()
    except FileNotFoundError:
        deleted = os.open(os.curdir, os.O_RDONLY)
    else:
        yield
        return
    try:
        os.chdir(os.path.dirname(__file__))
        yield
    finally:
        os.fchdir(deleted)
        os.close(deleted)


def import_numpy_safely() -> None:
    """Its BLAS ends the process if it gets no memory or no threads, and MKL also if the working
    directory has been deleted. Raises MemoryError if there may be too little."""
    if "numpy" in sys.modules:
        return
    try:
        mmap.mmap(-1, _NUMPY_BYTES, access=mmap.ACCESS_COPY).close()
    except OSError:
        raise MemoryError(f"reporting needs {_NUMPY_BYTES >> 20} MiB of address space") from None
    former = {name: os.environ[name] for name in _BLAS_THREADS if name in os.environ}
    os.environ.update(dict.fromkeys(_BLAS_THREADS, "1"))
    try:
        with _in_a_directory():
            import numpy  # noqa: F401
    finally:
        for name in _BLAS_THREADS:
            del os.environ[name]
        os.environ.update(former)


def warn_unsaved(error: BaseException) -> None:
    folder = session.current.member.copies
    hint = f" Try: fhelium-trace report {shlex.quote(folder)}" if os.path.isdir(folder) else ""
    warn_once("exit", f"the run could not be saved or reported: {error!r}.{hint}")


@functools.cache  # once, though the package may be reloaded
def register() -> None:
    """Older versions of multiprocessing end a forked child without calling atexit's handlers. A
    sibling has no root above it to export the run instead."""
    atexit.register(_finish)
    if not only_serves_workers():
        session.current.sample_from_start()
    util = sys.modules.get("multiprocessing.util")
    if util is None or not (util.process.parent_process() and session.current.member.master):
        return
    if next(ancestors.lineage()).is_forked:
        util.Finalize(None, _end_unless_ended, exitpriority=-sys.maxsize)


def _end_unless_ended() -> None:
    if session.current.ended_ns is None:
        _end()


def _finish() -> None:
    """The exit handler. If multiprocessing has yet to end or join its children, run after that."""
    util = sys.modules.get("multiprocessing.util")
    if util is not None and not util.is_exiting() and util.process.active_children():
        util.Finalize(None, _end, exitpriority=-sys.maxsize)
    else:
        _end()


def _hand_in(current: session.Session) -> None:
    member, settings = current.member, current.settings
    if member.is_supervisor or not (current.has_recorded or current.stores_below()):
        member.leave()
        for target, matched in () if member.is_supervised else current.targets.items():
            if member.is_root and not matched:
                warn_once(target, f"the target {target} never matched.")
        return
    if not member.owns_run:
        current.save_store()
    output, handed = settings.directory(), member.inherited_settings
    is_guests_own = member.is_root and handed and output not in (None, handed.directory())
    if member.owns_run or is_guests_own or (member.master and (settings.report or settings.export)):
        import_numpy_safely()
        from . import _saving

        if member.owns_run:
            _saving.save_and_report()
        elif member.master:
            _saving.report_as_sibling()
        else:
            _saving.save_as_guest(output or "")


@own_work
def _end() -> None:
    """Nothing that goes wrong here may change how the program ends."""
    current = session.current
    stop_sampling()
    current.ended_ns = backend.core.now_ns()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(min(interval, _SWITCH_INTERVAL_S))
    try:
        with contextlib.suppress(KeyboardInterrupt):  # Ctrl-C ends the wait, not the report
            current.wait(EXIT_WAIT_S)
        current.modes.close()
        _hand_in(current)
    except Exception as error:
        with contextlib.suppress(Exception):
            current.save_store()
        warn_unsaved(error)
    finally:
        sys.setswitchinterval(interval)
        backend.core.stop()
        _keep_ctrl_c_status()
