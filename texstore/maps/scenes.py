"""Whatever is to be mapped, as one lazy array with its coordinates."""

import math
import os
import uuid
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from .. import inputs
from ..errors import InputError, UsageError
from ..inputs import Page, Picture, Reading
from . import geo

_READ_PIXELS = 1 << 22


@dataclass(frozen=True)
class Scene:
    layers: da.Array  # (channel, y, x), and then one more layer that is non-zero where pixels are valid
    dims: tuple[Hashable, Hashable] = ("y", "x")
    coords: dict[Hashable, xr.Variable] = field(default_factory=dict)
    attrs: dict[str, Any] = field(default_factory=dict)
    geo_tags: geo.GeoTags = field(default_factory=dict)

    @property
    def size(self) -> tuple[int, int]:
        return self.layers.shape[1], self.layers.shape[2]


def open_scene(
    scene: Any, mask: Any, reading: Reading, channel_axis: int | str | None, page: int | None
) -> Scene:
    if isinstance(scene, str | os.PathLike):
        if isinstance(mask, str | os.PathLike | None):
            return _from_file(_locate(scene), None if mask is None else _locate(mask), reading, page)
        return _masked(_from_file(_locate(scene), None, reading, page), mask)
    opened = _from_array(scene, reading, channel_axis)
    return opened if mask is None else _masked(opened, mask)


def _locate(path: str | os.PathLike) -> str:
    found = inputs.discover([path])
    if len(found) > 1:
        raise UsageError(
            f"{os.fspath(path)} holds {len(found):,} images, and a map is of one. Name one file."
        )
    return found[0].location


def _from_file(location: str, mask: str | None, reading: Reading, page: int | None) -> Scene:
    pages = inputs.read_pages(location, reading, mask)
    if page not in range(len(pages)) and (page is not None or len(pages) > 1):
        raise UsageError(
            f"{location} has {len(pages):,} pages. Choose one with page, from 0 to {len(pages) - 1}."
        )
    about = pages[page or 0]
    layers = da.map_blocks(
        partial(_read_block, location, reading, page or 0, mask),
        chunks=da.core.normalize_chunks((-1, *_read_shape(about)), (about.channels + 1, *about[:2])),
        meta=np.empty((0, 0, 0), about.dtype),
        name=f"read-{uuid.uuid4().hex}",  # the file may have changed since a cluster last read it
    )
    tags = inputs.read_geo_tags(location)
    ground = geo.ground_coordinates(tags, about.height, about.width)
    return Scene(
        layers, coords={dim: xr.Variable(dim, values) for dim, values in ground.items()}, geo_tags=tags
    )


