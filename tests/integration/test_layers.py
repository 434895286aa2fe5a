"""Dependencies run one way, in Python and in C. docs/architecture.md has the order."""

import ast
import graphlib
import re
import subprocess
import sysconfig
from collections import defaultdict

import pytest
from paths import BUILD, NATIVE, PACKAGE

PYTHON_LAYERS = "cli top compare offload reports benchmarks analysis recording runs data runtime"
PYTHON_LAYERS = PYTHON_LAYERS.split()
C_LAYERS = "bindings core cupti listener attribution stacks hooks cuda store base include generated"
C_LAYERS = C_LAYERS.split()
C_FILES = {file.relative_to(NATIVE): file.read_text("utf-8") for file in NATIVE.rglob("*.[ch]")}
INTERNALS = re.compile(r"\b_Py\w+|PY_VERSION_HEX|Py_GIL_DISABLED|PyUnstable|->tp_|thread->context")


def assert_has_no_cycle(graph):
    others = {name: set(uses) - {name} for name, uses in graph.items()}
    assert sum(map(len, others.values())) > len(graph)
    graphlib.TopologicalSorter(others).prepare()


@pytest.fixture(scope="module")
def imports():
    """Each module's, as tuples. Those inside functions and for type checking count too."""
    files = {
        file.relative_to(PACKAGE).with_suffix("").parts: file
        for file in [*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.pyi")]
    }
    graph = defaultdict(set)
    for module, file in files.items():
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert "fhelium_trace" not in ast.unparse(node), "use relative imports"
            for alias in node.names if isinstance(node, ast.ImportFrom) and node.level else ():
                source = (*module[: -node.level], *filter(None, (node.module or "").split(".")))
                named = (*source, alias.name)
                choices = (named, (*named, "__init__"), source, (*source, "__init__"))
                graph[module].add(next(each for each in choices if each in files))
    return graph


def test_no_python_module_imports_a_higher_layer(imports):
    def rank(module):
        return PYTHON_LAYERS.index(module[0] if module[0] in PYTHON_LAYERS else "top")

    upward = [(a, b) for a in imports for b in imports[a] if rank(b) < rank(a)]
    assert upward == [(("__main__",), ("cli", "__init__"))]


def test_python_imports_have_no_cycle(imports):
    assert_has_no_cycle(imports)


def includes():
    """A header and its source file are one module."""
    graph = defaultdict(set)
    for file, text in C_FILES.items():
        graph[file.with_suffix("").as_posix()] |= set(re.findall(r'#include "(.*)\.h"', text))
    return graph


def test_no_c_file_includes_a_higher_layer():
    def rank(module):
        return C_LAYERS.index(module.partition("/")[0])

    assert [(a, b) for a, uses in includes().items() for b in uses if rank(b) < rank(a)] == []


def test_c_includes_have_no_cycle():
    assert_has_no_cycle(includes())


def test_c_symbols_have_no_cycle(needs_programs, tmp_path):
    """A header can declare what another module defines, which its includes would not show."""
    needs_programs("nm")
    command = ["cc", "-c", f"-I{NATIVE}", f"-I{BUILD}", f"-I{sysconfig.get_path('include')}"]
    for folder in {file.parent for file in C_FILES if file.suffix == ".c"}:
        (built := tmp_path / folder).mkdir(parents=True, exist_ok=True)
        subprocess.run([*command, *(NATIVE / folder).glob("*.c")], cwd=built, check=True)
    objects = [file.relative_to(tmp_path) for file in tmp_path.rglob("*.o")]
    symbols = subprocess.check_output(["nm", "-AgP", *objects], cwd=tmp_path, text=True)
    homes, uses = {}, defaultdict(list)
    for file, name, kind, *_ in map(str.split, symbols.splitlines()):
        if kind == "U":
            uses[file].append(name)
        else:
            homes[name] = file
    assert_has_no_cycle({file: [homes[n] for n in uses[file] if n in homes] for file in uses})


def test_only_the_compat_files_know_cpythons_internals():
    knowing = [x for x, text in C_FILES.items() if "<Python.h>" in text or INTERNALS.search(text)]
    assert knowing and all(str(file).startswith("bindings/python/compat") for file in knowing)
