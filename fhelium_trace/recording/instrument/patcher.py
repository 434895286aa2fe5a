"""`instrument`: times code that is not edited, by patching it."""

import contextlib
import functools
import importlib.util
import inspect
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import wrapt

from ...runtime.alerts import pass_on_if_the_programs, suggestion, warn_once
from ...runtime.settings import whole
from .. import own_work, session
from ..api.decorators import Decorator, is_module, is_timed, public_methods
from ..api.options import Options
from . import models
from .patches import Patch, patch
from .targets import MAIN, Target, parse_target

if TYPE_CHECKING:
    from typing_extensions import Unpack


def _members(module: types.ModuleType) -> list[str]:
    """What `*` means: the functions and classes that are the module's own, or in its `__all__`."""
    exported, is_script = vars(module).get("__all__", ()), module.__name__.endswith("main__")
    names = []
    for name, value in list(vars(module).items()):
        is_class = issubclass(type(value), type)
        is_function = inspect.isroutine(value) or type(value).__name__ in ("fortran", "ufunc")
        if (is_class or is_function) and (is_script or not name.startswith("_")):
            home = getattr(value, "__module__", None) or module.__name__
            if name in exported or f"{home}.".startswith(f"{module.__name__}."):
                names.append(name)
    return names


def _is_submodule(owner: Any, name: str) -> bool:
    with contextlib.suppress(ImportError, ValueError):
        if isinstance(owner, types.ModuleType) and hasattr(owner, "__path__"):
            return importlib.util.find_spec(f"{owner.__name__}.{name}") is not None
    return False


def _bound(function: Callable[..., Any], owner: Any, replaced: Any) -> Any:
    return types.MethodType(function, owner)


