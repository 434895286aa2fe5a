"""What timing adds to real programs on a real GPU, beside the other ways to time them.

Timers take turns in short blocks, in a random order, and each block is set against the bare one of
its round. CUPTI's cost outlasts it, so in the first table each mode has a process of its own. The
second table has the timers that need no CUPTI, in one process, and torch.profiler last.
"""

import argparse
import contextlib
import functools
import math
import multiprocessing
import os
import random
import statistics
import sys
import time

import subscription
import torch
import workloads
from targets import Targets, print_machine
from timers import Bare, Events, InC, Ours, Profiler, Synchronizing

import fhelium_trace as ft
from fhelium_trace.analysis.intervals import median_interval

BARE, SAMPLED, THINNED = "bare", "sampled", 'sampled, every="auto"'
RESNET, TRAINING, SOLVER = "ResNet-18 inference", "ResNet-18 training", "RCI solver"
DECODING, SUBSCRIBED = "GPT-2 decoding", "empty CUPTI callbacks"
LIMITS = {
    (RESNET, SAMPLED): 0.25,
    (RESNET, THINNED): 0.03,
    (TRAINING, SAMPLED): 0.01,
    (SOLVER, SAMPLED): 0.01,
}
BLOCK_S = 0.008
# For each process: the mode in which it starts CUDA, and the mode in which it is then timed.
PROCESSES = {
    BARE: ("off", None),
    "bare again": ("off", None),
    SAMPLED: ("sampled", "sampled"),
    SUBSCRIBED: ("off", None),
    "auto": ("auto", "auto"),
    "auto, with no regions": ("auto", None),
    "bare, after auto": ("auto", "off"),
    "exact": ("exact", "exact"),
}


class Program:
    """All timers get the same model: copies of one differ in speed by a few percent."""

    def __init__(self, step, model=None, is_timed=None):
        self.step = step
        self._modules = (
            [each for each in model.named_modules() if is_timed(each[1])] if model else []
        )

    @contextlib.contextmanager
    def timed_by(self, timer):
        with contextlib.ExitStack() as stack:
            for name, module in self._modules:
                stack.enter_context(timer.timing(name, module))
            stack.enter_context(timer.block())
            yield functools.partial(self.step, timer.region)


def make_programs():
    resnet, gpt2 = workloads.resnet(), workloads.gpt2()
    return {
        RESNET: Program(
            workloads.inference_step(resnet), resnet, lambda module: not [*module.children()]
        ),
        DECODING: Program(
            workloads.decoding_step(gpt2), gpt2, lambda module: type(module).__name__ == "GPT2Block"
        ),
        TRAINING: Program(workloads.training_step()),
        SOLVER: Program(workloads.solver_step()),
    }


def run_on(program, timer, seconds):
    with program.timed_by(timer) as step:
        until = time.perf_counter() + seconds
        while time.perf_counter() < until:
            step()


def take_turns(program, timers, seconds):
    """Each timer's seconds a step, round by round."""
    times, shuffle = {name: [] for name in timers}, random.Random(0).shuffle
    order, repeats, spent, began = list(timers), 1, 0.0, time.perf_counter()
    while len(times[BARE]) < 8 or time.perf_counter() - began < seconds:
        shuffle(order)
        for name in order:
            timer = timers[name]
            with program.timed_by(timer) as step:
                entered = time.perf_counter()
                if repeats > 1:  # the switch has emptied the caches, which a short step would feel
                    step()
                    timer.settle()
                start = time.perf_counter()
                for _ in range(repeats):
                    step()
                timer.settle()
                times[name].append((time.perf_counter() - start) / repeats)
                spent += (time.perf_counter() - entered) * (name == THINNED)
        repeats = math.ceil(BLOCK_S / min(times[BARE]))
        if spent:  # it may use 1% of its own turns, not of the whole run
            ft.configure(budget=0.01 * spent / (time.perf_counter() - began))
    return {name: each[2:] for name, each in times.items()}


def show(title, times, targets):
    bare = times.pop(BARE)
    print(f"{title}: {statistics.median(bare) * 1e3:.2f} ms a step, {len(bare)} rounds")
    for name, each in times.items():
        added = [ours / theirs - 1 for ours, theirs in zip(each, bare, strict=True)]
        median, (low, high) = statistics.median(added), median_interval(added)
        text = f"{name:24}{median:+8.1%}  ({low:+.1%} to {high:+.1%})"
        if limit := LIMITS.get((title, name)):
            targets.check(median <= limit, f"{text}; at most {limit:+.0%}")
        else:
            print(f"{'':8}{text}")
    if regions := [each for each in ft.snapshot(wait=True).regions if "auto" in each.path[-1]]:
        share = sum(each.device.count for each in regions) / sum(each.calls for each in regions)
        print(f"{'':8}auto timed {share:.1%} of the modules' calls")


