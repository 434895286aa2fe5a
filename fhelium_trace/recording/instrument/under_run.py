"""The start of each Python process under `fhelium-trace run`."""

import atexit
import json
import os
import sys
import types
from collections.abc import Collection
from typing import NamedTuple

from ...runs.membership import is_worker
from ...runtime import imports
from ...runtime.alerts import warn_once
from ...runtime.environment import RUN_TARGETS_VARIABLE
from .. import code_owners, nvtx_ranges, session
from . import in_place, main_script, stand_ins
from .attributes import Attributes
from .patcher import Patcher
from .targets import MAIN, Target, parse_target

_SCRIPT_VARIABLE = "_FHELIUM_TRACE_SCRIPT"
# `-m` with one of these names what runs the project, and not the project.
_LAUNCHERS = ("torch", "accelerate", "deepspeed", "mpi4py", "pytest", "unittest", "coverage", "pdb")


class _Script(NamedTuple):
    folder: str  # the one that Python is about to put first on sys.path
    module: str  # the name by which it could be imported
    package: str = ""  # the top-level one, if it was named by -m


def _find_script() -> _Script:
    """The script that this process runs. A worker has its parent's."""
    if is_worker() and _SCRIPT_VARIABLE in os.environ:
        return _Script(*json.loads(os.environ[_SCRIPT_VARIABLE]))
    first = sys.argv[0]
    if first == "-m":
        module = sys.orig_argv[-len(sys.argv)].removeprefix("-m")
        script = _Script(".", module, module.partition(".")[0])
    elif first in ("", "-", "-c"):
        script = _Script(".", "")
    else:
        folder, file = os.path.split(os.path.realpath(first))
        script = _Script(first if os.path.isdir(first) else folder, file.removesuffix(".py"))
    script = script._replace(folder=os.path.realpath(script.folder))
    os.environ[_SCRIPT_VARIABLE] = json.dumps(script)
    return script


def _as_the_scripts(target: Target, script: _Script) -> Target | None:
    """`solver:step` also means the script, if that is solver.py."""
    if target.parts[0] == MAIN:
        return target
    if script.module not in target.module_names():
        return None
    return Target(target.text, (MAIN, *target.parts[script.module.count(".") + 1 :]), 1)


def begin(loaded_before: Collection[str]) -> None:
    """With no targets, it is the script's own functions; but a launcher's are not the user's."""
    imports.hide(sys.modules.keys() - loaded_before)
    session.shell_events.await_shell()
    nvtx_ranges.cap_packages_memory()
    asked = os.environ.get(RUN_TARGETS_VARIABLE, "[[], true, false, {}]")
    names, has_launcher, is_deep, options = json.loads(asked)
    script, patcher = _find_script(), Patcher(attributes := Attributes(options))
    targets = [parse_target(name) for name in names or [f"{MAIN}:*"] * (not is_deep)]
    in_script = [found for target in targets if (found := _as_the_scripts(target, script))]
    for target in (each for each in targets if each.parts[0] != MAIN):
        try:
            patcher.add(target)
        except (AttributeError, TypeError) as error:
            warn_once(target.text, f"{target.text} is not timed: {error}")
    # Else the program's globals would be freed later than usual, when its imports are gone.
    atexit.register(attributes.let_go)
    project = None
    if is_deep:
        from .deep import Project

        package = "" if script.package in _LAUNCHERS else script.package
        project = Project(script.folder, package, options)

    def look(module: types.ModuleType) -> None:
        is_users = not (
            has_launcher and code_owners.is_installed(vars(module).get("__file__") or "")
        )
        for target in in_script if names or is_users else ():
            patcher.try_later(target, module, MAIN, quietly=True)
        if project and is_users:
            project.look(module)

    if names:
        for target in in_script:
            patcher.expect(target)
    if (in_script or project) and "multiprocessing.resource_tracker" not in " ".join(sys.orig_argv):
        on_module = project.on_module if project else None
        if not (in_place.is_available() and main_script.watch(look, on_module)):
            stand_ins.watch_main(look)
            if project:
                imports.watch_imports(project.has, project.look)
