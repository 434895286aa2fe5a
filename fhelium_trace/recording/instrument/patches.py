"""Replaces one attribute, and its aliases, with a timed stand-in; and puts them back."""

import contextlib
import functools
import inspect
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from .proxies import TimedCallable, is_published
from .wrappers import retire

_ABSENT = object()
_PACKAGE = __name__.partition(".")[0]
_active: dict[int, "Patch"] = {}  # by the id of the stand-in


def _rebind_aliases(home: types.ModuleType, old: Any, new: Any) -> None:
    """Replace `old` in every loaded module outside this package, which must not time itself."""
    is_script = home.__name__.endswith("main__")  # which nobody imports from
    for name, module in [(home.__name__, home)] if is_script else list(sys.modules.items()):
        if issubclass(type(module), types.ModuleType) and name.partition(".")[0] != _PACKAGE:
            namespace = object.__getattribute__(module, "__dict__")  # a lazy module stays lazy
            for alias in [alias for alias, value in list(namespace.items()) if value is old]:
                namespace[alias] = new


def _functions(member: Any) -> list[Any]:
    if isinstance(member, property):
        return [member.fget, member.fset, member.fdel]
    if isinstance(member, functools.cached_property):
        return [member.func]
    is_bound = isinstance(member, (classmethod, staticmethod, types.MethodType))
    return [member.__func__ if is_bound else member]


class _Attributes(dict[str, Any]):
    """A stand-in's `__dict__`. It hides two entries from `functools.wraps`, which would copy them
    to the program's own decorators."""

    def __iter__(self) -> Iterator[str]:
        return (name for name in super().__iter__() if name not in ("__call__", "__signature__"))

    def keys(self) -> Any:
        return list(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def _show_signature(stand_in: types.FunctionType, original: Any) -> None:
    """For `getfullargspec`, unless it would keep `eval_str=True` from evaluating annotations."""
    with contextlib.suppress(AttributeError, NameError, TypeError, ValueError):
        if not any(isinstance(each, str) for each in original.__annotations__.values()):
            vars(stand_in)["__signature__"] = inspect.signature(original)


class Patch:
    """One replaced attribute. Its users share it, so that the target is timed only once."""

    def __init__(self, owner: Any, attribute: str, original: Any, timed: Any) -> None:
        self._owner, self._attribute, self._original = owner, attribute, original
        self.stand_in = timed
        self._own = getattr(owner, "__dict__", {}).get(attribute, _ABSENT)
        self._users = 1
        self._former_name: str | None = None
        was_published = isinstance(owner, types.ModuleType) and is_published(original)
        if isinstance(timed, types.FunctionType | TimedCallable):
            object.__setattr__(timed, "__dict__", _Attributes(vars(timed)))
        if isinstance(timed, types.FunctionType):
            _show_signature(timed, original)
        setattr(owner, attribute, timed)
        if isinstance(owner, types.ModuleType):
            _rebind_aliases(owner, original, timed)
        if was_published:
            self._keep_picklable()
        _active[id(timed)] = self

    def _keep_picklable(self) -> None:
        """A table or a partial may still hold the original, and pickle must find it by its name.
        `f.__call__` is a name that also works when it is loaded where nothing is patched."""
        with contextlib.suppress(AttributeError, TypeError):  # a builtin cannot be renamed
            name = self._original.__qualname__
            self._original.__qualname__ = f"{name}.__call__"
            self._former_name = name
            vars(self.stand_in)["__call__"] = self._original
            if not isinstance(self.stand_in, types.FunctionType):
                vars(self.stand_in)["__qualname__"] = name

    def release(self) -> None:
        self._users -= 1
        if self._users:
            return
        del _active[id(self.stand_in)]
        for new, old in zip(_functions(self.stand_in), _functions(self._original), strict=False):
            if new is not old:  # an accessor that a decorator times is left as it was
                retire(new)
        if self._former_name is not None:
            self._original.__qualname__ = self._former_name
        if inspect.getattr_static(self._owner, self._attribute, None) is self.stand_in:
            with contextlib.suppress(AttributeError):
                if self._own is _ABSENT:
                    delattr(self._owner, self._attribute)
                else:
                    setattr(self._owner, self._attribute, self._own)
        if isinstance(self._owner, types.ModuleType):
            _rebind_aliases(self._owner, self.stand_in, self._original)


def patch(owner: Any, attribute: str, make_timed: Callable[[Any], Any]) -> Patch | None:
    """None if `make_timed` gives None, as it does for what a decorator already times."""
    is_own = attribute in getattr(owner, "__dict__", ())
    if isinstance(owner, type) or is_own:
        original = inspect.getattr_static(owner, attribute)
    else:
        original = getattr(owner, attribute)
    if (shared := _active.get(id(original))) is not None:
        shared._users += 1
        return shared
    timed = make_timed(original)
    return None if timed is None else Patch(owner, attribute, original, timed)
