"""Timed proxies, for what a plain function cannot replace.

A builtin must not bind as a method, a ufunc or a cached function must keep its type and attributes,
a kernel its subscript, and `fast = timed(slow)` must pickle although `slow` still means the
original. wrapt's proxy passes all else on, and keeps attributes that begin with `_self_`.
"""

import copy
import functools
import inspect
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import wrapt

from .. import backend
from . import kinds, wrappers
from .call_regions import Regions, Timing
from .pickling import by_name, is_published

if TYPE_CHECKING:
    _Base = Any
else:  # since wrapt 2, an ObjectProxy claims to be iterable
    _Base = getattr(wrapt, "BaseObjectProxy", wrapt.ObjectProxy)


class _Proxy(_Base):  # type: ignore[misc]
    def __init__(self, target: Any, regions: Regions) -> None:
        super().__init__(target)
        self._self_regions = regions
        self._self_call = wrappers.calling(target, regions, wrappers.flags_of(target))

    def __prepare_scriptable__(self) -> Any:
        """What torch.jit.script compiles instead."""
        return self.__wrapped__

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce_ex__(self, protocol: Any = None) -> str | tuple[Any, ...]:
        if is_published(self):
            return str(getattr(self, "__qualname__", None) or self.__name__)
        return by_name(self) or (_proxy_with, (self.__wrapped__, self._self_regions))

    __reduce__ = __reduce_ex__

    def __copy__(self) -> Any:
        return self._around(copy.copy(self.__wrapped__))

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return self._around(copy.deepcopy(self.__wrapped__, memo))

    def _around(self, target: Any) -> Any:
        return self if target is self.__wrapped__ else _proxy_with(target, self._self_regions)


class _Callable:
    """The native recorder does the same in C, with no frame. torch.compile reads this."""

    def __call__(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self._self_call(*args, **kwargs)


class _OwnClass:
    """cloudpickle would copy what claims to be a Python function, and leave the timing behind.
    torch.compile would run what claims to be one of its operators, on fake tensors."""

    __class__ = property(type)


class _Pointer:
    @property
    def _as_parameter_(self: Any) -> Any:
        """What ctypes passes to C."""
        return self.__wrapped__


class _Launch(_Base):  # type: ignore[misc]
    """What `kernel[grid]` gives. One is made for each launch, so this does little."""

    def __init__(self, launcher: Any, regions: Regions) -> None:
        super().__init__(launcher)
        self._self_regions = regions

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            with self._self_regions.for_call(args, kwargs):
                return backend.core.hider.unseen(self.__wrapped__, 2)(*args, **kwargs)
        except BaseException:
            backend.core.hider.drop_traceback_entry()
            raise


class _Launching:
    def __getitem__(self: Any, grid: Any) -> Any:
        found = self.__wrapped__[grid]
        is_launcher = callable(found) and not isinstance(found, type | types.GenericAlias)
        return _Launch(found, self._self_regions) if is_launcher else found


class _Binding:
    def __get__(self: Any, instance: Any, owner: Any = None) -> Any:
        bound = self.__wrapped__.__get__(instance, owner)
        if type(bound) is types.MethodType and bound.__func__ is self.__wrapped__:
            return types.MethodType(self, bound.__self__)
        return self._around(bound) if callable(bound) else bound


class _Getting:
    """For a descriptor that cannot be called. If it gives a method, that is timed, and else the
    getting is."""

    def __get__(self: Any, instance: Any, owner: Any = None) -> Any:
        is_known = isinstance(self.__wrapped__, functools.partialmethod | _DISPATCHING)
        if instance is None or is_known or self._self_regions.timing.needs_arguments:
            found = self.__wrapped__.__get__(instance, owner)
        else:
            with self._self_regions.for_any_call() as region:
                found = self.__wrapped__.__get__(instance, owner)
                if _is_method(found):
                    region._cancel()
        is_timed = is_known or _is_method(found) or found is self.__wrapped__
        return self._around(found) if is_timed else found


class _Setting:
    def __set__(self: Any, instance: Any, value: Any) -> None:
        self.__wrapped__.__set__(instance, value)

    def __delete__(self: Any, instance: Any) -> None:
        self.__wrapped__.__delete__(instance)


class _Naming:
    def __set_name__(self: Any, owner: type, name: str) -> None:
        self.__wrapped__.__set_name__(owner, name)


_DISPATCHING = functools.singledispatchmethod


def _is_method(value: Any) -> bool:
    return inspect.isroutine(value) or isinstance(value, functools.partial)


@functools.cache
def _class_with(*abilities: type) -> Callable[[Any, Regions], Any]:
    """Python looks special methods up on the class, which so must have just the target's."""
    return type("TimedProxy", (*abilities, _Proxy), {})


def _proxy_with(target: Any, regions: Regions) -> Any:
    backend.core.use_proxy_fastpath(_Callable.__call__)
    has = functools.partial(kinds.has_method, target)
    is_c = kinds.is_c_function(target)
    is_torchs = is_c and str(getattr(target, "__module__", "")).partition(".")[0] == "torch"
    abilities = {
        _Callable: callable(target),
        _OwnClass: is_torchs or type(target) is types.FunctionType,
        _Pointer: kinds.is_c_pointer(target),
        _Launching: has("__getitem__"),
        _Binding if callable(target) else _Getting: has("__get__")
        and type(target) is not types.MethodType,
        _Setting: has("__set__"),
        _Naming: has("__set_name__"),
    }
    return _class_with(*(each for each, is_had in abilities.items() if is_had))(target, regions)


def make_proxy(target: Any, timing: Timing) -> Any:
    timing = timing.of_callable(target, wrappers.flags_of(target))
    return _proxy_with(target, Regions(timing))
