"""Open slides, kept between reads. OpenSlide needs a path, so a slide on S3 or in memory is copied to one."""

import errno
import os
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from blake3 import blake3

from texstore.buckets import is_s3
from texstore.errors import InputError, TexstoreError
from texstore.inputs.files import File, printable
from texstore.inputs.files.base import CHANGED, OUTAGES, DiskFile
from texstore.inputs.files.folders import open_file

Parts = Mapping[str, str]
"""The location and the stamp of each other file of a slide."""


class RefusedError(InputError):
    """OpenSlide does not read the file."""


class _Handle:
    """One slide, opened when it is first needed. It closes, and its copy goes, once nothing refers to it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._slide: Any = None
        self._refusal = ""

    def slide(self, file: File, parts: Parts) -> Any:
        import openslide

        with self._lock:
            if self._refusal:  # remembered, since asking again would copy the slide again
                raise RefusedError(self._refusal)
            if self._slide is None:
                with ExitStack() as copy:
                    try:
                        self._slide = openslide.OpenSlide(_path(file, parts, copy))
                    except openslide.OpenSlideError as error:
                        self._refusal = _cause(error)
                        raise RefusedError(self._refusal) from None
                    weakref.finalize(self, copy.pop_all().close)
            return self._slide


@lru_cache(maxsize=2)
def _kept_handle(name: str, process: int) -> _Handle:
    """A forked process opens its own, since it would share its parent's file positions and locks."""
    return _Handle()


@contextmanager
def opened_slide(file: File, parts: Parts) -> Iterator[Any]:
    """An `openslide.OpenSlide`, which several threads may read at once."""
    import openslide

    is_settled = file.stamp() and all(parts.values())
    handle = _kept_handle(_version_name(file, parts), os.getpid()) if is_settled else _Handle()
    try:
        yield handle.slide(file, parts)
    except openslide.OpenSlideError as error:
        _kept_handle.cache_clear()  # after one error, a handle fails every read
        raise InputError(_cause(error)) from None


def _version_name(file: File, parts: Parts) -> str:
    return blake3(ascii((file.location, file.stamp(), parts)).encode()).hexdigest(length=16)


def _cause(error: Exception) -> str:
    """Raises an outage as the OSError that it was, lest a sound slide be skipped."""
    for code in OUTAGES:
        if os.strerror(code) in str(error):
            raise OSError(code, os.strerror(code))
    return f"OpenSlide cannot read this slide ({error}). Copy it again, or export it as OME-TIFF."


def _path(file: File, parts: Parts, cleanup: ExitStack) -> str:
    if isinstance(file, DiskFile) or (parts and not is_s3(file.location)):
        return str(Path(file.location).absolute())
    from texstore.inputs.formats.slide_copies import shared_folder

    try:
        copy = cleanup.enter_context(shared_folder(_version_name(file, parts), partial(_copy, file, parts)))
    except OSError as error:
        if error.errno == errno.EACCES and not error.filename:  # S3 refused a part
            raise
        raise TexstoreError(
            f"Cannot make a temporary copy of {printable(file.location)}: {error.strerror or error}. "
            "Set TMPDIR to a folder with room for the slide."
        ) from error
    return str(copy / file.location.rpartition("/")[2])


def _copy(file: File, parts: Parts, folder: Path) -> None:
    start = file.location.rfind("/") + 1
    _save(file, folder / file.location[start:])
    for location, stamp in parts.items():
        part = open_file(location)
        if part.stamp() != stamp:
            raise InputError(CHANGED)
        _save(part, folder / location[start:])


def _save(file: File, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as copy:
        copy.writelines(file.chunks())
