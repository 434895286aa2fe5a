"""`Snapshot`, through which users read all recorded data."""

import dataclasses
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from .analysis.lines import line_stats
from .analysis.run_analysis import Analysis
from .analysis.stats import CLOCKS, Finding, LineStats, RegionStats, RunActivity, TimeSplit
from .analysis.words import full_name
from .data.archive import write_archive
from .data.files import replacing
from .data.model import RunData, merge_runs, run_since
from .data.run_times import span_of_run_ns
from .recording import session
from .recording.own_work import own_work
from .reports import formats
from .reports.exports import hdr, records
from .reports.text import notebook
from .reports.view import Report, ViewOptions, checked_view
from .runs import catalog
from .runs.loading import Loader
from .runs.reading import FOLDED_IDS, is_saved_run
from .runtime.alerts import suggestion, warn_once
from .runtime.settings import choice, default_directory, flag
from .runtime.thresholds import EXIT_REPORT_LINES

if TYPE_CHECKING:
    from hdrh.histogram import HdrHistogram
    from typing_extensions import Unpack

PathLike = str | os.PathLike[str]


class Snapshot:
    """An immutable, mergeable copy of all that was recorded.

    Get one from `snapshot`, `load` or `merge`.
    """

    def __init__(
        self, _run: RunData, _sources: Sequence[str] = (), _remarks: Sequence[str] = ()
    ) -> None:
        self._run, self._sources, self._remarks = _run, tuple(_sources), tuple(_remarks)

    @cached_property
    def _analysis(self) -> Analysis:
        return Analysis(self._run)

    @property
    @own_work
    def regions(self) -> tuple[RegionStats, ...]:
        """Every region: parents before their children, siblings by the time that they take."""
        return self._analysis.regions

    @property
    @own_work
    def findings(self) -> tuple[Finding, ...]:
        """What to change, by what the run would gain. Those with no saving come last."""
        return self._analysis.findings

    @property
    @own_work
    def activity(self) -> RunActivity | None:
        """What mode `auto` or `exact` saw of the whole run, and outside all regions."""
        return self._analysis.activity

    @property
    @own_work
    def busy_share(self) -> float | None:
        """The GPU's busy share, from its first work to its last; None if unknown."""
        return self._analysis.busy_share

    @property
    @own_work
    def lines(self) -> tuple[LineStats, ...]:
        """The source lines that waited, copied or allocated, greatest host time first."""
        return line_stats(self._analysis.lines)

    @property
    @own_work
    def profile(self) -> tuple[LineStats, ...]:
        """Where the threads' time went: a row for each line and cause, greatest first."""
        return self._analysis.profile

    @property
    @own_work
    def setup_ms(self) -> float | None:
        """The wall time that a longer run would not do more of; None without samples."""
        return self._analysis.setup_ms

    @property
    @own_work
    def time_split(self) -> TimeSplit | None:
        """The wall time as set-up, host alone, both, and GPU alone; None without samples."""
        return self._analysis.time_split

    @own_work
    def region(self, *path: str, key: object = None) -> RegionStats:
        """The region with this path from the root, and this key. KeyError if there is none."""
        return self._analysis.region(path, self._checked_key("region", path, key))

    @own_work
    def histogram(self, *path: str, key: object = None, clock: str = "host") -> "HdrHistogram":
        """A new HdrHistogram of the region's calls, in nanoseconds.

        clock: "host", "device", "queued", "ready" or "host_corrected". ValueError if the region
        has no reading on it.
        """
        series = CLOCKS.index(clock := choice("clock", clock, CLOCKS))
        wanted = self._checked_key("histogram", path, key)
        histograms = self._analysis.tree[path][wanted].histograms
        if series not in histograms:
            others = [repr(name) for index, name in enumerate(CLOCKS) if index in histograms]
            hint = f"Its clocks are {', '.join(others)}." if others else "No call has been timed."
            raise ValueError(f"{full_name(path, wanted)!r} has no {clock} time. {hint}")
        return hdr.as_hdr_histogram(histograms[series], span_of_run_ns(self._run.processes))

    def _checked_key(self, method: str, path: tuple[str, ...], key: object) -> str | None:
        """The key as it is stored, if there is such a region."""
        if not path or not all(isinstance(name, str) for name in path):
            raise TypeError(f"{method} takes the names on a path, as in {method}('solve', 'gemm')")
        tree, wanted = self._analysis.tree, None if key is None else str(key)
        if path not in tree:
            elsewhere = [each for each in tree if each[-1] == path[-1]]
            hint = f" Did you mean {elsewhere[0]}?" if elsewhere else self._nearest(path[-1])
            raise KeyError(f"no region has the path {path}.{hint}")
        if wanted not in tree[path]:
            hint = f"; named({path[-1]!r}) merges them" if method == "region" else ""
            raise KeyError(f"{path} has no key {wanted!r}, only {list(tree[path])[:10]}{hint}.")
        return wanted

    @own_work
    def named(self, name: str) -> RegionStats:
        """All regions of this name as one, whatever their parents and keys."""
        if not any(path[-1] == name for path in self._analysis.tree):
            raise KeyError(f"no region is named {name!r}.{self._nearest(str(name))}")
        return self._analysis.named(name)

    def _nearest(self, name: str) -> str:
        names = [path[-1] for path in self._analysis.tree]
        longer = [each for each in names if each.endswith(f".{name}")]
        return f" Did you mean {longer[0]!r}?" if longer else suggestion(name, names)

    @own_work
    def since(self, earlier: "Snapshot") -> "Snapshot":
        """What happened after `earlier`, a snapshot of the same processes."""
        try:
            return Snapshot(run_since(self._run, _required(earlier)._run))
        except ValueError as error:
            raise ValueError(f"since needs an earlier snapshot of this run, but {error}") from None

    @own_work
    def to_dict(self) -> dict[str, Any]:
        """Plain, strict JSON data."""
        return records.as_dict(report_of(self))

    @own_work
    def render(self, format: str = "text", **view: "Unpack[ViewOptions]") -> str:
        """The report as text, html, markdown, json, csv, hlog, hgrm, perfetto, prometheus or
        speedscope.

        Options: sort, filter, flagged, by_rank, percentiles and full.
        """
        return formats.render(report_of(self, view), format)

    @own_work
    def export(
        self,
        path: PathLike,
        format: str | None = None,
        *,
        force: bool = False,
        **view: "Unpack[ViewOptions]",
    ) -> Path:
        """Write `render`'s text to a file, by default in the format that its suffix names."""
        file = os.path.expanduser(os.fsdecode(path))
        format = formats.format_of(file) if format is None else format
        if not flag("force", force) and os.path.isfile(file):
            raise FileExistsError(f"{file} exists. Pass force=True to replace it.")
        if os.path.isfile(file) and is_saved_run(file):
            raise ValueError(f"{file} is a saved run, which a report must not replace")
        content = self.render(format, **view).encode()
        os.makedirs(os.path.dirname(file) or ".", exist_ok=True)
        is_special = os.path.exists(file) and not os.path.isfile(file)  # a pipe, or /dev/stdout
        with open(file, "wb") if is_special else replacing(file) as output:
            output.write(content)
        return Path(file)

    @own_work
    def save(self, path: PathLike) -> None:
        """Write a snapshot file that `load` reads. It replaces `path` in one step."""
        file = os.path.expanduser(os.fsdecode(path))
        os.makedirs(os.path.dirname(file) or ".", exist_ok=True)
        with replacing(file) as output:
            write_archive(self._run, output)

    @own_work
    def _repr_html_(self) -> str:
        return notebook.render(report_of(self))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.render().rstrip())

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, (self._run, self._sources, self._remarks)

    @own_work
    def __repr__(self) -> str:
        regions = sum(map(len, self._analysis.tree.values()))
        return f"<Snapshot regions={regions} processes={len(self._run.processes)}>"


