"""Hooks the collector, the libraries' compilers and JAX's waits, so that slow calls get a cause.

Only libraries that the program has imported are hooked, and the hooks are never removed. A version
that lacks one of these functions goes without that hook.
"""

import functools
import gc
import sys
from collections.abc import Callable
from typing import Any

from .. import backend
from . import jax


def _wrap(path: str, module: Any, *, is_on_gpu: Callable[..., bool] | None) -> None:
    *owners, name = path.split(".")
    owner = functools.reduce(getattr, owners, module)
    member = vars(owner)[name]
    function: Any = member.fget if isinstance(member, property) else member
    wrapper = functools.update_wrapper(backend.core.Pausing(function, is_on_gpu), function)
    setattr(owner, name, member.getter(wrapper) if isinstance(member, property) else wrapper)


def _compiler(path: str) -> Callable[[Any], None]:
    return functools.partial(_wrap, path, is_on_gpu=None)


def _jax_wait(path: str) -> Callable[[Any], None]:
    return functools.partial(_wrap, path, is_on_gpu=jax.is_on_gpu)


def _hear_jax(event: str, duration_secs: float, **details: object) -> None:
    if event.startswith("/jax/core/compile/"):
        backend.core.add_compile_time(round(duration_secs * 1e9))


def _listen_to_jax(monitoring: Any) -> None:
    monitoring.register_event_duration_secs_listener(_hear_jax)


# Each with the module that it needs. A hook leaves the list once it is in place.
_waiting: list[tuple[str, Callable[[Any], None]]] = [
    ("torch._dynamo.convert_frame", _compiler("_compile")),
    ("torch._inductor.compile_fx", _compiler("_compile_fx_inner")),  # backward compiles later
    ("triton.runtime.jit", _compiler("JITFunction._do_compile")),
    ("triton.runtime.autotuner", _compiler("Autotuner._bench")),
    ("cupy.cuda.compiler", _compiler("_compile_module_with_cache")),
    ("jax.monitoring", _listen_to_jax),
    ("jax._src.array", _jax_wait("ArrayImpl._value")),
    ("jax._src.array", _jax_wait("ArrayImpl.block_until_ready")),
]


def install() -> None:
    """Call it again when more modules have been imported."""
    if backend.core.follow_collector not in gc.callbacks:
        gc.callbacks.append(backend.core.follow_collector)
    for entry in list(_waiting):
        name, hook = entry
        spec = getattr(sys.modules.get(name), "__spec__", None)
        if spec is not None and not getattr(spec, "_initializing", False):
            try:
                _waiting.remove(entry)  # raises if another thread has got there first
                hook(sys.modules[name])
            except (AttributeError, KeyError, TypeError, ValueError):
                continue
