"""The code of a wrapper: of its function's kind, and with its parameters, file and first line.

A wrapper gets the globals of its function, where TorchScript and other readers of source look names
up. So it may use nothing but its closure, and cloudpickle must be able to copy that. In the
templates, `$` begins a name of ours, which no parameter's may hide.
"""

import ast
import dis
import functools
import inspect
import os
import sys
import types
from collections.abc import Iterator
from typing import NamedTuple

from .call_regions import SUSPENDS, parameter_names

_FILE = os.path.join(os.path.dirname(__file__), "<wrapper>")  # in the package, so never blamed
PREFIX = "_timed_"
CLOSURE = ("function", "is_off", "site", "regions", "bind", "builtins", "first_step", "may_set")

# native/bindings/python/decorator_fastpath.c does the same in C, and reads the closure.
_FUNCTION = """
    def timed_call({parameters}):
        if $is_off():
            return {untimed}
        with {region}:
            {unpack}
            return {call}
"""
_COROUTINE = """
    async def timed_call({parameters}):
        with {region}:
            {unpack}
            return await {call}
"""
# An item is popped from its list, because a yielded tensor must not be kept alive. GeneratorExit is
# passed on like any exception: that is how close() works.
_GENERATOR = """
    def timed_call({parameters}):
        if $is_off():
            return (yield from {untimed})
        with {region} as $region:
            {unpack}
            $inner = {call}
            $step, $given = $inner.send, None
            while True:
                try:
                    $item = [$step($given)]
                except $builtins.StopIteration as $end:
                    return $end.value
                finally:
                    $given = None
                $region._suspend()
                try:
                    $step, $given = $inner.send, (yield $item.pop())
                except $builtins.BaseException as $error:
                    $step, $given = $inner.throw, $error
                $region._resume(
                    $may_set or not $builtins.isinstance($given, $builtins.GeneratorExit)
                )
"""
_ASYNC_GENERATOR = """
    async def timed_call({parameters}):
        with {region} as $region:
            {unpack}
            $inner = {call}
            $step = $first_step($inner)
            while True:
                try:
                    $item = [await $step]
                except $builtins.StopAsyncIteration:
                    return
                finally:
                    $step = None
                $region._suspend()
                try:
                    $step = $inner.asend((yield $item.pop()))
                except $builtins.BaseException as $error:
                    $step = $inner.athrow($error)
                $region._resume(True)
"""
_TEMPLATES = {
    0: _FUNCTION,
    inspect.CO_COROUTINE: _COROUTINE,
    inspect.CO_GENERATOR: _GENERATOR,
    inspect.CO_ASYNC_GENERATOR: _ASYNC_GENERATOR,
}
_ANY = "*$args, **$kwargs"
# How a wrapper gets its region.
PLAIN = "$site.region()"
FIXED = "$regions.for_call((), {})"
FROM_ARGUMENTS = "$regions.for_call($args, $kwargs)"  # so it must take them as they are passed
FROM_VALUES = "$regions.for_values($function, $builtins.locals())"


def _rebound(code: types.CodeType, operations: tuple[str, ...]) -> Iterator[str]:
    for each in dis.get_instructions(code):
        if each.opname.startswith(operations):
            yield from each.argval if isinstance(each.argval, tuple) else [each.argval]
    for inner in code.co_consts if code.co_cellvars or code.co_freevars else ():
        if isinstance(inner, types.CodeType):
            yield from _rebound(inner, ("STORE_DEREF", "DELETE_DEREF"))


@functools.lru_cache(1024)
def dropped_parameters(code: types.CodeType) -> frozenset[str]:
    """Those whose arguments the function may free before it returns. It holds the others anyway.

    Before Python 3.11, a caller holds all its arguments.
    """
    if sys.version_info < (3, 11):
        return frozenset()
    stores = ("STORE_FAST", "DELETE_FAST", "STORE_DEREF", "DELETE_DEREF")
    return frozenset(parameter_names(code)).intersection(_rebound(code, stores))


class _Parameters(NamedTuple):
    """Source text."""

    declared: str
    call: str  # of the function, with the parameters' values


def _parameters(code: types.CodeType) -> _Parameters:
    names, dropped = parameter_names(code), dropped_parameters(code)
    count, named = code.co_argcount, code.co_argcount + code.co_kwonlyargcount
    rest = [f"*{names[named]}"] if code.co_flags & inspect.CO_VARARGS else []
    extra = [f"**{names[-1]}"] if code.co_flags & inspect.CO_VARKEYWORDS else []
    declared = [*names[:count], *(rest or ["*"] * (named > count)), *names[count:named], *extra]
    if code.co_posonlyargcount:
        declared.insert(code.co_posonlyargcount, "/")
    # This leaves the only reference on the stack, from where the function takes it.
    values = [f"({x}, {x} := None)[0]" if x in dropped else x for x in names[:named]]
    keywords = [f"{names[index]}={values[index]}" for index in range(count, named)]
    call = f"$function({', '.join([*values[:count], *rest, *keywords, *extra])})"
    if dropped and names[named:]:  # a call with * or ** keeps its arguments in a tuple
        simple = f"$function({', '.join([*values[:count], *keywords])})"
        call = f"({call} if {' or '.join(names[named:])} else {simple})"
    return _Parameters(", ".join(declared), call)


@functools.lru_cache(1024)
def _compile(definition: str) -> types.CodeType:
    """All of it is on line 1."""
    source = f"def make({', '.join('$' + name for name in CLOSURE)}):{definition}"
    tree = ast.parse(source.replace("$", PREFIX))
    for node in ast.walk(tree):
        vars(node).update(lineno=1, end_lineno=1, col_offset=-1, end_col_offset=-1)
    code: types.CodeType = compile(tree, _FILE, "exec")
    for _ in range(2):
        code = next(each for each in code.co_consts if isinstance(each, types.CodeType))
    return code


def for_any_arguments(flags: int, region: str) -> types.CodeType:
    call = f"$function({_ANY})"
    template = _TEMPLATES[flags & SUSPENDS]
    return _compile(
        template.format(parameters=_ANY, untimed=call, region=region, unpack="", call=call)
    )


def binder(code: types.CodeType) -> types.CodeType:
    """Of a function that has the same parameters, and returns their values."""
    values = "".join(f"{name}, " for name in parameter_names(code))
    return _compile(f"\n    def bind({_parameters(code).declared}): return ({values})")


@functools.lru_cache(1024)
def like(code: types.CodeType, file: str, region: str) -> types.CodeType:
    """torch.compile counts recompilations for each code object, so wrappers share theirs only if
    their functions do. `file` is the code's: equal code objects can differ in that."""
    own, template = _parameters(code), _TEMPLATES[code.co_flags & SUSPENDS]
    fields = {"parameters": own.declared, "untimed": own.call, "unpack": "", "call": own.call}
    if region == FROM_ARGUMENTS:
        fields.update(parameters=_ANY, untimed=f"$function({_ANY})")
        if dropped_parameters(code):
            names = "".join(f"{name}, " for name in parameter_names(code))
            fields.update(unpack=f"{names} = $bind({_ANY}); del $args, $kwargs")
        else:
            fields.update(call=fields["untimed"])
    model = _compile(template.format(region=region, **fields))
    model = model.replace(
        co_filename=file,
        co_firstlineno=code.co_firstlineno,
        co_name=code.co_name,
        co_flags=model.co_flags | code.co_flags & inspect.CO_ITERABLE_COROUTINE,
    )
    if sys.version_info >= (3, 11):
        return model.replace(co_qualname=code.co_qualname)
    return model
