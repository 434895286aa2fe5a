"""What the tests on a real GPU share."""

import importlib.util

import pytest
from paths import ROOT

EXAMPLES = ROOT / "examples"
START = """
        import threading, time, warnings, torch
        from spin import Spinner, cpu_work
        warnings.filterwarnings("error", "fhelium_trace")
        x = torch.ones(256, device="cuda")
        gpu = Spinner()
        def region(*path):
            return ft.snapshot(wait=True).region(*path)
"""


def needs(module):
    return pytest.mark.skipif(not importlib.util.find_spec(module), reason=f"needs {module}")
