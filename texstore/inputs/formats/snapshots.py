"""Formats that decode only as a whole. Pillow reads the header, and the fastest full-depth decoder the rest."""

import logging
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageFile

from ...errors import InputError
from ..files import File
from ..stored import Colour, Picture, Stored, planes
from .jpeg import decode_jpeg

Decoder = Callable[[bytes], np.ndarray]

# Only these are tried: some of Pillow's other plugins run programs, or take any bytes for an image.
_PLUGINS = {
    "JPEG": "Jpeg",
    "PNG": "Png",
    "BMP": "Bmp",
    "GIF": "Gif",
    "WEBP": "WebP",
    "SUN": "Sun",
    "PPM": "Ppm",
    "JPEG2000": "Jpeg2K",
    "AVIF": "Avif",
}
# For each of Pillow's modes: the type of a sample, how many there are, their meaning, and which is alpha.
_MODES: dict[str, tuple[np.dtype, int, Colour, int | None]] = {
    "1": (np.dtype(bool), 1, "bands", None),
    "L": (np.dtype("u1"), 1, "bands", None),
    "LA": (np.dtype("u1"), 2, "bands", 1),
    "P": (np.dtype("u1"), 1, "palette", None),
    "I;16": (np.dtype("u2"), 1, "bands", None),
    "F": (np.dtype("f4"), 1, "bands", None),
    "RGB": (np.dtype("u1"), 3, "rgb", None),
    "RGBA": (np.dtype("u1"), 4, "rgb", 3),
    "CMYK": (np.dtype("u1"), 4, "cmyk", None),
}

# libpng remarks on colour profiles, which do not matter here, would go to the terminal once a file.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


def snapshot_image(file: File) -> Stored:
    header = _open(file)
    dtype, samples, colour, alpha = _MODES[header.mode]
    image = Stored(header.height, header.width, samples, dtype, _undecided, colour=colour, alpha=alpha)
    if colour == "palette" or (header.format == "GIF" and "transparency" in header.info):
        image.colour, image.palette = "palette", _palette(header)
    if "exif" in header.info:
        image.orientation = _orientation(header.info["exif"])
    decoder = _choose_decoder(header, file.head, image)
    image.decode = partial(_decode, file, header, decoder, (samples := image.samples, image.dtype))
    return image


def _undecided(rows: slice, columns: slice) -> Picture:
    raise NotImplementedError


@cache
def _plugin(name: str) -> tuple[Any, Any]:
    module = import_module(f"PIL.{_PLUGINS[name]}ImagePlugin")
    return getattr(module, f"{_PLUGINS[name].replace('2K', '2k')}ImageFile"), Image.OPEN[name][1]


def _open(file: File) -> ImageFile.ImageFile:
    """Not `Image.open`, whose limit on pixels is lower than ours and can be raised only for the whole process."""
    signature = file.head[:16]
    for name in _PLUGINS:
        opener, accepts = _plugin(name)
        if accepts(signature):
            header: ImageFile.ImageFile = opener(file.stream())
            return header
    raise InputError("it is not an image in a format that texstore reads. Convert it to PNG or TIFF.")


def _palette(header: Image.Image) -> np.ndarray:
    """The colours of all 256 indices, found by letting Pillow paint them."""
    swatch = Image.frombytes("P", (256, 1), bytes(range(256)))
    if header.palette:
        swatch.putpalette(header.palette.palette, header.palette.rawmode or header.palette.mode)
    else:
        swatch.putpalette(bytes(np.arange(256, dtype=np.uint8).repeat(3)))
    if "transparency" in header.info:
        swatch.info["transparency"] = header.info["transparency"]
    return np.asarray(swatch.convert("RGBA"))[0]


def _orientation(exif: bytes) -> int:
    tags = Image.Exif()
    try:
        tags.load(exif)
        return int(tags.get(ExifTags.Base.Orientation, 1))
    except Exception:  # a viewer shows the pixels as they are stored when the tags are damaged
        return 1


def _choose_decoder(header: Image.Image, head: bytes, image: Stored) -> Decoder | None:
    """A decoder that is faster or deeper than Pillow's, with `image` set to what it gives."""
    if header.format == "JPEG":
        return partial(decode_jpeg, header=header)
    if header.format == "PNG" and image.palette is None:
        depth, colour_type = head[24:26]
        colours = 3 if colour_type & 2 else 1
        image.alpha = colours if colour_type & 4 or "transparency" in header.info else None
        image.samples = colours + (image.alpha is not None)
        image.colour = "rgb" if colours == 3 else "bands"
        image.dtype = np.dtype("u2" if depth == 16 else "u1")
        return imagecodecs.png_decode
    if header.format == "JPEG2000" and image.palette is None:
        signed, depth = divmod(head[head.index(b"\xff\x4f\xff\x51") + 42], 128)
        image.dtype = np.dtype(f"{'i' if signed else 'u'}{1 if depth < 8 else 2 if depth < 16 else 4}")
        return imagecodecs.jpeg2k_decode
    if header.format == "AVIF" and head[head.index(b"av1C") + 6] & 0x40:
        image.dtype = np.dtype("u2")
        return imagecodecs.avif_decode
    return None


def _decode(
    file: File,
    header: Image.Image,
    decoder: Decoder | None,
    promised: tuple[int, np.dtype],
    rows: slice,
    columns: slice,
) -> Picture:
    pixels = planes(decoder(file.whole()) if decoder else np.asarray(header))
    if (len(pixels), pixels.dtype) != promised or pixels.shape[:0:-1] != header.size:
        raise InputError("its pixels are not what its header says. Convert it to PNG or TIFF.")
    return Picture(pixels[:, rows, columns])
