"""A function that times another, and is of the same kind, so that a coroutine stays a coroutine."""

import builtins
import contextlib
import functools
import inspect
import sys
import types
from collections.abc import AsyncGenerator, Callable, Iterator
from typing import Any

from .. import backend
from . import wrapper_code
from .call_regions import SUSPENDS, Regions, Retired, Timing
from .wrapper_code import PREFIX

Function = Callable[..., Any]
MakeRegions = Callable[[Timing], Regions]
# Before Python 3.12, the collector may close a generator in the middle of a ContextVar.set, and
# crashes if that sets a variable too.
_MAY_SET_ON_CLOSE = sys.version_info >= (3, 12)


class Attributes(dict[str, Any]):
    """A wrapper's `__dict__`. It hides two entries from `functools.wraps`, which would copy them
    to the program's own decorators."""

    def __iter__(self) -> Iterator[str]:
        return (name for name in super().__iter__() if name not in ("__call__", "__signature__"))

    def keys(self) -> Any:
        return list(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def _first_step(inner: AsyncGenerator[Any, Any]) -> Any:
    """Hide `inner` from the event loop, which would close both it and its wrapper at once."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda generator: None)
    try:
        return inner.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def retire(wrapper: Any) -> None:
    """Make a wrapper or a proxy pass its calls straight on, for whoever still holds it."""
    if type(wrapper) is not types.FunctionType:
        wrapper._self_regions.retire()
        wrapper = wrapper._self_call
    for name, cell in zip(wrapper.__code__.co_freevars, wrapper.__closure__, strict=True):
        if name == f"{PREFIX}own":
            cell.cell_contents.regions.retire()
        elif name == f"{PREFIX}new_region":
            cell.cell_contents = Retired


def replace_auto(wrapper: Any, every: int) -> None:
    """As a site's method of that name, for a wrapper or a proxy."""
    if type(wrapper) is not types.FunctionType:
        wrapper = wrapper._self_call
    for name, cell in zip(wrapper.__code__.co_freevars, wrapper.__closure__, strict=True):
        if name == f"{PREFIX}own":
            cell.cell_contents.regions.site.replace_auto(every)
        elif name == f"{PREFIX}new_region" and cell.cell_contents is not Retired:
            cell.cell_contents.__self__.replace_auto(every)


def flags_of(target: Any) -> int:
    """Whether calling it gives a coroutine or a generator, as a code object's flags would say."""
    is_function = inspect.isroutine(target) or isinstance(target, functools.partial)
    body = target if is_function else type(target).__call__
    return (
        inspect.iscoroutinefunction(body) * inspect.CO_COROUTINE
        | inspect.isasyncgenfunction(body) * inspect.CO_ASYNC_GENERATOR
        | inspect.isgeneratorfunction(body) * inspect.CO_GENERATOR
    )


def _make(
    code: types.CodeType, namespace: dict[str, Any], target: Any, regions: Regions, bind: Any = None
) -> types.FunctionType:
    def own() -> None:
        """Holds `regions`: in a method's cells, torch.compile accepts no object of our classes."""

    vars(own)["regions"] = regions
    if not code.co_flags & SUSPENDS:
        backend.core.hider.hide_code(code)
    values = {
        "function": target,
        "hider": backend.core.hider,
        "unseen": backend.core.hider.unseen,
        "is_off": regions.is_off,
        "new_region": regions.site.region,
        "own": own,
        "bind": bind,
        "builtins": builtins,
        "first_step": _first_step,
        "may_set": _MAY_SET_ON_CLOSE,
    }
    names = (x.removeprefix(PREFIX) for x in code.co_freevars if x.startswith(PREFIX))
    closure = tuple(types.CellType(values[name]) for name in names)
    if len(closure) < len(code.co_freevars):
        closure += target.__closure__
    return types.FunctionType(code, namespace, closure=closure)


def calling(target: Function, regions: Regions, flags: int) -> types.FunctionType:
    """A wrapper that takes any arguments, for a proxy to call."""
    region = wrapper_code.PLAIN if regions.is_plain else wrapper_code.FROM_ARGUMENTS
    # torch.compile counts recompilations for each code object.
    code = wrapper_code.for_any_arguments(flags, region).replace()
    wrapper = _make(code, globals(), target, regions)
    if regions.is_plain and not flags:
        backend.core.use_fastpath(wrapper)
    return wrapper


def _has_plain_annotations(function: types.FunctionType) -> bool:
    """A `__signature__` would keep `eval_str=True` from evaluating any others."""
    with contextlib.suppress(NameError):  # one that is evaluated on demand
        return not any(isinstance(each, str) for each in function.__annotations__.values())
    return False


def _take_defaults(made: types.FunctionType, function: types.FunctionType) -> None:
    made.__defaults__, made.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    made.__qualname__ = function.__qualname__  # a TypeError for wrong arguments shows it


def wrap(
    function: types.FunctionType, timing: Timing, make_regions: MakeRegions = Regions
) -> types.FunctionType:
    """It has the function's name, signature, file and source."""
    own = function.__code__
    regions = make_regions(timing.of_callable(function, own.co_flags))
    if not timing.needs_arguments:
        region = wrapper_code.PLAIN if regions.is_plain else wrapper_code.FIXED
    elif _has_plain_annotations(function):
        region = wrapper_code.FROM_ARGUMENTS
    else:
        region = wrapper_code.FROM_VALUES
    bind, dropped = None, wrapper_code.dropped_parameters(own)
    if region == wrapper_code.FROM_ARGUMENTS and dropped:
        _take_defaults(bind := types.FunctionType(wrapper_code.binder(own), {}), function)
    code = wrapper_code.like(own, own.co_filename, region)
    wrapper = _make(code, function.__globals__, function, regions, bind)
    _take_defaults(wrapper, function)
    functools.update_wrapper(wrapper, function)
    vars(wrapper)["__numba__"] = "__wrapped__"  # names what Numba is to compile instead
    if region == wrapper_code.FROM_ARGUMENTS:
        wrapper.__dict__ = Attributes(vars(wrapper))
        with contextlib.suppress(TypeError, ValueError):  # for getfullargspec
            vars(wrapper)["__signature__"] = inspect.signature(function)
    elif regions.is_plain and not (own.co_flags & SUSPENDS or dropped):
        backend.core.use_fastpath(wrapper)  # which holds the arguments
    return wrapper
