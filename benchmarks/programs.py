"""What timing adds to real programs on a real GPU, beside the other ways to time them.

All timers take turns in short blocks, in a random order, and each block is set against the bare one
of its round. CUPTI slows a process for good, so its two users come last, in rounds of their own.
"""

import argparse
import contextlib
import copy
import functools
import math
import random
import statistics
import sys
import time

import torch
import workloads
from targets import Targets, print_machine

import fhelium_trace as ft
from fhelium_trace.analysis.intervals import median_interval

BARE, DEFAULT, AUTO = "bare", "sampled (the default)", 'sampled, every="auto"'
RESNET, TRAINING, SOLVER = "ResNet-18 inference", "ResNet-18 training", "RCI solver"
LIMITS = {
    (RESNET, DEFAULT): 0.25,
    (RESNET, AUTO): 0.03,
    (TRAINING, DEFAULT): 0.01,
    (SOLVER, DEFAULT): 0.01,
}
BLOCK_S = 0.008


class Bare:
    region = staticmethod(contextlib.nullcontext)

    def time_module(self, name, module):
        pass

    def block(self):
        ft.configure(mode="off")
        return contextlib.nullcontext()

    def settle(self):
        """Work that the timer has put off, and is charged for."""


class Ours(Bare):
    def __init__(self, mode, **options):
        self._mode, self._options = mode, options
        self.region = functools.partial(ft.timed_region, **options) if options else ft.timed_region

    def time_module(self, name, module):
        name += " auto" * bool(self._options)
        module.forward = ft.timed(name, **self._options)(module.forward)

    def block(self):
        ft.configure(mode=self._mode)
        return contextlib.nullcontext()


class ByHand(Bare):
    """A peer that has `begin` and `end`: hooks on modules, and a `with` block elsewhere."""

    @contextlib.contextmanager
    def region(self, name):
        self.begin()
        yield
        self.end()

    def time_module(self, name, module):
        module.register_forward_pre_hook(self.begin)
        module.register_forward_hook(self.end)


class Events(ByHand):
    def __init__(self):
        self._open, self._pairs = [], []

    def begin(self, *ignored):
        self._open.append(torch.cuda.Event(enable_timing=True))
        self._open[-1].record()

    def end(self, *ignored):
        self._pairs.append((self._open.pop(), torch.cuda.Event(enable_timing=True)))
        self._pairs[-1][1].record()

    def settle(self):
        torch.cuda.synchronize()
        sum(start.elapsed_time(end) for start, end in self._pairs)
        self._pairs.clear()


class Synchronizing(ByHand):
    def begin(self, *ignored):
        torch.cuda.synchronize()
        time.perf_counter()

    end = begin


class Profiler(Bare):
    """It is not charged for starting, stopping or reading its trace."""

    region = torch.profiler.record_function

    def block(self):
        super().block()
        return torch.profiler.profile()


def with_modules(model, is_timed, make_step):
    def prepare(timer):
        own = copy.deepcopy(model)
        for name, module in own.named_modules():
            if is_timed(module):
                timer.time_module(name, module)
        return make_step(own)

    return prepare


def make_programs():
    """For each, a function from a timer to a step."""
    training, solver = workloads.training_step(), workloads.solver_step()
    return {
        RESNET: with_modules(
            workloads.resnet(), lambda module: not [*module.children()], workloads.inference_step
        ),
        "GPT-2 decoding": with_modules(
            workloads.gpt2(),
            lambda module: type(module).__name__ == "GPT2Block",
            workloads.decoding_step,
        ),
        TRAINING: lambda timer: training,
        SOLVER: lambda timer: solver,
    }


def take_turns(prepare, timers, seconds):
    """Each timer's seconds a step, round by round."""
    steps = {name: prepare(timer) for name, timer in timers.items()}
    times, shuffle = {name: [] for name in timers}, random.Random(0).shuffle
    order, repeats, spent, began = list(timers), 1, 0.0, time.perf_counter()
    ft.reset()
    while len(times[BARE]) < 8 or time.perf_counter() - began < seconds:
        shuffle(order)
        for name in order:
            timer, step = timers[name], steps[name]
            with timer.block():
                entered = time.perf_counter()
                if repeats > 1:  # the switch has emptied the caches, which a short step would feel
                    step(timer.region)
                    timer.settle()
                start = time.perf_counter()
                for _ in range(repeats):
                    step(timer.region)
                timer.settle()
                times[name].append((time.perf_counter() - start) / repeats)
                spent += (time.perf_counter() - entered) * (name == AUTO)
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=20, help="for each program (default: 20)")
    seconds = parser.parse_args().seconds
    if not torch.cuda.is_available():
        raise SystemExit("These programs need an NVIDIA GPU.")
    ft.configure(report=False)
    programs, targets = make_programs(), Targets()
    print_machine()
    timers = {
        BARE: Bare(),
        "bare again": Bare(),
        "off": Ours("off"),
        "events": Ours("events"),
        DEFAULT: Ours("sampled"),
        AUTO: Ours("sampled", every="auto"),
        "event hooks": Events(),
        "sync timer": Synchronizing(),
    }
    on_cupti = {BARE: Bare(), "exact": Ours("exact"), "torch.profiler": Profiler()}
    for group, share in ((timers, 0.8), (on_cupti, 0.2)):
        for title, prepare in programs.items():
            show(title, take_turns(prepare, group, share * seconds), targets)
    ft.reset()
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
