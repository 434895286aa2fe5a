"""Builds the native recorder. It is optional: without it, the package uses its fallback."""

import copy
import os
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from glob import glob

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError

CORE_NAME = "libfhelium_trace"
INTERFACES = ["native/include/fhelium_trace.h", "native/bindings/fortran/fhelium_trace.f90"]
FLAGS = ["-std=gnu11", "-O3", "-Wall", "-fvisibility=hidden", "-fno-plt", "-fno-math-errno"]
FLAGS += ["-fno-builtin-memset"]  # the library's clears a call several times as fast as GCC's own
# A call passes through many small functions, so they are inlined across files. The objects keep
# their machine code as well, or a linker that cannot read the rest would make an empty library.
LTO = ["-flto=auto", "-ffat-lto-objects", "-finline-limit=1000", "--param=inline-unit-growth=200"]
# A launch reads a dozen small variables. Between the large arrays, each would be on its own page.
LTO += ["-fdata-sections"]
LTO_LINKING = [*LTO, "-Wl,--sort-section=alignment"]

runpy.run_path("native/write_headers.py", run_name="__main__")


def extension(name, sources, link_flags, libraries):
    return Extension(
        name,
        sources=sorted(file for pattern in sources for file in glob(pattern)),
        depends=sorted([*glob("native/**/*.h", recursive=True), *glob("build/generated/*.h")]),
        include_dirs=["native", "build"],
        libraries=libraries,
        extra_compile_args=FLAGS,
        extra_link_args=link_flags,
        optional=True,
    )


# A plain shared library, though setuptools builds it as it would an extension. It has threads and
# exit handlers, so it must never be unloaded.
core = extension(
    f"fhelium_trace.lib.{CORE_NAME}",
    ["native/*/*.c", *(f"native/bindings/{name}/*.c" for name in ("c", "fortran", "blas", "nvtx"))],
    [f"-Wl,-soname,{CORE_NAME}.so", "-Wl,-z,nodelete", "-Wl,-Bsymbolic-functions"],
    ["dl", "m", "pthread"],
)
binding = extension(
    "fhelium_trace.recording._native",
    ["native/bindings/python/*.c"],
    ["-Wl,-rpath,$ORIGIN/../lib"],
    ["fhelium_trace", "pthread"],
)


def on_all_cores(compile_files):
    def compile_each(sources, **options):
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            built = pool.map(lambda source: compile_files([source], **options), sources)
            return [file for files in built for file in files]

    return compile_each


class Build(build_ext):
    def get_ext_filename(self, fullname):
        """The core's name has no Python version in it."""
        if fullname.endswith(CORE_NAME):
            return os.path.join(*fullname.split(".")) + ".so"
        return super().get_ext_filename(fullname)

    def build_extensions(self):
        self.parallel = None  # the binding links to the core
        self.compiler.compile = on_all_cores(self.compiler.compile)
        binding.library_dirs = [os.path.dirname(self.get_ext_fullpath(core.name))]
        super().build_extensions()
        self.copy_interfaces(os.path.dirname(binding.library_dirs[0]))

    def copy_interfaces(self, package):
        self.mkpath(os.path.join(package, "include"))
        for file in INTERFACES:
            self.copy_file(file, os.path.join(package, "include"))

    def build_extension(self, extension):
        """With link-time optimisation, if the linker has it."""
        optimised = copy.copy(extension)
        optimised.extra_compile_args = FLAGS + LTO
        optimised.extra_link_args = FLAGS + LTO_LINKING + extension.extra_link_args
        try:
            super().build_extension(optimised)
        except CCompilerError:
            super().build_extension(extension)

    def copy_extensions_to_source(self):
        """For an editable install."""
        self.mkpath(os.path.join("fhelium_trace", "lib"))
        super().copy_extensions_to_source()
        self.copy_interfaces("fhelium_trace")


setup(ext_modules=[core, binding] if sys.platform == "linux" else [], cmdclass={"build_ext": Build})
