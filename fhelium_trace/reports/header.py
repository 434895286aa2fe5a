"""The report's header: what ran, when, where and with what."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from ..analysis.units import duration, duration_ms, listed
from ..data.layout import Doing
from ..data.model import RunData
from ..data.run_times import elapsed_ms, span_of_run_ns
from ..runtime.thresholds import UNEXPLAINED_SHARE

Process = Mapping[str, Any]


def _gibibytes(size: float) -> str:
    return f"{size / 2**30:,.0f} GiB" if size >= 10 * 2**30 else f"{size / 2**30:.1f} GiB"


def _machine(process: Process) -> str:
    cpu, resources = process["cpu"], process["resources"]
    parts = [cpu.get("model") or cpu.get("architecture") or "unknown CPU"]
    if cores := resources.get("usable_cores"):
        parts.append(f"{cores:g} usable core{'' if cores == 1 else 's'}")
    if memory := resources.get("memory_bytes"):
        parts.append(_gibibytes(memory))
    if load := resources.get("load_average"):
        parts.append(f"load {load[0]:.1f}")
    return ", ".join(parts)


def _gpus(process: Process, has_work: bool) -> str:
    """A process that is killed before its first region has not said which GPUs it has."""
    cuda = process["cuda"]
    cards = Counter(
        f"{device['name']} ({_gibibytes(device['total_memory_bytes'])})"
        for device in cuda.get("devices", ())
    )
    parts = [card if count == 1 else f"{count} x {card}" for card, count in cards.items()]
    parts = parts or ["an unknown GPU" if has_work else "no GPU in use"]
    if cuda.get("driver"):
        parts.append(f"driver {cuda['driver']}")
    if cuda.get("driver_api"):
        parts.append(f"CUDA {cuda['driver_api']}")
    return ", ".join(parts)


def _length(processes: Sequence[Process]) -> str:
    """The longest process stands for the run, unless another ran wholly before or after it."""
    longest = max(processes, key=elapsed_ms)
    start_ns, end_ns = span_of_run_ns([longest])
    length = duration_ms(elapsed_ms(longest))
    spans = (span_of_run_ns([each]) for each in processes)
    if all(start < end_ns and start_ns < end for start, end in spans):
        return length
    start_ns, end_ns = span_of_run_ns(processes)
    return f"{duration(end_ns - start_ns)} (the longest process {length})"


def _gaps_in_profile(run: RunData) -> list[str]:
    reasons = dict.fromkeys(each.get("profile_reason") for each in run.processes)
    lacks = "some processes have" if run.profile.rows else "there is"
    said = [f"{lacks} no profile, because {reason}" for reason in filter(None, reasons)]
    rows = run.profile.rows
    unexplained_ns = sum(sums.ns for row, sums in rows.items() if row.doing == Doing.UNEXPLAINED)
    if unexplained_ns > UNEXPLAINED_SHARE * 1e6 * max(map(elapsed_ms, run.processes)):
        said.append(
            "the system did not say why threads waited, so `off-cpu` includes `gil` and `no-core`"
        )
    return said


def _kills(processes: Sequence[Process]) -> list[str]:
    names = [
        f"process {each['pid']}" if each["rank"] is None else f"rank {each['rank']}"
        for each in processes
        if each.get("killed")
    ]
    who = listed(names) if processes[1:] else "the program"
    said = (
        f"{who} {'were' if names[1:] else 'was'} killed or ended abruptly, so the run is cut short"
    )
    return [said] if names else []


def caveats(run: RunData) -> list[str]:
    """What the run could not measure, and why."""
    processes = run.processes
    reasons = dict.fromkeys(
        f"mode {each['mode']} was used, because {each['mode_reason']}"
        for each in processes
        if each.get("mode_reason")
    )
    is_late = any(each.get("heard_late") for each in processes)
    late = "CUDA was running before this mode began, so some of its calls may be missing"
    return [*_kills(processes), *reasons, *_gaps_in_profile(run), *([late] if is_late else [])]


def provenance(run: RunData, width: int = 100) -> list[str]:
    """The title, and then lines of facts. The resources are those of one process."""
    processes = run.processes
    first = min(processes, key=lambda x: bool(x.get("worker")))
    fullest = max(processes, key=lambda process: len(process["cuda"].get("devices", ())))
    title = f"fhelium_trace: {shlex.join(map(str, first['command']))}"
    starts = (datetime.fromisoformat(process["started"]) for process in processes)
    started = min(starts, key=datetime.timestamp)
    count = sum(process.get("count", 1) for process in processes)
    several = f", {count:,} processes" if count > 1 else ""
    hosts, recorders, modes = (
        listed(list(dict.fromkeys(process[fact] for process in processes)))
        for fact in ("hostname", "recorder", "mode")
    )
    lines = [
        title if len(title) < width else title[: width - 4] + "...",
        f"{started:%Y-%m-%d %H:%M:%S UTC}, {_length(processes)} on {hosts}{several};"
        f" {recorders} recorder, mode {modes}",
        *caveats(run),
        _machine(fullest),
        _gpus(fullest, any(row.doing == Doing.KERNEL for row in run.profile.rows)),
        ", ".join(f"{name} {version}" for name, version in fullest["versions"].items()),
    ]
    return list(filter(None, lines))
