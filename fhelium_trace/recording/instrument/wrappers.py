"""Timed stand-ins for functions, one of each kind, so that a coroutine stays a coroutine.

A wrapper gets the globals of its function, where TorchScript and other readers of source look names
up. So it may use nothing but its closure and builtins, and cloudpickle must be able to copy those.
"""

import builtins
import contextlib
import functools
import inspect
import sys
import types
from collections.abc import AsyncGenerator, Callable, Generator
from typing import TYPE_CHECKING, Any

from ...runtime.alerts import pass_on_if_the_programs, warn_once
from .. import backend
from ..api.options import NOT_GIVEN, Spec, amount, key_text
from ..integrations import torch_compile

if TYPE_CHECKING:
    from .._native import Region

Function = Callable[..., Any]
Arguments = tuple[Any, ...]


class _Retired(contextlib.AbstractContextManager["_Retired"]):
    """A site, and its regions, that do nothing."""

    def region(self, *ignored: object) -> "_Retired":
        return self

    _suspend = _resume = region

    def __exit__(self, *error: object) -> None:
        return None


class Regions:
    """Makes the region for each call of one decorated function."""

    def __init__(self, spec: Spec, key: Any, flops: Any, bytes_moved: Any) -> None:
        self.site = backend.core.Site(spec)
        self.key, self.flops, self.bytes_moved = key, flops, bytes_moved
        self.plain = key is None and flops == bytes_moved == NOT_GIVEN

    def retire(self) -> None:
        """From now on, record nothing."""
        self.site, self.plain = _Retired(), True  # type: ignore[assignment]

    def for_call(self, args: Arguments, kwargs: dict[str, Any]) -> "Region":
        if self.plain or not backend.core.is_on():
            return self.site.region()
        return self.site.region_with(
            self._evaluate("key", args, kwargs),
            self._evaluate("flops", args, kwargs),
            self._evaluate("bytes_moved", args, kwargs),
        )

    def _evaluate(self, option: str, args: Arguments, kwargs: dict[str, Any]) -> Any:
        given = getattr(self, option)
        if not callable(given):
            return given
        try:
            value = given(*args, **kwargs)
            return key_text(value) if option == "key" else amount(option, value)
        except Exception as error:
            pass_on_if_the_programs(error)
            spec = self.site.spec
            warn_once(
                f"{option} of {spec.ident}",
                f"the {option} function of {spec.name!r} failed with {error!r}."
                f" Such calls are timed without {option}.",
            )
            return None if option == "key" else NOT_GIVEN


def _function(function: Function, regions: Regions) -> Function:
    is_tracing = torch_compile.is_tracing

    def timed_call(*args: Any, **kwargs: Any) -> Any:
        if is_tracing():
            return function(*args, **kwargs)
        with regions.for_call(args, kwargs):
            return function(*args, **kwargs)

    return timed_call


def _plain_function(function: Function, regions: Regions) -> Function:
    """native/bindings/python/decorator_fastpath.c does the same in C, and reads this closure."""
    is_tracing, site = torch_compile.is_tracing, regions.site

    def timed_call(*args: Any, **kwargs: Any) -> Any:
        if is_tracing():
            return function(*args, **kwargs)
        with site.region():
            return function(*args, **kwargs)

    return timed_call


def _coroutine(function: Function, regions: Regions) -> Function:
    async def timed_call(*args: Any, **kwargs: Any) -> Any:
        with regions.for_call(args, kwargs):
            return await function(*args, **kwargs)

    return timed_call


