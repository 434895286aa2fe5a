"""Where the package keeps what C, C++ and Fortran programs are built with."""

import os

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
INCLUDE_FOLDER, LIBRARY_FOLDER = os.path.join(_PACKAGE, "include"), os.path.join(_PACKAGE, "lib")
LIBRARY = os.path.join(LIBRARY_FOLDER, "libfhelium_trace.so")
FORTRAN_MODULE = os.path.join(INCLUDE_FOLDER, "fhelium_trace.f90")
CMAKE_FOLDER = os.path.join(LIBRARY_FOLDER, "cmake", "fhelium_trace")
PKG_CONFIG_FOLDER = os.path.join(LIBRARY_FOLDER, "pkgconfig")


def require_library(purpose: str) -> None:
    if not os.path.exists(LIBRARY):
        raise ValueError(
            f"{purpose} needs libfhelium_trace.so, which was not built. Install fhelium-trace again"
            " on Linux, with a C compiler."
        )
