"""Reading a crop of one TIFF page, touching only the strips or tiles under it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TIFF, TiffFrame, TiffPage

from texstore.errors import InputError
from texstore.inputs import limits
from texstore.inputs.files import File
from texstore.inputs.formats.rasters import Raster, printed_nodata
from texstore.inputs.formats.raw import read_rows
from texstore.inputs.images import Picture, stacked

_FETCH_BYTES = 1 << 24
_GEO_TAGS = (33550, 33922, 34264, 34735)
_GDAL_NODATA = 42113
_JPEG = {COMPRESSION.JPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY}
# tifffile drops LERC's masks, and decodes only some of the many kinds of old-style JPEG.
_LEFT_TO_GDAL = {COMPRESSION.LERC, COMPRESSION.OJPEG}
_Decoder = Callable[[bytes, int], np.ndarray]  # from a segment's bytes and index to (y, x, sample)


@dataclass(frozen=True)
class _Shape:
    """A page holds `layers` arrays of (height, width, samples): one, or one a sample when it is planar."""

    layers: int
    height: int
    width: int
    samples: int
    dtype: np.dtype


@dataclass(frozen=True)
class RawPlane(_Shape):
    offset: int

    @property
    def block(self) -> tuple[int, int]:
        return 1, self.width

    def read(self, file: File, rows: slice, columns: slice) -> Picture:
        layer_bytes = self.height * self.width * self.samples * self.dtype.itemsize
        offsets = range(self.offset, self.offset + self.layers * layer_bytes, layer_bytes)
        row = self.width, self.samples
        return stacked([read_rows(file, at, row, self.dtype, rows, columns) for at in offsets])


@dataclass(frozen=True)
class SegmentedPlane(_Shape):
    block: tuple[int, int]
    spans: np.ndarray  # (segment, offset and length)
    decode: _Decoder
    gaps_are_zero: bool

    def read(self, file: File, rows: slice, columns: slice) -> Picture:
        size = (rows.stop - rows.start, columns.stop - columns.start)
        pixels = np.zeros((self.layers, *size, self.samples), self.dtype)
        valid = None
        down, across = _overlaps(rows, self.block[0]), _overlaps(columns, self.block[1])
        indices = np.ravel_multi_index(np.ix_(range(self.layers), [*down], [*across]), self.grid).ravel()
        places = product(range(self.layers), down.values(), across.values())
        for (index, data), place in zip(self._fetch(file, indices), places, strict=True):
            layer, (to_rows, from_rows), (to_columns, from_columns) = place
            if data:
                pixels[layer, to_rows, to_columns] = self.decode(data, index)[from_rows, from_columns]
            elif not self.gaps_are_zero:
                valid = np.ones(size, bool) if valid is None else valid
                valid[to_rows, to_columns] = False
        return Picture(pixels[..., 0] if self.samples == 1 else pixels[0].transpose(2, 0, 1), valid)

    @property
    def grid(self) -> tuple[int, int, int]:
        return self.layers, -(-self.height // self.block[0]), -(-self.width // self.block[1])

    def _fetch(self, file: File, indices: np.ndarray) -> Iterator[tuple[int, bytes]]:
        """Each segment's bytes, a bounded batch at a time, so that S3 can merge neighbouring requests."""
        batch_numbers = self.spans[indices, 1].cumsum() // _FETCH_BYTES
        for batch in np.split(indices, np.flatnonzero(np.diff(batch_numbers)) + 1):
            spans = self.spans[batch].tolist()
            parts = iter(file.read_spans([(offset, length) for offset, length in spans if length]))
            for index, (_, length) in zip(batch.tolist(), spans, strict=True):
                yield index, next(parts) if length else b""


@dataclass(frozen=True)
class GdalPlane:
    raster: Raster
    samples: int
    block: tuple[int, int]

    def read(self, file: File, rows: slice, columns: slice) -> Picture:
        return self.raster.read(range(1, self.samples + 1), file, rows, columns)


