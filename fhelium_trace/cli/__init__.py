"""The `fhelium-trace` command: one module a verb. Private but for the command itself."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from ..recording import backend
from ..runtime.version import VERSION

_VERBS = ("run", "report", "compare", "advise", "config", "doctor")


def _parse(argv: list[str]) -> argparse.Namespace:
    from . import run

    parser = argparse.ArgumentParser(
        prog="fhelium-trace",
        description="Trace mixed CPU/GPU programs, and read the saved runs.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "--version", action="version", version=f"%(prog)s {VERSION} ({backend.core.NAME} recorder)"
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    # The others load NumPy, for which the program under `run` should not have to wait.
    for verb in argv[:1] if argv[:1] == ["run"] else _VERBS:
        importlib.import_module(f".{verb}", __name__).add_to(commands)
    ours, program = run.split_program(argv) if argv[:1] == ["run"] else (argv, [])
    return parser.parse_args(ours, argparse.Namespace(program=program, status=0))


def _complain(text: str) -> None:
    from ..analysis.words import printable

    print(f"fhelium-trace: {printable(text)}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse(list(sys.argv[1:] if argv is None else argv))
    try:
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except (ValueError, ImportError) as error:
        _complain(str(error))
        return 2
    except OSError as error:
        if error.filename:
            _complain(f"cannot read {error.filename}: {error.strerror}")
            return 2
        # Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):  # as under `| head`
            return int(arguments.status)
        _complain(f"cannot write the report: {error.strerror}")
        return 2
    return status
