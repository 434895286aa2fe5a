"""What a release has saved opens, whole, in every later one.

The runs in `data/` have format 1, and must never be replaced. The JSON beside each has the figures
that the code which saved it read from it.
"""

import json
import os
import shutil

import pytest
from paths import DATA

import fhelium_trace as ft
from fhelium_trace.data.run_times import whole_ms
from fhelium_trace.reports.formats import FORMATS
from fhelium_trace.runs import housekeeping, local_folders

# From commit 2a0bd62, on an H200. `data/solver.py` made the last three; rank 1 used the fallback.
RUNS = ["gemm_offload.ftrace", "gemm_offload_exact.ftrace", "killed", "workers.ftrace", "ranks"]
# With what that release did not record: source lines, slow calls, BLAS calls and folded workers.
RUNS += ["gemm_offload_lines.ftrace", "service"]
# From commit b73d8c6.
RUNS += ["folded_ranks"]
# That run's busy samples cannot tell this region's copies from the kernel that they wait for.
CORRECTED = {"gemm_offload.ftrace": (("step", "gram", None), "undetermined", False)}
AFTER_THE_RUNS = 4e9  # seconds from 1970


@pytest.fixture(params=RUNS)
def name(request):
    return request.param


@pytest.fixture
def snapshot(name, tmp_path):
    """From a copy, because files' times group ranks into runs, and Git does not keep them."""
    copy = shutil.copytree(DATA, tmp_path / "data")
    for file in copy.rglob("*"):
        os.utime(file, (AFTER_THE_RUNS, AFTER_THE_RUNS))
    return ft.load(copy / name, all_runs=name == "killed")  # its worker is from before a reset()


def narrowed(found, saved):
    """`found` without the keys that later releases have added."""
    if isinstance(found, dict) and isinstance(saved, dict) and saved:
        return {key: narrowed(found[key], saved[key]) for key in saved}
    if isinstance(found, list) and isinstance(saved, list) and len(found) == len(saved):
        return list(map(narrowed, found, saved))
    if isinstance(found, float):
        return pytest.approx(found, rel=1e-14, abs=0)  # sum()'s last digit changed in Python 3.12
    return found


def keyed(run):
    return {
        **run,
        "processes": {each["id"]: each for each in run["processes"]},
        "regions": {(*each["path"], each["key"]): each for each in run["regions"]},
    }


def assert_has_its_figures(snapshot, name):
    saved = keyed(json.loads((DATA / name).with_suffix(".json").read_text(encoding="utf-8")))
    if name in CORRECTED:
        region, verdict, diverges = CORRECTED[name]
        saved["regions"][region].update(verdict=verdict, diverges=diverges)
    # Those releases' shares were of the sum of all processes' wall times.
    processes = list(saved["processes"].values())
    scale = sum(each["wall_ms"] for each in processes) / whole_ms(processes)
    for region in (each for each in saved["regions"].values() if each.get("run_share")):
        region["run_share"] *= scale
    found = keyed(snapshot.to_dict())
    assert found["processes"].keys() == saved["processes"].keys()
    assert found["regions"].keys() == saved["regions"].keys()
    assert narrowed(found, saved) == saved


def test_it_opens_whole(snapshot, name):
    assert_has_its_figures(snapshot, name)


def test_a_killed_run_whose_last_calls_are_only_in_its_mapped_files():
    """From commit b73d8c6. Its local folder has that release's form of name."""
    (saved,) = (DATA / "uncopied" / "local").iterdir()
    local = shutil.copytree(saved, local_folders.make(saved.name), dirs_exist_ok=True)
    try:
        housekeeping.settle_ended_runs()
        assert_has_its_figures(ft.load(DATA / "uncopied" / "output"), "uncopied")
    finally:
        shutil.rmtree(local)


def test_saving_it_again_loses_nothing(snapshot, name, tmp_path):
    snapshot.save(tmp_path / "again.ftrace")
    assert_has_its_figures(ft.load(tmp_path / "again.ftrace"), name)


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_shows_it(snapshot, format):
    assert ("host time" if format == "speedscope" else "step") in snapshot.render(format)
