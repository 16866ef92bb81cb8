"""An image file as the blocks of a map's tasks.

Each read includes its own overlap, so that it depends on no other. Taking the overlap from neighbouring
reads, as `map_overlap` does, made Dask hold most of a large scene in memory.
"""

import math
import os
import uuid
from dataclasses import dataclass
from itertools import accumulate, product
from operator import getitem
from typing import Any, Self

import dask.array as da
import numpy as np

from texstore import inputs
from texstore.descriptors import Spectrum
from texstore.errors import UsageError
from texstore.inputs import Page, Picture, Reading
from texstore.inputs.reader.companions import Banded
from texstore.inputs.sources.bands import only_image
from texstore.maps.grid import Grid

_READ_BYTES = 1 << 26

Chunks = tuple[tuple[int, ...], ...]


def as_layers(picture: Picture) -> np.ndarray:
    """(channel, y, x), and then one more layer that is non-zero where pixels are valid."""
    channels, *size = picture.pixels.shape
    layers = np.empty((channels + 1, *size), picture.pixels.dtype)
    layers[:-1], layers[-1] = picture.pixels, 1 if picture.valid is None else picture.valid
    return layers


def widest_read(spectrum: Spectrum, dtype: Any) -> int:
    """The side of the largest square of such pixels that a task should hold."""
    return math.isqrt(_READ_BYTES // ((spectrum.planes + 1) * np.dtype(dtype).itemsize))


@dataclass(frozen=True)
class ImageFile:
    source: str | Banded
    mask: str | None
    reading: Reading
    number: int
    page: Page
    files: tuple[str, ...]  # all that is read: the image, its bands, their companions and the mask

    @classmethod
    def open(
        cls, path: str | os.PathLike, mask: Any, reading: Reading, number: int | None, bands: str | None
    ) -> Self:
        """With a pattern of `bands`, the path is that of any one band, or of them all."""
        source, files = _locate(path, bands)
        mask = None if mask is None else _locate(mask, None)[1][0]
        pages = inputs.read_pages(source, reading, mask)
        if number not in range(len(pages)) and (number is not None or len(pages) > 1):
            advice = f"Choose one with `page=`, from 0 to {len(pages) - 1}."
            raise UsageError(f"{files[0]} has {len(pages):,} pages. {advice}")
        return cls(source, mask, reading, number or 0, pages[number or 0], (*files, mask) if mask else files)

    @property
    def spectrum(self) -> Spectrum:
        page = self.page
        return self.reading.spectrum(3 if page.is_rgb else page.channels, page.is_rgb)

    @property
    def most_rows(self) -> int:
        """How tall a task may be: in a striped file, a read spans the whole width."""
        row_bytes = self.page.block[1] * (self.spectrum.planes + 1) * np.dtype(self.page.dtype).itemsize
        return max(self.page.block[0], _READ_BYTES // row_bytes)

    def blocks(self, grid: Grid, cell_chunks: Chunks) -> da.Array:
        """For each chunk of cells, the layers under its windows."""
        token = uuid.uuid4().hex  # the file may have changed since a cluster last read it
        down, across = (_reads(grid, *axis) for axis in zip(cell_chunks, self.page.block, strict=True))
        graph: dict[Any, Any] = {}
        for (row, (rows, in_rows)), (column, (columns, in_columns)) in product(
            enumerate(down), enumerate(across)
        ):
            read = (f"read-{token}", rows.start, columns.start)
            graph[read] = (self._read, rows, columns)
            graph[f"cut-{token}", 0, row, column] = (getitem, read, (slice(None), in_rows, in_columns))
        chunks = ((self.spectrum.planes + 1,), *(tuple(map(grid.pixels, axis)) for axis in cell_chunks))
        return da.Array(graph, f"cut-{token}", chunks, meta=np.empty((0, 0, 0), self.page.dtype))

    def _read(self, rows: slice, columns: slice) -> np.ndarray:
        return as_layers(inputs.read(self.source, self.reading, self.number, (rows, columns), self.mask))


def _locate(path: str | os.PathLike, bands: str | None) -> tuple[str | Banded, tuple[str, ...]]:
    """What to read, and the files that it is made of."""
    if bands:
        image = only_image(path, bands)
        return image, (*(file.location for file in image.files), *image.companions)
    files = inputs.discover([path])
    if len(files) > 1:
        raise UsageError(
            f"{os.fspath(path)} holds {len(files):,} images, and a map is of one. Name one file."
        )
    return files[0].location, (files[0].location, *files[0].companions)


def _reads(grid: Grid, cells: tuple[int, ...], block: int) -> list[tuple[slice, slice]]:
    """For each task along an axis: the pixels of its read, and its own within those.

    Tasks share a read of at least two of the file's blocks, so that few blocks are decoded twice.
    """
    starts = [0, *accumulate(count * grid.stride for count in cells)]
    sharing, spans = -(-2 * block // starts[1]), []
    for task, count in enumerate(cells):
        first = task - task % sharing
        last = min(first + sharing, len(cells)) - 1
        own = starts[task] - starts[first]
        read = slice(starts[first], starts[last] + grid.pixels(cells[last]))
        spans.append((read, slice(own, own + grid.pixels(count))))
    return spans
