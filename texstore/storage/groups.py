"""Immutable Zarr groups: published all at once, and checked on every read.

A writer announces itself under `pending/`, writes the arrays, and last the group's own `zarr.json`, which
is sealed and lists every file's checksum. So a group without that manifest is unfinished work if it has
an announcement, and damage if it has none.
"""

import json
import re
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from texstore.errors import DamageError, StoreError
from texstore.storage import chunks, leases
from texstore.storage.chunks import Variable
from texstore.storage.documents import BLANK_SEAL, Json, read_sealed, require, seal
from texstore.storage.objects import Bytes, Objects, Stat
from texstore.storage.rows import grouped

MANIFEST = "zarr.json"
PENDING = "pending"

# File managers leave files of their own in a store. Only these names are ever taken for texstore's.
_NAME = r"[0-9a-f][0-9a-f-]{20,}(_rgb(-[0-9a-f]+)?)?"  # a digest, or a segment's name and perhaps one more
_ANNOUNCEMENT = re.compile(rf"{PENDING}/(?P<group>(tiles|(features|added|results)@[^@/]+)@{_NAME})@\w+")


def is_published(objects: Objects, key: str) -> bool:
    return objects.exists(f"{key}/{MANIFEST}")


def is_removed(objects: Objects, key: str) -> bool:
    """A removal is announced before it takes the manifest, and until it has taken every file."""
    if is_published(objects, key):
        return False
    return key in announcements(objects) or next(objects.walk(key), None) is None


def open_unless_removed(objects: Objects, key: str) -> "Group | None":
    """For a group that was listed a moment ago."""
    try:
        return Group.open(objects, key)
    except DamageError:
        if is_removed(objects, key):
            return None
    return Group.open(objects, key)  # it is damaged, or has been published again


def announcements(objects: Objects) -> dict[str, list[Stat]]:
    """The groups that someone is writing or removing, or was when killed."""
    found = defaultdict(list)
    for announcement in objects.walk(PENDING):
        if named := _ANNOUNCEMENT.fullmatch(announcement.key):
            found[named["group"].replace("@", "/")].append(announcement)
    return found


def published(objects: Objects, prefix: str) -> list[str]:
    """The names of the groups under a prefix, from three listings however many there are."""
    pending = announcements(objects)  # `gc` may take an unfinished group and its announcement meanwhile
    names = [name for name in objects.children(prefix) if re.fullmatch(_NAME, name)]
    if not names:
        return []
    pending |= announcements(objects)  # a group seen above has been announced by now
    doubtful = [name for name in names if f"{prefix}/{name}" in pending]
    finished = objects.each(lambda name: is_published(objects, f"{prefix}/{name}"), doubtful)
    unfinished = {name for name, is_finished in zip(doubtful, finished, strict=True) if not is_finished}
    return [name for name in names if name not in unfinished]


def _announce(objects: Objects, key: str, durable: bool) -> str:
    announcement = f"{PENDING}/{key.replace('/', '@')}@{uuid.uuid4().hex[:12]}"
    objects.create(announcement, b"", durable=durable)
    return announcement


@contextmanager
def _announced(objects: Objects, key: str) -> Iterator[None]:
    announcement = _announce(objects, key, durable=False)
    yield
    objects.delete(announcement)  # after a failure it stays, and marks the debris


@contextmanager
def drafted(objects: Objects, key: str) -> Iterator[None]:
    """Around the writing of a group that has no other writer. It stays only if published without error."""
    announcement = _announce(objects, key, durable=True)
    try:
        yield
    except BaseException:
        with suppress(StoreError):  # then `gc` takes the debris
            remove(objects, key)
            objects.delete(announcement)
        raise
    if not is_published(objects, key):
        objects.clear(key)
    objects.delete(announcement)


