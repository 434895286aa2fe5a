"""The shape of the package, and its examples."""

import ast
import re
import subprocess
import sys

import pytest
from paths import PACKAGE, ROOT

import fhelium_trace as ft
from fhelium_trace.recording import _native, fallback

LAYERS = ["cli", "top", "reports", "benchmarks", "analysis", "recording", "data", "runtime"]


def rank(parts):
    return LAYERS.index(parts[0] if parts and parts[0] in LAYERS else "top")


def test_imports_run_one_way():
    upward = []
    for file in PACKAGE.rglob("*.py"):
        package = file.relative_to(PACKAGE).parts[:-1]
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert "fhelium_trace" not in ast.unparse(node), "use relative imports"
            if isinstance(node, ast.ImportFrom) and node.level and file.name != "__main__.py":
                base = package[: len(package) - node.level + 1]
                target = [*base, *(node.module or node.names[0].name).split(".")]
                if rank(target) < rank(package):
                    upward.append((file, node.module))
    assert upward == []


def test_every_public_name_exists_and_is_documented():
    manual = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md"))
    for name in ft.__all__:
        assert getattr(ft, name).__doc__ and re.search(rf"`{name}\b", manual), name
        assert name in dir(ft)


def test_the_fallback_has_the_native_recorders_names():
    names = {name for name in vars(_native) if not name.startswith("_")} - {"RegionCache", "exact"}
    assert len(names) > 10 and names <= vars(fallback).keys()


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
