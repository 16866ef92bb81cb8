"""`tx.describe`: features of arrays in memory, or lazily of Dask arrays. No store and no cluster."""

import os
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import xarray as xr

from texstore.descriptors import Descriptor, Tiles, joined_names, parse
from texstore.errors import InputError, UsageError

_MOST_BANDS = 16  # a shorter last axis that is also much the shortest is taken for channels
_CHANNEL_NAMES = ("channel", "band", "c")


def describe(
    image: Any,
    descriptor: str | Descriptor,
    *,
    mask: Any = None,
    value_range: tuple[float, float] | None = None,
    channel_axis: int | str | None = None,
    normalize: bool = True,
) -> xr.DataArray:
    """The named texture features of an image (y, x), or of each tile of a stack (tile, y, x).

    Args:
        image: A NumPy, Dask or xarray array of any real type. The result is lazy if this is.
        descriptor: A spec such as "lbp(mapping=u2)" or "mrelbp+letrist", or a descriptor of your own.
        mask: Non-zero where pixels are valid: (y, x), or one for each tile. NaN, infinite and masked
            pixels are invalid in any case.
        value_range: The grey scale (low, high), which glcm, ltp and lbpv need unless the pixels are uint8.
        channel_axis: The axis of colours or bands. Each channel is described, one after the other.
        normalize: Whether histograms are divided by the number of counted pixels.

    Returns:
        float32 (feature,) or (tile, feature), with the fraction of each tile that was `counted`.

    Example:
        >>> describe(skimage.data.brick(), "glcm").sel(feature="contrast_d1_45")
    """
    parts = parse(descriptor)
    pixels, valid, stacked = as_tiles(image, mask, channel_axis)
    job = _Job(parts, value_range, bool(normalize))
    job.check(pixels)
    names = _feature_coordinates(parts, pixels.shape[1])
    table = (
        job.run(pixels, valid)
        if isinstance(pixels, np.ndarray)
        else job.plan(pixels, valid, names.sizes["feature"])
    )
    values, counted = table if stacked else (table[0][0], table[1][0])
    tile = ("tile",) if stacked else ()
    variables = {**names.variables, **_tile_coordinates(image, channel_axis, stacked)}
    variables["counted"] = xr.Variable(tile, counted)
    coordinates = xr.Coordinates(variables, dict(names.xindexes))
    spec = "+".join(part.spec for part in parts)
    return xr.DataArray(values, coordinates, (*tile, "feature"), name=spec, attrs={"spec": spec})


@dataclass(frozen=True)
class _Job:
    parts: tuple[Descriptor, ...]
    value_range: tuple[float, float] | None
    normalize: bool

    def check(self, pixels: Any) -> None:
        """Refuse now what a lazy result would otherwise refuse when it is computed."""
        height, width = pixels.shape[2:]
        no_tiles = Tiles(np.empty((0, *pixels.shape[1:]), pixels.dtype), value_range=self.value_range)
        for part in self.parts:
            if min(height, width) < part.min_size:
                side = part.min_size
                raise InputError(
                    f"{part.spec} needs at least {side} × {side} pixels, not {height} × {width}."
                )
            if part.needs_range:
                no_tiles.grey_scale(part.spec)

    def run(self, pixels: np.ndarray, valid: Any) -> tuple[np.ndarray, np.ndarray]:
        tiles = Tiles(pixels, None if valid is None else np.asarray(valid), value_range=self.value_range)
        results = [part.compute(tiles, self.normalize) for part in self.parts]
        if len(results) == 1:
            return results[0]
        values, counted = zip(*results, strict=True)
        return np.concatenate(values, axis=1), np.min(counted, axis=0)

    def run_block(self, pixels: np.ndarray, valid: np.ndarray | None = None) -> np.ndarray:
        pixels, valid = unmasked(pixels, None if valid is None else valid[:, 0])
        return np.column_stack(self.run(pixels, valid))

    def plan(self, pixels: Any, valid: Any, length: int) -> tuple[Any, Any]:
        import dask.array as da  # slow to import, and already loaded if the pixels are a Dask array

        split = any(blocks > 1 for blocks in pixels.numblocks[1:])
        blocks = [pixels.rechunk(("auto", -1, -1, -1)) if split else pixels]
        if valid is not None:
            blocks.append(da.asarray(valid)[:, None].rechunk((blocks[0].chunks[0], -1, -1, -1)))
        meta, chunks = np.empty((0, 0), np.float32), (blocks[0].chunks[0], (length + 1,))
        table = da.map_blocks(
            self.run_block, *blocks, drop_axis=(2, 3), chunks=chunks, meta=meta, token="describe"
        )
        return table[:, :-1], table[:, -1]


