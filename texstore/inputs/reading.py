"""Surveying a file, and reading a window of it by the rule."""

from collections.abc import Sequence
from types import TracebackType
from typing import Any, NamedTuple, Self

import numpy as np
from blake3 import blake3

from texstore.errors import InputError, TexstoreError
from texstore.inputs import limits
from texstore.inputs.files import File, open_file, printable
from texstore.inputs.formats import TIFF_SIGNATURES, images_in
from texstore.inputs.orientation import decode_upright, upright
from texstore.inputs.rule import Reading, apply_rule, delivered, mask_rule
from texstore.inputs.stored import Picture, Stored, Window, both
from texstore.inputs.walking import is_zarr, zarr_files

# `str(dtype)` takes longer than decoding a small JPEG does.
_TYPE_NAMES = {np.dtype(code): np.dtype(code).name for code in "bBhHiIlLqQfd"}


class Page(NamedTuple):
    """One image of a file, as the rule will deliver it."""

    height: int
    width: int
    channels: int
    dtype: str
    block: tuple[int, int]  # the smallest window that decodes alone


class Survey(NamedTuple):
    digest: bytes  # of the file's bytes and its mask's
    pages: tuple[Page, ...]


def survey(location: str, reading: Reading, mask: str | None = None) -> Survey:
    """Hash a file and read its headers, decoding nothing."""
    hasher = blake3()
    with _Opened(location) as opened:
        pages = _pages(opened, reading, mask)
        opened.feed(hasher)
    if mask is not None:
        with _Opened(mask) as opened:
            hasher = blake3(hasher.digest(), derive_key_context="texstore image and mask")
            opened.feed(hasher)
    return Survey(hasher.digest(length=16), pages)


def read_pages(location: str, reading: Reading, mask: str | None = None) -> tuple[Page, ...]:
    """The pages of `survey`, without reading the whole file to hash it."""
    with _Opened(location) as opened:
        return _pages(opened, reading, mask)


def read(
    location: str, reading: Reading, page: int = 0, window: Window | None = None, mask: str | None = None
) -> Picture:
    """One page, or a window of it, upright. The pixels may be a read-only or strided view."""
    with _Opened(location) as opened:
        image = opened.images()[page]
        picture = apply_rule(_decode(image, window), image, reading)
    if mask is None:
        return picture
    with _Opened(mask) as opened:
        marks = _mask_page(opened.images(), page, _size(image), location)
        return Picture(picture.pixels, both(picture.valid, mask_rule(_decode(marks, window), marks)))


def read_geo_tags(location: str) -> dict[int, Any]:
    """The tags that place a GeoTIFF on the Earth, by code; none for any other file."""
    with _Opened(location) as opened:
        if not opened.file or not opened.file.head.startswith(TIFF_SIGNATURES):
            return {}
        from texstore.inputs.formats.tiff import geo_tags

        return geo_tags(opened.file)


class _Opened:
    """A file or a Zarr folder. Whatever goes wrong while it is open becomes an error that names it."""

    def __init__(self, location: str) -> None:
        self.location = location
        self.file: File | None = None

    def __enter__(self) -> Self:
        try:
            self.file = open_file(self.location)
        except OSError as error:
            if not is_zarr(self.location):
                raise self._named(error) from error
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if self.file:
            self.file.__exit__()
        already_named = isinstance(error, TexstoreError) and error.__cause__ is not None
        # Decoders raise every kind of error on damaged bytes. A lack of memory is not the file's fault.
        if isinstance(error, Exception) and not already_named and not isinstance(error, MemoryError):
            raise self._named(error) from error

    def images(self) -> Sequence[Stored]:
        if self.file:
            return images_in(self.file)
        from texstore.inputs.formats.zarrs import zarr_images

        return zarr_images(self.location)

    def feed(self, hasher: blake3) -> None:
        if self.file:
            for piece in self.file.pieces():
                hasher.update(piece)
            return
        for entry in zarr_files(self.location):
            with _Opened(f"{self.location}/{entry.path}") as part:
                hasher.update(f"{printable(entry.path)}\0{entry.size}\0".encode())
                part.feed(hasher)

    def _named(self, error: Exception) -> InputError:
        if isinstance(error, InputError):
            cause = str(error)
        elif isinstance(error, OSError) and error.strerror:
            cause = f"{error.strerror}."
        else:
            detail = str(error).strip().partition("\n")[0] or type(error).__name__
            cause = f"it is damaged or cut short ({detail}). Replace it, or leave it out."
        return InputError(f"Cannot read {printable(self.location)}: {cause}")


def _pages(opened: _Opened, reading: Reading, mask: str | None) -> tuple[Page, ...]:
    pages = [_page(image, reading) for image in opened.images()]
    if not pages:
        raise InputError("it holds no image.")
    if mask is None:
        return tuple(pages)
    with _Opened(mask) as opened_mask:
        masks = opened_mask.images()
        if len(masks) not in (1, len(pages)):
            image = printable(opened.location)
            raise InputError(f"this mask has {len(masks)} pages, and its image {image} has {len(pages)}.")
        for index, page in enumerate(pages):
            rows, columns = _block(_mask_page(masks, index, page[:2], opened.location))
            pages[index] = page._replace(block=(max(rows, page.block[0]), max(columns, page.block[1])))
    return tuple(pages)


def _page(image: Stored, reading: Reading) -> Page:
    channels, dtype = delivered(image, reading)
    return Page(*_size(image), channels, _TYPE_NAMES[dtype], _block(image))


def _size(image: Stored) -> tuple[int, int]:
    return upright(image, (image.height, image.width))


def _block(image: Stored) -> tuple[int, int]:
    """The smallest window that decodes alone, once the image is known to be within the limits."""
    rows, columns = image.block or (image.height, image.width)
    limits.check_image(image.height, image.width)
    limits.check_piece(rows, columns, image.samples * image.dtype.itemsize, "Save it as a tiled TIFF.")
    return upright(image, (min(rows, image.height), min(columns, image.width)))


def _mask_page(masks: Sequence[Stored], page: int, size: tuple[int, int], location: str) -> Stored:
    marks = masks[page if len(masks) > 1 else 0]
    if _size(marks) != size:
        height, width = _size(marks)
        raise InputError(
            f"this mask is {height} × {width} pixels, and its image {printable(location)} is "
            f"{size[0]} × {size[1]}. Give each image a mask of its own size."
        )
    return marks


def _decode(image: Stored, window: Window | None) -> Picture:
    _block(image)
    height, width = _size(image)
    top, bottom, _ = window[0].indices(height) if window else (0, height, 1)
    left, right, _ = window[1].indices(width) if window else (0, width, 1)
    pixel_bytes = image.samples * image.dtype.itemsize
    limits.check_piece(bottom - top, right - left, pixel_bytes, "Cut it into tiles with --tile.")
    return decode_upright(image, (slice(top, bottom), slice(left, right)))
