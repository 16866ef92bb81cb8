"""The bytes of one file, on disk or on S3."""

import errno
import io
import os
import re
import time
from collections.abc import Iterator, Sequence
from typing import Any, Self

from blake3 import blake3

from texstore.errors import InputError

HEAD_BYTES = 1 << 18  # most snapshots arrive whole with the first read
SMALL_FILE_BYTES = 4 << 20
"""Where all of a file is wanted, one request brings this much."""
_STREAM_BYTES = 1 << 23
CHANGED = "it changed while it was read. Run again once it is written."
OUTAGES = {
    getattr(errno, name)
    for name in (
        *("EIO", "ESTALE", "ETIMEDOUT", "ENOTCONN", "ECONNRESET", "ECONNABORTED", "ENODEV", "ENXIO"),
        *("EHOSTDOWN", "EHOSTUNREACH", "ENETDOWN", "ENETUNREACH", "EAGAIN", "EMFILE", "ENFILE", "ENOMEM"),
    )
    if hasattr(errno, name)
}
"""What a disk, a network mount or a process runs into, whatever the file holds."""

Span = tuple[int, int]
"""The offset and the length of some bytes."""


def printable(name: str) -> str:
    r"""A file name as valid text: bytes that are not UTF-8 are spelt out, as in `caf\xe9.png`."""
    return name if name.isascii() else name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def stamp_of(status: os.stat_result) -> str:
    """Text that changes when the file does; "" while a second write could still get the same times."""
    changed, modified = status.st_ctime_ns, status.st_mtime_ns
    tick = 50_000_000 if changed % 10_000_000 else 2_000_000_000  # FAT and some servers keep whole seconds
    now = time.time_ns()
    if abs(now - changed) < tick or abs(now - modified) < tick:
        return ""
    return f"{status.st_size}-{modified}-{changed}-{status.st_ino}"


def is_same_inode(stamp: str, other: str) -> bool:
    """Whether two stamps are of one unedited file on a disk, as they are before and after it is renamed."""
    first, second = (re.fullmatch(r"(\d+-\d+)-\d+-([1-9]\d*)(?:\+.*)?", text) for text in (stamp, other))
    return bool(first and second and first.groups() == second.groups())


class File:
    """An open file whose first bytes are at hand."""

    location: str
    head: bytes
    size: int
    companions: tuple[str, ...] = ()
    """The other files that decide its pixels, such as a mask beside it or the parts of a mosaic."""

    def read(self, offset: int, length: int) -> bytes:
        if offset + length <= len(self.head):
            return self.head[offset : offset + length]
        return self.read_spans([(offset, length)])[0]

    def read_spans(self, spans: Sequence[Span]) -> list[bytes]:
        end = max((offset + length for offset, length in spans), default=0)
        if end <= len(self.head):
            return [self.head[offset : offset + length] for offset, length in spans]
        self.require(end)
        return self._fetch(spans)

    def require(self, size: int) -> None:
        if size > self.size:
            raise InputError(f"it is cut short, at {self.size:,} of {size:,} bytes. Copy it again.")

    def whole(self) -> bytes:
        rest = self.size - len(self.head)
        return self.head + self.read(len(self.head), rest) if rest else self.head

    def chunks(self) -> Iterator[bytes]:
        """All the bytes, in bounded memory."""
        yield self.head
        for offset in range(len(self.head), self.size, _STREAM_BYTES):
            yield self.read(offset, min(_STREAM_BYTES, self.size - offset))

    def stream(self) -> io.BytesIO | io.BufferedReader:
        """A file object of its own, for a library that parses headers."""
        return io.BytesIO(self.head) if len(self.head) == self.size else io.BufferedReader(_Cursor(self))

    def stamp(self) -> str:
        raise NotImplementedError

    def _fetch(self, spans: Sequence[Span]) -> list[bytes]:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        pass


class DiskFile(File):
    def __init__(self, location: str) -> None:
        self.location = location
        self._handle = io.FileIO(location)  # `open` makes more system calls
        status = os.fstat(self._handle.fileno())
        self.size, self._stamp = status.st_size, stamp_of(status)
        self.head = self._next(min(self.size, HEAD_BYTES))

    def stamp(self) -> str:
        return self._stamp

    def _fetch(self, spans: Sequence[Span]) -> list[bytes]:
        parts = []
        for offset, length in spans:
            self._handle.seek(offset)
            parts.append(self._next(length))
            if len(parts[-1]) < length:
                raise InputError("it shrank while it was read. Run again once it is written.")
        return parts

    def _next(self, length: int) -> bytes:
        """One system call may give fewer bytes than there are."""
        data = self._handle.read(length)
        while len(data) < length and (more := self._handle.read(length - len(data))):
            data += more
        return data

    def __exit__(self, *error: object) -> None:
        self._handle.close()


class MemoryFile(File):
    """All the bytes of a file, which nobody can change any more."""

    def __init__(self, file: File) -> None:
        self.location, self.head, self.size = file.location, file.whole(), file.size
        self.companions = file.companions
        self.digest = blake3(self.head).digest()

    def stamp(self) -> str:
        return self.digest.hex()


class _Cursor(io.RawIOBase):
    """Reads ahead, since headers are parsed a few bytes at a time and a request to S3 is slow."""

    def __init__(self, file: File) -> None:
        self._file, self._position = file, 0
        self._start, self._ahead = 0, file.head

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        left = self._file.size - self._position
        if left <= 0:
            return 0
        if not 0 <= self._position - self._start < len(self._ahead):
            self._start = self._position
            self._ahead = self._file.read(self._start, min(left, max(len(buffer), 1 << 16)))
        part = self._ahead[self._position - self._start :][: len(buffer)]
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)
