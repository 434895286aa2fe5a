"""pickle finds a function by its name. Once that name means a stand-in, a table or a partial may
still hold the original, which must pickle all the same."""

import contextlib
import copyreg
import pkgutil
import sys
import types
from collections.abc import Callable
from typing import Any

from .wrappers import Attributes

_names: dict[int, str] = {}  # of the replaced objects, by their id
_former_reducers: dict[type, Any] = {}


def _name(candidate: Any) -> tuple[str, str]:
    name = getattr(candidate, "__qualname__", None) or getattr(candidate, "__name__", "")
    return getattr(candidate, "__module__", None) or "", name


def is_published(candidate: Any) -> bool:
    """Whether pickle would find `candidate` under its own module and name."""
    module, name = _name(candidate)
    found: Any = sys.modules.get(module)
    for step in name.split("."):
        found = getattr(found, step, None)
    return found is candidate


def _reduce(value: Any) -> Any:
    if id(value) in _names:
        return pkgutil.resolve_name, (_names[id(value)],)
    former = _former_reducers[type(value)]
    return former(value) if former else value.__reduce_ex__(4)


def _rename(original: types.FunctionType, stand_in: Any) -> Callable[[], None]:
    """pickle asks nobody about functions. `f.__call__` is a name that also works when it is loaded
    where nothing is replaced."""
    name = original.__qualname__
    original.__qualname__ = f"{name}.__call__"
    stand_in.__dict__ = Attributes(vars(stand_in).items(), __call__=original)
    return lambda: setattr(original, "__qualname__", name)


def keep_picklable(original: Any, stand_in: Any) -> Callable[[], object]:
    """Call this before replacing `original`. Returns the function that undoes it."""
    with contextlib.suppress(AttributeError, TypeError):
        if not is_published(original):
            return int
        if type(original) is types.FunctionType:
            return _rename(original, stand_in)
        if type(original) not in _former_reducers:
            _former_reducers[type(original)] = copyreg.dispatch_table.get(type(original))
            copyreg.pickle(type(original), _reduce)
        _names[id(original)] = ":".join(_name(original))
        return lambda: _names.pop(id(original), None)
    return int
