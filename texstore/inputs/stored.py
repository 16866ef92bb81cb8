"""What every format tells about an image, before the reading rule is applied."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

Window = tuple[slice, slice]
Colour = Literal["bands", "rgb", "cmyk", "inverted", "palette"]

LUMA = (19595, 38470, 7471)  # ITU-R 601 in 65,536ths, as Pillow has them


class Picture(NamedTuple):
    pixels: np.ndarray  # (channel, y, x); invalid pixels may hold anything
    valid: np.ndarray | None = None  # bool (y, x); None when all are valid


@dataclass(slots=True)
class Stored:
    """One image as its file holds it."""

    height: int
    width: int
    samples: int
    dtype: np.dtype
    decode: Callable[[slice, slice], Picture]  # the samples of some rows and columns
    block: tuple[int, int] | None = None  # the smallest part that decodes alone, unless that is the whole
    colour: Colour = "bands"  # a grey image is one band
    alpha: int | None = None  # which sample
    palette: np.ndarray | None = None  # uint8 (index, RGBA)
    bits: int | None = None  # of a sample, where its type has more
    nodata: float | None = None
    orientation: int = 1  # as EXIF and TIFF number them


def planes(pixels: np.ndarray) -> np.ndarray:
    """A decoder's (y, x) or (y, x, sample) as a (sample, y, x) view."""
    return pixels[None] if pixels.ndim == 2 else pixels.transpose(2, 0, 1)


def both(valid: np.ndarray | None, also: np.ndarray | None) -> np.ndarray | None:
    """Where two masks are true, with None for a mask that is true everywhere."""
    if also is None or also.all():
        return valid
    return also if valid is None else valid & also
