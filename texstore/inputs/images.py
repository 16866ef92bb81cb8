"""What every format tells about an image, before the reading rule is applied."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from texstore.errors import InputError

Crop = tuple[slice, slice]
Spacing = tuple[float, float]  # the microns from row to row, and from column to column
Colour = Literal["bands", "rgb", "cmyk", "inverted", "palette"]
_Side = TypeVar("_Side", int, float)

MOST_PIXELS_APART = 0.51  # programs differ by half a pixel on whether a position is a corner or a centre
PHOTOGRAPH = "it is a photograph of a slide, which may show a patient's name. Leave it out."


class Picture(NamedTuple):
    pixels: np.ndarray  # (channel, y, x); invalid pixels may hold anything
    valid: np.ndarray | None = None  # bool (y, x); None when all are valid

    def cropped(self, crop: Crop) -> "Picture":
        return Picture(self.pixels[:, *crop], None if self.valid is None else self.valid[crop])


class Position(NamedTuple):
    """Where an image lies on the ground. Columns and rows count from its top left corner."""

    transform: tuple[float, ...] | None = None  # the 2 × 3 matrix from (column, row, 1) to (x, y)
    crs: str | None = None  # "EPSG:32633", or WKT where there is no such code
    control_points: tuple[tuple[float, ...], ...] = ()  # (column, row, x, y, z), in place of a transform


class Band(NamedTuple):
    name: str
    is_8_bit: bool = False  # in a file of its own, whatever type it is widened to


class Page(NamedTuple):
    """One image of a file, as it will be read."""

    height: int
    width: int
    channels: int  # as a grey descriptor sees them
    dtype: str
    block: tuple[int, int]  # the smallest crop that decodes alone
    is_rgb: bool = False  # its one channel is the luma of the three that are read
    position: Position = Position()  # of the pixels as they are read
    spacing: Spacing | None = None  # as it is read, if the file states one
    full_size: tuple[int, int] = (0, 0)  # its height and width before any resampling
    bands: tuple[Band, ...] = ()  # one for each channel, if they have names

    @property
    def band_names(self) -> tuple[str, ...]:
        return tuple(band.name for band in self.bands)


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
    lossy: bool = False  # its compression leaves small values where there were zeros
    position: Callable[[], Position] = Position  # found only when asked for, since it takes GDAL
    names: Sequence[str | None] = ()  # what the file calls its samples
    spacing: Spacing | None = None
    levels: Sequence["Stored"] = ()  # smaller copies of it, which differ only in size, block and `decode`

    def at_smallest(self, levels: Sequence["Stored"]) -> "Stored":
        """As the smallest of these of its levels holds it; with none, itself."""
        own = min([self, *levels], key=lambda level: level.width)
        return replace(self, height=own.height, width=own.width, decode=own.decode, block=own.block)


@lru_cache(maxsize=64)
def shortest_crs(wkt: str) -> str:
    """A projection as `Position` spells it."""
    from rasterio import CRS

    code = CRS.from_wkt(wkt).to_epsg(confidence_threshold=90)
    return f"EPSG:{code}" if code else wkt


def require_aligned(image: Stored, mask: Stored) -> None:
    """Refuse a mask of the image's size that says it lies elsewhere. One that says nothing is trusted."""
    if (there := mask.position()).transform is not None:
        require_placed_alike(image.position(), there, (image.height, image.width), "mask")


def require_placed_alike(here: Position, there: Position, size: tuple[int, int], noun: str) -> None:
    """As `require_aligned`, for an image that lies `here` and a file of that `noun` that lies `there`."""
    if here.transform is None or there.transform is None:
        return
    corners = [[0, size[1], 0, size[1]], [0, 0, size[0], size[0]], [1, 1, 1, 1]]
    ours, theirs = np.reshape(here.transform, (2, 3)), np.reshape(there.transform, (2, 3))
    ground = theirs @ corners
    if here.crs and there.crs and here.crs != there.crs:
        ground = _reprojected(ground, there.crs, here.crs)
    pixels_apart = np.linalg.pinv(ours[:, :2]) @ (ground - ours @ corners)
    if not (abs(pixels_apart) <= MOST_PIXELS_APART).all():
        raise InputError(
            f"this {noun} lies elsewhere than its image: it starts at {_origin(there)}, and the image at "
            f"{_origin(here)}. Resample it to the image's grid."
        )


def _reprojected(points: np.ndarray, crs: str, to_crs: str) -> np.ndarray:
    """One projection has many spellings, so two are compared by where they put points."""
    from rasterio import warp

    try:
        return np.array(warp.transform(crs, to_crs, *points))
    except Exception:  # GDAL's errors have no public class; a local grid, for one, cannot be converted
        return points


def _origin(position: Position) -> str:
    across, _, x, _, down, y = position.transform or ()
    crs = f" in {position.crs}" if position.crs and position.crs.startswith("EPSG") else ""
    return f"({x:.10g}, {y:.10g}){crs} with pixels of {across:.6g} × {-down:.6g}"


def planes(pixels: np.ndarray) -> np.ndarray:
    """A decoder's (y, x) or (y, x, sample) as a (sample, y, x) view."""
    return pixels[None] if pixels.ndim == 2 else pixels.transpose(2, 0, 1)


def both(valid: np.ndarray | None, also: np.ndarray | None) -> np.ndarray | None:
    """Where two masks are true, with None for a mask that is true everywhere."""
    if also is None or also.all():
        return valid
    return also if valid is None else valid & also


def stacked(parts: Sequence[Picture]) -> Picture:
    """The channels of them all. A pixel is valid where it is in each."""
    pixels = parts[0].pixels if len(parts) == 1 else np.concatenate([part.pixels for part in parts])
    return Picture(pixels, reduce(both, (part.valid for part in parts)))


def in_any_channel(flags: Any) -> Any:
    """Along the first axis. NumPy's own `any` is ten times slower where a decoder has interleaved it."""
    return reduce(np.logical_or, flags) if isinstance(flags, np.ndarray) else flags.any(axis=0)


def in_all_channels(flags: Any) -> Any:
    return reduce(np.logical_and, flags) if isinstance(flags, np.ndarray) else flags.all(axis=0)


# For each EXIF orientation: reverse the stored rows? reverse the stored columns? then swap the axes?
_TURNS = {
    2: (False, True, False),
    3: (True, True, False),
    4: (True, False, False),
    5: (False, False, True),
    6: (True, False, True),
    7: (True, True, True),
    8: (False, True, True),
}


def upright(image: Stored, sides: tuple[_Side, _Side]) -> tuple[_Side, _Side]:
    """A stored height and width, as they are once the image is upright."""
    return (sides[1], sides[0]) if 5 <= image.orientation <= 8 else sides


def decode_upright(image: Stored, crop: Crop) -> Picture:
    if image.orientation not in _TURNS:
        return image.decode(*crop)
    flip_rows, flip_columns, swap = _TURNS[image.orientation]
    rows, columns = crop[::-1] if swap else crop
    pixels, valid = image.decode(
        _mirrored(rows, image.height) if flip_rows else rows,
        _mirrored(columns, image.width) if flip_columns else columns,
    )
    flips = (..., slice(None, None, -1 if flip_rows else 1), slice(None, None, -1 if flip_columns else 1))
    axes = (-1, -2) if swap else (-1, -1)
    return Picture(pixels[flips].swapaxes(*axes), None if valid is None else valid[flips].swapaxes(*axes))


def _mirrored(span: slice, length: int) -> slice:
    return slice(length - span.stop, length - span.start)