class Patcher:
    """Patches targets, now or later, and restores them."""

    def __init__(self, options: Any) -> None:
        self._active = True
        self._decorator = Decorator(None, options)
        self._patches: dict[tuple[int, str], list[Patch]] = {}
        self._waiting: set[Target] = set()

    def undo(self) -> None:
        self._active = False
        for patches in reversed(self._patches.values()):
            for each in patches:
                each.release()
        self._patches.clear()
        session.current.forget_targets(target.text for target in self._waiting)

    def _patch(self, owner: Any, attribute: str, name: str, module: str) -> None:
        own_work.patched.add((name, module))
        is_forward = is_module(owner) and attribute == "forward"

        def make_timed(original: Any) -> Any:
            if is_forward and not is_timed(vars(owner).get("forward")):
                return self._decorator.forward_of(owner, (name, module))
            return (
                None if is_timed(original) else self._decorator.labelled(original, (name, module))
            )

        self._hold(owner, attribute, make_timed)
        if is_forward and isinstance(vars(owner).get("forward"), types.MethodType):
            for helper, function in models.COPY_METHODS.items():
                self._hold(owner, helper, functools.partial(_bound, function, owner))

    def _hold(self, owner: Any, attribute: str, make_timed: Callable[[Any], Any]) -> None:
        held = self._patches.setdefault((id(owner), attribute), [])
        current = inspect.getattr_static(owner, attribute, None)
        if not any(each.stand_in is current for each in held) and (
            made := patch(owner, attribute, make_timed)
        ):
            held.append(made)

    def _patch_member(
        self, owner: Any, path: tuple[str, ...], module: str, *, strict: bool
    ) -> None:
        value, name = getattr(owner, path[-1]), ".".join(path)
        try:
            if isinstance(value, type):
                for method in public_methods(value):
                    self._patch(value, method, f"{name}.{method}", module)
            elif is_module(value):
                self._patch(value, "forward", name, module)
            else:
                self._patch(owner, path[-1], name, module)
        except (TypeError, AttributeError) as error:  # not callable, or a C type's
            if strict:
                raise TypeError(f"{module}:{name} cannot be timed: {error}") from None

    def _apply(self, target: Target, module: types.ModuleType, skipped: int) -> bool:
        """False if the target lies in a submodule that has yet to be imported."""
        owner: Any = module
        path = target.parts[skipped:]
        for depth, step in enumerate(path):
            is_last = depth == len(path) - 1
            if not is_last and target.module_parts is None and _is_submodule(owner, step):
                return False
            if step != "*" and not hasattr(owner, step):
                place = ".".join(target.parts[: skipped + depth])
                raise AttributeError(f"{place} has no {step!r}.{suggestion(step, dir(owner), 3)}")
            owner = owner if is_last else getattr(owner, step)
        home = ".".join(target.parts[:skipped])
        if path[-1] != "*":
            self._patch_member(owner, path, home, strict=True)
            return True
        names = public_methods(owner) if isinstance(owner, type) else _members(owner)
        for name in names:
            self._patch_member(owner, (*path[:-1], name), home, strict=False)
        if not names:
            raise AttributeError(f"{target.text} matches no function or class")
        return True

    def _matched(self, target: Target) -> None:
        self._waiting.discard(target)
        session.current.note_target(target.text, matched=True)

    def try_later(self, target: Target, module: types.ModuleType, *, quietly: bool = False) -> None:
        """From an import hook or the script's watcher, where nothing may be raised."""
        name = MAIN if target.parts[0] == MAIN else module.__name__
        try:
            if self._active and self._apply(target, module, name.count(".") + 1):
                self._matched(target)
        except Exception as error:
            pass_on_if_the_programs(error)
            if not quietly:
                warn_once(target.text, f"{target.text} is not timed: {error}")

    def expect(self, target: Target) -> None:
        self._waiting.add(target)
        session.current.note_target(target.text, matched=False)

    def add(self, target: Target) -> None:
        self.expect(target)
        names = target.module_names()
        loaded = next((name for name in names if sys.modules.get(name) is not None), None)
        if loaded is not None and self._apply(target, sys.modules[loaded], loaded.count(".") + 1):
            self._matched(target)
            return

        def on_import(module: types.ModuleType) -> None:
            if target in self._waiting:  # a lazy package may have replaced itself in sys.modules
                self.try_later(target, sys.modules.get(module.__name__, module))

        for name in names[: names.index(loaded)] if loaded else names:
            wrapt.register_post_import_hook(on_import, name)

    def add_model(self, model: Any, depth: int | None) -> None:
        scripted = sys.modules["torch"].jit.ScriptModule
        for name, module in getattr(model, "_orig_mod", model).named_modules():
            if (
                name
                and (depth is None or name.count(".") < depth)
                and not isinstance(module, scripted)
            ):
                self._patch(module, "forward", name, "")


class Instrumentation:
    """What `instrument` has patched, or will patch. `undo()`, or leaving a `with`, restores it."""

    def __init__(self, _patcher: Patcher) -> None:
        self._patcher = _patcher

    def undo(self) -> None:
        self._patcher.undo()

    def __enter__(self) -> "Instrumentation":
        return self

    def __exit__(self, *error: object) -> None:
        self.undo()


def instrument(
    *targets: Any, depth: int | None = None, **options: "Unpack[Options]"
) -> Instrumentation:
    """Time functions without editing them: now, or when their module is imported.

    A target is "pkg.mod:function", "pkg.mod:Class.method", "pkg.mod:*", or a torch.nn.Module, whose
    submodules down to `depth` (default: all) are timed under their names.
    """
    if not targets or not all(isinstance(each, str) or is_module(each) for each in targets):
        raise TypeError(
            "instrument takes names such as 'pkg.mod:function', or a torch.nn.Module."
            " For a function that you hold, use timed(function)."
        )
    depth = None if depth is None else whole("depth", depth, 1)
    parsed = [parse_target(each) if isinstance(each, str) else each for each in targets]
    patcher = Patcher(options)
    try:
        for target in parsed:
            if isinstance(target, Target):
                patcher.add(target)
            else:
                patcher.add_model(target, depth)
    except BaseException:
        patcher.undo()
        raise
    return Instrumentation(patcher)
