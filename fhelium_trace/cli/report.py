"""`fhelium-trace report`: print or export a saved run."""

import argparse
import gc
import sys
from typing import Any

from .._snapshot import Snapshot, read_paths, report_of, write_text
from ..analysis.words import printable
from ..reports.formats import FOR_PEOPLE, FORMATS, format_of
from ..reports.view import SORTS, ViewOptions
from .watch import watch


def add_to(commands: Any) -> None:
    text = "print or export a saved run"
    parser = commands.add_parser("report", help=text, description=text, allow_abbrev=False)
    add = parser.add_argument
    add(
        "paths",
        nargs="*",
        metavar="PATH",
        help="snapshot files, or directories whose newest run is read; several are merged"
        " (default: the output directory)",
    )
    add("--all", action="store_true", help="merge every run in a directory")
    add(
        "--format",
        type=str.lower,
        choices=FORMATS,
        metavar="F",
        help=f"{', '.join(FORMATS)} (default: by FILE's suffix, or text on stdout)",
    )
    add("-o", "--output", metavar="FILE", help="write to FILE instead of stdout")
    add("--force", action="store_true", help="replace FILE if it exists")
    add("--sort", type=str.lower, choices=SORTS, metavar="BY", help=", ".join(SORTS))
    add("--filter", metavar="TEXT", help="only regions with TEXT in their path; * and ? are wild")
    add("--flagged", action="store_true", help="only regions that diverge or have a finding")
    add("--by-rank", action="store_true", help="show each rank's figures")
    add("--percentiles", action="store_true", help="show each region's percentiles and histogram")
    add("--full", action="store_true", help="show every region and finding, with none joined")
    add("--watch", action="store_true", help="follow a running program until it ends")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    view: Any = {name: getattr(arguments, name) for name in ViewOptions.__annotations__}
    output = None if arguments.output == "-" else arguments.output
    format = arguments.format or ("text" if output is None else format_of(output))
    if arguments.watch:
        if output is not None or format != "text" or arguments.all or arguments.paths[1:]:
            raise ValueError("--watch follows one run in one directory, as text on stdout")
        return watch(arguments.paths[0] if arguments.paths else None, view)

    # No warnings: the report has the same remarks, or else they are printed below.
    snapshot = read_paths(arguments.paths, warn=False, every_run=arguments.all)
    gc.disable()  # it would take a fifth of a large report's time, and free next to nothing
    try:
        _write(snapshot, output, format, view, force=arguments.force)
    finally:
        gc.enable()
    return 0


def _write(snapshot: Snapshot, output: str | None, format: str, view: Any, *, force: bool) -> None:
    if output is not None:
        try:
            snapshot.export(output, format, force=force, **view)
        except FileExistsError as error:
            if error.filename is None:
                raise ValueError(f"{output} exists. Pass --force to replace it.") from None
            raise ValueError(f"cannot write {output}: {error.filename} is no directory") from None
        except OSError as error:
            raise ValueError(f"cannot write {output}: {error.strerror or error}") from None
    elif format == "text":
        write_text(snapshot, sys.stdout, view)
    else:
        sys.stdout.buffer.write(snapshot.render(format, **view).encode())
    if output is not None or format not in FOR_PEOPLE:
        report = report_of(snapshot, view)
        lacks_calls = format == "perfetto" and not (len(report.run.journal) or report.run.clips)
        emptiness = report.emptiness or ("this run kept no single calls." if lacks_calls else None)
        for remark in filter(None, [emptiness, *report.remarks]):
            print(f"fhelium-trace: {printable(remark)}", file=sys.stderr)