def _read_shape(page: Page) -> tuple[int, int]:
    """A few million pixels, in whole blocks of the file, so that each is decoded once."""
    rows, columns = page.block
    width = min(page.width, columns * max(1, math.isqrt(_READ_PIXELS) // columns))
    return min(page.height, rows * max(1, _READ_PIXELS // width // rows)), width


def _read_block(
    location: str, reading: Reading, page: int, mask: str | None, block_info: Any = None
) -> np.ndarray:
    _, rows, columns = block_info[None]["array-location"]
    return _as_layers(inputs.read(location, reading, page, (slice(*rows), slice(*columns)), mask))


def _as_layers(picture: Picture) -> np.ndarray:
    channels, *size = picture.pixels.shape
    layers = np.empty((channels + 1, *size), picture.pixels.dtype)
    layers[:-1], layers[-1] = picture.pixels, 1 if picture.valid is None else picture.valid
    return layers


def _from_array(scene: Any, reading: Reading, channel_axis: int | str | None) -> Scene:
    if not isinstance(scene, xr.DataArray):
        pixels = _lazy(scene)
        return Scene(_by_the_rule(pixels, _axes(pixels.shape, channel_axis), reading))
    if isinstance(channel_axis, str):
        if channel_axis not in scene.dims:
            raise UsageError(
                f"channel_axis is {channel_axis!r}, and the scene's dimensions are {scene.dims}."
            )
        channel_axis = scene.dims.index(channel_axis)
    axes = _axes(scene.shape, channel_axis, scene.dims)
    dims = (scene.dims[axes[-2]], scene.dims[axes[-1]])
    if reading.nodata is None:
        reading = Reading(nodata=scene.attrs.get("_FillValue", scene.attrs.get("nodata")))
    # `chunk` leaves on disk what xarray has not loaded.
    pixels = _lazy((scene if scene.chunks else scene.variable.chunk(dict.fromkeys(dims, 2048))).data)
    coords = {name: value.variable for name, value in scene.coords.items() if set(value.dims) <= set(dims)}
    attrs = {name: scene.attrs[name] for name in ("crs", "grid_mapping") if name in scene.attrs}
    return Scene(_by_the_rule(pixels, axes, reading), dims, coords, attrs)


def _lazy(array: Any) -> da.Array:
    if isinstance(array, da.Array):
        return array
    if isinstance(array, xr.Dataset):
        raise UsageError("The scene is an xarray Dataset. Pass one of its variables.")
    array = array if hasattr(array, "dtype") else np.asarray(array)
    return da.from_array(array, chunks=2048, name=False, asarray=not np.ma.isMaskedArray(array))


def _axes(
    shape: tuple[int, ...], channel_axis: int | str | None, names: tuple[Hashable, ...] = ()
) -> list[int]:
    """[y, x] or [channel, y, x]."""
    if len(shape) == 3 and isinstance(channel_axis, int | np.integer) and -3 <= channel_axis < 3:
        channel = channel_axis % 3
        names = tuple("channel" if axis == channel else names and names[axis] for axis in range(3))
    elif len(shape) == 2 and channel_axis is None:
        names = names or ("y", "x")
    elif len(shape) != 3 or channel_axis is not None or not inputs.CHANNEL_NAMES.intersection(names):
        raise UsageError(
            f"The scene's shape is {shape} and channel_axis is {channel_axis!r}. Pass one (y, x) image, or "
            "one with three axes and a channel_axis, which maps each channel."
        )
    return inputs.find_axes(names, shape)[0]


def _by_the_rule(pixels: da.Array, axes: list[int], reading: Reading) -> da.Array:
    pixels = (pixels.transpose(axes) if len(axes) == 3 else pixels.transpose(axes)[None]).rechunk({0: -1})
    meta = _rule_block(np.zeros((1, 1, 1), pixels.dtype), reading)[:0, :0, :0]
    chunks = ((len(pixels) + 1,), *pixels.chunks[1:])
    return pixels.map_blocks(_rule_block, reading, chunks=chunks, meta=meta)


def _rule_block(pixels: np.ndarray, reading: Reading) -> np.ndarray:
    valid: Any = ~np.ma.getmaskarray(pixels).any(axis=0) if np.ma.isMaskedArray(pixels) else None
    return _as_layers(inputs.from_array(np.asarray(pixels), reading, valid))


def _masked(scene: Scene, mask: Any) -> Scene:
    if isinstance(mask, str | os.PathLike):
        raise UsageError("A mask file goes with an image file. For an array, pass the mask as an array too.")
    if isinstance(mask, xr.DataArray):
        mask = (mask.transpose(*scene.dims) if set(mask.dims) == set(scene.dims) else mask).data
    mask = _lazy(mask)
    if mask.shape != scene.size:
        raise InputError(
            f"The mask's shape is {mask.shape}, and the scene's is {scene.size}. They must be equal."
        )
    marks = mask.rechunk(scene.layers.chunks[1:])[None]
    layers = da.map_blocks(_mask_block, scene.layers, marks, meta=scene.layers._meta)
    return Scene(**vars(scene) | {"layers": layers})


def _mask_block(layers: np.ndarray, marks: np.ndarray) -> np.ndarray:
    valid = (layers[-1] != 0) & (np.nan_to_num(np.ma.filled(marks[0], 0)) != 0)
    return _as_layers(Picture(layers[:-1], valid))
