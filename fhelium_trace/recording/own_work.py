"""Keeps our own calls of patched functions, such as `json.dumps`, out of the program's figures."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from . import backend
from .api.options import Spec

P = ParamSpec("P")
T = TypeVar("T")

# The names and modules of the patched functions. Other regions are still recorded: one of the
# program's finalizers or signal handlers may run in the middle of our own work.
patched: set[tuple[str, str]] = set()


def own_work(function: Callable[P, T]) -> Callable[P, T]:
    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        core = backend.core
        was_own = core.in_own_work()
        try:
            core.set_own_work(True)
            return function(*args, **kwargs)
        finally:
            core.set_own_work(was_own)

    return run


def is_ours(spec: Spec) -> bool:
    """Whether this thread's call of that region comes from our own work."""
    return backend.core.in_own_work() and (spec.name, spec.module) in patched
