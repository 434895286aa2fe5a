"""The report's remarks: what else is true of some regions or of the run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..analysis.activity import judged_rows
from ..analysis.blas import blas_remark, is_hooked
from ..analysis.nvtx import nvtx_remarks
from ..analysis.overflow import may_hold, overflow_of
from ..analysis.siblings import joint_name, short_path
from ..analysis.stats import RegionStats, RunActivity
from ..analysis.units import counted, duration_ms, listed, size
from ..analysis.verdicts.notes import MEANINGS
from ..analysis.words import full_name
from ..data.model import RegionData
from ..runtime import thresholds
from .columns import RATE_COLUMNS
from .view import Report

# The notes that change how a region's figures must be read. The others are in the full view.
_WARNING_NOTES = ("partial", "forced-sync", "other-stream", "shared-stream")
_SHORT_RUN_MS = 200
_CAVEATS = {
    "left-alone": "Not timed, as they cannot be wrapped safely",
    "not-named": "Not timed, as a wrapper's frame would show on the fallback recorder, or while"
    " other tools hold the ids of sys.monitoring. Name one as pkg.mod:function to time it anyway",
    "held": "Also held elsewhere, as in a table. Only the native recorder on Python 3.12 or later"
    " counts the calls from there",
    "cached": "Recursive and cached, so only the calls that miss the cache are counted",
    "compiled": "Compiled, so each is timed as a whole and its submodules are hidden",
}


def delivered_rates(region: RegionStats) -> Iterator[tuple[str, str]]:
    """Each rate's unit and figure. A rate is of all calls, so a slow first call pulls it down."""
    caveat = " (with its cold start)" if "cold-start" in region.notes else ""
    for column in RATE_COLUMNS:
        if (rate := getattr(region, column.key)) and rate.delivered is not None:
            yield column.label, column.unit(rate.delivered) + caveat


def _unflagged_topic(region: RegionData) -> str:
    """For a host-bound region with no flag. Only modes auto and exact see all streams."""
    if judged_rows(region) is not None:
        return "On the CPU, with nothing at stake"
    return "Nothing at stake on the timed stream, and no other stream was watched"


def _blocks_launches(report: Report) -> bool:
    variables = (process["resources"].get("environment", {}) for process in report.run.processes)
    return any(each.get("CUDA_LAUNCH_BLOCKING") == "1" for each in variables) and any(
        region.device for region in report.analysis.regions
    )


def _names(report: Report, regions: Sequence[RegionStats]) -> list[str]:
    """Repeated siblings, and many keys of one region, are named together."""
    if report.view.full:
        return [report.short_name(region) for region in regions]
    families = defaultdict(list)
    for region in regions:
        families[report.family_of[region.path]].append(region)
    names: list[str] = []
    for members in families.values():
        if len(members) < thresholds.LEAST_SIBLINGS:
            names += map(report.short_name, members)
            continue
        paths, keys = {each.path for each in members}, {each.key for each in members}
        ends = {path[-1] for path in paths}
        name = joint_name(
            ends if len(ends) == len(paths) else (full_name(short_path(x), None) for x in paths)
        )
        name = full_name([name], members[0].key if len(keys) == 1 else f"{len(keys):,} keys")
        names.append(
            f"{name} ({len(members):,} regions)" if len(paths) > 1 and "*" in name else name
        )
    return names


def _on_regions(report: Report, notes: bool) -> Iterator[str]:
    """One sentence for each thing that is true of some regions."""
    topics: dict[str, list[tuple[RegionStats, str]]] = defaultdict(list)
    told = {path[:-1] for path in report.analysis.tree}  # by their children, or by a finding
    told |= {finding.path for finding in report.analysis.findings}
    for region in report.regions:
        facts = {}  # each topic, with the region's figure
        is_told = region.diverges or region.path in told
        is_heavy = (region.run_share or 0) >= thresholds.NAMED_LINE_SHARE
        is_unwatched = is_heavy and judged_rows(report.data(region)) is None
        if (notes or is_unwatched) and region.verdict == "host-bound" and not is_told:
            facts[_unflagged_topic(report.data(region))] = ""
        if region.verdict == "undetermined" and region.calls and (notes or is_heavy):
            facts[f"Undetermined ({region.advice[:1].lower()}{region.advice[1:-1]})"] = ""
        if region.open_calls:
            facts["Still open"] = f"({region.open_calls:,})"
        if region.errors:
            facts["Calls that raised"] = f"({region.errors:,})"
        for reason, count in region.untimed.items():
            is_loss = reason != "sampled_out" and (reason != "no_device" or region.device)
            if count > 0 and is_loss:
                facts[f"No device time ({reason})"] = f"({count:,})"
        has_rate = not report.has_many_rates and (notes or region.path not in report.hooked)
        for unit, figure in delivered_rates(region) if has_rate else ():
            facts[f"{unit} delivered"] = figure
        for note in region.notes:
            if notes or (note in _WARNING_NOTES and (is_heavy or note == "partial")):
                facts[f"{note} ({MEANINGS[note]})"] = ""
        for topic, figure in facts.items():
            topics[topic].append((region, figure))
    for topic, found in topics.items():
        if found[0][1]:
            names = [f"{report.short_name(region)} {figure}" for region, figure in found]
        else:
            names = _names(report, [region for region, _ in found])
        yield f"{topic}: {listed(names)}."


