"""`run --deep`."""

import pytest
from commands import HAS_MONITORING, calls, command, report_of_same_run, write

import fhelium_trace as ft
from fhelium_trace.analysis.ranks import is_collective

pytestmark = pytest.mark.usefixtures("in_tmp_path")
SOLVER = """
    import colorsys, fhelium_trace as ft
    def _hidden(): colorsys.rgb_to_hls(1, 0, 0)
    @ft.timed
    def decorated(): pass
    class Solver:
        def __init__(self): _hidden()
        @property
        def size(self): return 3
        def solve(self):
            def inner(): decorated()
            return inner(), self.size
"""
INNER = "Solver.solve/" + "Solver.solve.<locals>.inner/" * HAS_MONITORING
EXPECTED = {
    "main": 1,
    "main/Solver.__init__": 1,
    "main/Solver.__init__/_hidden": 1,
    "main/Solver.solve": 1,
    "main/Solver.solve/Solver.size": 1,
    f"main/{INNER[:-1]}": 1,
    f"main/{INNER}decorated": 1,
}


def test_every_function_beside_the_script_and_none_that_is_installed_there(monkeypatch):
    write(SOLVER, "app/parts/solver.py")
    write("def helper(): pass", "app/venv/site-packages/other.py")
    monkeypatch.setenv("PYTHONPATH", "app/venv/site-packages")
    source = (
        "from parts.solver import *\nimport other\ndef main(): other.helper(), Solver().solve()"
    )
    write(f"{source}\nmain()", "app/program.py")
    assert "--deep`" not in command("run", "--deep", "app/program.py").stderr
    assert calls() == EXPECTED


def test_the_package_that_is_named_by_m_wherever_it_is(monkeypatch, tmp_path):
    write(SOLVER, "site-packages/app/solver.py")
    write("", "site-packages/app/__init__.py")
    write("from .solver import *\ndef main(): Solver().solve()\nmain()", "site-packages/app/cli.py")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site-packages"))
    command("run", "--deep", "-m", "app.cli")
    assert calls() == EXPECTED


def test_tiny_functions_go_untimed_and_one_that_turns_slow_comes_back():
    source = """
        import threading, time
        def tiny(pause=0): pause and time.sleep(pause)
        def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
        def items(): yield from range(300_000)
        def rare(): pass
        def main():
            for _ in range(300_000): tiny()
            print(fib(25), sum(items()), threading.active_count())
            for _ in range(600): rare(), time.sleep(0.0012)
        def later():
            for _ in range(50_000): tiny()
            for _ in range(40): tiny(0.01)
        main(), later()
    """
    report_of_same_run(source, "--deep")
    snapshot = ft.load()
    report = snapshot.render(full=True)
    for name in ("tiny", "fib"):
        region = snapshot.region("main", name)
        assert "partial" in region.notes and region.calls < 20_000 and not region.open_calls
        assert f" {region.calls:,}+ " in report
    main, rare = snapshot.region("main"), snapshot.region("main", "rare")
    inside = sum(x.run_share or 0 for x in snapshot.regions if x.path[:-1] == ("main",))
    assert main.self_ms / main.host.total_ms == pytest.approx(1 - inside / main.run_share, abs=0.02)
    assert rare.calls == 600 and "partial" not in rare.notes + main.notes
    assert snapshot.region("later", "tiny").host.total_ms > 250


def test_a_named_function_stays_timed():
    source = "def tiny(): pass\nfor _ in range(5000): tiny()\nprint(1)"
    report_of_same_run(source, "--deep", "-t", "__main__:tiny")
    assert calls() == {"tiny": 5000}


def test_a_fork_finds_no_thread_of_ours_and_a_killed_worker_is_marked():
    source = """
        import os, warnings
        warnings.simplefilter("error")
        def tiny(): pass
        def childs(): pass
        for _ in range(3):
            for _ in range(5000): tiny()
            if not os.fork():
                for _ in range(5000): childs()
                os.kill(os.getpid(), 9)
            print(os.wait()[1])
    """
    report_of_same_run(source, "--deep")
    assert "partial" in ft.load().region("childs").notes


COLLECTIVES = "all_gather_into_tensor all_gather_single reduce_scatter_tensor reduce_scatter_single"


@pytest.mark.parametrize("workers", [0, 1])
def test_the_phases_of_training(workers):
    source = f"""
        import torch, warnings
        warnings.simplefilter("ignore", FutureWarning)
        class Data(torch.utils.data.Dataset):
            def __len__(self): return 6
            def __getitem__(self, index): return torch.ones(2)
        torch.manual_seed(0), torch.multiprocessing.set_start_method("fork")
        model = torch.nn.Linear(2, 1)
        optimizer = torch.optim.AdamW(model.parameters())
        schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1)
        store = torch.distributed.HashStore()
        torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
        for batch in torch.utils.data.DataLoader(Data(), 2, num_workers={workers}):
            model(batch).sum().backward()
            torch.distributed.all_reduce(model.bias.grad)
            optimizer.step(), schedule.step()
        for name in {COLLECTIVES.split()}:
            getattr(torch.distributed, name)(torch.ones(2), torch.ones(2))
        torch.save(model.state_dict(), "saved")
        print(torch.compile(model, backend="eager")(batch), torch.load("saved"))
    """
    report_of_same_run(source, "--deep")
    phases = {"DataLoader fetch": 3, "backward": 3, "all_reduce": 3, "optimizer step": 3}
    phases |= {"checkpoint save": 1, "checkpoint load": 1, "compile": 1, "Data.__getitem__": 6}
    snapshot = ft.load()
    assert {name: snapshot.named(name).calls for name in phases} == phases
    counted = {path: count for path, count in calls().items() if is_collective(path)}
    assert counted == {"all_reduce": 3, "all_gather_single": 2, "reduce_scatter_single": 2}
    assert not any(region.errors for region in snapshot.regions)


def test_a_target_that_is_never_called_suggests_it():
    write("pass")
    assert "--deep" in command("run", "-t", "__main__:step", "program.py").stderr


def test_unusual_modules_signals_and_evals():
    write("import sys\nclass Const: pass\nsys.modules[__name__] = Const()", "const.py")
    write("import sys\ndel sys.modules[__name__]\nsys.modules[__name__] = sys", "alias.py")
    kernels = "@dataclasses.dataclass\nclass A: x: int\n@numba.njit\ndef kernel(): return 1"
    write(f"import dataclasses, numba\n{kernels}", "kernels.py")
    source = """
        import os, signal, tracemalloc, const, alias
        from unittest import mock
        def tiny(): pass
        for _ in range(20_000): tiny()
        signal.pthread_sigmask(signal.SIG_BLOCK, [15]), os.kill(os.getpid(), 15)
        print(signal.sigwait([15]))
        with mock.patch("os.path.exists", return_value=True): os.fork() or os._exit(0)
        tracemalloc.start()
        for number in range(3000): eval(f"{number} + 1")
        print(tracemalloc.get_traced_memory()[0] < 300_000), tracemalloc.stop()
        from kernels import kernel
        kernel()
    """
    report_of_same_run(source, "--deep")
    assert calls()["kernel"] == 1


def test_a_long_call_of_a_tiny_function_counts_no_time_twice():
    source = """
        import time
        def call(function): function()
        def slow():
            for _ in range(3000): call(int)
            time.sleep(0.3)
        def main(): call(slow)
        print(main())
    """
    report_of_same_run(source, "--deep")
    snapshot = ft.load()
    assert snapshot.named("slow").self_ms > 290 and snapshot.region("main").self_ms < 100
