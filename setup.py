"""The native recorder. It is optional: without it the package runs on its Python twin."""

import copy
import sys
from glob import glob

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError

NATIVE = "native"
FLAGS = ["-std=gnu11", "-O2", "-Wall", "-fvisibility=hidden", "-fno-plt", "-fno-math-errno"]
# With machine code as well, or a linker that cannot read the rest makes an empty library.
LTO = ["-flto=auto", "-ffat-lto-objects"]


class Build(build_ext):
    """Link-time optimisation saves 8% of the recorder's own time, but not every linker has it."""

    def build_extension(self, extension):
        optimised = copy.copy(extension)
        optimised.extra_compile_args = optimised.extra_link_args = FLAGS + LTO
        try:
            super().build_extension(optimised)
        except CCompilerError:
            super().build_extension(extension)


recorder = Extension(
    "fhelium_trace.recording._native",
    sources=sorted(glob(f"{NATIVE}/**/*.c", recursive=True)),
    depends=sorted(glob(f"{NATIVE}/**/*.h", recursive=True)),
    include_dirs=[NATIVE],
    libraries=["dl", "m", "pthread"],
    extra_compile_args=FLAGS,
    optional=True,
)

setup(ext_modules=[recorder] if sys.platform == "linux" else [], cmdclass={"build_ext": Build})
