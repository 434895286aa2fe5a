"""The output directory. A run is RUN.live/*.store while it lasts, and RUN.ftrace afterwards."""

import contextlib
import os
import re
import time
import zlib
from typing import BinaryIO

from ..runtime import launchers
from ..runtime.settings import default_directory
from ..runtime.thresholds import KEPT_RUNS, SILENT_STORE_S
from . import local_stores
from .files import replacing
from .layout import CELL_BYTES

SNAPSHOT_SUFFIX, LIVE_SUFFIX, STORE_SUFFIX = ".ftrace", ".live", ".store"
MEMBER_SUFFIX = ".member"  # a note by which a rank tells `run` its name
BASELINE_SUFFIX = ".before"  # after a store's name: a copy of it, whose calls do not count
DUMPED = "dumped"  # in a store's record: its process has also saved its calls in a file of its own
_TIME = "%Y%m%d-%H%M%S"
_RUN_NAME = re.compile(
    r"(?P<time>\d{8}-\d{6})-[0-9a-f]{8}(-(?P<mark>[0-9a-f]{8})-rank(?P<rank>\d+))?"
)
_TEMPORARY = re.compile(r"fhelium_trace-[0-9a-f]{16}$")
_CLOCK_SKEW_S = 60
_STORE_NAME = re.compile(r"(?P<host>.*)-(?P<pid>\d+)-[0-9a-f]{8}-[0-9a-f]{8}\.store")


def shared_run_name(pid: int, started_s: int) -> str:
    """For the workers of a process that does not record. Each of them works it out alone."""
    mark = zlib.crc32(f"{_host()} {pid}".encode())
    return f"{time.strftime(_TIME, time.gmtime(started_s))}-{mark:08x}"


def new_run_name() -> str:
    launch = launchers.launch()
    rank = "" if launch is None else f"-{launch.mark}-rank{launch.rank}"
    return f"{time.strftime(_TIME, time.gmtime())}-{os.urandom(4).hex()}{rank}"


def is_named_by_us(run: str) -> bool:
    return bool(_RUN_NAME.fullmatch(os.path.basename(run)))


def is_of_a_rank(live_directory: str) -> bool:
    name = _RUN_NAME.fullmatch(os.path.basename(live_directory).removesuffix(LIVE_SUFFIX))
    return bool(name and name["rank"])


def _host() -> str:
    name = os.uname().nodename if hasattr(os, "uname") else os.environ.get("COMPUTERNAME", "")
    return re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)


def new_store_name(tree_id: str) -> str:
    return f"{_host()}-{os.getpid()}-{os.urandom(4).hex()}-{tree_id}{STORE_SUFFIX}"


def folded_store_name(tree_id: str) -> str:
    return f"{_host()}-0-00000000-{tree_id}{STORE_SUFFIX}"


def tree_of(store: str) -> str:
    return store.removesuffix(STORE_SUFFIX).rpartition("-")[2]


def is_private(directory: str) -> bool:
    """Runs hold command lines and the names of the user's code."""
    return directory == default_directory() or bool(_TEMPORARY.search(directory))


def is_temporary(live_directory: str) -> bool:
    return bool(_TEMPORARY.search(os.path.dirname(live_directory)))


def make(directory: str) -> None:
    os.makedirs(directory, exist_ok=True)
    if is_private(directory):
        os.chmod(directory, 0o700)


def stores_in(live_directory: str, suffix: str = STORE_SUFFIX) -> list[str]:
    """With those of this machine that have no copy there."""
    names = set()
    for folder in (*local_stores.folders_of(live_directory), live_directory):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            names.update(os.listdir(folder))
    return [os.path.join(live_directory, name) for name in sorted(names) if name.endswith(suffix)]


def open_newest(path: str) -> BinaryIO:
    """A store's copy in the output directory may be seconds behind the file that is mapped."""
    if path.endswith(STORE_SUFFIX) and (mapped := local_stores.mapped_file(path)):
        with contextlib.suppress(FileNotFoundError):  # it has just been copied for good
            return open(mapped, "rb")
    return open(path, "rb")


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
    with open_newest(store) as source:
        content = source.read()
    if content[CELL_BYTES : 2 * CELL_BYTES].strip(
        b"\0"
    ):  # else it is still being made, and has no call
        with replacing(store + BASELINE_SUFFIX) as copy:
            copy.write(content)


def remove_stores(live_directory: str, stores: list[str]) -> None:
    """Remove `stores`, and the directory if that leaves it empty."""
    mapped = filter(None, map(local_stores.mapped_file, stores))
    for file in (*mapped, *stores, *(store + BASELINE_SUFFIX for store in stores)):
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
    local = local_stores.runs_for(directory)
    for name in {*local, *(os.listdir(directory) if os.path.isdir(directory) or not local else ())}:
        path = os.path.join(directory, name)
        run, suffix = os.path.splitext(path)
        files = stores_in(path) if suffix == LIVE_SUFFIX else [path] * (suffix == SNAPSHOT_SUFFIX)
        for file in files:
            with contextlib.suppress(OSError):  # another process may be pruning
                mapped = None if os.path.exists(file) else local_stores.mapped_file(file)
                changed[run] = max(changed.get(run, 0), os.stat(mapped or file).st_mtime_ns)
    return _launches(changed)


def exists(directory: str) -> bool:
    """Also if it could not be made, while this machine has runs for it."""
    return os.path.isdir(directory) or bool(
        local_stores.runs_for(directory) or local_stores.folders_of(directory)
    )


def live_run_at(folder: str) -> list[str] | None:
    """The run, as `runs_in` gives one, if `folder` is its own live directory."""
    folder = os.path.normpath(folder)
    is_live = folder.endswith(LIVE_SUFFIX) and stores_in(folder)
    return [folder.removesuffix(LIVE_SUFFIX)] if is_live else None


def is_alive(pid: int) -> bool:
    import psutil

    try:
        return pid > 0 and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)


def has_ended(store: str) -> bool:
    """Only known of this machine's processes: a home directory may be shared."""
    name = _STORE_NAME.fullmatch(os.path.basename(store))
    return name is not None and name["host"] == _host() and not is_alive(int(name["pid"]))


def is_going(run: str) -> bool:
    """Whether any of its processes may yet record. A server's workers come and go."""
    owners = filter(None, map(local_stores.owner_of, local_stores.folders_of(run + LIVE_SUFFIX)))
    return any(is_alive(pid) for pid, _ in owners) or not all(
        has_ended(store) or _is_silent_elsewhere(store) for store in stores_in(run + LIVE_SUFFIX)
    )


def _is_silent_elsewhere(store: str) -> bool:
    with contextlib.suppress(OSError):
        is_ours = os.path.basename(store).startswith(f"{_host()}-")
        return not is_ours and time.time() - os.stat(store).st_mtime > SILENT_STORE_S
    return False


def prune(directory: str) -> None:
    """Remove all but the newest runs that we named and that have ended, with their exports."""
    ours = [ranks for ranks in runs_in(directory) if is_named_by_us(ranks[0])]
    old = {run for ranks in ours[KEPT_RUNS:] if not any(map(is_going, ranks)) for run in ranks}
    for run in old:
        remove_stores(run + LIVE_SUFFIX, stores_in(run + LIVE_SUFFIX))
    for name in os.listdir(directory) if old else ():
        if os.path.join(directory, name.partition(".")[0]) in old:
            with contextlib.suppress(OSError):
                os.unlink(os.path.join(directory, name))
