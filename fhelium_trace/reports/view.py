"""What a report is made from: a run, and the choice and order of its regions."""

import fnmatch
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypedDict

from ..analysis.blas import is_routine
from ..analysis.findings.of_siblings import join_findings
from ..analysis.lines import Line
from ..analysis.overflow import unless_overflowed
from ..analysis.run_analysis import Analysis
from ..analysis.siblings import families, natural_key
from ..analysis.stats import Finding, LineStats, RankSpread, RegionStats
from ..analysis.units import percent
from ..analysis.words import full_name, printable
from ..data.model import RegionData, RunData
from ..runtime.alerts import suggestion
from ..runtime.settings import choice, flag
from ..runtime.sources import Source, shown_place, text_of_definition, text_of_line
from .columns import REGION_COLUMNS
from .outline import Entry, Outliner

SORTS = ("share", "self", "calls", "host", "p99", "device", "busy", "stake", "name")
_FLAGS = ("flagged", "by_rank", "percentiles", "full")
_FEW_RATES = 3  # so many read well in a sentence


class ViewOptions(TypedDict, total=False):
    sort: str | None
    filter: str | None
    flagged: bool
    by_rank: bool
    percentiles: bool
    full: bool


@dataclass(frozen=True)
class View:
    sort: str | None = None
    filter: str | None = None
    flagged: bool = False
    by_rank: bool = False
    percentiles: bool = False
    full: bool = False

    @property
    def selects(self) -> bool:
        return self.flagged or self.filter is not None


def checked_view(options: ViewOptions) -> View:
    names = tuple(ViewOptions.__annotations__)
    for name in options.keys() - set(names):
        raise TypeError(f"unknown option {name!r}.{suggestion(name, names)}")
    sort, text = options.get("sort"), options.get("filter")
    if not isinstance(text, str | None):
        raise TypeError(f"filter must be a string, not {type(text).__name__}")
    return View(
        None if sort is None else choice("sort", sort, SORTS),
        text,
        *(flag(name, options.get(name, False)) for name in _FLAGS),
    )


def searchable(text: str) -> str:
    """One spelling for a filter and for a region's name. The page's listing.js does the same."""
    return re.sub(r" *\[", "[", re.sub(" *[/>] *", "/", text.casefold()))


