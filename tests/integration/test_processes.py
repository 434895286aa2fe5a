"""Workers and ranks: each call is counted exactly once."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import fhelium_trace as ft
from fhelium_trace.cli import main
from fhelium_trace.runtime.settings import default_directory

native_only = pytest.mark.parametrize("recorder", ["native"])
METHODS = ["fork", "forkserver", "spawn"]


def calls(snapshot):
    return {"/".join(region.path): region.calls for region in snapshot.regions}


@pytest.mark.parametrize("method", METHODS)
def test_pools_and_executors(python, method):
    result = python(f"""
        import concurrent.futures, multiprocessing

        @ft.timed
        def work(item):
            return item

        if __name__ == "__main__":
            ft.configure(output="out", ratio=3)
            context = multiprocessing.get_context({method!r})
            work(0)
            with context.Pool(2) as pool:
                pool.map(work, range(10))
            with concurrent.futures.ProcessPoolExecutor(2, context) as pool:
                list(pool.map(work, range(5)))
    """)
    assert result.stderr.count("(outside all regions)") == 1
    saved = ft.load(path := result.stderr.split()[-1])
    assert calls(saved) == {"work": 16} and os.listdir(Path(path).parent) == [Path(path).name]
    assert {process["ratio"] for process in saved.to_dict()["processes"]} == {3}


@native_only
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_persistent_dataloader_workers_across_a_reset_with_no_output(python, tmp_path, method):
    (temporary := tmp_path / "t").mkdir()
    result = python(
        f"""
        import torch

        class Data(torch.utils.data.Dataset):
            def __len__(self):
                return 7

            @ft.timed("item")
            def __getitem__(self, index):
                return index

        if __name__ == "__main__":
            loader = torch.utils.data.DataLoader(
                Data(), num_workers=2, persistent_workers=True, multiprocessing_context={method!r}
            )
            list(loader)
            ft.reset()
            list(loader), list(loader)
        """,
        FHELIUM_TRACE_OUTPUT="false",
        TMPDIR="t",
    )
    assert ["item", "14"] in [line.split()[:2] for line in result.stderr.splitlines()]
    assert not list(temporary.glob("fhelium_trace*")) and not os.path.exists(default_directory())


@native_only
def test_another_program_started_by_a_traced_one_is_its_own_run(python):
    result = python("""
        import subprocess, sys
        ft.record("parent", host_ms=1)
        child = "import fhelium_trace as ft; ft.record('child', host_ms=1)"
        subprocess.run([sys.executable, "-c", child])
    """)
    assert result.stderr.count("(outside all regions)") == 2


RANKS = """
import time
import torch.distributed as dist
import fhelium_trace as ft

def compute():
    time.sleep(0.06 if dist.get_rank() == 1 else 0.01)

def all_reduce():
    dist.barrier()

dist.init_process_group("gloo")
ft.record(f"only on {dist.get_rank()}", host_ms=1)
for _ in range(10):
    compute()
    all_reduce()
if (gathered := ft.gather()) is not None:
    gathered.save(f"gathered by {dist.get_rank()}")
