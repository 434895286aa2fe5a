"""The names that the manual's Python fragments take for granted."""

import contextlib

import torch

import fhelium_trace as ft

__all__ = ["ft", "inverse", "n", "samples", "torch", "w", "x"]

_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
n = 256
x, w, inverse, samples = torch.rand(4, n, n, device=_DEVICE)


# The port in an example may be taken, and a test should not be reachable from outside.
with contextlib.suppress(ImportError):
    import prometheus_client

    _serve = prometheus_client.start_http_server
    prometheus_client.start_http_server = lambda port: _serve(0, addr="127.0.0.1")
