"""The one way in for pixels in memory: it settles their axes, masks, nodata, padding and colour."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from texstore.errors import InputError, UsageError
from texstore.inputs.arrays import padding
from texstore.inputs.arrays.forms import is_array, is_pillow, mixed_sizes, nodata_values, values_of
from texstore.inputs.arrays.history import History
from texstore.inputs.arrays.overlays import LABEL_IMAGE, MASK, laid, spread, without_fill
from texstore.inputs.arrays.stack import Stack
from texstore.inputs.metadata.axes import Axes, array_axes
from texstore.inputs.metadata.channel_names import coordinate_names
from texstore.inputs.pixels.conversion import from_pillow


def as_stack(
    images: Any,
    mask: Any = None,
    channel_axis: int | str | None = None,
    *,
    rgb: bool = False,
    regions: Any = None,
) -> Stack:
    """An image, a stack or a list of images of one size. With `rgb`, three channels are colours, not bands.

    What is lazy stays lazy, and pixels are copied only where they have to be.
    """
    stack, paddings = _opened(images, mask, channel_axis, rgb, None, without_fill(regions))
    return _unpadded(stack, paddings) if paddings else stack


def as_image(
    images: Any, mask: Any, channel_axis: int | str | None, page: int | None, *, rgb: bool, chunk: int
) -> Stack:
    """The only image, or else the chosen one, as a lazy stack of one. What is on disk stays there."""
    stack, paddings = _opened(images, mask, channel_axis, rgb, chunk)
    count = len(stack.pixels)
    if page not in range(count) and (page is not None or count != 1):
        raise UsageError(
            f"The array holds {count:,} images. Choose one with `page=`, from 0 to {count - 1}, or pass "
            "`channel_axis=` if they are channels."
        )
    page = page or 0
    pixels, valid, *paddings = (
        None if each is None else each[page : page + 1] for each in (stack.pixels, stack.valid, *paddings)
    )
    coords = {name: each[page] if each.dims == ("tile",) else each for name, each in stack.coords.items()}
    return _unpadded(stack._replace(pixels=pixels, valid=valid, coords=coords), paddings)


def _opened(
    images: Any, mask: Any, channel_axis: int | str | None, rgb: bool, chunk: int | None, regions: Any = None
) -> tuple[Stack, list[Any]]:
    """The stack, and which (tile, y) and (tile, x) of it are padding, if any are."""
    if not isinstance(images, np.ndarray) and (is_pillow(images) or _is_list_of_images(images)):
        read = _from_pillow if is_pillow(images) else _from_list
        stack = read(images, channel_axis, rgb, chunk)
        for array, kind in ((mask, MASK), (regions, LABEL_IMAGE)):
            if (
                isinstance(array, xr.DataArray)
                and array.indexes
                and not (is_pillow(images) or _one_grid(images))
            ):
                raise UsageError(
                    f"The images differ in their coordinates, so one {kind.noun} cannot lie on them all. "
                    f"Join them with xr.concat, or pass the {kind.noun}'s `.values` to go by position."
                )
        if regions is not None:
            stack = stack._replace(regions=stack._laid(regions, LABEL_IMAGE, chunk))
        return stack if mask is None else stack.masked(mask, chunk), []
    data, names = values_of(images, chunk), images.dims if isinstance(images, xr.DataArray) else ()
    if data.dtype.kind not in "biuf":
        raise InputError(f"Pixels must be real numbers, not {data.dtype}. Convert them first.")
    axes = array_axes(names, data.shape, channel_axis)
    pixels = _in_order(data, axes)
    history = History.of(images)
    is_colour = _is_colour(pixels, rgb, history)
    stack = Stack(pixels, None, None, is_colour, bool(axes.others), history=history)._unmasked()
    frame = names, images.coords.variables if names else {}, data.shape, axes, chunk
    if mask is not None:
        stack = stack._also(laid(mask, MASK, *frame))
    if regions is not None:
        stack = stack._replace(regions=laid(regions, LABEL_IMAGE, *frame))
    return _with_labels(stack, images, axes, chunk) if names else (stack, [])


def _is_colour(pixels: Any, rgb: bool, history: History) -> bool:
    """A file says whether its last channel is alpha or, say, infrared. An array does not."""
    channels = int(pixels.shape[1])
    if rgb and channels in (2, 4):
        raise InputError(
            f"Grey or RGB is expected here, and the array has {channels} channels. If the last is alpha, "
            "give it as the mask of the others, or give a Pillow image. If they are bands, describe or "
            "ingest them by themselves, without `channels=`."
        )
    return channels == 3 and (rgb or history.channels == "rgb")


def _in_order(data: Any, axes: Axes) -> Any:
    """As (tile, channel, y, x)."""
    image, others = axes
    data = data.transpose(others + image)
    if len(others) > 1:
        data = data.reshape(math.prod(data.shape[: len(others)]), *data.shape[len(others) :])
    return data[slice(None) if others else None, slice(None) if len(image) == 3 else None]


def _with_labels(stack: Stack, array: xr.DataArray, axes: Axes, chunk: int | None) -> tuple[Stack, list[Any]]:
    """What an xarray says of its pixels: its nodata, the masks and padding of `tiles()`, its coordinates."""
    plane, paddings = axes.image[-2:], [None, None]
    coords: dict[Hashable, xr.Variable] = {}
    for value in nodata_values(array.attrs):
        stack = stack.without(value)
    for name, variable in array.coords.variables.items():
        its_axes = [array.dims.index(dim) for dim in variable.dims]
        in_plane = [axis for axis in plane if axis in its_axes]
        if not {*its_axes} <= {*plane, *axes.others}:
            continue
        # Coarsening averages these marks, and a pixel is sound only if all that it was made of were.
        if name == "valid" and len(in_plane) == 2:
            stack = stack._also(
                spread(values_of(variable, chunk) >= 1, its_axes, array.shape, axes.others, plane)
            )
        elif name in padding.PADDING_COORDINATES and len(in_plane) == 1:
            marks = spread(variable.data != 0, its_axes, array.shape, axes.others, in_plane)
            paddings[plane.index(in_plane[0])] = marks
        elif len(in_plane) == len(its_axes):
            coords[name] = variable
        elif not in_plane:
            coords[name] = xr.Variable("tile", spread(variable.data, its_axes, array.shape, axes.others, []))
    if len(axes.image) == 3 and (channel := array.dims[axes.image[0]]) in array.coords:
        stack = stack._replace(names=coordinate_names(array[channel].values.tolist(), array.attrs))
    return stack._replace(dims=(array.dims[plane[0]], array.dims[plane[1]]), coords=coords), paddings


def _unpadded(stack: Stack, paddings: list[Any]) -> Stack:
    """With each image at the top left, and with their `sizes` if those differ."""
    if all(marks is None for marks in paddings) or not len(stack.pixels):
        return stack
    sizes, arrays, coords = (
        stack.image_sizes().copy(),
        [stack.pixels, stack.valid, stack.regions],
        stack.coords,
    )
    for axis, marks in zip((-2, -1), paddings, strict=True):
        if marks is None:
            continue
        sizes[:, axis], is_last = padding.measure(marks)
        if not is_last:
            arrays = [None if each is None else padding.moved_last(each, marks, axis) for each in arrays]
        if len(sizes) == 1:
            lines = {
                stack.dims[axis]: slice(sizes[0, axis]) if is_last else np.flatnonzero(~np.asarray(marks))
            }
            coords = {name: each.isel(lines, missing_dims="ignore") for name, each in coords.items()}
    height, width = sizes.max(axis=0)
    pixels, valid, regions = (None if each is None else each[..., :height, :width] for each in arrays)
    differ = (sizes != (height, width)).any()
    return stack._replace(
        pixels=pixels, valid=valid, regions=regions, sizes=sizes if differ else None, coords=coords
    )


def _from_pillow(image: Any, channel_axis: int | str | None, rgb: bool, chunk: int | None) -> Stack:
    """It knows its colours, as a file does. Giving it a `channel_axis` asks for them as bands."""
    pixels, valid = from_pillow(image)
    is_colour = len(pixels) == 3 and (rgb or channel_axis is None)
    valid = None if valid is None else values_of(valid[None], chunk)
    return Stack(values_of(pixels[None], chunk), valid, is_colour=is_colour, stacked=False)


def _from_list(images: Sequence[Any], channel_axis: int | str | None, rgb: bool, chunk: int | None) -> Stack:
    """`channel_axis` counts the list as the first axis, so with 0 it is a list of bands."""
    is_position = isinstance(channel_axis, int | np.integer)
    are_bands = is_position and channel_axis in (0, -1 - np.ndim(images[0]))
    own_axis: Any = None if are_bands else channel_axis
    own_axis = own_axis - 1 if is_position and not are_bands and own_axis > 0 else own_axis
    stacks = [_unpadded(*_opened(image, None, own_axis, rgb, chunk)) for image in images]
    if len({each.pixels.shape[1] for each in stacks}) > 1:
        raise UsageError("The images differ in their number of channels. Convert them to one kind.")
    if len({each.pixels.shape for each in stacks}) > 1 or any(each.sizes is not None for each in stacks):
        raise mixed_sizes()
    if not are_bands and any(each.stacked for each in stacks):
        raise UsageError(
            f"A list holds images, and one has the shape {np.shape(images[0])}. If it has channels, pass "
            "`channel_axis=`."
        )
    pixels, valid = np.concatenate([each.pixels for each in stacks], axis=int(are_bands)), None
    if any(each.valid is not None for each in stacks):
        whole = np.ones((len(stacks[0].pixels), *pixels.shape[2:]), bool)
        masks = [whole if each.valid is None else each.valid for each in stacks]
        valid = np.stack(masks).all(axis=0) if are_bands else np.concatenate(masks)
    if are_bands:
        stack = Stack(pixels, valid, None, _is_colour(pixels, rgb, History()), stacks[0].stacked)
    else:
        is_colour = all(each.is_colour for each in stacks)
        stack = Stack(pixels, valid, None, is_colour, history=History.of(*images))
    placed = next((each for each in stacks if each.coords), None)
    if placed is None or not _one_grid(images):
        return stack
    shared = {
        name: own
        for name, own in placed.coords.items()
        if all(own.equals(each.coords.get(name)) for each in stacks if each.coords)
    }
    return stack._replace(dims=placed.dims, coords=shared)


def _one_grid(images: Sequence[Any]) -> bool:
    """Whether the xarrays among these have the same coordinates along their dimensions."""
    grids = [each.indexes for each in images if isinstance(each, xr.DataArray) and each.indexes]
    return all(index.equals(grid.get(dim)) for grid in grids[1:] for dim, index in grids[0].items())


def _is_list_of_images(images: Any) -> bool:
    """A list of plain arrays, or of numbers, is simply the array that NumPy makes of it."""
    return (
        isinstance(images, list | tuple)
        and any(type(each) is not np.ndarray and is_array(each) for each in images)
        and np.ndim(images[0]) >= 2
    )
