"""Building C, C++ and Fortran programs in a test's working directory."""

import importlib.metadata
import os
import subprocess
import sysconfig
from pathlib import Path

from commands import write
from paths import NATIVE

from fhelium_trace.runtime.native_files import LIBRARY_FOLDER

SYSTEM = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH") or "")
MODULE = NATIVE / "bindings" / "fortran" / "fhelium_trace.f90"
REGIONS = [f"-I{NATIVE / 'include'}", f"-L{LIBRARY_FOLDER}", f"-Wl,-rpath,{LIBRARY_FOLDER}"]
REGIONS += ["-lfhelium_trace"]
SHARED = ["-shared", "-fPIC"]
_COMPILERS = {".c": os.environ.get("CC", "cc"), ".cpp": "g++", ".f90": "gfortran", ".f": "gfortran"}


def build(source, *flags, file="program.c", output="program", before=()):
    write(source, file)
    compiler = _COMPILERS[Path(file).suffix].split()
    subprocess.run([*compiler, "-g", *before, file, *flags, "-o", output], check=True)
    return os.path.abspath(output)


def execute(*command, status=0, **variables):
    environment = {**os.environ, **variables}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200)
    assert result.returncode == status, result.stderr
    return result


def keyed_calls(snapshot):
    return {("/".join(each.path), each.key): each.calls for each in snapshot.regions}


def nvtx_file(name):
    """One of NVIDIA's NVTX headers, or its library."""
    return next(x.locate() for x in importlib.metadata.files("nvidia-nvtx") if x.name == name)


def nvtx_flags():
    return [f"-I{nvtx_file('nvToolsExt.h').parents[1]}", "-ldl", "-pthread"]
