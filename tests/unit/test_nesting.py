"""Host time and the tree, under recursion, threads, tasks and disorder."""

import asyncio
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from held_memory import held_bytes_after

import fhelium_trace as ft


def tree():
    return {region.path: region.calls for region in ft.snapshot().regions}


def ms(value):
    """Asking the stand-in whether CUDA has started takes virtual time too."""
    return pytest.approx(value, abs=0.02)


def test_host_and_self_time(machine):
    machine.cpu(10)
    with ft.timed_region("outer"):
        machine.cpu(4)
        for _ in range(2):
            with ft.timed_region("inner"):
                machine.cpu(3)
    snapshot = ft.snapshot()
    outer, inner = snapshot.regions
    assert (outer.path, inner.path) == (("outer",), ("outer", "inner"))
    assert (outer.host.total_ms, outer.self_ms) == (ms(10), ms(4))
    assert (inner.host.total_ms, inner.self_ms, inner.first_call_ms) == (ms(6), ms(6), ms(3))
    assert outer.run_share == ms(0.5)
    assert snapshot.to_dict()["processes"][0]["outside_ms"] == ms(10)
    assert (inner.verdict, inner.untimed, inner.device) == ("host-only", {"no_device": 2}, None)


def test_a_call_that_raises_is_timed_and_counted(machine):
    error = KeyError("mine")
    with pytest.raises(KeyError) as caught, ft.timed_region("x"):
        machine.cpu(2)
        raise error
    assert caught.value is error
    region = ft.snapshot().region("x")
    assert (region.calls, region.errors, region.host.total_ms) == (1, 1, ms(2))


def test_recursion_reuses_its_node(machine):
    @ft.timed("even")
    def even(n):
        machine.cpu(1)
        return n == 0 or odd(n - 1)

    @ft.timed("odd")
    def odd(n):
        machine.cpu(1)
        return n != 0 and even(n - 1)

    assert even(4)
    assert tree() == {("even",): 3, ("even", "odd"): 2}
    region = ft.snapshot().region("even")
    assert (region.host.total_ms, region.self_ms) == (ms(5 + 3 + 1), ms(3))
    assert region.run_share == ms(1)


def test_one_region_object_is_reusable_and_reentrant(machine):
    region = ft.timed_region("x")
    with region:
        machine.cpu(1)
        with region:
            machine.cpu(2)
    with region:
        machine.cpu(7)
    host = ft.snapshot().region("x").host
    assert (host.count, host.min_ms, host.p50_ms, host.max_ms) == (3, ms(2), ms(3), ms(7))


