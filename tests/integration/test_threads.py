"""Eight threads in a program of their own. On a free-threaded Python they really run at once."""

import textwrap

import pytest

import fhelium_trace as ft

THREADS = 8
PRELUDE = f"""
import asyncio, sys, sysconfig, threading, time
sys.setswitchinterval(1e-5)

def run(work, beside=lambda: None):
    barrier, errors = threading.Barrier({THREADS}), []
    threading.excepthook = errors.append
    threads = [
        threading.Thread(target=lambda n=n: (barrier.wait(), work(n))) for n in range({THREADS})
    ]
    [thread.start() for thread in threads]
    while any(thread.is_alive() for thread in threads):
        beside()
        time.sleep(0.005)
    assert not errors, errors
    ft.report()
    assert not (sysconfig.get_config_var("Py_GIL_DISABLED") and sys._is_gil_enabled())
"""


@pytest.fixture
def steps(recorder):
    return 5000 if recorder == "native" else 100


@pytest.fixture
def race(python, steps):
    def run(source, **options):
        result = python(f"STEPS = {steps}\n{PRELUDE}{textwrap.dedent(source)}", **options)
        assert "Warning" not in result.stderr and "Traceback" not in result.stderr
        regions = ft.load().regions
        assert all(region.open_calls == 0 for region in regions)
        return {(*region.path, region.key): region.calls for region in regions}

    return run


def test_every_kind_of_region_counts_exactly(race, steps):
    counts = race("""
        shared = ft.timed_region("shared")

        @ft.timed("decorated")
        def decorated():
            ft.record("given", host_ms=1, device_ms=2)

        @ft.timed("generator")
        def generator():
            yield decorated()

        def work(number):
            for step in range(STEPS):
                with shared, ft.timed_region("keyed", key=step % 2, every="auto"):
                    list(generator())

        run(work, ft.snapshot)
    """)
    total, path = THREADS * steps, ("shared", "keyed", "generator", "decorated", "given")
    assert counts == {
        ("shared", None): total,
        **{("shared", "keyed", key): total // 2 for key in "01"},
        **{(*path[:depth], None): total for depth in (3, 4, 5)},
    }


def test_calls_and_generators_that_change_threads_count_exactly(race, steps):
    counts = race("""
        import queue
        handed = queue.SimpleQueue()

        @ft.timed("generator", root=True)
        def generator():
            yield

        def work(number):
            for _ in range(STEPS):
                next(suspended := generator())
                handed.put((ft.start("call", root=True), suspended))
                call, suspended = handed.get()
                call.stop()
                list(suspended)

        run(work)
    """)
    assert counts == {("call", None): THREADS * steps, ("generator", None): THREADS * steps}


def test_event_loops_on_all_threads_count_exactly(race, steps):
    counts = race("""
        shared = ft.timed_region("task")

        async def task():
            for _ in range(STEPS // 2):
                async with shared:
                    await asyncio.sleep(0)

        async def main():
            async with ft.timed_region("loop"):
                await asyncio.gather(task(), task())

        run(lambda number: asyncio.run(main()))
    """)
    assert counts == {("loop", None): THREADS, ("loop", "task", None): THREADS * steps}


@pytest.mark.parametrize("recorder", ["native"])
def test_device_timed_calls_count_exactly_after_resets(race, steps):
    source = """
        def work(number):
            gpu.use(0)
            stream = gpu.stream() if number % 2 else None
            for step in range(STEPS):
                with ft.timed_region("launch", stream=stream):
                    gpu.launch(0.001, stream)

        run(work, ft.reset)
        ft.reset()
        run(work, ft.snapshot)
    """
    assert race(source, standin=True) == {("launch", None): THREADS * steps}
    region = ft.load().region("launch")
    assert region.untimed.keys() <= {"overflow"}
    assert region.device.count + sum(region.untimed.values()) == region.calls
