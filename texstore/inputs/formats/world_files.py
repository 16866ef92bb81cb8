"""World files, such as `a.pgw` beside `a.png`: side files that place an image, and change no pixel of it."""

import posixpath

from texstore.errors import InputError
from texstore.inputs.files import File, printable
from texstore.inputs.files.folders import open_file
from texstore.inputs.images import Position

_PLACED = {"png", "jpg", "jpeg", "jpe", "jfif", "gif", "bmp", "tif", "tiff", "tf8", "btf", "gtif"}
_PLACED |= {"jp2", "j2k", "img", "bil", "bip", "bsq"}


def _spelt(suffix: str) -> list[str]:
    """The suffixes of the world file of an image with this one, in the order in which GDAL tries them."""
    endings = [f"{suffix[0]}{suffix[-1]}w", f"{suffix}w", "wld"]
    return [ending.upper() for ending in endings] if suffix.isupper() else endings


_WORLD_SUFFIXES = {suffix: _spelt(suffix) for lower in sorted(_PLACED) for suffix in (lower, lower.upper())}
_IMAGE_SUFFIXES = {
    ending: [suffix for suffix, own in _WORLD_SUFFIXES.items() if ending in own]
    for endings in _WORLD_SUFFIXES.values()
    for ending in endings
}


def places_for(location: str) -> list[str]:
    """Where an image's world file may be."""
    stem, suffix = posixpath.splitext(location)
    return [f"{stem}.{ending}" for ending in _WORLD_SUFFIXES.get(suffix[1:], ())]


def owners_of(name: str) -> list[str]:
    """The names of the images that this may be the world file of."""
    stem, _, ending = name.rpartition(".")
    return [f"{stem}.{suffix}" for suffix in _IMAGE_SUFFIXES[ending]] if ending in _IMAGE_SUFFIXES else []


def deciding_pixels(file: File) -> tuple[str, ...]:
    """A file's companions, less its world files."""
    if not file.companions:
        return ()
    worlds = places_for(file.location)
    return tuple(place for place in file.companions if place not in worlds)


def stated_position(image: File) -> Position:
    """We read it ourselves, since GDAL takes it for empty when it comes through rasterio's callbacks."""
    place = next((each for each in places_for(image.location) if each in image.companions), None)
    if place is None:
        return Position()
    with open_file(place) as file:
        numbers = file.head.replace(b",", b".").split()[:6]
    try:
        across, column_shift, row_shift, down, x, y = map(float, numbers)
    except ValueError:
        raise InputError(
            f"its world file {printable(place)} is not six numbers. Mend or remove it."
        ) from None
    # Its x and y are those of the first pixel's centre.
    x, y = x - (across + row_shift) / 2, y - (column_shift + down) / 2
    return Position((across, row_shift, x, column_shift, down, y))