def publish(
    objects: Objects,
    key: str,
    variables: Mapping[str, Variable],
    attrs: Json,
    durable: bool = True,
    adopt: bool = False,
    written: tuple[Mapping[str, Json], Mapping[str, str]] = ({}, {}),
) -> None:
    """Write a group. Any number of writers may publish the same one at once.

    With `adopt` their values may differ, as those of a network do, and the first to write a chunk decides it.
    `written` has the metadata of more arrays, and the checksums of their chunks, which are in place already.
    """
    arrays = {name: chunks.metadata(variable) for name, variable in variables.items()} | dict(written[0])
    files, checksums = _files(variables, arrays)
    checksums |= written[1]
    manifest = {
        "zarr_format": 3,
        "node_type": "group",
        "attributes": {"manifest": {"seal": BLANK_SEAL, "crc32c": checksums}, **attrs},
        "consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": arrays},
    }
    announcement = _announce(objects, key, durable=False)  # after a failure it stays, and marks the debris
    settled = objects.each(lambda name: _settle(objects, key, name, files[name], durable, adopt), files)
    if None in settled:
        objects.delete(announcement)
        return
    files = {name: parts for name, parts in zip(files, settled, strict=True) if parts}
    checksums |= {name: bytes(parts[1]).hex() for name, parts in files.items() if len(parts) > 1}
    objects.create(f"{key}/{MANIFEST}", seal(f"{key}/{MANIFEST}", manifest), durable=durable)
    objects.together(partial(_complete, objects, key, files, durable), partial(objects.delete, announcement))


def _complete(objects: Objects, key: str, files: Mapping[str, tuple[Bytes, ...]], durable: bool) -> None:
    """`gc` may have taken a dead writer's file just after this one found it in place."""
    for name in files.keys() - {found.key.removeprefix(f"{key}/") for found in objects.walk(key)}:
        objects.create(f"{key}/{name}", *files[name], durable=durable)


def _files(
    variables: Mapping[str, Variable], arrays: Mapping[str, Json]
) -> tuple[dict[str, tuple[Bytes, ...]], dict[str, str]]:
    files: dict[str, tuple[Bytes, ...]] = {}
    checksums = {}
    for name, array in arrays.items():
        for index, data in enumerate(
            chunks.encode(array, variables[name].values) if name in variables else ()
        ):
            file, checksum = f"{name}/{chunks.chunk_name(array, index)}", chunks.checksum(data)
            files[file], checksums[file] = (data, checksum), checksum.hex()
        file, text = f"{name}/{MANIFEST}", json.dumps(array).encode()
        files[file], checksums[file] = (text,), chunks.checksum(text).hex()
    return files, checksums


def _settle(
    objects: Objects, key: str, name: str, parts: tuple[Bytes, ...], durable: bool, adopt: bool
) -> tuple[Bytes, ...] | None:
    """What a file of the group holds from now on. None if the group is published already."""
    while not objects.create(f"{key}/{name}", *parts, durable=durable):
        if is_published(objects, key):
            return None
        found = bytes((present := objects.get(f"{key}/{name}")) or b"")
        if found == b"".join(parts):
            break
        is_whole_chunk = len(parts) > 1 and len(found) > 4 and chunks.checksum(found[:-4]) == found[-4:]
        if adopt and is_whole_chunk and len(found) == sum(map(len, parts)):
            return found[:-4], found[-4:]
        if present is not None:
            objects.delete(f"{key}/{name}")
    return parts


def unpublish(objects: Objects, key: str) -> None:
    """Turn a group into unfinished work, which the next writer completes, keeping the sound files."""
    _announce(objects, key, durable=True)
    objects.delete(f"{key}/{MANIFEST}")


def discard(objects: Objects, key: str, files: Iterable[Stat]) -> None:
    """Delete the files of an abandoned group, unless a writer takes it up at this very moment."""
    for file in files:
        with objects.holding(file.key) as read:
            if read is None or is_published(objects, key):
                continue
            objects.delete(file.key)
            if is_published(objects, key):
                objects.create(file.key, read())
    objects.prune(key)


