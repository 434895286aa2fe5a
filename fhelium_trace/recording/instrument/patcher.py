"""`instrument`: finds what targets mean, now or at an import, and has it timed."""

import contextlib
import functools
import importlib.util
import inspect
import sys
import types
import weakref
from typing import TYPE_CHECKING, Any

from ...runtime.alerts import pass_on_if_the_programs, suggestion, warn_once
from ...runtime.imports import when_imported
from ...runtime.settings import whole
from .. import session
from ..api.options import Options
from ..blas_hooks import hook_blas
from ..nvtx_ranges import hear_nvtx
from ..own_work import own_work
from ..switches import Use
from . import kinds, patches
from .attributes import Attributes
from .layers import Layers
from .targets import Target, parse_target

if TYPE_CHECKING:
    from typing_extensions import Unpack

_ABSENT = object()


def _is_submodule(owner: Any, name: str) -> bool:
    with contextlib.suppress(ImportError, ValueError):
        if kinds.is_a(owner, types.ModuleType) and "__path__" in patches.own_attributes(owner):
            return importlib.util.find_spec(f"{owner.__name__}.{name}") is not None
    return False


def _step(owner: Any, name: str) -> Any:
    """The attribute, or _ABSENT. Only a module or a C library may make it on demand."""
    found = patches.own_attributes(owner).get(name, _ABSENT)
    if found is _ABSENT:
        found = inspect.getattr_static(owner, name, _ABSENT)
    if found is _ABSENT and kinds.makes_attributes(owner):
        return getattr(owner, name, _ABSENT)
    return found


class Patcher:
    """Times targets, now or later, and restores them."""

    _only_public = True  # of the members that a wildcard means

    def __init__(self, attributes: Attributes) -> None:
        self._attributes, self.layers = attributes, Layers(attributes)
        self._waiting: set[Target] = set()
        self._seen: dict[tuple[int, str], tuple[Any, int]] = {}

    @own_work
    def undo(self) -> None:
        self.layers.undo()
        self._attributes.undo()
        session.current.forget_targets(target.text for target in self._waiting)
        self._waiting.clear()

    def _is_new(self, owner: Any, name: str, value: Any) -> bool:
        """The script's globals are looked at again and again. A class may have grown."""
        size = len(vars(value)) if kinds.is_a(value, type) else 0
        reference, former_size = self._seen.get((id(owner), name), (None, -1))
        if reference and size == former_size and reference() is value:
            return False
        with contextlib.suppress(TypeError):
            self._seen[id(owner), name] = weakref.ref(value), size
        return True

    def _time_member(
        self, owner: Any, path: tuple[str, ...], module: str, *, is_named: bool
    ) -> None:
        """No reference to a function is held here, since `Attributes` counts those."""
        name, kind = ".".join(path), type(_step(owner, path[-1]))
        try:
            if issubclass(kind, type):
                value = _step(owner, path[-1])
                for method in self._members(value):
                    label = f"{name}.{method}", module
                    self._attributes.time(value, method, label, is_named=False)
            elif kinds.is_module(_step(owner, path[-1])):
                self.layers.add_whole(_step(owner, path[-1]), (name, module), is_named=is_named)
            else:
                self._attributes.time(owner, path[-1], (name, module), is_named=is_named)
        except (TypeError, AttributeError) as error:  # not callable, or a C type's
            if is_named:
                raise TypeError(f"{module}:{name} cannot be timed: {error}") from None
            self._attributes.caveats[name] = "left-alone"

    def _members(self, owner: Any) -> list[str]:
        """What `*` means, less what has been seen."""
        if kinds.is_a(owner, type):
            return kinds.methods(owner, only_public=self._only_public)
        return [
            name
            for name, value in list(patches.own_attributes(owner).items())
            if (callable(value) or kinds.is_kernel(value))
            and self._is_new(owner, name, value)
            and kinds.is_own_member(owner, name, value, only_public=self._only_public)
        ]

    def time_all(self, owner: Any, path: tuple[str, ...], module: str) -> bool:
        """False if there is nothing to time."""
        names = self._members(owner)
        for name in names:
            self._time_member(owner, (*path, name), module, is_named=False)
            self._is_new(owner, name, _step(owner, name))  # notes its stand-in as seen
        self._attributes.tell_caveats()
        return bool(names)

    def _apply(self, target: Target, module: Any, home: str, quietly: bool = False) -> bool:
        """False if the target lies in a submodule that has yet to be imported."""
        owner, path = module, target.parts[home.count(".") + 1 :]
        for depth, step in enumerate(path):
            is_last = depth == len(path) - 1
            if not is_last and target.module_parts is None and _is_submodule(owner, step):
                return False
            if step != "*" and _step(owner, step) is _ABSENT:
                place = ".".join([home, *path[:depth]])
                hint = "" if quietly else suggestion(step, kinds.attribute_names(owner), 3)
                raise AttributeError(f"{place} has no {step!r}.{hint}")
            owner = owner if is_last else _step(owner, step)
        if path[-1] != "*":
            self._time_member(owner, path, home, is_named=True)
            self._attributes.tell_caveats()
        elif not self.time_all(owner, path[:-1], home) and target in self._waiting:
            raise AttributeError(f"{target.text} matches no function or class")
        self._waiting.discard(target)
        session.current.note_target(target.text, matched=True)
        return True

    @own_work
    def try_later(self, target: Target, module: Any, home: str, *, quietly: bool = False) -> None:
        """From an import hook or the script's watcher, where nothing may be raised."""
        try:
            self._apply(target, module, home, quietly)
        except Exception as error:
            pass_on_if_the_programs(error)
            if not quietly:
                warn_once(target.text, f"{target.text} is not timed: {error}")

    def expect(self, target: Target) -> None:
        self._waiting.add(target)
        session.current.note_target(target.text, matched=False)

    @own_work
    def add(self, target: Target) -> None:
        self.expect(target)
        names = target.module_names()
        loaded = next((name for name in names if sys.modules.get(name) is not None), None)
        if loaded and self._apply(target, sys.modules[loaded], loaded):
            return

        def on_import(home: str, module: types.ModuleType) -> None:
            if target in self._waiting:
                self.try_later(target, module, home)

        for name in names[: names.index(loaded)] if loaded else names:
            when_imported(name, functools.partial(on_import, name))


