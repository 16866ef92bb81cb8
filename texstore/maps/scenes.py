"""Whatever is to be mapped, as one lazy array with its coordinates."""

import os
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from texstore import inputs
from texstore.descriptors import Descriptor, Spectrum
from texstore.inputs import Picture, Position, Reading, Stack
from texstore.inputs.metadata.positions import position_from
from texstore.inputs.metadata.resolutions import resolution_of
from texstore.inputs.pixels.tissue import require_brightfield
from texstore.inputs.reader.companions import Banded
from texstore.inputs.reader.crops import require_slides
from texstore.maps import geo
from texstore.maps.blocks import ImageFile, as_layers, widest_read
from texstore.maps.grid import Grid
from texstore.version import __version__

_CHUNK = 2048


@dataclass(frozen=True)
class Scene:
    layers: da.Array  # as `as_layers` gives them
    spectrum: Spectrum
    dims: tuple[Hashable, Hashable] = ("y", "x")
    coords: dict[Hashable, xr.Variable] = field(default_factory=dict)
    attrs: dict[str, Any] = field(default_factory=dict)
    position: Position = field(default_factory=Position)
    file: ImageFile | None = None
    is_all_in_file: bool = False  # no mask in memory adds to it, so tasks can read their own crops
    band_names: tuple[str, ...] = ()

    @property
    def size(self) -> tuple[int, int]:
        return self.layers.shape[1], self.layers.shape[2]

    @property
    def prefixes(self) -> tuple[str, ...]:
        """Of its features' names. Only bands that are separate files lend theirs."""
        return self.band_names if self.file and isinstance(self.file.source, Banded) else ()

    @property
    def resolution(self) -> str:
        """Empty if it states none."""
        return resolution_of(self.position, self.size, self.file.page.spacing if self.file else None)

    def cells(
        self, job: Callable[..., np.ndarray], grid: Grid, length: int, most_cells: int, **shared: Any
    ) -> da.Array:
        """Lazy float32 (y, x, `length`): what `job` makes of the layers under each block of windows.

        It is also given the values of the `shared` delayed objects.
        """
        rows, columns = map(grid.cells, self.size)
        file = self.file if self.is_all_in_file else None
        most_side = min(widest_read(self.spectrum, self.layers.dtype), file.most_rows if file else _CHUNK)
        chunks = da.core.normalize_chunks(
            grid.task_side((rows, columns), most_cells, most_side), (rows, columns)
        )
        result: dict[str, Any] = {
            "drop_axis": 0,
            "new_axis": 2,
            "chunks": (*chunks, (length,)),
            "meta": np.empty((0, 0, 0), np.float32),
            "token": "texture-map",
            **shared,
        }
        if file:
            return da.map_blocks(job, file.blocks(grid, chunks), **result)
        used = self.layers[:, : grid.pixels(rows), : grid.pixels(columns)]
        aligned = used.rechunk((-1, *map(grid.pixel_chunks, chunks)), method="tasks")
        depth = {axis: (0, grid.overlap if len(chunks[axis - 1]) > 1 else 0) for axis in (1, 2)}
        return da.map_overlap(
            job, aligned, depth=depth, boundary="none", trim=False, allow_rechunk=False, **result
        )

    def require_brightfield(self) -> None:
        """Refuse a scene whose tissue cannot be told from glass."""
        if self.file:
            require_slides(self.file.source)
        else:
            require_brightfield(lambda crop: Picture(self.layers[:-1, *crop].compute()), self.size)

    def cell_coordinates(self, grid: Grid) -> dict[Hashable, Any]:
        """Its own at the windows' centres; pixel positions where it has none."""
        positions = {dim: xr.Variable(dim, np.arange(n)) for dim, n in zip(self.dims, self.size, strict=True)}
        return {
            name: _at_centres(each, self.position, grid) for name, each in (positions | self.coords).items()
        }

    def to_pixels(self, grid: Grid) -> list[float]:
        """The 2 × 3 matrix from a map's (column, row, 1) to the scene's, before any resampling."""
        down, across = np.divide(self.file.page.full_size, self.size) if self.file else (1, 1)
        return [*(geo.to_cells(grid)[:2] * [[across], [down]]).ravel().tolist()]

    def cell_attrs(self, grid: Grid) -> dict[str, Any]:
        settings = {"window": grid.window, "stride": grid.stride, "texstore": __version__}
        return self.attrs | geo.position_attrs(self.position, grid) | settings


