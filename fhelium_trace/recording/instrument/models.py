"""Keeps the copies of a timed torch.nn.Module timed, and its pickles free of us.

A module is timed in place, or else by a bound method on the instance, which is the one form of
replaced `forward` that every version of Dynamo follows. A shallow copy or a DataParallel replica
would keep that method, and run the original's weights. So the two COPY_METHODS are put on the
module, and time each copy anew.
"""

import copy
import functools
import sys
import types
from collections.abc import Callable
from typing import Any

from . import in_place

Methods = dict[str, Callable[..., Any]]


def is_graph_module(module: Any) -> bool:
    """Its class gets a new `forward` whenever its graph is recompiled."""
    return isinstance(module, getattr(sys.modules.get("torch.fx"), "GraphModule", ()))


def class_forward(module: Any) -> Callable[..., Any]:
    fixed: Callable[..., Any] = type(module).forward
    if not is_graph_module(module):
        return fixed

    @functools.wraps(fixed)
    def forward(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return type(self).forward(self, *args, **kwargs)

    return forward


def _own_methods(module: Any) -> Methods:
    found = {name: vars(module).get(name) for name in ("forward", *COPY_METHODS)}
    return {
        name: method.__func__
        for name, method in found.items()
        if isinstance(method, types.MethodType) and method.__self__ is module
    }


def bind(module: Any, methods: Methods) -> Any:
    vars(module).update((name, types.MethodType(each, module)) for name, each in methods.items())
    return module


def _time_copy(module: Any, duplicate: Any, methods: Methods) -> Any:
    in_place.time_copy(type(module).forward, module, duplicate)
    return bind(duplicate, methods)


def _replicate_for_data_parallel(module: Any) -> Any:
    replica = type(module)._replicate_for_data_parallel(module)
    return _time_copy(module, replica, _own_methods(module))


def __reduce_ex__(module: Any, protocol: int) -> Any:
    """A copy stays timed. A pickle holds nothing of ours, so that it loads anywhere."""
    methods = _own_methods(module)
    set_aside = {name: vars(module).pop(name) for name in methods}
    try:
        recipe = module.__reduce_ex__(protocol)
        if isinstance(recipe, str):
            return recipe
        parts: list[Any] = [dict(part) if part is vars(module) else part for part in recipe]
    finally:
        vars(module).update(set_aside)
    make, *rest = parts
    if sys._getframe(1).f_globals is vars(copy):
        return (lambda *given: _time_copy(module, make(*given), methods), *rest)
    return (make, *rest)


COPY_METHODS: Methods = {
    each.__name__: each for each in (_replicate_for_data_parallel, __reduce_ex__)
}
