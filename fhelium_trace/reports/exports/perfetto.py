"""Chrome trace JSON of the calls that were kept: host and device tracks on one clock. The
lanes of the timelines follow them."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ...analysis.words import full_name, printable
from ...data import journal
from ...data.run_times import span_of_run_ns
from ..view import Report
from .perfetto_steps import step_slices


class _Slice(NamedTuple):
    start_ns: int
    minus_ns: int  # its length, negated so that a slice sorts before those inside it
    depth: int
    flow: int  # 0 if it has no partner on the other side
    fields: str  # its name, category and arguments, as JSON


class _Track(NamedTuple):
    pid: int
    order: tuple[int, ...]
    name: str


_HOST, _DEVICE, _STEPS = range(3)  # the first of a track's order


def _host_track(pid: int, thread: int) -> _Track:
    return _Track(pid, (_HOST, thread), f"host thread {thread}" if thread else "given to record()")


def _device_track(pid: int, gpu: int, stream: int) -> _Track:
    name = f"GPU {gpu}, " + (f"stream {stream:#x}" if stream else "default stream")
    return _Track(pid, (_DEVICE, gpu, stream), name)


def _causes(report: Report) -> dict[tuple[int, int, str], str]:
    """Slow calls' further arguments, by their process, their end and their region's name."""
    causes = {}
    for (path, key), region in report.unjudged.items():
        name = json.dumps(printable(full_name(path, key)))
        for call, process, ended_ns, _ in report.analysis.slowest(region):
            known = {field: getattr(call, field) for field in ("number", "cause", "cause_ms")}
            known["child"] = call.child and printable(call.child)
            text = json.dumps({field: value for field, value in known.items() if value is not None})
            causes[process, ended_ns, name] = f",{text[1:-1]}"
    return causes


def _slices(report: Report) -> dict[_Track, list[_Slice]]:
    regions = {}
    for identity, path in report.analysis.shown_paths.items():
        if (path, identity.key) in report.unjudged:
            last, whole = (printable(full_name(each, identity.key)) for each in (path[-1:], path))
            regions[journal.mark_of(identity)] = len(path), json.dumps(last), json.dumps(whole)
    ids = {each["id"]: pid for pid, each in enumerate(report.run.processes, 1)}
    pids = {journal.mark_of(each): pid for each, pid in ids.items()}
    calls, start_ns = report.run.journal, span_of_run_ns(report.run.processes)[0]
    origin_ns = int((calls["ended_ns"] - calls["extent_ns"]).min(initial=start_ns))
    is_slow = journal.slowest(calls, "host_ns") | journal.slowest(calls, "device_ns")
    tracks: dict[_Track, list[_Slice]] = defaultdict(list)
    causes = _causes(report)
    for number, (call, slow) in enumerate(zip(calls.tolist(), is_slow.tolist(), strict=True), 1):
        process, region, thread, gpu, failed, stream, ended, extent, host, queued, device = call
        if region not in regions or process not in pids:
            continue
        depth, name, shown_path = regions[region]
        arguments = f'"path":{shown_path},"host_ms":{host / 1e6}'
        arguments += f',"device_ms":{device / 1e6}' if device >= 0 else ""
        arguments += f',"queued_ms":{queued / 1e6}' if queued >= 0 else ""
        arguments += ',"raised":true' if failed else ""
        arguments += causes.get((process, ended, shown_path), "")
        fields = f'"name":{name},"cat":"{"slowest" if slow else "latest"}","args":{{{arguments}}}'
        entered, flow = ended - extent - origin_ns, number if min(queued, device) >= 0 else 0
        tracks[_host_track(pids[process], thread)].append(
            _Slice(entered, -extent, depth, flow, fields)
        )
        if flow:
            tracks[_device_track(pids[process], gpu, stream)].append(
                _Slice(entered + queued, -device, depth, flow, fields)
            )
    for each in step_slices(report):
        if pid := ids.get(each.process):
            fields = json.dumps({"name": each.name, "cat": "step", "args": each.arguments})[1:-1]
            tracks[_Track(pid, (_STEPS, each.lane[0]), each.lane[1])].append(
                _Slice(each.start_ns - origin_ns, each.start_ns - each.end_ns, 0, 0, fields)
            )
    return tracks


def _lanes(slices: list[_Slice]) -> list[list[_Slice]]:
    """Slices on one track must nest. Those of tasks that overlap get further tracks."""
    lanes: list[tuple[list[_Slice], list[tuple[int, int]]]] = []  # each with its open slices
    for each in sorted(slices):
        end_ns = each.start_ns - each.minus_ns
        for lane in lanes:
            stack = lane[1]
            while stack and stack[-1][0] <= each.start_ns:
                stack.pop()
            if not stack or (end_ns <= stack[-1][0] and each.depth >= stack[-1][1]):
                break
        else:
            lanes.append(lane := ([], []))
        lane[0].append(each)
        lane[1].append((end_ns, each.depth))
    return [members for members, _ in lanes]


def _metadata(kind: str, place: str, **arguments: object) -> str:
    return f'{{"ph":"M","name":"{kind}",{place},"args":{json.dumps(arguments)}}}'


def _events(report: Report) -> Iterator[str]:
    tracks, tid = _slices(report), len(report.run.processes)  # a tid must be no process's id
    for pid in sorted({track.pid for track in tracks}):
        process = report.run.processes[pid - 1]
        rank = "" if process["rank"] is None else f"rank {process['rank']}, "
        name = f"{rank}process {process['pid']} on {printable(process['hostname'])}"
        yield _metadata("process_name", f'"pid":{pid}', name=name)
    for track in sorted(tracks):
        flow = '"ph":"f","bp":"e"' if track.order[0] == _DEVICE else '"ph":"s"'
        for index, lane in enumerate(_lanes(tracks[track])):
            tid += 1
            place = f'"pid":{track.pid},"tid":{tid}'
            name = f"{track.name}, overlapping" if index else track.name
            yield _metadata("thread_name", place, name=name)
            yield _metadata("thread_sort_index", place, sort_index=tid)
            for each in lane:
                start = f'{place},"ts":{each.start_ns / 1e3:.3f}'
                yield f'{{"ph":"X",{start},"dur":{-each.minus_ns / 1e3:.3f},{each.fields}}}'
                if each.flow:
                    yield f'{{{flow},{start},"id":{each.flow},"name":"call","cat":"flow"}}'


def render(report: Report) -> str:
    events = ",\n".join(_events(report))
    return f'{{"displayTimeUnit":"ms","traceEvents":[\n{events}\n]}}\n'
