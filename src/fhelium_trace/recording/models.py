"""Times one torch.nn.Module by giving it a `forward` of its own.

That is the one form of replaced `forward` that every dynamo follows. But it is bound to the module,
so a shallow copy or a DataParallel replica would run the original's weights. The two methods here
go into the module beside it, and bind it anew in each copy.
"""

import copy
import sys
import types
from collections.abc import Callable
from typing import Any

Methods = dict[str, Callable[..., Any]]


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


def _replicate_for_data_parallel(module: Any) -> Any:
    return bind(type(module)._replicate_for_data_parallel(module), _own_methods(module))


def __reduce_ex__(module: Any, protocol: int) -> Any:
    """A copy stays timed. A pickle holds nothing of ours, so that it loads anywhere."""
    kind: Any = type(module)
    recipe, methods = kind.__reduce_ex__(module, protocol), _own_methods(module)
    if isinstance(recipe, str) or len(recipe) < 3 or not isinstance(recipe[2], dict):
        return recipe
    make, arguments, state, *rest = recipe
    state = {name: value for name, value in state.items() if name not in methods}
    if sys._getframe(1).f_globals is vars(copy):
        return (lambda *given: bind(make(*given), methods), arguments, state, *rest)
    return (make, arguments, state, *rest)


COPY_METHODS: Methods = {
    each.__name__: each for each in (_replicate_for_data_parallel, __reduce_ex__)
}
