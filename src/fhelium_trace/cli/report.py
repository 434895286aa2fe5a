"""`fhelium-trace report`: print a saved run."""

import argparse
import sys
from typing import Any

from .._api import report
from ..reports.text import printable


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "report", help="print a saved run", description="Print a saved run."
    )
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="snapshot files, or directories whose newest run is read; several are merged"
        " (default: the output directory)",
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from .._snapshot import read_paths

    try:
        snapshot = read_paths(arguments.paths, warn=False)  # the report has the remarks
    except (ValueError, OSError) as error:
        named = isinstance(error, OSError) and error.filename
        cause = f"cannot read {error.filename}: {error.strerror}" if named else str(error)  # type: ignore[union-attr]
        print(f"fhelium-trace: {printable(cause)}", file=sys.stderr)
        return 2
    report(snapshot, file=sys.stdout)
    return 0