def _at_centres(variable: xr.Variable, position: Position, grid: Grid) -> xr.Variable:
    values, attrs = variable.data, dict(variable.attrs)
    for axis in range(variable.ndim):
        values = grid.centres(values, axis)
    if attrs.pop("GeoTransform", None) is not None and position.transform:
        attrs["GeoTransform"] = geo.geotransform(position.transform, grid)
    return xr.Variable(variable.dims, values, attrs)


def open_scene(
    scene: Any,
    mask: Any,
    reading: Reading,
    channel_axis: int | str | None,
    page: int | None,
    parts: Sequence[Descriptor],
    *,
    rgb: bool,
    bands: str | None = None,
) -> Scene:
    """With `rgb`, an array's three channels are colours, not bands. `bands` is a pattern of files."""
    if not isinstance(scene, str | os.PathLike):
        image = inputs.as_image(scene, mask, channel_axis, page, rgb=rgb, chunk=_CHUNK)
        if reading.channels != "grey":
            image.require_colour(parts)
        coords = {name: each for name, each in image.coords.items() if set(each.dims) <= set(image.dims)}
        own = scene.attrs if isinstance(scene, xr.DataArray) else {}
        attrs = {name: own[name] for name in ("crs", "grid_mapping") if name in own}
        position = position_from(coords, image.dims, own)
        layers, spectrum = _layers(image, reading), image.spectrum(reading)
        names = tuple(band.name for band in image.bands(reading))
        return Scene(layers, spectrum, image.dims, coords, attrs, position, band_names=names)
    if isinstance(mask, str | os.PathLike | None):
        return _from_file(ImageFile.open(scene, mask, reading, page, bands))
    opened = _from_file(ImageFile.open(scene, None, reading, page, bands))
    image = Stack(opened.layers[None, :-1], opened.layers[None, -1] != 0, coords=opened.coords)
    return replace(opened, layers=_layers(image.masked(mask, _CHUNK), Reading()), is_all_in_file=False)


def _from_file(file: ImageFile) -> Scene:
    size = file.page.height, file.page.width
    side = min(_CHUNK, widest_read(file.spectrum, file.page.dtype))
    layers = file.blocks(Grid(1, 1), da.core.normalize_chunks((min(side, file.most_rows), side), size))
    position = file.page.position
    coords: Any = {
        dim: xr.Variable(dim, values) for dim, values in geo.ground_coordinates(position, *size).items()
    }
    return Scene(
        layers,
        file.spectrum,
        coords=coords,
        position=position,
        file=file,
        is_all_in_file=True,
        band_names=file.page.band_names,
    )


def _layers(image: Stack, reading: Reading) -> da.Array:
    pixels, reading = image.pixels.rechunk({1: -1}), image.history.rest_of(reading)
    valid = None if image.valid is None else image.valid.rechunk((1, *pixels.chunks[2:]))
    return da.blockwise(
        _read_block,
        "lyx",
        *(pixels, "icyx", valid, None if valid is None else "iyx", image.is_colour, None, reading, None),
        new_axes={"l": image.spectrum(reading).planes + 1},
        concatenate=True,
        meta=np.empty((0, 0, 0), image.dtype()),
    )


def _read_block(pixels: np.ndarray, valid: Any, is_colour: bool, reading: Reading) -> np.ndarray:
    return as_layers(next(Stack(pixels, valid, is_colour=is_colour).pictures(reading)))
