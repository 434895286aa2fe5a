"""The setting `export`: reports that are written beside the saved run at exit."""

import os

from ._snapshot import Snapshot
from .data.model import RunData, has_figures
from .recording import session
from .runs import pruning
from .runtime.alerts import warn_once
from .runtime.settings import FORMAT_SUFFIXES


def _wanted(run: RunData) -> list[str]:
    """Under `run`, a program that sets `export` itself says so in its description."""
    asked = [each.get("export") for each in run.processes]
    theirs = [name for names in asked if isinstance(names, list) for name in names]
    return [name for name in FORMAT_SUFFIXES if name in (*session.current.settings.export, *theirs)]


def export_beside(run: RunData, saved: str | None) -> list[str]:
    """`saved` is the run's file or live folder, if there is one. Returns the files' paths."""
    current, formats, written = session.current, _wanted(run), list[str]()
    launch = current.member.launch
    if formats and has_figures(run) and not saved and not (launch and launch.rank):
        has_output = current.settings.directory()
        cause = "the run was not saved" if has_output else "there is no output directory"
        warn_once("export", f"nothing was exported as {', '.join(formats)}, because {cause}.")
    snapshot = Snapshot(run, [saved or ""])
    for format in formats if saved else ():
        path = os.path.splitext(saved or "")[0] + FORMAT_SUFFIXES[format]
        try:
            written.append(str(snapshot.export(path, format, force=True)))
            pruning.note_export(saved or "", FORMAT_SUFFIXES[format])
        except KeyboardInterrupt:  # it ends the exports, not the report
            warn_once("export", f"the export of {path} was interrupted.")
            break
        except Exception as error:
            cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
            warn_once(f"export {format}", f"could not export {path}: {cause}")
    return written


def exports_in_words(paths: list[str]) -> list[str]:
    by_suffix: dict[str, list[str]] = {}
    for path in paths:
        by_suffix.setdefault(os.path.basename(path).partition(".")[2], []).append(path)
    return [
        f"Exported: {first}" + (f" and {len(rest):,} more, one for each rank" if rest else "")
        for first, *rest in by_suffix.values()
    ]
