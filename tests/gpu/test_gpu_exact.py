"""Mode `exact` on a real GPU."""

import pytest
from real_gpu import EXAMPLES, needs

import fhelium_trace as ft

pytestmark = [pytest.mark.gpu, pytest.mark.parametrize("recorder", ["native"])]


def test_the_main_example_finds_the_copies(python):
    source = (
        f"import runpy; runpy.run_path({str(EXAMPLES / 'gemm_offload.py')!r}, {{}}, '__main__')"
    )
    assert "mode exact" in python(source, FHELIUM_TRACE_MODE="exact").stderr
    snapshot = ft.load()
    leading = {each.cause: each for each in snapshot.findings[:2]}
    assert leading.keys() == {"cpu", "copy"} and leading["cpu"].path == ("step", "assemble")
    assert snapshot.named("gram").activity.copied_bytes == 2 * 8 * 2048**2
    assert snapshot.named("corner").activity.waited_for[0].path == ("step", "invert")


@pytest.mark.parametrize("first", ["ours", "theirs"])
def test_it_takes_turns_with_torchs_profiler_and_graphs_keep_replaying(run, first):
    source = """
        import os
        graphs, replays = [], 0
        x + 1

        def capture_and_replay_all(name):
            global replays
            graphs.append(torch.cuda.CUDAGraph())
            with ft.timed_region("capture"), torch.cuda.graph(graphs[-1]):
                x.add_(1)
                time.sleep(0.25)  # CUPTI is flushed meanwhile
            with ft.timed_region(name):
                for graph in graphs:
                    graph.replay()
                    replays += 1
                gpu.launch(2)
            assert x[0].item() == 1 + replays

        def under_the_profiler(name):
            with torch.profiler.profile() as profile:
                capture_and_replay_all(name)
            kernels = {e.key[:4]: e for e in profile.key_averages() if e.device_type.name == "CUDA"}
            assert kernels["void"].count == len(graphs)
            assert abs(kernels["spin"].device_time - 2000) < 50

        capture_and_replay_all("before")
        (under_the_profiler if os.environ["FIRST"] == "theirs" else capture_and_replay_all)("early")
        ft.configure(mode="exact")
        capture_and_replay_all("during")
        under_the_profiler("profiled")
        capture_and_replay_all("again")
        ft.configure(mode="sampled")
        capture_and_replay_all("after")
        under_the_profiler("later profile")
        seen = {each.path[0]: each.activity for each in ft.snapshot(wait=True).regions}
        del seen["capture"]
        launches = {name: each.launches for name, each in seen.items() if each}
        assert launches == {"during": 4, "profiled": None, "again": 6}  # auto sees into no graph
        assert abs(seen["again"].top_kernels[0].kernel_ms - 2) < 0.05
    """
    run(source, FIRST=first, FHELIUM_TRACE_MODE="sampled")


def test_it_starts_after_a_capture_and_waits_for_a_profiler_that_is_warming_up(run):
    run("""
        x + 1
        schedule = torch.profiler.schedule(wait=0, warmup=1, active=1, repeat=1)
        with torch.profiler.profile(schedule=schedule) as profile:
            ft.configure(mode="exact")
            for _ in range(2):
                gpu.launch(1)
                gpu.synchronize()
                profile.step()
        assert [each.count for each in profile.key_averages() if each.key == "spin"] == [1]
        ft.configure(mode="sampled")
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            ft.configure(mode="exact")
            with ft.timed_region("captured"):
                x.add_(1)
        with ft.timed_region("replay"):
            graph.replay()
        assert region("replay").activity.launches == 1 and x[0].item() == 2
    """)


@needs("cupy")
def test_it_finds_cupti_for_cupy_alone_and_tells_the_copies_apart(run):
    run(
        """
        import sys, cupy, cupyx, numpy
        ft.configure(mode="exact")
        a = cupy.ones(1 << 20)
        pageable, pinned = numpy.ones(1 << 20), cupyx.empty_pinned(1 << 20)
        with ft.timed_region("x"):
            a.set(pageable)
            a.get(out=pinned)
            cupy.empty(1 << 26).data.memset(0, 1 << 29)
            cupy.sin(a)
        seen = ft.snapshot(wait=True).region("x").activity
        routes = [(each.direction, each.memory, each.copied_bytes) for each in seen.copies]
        assert routes == [("to_device", "pageable", 8 << 20), ("to_host", "pinned", 8 << 20)], seen
        assert seen.launches == 1 and "sin" in seen.top_kernels[0].name, seen
        assert min(seen.memset_ms, seen.allocation_ms, seen.loading_ms, seen.wait_ms) > 0, seen
        assert "torch" not in sys.modules
        """,
        start="",
    )


