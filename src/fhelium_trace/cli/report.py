"""`fhelium-trace report`: print a saved run."""

import argparse
import sys
from typing import Any

from .._api import report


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
    parser.add_argument("--all", action="store_true", help="merge every run in a directory")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from .._snapshot import read_paths

    # No warnings: the report has the same remarks.
    report(read_paths(arguments.paths, warn=False, every_run=arguments.all), file=sys.stdout)
    return 0
