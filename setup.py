"""The native recorder. It is optional: without it the package runs on its Python twin."""

import sys
from glob import glob

from setuptools import Extension, setup

NATIVE = "src/fhelium_trace/recording/native"

recorder = Extension(
    "fhelium_trace.recording._native",
    sources=sorted(glob(f"{NATIVE}/**/*.c", recursive=True)),
    depends=sorted(glob(f"{NATIVE}/**/*.h", recursive=True)),
    libraries=["dl", "m", "pthread"],
    extra_compile_args=["-std=gnu11", "-O2", "-Wall", "-fvisibility=hidden", "-fno-plt"],
    optional=True,
)

setup(ext_modules=[recorder] if sys.platform == "linux" else [])
