"""The output directory. A run is RUN.live/*.store while it lasts, and RUN.ftrace afterwards."""

import contextlib
import os
import re
import time

from ..runtime.settings import default_directory
from ..runtime.thresholds import KEPT_RUNS

SNAPSHOT_SUFFIX, LIVE_SUFFIX, STORE_SUFFIX = ".ftrace", ".live", ".store"
_RUN_NAME = re.compile(r"\d{8}-\d{6}-[0-9a-f]{8}")
_STORE_NAME = re.compile(r"(?P<host>.*)-(?P<pid>\d+)-[0-9a-f]{8}\.store")


def new_run_name() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(4).hex()}"


def is_named_by_us(run: str) -> bool:
    return bool(_RUN_NAME.fullmatch(os.path.basename(run)))


def _host() -> str:
    import platform

    return re.sub(r"[^\w.-]", "_", platform.node(), flags=re.ASCII)


def new_store_name() -> str:
    return f"{_host()}-{os.getpid()}-{os.urandom(4).hex()}{STORE_SUFFIX}"


def make(directory: str) -> None:
    os.makedirs(directory, exist_ok=True)
    if directory == default_directory():
        os.chmod(directory, 0o700)  # runs hold command lines and the names of the user's code


def stores_in(live_directory: str) -> list[str]:
    try:
        names = sorted(os.listdir(live_directory))
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [os.path.join(live_directory, name) for name in names if name.endswith(STORE_SUFFIX)]


def remove_stores(live_directory: str, stores: list[str]) -> None:
    """Remove `stores`, and the directory if that leaves it empty."""
    for store in stores:
        with contextlib.suppress(OSError):
            os.unlink(store)
    with contextlib.suppress(OSError):
        os.rmdir(live_directory)


def runs_in(directory: str) -> list[str]:
    """The runs in a directory, newest first, each as its path without a suffix."""
    changed: dict[str, int] = {}
    for name in os.listdir(directory):
        path = os.path.join(directory, name)
        run, suffix = os.path.splitext(path)
        with contextlib.suppress(OSError):  # another process may be pruning
            files = {SNAPSHOT_SUFFIX: [path], LIVE_SUFFIX: stores_in(path)}.get(suffix, [])
            for file in files:
                changed[run] = max(changed.get(run, 0), os.stat(file).st_mtime_ns)
    return sorted(changed, key=lambda run: (changed[run], run), reverse=True)


def _has_ended(store: str) -> bool:
    """Only known of this machine's processes: a home directory may be shared."""
    import psutil

    name = _STORE_NAME.fullmatch(os.path.basename(store))
    return name is not None and name["host"] == _host() and not psutil.pid_exists(int(name["pid"]))


def prune(directory: str) -> None:
    """Remove all but the newest runs that we named and that have ended."""
    ours = [run for run in runs_in(directory) if is_named_by_us(run)]
    for run in ours[KEPT_RUNS:]:
        stores = stores_in(run + LIVE_SUFFIX)
        if all(map(_has_ended, stores)):
            remove_stores(run + LIVE_SUFFIX, stores)
            with contextlib.suppress(OSError):
                os.unlink(run + SNAPSHOT_SUFFIX)
