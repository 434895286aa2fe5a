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


def _wrap(module: Any, path: str, is_on_gpu: Callable[..., bool] | None = None) -> None:
    """A compiler; or with `is_on_gpu`, a wait."""
    *owners, name = path.split(".")
    owner = functools.reduce(getattr, owners, module)
    member = vars(owner)[name]
    function: Any = member.fget if isinstance(member, property) else member
    wrapper = functools.update_wrapper(backend.core.Pausing(function, is_on_gpu), function)
    setattr(owner, name, member.getter(wrapper) if isinstance(member, property) else wrapper)


def _hear_jax(event: str, duration_secs: float, **details: object) -> None:
    if event.startswith("/jax/core/compile/"):
        backend.core.add_compile_time(round(duration_secs * 1e9))


# Each with the module that it needs. A hook leaves the list once it is in place.
_waiting: list[tuple[str, Callable[[Any], object]]] = [
    ("torch._dynamo.convert_frame", lambda it: _wrap(it, "_compile")),
    ("torch._inductor.compile_fx", lambda it: _wrap(it, "_compile_fx_inner")),  # for backward
    ("triton.runtime.jit", lambda it: _wrap(it, "JITFunction._do_compile")),
    ("triton.runtime.autotuner", lambda it: _wrap(it, "Autotuner._bench")),
    ("cupy.cuda.compiler", lambda it: _wrap(it, "_compile_module_with_cache")),
    ("jax.monitoring", lambda it: it.register_event_duration_secs_listener(_hear_jax)),
    ("jax._src.array", lambda it: _wrap(it, "ArrayImpl._value", jax.is_on_gpu)),
    ("jax._src.array", lambda it: _wrap(it, "ArrayImpl.block_until_ready", jax.is_on_gpu)),
]


def follow_collector() -> None:
    if backend.core.follow_collector not in gc.callbacks:
        gc.callbacks.append(backend.core.follow_collector)


def install() -> None:
    """Call it again when more modules have been imported."""
    follow_collector()
    for entry in list(_waiting):
        name, hook = entry
        spec = getattr(sys.modules.get(name), "__spec__", None)
        if spec is not None and not getattr(spec, "_initializing", False):
            try:
                _waiting.remove(entry)  # raises if another thread has got there first
                hook(sys.modules[name])
            except (AttributeError, KeyError, TypeError, ValueError):
                continue
