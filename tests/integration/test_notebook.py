"""Notebooks, as a real Jupyter kernel runs them, and IPython in a terminal."""

import ast
import html
import os
import re
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from typing import NamedTuple

import pytest
from jupyter_client.manager import KernelManager
from pages import Page
from paths import ROOT

import fhelium_trace as ft

IDLE_MS = 300
HELPERS = """
import asyncio, sys, threading, time
import fhelium_trace as ft

def calls(snapshot):
    return {"/".join(each.path): each.calls for each in snapshot.regions}

def wall_ms(snapshot):
    return snapshot.to_dict()["processes"][0]["wall_ms"]

def main_ms(snapshot):
    return sum(each.host_ms for each in snapshot.profile if each.thread == "main")
"""


def variables_for(home):
    own = {name: value for name, value in os.environ.items() if "FHELIUM_TRACE_" not in name}
    path = filter(None, [str(Path(ft.__file__).parents[1]), own.get("PYTHONPATH")])
    homes = dict.fromkeys(("IPYTHONDIR", "XDG_CACHE_HOME"), str(home))
    return {**own, **homes, "PYTHONPATH": os.pathsep.join(path)}


class Cell(NamedTuple):
    number: int
    outputs: list[tuple[str, dict]]

    @property
    def kinds(self):
        return [kind for kind, _ in self.outputs if kind != "stream"]

    def only(self, kind):
        (content,) = (content for own, content in self.outputs if own == kind)
        return content

    @property
    def printed(self):
        return "".join(content["text"] for kind, content in self.outputs if kind == "stream")

    @property
    def report(self):
        return self.only("display_data")["data"]["text/html"]

    @property
    def rows(self):
        rows = re.findall(r"<tr.*?</tr>", self.report)
        return [[words(x) for x in re.findall(r"<td.*?</td>", row)] for row in rows]


def words(markup):
    return html.unescape(re.sub(r"<.*?>", "", markup))


class Notebook:
    def __init__(self, manager, client):
        self._manager, self._client = manager, client

    def run(self, source, status="ok", interrupt_at=None):
        outputs = []

        def keep(message):
            if message["msg_type"] not in ("status", "execute_input"):
                outputs.append((message["msg_type"], message["content"]))
            if interrupt_at and message["content"].get("text", "").startswith(interrupt_at):
                self._manager.interrupt_kernel()

        code = textwrap.dedent(source).strip("\n")
        reply = self._client.execute_interactive(
            code, output_hook=keep, stop_on_error=False, timeout=120
        )["content"]
        assert reply["status"] == status, outputs
        assert "Error in callback" not in str(outputs)
        return Cell(reply["execution_count"], outputs)

    def value(self, expression):
        return ast.literal_eval(self.run(f"print(repr(({expression})))").printed)


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    home = tmp_path_factory.mktemp("nb")
    manager = KernelManager(transport="ipc", ip=str(home / "k"), connection_file=str(home / "c"))
    manager.kernel_spec.argv[0] = sys.executable
    manager.start_kernel(cwd=home, env=variables_for(home))
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(120)
        notebook = Notebook(manager, client)
        notebook.run(HELPERS)
        yield notebook
    finally:
        client.stop_channels()
        manager.shutdown_kernel()


@pytest.fixture
def plain(kernel):
    """Without the extension."""
    kernel.run("%unload_ext fhelium_trace\nft.configure(mode='auto'); ft.reset()")
    return kernel


@pytest.fixture
def notebook(plain):
    plain.run("%load_ext fhelium_trace")
    return plain


LOOP = """
    %%fhelium cell

    for step in range(10):
        time.sleep(0.03)  # <b>$x$</b>
    !echo from the shell
    %env FROM_MAGIC=1
    step + 1
"""


def test_a_flat_cell_runs_as_usual_and_shows_its_lines(notebook):
    cell = notebook.run(LOOP)
    assert cell.kinds == ["execute_result", "display_data"]
    assert cell.only("execute_result")["data"] == {"text/plain": "10"}
    assert "from the shell" in cell.printed and "FROM_MAGIC=1" in cell.printed
    place, text = f"In [{cell.number}]:4", "time.sleep(0.03)  # <b>$x$</b>"
    assert [place, "off-cpu", text] in ([*row[:1], *row[-2:]] for row in cell.rows)
    findings = map(words, re.findall("<li><b>.*?</li>", cell.report))
    finding = next(each for each in findings if each.startswith(f"{place}: off-cpu"))
    assert finding.endswith(f"{place}  {text}")
    assert "task" not in finding  # the kernel's event loop is not the user's
    assert place in cell.only("display_data")["data"]["text/plain"]
    assert notebook.value("step, main_ms(cell) <= wall_ms(cell) + 1") == (9, True)
    assert notebook.value(f"{place!r} in cell.export('report.html', force=True).read_text()")