@pytest.mark.slow
def test_eight_threads_in_one_region_count_exactly(machine):
    shared, barrier = ft.timed_region("work"), threading.Barrier(8)

    def work():
        barrier.wait()
        for _ in range(2000):
            with shared:
                ft.record("given", host_ms=0.25)

    with ft.timed_region("main"):
        threads = [threading.Thread(target=work) for _ in range(8)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert tree() == {("main",): 1, ("work",): 16_000, ("work", "given"): 16_000}
    assert ft.snapshot().region("work", "given").host.total_ms == 4000


def test_a_thread_starts_at_the_root_even_with_a_copied_context(machine):
    async def main():
        with ft.timed_region("main"):
            await asyncio.to_thread(ft.timed("worker")(lambda: None))

    asyncio.run(main())
    assert tree() == {("main",): 1, ("worker",): 1}


def test_a_worker_that_copies_a_context_into_its_own_starts_at_the_root(machine):
    def job(context):
        for variable, value in context.items():
            variable.set(value)
        with ft.timed_region("job"), ft.timed_region("part"):
            pass

    with ft.timed_region("main"), ThreadPoolExecutor(1) as pool:
        for context in [contextvars.Context()] * 2 + [contextvars.copy_context()] * 2:
            pool.submit(job, context).result()
    assert tree() == {("main",): 1, ("job",): 4, ("job", "part"): 4}


def test_one_function_is_filed_under_each_parent_and_key_and_anew_after_a_reset(machine):
    helper = ft.timed("helper")(lambda: None)
    keyed = ft.timed("keyed", key=str)(lambda size: None)
    for _ in range(3):
        ft.reset()
        for call in range(6):
            with ft.timed_region("ab"[call // 2 % 2]):
                helper()
            helper()
        for call in range(6):
            keyed(call % 2)
        assert [tree()[at] for at in [("a", "helper"), ("b", "helper"), ("helper",)]] == [4, 2, 6]
        assert [ft.snapshot().region("keyed", key=key).calls for key in "01"] == [3, 3]


def test_tasks_nest_apart_and_overlapping_children_leave_no_self_time(machine):
    async def branch(name):
        async with ft.timed_region(name):
            await asyncio.sleep(0)
            with ft.timed_region("leaf"):
                await asyncio.sleep(0)

    async def main():
        async with ft.timed_region("main"):
            await asyncio.gather(branch("a"), branch("b"))

    asyncio.run(main())
    paths = [("main",), ("main", "a"), ("main", "a", "leaf"), ("main", "b"), ("main", "b", "leaf")]
    assert tree() == dict.fromkeys(paths, 1)
    assert ft.snapshot().region("main").self_ms is None
    assert ft.snapshot().region("main", "a").self_ms is not None


def test_tasks_that_share_a_region_object_each_close_their_own_call(machine):
    region = ft.timed_region("x")

    async def visit(turns):
        async with region:
            for _ in range(turns):
                await asyncio.sleep(0)
                machine.cpu(1)

    async def main():
        first = asyncio.create_task(visit(2))
        await asyncio.sleep(0)
        machine.cpu(10)
        await asyncio.gather(first, visit(30))

    asyncio.run(main())
    host = ft.snapshot().region("x").host
    assert 12 <= host.min_ms <= 14 and 30 <= host.max_ms <= 32.1


def growth(work):
    work(200)
    return held_bytes_after(lambda: work(5000))


@pytest.mark.slow
def test_respawning_tasks_grow_neither_the_tree_nor_memory(machine):
    contexts = [contextvars.copy_context()]

    def tick():
        with ft.timed_region("tick"):
            contexts[0] = contextvars.copy_context()

    def respawn(times):
        for _ in range(times):
            contexts[0].run(tick)

    assert growth(respawn) < 50_000
    assert tree() == {("tick",): 5200}


@pytest.mark.slow
def test_sliding_calls_do_not_chain_up(machine):
    calls = [ft.start("request")]

    def slide(times):
        for _ in range(times):
            calls.append(ft.start("request"))
            calls.pop(0).stop()

    assert growth(slide) < 50_000


def test_stopping_in_any_order_or_context_or_twice(machine):
    first, second, third = ft.start("first"), ft.start("second"), ft.start("third")
    machine.cpu(1)
    first.stop()
    first.stop()
    thread = threading.Thread(target=third.stop)
    thread.start()
    thread.join()
    machine.cpu(1)
    second.stop()
    ft.timed_region("never entered").__exit__(None, None, None)
    with ft.timed_region("after"):
        pass
    assert tree() == {
        ("first",): 1,
        ("first", "second"): 1,
        ("first", "second", "third"): 1,
        ("after",): 1,
    }
    assert ft.snapshot().named("second").host.total_ms == ms(2)


def test_a_call_that_a_thread_stops_in_a_copied_context_adopts_nothing(machine):
    call = ft.start("stopped")
    thread = threading.Thread(target=contextvars.copy_context().run, args=[call.stop])
    thread.start()
    thread.join()
    with ft.timed_region("after"):
        pass
    assert tree() == {("stopped",): 1, ("after",): 1}


def test_a_dropped_call_stays_open_and_adopts_nothing(machine):
    ft.start("lost")
    with ft.timed_region("next"):
        pass
    assert tree() == {("lost",): 0, ("next",): 1}
    lost = ft.snapshot().region("lost")
    assert (lost.open_calls, lost.host, lost.verdict) == (1, None, "undetermined")


def test_root_is_not_nested(machine):
    with ft.timed_region("a"), ft.timed_region("b", root=True), ft.timed_region("c"):
        pass
    assert tree() == {("a",): 1, ("b",): 1, ("b", "c"): 1}


def test_keys_split_a_region_and_share_its_children(machine):
    for size in (1, 2, 2, "2"):
        with ft.timed_region("gemm", key=size), ft.timed_region("copy"):
            machine.cpu(1)
    snapshot = ft.snapshot()
    assert snapshot.region("gemm", key=1).calls == 1
    assert snapshot.region("gemm", key=2).calls == 3
    assert snapshot.region("gemm", "copy").calls == snapshot.named("gemm").calls == 4


def test_warmup_calls_are_counted_apart(machine):
    for duration in (100, 50, 1, 1):
        with ft.timed_region("x", warmup=2):
            machine.cpu(duration)
    region = ft.snapshot().region("x")
    assert (region.calls, region.warmup_calls, region.host.max_ms) == (4, 2, ms(1))
    assert region.first_call_ms == ms(100)


def test_off_records_nothing_and_switching_keeps_entries_and_exits_paired(machine):
    region = ft.timed_region("x")
    with region:
        ft.configure(mode="off")
        with region, ft.timed_region("unseen"):
            ft.record("unseen", host_ms=1)
            ft.configure(mode="events")
            with region:
                machine.cpu(1)
            machine.cpu(2)
        machine.cpu(4)
    assert tree() == {("x",): 2}
    host = ft.snapshot().region("x").host
    assert (host.min_ms, host.max_ms) == (ms(1), ms(7))


def test_reset_discards_open_calls(machine):
    with ft.timed_region("before"):
        ft.reset()
        with ft.timed_region("after"):
            pass
    assert tree() == {("after",): 1}


def test_timed_iter_times_each_next_and_keeps_the_length(machine):
    class Loader:
        batch_size = 8

        def __len__(self):
            return 3

        def __iter__(self):
            for item in range(3):
                machine.cpu(2)
                yield item

    loader = ft.timed_iter(Loader(), "load")
    assert (len(loader), loader.batch_size) == (3, 8)
    for _ in range(2):
        assert [machine.cpu(50) or item for item in loader] == [0, 1, 2]
    region = ft.snapshot().region("load")
    assert (region.calls, region.errors, region.open_calls, region.host.max_ms) == (6, 0, 0, ms(2))


def test_timed_iter_of_an_iterator_is_an_iterator_and_counts_its_errors(machine):
    items = ft.timed_iter((1 // n for n in (1, 0)), "x")
    assert not hasattr(items, "__len__")
    assert next(items) == 1
    with pytest.raises(ZeroDivisionError):
        next(items)
    assert (ft.snapshot().region("x").calls, ft.snapshot().region("x").errors) == (2, 1)


def test_names_built_in_a_loop_end_in_one_region(machine, monkeypatch):
    monkeypatch.setattr("fhelium_trace.runtime.thresholds.MOST_REGIONS", 5)
    with pytest.warns(RuntimeWarning, match="limit of 5 regions") as warnings:
        for step in range(20):
            with ft.timed_region(f"step{step}"):
                pass
    assert len(warnings) == 1
    assert len(tree()) == 6 and tree()[("(other regions)",)] == 15


def test_too_deep_a_path_is_counted_too(machine):
    with pytest.warns(RuntimeWarning, match="64 nested"):
        calls = [ft.start(f"level{depth}") for depth in range(65)]
    for call in reversed(calls):
        call.stop()
    assert sum(tree().values()) == 65 and max(map(len, tree())) == 64


def test_the_last_next_bills_its_children_once(machine):
    def source():
        yield 1
        with ft.timed_region("cleanup"):
            machine.cpu(100)

    with ft.timed_region("outer"):
        list(ft.timed_iter(source(), "next"))
    assert ft.snapshot().region("outer").self_ms == ms(0)


@pytest.mark.parametrize(("given_ms", "self_ms"), [(4, ms(6)), (40, None), (9e12, None)])
def test_a_given_duration_is_a_child_like_any_other(machine, given_ms, self_ms):
    with ft.timed_region("outer"):
        machine.cpu(10)
        for _ in range(4):
            ft.record("given", host_ms=given_ms / 4)
    assert ft.snapshot().region("outer").self_ms == self_ms


def test_tasks_handed_over_by_threads_that_have_ended(machine):
    contexts = []

    def submit():
        with ft.timed_region("submit"):
            pass
        contexts.append(contextvars.copy_context())

    def foreground():
        background = contextvars.copy_context()
        with ft.timed_region("foreground"):
            background.run(ft.timed("background")(len), "")

    for _ in range(8):
        thread = threading.Thread(target=submit)
        thread.start()
        thread.join()
        contexts[-1].copy().run(foreground)
    assert tree() == {("submit",): 8, ("foreground",): 8, ("background",): 8}
