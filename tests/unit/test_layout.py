"""The stored numbers have one definition, and the released ones never change."""

import json
import shutil
import subprocess
import sys

import generate_python
import pytest
from paths import DATA, NATIVE, PACKAGE, ROOT

from fhelium_trace.data import layout

ONE_MORE_OF_EACH = {
    "TABLE_COUNT = 16": "TABLE_COUNT = 18",
    "CLASS_COUNT = 6": "CLASS_NEW = 6, CLASS_COUNT = 7",
    "7, 8, 9};": "7, 8, 9, 16};",
    "13, 14, 15};": "13, 14, 15, 17};",
    "BOUND_COUNT = 7": "BOUND_NEW = 7, BOUND_COUNT = 8",
    "4, 5, 6};": "4, 5, 6, 14};",
    "11, 12, 13};": "11, 12, 13, 15};",
    "ACTIVITY_TABLES = 14": "ACTIVITY_TABLES = 16",
    "RANKED_COUNT = 2": "RANKED_NEW = 2, RANKED_COUNT = 3",
    "{0, 1};": "{0, 1, 4};",
    "{2, 3};": "{2, 3, 5};",
    "RANKINGS = 4": "RANKINGS = 6",
}


def numbers(namespace):
    return {name: value for name, value in vars(namespace).items() if name.isupper()}


@pytest.mark.parametrize(("header", "module"), generate_python.MODULES.items())
def test_python_has_the_headers_numbers(header, module):
    expected = generate_python.translate(header, (ROOT / header).read_text(encoding="utf-8"))
    assert (ROOT / module).read_text(encoding="utf-8") == expected, "run `make generate`"


def test_the_released_numbers_are_unchanged():
    released = json.loads((DATA / "format_1_numbers.json").read_text(encoding="utf-8"))
    for name, saved in released.items():
        found = getattr(layout, name)
        if isinstance(saved, dict):
            found = {member: getattr(found, member) for member in saved}
        elif name.endswith("_FIELDS"):
            found = [list(field) for field in found]
        elif isinstance(saved, list):
            found = found[: len(saved)]
        assert found == saved, name


def test_no_number_has_two_meanings():
    for kind in (each for each in vars(layout).values() if isinstance(each, type)):
        values = [value for name, value in numbers(kind).items() if name != "COUNT"]
        assert len(set(values)) == len(values), kind
    evidence = layout.LATER_EVIDENCE_TABLES + layout.FIRST_EVIDENCE_TABLES
    assert sorted([*numbers(layout.Table).values(), *evidence]) == [*range(layout.Table.COUNT + 1)]
    activity = layout.LATER_ACTIVITY_TABLES + layout.FIRST_ACTIVITY_TABLES
    assert sorted(activity) == [*range(layout.ACTIVITY_TABLES)]
    assert sorted(layout.LATER_RANKINGS + layout.FIRST_RANKINGS) == [*range(layout.RANKINGS)]
    routes = [first + offset for first in layout.ROUTE_COLUMNS for offset in range(3)]
    columns = [*numbers(layout.ActivityColumn).values(), *routes]
    assert len(set(columns)) == len(columns) and max(columns) < layout.ACTIVITY_COLUMNS


@pytest.mark.slow
def test_released_files_would_survive_one_more_class_and_ranking(tmp_path):
    header = (NATIVE / "store" / "layout.h").read_text(encoding="utf-8")
    for old, new in ONE_MORE_OF_EACH.items():
        assert header.count(old) == 1, old
        header = header.replace(old, new)
    package = shutil.copytree(PACKAGE, tmp_path / "fhelium_trace")
    (package / "data" / "layout.py").write_text(generate_python.translate("", header))
    source = """if True:
        import sys, pytest
        from fhelium_trace.data.layout import Table
        assert Table.COUNT == 18
        sys.exit(pytest.main(["-p", "no:cacheprovider", sys.argv[1]]))
    """
    tests = ROOT / "tests" / "unit" / "test_released_files.py"
    subprocess.run([sys.executable, "-c", source, tests], cwd=tmp_path, check=True)
