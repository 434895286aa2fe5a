"""A timed stand-in for a callable that a plain function cannot replace.

A builtin must not bind as a method, a ufunc or a cached function must keep its attributes, and
`fast = timed(slow)` must pickle although the name `slow` still means the original.
"""

import copy
import sys
import types
from typing import Any

from ..api.options import Spec
from .wrappers import Arguments, Function, wrap


def is_published(candidate: Any) -> bool:
    """Whether pickle would find `candidate` under its own module and name."""
    found: Any = sys.modules.get(getattr(candidate, "__module__", None) or "")
    for step in getattr(candidate, "__qualname__", "").split("."):
        found = getattr(found, step, None)
    return found is candidate


class TimedCallable:
    __wrapped__: Any
    _timed_call: Function
    _timed_spec: Spec
    _timed_per_call: Arguments

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._timed_call(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__:
            self.__dict__[name] = value
        else:
            setattr(self.__wrapped__, name, value)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None or not hasattr(type(self.__wrapped__), "__get__"):
            return self
        if isinstance(self.__wrapped__, types.MethodType):
            return self
        return types.MethodType(self, instance)

    def __prepare_scriptable__(self) -> Any:
        """What torch.jit.script compiles instead."""
        return self.__wrapped__

    def __eq__(self, other: object) -> bool:
        """Equal to the original, so that tables keyed by function (__torch_function__) work."""
        return other is self or bool(self.__wrapped__ == other)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return f"timed({self.__wrapped__!r})"

    def __reduce__(self) -> str | tuple[Any, ...]:
        if is_published(self):
            return str(self.__qualname__)
        return make_proxy, (self.__wrapped__, self._timed_spec.portable(), self._timed_per_call)

    def __deepcopy__(self, memo: dict[int, Any]) -> "TimedCallable":
        target = copy.deepcopy(self.__wrapped__, memo)
        if target is self.__wrapped__:
            return self
        return make_proxy(target, self._timed_spec, self._timed_per_call)


def make_proxy(target: Function, spec: Spec, per_call: Arguments) -> TimedCallable:
    proxy = TimedCallable()
    proxy.__dict__.update(
        __wrapped__=target,
        __module__=getattr(target, "__module__", None),
        __doc__=getattr(target, "__doc__", None),
        _timed_call=wrap(target, spec, per_call),
        _timed_spec=spec,
        _timed_per_call=per_call,
    )
    return proxy
