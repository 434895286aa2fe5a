"""`compare`, and its result."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ._snapshot import PathLike, Snapshot
from .analysis.stats import plain
from .compare.comparison import Outcome, compare_runs
from .compare.samples import RunSample, sample_of
from .data.model import RunData
from .recording.own_work import own_work
from .runs.loading import Loader
from .runs.reading import walls_of
from .runtime.settings import as_share, number

Runs = Snapshot | PathLike | Iterable[Snapshot | PathLike]


class Comparison(Outcome):
    """What `compare` found. It prints as the command's report, and a notebook shows tables."""

    @own_work
    def to_dict(self) -> dict[str, Any]:
        """Plain, strict JSON data."""
        return dict(plain(self))

    @own_work
    def __str__(self) -> str:
        from .compare.report import render

        return render(self).rstrip()

    @own_work
    def _repr_html_(self) -> str:
        from .compare.report import render_html

        return render_html(self)

    def __repr__(self) -> str:
        return f"<Comparison regions={len(self.regions)} failed={self.failed}>"


def _runs(given: Any, loader: Loader) -> Iterator[RunData]:
    if isinstance(given, Snapshot):
        yield given._run
    elif isinstance(given, str | os.PathLike):
        yield from loader.read_runs(os.path.expanduser(os.fsdecode(given)))
    elif isinstance(given, Iterable) and not isinstance(given, bytes):
        for each in given:
            yield from _runs(each, loader)
    else:
        raise TypeError(f"compare takes snapshots and paths, not {type(given).__name__}")


def read_side(label: str, given: Runs, loader: Loader) -> list[RunSample]:
    """One sample for each run. Of two snapshots of the same run, only the later is kept.

    Beside runs with regions, a run without any is only what was left after a `reset()`.
    """
    samples: list[RunSample] = []
    seen: set[str] = set()
    read = [sample_of(run) for run in _runs(given, loader)]
    read = [each for each in read if each.regions] or [each for each in read if each.profile]
    for sample in sorted(read, key=lambda each: (-len(each.processes), -each.wall_ns)):
        processes = walls_of(sample.processes)
        if seen.isdisjoint(processes):
            seen.update(processes)
            samples.append(sample)
    if not samples:
        raise ValueError(f"the {label} side recorded nothing, so there is nothing to compare")
    return samples


def _limit(given: float | str) -> float:
    """A bare 5 is far more likely to mean 5% than 500%."""
    share = number("fail_above", as_share(given))
    if share >= 1 and "%" not in str(given):
        raise ValueError(
            f"fail_above is a share or a percentage, such as 0.05 or '5%', not {given!r}"
        )
    return share


@own_work
def compare(
    base: Runs,
    new: Runs,
    *,
    pairs: Mapping[str, str] | None = None,
    fail_above: float | str | None = None,
) -> Comparison:
    """Did the change pay? Each side is a snapshot, a file, a directory of runs, or several.

    `pairs` maps a region's name in `base` to its name in `new`. With `fail_above=0.05`
    or `"5%"`, `failed` says whether any slowdown is shown to be above 5%: of the wall time,
    of a region's total, or of its mean call.
    """
    pairs = {} if pairs is None else pairs
    if not isinstance(pairs, Mapping) or not all(
        isinstance(name, str) for pair in pairs.items() for name in pair
    ):
        raise TypeError("pairs must map names to names, as in {'matvec_cpu': 'matvec_gpu'}")
    limit = None if fail_above is None else _limit(fail_above)
    loader = Loader()
    sides = read_side("base", base, loader), read_side("new", new, loader)
    return Comparison(**vars(compare_runs(*sides, pairs, limit, loader.remarks)))
