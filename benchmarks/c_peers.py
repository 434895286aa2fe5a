"""Builds peers.c. A CUDA context must be current."""

import importlib
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path


def build():
    with tempfile.TemporaryDirectory() as folder:
        source, include = Path(__file__).with_name("peers.c"), sysconfig.get_path("include")
        command = ["cc", "-O2", "-shared", "-fPIC", f"-I{include}", source, "-ldl"]
        subprocess.run([*command, "-o", f"{folder}/peers.so"], check=True)
        sys.path.insert(0, folder)
        return importlib.import_module("peers")
