"""What timing adds to real programs on a real GPU, beside the other ways to time them.

All timers take turns in short blocks, in a random order, and each block is set against the bare one
of its round. The default mode comes first on its own, while its regions are new and densely
sampled. It then runs on, so that the other figures are those of a program that has been going for a
while. CUPTI slows a process for good, so its two users come last, in rounds of their own.
"""

import argparse
import contextlib
import functools
import math
import random
import statistics
import sys
import time

import c_peers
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

    def timing(self, name, module):
        return contextlib.nullcontext()

    def block(self):
        ft.configure(mode="off")
        return contextlib.nullcontext()

    def settle(self):
        """Work that the timer has put off, and is charged for."""


class Wrapping(Bare):
    """A timer that has `wrap`, and gives each module a `forward` of its own."""

    @contextlib.contextmanager
    def timing(self, name, module):
        if (self, name) not in (made := vars(module).setdefault("wrappers", {})):
            made[self, name] = self.wrap(name, module.forward)
        module.forward = made[self, name]
        yield
        del module.forward


class InC(Wrapping):
    """The least that any timer of events can do: no clock, no histogram and no thread."""

    def __init__(self):
        self._timer = c_peers.build().Timer()

    def region(self, name):
        return self._timer

    def wrap(self, name, forward):
        timer = self._timer

        def timed(*args, **kwargs):
            with timer:
                return forward(*args, **kwargs)

        return timed


class Ours(Wrapping):
    def __init__(self, mode, **options):
        self._mode, self._options = mode, options
        self.region = functools.partial(ft.timed_region, **options) if options else ft.timed_region

    def wrap(self, name, forward):
        return ft.timed(name + " auto" * bool(self._options), **self._options)(forward)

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

    @contextlib.contextmanager
    def timing(self, name, module):
        with module.register_forward_pre_hook(self.begin), module.register_forward_hook(self.end):
            yield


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
        "GPT-2 decoding": Program(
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
        "pooled events in C": InC(),
        "event hooks": Events(),
        "sync timer": Synchronizing(),
    }
    on_cupti = {BARE: Bare(), "exact": Ours("exact"), "torch.profiler": Profiler()}
    at_first = {BARE: Bare(), "sampled, at first": timers[DEFAULT]}
    for title, program in programs.items():
        run_on(program, Bare(), 0.2)
        show(title, take_turns(program, at_first, 2), targets)
        run_on(program, timers[DEFAULT], 12 if title == SOLVER else 3)  # copies delay its samples
        show(title, take_turns(program, timers, 0.85 * seconds), targets)
        ft.reset()
    for title, program in programs.items():
        show(title, take_turns(program, on_cupti, 0.15 * seconds), targets)
        ft.reset()
    return targets.status


if __name__ == "__main__":
    sys.exit(main())
