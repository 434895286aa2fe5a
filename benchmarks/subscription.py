"""The least that mode `auto` could cost: CUPTI's callbacks, with nothing in them."""

import ctypes
import re

from fhelium_trace.recording import cupti_library

DRIVER_DOMAIN, MOST_FUNCTIONS = 1, 2048
HEARD = re.compile(rb"Launch|Memset|Memcpy|Synchronize|(Event|Stream)Query|Mem(Host)?Alloc|MemFree")


def subscribe():
    """Hear launches, copies, waits and allocations until the process ends."""
    cupti, subscriber = ctypes.CDLL(cupti_library.candidates()[0]), ctypes.c_void_p()
    empty_callback = ctypes.CDLL(None).labs  # a C function that has no effect
    if error := cupti.cuptiSubscribe(ctypes.byref(subscriber), empty_callback, None):
        raise RuntimeError(f"cuptiSubscribe gave error {error}")
    for number in range(1, MOST_FUNCTIONS):
        name = ctypes.c_char_p()
        cupti.cuptiGetCallbackName(DRIVER_DOMAIN, number, ctypes.byref(name))
        is_heard = HEARD.search(name.value or b"")
        if is_heard and cupti.cuptiEnableCallback(1, subscriber, DRIVER_DOMAIN, number):
            raise RuntimeError(f"cuptiEnableCallback failed for {name.value.decode()}")