def test_a_cell_shows_only_its_own_run_and_forgets_nothing(notebook):
    notebook.run("with ft.timed_region('earlier'): pass")
    source = """
        %%fhelium cell
        with ft.timed_region("mine"):
            file = sys._getframe().f_code.co_filename
    """
    notebook.run(source)
    first_file = notebook.value("file")
    assert [row[:2] for row in notebook.run(source).rows if row[:1] == ["mine"]] == [["mine", "1"]]
    assert notebook.value("calls(cell)") == {"mine": 1}
    assert notebook.value("calls(ft.snapshot())") == {"earlier": 1, "mine": 2}
    assert notebook.value("file") != first_file  # else its lines would seem to repeat


def test_a_cell_has_just_its_own_workers_also_once_they_are_folded(notebook):
    notebook.run("""
        import multiprocessing
        from fhelium_trace.runs import housekeeping
        usual, housekeeping.KEPT_WORKERS = housekeeping.KEPT_WORKERS, 2
        def work():
            ft.record("in worker", host_ms=1)
    """)
    for count, is_folded in ((1, False), (0, False), (2, True)):
        notebook.run(f"""
            %%fhelium cell
            for _ in range({count}):
                (worker := multiprocessing.get_context("fork").Process(target=work)).start()
                worker.join()
        """)
        assert notebook.value("calls(cell).get('in worker', 0)") == count
        counts = notebook.value("[each.get('count', 1) for each in cell.to_dict()['processes']]")
        assert sorted(counts) == ([1, count] if is_folded else [1] * (1 + count))
    notebook.run("housekeeping.KEPT_WORKERS = usual")


def test_an_error_is_shown_once_on_its_own_line_and_fails_the_cell(notebook):
    cell = notebook.run("%%fhelium\nft.record('done', host_ms=1)\n1 / 0\nprint('late')", "error")
    assert cell.kinds == ["error", "display_data"] and not cell.printed
    traceback = re.sub(r"\x1b\[[\d;]*m", "", "".join(cell.only("error")["traceback"]))
    assert "----> 3 1 / 0" in traceback and "fhelium_trace" not in traceback
    assert ["done", "1"] in (row[:2] for row in cell.rows)


def test_an_interrupt_fails_the_cell_and_the_report_is_shown(notebook):
    source = "%%fhelium\nprint('ready', flush=True); time.sleep(100)"
    cell = notebook.run(source, "error", interrupt_at="ready")
    assert cell.kinds == ["error", "display_data"]
    assert cell.only("error")["ename"] == "KeyboardInterrupt"


def test_a_cell_can_await(notebook):
    cell = notebook.run("%%fhelium\nawait asyncio.sleep(0.01, 'woken')")
    assert cell.only("execute_result")["data"]["text/plain"] == "'woken'" and cell.report


@pytest.mark.parametrize(
    "source",
    [
        "%%fhelium cell\n%%capture\nft.record('a', host_ms=1)",
        "%%fhelium cell\nget_ipython().run_cell(''); get_ipython().run_cell('x = 1')\n"
        "ft.record('a', host_ms=1)",
        "%%fhelium cell\nft.record('b', host_ms=1); ft.reset(); ft.record('a', host_ms=1)",
        "%%time\n%%fhelium cell\nft.record('a', host_ms=1)",
        "get_ipython().run_cell_magic('fhelium', 'cell', 'ft.record(\"a\", host_ms=1)'); pass",
    ],
)
def test_other_ways_into_and_through_a_cell_give_one_report(notebook, source):
    notebook.run("%reload_ext fhelium_trace\ncell = None")
    assert notebook.run(source).kinds == ["display_data"]
    assert notebook.value("calls(cell)") == {"a": 1}


def test_a_cell_that_cannot_start_has_no_report(notebook):
    cell = notebook.run("%%fhelium work()\nprint('ran')", "error")
    assert "takes only the name of a variable" in cell.printed and "ran" not in cell.printed
    assert cell.kinds == [] and notebook.run("%%fhelium\n1 +", "error").kinds == ["error"]


def test_a_mode_without_samples_says_why_there_are_no_lines(notebook):
    notebook.run("ft.configure(mode='events')")
    assert "lines were not sampled" in notebook.run("%%fhelium\npass").report


def test_the_time_between_cells_and_the_kernels_threads_are_left_out(plain):
    plain.run("""
        began = time.perf_counter()
        ft.reset()
        with ft.timed_region("step"):
            time.sleep(0.1)
    """)
    plain.run(" ")
    time.sleep(IDLE_MS / 1000)
    plain.run("snapshot = ft.snapshot(); all_ms = 1000 * (time.perf_counter() - began)")
    wall_ms, main_ms, all_ms = plain.value("wall_ms(snapshot), main_ms(snapshot), all_ms")
    assert 100 <= wall_ms <= all_ms - IDLE_MS and main_ms == pytest.approx(wall_ms, abs=1)
    share, step_ms = plain.value("(step := snapshot.region('step')).run_share, step.host.total_ms")
    assert share == pytest.approx(step_ms / wall_ms, rel=0.01)
    rows = plain.value("[(each.thread, each.file) for each in snapshot.profile]")
    assert ("other", "(IPython)") not in rows and not any("-packages" in file for _, file in rows)
    assert "<table>" in plain.run("snapshot").only("execute_result")["data"]["text/html"]


