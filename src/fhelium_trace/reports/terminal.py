"""The report as text for a terminal or a log, at most 100 columns wide."""

import io
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TextIO

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from ..analysis.notes import MEANINGS
from ..analysis.run_analysis import Analysis
from ..analysis.stats import Distribution, RegionStats
from ..analysis.units import counted, duration, listed, percent, significant
from .text import full_name, printable, provenance, unmatched_targets

WIDTH = 100
_HEADINGS = ("calls", "share", "self", "host p50", "device span", "GPU busy")
_MOST_FINDINGS = 10
_GAP = "  "


def _median(clock: Distribution | None) -> str:
    return "-" if clock is None else duration(clock.p50_ms * 1e6)


def _share(share: float | None) -> str:
    return "-" if share is None else percent(share)


def _figures(region: RegionStats, wall_ms: float) -> tuple[str, ...]:
    return (
        f"{region.calls:,}",
        _share(region.run_share),
        _share(None if region.self_ms is None or not wall_ms else region.self_ms / wall_ms),
        _median(region.host),
        _median(region.device),
        "-" if region.busy_share is None else f"~{region.busy_share:.0%}",
    )


def _fitted(name: str, width: int) -> str:
    """A long name loses its middle: names often differ only at the end."""
    if cell_len(name) > width:
        tail = set_cell_size(name[::-1], (width - 2) // 2)[::-1].lstrip()
        name = set_cell_size(name, width - 2 - cell_len(tail)) + ".." + tail
    return set_cell_size(name, width)


def _table(analysis: Analysis, outside_ms: float) -> Iterator[Text]:
    rows: list[tuple[str, tuple[str, ...], str, str]] = [("region", _HEADINGS, "verdict", "bold")]
    for region in analysis.regions:
        # A region whose parent has no row, as after Snapshot.since, shows that part of its path.
        depth = len(region.path) - 1
        while depth and region.path[:depth] not in analysis.tree:
            depth -= 1
        name = _GAP * min(depth, 8) + printable(full_name(region.path[depth:], region.key))
        flag, style = (" !", "yellow") if region.diverges else ("", "")
        rows.append((name, _figures(region, analysis.wall_ms), region.verdict + flag, style))
    outside = _share(outside_ms / analysis.wall_ms if analysis.wall_ms else None)
    rows.append(("(outside all regions)", ("", outside, outside, "", "", ""), "", "dim"))

    widths = [max(len(row[1][column]) for row in rows) for column in range(len(_HEADINGS))]
    taken = sum(widths) + max(len(row[2]) for row in rows) + len(_GAP) * (len(widths) + 1)
    name_width = min(max(cell_len(row[0]) for row in rows), max(8, WIDTH - taken))
    for name, figures, verdict, style in rows:
        cells = (_fitted(name, name_width), *map(str.rjust, figures, widths), verdict)
        yield Text(_GAP.join(cells).rstrip(), style)


def _paragraph(lead: str, body: str, emphasis: str = "") -> Iterator[Text]:
    """Wrapped, and hanging under `lead`."""
    text = Text.assemble((printable(emphasis), "bold"), printable(body))
    for number, line in enumerate(text.wrap(Console(file=io.StringIO()), WIDTH - len(lead))):
        line.rstrip()
        yield Text(" " * len(lead) if number else lead) + line


def _findings(analysis: Analysis) -> Iterator[Text]:
    findings = analysis.findings
    for number, finding in enumerate(findings[:_MOST_FINDINGS], 1):
        title = (
            f"{full_name(finding.path, finding.key)}: {finding.kind},"
            f" {duration(finding.at_stake_ms * 1e6)} at stake."
        )
        yield from _paragraph(f"{number}. ", f" {finding.reason} {finding.advice}", title)
    if rest := findings[_MOST_FINDINGS:]:
        stake = duration(sum(finding.at_stake_ms for finding in rest) * 1e6)
        yield Text(f"And {counted(len(rest), 'smaller finding')}, with {stake} at stake in all.")
    if not findings and any(region.device for region in analysis.regions):
        yield Text("No region is flagged.")


def _ranks(analysis: Analysis) -> Iterator[Text]:
    """The regions whose ranks differ most."""
    spreads = [(region, region.ranks) for region in analysis.regions if region.ranks is not None]
    spreads.sort(key=lambda each: (each[1].min_ms - each[1].max_ms) * each[0].calls)
    if spreads:
        figures = "".join(f"{heading:>10}" for heading in ("min", "median", "max"))
        yield Text(f"{'mean call across ranks':44}{'ranks':>7}{figures}  slowest", "bold")
    for region, ranks in spreads[:_MOST_FINDINGS]:
        name = _fitted(printable(full_name(region.path, region.key)), 44)
        times = "".join(
            f"{duration(ms * 1e6):>10}" for ms in (ranks.min_ms, ranks.median_ms, ranks.max_ms)
        )
        yield Text(f"{name}{ranks.count:7,}{times}  rank {ranks.slowest}")


def _remarks(analysis: Analysis) -> Iterator[Text]:
    """One line for each thing that is true of some regions."""
    names: dict[str, list[str]] = defaultdict(list)
    uses_gpu = any(region.device for region in analysis.regions)
    namesakes = Counter(path[-1] for path in analysis.tree)
    parents = {path[:-1] for path in analysis.tree}
    for region in analysis.regions:
        name = full_name(region.path[-1 if namesakes[region.path[-1]] == 1 else 0 :], region.key)
        if region.verdict == "host-bound" and not region.diverges and region.path not in parents:
            names["On the CPU, with nothing at stake"].append(name)
        if region.verdict == "undetermined" and region.calls:
            names[f"Undetermined ({region.advice[:1].lower()}{region.advice[1:-1]})"].append(name)
        if region.open_calls:
            names["Still open"].append(f"{name} ({region.open_calls:,})")
        if region.errors:
            names["Calls that raised"].append(f"{name} ({region.errors:,})")
        for reason, count in region.untimed.items():
            if count > 0 and (reason != "no_device" or (uses_gpu and region.device)):
                names[f"No device time ({reason})"].append(f"{name} ({count:,})")
        for unit, rate in (("TFLOP/s", region.tflops), ("GB/s", region.gbps)):
            if rate is not None and rate.delivered is not None:
                names[f"{unit} delivered"].append(f"{name} {significant(rate.delivered)}")
        for note in region.notes:
            names[f"{note} ({MEANINGS[note]})"].append(name)
    for topic, regions in names.items():
        yield from _paragraph("- ", f"{topic}: {listed(regions)}.")


def _lines(
    analysis: Analysis, processes: Sequence[Mapping[str, Any]], remarks: Sequence[str]
) -> Iterator[Text]:
    if not analysis.regions:
        yield Text("fhelium_trace: nothing was recorded.")
    else:
        title, *facts = provenance(processes)
        yield from _paragraph("", "", title)
        for fact in facts:
            yield from _paragraph("  ", fact)
        yield Text()
        yield from _table(analysis, sum(process["outside_ms"] for process in processes))
        for section in (
            list(_ranks(analysis)),
            list(_findings(analysis)),
            list(_remarks(analysis)),
        ):
            yield from [Text(), *section] if section else ()
    if len({(process["ratio"], process["gap_ms"]) for process in processes}) > 1:
        yield from _paragraph(
            "- ", "The processes differ in ratio or gap_ms; the greatest are used."
        )
    if missed := unmatched_targets(processes):
        yield from _paragraph("- ", f"Targets that never matched: {listed(missed, 20)}.")
    for remark in remarks:
        yield Text(f"- {printable(remark)}")  # not wrapped: it has paths to copy


def write_report(
    file: TextIO,
    analysis: Analysis,
    processes: Sequence[Mapping[str, Any]],
    remarks: Sequence[str],
    sources: Sequence[str],
) -> None:
    """One write, so that other threads' and ranks' output does not land in the middle."""
    lines = list(_lines(analysis, processes, remarks))
    if sources and analysis.regions:
        lines += [Text(), Text(printable(shlex.join(["fhelium-trace", "report", *sources])), "dim")]
    buffer = io.StringIO()
    is_terminal = bool(getattr(file, "isatty", bool)())
    console = Console(file=buffer, force_terminal=is_terminal, force_jupyter=False, width=WIDTH)
    console.print(Text("\n").join(lines), soft_wrap=True)
    text, encoding = buffer.getvalue(), getattr(file, "encoding", None) or "utf-8"
    if not "µ".encode(encoding, "ignore"):
        text = text.replace("µs", "us")
    file.write(text.encode(encoding, "backslashreplace").decode(encoding))
