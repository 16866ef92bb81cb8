"""Keeping what a file's headers say, since parsing a slide's or a stack's costs more than reading a crop."""

import math
import posixpath
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from texstore.inputs.files import File
from texstore.inputs.files.folders import file_entry
from texstore.inputs.images import Picture, Position, Stored, both, in_any_channel
from texstore.inputs.recent import Recent

_NODATA_TOLERANCE = 2.0**-22


class Header(NamedTuple):
    """One image, without a hold on its file."""

    fields: dict[str, Any]  # of Stored
    decode: Callable[[File, slice, slice], Picture]
    position: Callable[[File], Position]
    levels: tuple[Any, ...] = ()  # the headers of its smaller copies


_PARSED = Recent[list[Header]](8)


class FileImages(Sequence[Stored]):
    def __init__(self, file: File, headers: list[Header]) -> None:
        self._file, self._headers = file, headers
        self._positions: dict[Callable[[File], Position], Position] = {}

    def __len__(self) -> int:
        return len(self._headers)

    def __getitem__(self, index: Any) -> Any:
        return self._image(self._headers[index])

    def _position(self, find: Callable[[File], Position]) -> Position:
        """The pages of a stack mostly share one."""
        if find not in self._positions:
            self._positions[find] = find(self._file)
        return self._positions[find]

    def _image(self, header: Header) -> Stored:
        fields, decode, position, levels = header
        image = Stored(
            decode=partial(decode, self._file), position=partial(self._position, position), **fields
        )
        image.levels = [*map(self._image, levels)]
        if image.nodata and image.dtype.char in "fd" and math.isfinite(image.nodata):
            image.decode = partial(_without_nodata, image.decode, image.nodata)
        return image


def _without_nodata(decode: Callable[..., Picture], nodata: float, rows: slice, columns: slice) -> Picture:
    """As in GDAL, floats match if they differ in their last digits: the value is kept as text."""
    pixels, valid = decode(rows, columns)
    with np.errstate(over="ignore", invalid="ignore"):  # a sum that overflows is a match for GDAL too
        is_gap = abs(pixels - nodata) < _NODATA_TOLERANCE * abs(pixels + nodata)
    return Picture(pixels, both(valid, ~in_any_channel(is_gap)))


def kept_images(file: File, parse: Callable[[File], list[Header]]) -> Sequence[Stored]:
    """The last few files are parsed again only if they, their side files or the VRTs in them have changed."""
    stem = posixpath.splitext(file.location)[0] + "."
    parsed = (place for place in file.companions if place.startswith(stem) or place.lower().endswith(".vrt"))
    sides = map(file_entry, parsed)
    stamps = (file.stamp(), *(entry.stamp if entry else "" for entry in sides))
    key = file.location, file.companions, stamps
    return FileImages(file, _PARSED.get(key, partial(parse, file), is_settled=all(stamps)))
