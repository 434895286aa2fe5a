"""What a recorder asks of Python. Both recorders call these methods, and absorb their errors."""

import os
from collections.abc import Callable
from typing import TypeVar

from ..runtime import thresholds
from ..runtime.alerts import is_the_programs, warn_once
from .api.options import Spec
from .integrations import jax, nvtx, pauses
from .integrations.array_libraries import stream_getters
from .modes import Modes
from .own_work import is_ours, own_work

T = TypeVar("T")
_WARNINGS = {
    "own-context": "this program made its own CUDA context. Only the primary context, which the"
    " CUDA runtime, torch and CuPy use, can be timed safely; these calls count as no_device.",
    "no-such-device": "a region names a CUDA device that this process cannot see;"
    " its calls count as no_device.",
}


class Callbacks:
    is_the_programs = staticmethod(is_the_programs)
    begin_range = staticmethod(nvtx.begin)
    range_spec = Spec("an NVTX range", "")  # stands for the program's own ranges below
    stream_getters = staticmethod(stream_getters)
    # Asked at each call, once JAX has been imported. Such a call is not recorded.
    jax_is_tracing = staticmethod(jax.is_tracing)

    def __init__(
        self,
        modes: Modes,
        open_store: Callable[[Spec], bool],
        describe_again: Callable[[], None],
    ) -> None:
        self._modes, self._open_store, self._describe_again = modes, open_store, describe_again

    def admit(self, spec: Spec) -> bool:
        """Whether to record a call. Asked while there is no store, and during `own_work`."""
        return not is_ours(spec) and self._open_store(spec)

    @own_work
    def modules_changed(self) -> None:
        pauses.install()

    @own_work
    def over_limit(self, spec: Spec, limit: str) -> None:
        text = {
            "regions": f"{thresholds.MOST_REGIONS:,} regions",
            "depth": f"{thresholds.GREATEST_DEPTH} nested regions",
            "name": f"{thresholds.LONGEST_NAME:,} characters in a name or key",
        }[limit]
        warn_once(
            "limit",
            f"{spec.name[:60]!r} is over the limit of {text}. It and any more like it are"
            f" counted as {thresholds.OVERFLOW_NAME!r}. Is a name or a key built in a loop?",
        )

    @own_work
    def notice(self, what: str, detail: int | str) -> None:
        """See native/core/notices.h."""
        if what == "device":
            self._modes.start_if_due()
            self._met_device()
        elif what == "reminder":
            self._modes.start_if_due()
            self._describe_again()
        elif what == "mode-lost":
            self._modes.note_loss()
            self._describe_again()
        elif what == "error":
            from ..runtime import driver

            cause = driver.error_name(detail) if isinstance(detail, int) else detail
            warn_once(
                what,
                f"device timing is off from here on, after {cause}. Host times are still recorded,"
                " and the calls count as device_error.",
            )
        else:
            warn_once(what, _WARNINGS[what])

    def _met_device(self) -> None:
        self._describe_again()  # the GPUs can be listed only now that CUDA has started
        if os.environ.get("CUDA_DEVICE_MAX_CONNECTIONS", "").strip() == "1":
            warn_once(
                "connections",
                "with CUDA_DEVICE_MAX_CONNECTIONS=1, a timing event can stop streams from"
                " overlapping and so slow the program. Unset it, or pass device='cpu' to regions"
                " around overlapping work.",
            )

    async def ready(self, value: T) -> T:
        """What `async with` awaits."""
        return value
