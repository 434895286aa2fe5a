"""Makes the region for each call of a timed function, from options that may depend on the call."""

import contextlib
import dis
import inspect
import types
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ...runtime.alerts import pass_on_if_the_programs, warn_once
from .. import backend
from ..api.options import NOT_GIVEN, Spec, amount, key_text
from ..integrations import torch_compile
from . import kinds
from .versions import versioned

if TYPE_CHECKING:
    from .._native import Region

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Timing(NamedTuple):
    """A region's name and options. The last three may be functions of a call's arguments."""

    spec: Spec
    key: Any = None
    flops: Any = NOT_GIVEN
    bytes_moved: Any = NOT_GIVEN

    @property
    def needs_arguments(self) -> bool:
        return any(map(callable, self[1:]))

    @property
    def needs_keywords(self) -> bool:
        """Whether an option reads its **kwargs, and so depends on how the arguments were passed."""
        codes = (each.__code__ for each in self[1:] if type(each) is types.FunctionType)
        return any(
            parameter_names(code)[-1] in (*code.co_cellvars, *operands(code, "LOAD_FAST"))
            for code in codes
            if code.co_flags & inspect.CO_VARKEYWORDS
        )

    def of_code(self, definition: types.CodeType | None, flags: int) -> "Timing":
        """For a function that was defined there, and has those flags."""
        spec = self.spec.for_suspending_code() if flags & SUSPENDS else self.spec
        if definition is not None:
            spec = spec._replace(file=definition.co_filename, line=definition.co_firstlineno)
        return self._replace(spec=spec)

    def of_callable(self, target: Any, flags: int) -> "Timing":
        """For the function inside `target`, in the version that it has now."""
        function = kinds.innermost_function(target)
        own = self._replace(spec=versioned(self.spec, function)) if function else self
        return own.of_code(function.__code__ if function else None, flags)


class Retired(contextlib.AbstractContextManager["Retired"]):
    """A site, and its regions, that do nothing."""

    def region(self, *ignored: object) -> "Retired":
        return self

    region_with = replace_auto = _suspend = _resume = _cancel = region

    def __exit__(self, *error: object) -> None:
        return None


def parameter_names(code: types.CodeType) -> tuple[str, ...]:
    """The positional ones, the keyword-only ones, and then *args and **kwargs."""
    variadic = bool(code.co_flags & inspect.CO_VARARGS) + bool(
        code.co_flags & inspect.CO_VARKEYWORDS
    )
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + variadic]


def operands(code: types.CodeType, *operations: str) -> Iterator[str]:
    """The variables of the instructions whose names begin with one of those."""
    for each in dis.get_instructions(code):
        if each.opname.startswith(operations):
            yield from each.argval if isinstance(each.argval, tuple) else [each.argval]


def _likely_arguments(
    function: types.FunctionType, values: Mapping[str, Any], option: Callable[..., Any]
) -> Iterator[Arguments]:
    """Once a call's arguments are bound, it is not known which were passed, nor how. The first try
    is the usual style: the required ones by position, and the others by keyword, unless the option
    takes any number by position."""
    code, names = function.__code__, parameter_names(function.__code__)
    count, named = code.co_argcount, code.co_argcount + code.co_kwonlyargcount
    rest = values[names[named]] if code.co_flags & inspect.CO_VARARGS else ()
    extra = values[names[-1]] if code.co_flags & inspect.CO_VARKEYWORDS else {}
    defaults = dict(zip(names[:count][::-1], (function.__defaults__ or ())[::-1], strict=False))
    required = count - len(defaults)
    defaults.update(function.__kwdefaults__ or {})
    options_code = option.__code__ if isinstance(option, types.FunctionType) else None
    wanted = parameter_names(options_code) if options_code else ()
    given = [x for x in names[:named] if x in wanted or values[x] is not defaults.get(x, defaults)]
    is_variadic = options_code and options_code.co_flags & inspect.CO_VARARGS
    positional = names[: count if is_variadic else code.co_posonlyargcount]
    usual = max([required, *(n + 1 for n, name in enumerate(positional) if name in given)])
    for split in [count] if rest else [usual, *range(usual + 1, count + 1), *range(usual)[::-1]]:
        by_keyword = {name: values[name] for name in given if name not in names[:split]}
        yield (*(values[name] for name in names[:split]), *rest), by_keyword | extra


class Regions:
    def __init__(self, timing: Timing) -> None:
        self.timing, self.site = timing, backend.core.Site(timing.spec)
        # A wrapper asks this first, unless it is async. 1 stands for a tiny function.
        self.is_off: Callable[[], int] = torch_compile.is_tracing
        self.is_plain = timing[1:] == Timing(timing.spec)[1:]

    def __reduce__(self) -> tuple[Any, ...]:
        return Regions, (self.timing._replace(spec=self.timing.spec.portable()),)

    def retire(self) -> None:
        """From now on, record nothing."""
        self.site, self.is_plain = Retired(), True  # type: ignore[assignment]

    def for_call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "Region":
        if self.is_plain or not backend.core.is_on():
            return self.site.region()
        return self._region(lambda option: iter([(args, kwargs)]))

    def for_values(self, function: types.FunctionType, values: Mapping[str, Any]) -> "Region":
        """For a call of which only the values of the parameters are known."""
        if self.is_plain or not backend.core.is_on():
            return self.site.region()
        return self._region(lambda option: _likely_arguments(function, values, option))

    def for_any_call(self) -> "Region":
        """The options must not depend on the call."""
        return self.site.region_with(*self.timing[1:])

    def _region(self, tries: Callable[[Any], Iterator[Arguments]]) -> "Region":
        _, key, flops, moved = self.timing
        return self.site.region_with(
            self._evaluate("key", key, tries(key)) if callable(key) else key,
            self._evaluate("flops", flops, tries(flops)) if callable(flops) else flops,
            self._evaluate("bytes_moved", moved, tries(moved)) if callable(moved) else moved,
        )

    def _evaluate(self, name: str, option: Callable[..., Any], tries: Iterator[Arguments]) -> Any:
        failure = ""
        for args, kwargs in tries:
            try:
                value = option(*args, **kwargs)
                return key_text(value) if name == "key" else amount(name, value)
            except Exception as error:
                pass_on_if_the_programs(error)
                failure = failure or repr(error)
        spec = self.timing.spec
        warn_once(
            f"{name} of {spec.module}:{spec.name}",
            f"the {name} function of {spec.name!r} failed with {failure}."
            f" Such calls are timed without {name}.",
        )
        return None if name == "key" else NOT_GIVEN
