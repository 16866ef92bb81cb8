"""Opening and creating a store, and the version of its format."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from texstore.buckets import is_s3
from texstore.errors import DamageError, StoreError, UsageError, listing
from texstore.storage.folder import Folder
from texstore.storage.objects import SCRATCH, Objects

FORMAT = 1
MARKER = "texstore.json"
_MARKER_TEXT = f'{{"format":{FORMAT}}}'
_RESTORE = f"Restore it; it holds {_MARKER_TEXT}"


def connect(location: str | os.PathLike[str]) -> Objects:
    text = os.fspath(location)
    if is_s3(text):
        from texstore.storage.s3 import Bucket

        return Bucket(text.rstrip("/"))
    if "://" in text or not text:
        raise UsageError(f"A store is a folder or s3://bucket/prefix, not {text!r}.")
    return Folder(str(Path(text).expanduser().resolve()))


def is_store(objects: Objects) -> bool:
    """True for a store that this release reads, False for a place where one can be made."""
    marker = objects.get(MARKER)
    if marker is not None:
        _check_format(objects, bytes(marker))
        return True
    names = {name for name in objects.children("") if not name.startswith(".")} - {SCRATCH, "lost+found"}
    if MARKER in names and objects.exists(MARKER):  # someone made the store just now
        return is_store(objects)
    if names >= {"datasets", "tiles"}:
        raise DamageError(objects.name(MARKER), "is missing", _RESTORE)
    if names:
        raise StoreError(
            f"{objects.location} is not a texstore store, and holds other files ({listing(sorted(names))}). "
            "Name a store, or a new or empty folder."
        )
    return False


def require_store(objects: Objects) -> None:
    if not is_store(objects):
        raise StoreError(f"There is no store at {objects.location}. The first ingest creates one.")


def _check_format(objects: Objects, marker: bytes) -> None:
    found = None
    with suppress(ValueError, KeyError, TypeError):
        found = json.loads(marker)["format"]
    if isinstance(found, int) and found > FORMAT:
        raise StoreError(
            f"{objects.name(MARKER)} says that the store has format version {found}, which is newer than "
            f"this texstore reads ({FORMAT}). Upgrade texstore."
        )
    if found != FORMAT:
        raise DamageError(objects.name(MARKER), "names no format version", _RESTORE)


@contextmanager
def writing(objects: Objects) -> Iterator[str]:
    """Prove that the back end can be written safely, and create the store if it is new.

    Yields the key of a fresh object, by which a worker can show that it sees this very store.
    """
    exists, probe = is_store(objects), f"{SCRATCH}/probe-{uuid.uuid4().hex}"
    try:
        objects.create(probe, b"first", durable=False)
    except StoreError as error:
        raise StoreError(
            f"This job must write to {objects.location}, which is read-only, full, out of reach or without "
            f"create-if-absent (hard links on a disk, conditional writes on S3). {error}"
        ) from None
    try:
        if objects.create(probe, b"second", durable=False):
            raise StoreError(
                f"{objects.location} ignores create-if-absent (If-None-Match), so writers would overwrite "
                "each other. Use a server that has conditional writes, or a folder."
            )
        if not exists:
            objects.create(MARKER, _MARKER_TEXT.encode())
        yield probe
    finally:
        with suppress(StoreError):  # `gc` takes it, and the job's own error matters more
            objects.delete(probe)
