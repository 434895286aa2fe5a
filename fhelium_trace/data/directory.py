"""The output directory. A run is RUN.live/*.store while it lasts, and RUN.ftrace afterwards."""

import contextlib
import os
import re
import time

from ..runtime import launchers
from ..runtime.settings import default_directory
from ..runtime.thresholds import KEPT_RUNS
from .files import replacing
from .layout import CELL_BYTES, CHUNK_CELLS

SNAPSHOT_SUFFIX, LIVE_SUFFIX, STORE_SUFFIX = ".ftrace", ".live", ".store"
MEMBER_SUFFIX = ".member"  # a note by which a rank tells `run` its name
BASELINE_SUFFIX = ".before"  # after a store's name: a copy of it, whose calls do not count
_TIME = "%Y%m%d-%H%M%S"
_RUN_NAME = re.compile(
    r"(?P<time>\d{8}-\d{6})-[0-9a-f]{8}(-(?P<mark>[0-9a-f]{8})-rank(?P<rank>\d+))?"
)
_TEMPORARY = re.compile(r"fhelium_trace-[0-9a-f]{16}$")
_CLOCK_SKEW_S = 60
_STORE_NAME = re.compile(r"(?P<host>.*)-(?P<pid>\d+)-[0-9a-f]{8}-[0-9a-f]{8}\.store")


def new_run_name() -> str:
    launch = launchers.launch()
    rank = "" if launch is None else f"-{launch.mark}-rank{launch.rank}"
    return f"{time.strftime(_TIME, time.gmtime())}-{os.urandom(4).hex()}{rank}"


def is_named_by_us(run: str) -> bool:
    return bool(_RUN_NAME.fullmatch(os.path.basename(run)))


def _host() -> str:
    name = os.uname().nodename if hasattr(os, "uname") else os.environ.get("COMPUTERNAME", "")
    return re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)


def new_store_name(tree_id: str) -> str:
    return f"{_host()}-{os.getpid()}-{os.urandom(4).hex()}-{tree_id}{STORE_SUFFIX}"


def is_temporary(live_directory: str) -> bool:
    return bool(_TEMPORARY.search(os.path.dirname(live_directory)))


def make(directory: str) -> None:
    os.makedirs(directory, exist_ok=True)
    if directory == default_directory() or _TEMPORARY.search(directory):
        os.chmod(directory, 0o700)  # runs hold command lines and the names of the user's code


def stores_in(live_directory: str, suffix: str = STORE_SUFFIX) -> list[str]:
    try:
        names = sorted(os.listdir(live_directory))
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [os.path.join(live_directory, name) for name in names if name.endswith(suffix)]


def add_member(supervisor_folder: str, own_folder: str) -> None:
    """Leave `run` a note of where this rank's files are."""
    with contextlib.suppress(OSError):
        make(os.path.dirname(supervisor_folder))
        os.makedirs(supervisor_folder, exist_ok=True)
        note = os.path.join(supervisor_folder, f"{_host()}-{os.getpid()}{MEMBER_SUFFIX}")
        with open(note, "wb") as file:
            file.write(os.fsencode(own_folder.removesuffix(LIVE_SUFFIX)))


def members_of(supervisor_folder: str) -> list[str]:
    runs = []
    for note in stores_in(supervisor_folder, MEMBER_SUFFIX):
        with contextlib.suppress(OSError), open(note, "rb") as file:
            runs.append(os.fsdecode(file.read()))
    return runs


def mark_baseline(store: str) -> None:
    """A living process goes on writing to its store, so readers subtract what it holds now."""
    with open(store, "rb") as source:
        content = source.read()
    if len(content) >= CHUNK_CELLS * CELL_BYTES:  # else it is still being made, and has no call
        with replacing(store + BASELINE_SUFFIX) as copy:
            copy.write(content)


def remove_stores(live_directory: str, stores: list[str]) -> None:
    """Remove `stores`, and the directory if that leaves it empty."""
    for file in (store + suffix for store in stores for suffix in ("", BASELINE_SUFFIX)):
        with contextlib.suppress(OSError):
            os.unlink(file)
    with contextlib.suppress(OSError):
        os.rmdir(live_directory)


def _launches(changed: dict[str, int]) -> list[list[str]]:
    """Successive launches can share a mark. A new one shows in a rank that comes again, or in a
    file that was last written before the others began."""
    import calendar

    runs: list[list[str]] = []
    latest: dict[str, tuple[list[str], dict[str, int]]] = {}  # by mark: its files, and their starts
    for path in sorted(changed, key=lambda path: (changed[path], path), reverse=True):
        name = _RUN_NAME.fullmatch(os.path.basename(path))
        if name is None or name["mark"] is None:
            runs.append([path])
            continue
        files, starts = latest.get(name["mark"], ([], {}))
        if (
            not files
            or name["rank"] in starts
            or changed[path] / 1e9 < min(starts.values()) - _CLOCK_SKEW_S
        ):
            files, starts = latest[name["mark"]] = [], {}
            runs.append(files)
        files.append(path)
        starts[name["rank"]] = 0
        with contextlib.suppress(ValueError):
            starts[name["rank"]] = calendar.timegm(time.strptime(name["time"], _TIME))
    return runs


def runs_in(directory: str) -> list[list[str]]:
    """The runs in a directory, newest first. Each is its ranks' paths, without a suffix."""
    changed: dict[str, int] = {}
    for name in os.listdir(directory):
        path = os.path.join(directory, name)
        run, suffix = os.path.splitext(path)
        with contextlib.suppress(OSError):  # another process may be pruning
            files = {SNAPSHOT_SUFFIX: [path], LIVE_SUFFIX: stores_in(path)}.get(suffix, [])
            for file in files:
                changed[run] = max(changed.get(run, 0), os.stat(file).st_mtime_ns)
    return _launches(changed)


def live_run_at(folder: str) -> list[str] | None:
    """The run, as `runs_in` gives one, if `folder` is its own live directory."""
    folder = os.path.normpath(folder)
    is_live = folder.endswith(LIVE_SUFFIX) and stores_in(folder)
    return [folder.removesuffix(LIVE_SUFFIX)] if is_live else None


def is_alive(pid: int) -> bool:
    import psutil

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)


def has_ended(store: str) -> bool:
    """Only known of this machine's processes: a home directory may be shared."""
    name = _STORE_NAME.fullmatch(os.path.basename(store))
    return name is not None and name["host"] == _host() and not is_alive(int(name["pid"]))


def prune(directory: str) -> None:
    """Remove all but the newest runs that we named and that have ended."""
    ours = [run for run in runs_in(directory) if is_named_by_us(run[0])]
    for run in (rank for ranks in ours[KEPT_RUNS:] for rank in ranks):
        stores = stores_in(run + LIVE_SUFFIX)
        if all(map(has_ended, stores)):
            remove_stores(run + LIVE_SUFFIX, stores)
            with contextlib.suppress(OSError):
                os.unlink(run + SNAPSHOT_SUFFIX)
