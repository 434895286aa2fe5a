"""What names a region in all processes."""

from typing import NamedTuple


class Label(NamedTuple):
    """One step of a path. `module` is empty unless the name is a function's own."""

    name: str
    module: str


class RegionId(NamedTuple):
    path: tuple[Label, ...]
    key: str | None
