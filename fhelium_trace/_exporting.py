"""The setting `export`: reports that are written beside the saved run at exit."""

import os
from collections.abc import Sequence

from ._snapshot import Snapshot
from .data import directory
from .data.model import RunData, has_calls
from .recording import session
from .runtime import launchers
from .runtime.alerts import warn_once
from .runtime.settings import FORMAT_SUFFIXES


def _wanted(run: RunData) -> list[str]:
    """Under `run`, a program that sets `export` itself says so in its description."""
    asked = [each.get("export") for each in run.processes]
    theirs = [name for names in asked if isinstance(names, list) for name in names]
    return [name for name in FORMAT_SUFFIXES if name in (*session.current.settings.export, *theirs)]


def _write(run: RunData, saved: str, formats: Sequence[str]) -> list[str]:
    snapshot, written = Snapshot(run, [saved]), []
    for format in formats:
        path = saved.removesuffix(directory.SNAPSHOT_SUFFIX) + FORMAT_SUFFIXES[format]
        try:
            written.append(f"Exported: {snapshot.export(path, format, force=True)}")
        except KeyboardInterrupt:  # it ends the exports, not the report
            warn_once("export", f"the export of {path} was interrupted.")
            break
        except Exception as error:
            cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
            warn_once(f"export {format}", f"could not export {path}: {cause}")
    return written


def _of_ranks() -> list[str]:
    """Ranks under `run` write their own files, and print nothing."""
    ranks = sorted(directory.members_of(session.current.folder.path))
    remarks = []
    for suffix in FORMAT_SUFFIXES.values():
        if files := [rank + suffix for rank in ranks if os.path.isfile(rank + suffix)]:
            others = f" and {len(files) - 1:,} more, one for each rank" * (len(files) > 1)
            remarks.append(f"Exported: {files[0]}{others}")
    return remarks


def export_beside(run: RunData, saved: Sequence[str]) -> list[str]:
    """`saved` has the run's file, if there is one. Returns what the exit report should say."""
    formats = _wanted(run)
    if formats and has_calls(run) and not saved and not launchers.rank():
        has_output = session.current.settings.directory()
        cause = "the run was not saved" if has_output else "there is no output directory"
        warn_once("export", f"nothing was exported as {', '.join(formats)}, because {cause}.")
    return [remark for file in saved for remark in _write(run, file, formats)] + _of_ranks()
