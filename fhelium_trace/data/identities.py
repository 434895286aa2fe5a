"""What names a region in all processes."""

import re
from typing import NamedTuple

_VERSIONED = re.compile(r"(.*)#([1-9][0-9]{0,8})", re.DOTALL)


class Label(NamedTuple):
    """One step of a path. `module` is empty unless the name is a function's own. For a function
    that was edited in a notebook, it ends in the version's number, as in `__main__#2`."""

    name: str
    module: str


class RegionId(NamedTuple):
    path: tuple[Label, ...]
    key: str | None


def with_version(label: Label, version: int) -> Label:
    return label._replace(module=f"{label.module}#{version}") if version > 1 else label


def split_version(label: Label) -> tuple[Label, int]:
    found = _VERSIONED.fullmatch(label.module)
    return (label._replace(module=found[1]), int(found[2])) if found else (label, 1)
