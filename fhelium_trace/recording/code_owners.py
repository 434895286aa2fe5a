"""Whose code a file is, from its name. The recorder blames a line of the user's own if it can."""

import os
import sys

from ..data.layout import Code

_ARRAY_LIBRARIES = [
    "torch",
    "cupy",
    "cupyx",
    "cupy_backends",
    "jax",
    "jaxlib",
    "numba",
    "triton",
    "numpy",
    "cuda",
    "pycuda",
]
# What starts an installed program: its script, or the `python -c` of a spawned worker.
_STARTERS = ("/.local/bin/", "/usr/local/bin/", "/usr/bin/", "<string>")
_GENERATED = ("/torchinductor_", "<eval_with_key>")


def rules() -> list[tuple[bytes, int]]:
    """Parts of file names. The first in a name decides. With none, the file is the user's."""
    parts = [
        (os.path.dirname(os.path.dirname(__file__)) + os.sep, Code.PLUMBING),
        *((f"-packages/{name}/", Code.ARRAY_LIBRARY) for name in _ARRAY_LIBRARIES),
        *((part, Code.ARRAY_LIBRARY) for part in _GENERATED),
        ("/site-packages/", Code.INSTALLED),
        ("/dist-packages/", Code.INSTALLED),
        *((part, Code.INSTALLED) for part in (os.path.join(sys.prefix, "bin", ""), *_STARTERS)),
        (os.path.dirname(os.__file__) + os.sep, Code.PLUMBING),
        ("<frozen ", Code.PLUMBING),
    ]
    return [(part.encode(errors="surrogatepass"), code) for part, code in parts]


def is_installed(file: str) -> bool:
    name = file.encode(errors="surrogatepass")
    return any(part in name for part, _ in rules())
