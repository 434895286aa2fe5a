"""How the native recorder asks one library for its current stream."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Getter(NamedTuple):
    # From a device index to a handle, or to an object with the handle as its `ptr`. None makes the
    # recorder ask for all the getters again.
    function: Callable[[int], Any]
    # The same in C, if there is one. native/bindings/python/library_streams.c has the two forms.
    c_function: object = None