@dataclass(frozen=True)
class Report:
    run: RunData
    analysis: Analysis
    remarks: Sequence[str]  # on how the run was read
    arguments: Sequence[str]  # those of `fhelium-trace report` that read the run again
    view: View

    def _matches(self, path: tuple[str, ...], key: str | None) -> bool:
        if self.view.filter is None:
            return True
        pattern = f"*{searchable(self.view.filter).replace('[', '[[]')}*"
        return fnmatch.fnmatchcase(searchable(full_name(path, key)), pattern)

    @cached_property
    def findings(self) -> list[Finding]:
        return [each for each in self.analysis.findings if self._matches(each.path, each.key)]

    @cached_property
    def family_of(self) -> dict[tuple[str, ...], int]:
        """Paths that may be shown as one have the same number. Empty in the full view."""
        return {} if self.view.full else families(self.analysis.tree)

    @cached_property
    def joint_findings(self) -> list[Finding]:
        """`findings`, with the same finding on repeated siblings told once."""
        if self.view.full:
            return self.findings
        return join_findings(self.findings, self.analysis.regions, self.family_of)

    def _stamped(self, line: LineStats | Source) -> Source:
        return Source(line.file, line.line, stamp=self.analysis.stamps.get(line.file, ""))

    def place_and_text(self, line: LineStats | Source) -> tuple[str, str]:
        """The text is empty if the file has changed, or is not here."""
        source = self._stamped(line)
        text = text_of_line(source, self.analysis.origin_ns)
        return printable(shown_place(source)), printable(text or "")

    def definition(self, path: tuple[str, ...], key: str | None) -> tuple[str, str] | None:
        """Where a region, or the first of a path's keys, was defined, and the text there."""
        keyed = self.analysis.tree.get(path, {})
        region = keyed.get(key) or next(iter(keyed.values()), None)
        if not (region and region.defined_at):
            return None
        source = self._stamped(region.defined_at)
        text = text_of_definition(source, self.analysis.origin_ns)
        return f"defined at {printable(shown_place(source))}", printable(text or "")

    @cached_property
    def _found(self) -> set[tuple[tuple[str, ...], str | None]]:
        """The regions with a finding. One that names no single region is of all its path's keys."""
        found = set()
        for finding in self.analysis.findings:
            keys = self.analysis.tree.get(finding.path, {})
            meant = [finding.key] if finding.key in keys else keys
            found |= {(finding.path, key) for key in meant}
        return found

    def is_flagged(self, region: RegionStats) -> bool:
        return region.diverges or (region.path, region.key) in self._found

    @cached_property
    def regions(self) -> list[RegionStats]:
        """In the tree's order, or sorted: greatest first, and last what was not measured."""
        regions = [each for each in self.analysis.regions if self._matches(each.path, each.key)]
        if self.view.flagged:
            regions = [each for each in regions if self.is_flagged(each)]
        if self.view.sort == "name":
            regions.sort(key=lambda region: natural_key(full_name(region.path, region.key)))
        elif self.view.sort is not None:
            value, group = REGION_COLUMNS[self.view.sort].value, self.analysis.group
            regions.sort(key=lambda each: 1 if (x := value(group([each]))) is None else -x)
        return regions

    @cached_property
    def unjudged(self) -> dict[tuple[tuple[str, ...], str | None], RegionData]:
        """The same regions by path and key, for formats that need not wait for the verdicts."""
        if self.view.flagged or self.view.sort:
            return {(region.path, region.key): self.data(region) for region in self.regions}
        return {
            (path, key): data
            for path, keyed in self.analysis.in_order.items()
            for key, data in keyed.items()
            if self._matches(path, key)
        }

    @cached_property
    def outline(self) -> list[Entry]:
        """`regions` as the rows of a table."""
        if not self.view.sort:
            return list(Outliner(self.regions, self.analysis, self.family_of).entries())
        named = ((full_name(each.path, each.key), each) for each in self.regions)
        return [Entry(name, name, self.analysis.group([each])) for name, each in named]

    @cached_property
    def has_gpu(self) -> bool:
        """True if any region has device time, or a reason to lack it other than having no GPU."""
        return any(
            each.device or each.busy_share is not None or each.untimed.keys() - {"no_device"}
            for each in self.analysis.regions
        )

    @cached_property
    def rated(self) -> list[RegionStats]:
        """Those of `regions` that have a delivered rate."""
        return [
            each
            for each in self.regions
            if any(rate and rate.delivered is not None for rate in (each.tflops, each.gbps))
        ]

    @cached_property
    def hooked(self) -> set[tuple[str, ...]]:
        """The paths of BLAS, LAPACK and cuBLAS calls."""
        paths = self.analysis.shown_paths.items()
        return {path for identity, path in paths if is_routine(identity)}

    @property
    def has_many_rates(self) -> bool:
        """Then the rates are in columns, and not in a remark."""
        return len(self.rated) > _FEW_RATES

    @cached_property
    def _namesakes(self) -> Counter[str]:
        return Counter(path[-1] for path in self.analysis.tree)

    def short_name(self, region: RegionStats) -> str:
        """With its path only if other regions have the same name."""
        is_unique = self._namesakes[region.path[-1]] == 1
        return full_name(region.path[-1:] if is_unique else region.path, region.key)

    def data(self, region: RegionStats) -> RegionData:
        return self.analysis.tree[region.path][region.key]

    @property
    def outside_share(self) -> str | None:
        """The cell for the time outside all regions. None if only some regions are shown."""
        wall_ms = self.analysis.wall_ms
        cell = percent(self.analysis.outside_ms / wall_ms) if wall_ms else "-"
        return None if self.view.selects else cell

    @property
    def lines(self) -> list[Line]:
        """The whole run's source lines, unless only some regions are shown."""
        return [] if self.view.selects else self.analysis.lines

    @property
    def profile(self) -> Sequence[LineStats]:
        """The whole run's, unless only some regions are shown."""
        return () if self.view.selects else self.analysis.profile

    @property
    def spreads(self) -> list[tuple[RegionStats, RankSpread]]:
        """The regions that several ranks called. Those whose ranks differ most come first."""
        found = [(region, region.ranks) for region in self.regions if region.ranks]
        return sorted(found, key=lambda each: (each[1].min_ms - each[1].max_ms) * each[0].calls)

    @property
    def emptiness(self) -> str | None:
        """The sentence that stands in for the table, if there is no region to show."""
        if self.unjudged or (self.profile and not self.analysis.tree):
            return None
        if not (self.analysis.tree or self.analysis.profile):
            return "nothing was recorded."
        wanted = ["is flagged"] if self.view.flagged else []
        wanted += [] if self.view.filter is None else [f"matches {self.view.filter!r}"]
        return f"no region {' and '.join(wanted)}{unless_overflowed(self.analysis.tree)}."