class Instrumentation(contextlib.AbstractContextManager["Instrumentation"]):
    """What one of the `instrument` functions times. `undo()`, or leaving a `with`, ends that."""

    def __init__(self, _patcher: Patcher | Use) -> None:
        self._patcher = _patcher

    def undo(self) -> None:
        self._patcher.undo()

    def __exit__(self, *error: object) -> None:
        self.undo()


def instrument(
    *targets: Any, depth: int | None = None, **options: "Unpack[Options]"
) -> Instrumentation:
    """Time functions without editing them: now, or when their module is imported.

    A target is "pkg.mod:function", "pkg.mod:Class.method", "pkg.mod:*", or a torch.nn.Module, whose
    submodules down to `depth` (default: all) are timed under their names. `every` defaults to 1 for
    a target that is named in full, and to "auto" for the members of a wildcard, class or model.
    """
    if not targets or not all(isinstance(each, str) or kinds.is_module(each) for each in targets):
        raise TypeError(
            "instrument takes names such as 'pkg.mod:function', or a torch.nn.Module."
            " For a function that you hold, use timed(function)."
        )
    depth = None if depth is None else whole("depth", depth, 1)
    parsed = [parse_target(each) if isinstance(each, str) else each for each in targets]
    patcher = Patcher(Attributes(options))
    try:
        for target in parsed:
            if isinstance(target, Target):
                patcher.add(target)
            else:
                patcher.layers.add(target, depth)
    except BaseException:
        patcher.undo()
        raise
    return Instrumentation(patcher)


def instrument_blas(**options: "Unpack[Options]") -> Instrumentation:
    """Time BLAS, LAPACK and cuBLAS calls, by routine and shape, also in libraries loaded later.

    Options: every (for cuBLAS; default "auto"), warmup, sync, root and expected_interval_ms.
    """
    return Instrumentation(hook_blas(options))


def instrument_nvtx(**options: "Unpack[Options]") -> Instrumentation:
    """Make regions of the program's NVTX ranges. Call it first: a binary that has already used NVTX
    is not heard.

    Options: every (default "auto"), device, warmup, sync, root and expected_interval_ms.
    """
    return Instrumentation(hear_nvtx(options))
