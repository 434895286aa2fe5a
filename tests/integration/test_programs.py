"""`run` on programs that use real libraries: the same results, and every call counted."""

import importlib.util
import subprocess
import sys

import pytest
from commands import command
from paths import SUPPORT

import fhelium_trace as ft

DEVICES = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
GPT2 = "transformers.models.gpt2.modeling_gpt2"
# Each with the library that it needs, its targets, and the calls that it makes.
PROGRAMS = {
    "cupy_solver": ("scipy", ["__main__:*", "cupy:matmul"], {"assemble": 1, "matvec": 20}),
    "train_resnet": ("torchvision", [], {"main": 1, "augment": 48, "train_step": 6}),
    "generate": (
        "transformers",
        ["transformers:GenerationMixin.generate", f"{GPT2}:GPT2Block.forward"],
        {"GenerationMixin.generate": 1, "GPT2Block.forward": 24},
    ),
}


@DEVICES
@pytest.mark.parametrize("name", PROGRAMS)
def test_an_unedited_program(name, device):
    library, targets, calls = PROGRAMS[name]
    if importlib.util.find_spec(library) is None:
        pytest.skip(f"needs {library}")
    program = [str(SUPPORT / "programs" / f"{name}.py"), device]
    flags = [word for target in targets for word in ("-t", target)]
    plain = subprocess.check_output([sys.executable, *program])
    traced = subprocess.check_output(
        [sys.executable, "-m", "fhelium_trace", "run", *flags, *program]
    )
    snapshot = ft.load()
    assert traced == plain != b""
    assert {region: snapshot.named(region).calls for region in calls} == calls
    innermost = snapshot.named(list(calls)[-1])
    assert (innermost.device.count if innermost.device else 0) == innermost.calls * (
        device == "cuda"
    )
    if (name, device) == ("cupy_solver", "cuda"):
        assert snapshot.region("matvec", "matmul").device.count == 20


@DEVICES
@pytest.mark.parametrize("library", ["lightning", "transformers"])
def test_deep_finds_a_frameworks_slow_loader(in_tmp_path, library, device):
    if importlib.util.find_spec(library) is None:
        pytest.skip(f"needs {library}")
    command("run", "--deep", SUPPORT / "programs" / f"train_{library}.py", device)
    snapshot = ft.load()
    expected = {"DataLoader fetch": 30, "SlowData.__getitem__": 480, "backward": 30}
    assert {name: snapshot.named(name).calls for name in expected} == expected
    assert snapshot.named("optimizer step").calls == 30
    assert device == "cpu" or "DataLoader fetch" in snapshot.findings[0].path, snapshot.render()


@DEVICES
@pytest.mark.parametrize("flags", [[], ["--deep"], ["-t", "__main__:double"]])
def test_triton_kernels_run_and_are_timed(monkeypatch, flags, device):
    if importlib.util.find_spec("triton") is None:
        pytest.skip("needs triton")
    monkeypatch.setenv("TRITON_INTERPRET", str(int(device == "cpu")))
    result = command("run", *flags, SUPPORT / "programs" / "triton_kernels.py", device)
    assert result.stdout == f"{[63.0] * 8}\n"
    for name in ["double"] if "-t" in flags else ["double", "increment"]:
        region = ft.load().region(name)
        assert region.calls == 5 and (device == "cpu" or region.activity.launches == 1)
