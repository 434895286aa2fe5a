"""Tells whether torch.compile is tracing the caller, without importing torch."""

from sys import modules


def is_tracing() -> bool:
    """Dynamo reads `is_dynamo_compiling()` as True; code that really runs never does.

    `is_compiling()` would not do: it is true on every thread while one of them compiles.
    """
    return "torch._dynamo" in modules and modules["torch"].compiler.is_dynamo_compiling()
