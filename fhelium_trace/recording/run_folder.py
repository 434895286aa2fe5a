"""The folder of a run's live stores: this process's own, and those of its children."""

import contextlib
import os
from collections.abc import Collection

from ..data import directory, local_stores
from ..runtime import launchers
from ..runtime.alerts import pass_on_if_the_programs, warn_once
from ..runtime.settings import Settings
from .process_tree import Announcement, Role


class RunFolder:
    def __init__(self, role: Role) -> None:
        self._role, above = role, role.above
        self.run_name = directory.new_run_name()
        self.path = "" if above is None else above.folder  # where this process's store goes
        self._used_paths: set[str] = set()  # wherever a child may have put its store
        # With no output, children record here. Ranks under `run` share its directory.
        temporary = os.environ.get("TMPDIR") or "/tmp"
        self._temporary = os.path.join(temporary, f"fhelium_trace-{os.urandom(8).hex()}")
        if above is not None and role.supervised and not above.settings.directory():
            self._temporary = os.path.dirname(above.folder)

    def follow(self, settings: Settings) -> None:
        """Move to the settings' output directory, and tell future children."""
        role = self._role
        if role.owns_folder:
            output = settings.directory() or self._temporary
            self.path = os.path.join(
                output, (role.siblings_run or self.run_name) + directory.LIVE_SUFFIX
            )
        if role.is_root:
            self._used_paths.add(self.path)
            Announcement(
                self.path, settings, launchers.rank(), role.supervised, role.tree_id, role.owner_pid
            ).publish()

    def has_reader(self, settings: Settings) -> bool:
        """Whether a store file is of any use. With no output, only another process needs it."""
        if self._role.owns_folder:
            return self._role.supervised or bool(settings.directory())
        return not directory.is_temporary(self.path) or directory.is_alive(self._role.owner_pid)

    def tell_supervisor(self) -> None:
        """A rank under `run` has a folder of its own, which `run` must be able to find."""
        role = self._role
        if role.owns_folder and role.supervised and role.above and not role.is_supervisor:
            directory.add_member(role.above.folder, self.path)

    def _paths_in_use(self) -> list[str]:
        """Each reset adds a path, and few of those are ever used again."""
        former = self._used_paths - {self.path}
        if not former:
            return list(self._used_paths)
        names = {os.path.basename(each).rpartition("-")[0] for each in local_stores.all_folders()}
        for output in set(map(os.path.dirname, former)):
            with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                names.update(os.listdir(output))
        return [x for x in self._used_paths if x == self.path or os.path.basename(x) in names]

    def stores(self) -> list[str]:
        """The stores of this process and of the processes below it."""
        tree = f"-{self._role.tree_id}" if self._role.shares_folder else ""
        ending = tree + directory.STORE_SUFFIX
        return [x for path in self._paths_in_use() for x in directory.stores_in(path, ending)]

    def start_new_run(self, keeping: Collection[str], *, is_closing: bool) -> None:
        """Forget the children's calls. A living child's store stays, and gets a baseline."""
        for store in set(self.stores()).difference(keeping):
            if is_closing or directory.has_ended(store):
                directory.remove_stores(os.path.dirname(store), [store])
            else:
                try:
                    directory.mark_baseline(store)
                except OSError as error:
                    pass_on_if_the_programs(error)
                    warn_once("baseline", f"reset() could not forget a worker's calls: {error}")
        self.run_name = directory.new_run_name()

    def clean_up(self) -> None:
        for path in self._paths_in_use():
            directory.remove_stores(path, directory.stores_in(path, directory.MEMBER_SUFFIX))
            if self._role.owner_pid == os.getpid() and (local := local_stores.own_folder(path)):
                local_stores.remove_if_unused(local)
        if os.path.isdir(self._temporary) and self._role.is_supervisor == self._role.supervised:
            import shutil

            shutil.rmtree(self._temporary, ignore_errors=True)
