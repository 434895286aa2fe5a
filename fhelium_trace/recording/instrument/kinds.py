"""What an object of the program's is. Nothing here runs the program's code: even `isinstance` and
`hasattr` would make a lazy object evaluate itself."""

import functools
import inspect
import sys
import types
from collections.abc import Iterator
from typing import Any

_SLOTS = (types.GetSetDescriptorType, types.MemberDescriptorType)
_C_FUNCTIONS = ("builtin_function_or_method", "ufunc", "fortran")
# Triton's and Numba's, and the kernels of Numba's simulator.
_KERNEL_CLASSES = frozenset({"KernelInterface", "_DispatcherBase", "FakeCUDAKernel"})
_MOST_LAYERS = 20  # of decorators around a function


def is_a(value: object, kind: Any) -> bool:
    return issubclass(type(value), kind)


def peek(value: object, name: str) -> Any:
    """An attribute, if it is stored and need not be computed. Else None."""
    if type(value) is types.FunctionType:
        return getattr(value, name, None)
    if type(value) is types.ModuleType:
        return vars(value).get(name)
    found = inspect.getattr_static(value, name, None)
    if is_a(found, _SLOTS) and is_a(value, found.__objclass__):
        is_forwarded = found.__objclass__.__name__.endswith("ObjectProxy") and name != "__wrapped__"
        try:
            return None if is_forwarded else found.__get__(value)
        except (AttributeError, ValueError):
            return None
    return found


def has_method(value: object, name: str) -> bool:
    return any(name in vars(each) for each in type(value).__mro__)


def _is_of(value: object, names: frozenset[str]) -> bool:
    if type(value) is types.FunctionType:  # the usual case
        return False
    return any(each.__name__ in names for each in type(value).__mro__)


def is_module(value: object) -> bool:
    return is_a(value, getattr(sys.modules.get("torch.nn"), "Module", ()))


def is_kernel(value: object) -> bool:
    return _is_of(value, _KERNEL_CLASSES)


def is_compiled(value: object) -> bool:
    """Whether calling it runs something else than the code of the function inside."""
    is_torchs = peek(value, "_torchdynamo_orig_callable") is not None
    is_torchs &= peek(value, "_torchdynamo_disable") is not True
    return is_torchs or is_kernel(value) or type(value).__name__ == "PjitFunction"


def is_c_function(value: object) -> bool:
    return type(value).__name__ in _C_FUNCTIONS or is_a(value, types.BuiltinFunctionType)


def is_c_pointer(value: object) -> bool:
    """A ctypes function."""
    return _is_of(value, frozenset({"CFuncPtr", "PyCFuncPtr"}))


def is_fixture(value: object) -> bool:
    """pytest finds its fixtures by their exact type."""
    return str(vars(type(value)).get("__module__")).startswith("_pytest.")


def makes_attributes(value: object) -> bool:
    """Whether it is a module or a C library, which may make an attribute when asked for it."""
    return is_a(value, types.ModuleType) or _is_of(value, frozenset({"CDLL", "fortran"}))


def attribute_names(value: object) -> list[str]:
    if makes_attributes(value):
        return dir(value)
    return list(type.__dir__(value) if is_a(value, type) else object.__dir__(value))


def unbound(member: Any) -> Any:
    is_bound = is_a(member, (classmethod, staticmethod, types.MethodType))
    return member.__func__ if is_bound else member


def functions_in(member: Any) -> dict[str, Any]:
    """Those that a member of a class consists of, by the suffixes of their regions' names."""
    if is_a(member, property):
        parts = {"": member.fget, ".setter": member.fset, ".deleter": member.fdel}
        return {suffix: part for suffix, part in parts.items() if part is not None}
    is_cached = is_a(member, functools.cached_property)
    return {"": member.func if is_cached else unbound(member)}


def is_ours(value: object) -> bool:
    """One of our wrappers or proxies."""
    if type(value) is types.FunctionType:
        return "_timed_function" in value.__code__.co_freevars
    return type(value).__name__ == "TimedProxy"


def is_timed(member: object) -> bool:
    """By a wrapper of ours, perhaps under other decorators, but not under a compiler."""
    return is_ours(next((x for x in layers(member) if is_ours(x) or is_compiled(x)), None))


def layers(value: Any) -> Iterator[Any]:
    """A callable, and those inside it as far as decorators and compilers say."""
    for _ in range(_MOST_LAYERS):
        yield (value := unbound(value))
        names = ("__wrapped__", "py_func", "fn") if is_kernel(value) else ("__wrapped__",)
        inner = (each for name in names if (each := peek(value, name)) is not None)
        if (value := next(inner, None)) is None:
            return


def innermost_function(value: Any) -> types.FunctionType | None:
    functions = [each for each in layers(value) if type(each) is types.FunctionType]
    return functions[-1] if functions else None


def definition(value: Any) -> types.CodeType | None:
    """The code of the innermost function."""
    return function.__code__ if (function := innermost_function(value)) else None


def _is_routine(value: object) -> bool:
    if type(value) is types.FunctionType:
        return True
    binds = has_method(value, "__get__") and not has_method(value, "__set__")
    is_method = type(value) is types.MethodType
    return is_kernel(value) or (callable(value) and (binds or is_method or is_c_function(value)))


def _home(value: object) -> str | None:
    if is_kernel(value) or type(value) is types.MethodType:
        *_, value = layers(value)
    home = type.__getattribute__(value, "__module__") if is_a(value, type) else None
    home = home or peek(value, "__module__")
    return home if type(home) is str else None


def is_own_member(module: Any, name: str, value: object, *, only_public: bool = True) -> bool:
    """What `*` means: the functions and classes that are the module's own, or in its `__all__`."""
    own = peek(module, "__name__") or ""
    if not (is_a(value, type) or _is_routine(value) or is_c_pointer(value)):
        return False
    if only_public and name.startswith("_") and not own.endswith("main__"):
        return False
    exported: Any = peek(module, "__all__") if only_public else None
    is_exported = is_a(exported, (list, tuple, set, frozenset)) and name in exported
    return is_exported or not own or f"{_home(value) or own}.".startswith(f"{own}.")


def methods(owner: type, *, only_public: bool = True) -> list[str]:
    """The names of those that the class itself defines."""
    return [
        name
        for name, member in list(vars(owner).items())
        if not (only_public and name.startswith("_"))
        and (callable(unbound(member)) or (not only_public and is_a(member, property)))
        and has_method(member, "__get__")
    ]
