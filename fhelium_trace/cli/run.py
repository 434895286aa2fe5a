"""`fhelium-trace run`: trace a program that is not edited, and report however it ends."""

import argparse
import contextlib
import json
import os
import sys
import time
from typing import Any

from .._exit import import_numpy_safely, warn_unsaved
from ..data.layout import NVTX_HEARD, NVTX_TAKEN
from ..recording import session
from ..recording.api.options import make_spec
from ..recording.instrument.targets import parse_target, read_targets_file
from ..runs import housekeeping
from ..runtime import native_files
from ..runtime.environment import (
    NVTX_TOOL_VARIABLE,
    RUN_BLAS_VARIABLE,
    RUN_COPIES_VARIABLE,
    RUN_FOLDER_VARIABLE,
    RUN_MODE_VARIABLE,
    RUN_NVTX_VARIABLE,
    RUN_TARGETS_VARIABLE,
)
from ..runtime.settings import MODES
from ..runtime.thresholds import COPY_PERIOD_S
from . import supervision

_WITH_VALUE = ("-t", "--target", "--targets-file", "--every", "--mode", "-o", "--output")


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "run",
        help="trace a program without editing it",
        usage="%(prog)s [options] (script.py | -m module | -- command) [args]",
        description="Trace a program, and every process below it, without editing it.",
        allow_abbrev=False,
    )
    parser.add_argument(
        "-t",
        "--target",
        action="append",
        default=[],
        help="pkg.mod:function, pkg.mod:Class.method or pkg.mod:*; may be repeated"
        " (default: the functions in the script's own file)",
    )
    parser.add_argument(
        "--targets-file", action="append", default=[], metavar="F", help="one target a line"
    )
    parser.add_argument(
        "--deep",
        action="store_true",
        help="time every function of the project's own modules, the phases of known frameworks,"
        " and what --blas does",
    )
    parser.add_argument(
        "--blas", action="store_true", help="time BLAS, LAPACK and cuBLAS calls, by shape"
    )
    parser.add_argument("--nvtx", action="store_true", help="time the program's NVTX ranges")
    parser.add_argument(
        "--every",
        type=lambda text: int(text) if text.removeprefix("-").isdecimal() else text,
        metavar="N",
        help="device-time one call of a function in N, or with 'auto' as many as the budget allows"
        " (default: 1 for a target that is named in full, and else auto)",
    )
    parser.add_argument("--mode", type=str.lower, choices=MODES)
    parser.add_argument("-o", "--output", metavar="DIR", help="where the run is saved")
    parser.set_defaults(run=run)


def split_program(argv: list[str]) -> tuple[list[str], list[str]]:
    """Our arguments, and the program's, which no parser of ours may look at."""
    index = 1
    while index < len(argv) and argv[index].startswith("-") and argv[index] not in ("-", "--"):
        if argv[index].startswith("-m"):
            break
        index += 2 if argv[index] in _WITH_VALUE else 1
    return argv[:index], argv[index:]


def _command(program: list[str]) -> tuple[list[str], bool]:
    """The command line, and whether it is some launcher's and not Python's."""
    words = program[1:] if program[:1] == ["--"] else program
    if not words:
        raise ValueError("run needs a program: script.py, -m module, or -- command")
    if words is not program and not words[0].endswith(".py") and words[0] != "-m":
        return words, True
    if not words[0].startswith("-") and not os.path.exists(words[0]):
        raise ValueError(f"there is no script {words[0]}. To run a command, put -- before it.")
    return [sys.executable, *words], False


def _for_compiled_programs(has_blas: bool) -> dict[str, str]:
    current = session.current
    variables = {
        RUN_FOLDER_VARIABLE: current.member.folder,
        RUN_COPIES_VARIABLE: current.member.copies,
        RUN_MODE_VARIABLE: current.settings.mode,
    }
    if not has_blas or current.settings.mode == "off":
        return variables

    def after_theirs(name: str, value: str) -> None:
        variables[name] = ":".join(filter(None, [os.environ.get(name), value]))

    library = native_files.LIBRARY
    if " " in library:  # LD_PRELOAD would take that for a separator
        folder, library = os.path.split(library)
        after_theirs("LD_LIBRARY_PATH", folder)
    after_theirs("LD_PRELOAD", library)
    after_theirs("ASAN_OPTIONS", "verify_asan_link_order=0")  # else such a program refuses to start
    return {**variables, RUN_BLAS_VARIABLE: "1"}


def _nvtx_tool() -> str:
    """Another tool that has the variable comes first."""
    return os.environ.get(NVTX_TOOL_VARIABLE) or native_files.LIBRARY


def _for_nvtx(every: int) -> dict[str, str]:
    if session.current.settings.mode == "off":
        return {}
    return {NVTX_TOOL_VARIABLE: _nvtx_tool(), RUN_NVTX_VARIABLE: str(every)}


def _fold_meanwhile() -> None:
    """So that none of the program's processes has to."""
    live = session.current.member.live
    while True:
        time.sleep(COPY_PERIOD_S)
        with contextlib.suppress(OSError, MemoryError), live.turn(0) as has_turn:
            if has_turn and housekeeping.foldable_stores(live):
                import_numpy_safely()
                from ..runs.folding import fold

                fold(live)


def _report(targets: list[str], arguments: argparse.Namespace, has_launcher: bool) -> None:
    """Nothing that goes wrong here may change how the run ends."""
    try:
        supervision.allow_ctrl_c()
        import_numpy_safely()
        from .._saving import Asked, save_and_report

        outcome = NVTX_HEARD if _nvtx_tool() == native_files.LIBRARY else NVTX_TAKEN
        nvtx = outcome if arguments.nvtx else None
        save_and_report(Asked(targets, arguments.deep, arguments.blas, has_launcher, nvtx))
    except (Exception, KeyboardInterrupt) as error:
        warn_unsaved(error)


def run(arguments: argparse.Namespace) -> int:
    command, has_launcher = _command(arguments.program)
    targets = [parse_target(text) for text in arguments.target]
    targets += [target for file in arguments.targets_file for target in read_targets_file(file)]
    names = list(dict.fromkeys(target.text for target in targets))
    options = {} if arguments.every is None else {"every": arguments.every}
    # A wrong value is refused here, and not in the program.
    every = make_spec("run", {"every": "auto", **options}).every
    if arguments.nvtx:
        native_files.require_library("--nvtx")
    if arguments.blas:
        native_files.require_library("--blas")
    arguments.blas |= arguments.deep and os.path.exists(native_files.LIBRARY)
    given = {name: getattr(arguments, name) for name in ("mode", "output")}
    session.current.supervise({name: value for name, value in given.items() if value is not None})

    startup = os.path.join(os.path.dirname(__file__), "startup")
    environment = {
        **os.environ,
        **_for_compiled_programs(arguments.blas),
        **(_for_nvtx(every) if arguments.nvtx else {}),
        "PYTHONPATH": os.pathsep.join(filter(None, [startup, os.environ.get("PYTHONPATH")])),
        RUN_TARGETS_VARIABLE: json.dumps([names, has_launcher, arguments.deep, options]),
    }
    try:
        code = supervision.run_program(command, environment, _fold_meanwhile)
    except OSError as error:
        print(f"fhelium-trace: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126

    _report(names, arguments, has_launcher)
    if code < 0:
        supervision.end_by(-code)
    return code