def test_a_thread_of_the_users_is_in_the_profile(notebook):
    notebook.run("""
        %%fhelium cell
        def work():
            while not any(each.function == "work" for each in ft.snapshot().profile):
                time.sleep(0.02)
        (thread := threading.Thread(target=work)).start()
        thread.join()
    """)
    assert notebook.value("any(x.thread == 'other' and x.function == 'work' for x in cell.profile)")


@pytest.mark.parametrize(("decorator", "name"), [("ft.timed", "f"), ("ft.timed('own')", "own")])
def test_an_edited_function_has_a_region_of_its_own(plain, decorator, name):
    def define(count, default=1, body="x", above=""):
        source = f"@{decorator}\ndef f(x={default}):\n    return [{body} for _ in 'a']\n"
        plain.run(f"{above}{source}for _ in range({count}): f()")

    define(1)
    define(2, above="# the same, further down\n")
    assert plain.value("calls(ft.snapshot())") == {name: 3}
    plain.run("old = f")
    define(4, body="x + 1")
    define(5, body="x + 1", default=2)
    define(6)
    plain.run("old(); ft.snapshot().save('edited.ftrace')")
    older = {f"{name} (version {version})": count for version, count in ((1, 4), (2, 4), (3, 5))}
    assert plain.value("calls(ft.load('edited.ftrace'))") == {name: 6, **older}


def test_decorating_the_same_definitions_again_is_no_edit(plain):
    source = """
        def make(n):
            @ft.timed
            def closure(default=n):
                return n
            return closure
        for n in range(2):
            make(n)()
            ft.timed(lambda: 1)(), ft.timed(lambda: 2)()
    """
    plain.run(source)
    plain.run(source)
    plain.run("make(5)()")
    assert plain.value("calls(ft.snapshot())") == {"make.<locals>.closure": 5, "<lambda>": 8}


def test_a_function_that_autoreload_has_replaced_is_an_edit(plain):
    plain.run("""
        import os, pathlib
        def edit(body, age):
            text = f"import fhelium_trace as ft\\n@ft.timed\\ndef solve():\\n    return {body}\\n"
            pathlib.Path("solver.py").write_text(text)
            os.utime("solver.py", (time.time() + age,) * 2)
        edit(1, 0)
        %load_ext autoreload
        %autoreload 2
        import solver
    """)
    plain.run("solver.solve(); edit(2, 100)")
    plain.run("assert solver.solve() == solver.solve() == 2\n%autoreload 0")
    assert plain.value("calls(ft.snapshot())") == {"solve": 2, "solve (version 1)": 1}


def test_the_manuals_cells_run(plain):
    cells = [plain.run(each.code) for each in Page(ROOT / "docs" / "notebooks.md").examples()]
    assert f"In [{cells[1].number}]:" in cells[1].report


def test_in_a_terminal_from_its_first_prompt(tmp_path):
    """Under `run`, the package is there before IPython is."""
    ipython = [
        sys.executable,
        "-m",
        "IPython",
        "--simple-prompt",
        "--no-banner",
        "--colors=nocolor",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "fhelium_trace", "run", "-o", "runs", "--", *ipython],
        cwd=tmp_path,
        env=variables_for(tmp_path),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as shell:

        def until_prompt():
            text = ""
            while not re.search(r"In \[\d+\]: $", text):
                text += (character := shell.stdout.read(1))
                assert character, text
            return text

        def enter(source):
            print(source, file=shell.stdin, flush=True)
            return until_prompt()

        until_prompt()
        time.sleep(IDLE_MS / 1000)
        enter("%load_ext fhelium_trace")
        time.sleep(IDLE_MS / 1000)
        enter("import time")
        report = enter("%%fhelium\nfor _ in range(10): time.sleep(0.03)\n\n")
        shell.communicate("exit\n")
    assert "In [3]:2  for _ in range(10): time.sleep(0.03)" in report
    processes = ft.load(tmp_path / "runs").to_dict()["processes"]
    assert max(each.get("between_cells_ms", 0) for each in processes) >= 2 * IDLE_MS


@pytest.mark.parametrize("recorder", ["native"])
def test_a_script_imports_no_ipython_and_merges_a_names_definitions(python):
    python(
        """
        import sys
        assert "IPython" not in sys.modules
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()  # as a debugger or embed() makes one
        for body in "12":
            shell.run_cell(f"import fhelium_trace as ft\\nft.timed(lambda: {body})();", True)
        assert [each.calls for each in ft.snapshot().regions] == [2]
    """,
        IPYTHONDIR="ipython",
    )