Plane = RawPlane | SegmentedPlane | GdalPlane


def plane_of(page: TiffPage | TiffFrame, key: TiffPage, file: File, skip: int = 0) -> Plane:
    """A page whose tags are those of `key`, checked to lie within the file."""
    limits.check_image(key.imagelength, key.imagewidth)
    if key.dtype is None or key.imagedepth > 1:
        raise InputError("its kind of samples is not supported. Save it as an ordinary 8, 16 or 32-bit TIFF.")
    layers, _, height, width, samples = key.shaped
    dtype, needs_gdal = np.dtype(key.dtype), _needs_gdal(key)
    if not needs_gdal and key.is_final and key.bitspersample == 8 * dtype.itemsize and _is_one_run(page, key):
        offset = page.dataoffsets[0] + skip
        file.require(offset + key.nbytes)
        return RawPlane(layers, height, width, samples, dtype.newbyteorder(key.parent.byteorder), offset)
    block = (key.tilelength, key.tilewidth) if key.is_tiled else (min(key.rowsperstrip, height), width)
    spans = np.array([page.dataoffsets, page.databytecounts], np.int64).T
    file.require(int(spans.sum(axis=1).max()))
    if needs_gdal:
        return GdalPlane(page_raster(page), key.samplesperpixel, block)
    if key.compression not in TIFF.DECOMPRESSORS:
        name = getattr(key.compression, "name", key.compression)
        raise InputError(f"its compression, {name}, is not supported. Save it with Deflate or LZW.")
    decode = partial(_decode, key.decode, jpegtables=page.jpegtables, jpegheader=key.jpegheader)
    # A scanner leaves out what it never saw. GDAL leaves out blocks of nodata, or else of zeros.
    gaps_are_zero = is_placed(key) and nodata_of(key) is None
    plane = SegmentedPlane(layers, height, width, samples, dtype, block, spans, decode, gaps_are_zero)
    if len(spans) < math.prod(plane.grid):
        raise InputError(f"it claims {height:,} × {width:,} pixels, and holds fewer. Copy it again.")
    return plane


def page_raster(page: TiffPage | TiffFrame) -> Raster:
    return Raster("GTiff", "" if page.treeindex == (0,) else f"GTIFF_DIR:off:{page.offset}:{{}}")


def is_placed(page: TiffPage) -> bool:
    """Whether it is a GeoTIFF's."""
    return any(code in page.tags for code in _GEO_TAGS)


def nodata_of(page: TiffPage) -> float | None:
    text = page.tags.valueof(_GDAL_NODATA)
    return printed_nodata(str(text), page.dtype) if text else None


def _needs_gdal(page: TiffPage) -> bool:
    is_converted = page.compression in _JPEG and page.planarconfig == 1
    is_ycbcr = page.photometric == PHOTOMETRIC.YCBCR and page.samplesperpixel == 3 and not is_converted
    return bool(is_ycbcr or page.compression in _LEFT_TO_GDAL)


def _decode(decode: Callable[..., Any], data: bytes, index: int, **tables: bytes | None) -> Any:
    return decode(data, index, **tables)[0][0]


def _is_one_run(page: Any, key: TiffPage) -> bool:
    offsets, lengths = page.dataoffsets, page.databytecounts
    return bool(sum(lengths) >= key.nbytes and offsets[-1] - offsets[0] == sum(lengths[:-1]))


def _overlaps(crop: slice, side: int) -> dict[int, tuple[slice, slice]]:
    """What a crop shares with each segment along one axis: as a slice of the first, and of the second."""
    shared = {}
    for start in range(crop.start // side * side, crop.stop, side):
        low, high = max(crop.start, start), min(crop.stop, start + side)
        shared[start // side] = slice(low - crop.start, high - crop.start), slice(low - start, high - start)
    return shared
