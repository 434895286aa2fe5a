"""Saves the run: at `dump`, and at exit."""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ._exporting import export_beside, exports_in_words
from ._snapshot import Snapshot, write_text
from .analysis.blas import NO_BLAS_SEEN
from .analysis.nvtx import WHY_NO_RANGES
from .data.model import RunData, has_calls, has_figures, merge_runs, run_since
from .data.profile import Profile
from .recording import session
from .recording.session import warn_unwritable
from .runs import catalog, pruning
from .runs.folding import fold
from .runs.live_run import Store
from .runs.loading import Loader, missing_ranks
from .runs.membership import by_seat
from .runs.reading import StoreReader, baseline_of, with_kills
from .runtime.alerts import stderr_was_reused, writing_to_stderr
from .runtime.settings import make_output_directory
from .runtime.thresholds import EXIT_WAIT_S

_DEEP = "`run --deep` times every function of the project, and the phases of known frameworks."


class Asked(NamedTuple):
    """What `run` was asked to time."""

    targets: Sequence[str]
    is_deep: bool
    has_blas: bool
    is_command: bool  # and no Python script
    nvtx: str | None  # as in a process's record


def _own_calls() -> list[RunData]:
    """Without those that the root's reset has forgotten."""
    current = session.current
    if current.member.is_supervisor:
        return []
    baselines = [] if current.member.is_root else map(baseline_of, current.own_stores())
    earlier = next(filter(None, baselines), None)
    return [run_since(current.read(), earlier) if earlier else current.read()]


def _fold_below() -> list[Store]:
    """Returns the stores of the processes below this one. Needs the turn."""
    member = session.current.member
    if member.is_root:
        with contextlib.suppress(OSError):
            fold(member.live, "" if member.owns_run else member.tree)
    return session.current.stores_below()


def collect() -> RunData:
    """This process's figures and, in a root, those of its workers."""
    with session.current.member.live.turn():
        reader = StoreReader()
        return reader.merged([*_own_calls(), *reader.each(_fold_below())])


def _save_in(folder: str, run: RunData, seat: str = "") -> str:
    make_output_directory(folder)
    Snapshot(run).save(path := os.path.join(folder, session.current.member.file_name(seat)))
    return path


def save_now(path: str | None) -> Path:
    current = session.current
    target = current.settings.directory() if path is None else path
    if not target:
        raise ValueError("dump needs a path when output is False" if path is None else "empty path")
    current.wait(EXIT_WAIT_S)
    if not (path is None or os.path.isdir(target) or target.endswith(os.sep)):
        Snapshot(collect()).save(target)
        return Path(target)
    current.member.has_dumped = True
    current.save_store()  # the stores then hold all that this file will, and a lock keeps both
    return Path(_save_in(target, collect()))


def _print(snapshot: Snapshot) -> None:
    with contextlib.suppress(OSError, ValueError, AttributeError):  # closed or missing streams
        sys.stdout.flush()  # so that the table comes last in a shared log
    if not stderr_was_reused():
        with writing_to_stderr():
            write_text(snapshot, sys.stderr, is_brief=True)


def _prune(output: str) -> None:
    launch = session.current.member.launch
    with contextlib.suppress(OSError):
        pruning.prune("" if launch and launch.rank else output)


def save_as_guest(output: str) -> None:
    """`run` saves the whole run. A program that chose a directory saves its own part there too."""
    try:
        export_beside(run := collect(), _save_in(output, run))
    except OSError as error:
        warn_unwritable(output, error)
    _prune(output)


def report_as_sibling() -> None:
    """Nobody saves the siblings' run, so each that ends exports all of it so far."""
    current, exported = session.current, []
    member = current.member
    if current.settings.export:
        with member.live.turn():
            whole = catalog.runs_at(member.copies) if member.copies else []
            run = Loader().read_run(whole[0]) if whole else collect()
            exported = export_beside(run, member.copies if whole else None)
    if current.settings.report and has_calls(run := collect()):
        remark = f"This is one worker of process {member.master}"
        remark += "; the command below shows all." if member.copies else "."
        remarks = [*exports_in_words(exported), remark]
        _print(Snapshot(run, [member.copies] if member.copies else [], remarks))


