"""`fhelium-trace run` puts this directory on PYTHONPATH, so every Python below it starts here."""

import os
import sys


def _begin() -> None:
    loaded_before = set(sys.modules)
    try:
        traced = __import__("fhelium_trace.cli.traced", fromlist=["begin"])
        traced.begin(loaded_before)
    except (ImportError, SyntaxError):  # some other Python, without us
        pass


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")  # the sitecustomize that this one shadows
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)
        _begin()


_start()
