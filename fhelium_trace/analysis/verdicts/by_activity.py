"""The verdict of a region that mode `auto` or `exact` saw. The recorder has classed each call."""

from collections.abc import Mapping

from ...data.layout import Bound, Calls, Series
from ...data.model import RegionData
from ...runtime import thresholds
from ..activity import Seen, judged_rows, seen_busy_share, summed, unseen_factor
from ..collectives import NCCL_ADVICE, NCCL_KERNELS, is_nccl, nccl_ms, waits_for_peers
from ..remedies import CAUSE_WORDS, library_of, remedy
from ..stats import Activity
from ..units import duration, percent, significant, size
from ..words import full_name, kernel_name, printable
from .by_events import Context, Judgement, resting_on, too_short


def _mean(calls: Seen, ns: float) -> str:
    return duration(ns / calls.calls)


def _many(calls: Seen, count: float, one: str, several: str) -> str:
    figure = significant(count / calls.calls)
    return f"{figure} {one if figure == '1' else several}"


def _kernels(calls: Seen) -> str:
    parts = [
        f"{_mean(calls, ns)} in {_many(calls, count, *nouns)}"
        for ns, count, *nouns in (
            (calls.kernel, calls.launches, "kernel", "kernels"),
            (calls.graph, calls.graphs, "graph", "graphs"),
        )
        if count
    ]
    return " and ".join(parts) or "no kernel"


def _tracer(calls: Seen) -> str:
    return "Mode 'auto'" if calls.estimated else "Mode 'exact'"


def _remedy(cause: str | None, activity: Activity, *facts: str) -> str:
    is_replay = activity.unseen_graphs > activity.launch_calls / 2
    library = library_of((each.name, each.launches) for each in activity.top_kernels)
    return remedy(cause, ["gpu", *facts, *(["graph"] if is_replay else [])], library)


def _asynchronous(calls: Seen) -> Judgement:
    is_elsewhere = calls.other_stream >= thresholds.EXPLAINED_SHARE * calls.busy
    advice = (
        "Its work is not on the stream that was given: leave stream= out to get its device span."
        if is_elsewhere
        else "Read its device span, not its host time."
    )
    work, verb = ("copies take", "are") if calls.is_mostly_copies else ("GPU work takes", "is")
    return Judgement(
        "async",
        f"It returns after {_mean(calls, calls.host)}, but its {work}"
        f" {_mean(calls, calls.busy)} and {verb} ready after {_mean(calls, calls.ready)}: a"
        " wall clock under-reports it.",
        f"{advice} Whatever next needs the result will wait.",
        True,
        calls.unreported,
    )


def _backlog(calls: Seen, activity: Activity, awaited: Activity | None) -> Judgement:
    source, target = "that it did not launch", "that work"
    if activity.waited_for:
        most = activity.waited_for[0]
        name = printable(full_name(most.path, most.key))
        source = f"launched by {name}" if most.path else "launched outside all regions"
        target = name if most.path else target
        if most.wait_ms < thresholds.TYPICAL_SHARE * sum(
            each.wait_ms for each in activity.waited_for
        ):
            source += " and others"
    reason = (
        f"Of its {_mean(calls, calls.host)} on the host, {_mean(calls, calls.backlog)} is a wait"
        f" for GPU work {source}: a wall clock blames the wrong code."
    )
    advice = "Drop this sync, or give the host something to do before it"
    if waits_for_peers(awaited):
        reason += f" Much of that work is in {NCCL_KERNELS}."
        return Judgement("backlog", reason, f"{advice}. {NCCL_ADVICE}", True, calls.backlog)
    return Judgement("backlog", reason, f"{advice}; else speed up {target}.", True, calls.backlog)


def _transfer_bound(calls: Seen, activity: Activity) -> Judgement:
    moved = [route for route in calls.routes if route.direction != "on_device"]
    count, total = sum(route.copies for route in moved), sum(route.copied_bytes for route in moved)
    pageable = sum(route.copied_bytes for route in moved if route.memory == "pageable")
    facts = {"small": total < thresholds.SMALL_COPY_BYTES * count, "pageable": pageable > total / 2}
    advice = _remedy("copy", activity, *(fact for fact, holds in facts.items() if holds))
    transfer = min(calls.transfer, calls.weight)
    staging = f" That includes {_mean(calls, calls.staging)}, likely to fill pinned buffers."
    staging *= calls.staging > 0
    return Judgement(
        "transfer-bound",
        f"It takes {_mean(calls, calls.host)} on the host: {_mean(calls, transfer)} in"
        f" {_many(calls, count, 'copy', 'copies')} of {size(total / calls.calls)} in all, and"
        f" {_kernels(calls)}.{staging}",
        advice,
        True,
        transfer,
    )


