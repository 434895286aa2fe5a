"""The public names, and the examples."""

import re
import subprocess
import sys

import pytest
from paths import ROOT

import fhelium_trace as ft


def test_every_public_name_exists_and_is_documented():
    manual = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md"))
    for name in ft.__all__:
        assert getattr(ft, name).__doc__ and re.search(rf"`{name}\b", manual), name
        assert name in dir(ft)


@pytest.mark.parametrize(
    ("command", "region"),
    [(["gemm_offload.py"], "gram"), (["rci_eigensolver.py", "-n", "300"], "matvec")],
)
def test_without_a_gpu_the_examples_run_on_the_cpu_and_say_so(monkeypatch, command, region):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = subprocess.run(
        [sys.executable, *command],
        cwd=ROOT / "examples",
        capture_output=True,
        text=True,
        check=True,
    )
    assert "No GPU was found" in result.stdout and "native recorder" in result.stderr
    assert ft.load().named(region).verdict == "host-only"