def _generator(function: Function, regions: Regions) -> Function:
    is_tracing = torch_compile.is_tracing
    # Before Python 3.12, the collector may close a generator in the middle of a ContextVar.set,
    # and crashes if that sets a variable too.
    may_set_on_close = sys.version_info >= (3, 12)

    def timed_call(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        if is_tracing():
            return (yield from function(*args, **kwargs))
        with regions.for_call(args, kwargs) as region:
            inner = function(*args, **kwargs)
            step, given = inner.send, None
            while True:
                try:
                    item = [step(given)]  # popped below: a yielded tensor must not be kept alive
                except StopIteration as end:
                    return end.value
                finally:
                    given = None
                region._suspend()
                try:
                    step, given = inner.send, (yield item.pop())
                except BaseException as error:  # GeneratorExit too: that is how close() works
                    step, given = inner.throw, error
                region._resume(may_set_on_close or not isinstance(given, GeneratorExit))

    return timed_call


def _first_step(inner: AsyncGenerator[Any, Any]) -> Any:
    """Hide `inner` from the event loop, which would close both it and its wrapper at once."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda generator: None)
    try:
        return inner.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _async_generator(function: Function, regions: Regions) -> Function:
    first_step = _first_step

    async def timed_call(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        with regions.for_call(args, kwargs) as region:
            inner = function(*args, **kwargs)
            step = first_step(inner)
            while True:
                try:
                    item = [await step]
                except StopAsyncIteration:
                    return
                finally:
                    step = None
                region._suspend()
                try:
                    step = inner.asend((yield item.pop()))
                except BaseException as error:
                    step = inner.athrow(error)
                region._resume(True)

    return timed_call


def _disguise(wrapper: types.FunctionType, function: types.FunctionType) -> None:
    """For tools that do not follow `__wrapped__`. None of this changes how it is called."""
    wrapper.__defaults__, wrapper.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    vars(wrapper)["__numba__"] = "__wrapped__"  # names what Numba is to compile instead


def retire(stand_in: Any) -> None:
    """Make a stand-in of any kind pass its calls straight on, for whoever still holds it."""
    if isinstance(stand_in, types.FunctionType):
        for name, cell in zip(
            stand_in.__code__.co_freevars, stand_in.__closure__ or (), strict=True
        ):
            if name == "regions" and isinstance(cell.cell_contents, Regions):
                cell.cell_contents.retire()
            elif name == "site" and isinstance(cell.cell_contents, backend.core.Site):
                cell.cell_contents = _Retired()
    elif "_timed_call" in getattr(stand_in, "__dict__", ()):
        retire(stand_in._timed_call)


def _with_definition(spec: Spec, body: Any) -> Spec:
    """Under other decorators, that of the function inside."""
    if not isinstance(body, types.FunctionType):
        return spec
    inner = inspect.unwrap(
        body, stop=lambda each: not inspect.isfunction(vars(each)["__wrapped__"])
    )
    return spec._replace(file=inner.__code__.co_filename, line=inner.__code__.co_firstlineno)


def wrap(function: Function, spec: Spec, per_call: Arguments) -> Function:
    """A function of the same kind, name and signature that times `function`."""
    body = function if inspect.isroutine(function) else type(function).__call__
    if isinstance(function, functools.partial):
        body = function
    if inspect.iscoroutinefunction(body):
        make = _coroutine
    elif inspect.isasyncgenfunction(body):
        make = _async_generator
    elif inspect.isgeneratorfunction(body):
        make = _generator
    else:
        make = _function
    spec = _with_definition(spec, body)
    regions = Regions(spec if make is _function else spec.for_suspending_code(), *per_call)
    if make is _function and regions.plain:
        make = _plain_function
    model = make(function, regions)
    flags, namespace, copied = model.__code__.co_flags, model.__globals__, []
    if isinstance(function, types.FunctionType):
        flags |= function.__code__.co_flags & inspect.CO_ITERABLE_COROUTINE
        copied = list(functools.WRAPPER_UPDATES)
        if function.__globals__.keys().isdisjoint(vars(builtins).keys() & model.__code__.co_names):
            namespace = function.__globals__
    # torch.compile counts recompilations per code object, so each wrapper needs its own.
    code = model.__code__.replace(co_flags=flags)
    wrapper = types.FunctionType(code, namespace, closure=model.__closure__)
    if isinstance(function, types.FunctionType):
        _disguise(wrapper, function)
    if make is _plain_function:
        backend.core.use_fastpath(wrapper)
    return functools.update_wrapper(wrapper, function, updated=copied)
