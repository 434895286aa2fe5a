"""Finds repeated siblings, such as layers.0 to layers.31, and names several regions as one."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from ..runtime import thresholds

Path = tuple[str, ...]
# The digits of conv2d or 1500x32 are part of a word, and no index.
_INDEX = re.compile(r"(?<![0-9])[0-9]{1,9}(?![0-9A-Za-z])")
_DIGITS = re.compile(r"([0-9]+)")


def natural_key(name: str) -> list[str | tuple[int, str]]:
    """Sorts op_2 before op_10."""
    return [
        (len(part.lstrip("0")), part.lstrip("0")) if index % 2 else part
        for index, part in enumerate(_DIGITS.split(name.casefold()))
    ]


def without_parent(name: str, parent: str) -> str:
    """Under layers.0, layers.0.attn is .attn."""
    return name[len(parent) :] if name.startswith(f"{parent}.") else name


def short_path(path: Path) -> Path:
    """Without the steps that the next one repeats, as layers.0.attn does layers.0."""
    kept = (step for step, after in itertools.pairwise(path) if not after.startswith(f"{step}."))
    return (*kept, *path[-1:])


def _templates(name: str) -> Iterator[tuple[str, ...]]:
    """What stands before and after each number that could be an index."""
    return ((name[: each.start()], name[each.end() :]) for each in _INDEX.finditer(name))


def families(paths: Iterable[Path]) -> dict[Path, int]:
    """A number for each path and its ancestors. Repeated siblings share theirs, and so do their
    children of the same name."""
    by_depth = defaultdict(list)
    for path in dict.fromkeys(each[: n + 1] for each in paths for n in range(len(each))):
        by_depth[len(path)].append(path)
    found: dict[Path, int] = {(): 0}
    numbers: dict[tuple[object, ...], int] = {}
    for depth in sorted(by_depth):
        places = {}
        for path in by_depth[depth]:
            name = without_parent(path[-1], path[-2]) if depth > 1 else path[-1]
            places[path] = (found[path[:-1]], name == path[-1]), name
        uses = Counter(
            (parent, template)
            for parent, name in set(places.values())
            for template in _templates(name)
        )
        for path, (parent, name) in places.items():
            counts = [(uses[parent, template], template) for template in _templates(name)]
            count, template = max(counts, default=(0, ()))
            shared = template if count >= thresholds.LEAST_SIBLINGS else (name,)
            found[path] = numbers.setdefault((parent, shared), len(numbers) + 1)
    return found


def _ranges(indices: Iterable[str]) -> list[str]:
    runs: list[list[str]] = []
    for index in sorted(indices, key=natural_key):
        if runs and int(index) == int(runs[-1][-1]) + 1:
            runs[-1].append(index)
        else:
            runs.append([index])
    return [run[0] if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs]


def joint_name(names: Iterable[str], most_ranges: int = 3) -> str:
    """For names of one family: layers.{0-6,8-31}, or layers.* if that would be long or untrue."""
    parts = sorted(map(_DIGITS.split, set(names)))
    if any(each[::2] != parts[0][::2] for each in parts):
        return f"{''.join(parts[0])} and others"
    columns = [set(each) for each in zip(*parts, strict=True)]
    varying = [column for column in columns if len(column) > 1]
    ranges = _ranges(varying[0]) if len(varying) == 1 else []
    indices = f"{{{','.join(ranges)}}}" if 0 < len(ranges) <= most_ranges else "*"
    return "".join(indices if len(column) > 1 else min(column) for column in columns)