def _launch_bound(calls: Seen, activity: Activity, context: Context) -> Judgement:
    launches = _many(calls, calls.launch_calls, "launch", "launches")
    reason = (
        f"It takes {_mean(calls, calls.host)} on the host for {launches}, and the GPU idles between"
        f" them: it is busy for {_mean(calls, calls.busy)}. {_tracer(calls)} itself adds about"
        f" {_mean(calls, calls.overhead)}."
    )
    if calls.host - calls.overhead < context.ratio * calls.busy or calls.idle <= calls.overhead:
        return Judgement(
            "undetermined", reason, "See whether its host time is shorter in mode 'events'."
        )
    advice = _remedy("launching", activity)
    return Judgement("launch-bound", reason, advice, True, calls.idle - calls.overhead)


def _waits_often(calls: Seen) -> bool:
    return calls.waits >= thresholds.MANY_LAUNCHES * calls.calls


def _host_advice(calls: Seen, activity: Activity, sampled: Mapping[str | None, float]) -> str:
    """On the greatest known part of the host's time. Only samples tell what the host itself did."""
    if _waits_often(calls) and calls.host <= thresholds.LAUNCH_GAP_NS * calls.waits:
        return _remedy("gpu-wait", activity, "small")
    own = (each for each in sampled if each not in ("gpu-wait", "copy", "allocation", "launching"))
    gaps_ns = calls.wait - calls.backlog - max(calls.busy, calls.transfer)
    parts = [
        (calls.loading, "loading"),
        (calls.allocation, "allocation"),
        (calls.transfer, "copy"),
        (calls.launching + max(0, gaps_ns), "launching"),
        (
            calls.host - max(calls.blocked, calls.transfer) - calls.launching,
            max(own, key=sampled.__getitem__, default=None),
        ),
    ]
    ns, cause = max(parts, key=lambda each: each[0])
    if ns < thresholds.NAMED_PART_SHARE * calls.idle:
        return "No one cause stands out: put regions around its parts."
    words = CAUSE_WORDS[cause] if cause else "work or waiting on the host"
    return f"{words[0].upper()}{words[1:]} takes {_mean(calls, ns)}. {_remedy(cause, activity)}"


def _unowned(calls: Seen) -> Judgement:
    return Judgement(
        "undetermined",
        f"It takes {_mean(calls, calls.host)} on the host, while a thread with no region launches"
        f" {_mean(calls, calls.unowned)} of GPU work that may or may not be for this call.",
        "Put a region around the work in the thread that launches it.",
    )


def _host_bound(calls: Seen, declared: bool, context: Context) -> Judgement:
    if calls.unowned >= thresholds.SEEN_WORK_SHARE * calls.host:
        return _unowned(calls)
    host, is_idle = _mean(calls, calls.host), calls.idle >= context.gap_ns * calls.calls
    if not is_idle and calls.hidden * context.ratio >= calls.host:
        return Judgement(
            "host-bound", f"Its {host} on the host passes while the GPU runs earlier work."
        )
    reason = f"It takes {host} on the host, and "
    offloads = min(calls.launches + calls.graphs, calls.waits) >= calls.calls or (
        max(calls.busy, calls.blocked - calls.wait) >= thresholds.SEEN_WORK_SHARE * calls.host
    )
    if not declared and not calls.busy and not offloads:
        return Judgement("host-bound", reason + "launches no GPU work.")
    if not declared and context.children_busy_ns > thresholds.EXPLAINED_SHARE * context.own_busy_ns:
        return Judgement("host-bound", reason + "its GPU work is its children's.")
    reason += (
        f"keeps the GPU busy for {_mean(calls, calls.busy)}."
        if calls.busy
        else "launches no GPU work."
    )
    is_mere_launch = calls.host <= thresholds.LAUNCH_GAP_NS * min(
        calls.launch_calls, thresholds.MANY_LAUNCHES * calls.calls
    )
    mostly_allocates = calls.allocation >= thresholds.EXPLAINED_SHARE * calls.host
    if is_idle and (declared or (offloads and (mostly_allocates or not is_mere_launch))):
        return Judgement("host-bound", reason, "", True, calls.idle)
    return Judgement("host-bound", reason)


