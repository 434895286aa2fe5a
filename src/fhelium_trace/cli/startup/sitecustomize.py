"""`fhelium-trace run` puts this directory on PYTHONPATH, so every Python below it starts here."""

import contextlib
import os
import sys


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")  # the one that we stand in front of
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)
        with contextlib.suppress(ImportError, SyntaxError):  # some other Python, without us
            __import__("fhelium_trace.cli.traced", fromlist=["begin"]).begin()


_start()
