"""The `fhelium-trace` command: one module a verb. Private but for the command itself."""

import argparse
import os
import sys
from collections.abc import Sequence

from ..recording import backend
from ..runtime.version import VERSION
from . import report


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="fhelium-trace", description="Read the runs that fhelium_trace has saved."
    )
    parser.add_argument(
        "--version", action="version", version=f"%(prog)s {VERSION} ({backend.core.NAME} recorder)"
    )
    report.add_to(parser.add_subparsers(title="commands", metavar="COMMAND", required=True))
    arguments = parser.parse_args(argv)
    try:
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except OSError as error:
        # Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):  # as under `| head`
            return 0
        print(f"fhelium-trace: cannot write the report: {error.strerror}", file=sys.stderr)
        return 1
    return status