def _device_bound(calls: Seen, activity: Activity, busy_share: float | None) -> Judgement:
    """`busy_share` is that of all the region's calls, which is the one that tables show."""
    if waits_for_peers(activity):
        reason = f"It takes {_mean(calls, calls.host)} on the host, with {_kernels(calls)}."
        return Judgement("undetermined", reason, NCCL_ADVICE)
    advice = "Its host time is a fair measure."
    if calls.is_mostly_copies:
        advice += f" Copies take {_mean(calls, calls.copy)} of it: keep the data on the device."
    elif top := next((each for each in activity.top_kernels if not is_nccl(each.name)), None):
        name, time = kernel_name(top.name), duration(top.kernel_ms * 1e6)
        advice += f" To speed it up, start with {name} ({time})."
    work = _kernels(calls)
    if calls.contended >= thresholds.OTHER_STREAM_SHARE * calls.span:
        work += f" of its own and {_mean(calls, calls.contended)} of other threads' work"
    return Judgement(
        "device-bound",
        f"The GPU is busy for {percent(busy_share or 0)} of its span. A call spans"
        f" {_mean(calls, calls.span)}, with {work}, and the host takes {_mean(calls, calls.host)}.",
        advice,
    )


def _asides(calls: Seen, activity: Activity, judgement: Judgement) -> str:
    """What else explains the host's time."""
    text = ""
    if waits_for_peers(activity):
        text += f" A mean call has {duration(nccl_ms(activity) * 1e6)} in {NCCL_KERNELS}."
    if judgement.diverges and _waits_often(calls):
        text += f" It makes {_many(calls, calls.waits, 'wait', 'waits')} for the GPU."
    is_inflated = calls.overhead >= thresholds.NAMED_PART_SHARE * calls.host
    if is_inflated and judgement.verdict not in ("launch-bound", "undetermined"):
        text += f" {_tracer(calls)} itself adds about {_mean(calls, calls.overhead)}."
    return text


def judge_by_activity(
    region: RegionData,
    activity: Activity | None,
    awaited: Activity | None,
    context: Context,
    sampled: Mapping[str | None, float],
) -> Judgement | None:
    """None if what was seen does not speak for the region.

    `awaited` is the activity of the region whose work it waited for most. `sampled` is the
    region's steady time in the profile, by cause.
    """
    if activity is None or (rows := judged_rows(region)) is None:
        return None
    classes = {bound: summed(rows[[bound]]) for bound in range(Bound.COUNT) if rows[bound, 0] > 0}
    bound = max(classes, key=lambda each: classes[each].weight)
    calls = classes[bound]
    if calls.weight < context.gap_ns * calls.calls:
        judgement = too_short(calls.host / calls.calls, context)
    elif bound == Bound.ASYNC:
        judgement = _asynchronous(calls)
    elif bound == Bound.BACKLOG:
        judgement = _backlog(calls, activity, awaited)
    elif bound == Bound.TRANSFER:
        judgement = _transfer_bound(calls, activity)
    elif bound == Bound.LAUNCH:
        judgement = _launch_bound(calls, activity, context)
    elif bound == Bound.HOST:
        judgement = _host_bound(calls, region.tally(Calls.DECLARED) > 0, context.for_region(region))
    else:
        judgement = _device_bound(calls, activity, seen_busy_share(region))

    advice, factor = judgement.advice, unseen_factor(region)
    if judgement.verdict == "async" and waits_for_peers(activity):
        advice += f" {NCCL_ADVICE}"
    elif judgement.verdict == "host-bound" and judgement.diverges:
        advice = _host_advice(calls, activity, sampled)
    if judgement.verdict != "async" and calls.weight > 0:  # no more than the region took in all
        factor = min(factor, max(1, region.histograms[Series.HOST].total_ns / calls.weight))
    candidates = summed(rows).calls + region.count(Series.HOST) * (1 - 1 / unseen_factor(region))
    return judgement._replace(
        reason=judgement.reason
        + _asides(calls, activity, judgement)
        + resting_on(calls.calls, candidates),
        advice=advice,
        at_stake_ns=judgement.at_stake_ns * factor,
        estimated=unseen_factor(region) > 1,
    )