def _why_nothing(asked: Asked) -> list[str]:
    whose = "the project's" if asked.is_deep else "the script's"
    wanted = ", ".join(asked.targets) or f"{whose} own functions"
    hint = f"No call was seen of {wanted}. Name functions with -t pkg.mod:function."
    hints = [hint if asked.is_deep else f"{hint} {_DEEP}"]
    if asked.has_blas:
        hints.append(NO_BLAS_SEEN)
    elif asked.is_command and not asked.nvtx:
        hints.append("A compiled program needs fhelium_begin and fhelium_end, or `run --blas`.")
    return hints[::-1] if asked.is_command and not asked.targets else hints


def _save() -> tuple[RunData, list[str], list[str]]:
    """Returns the run, the arguments that read it again, and remarks. Needs the turn."""
    current, reader = session.current, StoreReader()
    member, output = current.member, current.settings.directory()
    current.aim()
    stores = _fold_below()
    outliving = [store for store in stores if output and not store.has_ended()]
    ended = [store for store in stores if store not in outliving]
    sources, exported, unsaved = list[str](), list[str](), list[str]()

    def save_each_rank() -> Iterator[RunData]:
        groups: dict[str, list[Store]] = {member.said.seat: []}
        for seat, own in by_seat(ended).items():
            groups.setdefault(
                seat if seat and member.is_supervisor else member.said.seat, []
            ).extend(own)
        for seat, own in groups.items():
            run, saved = reader.merged([*_own_calls(), *reader.each(own)]), None
            run = with_kills(run) if member.is_supervisor else run
            if groups.keys() - {seat} and not (seat or has_calls(run)):
                run = replace(run, profile=Profile(), clips=())  # of the ranks' launcher
            # Samples alone do not make a run of what follows the last reset. The file's name tells
            # readers which run the calls of outliving workers are in.
            was_reset = member.said.resets or any(store.said.resets for store in own)
            is_needed = (has_calls if was_reset else has_figures)(run) or (
                outliving and member.said.resets
            )
            if output and (is_needed or any("lost" in each for each in run.processes)):
                try:
                    sources.append(saved := _save_in(output, run, seat))
                except OSError as error:
                    warn_unwritable(output, error)
                    unsaved.append(seat)
            exported.extend(export_beside(run, saved) if is_needed else ())
            yield run

    run = merge_runs(save_each_rank())
    remarks = exports_in_words(exported)
    if outliving:
        run, sources = reader.merged([run, *reader.each(outliving)]), [member.copies]
        remarks.append(
            f"Processes still running: {len(outliving):,}. The command below reads them too."
        )
    if output and sources:
        _prune(output)
        sources = [output] if sources[1:] or member.launch else sources
    if not unsaved:
        current.close(store for store in ended if store.name not in reader.unread or not output)
    elif not member.is_supervisor:  # the live stores are the only copy
        current.save_store()
    return run, sources, [*reader.lost, *remarks]


def save_and_report(asked: Asked | None = None) -> None:
    """What the owner of a run does at exit. `run` says what it was asked."""
    current = session.current
    with current.member.live.turn():
        run, sources, remarks = _save()
    launch = current.member.launch
    if not current.settings.report or (launch and launch.rank):
        return
    if launch and sources:
        size = f" of {launch.size:,}" if launch.size else ""
        remarks.append(f"This is rank 0{size}; the command below merges all.")
    elif asked:
        remarks += filter(None, [missing_ranks(run)])
    # That caveat's remark says why functions were not timed, and a hint would mislead.
    may_hint = not any("not-named" in each.get("caveats", {}).values() for each in run.processes)
    if has_calls(run) or (asked and has_figures(run)):
        if asked and may_hint and not has_calls(run) and (asked.targets or asked.has_blas):
            remarks += _why_nothing(asked)
        _print(Snapshot(run, sources, remarks))
    elif remarks or any("lost" in each for each in run.processes):
        _print(Snapshot(run, (), remarks))
    elif asked and current.settings.mode != "off":
        hints = _why_nothing(asked) if may_hint else []
        if asked.nvtx and not any("nvtx" in each for each in run.processes):
            hints.insert(0, WHY_NO_RANGES[asked.nvtx])
        _print(Snapshot(run, (), hints))