def _required(value: object) -> Snapshot:
    if not isinstance(value, Snapshot):
        raise TypeError(f"expected a Snapshot, not {type(value).__name__}")
    return value


def merge_snapshots(snapshots: Sequence[Snapshot]) -> Snapshot:
    return Snapshot(merge_runs([_required(each)._run for each in snapshots]))


def _lost(run: RunData) -> list[str]:
    return list(dict.fromkeys(loss for each in run.processes for loss in each.get("lost", ())))


def read_paths(paths: Sequence[PathLike], *, warn: bool, every_run: bool) -> Snapshot:
    """With no paths, the newest run in the output directory."""
    names = [os.path.expanduser(os.fsdecode(path)) for path in paths]
    if not names:
        names = [session.current.settings.directory() or default_directory()]
        if not (os.path.isdir(names[0]) or catalog.runs_in(names[0])):
            raise ValueError(f"no run has been saved in {names[0]} yet")
    loader = Loader(every_run=every_run)
    run = loader.read_all(names)
    for loss in [*loader.losses, *_lost(run)] if warn else ():
        warn_once(loss, loss)
    return Snapshot(run, loader.sources, loader.remarks)


def report_of(snapshot: Snapshot, view: ViewOptions | None = None) -> Report:
    shown = _required(snapshot)
    chosen = checked_view(view or {})
    records = ({k: x[k] for k in x if k != FOLDED_IDS} for x in shown._run.processes)
    run = dataclasses.replace(shown._run, processes=tuple(records))
    return Report(run, shown._analysis, (*_lost(run), *shown._remarks), shown._sources, chosen)


def write_text(
    snapshot: Snapshot, file: TextIO, view: ViewOptions | None = None, *, is_brief: bool = False
) -> None:
    """One write, so that other threads' and ranks' output does not land in the middle."""
    from .reports.text import layout, terminal

    most_lines = EXIT_REPORT_LINES if is_brief else None
    file.write(terminal.render(report_of(snapshot, view), layout.Screen(file), most_lines))