def unlike_siblings(report: Report) -> Iterator[str]:
    """The rows that are slower than their siblings, or have another verdict."""
    unlike = [(x, x.difference) for x in report.outline if x.difference and x.difference.is_notable]
    said = {(entry, difference.words) for entry, difference in unlike}
    unlike = [(x, how) for x, how in unlike if (x.parent, how.words) not in said]
    unlike.sort(key=lambda each: -each[0].group.time_ns / each[0].siblings)
    if names := [f"{entry.subject} ({difference.words})" for entry, difference in unlike]:
        yield f"Unlike their siblings: {listed(names)}."


def table_remarks(report: Report) -> list[str]:
    """All remarks of a report that has the region table."""
    remarks = remarks_on(report, notes=report.view.full)
    has_joint_rows = any(entry.siblings > 1 for entry in report.outline)
    joint = ["A row for several siblings sums their calls and shares. --full shows each."]
    return [*unlike_siblings(report), *(joint if has_joint_rows else ()), *remarks]


def _on_cost(run: RunActivity, has_hashed: bool) -> Iterator[str]:
    added = duration_ms(run.overhead_ms)
    hashing = " That includes hashing some copies, to find needless ones." if has_hashed else ""
    if run.estimated:
        yield (
            f"Mode auto timed some launches and estimated the others, which added about {added}."
            f"{hashing}"
        )
    elif run.launches:
        yield (
            f"Mode exact added an estimated {added} of host time to the"
            f" launching of {counted(run.launches, 'kernel')}, and widens the gaps between queued"
            f" ones.{hashing} The times above include that."
        )


def _on_activity(run: RunActivity, notes: bool) -> Iterator[str]:
    places = {
        "outside all regions": run.outside,
        "in host-only calls, or in calls that began before the mode was on": run.unclaimed,
    }
    for place, work in places.items():
        if notes and work.busy_ms:
            parts = [counted(work.launches, "kernel")] if work.launches else []
            parts += [counted(work.unseen_graphs, "graph")] if work.unseen_graphs else []
            parts += [f"{size(work.copied_bytes)} of copies"] if work.copied_bytes else []
            what = " and ".join(parts) or "memsets"
            yield f"GPU work {place}: {duration_ms(work.busy_ms)}, in {what}."
    if run.dropped_records:
        lost = "CUDA calls that could not be timed" if run.estimated else "CUPTI records lost"
        yield (
            f"{lost}: {run.dropped_records:,}. The calls that may have had them are"
            " left out of the activity."
        )


def remarks_on(report: Report, *, notes: bool) -> Iterator[str]:
    """Without `notes`, only what was lost or went wrong, or changes how a figure must be read."""
    if _blocks_launches(report):
        yield (
            "CUDA_LAUNCH_BLOCKING=1 was set, so each launch waited for its kernel, and the host"
            " times include those waits. Unset it to time the program as it usually runs."
        )
    yield from _on_regions(report, notes)
    if notes and (sampled := sum("sampled_out" in each.untimed for each in report.regions)):
        yield (
            f"Device spans are a sample of the calls in {counted(sampled, 'region')}."
            " every=1, or run --every 1, times all."
        )
    if report.analysis.activity is not None:
        has_hashed = any(line.hashed_bytes for line in report.analysis.lines)
        steady_ms = max(report.analysis.wall_ms - (report.analysis.setup_ms or 0), _SHORT_RUN_MS)
        if (
            notes
            or report.analysis.activity.overhead_ms >= thresholds.LEAST_STAKE_SHARE * steady_ms
        ):
            yield from _on_cost(report.analysis.activity, has_hashed)
        yield from _on_activity(report.analysis.activity, notes)
    processes = report.run.processes
    if len({(process["ratio"], process["gap_ms"]) for process in processes}) > 1:
        yield "The processes differ in ratio or gap_ms; the greatest are used."
    targets = [item for process in processes for item in process.get("targets", {}).items()]
    if missed := sorted({name for name, _ in targets} - {name for name, met in targets if met}):
        yield f"Targets that never matched: {listed(missed, 20)}."
    for caveat, topic in _CAVEATS.items():
        entries = (each for process in processes for each in process.get("caveats", {}).items())
        if names := [*dict.fromkeys(name for name, kind in entries if kind == caveat)]:
            yield f"{topic}: {listed(names, 20)}."
    if overflow := overflow_of(report.run):
        blas = "BLAS, LAPACK or cuBLAS calls, and " if is_hooked(report.run) else ""
        yield may_hold(overflow, f"{blas}calls of any region or key")
    if report.regions and (remark := blas_remark(report.run, report.analysis.profiler)):
        yield remark
    yield from nvtx_remarks(report.run)
    if report.view.selects and report.regions:
        shown, recorded = len(report.regions), len(report.analysis.regions)
        yield f"Shown: {shown:,} of {counted(recorded, 'region')}."
    if report.view.by_rank and processes and all(each["rank"] is None for each in processes):
        yield "This run has no ranks."
