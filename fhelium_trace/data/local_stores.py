"""The private folders from which stores are mapped. native/core/local_stores.h describes them."""

import contextlib
import glob
import os
import stat
import sys
import zlib

from ..runtime.environment import (
    COPIED_MARK,
    LOCAL_PLACES,
    LOCAL_PREFIX,
    OWNER_PREFIX,
    WORKER_COUNTER,
)


def _bases() -> list[str]:
    places = LOCAL_PLACES if sys.platform == "linux" else []
    return [f"{place}/{LOCAL_PREFIX}{os.geteuid()}" for place in places]


def _is_private(base: str) -> bool:
    with contextlib.suppress(OSError):
        status = os.lstat(base)
        is_closed = stat.S_ISDIR(status.st_mode) and not status.st_mode & 0o077
        return is_closed and status.st_uid == os.geteuid()
    return False


def _name_for(live_directory: str) -> str:
    return f"{os.path.basename(live_directory)}-{zlib.crc32(os.fsencode(live_directory)):08x}"


def all_folders(start: str = "") -> list[str]:
    bases = filter(_is_private, _bases())
    return [each for base in bases for each in glob.glob(f"{base}/{glob.escape(start)}*")]


def owner_of(local_folder: str) -> tuple[int, str] | None:
    """The process that will save the run, and the run's folder in the output directory."""
    for link in glob.glob(f"{glob.escape(local_folder)}/{OWNER_PREFIX}*"):
        with contextlib.suppress(OSError, ValueError):
            return int(link.rpartition("-")[2]), os.readlink(link)
    return None


def own_folder(live_directory: str) -> str | None:
    """For a process of the run, which spells the path as the others do."""
    folders = (f"{base}/{_name_for(live_directory)}" for base in filter(_is_private, _bases()))
    return next(filter(os.path.isdir, folders), None)


def folders_of(live_directory: str) -> list[str]:
    return [
        folder
        for folder in all_folders(os.path.basename(os.path.normpath(live_directory)) + "-")
        if (owner := owner_of(folder))
        and os.path.realpath(owner[1]) == os.path.realpath(live_directory)
    ]


def runs_for(directory: str) -> list[str]:
    """The names of the live folders that belong in an output directory, and were never made."""
    uncopied = (each for each in all_folders() if not os.path.exists(f"{each}/{COPIED_MARK}"))
    folders = (os.path.split(owner[1]) for owner in map(owner_of, uncopied) if owner)
    return [
        name for parent, name in folders if os.path.realpath(parent) == os.path.realpath(directory)
    ]


def mapped_file(store: str) -> str | None:
    """The file of which `store` is a copy. A store's name is unique, wherever it has been moved."""
    folder, name = os.path.split(os.path.abspath(store))
    files = (os.path.join(each, name) for each in all_folders(os.path.basename(folder) + "-"))
    return next(filter(os.path.isfile, files), None)


def create(store: str, owner_pid: int) -> str | None:
    """The empty file to map for `store`, if there is a place for one."""
    folder, name = os.path.split(store)
    for base in _bases():
        with contextlib.suppress(OSError):
            os.makedirs(base, 0o700, exist_ok=True)
            if _is_private(base):
                os.makedirs(local := f"{base}/{_name_for(folder)}", exist_ok=True)
                with contextlib.suppress(FileExistsError):
                    os.symlink(folder, f"{local}/{OWNER_PREFIX}{owner_pid}")
                with open(f"{local}/{name}", "xb") as file:
                    return file.name
    return None


def remove_if_unused(local_folder: str) -> None:
    with contextlib.suppress(OSError):
        names = os.listdir(local_folder)
        if all(name.startswith((OWNER_PREFIX, WORKER_COUNTER, COPIED_MARK)) for name in names):
            for name in names:
                os.unlink(os.path.join(local_folder, name))
            os.rmdir(local_folder)