dist.destroy_process_group()
"""


def test_a_real_torchrun_with_a_planted_straggler(tmp_path):
    (tmp_path / "train.py").write_text(RANKS)
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    port = f"--master-port={20000 + os.getpid() % 10000}"
    command = [sys.executable, "-m", "fhelium_trace", "run", "-o", "out", "--", sys.executable]
    result = subprocess.run(
        [*command, *torchrun, port, "train.py"],
        cwd=tmp_path,
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert (
        result.stderr.count("mean call across ranks") == 1 and "compute: straggler" in result.stderr
    )
    assert sorted(name[-12:] for name in os.listdir(tmp_path / "out")) == [
        "rank0.ftrace",
        "rank1.ftrace",
    ]
    (gathered,) = tmp_path.glob("gathered*")
    for snapshot in (ft.load(tmp_path / "out"), ft.load(gathered)):
        assert calls(snapshot) == {"compute": 20, "all_reduce": 20, "only on 0": 1, "only on 1": 1}
        finding = snapshot.findings[0]
        assert finding.path == ("compute",) and "rank 1" in finding.reason
        assert snapshot.region("compute").ranks.stragglers == (1,)
    assert gathered.name == "gathered by 0"


def test_the_group_can_be_destroyed_right_after_gather(tmp_path):
    """Under torch 2.4, most runs of this hang unless gather lets gloo's thread finish."""
    source = """if True:
        import faulthandler, sys, torch.distributed as dist, fhelium_trace as ft
        for turn in range(50):
            faulthandler.dump_traceback_later(60, exit=True)
            place = f"file://{sys.argv[2]}/{turn}"
            dist.init_process_group("gloo", place, rank=int(sys.argv[1]), world_size=2)
            ft.gather()
            dist.destroy_process_group()
    """
    variables = {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
    ranks = [
        subprocess.Popen([sys.executable, "-c", source, rank, tmp_path], env=variables)
        for rank in "01"
    ]
    assert [rank.wait() for rank in ranks] == [0, 0]


@native_only
@pytest.mark.parametrize(
    ("rank", "size"),
    [
        ("RANK", "WORLD_SIZE"),
        ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
        ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        ("PMI_RANK", "PMI_SIZE"),
    ],
)
def test_two_launches_in_one_directory_are_not_mixed(python, capsys, rank, size):
    for name in ("older", "newer"):
        for number in range(3):
            source = f"ft.record({name!r}, host_ms={900 if number == 2 else 100})"
            printed = python(source, **{rank: number, size: 3}).stderr
            assert ("rank 0 of 3" in printed) if number == 0 else printed == ""
    newest = ft.load()
    assert calls(newest) == {"newer": 3} and newest.region("newer").ranks.stragglers == (2,)
    assert sorted(process["rank"] for process in newest.to_dict()["processes"]) == [0, 1, 2]
    assert calls(ft.load(all_runs=True)) == {"older": 3, "newer": 3}

    next(Path(default_directory()).glob("*rank1.ftrace")).write_bytes(b"PK\x03\x04")
    assert main(["report", "--all"]) == 0
    report = capsys.readouterr().out
    assert "rank1.ftrace: it is damaged" in report and "5 processes" in report


def test_gather_without_a_process_group(machine, monkeypatch):
    ft.record("x", host_ms=1)
    assert calls(ft.gather()) == {"x": 1}
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(RuntimeError, match="init_process_group"):
        ft.gather()


@native_only
@pytest.mark.parametrize("method", METHODS)
def test_a_child_that_is_never_joined_is_counted_to_its_end(python, method):
    """The program's own exit handler, which lets the child finish, keeps its turn."""
    python(
        f"""
        def child(go):
            go.recv()
            for _ in range(5):
                ft.record("work", host_ms=1)

        if __name__ == "__main__":
            context = multiprocessing.get_context({method!r})
            go, theirs = context.Pipe()
            context.Process(target=child, args=[theirs]).start()
        """,
        before_import="import atexit, multiprocessing.util\n"
        "if __name__ == '__main__': atexit.register(lambda: go.send(1))\n",
    )
    assert calls(ft.load()) == {"work": 5} and len(os.listdir(default_directory())) == 1


OUTLIVING = """
import os, psutil, time
root = psutil.Process()
ft.record("work", host_ms=1)
ready, tell = os.pipe()
if os.fork():
    os.read(ready, 1)
else:
    for _ in range({early}):
        ft.record("work", host_ms=1)
    os.write(tell, b".")
    while os.getppid() == root.pid:
        time.sleep(0.01)
    ft.record("work", host_ms=1)
"""


@pytest.mark.parametrize("early", [0, 2])
def test_a_child_that_outlives_the_root_loses_nothing(python, early):
    printed = python(OUTLIVING.format(early=early)).stderr
    assert calls(ft.load()) == {"work": early + 2}
    assert ["work", str(early + 1)] in [line.split()[:2] for line in printed.splitlines()]
    if early:
        assert "still running: 1" in printed and calls(ft.load(printed.split()[-1])) == {"work": 4}


@pytest.mark.parametrize("early", [0, 2])
def test_with_no_output_it_leaves_no_file(python, tmp_path, early):
    (temporary := tmp_path / "t").mkdir()
    python(OUTLIVING.format(early=early), FHELIUM_TRACE_OUTPUT="false", TMPDIR=temporary)
    assert os.listdir(temporary) == []


@native_only
def test_the_heading_names_the_program_and_not_a_worker(python):
    result = python("""
        import multiprocessing

        def work():
            ft.record("work", host_ms=1)

        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.apply(work)
                ft.reset()
                pool.apply(work)
    """)
    assert "spawn_main" not in result.stderr and "2 processes" in result.stderr


def test_a_slow_first_kernel_makes_no_straggler(gpu, monkeypatch):
    ranks = []
    for rank, first_ms in enumerate([3, 200, 3]):
        monkeypatch.setenv("RANK", str(rank))
        ft.reset()
        for ms in [first_ms, 3, 3, 3]:
            with ft.timed_region("x"):
                gpu.launch(ms)
            gpu.synchronize()
        gpu.cpu(5)
        ranks.append(ft.snapshot())
    spread = ft.merge(*ranks).region("x").ranks
    assert spread.stragglers == () and spread.max_ms == pytest.approx(3, abs=0.01)


@native_only
@pytest.mark.parametrize(("between", "ending"), [("", "os._exit(0)"), ("ft.reset()", "")])
def test_a_dump_hides_none_of_the_workers_later_calls(python, between, ending):
    python(f"""
        import multiprocessing, os

        def work(item):
            ft.record("work", host_ms=1)

        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(work, range(10))
            ft.dump()
            {between}
            pool.map(work, range(100))
        {ending}
    """)
    assert calls(ft.load(all_runs=True)) == {"work": 110}