def serve(name, pipe):
    """Run a block of the program that is asked for, and answer with its seconds a step."""
    first_mode, mode = PROCESSES[name]
    ft.configure(mode=first_mode, report=False, output=False)
    if name == SUBSCRIBED:
        subscription.subscribe()
    programs, timer = make_programs(), Ours(mode) if mode not in (None, "off") else Bare()
    if first_mode == "auto" and mode is None:
        timer.block = contextlib.nullcontext  # it stays in that mode
    for program in programs.values():
        run_on(program, timer, 0.3)
    pipe.send(ft.snapshot().to_dict()["processes"][0]["mode"])
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # of this thread only
    while request := pipe.recv():
        title, repeats = request
        with programs[title].timed_by(timer) as step:
            step()
            start = time.perf_counter()
            for _ in range(repeats):
                step()
            pipe.send((time.perf_counter() - start) / repeats)


def check_modes(title, times, targets):
    bare = times.pop(BARE)
    print(f"{title}: {statistics.median(bare) * 1e3:.2f} ms a step, {len(bare)} rounds")
    added = {}
    for name, each in times.items():
        ratios = [ours / theirs - 1 for ours, theirs in zip(each, bare, strict=True)]
        added[name], (low, high) = statistics.median(ratios), median_interval(ratios)
        print(f"{'':8}{name:24}{added[name]:+8.1%}  ({low:+.1%} to {high:+.1%})")
    limit = 0.01 if title == TRAINING else added[SAMPLED] + 0.08
    targets.check(added["auto"] <= limit, f"auto adds at most {limit:+.1%}")
    targets.check(added["auto"] < added["exact"], "auto adds less than exact")


def compare_modes(seconds, targets):
    spawn, pipes = multiprocessing.get_context("spawn"), {}
    for name in PROCESSES:
        pipes[name], theirs = spawn.Pipe()
        spawn.Process(target=serve, args=(name, theirs), daemon=True).start()
        theirs.close()
    modes = {name: pipe.recv() for name, pipe in pipes.items()}
    targets.check(modes["auto"] == "auto" and modes["exact"] == "exact", "each runs in its mode")
    for title in (RESNET, DECODING, TRAINING, SOLVER):
        times, shuffled = {name: [] for name in pipes}, random.Random(0).sample
        repeats, until = 1, time.perf_counter() + seconds
        while len(times[BARE]) < 8 or time.perf_counter() < until:
            for name in shuffled(list(pipes), len(pipes)):
                pipes[name].send((title, repeats))
                times[name].append(pipes[name].recv())
            repeats = math.ceil(BLOCK_S / min(times[BARE]))
        check_modes(title, {name: each[1:] for name, each in times.items()}, targets)
    for pipe in pipes.values():
        pipe.send(None)


def compare_timers(seconds, targets):
    """Mode sampled first runs on for a while, until its regions are no longer densely sampled."""
    programs = make_programs()
    timers = {
        BARE: Bare(),
        "bare again": Bare(),
        "off": Ours("off"),
        "events": Ours("events"),
        SAMPLED: Ours("sampled"),
        THINNED: Ours("sampled", every="auto"),
        "pooled events in C": InC(),
        "event hooks": Events(),
        "sync timer": Synchronizing(),
    }
    for title, program in programs.items():
        run_on(program, timers[SAMPLED], 3)
        show(title, take_turns(program, timers, 0.85 * seconds), targets)
        ft.reset()
    for title, program in programs.items():
        profiled = {BARE: Bare(), "torch.profiler": Profiler()}
        show(title, take_turns(program, profiled, 0.15 * seconds), targets)
        ft.reset()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20, help="for each program (default: 20)")
    parser.add_argument("--only", choices=("modes", "timers"), help="one of the two tables")
    arguments, targets = parser.parse_args(), Targets()
    ft.configure(report=False, mode="off")
    if not torch.cuda.is_available():
        raise SystemExit("These programs need an NVIDIA GPU.")
    print_machine()
    if arguments.only != "timers":
        compare_modes(arguments.seconds, targets)
    if arguments.only != "modes":
        compare_timers(arguments.seconds, targets)
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
