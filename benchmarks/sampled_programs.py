"""The programs of sampling.py. SAMPLED_PROGRAM chooses one, which writes its own measurement."""

import asyncio
import collections
import contextlib
import json
import os
import signal
import statistics
import subprocess
import sys
import threading
import time
import zlib

WORDS = os.environ.get("SAMPLED_PROGRAM", "").split()
DEPTH = 500 if "deep" in WORDS else 0


def below(depth, function):
    return below(depth - 1, function) if depth else function()


def collatz(number):
    return number // 2 if number % 2 == 0 else 3 * number + 1


def compute():
    began = time.perf_counter()
    for start in range(1, 12_000):
        number = start
        while number != 1:
            number = collatz(number)
    return time.perf_counter() - began


@contextlib.contextmanager
def sampled():
    """By the tool that WORDS names, if any."""
    with contextlib.ExitStack() as stack:
        if "ours" in WORDS:
            import fhelium_trace as ft

            ft.configure(mode="auto")
            ft.record("starts the sampler", host_ms=0)
            stack.callback(ft.configure, mode="events")
        elif "py-spy" in WORDS:
            flags = ["--nonblocking"] if "nonblocking" in WORDS else []
            command = [
                "py-spy",
                "record",
                *flags,
                "-f",
                "raw",
                "-o",
                os.devnull,
                "-p",
                str(os.getpid()),
            ]
            spy = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(spy.send_signal, signal.SIGINT)
            assert b"Sampling" in spy.stdout.readline()
        elif "pyinstrument" in WORDS:
            import pyinstrument

            stack.enter_context(pyinstrument.Profiler())
        elif "scalene" in WORDS:
            from scalene import scalene_profiler

            scalene_profiler.start()
            stack.callback(scalene_profiler.stop)
        yield


def added():
    """Processes differ by more than sampling costs, so this one is set against itself."""
    ratios = []
    for _ in range(15):
        bare = compute()
        with sampled():
            compute()  # a sampler's first look at each thread costs most
            ratios.append(compute() / bare)
    return statistics.median(ratios) - 1


def asleep():
    time.sleep(1)
    before = time.process_time()
    time.sleep(4)
    return (time.process_time() - before) / 4


def fork_ms():
    began = time.perf_counter()
    for _ in range(200):
        os.waitpid(os.fork() or os._exit(0), 0)
    return (time.perf_counter() - began) * 1000 / 200


def helper():
    """Unless the program is asleep, it wakes ten times a second."""
    while True:
        threading.Event().wait(None if "asleep" in WORDS else 0.1)


def squares():
    yield from (number * number for number in range(20_000))


async def task():
    sum(range(100_000))


async def timed_lines():
    """The seconds of each piece of work, by the numbers of its lines."""
    spent, big, data = collections.Counter(), 7**40_000, os.urandom(100_000)
    ending = (latest := time.perf_counter()) + 5

    def note(*functions):
        nonlocal latest
        lines = [sys._getframe(1).f_lineno - 1, *(x.__code__.co_firstlineno + 1 for x in functions)]
        spent[" ".join(map(str, lines))] -= latest - (latest := time.perf_counter())

    while latest < ending:
        _ = big * big
        note()
        zlib.compress(data)
        note()
        time.sleep(0.003)
        note()
        sum(squares())
        note(squares)
        await task()
        note(task)
        sorted(data[:2000])
        note()
    return spent


if __name__ == "__main__":
    for _ in range(100 if "threads" in WORDS else 0):
        threading.Thread(target=below, args=(DEPTH, helper), daemon=True).start()
    if "lines" in WORDS:
        result = asyncio.run(timed_lines())
    elif "forks" in WORDS:
        result = fork_ms()
    else:
        result = below(DEPTH, asleep if "asleep" in WORDS else added)
    with open("result.json", "w", encoding="utf-8") as file:
        json.dump(result, file)
