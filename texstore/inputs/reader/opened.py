"""An open file or Zarr folder, whose errors name it."""

import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import TracebackType
from typing import Self

from blake3 import blake3

from texstore.errors import InputError, TexstoreError
from texstore.inputs.files import File, printable
from texstore.inputs.files.base import OUTAGES, SMALL_FILE_BYTES
from texstore.inputs.files.folders import files_below, is_zarr, open_file, zarr_stamp
from texstore.inputs.formats import SIDE_ENDINGS, images_in
from texstore.inputs.formats.world_files import deciding_pixels
from texstore.inputs.images import Stored
from texstore.inputs.reader.companions import Accompanied, companions_of, has_parts, stamp_with

_PAUSES = (0.06, 0.5, 1.5, 0)  # in all, the coarsest tick of a disk's clock


Openable = str | Accompanied | File
"""The companions of a bare location are looked for when it is opened."""


@contextmanager
def opened_images(source: Openable) -> Iterator[Sequence[Stored]]:
    """A file's images as it holds them. What goes wrong meanwhile becomes an error that names it."""
    with Opened(source) as opened:
        yield opened.images()


@contextmanager
def opened_file(source: Openable) -> Iterator[File]:
    """As `opened_images`, for the bytes of a file that is no image."""
    with Wanted(Accompanied(source, ()) if isinstance(source, str) else source) as opened:
        if opened.file is None:
            raise InputError("it is a folder.")
        yield opened.file


class Opened:
    """A file or a Zarr folder. Whatever goes wrong while it is open becomes an error that names it."""

    def __init__(self, source: Openable) -> None:
        self.source = source
        self.location = source if isinstance(source, str) else source.location
        self.file = source if isinstance(source, File) else None
        self._stamp: str | None = None

    def __enter__(self) -> Self:
        if self.file:
            return self
        try:
            self.file = self._open()
        except OSError as error:
            if error.errno in OUTAGES or not is_zarr(self.location):
                raise self._named(error) from error
            return self
        try:
            self.file.companions = (
                companions_of(self.file) if isinstance(self.source, str) else self.source.companions
            )
        except BaseException as error:
            self.__exit__(None, error, None)
            raise
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if self.file:
            self.file.__exit__()
        # Decoders raise every kind of error on bytes that they do not expect.
        if isinstance(error, Exception) and _is_about_the_file(error):
            raise self._named(error) from error

    def _open(self) -> File:
        return open_file(self.location)

    def stamp(self) -> str:
        """As it was when first asked for."""
        if self._stamp is None:
            file = self.file
            self._stamp = stamp_with(file.stamp(), file.companions) if file else zarr_stamp(self.location)
        return self._stamp

    def images(self) -> Sequence[Stored]:
        if self.file:
            return images_in(self.file)
        from texstore.inputs.formats.zarrs import zarr_images

        return zarr_images(self.location)

    def feed(self, hasher: blake3) -> blake3:
        if not self.file:
            for entry in files_below(self.location):
                with Opened(Accompanied(f"{self.location}/{entry.path}", ())) as member:
                    hasher.update(f"{printable(entry.path)}\0{entry.size}\0".encode())
                    member.feed(hasher)
            return hasher
        for chunk in self.file.chunks():
            hasher.update(chunk)
        return hasher

    def companions_digest(self) -> bytes:
        """Empty if it has none. Names are left out, so that it survives a renaming of them all."""
        if not (companions := deciding_pixels(self.file) if self.file else ()):
            return b""
        hasher = blake3()
        for location in companions:
            ending = next((ending for ending in SIDE_ENDINGS if location.endswith(ending)), "")
            with Opened(Accompanied(location, ())) as companion:
                hasher.update(f"{ending}\0".encode() + companion.feed(blake3()).digest())
        return hasher.digest()

    def starts_with(self, *signatures: bytes) -> bool:
        return self.file is not None and self.file.head.startswith(signatures)

    def _named(self, error: Exception) -> TexstoreError:
        name = printable(self.location)
        if isinstance(error, OSError) and error.errno in OUTAGES:
            return TexstoreError(f"Cannot read {name}: {error.strerror}. Run again once its disk is back.")
        if isinstance(error, InputError):
            cause = str(error)
        elif isinstance(error, OSError) and error.strerror:
            cause = f"{error.strerror}."
        else:
            detail = str(error).strip().partition("\n")[0] or type(error).__name__
            cause = (
                f"it could not be decoded ({detail}). Save it again or in another format, or leave it out."
            )
        return InputError(f"Cannot read {name}: {cause}")


def _is_about_the_file(error: Exception) -> bool:
    """Not an outage, a lack of memory or a bug of ours, and not an error that names its file already."""
    if isinstance(error, TexstoreError):
        return isinstance(error, InputError) and error.__cause__ is None
    if isinstance(error, AttributeError | NameError | ImportError):
        modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
        raisers = [name for name in modules if not name.startswith(("importlib", "lazy_loader"))]
        return not (raisers and raisers[-1].startswith("texstore."))
    return not isinstance(error, MemoryError)


class Wanted(Opened):
    """A file of which every byte will be read."""

    def _open(self) -> File:
        return open_file(self.location, SMALL_FILE_BYTES)


class Settled(Wanted):
    """A file that was written this instant has no stamp yet, so it is opened again a moment later."""

    def __enter__(self) -> Self:
        if isinstance(self.source, Accompanied) and has_parts(self.location):
            self.source = self.location  # it may name other parts than when it was listed
        for pause in _PAUSES:
            super().__enter__()
            try:
                if self.stamp() or not pause:
                    break
            except BaseException as error:
                self.__exit__(None, error, None)
                raise
            self.__exit__(None, None, None)
            self.file = self._stamp = None
            time.sleep(pause)
        return self
