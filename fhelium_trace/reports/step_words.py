"""The timelines' steps and bars in words, for the page and for the Perfetto trace."""

from ..analysis.steps.choice import Step
from ..analysis.steps.host_lane import Evidence
from ..analysis.steps.picture import Gap, WorkBar
from ..analysis.steps.timelines import Timeline
from ..analysis.units import duration, duration_ms, percent, size
from ..analysis.words import full_name, kernel_name, printable, short_function
from ..data.clips import SpanLabel
from ..data.live_activity import UNNAMED_KERNELS
from ..runtime.sources import OWN_WORK
from .summary import short_place

_RUNNING_SHARE = 0.99
EVIDENCE_WORDS: dict[Evidence, str] = {
    "measured": "measured",
    "sampled": "sampled, so its edges are estimates",
    "borrowed": "no sample fell here; this is what the same stretch of other steps shows",
}


def _place(label: SpanLabel) -> str:
    return printable(short_place(label.source))


def host_name(label: SpanLabel) -> str:
    if label.source == OWN_WORK:
        return "tracing's own work"
    return f"{label.cause} at {_place(label)}" if label.source.line else label.cause


def host_words(label: SpanLabel, evidence: Evidence) -> str:
    inside = f"in {printable(short_function(label.inside))}; " if label.inside else ""
    is_guess = label.cause == "launching" and evidence == "measured"
    return inside + EVIDENCE_WORDS[evidence] + (", but its line is an estimate" if is_guess else "")


def work_name(bar: WorkBar) -> str:
    if bar.pieces > 1 and bar.name == UNNAMED_KERNELS:
        return f"{bar.pieces:,} kernels"
    return kernel_name(bar.name) + (f" × {bar.pieces:,}" if bar.pieces > 1 else "")


def work_words(bar: WorkBar) -> str:
    words = [
        size(bar.copied_bytes * bar.pieces) if bar.copied_bytes else "",
        f"joined, and busy for {percent(bar.filled)} of this time" if bar.pieces > 1 else "",
        "" if bar.is_own else "launched outside this step",
    ]
    return "; ".join(filter(None, words))


def gap_name(gap: Gap) -> str:
    return "idle" if gap.filled == 1 else f"short gaps, {percent(gap.filled)} idle"


def timeline_name(timeline: Timeline) -> str:
    if timeline.region:
        return printable(full_name(timeline.region.path, timeline.region.key))
    if timeline.inside:
        return f"a loop in {printable(full_name(timeline.inside.path, timeline.inside.key))}"
    return "the main loop" if timeline.anchor else "the main thread"


def step_name(step: Step) -> str:
    if step.kind == "stretch":
        return f"a stretch of {duration(step.of.host_ns)}"
    return f"{step.kind}, {duration(step.slow_ns)}"


def step_words(timeline: Timeline, step: Step) -> str:
    """What the step is."""
    if not timeline.median_ns:
        return "No passes of a loop could be told apart in what was kept."
    median = (
        f"{duration(step.of.host_ns)} on the host; the median is {duration(timeline.median_ns)}."
    )
    if (anchor := timeline.anchor) is None:
        text = f"Call {step.of.number:,} took {median}"
        if step.of.running_share < _RUNNING_SHARE:
            text += " It was suspended for the rest of the time shown."
        if step.kind == "slow on the GPU" and timeline.region and timeline.region.device:
            usual = duration_ms(timeline.region.device.p50_ms)
            text += f" Its device span was {duration(step.of.device_ns)}; the median is {usual}."
        return text
    place = _place(anchor.label)
    if anchor.is_sampled:
        event = f"the loop's line {anchor.label.lines[-1]}"
    elif anchor.label.cause:
        event = f"the {anchor.label.cause.removeprefix('gpu-')} at {place}"
    else:
        event = f"the launch of {kernel_name(anchor.label.inside) or 'its last work'}"
    return (
        f"This pass, which ends with {event}, took {'about ' if anchor.is_sampled else ''}{median}"
    )
