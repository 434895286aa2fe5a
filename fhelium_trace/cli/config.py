"""`fhelium-trace config`: how to build a C, C++ or Fortran program with regions."""

import argparse
from typing import Any

from ..runtime import native_files as files

_ANSWERS = {
    "--cflags": ("the flags for compiling C and C++", f"-I{files.INCLUDE_FOLDER}"),
    "--fortran": ("the Fortran module's source, to compile before yours", files.FORTRAN_MODULE),
    "--libs": (
        "the flags for linking, with an rpath",
        f"-L{files.LIBRARY_FOLDER} -Xlinker -rpath -Xlinker {files.LIBRARY_FOLDER} -lfhelium_trace",
    ),
    "--cmake-dir": ("the value for -Dfhelium_trace_DIR", files.CMAKE_FOLDER),
    "--pkg-config-path": ("the folder for PKG_CONFIG_PATH", files.PKG_CONFIG_FOLDER),
}


def add_to(commands: Any) -> None:
    text = "print the flags for building a C, C++ or Fortran program with regions"
    parser = commands.add_parser("config", help=text, description=text, allow_abbrev=False)
    for flag, (meaning, _) in _ANSWERS.items():
        parser.add_argument(flag, dest="flags", action="append_const", const=flag, help=meaning)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    files.require_library("a compiled program")
    if arguments.flags:
        print(*(_ANSWERS[flag][1] for flag in arguments.flags))
    else:
        print(*(f"{flag:18} {answer}" for flag, (_, answer) in _ANSWERS.items()), sep="\n")
    return 0