def collect(lease: leases.Lease, key: str, files: Iterable[Stat]) -> None:
    """Delete a published group for `gc`, which may have lost its lease by the time that a deletion lands."""
    objects, manifest = lease.objects, f"{key}/{MANIFEST}"
    with _announced(objects, key):
        with objects.holding(manifest) as read:
            lease.require_held()
            if read:
                objects.delete(manifest)
                if not lease.is_held():
                    _restore(objects, key, bytes(read()))
                    lease.require_held()
        discard(objects, key, (file for file in files if file.key != manifest))


def _restore(objects: Objects, key: str, manifest: bytes) -> None:
    """Publish a group again, if it is still whole."""
    with leases.job(objects), suppress(DamageError, ValueError):
        group = Group.of(objects, key, json.loads(manifest))
        for name in group.checksums:
            group.file(name)
        objects.create(f"{key}/{MANIFEST}", manifest)


def remove(objects: Objects, key: str) -> None:
    with _announced(objects, key):
        objects.delete(f"{key}/{MANIFEST}")
        objects.clear(key)


@dataclass(frozen=True)
class Group:
    """A published group, opened for reading."""

    objects: Objects
    key: str
    attrs: Json
    arrays: dict[str, Json]
    checksums: dict[str, str]

    @classmethod
    def open(cls, objects: Objects, key: str) -> "Group":
        return cls.of(objects, key, read_sealed(objects, f"{key}/{MANIFEST}"))

    @classmethod
    def of(cls, objects: Objects, key: str, manifest: Json) -> "Group":
        checksums = manifest["attributes"].pop("manifest")["crc32c"]
        arrays = manifest["consolidated_metadata"]["metadata"]
        return cls(objects, key, manifest["attributes"], arrays, checksums)

    def file(self, name: str) -> Bytes:
        """A file's checked bytes; for a chunk, without the checksum at their end."""
        data = memoryview(require(self.objects, f"{self.key}/{name}"))
        expected = bytes.fromhex(self.checksums[name])
        body, trailer = (data, expected) if name.endswith(MANIFEST) else (data[:-4], bytes(data[-4:]))
        if trailer != expected or chunks.checksum(body) != expected:
            raise DamageError(self.objects.name(f"{self.key}/{name}"), "does not match its checksum")
        return body

    def read(self, name: str, rows: Iterable[int] | None = None) -> np.ndarray:
        """An array, or some rows of it, from no more chunks than hold them. It may be read-only."""
        array = self.arrays[name]
        if rows is None:
            spans = chunks.chunk_rows(array)
            parts = self.objects.each(lambda at: self._chunk(name, at)[: len(spans[at])], range(len(spans)))
            whole = parts[0] if len(parts) == 1 else np.concatenate(parts or [np.empty(0)])
            return whole.astype(chunks.dtype(array), copy=False).reshape(array["shape"])
        step = chunks.chunk_shape(array)[0]
        if isinstance(rows, range) and rows == range(array["shape"][0])[rows.start // step * step :][:step]:
            return self._chunk(name, rows.start // step)[: len(rows)]
        index_of, row_in = np.divmod(np.asarray(rows), step)
        picked = np.empty((len(row_in), *array["shape"][1:]), chunks.dtype(array))

        def pick(members: tuple[int, np.ndarray]) -> None:
            index, places = members
            picked[places] = self._chunk(name, index)[: array["shape"][0] - index * step][row_in[places]]

        self.objects.each(pick, grouped(index_of))
        return picked

    def narrowed(self, name: str, rows: np.ndarray) -> "Group":
        """As little of the group as reads these rows of an array, to be sent with a task."""
        array = self.arrays[name]
        indices = np.unique(rows // chunks.chunk_shape(array)[0]).tolist()
        files = [f"{name}/{chunks.chunk_name(array, index)}" for index in indices]
        checksums = {file: self.checksums[file] for file in files}
        return replace(self, attrs={}, arrays={name: array}, checksums=checksums)

    def _chunk(self, name: str, index: int) -> np.ndarray:
        array = self.arrays[name]
        return chunks.decode(array, self.file(f"{name}/{chunks.chunk_name(array, index)}"))
