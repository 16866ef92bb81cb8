"""Formats that decode only whole. Pillow reads the header, and the fastest full-depth decoder the rest."""

import logging
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageMode

from ...errors import InputError
from ..files import File
from ..stored import Colour, Picture, Stored, planes
from .jpeg import decode_jpeg

Decoder = Callable[[bytes], np.ndarray]

# Only these are tried: some of Pillow's other plugins run programs, or take any bytes for an image.
_PLUGINS = ("Jpeg", "Png", "Bmp", "Gif", "WebP", "Sun", "Ppm", "Jpeg2K", "Avif")
_UINT8, _UINT16 = np.dtype(np.uint8), np.dtype(np.uint16)
_WITH_ALPHA = {"L": "LA", "RGB": "RGBA"}
_MODES: dict[str, tuple[int, Colour, int | None]] = {  # samples, their meaning, and which is alpha
    "LA": (2, "bands", 1),
    "P": (1, "palette", None),
    "RGB": (3, "rgb", None),
    "RGBA": (4, "rgb", 3),
    "CMYK": (4, "cmyk", None),
    **dict.fromkeys(["1", "L", "I;16", "F"], (1, "bands", None)),
}

# libpng remarks on colour profiles, which do not matter here, would go to the terminal once a file.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


def snapshot_image(file: File) -> Stored:
    header = _open(file)
    decoder, mode, dtype = _choose_decoder(header, file.head)
    samples, colour, alpha = _MODES[mode]
    return Stored(
        header.height,
        header.width,
        samples,
        dtype,
        partial(_decode, file, header, decoder, (samples, dtype)),
        colour=colour,
        alpha=alpha,
        palette=_palette(header) if colour == "palette" else None,
        orientation=_orientation(header.info["exif"]) if "exif" in header.info else 1,
    )


@cache
def _plugin(name: str) -> tuple[Any, Any]:
    """A format's class, and its test of a file's first bytes."""
    return Image.OPEN[getattr(import_module(f"PIL.{name}ImagePlugin"), f"{name}ImageFile").format]


def _open(file: File) -> ImageFile.ImageFile:
    """Not `Image.open`, whose limit on pixels is lower than ours, and can be raised only process-wide."""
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


def _choose_decoder(header: Image.Image, head: bytes) -> tuple[Decoder | None, str, np.dtype]:
    """A decoder that is faster or deeper than Pillow's, if there is one; and the mode and type to expect."""
    if header.format in ("JPEG", "MPO"):
        return partial(decode_jpeg, header=header), header.mode, _UINT8
    if header.mode == "P" or header.format == "GIF":
        return None, "P", _UINT8
    if header.format == "PNG":
        depth, colour_type = head[24:26]
        mode = "RGB" if colour_type & 2 else "L"
        mode = _WITH_ALPHA[mode] if colour_type & 4 or "transparency" in header.info else mode
        return imagecodecs.png_decode, mode, _UINT16 if depth == 16 else _UINT8
    if header.format == "JPEG2000":
        signed, depth = divmod(head[head.index(b"\xff\x4f\xff\x51") + 42], 128)  # in the SIZ segment
        size = 1 if depth < 8 else 2 if depth < 16 else 4
        return imagecodecs.jpeg2k_decode, header.mode, np.dtype(f"{'i' if signed else 'u'}{size}")
    if header.format == "AVIF" and head[head.index(b"av1C") + 6] & 0x40:  # more than 8 bits
        return imagecodecs.avif_decode, header.mode, _UINT16
    return None, header.mode, np.dtype(ImageMode.getmode(header.mode).typestr)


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
