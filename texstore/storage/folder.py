"""A store in a local or network folder."""

import errno
import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from texstore.errors import DamageError, StoreError
from texstore.storage.objects import SCRATCH, Bytes, Objects, Stat

_ADVICE = {
    errno.ENOSPC: " Free some space and run the job again; finished work is kept.",
    errno.EDQUOT: " Free some space and run the job again; finished work is kept.",
    errno.EACCES: " A shared store's folder must be writable by the team's group.",
}


@dataclass
class Folder(Objects):
    location: str

    def get(self, key: str) -> Bytes | None:
        with self._explained("read", key), suppress(FileNotFoundError):
            return self._path(key).read_bytes()
        return None

    def exists(self, key: str) -> bool:
        with self._explained("read", key):
            return self._path(key).exists()

    def create(self, key: str, *parts: Bytes, durable: bool = True) -> bool:
        # A hard link gives a finished file its name, and unlike a rename fails when the name is taken.
        draft, target = self._path(f"{SCRATCH}/{uuid.uuid4().hex}"), self._path(key)
        with self._explained("write", key):
            try:
                self._write(draft, parts, durable)
                return self._link(draft, target, durable)
            finally:
                draft.unlink(missing_ok=True)

    def delete(self, key: str) -> None:
        with self._explained("delete", key):
            self._path(key).unlink(missing_ok=True)

    def children(self, prefix: str) -> list[str]:
        with self._explained("list", prefix), suppress(FileNotFoundError, NotADirectoryError):
            return sorted(os.listdir(self._path(prefix)))  # noqa: PTH208 (a Path for each is 5 times slower)
        return []

    def walk(self, prefix: str) -> Iterator[Stat]:
        for name in self.children(prefix):
            key = f"{prefix}/{name}"
            with self._explained("list", key), suppress(FileNotFoundError):
                found = self._path(key).lstat()
                if stat.S_ISDIR(found.st_mode):
                    yield from self.walk(key)
                else:
                    yield Stat(key, found.st_size, found.st_mtime)

    def clear(self, prefix: str) -> None:
        with self._explained("delete", prefix), suppress(FileNotFoundError):
            shutil.rmtree(self._path(prefix))

    def prune(self, prefix: str) -> None:
        for folder, _, _ in os.walk(self._path(prefix), topdown=False):
            with suppress(OSError):
                Path(folder).rmdir()

    def _path(self, key: str) -> Path:
        if ".." in key or "\\" in key:
            raise DamageError(self.location, f"refers to {key}, which lies outside it")
        return Path(f"{self.location}/{key}")

    def _write(self, draft: Path, parts: tuple[Bytes, ...], durable: bool) -> None:
        self._make_folder(draft.parent, durable)
        with draft.open("xb") as file:
            file.writelines(parts)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        self._share(draft, stat.S_IRGRP | stat.S_IWGRP)

    def _link(self, draft: Path, target: Path, durable: bool) -> bool:
        while True:
            try:
                self._make_folder(target.parent, durable)
                os.link(draft, target)
            except FileExistsError:
                return False
            except FileNotFoundError:  # `gc` pruned the folder while it was still empty
                if not draft.exists():
                    raise
            else:
                if durable:
                    _sync_folder(target.parent)
                return True

    def _make_folder(self, folder: Path, durable: bool) -> None:
        if folder.is_dir():
            return
        self._make_folder(folder.parent, durable)
        with suppress(FileExistsError):
            folder.mkdir()
            if folder.is_relative_to(self.location):
                self._share(folder, stat.S_IRWXG | stat.S_ISGID)
            if durable:
                _sync_folder(folder.parent)

    @cached_property
    def _team(self) -> int | None:
        """The group that may write to the store's own folder, if one may."""
        root = Path(self.location).stat()
        return root.st_gid if os.name == "posix" and root.st_mode & stat.S_IWGRP else None

    def _share(self, path: Path, rights: int) -> None:
        """Keep a team's store open to the team, whatever this writer's umask and primary group."""
        if self._team is not None:
            with suppress(PermissionError):
                os.chown(path, -1, self._team)
                path.chmod(path.stat().st_mode | rights)

    @contextmanager
    def _explained(self, verb: str, key: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            advice = _ADVICE.get(error.errno or 0, "")
            raise StoreError(f"Cannot {verb} {self.name(key)}: {error.strerror}.{advice}") from None


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