@needs("cupy")
def test_the_calls_in_which_libraries_start_are_seen_too(run):
    run("""
        import cupy
        ft.configure(mode="exact")
        square, image = x.view(16, 16), x.view(1, 4, 8, 8)
        firsts = {
            "cublas": lambda: square @ square,
            "cudnn": lambda: torch.nn.functional.conv2d(image, image),
            "cufft": lambda: torch.fft.rfft(x),
            "cusolver": lambda: torch.linalg.qr(square),
            "cupy": lambda: cupy.arange(8),
        }
        for name, first in firsts.items():
            with ft.timed_region(name):
                first()
        seen = {each.path[0]: each.activity for each in ft.snapshot(wait=True).regions}
        assert [name for name in firsts if not (seen[name] and seen[name].launches)] == []
    """)


def test_under_another_client_it_falls_back(python):
    result = python(
        """
        import ctypes
        from spin import Spinner
        from fhelium_trace.recording.cupti_library import candidates
        gpu, cupti = Spinner(), ctypes.CDLL(candidates()[0])
        callback = ctypes.CFUNCTYPE(None)(lambda: None)
        assert cupti.cuptiSubscribe(ctypes.byref(ctypes.c_void_p()), callback, None) == 0
        ft.configure(mode="exact")
        with ft.timed_region("x"):
            gpu.launch(1)
    """,
        FHELIUM_TRACE_MODE="sampled",
    )
    assert result.stderr.count("another profiler is using it") == 1
    assert "mode auto" in result.stderr and ft.load().region("x").verdict == "async"


def test_a_later_client_is_refused_if_it_asks_and_given_way_to_if_not(python):
    result = python("""
        import ctypes as c
        from spin import Spinner
        from fhelium_trace.recording.cupti_library import candidates
        gpu, cupti = Spinner(), c.CDLL(candidates()[0])
        theirs, nothing = c.create_string_buffer(1 << 20), c.CFUNCTYPE(None)(lambda: None)

        @c.CFUNCTYPE(None, *[c.POINTER(c.c_size_t)] * 3)
        def lend(address, size, most):
            address[0], size[0], most[0] = c.addressof(theirs), len(theirs), 0

        def subscribe():
            return cupti.cuptiSubscribe(c.byref(c.c_void_p()), nothing, None)

        def call():
            with ft.timed_region("x"):
                gpu.launch(1)
                gpu.synchronize()
            return ft.snapshot(wait=True).region("x").activity

        ft.configure(mode="exact")
        assert subscribe() == 39 and call().launches == 1
        cupti.cuptiActivityRegisterCallbacks(lend, nothing)
        assert [call().launches for _ in range(5)] == [1] * 5
        assert subscribe() == 0
        cupti.cuptiActivityDisable(10), cupti.cuptiActivityFlushAll(1)
    """)
    assert result.stderr.count("another profiler has taken CUPTI over") == 1


def test_bench_cuda_gives_the_kernels_own_time_in_any_mode(run):
    run("""
        side = torch.cuda.Stream()
        for mode in ("auto", "sampled", "exact"):
            ft.configure(mode=mode)
            for stream in (0, side.cuda_stream):
                for cache in ("warm", "cold"):
                    result = ft.bench_cuda(
                        lambda: gpu.launch(0.01, stream), method="exact", cache=cache, repeat=20
                    )
                    assert result["method"] == "exact"
                    assert 0.01 <= result["median_ms"] < 0.0115, result
                    assert "other-stream" not in [each["id"] for each in result["warnings"]]
            with ft.timed_region(mode):
                gpu.launch(1)
        assert region("sampled").activity is None and region("exact").activity.launches == 1
        assert region("auto").activity.estimated
    """)
