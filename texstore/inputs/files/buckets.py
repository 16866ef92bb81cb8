"""Listing and reading source files on S3.

An outage is a BucketError and never an InputError, so that skipping bad files cannot skip sound ones.
"""

import errno
import os
from bisect import bisect_right
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from texstore.buckets import bucket_and_key, requests
from texstore.errors import InputError
from texstore.inputs.files.base import CHANGED, HEAD_BYTES, File, Span

_CHEAP_GAP = 1 << 20  # reading over this many bytes takes less time than another request
_REQUESTS_AT_ONCE = 10


class BucketFile(File):
    """One version of an object: the one that its first bytes came from."""

    def __init__(self, location: str, head_bytes: int = HEAD_BYTES) -> None:
        self.location = location
        first = download(location, slice(0, head_bytes))
        if first is None:
            raise FileNotFoundError(errno.ENOENT, "No such object")
        self.head, self._etag, self.size = first.data, first.etag, first.size

    def stamp(self) -> str:
        return self._etag

    def _fetch(self, spans: Sequence[Span]) -> list[bytes]:
        parts = _joined(spans)
        if len(parts) <= 1:
            fetched = [*map(self._part, parts)]
        else:
            pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE)
            try:
                fetched = [*pool.map(self._part, parts)]
            finally:
                pool.shutdown(wait=False, cancel_futures=True)  # Ctrl+C must not wait for the others
        starts = [part.start for part in parts]

        def cut(offset: int, length: int) -> bytes:
            index = bisect_right(starts, offset) - 1
            return fetched[index][offset - starts[index] : offset - starts[index] + length]

        return [cut(offset, length) if length else b"" for offset, length in spans]

    def _part(self, part: slice) -> bytes:
        found = download(self.location, part, self._etag)
        if found is None or found.size != self.size:
            raise InputError(CHANGED)
        return found.data


def download(url: str, part: slice | None = None, etag: str = "") -> requests.Download | None:
    """As `requests.get`, but as a disk would have it: a folder is no file, and a refusal is an OSError."""
    if not bucket_and_key(url)[1]:
        return None
    try:
        found = requests.get(url, part, etag)
    except requests.ForbiddenError:
        raise PermissionError(errno.EACCES, f"{os.strerror(errno.EACCES)}, or it is archived") from None
    # Some tools mark a folder with an empty object of its very name.
    is_marker = found and not found.size and next(requests.walk(f"{url}/"), None)
    return None if is_marker else found


def bucket_object(url: str) -> tuple[str, int] | None:
    """The ETag and the size of one object, if it exists."""
    try:
        found = download(url, slice(0, 1))
    except PermissionError:  # it is reported with the other files that cannot be read
        return "", 0
    return (found.etag, found.size) if found else None


def _joined(spans: Sequence[Span]) -> list[slice]:
    """The fewest parts that hold the spans and no wide gap, in order."""
    parts: list[slice] = []
    for offset, length in sorted(span for span in spans if span[1]):
        if parts and offset - parts[-1].stop <= _CHEAP_GAP:
            parts[-1] = slice(parts[-1].start, max(parts[-1].stop, offset + length))
        else:
            parts.append(slice(offset, offset + length))
    return parts