def as_tiles(image: Any, mask: Any, channel_axis: int | str | None) -> tuple[Any, Any, bool]:
    """Pixels as (tile, channel, y, x), validity as (tile, y, x), and whether the image was a stack."""
    pixels, axis = _array(image), _channel_position(image, channel_axis)
    if axis is None:
        _refuse_hidden_channels(pixels.shape)
    elif not -pixels.ndim <= axis < pixels.ndim or pixels.ndim not in (3, 4):
        raise UsageError(
            f"channel_axis={axis} does not fit the shape {pixels.shape}: "
            "it must name one axis beside (y, x) or (tile, y, x)."
        )
    pixels = pixels[..., None, :, :] if axis is None else np.moveaxis(pixels, axis, -3)
    stacked = pixels.ndim == 4
    pixels = pixels if stacked else pixels[None]
    if (
        isinstance(image, xr.DataArray)
        and isinstance(mask, xr.DataArray)
        and set(mask.dims) <= set(image.dims)
    ):
        mask = mask.transpose(*(dim for dim in image.dims if dim in mask.dims))
    valid = None if mask is None else _validity(_array(mask), (len(pixels), *pixels.shape[2:]))
    return *unmasked(pixels, valid), stacked


def _array(image: Any) -> Any:
    data = image.data if isinstance(image, xr.DataArray) else image
    if hasattr(data, "__dask_graph__") or isinstance(data, np.ma.MaskedArray):
        return data
    if isinstance(data, str | os.PathLike):
        raise UsageError(f"describe takes pixels, not the path {str(data)!r}. Read the image, or ingest it.")
    try:
        return np.asarray(data)
    except ValueError:
        raise UsageError(
            "The images differ in size. Describe each alone, or use tx.TextureFeatures."
        ) from None


def _channel_position(image: Any, channel_axis: int | str | None) -> int | None:
    dims = image.dims if isinstance(image, xr.DataArray) else ()
    if channel_axis is None:
        return next((dims.index(name) for name in _CHANNEL_NAMES if name in dims), None)
    if isinstance(channel_axis, int | np.integer):
        return channel_axis
    if channel_axis not in dims:
        raise UsageError(f"channel_axis must be a number or a dimension of the image, not {channel_axis!r}.")
    return dims.index(channel_axis)


def _refuse_hidden_channels(shape: tuple[int, ...]) -> None:
    if len(shape) == 2:
        return
    if len(shape) != 3:
        raise UsageError(
            f"An image is (y, x) and a stack is (tile, y, x), but the shape is {shape}. "
            "If one axis holds colours or bands, name it with channel_axis."
        )
    _, height, width = shape
    if width != height and (width <= 4 or (width <= _MOST_BANDS and height > width)):
        raise UsageError(
            f"The shape {shape} looks like one image with {width} channels. Pass channel_axis=-1 to describe each. "
            "If it is a stack of narrow tiles, pass stack[:, None] with channel_axis=1."
        )


def _validity(mask: Any, shape: tuple[int, ...]) -> Any:
    if mask.shape not in (shape, shape[1:]):
        raise UsageError(
            f"The mask has the shape {mask.shape}, but the image has {shape[1:]} pixels ({shape[0]} tiles)."
        )
    return np.broadcast_to(mask if mask.dtype == bool else (mask != 0) & (mask == mask), shape)


def unmasked(pixels: Any, valid: Any) -> tuple[Any, Any]:
    """The mask of a NumPy masked array makes pixels invalid too."""
    if not isinstance(pixels, np.ma.MaskedArray):
        return pixels, valid
    shown = ~np.ma.getmaskarray(pixels).any(axis=1)
    return pixels.data, shown if valid is None else shown & valid


@lru_cache(maxsize=64)
def _feature_coordinates(parts: tuple[Descriptor, ...], channels: int) -> xr.Coordinates:
    return xr.Coordinates({"feature": np.array(joined_names(parts, channels), object)})


def _tile_coordinates(image: Any, channel_axis: int | str | None, stacked: bool) -> dict[Any, xr.Variable]:
    """The coordinates that an xarray stack has along its tiles."""
    if not (stacked and isinstance(image, xr.DataArray)):
        return {}
    axis = _channel_position(image, channel_axis)
    along = image.dims[1 if axis in (0, -4) else 0]
    return {
        name: xr.Variable("tile", each.data) for name, each in image.coords.items() if each.dims == (along,)
    }


_as_tiles, _unmasked = as_tiles, unmasked
