"""What a report opens with: where the run's time went, and its findings."""

from collections.abc import Iterator

from ..analysis.collectives import NCCL_KERNELS, nccl_ms
from ..analysis.findings.of_siblings import JointFinding
from ..analysis.overflow import unless_overflowed
from ..analysis.stats import Finding, LineStats, TimeSplit
from ..analysis.units import counted, duration, duration_ms, percent
from ..analysis.words import full_name, short_function
from ..runtime import thresholds
from ..runtime.sources import Source, shown_place
from .view import Report

_MOST_FINDINGS, _MOST_SETUP_PARTS = 10, 3
_SEVERAL = 1.1  # main processes at once


def short_place(line: LineStats | Source) -> str:
    return shown_place(Source(line.file, line.line)).rpartition("/")[2]


def _split(split: TimeSplit, has_gpu: bool, at_once: float) -> str:
    steady_ms = split.host_ms + split.both_ms + split.gpu_ms
    rest = f"steady work {duration_ms(steady_ms)}" if steady_ms else "nothing was seen to repeat"
    text = f"Set-up took {duration_ms(split.setup_ms)}, and {rest}"
    if has_gpu and steady_ms:
        host, both, gpu = (
            percent(ms / steady_ms) for ms in (split.host_ms, split.both_ms, split.gpu_ms)
        )
        text += f": {host} the host alone, {both} both, and {gpu} the GPU alone"
    if split.unsampled_ms >= thresholds.NAMED_LINE_SHARE * steady_ms > 0:
        text += f". Another {duration_ms(split.unsampled_ms)} was not sampled"
    if at_once >= _SEVERAL:
        text += ". Times are summed over the processes, but savings are of the wall time"
    return f"{text}."


def _gpu_use(report: Report) -> Iterator[str]:
    use, run, processes = report.analysis.gpu_use, report.analysis.activity, report.run.processes
    if use is None or run is None:
        return
    text = f"The GPU was busy for {percent(use.busy_share)} of the {duration(use.span_ns)}"
    if use.is_of_cells:
        text += " in which cells ran"
    elif any(each.get("mode_reason") for each in processes) or run.dropped_records:
        text += " in which all its work could be seen"
    else:
        text += " from its first work to its last"
    several = sum(bool(each["cuda"].get("devices")) for each in processes) > 1
    text += ", summed over the processes" if several else ""
    parts = {"kernels": run.kernel_ms, "copies": run.copy_ms}
    named = (f"{duration_ms(ms)} in {name}" for name, ms in parts.items() if ms >= 1e-3)
    yield ": ".join(filter(None, [text, " and ".join(named)])) + "."
    roots = [each.activity for each in report.analysis.regions if len(each.path) == 1]
    nccl_ns = sum(nccl_ms(each) * each.calls for each in (*roots, run.outside) if each) * 1e6
    if nccl_ns > thresholds.LEAST_GAIN_SHARE * use.span_ns:
        yield f"That includes {duration(nccl_ns)} in {NCCL_KERNELS}."


def _set_up(report: Report, setup_ms: float) -> Iterator[str]:
    least_ms = max(thresholds.NAMED_LINE_SHARE * setup_ms, report.analysis.wall_ms / 100)
    rows = (x for x in report.analysis.profile if x.thread == "main" and x.line)
    heavy = sorted(((x.setup_ms or 0, x) for x in rows), key=lambda each: -each[0])
    parts = [
        f"{duration_ms(ms)} {row.cause}"
        + (f" {short_function(row.inside)}" if row.cause == "import" and row.inside else "")
        + f" at {short_place(row)}"
        for ms, row in heavy[:_MOST_SETUP_PARTS]
        if ms >= least_ms
    ]
    if parts:
        yield f"Largest in the set-up: {', '.join(parts)}."


def opening(report: Report) -> list[str]:
    """The run as a whole, in paragraphs."""
    split, has_gpu = report.analysis.time_split, report.analysis.gpu_use is not None
    whole = " ".join(
        [*([_split(split, has_gpu, report.analysis.at_once)] if split else []), *_gpu_use(report)]
    )
    return [*filter(None, [whole]), *(_set_up(report, split.setup_ms) if split else ())]


def finding_subject(finding: Finding) -> str:
    """Its region."""
    if isinstance(finding, JointFinding):
        return finding.subject
    return full_name(finding.path, finding.key) or "(outside all regions)"


def finding_label(finding: Finding) -> str:
    """Its cause, and its kind if that says more."""
    if finding.cause is None or finding.kind == "hot-line":
        return finding.cause or finding.kind
    return f"{finding.kind} ({finding.cause})" if finding.saving_ms else finding.kind


def finding_worth(finding: Finding) -> str:
    if finding.saving_ms is not None:
        return f"{finding.bound} {duration_ms(finding.saving_ms)} to save"
    return f"{'about ' if finding.estimated else ''}{duration_ms(finding.at_stake_ms)} at stake"


def line_to_change(finding: Finding) -> LineStats | None:
    return next((each for each in finding.lines[:1] if each.line and each.cause), None)


def finding_title(finding: Finding) -> str:
    subject = finding_subject(finding)
    if line := line_to_change(finding):
        is_inside = finding.path and line.thread == "main"
        subject = short_place(line) + (f" in {subject}" if is_inside else "")
    return f"{subject}: {finding_label(finding)}, {finding_worth(finding)}."


def finding_places(report: Report, finding: Finding) -> list[tuple[str, str]]:
    """The finding's lines, each with its text. With no lines, where the region was defined."""
    places = dict(report.place_and_text(line) for line in finding.lines if line.line)
    defined = report.definition(finding.path, finding.key)
    return [*places.items()] or ([defined] if defined else [])


def if_no_gain(report: Report) -> Iterator[str]:
    """Only samples show that the host has nothing to gain."""
    causes = {each.cause for each in report.analysis.findings if each.saving_ms}
    split = report.analysis.time_split
    if split and causes == {"kernel"}:
        has_others = any(each.cause != "kernel" for each in report.analysis.findings)
        rest = "the other findings would not shorten the run" if has_others else ""
        yield f"The GPU is the limit: {rest or 'there is nothing to gain on the host'}."
    elif split and not causes:
        steady_ms = split.host_ms + split.both_ms + split.gpu_ms
        rows = (x for x in report.analysis.profile if x.thread == "main" and x.cause == "off-cpu")
        idle_ms = sum(x.host_ms - (x.setup_ms or 0) for x in rows if "asyncio" in (x.inside or ""))
        if steady_ms * thresholds.NAMED_PART_SHARE < thresholds.LEAST_SAMPLED_MS:
            yield "The steady work is too short to judge: run it for longer."
        elif idle_ms > steady_ms / 2:
            yield (
                "No line holds the run up: it mostly waits for requests, or for what its tasks"
                " await. Tasks that wait in turn can wait together, with asyncio.gather."
            )
        else:
            yield "There is nothing to gain: no one line holds the run up."
    has_flag = report.findings or any(each.diverges for each in report.regions)
    if not has_flag and any(each.device for each in report.regions):
        yield f"No region is flagged{unless_overflowed(report.analysis.tree)}."


def leading_findings(report: Report, most: int | None = None) -> tuple[list[Finding], str | None]:
    """The first findings, and a sentence on the rest, or on there being nothing to gain."""
    findings = report.joint_findings
    most = most or (len(findings) if report.view.full else _MOST_FINDINGS)
    shown, rest = findings[:most], findings[most:]
    more = [f"And {counted(len(rest), 'smaller finding')}, which --full shows."] if rest else []
    return shown, " ".join([*more, *if_no_gain(report)]) or None
