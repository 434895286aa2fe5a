"""Recording that is on for the whole process, while any of several handles wants it."""

from collections.abc import Callable

from .api.options import Spec


class Switch:
    """`apply` gets the options of the latest use that has not been undone, or None."""

    def __init__(self, apply: Callable[[Spec | None], None]) -> None:
        self._apply = apply
        self._specs: dict[Use, Spec] = {}

    def turn_on(self, spec: Spec) -> "Use":
        self._specs[use := Use(self)] = spec
        self._apply(spec)
        return use

    def undo(self, use: "Use") -> None:
        if self._specs.pop(use, None):
            self._apply(next(reversed(self._specs.values()), None))


class Use:
    def __init__(self, switch: Switch) -> None:
        self._switch = switch

    def undo(self) -> None:
        self._switch.undo(self)
