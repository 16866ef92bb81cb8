"""A map as a GeoTIFF, which is laid out first so that any worker can write its own block."""

from collections.abc import Mapping, Sequence
from itertools import repeat
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import numpy as np
import tifffile
import xarray as xr

from texstore.errors import UsageError
from texstore.maps.delivery import MARK, require_shared
from texstore.maps.geo import geotiff_tags

_GDAL_METADATA, _GDAL_NODATA, _GEO_KEYS = 42112, 42113, 34735
_PAGE, _LEAST_TILE = 4096, 32  # tiles of whole pages, so that machines can write one NFS file side by side
_MOST_BANDS = 65535


class TiffOutput:
    """A tiled float32 GeoTIFF, one named band a feature. Uncompressed, so that each tile has its place.

    The tiles of a block lie together, and blocks row by row, so it can also be written from start to end.
    """

    def __init__(self, path: Path, cells: xr.DataArray) -> None:
        height, width, bands = cells.shape
        if bands > _MOST_BANDS:
            raise UsageError(f"A TIFF holds at most {_MOST_BANDS:,} bands, not {bands:,}. Write a .zarr.")
        rows, columns = (-(-side // _LEAST_TILE) * _LEAST_TILE for side in cells.data.chunksize[:2])
        self.path, self.block, self.grid = path, (rows, columns), (-(-height // rows), -(-width // columns))
        tiles, tile_bytes = bands * self.grid[0] * self.grid[1], 4 * rows * columns
        tifffile.imwrite(
            path,
            repeat(b"", tiles),  # given no data at all, tifffile would write every tile as zeros
            shape=(bands, height, width),
            dtype="<f4",
            byteorder="<",
            bigtiff=tiles * tile_bytes > 2**31,
            tile=self.block,
            photometric="minisblack",
            planarconfig="separate" if bands > 1 else None,
            software=MARK,
            metadata=None,
            extratags=gdal_tags(cells.attrs, ("spec", "window", "stride"), [*cells["feature"].values], "nan"),
        )
        self.start = _place_tiles(path, bands, tiles, tile_bytes)

    def write(self, row: int, column: int, blocks: Sequence[np.ndarray]) -> None:
        require_shared(self.path)
        tiles = self.tiles(blocks[0])
        with self.path.open("r+b") as file:
            file.seek(self.start + (row * self.grid[1] + column) * tiles.nbytes)
            file.write(tiles.data)

    def tiles(self, values: np.ndarray) -> np.ndarray:
        """A block as the file holds it."""
        tiles = np.full((values.shape[2], *self.block), np.nan, "<f4")
        for y, line in enumerate(values):  # a line at a time stays in the cache
            tiles[:, y, : len(line)] = line.T
        return tiles

    def header(self) -> bytes:
        """All that comes before the first block."""
        return self.path.read_bytes().ljust(self.start, b"\0")


def _place_tiles(path: Path, bands: int, tiles: int, tile_bytes: int) -> int:
    """Point a TIFF's tiles at equal slots after its tags, and give where the first starts."""
    start = -(-(path.stat().st_size + 16 * tiles + 64) // _PAGE) * _PAGE  # both tags may move to the end
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tags, kind = tiff.pages.first.tags, "Q" if tiff.is_bigtiff else "I"
        slots = np.arange(tiles).reshape(-1, bands).T.ravel()
        tags["TileOffsets"].overwrite(tuple((start + slots * tile_bytes).tolist()), dtype=kind)
        tags["TileByteCounts"].overwrite((tile_bytes,) * tiles, dtype=kind)
    return start


def gdal_tags(
    attrs: Mapping[Any, Any],
    settings: Sequence[str],
    bands: Sequence[str],
    nodata: str,
    classes: Sequence[str] = (),
) -> list[tuple[Any, ...]]:
    """The position and the nodata value; and as GDAL shows them, these of the `attrs` and the names."""
    items = [_item(name, attrs[name]) for name in settings]
    for band, name in enumerate(bands):
        items.append(_item("DESCRIPTION", name, f' sample="{band}" role="description"'))
    items += [_item(f"CLASS_{code}", name, ' sample="0"') for code, name in enumerate(classes, start=1)]
    tags = geotiff_tags(attrs)
    tags |= {_GDAL_METADATA: f"<GDALMetadata>{''.join(items)}</GDALMetadata>", _GDAL_NODATA: nodata}
    return [
        (code, "s", 0, value.encode())
        if isinstance(value, str)
        else (code, "H" if code == _GEO_KEYS else "d", np.size(value), np.ravel(value).tolist())
        for code, value in tags.items()
    ]


def _item(name: str, value: object, attributes: str = "") -> str:
    text = escape(escape(str(value)))  # GDAL unescapes it twice
    return f'<Item name="{name}"{attributes}>{text}</Item>'
