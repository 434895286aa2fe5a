"""Saves the run: at `dump`, and at exit."""

import contextlib
import os
import sys

from ._snapshot import Snapshot, write_text
from .data import directory
from .data.archive import write_archive
from .data.loading import Loader
from .data.model import RunData, merge_runs
from .recording import session
from .recording.live_recording import warn_unwritable
from .runtime.alerts import writing_to_stderr
from .runtime.settings import default_directory
from .runtime.thresholds import EXIT_WAIT_S


def _collect(loader: Loader) -> RunData:
    """This process's figures and, in the root, those of its forked children."""
    current = session.current
    children = loader.read_each(current.child_stores()) if current.is_root else []
    return merge_runs([current.read(), *children])


def _save_in(folder: str, run: RunData) -> str:
    current = session.current
    name = current.run if current.is_root else directory.new_run_name()
    path = os.path.join(folder, name + directory.SNAPSHOT_SUFFIX)
    directory.make(folder)
    write_archive(run, path)
    if folder == default_directory():
        with contextlib.suppress(OSError):
            directory.prune(folder)
    return path


def save_now(path: str | None) -> str:
    target = session.current.settings.directory() if path is None else path
    if not target:
        raise ValueError("dump needs a path when output is False" if path is None else "empty path")
    session.current.wait(EXIT_WAIT_S)
    run = _collect(Loader())
    if path is None or os.path.isdir(target) or target.endswith(os.sep):
        return _save_in(target, run)
    Snapshot(run).save(target)
    return target


def save_and_report() -> None:
    """The root's last act."""
    current, loader = session.current, Loader()
    output, sources = current.settings.directory(), []
    run = _collect(loader)
    recorded = bool(Snapshot(run)._analysis.tree)
    if output and recorded:
        try:
            sources.append(_save_in(output, run))
        except OSError as error:
            warn_unwritable(output, error)
    if sources or not recorded:  # otherwise the live stores are all there is
        current.close()
    if recorded and current.settings.report:
        with contextlib.suppress(OSError, ValueError, AttributeError):  # closed or missing streams
            sys.stdout.flush()  # so that the table comes last in a shared log
        with writing_to_stderr():
            write_text(Snapshot(run, sources, loader.remarks), sys.stderr)
