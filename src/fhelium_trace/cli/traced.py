"""The start of each Python process under `fhelium-trace run`."""

import json
import os
import sys
import sysconfig
import types

from ..recording.instrumenting import Instrumentation
from ..recording.main_module import watch_main
from ..recording.targets import MAIN, parse_target
from ..runtime.alerts import warn_once

VARIABLE = "_FHELIUM_TRACE_TARGETS"


def _is_installed(script: types.ModuleType) -> bool:
    file = getattr(script, "__file__", None) or ""
    return "site-packages" in file or file.startswith(sysconfig.get_path("stdlib"))


def begin() -> None:
    """With no targets, it is the script's own functions; but a launcher's are not the user's."""
    names, has_launcher = json.loads(os.environ.get(VARIABLE, "[[], true]"))
    handle = Instrumentation({})
    in_script = []
    for target in map(parse_target, names or [f"{MAIN}:*"]):
        if target.parts[0] == MAIN:
            in_script.append(target)
            continue
        try:
            handle.add(target)
        except (AttributeError, TypeError) as error:
            warn_once(target.text, f"{target.text} is not timed: {error}")

    def look(script: types.ModuleType) -> None:
        if names or not (has_launcher and _is_installed(script)):
            for target in in_script:
                handle.try_later(target, script, quietly=True)

    if names:
        for target in in_script:
            handle.expect(target)
    if in_script and "multiprocessing.resource_tracker" not in " ".join(sys.orig_argv):
        watch_main(look)
